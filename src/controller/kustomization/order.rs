//! What to build for a Kustomization: its recipe, with the variables and keys that it refers to.

use futures::FutureExt;

use super::Controller;
use super::settings::Settings;
use super::status::Problem;
use crate::api::kustomization::{Spec, VariableSourceKind};
use crate::api::{Kustomization, Object};
use crate::kustomize::Substitution;
use crate::manifest::NamespacedName;
use crate::sync::RenderInput;
use crate::sync::references::{Error, Reader, Reading, References};

/// Reads for one Kustomization, which a change to what it read wakes.
pub struct Watching<'a> {
    controller: &'a Controller,
    object: &'a Object<Kustomization>,
}

impl Controller {
    pub(super) async fn order(&self, settings: &Settings<'_>) -> Result<RenderInput, Problem> {
        let (reader, strict) =
            (self.reader(settings.object), self.context.options.strict_substitutions);
        let order = reader.references(settings.spec).order(strict, settings.timeout).await;
        order.map_err(|error| problem(error, Problem::build))
    }

    pub(super) async fn input_with(
        &self,
        settings: &Settings<'_>,
        substitution: Option<Substitution>,
    ) -> Result<RenderInput, Problem> {
        let reader = self.reader(settings.object);
        let order =
            reader.references(settings.spec).input_with(substitution, settings.timeout).await;
        order.map_err(|error| problem(error, Problem::build))
    }

    pub(super) fn reader<'a>(&'a self, object: &'a Object<Kustomization>) -> Watching<'a> {
        Watching { controller: self, object }
    }
}

impl Watching<'_> {
    pub fn references<'a>(&'a self, spec: &'a Spec) -> References<'a> {
        References { reader: self, namespace: &self.object.meta.namespace, spec }
    }
}

impl Reader for Watching<'_> {
    fn read<'a>(&'a self, kind: VariableSourceKind, key: &'a NamespacedName) -> Reading<'a> {
        let Self { controller, object } = self;
        let references = match kind {
            VariableSourceKind::Secret => &controller.context.secrets,
            VariableSourceKind::ConfigMap => &controller.context.config_maps,
        };
        async move { references.read(key, &object.id(), controller.waker(object)).await }.boxed()
    }
}

pub fn problem(error: Error, unusable: fn(String) -> Problem) -> Problem {
    match error {
        Error::Unread(subject, error) => Problem::from(error).about(subject),
        Error::Unusable(message) => unusable(message),
    }
}

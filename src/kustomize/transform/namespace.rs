//! `namespace`.

use serde::Deserialize;

use crate::kustomize::field_spec::{Blank, FieldSpec, entry, set_scalar};
use crate::kustomize::files::Session;
use crate::kustomize::resource::{self, Resource};
use crate::kustomize::{Budget, Result};
use crate::manifest::yaml::{Node, Tag};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespace {
    #[serde(skip)]
    pub name: String,
    pub unset_only: bool,
    pub set_role_binding_subjects: Subjects,
}

/// Which subjects of a binding move along. Name references take care of those in the build.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subjects {
    #[default]
    #[serde(alias = "")]
    DefaultOnly,
    AllServiceAccounts,
    None,
}

fn is_binding(kind: &str) -> bool {
    matches!(kind, "RoleBinding" | "ClusterRoleBinding")
}

impl Namespace {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn apply(
        &self,
        specs: &[FieldSpec],
        resources: &mut [Resource],
        session: &Session<'_>,
    ) -> Result<()> {
        if self.name.is_empty() {
            return Ok(());
        }
        // Helm is given the namespace, and a chart decides for itself where its objects go.
        for resource in resources.iter_mut().filter(|resource| !resource.history.from_chart) {
            resource.remember_id(session)?;
            self.apply_to(resource, specs, session)?;
        }
        resource::require_unique(resources, &session.schema.borrow())
    }

    pub fn apply_to(
        &self,
        resource: &mut Resource,
        specs: &[FieldSpec],
        session: &Session<'_>,
    ) -> Result<()> {
        let budget = session.budget;
        if !session.schema.borrow().is_cluster_scoped(resource.gvk()) {
            FieldSpec::creating("metadata/namespace").edit(
                resource,
                Blank::Scalar,
                budget,
                &mut |node| self.set(node, budget),
            )?;
        }
        if is_binding(resource.kind()) {
            self.move_subjects(&mut resource.node, budget)
                .map_err(|error| resource.blame(error))?;
        }
        for spec in specs {
            let applies = match spec.path.as_str() {
                "metadata/namespace" => false,
                "metadata/name" => resource.api_version() == "v1",
                "subjects/namespace" => !is_binding(&spec.kind),
                _ => true,
            };
            if applies {
                spec.edit(resource, Blank::Scalar, budget, &mut |node| self.set(node, budget))?;
            }
        }
        Ok(())
    }

    fn move_subjects(&self, binding: &mut Node, budget: &Budget) -> Result<()> {
        let moves = |subject: &&mut Node| match self.set_role_binding_subjects {
            Subjects::DefaultOnly => subject.text_of("name") == "default",
            Subjects::AllServiceAccounts => subject.text_of("kind") == "ServiceAccount",
            Subjects::None => false,
        };
        let subjects = binding.get_mut("subjects").into_iter().flat_map(Node::items_mut);
        let mut moving = subjects.filter(moves).filter_map(Node::as_map_mut);
        moving.try_for_each(|subject| {
            self.set(entry(subject, "namespace", Node::null(), budget)?, budget)
        })
    }

    fn set(&self, node: &mut Node, budget: &Budget) -> Result<()> {
        let is_set = !node.is_null() && !node.text().is_empty();
        if self.unset_only && is_set {
            Ok(())
        } else {
            set_scalar(node, &self.name, Tag::String, budget)
        }
    }
}

//! What to build for a Kustomization: its recipe, with the variables and keys that it refers to.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Controller;
use super::settings::Settings;
use super::status::Problem;
use crate::api::kustomization::{PostBuild, SubstituteStrategy, VariableSourceKind};
use crate::api::{Kustomization, Object};
use crate::build::{Recipe, Substitution};
use crate::cluster::secret::Data;
use crate::manifest::{Digest, NamespacedName, Redactor};
use crate::sops;
use crate::sync::Order;

impl Controller {
    pub(super) async fn order(&self, settings: &Settings<'_>) -> Result<Order, Problem> {
        let mut secrets = Redactor::default();
        let substitution = match &settings.spec.post_build {
            Some(post_build) => {
                self.substitution(settings.object, post_build, &mut secrets).await?
            }
            None => None,
        };
        Ok(Order { secrets, ..self.order_with(settings, substitution).await? })
    }

    pub(super) async fn order_with(
        &self,
        settings: &Settings<'_>,
        substitution: Option<Substitution>,
    ) -> Result<Order, Problem> {
        let Settings { object, spec, source, .. } = settings;
        let key_data = match spec.decryption.as_ref().map(|decryption| &decryption.secret_ref) {
            Some(Some(secret)) => {
                let data =
                    self.referenced(object, VariableSourceKind::Secret, &secret.name).await?;
                Some(data.ok_or_else(|| {
                    missing("spec.decryption.secretRef", "Secret", object, &secret.name)
                })?)
            }
            Some(None) => Some(Arc::default()),
            None => None,
        };
        let keys = key_data.as_deref().map(sops::Keys::from_secret).transpose();
        let keys =
            keys.map_err(|error| Problem::build(format!("spec.decryption.secretRef: {error}")))?;
        let recipe = Recipe {
            path: spec.path.clone().unwrap_or_default(),
            settings: spec.build.clone(),
            substitution,
        };
        let inputs = serde_json::to_vec(&(source.kind, &source.name, &recipe, key_data));
        Ok(Order {
            key: Digest::of(inputs.map_err(|error| Problem::build(error.to_string()))?),
            recipe,
            keys: keys.map(Arc::new),
            secrets: Redactor::default(),
            timeout: settings.timeout,
        })
    }

    async fn substitution(
        &self,
        object: &Object<Kustomization>,
        post_build: &PostBuild,
        secrets: &mut Redactor,
    ) -> Result<Option<Substitution>, Problem> {
        let mut variables = BTreeMap::new();
        for source in &post_build.substitute_from {
            let data = match self.referenced(object, source.kind, &source.name).await? {
                Some(data) => data,
                None if source.optional => continue,
                None => {
                    return Err(missing(
                        "spec.postBuild.substituteFrom",
                        &format!("{:?}", source.kind),
                        object,
                        &source.name,
                    ));
                }
            };
            for (name, value) in data.iter() {
                let value = String::from_utf8_lossy(value).into_owned();
                if source.kind == VariableSourceKind::Secret {
                    // A value is substituted without its line breaks.
                    secrets.add(value.replace(['\r', '\n'], "").as_bytes());
                }
                variables.insert(name.clone(), value);
            }
        }
        variables.extend(post_build.substitute.clone());
        let runs = !variables.is_empty()
            || post_build.substitute_strategy == Some(SubstituteStrategy::Always);
        Ok(runs.then_some(Substitution {
            variables,
            strict: self.context.options.strict_substitutions,
        }))
    }

    /// A Secret or ConfigMap of the Kustomization's namespace. A change to it wakes the Kustomization.
    pub(super) async fn referenced(
        &self,
        object: &Object<Kustomization>,
        kind: VariableSourceKind,
        name: &str,
    ) -> Result<Option<Arc<Data>>, Problem> {
        let references = match kind {
            VariableSourceKind::Secret => &self.context.secrets,
            VariableSourceKind::ConfigMap => &self.context.config_maps,
        };
        let key = NamespacedName::new(&object.meta.namespace, name);
        let read = references.read(&key, &object.id(), self.waker(object)).await;
        read.map_err(|error| Problem::from(error).about(format_args!("{kind:?} {key}")))
    }
}

fn missing(field: &str, kind: &str, object: &Object<Kustomization>, name: &str) -> Problem {
    Problem::build(format!("{field}: {kind} {}/{name} does not exist", object.meta.namespace))
}

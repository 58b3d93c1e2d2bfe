//! What a Kustomization's spec means once the Secrets and ConfigMaps that it names are read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::RenderInput;
use crate::api::kustomization::{
    PostBuild, SecretKeyRef, Spec, SubstituteStrategy, VariableSourceKind,
};
use crate::cluster::secret::{Data, config_map_data, secret_data};
use crate::cluster::{self, Client, Resource};
use crate::kustomize::{Recipe, Substitution};
use crate::manifest::{Digest, NamespacedName, Redactor};
use crate::sops;

pub type Reading<'a> = BoxFuture<'a, Result<Option<Arc<Data>>, cluster::Error>>;

pub trait Reader: Send + Sync {
    /// The data of a Secret or ConfigMap, if it exists.
    fn read<'a>(&'a self, kind: VariableSourceKind, key: &'a NamespacedName) -> Reading<'a>;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: {1}")]
    Unread(String, cluster::Error),
    #[error("{0}")]
    Unusable(String),
}

/// The references of one Kustomization.
pub struct References<'a> {
    pub reader: &'a dyn Reader,
    pub namespace: &'a str,
    pub spec: &'a Spec,
}

impl References<'_> {
    /// `strict` fails the build on a variable that is not set.
    pub async fn order(&self, strict: bool, timeout: Duration) -> Result<RenderInput, Error> {
        let mut secrets = Redactor::default();
        let substitution = match &self.spec.post_build {
            Some(post_build) => self.substitution(post_build, strict, &mut secrets).await?,
            None => None,
        };
        Ok(RenderInput { secrets, ..self.input_with(substitution, timeout).await? })
    }

    pub async fn input_with(
        &self,
        substitution: Option<Substitution>,
        timeout: Duration,
    ) -> Result<RenderInput, Error> {
        const FIELD: &str = "spec.decryption.secretRef";
        let spec = self.spec;
        let key_data =
            match spec.decryption.as_ref().map(|decryption| &decryption.secret_ref) {
                Some(Some(secret)) => {
                    let data = self.read(VariableSourceKind::Secret, &secret.name).await?;
                    Some(data.ok_or_else(|| {
                        self.missing(FIELD, VariableSourceKind::Secret, &secret.name)
                    })?)
                }
                Some(None) => Some(Arc::default()),
                None => None,
            };
        let keys = key_data.as_deref().map(sops::Keys::from_secret).transpose();
        let keys = keys.map_err(|error| Error::Unusable(format!("{FIELD}: {error}")))?;
        let recipe = Recipe {
            path: spec.path.clone().unwrap_or_default(),
            settings: spec.build.clone(),
            substitution,
        };
        let source = (spec.source_ref.kind, source_name(spec, self.namespace));
        let inputs = serde_json::to_vec(&(source, &recipe, key_data));
        Ok(RenderInput {
            key: Digest::of(inputs.map_err(|error| Error::Unusable(error.to_string()))?),
            recipe,
            keys: keys.map(Arc::new),
            secrets: Redactor::default(),
            timeout,
        })
    }

    /// The text of the kubeconfig in `spec.kubeConfig.secretRef`.
    pub async fn kubeconfig(&self, secret: &SecretKeyRef) -> Result<Vec<u8>, Error> {
        let data = self.read(VariableSourceKind::Secret, &secret.name).await?;
        let data = data.ok_or_else(|| self.bad_kubeconfig(secret, "it does not exist"))?;
        let named = secret.key.as_deref().filter(|key| !key.is_empty());
        let keys = named.map_or(vec!["value", "value.yaml"], |key| vec![key]);
        let text = keys.iter().find_map(|key| data.get(*key)).cloned();
        text.ok_or_else(|| {
            self.bad_kubeconfig(secret, format!("it has no key {}", keys.join(" or ")))
        })
    }

    pub fn bad_kubeconfig(&self, secret: &SecretKeyRef, why: impl std::fmt::Display) -> Error {
        Error::Unusable(format!(
            "spec.kubeConfig: Secret {}/{}: {why}",
            self.namespace, secret.name
        ))
    }

    async fn substitution(
        &self,
        post_build: &PostBuild,
        strict: bool,
        secrets: &mut Redactor,
    ) -> Result<Option<Substitution>, Error> {
        let mut variables = BTreeMap::new();
        for source in &post_build.substitute_from {
            let data = match self.read(source.kind, &source.name).await? {
                Some(data) => data,
                None if source.optional => continue,
                None => {
                    return Err(self.missing(
                        "spec.postBuild.substituteFrom",
                        source.kind,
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
        Ok(runs.then_some(Substitution { variables, strict }))
    }

    async fn read(&self, kind: VariableSourceKind, name: &str) -> Result<Option<Arc<Data>>, Error> {
        let key = NamespacedName::new(self.namespace, name);
        let data = self.reader.read(kind, &key).await;
        data.map_err(|error| Error::Unread(format!("{kind:?} {key}"), error))
    }

    fn missing(&self, field: &str, kind: VariableSourceKind, name: &str) -> Error {
        Error::Unusable(format!("{field}: {kind:?} {}/{name} does not exist", self.namespace))
    }
}

/// `home` is the Kustomization's own namespace.
pub fn source_name(spec: &Spec, home: &str) -> NamespacedName {
    let namespace = spec.source_ref.namespace.as_deref().filter(|name| !name.is_empty());
    NamespacedName::new(namespace.unwrap_or(home), &spec.source_ref.name)
}

/// Asks the server each time.
impl Reader for Client {
    fn read<'a>(&'a self, kind: VariableSourceKind, key: &'a NamespacedName) -> Reading<'a> {
        let (resource, decode): (_, fn(&serde_json::Value) -> Data) = match kind {
            VariableSourceKind::Secret => (Resource::SECRET, secret_data),
            VariableSourceKind::ConfigMap => (Resource::CONFIG_MAP, config_map_data),
        };
        async move { Ok(self.get(&resource.named(key)).await?.map(|it| Arc::new(decode(&it)))) }
            .boxed()
    }
}

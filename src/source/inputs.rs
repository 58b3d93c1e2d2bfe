//! What a source needs from the cluster. The controller has it in caches, and a command asks.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::{Cause, Fault, Secret, SourceRef, StoredArtifact, Unavailable};
use crate::api::{ArtifactGenerator, LocalRef, Object, Source};
use crate::cluster::Error;
use crate::cluster::secret::Data;
use crate::manifest::{NamespacedName, items, text};
use crate::net::{Proxy, Tls};

pub type Found<'a, T> = BoxFuture<'a, Result<Option<Arc<T>>, Error>>;

pub type Listed<'a, T> = BoxFuture<'a, Result<Vec<Arc<T>>, Error>>;

#[derive(Clone, Copy)]
pub enum Referred {
    Secret,
    /// Its data is what [`pull_secrets`] makes of it.
    ServiceAccount,
}

pub trait Inputs: Send + Sync {
    fn data<'a>(&'a self, sort: Referred, place: &'a NamespacedName) -> Found<'a, Data>;
    fn source<'a>(&'a self, key: &'a SourceRef) -> Found<'a, Source>;
    fn generator<'a>(&'a self, key: &'a NamespacedName) -> Found<'a, Object<ArtifactGenerator>>;
    fn generators<'a>(&'a self, namespace: &'a str) -> Listed<'a, Object<ArtifactGenerator>>;
    fn helm_repositories<'a>(&'a self, namespace: &'a str) -> Listed<'a, Source>;
    fn artifact<'a>(
        &'a self,
        key: &'a SourceRef,
    ) -> BoxFuture<'a, Result<Arc<StoredArtifact>, Unavailable>>;
    fn allows_other_namespaces(&self) -> bool;
}

/// The names of a ServiceAccount's `imagePullSecrets`, under keys that keep their order.
pub fn pull_secrets(account: &Value) -> Data {
    let names = items(&account["imagePullSecrets"]).map(|secret| text(&secret["name"]).into());
    names.enumerate().map(|(index, name)| (format!("{index:06}"), name)).collect()
}

/// The inputs of a source in that namespace.
#[derive(Clone, Copy)]
pub struct Within<'a> {
    pub inputs: &'a dyn Inputs,
    pub namespace: &'a str,
}

impl Within<'_> {
    /// If it is named and cannot be read, the fault has `cause`.
    pub async fn secret(
        self,
        name: Option<&LocalRef>,
        cause: Cause,
    ) -> Result<Option<Secret>, Fault> {
        let Some(LocalRef { name }) = name else { return Ok(None) };
        let data = self.required(Referred::Secret, name).await.map_err(|why| cause.because(why))?;
        Ok(Some(Secret { name: name.clone(), data }))
    }

    pub async fn login(self, name: Option<&LocalRef>) -> Result<Option<Secret>, Fault> {
        self.secret(name, Cause::Authentication).await
    }

    pub async fn pull_secrets(self, account: &str) -> Result<Vec<Secret>, Fault> {
        let names = self.required(Referred::ServiceAccount, account).await;
        let mut secrets = Vec::new();
        for name in names.map_err(|why| Cause::Authentication.because(why))?.values() {
            secrets.extend(
                self.login(Some(&LocalRef { name: String::from_utf8_lossy(name).into() })).await?,
            );
        }
        Ok(secrets)
    }

    pub async fn tls(self, name: Option<&LocalRef>) -> Result<Option<Tls>, Fault> {
        self.login(name).await?.map(|secret| secret.required_tls()).transpose()
    }

    pub async fn proxy(self, name: Option<&LocalRef>) -> Result<Option<Proxy>, Fault> {
        self.login(name).await?.map(|secret| secret.proxy()).transpose()
    }

    /// The artifact of the source that `field` names.
    pub async fn upstream(
        self,
        field: &str,
        key: &SourceRef,
    ) -> Result<Arc<StoredArtifact>, Fault> {
        self.inputs.artifact(key).await.map_err(|unavailable| match unavailable {
            Unavailable::Pending => Cause::Postponed.because(format!("{key} is pending")),
            Unavailable::Failed(message) => Cause::Upstream.because(format!("{field}: {message}")),
        })
    }

    async fn required(self, sort: Referred, name: &str) -> Result<Arc<Data>, String> {
        let place = NamespacedName::new(self.namespace, name);
        let kind = match sort {
            Referred::Secret => "Secret",
            Referred::ServiceAccount => "ServiceAccount",
        };
        let found = self.inputs.data(sort, &place).await;
        found
            .map_err(|error| format!("cannot read {kind} {place}: {error}"))?
            .ok_or(format!("{kind} {place} does not exist"))
    }
}

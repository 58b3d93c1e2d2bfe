//! Reading the Secrets and ConfigMaps that a spec names.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::api::kustomization::VariableSourceKind;
use crate::cluster::secret::{Data, config_map_data, secret_data};
use crate::cluster::{self, Client, Resource};
use crate::manifest::NamespacedName;
use crate::source::Objects;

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
    #[error("{0}")]
    Values(String),
}

impl dyn Reader + '_ {
    /// Like [`Reader::read`], with the object's name in the error.
    pub async fn find(
        &self,
        kind: VariableSourceKind,
        key: &NamespacedName,
    ) -> Result<Option<Arc<Data>>, Error> {
        self.read(kind, key).await.map_err(|error| Error::Unread(format!("{kind:?} {key}"), error))
    }
}

/// Asks the server each time.
impl Reader for Client {
    fn read<'a>(&'a self, kind: VariableSourceKind, key: &'a NamespacedName) -> Reading<'a> {
        read_data(self, kind, key)
    }
}

pub fn read_data<'a>(
    objects: &'a dyn Objects,
    kind: VariableSourceKind,
    key: &'a NamespacedName,
) -> Reading<'a> {
    let (resource, decode): (_, fn(&serde_json::Value) -> Data) = match kind {
        VariableSourceKind::Secret => (Resource::SECRET, secret_data),
        VariableSourceKind::ConfigMap => (Resource::CONFIG_MAP, config_map_data),
    };
    async move { Ok(objects.find(&resource.named(key)).await?.map(|it| Arc::new(decode(&it)))) }
        .boxed()
}

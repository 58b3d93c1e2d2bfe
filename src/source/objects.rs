//! Where a single fetch finds sources and their Secrets: in a cluster, or among manifests.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::cluster::{Address, Client, Error, Filter, Resource, store};

pub trait Objects: Send + Sync {
    fn find<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Value>, Error>>;
    /// None of a kind that is not served.
    fn all<'a>(
        &'a self,
        resource: &'a Resource,
        namespace: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Error>>;
}

impl Objects for Client {
    fn find<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Value>, Error>> {
        self.get(address).boxed()
    }

    fn all<'a>(
        &'a self,
        resource: &'a Resource,
        namespace: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Error>> {
        async move { store::list_served(self, resource, &Filter::default().within(namespace)).await }.boxed()
    }
}

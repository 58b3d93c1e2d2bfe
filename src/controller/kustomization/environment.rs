//! The controller as the delivery path sees it: it answers from its watches, and wakes who asked.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use super::Controller;
use crate::api::kustomization::VariableSourceKind;
use crate::changeset::Owner;
use crate::cluster::Error;
use crate::controller::runtime::Priority;
use crate::delivery::sync_policy::Policy;
use crate::delivery::{Age, Environment, Newest, Options, OwnerObject, Owners, Waker};
use crate::manifest::{NamespacedName, ObjectId};
use crate::render::{BuildCache, Login, Logins, Reader, Reading};
use crate::source::{Artifact, SourceRef, Unavailable};
use crate::sync::{Cluster, Record};

impl Environment for Controller {
    fn options(&self) -> &Options {
        &self.options
    }

    fn builds(&self) -> &BuildCache {
        &self.builds
    }

    fn home(&self) -> &Arc<Cluster> {
        &self.clusters.home
    }

    fn remote<'a>(&'a self, kubeconfig: &'a [u8]) -> BoxFuture<'a, Result<Arc<Cluster>, String>> {
        self.clusters.remote(kubeconfig).boxed()
    }

    fn reader<'a>(&'a self, owner: &'a Owner, since: Option<Instant>) -> Box<dyn Reader + 'a> {
        Box::new(Watching { controller: self, owner, since })
    }

    fn artifact<'a>(
        &'a self,
        source: &'a SourceRef,
    ) -> BoxFuture<'a, Result<Arc<Artifact>, Unavailable>> {
        ready(self.sources.artifact(source)).boxed()
    }

    fn newest<'a>(&'a self, source: &'a SourceRef, age: Age) -> BoxFuture<'a, Newest> {
        self.sources.newest(source, age).boxed()
    }

    fn made_from<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Vec<ObjectId>> {
        self.sources.made_from(source).boxed()
    }

    fn earlier<'a>(
        &'a self,
        source: &'a SourceRef,
        revision: &'a str,
    ) -> BoxFuture<'a, Option<Arc<Artifact>>> {
        self.sources.earlier(source, revision).boxed()
    }

    /// Another shard's sources are not fetched: sharding is there to spare that.
    fn renders<'a>(&'a self, peer: &'a OwnerObject) -> BoxFuture<'a, bool> {
        ready(self.context.is_mine(peer.meta())).boxed()
    }

    fn owner<'a>(&'a self, owner: &'a Owner) -> BoxFuture<'a, Result<Option<OwnerObject>, Error>> {
        ready(Ok(self.caches.owner(owner))).boxed()
    }

    fn record<'a>(&'a self, owner: &'a Owner) -> BoxFuture<'a, Result<Arc<Record>, Error>> {
        ready(self.caches.watched_record(owner).map(|stored| stored.record)).boxed()
    }

    fn owners(&self, since: Instant) -> BoxFuture<'_, Result<Owners, Error>> {
        self.caches.owners(since).boxed()
    }

    fn policies<'a>(&'a self, namespace: &'a str) -> BoxFuture<'a, Result<Vec<Policy>, Error>> {
        self.caches.policies(namespace).boxed()
    }

    fn waker(&self, owner: &Owner) -> Waker {
        let (queue, key) = (self.queue.clone(), owner.key.clone());
        Arc::new(move || queue.wake(&key, Priority::Routine))
    }

    fn wake_on_change(&self, awaited: &Owner, waiter: &Owner) {
        if awaited != waiter {
            self.waiting_on
                .lock()
                .entry(awaited.key.clone())
                .or_default()
                .insert(waiter.key.clone());
        }
    }
}

impl Logins for Controller {
    fn login_for<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Login> {
        ready(Login::Of(self.sources.get(source))).boxed()
    }
}

/// Reads for one Kustomization, which a change to what it read wakes.
struct Watching<'a> {
    controller: &'a Controller,
    owner: &'a Owner,
    since: Option<Instant>,
}

impl Reader for Watching<'_> {
    fn read<'a>(&'a self, kind: VariableSourceKind, key: &'a NamespacedName) -> Reading<'a> {
        let Self { controller, owner, since } = self;
        let references = match kind {
            VariableSourceKind::Secret => &controller.context.secrets,
            VariableSourceKind::ConfigMap => &controller.context.config_maps,
        };
        let (queue, woken) = (controller.queue.clone(), owner.key.clone());
        let wake = Box::new(move || queue.wake(&woken, Priority::Urgent));
        async move { references.read(key, &owner.id(), wake, *since).await }.boxed()
    }
}

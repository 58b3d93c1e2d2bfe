//! The controller as the delivery path sees it: it answers from its watches, and wakes who asked.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use serde_json::Value;

use super::Controller;
use crate::api::Source;
use crate::api::kustomization::VariableSourceKind;
use crate::changeset::Owner;
use crate::cluster::Error;
use crate::controller::runtime::Priority;
use crate::delivery::sync_policy::Policy;
use crate::delivery::{Age, Environment, Newest, Options, OwnerObject, Owners, SharedPeers, Waker};
use crate::manifest::{NamespacedName, ObjectId};
use crate::render::{BuildCache, Login, Logins, Reader, Reading};
use crate::source::once::{Once, Revision};
use crate::source::{Artifact, SourceRef, Unavailable};
use crate::sync::{Cluster, Record};

impl Environment for Controller {
    fn options(&self) -> &Options {
        &self.options
    }

    fn builds(&self) -> &BuildCache {
        &self.builds
    }

    fn shared_peers(&self) -> &SharedPeers {
        &self.shared_peers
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

    fn unapplied<'a>(&'a self, manifest: &'a Value) -> BoxFuture<'a, Option<Newest>> {
        async move {
            let live = self.sources.get(&SourceRef::of(&Source::decode(manifest).ok()?));
            let once = Once::new(&self.context.client, &self.context.cache_dir, Revision::Newest);
            Newest::of_unapplied(manifest, live.as_deref(), once).await
        }
        .boxed()
    }

    fn made_from<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Vec<ObjectId>> {
        self.sources.made_from(source).boxed()
    }

    fn earlier<'a>(
        &'a self,
        source: &'a SourceRef,
        revision: &'a str,
    ) -> BoxFuture<'a, Result<Arc<Artifact>, Unavailable>> {
        self.sources.earlier(source, revision).boxed()
    }

    /// Another shard's sources are not fetched: sharding is there to spare that. Nor is a chart rendered
    /// for as long as helm-controller runs.
    fn renders<'a>(&'a self, peer: &'a OwnerObject) -> BoxFuture<'a, bool> {
        let is_served = !peer.owner().is_helm_release() || self.may_work(peer.kind());
        ready(is_served && self.context.is_mine(peer.meta())).boxed()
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
        let (queues, owner) = (self.queues.clone(), owner.clone());
        Arc::new(move || queues.wake(&owner, Priority::Routine))
    }

    fn wake_on_change(&self, awaited: &Owner, waiter: &Owner) {
        if awaited != waiter {
            self.waiting_on.add(awaited, waiter);
        }
    }
}

impl Logins for Controller {
    fn login_for<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Login> {
        ready(Login::Of(self.sources.get(source))).boxed()
    }
}

/// Reads for one owner, which a change to what it read wakes.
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
        let (queue, woken) = (controller.queues.clone(), (*owner).clone());
        let wake = Box::new(move || queue.wake(&woken, Priority::Urgent));
        async move { references.read(key, &owner.id(), wake, *since).await }.boxed()
    }
}

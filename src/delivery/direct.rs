//! The environment of a command. It needs no running controller, watches nothing, and reads
//! everything with the caller's rights.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::sync_policy::Policy;
use super::{Age, Environment, Newest, Options, OwnerObject, Owners, SharedPeers, SourceState};
use crate::api::{HelmRelease, Source};
use crate::changeset::Owner;
use crate::cluster::{Client, Error, Filter, Resource, Verification, store};
use crate::manifest::{Digest, ObjectId};
use crate::render::{self, BuildCache, Reader, World};
use crate::source::once::{Once, Revision};
use crate::source::{Artifact, Inputs as _, SourceRef, Unavailable, announced, made_from};
use crate::sync::record::{self, Stored};
use crate::sync::{Cluster, Record};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

type Fetched = Result<Arc<Artifact>, String>;
type Memo<K, V> = Mutex<HashMap<K, Arc<OnceCell<V>>>>;

pub struct Direct<'a> {
    pub options: Options,
    pub observer: Option<&'a dyn Observer>,
    home: Arc<Cluster>,
    sources: Sources<'a>,
    warn: &'a (dyn Fn(&str) + Sync),
    builds: BuildCache,
    shared_peers: SharedPeers,
    folder: tempfile::TempDir,
    remotes: Memo<Digest, Result<Arc<Cluster>, String>>,
    fetched: Memo<SourceRef, Fetched>,
    /// The newest revision, where the source says.
    resolved: Memo<SourceRef, Option<String>>,
    made_from: Memo<SourceRef, Vec<ObjectId>>,
    /// The namespaces to list in, once the whole cluster has been refused.
    visible: OnceCell<Vec<String>>,
}

/// Where a command takes its files from.
#[derive(Clone, Copy)]
pub enum Sources<'a> {
    /// Every source is fetched, at the revision that its status announces.
    Announced,
    /// Another source is fetched only where it has a revision that its owner has not applied.
    WorkingCopy(&'a dyn WorkingCopy),
}

/// The files on this machine.
pub trait WorkingCopy: Send + Sync {
    fn artifact(&self) -> Arc<Artifact>;
    /// The namespace that the command works in.
    fn namespace(&self) -> &str;
    /// Whether it stands for that source. `None` where only the source's revision can tell.
    fn is_copy_of(&self, source: &SourceRef) -> Option<bool>;
    fn has_revision(&self, revision: &str) -> bool;
    fn is_unchanged(&self, folder: &str, revision: &str) -> bool;
}

/// Whoever is looking at the command.
pub trait Observer: Send + Sync {
    fn progress(&self, news: &dyn Display);
    fn before_deleting(&self) -> BoxFuture<'_, Result<(), Error>>;
}

impl<'a> Direct<'a> {
    pub async fn new(
        client: &Client,
        sources: Sources<'a>,
        allowed: render::Allowed,
        warn: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Self, Error> {
        let folder = tempfile::TempDir::with_prefix("holdfast-");
        let folder =
            folder.map_err(|error| Error::Invalid(format!("no temporary folder: {error}")))?;
        let world = World::new(folder.path().into(), allowed);
        Ok(Self {
            options: Options::of_command(crate::install::presumed_home(client).await?),
            observer: None,
            home: Cluster::new(client.clone(), None),
            sources,
            warn,
            builds: BuildCache::new(world),
            shared_peers: SharedPeers::default(),
            folder,
            remotes: Memo::default(),
            fetched: Memo::default(),
            resolved: Memo::default(),
            made_from: Memo::default(),
            visible: OnceCell::new(),
        })
    }

    pub fn once(&self, revision: Revision) -> Once<'_> {
        Once::new(&self.home.client, self.folder.path(), revision)
    }

    fn working_copy(&self) -> Option<&'a dyn WorkingCopy> {
        if let Sources::WorkingCopy(copy) = self.sources { Some(copy) } else { None }
    }

    /// The working copy, if it stands for `source`. It is `Stopped` for a source that does not
    /// exist: this very run may make that, or it may be another repository altogether.
    async fn copy_of(&self, source: &SourceRef) -> Option<Newest> {
        let copy = self.working_copy()?;
        let state = match copy.is_copy_of(source) {
            Some(is_copy) => is_copy.then_some(SourceState::Current),
            None => match self.home.client.get(&source.address()).await.ok()? {
                Some(found) => {
                    copy.has_revision(&announced(&found)?.revision).then_some(SourceState::Current)
                }
                None => Some(SourceState::Stopped),
            },
        };
        Some(Newest { artifact: Some(copy.artifact()), state: state?, answered: None })
    }

    async fn fetch(&self, source: &SourceRef) -> Fetched {
        let revision = self.working_copy().map_or(Revision::Announced, |_| Revision::Newest);
        let fetch = async {
            self.once(revision)
                .fetch(source)
                .await
                .map_err(|fault| fault.message)?
                .artifact()
                .map_err(|why| format!("{source}: {why}"))
        };
        remembered(&self.fetched, source, fetch).await
    }

    async fn resolve(&self, source: &SourceRef) -> Option<String> {
        let resolve = async {
            let resolved = self.once(Revision::Newest).resolve(source, RESOLVE_TIMEOUT).await;
            let warning = |why| {
                format!("{source} cannot be asked, so only what was applied from it counts: {why}")
            };
            resolved.map_err(|fault| (self.warn)(&warning(fault.message))).ok().flatten()
        };
        remembered(&self.resolved, source, resolve).await
    }

    /// As much as the user may see.
    async fn list<T, F>(&self, filter: Filter, list: impl Fn(Filter) -> F) -> Result<Vec<T>, Error>
    where
        F: Future<Output = Result<Vec<T>, Error>>,
    {
        match list(filter.clone()).await {
            Err(error) if error.is_forbidden() => {}
            all => return all,
        }
        let mut found = Vec::new();
        for namespace in self.visible.get_or_init(|| self.namespaces()).await {
            match list(filter.clone().within(namespace)).await {
                Err(error) if error.is_forbidden() => {}
                some => found.extend(some?),
            }
        }
        Ok(found)
    }

    async fn namespaces(&self) -> Vec<String> {
        (self.warn)(
            "not every namespace may be listed, so an owner in another one cannot hold a deletion",
        );
        let client = &self.home.client;
        let all = client
            .list(&Resource::NAMESPACE, &Filter::default().metadata())
            .await
            .unwrap_or_default();
        let names = all.iter().filter_map(|it| it["metadata"]["name"].as_str());
        let own = self.working_copy().map_or(client.default_namespace(), |copy| copy.namespace());
        std::collections::BTreeSet::from_iter(names.chain([own]))
            .into_iter()
            .map(String::from)
            .collect()
    }
}

async fn remembered<K: Clone + Eq + std::hash::Hash, V: Clone>(
    memo: &Memo<K, V>,
    key: &K,
    find: impl Future<Output = V>,
) -> V {
    let cell = memo.lock().entry(key.clone()).or_default().clone();
    cell.get_or_init(|| find).await.clone()
}

impl render::Logins for Direct<'_> {
    fn login_for<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, render::Login> {
        async move {
            if let Sources::WorkingCopy(_) = self.sources {
                return render::Login::SshProgram;
            }
            let found = self.home.client.get(&source.address()).await.ok().flatten();
            render::Login::Of(found.and_then(|it| Source::decode(&it).ok()).map(Arc::new))
        }
        .boxed()
    }
}

impl Environment for Direct<'_> {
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
        &self.home
    }

    fn remote<'a>(&'a self, kubeconfig: &'a [u8]) -> BoxFuture<'a, Result<Arc<Cluster>, String>> {
        let connect = async move {
            let client = Client::from_untrusted(kubeconfig, Verification::UnlessKubeconfigSkips)
                .await
                .map_err(|error| error.to_string())?;
            Ok(Cluster::new(client, None))
        };
        async move { remembered(&self.remotes, &Digest::of(kubeconfig), connect).await }.boxed()
    }

    fn reader<'a>(&'a self, _: &'a Owner, _: Option<Instant>) -> Box<dyn Reader + 'a> {
        Box::new(self.home.client.clone())
    }

    fn artifact<'a>(
        &'a self,
        source: &'a SourceRef,
    ) -> BoxFuture<'a, Result<Arc<Artifact>, Unavailable>> {
        async move {
            match self.sources {
                Sources::Announced => self.fetch(source).await.map_err(Unavailable::Failed),
                Sources::WorkingCopy(copy) if copy.is_copy_of(source) == Some(true) => {
                    Ok(copy.artifact())
                }
                Sources::WorkingCopy(_) => {
                    Err(Unavailable::Failed(format!("{source} is not fetched")))
                }
            }
        }
        .boxed()
    }

    fn newest<'a>(&'a self, source: &'a SourceRef, _: Age) -> BoxFuture<'a, Newest> {
        async move {
            if let Some(copy) = self.copy_of(source).await {
                return copy;
            }
            if self.working_copy().is_some() && self.resolve(source).await.is_none() {
                return Newest { artifact: None, state: SourceState::Stopped, answered: None };
            }
            let artifact = self.fetch(source).await.ok();
            let state = match (&artifact, self.sources) {
                (Some(_), _) => SourceState::Current,
                // The address of another controller's artifact works only inside the cluster.
                (None, Sources::Announced) => SourceState::Stopped,
                (None, Sources::WorkingCopy(_)) => SourceState::Failing(Utc::now()),
            };
            Newest { artifact, state, answered: None }
        }
        .boxed()
    }

    fn unapplied<'a>(&'a self, manifest: &'a Value) -> BoxFuture<'a, Option<Newest>> {
        async move {
            let (once, key) =
                (self.once(Revision::Newest), SourceRef::of(&Source::decode(manifest).ok()?));
            Newest::of_unapplied(manifest, once.source(&key).await.ok().flatten().as_deref(), once)
                .await
        }
        .boxed()
    }

    fn earlier<'a>(
        &'a self,
        source: &'a SourceRef,
        revision: &'a str,
    ) -> BoxFuture<'a, Result<Arc<Artifact>, Unavailable>> {
        async move {
            let fetched = self.once(Revision::Newest).earlier(source, revision).await;
            fetched
                .map_err(|fault| fault.message)
                .and_then(|it| it.artifact())
                .map_err(Unavailable::Failed)
        }
        .boxed()
    }

    fn made_from<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Vec<ObjectId>> {
        let find = async { made_from(source, &self.once(Revision::Newest)).await };
        remembered(&self.made_from, source, find).boxed()
    }

    fn renders<'a>(&'a self, peer: &'a OwnerObject) -> BoxFuture<'a, bool> {
        async move {
            // A render of every chart would take a command minutes.
            let Some(source) = peer.source().filter(|_| !peer.owner().is_helm_release()) else {
                return false;
            };
            if self.working_copy().is_none()
                || self.copy_of(&source).await.is_some_and(|it| it.state == SourceState::Current)
            {
                return true;
            }
            let status = peer.status();
            let is_applied =
                |newest: String| status.is_observed && status.applied_revision == Some(&newest);
            !self.resolve(&source).await.is_none_or(is_applied)
        }
        .boxed()
    }

    fn is_unchanged(&self, folder: &str, revision: &str) -> bool {
        // A source is fetched at the very revision that its owners have attempted.
        self.working_copy().is_none_or(|copy| copy.is_unchanged(folder, revision))
    }

    fn owner<'a>(&'a self, owner: &'a Owner) -> BoxFuture<'a, Result<Option<OwnerObject>, Error>> {
        OwnerObject::read(&self.home.client, owner).boxed()
    }

    fn record<'a>(&'a self, owner: &'a Owner) -> BoxFuture<'a, Result<Arc<Record>, Error>> {
        async move { Ok(Stored::read(&self.home.client, owner).await?.record) }.boxed()
    }

    fn owners(&self, _: Instant) -> BoxFuture<'_, Result<Owners, Error>> {
        let client = &self.home.client;
        async move {
            let objects = self
                .list(Filter::default(), |it| async move { store::list(client, &it).await })
                .await?;
            let releases = match client.serves(&Resource::of::<HelmRelease>()).await? {
                true => {
                    self.list(Filter::default(), |it| async move { store::list(client, &it).await })
                        .await?
                }
                false => Vec::new(),
            };
            let sets = self
                .list(Filter::default(), |it| async move { store::list(client, &it).await })
                .await?;
            let secrets = |it| async move { client.list(&Resource::SECRET, &it).await };
            let secrets = self.list(Filter::labelled(record::LABEL), secrets).await?;
            Ok(Owners {
                objects: objects
                    .into_iter()
                    .map(OwnerObject::Kustomization)
                    .chain(releases.into_iter().map(OwnerObject::HelmRelease))
                    .collect(),
                sets,
                records: secrets
                    .iter()
                    .filter_map(|it| Stored::decode(it).ok()?.with_owner())
                    .collect(),
            })
        }
        .boxed()
    }

    fn policies<'a>(&'a self, namespace: &'a str) -> BoxFuture<'a, Result<Vec<Policy>, Error>> {
        async move { store::list(&self.home.client, &Filter::default().within(namespace)).await }
            .boxed()
    }

    fn progress(&self, news: &dyn Display) {
        self.observer.inspect(|it| it.progress(news));
    }

    fn before_deleting(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.observer.map_or_else(|| std::future::ready(Ok(())).boxed(), |it| it.before_deleting())
    }
}

//! All that differs between the controller, which watches, and a command, which asks.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use super::{OwnerObject, SharedPeers};
use crate::api::{KustomizationSet, Object, Source, SyncPolicy};
use crate::changeset::Owner;
use crate::cluster::Error;
use crate::manifest::ObjectId;
use crate::render::{BuildCache, Logins, Reader};
use crate::source::once::Once;
use crate::source::{self, Artifact, Inputs as _, SourceRef, Unavailable};
use crate::sync::{Cluster, Record};
use serde_json::Value;

/// Starts another run of an owner. It does not block.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub trait Environment: Logins {
    fn options(&self) -> &Options;
    fn builds(&self) -> &BuildCache;
    fn shared_peers(&self) -> &SharedPeers;
    /// The cluster that holds the custom resources.
    fn home(&self) -> &Arc<Cluster>;
    fn remote<'a>(&'a self, kubeconfig: &'a [u8]) -> BoxFuture<'a, Result<Arc<Cluster>, String>>;
    /// Reads for `owner`. With `since`, it gives nothing that was last read before then.
    fn reader<'a>(&'a self, owner: &'a Owner, since: Option<Instant>) -> Box<dyn Reader + 'a>;

    /// The revision that the source is at.
    fn artifact<'a>(
        &'a self,
        source: &'a SourceRef,
    ) -> BoxFuture<'a, Result<Arc<Artifact>, Unavailable>>;
    /// The same, after making sure that there is no newer one.
    fn newest<'a>(&'a self, source: &'a SourceRef, age: Age) -> BoxFuture<'a, Newest>;
    /// The same for a HelmChart that the cluster does not have as in `manifest`. `None` if it does.
    fn unapplied<'a>(&'a self, manifest: &'a Value) -> BoxFuture<'a, Option<Newest>>;

    /// The generators and other sources whose specs say what the source holds.
    fn made_from<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Vec<ObjectId>>;
    /// A revision that the source may have moved on from, or why it cannot be had.
    fn earlier<'a>(
        &'a self,
        source: &'a SourceRef,
        revision: &'a str,
    ) -> BoxFuture<'a, Result<Arc<Artifact>, Unavailable>>;
    /// Whether a peer on another source is to be built. If not, its inventory speaks for it.
    fn renders<'a>(&'a self, peer: &'a OwnerObject) -> BoxFuture<'a, bool>;
    /// Whether a folder of our own source is known to be as it was at `revision`.
    fn is_unchanged(&self, _folder: &str, _revision: &str) -> bool {
        false
    }

    fn owner<'a>(&'a self, owner: &'a Owner) -> BoxFuture<'a, Result<Option<OwnerObject>, Error>>;
    fn record<'a>(&'a self, owner: &'a Owner) -> BoxFuture<'a, Result<Arc<Record>, Error>>;
    /// All of them, with every change from before `since`.
    fn owners(&self, since: Instant) -> BoxFuture<'_, Result<Owners, Error>>;
    fn policies<'a>(
        &'a self,
        namespace: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Arc<Object<SyncPolicy>>>, Error>>;

    fn waker(&self, _owner: &Owner) -> Waker {
        Arc::new(|| ())
    }
    /// Has the next change of `awaited` start another run of `waiter`.
    fn wake_on_change(&self, _awaited: &Owner, _waiter: &Owner) {}
    /// Hears of each write as it happens. The news is not redacted.
    fn progress(&self, _news: &dyn Display) {}
    /// Has the last word before anything is deleted.
    fn before_deleting(&self) -> BoxFuture<'_, Result<(), Error>> {
        ready(Ok(())).boxed()
    }
}

#[derive(Clone)]
pub struct Options {
    pub actor: Actor,
    /// Where holdfast itself is installed.
    pub home_namespace: String,
    pub default_service_account: Option<String>,
    pub no_cross_namespace_refs: bool,
    pub strict_substitutions: bool,
}

impl Options {
    pub fn of_command(home_namespace: String) -> Self {
        Self {
            actor: Actor::Command,
            home_namespace,
            default_service_account: None,
            no_cross_namespace_refs: false,
            strict_substitutions: true,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Actor {
    Controller,
    /// A person has asked for this very run, so no gate holds it back.
    Command,
}

/// How old an answer about a source may be.
#[derive(Clone, Copy)]
pub struct Age {
    /// The source's spec is as it was then, or later.
    pub spec: Instant,
    /// Its server was asked after then. `None` for any time under that spec.
    pub revision: Option<Instant>,
}

#[derive(Clone)]
pub struct Newest {
    /// The last good one.
    pub artifact: Option<Arc<Artifact>>,
    pub state: SourceState,
    /// When its server last answered, if it is polled.
    pub answered: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceState {
    Current,
    /// It is suspended, or gone.
    Stopped,
    /// It does not exist yet, and a generator is about to make it.
    Awaited,
    /// Since then, it may have a newer revision.
    Failing(DateTime<Utc>),
}

impl Newest {
    /// Fetches a HelmChart ahead of its being applied, unless `live` is just that.
    pub async fn of_unapplied(
        manifest: &Value,
        live: Option<&Source>,
        once: Once<'_>,
    ) -> Option<Self> {
        let wanted = Source::decode(manifest).ok()?;
        if live.is_some_and(|live| live.is_chart_like(&wanted)) {
            return None;
        }
        let artifact = once.fetch_manifest(manifest).await.and_then(|it| it.artifact()).ok();
        let mut state = SourceState::Current;
        for upstream in source::upstream(&wanted, None).iter().filter(|_| artifact.is_none()) {
            state = match once.source(upstream).await {
                Ok(None) => SourceState::Stopped,
                _ => SourceState::Failing(Utc::now()),
            };
        }
        Some(Self { artifact, state, answered: None })
    }
}

impl SourceState {
    /// Whether it may hold more than is known.
    pub fn is_in_doubt(self) -> bool {
        matches!(self, Self::Awaited | Self::Failing(_))
    }
}

pub struct Owners {
    pub objects: Vec<OwnerObject>,
    pub sets: Vec<Arc<Object<KustomizationSet>>>,
    pub records: Vec<(Owner, Arc<Record>)>,
}

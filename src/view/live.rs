//! An overview that watches keep current, so that looking again costs no request.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;

use super::View;
use super::chain::Entry;
use super::migrations::Migrations;
use super::overview::{Overview, Parts};
use super::owners::unread_record;
use super::sets::Set;
use super::sources::{Source, Sources};
use crate::api::{KustomizationSet, SourceKind};
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::{Cache, Client, Error, Filter, Resource, Task};
use crate::diagnosis::unread;
use crate::migrate::{self, Progress};
use crate::sync::record::{self, Stored};
use crate::sync::{Record, concurrently};

const FIRST_LOOK: Duration = Duration::from_millis(300);
/// Of what is read from outside the namespace.
const MAX_AGE: Duration = Duration::from_secs(8);

pub struct Live {
    client: Client,
    namespace: String,
    owners: [Cache<Arc<Entry>>; 2],
    sources: Vec<Cache<Source>>,
    sets: Cache<Set>,
    records: Cache<Result<(Owner, Arc<Record>), Error>>,
    migrations: Cache<Progress>,
    /// Counts changes.
    version: watch::Sender<u64>,
    latest: tokio::sync::Mutex<Option<Latest>>,
    _health: Vec<Task>,
}

struct Latest {
    version: u64,
    snapshot: Arc<Snapshot>,
    /// The sources that are named in other namespaces, which no watch covers, and when they were read.
    outside: (Sources, Instant),
}

pub struct Snapshot {
    pub overview: Overview,
    pub migrations: Vec<Progress>,
    /// The first listings have ended.
    pub is_whole: bool,
    /// A line for each thing that could not be read.
    pub unread: BTreeSet<String>,
}

/// Starts caches that count their changes in one version.
struct Starter<'a> {
    client: &'a Client,
    namespace: &'a str,
    version: watch::Sender<u64>,
    health: Vec<Task>,
}

impl Starter<'_> {
    fn start<T: Send + Sync + 'static>(
        &mut self,
        resource: Resource,
        filter: Filter,
        decode: impl Fn(&Value) -> Option<T> + Send + Sync + 'static,
    ) -> Cache<T> {
        let cache = Cache::start(self.client, &resource, filter.within(self.namespace), decode);
        let version = self.version.clone();
        let count = move || version.send_modify(|it| *it += 1);
        let (mut health, count_health) = (cache.health_changes(), count.clone());
        cache.on_change(move |_, _, _| count());
        self.health.push(Task::spawn(async move {
            while health.changed().await.is_ok() {
                count_health();
            }
        }));
        cache
    }
}

impl Live {
    /// Of one namespace or, given `""`, of all.
    pub fn start(client: &Client, namespace: &str) -> Self {
        let mut starter =
            Starter { client, namespace, version: watch::Sender::new(0), health: Vec::new() };
        let all = Filter::default;
        Self {
            client: client.clone(),
            namespace: namespace.into(),
            owners: OwnerKind::ALL.map(|kind| {
                starter.start(kind.into(), all(), move |it| Entry::decode(kind, it).ok())
            }),
            sources: SourceKind::ALL
                .map(|kind| starter.start(kind.into(), all(), move |it| Some(Source::of(kind, it))))
                .into(),
            sets: starter.start(Resource::of::<KustomizationSet>(), all(), Set::of),
            records: starter.start(Resource::SECRET, Filter::labelled(record::LABEL), managed_part),
            migrations: starter.start(Resource::SECRET, Filter::labelled(migrate::LABEL), |it| {
                Progress::decode(it).ok()
            }),
            version: starter.version,
            latest: Default::default(),
            _health: starter.health,
        }
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    /// Waits for the first listings, and returns a line for each that has failed. That of Kustomizations must not.
    async fn unread(&self) -> Result<BTreeSet<String>, Error> {
        let [kustomizations, releases] = &self.owners;
        let mut lines = BTreeSet::new();
        match kustomizations.health().await {
            Err(error) if !is_only_unwatched(&error) => return Err(error),
            health => lines.extend(self.line("Kustomizations", health)),
        }
        lines.extend(self.line("HelmReleases", releases.health().await));
        lines.extend(self.line("KustomizationSets", self.sets.health().await));
        for (kind, cache) in SourceKind::ALL.into_iter().zip(&self.sources) {
            let line = self.line("Sources", cache.health().await);
            // Whoever may list the common kind need not be told of the rest.
            lines.extend(
                line.filter(|_| kind == SourceKind::GitRepository || !cache.is_forbidden()),
            );
        }
        let secrets = self.records.health().await.and(self.migrations.health().await);
        lines.extend(
            self.line(
                "Held deletions, drift and migrations, which are stored in Secrets,",
                secrets,
            ),
        );
        Ok(lines)
    }

    /// Those who ask between two changes share one. Unless it `must_be_whole`, it has what a long first listing has brought so far.
    pub async fn snapshot(&self, must_be_whole: bool) -> Result<Arc<Snapshot>, Error> {
        let lines = match must_be_whole {
            true => Some(self.unread().await?),
            false => tokio::time::timeout(FIRST_LOOK, self.unread()).await.ok().transpose()?,
        };
        let mut latest = self.latest.lock().await;
        let version = *self.version.borrow();
        let fresh = latest
            .as_ref()
            .filter(|it| self.namespace.is_empty() || it.outside.1.elapsed() < MAX_AGE);
        if let Some(it) = fresh.filter(|it| it.version == version && it.snapshot.is_whole) {
            return Ok(it.snapshot.clone());
        }
        let view = View { client: &self.client, warn: &|_| {} };
        let entries = Vec::from_iter(self.owners.iter().flat_map(cloned));
        let outside = match fresh.filter(|it| it.snapshot.is_whole) {
            Some(it) => it.outside.clone(),
            None => (self.outside(&view, &entries).await, Instant::now()),
        };
        let (migrations, sources) =
            (cloned(&self.migrations), self.sources.iter().flat_map(cloned));
        let records = cloned(&self.records);
        let damaged = records.iter().filter_map(|it| it.as_ref().err()).map(unread_record);
        let (is_whole, unread) =
            (lines.is_some(), lines.into_iter().flatten().chain(damaged).collect());
        let parts = Parts {
            entries,
            records: records.into_iter().flatten().collect(),
            migrations: Migrations(self.migrations.is_healthy().then(|| migrations.clone())),
            sources: sources.map(|it| (it.reference(), it)).chain(outside.0.clone()).collect(),
            sets: cloned(&self.sets),
            notifications: Vec::new(),
        };
        let overview = view.assemble(&self.namespace, parts).await;
        let snapshot = Arc::new(Snapshot { overview, migrations, is_whole, unread });
        *latest = Some(Latest { version, snapshot: snapshot.clone(), outside });
        Ok(snapshot)
    }

    async fn outside(&self, view: &View<'_>, entries: &[Arc<Entry>]) -> Sources {
        let named = entries.iter().filter_map(|it| it.object.source());
        let named = HashSet::<_>::from_iter(
            named.filter(|it| !["", &it.name.namespace].contains(&self.namespace.as_str())),
        );
        let found = concurrently(Vec::from_iter(named.iter().map(|it| view.source(it)))).await;
        found.into_iter().flatten().map(|it| (it.reference(), it)).collect()
    }

    fn line(&self, what: &str, health: Result<(), Error>) -> Option<String> {
        Some(match health.err().filter(|error| !error.is_not_found())? {
            error if is_only_unwatched(&error) => {
                "Changes show up to a minute late: you may list, but not watch.".into()
            }
            error => unread(what, &self.namespace, &error),
        })
    }
}

fn is_only_unwatched(error: &Error) -> bool {
    error.is_forbidden() && error.to_string().contains("cannot watch")
}

/// A cache keeps what it has once it may no longer list, and that is not for the viewer any more.
fn cloned<T: Clone + Send + Sync + 'static>(cache: &Cache<T>) -> Vec<T> {
    if matches!(&*cache.health_changes().borrow(), Some(Err(it)) if it.is_forbidden() && !is_only_unwatched(it))
    {
        return Vec::new();
    }
    cache.all().iter().map(|it| T::clone(it)).collect()
}

/// Whether a note on an object that is no longer managed still holds would take a request to find out.
fn managed_part(secret: &Value) -> Option<Result<(Owner, Arc<Record>), Error>> {
    let (owner, whole) = match Stored::decode(secret) {
        Ok(stored) => stored.with_owner()?,
        Err(error) => return Some(Err(error)),
    };
    let notes = whole.notes.iter().filter(|it| !it.is_unmanaged).cloned().collect();
    let record = Record {
        notes,
        approvals: whole.approvals.clone(),
        waiting: whole.waiting.clone(),
        ..Record::default()
    };
    Some(Ok((owner, Arc::new(record))))
}

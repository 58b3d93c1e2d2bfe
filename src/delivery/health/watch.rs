//! The health of a set of objects, kept current by watches.
//!
//! A watch only tells that an object has changed. The object is then read with the
//! owner's own identity, so a tenant learns nothing that it could not read itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::changeset::Owner;
use crate::cluster::{Address, Cache, Error, Filter, Task};
use crate::delivery::Waker;
use crate::health::{Health, Rules};
use crate::manifest::ObjectId;
use crate::sync::{Connection, Follower, IN_FLIGHT};

/// The least time between two runs for changes of health, so that a burst makes one.
const SHORT_DELAY: Duration = Duration::from_millis(100);
/// The same, after a change that left everything healthy: some statuses never rest.
const LONG_DELAY: Duration = Duration::from_secs(5);

pub struct HealthWatch {
    connection: Connection,
    owner: Owner,
    rules: Arc<Rules>,
    debounce: Arc<Debounce>,
    known: HashMap<ObjectId, Known>,
}

pub struct Subject {
    /// Its namespace is dropped if its kind has none.
    pub id: ObjectId,
    /// It is in the inventory, so the shared watch of its kind is running.
    pub is_managed: bool,
    /// Kubernetes deletes it when it has finished.
    pub expires: bool,
}

pub struct Assessment {
    pub unhealthy: Vec<(ObjectId, Health)>,
    /// Whether a change to any of those wakes the owner.
    pub is_watched: bool,
    /// How many of them could not be read.
    pub unread: usize,
}

/// What is known of one object.
#[derive(Default)]
struct Known {
    follower: Option<Follower>,
    /// For an object that the shared watch lacks.
    own_watch: Option<Cache<CompactString>>,
    /// With the version that the watch showed before the object was read.
    reading: Option<(Version, Health)>,
}

/// `None` for an object that is absent.
type Version = Option<CompactString>;

enum Seen {
    /// It is ours, and of a kind that has no state to wait for.
    Enough,
    At(Version),
    Unwatched,
}

impl HealthWatch {
    pub fn new(connection: Connection, rules: Arc<Rules>, wake: Waker, owner: Owner) -> Self {
        let debounce = Debounce { wake, state: Mutex::new((Instant::now(), None)) };
        Self { connection, rules, owner, debounce: Arc::new(debounce), known: HashMap::new() }
    }

    pub fn uses(&self, connection: &Connection) -> bool {
        self.connection.is_same(connection)
    }

    /// For an object that we have just written, which its watch may not show yet.
    pub fn forget(&mut self, id: &ObjectId) {
        self.known.get_mut(id).into_iter().for_each(|known| known.reading = None);
    }

    /// Reads only the objects that have changed since the last assessment.
    pub async fn assess_all(&mut self, subjects: Vec<Subject>) -> Assessment {
        self.debounce.reset();
        let mut earlier = std::mem::take(&mut self.known);
        let assessed: Vec<_> = subjects
            .into_iter()
            .map(|subject| {
                self.assess_one(earlier.remove(&subject.id).unwrap_or_default(), subject).boxed()
            })
            .collect();
        let assessed: Vec<_> = stream::iter(assessed).buffered(IN_FLIGHT).collect().await;
        let (mut assessment, mut churns) =
            (Assessment { unhealthy: Vec::new(), is_watched: true, unread: 0 }, false);
        for Assessed { id, known, health, is_churning, is_unread } in assessed {
            assessment.unread += usize::from(is_unread);
            if health != Health::Current {
                assessment.is_watched &= known.reading.is_some();
                assessment.unhealthy.push((id.clone(), health));
            }
            churns |= is_churning;
            self.known.insert(id, known);
        }
        if churns && assessment.unhealthy.is_empty() {
            self.debounce.lengthen();
        }
        assessment
    }

    async fn assess_one(&self, mut known: Known, subject: Subject) -> Assessed {
        let before = known.reading.clone();
        let health = self.assess(&mut known, &subject).await;
        let is_unread =
            health.as_ref().is_err_and(|error| error.is_transient() || error.is_forbidden());
        let health = health.unwrap_or_else(|error| Health::InProgress(error.to_string()));
        let is_churning = known.reading != before && matches!(before, Some((_, Health::Current)));
        Assessed { id: subject.id, known, health, is_churning, is_unread }
    }

    async fn assess(&self, known: &mut Known, subject: &Subject) -> Result<Health, Error> {
        let (client, id, earlier) = (&self.connection.client, &subject.id, known.reading.take());
        let address = client.resource(&id.group, &id.kind, None).await?.at(&id.namespace, &id.name);
        let version = match self.look_at(known, subject, &address).await {
            Seen::Enough => return Ok(Health::Current),
            Seen::At(version) => Some(version),
            Seen::Unwatched => None,
        };
        let health = match earlier.filter(|(read, _)| Some(read) == version.as_ref()) {
            Some((_, health)) => health,
            None => match client.get(&address).await? {
                Some(object) => tokio::task::block_in_place(|| self.rules.assess(&object)),
                None if subject.expires => Health::Current,
                None => Health::InProgress("it does not exist".into()),
            },
        };
        known.reading = version.map(|version| (version, health.clone()));
        Ok(health)
    }

    /// Subscribes before it looks, so that no change is missed.
    async fn look_at(&self, known: &mut Known, subject: &Subject, address: &Address) -> Seen {
        let key = address.id().namespaced_name();
        if let Some(tracker) = self.connection.tracker().filter(|_| subject.is_managed) {
            let watch = tracker.watch(&address.resource, self.owner.kind).await;
            if !watch.is_healthy() {
                return Seen::Unwatched;
            }
            let is_ours = watch.get(&key).is_some_and(|live| live.is_owned_by(&self.owner));
            if is_ours && self.rules.existence_suffices(&subject.id) {
                return Seen::Enough;
            }
            known.follower.get_or_insert_with(|| tracker.follow(address.id(), self.listener()));
            if let Some(live) = watch.get(&key) {
                known.own_watch = None;
                return Seen::At(Some(live.resource_version.clone()));
            }
        }
        let watch = known.own_watch.get_or_insert_with(|| self.watch_alone(address));
        match watch.health().await {
            Ok(()) => Seen::At(watch.get(&key).as_deref().cloned()),
            Err(_) => Seen::Unwatched,
        }
    }

    fn watch_alone(&self, address: &Address) -> Cache<CompactString> {
        let filter = Filter::named(&address.name).within(&address.namespace).metadata();
        let watch =
            Cache::start(&self.connection.cluster.client, &address.resource, filter, |object| {
                object["metadata"]["resourceVersion"].as_str().map(CompactString::from)
            });
        let trigger = self.listener();
        watch.on_change(move |_, _, _| trigger());
        watch
    }

    fn listener(&self) -> impl Fn() + Send + Sync + 'static {
        let debounce = self.debounce.clone();
        move || debounce.trigger()
    }
}

struct Assessed {
    id: ObjectId,
    known: Known,
    health: Health,
    /// It was healthy, and has changed.
    is_churning: bool,
    is_unread: bool,
}

/// Wakes an owner once, and no sooner than a set time.
struct Debounce {
    wake: Waker,
    /// That time, and the wake-up if it was triggered.
    state: Mutex<(Instant, Option<Task>)>,
}

impl Debounce {
    fn reset(&self) {
        *self.state.lock() = (Instant::now() + SHORT_DELAY, None);
    }

    fn lengthen(&self) {
        self.state.lock().0 = Instant::now() + LONG_DELAY;
    }

    fn trigger(&self) {
        let (earliest, wake_up) = &mut *self.state.lock();
        wake_up.get_or_insert_with(|| {
            let (earliest, wake) = (*earliest, self.wake.clone());
            Task::spawn(async move {
                tokio::time::sleep_until(earliest).await;
                wake();
            })
        });
    }
}

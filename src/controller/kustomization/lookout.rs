//! The health of a set of objects, kept current by watches.
//!
//! A watch only tells that an object has changed. The object is then read with the
//! Kustomization's own identity, so a tenant learns nothing that it could not read itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::clusters::Connection;
use crate::cluster::{Address, Cache, Error, Filter, Task};
use crate::controller::queue::{Priority, Queue};
use crate::health::{Health, Rules};
use crate::manifest::{NamespacedName, ObjectId};
use crate::sync::{Follower, IN_FLIGHT};

/// The least time between two runs for changes of health, so that a burst makes one.
const BRISK: Duration = Duration::from_millis(100);
/// The same, after a change that left everything healthy: some statuses never rest.
const RELAXED: Duration = Duration::from_secs(5);

pub struct Lookout {
    connection: Connection,
    rules: Arc<Rules>,
    alarm: Arc<Alarm>,
    posts: HashMap<ObjectId, Post>,
}

pub struct Subject {
    /// Its namespace is dropped if its kind has none.
    pub id: ObjectId,
    /// It is in the inventory, so the shared watch of its kind is running.
    pub is_managed: bool,
    /// Kubernetes deletes it when it has finished.
    pub expires: bool,
}

pub struct Survey {
    pub unhealthy: Vec<(ObjectId, Health)>,
    /// Whether a change to any of those wakes the Kustomization.
    pub is_watched: bool,
}

/// What is known of one object.
#[derive(Default)]
struct Post {
    follower: Option<Follower>,
    /// For an object that the shared watch lacks.
    own_watch: Option<Cache<CompactString>>,
    /// With the version that the watch showed before the object was read.
    reading: Option<(Version, Health)>,
}

/// `None` for an object that is absent.
type Version = Option<CompactString>;

enum Sighting {
    /// It is ours, and of a kind that has no state to wait for.
    Enough,
    At(Version),
    Unwatched,
}

impl Lookout {
    pub fn new(
        connection: Connection,
        rules: Arc<Rules>,
        queue: Arc<Queue<NamespacedName>>,
        owner: NamespacedName,
    ) -> Self {
        let alarm = Alarm { queue, owner, state: Mutex::new((Instant::now(), None)) };
        Self { connection, rules, alarm: Arc::new(alarm), posts: HashMap::new() }
    }

    pub fn looks_through(&self, connection: &Connection) -> bool {
        self.connection.is_same(connection)
    }

    /// For an object that we have just written, which its watch may not show yet.
    pub fn forget(&mut self, id: &ObjectId) {
        self.posts.get_mut(id).into_iter().for_each(|post| post.reading = None);
    }

    /// Reads only the objects that have changed since the last survey.
    pub async fn survey(&mut self, subjects: Vec<Subject>) -> Survey {
        self.alarm.rearm();
        let mut earlier = std::mem::take(&mut self.posts);
        let visits: Vec<_> = subjects
            .into_iter()
            .map(|subject| {
                self.visit(earlier.remove(&subject.id).unwrap_or_default(), subject).boxed()
            })
            .collect();
        let visits: Vec<_> = stream::iter(visits).buffered(IN_FLIGHT).collect().await;
        let (mut survey, mut restless) =
            (Survey { unhealthy: Vec::new(), is_watched: true }, false);
        for Visit { id, post, health, is_restless } in visits {
            if health != Health::Current {
                survey.is_watched &= post.reading.is_some();
                survey.unhealthy.push((id.clone(), health));
            }
            restless |= is_restless;
            self.posts.insert(id, post);
        }
        if restless && survey.unhealthy.is_empty() {
            self.alarm.relax();
        }
        survey
    }

    async fn visit(&self, mut post: Post, subject: Subject) -> Visit {
        let before = post.reading.clone();
        let health = self.assess(&mut post, &subject).await;
        let health = health.unwrap_or_else(|error| Health::InProgress(error.to_string()));
        let is_restless = post.reading != before && matches!(before, Some((_, Health::Current)));
        Visit { id: subject.id, post, health, is_restless }
    }

    async fn assess(&self, post: &mut Post, subject: &Subject) -> Result<Health, Error> {
        let (client, id, earlier) =
            (&self.connection.target.client, &subject.id, post.reading.take());
        let address = client.resource(&id.group, &id.kind, None).await?.at(&id.namespace, &id.name);
        let version = match self.sight(post, subject, &address).await {
            Sighting::Enough => return Ok(Health::Current),
            Sighting::At(version) => Some(version),
            Sighting::Unwatched => None,
        };
        let health = match earlier.filter(|(read, _)| Some(read) == version.as_ref()) {
            Some((_, health)) => health,
            None => match client.get(&address).await? {
                Some(object) => tokio::task::block_in_place(|| self.rules.assess(&object)),
                None if subject.expires => Health::Current,
                None => Health::InProgress("it does not exist".into()),
            },
        };
        post.reading = version.map(|version| (version, health.clone()));
        Ok(health)
    }

    /// Subscribes before it looks, so that no change is missed.
    async fn sight(&self, post: &mut Post, subject: &Subject, address: &Address) -> Sighting {
        let key = address.id().namespaced_name();
        if let Some(tracker) =
            self.connection.target.tracker.as_ref().filter(|_| subject.is_managed)
        {
            let watch = tracker.watch(&address.resource).await;
            if !watch.is_healthy() {
                return Sighting::Unwatched;
            }
            let is_ours = watch.get(&key).is_some_and(|live| live.is_owned_by(&self.alarm.owner));
            if is_ours && self.rules.existence_suffices(&subject.id) {
                return Sighting::Enough;
            }
            post.follower.get_or_insert_with(|| tracker.follow(address.id(), self.ringer()));
            if let Some(live) = watch.get(&key) {
                post.own_watch = None;
                return Sighting::At(Some(live.resource_version.clone()));
            }
        }
        let watch = post.own_watch.get_or_insert_with(|| self.watch_alone(address));
        match watch.health().await {
            Ok(()) => Sighting::At(watch.get(&key).as_deref().cloned()),
            Err(_) => Sighting::Unwatched,
        }
    }

    fn watch_alone(&self, address: &Address) -> Cache<CompactString> {
        let filter = Filter::named(&address.name).within(&address.namespace).metadata();
        let watch =
            Cache::start(self.connection.own_client(), &address.resource, filter, |object| {
                object["metadata"]["resourceVersion"].as_str().map(CompactString::from)
            });
        let ring = self.ringer();
        watch.on_change(move |_, _, _| ring());
        watch
    }

    fn ringer(&self) -> impl Fn() + Send + Sync + 'static {
        let alarm = self.alarm.clone();
        move || alarm.ring()
    }
}

struct Visit {
    id: ObjectId,
    post: Post,
    health: Health,
    /// It was healthy, and has changed.
    is_restless: bool,
}

/// Wakes a Kustomization once, and no sooner than a set time.
struct Alarm {
    queue: Arc<Queue<NamespacedName>>,
    owner: NamespacedName,
    /// That time, and the wake-up if it has rung.
    state: Mutex<(Instant, Option<Task>)>,
}

impl Alarm {
    fn rearm(&self) {
        *self.state.lock() = (Instant::now() + BRISK, None);
    }

    fn relax(&self) {
        self.state.lock().0 = Instant::now() + RELAXED;
    }

    fn ring(&self) {
        let (earliest, wake_up) = &mut *self.state.lock();
        wake_up.get_or_insert_with(|| {
            let (earliest, queue, owner) = (*earliest, self.queue.clone(), self.owner.clone());
            Task::spawn(async move {
                tokio::time::sleep_until(earliest).await;
                queue.wake(&owner, Priority::Routine);
            })
        });
    }
}

//! A local copy of watched objects that is never behind our own writes.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::watch as signal;

use super::watch::Sink;
use super::{Client, Error, Filter, Resource, Task, WatchEvent, watch};
use crate::manifest::{Meta, NamespacedName};

const READS_IN_FLIGHT: usize = 16;

type Decode<T> = Box<dyn Fn(&Value) -> Option<T> + Send + Sync>;
type Listener<T> = Arc<dyn Fn(&NamespacedName, Option<&T>, Option<&T>) + Send + Sync>;
type BreakListener<T> = Arc<dyn Fn(&T) + Send + Sync>;

/// Keeps what `decode` makes of each object, and watches until it is dropped.
pub struct Cache<T> {
    shared: Arc<Shared<T>>,
    watched: (Client, Resource, Filter),
    /// When the last [`Cache::verify`] began. Its lock lets those who ask at once share one.
    verified: tokio::sync::Mutex<Option<Instant>>,
    _watch: Task,
}

struct Shared<T> {
    decode: Decode<T>,
    state: Mutex<State<T>>,
    listeners: Mutex<Vec<Listener<T>>>,
    break_listeners: Mutex<Vec<BreakListener<T>>>,
    /// `None` until the first listing has ended.
    health: signal::Sender<Option<Result<(), Error>>>,
}

struct State<T> {
    entries: BTreeMap<NamespacedName, Entry<T>>,
    /// Counts listings, to find the entries that the latest one did not mention.
    listing: u32,
    /// The watch has delivered everything up to this resourceVersion.
    delivered: u64,
}

struct Entry<T> {
    value: Arc<T>,
    version: u64,
    listing: u32,
    /// The only strong reference behind each [`Unchanged`] of this version.
    unchanged: Option<Arc<()>>,
}

/// Tells, with no lookup, whether a cache still has an object as it was. It ends for good when the
/// object changes or goes, when the watch breaks, and when the cache is dropped.
pub struct Unchanged(Weak<()>);

impl Unchanged {
    pub fn holds(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl<T: Send + Sync + 'static> Cache<T> {
    pub fn start(
        client: &Client,
        resource: &Resource,
        filter: Filter,
        decode: impl Fn(&Value) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            decode: Box::new(decode),
            state: Mutex::new(State { entries: BTreeMap::new(), listing: 0, delivered: 0 }),
            listeners: Mutex::default(),
            break_listeners: Mutex::default(),
            health: signal::Sender::new(None),
        });
        let watched = (client.clone(), resource.clone(), filter.clone());
        let _watch = watch(client, resource, filter, shared.clone());
        Self { shared, watched, verified: Default::default(), _watch }
    }

    /// Calls `listener` with the old and the new value of each object that changes, and at once
    /// for each that is there already. It must not block.
    pub fn on_change(
        &self,
        listener: impl Fn(&NamespacedName, Option<&T>, Option<&T>) + Send + Sync + 'static,
    ) {
        let listener = Arc::new(listener);
        self.shared.listeners.lock().push(listener.clone());
        for (key, value) in self.entries() {
            listener(&key, None, Some(&value));
        }
    }

    /// Calls `listener` with each object when a healthy watch breaks. It must not block.
    pub fn on_break(&self, listener: impl Fn(&T) + Send + Sync + 'static) {
        self.shared.break_listeners.lock().push(Arc::new(listener));
    }

    pub fn get(&self, key: &NamespacedName) -> Option<Arc<T>> {
        self.shared.state.lock().entries.get(key).map(|entry| entry.value.clone())
    }

    /// `None` unless `value` is the very one that it has now, and the watch works.
    pub fn unchanged(&self, key: &NamespacedName, value: &Arc<T>) -> Option<Unchanged> {
        let mut state = self.shared.state.lock();
        let entry = state.entries.get_mut(key).filter(|entry| Arc::ptr_eq(&entry.value, value))?;
        self.is_healthy()
            .then(|| Unchanged(Arc::downgrade(entry.unchanged.get_or_insert_default())))
    }

    /// Ordered by namespace and name.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.shared.state.lock().entries.values().map(|entry| entry.value.clone()).collect()
    }

    /// Ordered by name.
    pub fn within(&self, namespace: &str) -> Vec<Arc<T>> {
        let state = self.shared.state.lock();
        let from_first = state.entries.range(NamespacedName::new(namespace, "")..);
        let entries = from_first.take_while(|(key, _)| key.namespace == namespace);
        entries.map(|(_, entry)| entry.value.clone()).collect()
    }

    /// Those of one namespace whose names begin with the name of `prefix`.
    pub fn beginning_with(&self, prefix: &NamespacedName) -> Vec<(NamespacedName, Arc<T>)> {
        let state = self.shared.state.lock();
        let found = state.entries.range(prefix..).take_while(|(key, _)| {
            key.namespace == prefix.namespace && key.name.starts_with(prefix.name.as_str())
        });
        found.map(|(key, entry)| (key.clone(), entry.value.clone())).collect()
    }

    fn entries(&self) -> Vec<(NamespacedName, Arc<T>)> {
        self.shared
            .state
            .lock()
            .entries
            .iter()
            .map(|(key, entry)| (key.clone(), entry.value.clone()))
            .collect()
    }

    /// Whether the copy is complete and being kept current.
    pub fn is_healthy(&self) -> bool {
        matches!(*self.shared.health.borrow(), Some(Ok(())))
    }

    /// Whether the server has stopped serving the kind, or this version of it.
    pub fn is_obsolete(&self) -> bool {
        matches!(&*self.shared.health.borrow(), Some(Err(error)) if error.is_not_found())
    }

    /// Whether the server does not let us watch the kind.
    pub fn is_forbidden(&self) -> bool {
        matches!(&*self.shared.health.borrow(), Some(Err(error)) if error.is_forbidden())
    }

    /// Waits for the first listing to end, and tells how the watch is doing now.
    pub async fn health(&self) -> Result<(), Error> {
        let mut health = self.shared.health.subscribe();
        let known = health.wait_for(Option::is_some).await.ok().and_then(|health| health.clone());
        known.unwrap_or(Ok(()))
    }

    /// Hears whenever the watch breaks or recovers.
    pub fn health_changes(&self) -> signal::Receiver<Option<Result<(), Error>>> {
        self.shared.health.subscribe()
    }

    /// Waits, through any failure, until the copy is complete.
    pub async fn synced(&self) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ =
            self.shared.health.subscribe().wait_for(|health| matches!(health, Some(Ok(())))).await;
    }

    /// Makes sure that the copy lacks no change from before `since`: a watch can be behind, or dead,
    /// with no sign of it. It lists metadata, and reads what differs. A deleted object may stay.
    pub async fn verify(&self, since: Instant) -> Result<(), Error> {
        let mut verified = self.verified.lock().await;
        if *verified >= Some(since) {
            return Ok(());
        }
        let ((client, resource, filter), began) = (&self.watched, Instant::now());
        let listed = match client.list(resource, &filter.clone().metadata()).await {
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        let behind: Vec<_> = {
            let state = self.shared.state.lock();
            let held = |key: &NamespacedName| state.entries.get(key).map(|entry| entry.version);
            let listed = listed.iter().map(key_and_version);
            listed.filter(|(key, version)| held(key) < Some(*version)).map(|(key, _)| key).collect()
        };
        let reads =
            stream::iter(behind).map(|key| async move { client.get(&resource.named(&key)).await });
        let found: Vec<_> = reads.buffer_unordered(READS_IN_FLIGHT).try_collect().await?;
        found.iter().flatten().for_each(|object| self.note(object));
        *verified = Some(began);
        Ok(())
    }

    /// Takes in the server's answer to a write or a read, ahead of the watch.
    pub fn note(&self, object: &Value) {
        self.shared.store(object, Origin::Answer);
    }

    /// The same, for one who has decoded it already.
    pub fn note_decoded(&self, object: &Value, decoded: Arc<T>) {
        self.shared.store_with(object, Origin::Answer, || Some(decoded));
    }

    /// Drops an object that we know to be gone, ahead of the watch.
    pub fn forget(&self, key: &NamespacedName) {
        let old = self.shared.state.lock().entries.remove(key);
        self.shared.notify(key, old.map(|entry| entry.value), None);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Watch,
    Deletion,
    Answer,
}

impl<T> State<T> {
    fn is_outdated(&self, key: &NamespacedName, version: u64, origin: Origin) -> bool {
        // After a restore from backup versions go down, so those of an earlier listing don't count.
        let entry = self.entries.get(key).filter(|entry| entry.listing == self.listing);
        let held = entry.map_or(0, |entry| entry.version);
        match origin {
            Origin::Answer => version <= self.delivered.max(held),
            Origin::Watch => version != 0 && version <= held,
            Origin::Deletion => version < held,
        }
    }
}

impl<T: Send + Sync + 'static> Sink for Arc<Shared<T>> {
    fn take_if_known(&mut self, meta: &Meta) -> bool {
        let (mut state, version) = (self.state.lock(), number(&meta.resource_version));
        let is_held = state.is_outdated(&meta.key(), version, Origin::Watch);
        if is_held {
            state.delivered = state.delivered.max(version);
        }
        is_held
    }

    fn take(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Listing => {
                let mut state = self.state.lock();
                state.listing = state.listing.wrapping_add(1);
                state.delivered = 0;
            }
            WatchEvent::Seen(object) => self.store(&object, Origin::Watch),
            WatchEvent::Deleted(object) => self.store(&object, Origin::Deletion),
            WatchEvent::Synced(version) => {
                self.drop_unlisted(number(&version));
                self.health.send_replace(Some(Ok(())));
            }
            WatchEvent::Broken(error) => {
                if let Some(Ok(())) = self.health.send_replace(Some(Err(error))) {
                    self.state.lock().entries.values_mut().for_each(|it| it.unchanged = None);
                    self.announce_break();
                }
            }
        }
    }
}

impl<T> Shared<T> {
    fn announce_break(&self) {
        let listeners = self.break_listeners.lock().clone();
        for listener in listeners {
            let values: Vec<_> =
                self.state.lock().entries.values().map(|entry| entry.value.clone()).collect();
            values.iter().for_each(|value| listener(value));
        }
    }

    fn drop_unlisted(&self, version: u64) {
        let gone: Vec<_> = {
            let mut state = self.state.lock();
            state.delivered = version;
            let listing = state.listing;
            let unlisted = state.entries.extract_if(.., |_, entry| entry.listing != listing);
            // Each `Unchanged` ends here, before anybody is woken to look at it.
            unlisted.map(|(key, entry)| (key, entry.value)).collect()
        };
        for (key, value) in gone {
            self.notify(&key, Some(value), None);
        }
    }

    fn store(&self, object: &Value, origin: Origin) {
        let decode = || (origin != Origin::Deletion).then(|| (self.decode)(object))?.map(Arc::new);
        self.store_with(object, origin, decode);
    }

    fn store_with(&self, object: &Value, origin: Origin, decode: impl FnOnce() -> Option<Arc<T>>) {
        let (key, version) = key_and_version(object);
        let mut state = self.state.lock();
        // The watch repeats each of our own writes, which need not be decoded again.
        let new = match state.is_outdated(&key, version, origin) {
            true => None,
            false => MutexGuard::unlocked(&mut state, decode),
        };
        let (listing, is_outdated) = (state.listing, state.is_outdated(&key, version, origin));
        if origin != Origin::Answer {
            state.delivered = state.delivered.max(version);
        }
        if is_outdated {
            return;
        }
        let old = match new.clone() {
            Some(value) => state
                .entries
                .insert(key.clone(), Entry { value, version, listing, unchanged: None }),
            None => state.entries.remove(&key),
        };
        drop(state);
        self.notify(&key, old.map(|entry| entry.value), new);
    }

    fn notify(&self, key: &NamespacedName, old: Option<Arc<T>>, new: Option<Arc<T>>) {
        if old.is_some() || new.is_some() {
            let listeners = self.listeners.lock().clone();
            listeners.iter().for_each(|listener| listener(key, old.as_deref(), new.as_deref()));
        }
    }
}

fn key_and_version(object: &Value) -> (NamespacedName, u64) {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    let key = NamespacedName::new(text("namespace"), text("name"));
    (key, number(text("resourceVersion")))
}

/// A server whose versions are no numbers gives zero, and then the watch alone counts.
fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}

//! One metadata watch per kind, over every object with owner labels, shared by all owners of one kind.
//!
//! It only triggers work or saves it: whatever is written is written with an owner's own
//! identity, on condition that the object is still as the watch showed it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use compact_str::CompactString;
use parking_lot::Mutex;
use serde_json::Value;

use crate::changeset::{Live, Owner, OwnerKind};
use crate::cluster::{Cache, Client, Filter, Resource};
use crate::helm::release::record_prefix;
use crate::manifest::{NamespacedName, ObjectId};

/// After this long without a listing, a sync reads its objects itself.
const LISTING_PATIENCE: Duration = Duration::from_secs(10);

const API_SERVICE: Resource =
    Resource::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices");

pub type KindWatch = Arc<Cache<Live>>;

/// Is called at each change of one object, until it is dropped.
pub type Follower = Arc<dyn Fn() + Send + Sync>;
type Followers = HashMap<ObjectId, Vec<Weak<dyn Fn() + Send + Sync>>>;

pub struct Tracker {
    client: Client,
    wake: Arc<dyn Fn(&Owner) + Send + Sync>,
    kinds: Mutex<HashMap<(CompactString, CompactString, OwnerKind), KindWatch>>,
    /// The resourceVersion of each of Helm's records. Nothing is watched until a release asks.
    helm_records: OnceLock<Cache<CompactString>>,
    /// Who is woken, once, by a change to the records of a release, by what their names begin with.
    release_owners: Arc<Mutex<HashMap<NamespacedName, HashSet<Owner>>>>,
    aggregated: Mutex<HashMap<CompactString, bool>>,
    followers: Arc<Mutex<Followers>>,
    wakes_on_outage: bool,
    /// The UIDs whose next change wakes their owner, whatever it is.
    followed: Arc<Mutex<HashSet<CompactString>>>,
}

impl Tracker {
    /// `wake` is given the owner of each object that changed in a way that may matter to it.
    pub fn new(client: Client, wake: impl Fn(&Owner) + Send + Sync + 'static) -> Self {
        Self {
            client,
            wake: Arc::new(wake),
            kinds: Mutex::default(),
            helm_records: OnceLock::new(),
            release_owners: Arc::default(),
            aggregated: Mutex::default(),
            followers: Arc::default(),
            wakes_on_outage: false,
            followed: Arc::default(),
        }
    }

    /// Also wakes the owners when a watch breaks, so that they find out if the cluster is away.
    pub fn waking_on_outage(self) -> Self {
        Self { wakes_on_outage: true, ..self }
    }

    /// Makes the object's next change wake its owner, even one that leaves our fields alone.
    pub(super) fn wake_on_any_change(&self, live: &Live) {
        self.followed.lock().insert(live.uid.clone());
    }

    /// The watch of a kind, started if need be. It may not be healthy.
    pub async fn watch(&self, resource: &Resource, of: OwnerKind) -> KindWatch {
        let watch = {
            let mut kinds = self.kinds.lock();
            kinds.retain(|_, watch| !watch.is_obsolete());
            kinds
                .entry((resource.group.clone(), resource.kind.clone(), of))
                .or_insert_with(|| self.start(resource, of))
                .clone()
        };
        let _ = tokio::time::timeout(LISTING_PATIENCE, watch.health()).await;
        watch
    }

    /// A watch for one owner, with its own client. A change that `is_like` does not excuse wakes it.
    pub(super) fn watch_for<T: Send + Sync + 'static>(
        &self,
        owner: &Owner,
        watch: Cache<T>,
        is_like: fn(&T, &T) -> bool,
    ) -> Cache<T> {
        let (wake, owner) = (self.wake.clone(), owner.clone());
        watch.on_change(move |_, old, new| {
            if !old.zip(new).is_some_and(|(old, new)| is_like(old, new)) {
                wake(&owner);
            }
        });
        watch
    }

    /// Unlike `wake`, `changed` also hears of a change to the status alone. It must not block.
    pub fn follow(&self, id: ObjectId, changed: impl Fn() + Send + Sync + 'static) -> Follower {
        let (follower, mut all): (Follower, _) = (Arc::new(changed), self.followers.lock());
        let followers = all.entry(id).or_default();
        followers.retain(|earlier| earlier.strong_count() > 0);
        followers.push(Arc::downgrade(&follower));
        follower
    }

    /// The watch of Helm's records, if it works. The next change to those of `release` wakes `owner`.
    pub async fn helm_records(
        &self,
        release: &NamespacedName,
        owner: &Owner,
    ) -> Option<&Cache<CompactString>> {
        let watch = self.helm_records.get_or_init(|| self.start_on_helm_records());
        let _ = tokio::time::timeout(LISTING_PATIENCE, watch.health()).await;
        let prefix = NamespacedName::new(&release.namespace, &record_prefix(release));
        self.release_owners.lock().entry(prefix).or_default().insert(owner.clone());
        watch.is_healthy().then_some(watch)
    }

    fn start_on_helm_records(&self) -> Cache<CompactString> {
        let version = |it: &Value| it["metadata"]["resourceVersion"].as_str().map(Into::into);
        let filter = Filter::labelled("owner=helm").metadata();
        let watch = Cache::start(&self.client, &Resource::SECRET, filter, version);
        let (wake, owners) = (self.wake.clone(), self.release_owners.clone());
        watch.on_change(move |key, _, _| {
            let prefix = key.name.trim_end_matches(|it: char| it.is_ascii_digit());
            let woken = owners.lock().remove(&NamespacedName::new(&key.namespace, prefix));
            woken.iter().flatten().for_each(|owner| wake(owner));
        });
        watch
    }

    fn start(&self, resource: &Resource, of: OwnerKind) -> KindWatch {
        let filter = Filter::labelled(of.label_keys()[1]).metadata();
        let watch = Cache::start(&self.client, resource, filter, move |object| {
            Some(Live::parse_for(of, object))
        });
        let (wake, followed) = (self.wake.clone(), self.followed.clone());
        watch.on_change(move |_, old, new| {
            let is_followed = old.is_some_and(|old| followed.lock().remove(&old.uid));
            if is_followed || !old.zip(new).is_some_and(|(old, new)| old.is_like(new)) {
                [old, new]
                    .into_iter()
                    .filter_map(|live| live?.owner.as_ref())
                    .for_each(|owner| wake(owner));
            }
        });
        if self.wakes_on_outage {
            let wake = self.wake.clone();
            watch.on_break(move |live| live.owner.iter().for_each(|owner| wake(owner)));
        }
        let (followers, resource) = (self.followers.clone(), resource.clone());
        watch.on_change(move |key, _, _| {
            if let Entry::Occupied(mut entry) = followers.lock().entry(resource.named(key).id()) {
                entry.get_mut().retain(|one| one.upgrade().inspect(|changed| changed()).is_some());
                if entry.get().is_empty() {
                    entry.remove();
                }
            }
        });
        Arc::new(watch)
    }

    /// Whether another server than Kubernetes' own may be serving the kind.
    pub async fn is_aggregated(&self, resource: &Resource) -> bool {
        if let Some(known) = self.aggregated.lock().get(&resource.group) {
            return *known;
        }
        let name = format!("{}.{}", resource.version, resource.group);
        let aggregated = match self.client.get(&API_SERVICE.at("", &name)).await {
            Ok(service) => service.is_some_and(|service| !service["spec"]["service"].is_null()),
            Err(error) if error.is_transient() => return true,
            Err(_) => true,
        };
        self.aggregated.lock().insert(resource.group.clone(), aggregated);
        aggregated
    }
}

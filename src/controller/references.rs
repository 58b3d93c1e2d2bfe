//! The Secrets, ConfigMaps and ServiceAccounts that specs refer to: read once, and again only after a change.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use compact_str::CompactString;
use parking_lot::Mutex;
use serde_json::Value;

use crate::cluster::secret::{Data, config_map_data, secret_data};
use crate::cluster::{Cache, Client, Error, Filter, Resource};
use crate::manifest::{NamespacedName, ObjectId};

/// Called once, when what was read has changed, appeared or gone.
pub type Waker = Box<dyn FnOnce() + Send>;

pub struct References {
    client: Client,
    resource: Resource,
    decode: fn(&Value) -> Data,
    /// The resourceVersion of every object of the kind. Nothing is watched until one is needed.
    versions: OnceLock<Cache<CompactString>>,
    entries: Arc<Mutex<HashMap<NamespacedName, Entry>>>,
}

#[derive(Default)]
struct Entry {
    reading: Option<Reading>,
    readers: HashMap<ObjectId, Waker>,
}

/// `version` and `data` are `None` for an object that was not there.
#[derive(Clone)]
struct Reading {
    at: Instant,
    version: Option<CompactString>,
    data: Option<Arc<Data>>,
}

impl References {
    pub fn secrets(client: &Client) -> Self {
        Self::new(client, Resource::SECRET, secret_data)
    }

    pub fn config_maps(client: &Client) -> Self {
        Self::new(client, Resource::CONFIG_MAP, config_map_data)
    }

    /// Their data is the names of their `imagePullSecrets`.
    pub fn service_accounts(client: &Client) -> Self {
        Self::new(client, Resource::SERVICE_ACCOUNT, crate::source::pull_secrets)
    }

    fn new(client: &Client, resource: Resource, decode: fn(&Value) -> Data) -> Self {
        Self {
            client: client.clone(),
            resource,
            decode,
            versions: OnceLock::new(),
            entries: Arc::default(),
        }
    }

    /// The object's data, if it exists. `waker` replaces any that `reader` left before.
    /// With `since`, what was read before then is read again, in case the watch is behind.
    pub async fn read(
        &self,
        key: &NamespacedName,
        reader: &ObjectId,
        waker: Waker,
        since: Option<Instant>,
    ) -> Result<Option<Arc<Data>>, Error> {
        let versions = self.versions.get_or_init(|| self.watch());
        let watched = versions.health().await.is_ok();
        let cached = {
            let mut entries = self.entries.lock();
            let entry = entries.entry(key.clone()).or_default();
            entry.readers.insert(reader.clone(), waker);
            entry.reading.clone()
        };
        if let Some(reading) = cached
            .filter(|reading| Some(reading.at) >= since)
            .filter(|reading| watched && versions.get(key).as_deref() == reading.version.as_ref())
        {
            return Ok(reading.data);
        }
        let at = Instant::now();
        // An object that the watch lacks is asked for once all the same: it may be a moment old.
        let object = self.client.get(&self.resource.named(key)).await?;
        let reading = Reading {
            at,
            version: object.as_ref().and_then(version),
            data: object.as_ref().map(|object| Arc::new((self.decode)(object))),
        };
        self.entries.lock().entry(key.clone()).or_default().reading = Some(reading.clone());
        Ok(reading.data)
    }

    fn watch(&self) -> Cache<CompactString> {
        let versions =
            Cache::start(&self.client, &self.resource, Filter::default().metadata(), version);
        let entries: Weak<_> = Arc::downgrade(&self.entries);
        versions.on_change(move |key, old, new| {
            let changed = entries
                .upgrade()
                .filter(|_| old != new)
                .and_then(|entries| entries.lock().remove(key));
            changed
                .into_iter()
                .flat_map(|entry| entry.readers.into_values())
                .for_each(|wake| wake());
        });
        versions
    }
}

fn version(object: &Value) -> Option<CompactString> {
    object["metadata"]["resourceVersion"].as_str().map(CompactString::from)
}

//! The objects of one custom resource, and the one place that writes their status and finalizer.

use std::ops::Deref;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Cache, Client, CustomResource, Error, Filter, Resource};
use crate::api::{Kind, Object};
use crate::manifest::merge_patch;

const CONFLICT_RETRIES: usize = 5;

pub type Store<K> = Objects<Object<K>>;

pub struct Objects<T> {
    client: Client,
    cache: Cache<T>,
}

impl<T> Deref for Objects<T> {
    type Target = Cache<T>;

    fn deref(&self) -> &Self::Target {
        &self.cache
    }
}

impl<K: Kind> Store<K> {
    pub fn start(client: &Client, filter: Filter) -> Self {
        Self::of(client, &Resource::of::<K>(), filter)
    }
}

impl<T: CustomResource> Objects<T> {
    pub fn of(client: &Client, resource: &Resource, filter: Filter) -> Self {
        let cache = Cache::start(client, resource, filter, |value| T::decode(value).ok());
        Self { client: client.clone(), cache }
    }

    pub async fn write_status(&self, object: &Arc<T>, status: &T::Status) -> Result<Arc<T>, Error> {
        write_status(&self.client, Some(self), object, status).await
    }

    pub async fn add_finalizer(&self, object: &Arc<T>) -> Result<Arc<T>, Error> {
        if object.meta().has_finalizer(T::FINALIZER) {
            return Ok(object.clone());
        }
        let finalizers = object.meta().finalizers.iter().map(String::as_str).chain([T::FINALIZER]);
        self.take_in(&self.set_finalizers(object, finalizers.collect()).await?)
    }

    pub async fn remove_finalizer(&self, object: &T) -> Result<(), Error> {
        if !object.meta().has_finalizer(T::FINALIZER) {
            return Ok(());
        }
        let others = object
            .meta()
            .finalizers
            .iter()
            .map(String::as_str)
            .filter(|name| *name != T::FINALIZER);
        match self.set_finalizers(object, others.collect()).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Sends a merge patch, if there is one, on condition that the object is as it was.
    pub async fn amend(&self, object: Arc<T>, patch: Option<Value>) -> Result<Arc<T>, Error> {
        let Some(mut patch) = patch else { return Ok(object) };
        patch["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
        self.take_in(&self.client.patch(&object.address(), &patch).await?)
    }

    async fn set_finalizers(&self, object: &T, finalizers: Vec<&str>) -> Result<Value, Error> {
        let patch = json!({"metadata": {"resourceVersion": object.meta().resource_version, "finalizers": finalizers}});
        self.client.patch(&object.address(), &patch).await
    }

    /// Takes in the server's answer to a write, ahead of the watch.
    pub fn take_in(&self, answer: &Value) -> Result<Arc<T>, Error> {
        take_in(Some(self), answer)
    }
}

/// Writes what differs from `object`'s status, if anything does. It conflicts where someone else
/// has written a status meanwhile, so nothing is ever built on a stale one.
pub async fn write_status<T: CustomResource>(
    client: &Client,
    store: Option<&Objects<T>>,
    object: &Arc<T>,
    status: &T::Status,
) -> Result<Arc<T>, Error> {
    let mut current = object.clone();
    for _ in 0..CONFLICT_RETRIES {
        if current.status() == status {
            return Ok(current);
        }
        if current.status() != object.status() {
            break;
        }
        match send_status(client, store, &current, status.clone()).await {
            Err(error) if error.is_conflict() => {
                current = reread(client, store, object).await?.ok_or(error)?
            }
            written => return written,
        }
    }
    Err(Error::Stale(format!(
        "the status of {} was changed by someone else",
        object.address().id()
    )))
}

async fn send_status<T: CustomResource>(
    client: &Client,
    store: Option<&Objects<T>>,
    object: &T,
    mut status: T::Status,
) -> Result<Arc<T>, Error> {
    let (address, mut stored) = (object.address(), object.status().clone());
    let body = |base: Value, status: &T::Status| {
        let metadata =
            json!({"name": address.name, "resourceVersion": object.meta().resource_version});
        let status = merge_patch(&base, serde_json::to_value(status)?);
        Ok::<_, Error>(json!({"metadata": metadata, "status": status}))
    };
    if let Some(manager) = object.status_applier() {
        let mut body = body(Value::Null, &status)?;
        (body["apiVersion"], body["kind"]) =
            (json!(address.resource.api_version()), json!(address.resource.kind));
        return take_in(store, &client.apply_status(&address, &body, manager).await?);
    }
    let left_out = match (T::inventory(&mut stored), T::inventory(&mut status)) {
        (Some(stored), Some(wanted)) if stored == wanted => {
            *stored = None;
            wanted.take()
        }
        _ => None,
    };
    let patch = body(serde_json::to_value(stored)?, &status)?;
    let Some(inventory) = left_out else {
        return take_in(store, &client.patch_status(&address, &patch).await?);
    };
    // The patch is for one version and leaves its inventory alone, so that need not be read again.
    let answer = json!(client.patch_status::<WithoutInventory>(&address, &patch).await?);
    let mut written = T::decode(&answer)?;
    written.set_inventory(inventory);
    Ok(note(store, &answer, written))
}

#[derive(Serialize, Deserialize)]
struct WithoutInventory {
    status: StatusWithoutInventory,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct StatusWithoutInventory {
    #[serde(default, rename = "inventory", skip_serializing)]
    _inventory: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The object as it is now, unless it was deleted or replaced.
pub async fn reread<T: CustomResource>(
    client: &Client,
    store: Option<&Objects<T>>,
    object: &T,
) -> Result<Option<Arc<T>>, Error> {
    let answer = client.get(&object.address()).await?;
    let current = answer.map(|value| take_in(store, &value)).transpose()?;
    Ok(current.filter(|current| current.meta().uid == object.meta().uid))
}

fn take_in<T: CustomResource>(store: Option<&Objects<T>>, answer: &Value) -> Result<Arc<T>, Error> {
    Ok(note(store, answer, T::decode(answer)?))
}

fn note<T: CustomResource>(store: Option<&Objects<T>>, answer: &Value, decoded: T) -> Arc<T> {
    let decoded = Arc::new(decoded);
    store.inspect(|store| store.note_decoded(answer, decoded.clone()));
    decoded
}

/// The objects of a kind, asked for once. There are none where the cluster lacks the kind.
pub async fn list<K: Kind>(client: &Client, filter: &Filter) -> Result<Vec<Arc<Object<K>>>, Error> {
    let found = list_served(client, &Resource::of::<K>(), filter).await?;
    found.iter().map(|one| Ok(Arc::new(Object::decode(one)?))).collect()
}

/// The same, of any resource.
pub async fn list_served(
    client: &Client,
    resource: &Resource,
    filter: &Filter,
) -> Result<Vec<serde_json::Value>, Error> {
    match client.list(resource, filter).await {
        Ok(found) => Ok(found),
        Err(error) if error.is_transient() => Err(error),
        Err(error) if !error.is_not_found() && client.serves(resource).await? => Err(error),
        Err(_) => Ok(Vec::new()),
    }
}

/// Whether a user changed the object, as opposed to a controller its status or finalizers.
pub fn was_edited<T: CustomResource>(old: Option<&T>, new: Option<&T>) -> bool {
    let (Some(old), Some(new)) = (old.map(T::meta), new.map(T::meta)) else {
        return true;
    };
    (&old.uid, old.generation, &old.labels, &old.annotations, old.deletion_timestamp)
        != (&new.uid, new.generation, &new.labels, &new.annotations, new.deletion_timestamp)
}

//! The objects of one custom resource, and the one place that writes their status and finalizer.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Cache, Client, Error, Filter, Resource};
use crate::api::{FINALIZER, Kind, Object};
use crate::manifest::merge_patch;

const CONFLICT_RETRIES: usize = 5;

pub struct Store<K: Kind> {
    client: Client,
    cache: Cache<Object<K>>,
}

impl<K: Kind> Deref for Store<K> {
    type Target = Cache<Object<K>>;

    fn deref(&self) -> &Self::Target {
        &self.cache
    }
}

impl<K: Kind> Store<K> {
    pub fn start(client: &Client, filter: Filter) -> Self {
        let cache =
            Cache::start(client, &Resource::of::<K>(), filter, |value| Object::decode(value).ok());
        Self { client: client.clone(), cache }
    }

    pub async fn write_status(
        &self,
        object: &Arc<Object<K>>,
        status: &K::Status,
    ) -> Result<Arc<Object<K>>, Error> {
        write_status(&self.client, Some(self), object, status).await
    }

    pub async fn add_finalizer(&self, object: &Arc<Object<K>>) -> Result<Arc<Object<K>>, Error> {
        if object.meta.has_finalizer(FINALIZER) {
            return Ok(object.clone());
        }
        let finalizers = object.meta.finalizers.iter().map(String::as_str).chain([FINALIZER]);
        self.take_in(&self.set_finalizers(object, finalizers.collect()).await?)
    }

    pub async fn remove_finalizer(&self, object: &Object<K>) -> Result<(), Error> {
        if !object.meta.has_finalizer(FINALIZER) {
            return Ok(());
        }
        let others =
            object.meta.finalizers.iter().map(String::as_str).filter(|name| *name != FINALIZER);
        match self.set_finalizers(object, others.collect()).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Sends a merge patch, if there is one, on condition that the object is as it was.
    pub async fn amend(
        &self,
        object: Arc<Object<K>>,
        patch: Option<Value>,
    ) -> Result<Arc<Object<K>>, Error> {
        let Some(mut patch) = patch else { return Ok(object) };
        patch["metadata"]["resourceVersion"] = json!(object.meta.resource_version);
        self.take_in(
            &self.client.patch(&Resource::of::<K>().named(&object.meta.key()), &patch).await?,
        )
    }

    async fn set_finalizers(
        &self,
        object: &Object<K>,
        finalizers: Vec<&str>,
    ) -> Result<Value, Error> {
        let patch = json!({"metadata": {"resourceVersion": object.meta.resource_version, "finalizers": finalizers}});
        self.client.patch(&Resource::of::<K>().named(&object.meta.key()), &patch).await
    }

    /// Takes in the server's answer to a write, ahead of the watch.
    pub fn take_in(&self, answer: &Value) -> Result<Arc<Object<K>>, Error> {
        take_in(Some(self), answer)
    }
}

/// Writes what differs from `object`'s status, if anything does. It conflicts where someone else
/// has written a status meanwhile, so nothing is ever built on a stale one.
pub async fn write_status<K: Kind>(
    client: &Client,
    store: Option<&Store<K>>,
    object: &Arc<Object<K>>,
    status: &K::Status,
) -> Result<Arc<Object<K>>, Error> {
    let (mut current, address) = (object.clone(), Resource::of::<K>().named(&object.meta.key()));
    for _ in 0..CONFLICT_RETRIES {
        if current.status == *status {
            return Ok(current);
        }
        if current.status != object.status {
            break;
        }
        let changes =
            merge_patch(&serde_json::to_value(&current.status)?, serde_json::to_value(status)?);
        let version = &current.meta.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "status": changes});
        match client.patch_status(&address, &patch).await {
            Err(error) if error.is_conflict() => {
                current = reread(client, store, object).await?.ok_or(error)?
            }
            answer => return take_in(store, &answer?),
        }
    }
    Err(Error::Stale(format!("the status of {} was changed by someone else", object.id())))
}

/// The object as it is now, unless it was deleted or replaced.
pub async fn reread<K: Kind>(
    client: &Client,
    store: Option<&Store<K>>,
    object: &Object<K>,
) -> Result<Option<Arc<Object<K>>>, Error> {
    let answer = client.get(&Resource::of::<K>().named(&object.meta.key())).await?;
    let current = answer.map(|value| take_in(store, &value)).transpose()?;
    Ok(current.filter(|current| current.meta.uid == object.meta.uid))
}

fn take_in<K: Kind>(store: Option<&Store<K>>, answer: &Value) -> Result<Arc<Object<K>>, Error> {
    store.inspect(|store| store.note(answer));
    Ok(Arc::new(Object::decode(answer)?))
}

/// The objects of a kind, asked for once. There are none where the cluster lacks the kind.
pub async fn list<K: Kind>(client: &Client, filter: &Filter) -> Result<Vec<Arc<Object<K>>>, Error> {
    let resource = Resource::of::<K>();
    match client.list(&resource, filter).await {
        Ok(found) => found.iter().map(|one| Ok(Arc::new(Object::decode(one)?))).collect(),
        Err(error) if error.is_transient() => Err(error),
        Err(error) if !error.is_not_found() && client.serves(&resource).await? => Err(error),
        Err(_) => Ok(Vec::new()),
    }
}

/// Whether a user changed the object, as opposed to a controller its status or finalizers.
pub fn was_edited<K: Kind>(old: Option<&Object<K>>, new: Option<&Object<K>>) -> bool {
    let (Some(Object { meta: old, .. }), Some(Object { meta: new, .. })) = (old, new) else {
        return true;
    };
    (&old.uid, old.generation, &old.labels, &old.annotations, old.deletion_timestamp)
        != (&new.uid, new.generation, &new.labels, &new.annotations, new.deletion_timestamp)
}

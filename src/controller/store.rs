//! The objects of one custom resource, and the one place that writes their status and finalizer.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{FINALIZER, Kind, Object};
use crate::cluster::{Cache, Client, Error, Filter, Resource};
use crate::manifest::merge_patch;

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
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

    /// The object as it is now, unless it was deleted or replaced.
    pub async fn reread(&self, object: &Object<K>) -> Result<Option<Arc<Object<K>>>, Error> {
        let answer = self.client.get(&Resource::of::<K>().named(&object.meta.key())).await?;
        let current = answer.map(|value| self.take_in(&value)).transpose()?;
        Ok(current.filter(|current| current.meta.uid == object.meta.uid))
    }

    /// Writes what differs from `object`'s status, if anything does. It conflicts where someone
    /// else has written a status meanwhile, so nothing is ever built on a stale one.
    pub async fn write_status(
        &self,
        object: &Arc<Object<K>>,
        status: &K::Status,
    ) -> Result<Arc<Object<K>>, Error> {
        let mut current = object.clone();
        for _ in 0..CONFLICT_RETRIES {
            if current.status == *status {
                return Ok(current);
            }
            if current.status != object.status {
                break;
            }
            let changes =
                merge_patch(&serde_json::to_value(&current.status)?, serde_json::to_value(status)?);
            let patch = json!({"metadata": {"resourceVersion": current.meta.resource_version}, "status": changes});
            match self
                .client
                .patch_status(&Resource::of::<K>().named(&object.meta.key()), &patch)
                .await
            {
                Err(error) if error.is_conflict() => {
                    current = self.reread(object).await?.ok_or(error)?
                }
                answer => return self.take_in(&answer?),
            }
        }
        Err(Error::conflict(format!("the status of {} was changed by someone else", object.id())))
    }

    pub async fn add_finalizer(&self, object: &Arc<Object<K>>) -> Result<Arc<Object<K>>, Error> {
        if has_finalizer(object) {
            return Ok(object.clone());
        }
        let finalizers = object.meta.finalizers.iter().map(String::as_str).chain([FINALIZER]);
        self.take_in(&self.set_finalizers(object, finalizers.collect()).await?)
    }

    pub async fn remove_finalizer(&self, object: &Object<K>) -> Result<(), Error> {
        if !has_finalizer(object) {
            return Ok(());
        }
        let others =
            object.meta.finalizers.iter().map(String::as_str).filter(|name| *name != FINALIZER);
        match self.set_finalizers(object, others.collect()).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn set_finalizers(
        &self,
        object: &Object<K>,
        finalizers: Vec<&str>,
    ) -> Result<Value, Error> {
        let patch = json!({"metadata": {"resourceVersion": object.meta.resource_version, "finalizers": finalizers}});
        self.client.patch(&Resource::of::<K>().named(&object.meta.key()), &patch).await
    }

    fn take_in(&self, answer: &Value) -> Result<Arc<Object<K>>, Error> {
        self.cache.note(answer);
        Ok(Arc::new(Object::decode(answer)?))
    }
}

pub fn has_finalizer<K: Kind>(object: &Object<K>) -> bool {
    object.meta.finalizers.iter().any(|name| name == FINALIZER)
}

/// What `flux reconcile` last asked for. The status echoes it.
pub fn requested_at<K: Kind>(object: &Object<K>) -> Option<String> {
    object.meta.annotation(REQUESTED_AT).map(String::from)
}

/// Whether a user changed the object, as opposed to a controller its status or finalizers.
pub fn was_edited<K: Kind>(old: Option<&Object<K>>, new: Option<&Object<K>>) -> bool {
    let (Some(Object { meta: old, .. }), Some(Object { meta: new, .. })) = (old, new) else {
        return true;
    };
    (&old.uid, old.generation, &old.labels, &old.annotations, old.deletion_timestamp)
        != (&new.uid, new.generation, &new.labels, &new.annotations, new.deletion_timestamp)
}

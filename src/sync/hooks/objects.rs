//! Creating and deleting the objects of hooks.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::changeset::hooks::{self, Attempt, Existing, FINALIZER, FinishedHook};
use crate::changeset::{Desired, Rendered, body};
use crate::cluster::{Address, Client, Error, Mode};
use crate::manifest::{Manifest, ObjectId};
use crate::sync::item::{Item, Served};
use crate::sync::write::ATTEMPTS;
use crate::sync::{Engine, Record};

impl Engine<'_> {
    /// The hook as this attempt creates it.
    pub(super) async fn hook_item(
        &self,
        hook: &Arc<Rendered>,
        attempt: &Attempt,
    ) -> Result<Item, Error> {
        let id = &hook.id;
        let mut value = Desired { id: id.clone(), rendered: hook.clone() }.value();
        body::set(&mut value, &["metadata", "annotations", hooks::RUN], attempt.token().into());
        if hooks::runs_to_an_end(id) {
            let own = value["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
            let all = own.into_iter().chain([FINALIZER.into()]).collect();
            body::set(&mut value, &["metadata", "finalizers"], all);
        }
        let manifest = Manifest::new(value).map_err(|error| Error::Invalid(error.to_string()))?;
        let resource =
            self.connection.client.resource(&id.group, &id.kind, Some(&hook.version)).await?;
        let served = Arc::new(Served { resource, watch: None, read_first: true });
        let item =
            self.item(&Arc::new(Rendered::read(manifest, self.policy.owner.kind)), Ok(served));
        item.error().cloned().map_or(Ok(item), Err)
    }

    /// Puts the hook in the place of its last run, and returns it as the cluster has it.
    pub(super) async fn launch(&self, item: &mut Item) -> Result<Value, Error> {
        let (client, address) = (&self.connection.client, item.address()?);
        if let Some(object) = client.get(&address).await? {
            let live = self.live(&object);
            match hooks::existing(&item.desired.id, &object, &self.policy) {
                Existing::Obstacle(why) => return Err(Error::Invalid(why)),
                Existing::Leave => return Ok(object),
                Existing::Update => item.live = Some(Arc::new(live)),
                Existing::Delete(_) => {
                    self.store.confirm().await?;
                    self.delete_hook(&item.desired.id, &live.uid).await?;
                    unpin(client, &item.desired.id).await?;
                    let is_free = |now: Option<&Value>| {
                        now.is_none_or(|now| now["metadata"]["uid"] != live.uid.as_str())
                    };
                    client.poll(&address, is_free).await?;
                }
            }
        }
        self.send(item, None, Mode::Write).await
    }

    pub(super) async fn delete_finished_hook(&self, to_delete: &FinishedHook) -> Result<(), Error> {
        self.delete_hook(&to_delete.object, &to_delete.uid).await
    }

    /// Leaves a namesake alone, and an object that has been marked to stay.
    async fn delete_hook(&self, id: &ObjectId, uid: &str) -> Result<(), Error> {
        let client = &self.connection.client;
        until_unopposed(client, id, |address, object| async move {
            match hooks::existing(id, &object, &self.policy) {
                Existing::Delete(permit) if permit.uid() == uid => {
                    client.delete(&address, &permit).await.map(drop)
                }
                _ => Ok(()),
            }
        })
        .await
    }
}

/// Takes the finalizer off a hook that nobody will come back to. The hook itself runs on.
pub async fn release_hook(client: &Client, record: &Record) -> Result<(), Error> {
    let Some(pass) = &record.hooks else { return Ok(()) };
    for id in pass.running.iter().map(|attempt| &attempt.object).chain(&pass.ended) {
        unpin(client, id).await?;
    }
    Ok(())
}

pub(super) async fn unpin(client: &Client, id: &ObjectId) -> Result<(), Error> {
    until_unopposed(client, id, |address, object| async move {
        let metadata = &object["metadata"];
        let all = metadata["finalizers"].as_array().into_iter().flatten();
        let (ours, others): (Vec<_>, Vec<_>) = all.partition(|name| *name == FINALIZER);
        if ours.is_empty() {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": others}});
        client.patch(&address, &patch).await.map(drop)
    })
    .await
}

/// Reads and writes until no other writer comes between. An object that is gone needs neither.
async fn until_unopposed<F: Future<Output = Result<(), Error>>>(
    client: &Client,
    id: &ObjectId,
    write: impl Fn(Address, Value) -> F,
) -> Result<(), Error> {
    for _ in 0..ATTEMPTS {
        let Some((address, object)) = find(client, id).await? else { return Ok(()) };
        match write(address, object).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            done => return done,
        }
    }
    Err(Error::Stale(format!("{id} keeps changing")))
}

pub(super) async fn find(
    client: &Client,
    id: &ObjectId,
) -> Result<Option<(Address, Value)>, Error> {
    let address = match client.resource(&id.group, &id.kind, None).await {
        Err(Error::UnknownKind(_)) => return Ok(None),
        resource => resource?.at(&id.namespace, &id.name),
    };
    match client.get(&address).await {
        Err(Error::InvalidName(_)) => Ok(None),
        answer => Ok(answer?.map(|object| (address, object))),
    }
}

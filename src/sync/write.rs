//! Writing one object.

use std::sync::Arc;

use serde_json::Value;

use super::Engine;
use super::item::{Item, Progress};
use crate::changeset::apply::{Applied, Claim};
use crate::changeset::managers::{self, Entry};
use crate::changeset::{
    Action, Cause, Change, Contention, Live, OwnerKind, Skip, Strategy, body, force, refusal,
};
use crate::cluster::{Error, Mode, OWN_MANAGER};

/// How often an object that keeps changing under us is read and decided again.
pub(super) const ATTEMPTS: usize = 8;
/// The server names the unknown fields a few at a time.
const MOST_UNKNOWN_FIELDS: usize = 100;

impl Engine<'_> {
    /// Carries out the item's action, or tries it out, and leaves the outcome in the item.
    pub(super) async fn settle(&self, item: &mut Item, mode: Mode) {
        let mut attempts = 1;
        let error = loop {
            match self.attempt(item, mode).await {
                Ok(()) => return,
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                Err(error) => break error,
            }
            match self.reread(item).await {
                Ok(()) if item.action.is_write() => {}
                Ok(()) => return,
                Err(error) => break error,
            }
        };
        if error.is_not_found() {
            // The kind may have gone since discovery. The next sync should know.
            let _ = self.connection.client.fresh_catalog().await;
        }
        item.fail(error);
    }

    async fn attempt(&self, item: &mut Item, mode: Mode) -> Result<(), Error> {
        if item.permit.is_none() {
            let refused = match self.update_unblocked(item, mode).await {
                Ok(()) => return Ok(()),
                Err(error) => error,
            };
            let forced = item
                .live
                .as_ref()
                .is_some_and(|live| force::is_on(&item.desired, live, &self.policy));
            if !forced || !refused.is_about_the_update() {
                return Err(refused);
            }
            item.permit = Some(Box::new(self.prove_replacement(item, refused).await?));
            item.action = Action::Recreate;
        }
        if let Some(permit) = item.permit.take_if(|_| mode == Mode::Write) {
            self.delete_original(item, &permit).await?;
            let created = self.send(item, None, mode).await?;
            self.accept(item, &created, None);
        }
        Ok(())
    }

    async fn update_unblocked(&self, item: &mut Item, mode: Mode) -> Result<(), Error> {
        let Err(refused) = self.update(item, mode).await else { return Ok(()) };
        let Some(unblocking) = self.unblocking(item, &refused).await? else { return Err(refused) };
        if mode == Mode::Write {
            self.reassign(item, &unblocking.patch).await?;
            self.update(item, mode).await?;
        }
        Ok(())
    }

    async fn update(&self, item: &mut Item, mode: Mode) -> Result<(), Error> {
        let before = item.live.clone();
        let ignored = if before.is_some() { self.ignored.paths(&item.desired) } else { Vec::new() };
        let absorbs = self.absorbs(item);
        let mut object = None;
        if absorbs || !ignored.is_empty() {
            object = Some(self.read_whole(item).await?);
        }
        if mode == Mode::DryRun {
            // What kubectl added may be the very thing that is refused, so only then is it taken over.
            match self.send(item, object.as_ref(), mode).await {
                Err(error) if absorbs && error.is_about_fields() => {}
                answer => return answer.map(drop),
            }
        }
        if let Some(object) = object.as_mut().filter(|_| absorbs) {
            self.absorb(item, object, ignored.clone()).await?;
        }
        let mut answer = self.send(item, object.as_ref(), mode).await?;
        if mode == Mode::Write {
            // The first apply to an object that had no managers reveals its other fields.
            item.live = Some(Arc::new(self.live(&answer)));
            if self.absorbs(item) && self.absorb(item, &mut answer, ignored).await? {
                answer = self.send(item, Some(&answer), mode).await?;
            }
            if let Some(patch) = managers::stop_sharing(&answer, self.policy.owner.kind)
                .filter(|_| is_overriding(item))
            {
                answer = self.reassign(item, &patch).await?;
            }
            self.accept(item, &answer, before.as_deref());
        }
        Ok(())
    }

    /// Whether other managers hold fields that are to become ours.
    pub(super) fn absorbs(&self, item: &Item) -> bool {
        is_overriding(item)
            && item.live.as_ref().is_some_and(|live| match self.policy.owner.kind {
                OwnerKind::Kustomization => {
                    (live.hand_edited && live.markers.strategy != Strategy::Merge)
                        || follows_helm(item)
                }
                OwnerKind::HelmRelease => live.has_helm_fields || item.claim == Claim::Dropped,
            })
    }

    /// Whose fields are taken over, and which of those fields are left where they are.
    pub(super) fn absorbed(
        &self,
        item: &Item,
        mut left: Vec<Vec<String>>,
    ) -> (impl Fn(Entry) -> bool + use<>, Vec<Vec<String>>) {
        let (us, is_dropped) = (self.policy.owner.kind, item.claim == Claim::Dropped);
        let from_helm = us == OwnerKind::HelmRelease || follows_helm(item);
        // A workload is not scaled to one just because Git has no count of replicas.
        if from_helm || item.desired.value()["spec"]["replicas"].is_null() {
            left.push(managers::replicas());
        }
        let is_chosen = move |entry: Entry| match us {
            OwnerKind::Kustomization => {
                entry.is_manual()
                    || (from_helm && (entry.is_helm() || entry.is_anonymous()))
                    || (is_dropped && entry.manager() == OWN_MANAGER)
            }
            // Like Helm, it leaves what people have added, such as a key in a Secret.
            OwnerKind::HelmRelease => {
                (entry.is_helm() && !entry.is_of(us)) || (is_dropped && entry.is_of(us.other()))
            }
        };
        (is_chosen, left)
    }

    /// Takes the fields over, and tells whether there were any.
    async fn absorb(
        &self,
        item: &mut Item,
        object: &mut Value,
        ignored: Vec<Vec<String>>,
    ) -> Result<bool, Error> {
        let (chosen, left) = self.absorbed(item, ignored);
        let Some(patch) = managers::absorb(object, self.policy.owner.kind, chosen, &left) else {
            return Ok(false);
        };
        *object = self.reassign(item, &patch).await?;
        Ok(true)
    }

    /// Patches who owns which field, and returns the object.
    async fn reassign(&self, item: &mut Item, patch: &Value) -> Result<Value, Error> {
        let object = self.connection.client.patch(&item.address()?, patch).await?;
        item.live = Some(Arc::new(self.live(&object)));
        Ok(object)
    }

    /// The whole object, as long as it is the one that was decided on.
    pub(super) async fn read_whole(&self, item: &Item) -> Result<Value, Error> {
        let version = item.live.as_ref().map(|live| live.resource_version.as_str());
        let object = self.connection.client.get(&item.address()?).await?;
        let unchanged =
            object.filter(|object| object["metadata"]["resourceVersion"].as_str() == version);
        unchanged.ok_or_else(|| Error::Stale("the object keeps changing".into()))
    }

    /// `object` is the whole live object, where ignored fields must be left as they are in it.
    pub(super) async fn send(
        &self,
        item: &mut Item,
        object: Option<&Value>,
        mode: Mode,
    ) -> Result<Value, Error> {
        let mut body = body::labelled(&item.desired, &self.policy.owner);
        if let Some(live) = &item.live {
            if item.desired.rendered.markers.strategy == Strategy::IfNotPresent {
                let relabel = if item.claim == Claim::Dropped {
                    body::relabel_across_kinds
                } else {
                    body::relabel
                };
                let (address, patch) = (item.address()?, relabel(live, &self.policy.owner));
                return match mode {
                    Mode::Write => self.connection.client.patch(&address, &patch).await,
                    Mode::DryRun => self.connection.client.try_patch(&address, &patch).await,
                };
            }
            let cause =
                if let Action::Update(cause) = item.action { cause } else { Cause::Revision };
            body::leave_foreign_markers(&mut body, live, cause);
        }
        if let Some(object) = object {
            self.ignored.paths(&item.desired).iter().for_each(|path| {
                body::leave_field(&mut body, object, self.policy.owner.kind, path)
            });
        }
        // An aggregated server may refuse a create that carries a version.
        if item.live.is_some() || !item.served.as_ref().is_some_and(|served| served.read_first) {
            body::require(&mut body, item.live.as_deref());
        }
        item.dropped.clear();
        loop {
            let error = match self
                .connection
                .client
                .apply(&item.address()?, &body, self.policy.owner.kind.manager(), mode)
                .await
            {
                Err(error)
                    if refusal::is_built_in(&item.desired.id)
                        && item.dropped.len() < MOST_UNKNOWN_FIELDS =>
                {
                    error
                }
                answer => return answer,
            };
            match refusal::drop_undeclared(&mut body, &error.to_string()) {
                paths if paths.is_empty() => return Err(error),
                paths => item.dropped.extend(paths),
            }
        }
    }

    /// Takes in the server's answer to a real write. `before` is the object that was updated.
    fn accept(&self, item: &mut Item, answer: &Value, before: Option<&Live>) {
        if let Some(watch) = item.served.as_ref().and_then(|served| served.watch.as_ref()) {
            watch.note(answer);
        }
        let (live, now) = (self.live(answer), self.policy.now);
        let editor = item.applied.as_ref().and_then(|applied| applied.editor(before)).cloned();
        let mut contention = item.applied.take().and_then(|applied| applied.contention);
        if before.is_some_and(|before| before.resource_version == live.resource_version) {
            item.action = Action::Skip(Skip::Unchanged);
        } else if item.action.undoes_drift() {
            contention = Contention::after_correction(
                contention.as_deref(),
                editor,
                self.policy.interval,
                now,
            )
            .map(Box::new);
        }
        item.applied = Some(Applied { contention, ..Applied::new(&item.desired, &live, now) });
        item.live = Some(Arc::new(live));
        item.progress = Progress::Written;
        if item.action.is_write() {
            self.store
                .progress(&Change { id: item.desired.id.clone(), action: item.action.clone() });
        }
    }
}

pub(super) fn is_overriding(item: &Item) -> bool {
    item.desired.rendered.markers.strategy == Strategy::Override
}

/// Whether the object is being adopted from a Helm release that is gone.
fn follows_helm(item: &Item) -> bool {
    let was_helms = item.live.as_ref().is_some_and(|live| live.helm_release.is_some());
    matches!(item.claim, Claim::Handover | Claim::Dropped)
        || (item.action == Action::Adopt && item.claim == Claim::None && was_helms)
}

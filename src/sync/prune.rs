//! Gathering the facts for a prune, and carrying it out.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use compact_str::CompactString;

use super::held_deletions::HeldDeletions;
use super::observe::rescope;
use super::write::ATTEMPTS;
use super::{Engine, Failure, Phase, Run, concurrently};
use crate::changeset::order::{self, Rank};
use crate::changeset::prune::{self, Departed, Facts, Trigger};
use crate::changeset::{Action, Change, Contents, Hold, Live, Protection, deletes_its_claims};
use crate::cluster::{Address, Catalog, Error};
use crate::manifest::ObjectId;

type Uids = BTreeSet<CompactString>;

impl Run<'_> {
    pub(super) async fn prune(&mut self, trigger: Trigger) -> Result<(), Error> {
        self.report.phase = Phase::Prune;
        let circumstances = self.circumstances(trigger).await;
        if self.stands_still(circumstances) {
            return Ok(());
        }
        self.memory.held_deletions = None;
        let Some((facts, catalog)) = self.survey(trigger).await? else { return Ok(()) };
        let pruning = prune::decide(&facts, &self.engine.policy);
        if self.report.failures.is_empty() {
            self.memory.held_deletions = HeldDeletions::of(circumstances, &pruning);
        }

        let record = &mut self.report.state.record;
        let newly_approved = !pruning.approved_uids.is_subset(&record.approved);
        (record.approval, record.approved) = (pruning.approval, pruning.approved_uids);
        if newly_approved {
            // Once some are deleted the list is another one, which the approval would not cover.
            self.engine.ledger.save(&self.report.state).await?;
        }
        let mut deleted = Vec::new();
        for (departed, change) in facts.departed.iter().zip(pruning.changes) {
            match change.action {
                Action::Delete => deleted.push(departed),
                _ => self.conclude(change, &catalog).await,
            }
        }
        self.delete(deleted, &facts.wanted_uids, &catalog).await
    }

    /// `None` if no object has left Git.
    pub(super) async fn survey(
        &mut self,
        trigger: Trigger,
    ) -> Result<Option<(Facts, Arc<Catalog>)>, Error> {
        if self.departed_ids().is_empty() {
            (self.report.state.record.approval, self.report.state.record.approved) =
                Default::default();
            return Ok(None);
        }
        // A stale catalog would take a version that is no longer served for an object that is gone.
        let catalog = self.engine.target.client.fresh_catalog().await?;
        rescope(&mut self.report.state.inventory, &catalog);
        Ok(Some((self.gather(trigger, &catalog).await?, catalog)))
    }

    pub(super) fn departed_ids(&self) -> Vec<ObjectId> {
        let wanted: HashSet<_> = self.items.iter().map(|item| &item.desired.id).collect();
        self.report.state.inventory.0.keys().filter(|id| !wanted.contains(id)).cloned().collect()
    }

    async fn gather(&mut self, trigger: Trigger, catalog: &Catalog) -> Result<Facts, Error> {
        let (engine, record) = (self.engine, &self.report.state.record);
        let read = |id: ObjectId| async move {
            let remembered = record.remembered.get(&id).cloned().unwrap_or_default();
            engine
                .read_departed(&id, remembered, catalog)
                .await
                .map_err(|error| Failure::of(&id, Phase::Prune, &error))
        };
        let (mut departed, mut unread) = (Vec::new(), Vec::new());
        for result in concurrently(self.departed_ids().into_iter().map(read)).await {
            match result {
                Ok(one) => departed.push(one),
                Err(failure) => unread.push(failure),
            }
        }
        departed.sort_by(|a, b| a.id.cmp(&b.id));
        let wanted_uids: Uids =
            self.items.iter().filter_map(|item| Some(item.live.as_ref()?.uid.clone())).collect();
        let is_unguarded =
            |one: &Departed| prune::guard(one, &wanted_uids, &engine.policy).is_none();

        let addresses: Vec<_> = departed
            .iter()
            .filter(|one| is_unguarded(one))
            .flat_map(|one| locate(&one.id, catalog))
            .collect();
        let mut wants = if addresses.is_empty() {
            Default::default()
        } else {
            engine.peers.wants(&addresses).await?
        };
        for one in &mut departed {
            one.wanted_by = wants.wanted_by.remove(&one.id);
            if is_unguarded(one) {
                one.contents = super::contents(&engine.target.client, &one.id, catalog).await?;
            }
            for contained in &mut one.contents.objects {
                let remembered = record.remembered.get(&contained.id);
                if let Some(in_git) = remembered.filter(|it| it.protects_at(engine.policy.now)) {
                    contained.protection = in_git.clone();
                }
            }
        }
        let approved_uids = record.approved.clone();
        self.report.failures.append(&mut unread);
        Ok(Facts { trigger, departed, wanted_uids, approved_uids, broken_peer: wants.broken_peer })
    }

    /// Enters what became of a departed object.
    async fn conclude(&mut self, change: Change, catalog: &Catalog) {
        if let Action::Hold(hold) = &change.action {
            if let Hold::Paused(pause) = hold {
                self.report.due_at(pause.until);
            }
            // The end of a pause, or a peer's taking over, must wake us.
            if let (Some(tracker), Ok(address)) =
                (&self.engine.target.tracker, locate(&change.id, catalog))
            {
                tracker.watch(&address.resource).await;
            }
        } else {
            self.report.state.inventory.0.remove(&change.id);
        }
        self.engine.ledger.progress(&change);
        self.report.changes.push(change);
    }

    async fn delete(
        &mut self,
        deleted: Vec<&Departed>,
        wanted_uids: &Uids,
        catalog: &Catalog,
    ) -> Result<(), Error> {
        let engine = self.engine;
        if !deleted.is_empty() {
            engine.ledger.confirm().await?;
        }
        for mut rank in order::grouped(deleted, |one| order::rank(&one.id)).into_iter().rev() {
            // A Namespace or a CRD was cleared to go only because all that it holds was going.
            if !self.report.failures.is_empty() {
                rank.retain(|one| order::rank(&one.id) != Rank::Definition);
            }
            let deletions = rank
                .into_iter()
                .map(|one| engine.delete(one, wanted_uids, catalog))
                .collect::<Vec<_>>();
            for result in concurrently(deletions).await {
                match result {
                    Ok(id) => self.conclude(Change { id, action: Action::Delete }, catalog).await,
                    Err(failure) => self.report.failures.push(failure),
                }
            }
        }
        Ok(())
    }
}

impl Engine<'_> {
    async fn read_departed(
        &self,
        id: &ObjectId,
        remembered: Protection,
        catalog: &Catalog,
    ) -> Result<Departed, Error> {
        let object = match async { self.target.client.get(&locate(id, catalog)?).await }.await {
            Err(Error::UnknownKind(_) | Error::InvalidName(_)) => None,
            // Nothing is deleted, so an object that cannot be read need not stay in the inventory.
            Err(error) if !self.policy.prune && !error.is_transient() => None,
            answer => answer?,
        };
        let live = object.as_ref().map(Live::parse);
        let helm_release = match live.as_ref().filter(|live| live.is_owned_by(&self.policy.owner)) {
            Some(live) => self.installed_release(live).await?,
            None => None,
        };
        Ok(Departed {
            id: id.clone(),
            deletes_claims: object.is_some_and(|object| deletes_its_claims(id, &object)),
            live,
            remembered,
            helm_release,
            wanted_by: None,
            contents: Contents::default(),
        })
    }

    /// The DELETE names the very state that was decided on. If that has moved on in a way that no
    /// guard cares about, such as its status, it is sent again.
    async fn delete(
        &self,
        decided: &Departed,
        wanted_uids: &Uids,
        catalog: &Catalog,
    ) -> Result<ObjectId, Failure> {
        let id = &decided.id;
        let attempts = async {
            let mut current = decided.live.clone();
            for _ in 0..ATTEMPTS {
                let Some(live) = &current else { return Ok(()) };
                match self.target.client.delete(&locate(id, catalog)?, live).await {
                    Err(error) if error.is_conflict() => {}
                    answer => return answer,
                }
                let now = self.read_departed(id, decided.remembered.clone(), catalog).await?;
                let alike =
                    (now.uid(), now.deletes_claims) == (decided.uid(), decided.deletes_claims);
                if now.live.is_some()
                    && !(alike && prune::guard(&now, wanted_uids, &self.policy).is_none())
                {
                    break;
                }
                current = now.live;
            }
            Err(Error::conflict("it changed while it was being pruned".into()))
        };
        attempts.await.map(|()| id.clone()).map_err(|error| Failure::of(id, Phase::Prune, &error))
    }
}

/// Any version of its kind reaches an object.
pub(super) fn locate(id: &ObjectId, catalog: &Catalog) -> Result<Address, Error> {
    Ok(catalog.find(&id.group, &id.kind, None)?.at(&id.namespace, &id.name))
}

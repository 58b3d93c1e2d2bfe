//! Carrying out what the deletion rule decides, a step at a time.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

use super::candidates::{Gathered, locate};
use super::held_deletions::HeldDeletions;
use super::item::Item;
use super::record::NoteState;
use super::write::ATTEMPTS;
use super::{Engine, Failure, Phase, Run, concurrently};
use crate::changeset::deletion::{self, Approvals, Candidate, Decision, Trigger, Verdict};
use crate::changeset::order::{self, Rank};
use crate::changeset::{Action, Change, Hold, Permit};
use crate::cluster::{Deleted, Error};
use crate::manifest::ObjectId;

impl Run<'_> {
    pub(super) async fn prune(&mut self, trigger: Trigger) -> Result<(), Error> {
        self.report.phase = Phase::Prune;
        let circumstances = self.circumstances(trigger).await;
        if self.repeat_holds(circumstances).await {
            return Ok(());
        }
        self.memory.held_deletions = None;
        let Some(mut gathered) = self.gather(trigger).await? else {
            self.memory.held_contents = Default::default();
            return Ok(());
        };
        let mut has_deleted = false;
        loop {
            let Decision { verdicts, approvals, awaits_termination } =
                deletion::decide(&gathered.facts, &gathered.peers, &self.engine.policy);
            self.store_approvals(&approvals).await?;
            gathered.facts.approvals = approvals;
            let (mut permits, mut others) = (Vec::new(), Vec::new());
            for (one, verdict) in gathered.facts.candidates.iter().zip(verdicts) {
                match verdict {
                    Verdict::Delete(permit) => permits.push((one, permit)),
                    verdict => others.push(Change { id: one.id.clone(), action: verdict.into() }),
                }
            }
            has_deleted |= !permits.is_empty();
            let is_gone = self.delete(permits, &gathered, awaits_termination).await?;
            if is_gone
                && others.iter().any(|it| matches!(it.action.hold(), Some(Hold::AfterDeletion(_))))
            {
                let inventory = &self.report.state.inventory;
                gathered.facts.candidates.retain(|one| inventory.contains(&one.id));
                self.read_contents(&mut gathered).await?;
                continue;
            }
            let deadline = self.first_deadline(&gathered);
            if !trigger.is_finalize() {
                self.memory.held_contents.follow(self.engine, &others, &gathered);
            }
            if self.report.failures.is_empty() && !has_deleted {
                let contents = &self.memory.held_contents;
                self.memory.held_deletions =
                    HeldDeletions::of(circumstances, &others, &gathered, contents, deadline);
            }
            self.conclude(others, &gathered).await;
            self.await_deletions(deadline);
            return Ok(());
        }
    }

    /// An object that has come back into Git must be reviewed anew when it next leaves.
    pub(super) fn withdraw_approval(&mut self) {
        let (record, Some(given)) = (&mut self.report.state.record, &self.engine.policy.approval)
        else {
            return;
        };
        let held: HashSet<_> = record.notes_in(NoteState::Held).map(|note| &note.object).collect();
        let is_back = |item: &Item| {
            held.contains(&item.desired.id)
                || item.live.as_ref().is_some_and(|it| record.approvals.approved.contains(&it.uid))
        };
        if self.items.iter().any(is_back) {
            record.approvals.withdrawn = Some(given.clone());
        }
    }

    /// An approval is stored before it is used: once some objects have gone, its digest fits no more.
    async fn store_approvals(&mut self, approvals: &Approvals) -> Result<(), Error> {
        let stored = std::mem::replace(&mut self.report.state.record.approvals, approvals.clone());
        if !approvals.approved.is_subset(&stored.approved) {
            self.engine.store.save(&self.report.state).await?;
        }
        Ok(())
    }

    /// When the next object that is being deleted has had its time.
    fn first_deadline(&self, gathered: &Gathered) -> Option<DateTime<Utc>> {
        let policy = &self.engine.policy;
        let deadlines = gathered.facts.candidates.iter().filter_map(|one| one.deadline(policy));
        deadlines.filter(|deadline| *deadline > policy.now).min()
    }

    /// Enters the objects that are not deleted now.
    async fn conclude(&mut self, changes: Vec<Change>, gathered: &Gathered) {
        let mut held = Vec::new();
        let unheld = changes.iter().filter(|it| it.action.hold().is_none());
        self.report.state.inventory.remove(unheld.map(|it| &it.id));
        for change in changes {
            if let Action::Hold(hold) = &change.action {
                if let Hold::Paused(pause) = hold {
                    self.report.due_at(pause.until);
                }
                held.push(change.id.clone());
            }
            if !change.action.is_routine() {
                self.engine.store.progress(&change);
            }
            self.report.changes.push(change);
        }
        self.follow(held, gathered).await;
    }

    /// The end of a pause, a peer's taking over, or the object's going must wake us. The time may
    /// run out here, so what has left the inventory is in the report first.
    async fn follow(&self, ids: Vec<ObjectId>, gathered: &Gathered) {
        for id in ids {
            let Ok(address) = locate(&id, &gathered.catalog) else { continue };
            self.engine.watch(&address.resource).await;
        }
    }

    /// Deletes one step. Tells whether it had any objects, and all of them have gone.
    async fn delete(
        &mut self,
        step: Vec<(&Candidate, Permit)>,
        gathered: &Gathered,
        awaits_termination: bool,
    ) -> Result<bool, Error> {
        if step.is_empty() {
            return Ok(false);
        }
        let (engine, mut is_gone) = (self.engine, true);
        engine.store.confirm().await?;
        for mut rank in order::grouped(step, |(one, _)| order::rank(&one.id)).into_iter().rev() {
            // A Namespace or a CRD was cleared to go only because all that it holds was going.
            if !self.report.failures.is_empty() {
                rank.retain(|(one, _)| order::rank(&one.id) != Rank::Definition);
            }
            let delete =
                |(one, permit)| async move { (one, engine.delete(one, permit, gathered).await) };
            let results = concurrently(rank.into_iter().map(delete).collect::<Vec<_>>()).await;
            let is_awaited =
                |it: &Deleted| awaits_termination && matches!(it, Deleted::Terminating);
            let done = results.iter().filter(|(_, it)| it.as_ref().is_ok_and(|it| !is_awaited(it)));
            self.report.state.inventory.remove(done.map(|(one, _)| &one.id));
            let mut awaited = Vec::new();
            for (Candidate { id, .. }, result) in results {
                match result {
                    Ok(deleted) if is_awaited(&deleted) => awaited.push(id.clone()),
                    Ok(_) => {}
                    Err(error) => {
                        self.report.failures.push(Failure::of(id, Phase::Prune, &error));
                        continue;
                    }
                }
                let change = Change { id: id.clone(), action: Action::Delete };
                engine.store.progress(&change);
                self.report.changes.push(change);
            }
            is_gone &= awaited.is_empty();
            self.follow(awaited, gathered).await;
        }
        Ok(is_gone && self.report.failures.is_empty())
    }
}

impl Engine<'_> {
    /// The permit names the very state that was decided on. If that has moved on in a way that the
    /// rule does not care about, such as its status, the rule gives another.
    async fn delete(
        &self,
        decided: &Candidate,
        mut permit: Permit,
        Gathered { facts, catalog, .. }: &Gathered,
    ) -> Result<Deleted, Error> {
        let address = locate(&decided.id, catalog)?;
        for _ in 0..ATTEMPTS {
            permit.propagation =
                self.policy.release.as_ref().map(|it| it.propagation).unwrap_or_default();
            match self.connection.client.delete(&address, &permit).await {
                Err(error) if error.is_conflict() => {}
                answer => return answer,
            }
            let now = self.read_candidate(&decided.id, decided.remembered.clone(), catalog).await?;
            match deletion::guard(&now, &facts.wanted_uids, &self.policy) {
                Verdict::Delete(renewed) if now.is_like(decided) => permit = renewed,
                Verdict::Hold(Hold::Terminating) => return Ok(Deleted::Terminating),
                Verdict::Unmanage(_) if now.live.is_none() => return Ok(Deleted::Gone),
                _ => break,
            }
        }
        Err(Error::Stale("it changed while it was being pruned".into()))
    }
}

//! Deletions that are held stay held, at no request, for as long as nothing about them changes.

use super::Run;
use super::prune::locate;
use crate::changeset::prune::{Pruning, Trigger};
use crate::changeset::{Action, Brake, Change, Hold};
use crate::manifest::Digest;

/// The verdicts of the last prune, if all of them were holds.
pub struct HeldDeletions {
    circumstances: Digest,
    holds: Vec<Change>,
    approval: Option<String>,
}

impl Run<'_> {
    /// All that a hold depends on, as far as the watches show it. `None` where they show too little.
    pub(super) async fn circumstances(&self, trigger: Trigger) -> Option<Digest> {
        let (target, policy) = (self.engine.target, &self.engine.policy);
        let (tracker, catalog) = (
            target.tracker.as_ref().filter(|_| !trigger.is_removal())?,
            target.client.catalog().await.ok()?,
        );
        let orders =
            (trigger, policy.prune, policy.allow_empty, policy.max_deletions, &policy.approval);
        let mut parts = vec![format!("{orders:?}")];
        for id in self.departed_ids() {
            let watch = tracker.watch(&locate(&id, &catalog).ok()?.resource).await;
            let live = watch.get(&id.namespaced_name()).filter(|_| watch.is_healthy())?;
            parts.push(format!("{id} {} {}", live.uid, live.resource_version));
        }
        Some(Digest::of_parts(parts))
    }

    /// Reports the earlier holds again, if they still stand.
    pub(super) fn stands_still(&mut self, circumstances: Option<Digest>) -> bool {
        let (earlier, now) = (self.memory.held_deletions.as_ref(), self.engine.policy.now);
        let Some(earlier) = earlier.filter(|one| Some(one.circumstances) == circumstances) else {
            return false;
        };
        let pauses = earlier.holds.iter().filter_map(|change| match &change.action {
            Action::Hold(Hold::Paused(pause)) => pause.until,
            _ => None,
        });
        let first_end = pauses.min();
        if first_end.is_some_and(|end| end <= now) {
            return false;
        }
        self.report.due_at(first_end);
        self.report.state.record.approval.clone_from(&earlier.approval);
        self.report.changes.extend(earlier.holds.iter().cloned());
        true
    }
}

impl HeldDeletions {
    pub(super) fn of(circumstances: Option<Digest>, pruning: &Pruning) -> Option<Self> {
        // What a Namespace holds, and what a peer renders, can change with no sign on the object.
        let is_lasting = |change: &Change| match &change.action {
            Action::Hold(Hold::Paused(_)) => true,
            action => matches!(
                action.brake(),
                Some(Brake::Volume | Brake::EmptyBuild | Brake::TooMany { .. })
            ),
        };
        let circumstances = circumstances.filter(|_| pruning.changes.iter().all(is_lasting))?;
        Some(Self {
            circumstances,
            holds: pruning.changes.clone(),
            approval: pruning.approval.clone(),
        })
    }
}

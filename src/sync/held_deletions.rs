//! Deletions that are held stay held, at no request, for as long as nothing about them changes.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::Run;
use super::candidates::{Gathered, locate};
use super::held_contents::HeldContents;
use crate::changeset::deletion::{Approvals, Trigger};
use crate::changeset::{Change, Hold, Owner};
use crate::manifest::Digest;

/// The verdicts of the last prune, if all of them were holds.
pub struct HeldDeletions {
    circumstances: Digest,
    holds: Vec<Change>,
    /// The peers that are to take objects over, as they were.
    peers: HashMap<Owner, Digest>,
    approvals: Approvals,
    /// When an object that is being deleted has had its time.
    deadline: Option<DateTime<Utc>>,
}

impl Run<'_> {
    /// All that a hold depends on, as far as the watches show it. `None` where they show too little.
    pub(super) async fn circumstances(&self, trigger: Trigger) -> Option<Digest> {
        let (connection, policy) = (self.engine.connection, &self.engine.policy);
        connection.tracker().filter(|_| !trigger.is_finalize())?;
        let catalog = connection.client.catalog().await.ok()?;
        let deletable = policy.deletable.as_ref().map(|(ids, risk)| (ids.len(), risk));
        let limits = (policy.allow_empty, policy.max_deletions, deletable, policy.timeout);
        let settings = (trigger, policy.prune, policy.awaits_termination, limits, &policy.approval);
        let mut parts = vec![format!("{settings:?}")];
        if !self.memory.held_contents.is_empty() {
            parts.extend(self.memory.held_contents.state(policy.now)?);
            // What Git still has may be inside.
            parts.extend(self.items.iter().map(|item| item.desired.rendered.digest.to_string()));
        }
        for id in self.candidate_ids() {
            let watch = self.engine.watch(&locate(&id, &catalog).ok()?.resource).await?;
            let live = watch.get(&id.namespaced_name()).filter(|_| watch.is_healthy())?;
            parts.push(format!("{id} {} {}", live.uid, live.resource_version));
        }
        Some(Digest::of_parts(parts))
    }

    /// Reports the earlier holds again, if they still stand.
    pub(super) async fn repeat_holds(&mut self, circumstances: Option<Digest>) -> bool {
        let (earlier, now) = (self.memory.held_deletions.as_ref(), self.engine.policy.now);
        let Some(earlier) = earlier.filter(|one| Some(one.circumstances) == circumstances) else {
            return false;
        };
        let pauses = earlier.holds.iter().filter_map(|change| match change.action.hold()? {
            Hold::Paused(pause) => pause.until,
            _ => None,
        });
        let first_end = pauses.chain(earlier.deadline).min();
        if first_end.is_some_and(|end| end <= now) {
            return false;
        }
        for (peer, version) in &earlier.peers {
            if self.engine.peers.version(peer).await != Some(*version) {
                return false;
            }
        }
        self.report.due_at(first_end);
        self.report.state.record.approvals.clone_from(&earlier.approvals);
        self.report.changes.extend(earlier.holds.iter().cloned());
        self.await_deletions(earlier.deadline);
        true
    }
}

impl HeldDeletions {
    pub(super) fn of(
        circumstances: Option<Digest>,
        changes: &[Change],
        gathered: &Gathered,
        contents: &HeldContents,
        deadline: Option<DateTime<Utc>>,
    ) -> Option<Self> {
        let mut peers = HashMap::new();
        for change in changes {
            match change.action.hold()? {
                Hold::RenderedBy(peer) | Hold::ListedBy(peer) => {
                    peers.insert(peer.clone(), *gathered.peers.versions.get(peer)?);
                }
                hold if hold.is_about_contents() && !contents.covers(&change.id) => return None,
                hold if hold.rests_on_the_candidates() => {}
                _ => return None,
            }
        }
        let (holds, approvals) = (changes.to_vec(), gathered.facts.approvals.clone());
        Some(Self { circumstances: circumstances?, holds, peers, approvals, deadline })
    }
}

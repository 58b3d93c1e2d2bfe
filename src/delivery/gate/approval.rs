//! `SyncPolicy.spec.approval`: a change waits until a person names the digest of its preview.

use std::collections::BTreeSet;

use crate::api::sync_policy::Approval;
use crate::changeset::{Action, Build, Change, Hold};
use crate::delivery::findings::Findings;
use crate::delivery::history::MOST_PREVIEW_BYTES;
use crate::delivery::run::Run;
use crate::delivery::{Delivered, Problem, Session};
use crate::manifest::Digest;
use crate::rollout::approver;
use crate::rollout::history::{Attempt, Review};
use crate::sync::State;

impl Run<'_> {
    /// The name of the change, unless it is known to need no approval.
    async fn change(
        self,
        attempt: &Attempt,
        session: &mut Session,
    ) -> Result<Option<String>, Problem> {
        let approval = self.delivery.sync_policy.approval;
        let is_asked = |build: &&String| {
            approval != Approval::Never && !self.pin.is_some_and(|pin| pin.covers(build))
        };
        let Some(build) = attempt.build.as_ref().filter(is_asked) else { return Ok(None) };
        let history = self.outline(&mut session.history).await?;
        let change = history.change_to(&format!("{build} {approval:?}"));
        Ok(Some(change).filter(|it| {
            !history.is_at(build) && session.gate.needs_no_approval.as_ref() != Some(it)
        }))
    }

    /// A preview is made once, and again on request.
    pub(in crate::delivery) async fn lacks_preview(
        self,
        attempt: &Attempt,
        session: &mut Session,
    ) -> Result<bool, Problem> {
        let Some(change) = self.change(attempt, session).await? else { return Ok(false) };
        let stored = self.outline(&mut session.history).await?.review.as_ref();
        Ok(self.delivery.requested.is_some() || stored.is_none_or(|it| it.change != change))
    }

    /// Whether it takes a preview to tell that `build` deletes nothing.
    pub(super) fn may_delete(self, build: &Build, state: &State) -> bool {
        self.delivery.force
            || build.objects().iter().any(|it| it.markers.force == Some(true))
            || state.inventory.ids().any(|id| build.find(id).is_none())
    }

    /// Stores the `preview`, if it shows something to approve. `state` is as it was before that.
    pub(in crate::delivery) async fn review(
        self,
        attempt: &Attempt,
        preview: Option<Result<Delivered, Problem>>,
        state: &State,
        session: &mut Session,
    ) -> Result<(), Problem> {
        let Some(change) = self.change(attempt, session).await? else { return Ok(()) };
        let (mut findings, mut deletions) = (Findings::default(), BTreeSet::new());
        match preview {
            Some(Ok(mut delivered)) => {
                delivered.problem().filter(Problem::is_transient).map_or(Ok(()), Err)?;
                deletions.extend(
                    delivered
                        .report
                        .changes
                        .iter()
                        .filter(|it| is_deletion(it))
                        .map(|it| it.id.clone()),
                );
                tokio::task::block_in_place(|| {
                    findings.add(&mut delivered, None);
                    findings.add_paused(&delivered);
                });
            }
            Some(Err(problem)) if problem.is_transient() => return Err(problem),
            Some(Err(problem)) => findings.errors.push(problem.message),
            None => {}
        }
        let errors = (!findings.errors.is_empty()).then(|| "its preview has errors".into());
        let summary = Vec::from_iter(findings.summary().into_iter().chain(errors)).join(", ");
        let is_needed = match self.delivery.sync_policy.approval {
            // A preview that fails does not get to the deletions.
            Approval::Deletions if !findings.errors.is_empty() => !state.inventory.is_empty(),
            // What an earlier revision has dropped, and is still held, has its own approval.
            Approval::Deletions => {
                !deletions.is_subset(&state.record.leaving().map(|it| it.object.clone()).collect())
            }
            _ => !summary.is_empty(),
        };
        if !is_needed {
            session.gate.needs_no_approval = Some(change);
            return Ok(());
        }
        let digest = Digest::of_parts(
            [change.clone()].into_iter().chain(deletions.iter().map(|it| format!("{it:?}"))),
        )
        .short();
        if !findings.fit(MOST_PREVIEW_BYTES) {
            let shown = BTreeSet::from_iter(findings.changes.iter().map(|it| &it.object));
            deletions.retain(|id| shown.contains(&id.to_string()));
        }
        let review =
            Review { change, digest, revision: attempt.revision.clone(), summary, deletions };
        let stored = self.edit_history(&mut session.history, |stored| {
            (stored.history.review, stored.preview) =
                (Some(review.clone()), Some(findings.clone()));
        });
        Ok(stored.await?)
    }

    /// What must be approved before `attempt` begins.
    pub(super) async fn pending_review(
        self,
        attempt: &Attempt,
        session: &mut Session,
    ) -> Result<Option<Review>, Problem> {
        let Some(change) = self.change(attempt, session).await? else { return Ok(None) };
        let review = self
            .outline(&mut session.history)
            .await?
            .review
            .clone()
            .filter(|it| it.change == change);
        Ok(Some(review.ok_or_else(|| {
            crate::cluster::Error::Stale("its history has changed meanwhile".into())
        })?))
    }

    pub(super) fn approver(self, review: &Review) -> Option<String> {
        approver(self.delivery.object.as_ref()?.meta(), &review.digest)
    }

    /// The attempt is stored before any of it is applied. From then on it needs no annotation.
    pub(super) async fn begin_approved(
        self,
        attempt: &Attempt,
        review: Review,
        session: &mut Session,
    ) -> Result<(), Problem> {
        let stored = self.edit_history(&mut session.history, |stored| {
            stored.history.enter(attempt);
            (stored.history.review, stored.history.approved_deletions) =
                (None, review.deletions.clone());
        });
        Ok(stored.await?)
    }
}

/// One that is held may go ahead later. An object that moves to another owner is not deleted.
fn is_deletion(Change { action, .. }: &Change) -> bool {
    matches!(action, Action::Delete | Action::Recreate)
        || action.hold().is_some_and(|hold| !hold.is_handover() && *hold != Hold::Terminating)
}

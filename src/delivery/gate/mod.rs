//! Whether a revision may be applied now. While it may not, the earlier build stays in force.

mod approval;
mod dependencies;
mod in_force;
mod resyncs;
mod wait;

use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;
pub use wait::Wait;

use super::run::{Prepared, Run};
use super::{Delivered, Mode, Problem, Session};
use crate::api::sync_policy::Approval;
use crate::changeset::Build;
use crate::manifest::Redactor;
use crate::rollout::history::Attempt;
use crate::schedule::is_open;
use crate::source::Artifact;
use crate::sync::State;

pub type Revision = (Arc<Artifact>, Arc<Build>);

/// What the gate remembers of one owner.
#[derive(Default)]
pub struct Gate {
    awaits_dependency_since: Option<Instant>,
    /// The last one that was let in. It stays in force while a newer one waits.
    admitted: Option<Revision>,
    /// The revision in force was fetched and built again after a restart, whatever came of it.
    has_recovered: bool,
    /// The change whose preview has shown that it needs no approval.
    needs_no_approval: Option<String>,
    /// Why the revision in force cannot be had.
    lost: Option<String>,
    /// Whether a revision ends the pin could not be told, for a reason that may pass.
    pub(super) looks_again: bool,
    resyncs: Option<resyncs::Resyncs>,
}

impl Run<'_> {
    /// What holds back a Kustomization's build. `secrets` went into it.
    pub(super) async fn gate_build(
        self,
        artifact: &Artifact,
        prepared @ Prepared { build, .. }: &Prepared,
        state: &State,
        secrets: &Redactor,
        session: &mut Session,
    ) -> Result<Option<Wait>, Problem> {
        let attempt = self.attempt(
            &artifact.revision,
            Some(build.digest().to_string()),
            artifact.commit.as_ref(),
        );
        if self.lacks_preview(&attempt, session).await? {
            let mut preview = None;
            if self.delivery.sync_policy.approval == Approval::Always
                || self.may_delete(build, state)
            {
                let (report, mut diff) =
                    self.sync(prepared, state.clone(), session, Mode::Diff).await;
                diff.secrets = secrets.clone();
                preview = Some(Ok(Delivered { diff, ..self.delivered(prepared, report) }));
            }
            self.review(&attempt, preview, state, session).await?;
        }
        let is_open = self.is_window_open(&attempt)
            || session.gate.is_in_force(build, self.store.object().as_ref());
        self.pass_gate(attempt, is_open, session).await
    }

    /// An approval is asked for outside a window too, so that it can be given ahead.
    pub(super) async fn pass_gate(
        self,
        mut attempt: Attempt,
        is_open: bool,
        session: &mut Session,
    ) -> Result<Option<Wait>, Problem> {
        let review = self.pending_review(&attempt, session).await?;
        attempt.approved_by = review.as_ref().and_then(|it| self.approver(it));
        match review {
            Some(review) if attempt.approved_by.is_none() => {
                Ok(Some(Wait::for_approval(&attempt.revision, &review, self.delivery)))
            }
            _ if !is_open => Ok(Some(Wait::for_window(&attempt.revision, self.delivery))),
            Some(review) => self.begin_approved(&attempt, review, session).await.map(|()| None),
            None => Ok(None),
        }
    }

    /// An automatic rollback is the end of a rollout, which may come after its window.
    pub(super) fn is_window_open(self, attempt: &Attempt) -> bool {
        (!self.delivery.is_window_closed && is_open(&self.delivery.sync_policy.windows, Utc::now()))
            || self
                .pin
                .zip(attempt.build.as_ref())
                .is_some_and(|(pin, build)| pin.is_automatic() && pin.covers(build))
    }
}

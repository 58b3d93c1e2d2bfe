//! Keeping an owner's history. It is read only when a run has something to add, or a pin or a
//! policy rests on it, and it is written before the status that tells of the same run.

mod observe;
mod stored;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use stored::{MOST_PREVIEW_BYTES, StoredHistory};

use super::run::Run;
use super::{Mode, Outcome};
use crate::api::sync_policy::Approval;
use crate::changeset::{OwnerKind, Risk};
use crate::cluster::{Error, retrying};
use crate::manifest::ObjectId;
use crate::rollout::History;
use crate::rollout::history::{self, Attempt};
use crate::rollout::rollback::{Automatic, Refusal};

const RETRY: Duration = Duration::from_secs(2);

/// What is kept of a history between runs.
#[derive(Default)]
pub struct HistorySession {
    outline: Option<History>,
    /// What runs have seen while it could not be written.
    unsaved: Vec<Attempt>,
    /// The pinned revision, and what a rollback to it may delete.
    created: Option<(String, Arc<BTreeSet<ObjectId>>)>,
    /// It stands until the history or the policy changes.
    pub(super) refusal: Option<(Automatic, Refusal)>,
}

impl HistorySession {
    /// As far as that is known.
    pub(super) fn current(&self) -> Option<&Attempt> {
        self.outline.as_ref()?.current()
    }
}

impl Run<'_> {
    pub(super) async fn read_history(self) -> Result<StoredHistory, Error> {
        let Some(object) = &self.delivery.object else { return Ok(StoredHistory::default()) };
        StoredHistory::read(&self.env.home().client, object).await
    }

    pub(super) async fn outline(self, session: &mut HistorySession) -> Result<&History, Error> {
        let outline = match session.outline.take() {
            Some(outline) => outline,
            None => self.read_history().await?.history.outline(),
        };
        Ok(session.outline.insert(outline))
    }

    /// It writes only if that changes something.
    pub(super) async fn edit_history(
        self,
        session: &mut HistorySession,
        change: impl Fn(&mut StoredHistory) + Sync,
    ) -> Result<(), Error> {
        let Some(object) = &self.delivery.object else { return Ok(()) };
        // A new owner has none, and a conflict tells where it has.
        let is_new = AtomicBool::new(
            session.outline.is_none() && StoredHistory::in_status(object).attempts.is_empty(),
        );
        let edited = retrying(|| async {
            let before = if is_new.swap(false, Ordering::Relaxed) {
                StoredHistory::default()
            } else {
                self.read_history().await?
            };
            let mut after = before.clone();
            session.unsaved.iter().for_each(|seen| after.history.enter(seen));
            change(&mut after);
            if after != before {
                after.write(&self.env.home().client, object).await?;
            }
            Ok(after.history.outline())
        });
        (session.outline, session.unsaved, session.refusal) =
            (Some(edited.await?), Vec::new(), None);
        Ok(())
    }

    /// Finds out what a pin may delete. An owner that it made may have taken older objects over.
    pub(super) async fn prepare_history(self, session: &mut HistorySession) -> Result<(), Error> {
        session.created.take_if(|(since, _)| self.pin.is_none_or(|pin| pin.revision != *since));
        if let Some(pin) = self.pin.filter(|_| session.created.is_none()) {
            let mut history = match self.read_history().await {
                Err(error) if error.is_transient() => return Err(error),
                stored => stored.unwrap_or_default().history,
            };
            session.unsaved.iter().for_each(|seen| history.enter(seen));
            let mut created = history.created_since(&pin.revision);
            created.retain(|id| !OwnerKind::is_owner_or_set(id));
            session.created = Some((pin.revision.clone(), Arc::new(created)));
        }
        if self.delivery.sync_policy.approval != Approval::Never {
            self.outline(session).await?;
        }
        Ok(())
    }

    /// The only objects that this sync may delete unasked, if there is such a limit.
    pub(super) fn deletable(
        self,
        session: &HistorySession,
        mode: Mode,
    ) -> Option<(Arc<BTreeSet<ObjectId>>, Risk)> {
        let approved =
            || session.outline.as_ref().map(|it| it.approved_deletions.clone()).unwrap_or_default();
        match (mode, self.pin) {
            (Mode::Finalize, _) | (Mode::Diff, None) => None,
            (_, Some(_)) => {
                Some((session.created.clone().unwrap_or_default().1, Risk::OlderThanRollback))
            }
            (Mode::Apply, None) => (self.delivery.sync_policy.approval != Approval::Never)
                .then(|| (Arc::new(approved()), Risk::NotShown)),
        }
    }

    /// A history that cannot be written stops no delivery.
    pub(super) async fn enter_history(self, outcome: &mut Outcome, session: &mut HistorySession) {
        let Some(seen) = self.observe(outcome) else { return };
        let is_review_over = outcome.wait.is_none() && outcome.result.is_ok();
        let change = |history: &mut History| {
            history.enter(&seen);
            history.review.take_if(|_| is_review_over);
        };
        let mut expected = session.outline.clone().unwrap_or_default();
        change(&mut expected);
        let is_known = match &session.outline {
            Some(outline) => *outline == expected.outline(),
            None => self.is_as_in_status(&seen, outcome),
        };
        if is_known && session.unsaved.is_empty() {
            return;
        }
        let state = |it: Option<&History>| it?.attempts.first().map(|it| (it.started, it.outcome));
        let before = state(session.outline.as_ref());
        match self.edit_history(session, |stored| change(&mut stored.history)).await {
            Ok(()) => {
                let now = state(session.outline.as_ref())
                    .filter(|now| before.map_or(now.0 == seen.started, |was| was != *now));
                // A change that waits was previewed against the attempt before this one.
                outcome.due = (outcome.wait.is_some()
                    && now.is_some_and(|it| it.0 == seen.started))
                .then_some(Duration::ZERO);
                outcome.ended =
                    now.map(|it| it.1).filter(|it| *it != history::Outcome::Progressing);
            }
            Err(error) if error.is_transient() || error.is_conflict() => {
                if !seen.objects.is_empty() && session.unsaved.len() < history::MOST_ATTEMPTS {
                    session.unsaved.push(seen);
                }
                (session.outline, outcome.due) = (None, Some(RETRY));
            }
            Err(error) => {
                (session.outline, session.unsaved) = (Some(expected.outline()), Vec::new());
                let warnings = outcome.result.iter_mut().map(|it| &mut it.report.warnings);
                warnings
                    .for_each(|all| all.push(format!("the history could not be stored: {error}")));
            }
        }
    }
}

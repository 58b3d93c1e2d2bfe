use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::record::NoteState;
use super::{State, Waiting};
use crate::api::Interval;
use crate::changeset::{Action, Change, Hold};
use crate::cluster::Error;
use crate::manifest::{NamespacedName, ObjectId, Redactor, without_admission_verdict};

/// What one sync did, and what it left undone.
pub struct Report {
    /// The inventory and the record as they are now.
    pub state: State,
    /// Every object that was not simply found unchanged.
    pub changes: Vec<Change>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    /// The releases whose annotations are still on objects that we own, as after a takeover by hand.
    pub helm_releases: BTreeSet<NamespacedName>,
    /// A migration is under way, and has met no error.
    pub is_migrating: bool,
    /// A line for each hook that ended.
    pub hooks: Vec<String>,
    /// What the sync has to be taken up again for, at `due`.
    pub waiting: Option<Waiting>,
    /// When a pause or a delay ends.
    pub due: Option<DateTime<Utc>>,
    /// How far the sync came.
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Observe,
    Apply,
    Hook,
    Health,
    Prune,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub id: Option<ObjectId>,
    pub phase: Phase,
    pub message: String,
    /// The same attempt may well succeed in a moment.
    pub transient: bool,
    /// Its CRD or Namespace is missing, and may be on its way from elsewhere.
    pub premature: bool,
}

impl Report {
    /// The hook or the objects of a wave that it waits for, or has given up on.
    pub fn unhealthy(&self) -> Vec<ObjectId> {
        let failed = self.failures.iter().filter(|failure| failure.phase == Phase::Health);
        let awaited = self.waiting.iter().flat_map(Waiting::objects);
        awaited.chain(failed.filter_map(|failure| failure.id.as_ref())).cloned().collect()
    }

    pub(super) fn new(state: State) -> Self {
        Self {
            state,
            changes: Vec::new(),
            failures: Vec::new(),
            warnings: Vec::new(),
            helm_releases: BTreeSet::new(),
            is_migrating: false,
            hooks: Vec::new(),
            waiting: None,
            due: None,
            phase: Phase::Observe,
        }
    }

    /// Makes it tell of what the sync before it, in the same run, has done.
    pub fn follow(&mut self, earlier: Self) {
        let is_done = |it: &&Change| {
            it.action.is_write() || matches!(it.action, Action::Delete | Action::Unmanage(_))
        };
        self.changes.splice(..0, earlier.changes.iter().filter(is_done).cloned());
        self.hooks.splice(..0, earlier.hooks);
        self.warnings.splice(..0, earlier.warnings);
    }

    /// The objects that were created, changed or deleted.
    pub fn writes(&self) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(|change| change.action.is_write() || change.action == Action::Delete)
    }

    /// The objects that left the inventory and are still in the cluster.
    pub fn left_behind(&self) -> impl Iterator<Item = &Change> {
        let is_left =
            |it: &&Change| matches!(&it.action, Action::Unmanage(why) if why.is_left_behind());
        self.changes.iter().filter(is_left)
    }

    /// Whether the cluster now has all that Git asks for, except what is paused or held.
    pub fn is_complete(&self) -> bool {
        self.phase == Phase::Prune && self.failures.is_empty() && self.waiting.is_none()
    }

    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.changes.iter().filter_map(|change| change.action.hold())
    }

    pub fn due_at(&mut self, time: Option<DateTime<Utc>>) {
        self.due = self.due.into_iter().chain(time).min();
    }

    pub fn redact(&mut self, redactor: &Redactor) {
        let notes = self.state.record.notes.iter_mut();
        let reasons =
            notes.filter(|note| note.state == NoteState::HookFailed).map(|note| &mut note.reason);
        let messages = self.failures.iter_mut().map(|failure| &mut failure.message);
        for text in messages.chain(reasons).chain(&mut self.hooks).chain(&mut self.warnings) {
            *text = redactor.redact(text);
        }
    }
}

impl Failure {
    pub(super) fn of(id: &ObjectId, phase: Phase, error: &Error) -> Self {
        let message = if id.is_secret() {
            without_admission_verdict(&error.to_string())
        } else {
            error.to_string()
        };
        Self { id: Some(id.clone()), message, ..Self::general(phase, error) }
    }

    pub fn general(phase: Phase, error: &Error) -> Self {
        let premature = matches!(error, Error::UnknownKind(_)) || error.is_not_found();
        Self {
            id: None,
            phase,
            message: error.to_string(),
            transient: error.is_transient(),
            premature,
        }
    }

    pub(super) fn timeout(phase: Phase, timeout: Duration) -> Self {
        let message =
            format!("the timeout of {} passed before the sync was done", Interval::from(timeout).0);
        Self { id: None, phase, message, transient: true, premature: false }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.iter().try_for_each(|id| write!(f, "{id}: "))?;
        f.write_str(&self.message)
    }
}

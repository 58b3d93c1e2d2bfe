//! What is kept of one owner between its runs. A restart loses it, and nothing with it.

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};

use super::Causes;
use super::gate::Gate;
use super::health::Checks;
use super::history::HistorySession;
use super::release::ReleaseSession;
use crate::api::kustomization::IgnoreRule;
use crate::manifest::Digest;
use crate::render::Slot;
use crate::source::Artifact;
use crate::sync::{Connection, Memory};

#[derive(Default)]
pub struct Session {
    /// Keeps its build cached.
    pub slot: Option<Arc<Slot>>,
    /// The same for the newest revision while it is pinned.
    pub(super) fix_slot: Option<Arc<Slot>>,
    /// These keep the revision of its pin, and that of its stage, from being fetched again.
    pub(super) pinned: Option<Arc<Artifact>>,
    pub(super) staged: Option<Arc<Artifact>>,
    pub gate: Gate,
    pub(super) history: HistorySession,
    /// The last revision at which it had nothing left to delete.
    pub(super) baseline: Option<Baseline>,
    pub(super) checks: Checks,
    pub(super) causes: Causes,
    pub(super) release: Box<ReleaseSession>,
    /// Since when its deletions have waited for those of a dependant.
    pub(super) awaits_dependant_since: Option<Instant>,
    /// The same for a change to an input that another is to apply.
    pub(super) awaits_input_since: Option<Instant>,
    /// Keeps its cluster's watches running.
    connection: Option<Connection>,
    ignore: Vec<IgnoreRule>,
    memory: Memory,
}

/// The revision that peers are compared with, to see which of them have changed.
#[derive(Clone)]
pub struct Baseline {
    pub artifact: Arc<Artifact>,
    /// What the revision built to, where that is known.
    build: Option<Digest>,
    /// When the revision was first and last found to have nothing left to delete.
    pub since: DateTime<Utc>,
    pub at: DateTime<Utc>,
    /// The baseline before this one, and when it was left.
    pub before: Option<(Arc<Artifact>, DateTime<Utc>)>,
}

impl Session {
    pub(super) fn settle(
        &mut self,
        artifact: &Arc<Artifact>,
        build: Option<Digest>,
        at: DateTime<Utc>,
    ) {
        let (since, before) = match self.baseline.take() {
            Some(old) if old.artifact.revision == artifact.revision => (old.since, old.before),
            old => (at, old.map(|old| (old.artifact, at))),
        };
        self.baseline = Some(Baseline { artifact: artifact.clone(), build, since, at, before });
    }

    /// For a new revision that builds to the same. The owner's turn may be long in coming, and its
    /// baseline would keep the old revision in memory.
    pub fn carry_over(&mut self, artifact: &Arc<Artifact>, build: Digest) {
        if self.baseline.as_ref().is_some_and(|baseline| baseline.build == Some(build)) {
            self.settle(artifact, Some(build), Utc::now());
        }
    }

    /// For a build that is taken to be applied, whatever was written since.
    pub(super) fn forget_writes(&mut self) {
        self.memory = Memory::default();
    }

    pub(super) fn has_used(&self, connection: &Connection) -> bool {
        self.connection.as_ref().is_some_and(|earlier| earlier.is_like(connection))
    }

    /// What was applied elsewhere, or under other rules, says nothing about what to apply now.
    pub(super) fn use_connection(
        &mut self,
        connection: &Connection,
        ignore: &[IgnoreRule],
    ) -> &mut Memory {
        if !self.has_used(connection) || self.ignore != ignore {
            (self.memory, self.ignore) = (Memory::default(), ignore.to_vec());
        }
        self.connection = Some(connection.clone());
        &mut self.memory
    }
}

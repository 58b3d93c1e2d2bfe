use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::checks::Checks;
use super::clusters::Connection;
use super::policy::Timetable;
use crate::api::kustomization::IgnoreRule;
use crate::controller::source::Snapshot;
use crate::manifest::Digest;
use crate::manifest::NamespacedName;
use crate::sync::{Memory, Slot};

const FIRST_RETRY: Duration = Duration::from_millis(250);

/// What is kept of one Kustomization between its runs. A restart loses it, and nothing with it.
#[derive(Default)]
pub struct Session {
    pub uid: String,
    /// Keeps its build cached.
    pub slot: Option<Arc<Slot>>,
    /// The last revision at which it had nothing left to delete.
    pub settled: Option<Baseline>,
    /// The Helm releases that it would take over, and that do not exist.
    pub absent_releases: HashSet<NamespacedName>,
    pub timetable: Timetable,
    pub removal_began: Option<Instant>,
    /// When a run last failed for a reason that may pass by itself.
    pub last_outage: Option<Instant>,
    pub awaits_dependency_since: Option<Instant>,
    pub checks: Checks,
    /// Keeps its cluster's watches running.
    connection: Option<Connection>,
    ignore: Vec<IgnoreRule>,
    memory: Memory,
    retries: u32,
}

#[derive(Clone)]
pub struct Baseline {
    pub snapshot: Arc<Snapshot>,
    /// What the revision built to, where that is known.
    pub build: Option<Digest>,
    pub at: DateTime<Utc>,
    /// The baseline before this one, and when it was left.
    pub before: Option<(Arc<Snapshot>, DateTime<Utc>)>,
}

impl Session {
    pub fn settle(&mut self, snapshot: &Arc<Snapshot>, build: Option<Digest>) {
        let at = Utc::now();
        let before =
            self.settled.take().and_then(|old| match old.snapshot.revision == snapshot.revision {
                true => old.before,
                false => Some((old.snapshot, at)),
            });
        self.settled = Some(Baseline { snapshot: snapshot.clone(), build, at, before });
    }

    /// What was applied elsewhere, or under other rules, says nothing about what to apply now.
    pub fn memory(&mut self, connection: &Connection, ignore: &[IgnoreRule]) -> &mut Memory {
        if !self.connection.as_ref().is_some_and(|earlier| earlier.is_same(connection))
            || self.ignore != ignore
        {
            (self.memory, self.ignore) = (Memory::default(), ignore.to_vec());
        }
        self.connection = Some(connection.clone());
        &mut self.memory
    }

    /// A delay that doubles with each call, up to `longest`.
    pub fn back_off(&mut self, longest: Duration) -> Duration {
        self.retries = self.retries.saturating_add(1);
        FIRST_RETRY.saturating_mul(1 << (self.retries - 1).min(20)).min(longest)
    }

    pub fn reset_backoff(&mut self) {
        self.retries = 0;
    }
}

//! When a SyncPolicy has every object applied again.

use std::time::{Duration, Instant};

use super::Gate;
use crate::changeset::DriftPolicy;
use crate::delivery::sync_policy::Rules;
use crate::delivery::{Outcome, Wait};

const LOOK_AGAIN: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Resyncs {
    last: Instant,
    done: u64,
}

impl Gate {
    /// The drift policy of the sync that begins now. The first one starts the count of resyncs.
    pub fn begin_sync(&mut self, rules: &Rules) -> DriftPolicy {
        let resync = self.next_resync(rules).is_some_and(|delay| delay.is_zero());
        self.resyncs = rules.resync.map(|_| match self.resyncs {
            None => Resyncs { last: Instant::now(), done: 0 },
            Some(earlier) if resync => Resyncs { last: Instant::now(), done: earlier.done + 1 },
            Some(earlier) => earlier,
        });
        DriftPolicy { drift: rules.drift.unwrap_or_default(), resync }
    }

    fn next_resync(&self, rules: &Rules) -> Option<Duration> {
        let Resyncs { last, done } = self.resyncs?;
        Some(rules.resync?.gap(done).saturating_sub(last.elapsed()))
    }

    /// How soon a window opens for a waiting revision, or a resync is due.
    pub fn next_event(&self, rules: &Rules, outcome: &Outcome) -> Option<Duration> {
        let resync = outcome.report().and_then(|_| self.next_resync(rules));
        outcome
            .wait
            .as_ref()
            .and_then(Wait::due)
            .into_iter()
            .chain(resync)
            .chain(self.looks_again.then_some(LOOK_AGAIN))
            .min()
    }
}

//! Backing off from a fight over an object.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use compact_str::CompactString;

/// Drift that returns later than this, beyond the current delay, starts a new count.
const QUIET_PERIOD: TimeDelta = TimeDelta::seconds(30);
const FREE_EDITS: u32 = 3;
/// Nobody is named for a deletion, so it may be a person's.
const FREE_DELETIONS: u32 = 10;

/// A run of corrections, each soon after the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Contention {
    /// `None` for whoever deletes the object.
    pub manager: Option<CompactString>,
    corrections: u32,
    corrected_at: DateTime<Utc>,
    delay: TimeDelta,
}

impl Contention {
    /// Counts a correction of what `manager` did. A person at kubectl is never backed off from.
    pub fn after_correction(
        before: Option<&Self>,
        manager: Option<CompactString>,
        longest: Duration,
        now: DateTime<Utc>,
    ) -> Option<Self> {
        if manager.as_ref().is_some_and(|name| name.starts_with("kubectl")) {
            return None;
        }
        let run = before.filter(|before| before.manager == manager && before.is_recent(now));
        let corrections = run.map_or(0, |before| before.corrections).saturating_add(1);
        let delay = match corrections.checked_sub(if manager.is_some() {
            FREE_EDITS
        } else {
            FREE_DELETIONS
        }) {
            Some(beyond) => Duration::from_secs(1 << beyond.min(24)).min(longest),
            None => Duration::ZERO,
        };
        Some(Self {
            manager,
            corrections,
            corrected_at: now,
            delay: TimeDelta::from_std(delay).unwrap_or_default(),
        })
    }

    /// The earliest time for the next correction.
    pub fn next_correction(&self) -> DateTime<Utc> {
        self.corrected_at + self.delay
    }

    pub fn is_fight(&self, now: DateTime<Utc>) -> bool {
        !self.delay.is_zero() && self.is_recent(now)
    }

    fn is_recent(&self, now: DateTime<Utc>) -> bool {
        now <= self.next_correction() + QUIET_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(manager: &str, pause: TimeDelta) -> Vec<i64> {
        let (mut now, mut state) = (DateTime::UNIX_EPOCH, None);
        let correct = |_| {
            state = Contention::after_correction(
                state.as_ref(),
                Some(manager.into()),
                Duration::from_secs(10),
                now,
            );
            let delay = state.as_ref().map_or(TimeDelta::zero(), |state| state.delay);
            now += delay + pause;
            delay.num_seconds()
        };
        (0..8).map(correct).collect()
    }

    #[test]
    fn delays_grow_up_to_the_interval_only_in_a_fight_with_a_controller() {
        assert_eq!(delays("scaler", TimeDelta::zero()), [0, 0, 1, 2, 4, 8, 10, 10]);
        assert_eq!(delays("scaler", TimeDelta::minutes(5)), [0; 8]);
        assert_eq!(delays("kubectl-edit", TimeDelta::zero()), [0; 8]);
    }
}

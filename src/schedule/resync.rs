use std::time::Duration;

/// Rounds of `retries` resyncs, `delay` apart, with `backoff` before the next round begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResyncSchedule {
    /// `None` is without end.
    pub retries: Option<u64>,
    pub delay: Duration,
    pub backoff: Duration,
}

impl ResyncSchedule {
    /// The time until the next resync, when `done` have followed the first apply.
    pub fn gap(&self, done: u64) -> Duration {
        match self.retries {
            Some(retries) if done % retries.saturating_add(1) == retries => self.backoff,
            _ => self.delay,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backoff_follows_each_round_of_retries() {
        let (delay, backoff) = (Duration::from_secs(2), Duration::from_secs(9));
        for (retries, expected) in [
            (None, [2, 2, 2, 2, 2, 2]),
            (Some(2), [2, 2, 9, 2, 2, 9]),
            (Some(0), [9, 9, 9, 9, 9, 9]),
            (Some(u64::MAX), [2, 2, 2, 2, 2, 2]),
        ] {
            let resync_schedule = ResyncSchedule { retries, delay, backoff };
            assert_eq!(
                [0, 1, 2, 3, 4, 5].map(|done| resync_schedule.gap(done).as_secs()),
                expected
            );
        }
    }
}

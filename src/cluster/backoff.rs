//! Delays between retries. All have jitter, so that what failed together does not return together.

use std::time::Duration;

use backon::{BackoffBuilder, ConstantBuilder, ExponentialBuilder};

/// Past this many doublings every delay is the longest.
const MOST_DOUBLINGS: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backoff {
    /// Begins at `first` to twice that, and doubles until it is half of `longest` to all of it.
    Doubling { first: Duration, longest: Duration },
    /// Up to a tenth longer than this.
    Fixed(Duration),
}

impl Backoff {
    /// The delay after `retries` earlier ones in a row.
    pub fn delay(self, retries: u32) -> Duration {
        match self {
            // backon's jitter adds up to the whole delay.
            Self::Doubling { first, longest } => ExponentialBuilder::new()
                .with_min_delay(first.min(longest / 2))
                .with_max_delay(longest / 2)
                .without_max_times()
                .with_jitter()
                .build()
                .nth(retries.min(MOST_DOUBLINGS) as usize)
                .map_or(longest, |delay| delay.min(longest)),
            Self::Fixed(delay) => {
                let mut last_part =
                    ConstantBuilder::new().with_delay(delay / 10).with_jitter().build();
                delay - delay / 10 + last_part.next().unwrap_or_default()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn delays_vary_within_their_bounds() {
        let seconds = Duration::from_secs;
        let doubling = Backoff::Doubling { first: seconds(1), longest: seconds(60) };
        for (backoff, retries, shortest, longest) in [
            (doubling, 0, 1, 2),
            (doubling, 3, 8, 16),
            (doubling, u32::MAX, 30, 60),
            (Backoff::Fixed(seconds(100)), 7, 100, 110),
        ] {
            let delays: BTreeSet<_> = (0..100).map(|_| backoff.delay(retries)).collect();
            assert!(delays.len() > 1, "{backoff:?} has no jitter");
            let bounds = seconds(shortest)..=seconds(longest);
            assert!(delays.iter().all(|delay| bounds.contains(delay)), "{backoff:?}: {delays:?}");
        }
    }
}

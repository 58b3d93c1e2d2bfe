//! When a `helm` may start. One keeps a core busy and takes about 50 MiB, even for a small chart.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, oneshot};

const MOST_RENDERS: usize = 2;
/// After this long a render lets the next one start, so that a slow chart delays no other.
const SLOW: Duration = Duration::from_secs(1);

pub struct Turns {
    all: Arc<Semaphore>,
    /// For those that are not slow yet.
    early: Arc<Semaphore>,
    slow_after: Duration,
}

/// It ends when it is dropped.
pub struct Turn {
    _permit: OwnedSemaphorePermit,
    _running: oneshot::Sender<()>,
}

impl Default for Turns {
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, usize::from), SLOW)
    }
}

impl Turns {
    /// One core is left for applying what has been rendered.
    fn new(cores: usize, slow_after: Duration) -> Self {
        let early = Semaphore::new(cores.saturating_sub(1).clamp(1, MOST_RENDERS));
        Self { all: Semaphore::new(MOST_RENDERS).into(), early: early.into(), slow_after }
    }

    pub async fn take(&self) -> Result<Turn, AcquireError> {
        let early = self.early.clone().acquire_owned().await?;
        let _permit = self.all.clone().acquire_owned().await?;
        let (_running, ended) = oneshot::channel();
        let ended_or_slow = tokio::time::timeout(self.slow_after, ended);
        tokio::spawn(async move { drop((ended_or_slow.await, early)) });
        Ok(Turn { _permit, _running })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn renders_leave_a_core_free_until_they_are_slow_and_are_never_more_than_two() {
        for (cores, slow_after, at_once) in
            [(1, NEVER, 1), (2, NEVER, 1), (3, NEVER, 2), (64, NEVER, 2), (2, Duration::ZERO, 2)]
        {
            let (turns, mut running) = (Turns::new(cores, slow_after), Vec::new());
            for _ in 0..at_once {
                running.push(turns.take().await.unwrap());
            }
            if slow_after.is_zero() {
                drop(turns.early.acquire().await);
            }
            assert!(turns.take().now_or_never().is_none(), "{cores} cores");
            running.pop();
            turns.take().await.unwrap();
        }
    }
}

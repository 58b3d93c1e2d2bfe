use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use super::Error;

/// Drives the sockets, so that a caller needs no runtime and may block any thread.
static NETWORK: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("network").enable_all().build()
});

pub fn runtime() -> Result<&'static Runtime, Error> {
    NETWORK.as_ref().map_err(|error| Error::Server(format!("cannot use the network: {error}")))
}

/// One limit for all the steps of an operation, whether its server is silent or only slow.
#[derive(Clone)]
pub struct Deadline {
    end: Instant,
    limit: Duration,
    cancelled: CancellationToken,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { end: Instant::now() + limit, limit, cancelled: CancellationToken::new() }
    }

    /// Also ends when `cancelled` is.
    pub fn or_when(self, cancelled: CancellationToken) -> Self {
        Self { cancelled, ..self }
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.cancelled.is_cancelled() {
            Err(Error::Cancelled)
        } else if Instant::now() >= self.end {
            Err(Error::TimedOut(self.limit))
        } else {
            Ok(())
        }
    }

    /// Blocks this thread until `work` is done.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.check()?;
        let _context = runtime()?.enter();
        futures::executor::block_on(tokio::task::unconstrained(async {
            tokio::select! {
                biased;
                () = self.cancelled.cancelled() => Err(Error::Cancelled),
                () = tokio::time::sleep_until(self.end.into()) => Err(Error::TimedOut(self.limit)),
                result = work => result,
            }
        }))
    }
}

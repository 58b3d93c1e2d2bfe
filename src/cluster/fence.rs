//! Keeps this process from writing, to any cluster, once its term as leader is over.
//!
//! Dropping the controllers is not enough: after a freeze, their tasks wake as soon as the one
//! that finds the Lease lost.

use http::Method;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Error;

/// `None` in a process that takes part in no election.
static OPEN_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

pub fn open_until(deadline: Instant) {
    *OPEN_UNTIL.lock() = Some(deadline);
}

pub fn close() {
    open_until(Instant::now());
}

pub(super) fn admit(method: &Method) -> Result<(), Error> {
    if method != Method::GET && OPEN_UNTIL.lock().is_some_and(|until| until <= Instant::now()) {
        return Err(Error::Unreachable("this replica no longer leads".into()));
    }
    Ok(())
}

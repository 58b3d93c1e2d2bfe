//! The events that wait to be matched against Alerts.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::events::Recorded;

const MOST_WAITING: usize = 10_000;

#[derive(Default)]
pub struct Inbox {
    waiting: Mutex<Vec<Recorded>>,
    arrived: Notify,
    /// Since it was last taken.
    pub dropped: AtomicU64,
    /// These three are for the forwarder, and are set by whoever takes the events.
    pub has_alerts: AtomicBool,
    pub is_flux_active: AtomicBool,
    /// When notification-controller last gave up its Lease, as it does to restart.
    pub flux_left: Mutex<Option<Instant>>,
}

impl Inbox {
    pub(super) fn push(&self, event: Recorded) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MOST_WAITING {
            waiting.push(event);
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
        self.arrived.notify_one();
    }

    /// Waits for an event, and gives all that there are.
    pub async fn take(&self) -> Vec<Recorded> {
        self.arrived.notified().await;
        std::mem::take(&mut self.waiting.lock())
    }
}

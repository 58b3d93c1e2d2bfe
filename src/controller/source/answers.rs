//! The present answer for each source, and who wants to hear when it changes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Snapshot, SourceKey, Unavailable};
use crate::controller::queue::{Priority, Queue};

pub type Answer = Result<Arc<Snapshot>, Unavailable>;
type Listener = Arc<dyn Fn(&SourceKey) + Send + Sync>;

pub struct Answers {
    slots: Mutex<HashMap<SourceKey, Slot>>,
    listeners: Mutex<Vec<Listener>>,
    queue: Arc<Queue<SourceKey>>,
}

struct Slot {
    answer: Answer,
    /// Whether anyone has asked since the answer last became pending.
    wanted: bool,
    /// The sources that include this one, and have seen this answer.
    includers: HashSet<SourceKey>,
}

impl Default for Slot {
    fn default() -> Self {
        Self { answer: Err(Unavailable::Pending), wanted: false, includers: HashSet::new() }
    }
}

impl Answers {
    pub fn new(queue: Arc<Queue<SourceKey>>) -> Self {
        Self { slots: Mutex::default(), listeners: Mutex::default(), queue }
    }

    pub fn on_change(&self, listener: impl Fn(&SourceKey) + Send + Sync + 'static) {
        self.listeners.lock().push(Arc::new(listener));
    }

    /// Asking for a pending answer sets off the work that finds it.
    pub fn ask(&self, key: &SourceKey, includer: Option<&SourceKey>) -> Answer {
        let mut slots = self.slots.lock();
        let slot = slots.entry(key.clone()).or_default();
        slot.includers.extend(includer.cloned());
        if !std::mem::replace(&mut slot.wanted, true) && slot.answer == Err(Unavailable::Pending) {
            self.queue.wake(key, Priority::Urgent);
        }
        slot.answer.clone()
    }

    pub fn is_wanted(&self, key: &SourceKey) -> bool {
        self.slots.lock().get(key).is_some_and(|slot| slot.wanted)
    }

    pub fn snapshot(&self, key: &SourceKey) -> Option<Arc<Snapshot>> {
        self.slots.lock().get(key)?.answer.clone().ok()
    }

    pub fn set(&self, key: &SourceKey, answer: Answer) {
        let includers = {
            let mut slots = self.slots.lock();
            let slot = slots.entry(key.clone()).or_default();
            if slot.answer == answer {
                return;
            }
            // Those who still care will ask again, so nothing is downloaded for those who left.
            slot.wanted &= answer != Err(Unavailable::Pending);
            slot.answer = answer;
            std::mem::take(&mut slot.includers)
        };
        includers.iter().for_each(|includer| self.queue.wake(includer, Priority::Urgent));
        let listeners = self.listeners.lock().clone();
        listeners.iter().for_each(|listener| listener(key));
    }

    /// Fails the answer for a source that is gone, and keeps it only if someone asked.
    pub fn withdraw(&self, key: &SourceKey, message: String) {
        self.set(key, Err(Unavailable::Failed(message)));
        let mut slots = self.slots.lock();
        if slots.get(key).is_some_and(|slot| !slot.wanted) {
            slots.remove(key);
        }
    }
}

//! The present answer for each source, and who wants to hear when it changes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::controller::runtime::{Priority, Queue};
use crate::source::{SourceRef, StoredArtifact, Unavailable};

pub type Answer = Result<Arc<StoredArtifact>, Unavailable>;
type Listener = Arc<dyn Fn(&SourceRef) + Send + Sync>;

pub struct Answers {
    slots: Mutex<HashMap<SourceRef, Slot>>,
    listeners: Mutex<Vec<Listener>>,
    queue: Arc<Queue<SourceRef>>,
}

struct Slot {
    answer: Answer,
    /// Whether anyone has asked since the answer last became pending.
    wanted: bool,
    /// The sources that are made from this one, and have seen this answer.
    readers: HashSet<SourceRef>,
}

impl Default for Slot {
    fn default() -> Self {
        Self { answer: Err(Unavailable::Pending), wanted: false, readers: HashSet::new() }
    }
}

impl Answers {
    pub fn new(queue: Arc<Queue<SourceRef>>) -> Self {
        Self { slots: Mutex::default(), listeners: Mutex::default(), queue }
    }

    pub fn on_change(&self, listener: impl Fn(&SourceRef) + Send + Sync + 'static) {
        self.listeners.lock().push(Arc::new(listener));
    }

    /// Asking for a pending answer sets off the work that finds it.
    pub fn ask(&self, key: &SourceRef, reader: Option<&SourceRef>) -> Answer {
        let mut slots = self.slots.lock();
        let slot = slots.entry(key.clone()).or_default();
        slot.readers.extend(reader.cloned());
        if !std::mem::replace(&mut slot.wanted, true) && slot.answer == Err(Unavailable::Pending) {
            self.queue.wake(key, Priority::Urgent);
        }
        slot.answer.clone()
    }

    pub fn is_wanted(&self, key: &SourceRef) -> bool {
        self.slots.lock().get(key).is_some_and(|slot| slot.wanted)
    }

    pub fn stored(&self, key: &SourceRef) -> Option<Arc<StoredArtifact>> {
        self.slots.lock().get(key)?.answer.clone().ok()
    }

    pub fn set(&self, key: &SourceRef, answer: Answer) {
        let readers = {
            let mut slots = self.slots.lock();
            let slot = slots.entry(key.clone()).or_default();
            if slot.answer == answer {
                return;
            }
            // Those who still care will ask again, so nothing is downloaded for those who left.
            slot.wanted &= answer != Err(Unavailable::Pending);
            slot.answer = answer;
            std::mem::take(&mut slot.readers)
        };
        readers.iter().for_each(|reader| self.queue.wake(reader, Priority::Urgent));
        let listeners = self.listeners.lock().clone();
        listeners.iter().for_each(|listener| listener(key));
    }

    /// Fails the answer for a source that is gone, and keeps it only if someone asked.
    pub fn withdraw(&self, key: &SourceRef, message: String) {
        self.set(key, Err(Unavailable::Failed(message)));
        let mut slots = self.slots.lock();
        if slots.get(key).is_some_and(|slot| !slot.wanted) {
            slots.remove(key);
        }
    }
}

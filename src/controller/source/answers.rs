//! The present answer for each source, and who wants to hear when it changes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::controller::runtime::{Priority, Queue};
use crate::rollout::revision::is_same;
use crate::source::{Artifact, SourceRef, StoredArtifact, Unavailable};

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
    /// Each revision that someone still holds, oldest first.
    in_use: Vec<Weak<Artifact>>,
}

impl Slot {
    fn share(&mut self, artifact: &Arc<Artifact>) {
        self.in_use.retain(|it| it.strong_count() > 0);
        self.in_use.push(Arc::downgrade(artifact));
    }
}

impl Default for Slot {
    fn default() -> Self {
        Self {
            answer: Err(Unavailable::Pending),
            wanted: false,
            readers: HashSet::new(),
            in_use: Vec::new(),
        }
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

    pub fn in_use(&self, key: &SourceRef, revision: &str) -> Option<Arc<Artifact>> {
        let slots = self.slots.lock();
        slots
            .get(key)?
            .in_use
            .iter()
            .rev()
            .filter_map(Weak::upgrade)
            .find(|it| is_same(&it.revision, revision))
    }

    pub fn share(&self, key: &SourceRef, artifact: &Arc<Artifact>) {
        self.slots.lock().entry(key.clone()).or_default().share(artifact);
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
            answer.iter().flat_map(|it| it.artifact()).for_each(|it| slot.share(&it));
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

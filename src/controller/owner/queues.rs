//! A queue for each kind of owner, so that releases which wait for `helm` delay no Kustomization.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::changeset::{Owner, OwnerKind};
use crate::controller::runtime::{Priority, Queue};

#[derive(Default)]
pub struct Queues {
    kustomizations: Arc<Queue<Owner>>,
    releases: Arc<Queue<Owner>>,
}

/// Who is to be woken, once, when something changes.
pub struct Waiters<K> {
    queues: Arc<Queues>,
    by_key: Mutex<HashMap<K, HashSet<Owner>>>,
}

impl Queues {
    pub fn of(&self, kind: OwnerKind) -> &Arc<Queue<Owner>> {
        match kind {
            OwnerKind::Kustomization => &self.kustomizations,
            OwnerKind::HelmRelease => &self.releases,
        }
    }

    pub fn wake(&self, owner: &Owner, priority: Priority) {
        self.of(owner.kind).wake(owner, priority);
    }
}

impl<K: Clone + Eq + Hash> Waiters<K> {
    pub fn new(queues: &Arc<Queues>) -> Arc<Self> {
        Arc::new(Self { queues: queues.clone(), by_key: Mutex::default() })
    }

    pub fn add(&self, awaited: &K, waiter: &Owner) {
        self.by_key.lock().entry(awaited.clone()).or_default().insert(waiter.clone());
    }

    pub fn wake(&self, changed: &K) {
        let waiters = self.by_key.lock().remove(changed);
        waiters.iter().flatten().for_each(|waiter| self.queues.wake(waiter, Priority::Urgent));
    }
}

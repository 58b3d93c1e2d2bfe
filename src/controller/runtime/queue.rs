//! A work queue: each key runs once at a time, now or after a delay, and urgent keys go first.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

/// A run that takes longer goes on without its worker, so that it delays nobody else.
const WORKER_TIME: Duration = Duration::from_secs(2);
/// When a run that panicked is tried again.
const AFTER_PANIC: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Something may have to change in the cluster.
    Urgent,
    /// At most a status will change.
    Routine,
}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

struct State<K> {
    places: HashMap<K, Place>,
    ready: BTreeMap<(Priority, u64), K>,
    delayed: BTreeMap<(Instant, u64), K>,
    tickets: u64,
    /// Those whose last run outlasted its worker. Their next one takes none.
    slow: HashSet<K>,
}

#[derive(Clone, Copy)]
enum Place {
    Ready(Priority, u64),
    Delayed(Instant, u64),
    /// With the priority of a wake-up that came meanwhile.
    Running(Option<Priority>),
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            places: HashMap::new(),
            ready: BTreeMap::new(),
            delayed: BTreeMap::new(),
            tickets: 0,
            slow: HashSet::new(),
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static> Queue<K> {
    /// Runs `key` as soon as a worker is free, or again when its present run has ended.
    pub fn wake(&self, key: &K, priority: Priority) {
        self.state.lock().wake(key, priority);
        self.changed.notify_one();
    }

    /// Works the queue until this future is dropped, which also ends the runs under way.
    /// `reconcile` returns when its key is due again, if ever.
    pub async fn run(
        self: Arc<Self>,
        workers: usize,
        reconcile: impl Fn(K) -> BoxFuture<'static, Option<Duration>>,
    ) {
        let workers = Arc::new(Semaphore::new(workers.min(Semaphore::MAX_PERMITS)));
        let mut runs = JoinSet::new();
        while let Ok(worker) = workers.clone().acquire_owned().await {
            let key = self.next().await;
            let mut run = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(
                reconcile(key.clone()),
            ));
            let queue = self.clone();
            // A hundred dead clusters would else keep every worker for that long, at each retry.
            let worker = (!self.state.lock().slow.remove(&key)).then_some(worker);
            runs.spawn(async move {
                let early = timeout(WORKER_TIME, &mut run).await;
                drop(worker);
                let (again, was_slow) = match early {
                    Ok(again) => (again, false),
                    Err(_) => (run.await, true),
                };
                let mut state = queue.state.lock();
                let again = again.unwrap_or(Some(AFTER_PANIC));
                state.slow.extend((was_slow && again.is_some()).then(|| key.clone()));
                state.finish(key, again);
                queue.changed.notify_one();
            });
            while runs.try_join_next().is_some() {}
        }
    }

    async fn next(&self) -> K {
        loop {
            let next = self.state.lock().take(Instant::now());
            match next {
                Ok(key) => return key,
                Err(Some(due)) => drop(timeout_at(due, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn wake(&mut self, key: &K, priority: Priority) {
        match self.places.get_mut(key) {
            Some(Place::Running(again)) => {
                *again = Some(again.map_or(priority, |earlier| earlier.min(priority)));
                return;
            }
            Some(&mut Place::Ready(earlier, _)) if earlier <= priority => return,
            Some(&mut Place::Ready(earlier, ticket)) => drop(self.ready.remove(&(earlier, ticket))),
            Some(&mut Place::Delayed(due, ticket)) => drop(self.delayed.remove(&(due, ticket))),
            None => {}
        }
        self.tickets += 1;
        self.ready.insert((priority, self.tickets), key.clone());
        self.places.insert(key.clone(), Place::Ready(priority, self.tickets));
    }

    /// The next key to run, or when the next one is due.
    fn take(&mut self, now: Instant) -> Result<K, Option<Instant>> {
        while let Some((_, key)) =
            self.delayed.first_key_value().filter(|((due, _), _)| *due <= now)
        {
            self.wake(&key.clone(), Priority::Routine);
        }
        let (_, key) = self
            .ready
            .pop_first()
            .ok_or_else(|| self.delayed.keys().next().map(|(due, _)| *due))?;
        self.places.insert(key.clone(), Place::Running(None));
        Ok(key)
    }

    fn finish(&mut self, key: K, again: Option<Duration>) {
        if let Some(Place::Running(Some(priority))) = self.places.remove(&key) {
            self.wake(&key, priority);
        } else if let Some(due) = again.and_then(|delay| Instant::now().checked_add(delay)) {
            self.tickets += 1;
            self.delayed.insert((due, self.tickets), key.clone());
            self.places.insert(key, Place::Delayed(due, self.tickets));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(state: &mut State<char>, now: Instant) -> String {
        std::iter::from_fn(|| state.take(now).ok()).collect()
    }

    #[test]
    fn urgent_keys_go_first_and_each_key_runs_once() {
        let mut state = Queue::default().state.into_inner();
        "abc".chars().for_each(|key| state.wake(&key, Priority::Routine));
        "cdc".chars().for_each(|key| state.wake(&key, Priority::Urgent));
        assert_eq!(drain(&mut state, Instant::now()), "cdab");
    }

    #[test]
    fn a_key_woken_while_it_runs_runs_again_afterwards() {
        let mut state = Queue::default().state.into_inner();
        state.wake(&'a', Priority::Urgent);
        assert_eq!(drain(&mut state, Instant::now()), "a");
        state.wake(&'a', Priority::Routine);
        assert_eq!(drain(&mut state, Instant::now()), "");

        let hour = Duration::from_secs(3600);
        state.finish('a', Some(hour));
        assert_eq!(drain(&mut state, Instant::now()), "a");
        state.finish('a', Some(hour));
        assert_eq!(drain(&mut state, Instant::now()), "");
        assert_eq!(drain(&mut state, Instant::now() + hour), "a");
    }
}

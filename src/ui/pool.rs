//! Values that requests share, and that are dropped a while after their last use.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use parking_lot::Mutex;

use super::layout::Fault;
use crate::cluster::Task;

type Entries<K, V> = HashMap<K, (Arc<V>, Instant)>;

pub struct Pool<K, V> {
    entries: Arc<Mutex<Entries<K, V>>>,
    limit: usize,
    _sweep: Task,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Send + Sync + 'static> Pool<K, V> {
    pub fn new(limit: usize, linger: Duration) -> Self {
        let entries = Arc::new(Mutex::new(Entries::<K, V>::new()));
        let swept = entries.clone();
        let sweep = Task::spawn(async move {
            loop {
                tokio::time::sleep(linger / 2).await;
                swept.lock().retain(|_, (value, used)| {
                    if is_in_use(value) {
                        *used = Instant::now();
                    }
                    used.elapsed() < linger
                });
            }
        });
        Self { entries, limit, _sweep: sweep }
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut entries = self.entries.lock();
        let (value, used) = entries.get_mut(key)?;
        *used = Instant::now();
        Some(value.clone())
    }

    /// At the limit, the one that has been idle longest makes room.
    pub fn get_or_insert(&self, key: K, make: impl FnOnce() -> V) -> Result<Arc<V>, Fault> {
        let mut entries = self.entries.lock();
        if entries.len() >= self.limit && !entries.contains_key(&key) {
            let idle = entries.iter().filter(|(_, (value, _))| !is_in_use(value));
            let oldest = idle.min_by_key(|(_, (_, used))| *used).map(|(key, _)| key.clone());
            let full = || {
                Fault::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "Too many pages are open",
                    "Close some, and try again.",
                )
            };
            entries.remove(&oldest.ok_or_else(full)?);
        }
        let (value, used) =
            entries.entry(key).or_insert_with(|| (Arc::new(make()), Instant::now()));
        *used = Instant::now();
        Ok(value.clone())
    }
}

fn is_in_use<V>(value: &Arc<V>) -> bool {
    Arc::strong_count(value) > 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_what_is_idle_makes_room() {
        let pool = Pool::new(2, Duration::from_secs(3600));
        let value = |key, value| pool.get_or_insert(key, || value).ok();
        let held = value("a", 1);
        value("b", 2);
        assert_eq!(value("a", 9), held);
        let other = value("c", 3);
        assert_eq!((pool.get(&"b"), value("d", 4)), (None, None));
        drop(other);
        assert_eq!(value("d", 4), Some(Arc::new(4)));
    }
}

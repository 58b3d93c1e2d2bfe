//! The watches that tell a Kustomization when a migration may begin or go on.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::queues::Queues;
use crate::changeset::Owner;
use crate::cluster::{Cache, Client, Error, Filter, Resource};
use crate::controller::runtime::Priority;
use crate::manifest::NamespacedName;
use crate::migrate::operators::{APP, App, CHART, Chart, Operator};
use crate::migrate::{self, Driver, Progress};

const LISTING_PATIENCE: Duration = Duration::from_secs(10);

/// Those of one cluster. Apps and Charts are watched from when a Helm release is first met.
pub struct MigrationWatch {
    client: Client,
    waiters: Arc<Waiters>,
    progress: Cache<Progress>,
    apps: OnceCell<Cache<App>>,
    charts: OnceCell<Cache<Chart>>,
}

/// Who is to be woken, once, by the next change.
struct Waiters {
    queue: Arc<Queues>,
    keys: Mutex<HashSet<NamespacedName>>,
}

impl Waiters {
    fn wake_all(&self) {
        let keys = std::mem::take(&mut *self.keys.lock());
        keys.iter()
            .for_each(|key| self.queue.wake(&Owner::kustomization(key.clone()), Priority::Urgent));
    }
}

impl MigrationWatch {
    pub fn start(client: &Client, queue: Arc<Queues>) -> Self {
        let waiters = Arc::new(Waiters { queue, keys: Mutex::default() });
        let decode = |secret: &Value| Progress::decode(secret).ok();
        let progress =
            Cache::start(client, &Resource::SECRET, Filter::labelled(migrate::LABEL), decode);
        let woken = waiters.clone();
        progress.on_change(move |_, old, new| {
            // The controller knows its own steps, and one that fails must not start itself again.
            let is_news =
                |it: &&Progress| it.driver == Driver::Command || it.step >= migrate::Step::Adopted;
            if let Some(progress) = new.or(old).filter(|_| old != new).filter(is_news) {
                woken.queue.wake(&Owner::kustomization(progress.to.clone()), Priority::Urgent);
                woken.wake_all();
            }
        });
        Self {
            client: client.clone(),
            waiters,
            progress,
            apps: OnceCell::new(),
            charts: OnceCell::new(),
        }
    }

    pub async fn migrations(&self) -> Vec<Arc<Progress>> {
        let _ = tokio::time::timeout(LISTING_PATIENCE, self.progress.health()).await;
        self.progress.all()
    }

    pub fn wake_on_change(&self, waiter: &NamespacedName) {
        self.waiters.keys.lock().insert(waiter.clone());
    }

    pub async fn apps(&self, waiter: &NamespacedName) -> Result<Vec<Arc<App>>, Error> {
        self.all(&self.apps, &APP, App::parse, waiter).await
    }

    pub async fn charts(&self, waiter: &NamespacedName) -> Result<Vec<Arc<Chart>>, Error> {
        self.all(&self.charts, &CHART, Chart::parse, waiter).await
    }

    async fn all<T: PartialEq + Send + Sync + 'static>(
        &self,
        cell: &OnceCell<Cache<T>>,
        operator: &Operator,
        parse: fn(&Value) -> T,
        waiter: &NamespacedName,
    ) -> Result<Vec<Arc<T>>, Error> {
        let start = || async {
            let decode = move |object: &Value| Some(parse(object));
            let cache = Cache::start(&self.client, &operator.resource, Filter::default(), decode);
            let _ = tokio::time::timeout(LISTING_PATIENCE, cache.health()).await;
            let waiters = self.waiters.clone();
            cache.on_change(move |_, old, new| {
                if old != new {
                    waiters.wake_all();
                }
            });
            cache
        };
        let cache = cell.get_or_init(start).await;
        self.wake_on_change(waiter);
        let health = tokio::time::timeout(LISTING_PATIENCE, cache.health()).await;
        match health.unwrap_or(Err(Error::Timeout(LISTING_PATIENCE))) {
            Ok(()) => Ok(cache.all()),
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

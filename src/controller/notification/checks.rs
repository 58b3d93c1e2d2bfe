//! An Alert and a Provider have no status, so an event says what is wrong with one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{Notifier, dispatcher};
use crate::api::{Alert, Kind, Object, Provider};
use crate::cluster::Error;
use crate::cluster::events::Event;
use crate::cluster::store::was_edited;
use crate::controller::metrics::Subject;
use crate::controller::runtime::{self, Next, Priority, Queue, Reconciler};
use crate::manifest::NamespacedName;
use crate::notification::{INVALID, Matcher, Settings};

const WORKERS: usize = 2;

/// The kind, and the object.
type Key = (&'static str, NamespacedName);

struct Checks {
    notifier: Arc<Notifier>,
    queue: Arc<Queue<Key>>,
    told: Mutex<HashMap<Key, String>>,
}

pub async fn run(notifier: &Arc<Notifier>) {
    let _ = tokio::join!(notifier.alerts.health(), notifier.providers.health());
    let queue = Arc::<Queue<Key>>::default();
    let (of_alerts, inbox) = (queue.clone(), notifier.context.events.inbox.clone());
    notifier.alerts.on_change(move |key, old, new| {
        inbox.has_alerts.fetch_or(new.is_some(), Relaxed);
        if was_edited(old, new) {
            of_alerts.wake(&(Alert::KIND, key.clone()), Priority::Routine);
        }
    });
    let (of_providers, weak) = (queue.clone(), Arc::downgrade(notifier));
    notifier.providers.on_change(move |key, _, _| {
        of_providers.wake(&(Provider::KIND, key.clone()), Priority::Routine);
        for alert in weak.upgrade().iter().flat_map(|it| it.alerts.within(&key.namespace)) {
            of_providers.wake(&(Alert::KIND, alert.meta.key()), Priority::Routine);
        }
    });
    let checks =
        Checks { notifier: notifier.clone(), queue: queue.clone(), told: Mutex::default() };
    runtime::run(Arc::new(checks), queue, WORKERS, notifier.context.metrics.clone()).await;
}

impl Reconciler for Checks {
    type Key = Key;

    fn subject((kind, key): &Key) -> Subject {
        Subject::new(kind, key)
    }

    fn is_mine(&self, (kind, key): &Key) -> bool {
        let Notifier { context, alerts, providers, .. } = &*self.notifier;
        if *kind == Alert::KIND {
            context.mine(alerts, key).is_some()
        } else {
            context.mine(providers, key).is_some()
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        let Notifier { context, alerts, providers, dispatchers, .. } = &*self.notifier;
        context.events.inbox.has_alerts.store(!alerts.all().is_empty(), Relaxed);
        match (key.0, alerts.get(&key.1), providers.get(&key.1)) {
            (Alert::KIND, Some(alert), _) => {
                self.tell(&key, &alert, self.fault_of_alert(&alert)).await
            }
            (Provider::KIND, _, Some(provider)) => {
                dispatchers.lock().get(&key.1).inspect(|(it, _)| drop(it.settings_of(&provider)));
                self.tell(&key, &provider, self.fault_of_provider(&key, &provider).await?).await;
            }
            (kind, ..) => {
                self.told.lock().remove(&key);
                if kind == Provider::KIND {
                    dispatchers.lock().remove(&key.1);
                }
            }
        }
        Ok(Next::default())
    }
}

impl Checks {
    fn fault_of_alert(&self, alert: &Arc<Object<Alert>>) -> Option<String> {
        let Notifier { context, providers, .. } = &*self.notifier;
        let matcher = Matcher::new(alert, context.options.no_cross_namespace_refs);
        matcher.map_or_else(Some, |it| it.fault(providers.get(&it.provider).is_some()))
    }

    async fn fault_of_provider(
        &self,
        key: &Key,
        provider: &Arc<Object<Provider>>,
    ) -> Result<Option<String>, Error> {
        let settings = match Settings::new(provider) {
            Ok(settings) => Arc::new(settings),
            Err(why) => return Ok(Some(why)),
        };
        let (queue, key) = (self.queue.clone(), key.clone());
        let waker = move || queue.wake(&key, Priority::Routine);
        Ok(dispatcher::target(&self.notifier.context, &settings, "checking", waker).await?.err())
    }

    async fn tell<K: Kind>(&self, key: &Key, object: &Arc<Object<K>>, fault: Option<String>) {
        let (context, is_left_to_flux) = (&self.notifier.context, self.notifier.is_left_to_flux());
        let Some(fault) = fault.filter(|_| self.is_mine(key) && !is_left_to_flux) else {
            return drop(self.told.lock().remove(key));
        };
        let earlier = self.told.lock().insert(key.clone(), fault.clone());
        if earlier.as_ref() != Some(&fault) {
            context.events.publish(object, Event::warning(INVALID, fault)).await;
        }
    }
}

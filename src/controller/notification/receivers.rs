//! Gives each Receiver its path. Any replica then answers there.

use std::sync::Arc;

use super::Notifier;
use crate::api::ConditionStatus::{False, True};
use crate::api::{Conditions, Object, Receiver};
use crate::cluster::events::Event;
use crate::cluster::store::{Store, was_edited};
use crate::cluster::{Error, Filter};
use crate::controller::metrics::Subject;
use crate::controller::runtime::{self, Next, Priority, Queue, Reconciler};
use crate::manifest::NamespacedName;
use crate::notification::INVALID;
use crate::notification::receiver::{Rules, path};

const WORKERS: usize = 2;

struct Receivers {
    notifier: Arc<Notifier>,
    store: Store<Receiver>,
    queue: Arc<Queue<NamespacedName>>,
}

pub async fn run(notifier: &Arc<Notifier>) {
    let (context, queue) = (&notifier.context, Arc::<Queue<NamespacedName>>::default());
    let store = Store::<Receiver>::start(&context.client, Filter::default());
    let woken = queue.clone();
    store.on_change(move |key, old, new| {
        if was_edited(old, new) {
            woken.wake(key, Priority::Urgent);
        }
    });
    let receivers = Arc::new(Receivers { notifier: notifier.clone(), store, queue: queue.clone() });
    let take_over = async {
        let mut flux = notifier.flux.subscribe();
        while flux.changed().await.is_ok() {
            receivers
                .store
                .all()
                .iter()
                .for_each(|it| queue.wake(&it.meta.key(), Priority::Routine));
        }
    };
    tokio::join!(
        runtime::run(receivers.clone(), queue.clone(), WORKERS, context.metrics.clone()),
        take_over
    );
}

impl Reconciler for Receivers {
    type Key = NamespacedName;

    fn subject(key: &NamespacedName) -> Subject {
        Subject::of::<Receiver>(key)
    }

    fn is_mine(&self, key: &NamespacedName) -> bool {
        self.notifier.context.mine(&self.store, key).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Result<Next, Error> {
        let Notifier { context, flux, .. } = &*self.notifier;
        let Some(receiver) = context.mine(&self.store, &key).filter(|_| !flux.is_active()) else {
            return Ok(Next::default());
        };
        // notification-controller gives it one.
        if receiver.meta.is_terminating() {
            return self.store.remove_finalizer(&receiver).await.map(|()| Next::default());
        }
        let (mut status, generation) = (receiver.status.clone(), receiver.meta.generation);
        status.observed_generation = generation;
        status.last_handled_reconcile_at =
            receiver.requested_at().or(status.last_handled_reconcile_at);
        let verdict = self.path(&receiver).await?;
        let (ready, reason, message) = match &verdict {
            Ok(path) => (True, "Succeeded", format!("Receiver initialized for path: {path}")),
            Err((reason, why)) => (False, *reason, why.clone()),
        };
        let is_news =
            status.conditions.get(Conditions::READY).is_none_or(|it| it.message != message);
        status.conditions.set(Conditions::READY, ready, reason, &message, generation);
        [Conditions::RECONCILING, Conditions::STALLED]
            .iter()
            .for_each(|it| status.conditions.remove(it));
        // The sender then hears that it is not ready, and not that it is unknown.
        status.webhook_path = verdict.ok().or(status.webhook_path);
        self.store.write_status(&receiver, &status).await?;
        if is_news && ready == False {
            context.events.publish(&receiver, Event::warning(reason, message)).await;
        }
        Ok(Next::default())
    }
}

impl Receivers {
    async fn path(
        &self,
        receiver: &Object<Receiver>,
    ) -> Result<Result<String, (&'static str, String)>, Error> {
        let spec = match receiver
            .spec
            .as_ref()
            .map_err(String::clone)
            .and_then(|spec| Rules::new(spec).map(|_| spec))
        {
            Ok(spec) => spec,
            Err(why) => return Ok(Err((INVALID, why))),
        };
        let (key, name) = (receiver.meta.key(), spec.secret_ref.as_ref().map_or("", |it| &it.name));
        let (place, queue, woken) =
            (NamespacedName::new(&key.namespace, name), self.queue.clone(), key.clone());
        let waker = Box::new(move || queue.wake(&woken, Priority::Urgent));
        let data = self.notifier.context.secrets.read(&place, &receiver.id(), waker, None).await?;
        let lacking =
            |why: &str| Err(("TokenNotFound", format!("spec.secretRef: Secret {place} {why}")));
        Ok(
            match data
                .as_ref()
                .map(|data| data.get("token").filter(|it| !it.trim_ascii().is_empty()))
            {
                Some(Some(token)) => Ok(path(token, &key)),
                Some(None) => lacking("has no key token: add it"),
                None => lacking("does not exist: create it"),
            },
        )
    }
}

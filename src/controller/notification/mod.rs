//! Sends the events that Alerts ask for, and says what is wrong with an Alert or a Provider.

mod checks;
mod dispatcher;
mod receivers;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use chrono::Utc;
use dispatcher::Dispatcher;
use parking_lot::Mutex;

use super::Context;
use super::metrics::Subject;
use crate::api::{Alert, Object, Provider};
use crate::cluster::lease::{NOTIFICATION_CONTROLLER, OtherController};
use crate::cluster::store::Store;
use crate::cluster::{Filter, Task};
use crate::manifest::NamespacedName;
use crate::notification::{Audience, Failures, Matcher, Message, Phase, Settings};

/// How often the failures that last are compared with their objects, which costs no request.
const LOOK: Duration = Duration::from_secs(3);
const REPEAT: Duration = Duration::from_secs(60);

struct Notifier {
    context: Arc<Context>,
    alerts: Store<Alert>,
    providers: Store<Provider>,
    flux: OtherController,
    /// By the Alert, as it was when it was compiled. `None` for one that is refused.
    matchers: Mutex<HashMap<NamespacedName, Compiled>>,
    /// By the Provider.
    dispatchers: Mutex<HashMap<NamespacedName, (Arc<Dispatcher>, Task)>>,
}

type Usable = (Arc<Dispatcher>, Arc<Settings>);
type Compiled = (Arc<Object<Alert>>, Option<Arc<Matcher>>);

/// Runs until it is dropped.
pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let client = &context.client;
    let (alerts, providers) =
        (Store::start(client, Filter::default()), Store::start(client, Filter::default()));
    // Flux runs one notification-controller for all its shards.
    let flux = OtherController::observe(client, NOTIFICATION_CONTROLLER.0).await;
    let (matchers, dispatchers) = Default::default();
    let notifier = Arc::new(Notifier { context, alerts, providers, flux, matchers, dispatchers });
    tokio::join!(
        notifier.route(),
        notifier.follow_flux(),
        checks::run(&notifier),
        receivers::run(&notifier)
    );
    Ok(())
}

impl Notifier {
    async fn follow_flux(&self) {
        let mut active = self.flux.subscribe();
        loop {
            let (inbox, is_active) = (&self.context.events.inbox, *active.borrow_and_update());
            if inbox.is_flux_active.swap(is_active, Relaxed) {
                *inbox.flux_left.lock() = Some(Instant::now());
            }
            if active.changed().await.is_err() {
                return;
            }
        }
    }

    async fn route(&self) {
        // The events of the first runs wait until it is known who wants them.
        let _ = tokio::join!(self.alerts.health(), self.providers.health());
        let earlier = Vec::from_iter(self.alerts.all().iter().map(|it| it.meta.uid.clone()));
        let (inbox, metrics) = (&self.context.events.inbox, &self.context.metrics);
        let (mut failures, mut looked, mut repeated) =
            (Failures::default(), Instant::now(), Instant::now());
        let new_audience = || Audience::new(earlier.iter().cloned());
        let mut audience = new_audience();
        loop {
            let events = match failures.is_empty() {
                true => inbox.take().await,
                false => tokio::time::timeout_at((looked + LOOK).into(), inbox.take())
                    .await
                    .unwrap_or_default(),
            };
            if let dropped @ 1.. = inbox.dropped.swap(0, Relaxed) {
                metrics.notified(
                    &Subject::of::<Provider>(&NamespacedName::new("", "")),
                    0,
                    dropped,
                );
            }
            let matchers = self.matchers();
            if matchers.is_empty() {
                (failures, audience) = (Failures::default(), new_audience());
                continue;
            }
            let mut messages =
                Vec::from_iter(events.into_iter().flat_map(|event| failures.take(event)));
            if looked.elapsed() >= LOOK {
                let health = std::cell::LazyCell::new(|| metrics.health());
                messages.extend(
                    failures.check(
                        |kind, key| health.get(&Subject::new(kind, key)).copied(),
                        Utc::now(),
                    ),
                );
                looked = Instant::now();
            }
            if repeated.elapsed() >= REPEAT {
                messages.extend(failures.lasting());
                repeated = Instant::now();
            }
            // What was begun here is still ended here.
            messages.retain(|it| it.phase == Phase::Ends || !self.is_left_to_flux());
            let usable =
                |it: &Arc<Matcher>| Some((it.provider.clone(), self.dispatcher(&it.provider)?));
            let providers = HashMap::<_, _>::from_iter(
                matchers.iter().filter(|_| !messages.is_empty()).filter_map(usable),
            );
            for message in &messages {
                let heard = matchers
                    .iter()
                    .map(|it| &**it)
                    .filter(|it| providers.contains_key(&it.provider));
                dispatch(audience.address(message, heard), &providers);
            }
        }
    }

    fn is_left_to_flux(&self) -> bool {
        self.flux.is_active() && self.context.options.events_addr.is_some()
    }

    fn matchers(&self) -> Vec<Arc<Matcher>> {
        let (mut known, is_confined) =
            (self.matchers.lock(), self.context.options.no_cross_namespace_refs);
        let compile = |alert: Arc<Object<Alert>>| {
            let earlier = known.remove(&alert.meta.key()).filter(|(of, _)| Arc::ptr_eq(of, &alert));
            (
                alert.meta.key(),
                earlier.unwrap_or_else(|| {
                    (alert.clone(), Matcher::new(&alert, is_confined).ok().map(Arc::new))
                }),
            )
        };
        *known = self.alerts.all().into_iter().map(compile).collect();
        known.values().filter_map(|(_, matcher)| matcher.clone()).collect()
    }

    /// `None` for a Provider that is absent, suspended or refused.
    fn dispatcher(&self, key: &NamespacedName) -> Option<Usable> {
        let provider = self.providers.get(key)?;
        let start = || Dispatcher::start(self.context.clone(), key);
        let dispatcher = self.dispatchers.lock().entry(key.clone()).or_insert_with(start).0.clone();
        dispatcher.settings_of(&provider).map(|settings| (dispatcher, settings))
    }
}

/// Two Alerts that would send one Provider the same send it once.
fn dispatch(addressed: Vec<(&Matcher, Message)>, providers: &HashMap<NamespacedName, Usable>) {
    let mut sent = Vec::new();
    for (Matcher { provider, .. }, message) in addressed {
        let what = (provider, message.phase, message.metadata());
        let Some((dispatcher, settings)) = providers.get(provider) else { continue };
        // The name of a commit status may be made of the Alert's.
        if settings.spec.commit_status_expr.is_some() || !sent.contains(&what) {
            sent.push(what);
            dispatcher.push(message, settings);
        }
    }
}

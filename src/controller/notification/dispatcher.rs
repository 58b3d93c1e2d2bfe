//! Sends the messages of one Provider, in order, so that it delays no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::api::{Object, Provider};
use crate::cluster::events::Event;
use crate::cluster::{Backoff, Error, Task};
use crate::controller::Context;
use crate::controller::metrics::Subject;
use crate::manifest::{NamespacedName, ObjectId};
use crate::notification::{Message, Outbox, Phase, Refusal, Sender, Settings, Target};

const RETRY: Backoff =
    Backoff::Doubling { first: Duration::from_millis(500), longest: Duration::from_secs(60) };
/// A message gets no further try after this long, so that the queue drains.
const PATIENCE: TimeDelta = TimeDelta::minutes(15);
/// The same complaint is an event once in this time.
const COMPLAINS_AFTER: Duration = Duration::from_secs(300);

pub struct Dispatcher {
    context: Arc<Context>,
    subject: Subject,
    outbox: Mutex<Outbox>,
    arrived: Notify,
    /// Those of the Provider as it was last seen, unless it is suspended or refused.
    settings: Mutex<Option<Checked>>,
}

type Checked = (Arc<Object<Provider>>, Option<Arc<Settings>>);

/// `waker` is called when one of its Secrets changes.
pub async fn target(
    context: &Context,
    settings: &Arc<Settings>,
    reader: &str,
    waker: impl Fn() + Clone + Send + Sync + 'static,
) -> Result<Result<Target, String>, Error> {
    let reader = &ObjectId { group: reader.into(), ..settings.provider.id() };
    let read = |place: NamespacedName| {
        let waker = Box::new(waker.clone());
        async move { context.secrets.read(&place, reader, waker, None).await }.boxed()
    };
    Target::read(settings, &read).await
}

impl Dispatcher {
    pub fn start(context: Arc<Context>, key: &NamespacedName) -> (Arc<Self>, Task) {
        let (outbox, arrived, settings) = Default::default();
        let this = Arc::new(Self {
            context,
            subject: Subject::of::<Provider>(key),
            outbox,
            arrived,
            settings,
        });
        (this.clone(), Task::spawn(async move { this.run().await }))
    }

    pub fn settings_of(&self, provider: &Arc<Object<Provider>>) -> Option<Arc<Settings>> {
        let mut known = self.settings.lock();
        let earlier = known.take().filter(|(of, _)| Arc::ptr_eq(of, provider));
        let check = || {
            (
                provider.clone(),
                Settings::new(provider).ok().filter(|it| !it.spec.suspend).map(Arc::new),
            )
        };
        known.insert(earlier.unwrap_or_else(check)).1.clone()
    }

    fn settings(&self) -> Option<Arc<Settings>> {
        self.settings.lock().as_ref()?.1.clone()
    }

    pub fn push(&self, message: Message, settings: &Settings) {
        if (settings.format.takes)(&message) {
            let mut outbox = self.outbox.lock();
            outbox.push(message, settings.format, Instant::now());
            self.context.metrics.notified(&self.subject, 0, std::mem::take(&mut outbox.dropped));
            self.arrived.notify_one();
        }
    }

    async fn run(&self) {
        let (mut sender, mut complaint) = (Sender::default(), None);
        loop {
            let most = self.settings().map_or(usize::MAX, |it| it.format.batch);
            let (messages, due) = {
                let mut outbox = self.outbox.lock();
                (outbox.pop(most, Instant::now()), outbox.due())
            };
            match due {
                _ if !messages.is_empty() => {
                    let (count, is_sent) = (
                        messages.len() as u64,
                        self.deliver(&messages, &mut sender, &mut complaint).await,
                    );
                    let (sent, dropped) = if is_sent { (count, 0) } else { (0, count) };
                    self.context.metrics.notified(&self.subject, sent, dropped);
                }
                Some(due) => {
                    drop(tokio::time::timeout_at(due.into(), self.arrived.notified()).await)
                }
                None => self.arrived.notified().await,
            }
        }
    }

    /// Tells whether they were sent. Each try takes the Provider and its Secrets as they are by then.
    async fn deliver(
        &self,
        messages: &[Message],
        sender: &mut Sender,
        complaint: &mut Option<(String, Instant)>,
    ) -> bool {
        let (Some(last), mut retries) = (messages.last(), 0) else { return true };
        // Some have the time at which their failure began.
        let since = if matches!(last.phase, Phase::Ends | Phase::Lasts) {
            Utc::now()
        } else {
            last.recorded.time
        };
        while let Some(settings) = self.settings() {
            let sent = match target(&self.context, &settings, "sending", || ()).await {
                Ok(Ok(mut target)) => sender.send(&mut target, messages).await,
                // Its Secret may be in the same commit.
                Ok(Err(why)) => Err(Refusal::passing(why)),
                Err(error) => Err(Refusal::passing(format!("its Secret cannot be read: {error}"))),
            };
            let Err(Refusal { why, retry, .. }) = sent else { return true };
            let retry = retry.filter(|_| Utc::now() - since < PATIENCE);
            let outcome = if retry.is_some() { "is tried again" } else { "is dropped" };
            let text = format!("a message did not reach {}, and {outcome}: {why}", self.subject);
            let is_new = complaint
                .as_ref()
                .is_none_or(|(earlier, at)| *earlier != text || at.elapsed() > COMPLAINS_AFTER);
            if let Some(alert) = last.alert.as_ref().filter(|_| is_new) {
                *complaint = Some((text.clone(), Instant::now()));
                self.context
                    .events
                    .publish(alert, Event::warning("NotificationDispatchFailed", text))
                    .await;
            }
            let Some(asked) = retry else { break };
            tokio::time::sleep(RETRY.delay(retries).max(asked)).await;
            retries += 1;
        }
        false
    }
}

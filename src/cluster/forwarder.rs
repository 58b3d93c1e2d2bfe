//! Posts events to Flux's notification-controller, in order: a failure that is sent again must not
//! overtake its recovery, which would leave a commit red.
//!
//! An event that it does not take goes to holdfast's own Alerts, and no event goes to both.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use tokio::sync::mpsc;

use super::events::Recorded;
use super::{Backoff, Inbox, Task};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// An event that has waited this long gets no further try, so that the queue drains.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_WAITING: usize = 4096;
const RETRY: Backoff =
    Backoff::Doubling { first: Duration::from_millis(200), longest: Duration::from_secs(10) };

/// A slow receiver slows no reconcile.
pub struct Forwarder {
    /// With whether the event is one to post.
    queue: mpsc::Sender<(Recorded, Instant, bool)>,
    _task: Task,
}

impl Forwarder {
    pub fn start(url: url::Url, inbox: Arc<Inbox>) -> Result<Self, reqwest::Error> {
        let http = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        let (queue, mut waiting) = mpsc::channel::<(Recorded, _, _)>(MOST_WAITING);
        let task = Task::spawn(async move {
            let mut was_taken = false;
            while let Some((event, since, is_posted)) = waiting.recv().await {
                if is_posted {
                    let answer = post(&http, &url, &event, since, &inbox).await;
                    // That is how notification-controller answers, whether or not it has a Lease.
                    was_taken =
                        matches!(answer, Ok(StatusCode::ACCEPTED | StatusCode::TOO_MANY_REQUESTS));
                    if let Err(error) = answer {
                        tracing::warn!(error = %error.without_url(), "an event did not reach --events-addr");
                    }
                }
                if !was_taken && !inbox.is_flux_active.load(Relaxed) {
                    inbox.push(event);
                }
            }
        });
        Ok(Self { queue, _task: task })
    }

    pub fn send(&self, event: Recorded, is_posted: bool) {
        if self.queue.try_send((event, Instant::now(), is_posted)).is_err() {
            tracing::warn!("an event was dropped, since {MOST_WAITING} wait for --events-addr");
        }
    }
}

async fn post(
    http: &reqwest::Client,
    url: &url::Url,
    event: &Recorded,
    since: Instant,
    inbox: &Inbox,
) -> reqwest::Result<StatusCode> {
    let mut retries = 0;
    loop {
        let answer = http.post(url.clone()).json(&event.as_json()).send().await;
        let error = match answer.and_then(|it| it.error_for_status()) {
            Ok(answer) => return Ok(answer.status()),
            // That is its answer to an event that it has had already.
            Err(error) if let Some(status @ StatusCode::TOO_MANY_REQUESTS) = error.status() => {
                return Ok(status);
            }
            Err(error) => error,
        };
        let is_ours_to_send = inbox.has_alerts.load(Relaxed)
            && !inbox.is_flux_active.load(Relaxed)
            && inbox.flux_left.lock().is_none_or(|at| at.elapsed() > PATIENCE);
        if error.status().is_some_and(|it| it.is_client_error())
            || since.elapsed() > PATIENCE
            || is_ours_to_send
        {
            return Err(error);
        }
        tokio::time::sleep(RETRY.delay(retries)).await;
        retries += 1;
    }
}

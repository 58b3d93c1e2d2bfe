//! Posts events to Flux's notification-controller, in order: a failure that is sent again must not
//! overtake its recovery, which would leave a commit red.

use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::mpsc;

use super::{Backoff, Task};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// An event that has waited this long gets no further try, so that the queue drains.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_WAITING: usize = 4096;
const RETRY: Backoff =
    Backoff::Doubling { first: Duration::from_millis(200), longest: Duration::from_secs(10) };

/// A slow receiver slows no reconcile.
pub struct Forwarder {
    queue: mpsc::Sender<(Instant, String)>,
    _task: Task,
}

impl Forwarder {
    pub fn start(url: url::Url) -> Result<Self, reqwest::Error> {
        let http = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        let (queue, mut waiting) = mpsc::channel(MOST_WAITING);
        let task = Task::spawn(async move {
            while let Some((since, event)) = waiting.recv().await {
                if let Err(error) = post(&http, &url, event, since).await {
                    tracing::warn!(error = %error.without_url(), "an event did not reach --events-addr");
                }
            }
        });
        Ok(Self { queue, _task: task })
    }

    pub fn send(&self, event: Value) {
        if self.queue.try_send((Instant::now(), event.to_string())).is_err() {
            tracing::warn!("an event was dropped, since {MOST_WAITING} wait for --events-addr");
        }
    }
}

async fn post(
    http: &reqwest::Client,
    url: &url::Url,
    event: String,
    since: Instant,
) -> reqwest::Result<()> {
    let mut retries = 0;
    loop {
        let request = http.post(url.clone()).header("content-type", "application/json");
        let error =
            match request.body(event.clone()).send().await.and_then(|it| it.error_for_status()) {
                // That is its answer to an event that it has had already.
                Err(error) if error.status() != Some(reqwest::StatusCode::TOO_MANY_REQUESTS) => {
                    error
                }
                _ => return Ok(()),
            };
        if error.status().is_some_and(|it| it.is_client_error()) || since.elapsed() > PATIENCE {
            return Err(error);
        }
        tokio::time::sleep(RETRY.delay(retries)).await;
        retries += 1;
    }
}

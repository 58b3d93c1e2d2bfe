//! List, then watch, for as long as anyone cares.

use std::io::BufRead;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Backoff, Client, Error, Filter, Refusal, Resource};
use crate::manifest::Meta;

/// The server ends each watch after this long, so a longer one is a dead connection.
const WATCH_LENGTH: Duration = Duration::from_secs(240);
const GRACE: Duration = Duration::from_secs(20);
const EVENT_LIMIT: usize = 32 << 20;
/// A longer event is offered before it is parsed: it may only repeat a write of our own.
const LONG_EVENT: usize = 16 << 10;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const OUTAGE_RETRY: Duration = Duration::from_secs(5);
const REFUSAL_RETRY: Duration = Duration::from_secs(60);

pub enum WatchEvent {
    /// A listing begins. What it does not mention before `Synced` is gone.
    Listing,
    Seen(Value),
    Deleted(Value),
    /// The listing, made at this resourceVersion, is complete.
    Synced(String),
    /// Nothing is known until the next `Synced`.
    Broken(Error),
}

/// A background task that ends when this is dropped.
pub struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Takes the events of a watch, and must not block.
pub trait Sink: Send + 'static {
    fn take(&mut self, event: WatchEvent);

    /// Counts this version of an object as seen if it has it already, and tells whether it did.
    fn take_if_known(&mut self, _: &Meta) -> bool {
        false
    }
}

impl<F: FnMut(WatchEvent) + Send + 'static> Sink for F {
    fn take(&mut self, event: WatchEvent) {
        self(event);
    }
}

/// Feeds `sink`, and recovers from every failure by listing again.
#[must_use = "the watch ends when its task is dropped"]
pub fn watch(client: &Client, resource: &Resource, filter: Filter, sink: impl Sink) -> Task {
    let watcher = Watcher {
        client: client.clone(),
        resource: resource.clone(),
        filter,
        sink: Box::new(sink),
    };
    Task::spawn(watcher.run())
}

struct Watcher {
    client: Client,
    resource: Resource,
    filter: Filter,
    sink: Box<dyn Sink>,
}

#[derive(Deserialize)]
struct Line<T> {
    #[serde(rename = "type")]
    kind: String,
    object: T,
}

#[derive(Deserialize)]
struct Head {
    metadata: Meta,
}

impl Watcher {
    async fn run(mut self) {
        let mut retries = 0;
        loop {
            let began = Instant::now();
            let Err(error) = self.follow().await;
            if began.elapsed() > REFUSAL_RETRY {
                retries = 0;
            }
            tracing::debug!(kind = %self.resource.kind, %error, "watch interrupted");
            let longest = if error.is_transient() { OUTAGE_RETRY } else { REFUSAL_RETRY };
            let is_unserved = error.is_not_found();
            // An expired watch is routine, and the next listing fixes it.
            if error.code() != Some(410) {
                self.sink.take(WatchEvent::Broken(error));
            }
            if is_unserved && self.await_definition().await {
                retries = 0;
                continue;
            }
            sleep(Backoff::Doubling { first: FIRST_RETRY, longest }.delay(retries)).await;
            retries = retries.saturating_add(1);
        }
    }

    /// Waits for the kind's CRD, so that an absent kind is not polled and is seen when it comes.
    /// False where there was nothing to wait for, or the CRD cannot be watched.
    async fn await_definition(&mut self) -> bool {
        let (news, mut established) = tokio::sync::watch::channel(false);
        let sink = move |event| {
            if let WatchEvent::Seen(crd) = event {
                news.send_replace(is_established(&crd));
            }
        };
        let mut crds = Watcher {
            client: self.client.clone(),
            resource: Resource::CRD,
            filter: Filter::named(&self.resource.crd_name()),
            sink: Box::new(sink),
        };
        let listed = crds.list().await.ok();
        let Some(version) = listed.filter(|_| !*established.borrow()) else { return false };
        tokio::select! {
            _ = crds.follow_from(version) => false,
            seen = established.wait_for(|established| *established) => seen.is_ok(),
        }
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, Error> {
        let version = self.list().await?;
        self.follow_from(version).await
    }

    async fn follow_from(
        &mut self,
        mut version: String,
    ) -> Result<std::convert::Infallible, Error> {
        loop {
            let earliest_next = Instant::now() + FIRST_RETRY;
            self.stream(&mut version).await?;
            tokio::time::sleep_until(earliest_next).await;
        }
    }

    async fn list(&mut self) -> Result<String, Error> {
        self.sink.take(WatchEvent::Listing);
        let mut next = String::new();
        loop {
            // Parsed one at a time: a page of values takes ten times the memory of its text.
            let page =
                self.client.page::<Box<RawValue>>(&self.resource, &self.filter, &next).await?;
            for item in page.items.into_iter().flatten() {
                self.sink.take(WatchEvent::Seen(serde_json::from_str(item.get())?));
            }
            next = page.metadata.r#continue;
            if next.is_empty() {
                self.sink.take(WatchEvent::Synced(page.metadata.resource_version.clone()));
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Follows one watch request to its end, and advances `version`.
    async fn stream(&mut self, version: &mut String) -> Result<(), Error> {
        let call = self.filter.watch(&self.resource)?.query("resourceVersion", version);
        let call = call
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &WATCH_LENGTH.as_secs().to_string());
        let deadline = Instant::now() + WATCH_LENGTH + GRACE;
        let response =
            timeout(GRACE, self.client.open(&call)).await.map_err(|_| Error::Timeout(GRACE))??;
        let (mut body, mut pending) = (response.into_body(), Vec::new());
        while let Some(frame) =
            timeout_at(deadline, body.frame()).await.map_err(|_| Error::Timeout(WATCH_LENGTH))?
        {
            let frame = frame.map_err(|error| Error::unreachable(&error))?;
            let mut rest = frame.data_ref().map_or(&[][..], |data| data);
            while rest.read_until(b'\n', &mut pending).is_ok() && pending.ends_with(b"\n") {
                self.deliver(&std::mem::take(&mut pending), version)?;
            }
            if pending.len() > EVENT_LIMIT {
                return Err(Error::Unreadable("a watch event is larger than 32 MiB".into()));
            }
        }
        Ok(())
    }

    fn deliver(&mut self, line: &[u8], version: &mut String) -> Result<(), Error> {
        if line.len() > LONG_EVENT
            && let Ok(Line::<Head> { kind, object }) = serde_json::from_slice(line)
            && kind == "MODIFIED"
            && self.sink.take_if_known(&object.metadata)
        {
            *version = object.metadata.resource_version.into();
            return Ok(());
        }
        let Ok(Line::<Value> { kind, object }) = serde_json::from_slice(line) else {
            tracing::warn!(kind = %self.resource.kind, "skipped a watch event that cannot be read");
            return Ok(());
        };
        if kind == "ERROR" {
            return Err(Error::Refused(Refusal::deserialize(object)?));
        }
        if let Some(seen) = object["metadata"]["resourceVersion"].as_str() {
            seen.clone_into(version);
        }
        match kind.as_str() {
            "ADDED" | "MODIFIED" => self.sink.take(WatchEvent::Seen(object)),
            "DELETED" => self.sink.take(WatchEvent::Deleted(object)),
            _ => {}
        }
        Ok(())
    }
}

pub fn is_established(crd: &Value) -> bool {
    let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|one| one["type"] == "Established" && one["status"] == "True")
}

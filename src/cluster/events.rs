//! Events, for `kubectl describe`, `flux events` and Flux's notification-controller.

use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::{Client, Mode, Resource};
use crate::api::{Kind, Object, shorten};

const EVENT: Resource = Resource::namespaced("", "v1", "Event", "events");
const MESSAGE_LIMIT: usize = 8000;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
    pub revision: Option<String>,
}

/// Logs an event and publishes it. One that cannot be delivered fails nothing.
pub struct Recorder {
    client: Client,
    receiver: Option<(reqwest::Client, url::Url)>,
}

impl Recorder {
    /// `receiver` is the address of a notification-controller.
    pub fn new(client: Client, receiver: Option<url::Url>) -> Result<Self, reqwest::Error> {
        let connect =
            |url| Ok((reqwest::Client::builder().timeout(DELIVERY_TIMEOUT).build()?, url));
        Ok(Self { client, receiver: receiver.map(connect).transpose()? })
    }

    pub async fn publish<K: Kind>(&self, object: &Object<K>, event: Event) {
        let involved = json!({
            "apiVersion": K::api_version(), "kind": K::KIND, "namespace": object.meta.namespace,
            "name": object.meta.name, "uid": object.meta.uid, "resourceVersion": object.meta.resource_version,
        });
        let (id, reason, message) =
            (object.id(), event.reason, shorten(&event.message, MESSAGE_LIMIT));
        // Log collectors take each line for an entry.
        let line = message.replace(['\n', '\r'], "; ");
        match event.severity {
            Severity::Normal => {
                tracing::info!(object = %id, reason, revision = event.revision, "{line}")
            }
            Severity::Warning => {
                tracing::warn!(object = %id, reason, revision = event.revision, "{line}")
            }
        }
        // notification-controller passes on the annotations of these two groups.
        let mut metadata = object.meta.annotations.clone();
        metadata.retain(|key, _| key.starts_with("event.toolkit.fluxcd.io/"));
        metadata.extend(
            event.revision.clone().map(|revision| (format!("{}/revision", K::GROUP), revision)),
        );
        self.deliver(&id.namespace, involved, json!(metadata), Event { message, ..event }).await;
    }

    async fn deliver(&self, namespace: &str, involved: Value, metadata: Value, event: Event) {
        let now = Utc::now();
        let time = now.to_rfc3339_opts(SecondsFormat::Secs, true);
        let warning = event.severity == Severity::Warning;
        if let Some((http, url)) = &self.receiver {
            let post = http.post(url.clone()).json(&json!({
                "involvedObject": involved, "severity": if warning { "error" } else { "info" }, "timestamp": time,
                "reason": event.reason, "message": event.message, "metadata": metadata, "reportingController": "holdfast",
            }));
            // A slow receiver must not slow a reconcile.
            tokio::spawn(async move {
                if let Err(error) = post.send().await.and_then(reqwest::Response::error_for_status)
                {
                    tracing::warn!(error = %error.without_url(), "an event did not reach --events-addr");
                }
            });
        }
        let subject: String =
            involved["name"].as_str().unwrap_or_default().chars().take(200).collect();
        let name = format!(
            "{}.{:x}",
            subject.trim_end_matches(['.', '-']),
            now.timestamp_nanos_opt().unwrap_or_default()
        );
        let body = json!({
            "metadata": {"name": name, "annotations": metadata}, "involvedObject": involved,
            "type": if warning { "Warning" } else { "Normal" }, "reason": event.reason, "message": event.message,
            "source": {"component": "holdfast"}, "reportingComponent": "holdfast",
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
        });
        if let Err(error) = self.client.create(&EVENT, namespace, &body, Mode::Write).await {
            tracing::debug!(%error, "an event was not recorded");
        }
    }
}

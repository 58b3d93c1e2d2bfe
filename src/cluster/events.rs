//! Events, for `kubectl describe`, `flux events` and Flux's notification-controller.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::forwarder::Forwarder;
use super::{Client, Mode, Resource};
use crate::api::{Kind, Object, shorten};

const EVENT: Resource = Resource::namespaced("", "v1", "Event", "events");
const MESSAGE_LIMIT: usize = 8000;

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
    receiver: Option<Forwarder>,
}

impl Recorder {
    /// `receiver` is the address of a notification-controller.
    pub fn new(client: Client, receiver: Option<url::Url>) -> Result<Self, reqwest::Error> {
        Ok(Self { client, receiver: receiver.map(Forwarder::start).transpose()? })
    }

    pub async fn publish<K: Kind>(&self, object: &Object<K>, event: Event) {
        self.publish_with(object, event, &[]).await;
    }

    /// `extra` goes into the metadata, under the object's API group.
    pub async fn publish_with<K: Kind>(
        &self,
        object: &Object<K>,
        event: Event,
        extra: &[(&str, &str)],
    ) {
        let event = Event { message: shorten(&event.message, MESSAGE_LIMIT), ..event };
        let (id, reason) = (object.id(), event.reason);
        // Log collectors take each line for an entry.
        let line = event.message.replace(['\n', '\r'], "; ");
        match event.severity {
            Severity::Normal => {
                tracing::info!(object = %id, reason, revision = event.revision, "{line}")
            }
            Severity::Warning => {
                tracing::warn!(object = %id, reason, revision = event.revision, "{line}")
            }
        }
        self.forward(object, &event, extra);
        let body = as_object(object, &event, extra);
        if let Err(error) = self.client.create(&EVENT, &id.namespace, &body, Mode::Write).await {
            tracing::debug!(%error, "an event was not recorded");
        }
    }

    /// To notification-controller alone, which costs the API server nothing.
    pub fn forward<K: Kind>(&self, object: &Object<K>, event: &Event, extra: &[(&str, &str)]) {
        let Some(receiver) = &self.receiver else { return };
        let severity = if event.severity == Severity::Warning { "error" } else { "info" };
        receiver.send(json!({
            "involvedObject": involved(object), "severity": severity, "timestamp": timestamp(),
            "reason": event.reason, "message": shorten(&event.message, MESSAGE_LIMIT),
            "metadata": metadata(object, event, extra), "reportingController": "holdfast",
        }));
    }
}

fn as_object<K: Kind>(object: &Object<K>, event: &Event, extra: &[(&str, &str)]) -> Value {
    let subject: String = object.meta.name.chars().take(200).collect();
    let nanos = Utc::now().timestamp_nanos_opt().unwrap_or_default();
    let (name, time) = (format!("{}.{nanos:x}", subject.trim_end_matches(['.', '-'])), timestamp());
    json!({
        "metadata": {"name": name, "annotations": metadata(object, event, extra)},
        "involvedObject": involved(object),
        "type": if event.severity == Severity::Warning { "Warning" } else { "Normal" },
        "reason": event.reason, "message": event.message,
        "source": {"component": "holdfast"}, "reportingComponent": "holdfast",
        "firstTimestamp": time, "lastTimestamp": time, "count": 1,
    })
}

fn involved<K: Kind>(Object { meta, .. }: &Object<K>) -> Value {
    json!({
        "apiVersion": K::api_version(), "kind": K::KIND, "namespace": meta.namespace,
        "name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version,
    })
}

/// notification-controller passes on the keys of the object's group, and of its own.
fn metadata<K: Kind>(object: &Object<K>, event: &Event, extra: &[(&str, &str)]) -> Value {
    let mut metadata = object.meta.annotations.clone();
    metadata.retain(|key, _| key.starts_with("event.toolkit.fluxcd.io/"));
    let revision = event.revision.as_deref().map(|revision| ("revision", revision));
    let own = extra.iter().copied().chain(revision);
    metadata.extend(own.map(|(key, value)| (format!("{}/{key}", K::GROUP), value.into())));
    json!(metadata)
}

fn timestamp() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

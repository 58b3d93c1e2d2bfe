//! Events, for `kubectl describe`, `flux events` and Flux's notification-controller.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::forwarder::Forwarder;
use super::{Client, CustomResource, Error, Mode, Resource};
use crate::api::shorten;
use crate::changeset::Pause;
use crate::health::cause::Reason;
use crate::manifest::{Meta, text};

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

impl Event {
    /// For a pause that begins, or without one for a pause that `resumer` ends.
    pub fn of_pause(pause: Option<&Pause>, resumer: Option<&str>) -> Self {
        let (reason, message) = match (pause, resumer) {
            (Some(pause), _) => ("Paused", pause.to_string()),
            (None, Some(user)) => ("Resumed", format!("resumed (by {user})")),
            (None, None) => ("Resumed", "resumed".into()),
        };
        Self {
            severity: Severity::Normal,
            reason,
            message: shorten(&message, MESSAGE_LIMIT),
            revision: None,
        }
    }

    /// What a sound rollout meets too pages nobody.
    pub fn of_cause((reason, message): &(Reason, String), revision: Option<String>) -> Self {
        let severity = if reason.is_routine() { Severity::Normal } else { Severity::Warning };
        Self { severity, reason: reason.name(), message: message.clone(), revision }
    }
}

/// What an event can be about.
pub trait Involved: Sync {
    fn parts(&self) -> (&Meta, Resource);
}

impl<T: CustomResource> Involved for T {
    fn parts(&self) -> (&Meta, Resource) {
        (self.meta(), self.resource())
    }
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

    pub async fn publish(&self, object: &impl Involved, event: Event) {
        self.publish_with(object, event, &[]).await;
    }

    /// `extra` goes into the metadata, under the object's API group.
    pub async fn publish_with(&self, object: &impl Involved, event: Event, extra: &[(&str, &str)]) {
        let event = Event { message: shorten(&event.message, MESSAGE_LIMIT), ..event };
        let (meta, resource) = object.parts();
        let (id, reason) = (resource.named(&meta.key()).id(), event.reason);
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
        if let Err(error) =
            create(&self.client, involved(object), &event, metadata(object, &event, extra)).await
        {
            tracing::debug!(%error, "an event was not recorded");
        }
    }

    /// To notification-controller alone, which costs the API server nothing.
    pub fn forward(&self, object: &impl Involved, event: &Event, extra: &[(&str, &str)]) {
        let Some(receiver) = &self.receiver else { return };
        let severity = if event.severity == Severity::Warning { "error" } else { "info" };
        receiver.send(json!({
            "involvedObject": involved(object), "severity": severity, "timestamp": timestamp(),
            "reason": event.reason, "message": shorten(&event.message, MESSAGE_LIMIT),
            "metadata": metadata(object, event, extra), "reportingController": "holdfast",
        }));
    }
}

/// For a command, which has no receiver. `object` is as the server gave it.
pub async fn record(client: &Client, object: &Value, event: &Event) -> Result<(), Error> {
    let meta = &object["metadata"];
    let involved = json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"], "namespace": meta["namespace"],
        "name": meta["name"], "uid": meta["uid"], "resourceVersion": meta["resourceVersion"],
    });
    create(client, involved, event, Value::Null).await
}

async fn create(
    client: &Client,
    involved: Value,
    event: &Event,
    annotations: Value,
) -> Result<(), Error> {
    // The name of an RBAC object may be anything.
    let letter = |it: char| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' };
    let subject: String = text(&involved["name"]).chars().take(200).map(letter).collect();
    let nanos = Utc::now().timestamp_nanos_opt().unwrap_or_default();
    let (name, time) = (format!("{}.{nanos:x}", subject.trim_matches('-')), timestamp());
    let body = json!({
        "metadata": {"name": name, "annotations": annotations},
        "involvedObject": involved,
        "type": if event.severity == Severity::Warning { "Warning" } else { "Normal" },
        "reason": event.reason, "message": event.message,
        "source": {"component": "holdfast"}, "reportingComponent": "holdfast",
        "firstTimestamp": time, "lastTimestamp": time, "count": 1,
    });
    let namespace = involved["namespace"].as_str().unwrap_or("default");
    client.create(&Resource::EVENT, namespace, &body, Mode::Write).await.map(drop)
}

fn involved(object: &impl Involved) -> Value {
    let (meta, resource) = object.parts();
    json!({
        "apiVersion": resource.api_version(), "kind": resource.kind, "namespace": meta.namespace,
        "name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version,
    })
}

/// notification-controller passes on the keys of the object's group, and of its own.
fn metadata(object: &impl Involved, event: &Event, extra: &[(&str, &str)]) -> Value {
    let (meta, resource) = object.parts();
    let mut metadata = meta.annotations.clone();
    metadata.retain(|key, _| key.starts_with("event.toolkit.fluxcd.io/"));
    let revision = event.revision.as_deref().map(|revision| ("revision", revision));
    let own = extra.iter().copied().chain(revision);
    metadata.extend(own.map(|(key, value)| (format!("{}/{key}", resource.group), value.into())));
    json!(metadata)
}

fn timestamp() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

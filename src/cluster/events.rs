//! Events, for `kubectl describe`, `flux events`, Alerts and Flux's notification-controller.

use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::forwarder::Forwarder;
use super::{Client, CustomResource, Error, Inbox, Mode, Resource};
use crate::api::{Commit, alert, shorten};
use crate::changeset::Pause;
use crate::health::cause::Reason;
use crate::manifest::{Meta, text};

/// Of the annotations that become the metadata of an object's events.
pub const METADATA_PREFIX: &str = "event.toolkit.fluxcd.io/";
const MESSAGE_LIMIT: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Normal,
    Warning,
}

impl Severity {
    pub fn in_flux(self) -> &'static str {
        if self == Self::Warning { "error" } else { "info" }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
    pub revision: Option<String>,
}

impl Event {
    pub fn warning(reason: &'static str, message: String) -> Self {
        Self { severity: Severity::Warning, reason, message, revision: None }
    }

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

/// What an event says beyond its message.
#[derive(Clone, Default)]
pub struct Details {
    /// It goes under the object's API group.
    pub metadata: Vec<(&'static str, String)>,
    pub commit: Option<Commit>,
    /// What the run wrote, a line each.
    pub changes: String,
}

/// An event on its way to Alerts.
#[derive(Clone)]
pub struct Recorded {
    pub resource: Resource,
    pub meta: Meta,
    pub event: Event,
    pub details: Details,
    pub time: DateTime<Utc>,
    /// It tells of a failure that an earlier event has told of, perhaps before a restart.
    pub is_repeat: bool,
}

impl Recorded {
    pub fn new(object: &impl Involved, event: &Event, details: &Details) -> Self {
        let (meta, resource) = object.parts();
        let mut meta = meta.clone();
        meta.annotations.retain(|key, _| key.starts_with(METADATA_PREFIX));
        let event = Event { message: shorten(&event.message, MESSAGE_LIMIT), ..event.clone() };
        Self { resource, meta, event, details: details.clone(), time: Utc::now(), is_repeat: false }
    }

    pub fn involved(&self) -> Value {
        let Self { meta, resource, .. } = self;
        json!({
            "apiVersion": resource.api_version(), "kind": resource.kind, "namespace": meta.namespace,
            "name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version,
        })
    }

    /// The metadata that the controller gives, with no prefix.
    pub fn own_metadata(&self) -> impl Iterator<Item = (&str, &str)> {
        let given = self.details.metadata.iter().map(|(key, value)| (*key, value.as_str()));
        given.chain(self.event.revision.as_deref().map(|revision| ("revision", revision)))
    }

    /// notification-controller passes on the keys of the object's group, and of its own.
    fn metadata(&self) -> Value {
        let mut metadata = self.meta.annotations.clone();
        let own = self.own_metadata();
        metadata.extend(
            own.map(|(key, value)| (format!("{}/{key}", self.resource.group), value.into())),
        );
        json!(metadata)
    }

    /// As notification-controller takes it.
    pub(super) fn as_json(&self) -> Value {
        let Event { severity, reason, message, .. } = &self.event;
        json!({
            "involvedObject": self.involved(), "severity": severity.in_flux(), "timestamp": timestamp(self.time),
            "reason": reason, "message": message, "metadata": self.metadata(), "reportingController": "holdfast",
        })
    }
}

/// Logs an event and publishes it. One that cannot be delivered fails nothing.
pub struct Recorder {
    client: Client,
    forwarder: Option<Forwarder>,
    pub inbox: Arc<Inbox>,
}

impl Recorder {
    /// `receiver` is the address of a notification-controller.
    pub fn new(client: Client, receiver: Option<url::Url>) -> Result<Self, reqwest::Error> {
        let inbox = Arc::<Inbox>::default();
        let forwarder = receiver.map(|url| Forwarder::start(url, inbox.clone())).transpose()?;
        Ok(Self { client, forwarder, inbox })
    }

    pub async fn publish(&self, object: &impl Involved, event: Event) {
        self.publish_with(object, event, &Details::default()).await;
    }

    pub async fn publish_with(&self, object: &impl Involved, event: Event, details: &Details) {
        let recorded = Recorded::new(object, &event, details);
        let Recorded { resource, meta, event, .. } = &recorded;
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
        // An event about a notification must cause none.
        if resource.group != alert::GROUP {
            self.pass_on(recorded.clone(), true);
        }
        if let Err(error) =
            create(&self.client, recorded.involved(), event, recorded.metadata()).await
        {
            tracing::debug!(%error, "an event was not recorded");
        }
    }

    /// To Alerts alone, which costs the API server nothing.
    pub fn forward(&self, object: &impl Involved, event: &Event, details: &Details) {
        self.pass_on(Recorded::new(object, event, details), true);
    }

    /// The same for a failure that lasts. notification-controller's alerts end by themselves, so it
    /// needs that of an owner again.
    pub fn repeat(
        &self,
        object: &impl Involved,
        event: &Event,
        details: &Details,
        is_forwarded: bool,
    ) {
        self.pass_on(
            Recorded { is_repeat: true, ..Recorded::new(object, event, details) },
            is_forwarded,
        );
    }

    fn pass_on(&self, event: Recorded, is_forwarded: bool) {
        match &self.forwarder {
            Some(forwarder) => forwarder.send(event, is_forwarded),
            None => self.inbox.push(event),
        }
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
    let (name, time) = (format!("{}.{nanos:x}", subject.trim_matches('-')), timestamp(Utc::now()));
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

pub fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

//! Alerts with Flux's labels. That of a failure lasts until the failure ends.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{Format, Request};
use crate::cluster::events::Recorded;
use crate::notification::{Message, Phase, Target};

/// An alert is sent again each minute, and outlasts a restart of holdfast.
const LIFETIME: TimeDelta = TimeDelta::minutes(10);

pub const FORMAT: Format = Format {
    takes: |message| message.phase != Phase::Recovered && !message.is_commit_status(),
    // That is what its routes do.
    summarizes: |_| false,
    batch: 100,
    ..Format::chat("alertmanager", |target, all| Ok(vec![request(target, all)]))
};

fn request(target: &Target, all: &[Message]) -> Request {
    let request = Request::post(target.url(&[]), all.iter().map(alert).collect());
    match &target.login {
        Some((user, password)) => request.header(
            "authorization",
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
        ),
        None => request.bearer(target.token.as_ref()),
    }
}

fn alert(message: &Message) -> Value {
    let (Recorded { resource, meta, event, time, .. }, mut metadata) =
        (&*message.recorded, message.metadata());
    let mut annotations = BTreeMap::from_iter(message.additions());
    annotations.insert("message", message.text(usize::MAX));
    annotations.extend(metadata.remove("summary").map(|it| ("summary", it)));
    let (initial, rest) = event.reason.split_at_checked(1).unwrap_or_default();
    let own = [
        ("alertname", format!("Flux{}{initial}{}", resource.kind, rest.to_lowercase())),
        ("severity", event.severity.in_flux().into()),
        ("reason", event.reason.into()),
        ("kind", resource.kind.to_string()),
        ("name", meta.name.to_string()),
        ("namespace", meta.namespace.to_string()),
        ("reportingcontroller", message.controller().into()),
    ];
    let given = metadata
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (label(&key), value));
    let labels = BTreeMap::from_iter(given.chain(own.map(|(key, value)| (key.into(), value))));
    let mut alert =
        json!({"status": "firing", "labels": labels, "annotations": annotations, "startsAt": time});
    match message.phase {
        Phase::Begins | Phase::Lasts => alert["endsAt"] = json!(Utc::now() + LIFETIME),
        Phase::Ends => {
            (alert["status"], alert["endsAt"]) = ("resolved".into(), json!(Utc::now().max(*time)))
        }
        Phase::Once | Phase::Recovered => {}
    }
    alert
}

/// Before 0.27, one name such as `app-version` has the whole request refused.
fn label(key: &str) -> String {
    let name = key.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if name.starts_with(|it: char| it.is_ascii_alphabetic()) { name } else { format!("_{name}") }
}

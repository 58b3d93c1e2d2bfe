//! What a Kustomization, a source and a set all say of themselves.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{ConditionStatus, Conditions};
use crate::changeset::{Pause, managers};
use crate::manifest::{LabelSelector, Meta, NamespacedName};

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    pub name: String,
    pub namespace: String,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    /// What has stopped being healthy, while it stays ready for as long as that may recover.
    pub unhealthy: Option<String>,
    /// When it last became ready or stopped being so.
    pub since: Option<DateTime<Utc>>,
    pub paused: bool,
    /// Until when and why.
    pub pause: Option<String>,
    /// The user, or else the program, that paused it.
    pub paused_by: Option<String>,
    /// It is neither ready nor known to have failed.
    #[serde(skip)]
    pub is_progressing: bool,
    #[serde(skip)]
    labels: BTreeMap<String, String>,
}

/// How much something needs a person, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    Failing,
    /// It waits for another that is not ready.
    Blocked,
    /// Something of it waits for a decision.
    Held,
    Progressing,
    Paused,
    Ready,
}

impl Readiness {
    pub fn of(object: &Value) -> Self {
        let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        let conditions =
            Conditions::deserialize(&object["status"]["conditions"]).unwrap_or_default();
        let ready = conditions.get(Conditions::READY);
        let mut pause = Pause::or_suspension(&meta, object["spec"]["suspend"] == true, Utc::now());
        let manager = || {
            managers::entries(object).find(|entry| entry.holds_pause()).map(|entry| {
                match entry.is_of_an_owner() {
                    true => "Git".into(),
                    false => entry.manager().into(),
                }
            })
        };
        Self {
            name: meta.name.into(),
            namespace: meta.namespace.into(),
            ready: conditions.is_true(Conditions::READY),
            reason: ready.map_or("Pending", |ready| &ready.reason).into(),
            message: ready.map_or("not reconciled yet", |ready| &ready.message).into(),
            unhealthy: conditions
                .get(Conditions::HEALTHY)
                .filter(|it| {
                    it.status != ConditionStatus::True && conditions.is_true(Conditions::READY)
                })
                .map(|it| it.message.clone()),
            since: ready.map(|ready| ready.last_transition_time).or(meta.creation_timestamp),
            paused: pause.is_some(),
            paused_by: pause.as_mut().and_then(|pause| pause.by.take().or_else(manager)),
            pause: pause.map(|pause| pause.to_string()),
            is_progressing: ready.is_none_or(|ready| ready.status == ConditionStatus::Unknown),
            labels: meta.labels,
        }
    }

    /// For what has no status of its own.
    pub fn stated(key: &NamespacedName, ready: bool, reason: &str, message: &str) -> Self {
        Self {
            name: key.name.to_string(),
            namespace: key.namespace.to_string(),
            ready,
            reason: reason.into(),
            message: message.into(),
            is_progressing: reason == Conditions::PROGRESSING,
            ..Self::default()
        }
    }

    /// For what has no conditions.
    pub fn judge(&mut self, ready: bool, reason: &str, message: String) {
        (self.ready, self.reason, self.message, self.is_progressing) =
            (ready, reason.into(), message, false);
    }

    pub fn key(&self) -> NamespacedName {
        NamespacedName::new(&self.namespace, &self.name)
    }

    pub fn matches(&self, selector: &LabelSelector) -> bool {
        selector.matches(|key| self.labels.get(key).map(String::as_str))
    }

    /// `paused until 2026-01-01T00:00:00Z: the reason (by ann)`
    pub fn pause_in_full(&self) -> Option<String> {
        let by = self.paused_by.as_ref().map(|user| format!(" (by {user})"));
        Some(format!("{}{}", self.pause.as_ref()?, by.unwrap_or_default()))
    }

    /// The message that says what is wrong, if anything is.
    pub fn trouble(&self) -> Option<&str> {
        if self.ready { self.unhealthy.as_deref() } else { Some(&self.message) }
    }

    /// Why it moves nothing on, if so.
    pub fn obstacle(&self) -> Option<String> {
        self.pause_in_full()
            .or_else(|| (!self.ready).then(|| format!("{}: {}", self.reason, self.message)))
            .or_else(|| self.unhealthy.clone())
    }

    pub fn attention(&self) -> Attention {
        match (self.ready, self.is_progressing) {
            (false, false) => Attention::Failing,
            _ if self.paused => Attention::Paused,
            _ if self.trouble().is_some() => Attention::Progressing,
            _ => Attention::Ready,
        }
    }
}

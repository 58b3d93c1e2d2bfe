use chrono::{DateTime, SubsecRound, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::manifest::printable;

/// The schema allows 32 KiB, but a message is also a column of `kubectl get`.
const MESSAGE_LIMIT: usize = 8000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: ConditionStatus,
    pub reason: String,
    #[schemars(length(max = 32768))]
    pub message: String,
    /// The generation of the object that this condition describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// When the status last changed.
    pub last_transition_time: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub const READY: &str = "Ready";
    pub const HEALTHY: &str = "Healthy";
    pub const RECONCILING: &str = "Reconciling";
    pub const STALLED: &str = "Stalled";

    /// The reason of all that is under way.
    pub const PROGRESSING: &str = "Progressing";

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Whether it is true of that generation of the spec.
    pub fn is_true_at(&self, kind: &str, generation: i64) -> bool {
        self.is_true(kind) && self.get(kind).is_some_and(|it| it.observed_generation == generation)
    }

    /// Setting what is already there changes nothing, so an unchanged status compares equal.
    pub fn set(
        &mut self,
        kind: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        generation: i64,
    ) {
        let since =
            self.get(kind).filter(|old| old.status == status).map(|old| old.last_transition_time);
        let condition = Condition {
            kind: kind.into(),
            status,
            reason: reason.into(),
            message: shorten(message, MESSAGE_LIMIT),
            observed_generation: generation,
            last_transition_time: since.unwrap_or_else(|| Utc::now().trunc_subsecs(0)),
        };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn set_progressing(&mut self, message: &str, generation: i64) {
        self.remove(Self::STALLED);
        self.set(Self::RECONCILING, ConditionStatus::True, Self::PROGRESSING, message, generation);
        self.set(Self::READY, ConditionStatus::Unknown, Self::PROGRESSING, message, generation);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }
}

/// Cuts `text` to at most `limit` bytes, and shows that it did. What is stored is also printed by
/// kubectl and flux, so it is made [`printable`].
pub fn shorten(text: &str, limit: usize) -> String {
    let text = printable(text);
    if text.len() <= limit {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))])
}

//! What a set's status stores of one stage.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub name: String,
    pub phase: Phase,
    /// What it waits for.
    pub message: String,
    /// The entry of status.rollouts that its targets get.
    pub rollout: Option<String>,
    pub entered_at: Option<DateTime<Utc>>,
    pub approved_by: Option<String>,
    pub targets: i64,
    /// How many targets are healthy on the rollout.
    pub healthy: i64,
    /// How many have failed on it.
    pub failed: i64,
    /// When one of those counts last changed.
    pub changed_at: Option<DateTime<Utc>>,
    /// When the soak began.
    pub healthy_since: Option<DateTime<Utc>>,
    /// Since when newer rollouts have taken the place of unfinished ones.
    pub replacing_since: Option<DateTime<Utc>>,
    /// The rollout has since failed in an earlier stage.
    #[serde(rename = "withdrawn")]
    pub is_withdrawn: bool,
    /// The newest rollout that may enter the next stage.
    pub passed: Option<String>,
    /// The rollout that waits to enter this one.
    pub next: Option<String>,
    /// The digest that approves it.
    pub approval: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Progressing,
    Soaking,
    Passed,
    Halted,
    Stopped,
    Skipped,
}

impl Progress {
    /// The rollouts that it refers to.
    pub fn rollouts(&self) -> impl Iterator<Item = &String> {
        [&self.rollout, &self.passed, &self.next].into_iter().flatten()
    }
}

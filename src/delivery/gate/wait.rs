//! Why the gate holds a revision back.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};

use crate::delivery::Delivery;
use crate::delivery::reason::{APPROVAL_NEEDED, WINDOW_CLOSED};
use crate::rollout::history::Review;
use crate::schedule::next_opening;
use crate::sync::approve_command;

#[derive(Clone)]
pub struct Wait {
    pub(super) revision: String,
    pub(super) policy: String,
    pub(super) awaited: Awaited,
    /// Why the revision in force cannot be had.
    pub(super) lost: Option<String>,
}

#[derive(Clone)]
pub(super) enum Awaited {
    Window { until: Option<DateTime<Utc>> },
    Approval { summary: String, command: String },
}

impl Wait {
    pub(in crate::delivery) fn for_window(revision: &str, delivery: &Delivery) -> Self {
        let until = next_opening(&delivery.sync_policy.windows, Utc::now());
        Self::new(revision, delivery, Awaited::Window { until })
    }

    pub(super) fn for_approval(revision: &str, review: &Review, delivery: &Delivery) -> Self {
        let command = approve_command(&delivery.owner, &review.digest);
        Self::new(
            revision,
            delivery,
            Awaited::Approval { summary: review.summary.clone(), command },
        )
    }

    fn new(revision: &str, delivery: &Delivery, awaited: Awaited) -> Self {
        Self {
            revision: revision.into(),
            policy: delivery.sync_policy.name.clone(),
            awaited,
            lost: None,
        }
    }

    pub fn reason(&self) -> &'static str {
        match self.awaited {
            Awaited::Window { .. } => WINDOW_CLOSED,
            Awaited::Approval { .. } => APPROVAL_NEEDED,
        }
    }

    /// How soon it ends by itself.
    pub fn due(&self) -> Option<Duration> {
        let Awaited::Window { until } = self.awaited else { return None };
        Some((until? - Utc::now()).to_std().unwrap_or_default())
    }
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { revision, policy, awaited, lost } = self;
        let lost = lost
            .as_ref()
            .map(|why| format!("\ndrift is not corrected meanwhile: {why}"))
            .unwrap_or_default();
        match awaited {
            Awaited::Window { until } => {
                let until = until.map_or("for more than a year".into(), |time| {
                    format!("until {}", time.to_rfc3339_opts(SecondsFormat::Secs, true))
                });
                write!(
                    f,
                    "a change waits {until}; the windows of SyncPolicy {policy} hold back {revision}{lost}"
                )
            }
            Awaited::Approval { summary, command } => write!(
                f,
                "a change waits for approval: {summary}; SyncPolicy {policy} holds back {revision}{lost}\nto see it and let it go ahead, run {command}"
            ),
        }
    }
}

//! The attempts of a Kustomization or a HelmRelease.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::View;
use crate::api::Interval;
use crate::cluster::Error;
use crate::delivery::{OwnerObject, StoredHistory};
use crate::rollout::history::{self, Counts, Write};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub revision: String,
    pub subject: Option<String>,
    pub author: Option<String>,
    pub started: DateTime<Utc>,
    /// Until it first had an outcome.
    pub duration_seconds: Option<f64>,
    pub outcome: String,
    /// Why it has failed.
    pub message: Option<String>,
    pub approved_by: Option<String>,
    /// The pin that it was made for.
    pub pin: Option<String>,
    #[serde(flatten)]
    pub counts: Option<Counts>,
    /// They may be fewer than are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<Vec<Written>>,
}

#[derive(Serialize)]
pub struct Written {
    pub object: String,
    pub action: Write,
}

impl View<'_> {
    /// Newest first.
    pub async fn history(&self, object: &OwnerObject) -> Result<Vec<Attempt>, Error> {
        Ok(StoredHistory::read(self.client, object)
            .await?
            .history
            .attempts
            .into_iter()
            .map(Attempt::from)
            .collect())
    }
}

impl From<history::Attempt> for Attempt {
    fn from(attempt: history::Attempt) -> Self {
        let written = attempt
            .objects
            .iter()
            .map(|(action, id)| Written { object: id.to_string(), action: *action });
        Self {
            objects: Some(written.collect()),
            duration_seconds: attempt
                .ended
                .map(|end| (end - attempt.started).as_seconds_f64().max(0.0)),
            outcome: attempt.outcome_name(),
            message: Some(attempt.message).filter(|it| !it.is_empty()),
            revision: attempt.revision,
            subject: attempt.subject,
            author: attempt.author,
            started: attempt.started,
            approved_by: attempt.approved_by,
            pin: attempt.pin,
            counts: attempt.counts,
        }
    }
}

impl Attempt {
    pub fn took(&self) -> Option<String> {
        let round = |seconds: f64| if seconds < 10.0 { seconds } else { seconds.round() };
        Some(Interval::from(Duration::try_from_secs_f64(round(self.duration_seconds?)).ok()?).0)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome.as_str(), "Failed" | "Unhealthy" | "RolledBack")
    }
    /// `1 created, 2 changed`
    pub fn changes(&self) -> Option<String> {
        let Counts { created, changed, deleted } = self.counts?;
        let counts = [(created, "created"), (changed, "changed"), (deleted, "deleted")];
        let parts = Vec::from_iter(
            counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}")),
        );
        Some(if parts.is_empty() { "none".into() } else { parts.join(", ") })
    }

    /// How many of its objects the history has no room to name.
    pub fn unnamed(&self) -> usize {
        let Counts { created, changed, deleted } = self.counts.unwrap_or_default();
        created
            .saturating_add(changed)
            .saturating_add(deleted)
            .saturating_sub(self.objects.iter().flatten().count())
    }
}

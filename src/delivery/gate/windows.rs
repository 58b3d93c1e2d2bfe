//! What a SyncPolicy does to an owner over time: its windows and its resyncs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, Utc};

use super::Gate;
use crate::api::{ConditionStatus, Conditions};
use crate::changeset::{Build, DriftPolicy};
use crate::delivery::sync_policy::Rules;
use crate::delivery::{Delivered, Delivery, Environment, Outcome, OwnerObject, Problem, render};
use crate::schedule::{is_open, next_opening};
use crate::source::Artifact;

pub type Revision = (Arc<Artifact>, Arc<Build>);

#[derive(Clone)]
pub struct Wait {
    revision: String,
    policy: String,
    until: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy)]
pub struct Resyncs {
    last: Instant,
    done: u64,
}

impl Gate {
    /// The revision to sync: the offered one, or, outside a window, the one in force.
    pub fn admit(
        &mut self,
        offered: Revision,
        delivery: &Delivery,
        object: Option<&OwnerObject>,
    ) -> Result<Revision, Problem> {
        if self.lets_in(&offered.1, delivery, object) {
            return Ok(self.admitted.insert(offered).clone());
        }
        let wait = Wait::new(&offered.0.revision, &delivery.sync_policy);
        self.admitted = self.admitted.clone().filter(|(_, build)| self.is_in_force(build, object));
        let message = self.wait.insert(wait).to_string();
        self.admitted.clone().ok_or_else(|| Problem::outside_window(message))
    }

    /// After a restart, gets the revision in force back, if the offered one is to wait.
    pub async fn recover(
        &mut self,
        env: &dyn Environment,
        offered: &Revision,
        delivery: &Delivery,
        object: Option<&OwnerObject>,
    ) {
        let latest = object.and_then(|it| {
            it.status().history.first()?.metadata.as_ref()?.get("revision").cloned()
        });
        let is_lost = self.admitted.is_none()
            && !self.has_recovered
            && !self.lets_in(&offered.1, delivery, object);
        let Some(revision) = latest.filter(|it| is_lost && *it != offered.0.revision) else {
            return;
        };
        let Some(artifact) = env.earlier(&delivery.source, &revision).await else { return };
        let build = render(env, delivery, &artifact).await;
        self.has_recovered = !build.as_ref().is_err_and(Problem::is_transient);
        // The spec, a variable or an included source may have changed since.
        let build = build.ok().filter(|build| self.is_in_force(build, object));
        self.admitted = build.map(|build| (artifact, build));
    }

    fn lets_in(&self, build: &Build, delivery: &Delivery, object: Option<&OwnerObject>) -> bool {
        (!delivery.is_window_closed && is_open(&delivery.sync_policy.windows, Utc::now()))
            || self.is_in_force(build, object)
    }

    /// A rollout that began in a window may end after it. One that failed waits for the next.
    fn is_in_force(&self, build: &Build, object: Option<&OwnerObject>) -> bool {
        let Some(status) = object.map(|it| it.status()) else { return false };
        let ready = status.conditions.get(Conditions::READY);
        let is_under_way = ready.is_some_and(|ready| ready.status == ConditionStatus::Unknown)
            && self.admitted.as_ref().is_some_and(|(_, last)| last.digest() == build.digest());
        is_under_way || status.is_latest_applied(build.digest())
    }

    /// The drift policy of the sync that begins now. The first one starts the count of resyncs.
    pub fn begin_sync(&mut self, rules: &Rules) -> DriftPolicy {
        let resync = self.next_resync(rules).is_some_and(|delay| delay.is_zero());
        self.resyncs = rules.resync.map(|_| match self.resyncs {
            None => Resyncs { last: Instant::now(), done: 0 },
            Some(earlier) if resync => Resyncs { last: Instant::now(), done: earlier.done + 1 },
            Some(earlier) => earlier,
        });
        DriftPolicy { drift: rules.drift.unwrap_or_default(), resync }
    }

    fn next_resync(&self, rules: &Rules) -> Option<Duration> {
        let Resyncs { last, done } = self.resyncs?;
        Some(rules.resync?.gap(done).saturating_sub(last.elapsed()))
    }

    /// A revision that waits does not count as attempted.
    pub fn outcome(
        &mut self,
        offered: Option<Arc<Artifact>>,
        result: Result<Delivered, Problem>,
    ) -> Outcome {
        let wait = self.wait.take();
        let in_force = self.admitted.as_ref().map(|(artifact, _)| artifact.clone());
        Outcome {
            artifact: if wait.is_some() { in_force } else { offered },
            result,
            wait,
            release: None,
        }
    }

    /// How soon a window opens for a waiting revision, or a resync is due.
    pub fn next_event(&self, rules: &Rules, outcome: &Outcome) -> Option<Duration> {
        let opening = outcome
            .wait
            .as_ref()
            .and_then(|wait| wait.until)
            .map(|time| (time - Utc::now()).to_std().unwrap_or_default());
        let resync = outcome.report().and_then(|_| self.next_resync(rules));
        opening.into_iter().chain(resync).min()
    }
}

impl Wait {
    pub(in crate::delivery) fn new(revision: &str, rules: &Rules) -> Self {
        let until = next_opening(&rules.windows, Utc::now());
        Self { revision: revision.into(), policy: rules.name.clone(), until }
    }
}

/// `holdfast get` shows the part before the semicolon in its table.
impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { revision, policy, until } = self;
        let until = until.map_or("for more than a year".into(), |time| {
            format!("until {}", time.to_rfc3339_opts(SecondsFormat::Secs, true))
        });
        write!(f, "a change waits {until}; the windows of SyncPolicy {policy} hold back {revision}")
    }
}

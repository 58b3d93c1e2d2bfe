//! What a SyncPolicy does to a Kustomization over time: its windows and its resyncs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, Utc};

use super::Controller;
use super::settings::Settings;
use super::status::{self, Outcome, Problem, Retry, Synced};
use crate::api::kustomization::Status;
use crate::api::{ConditionStatus, Conditions, Kustomization, Object};
use crate::changeset::DriftPolicy;
use crate::controller::queue::Priority;
use crate::controller::source::Snapshot;
use crate::controller::store::was_edited;
use crate::controller::sync_policy::{INVALID_POLICY, Rules, governing};
use crate::controller::time_until;
use crate::schedule::{is_open, next_opening};
use crate::sync::Build;

pub type Revision = (Arc<Snapshot>, Arc<Build>);

#[derive(Default)]
pub struct Timetable {
    /// The last one that was let in. It stays in force while a newer one waits.
    admitted: Option<Revision>,
    /// What holds the present run's revision back.
    wait: Option<Wait>,
    resyncs: Option<Resyncs>,
}

#[derive(Clone)]
pub struct Wait {
    revision: String,
    policy: String,
    until: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy)]
struct Resyncs {
    last: Instant,
    done: u64,
}

impl Controller {
    pub(super) fn follow_policies(&self) {
        let (queue, store) = (self.queue.clone(), Arc::downgrade(&self.store));
        self.policies.on_change(move |key, old, new| {
            let Some(store) = store.upgrade().filter(|_| was_edited(old, new)) else { return };
            for object in store.within(&key.namespace) {
                queue.wake(&object.meta.key(), Priority::Urgent);
            }
        });
    }

    /// Fails where the policy is not known or cannot be read, so that nothing applies unguarded.
    pub(super) async fn governed_settings<'a>(
        &self,
        object: &'a Object<Kustomization>,
    ) -> Result<Settings<'a>, Problem> {
        let mut settings = Settings::read(object, &self.context)?;
        let policy = governing(&self.policies, &self.context.client, &object.meta).await;
        let unknown = |error| Problem {
            retry: Retry::Soon,
            ..Problem::failed(format!("the SyncPolicies cannot be listed: {error}"))
        };
        if let Some(policy) = policy.map_err(unknown)? {
            settings.rules = Rules::read(&policy).map_err(|why| Problem {
                reason: INVALID_POLICY,
                ..Problem::invalid(format!("SyncPolicy {}: {why}", policy.meta.name))
            })?;
            settings.is_closed = !is_open(&settings.rules.windows, Utc::now());
        }
        Ok(settings)
    }
}

impl Timetable {
    /// The revision to sync: the offered one, or, outside a window, the one in force.
    pub fn admit(
        &mut self,
        offered: Revision,
        settings: &Settings,
        status: &Status,
    ) -> Result<Revision, Problem> {
        let (rules, now) = (&settings.rules, Utc::now());
        if (!settings.is_closed && is_open(&rules.windows, now))
            || self.is_in_force(&offered.1, status)
        {
            return Ok(self.admitted.insert(offered).clone());
        }
        let until = next_opening(&rules.windows, now);
        let wait = Wait { revision: offered.0.revision.clone(), policy: rules.name.clone(), until };
        self.admitted = self.admitted.clone().filter(|(_, build)| self.is_in_force(build, status));
        let message = self.wait.insert(wait).to_string();
        self.admitted.clone().ok_or_else(|| Problem::outside_window(message))
    }

    /// A rollout that began in a window may end after it. One that failed waits for the next.
    fn is_in_force(&self, build: &Build, status: &Status) -> bool {
        let ready = status.conditions.get(Conditions::READY);
        let is_under_way = ready.is_some_and(|ready| ready.status == ConditionStatus::Unknown)
            && self.admitted.as_ref().is_some_and(|(_, last)| last.digest() == build.digest());
        is_under_way || status::is_latest_applied(status, build.digest())
    }

    /// The drift_policy of the sync that begins now. The first one starts the count of resyncs.
    pub fn begin_sync(&mut self, rules: &Rules) -> DriftPolicy {
        let resync = self.next_resync(rules).is_some_and(|delay| delay.is_zero());
        self.resyncs = rules.resync.map(|_| match self.resyncs {
            None => Resyncs { last: Instant::now(), done: 0 },
            Some(earlier) if resync => Resyncs { last: Instant::now(), done: earlier.done + 1 },
            Some(earlier) => earlier,
        });
        DriftPolicy { drift: rules.drift, resync }
    }

    fn next_resync(&self, rules: &Rules) -> Option<Duration> {
        let Resyncs { last, done } = self.resyncs?;
        Some(rules.resync?.gap(done).saturating_sub(last.elapsed()))
    }

    /// A revision that waits does not count as attempted.
    pub fn outcome(&mut self, offered: Arc<Snapshot>, result: Result<Synced, Problem>) -> Outcome {
        let wait = self.wait.take();
        let in_force = self.admitted.as_ref().map(|(snapshot, _)| snapshot.clone());
        Outcome { snapshot: if wait.is_some() { in_force } else { Some(offered) }, result, wait }
    }

    /// How soon a window opens for a waiting revision, or a resync is due.
    pub fn next_event(&self, rules: &Rules, outcome: &Outcome) -> Option<Duration> {
        let opening = outcome.wait.as_ref().and_then(|wait| wait.until).map(time_until);
        let resync = outcome.report().and_then(|_| self.next_resync(rules));
        opening.into_iter().chain(resync).min()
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

//! `wait` and `healthChecks`. A check never blocks: it judges what is there now, and a change, a
//! new revision or the deadline starts the next run, which also corrects drift.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Controller;
use super::clusters::Connection;
use super::lookout::{Lookout, Subject};
use super::settings::Settings;
use super::status;
use crate::api::kustomization::{HealthCheck, Status};
use crate::api::{ConditionStatus, Conditions, Interval, Kustomization, Object};
use crate::changeset::{Action, Skip};
use crate::health::Health;
use crate::manifest::{Digest, ObjectId, split_api_version};
use crate::sync::{Build, Report};

/// How often, during a wait, to read an object that no watch covers.
const POLL: Duration = Duration::from_secs(2);

/// What is kept between the checks of one generation of a Kustomization.
#[derive(Default)]
pub struct Checks {
    generation: i64,
    lookout: Option<Lookout>,
    /// The build that is being waited for, and the end of that wait.
    wait: Option<(Digest, Instant)>,
}

pub struct Checked {
    pub verdict: Verdict,
    /// Names each object that is not healthy, and why.
    pub message: String,
    /// When to check again although nothing has changed.
    pub due: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Healthy,
    Waiting,
    /// This very revision was healthy. It stays Ready while it has time to recover, so that an
    /// autoscaler's every step does not hold up its dependants.
    Recovering,
    Failed,
}

/// What one check is about.
pub struct Applied<'a> {
    pub settings: &'a Settings<'a>,
    pub connection: &'a Connection,
    pub build: &'a Build,
    pub revision: &'a str,
    pub report: &'a Report,
    /// As it is stored now.
    pub status: &'a Status,
}

impl Checks {
    /// How much of the wait is left. It begins anew for another build, and on request.
    fn time_left(&mut self, applied: &Applied) -> Duration {
        let (digest, now) = (applied.build.digest(), Instant::now());
        let running = self.wait.filter(|(awaited, _)| *awaited == digest).map(|(_, end)| end);
        let end = running.or(applied.has_failed_before().then_some(now));
        let end = end.filter(|_| !applied.is_asked_for());
        let end = end.or(now.checked_add(applied.settings.timeout)).unwrap_or(now);
        self.wait = Some((digest, end));
        end.saturating_duration_since(now)
    }
}

impl Controller {
    /// `None` where there is nothing to check, or the sync has not come that far.
    pub(super) async fn check_health(
        &self,
        applied: Applied<'_>,
        checks: &mut Checks,
    ) -> Option<Checked> {
        let subjects = if applied.report.is_complete() { applied.subjects() } else { Vec::new() };
        let generation = applied.object().meta.generation;
        if subjects.is_empty() || checks.generation != generation {
            *checks = Checks { generation, ..Checks::default() };
        }
        if subjects.is_empty() {
            return None;
        }
        let lookout = checks.lookout.take().filter(|it| it.looks_through(applied.connection));
        let lookout = checks.lookout.insert(lookout.unwrap_or_else(|| {
            let (owner, rules) =
                (applied.settings.object.meta.key(), applied.settings.health.clone());
            Lookout::new(applied.connection.clone(), rules, self.queue.clone(), owner)
        }));
        applied.report.writes().for_each(|change| lookout.forget(&change.id));
        let survey = lookout.survey(subjects).await;
        if survey.unhealthy.is_empty() {
            checks.wait = None;
            let message = "Health check passed".into();
            return Some(Checked { verdict: Verdict::Healthy, message, due: None });
        }
        let left = checks.time_left(&applied);
        let (verdict, message) = applied.judge(&survey.unhealthy, left);
        let due = if survey.is_watched { left } else { left.min(POLL) };
        Some(Checked { verdict, message, due: (verdict != Verdict::Failed).then_some(due) })
    }
}

impl Applied<'_> {
    fn subjects(&self) -> Vec<Subject> {
        let Settings { object, spec, .. } = *self.settings;
        let mut ids: Vec<_> = match spec.wait {
            true => self.applied_objects(),
            false => spec.health_checks.iter().map(|check| self.named_by(check)).collect(),
        };
        // One that applies itself would wait for ever.
        let us = object.id();
        ids.retain(|id| self.connection.is_remote || *id != us);
        ids.sort();
        ids.dedup();
        let subject = |id: ObjectId| {
            let job = self.build.find(&id).filter(|_| id.is("batch", "Job"));
            let expires =
                job.is_some_and(|it| it.value()["spec"]["ttlSecondsAfterFinished"].is_i64());
            Subject { is_managed: self.report.state.inventory.contains(&id), expires, id }
        };
        ids.into_iter().map(subject).collect()
    }

    /// What is held, paused or left to others is not ours to answer for.
    fn applied_objects(&self) -> Vec<ObjectId> {
        let skipped = self.report.changes.iter().filter(|change| {
            matches!(change.action, Action::Skip(Skip::Paused(_) | Skip::Ignored | Skip::Present))
        });
        let skipped: HashSet<_> = skipped.map(|change| &change.id).collect();
        let listed = self.report.state.inventory.0.keys();
        listed
            .filter(|id| !skipped.contains(id) && self.build.find(id).is_some())
            .cloned()
            .collect()
    }

    fn named_by(&self, check: &HealthCheck) -> ObjectId {
        let Settings { object, spec, .. } = *self.settings;
        let api_version = check.api_version.as_deref().filter(|text| !text.is_empty());
        let (group, _) = split_api_version(api_version.unwrap_or("apps/v1"));
        let given = [&check.namespace, &spec.build.target_namespace];
        let namespace = given.into_iter().flatten().find(|name| !name.is_empty());
        let namespace = namespace.map_or(object.meta.namespace.as_str(), String::as_str);
        ObjectId::new(group, &check.kind, namespace, &check.name)
    }

    fn judge(&self, unhealthy: &[(ObjectId, Health)], time_left: Duration) -> (Verdict, String) {
        let has_failed = |health: &Health| matches!(health, Health::Failed(_));
        let gave_up = unhealthy.iter().any(|(_, health)| has_failed(health));
        let timeout = Interval::from(self.settings.timeout).0;
        let (verdict, heading) = match (gave_up, time_left.is_zero()) {
            (true, _) => (Verdict::Failed, "health check failed".into()),
            (false, true) => (Verdict::Failed, format!("health check failed after {timeout}")),
            (false, false) => (
                if self.was_ready() { Verdict::Recovering } else { Verdict::Waiting },
                format!(
                    "Running health checks for revision {} with a timeout of {timeout}",
                    self.revision
                ),
            ),
        };
        let shown = unhealthy.iter().filter(|(_, health)| has_failed(health) == gave_up);
        let reasons = status::lines(shown.map(|(id, health)| format!("{id}: {health}")));
        (verdict, self.build.redactor().redact(&format!("{heading}: {reasons}")))
    }

    fn object(&self) -> &Object<Kustomization> {
        self.settings.object
    }

    fn is_asked_for(&self) -> bool {
        self.settings.hook_settings().asked_at.is_some()
    }

    fn was_ready(&self) -> bool {
        self.status.conditions.is_true_at(Conditions::READY, self.object().meta.generation)
            && self.status.last_applied_revision.as_deref() == Some(self.revision)
            && status::was_applied(self.status, self.build.digest())
            && !self.is_asked_for()
    }

    /// So that a restart does not turn a failure back into a wait.
    fn has_failed_before(&self) -> bool {
        let failed = self.status.conditions.get(Conditions::HEALTHY).is_some_and(|healthy| {
            healthy.status == ConditionStatus::False
                && healthy.observed_generation == self.object().meta.generation
        });
        let latest = self.status.history.iter().flatten().next();
        failed && latest.is_some_and(|latest| latest.digest == self.build.digest().to_string())
    }
}

//! `wait` and `healthChecks`. A check never blocks: it judges what is there now, and a change, a
//! new revision or the deadline starts the next run, which also corrects drift.

mod watch;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use watch::{HealthWatch, Subject};

use super::{Delivery, Environment, OwnerObject, lines};
use crate::api::kustomization::{HealthCheck, Spec};
use crate::api::{ConditionStatus, Conditions, Interval};
use crate::changeset::{Action, Build, Skip};
use crate::health::{Health, Rules};
use crate::manifest::{Digest, ObjectId, split_api_version};
use crate::sync::{Connection, Report};

/// How often, during a wait, to read an object that no watch covers.
const POLL: Duration = Duration::from_secs(2);

pub struct HealthSpec {
    pub rules: Arc<Rules>,
    /// Every applied object is checked, in place of `named`.
    wait: bool,
    /// The same, beside `named`: a rollback or a stage rests on it.
    pub is_wait_implied: bool,
    pub named: Vec<ObjectId>,
}

/// What is kept between the checks of one generation of an owner.
#[derive(Default)]
pub struct Checks {
    generation: i64,
    watch: Option<HealthWatch>,
    /// The build that is being waited for, and the end of that wait.
    wait: Option<(Digest, Instant)>,
    /// The last check could not read an object.
    was_unread: bool,
}

pub struct Checked {
    pub verdict: Verdict,
    /// Names each object that is not healthy, and why.
    pub message: String,
    pub unhealthy: Vec<ObjectId>,
    /// For how long one has been known to be. `None` while one cannot be read.
    pub unhealthy_for: Option<Duration>,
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
    pub delivery: &'a Delivery,
    pub connection: &'a Connection,
    pub build: &'a Build,
    pub wait: Awaited<'a>,
    pub report: &'a Report,
    /// As it is stored now.
    pub object: &'a OwnerObject,
}

#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    pub revision: &'a str,
    pub timeout: Duration,
    /// Whether Jobs are waited for.
    pub has_jobs: bool,
    /// Only the kinds that Helm 3 waits for count.
    pub is_legacy: bool,
}

impl HealthSpec {
    pub fn of_all_objects(rules: Arc<Rules>) -> Self {
        Self { rules, wait: true, is_wait_implied: false, named: Vec::new() }
    }
    pub fn new(spec: &Spec, home: &str, rules: Arc<Rules>) -> Self {
        let named = |check: &HealthCheck| {
            let api_version = check.api_version.as_deref().filter(|text| !text.is_empty());
            let (group, _) = split_api_version(api_version.unwrap_or("apps/v1"));
            let given = [&check.namespace, &spec.build.target_namespace];
            let namespace = given.into_iter().flatten().find(|name| !name.is_empty());
            ObjectId::new(group, &check.kind, namespace.map_or(home, String::as_str), &check.name)
        };
        Self {
            rules,
            wait: spec.wait,
            is_wait_implied: false,
            named: spec.health_checks.iter().map(named).collect(),
        }
    }
}

impl Checks {
    /// How much of the wait is left. It begins anew for another build, and on request.
    fn time_left(&mut self, applied: &Applied) -> Duration {
        let (digest, now) = (applied.build.digest(), Instant::now());
        let running = self.wait.filter(|(awaited, _)| *awaited == digest).map(|(_, end)| end);
        let end = running.or(applied.has_failed_before().then_some(now));
        let end = end.filter(|_| !applied.is_asked_for());
        let end = end.or(now.checked_add(applied.wait.timeout)).unwrap_or(now);
        self.wait = Some((digest, end));
        end.saturating_duration_since(now)
    }

    /// `None` where there is nothing to check, or the sync has not come that far.
    pub async fn check(&mut self, env: &dyn Environment, applied: Applied<'_>) -> Option<Checked> {
        let subjects = if applied.report.is_complete() { applied.subjects() } else { Vec::new() };
        let generation = applied.object.meta().generation;
        if subjects.is_empty() || self.generation != generation {
            *self = Self { generation, ..Self::default() };
        }
        if subjects.is_empty() {
            return None;
        }
        let watch = self.watch.take().filter(|it| it.uses(applied.connection));
        let watch = self.watch.insert(watch.unwrap_or_else(|| {
            let Delivery { owner, health, .. } = applied.delivery;
            HealthWatch::new(
                applied.connection.clone(),
                health.rules.clone(),
                env.waker(owner),
                owner.clone(),
            )
        }));
        applied.report.writes().for_each(|change| watch.forget(&change.id));
        let assessment = watch.assess_all(subjects).await;
        // The time that the API server was away must not count towards a rollback.
        let was_unread = std::mem::replace(&mut self.was_unread, assessment.unread > 0);
        if was_unread && !self.was_unread && applied.delivery.health.is_wait_implied {
            self.wait = Instant::now()
                .checked_add(applied.wait.timeout)
                .map(|end| (applied.build.digest(), end));
        }
        if assessment.unhealthy.is_empty() {
            self.wait = None;
            let message = "Health check passed".into();
            return Some(Checked {
                verdict: Verdict::Healthy,
                message,
                unhealthy: Vec::new(),
                unhealthy_for: None,
                due: None,
            });
        }
        let left = self.time_left(&applied);
        let (verdict, message) = applied.judge(&assessment.unhealthy, left);
        let due = if assessment.is_watched { left } else { left.min(POLL) };
        let unhealthy_for =
            (assessment.unread == 0).then(|| applied.wait.timeout.saturating_sub(left));
        let unhealthy = assessment.unhealthy.into_iter().map(|(id, _)| id).collect();
        Some(Checked {
            verdict,
            message,
            unhealthy,
            unhealthy_for,
            due: (verdict != Verdict::Failed).then_some(due),
        })
    }
}

fn is_awaited_by_helm_3(id: &ObjectId) -> bool {
    let core = ["Pod", "PersistentVolumeClaim", "Service", "ReplicationController"];
    id.group == "apps"
        || id.is("batch", "Job")
        || id.is_crd()
        || core.iter().any(|kind| id.is("", kind))
}

impl Applied<'_> {
    fn subjects(&self) -> Vec<Subject> {
        let Delivery { owner, health, .. } = self.delivery;
        let mut ids = if health.wait { Vec::new() } else { health.named.clone() };
        if health.wait || health.is_wait_implied {
            ids.extend(self.applied_objects());
        }
        // One that applies itself would wait for ever.
        let us = owner.id();
        ids.retain(|id| self.connection.is_remote || *id != us);
        ids.retain(|id| self.wait.has_jobs || !id.is("batch", "Job"));
        ids.retain(|id| !self.wait.is_legacy || is_awaited_by_helm_3(id));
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
        let listed = self.report.state.inventory.ids();
        listed
            .filter(|id| !skipped.contains(id) && self.build.find(id).is_some())
            .cloned()
            .collect()
    }

    fn judge(&self, unhealthy: &[(ObjectId, Health)], time_left: Duration) -> (Verdict, String) {
        let has_failed = |health: &Health| matches!(health, Health::Failed(_));
        let gave_up = unhealthy.iter().any(|(_, health)| has_failed(health));
        let timeout = Interval::from(self.wait.timeout).0;
        let (verdict, heading) = match (gave_up, time_left.is_zero()) {
            (true, _) => (Verdict::Failed, "health check failed".into()),
            (false, true) => (Verdict::Failed, format!("health check failed after {timeout}")),
            (false, false) => (
                if self.was_ready() { Verdict::Recovering } else { Verdict::Waiting },
                format!(
                    "Running health checks for revision {} with a timeout of {timeout}",
                    self.wait.revision
                ),
            ),
        };
        let shown = unhealthy.iter().filter(|(_, health)| has_failed(health) == gave_up);
        let reasons = lines(shown.map(|(id, health)| format!("{id}: {health}")));
        (verdict, self.build.redactor().redact(&format!("{heading}: {reasons}")))
    }

    fn is_asked_for(&self) -> bool {
        self.delivery.requested.is_some()
    }

    fn was_ready(&self) -> bool {
        let status = self.object.status();
        self.object.is_ready()
            && status.applied_revision == Some(self.wait.revision)
            && status.was_applied(self.build.digest())
            && !self.is_asked_for()
    }

    /// So that a restart does not turn a failure back into a wait.
    fn has_failed_before(&self) -> bool {
        let failed =
            self.object.status().conditions.get(Conditions::HEALTHY).is_some_and(|healthy| {
                healthy.status == ConditionStatus::False
                    && healthy.observed_generation == self.object.meta().generation
            });
        failed
            && self
                .object
                .status()
                .history
                .first()
                .is_some_and(|latest| latest.digest == self.build.digest().to_string())
    }
}

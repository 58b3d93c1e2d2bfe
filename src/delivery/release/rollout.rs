//! Bringing a stored revision to the cluster, testing it, and looking after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};

use super::{ReleaseRun, occasion};
use crate::api::helm_release::{Rollout, WaitStrategyName};
use crate::api::shorten;
use crate::changeset::hooks::{Kind, Moment, Occasion, Pass};
use crate::changeset::{Build, DriftPolicy, OnDrift};
use crate::cluster::Error;
use crate::delivery::health::Awaited;
use crate::delivery::run::Prepared;
use crate::delivery::{Delivered, Mode, Problem, Retry, Verdict};
use crate::helm::record::{Action, FAILED, LastRun, Revision, SUCCEEDED, Status};
use crate::render::Inputs;
use crate::sync::{Failure, Phase};

const DESCRIPTION_LIMIT: usize = 4000;

impl Prepared {
    /// Makes it the sync of a revision that is not applied yet.
    pub(super) fn as_rollout(&mut self, kind: Kind) {
        self.release.iter_mut().for_each(|it| {
            (it.occasion.kind, it.was_applied, it.sets_every_field) = (kind, false, true)
        });
    }

    pub(super) fn on(&mut self, occasion: Occasion) {
        self.release.iter_mut().for_each(|it| it.occasion = occasion.clone());
    }
}

pub fn kind_of(action: Action, rollout: &Rollout) -> Kind {
    match action {
        _ if rollout.disable_hooks => Kind::Takeover,
        Action::Install => Kind::Install,
        Action::Upgrade => Kind::Upgrade,
        Action::Rollback => Kind::Rollback,
    }
}

impl ReleaseRun<'_> {
    /// In Helm's order: the first hooks, the apply, the prune, the wait, and the last hooks.
    pub(super) async fn roll_out(
        &mut self,
        revision: &Revision,
        inputs: &Inputs,
    ) -> Result<Delivered, Problem> {
        let action = revision.action().unwrap_or(Action::Upgrade);
        let (rollout, timeout) = self.settings.rollout(action);
        let is_wanted = self.facts(inputs, false).is_wanted(revision);
        let build = self.announced(revision, is_wanted.then_some(inputs)).await?;
        let (kind, was_applied) =
            (kind_of(action, rollout), revision.stamp.as_ref().is_some_and(|it| it.is_applied));
        // What is done by hand to a release that has failed is drift too.
        let has_ended = !revision.status.is_pending();
        let drift_policy = if has_ended { self.drift_policy() } else { DriftPolicy::default() };
        let prepared = |run: &Self, is_healthy| {
            let mut prepared = run.prepared(build.clone(), is_wanted);
            if !was_applied {
                prepared.as_rollout(kind);
                prepared.release.iter_mut().for_each(|it| it.sets_every_field = !has_ended);
            }
            prepared.on(Occasion { is_healthy, ..occasion(kind, revision) });
            (prepared.policy.timeout, prepared.policy.drift_policy) = (timeout, drift_policy);
            prepared
        };
        let is_past_the_apply = |run: &Self| {
            let pass = run.state.record.hooks.as_ref();
            pass.filter(|it| it.is_for(occasion(kind, revision).id))
                .is_some_and(Pass::is_past_the_apply)
        };
        let waits = (!rollout.disable_wait || self.run.delivery.health.is_wait_implied)
            && !is_past_the_apply(self);
        let mut delivered = self.sync(prepared(self, !waits), Mode::Apply).await;
        let is_applied = was_applied || delivered.report.is_complete() || is_past_the_apply(self);
        let wait = self.awaited(revision);
        let synced = prepared(self, false);
        let checked =
            self.run.check_health(&synced, &delivered.report, waits.then_some(wait), self.session);
        (delivered.health, delivered.causes) = checked.await;
        let is_healthy = delivered.health.as_ref().is_none_or(|it| it.verdict == Verdict::Healthy);
        if waits
            && is_healthy
            && delivered.report.is_complete()
            && self.state.record.hooks.is_some()
        {
            let earlier = std::mem::replace(
                &mut delivered,
                self.sync(prepared(self, true), Mode::Apply).await,
            )
            .report;
            delivered.report.follow(earlier);
        }
        let concluded = match self.failure_of(&mut delivered, timeout) {
            None if is_healthy && delivered.report.is_complete() => {
                self.mark_deployed(revision, action, inputs).await
            }
            Some(why) if revision.status.is_pending() => {
                self.mark_failed(revision, &why, is_applied, inputs).await
            }
            _ => Ok(()),
        };
        Ok(with_result(delivered, concluded))
    }

    fn awaited<'r>(&self, revision: &'r Revision) -> Awaited<'r> {
        let (rollout, timeout) =
            self.settings.rollout(revision.action().unwrap_or(Action::Upgrade));
        let strategy = self.release.spec.wait_strategy.as_ref();
        Awaited {
            revision: &revision.chart_version,
            timeout,
            has_jobs: !rollout.disable_wait_for_jobs,
            is_legacy: strategy.is_some_and(|it| it.name == WaitStrategyName::Legacy),
        }
    }

    /// Why the revision has failed. Trouble that may pass, such as a webhook that is not up yet or
    /// an object that another owner is about to drop, has until the timeout.
    fn failure_of(&mut self, delivered: &mut Delivered, timeout: Duration) -> Option<String> {
        let troubled_since = self.session.release.troubled_since.take();
        let problem = delivered.problem().filter(|it| it.retry != Retry::WhenDue)?;
        let report = &mut delivered.report;
        let is_final =
            report.failures.iter().any(|it| !it.transient && !it.premature) || report.is_complete();
        let left = timeout.saturating_sub(
            self.session
                .release
                .troubled_since
                .insert(troubled_since.unwrap_or_else(Instant::now))
                .elapsed(),
        );
        if is_final || left.is_zero() {
            return Some(problem.message);
        }
        report.due_at(
            TimeDelta::from_std(left).ok().and_then(|left| Utc::now().checked_add_signed(left)),
        );
        None
    }

    async fn mark_deployed(
        &mut self,
        revision: &Revision,
        action: Action,
        inputs: &Inputs,
    ) -> Result<(), Error> {
        let marked = self.storage.update(revision, |record, stamp| {
            match action {
                Action::Install => record.info.description = "Install complete".into(),
                Action::Upgrade => record.info.description = "Upgrade complete".into(),
                Action::Rollback => {}
            }
            record.info.status = Status::Deployed;
            stamp.iter_mut().for_each(|it| it.is_applied = false);
        });
        marked.await?;
        self.session.checks = Default::default();
        self.tidy(inputs).await
    }

    async fn mark_failed(
        &mut self,
        revision: &Revision,
        why: &str,
        is_applied: bool,
        inputs: &Inputs,
    ) -> Result<(), Error> {
        self.session.release.failed_at = Some(Utc::now());
        let marked = self.storage.update(revision, |record, stamp| {
            (record.info.status, record.info.description) =
                (Status::Failed, shorten(why, DESCRIPTION_LIMIT));
            stamp.iter_mut().for_each(|it| it.is_applied = is_applied);
        });
        marked.await?;
        self.tidy(inputs).await
    }

    /// Leaves one deployed revision, and no more than `maxHistory` in all.
    pub(super) async fn tidy(&mut self, inputs: &Inputs) -> Result<(), Error> {
        if self.storage.latest().is_some_and(|it| it.status == Status::Deployed) {
            self.storage.supersede().await?;
        }
        let surplus = self.facts(inputs, false).surplus();
        self.storage.delete(|it| surplus.contains(&it.number)).await
    }

    /// `wanted` are its inputs, unless others are wanted by now.
    pub(super) async fn keep(
        &mut self,
        revision: &Revision,
        wanted: Option<&Inputs>,
    ) -> Result<Delivered, Problem> {
        let build = self.announced(revision, wanted).await?;
        let mut prepared = self.prepared(build.clone(), wanted.is_some());
        prepared.policy.drift_policy = self.drift_policy();
        let mut delivered = self.sync(prepared, Mode::Apply).await;
        // Helm looks no more at a release once it is deployed. A rollback has to.
        if self.run.delivery.health.is_wait_implied {
            let (synced, wait) = (self.prepared(build, false), Some(self.awaited(revision)));
            (delivered.health, delivered.causes) =
                self.run.check_health(&synced, &delivered.report, wait, self.session).await;
        } else {
            self.session.checks = Default::default();
        }
        Ok(delivered)
    }

    /// It writes nothing of the revision `number`, which is only what is to stay.
    pub(super) async fn clean_up(&mut self, number: u64) -> Result<Delivered, Problem> {
        let build = self.build_of(&self.revision(number)?).await?;
        let mut prepared = self.prepared(build, false);
        prepared.policy.drift_policy.drift = OnDrift::Ignore;
        self.session.forget_writes();
        Ok(self.sync(prepared, Mode::Apply).await)
    }

    pub(super) async fn test(
        &mut self,
        revision: &Revision,
        inputs: &Inputs,
    ) -> Result<Delivered, Problem> {
        let (build, test) =
            (self.announced(revision, Some(inputs)).await?, &self.release.spec.test);
        let is_done = |name: &str| {
            revision.tests.get(name).is_some_and(|it| it.phase.as_deref() == Some(SUCCEEDED))
        };
        let skipped = build
            .hooks()
            .iter()
            .map(|hook| &hook.id)
            .filter(|id| !test.admits(&id.name) || is_done(&id.name));
        let (skipped, mut prepared) =
            (Vec::from_iter(skipped.cloned()), self.prepared(build.clone(), true));
        prepared.on(Occasion { skipped, ..occasion(Kind::Test, revision) });
        (prepared.policy.timeout, prepared.policy.drift_policy) =
            (self.settings.test_timeout, self.drift_policy());
        let mut delivered = self.sync(prepared, Mode::Apply).await;
        delivered.causes = self
            .run
            .check_health(&self.prepared(build, true), &delivered.report, None, self.session)
            .await
            .1;
        let Some(pass) =
            self.state.record.hooks.clone().filter(|it| it.finished || it.failure.is_some())
        else {
            return Ok(delivered);
        };
        let marked = self.storage.update(revision, |record, _| {
            for hook in record
                .hooks
                .iter_mut()
                .filter(|it| it.is_test() && test.admits(&it.name) && !is_done(&it.name))
            {
                let failure = pass.failure.as_ref().filter(|it| it.attempt.hook.name == hook.name);
                let has_passed =
                    pass.finished || pass.done_at(Moment::After).any(|id| id.name == hook.name);
                let phase = if failure.is_some() {
                    FAILED
                } else if has_passed {
                    SUCCEEDED
                } else {
                    continue;
                };
                let started_at = Some(failure.map_or_else(Utc::now, |it| it.attempt.since));
                hook.last_run =
                    LastRun { started_at, completed_at: Some(Utc::now()), phase: phase.into() };
            }
            if let Some(failure) = &pass.failure {
                let why = delivered.build.redactor().redact(&failure.why);
                record.info.description =
                    shorten(&format!("{} failed: {why}", failure.attempt), DESCRIPTION_LIMIT);
            }
        });
        let marked = marked.await;
        self.session.release.failed_at = pass.failure.map(|it| it.at);
        Ok(with_result(delivered, marked))
    }

    /// The build of a revision. With `wanted`, its peers take that for what this release wants.
    async fn announced(
        &mut self,
        revision: &Revision,
        wanted: Option<&Inputs>,
    ) -> Result<Arc<Build>, Problem> {
        let build = self.build_of(revision).await?;
        if let Some(inputs) = wanted {
            let announced = self.release.announce(inputs, Ok(build.clone()), self.run.env.builds());
            self.session.slot = announced.await.map(|it| it.slot);
        }
        Ok(build)
    }

    pub(super) fn drift_policy(&mut self) -> DriftPolicy {
        let rules = &self.run.delivery.sync_policy;
        DriftPolicy {
            drift: self.settings.on_drift(rules.drift),
            ..self.session.gate.begin_sync(rules)
        }
    }
}

/// The state of the sync is to be stored, whatever has become of the release's record.
pub fn with_result(mut delivered: Delivered, recorded: Result<(), Error>) -> Delivered {
    let failure = |error| Failure::general(Phase::Apply, &error);
    delivered.report.failures.extend(recorded.err().map(failure));
    delivered
}

//! One run of one Kustomization: source, build, sync, report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::checks::Applied;
use super::dependencies::Gate;
use super::journal::Journal;
use super::migration::Migrations;
use super::peers::Neighbourhood;
use super::session::{Baseline, Session};
use super::settings::Settings;
use super::status::{self, Outcome, Problem, Retry, Synced};
use super::{Controller, lockout};
use crate::api::{Kustomization, Object};
use crate::changeset::{Brake, Hold, Policy};
use crate::cluster::Error;
use crate::controller::source::{Snapshot, Unavailable};
use crate::controller::store::requested_at;
use crate::controller::time_until;
use crate::manifest::NamespacedName;
use crate::sync::record::NoteState;
use crate::sync::{Build, Engine, Freshness, Record, Report};

/// The longest wait before a failure that may pass by itself is tried again.
pub const TRANSIENT_RETRY: Duration = Duration::from_secs(15);

impl Controller {
    /// Returns when to run again, unless something wakes the Kustomization sooner.
    pub(super) async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Option<Duration> {
        let session = self.sessions.lock().remove(&key);
        let object = self.store.get(&key).filter(|object| self.context.is_mine(&object.meta))?;
        let mut session =
            session.filter(|session| session.uid == object.meta.uid).unwrap_or_default();
        session.uid.clone_from(&object.meta.uid);

        let next = match (object.meta.is_terminating(), object.pause(Utc::now())) {
            (true, _) => self.remove(&object, &mut session).await,
            (false, Some(pause)) => {
                self.stand_still(&object).await.map(|()| pause.until.map(time_until))
            }
            (false, None) => self.keep_in_step(&object, &mut session).await,
        };
        let next = next.unwrap_or_else(|error| {
            if !error.is_conflict() && !error.is_not_found() {
                tracing::warn!(object = %object.id(), %error, "the status cannot be written");
            }
            Some(session.back_off(TRANSIENT_RETRY))
        });
        tracing::debug!(object = %object.id(), ?next, "reconciled");
        self.sessions.lock().insert(key, session);
        next
    }

    async fn stand_still(&self, object: &Arc<Object<Kustomization>>) -> Result<(), Error> {
        self.store
            .write_status(object, &status::acknowledged(object, object.status.clone()))
            .await
            .map(drop)
    }

    async fn keep_in_step(
        &self,
        object: &Arc<Object<Kustomization>>,
        session: &mut Session,
    ) -> Result<Option<Duration>, Error> {
        let object = self.store.add_finalizer(object).await?;
        let journal = Journal::new(self, object.clone());
        let settings = self.governed_settings(&object).await;
        let outcome = match &settings {
            Ok(settings) => match self.sources.snapshot(&settings.source).await {
                Ok(snapshot) => match self.pass_dependencies(settings, &snapshot.revision, session)
                {
                    Ok(Gate::Open) => {
                        let result = self.sync(settings, &snapshot, &journal, session).await;
                        session.timetable.outcome(snapshot, result)
                    }
                    Ok(Gate::Closed(patience)) => return Ok(Some(patience)),
                    Err(problem) => problem.into(),
                },
                Err(Unavailable::Pending) => return Ok(Some(settings.retry_interval)),
                Err(Unavailable::Failed(message)) => Problem::artifact(message).into(),
            },
            Err(problem) => problem.clone().into(),
        };
        self.count(&object, &outcome);
        self.publish(&object, &journal, &outcome).await?;
        Ok(match settings {
            Ok(settings) => next_run(&outcome, &settings, session),
            Err(problem) => problem.is_transient().then(|| session.back_off(TRANSIENT_RETRY)),
        })
    }

    async fn sync(
        &self,
        settings: &Settings<'_>,
        snapshot: &Arc<Snapshot>,
        journal: &Journal<'_>,
        session: &mut Session,
    ) -> Result<Synced, Problem> {
        let (object, began) = (settings.object, Instant::now());
        let mut state = journal.load().await?;
        let baseline = baseline(object, &state.record, snapshot, session);
        let build = self.build(settings, snapshot, session).await?;
        let connection = self.connect(object, settings.spec).await?;
        if !connection.is_remote {
            lockout::check(&build, &self.context).await?;
        }
        let left_behind = journal.retarget(&mut state, &connection).await?;
        let offered = (snapshot.clone(), build);
        let (ref snapshot, build) =
            session.timetable.admit(offered, settings, &journal.object().status)?;
        let drift_policy = session.timetable.begin_sync(&settings.rules);

        let peers = Neighbourhood {
            controller: self,
            settings,
            connection: &connection,
            snapshot: Some(snapshot),
            build: Some(&build),
            baseline,
            owners: Default::default(),
        };
        let engine = Engine {
            target: &connection.target,
            policy: Policy { drift_policy, ..settings.policy(&self.context) },
            ignored: &settings.ignored,
            default_namespace: None,
            build_was_applied: status::was_applied(&journal.object().status, build.digest()),
            timeout: settings.timeout,
            hook_settings: settings.hook_settings(),
            ledger: journal,
            peers: &peers,
        };
        let mut report =
            engine.sync(&build, state, session.memory(&connection, &settings.spec.ignore)).await;
        let migrations = Migrations {
            controller: self,
            settings,
            connection: &connection,
            build: &build,
            journal,
        };
        while migrations.advance(&mut report, &mut session.absent_releases).await {
            let memory = session.memory(&connection, &settings.spec.ignore);
            report = engine.sync(&build, report.state, memory).await;
        }
        if left_behind > 0 {
            report.warnings.push(format!(
                "the target cluster changed: {left_behind} objects stay behind in the old one"
            ));
        }
        if report.is_complete() && report.holds().next().is_none() {
            session.settle(snapshot, Some(build.digest()));
        }
        let applied = Applied {
            settings,
            connection: &connection,
            build: &build,
            revision: &snapshot.revision,
            report: &report,
            status: &journal.object().status,
        };
        let health = self.check_health(applied, &mut session.checks).await;
        Ok(Synced { report, health, digest: build.digest(), took: began.elapsed() })
    }

    pub(super) async fn build(
        &self,
        settings: &Settings<'_>,
        snapshot: &Snapshot,
        session: &mut Session,
    ) -> Result<Arc<Build>, Problem> {
        let order = self.order(settings).await?;
        session.slot = Some(self.builder.slot(&order));
        let asked_for =
            requested_at(settings.object) != settings.object.status.last_handled_reconcile_at;
        // Half, so that a run which comes a moment early does not put the check off by an interval.
        let freshness =
            Freshness::Within(if asked_for { Duration::ZERO } else { settings.interval / 2 });
        let built = self.builder.build(&order, &snapshot.tree, freshness).await;
        built.result.clone().map_err(|failure| match failure.missing_path {
            true => Problem::artifact(failure.message),
            false => Problem::build(failure.message),
        })
    }

    async fn publish(
        &self,
        object: &Object<Kustomization>,
        journal: &Journal<'_>,
        outcome: &Outcome,
    ) -> Result<(), Error> {
        let (mut status, earlier_record) = (journal.object().status.clone(), journal.record());
        let report = outcome.report();
        if let Some(report) = report {
            status.set_inventory(&report.state.inventory);
        }
        if !journal.is_superseded() {
            status = status::conclude(object, status, outcome);
        }
        let stored = journal
            .commit(&status, report.map_or(&earlier_record, |report| &report.state.record))
            .await;
        for event in status::events(&object.status, &status, &earlier_record, outcome) {
            self.context.events.publish(object, event).await;
        }
        stored
    }
}

/// The revision that peers are compared with, to see which of them changed.
pub fn baseline(
    object: &Object<Kustomization>,
    record: &Record,
    snapshot: &Arc<Snapshot>,
    session: &mut Session,
) -> Option<Baseline> {
    let was_settled = object.status.last_applied_revision.as_ref() == Some(&snapshot.revision)
        && [NoteState::Held, NoteState::Moving, NoteState::Paused]
            .into_iter()
            .all(|state| record.notes_in(state).next().is_none());
    if session.settled.is_none() && was_settled {
        session.settle(snapshot, None);
    }
    session.settled.clone()
}

fn next_run(outcome: &Outcome, settings: &Settings, session: &mut Session) -> Option<Duration> {
    let Settings { interval, retry_interval, .. } = *settings;
    // What holds a Namespace may be on its way out, and no watch would tell.
    let may_empty = |report: &Report| {
        report
            .holds()
            .any(|hold| matches!(hold, Hold::Braked(Brake::Contains(_) | Brake::Protects(_))))
    };
    let delay = match outcome.problem().map(|problem| problem.retry) {
        Some(Retry::Never) => return None,
        Some(Retry::Soon) => {
            session.last_outage = Some(Instant::now());
            session.back_off(TRANSIENT_RETRY.min(retry_interval))
        }
        Some(Retry::EverLater) => session.back_off(retry_interval / 4) * 4,
        // An API server that has just started refuses everyone until it has loaded its roles.
        Some(Retry::AtRetryInterval)
            if session.last_outage.is_some_and(|at| at.elapsed() < 3 * TRANSIENT_RETRY) =>
        {
            session.back_off(TRANSIENT_RETRY.min(retry_interval))
        }
        None if outcome.report().is_some_and(may_empty) => session.back_off(interval / 8) * 8,
        retry => {
            session.reset_backoff();
            if retry.is_some() { retry_interval } else { interval }
        }
    };
    let due = outcome.report().and_then(|report| report.due).map(time_until);
    let by_policy = session.timetable.next_event(&settings.rules, outcome);
    [Some(delay), due, by_policy, outcome.health().and_then(|health| health.due)]
        .into_iter()
        .flatten()
        .min()
}

//! From the outcome of a run to status and events. Nothing else words them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use chrono::{SubsecRound, Utc};

use super::checks::{Checked, Verdict};
use super::policy::Wait;
use crate::api::ConditionStatus::{False, True, Unknown};
use crate::api::kustomization::{self, PRUNE_HELD, Status};
use crate::api::sync_policy::{DRIFTED, WAITING};
use crate::api::{Conditions, Interval, Kustomization, Object};
use crate::changeset::{APPROVE_PRUNE, Action, Hold};
use crate::cluster::Error;
use crate::cluster::events::{Event, Severity};
use crate::controller::source::Snapshot;
use crate::controller::store::requested_at;
use crate::manifest::Digest;
use crate::sync::record::{Note, NoteState};
use crate::sync::{Phase, Record, Report};

pub const RELEASED: &str = "Released";
const SUCCEEDED: &str = "ReconciliationSucceeded";
const FAILED: &str = "ReconciliationFailed";
const PROGRESSING: &str = "Progressing";
const UNHEALTHY: &str = "HealthCheckFailed";
const DEPENDENCY_NOT_READY: &str = "DependencyNotReady";
const WINDOW_CLOSED: &str = "WindowClosed";
const HISTORY_LENGTH: usize = 5;
/// How many objects a message names before it only counts them.
const MOST_LINES: usize = 20;

pub struct Outcome {
    /// The revision that was attempted.
    pub snapshot: Option<Arc<Snapshot>>,
    pub result: Result<Synced, Problem>,
    /// A newer revision, which a window holds back.
    pub wait: Option<Wait>,
}

pub struct Synced {
    pub report: Report,
    pub health: Option<Checked>,
    pub digest: Digest,
    pub took: Duration,
}

/// Why a Kustomization is not Ready.
#[derive(Clone, Debug)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Soon,
    /// After delays that double, up to the retry interval.
    EverLater,
    AtRetryInterval,
    /// Nothing has failed: something is under way, and the report says when to look again.
    WhenDue,
    /// Only a change of the Kustomization can help.
    Never,
}

impl Problem {
    pub fn failed(message: String) -> Self {
        Self { reason: FAILED, message, retry: Retry::AtRetryInterval }
    }

    pub fn invalid(message: String) -> Self {
        Self { retry: Retry::Never, ..Self::failed(message) }
    }

    pub fn denied(message: String) -> Self {
        Self { reason: "AccessDenied", ..Self::invalid(message) }
    }

    pub fn artifact(message: String) -> Self {
        Self { reason: "ArtifactFailed", ..Self::failed(message) }
    }

    pub fn build(message: String) -> Self {
        Self { reason: "BuildFailed", ..Self::failed(message) }
    }

    pub fn dependency(message: String) -> Self {
        Self { reason: DEPENDENCY_NOT_READY, ..Self::failed(message) }
    }

    pub fn expression(message: String) -> Self {
        Self { reason: "InvalidCELExpression", ..Self::invalid(message) }
    }

    pub fn outside_window(message: String) -> Self {
        Self { reason: WINDOW_CLOSED, ..Self::failed(message) }
    }

    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn is_transient(&self) -> bool {
        self.retry == Retry::Soon
    }

    fn of_health(health: &Checked) -> Option<Self> {
        let (reason, retry) = match health.verdict {
            Verdict::Healthy | Verdict::Recovering => return None,
            Verdict::Waiting => (PROGRESSING, Retry::WhenDue),
            Verdict::Failed => (UNHEALTHY, Retry::AtRetryInterval),
        };
        Some(Self { reason, message: health.message.clone(), retry })
    }

    fn of(report: &Report) -> Option<Self> {
        let record = &report.state.record;
        let is_blocked = record.notes_in(NoteState::OwnedElsewhere).next().is_some();
        let migrating = record.notes_in(NoteState::Migrating).filter(|_| is_blocked);
        let owned = migrating.chain(record.notes_in(NoteState::OwnedElsewhere)).map(advise);
        let mut all: Vec<_> = report.failures.iter().map(ToString::to_string).collect();
        all.sort();
        all.extend(owned);
        if let Some(waiting) = report.waiting.as_ref().filter(|_| all.is_empty()) {
            return Some(Self {
                reason: PROGRESSING,
                message: waiting.to_string(),
                retry: Retry::WhenDue,
            });
        }
        let reason = match report.failures.first().map(|failure| failure.phase) {
            Some(Phase::Prune) => "PruneFailed",
            Some(Phase::Hook) => "HookFailed",
            Some(Phase::Health) => UNHEALTHY,
            Some(_) => FAILED,
            None if report.is_complete() => return None,
            None => "OwnedElsewhere",
        };
        let retry = if report.failures.iter().any(|failure| failure.transient) {
            Retry::Soon
        } else if report.failures.iter().any(|failure| failure.premature) {
            Retry::EverLater
        } else {
            Retry::AtRetryInterval
        };
        Some(Self { reason, message: lines(all), retry })
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let retry = if error.is_transient() { Retry::Soon } else { Retry::AtRetryInterval };
        Self { retry, ..Self::failed(error.to_string()) }
    }
}

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        Self { snapshot: None, result: Err(problem), wait: None }
    }
}

impl Outcome {
    pub fn report(&self) -> Option<&Report> {
        self.result.as_ref().ok().map(|synced| &synced.report)
    }

    pub fn health(&self) -> Option<&Checked> {
        self.result.as_ref().ok()?.health.as_ref()
    }

    pub fn problem(&self) -> Option<Problem> {
        match &self.result {
            Ok(synced) => {
                Problem::of(&synced.report).or_else(|| Problem::of_health(self.health()?))
            }
            Err(problem) => Some(problem.clone()),
        }
    }

    fn revision(&self) -> Option<String> {
        self.snapshot.as_ref().map(|snapshot| snapshot.revision.clone())
    }
}

/// Says that the spec and the latest `flux reconcile` were seen.
pub fn acknowledged(object: &Object<Kustomization>, status: Status) -> Status {
    let last_handled_reconcile_at = requested_at(object).or(status.last_handled_reconcile_at);
    Status { observed_generation: object.meta.generation, last_handled_reconcile_at, ..status }
}

pub fn mark_progressing(status: &mut Status, generation: i64) {
    set_progressing(&mut status.conditions, "Reconciliation in progress", generation);
}

fn set_progressing(conditions: &mut Conditions, message: &str, generation: i64) {
    conditions.remove(Conditions::STALLED);
    conditions.set(Conditions::RECONCILING, True, PROGRESSING, message, generation);
    conditions.set(Conditions::READY, Unknown, PROGRESSING, message, generation);
}

pub fn was_applied(status: &Status, build: Digest) -> bool {
    let latest = status.history.iter().flatten().next();
    latest.is_some_and(|latest| {
        latest.digest == build.to_string() && latest.last_reconciled_status == SUCCEEDED
    })
}

/// Whether all of the build was applied, and no other since. It may have failed in other ways.
pub fn is_latest_applied(status: &Status, build: Digest) -> bool {
    let digest = build.to_string();
    let mut latest = status.history.iter().flatten().take_while(|entry| entry.digest == digest);
    latest.any(|entry| [SUCCEEDED, UNHEALTHY].contains(&entry.last_reconciled_status.as_str()))
}

/// The status after a run. A run that found nothing new leaves it as it was.
pub fn conclude(object: &Object<Kustomization>, status: Status, outcome: &Outcome) -> Status {
    let (mut status, generation, problem) =
        (acknowledged(object, status), object.meta.generation, outcome.problem());
    status.last_attempted_revision = outcome.revision().or(status.last_attempted_revision);
    set_waiting(&mut status.conditions, outcome.wait.as_ref(), generation);
    // A revision that waits takes nothing from the readiness of the one in force.
    if outcome.wait.is_some()
        && outcome.result.is_err()
        && status.conditions.is_true(Conditions::READY)
    {
        return status;
    }
    set_readiness(&mut status.conditions, problem.as_ref(), generation);
    let (Ok(synced), Some(snapshot)) = (&outcome.result, &outcome.snapshot) else { return status };
    let record = &synced.report.state.record;
    if problem.is_none() {
        let contested = record.notes_in(NoteState::Contested).map(explain);
        let message = lines(
            [format!("Applied revision: {}", snapshot.revision)].into_iter().chain(contested),
        );
        status.conditions.set(Conditions::READY, True, SUCCEEDED, &message, generation);
        status.last_applied_revision = Some(snapshot.revision.clone());
        status.last_applied_origin_revision.clone_from(&snapshot.origin_revision);
    }
    set_prune_held(&mut status.conditions, record, generation);
    set_drifted(&mut status.conditions, record, generation);
    set_healthy(&mut status.conditions, outcome.health(), generation);
    let reason = problem.map_or(SUCCEEDED, |problem| problem.reason);
    if reason != PROGRESSING {
        enter_history(status.history.get_or_insert_default(), synced, snapshot, reason);
    }
    status
}

/// The status of a Kustomization whose deletion has to wait. Its inventory stays whole meanwhile.
pub fn while_deleting(object: &Object<Kustomization>, report: &Report) -> Status {
    let (mut status, generation) =
        (acknowledged(object, object.status.clone()), object.meta.generation);
    match Problem::of(report) {
        Some(problem) => set_readiness(&mut status.conditions, Some(&problem), generation),
        None => mark_progressing(&mut status, generation),
    }
    set_prune_held(&mut status.conditions, &report.state.record, generation);
    status
}

fn set_readiness(conditions: &mut Conditions, problem: Option<&Problem>, generation: i64) {
    if let Some(waiting) = problem.filter(|problem| problem.retry == Retry::WhenDue) {
        return set_progressing(conditions, &waiting.message, generation);
    }
    let sign = problem.map(|problem| match problem.retry {
        Retry::Never => (Conditions::STALLED, problem.reason),
        _ => (Conditions::RECONCILING, "ProgressingWithRetry"),
    });
    for kind in [Conditions::RECONCILING, Conditions::STALLED] {
        match sign.zip(problem) {
            Some(((shown, reason), problem)) if shown == kind => {
                conditions.set(kind, True, reason, &problem.message, generation)
            }
            _ => conditions.remove(kind),
        }
    }
    if let Some(problem) = problem {
        conditions.set(Conditions::READY, False, problem.reason, &problem.message, generation);
    }
}

fn set_healthy(conditions: &mut Conditions, health: Option<&Checked>, generation: i64) {
    let Some(health) = health else { return conditions.remove(Conditions::HEALTHY) };
    let (status, reason) = match health.verdict {
        Verdict::Healthy => (True, "Succeeded"),
        Verdict::Waiting | Verdict::Recovering => (Unknown, PROGRESSING),
        Verdict::Failed => (False, UNHEALTHY),
    };
    conditions.set(Conditions::HEALTHY, status, reason, &health.message, generation);
}

fn set_waiting(conditions: &mut Conditions, wait: Option<&Wait>, generation: i64) {
    match wait {
        Some(wait) => conditions.set(WAITING, True, WINDOW_CLOSED, &wait.to_string(), generation),
        None => conditions.remove(WAITING),
    }
}

fn set_drifted(conditions: &mut Conditions, record: &Record, generation: i64) {
    match lines(record.notes_in(NoteState::Drifted).map(explain)) {
        drifted if drifted.is_empty() => conditions.remove(DRIFTED),
        drifted => conditions.set(DRIFTED, True, "DriftDetected", &drifted, generation),
    }
}

fn set_prune_held(conditions: &mut Conditions, record: &Record, generation: i64) {
    let held = lines(record.notes_in(NoteState::Held).map(explain));
    if held.is_empty() {
        return conditions.remove(PRUNE_HELD);
    }
    let how = record.approval.as_ref().map(|digest| {
        format!("\nto let them go, run holdfast approve, or set {APPROVE_PRUNE}: \"{digest}\"")
    });
    conditions.set(
        PRUNE_HELD,
        True,
        PRUNE_HELD,
        &format!("deletions are held: {held}{}", how.unwrap_or_default()),
        generation,
    );
}

fn enter_history(
    history: &mut Vec<kustomization::Snapshot>,
    synced: &Synced,
    snapshot: &Snapshot,
    reason: &str,
) {
    let (digest, now) = (synced.digest.to_string(), Utc::now().trunc_subsecs(0));
    let revisions = [
        ("revision", Some(&snapshot.revision)),
        ("originRevision", snapshot.origin_revision.as_ref()),
    ];
    let metadata: BTreeMap<_, _> = revisions
        .into_iter()
        .filter_map(|(key, value)| Some((key.into(), value?.clone())))
        .collect();
    let same = history
        .iter()
        .position(|entry| entry.digest == digest && entry.last_reconciled_status == reason);
    if same == Some(0)
        && history.first().is_some_and(|latest| latest.metadata.as_ref() == Some(&metadata))
    {
        return;
    }
    let earlier = same.map(|index| history.remove(index));
    let entry = kustomization::Snapshot {
        digest,
        first_reconciled: earlier.as_ref().map_or(now, |earlier| earlier.first_reconciled),
        last_reconciled: now,
        last_reconciled_duration: Interval::from(synced.took).0,
        last_reconciled_status: reason.into(),
        total_reconciliations: earlier
            .map_or(1, |earlier| earlier.total_reconciliations.saturating_add(1)),
        metadata: Some(metadata),
    };
    history.insert(0, entry);
    history.truncate(HISTORY_LENGTH);
}

/// An event says what is new, so a run that found nothing new has none.
pub fn events(
    before: &Status,
    after: &Status,
    earlier_record: &Record,
    outcome: &Outcome,
) -> Vec<Event> {
    let mut events = Vec::new();
    let mut add = |severity, reason, message: String| {
        events.extend((!message.is_empty()).then(|| Event {
            severity,
            reason,
            message,
            revision: outcome.revision(),
        }));
    };
    let news = |kind: &str| {
        let message = |status: &Status| {
            status.conditions.get(kind).map(|condition| condition.message.clone())
        };
        message(after).filter(|now| message(before).as_ref() != Some(now)).unwrap_or_default()
    };
    let written = lines(outcome.report().into_iter().flat_map(Report::writes));
    add(Severity::Normal, WINDOW_CLOSED, news(WAITING));
    match outcome.problem() {
        Some(problem) if problem.reason == WINDOW_CLOSED => {}
        // Each Pod that comes up changes the message, which is no news.
        Some(problem) if problem.retry == Retry::WhenDue && outcome.health().is_some() => {
            add(Severity::Normal, PROGRESSING, written)
        }
        Some(problem) => {
            let waits = problem.retry == Retry::WhenDue || problem.reason == DEPENDENCY_NOT_READY;
            let severity = if waits { Severity::Normal } else { Severity::Warning };
            add(Severity::Normal, PROGRESSING, written);
            add(severity, problem.reason, news(Conditions::READY));
        }
        None if written.is_empty() && before.conditions.is_true(Conditions::READY) => {}
        None => add(
            Severity::Normal,
            SUCCEEDED,
            format!("Applied revision: {}\n{written}", outcome.revision().unwrap_or_default())
                .trim()
                .into(),
        ),
    }
    if let Some(report) = outcome.report() {
        let was_contested = |note: &&Note| {
            earlier_record
                .notes_in(NoteState::Contested)
                .any(|earlier| earlier.object == note.object)
        };
        let contested =
            report.state.record.notes_in(NoteState::Contested).filter(|note| !was_contested(note));
        add(Severity::Normal, "HookEnded", lines(&report.hooks));
        add(Severity::Normal, RELEASED, lines(report.released()));
        add(Severity::Warning, PRUNE_HELD, news(PRUNE_HELD));
        add(Severity::Warning, DRIFTED, news(DRIFTED));
        add(Severity::Warning, "Contested", lines(contested.map(advise)));
        add(Severity::Warning, "AppliedWithWarnings", lines(&report.warnings));
    }
    events
}

/// What a pass over a deleted Kustomization's inventory did, and, on the last, what it leaves.
pub fn deletion_event(report: &Report, is_last: bool) -> Option<Event> {
    let abandoned = report.changes.iter().filter_map(|change| match &change.action {
        Action::Hold(hold @ (Hold::Braked(_) | Hold::Paused(_))) => {
            Some(format!("{} released: {hold}", change.id))
        }
        _ => None,
    });
    let failed = report.failures.iter().map(|failure| format!("not deleted: {failure}"));
    let unfinished = report.waiting.iter().map(|waiting| format!("gave up {waiting}"));
    let troubles: Vec<_> = abandoned
        .chain(failed)
        .chain(unfinished)
        .chain(report.warnings.clone())
        .filter(|_| is_last)
        .collect();
    let (severity, reason) = if troubles.is_empty() {
        (Severity::Normal, SUCCEEDED)
    } else {
        (Severity::Warning, RELEASED)
    };
    let routine =
        report.released().filter(|_| is_last).chain(report.writes()).map(ToString::to_string);
    let message = lines(troubles.into_iter().chain(report.hooks.clone()).chain(routine));
    (!message.is_empty()).then_some(Event { severity, reason, message, revision: None })
}

fn explain(note: &Note) -> String {
    format!("{}: {}", note.object, note.reason)
}

fn advise(note: &Note) -> String {
    format!("{}; {}", explain(note), note.advice)
}

pub fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut lines: Vec<_> = items.by_ref().take(MOST_LINES).map(|item| item.to_string()).collect();
    lines.extend(
        Some(items.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")),
    );
    lines.join("\n")
}

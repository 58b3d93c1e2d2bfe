//! From the outcome of a run to the status. Nothing else words it.

use std::collections::BTreeMap;

use chrono::{SubsecRound, Utc};

use super::release_status;
use crate::api::ConditionStatus::{False, True, Unknown};
use crate::api::kustomization::{self, PRUNE_HELD, Status};
use crate::api::kustomization_set::stages::STAGED;
use crate::api::sync_policy::{DRIFTED, ROLLED_BACK, WAITING};
use crate::api::{Conditions, Interval};
use crate::changeset::APPROVE_PRUNE;
use crate::delivery::reason::{PROGRESSING, RETRIES_EXCEEDED, SUCCEEDED, UNHEALTHY};
use crate::delivery::{
    Checked, Delivered, Outcome, OwnerObject, Problem, Retry, StatusMut, Verdict, Wait, lines,
};
use crate::rollout::Pin;
use crate::source::Artifact;
use crate::sync::record::{Note, NoteState};
use crate::sync::{Record, Report, approve_command};

const HISTORY_LENGTH: usize = 5;

/// The status after a run. A run that found nothing new leaves it as it was.
pub fn conclude(status: &mut StatusMut, object: &OwnerObject, outcome: &Outcome) {
    let (generation, problem) = (object.meta().generation, outcome.problem());
    status.acknowledge(object);
    let conditions = status.conditions();
    set_waiting(conditions, outcome.wait.as_ref(), generation);
    set_rolled_back(conditions, object, outcome);
    set_staged(conditions, object);
    // A revision that waits takes nothing from the readiness of the one in force.
    if !problem.as_ref().is_some_and(Problem::is_wait) || !conditions.is_true(Conditions::READY) {
        set_readiness(conditions, problem.as_ref(), generation);
    }
    if let Some(record) = outcome.report().map(|report| &report.state.record) {
        set_prune_held(conditions, record, object);
        set_drifted(conditions, record, generation);
    }
    match status {
        StatusMut::Kustomization(status) => {
            conclude_kustomization(status, generation, problem, outcome)
        }
        StatusMut::HelmRelease(status) => release_status::conclude(status, generation, outcome),
    }
}

fn conclude_kustomization(
    status: &mut Status,
    generation: i64,
    problem: Option<Problem>,
    outcome: &Outcome,
) {
    status.last_attempted_revision = outcome.revision().or(status.last_attempted_revision.take());
    let (Ok(delivered), Some(artifact)) = (&outcome.result, &outcome.artifact) else { return };
    if problem.is_none() {
        let contested =
            delivered.report.state.record.notes_in(NoteState::Contested).map(Note::with_reason);
        let message = lines(
            [format!("Applied revision: {}", artifact.revision)].into_iter().chain(contested),
        );
        status.conditions.set(Conditions::READY, True, SUCCEEDED, &message, generation);
        status.last_applied_revision = Some(artifact.revision.clone());
        status.last_applied_origin_revision.clone_from(&artifact.origin_revision);
    }
    set_healthy(&mut status.conditions, outcome.health(), generation);
    let reason = problem.map_or(SUCCEEDED, |problem| problem.reason);
    if reason != PROGRESSING {
        enter_history(status.history.get_or_insert_default(), delivered, artifact, reason);
    }
}

/// The status of an owner whose deletion has to wait. Its inventory stays whole meanwhile.
pub fn while_deleting(status: &mut StatusMut, object: &OwnerObject, report: &Report) {
    let (generation, record) = (object.meta().generation, &report.state.record);
    status.acknowledge(object);
    let conditions = status.conditions();
    match Problem::of(report) {
        Some(problem) => set_readiness(conditions, Some(&problem), generation),
        None => {
            let why = record.waiting.first().map(Note::with_reason);
            conditions.set_progressing(
                why.as_deref().unwrap_or("Reconciliation in progress"),
                generation,
            );
        }
    }
    set_prune_held(conditions, record, object);
}

/// For an owner whose deletion cannot begin yet.
pub fn before_deleting(status: &mut StatusMut, object: &OwnerObject, why: &str) {
    status.acknowledge(object);
    status.conditions().set_progressing(why, object.meta().generation);
}

fn set_readiness(conditions: &mut Conditions, problem: Option<&Problem>, generation: i64) {
    if let Some(waiting) = problem.filter(|problem| problem.retry == Retry::WhenDue) {
        return conditions.set_progressing(&waiting.message, generation);
    }
    let sign = problem.map(|problem| match problem.retry {
        Retry::Never => (Conditions::STALLED, problem.reason),
        Retry::Exceeded => (Conditions::STALLED, RETRIES_EXCEEDED),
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
        Some(wait) => conditions.set(WAITING, True, wait.reason(), &wait.to_string(), generation),
        None => conditions.remove(WAITING),
    }
}

/// It is unknown until the pinned revision has been attempted.
fn set_rolled_back(conditions: &mut Conditions, object: &OwnerObject, outcome: &Outcome) {
    let (generation, before) = (object.meta().generation, conditions.get(ROLLED_BACK));
    match (Pin::of(object.meta()), &outcome.rollback) {
        (Some(pin), _) => {
            let message = pin.to_string();
            let was_true = before.is_some_and(|it| {
                it.status == True && it.message.lines().next() == message.lines().next()
            });
            let status = if outcome.is_pinned || was_true { True } else { Unknown };
            conditions.set(ROLLED_BACK, status, pin.reason(), &message, generation);
        }
        (None, Some(Err(refusal))) => {
            conditions.set(ROLLED_BACK, False, refusal.reason(), &refusal.to_string(), generation)
        }
        (None, _) => conditions.remove(ROLLED_BACK),
    }
}

fn set_staged(conditions: &mut Conditions, object: &OwnerObject) {
    match object.stage() {
        Some(stage) => conditions.set(
            STAGED,
            True,
            "RevisionChosen",
            &stage.to_string(),
            object.meta().generation,
        ),
        None => conditions.remove(STAGED),
    }
}

fn set_drifted(conditions: &mut Conditions, record: &Record, generation: i64) {
    match lines(record.notes_in(NoteState::Drifted).map(Note::with_reason)) {
        drifted if drifted.is_empty() => conditions.remove(DRIFTED),
        drifted => conditions.set(DRIFTED, True, "DriftDetected", &drifted, generation),
    }
}

fn set_prune_held(conditions: &mut Conditions, record: &Record, object: &OwnerObject) {
    let held = lines(record.notes_in(NoteState::Held).map(Note::with_reason));
    if held.is_empty() {
        return conditions.remove(PRUNE_HELD);
    }
    let how = record.approvals.pending.as_ref().map(|digest| {
        let command = approve_command(&object.owner(), digest);
        format!("\nto delete those that only need approval, run {command}, or set {APPROVE_PRUNE}: \"{digest}\"")
    });
    conditions.set(
        PRUNE_HELD,
        True,
        PRUNE_HELD,
        &format!("deletions are held: {held}{}", how.unwrap_or_default()),
        object.meta().generation,
    );
}

fn enter_history(
    history: &mut Vec<kustomization::Snapshot>,
    delivered: &Delivered,
    artifact: &Artifact,
    reason: &str,
) {
    let (digest, now) = (delivered.build.digest().to_string(), Utc::now().trunc_subsecs(0));
    let revisions = [
        ("revision", Some(&artifact.revision)),
        ("originRevision", artifact.origin_revision.as_ref()),
    ];
    let metadata: BTreeMap<_, _> = revisions
        .into_iter()
        .filter_map(|(key, value)| Some((key.into(), value?.clone())))
        .chain(artifact.commit.iter().flat_map(|commit| commit.as_metadata()))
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
        last_reconciled_duration: Interval::from(delivered.took).0,
        last_reconciled_status: reason.into(),
        total_reconciliations: earlier
            .map_or(1, |earlier| earlier.total_reconciliations.saturating_add(1)),
        metadata: Some(metadata),
    };
    history.insert(0, entry);
    history.truncate(HISTORY_LENGTH);
}

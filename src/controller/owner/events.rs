//! From the outcome of a run to events. Nothing else words them.

use crate::api::kustomization::PRUNE_HELD;
use crate::api::sync_policy::{DRIFTED, ROLLED_BACK, WAITING};
use crate::api::{ConditionStatus, Conditions, Interval};
use crate::changeset::Hold;
use crate::cluster::events::{Details, Event, Severity};
use crate::delivery::reason::{
    ARTIFACT_FAILED, BUILD_FAILED, DEPENDENCY_NOT_READY, FAILED, OWNED_ELSEWHERE, PROGRESSING,
    SOURCE_NOT_READY, SUCCEEDED, UNHEALTHY, UNMANAGED,
};
use crate::delivery::{Outcome, OwnerObject, OwnerStatus, Problem, Retry, lines};
use crate::rollout::Pin;
use crate::sync::record::{Note, NoteState};
use crate::sync::{Record, Report};

pub fn details(outcome: &Outcome) -> Details {
    let (artifact, release) = (outcome.artifact.as_ref(), outcome.release.as_ref());
    let metadata = [
        // Git providers find the commit of an OCI artifact by it.
        ("originRevision", artifact.and_then(|it| it.origin_revision.clone())),
        ("app-version", release.and_then(|it| it.history.first()?.app_version.clone())),
    ];
    Details {
        metadata: metadata.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
        commit: artifact.and_then(|it| it.commit.clone()),
        changes: lines(outcome.report().into_iter().flat_map(Report::writes)),
    }
}

/// An event says what is new, so a run that found nothing new has none.
pub fn after_run(
    before: &OwnerStatus,
    after: &OwnerStatus,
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
        let message = |status: &OwnerStatus| {
            status.conditions.get(kind).map(|condition| condition.message.clone())
        };
        message(after).filter(|now| message(before).as_ref() != Some(now)).unwrap_or_default()
    };
    let written = lines(outcome.report().into_iter().flat_map(Report::writes));
    outcome.wait.iter().for_each(|wait| add(Severity::Normal, wait.reason(), news(WAITING)));
    let mut failure = None;
    match outcome.problem() {
        Some(problem) if problem.is_wait() => {}
        // Each Pod that comes up changes the message, which is no news.
        Some(problem) if problem.retry == Retry::WhenDue && outcome.health().is_some() => {
            add(Severity::Normal, PROGRESSING, written)
        }
        Some(problem) => {
            add(Severity::Normal, PROGRESSING, written);
            // Each commit is told that it failed, even where the words are the same.
            let message = match before.attempted_revision == after.attempted_revision {
                false if is_failure(&problem, outcome) => problem.message.clone(),
                _ => news(Conditions::READY),
            };
            failure = Some((problem, message));
        }
        None if let Some(told) = outcome.release.as_ref().and_then(|it| it.success()) => {
            let is_new = !news(Conditions::READY).is_empty();
            let is_drift =
                outcome.report().is_some_and(|it| it.writes().all(|it| it.action.undoes_drift()));
            let reason = if is_new {
                told.reason
            } else if is_drift {
                "DriftCorrected"
            } else {
                SUCCEEDED
            };
            let heading = if is_new { told.message.as_str() } else { "" };
            add(Severity::Normal, reason, format!("{heading}\n{written}").trim().into());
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
        add(Severity::Normal, UNMANAGED, lines(report.left_behind()));
        add(Severity::Warning, PRUNE_HELD, news(PRUNE_HELD));
        add(Severity::Warning, DRIFTED, news(DRIFTED));
        add(Severity::Warning, "Contested", lines(contested.map(Note::with_advice)));
        add(Severity::Warning, "AppliedWithWarnings", lines(&report.warnings));
    }
    // Last, since a Git provider shows a commit's latest event.
    if let Some((problem, message)) = failure {
        let severity =
            if is_failure(&problem, outcome) { Severity::Warning } else { Severity::Normal };
        match &outcome.rollback {
            None => add(severity, problem.reason, message),
            // Its own event has the failure.
            Some(Ok(_)) => {}
            Some(Err(_)) if message.is_empty() => {
                add(Severity::Normal, "NotRolledBack", news(ROLLED_BACK))
            }
            Some(Err(refusal)) => add(severity, problem.reason, format!("{message}\n{refusal}")),
        }
    }
    events.extend(outcome.rollback.iter().flatten().map(|it| of_pin(&it.clone().into())));
    // The event of a failure has them already.
    let causes = outcome.causes().filter(|causes| causes.due.is_some());
    let causes =
        causes.iter().flat_map(|it| &it.news).map(|it| Event::of_cause(it, outcome.revision()));
    // Where a rollback may follow, that is the one thing to be warned of.
    events.extend(causes.map(|it| {
        if outcome.may_roll_back { Event { severity: Severity::Normal, ..it } } else { it }
    }));
    events
}

/// An automatic rollback is a warning about the revision that it undoes.
fn of_pin(pin: &Pin) -> Event {
    let revert = pin.revert_command().map(|command| format!("\nto undo it in Git, run {command}"));
    let message = format!("{pin}{}", revert.unwrap_or_default());
    match pin.rollback.as_ref().filter(|_| pin.is_automatic()) {
        Some(rollback) => {
            Event { revision: Some(rollback.from.clone()), ..Event::warning(ROLLED_BACK, message) }
        }
        None => Event {
            severity: Severity::Normal,
            reason: "Pinned",
            message,
            revision: Some(pin.revision.clone()),
        },
    }
}

/// For a pin that a person has set, and for the end of any.
pub fn after_pinning(
    pin: Option<&Pin>,
    before: &OwnerStatus,
    after: &OwnerStatus,
) -> Option<Event> {
    let told = |status: &OwnerStatus| {
        status
            .conditions
            .get(ROLLED_BACK)
            .filter(|it| it.status != ConditionStatus::False)
            .map(|it| it.message.clone())
    };
    let message = "it is no longer pinned".into();
    let ended = Event { severity: Severity::Normal, reason: "Unpinned", message, revision: None };
    (told(before) != told(after))
        .then(|| pin.map_or(ended, of_pin))
        .filter(|it| it.severity == Severity::Normal)
}

/// As opposed to a wait, which pages nobody.
fn is_failure(problem: &Problem, outcome: &Outcome) -> bool {
    let awaits_migration =
        problem.reason == OWNED_ELSEWHERE && outcome.report().is_some_and(|it| it.is_migrating);
    !(problem.retry == Retry::WhenDue
        || problem.reason == DEPENDENCY_NOT_READY
        || problem.is_wait()
        || awaits_migration)
}

/// A failure that `events` does not tell of. Alerts that end by themselves need it again.
pub fn lasting_failure(events: &[Event], outcome: &Outcome) -> Option<Event> {
    let Problem { reason, message, .. } = outcome.problem().filter(|it| is_failure(it, outcome))?;
    let event =
        Event { severity: Severity::Warning, reason, message, revision: outcome.revision() };
    events.iter().all(|told| ![reason, ROLLED_BACK].contains(&told.reason)).then_some(event)
}

/// The same for held deletions, drift and an automatic rollback.
pub fn lasting_warnings(
    events: &[Event],
    pin: Option<&Pin>,
    status: &OwnerStatus,
    outcome: &Outcome,
) -> Vec<Event> {
    let lasting = |reason: &'static str| {
        let condition = status
            .conditions
            .get(reason)
            .filter(|_| events.iter().all(|told| told.reason != reason))?;
        Some(Event {
            revision: outcome.revision(),
            ..Event::warning(reason, condition.message.clone())
        })
    };
    let rollback = pin.filter(|it| it.is_automatic()).map(of_pin);
    [PRUNE_HELD, DRIFTED].into_iter().filter_map(lasting).chain(rollback).collect()
}

/// What an earlier process has told of, and this run has ended.
pub fn ended_failure(before: &OwnerStatus, after: &OwnerStatus) -> Option<Event> {
    let (_, reason) = before.failure().filter(|_| after.conditions.is_true(Conditions::READY))?;
    let known = [
        FAILED,
        UNHEALTHY,
        ARTIFACT_FAILED,
        SOURCE_NOT_READY,
        BUILD_FAILED,
        "InstallFailed",
        "UpgradeFailed",
    ];
    let (reason, ready) =
        (known.into_iter().find(|it| *it == reason)?, before.conditions.get(Conditions::READY)?);
    Some(Event {
        revision: before.attempted_revision.map(String::from),
        ..Event::warning(reason, ready.message.clone())
    })
}

/// The event by which a Git provider turns a commit green. Its metadata says so, and chat
/// providers pass it over. The time taken keeps it from being dropped as a repetition.
pub fn commit_status(
    before: &OwnerStatus,
    after: &OwnerStatus,
    events: &[Event],
    outcome: &Outcome,
) -> Option<Event> {
    let applied = |status: &OwnerStatus| {
        status
            .applied_revision
            .map(String::from)
            .filter(|_| status.conditions.is_true(Conditions::READY))
    };
    // A warning has turned it red.
    let has_warned = events.iter().any(|event| event.severity == Severity::Warning);
    let revision = applied(after).filter(|now| {
        outcome.release.is_none() && (has_warned || applied(before).as_ref() != Some(now))
    })?;
    let took = Interval::from(outcome.result.as_ref().ok()?.took).0;
    let message = format!("Applied in {took}");
    Some(Event { severity: Severity::Normal, reason: SUCCEEDED, message, revision: Some(revision) })
}

/// What a pass over a deleted owner's inventory did, and, on the last, what it leaves.
pub fn after_deleting(report: &Report, is_last: bool) -> Option<Event> {
    let abandoned = report.changes.iter().filter_map(|change| {
        let hold = change
            .action
            .hold()
            .filter(|hold| !hold.is_handover() && **hold != Hold::Terminating)?;
        Some(format!("{} no longer managed: {hold}", change.id))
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
        (Severity::Warning, UNMANAGED)
    };
    let routine =
        report.left_behind().filter(|_| is_last).chain(report.writes()).map(ToString::to_string);
    let message = lines(troubles.into_iter().chain(report.hooks.clone()).chain(routine));
    (!message.is_empty()).then_some(Event { severity, reason, message, revision: None })
}

/// For a deleted owner that deletes nothing, as it was told to or because it cannot.
pub fn left_in_place(object: &OwnerObject, why: &Problem) -> Event {
    let (kind, count) =
        (object.kind().name(), object.listed().map_or(0, |inventory| inventory.len()));
    let message = format!("the {kind} is deleted and leaves {count} objects in place: {why}");
    let severity = if why.reason == UNMANAGED { Severity::Normal } else { Severity::Warning };
    Event { severity, reason: UNMANAGED, message, revision: None }
}

//! A set's status: how many targets are ready, and what is wrong with the others.

use chrono::Utc;

use crate::api::ConditionStatus::{False, True, Unknown};
use crate::api::kustomization_set::members::Member;
use crate::api::kustomization_set::stages::{HALTED, Staged};
use crate::api::kustomization_set::{Status, UnreadyTarget};
use crate::api::sync_policy::WAITING;
use crate::api::{Conditions, Kustomization, KustomizationSet, Object, shorten};
use crate::cluster::Error;
use crate::cluster::events::{Event, Severity};
use crate::delivery::lines;
use crate::delivery::reason::{APPROVAL_NEEDED, FAILED, PROGRESSING, SUCCEEDED};
use crate::manifest::{Meta, some_of};
use crate::rollout::Pin;
use crate::rollout::stages::{Phase, Progress};

const TARGETS_NOT_READY: &str = "TargetsNotReady";
/// With these limits the status of any fleet fits into its object.
const MOST_LISTED: usize = 1000;
const LONGEST_MESSAGE: usize = 500;

/// Why a target is not ready, unless it is. `child` is its Kustomization, or why it has none.
pub fn unready(
    member: &Member,
    child: Result<Option<&Object<Kustomization>>, &Error>,
) -> Option<UnreadyTarget> {
    let (reason, message) = match child {
        Err(error) => (FAILED, &*error.to_string()),
        Ok(None) => (
            PROGRESSING,
            &*format!(
                "no revision has reached it in the stage {}",
                member.stage.as_deref().unwrap_or_default()
            ),
        ),
        Ok(Some(child)) if child.meta.is_terminating() => {
            (PROGRESSING, "its Kustomization is being deleted")
        }
        Ok(Some(child @ Object { meta, status, .. })) => match status
            .conditions
            .get(Conditions::READY)
        {
            Some(ready) if status.observed_generation == meta.generation => match ready.status {
                True if Pin::of(meta).is_none() => return None,
                _ if !Staged::is_seen(meta, &status.conditions)
                    && child.pause(Utc::now()).is_none() =>
                {
                    (PROGRESSING, "it has yet to try its stage's revision")
                }
                True => return None,
                False => (ready.reason.as_str(), ready.message.as_str()),
                Unknown => (PROGRESSING, ready.message.as_str()),
            },
            _ => (PROGRESSING, "its Kustomization has yet to be reconciled"),
        },
    };
    let message = shorten(message, LONGEST_MESSAGE);
    Some(UnreadyTarget { name: member.target.clone(), reason: reason.into(), message })
}

pub fn counted(
    set: &Object<KustomizationSet>,
    targets: usize,
    mut others: Vec<UnreadyTarget>,
) -> Status {
    let (mut conditions, generation) = (set.status.conditions.clone(), set.meta.generation);
    let ready = targets.saturating_sub(others.len());
    others.sort_by_key(|one| one.reason == PROGRESSING);
    let (status, reason) = match others.first() {
        None => (True, SUCCEEDED),
        Some(worst) if worst.reason == PROGRESSING => (Unknown, PROGRESSING),
        Some(_) => (False, TARGETS_NOT_READY),
    };
    let mut message = format!("{ready} of {targets} targets are ready");
    if let Some(UnreadyTarget { name, message: why, .. }) = others.first() {
        let names: Vec<_> = others.iter().map(|one| &one.name).collect();
        message += &format!("; not ready: {}\n{name}: {why}", some_of(&names, 20));
    }
    conditions.set(Conditions::READY, status, reason, &message, generation);
    others.truncate(MOST_LISTED);
    Status {
        observed_generation: generation,
        conditions,
        targets: targets.try_into().ok(),
        ready_targets: ready.try_into().ok(),
        not_ready: others,
        ..set.status.clone()
    }
}

/// The status of a set whose targets are not known.
pub fn failed(set: &Object<KustomizationSet>, why: &str) -> Status {
    let (mut conditions, generation) = (set.status.conditions.clone(), set.meta.generation);
    conditions.set(Conditions::READY, False, FAILED, why, generation);
    let Status { stages, rollouts, templates, .. } = set.status.clone();
    Status {
        observed_generation: generation,
        conditions,
        stages,
        rollouts,
        templates,
        ..Status::default()
    }
}

/// `status` with the stages of `decided`. A soak or an approval takes nothing from its readiness.
pub fn with_stages(set: &Meta, status: Status, decided: Status) -> Status {
    let Status { stages, rollouts, templates, conditions: before, .. } = decided;
    let mut status = Status { stages, rollouts, templates, ..status };
    if let Some(stage) = status.stages.iter().find(|it| it.phase == Phase::Halted) {
        let rollout =
            status.rollout(stage.rollout.as_ref()).map(|it| it.describe(None)).unwrap_or_default();
        let message = format!(
            "the rollout of {rollout} is halted in the stage {}; {}",
            stage.name, stage.message
        );
        status.conditions = before;
        status.conditions.set(Conditions::READY, False, HALTED, &message, set.generation);
    }
    match lines(status.stages.iter().filter_map(|stage| awaited(set, &status, stage))) {
        none if none.is_empty() => status.conditions.remove(WAITING),
        some => status.conditions.set(WAITING, True, APPROVAL_NEEDED, &some, set.generation),
    }
    status
}

fn awaited(set: &Meta, status: &Status, stage: &Progress) -> Option<String> {
    let (digest, Meta { name, namespace, .. }) = (stage.approval.as_ref()?, set);
    Some(format!(
        "{} waits for approval to enter the stage {}: run holdfast approve kustomizationset/{name} -n {namespace} --digest {digest}",
        status.describe_next(stage)?,
        stage.name
    ))
}

/// What has become of its rollouts, short of a halt.
pub fn of_stages(before: &Status, after: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    let mut add = |reason, message| {
        events.push(Event { severity: Severity::Normal, reason, message, revision: None })
    };
    for (index, stage) in after.stages.iter().enumerate() {
        let earlier =
            before.stages.iter().find(|it| it.name == stage.name).cloned().unwrap_or_default();
        let describe = |name: &Option<String>| {
            Some(after.rollout(name.as_ref())?.describe(before.rollout(earlier.rollout.as_ref())))
        };
        if let Some(rollout) = describe(&stage.rollout).filter(|_| stage.rollout != earlier.rollout)
        {
            add(
                "StageEntered",
                match (stage.phase, &stage.approved_by) {
                    (Phase::Skipped, _) => {
                        format!("{rollout} skips the stage {}: {}", stage.name, stage.message)
                    }
                    (_, Some(user)) => {
                        format!("{rollout} enters the stage {}, approved by {user}", stage.name)
                    }
                    (_, None) => format!("{rollout} enters the stage {}", stage.name),
                },
            );
        }
        if let Some(rollout) = describe(&stage.passed)
            .filter(|_| stage.passed != earlier.passed && index + 1 == after.stages.len())
        {
            add("RolloutCompleted", format!("{rollout} has passed every stage"));
        }
    }
    let waiting = |status: &Status| status.conditions.get(WAITING).map(|it| it.message.clone());
    waiting(after)
        .filter(|now| waiting(before).as_ref() != Some(now))
        .into_iter()
        .for_each(|it| add(APPROVAL_NEEDED, it));
    events
}

/// What Alerts are told of a set that has come to rest.
pub fn event(status: &Status) -> Option<Event> {
    let ready = status.conditions.get(Conditions::READY).filter(|it| it.status != Unknown)?;
    let reason = [SUCCEEDED, FAILED, TARGETS_NOT_READY, HALTED]
        .into_iter()
        .find(|it| *it == ready.reason)?;
    let severity = if ready.status == True { Severity::Normal } else { Severity::Warning };
    Some(Event { severity, reason, message: ready.message.clone(), revision: None })
}

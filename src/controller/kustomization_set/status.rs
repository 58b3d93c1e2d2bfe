//! A set's status: how many targets are ready, and what is wrong with the others.

use crate::api::ConditionStatus::{False, True, Unknown};
use crate::api::kustomization_set::{Status, UnreadyTarget};
use crate::api::{Conditions, Kustomization, KustomizationSet, Object, shorten};
use crate::cluster::Error;
use crate::cluster::events::{Event, Severity};
use crate::delivery::reason::{FAILED, PROGRESSING, SUCCEEDED};
use crate::manifest::some_of;

const TARGETS_NOT_READY: &str = "TargetsNotReady";
/// With these limits the status of any fleet fits into its object.
const MOST_LISTED: usize = 1000;
const LONGEST_MESSAGE: usize = 500;

/// Why a target is not ready, unless it is. `child` is its Kustomization, or why it has none.
pub fn unready(
    target: &str,
    child: Result<&Object<Kustomization>, &Error>,
) -> Option<UnreadyTarget> {
    let (reason, message) = match child {
        Err(error) => (FAILED, &*error.to_string()),
        Ok(child) if child.meta.is_terminating() => {
            (PROGRESSING, "its Kustomization is being deleted")
        }
        Ok(Object { meta, status, .. }) => match status.conditions.get(Conditions::READY) {
            Some(ready) if status.observed_generation == meta.generation => match ready.status {
                True => return None,
                False => (ready.reason.as_str(), ready.message.as_str()),
                Unknown => (PROGRESSING, ready.message.as_str()),
            },
            _ => (PROGRESSING, "its Kustomization has yet to be reconciled"),
        },
    };
    let message = shorten(message, LONGEST_MESSAGE);
    Some(UnreadyTarget { name: target.into(), reason: reason.into(), message })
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
    }
}

/// The status of a set whose targets are not known.
pub fn failed(set: &Object<KustomizationSet>, why: &str) -> Status {
    let (mut conditions, generation) = (set.status.conditions.clone(), set.meta.generation);
    conditions.set(Conditions::READY, False, FAILED, why, generation);
    Status { observed_generation: generation, conditions, ..Status::default() }
}

/// What Alerts are told of a set that has come to rest.
pub fn event(status: &Status) -> Option<Event> {
    let ready = status.conditions.get(Conditions::READY).filter(|it| it.status != Unknown)?;
    let reason =
        [SUCCEEDED, FAILED, TARGETS_NOT_READY].into_iter().find(|it| *it == ready.reason)?;
    let severity = if ready.status == True { Severity::Normal } else { Severity::Warning };
    Some(Event { severity, reason, message: ready.message.clone(), revision: None })
}

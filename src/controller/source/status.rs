//! The status of a GitRepository, and the event that its change is worth.

use crate::api::ConditionStatus::{False, True};
use crate::api::Conditions;
use crate::api::git_repository::{Status, VerifyMode};
use crate::cluster::events::{Event, Severity};
use crate::source::git::Fetched;
use crate::source::{Cause, Fault};

const SUCCEEDED: &str = "Succeeded";
const IN_STORAGE: &str = "ArtifactInStorage";
const VERIFIED: &str = "SourceVerified";
const FETCH_FAILED: &str = "FetchFailed";
const INCLUDE_UNAVAILABLE: &str = "IncludeUnavailable";
const STORAGE_FAILED: &str = "StorageOperationFailed";
/// The conditions that hold only while something is wrong or unfinished. Flux leaves some behind.
const PASSING: [&str; 6] = [
    FETCH_FAILED,
    INCLUDE_UNAVAILABLE,
    STORAGE_FAILED,
    "ArtifactOutdated",
    Conditions::RECONCILING,
    Conditions::STALLED,
];

pub fn record_artifact(status: &mut Status, fetched: &Fetched) {
    status.artifact = Some(fetched.stored.status.clone());
    let included = fetched.input.included.iter().map(|stored| stored.status.clone());
    status.included_artifacts = Some(included.collect()).filter(|all: &Vec<_>| !all.is_empty());
    fetched.input.recipe.record(status);
}

pub fn record_success(status: &mut Status, fetched: &Fetched, generation: i64) {
    record_artifact(status, fetched);
    status.observed_generation = generation;
    status.source_verification_mode = fetched.input.verify.as_ref().map(|(mode, _)| match mode {
        VerifyMode::Head | VerifyMode::LowercaseHead => "HEAD".into(),
        VerifyMode::Tag => "Tag".into(),
        VerifyMode::TagAndHead => "TagAndHEAD".into(),
    });
    let (conditions, stored) = (&mut status.conditions, stored(&fetched.stored.status.revision));
    PASSING.iter().for_each(|kind| conditions.remove(kind));
    conditions.set(Conditions::READY, True, SUCCEEDED, &stored, generation);
    conditions.set(IN_STORAGE, True, SUCCEEDED, &stored, generation);
    match &fetched.signers {
        Some(signers) => conditions.set(VERIFIED, True, SUCCEEDED, signers, generation),
        None => conditions.remove(VERIFIED),
    }
}

/// The artifact stays as it is: it is the last good revision.
pub fn record_fault(status: &mut Status, Fault { cause, message }: &Fault, generation: i64) {
    let (kind, value) = match cause {
        Cause::Spec => (Conditions::STALLED, True),
        Cause::Authentication | Cause::Git | Cause::TooLarge => (FETCH_FAILED, True),
        Cause::Keys | Cause::CommitSignature | Cause::TagSignature => (VERIFIED, False),
        Cause::Include => (INCLUDE_UNAVAILABLE, True),
        Cause::Storage | Cause::NoSpace => (STORAGE_FAILED, True),
        Cause::Postponed => return,
    };
    status.observed_generation = generation;
    let conditions = &mut status.conditions;
    PASSING.iter().filter(|other| **other != kind).for_each(|other| conditions.remove(other));
    conditions.set(Conditions::READY, False, cause.reason(), message, generation);
    conditions.set(kind, value, cause.reason(), message, generation);
}

fn stored(revision: &str) -> String {
    format!("stored artifact for revision '{revision}'")
}

/// A fault that lasts is told once.
pub fn event(old: &Status, new: &Status, fault: Option<&Fault>) -> Option<Event> {
    let verdict =
        |status: &Status| status.conditions.get(Conditions::READY).map(|it| it.message.clone());
    let content = |status: &Status| status.artifact.clone().map(|it| (it.revision, it.digest));
    let (severity, reason) = match fault {
        None if content(old) != content(new) => (Severity::Normal, "NewArtifact"),
        _ if verdict(old) == verdict(new) => return None,
        None => (Severity::Normal, SUCCEEDED),
        Some(fault) => (Severity::Warning, fault.cause.reason()),
    };
    // A fault is not that of the last good commit.
    let revision = new.artifact.as_ref().filter(|_| fault.is_none()).map(|it| it.revision.clone());
    Some(Event { severity, reason, message: verdict(new)?, revision })
}

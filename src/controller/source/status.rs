//! The status of a source, and the event that its change is worth.

use serde_json::json;

use super::poll::Outcome;
use crate::api::ConditionStatus::{False, True};
use crate::api::source::{IN_STORAGE, Spec, Status};
use crate::api::{Conditions, REQUESTED_AT, Source, SourceKind};
use crate::cluster::events::{Event, Severity};
use crate::manifest::text;
use crate::source::{ArtifactStorage, Cause, Fault, Fetched};

pub const SUCCEEDED: &str = "Succeeded";
const VERIFIED: &str = "SourceVerified";
const FETCH_FAILED: &str = "FetchFailed";
const BUILD_FAILED: &str = "BuildFailed";
const INCLUDE_UNAVAILABLE: &str = "IncludeUnavailable";
const STORAGE_FAILED: &str = "StorageOperationFailed";
/// The conditions that hold only while something is wrong or unfinished. Flux leaves some behind.
const PASSING: [&str; 7] = [
    FETCH_FAILED,
    BUILD_FAILED,
    INCLUDE_UNAVAILABLE,
    STORAGE_FAILED,
    "ArtifactOutdated",
    Conditions::RECONCILING,
    Conditions::STALLED,
];

/// After a poll. A fault leaves the artifact as it is: it is the last good revision.
pub fn after(source: &Source, outcome: &Outcome) -> Status {
    let mut status = kept(source, outcome.as_ref().ok());
    match outcome {
        Ok(fetched) => record_success(&mut status, source, fetched),
        Err(fault) => record_fault(&mut status, source, fault),
    }
    // Its schema has no such field.
    status.observed_generation =
        Some(source.meta.generation).filter(|_| source.kind != SourceKind::ExternalArtifact);
    status
}

/// With the conditions that it has, and with that artifact if there is one.
pub fn kept(source: &Source, fetched: Option<&Fetched>) -> Status {
    let mut status = source.status.clone();
    let requested = source
        .meta
        .annotation(REQUESTED_AT)
        .filter(|_| source.kind != SourceKind::ExternalArtifact);
    status.last_handled_reconcile_at =
        requested.map(String::from).or(status.last_handled_reconcile_at);
    if let Some(Fetched { stored, observed, .. }) = fetched {
        let has_url =
            !matches!(source.kind, SourceKind::GitRepository | SourceKind::ExternalArtifact);
        status.url = Some(stored.status.url.clone())
            .filter(|url| has_url && !ArtifactStorage::is_unserved(url));
        (status.artifact, status.observed) = (Some(stored.status.clone()), observed.clone());
    }
    status
}

fn record_success(status: &mut Status, source: &Source, fetched: &Fetched) {
    if let Ok(Spec::Git(spec)) = &source.spec {
        status.source_verification_mode =
            spec.verification_mode().map(|mode| text(&json!(mode)).into());
    }
    let (conditions, generation) = (&mut status.conditions, source.meta.generation);
    let (reason, message) = stored(source, fetched);
    PASSING.iter().for_each(|kind| conditions.remove(kind));
    conditions.set(Conditions::READY, True, reason, &message, generation);
    if source.kind != SourceKind::ExternalArtifact {
        conditions.set(IN_STORAGE, True, reason, &message, generation);
    }
    match &fetched.signers {
        Some(signers) => conditions.set(VERIFIED, True, SUCCEEDED, signers, generation),
        None => conditions.remove(VERIFIED),
    }
}

/// The reason and the message that Flux gives.
fn stored(source: &Source, Fetched { stored, observed, .. }: &Fetched) -> (&'static str, String) {
    let revision = &stored.status.revision;
    match &source.spec {
        Ok(Spec::HelmChart(spec)) => {
            let (reason, verb) = match spec.is_packaged() {
                true => ("ChartPackageSucceeded", "packaged"),
                false => ("ChartPullSucceeded", "pulled"),
            };
            let name = observed.observed_chart_name.as_ref().unwrap_or(&spec.chart);
            let files = match spec.ignore_missing_values_files {
                true => observed.observed_values_files.as_deref().unwrap_or_default(),
                false => &spec.values_files,
            };
            let merged = (!files.is_empty())
                .then(|| format!(" and merged values files [{}]", files.join(" ")));
            (
                reason,
                format!(
                    "{verb} '{name}' chart with version '{revision}'{}",
                    merged.unwrap_or_default()
                ),
            )
        }
        Ok(Spec::Oci(_)) => (SUCCEEDED, format!("stored artifact for digest '{revision}'")),
        Ok(Spec::Bucket(_) | Spec::HelmRepository(_)) => {
            (SUCCEEDED, format!("stored artifact: revision '{revision}'"))
        }
        Ok(Spec::External(_)) => (SUCCEEDED, "Artifact is ready".into()),
        Ok(Spec::Git(_)) | Err(_) => {
            (SUCCEEDED, format!("stored artifact for revision '{revision}'"))
        }
    }
}

fn record_fault(status: &mut Status, source: &Source, Fault { cause, message }: &Fault) {
    let (kind, value) = match (cause, source.kind) {
        (Cause::Spec | Cause::Url, _) => (Conditions::STALLED, True),
        (Cause::Verification | Cause::CommitSignature | Cause::TagSignature, _) => {
            (VERIFIED, False)
        }
        (Cause::Upstream, SourceKind::GitRepository) => (INCLUDE_UNAVAILABLE, True),
        (Cause::ChartDependency | Cause::ChartValues, _) => (BUILD_FAILED, True),
        (Cause::Content, SourceKind::HelmChart | SourceKind::ExternalArtifact) => {
            (BUILD_FAILED, True)
        }
        (Cause::Storage | Cause::NoSpace, _) => (STORAGE_FAILED, True),
        _ => (FETCH_FAILED, True),
    };
    let (conditions, reason) = (&mut status.conditions, cause.reason(source.kind));
    PASSING.iter().filter(|other| **other != kind).for_each(|other| conditions.remove(other));
    conditions.set(Conditions::READY, False, reason, message, source.meta.generation);
    conditions.set(kind, value, reason, message, source.meta.generation);
}

/// A fault that lasts is told once.
pub fn event(source: &Source, new: &Status, fault: Option<&Fault>) -> Option<Event> {
    let verdict =
        |status: &Status| status.conditions.get(Conditions::READY).map(|it| it.message.clone());
    let content = |status: &Status| status.artifact.clone().map(|it| (it.revision, it.digest));
    let (severity, reason) = match fault {
        None if content(&source.status) != content(new) => (Severity::Normal, "NewArtifact"),
        _ if verdict(&source.status) == verdict(new) => return None,
        None => (Severity::Normal, SUCCEEDED),
        Some(fault) => (Severity::Warning, fault.cause.reason(source.kind)),
    };
    // A fault is not that of the last good revision.
    let revision = new.artifact.as_ref().filter(|_| fault.is_none()).map(|it| it.revision.clone());
    Some(Event { severity, reason, message: verdict(new)?, revision })
}

//! The status of an ArtifactGenerator.

use std::sync::Arc;

use super::Generator;
use crate::api::ConditionStatus::{False, True};
use crate::api::artifact_generator::{Entry, Status};
use crate::api::{Conditions, Source, SourceKind};
use crate::controller::source::status::SUCCEEDED;
use crate::manifest::{Digest, NamespacedName, some_of};
use crate::source::{Cause, Fault, SourceRef};
use crate::tree::path;

/// An ExternalArtifact could not be written.
pub const REFUSED: &str = "ReconciliationFailed";

/// The reason and the message of why a generator is not ready.
pub type Trouble = (&'static str, String);

const INVALID: &str = "ValidationFailed";

pub fn trouble_of(key: &SourceRef, artifact: Option<&Source>) -> Option<Trouble> {
    match artifact.and_then(|it| it.status.conditions.get(Conditions::READY)) {
        Some(ready) if ready.status == True => None,
        Some(ready) => Some(("BuildFailed", format!("{}: {}", key.name.name, ready.message))),
        None => Some((Conditions::PROGRESSING, format!("{} is being made", key.name.name))),
    }
}

pub fn after_fault(generator: &Generator, Fault { cause, message }: &Fault) -> Status {
    let reason =
        if *cause == Cause::Spec { INVALID } else { cause.reason(SourceKind::ExternalArtifact) };
    let mut status = with_ready(generator, false, reason, message);
    if *cause == Cause::Spec {
        status.conditions.set(
            Conditions::STALLED,
            True,
            reason,
            message,
            generator.meta.generation,
        );
    }
    status
}

pub fn after_generating(
    generator: &Generator,
    digest: Digest,
    artifacts: &[Arc<Source>],
    troubles: &[Trouble],
) -> Status {
    let entry = |source: &Arc<Source>| {
        let (artifact, NamespacedName { namespace, name }) =
            (source.status.artifact.as_ref()?, source.meta.key());
        let (digest, filename) = (artifact.digest.clone(), path::split(&artifact.path).1.into());
        Some(Entry { name: name.into(), namespace: namespace.into(), digest, filename })
    };
    let message = some_of(&Vec::from_iter(troubles.iter().map(|(_, message)| message)), 3);
    let mut status = match troubles.iter().find(|(reason, _)| *reason != Conditions::PROGRESSING) {
        Some((reason, _)) => with_ready(generator, false, reason, &message),
        None if troubles.is_empty() => {
            let message =
                format!("reconciliation succeeded, generated {} artifact(s)", artifacts.len());
            Status {
                observed_sources_digest: Some(digest.to_string()),
                ..with_ready(generator, true, SUCCEEDED, &message)
            }
        }
        None => {
            let mut status = generator.status.clone();
            status.conditions.set_progressing(&message, generator.meta.generation);
            status
        }
    };
    status.inventory =
        Some(artifacts.iter().filter_map(entry).collect()).filter(|all: &Vec<_>| !all.is_empty());
    status
}

fn with_ready(generator: &Generator, is_ready: bool, reason: &str, message: &str) -> Status {
    let mut status = generator.status.clone();
    status.conditions.remove(Conditions::RECONCILING);
    if reason != INVALID {
        status.conditions.remove(Conditions::STALLED);
    }
    status.conditions.set(
        Conditions::READY,
        if is_ready { True } else { False },
        reason,
        message,
        generator.meta.generation,
    );
    status
}

//! Giving an approval.

use std::collections::BTreeMap;

use super::Report;
use crate::api::{KustomizationSet, Object};
use crate::cluster::{Address, Client, Error};
use crate::rollout::{APPROVE, approval};
use crate::view::sets::Stage;

/// For each annotation, the digests that it approves, set apart by commas.
pub type Annotations = BTreeMap<&'static str, String>;

/// The stages that wait for approval, or the one that waits for `digest`, and what approves them.
pub fn stages(set: &Object<KustomizationSet>, digest: Option<&str>) -> (Vec<Stage>, Annotations) {
    let mut stages = Stage::all(set);
    stages.retain(|it| {
        it.approval.as_deref().is_some_and(|own| digest.is_none_or(|given| own == given))
    });
    let digests = Vec::from_iter(stages.iter().filter_map(|it| it.approval.clone())).join(",");
    let annotations = (!stages.is_empty()).then_some((APPROVE, digests));
    (stages, annotations.into_iter().collect())
}

pub fn describe(Stage { name, revision, next, targets, .. }: &Stage) -> String {
    let (from, to) =
        (revision.as_deref().unwrap_or("no revision"), next.as_deref().unwrap_or_default());
    format!("The stage {name}, with {targets} targets, goes from {from} to {to}")
}

pub async fn give(
    client: &Client,
    address: &Address,
    annotations: &Annotations,
) -> Result<Report, Error> {
    let user = if annotations.contains_key(APPROVE) { client.user().await.ok() } else { None };
    client.patch(address, &approval(annotations, user.as_deref())).await?;
    Ok(report("Approved", annotations))
}

pub fn report(verb: &str, annotations: &Annotations) -> Report {
    let done = annotations.iter().map(|(key, digest)| format!("{verb} with {key}: \"{digest}\""));
    Report { done: done.collect(), ..Report::default() }
}

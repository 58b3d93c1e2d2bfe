//! Leads from a source to the code of its kind.

use std::collections::BTreeSet;

use super::cache::FromDisk;
use super::inputs::Within;
use super::spec::invalid;
use super::{Fault, Fetcher, Inputs, SourceRef, Timing, Wanted, bucket, generator, git, helm, oci};
use crate::api::source::Spec;
use crate::api::{ArtifactGenerator, Object, Source, SourceKind};
use crate::manifest::ObjectId;

/// Fails where a poll would not even begin.
pub fn check(source: &Source) -> Result<Timing, Fault> {
    match source.spec.as_ref().map_err(invalid)? {
        Spec::Git(spec) => git::check(spec),
        Spec::Oci(spec) => oci::check(spec),
        Spec::Bucket(spec) => bucket::check(spec),
        Spec::HelmRepository(spec) => helm::repository::check(spec),
        Spec::HelmChart(spec) => helm::chart::check(spec),
        Spec::External(_) => Ok(generator::TIMING),
    }
}

pub async fn fetcher(
    source: &Source,
    inputs: &dyn Inputs,
    wanted: Wanted,
) -> Result<Box<dyn Fetcher>, Fault> {
    let within = Within { inputs, namespace: &source.meta.namespace };
    Ok(match (&source.spec, wanted) {
        (_, Wanted::Cached(artifact)) if source.kind == SourceKind::GitRepository => {
            Box::new(git::GitFetcher::cached(artifact, &source.status, within).await?)
        }
        (_, Wanted::Cached(artifact)) => Box::new(FromDisk(artifact)),
        (Err(problem), _) => return Err(invalid(problem)),
        (Ok(Spec::Git(spec)), wanted) => {
            Box::new(git::GitFetcher::new(spec, &source.status, within, wanted).await?)
        }
        (Ok(Spec::Oci(spec)), wanted) => {
            Box::new(oci::OciFetcher::new(spec, &source.status, within, wanted).await?)
        }
        (_, Wanted::Earlier(_)) => {
            return Err(invalid(
                "only a GitRepository and an OCIRepository keep earlier revisions",
            ));
        }
        (Ok(Spec::Bucket(spec)), wanted) => {
            Box::new(bucket::BucketFetcher::new(spec, &source.status, within, wanted).await?)
        }
        (Ok(Spec::HelmRepository(spec)), wanted) => {
            Box::new(helm::index::IndexFetcher::new(spec, within, wanted).await?)
        }
        (Ok(Spec::HelmChart(spec)), wanted) => {
            Box::new(helm::chart::ChartFetcher::new(spec, within, wanted).await?)
        }
        (Ok(Spec::External(_)), wanted) => {
            Box::new(generator::Generated::new(source, within, wanted).await?)
        }
    })
}

/// The sources that it is made from. `generator` is its own, if it has one.
pub fn upstream(source: &Source, generator: Option<&Object<ArtifactGenerator>>) -> Vec<SourceRef> {
    let here = |kind, name: &str| SourceRef::new(kind, &source.meta.namespace, name);
    match &source.spec {
        Ok(Spec::Git(spec)) => {
            spec.include.iter().map(|it| here(source.kind, &it.repository.name)).collect()
        }
        Ok(Spec::HelmChart(spec)) => vec![here(spec.source_ref.kind, &spec.source_ref.name)],
        _ => generator.map(generator::sources).unwrap_or_default(),
    }
}

/// The generators and sources, at any depth, whose specs say what a source holds, or will once it
/// has been generated. What cannot be read is left out.
pub async fn made_from(key: &SourceRef, inputs: &dyn Inputs) -> Vec<ObjectId> {
    let (mut ids, mut pending) = (BTreeSet::new(), vec![key.clone()]);
    while let Some(key) = pending.pop() {
        let source = inputs.source(&key).await.ok().flatten();
        let generators = match source.as_ref().map(|it| it.generator()) {
            Some(Some(own)) => Vec::from_iter(inputs.generator(&own).await.ok().flatten()),
            None if key.kind == SourceKind::ExternalArtifact => {
                let all = inputs.generators(&key.name.namespace).await.unwrap_or_default();
                all.into_iter().filter(|it| generator::may_make(it, &key.name.name)).collect()
            }
            _ => Vec::new(),
        };
        ids.extend(generators.iter().map(|it| it.id()));
        let own = source.iter().flat_map(|it| upstream(it, None));
        let all = own.chain(generators.iter().flat_map(|it| generator::sources(it)));
        pending.extend(all.filter(|it| ids.insert(it.address().id())));
    }
    ids.into_iter().collect()
}

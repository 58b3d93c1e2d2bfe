//! Whether holdfast can serve each source and each generator.

use anyhow::Context;

use super::{Finding, Verdict};
use crate::api::{ArtifactGenerator, Source, SourceKind};
use crate::cluster::{Client, CustomResource, Filter, Resource, store};
use crate::source::{self, Fault, generator};

/// Also gives the kinds that it cannot serve in full. A source of one of those stands in the way
/// of nothing for as long as source-controller stays, but a GitRepository is always counted.
pub async fn check(client: &Client) -> anyhow::Result<(Vec<Finding>, Vec<Resource>)> {
    let (mut findings, mut unserved) = (Vec::new(), Vec::new());
    for kind in SourceKind::ALL.into_iter().filter(|kind| *kind != SourceKind::ExternalArtifact) {
        let (resource, is_git) = (Resource::from(kind), kind == SourceKind::GitRepository);
        let listed = match client.list(&resource, &Filter::default()).await {
            Err(error) if !is_git && (error.is_not_found() || error.is_forbidden()) => {
                unserved.push(resource);
                continue;
            }
            listed => listed.with_context(|| {
                format!("{} cannot be listed; is Flux 2 installed?", resource.plural)
            })?,
        };
        for object in &listed {
            let source = Source::decode(object)?;
            let verdict = source::check(&source).map(drop);
            unserved.extend((verdict.is_err() && !is_git).then(|| resource.clone()));
            findings.push(finding(
                &source,
                verdict,
                if is_git { Verdict::Unsupported } else { Verdict::Stays },
            ));
        }
    }
    let generators = match store::list::<ArtifactGenerator>(client, &Filter::default()).await {
        Err(error) if error.is_forbidden() => None,
        generators => Some(generators?),
    };
    let mut serves_all = generators.is_some();
    for object in generators.iter().flatten() {
        let verdict = generator::check(object).map(drop);
        serves_all &= verdict.is_ok();
        findings.push(finding(object, verdict, Verdict::Stays));
    }
    if !serves_all {
        unserved.push(Resource::of::<ArtifactGenerator>());
    }
    Ok((findings, unserved))
}

fn finding(object: &impl CustomResource, checked: Result<(), Fault>, if_not: Verdict) -> Finding {
    let id = object.address().id();
    match checked {
        Ok(()) => Finding { id, verdict: Verdict::Supported, details: Vec::new() },
        Err(fault) => Finding::new(id, if_not, fault.message),
    }
}

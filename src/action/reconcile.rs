//! Asking for a reconciliation: whom, and in which order.

use std::collections::HashSet;

use anyhow::{Context, bail};
use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::api::{self, ArtifactGenerator, Kustomization, Object, REQUESTED_AT, SourceKind};
use crate::changeset::Owner;
use crate::cluster::{Address, Client, Resource};
use crate::delivery::OwnerObject;
use crate::source::{self, SourceRef};
use crate::view::View;
use crate::view::readiness::Readiness;

pub struct Order {
    /// Each after those that it is made from.
    pub sources: Vec<Address>,
    pub own: Vec<Address>,
}

/// The object itself, or the members of a set. `argument` names it in a command.
pub async fn subjects(
    view: &View<'_>,
    address: Address,
    object: &Value,
    argument: &str,
) -> anyhow::Result<Vec<Address>> {
    let id = address.id();
    match SourceKind::of(&id) {
        None if id.is_kustomization_set() => members(view, &address).await,
        None if Owner::of(&id).is_none() => {
            bail!("{id} is not a Kustomization, HelmRelease, set or source")
        }
        _ if let Some(pause) = Readiness::of(object).pause_in_full() => {
            bail!("{id} is {pause}; first run holdfast resume {argument} -n {}", id.namespace)
        }
        _ => Ok(vec![address]),
    }
}

async fn members(view: &View<'_>, set: &Address) -> anyhow::Result<Vec<Address>> {
    let mut members = view.overview(&set.namespace).await?.kustomizations;
    members.retain(|it| {
        it.is_of(&set.id().namespaced_name()) && !it.is_only_a_fault() && !it.readiness.paused
    });
    anyhow::ensure!(!members.is_empty(), "{} has no Kustomization that is not paused", set.id());
    Ok(members
        .iter()
        .map(|it| Resource::of::<Kustomization>().named(&it.readiness.key()))
        .collect())
}

impl Order {
    pub async fn of(
        view: &View<'_>,
        subjects: &[Address],
        with_source: bool,
    ) -> anyhow::Result<Self> {
        let (mut sources, mut own) = (Vec::new(), Vec::new());
        for subject in subjects {
            let Some(kind) = SourceKind::of(&subject.id()) else {
                own.push(subject.clone());
                if with_source
                    && let Some(source) = OwnerObject::decode(&view.client.read(subject).await?)
                        .and_then(|it| it.source())
                {
                    add_with_upstream(view.client, source, &mut HashSet::new(), &mut sources).await;
                }
                continue;
            };
            add_with_upstream(
                view.client,
                SourceRef { kind, name: subject.id().namespaced_name() },
                &mut HashSet::new(),
                &mut sources,
            )
            .await;
            own.push(sources.pop().with_context(|| {
                format!("{} is never fetched, so there is nothing to reconcile", subject.id())
            })?);
        }
        let mut asked = HashSet::new();
        sources.retain(|it| with_source && asked.insert(it.id()));
        Ok(Self { sources, own })
    }
}

/// Whoever may not ask a source may still have its revision applied again.
pub fn not_asked(source: &Address, error: &anyhow::Error) -> String {
    format!("{} could not be asked for a new revision: {error}", source.id())
}

/// Adds what answers a request for the source, after the same for those that it is made from.
async fn add_with_upstream(
    client: &Client,
    key: SourceRef,
    seen: &mut HashSet<SourceRef>,
    all: &mut Vec<Address>,
) {
    if !seen.insert(key.clone()) {
        return;
    }
    let read = async |address| client.get(&address).await.ok().flatten();
    let Some(found) = read(key.address()).await.and_then(|it| api::Source::decode(&it).ok()) else {
        return all.push(key.address());
    };
    let place = found.generator().map(|name| Resource::of::<ArtifactGenerator>().named(&name));
    let generator = match place.clone() {
        Some(place) => read(place).await.and_then(|it| Object::decode(&it).ok()),
        None => None,
    };
    for upstream in source::upstream(&found, generator.as_ref()) {
        Box::pin(add_with_upstream(client, upstream, seen, all)).await;
    }
    match found.kind {
        SourceKind::ExternalArtifact => all.extend(place),
        _ if found.is_static() => {}
        _ => all.push(key.address()),
    }
}

/// Returns the object as it is with the request on it.
pub async fn request(client: &Client, address: &Address) -> anyhow::Result<Value> {
    let token = Utc::now().to_rfc3339_opts(SecondsFormat::Nanos, true);
    Ok(client.patch(address, &json!({"metadata": {"annotations": {REQUESTED_AT: token}}})).await?)
}

//! One way to name things: `NAME`, or `KIND/NAME` with a kind as kubectl takes it.

use anyhow::{Context, bail};
use serde_json::Value;

use crate::api::{
    GitRepository, HelmRelease, Kind, Kustomization, KustomizationSet, Object, Plan, SourceKind,
};
use crate::changeset::OwnerKind;
use crate::cluster::{Address, Client, Resource};

use crate::delivery::OwnerObject;

/// What a bare name stands for: the first of these that exists.
fn bare_kinds() -> Vec<Resource> {
    let first = [
        Resource::of::<Kustomization>(),
        Resource::of::<KustomizationSet>(),
        Resource::of::<GitRepository>(),
        Resource::of::<Plan>(),
    ];
    let others = SourceKind::ALL.into_iter().filter(|kind| *kind != SourceKind::GitRepository);
    // A name that stood for a source before holdfast served HelmReleases still does.
    first
        .into_iter()
        .chain(others.map(Resource::from))
        .chain([Resource::of::<HelmRelease>()])
        .collect()
}

/// The object as it is now, if there is one.
pub async fn look_up(
    client: &Client,
    namespace: &str,
    text: &str,
) -> anyhow::Result<Option<(Address, Value)>> {
    look_up_among(bare_kinds(), client, namespace, text).await
}

async fn look_up_among(
    bare: Vec<Resource>,
    client: &Client,
    namespace: &str,
    text: &str,
) -> anyhow::Result<Option<(Address, Value)>> {
    let (kinds, name) = match text.split_once('/') {
        _ if let Ok(name) = of_kustomization(text)
            && name != text =>
        {
            (vec![Resource::of::<Kustomization>()], name)
        }
        Some((kind, name)) => {
            let found = client.catalog().await?.find_by_name(kind).cloned();
            let advice = || format!("the cluster has no kind {kind:?}; a namespace goes after -n");
            (vec![found.with_context(advice)?], name.to_owned())
        }
        None => (bare, text.to_owned()),
    };
    let mut refusal = None;
    for address in kinds.iter().map(|kind| kind.at(namespace, &name)) {
        match client.get(&address).await {
            Ok(Some(object)) => return Ok(Some((address, object))),
            Ok(None) => {}
            // Whoever may read Kustomizations and no sets is told that there is none.
            Err(error) if error.is_forbidden() => {
                refusal =
                    refusal.or(Some(error).filter(|_| Some(&address.resource) == kinds.first()));
            }
            Err(error) => return Err(error.into()),
        }
    }
    refusal.map_or(Ok(None), |error| Err(error.into()))
}

pub async fn find(
    client: &Client,
    namespace: &str,
    text: &str,
) -> anyhow::Result<(Address, Value)> {
    look_up(client, namespace, text).await?.with_context(|| missing(namespace, text))
}

/// What has revisions to approve or to roll back.
pub enum Deliverer {
    Owner(OwnerObject),
    Set(Box<Object<KustomizationSet>>),
}

impl Deliverer {
    /// As a command takes it.
    pub fn argument(&self) -> String {
        match self {
            Self::Owner(object) => object.owner().argument(),
            Self::Set(set) => Resource::of::<KustomizationSet>().argument(&set.meta.name),
        }
    }
}

pub async fn deliverer(client: &Client, namespace: &str, text: &str) -> anyhow::Result<Deliverer> {
    let kinds =
        OwnerKind::ALL.map(Resource::from).into_iter().chain([Resource::of::<KustomizationSet>()]);
    let found = look_up_among(kinds.collect(), client, namespace, text).await?;
    let absent = || {
        format!("there is no Kustomization, HelmRelease or set {text} in the namespace {namespace}")
    };
    let (address, object) = found.with_context(absent)?;
    match OwnerKind::of(&address.id()) {
        Some(kind) => Ok(Deliverer::Owner(OwnerObject::decode_as(kind, &object)?)),
        None if address.id().is_kustomization_set() => {
            Ok(Deliverer::Set(Box::new(Object::decode(&object)?)))
        }
        None => bail!("{} is not a Kustomization, HelmRelease or set", address.id()),
    }
}

pub fn missing(namespace: &str, text: &str) -> String {
    match text.contains('/') {
        true => format!("there is no {text} in the namespace {namespace}"),
        false => format!(
            "there is no Kustomization {namespace}/{text}, and no HelmRelease, set, source or Plan of that name"
        ),
    }
}

pub fn of_kustomization(text: &str) -> anyhow::Result<String> {
    of_kind::<Kustomization>(text)
}

/// The kind and the name of an owner. A bare name has no kind.
pub fn of_owner(text: &str) -> anyhow::Result<(Option<OwnerKind>, String)> {
    if !text.contains('/') {
        return Ok((None, text.into()));
    }
    let release = of_kind::<HelmRelease>(text).map(|name| (Some(OwnerKind::HelmRelease), name));
    release.or_else(|_| Ok((Some(OwnerKind::Kustomization), of_kustomization(text)?)))
}

/// For `--kind`.
pub fn owner_kind(text: &str) -> anyhow::Result<OwnerKind> {
    let kind = of_owner(&format!("{text}/")).ok().and_then(|(kind, _)| kind);
    kind.context("use kustomization or helmrelease")
}

/// For a name that need not be in a cluster.
pub fn of_kind<K: Kind>(text: &str) -> anyhow::Result<String> {
    let Some((kind, name)) = text.split_once('/') else { return Ok(text.into()) };
    let (kind, singular) = (kind.to_ascii_lowercase(), K::KIND.to_ascii_lowercase());
    let (kind, group) = kind.split_once('.').unwrap_or((&kind, K::GROUP));
    if ![&[&singular, K::PLURAL], K::SHORT_NAMES].concat().contains(&kind) || group != K::GROUP {
        bail!("{text:?} is not NAME or {singular}/NAME");
    }
    Ok(name.into())
}

//! Which kinds a cluster serves. It is asked once, and again when a kind is missed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Instant;

use compact_str::CompactString;
use serde::Deserialize;

use super::call::Call;
use super::relayed::Answers;
use super::{Client, Error, Resource};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Default)]
pub(super) struct Discovery {
    catalog: parking_lot::Mutex<Option<Arc<Catalog>>>,
    /// Lets everyone who misses at the same moment share one refresh.
    refreshing: tokio::sync::Mutex<()>,
    pub relayed: parking_lot::Mutex<Weak<Answers>>,
}

/// The kinds of a cluster at one moment.
pub struct Catalog {
    asked_at: Instant,
    /// By group; within it, the preferred version comes first.
    groups: BTreeMap<CompactString, Vec<Served>>,
    unavailable: BTreeSet<CompactString>,
}

struct Served {
    resource: Resource,
    short_names: Vec<String>,
    /// It can be listed and deleted, unlike a review or a metric.
    stored: bool,
}

impl Client {
    pub async fn catalog(&self) -> Result<Arc<Catalog>, Error> {
        let known = self.discovery.catalog.lock().clone();
        match known {
            Some(catalog) => Ok(catalog),
            None => self.load(None).await,
        }
    }

    /// A catalog that is no older than this call.
    pub async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Error> {
        self.load(Some(Instant::now())).await
    }

    /// Ask this before reading a kind that may be absent: the server refuses a user without rights
    /// to it before it looks whether it exists.
    pub async fn serves(&self, resource: &Resource) -> Result<bool, Error> {
        let found = self.catalog().await?.find(&resource.group, &resource.kind, None).err();
        Ok(!matches!(found, Some(Error::UnknownKind(_))))
    }

    /// One kind, in the given version or else in the preferred one.
    pub async fn resource(
        &self,
        group: &str,
        kind: &str,
        version: Option<&str>,
    ) -> Result<Resource, Error> {
        match self.catalog().await?.find(group, kind, version) {
            Ok(resource) => Ok(resource.clone()),
            Err(_) => self.fresh_catalog().await?.find(group, kind, version).cloned(),
        }
    }

    async fn load(&self, not_before: Option<Instant>) -> Result<Arc<Catalog>, Error> {
        let _turn = self.discovery.refreshing.lock().await;
        let known = self.discovery.catalog.lock().clone();
        if let Some(catalog) = known.filter(|catalog| Some(catalog.asked_at) >= not_before) {
            return Ok(catalog);
        }
        let asked_at = Instant::now();
        let ask = |path: &str| self.json::<GroupList>(Call::get(path.into()).accept(AGGREGATED));
        let (core, named) = tokio::try_join!(ask("/api"), ask("/apis")).map_err(|error| match error.code() {
            Some(406) => Error::Invalid("the API server lacks aggregated discovery: holdfast needs Kubernetes 1.27 or later".into()),
            _ => error,
        })?;
        let catalog = Arc::new(Catalog::new(asked_at, core.items.into_iter().chain(named.items)));
        *self.discovery.catalog.lock() = Some(catalog.clone());
        Ok(catalog)
    }
}

impl Catalog {
    fn new(asked_at: Instant, groups: impl Iterator<Item = Group>) -> Self {
        let mut catalog = Self { asked_at, groups: BTreeMap::new(), unavailable: BTreeSet::new() };
        for Group { metadata: GroupName { name: group }, versions } in groups {
            for Version { version, resources, freshness } in versions {
                if freshness == "Stale" {
                    catalog.unavailable.insert(group.clone());
                }
                let served = resources.into_iter().map(|entry| Served {
                    stored: ["list", "delete"]
                        .iter()
                        .all(|verb| entry.verbs.iter().flatten().any(|has| has == verb)),
                    short_names: entry.short_names,
                    resource: Resource {
                        group: group.clone(),
                        version: version.clone(),
                        kind: entry.response_kind.map(|response| response.kind).unwrap_or_default(),
                        plural: entry.resource,
                        namespaced: entry.scope == "Namespaced",
                    },
                });
                catalog.groups.entry(group.clone()).or_default().extend(served);
            }
        }
        catalog
    }

    /// [`Error::UnknownKind`] proves that no such object exists; a broken group proves nothing.
    pub fn find(&self, group: &str, kind: &str, version: Option<&str>) -> Result<&Resource, Error> {
        let mut resources =
            self.groups.get(group).into_iter().flatten().map(|served| &served.resource);
        resources
            .find(|one| one.kind == kind && version.is_none_or(|version| one.version == version))
            .ok_or_else(|| {
                if self.unavailable.contains(group) {
                    return Error::GroupUnavailable(group.into());
                }
                let api_version = format!("{group}/{}", version.unwrap_or_default());
                Error::UnknownKind(format!("{kind} in {}", api_version.trim_matches('/')))
            })
    }

    /// A kind as a user names it to kubectl: `deploy`, `Deployment` or `deployments.apps`.
    pub fn find_by_name(&self, name: &str) -> Option<&Resource> {
        let name = name.to_ascii_lowercase();
        let (name, group) =
            name.split_once('.').map_or((name.as_str(), None), |(name, group)| (name, Some(group)));
        let matching =
            self.groups.values().flatten().filter(|Served { resource, short_names, .. }| {
                group.is_none_or(|group| resource.group == group)
                    && (resource.kind.eq_ignore_ascii_case(name)
                        || resource.plural == name
                        || short_names.iter().any(|short| short == name))
            });
        // Kubernetes' own groups have no domain, and win.
        matching.map(|served| &served.resource).min_by_key(|resource| resource.group.contains('.'))
    }

    /// Every kind whose objects go when their namespace does, each in one version.
    pub fn namespaced_kinds(&self) -> impl Iterator<Item = &Resource> {
        let mut seen = BTreeSet::new();
        let stored = self
            .groups
            .values()
            .flatten()
            .filter(|served| served.stored)
            .map(|served| &served.resource);
        stored.filter(move |resource| {
            resource.namespaced && seen.insert((&resource.group, &resource.kind))
        })
    }

    pub fn unavailable_groups(&self) -> impl Iterator<Item = &str> {
        self.unavailable.iter().map(CompactString::as_str)
    }
}

#[derive(Deserialize)]
struct GroupList {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: CompactString,
    resources: Vec<Entry>,
    freshness: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Entry {
    resource: CompactString,
    response_kind: Option<ResponseKind>,
    scope: CompactString,
    verbs: Option<Vec<CompactString>>,
    short_names: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: CompactString,
}

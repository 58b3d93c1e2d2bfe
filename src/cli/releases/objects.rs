//! The objects that a HelmRelease names, as they would be once the build is applied.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::api::kustomization::VariableSourceKind;
use crate::api::{HelmChart, Kind as _};
use crate::changeset::{Build, body};
use crate::cluster::{Address, Client, Error, Resource};
use crate::manifest::{Manifest, NamespacedName, ObjectId, text, yaml};
use crate::render::{Reader, Reading, read_data};
use crate::source::Objects;
use crate::tree::{EntryKind, Tree, path};

/// Of a file that is searched for sources.
const LARGEST_FILE: u64 = 1 << 20;

const LOGINS: [&str; 4] = ["secretRef", "certSecretRef", "proxySecretRef", "serviceAccountName"];

/// The build has the first word. Then comes the cluster or, without one, the rest of the working copy.
pub struct Planned<'a> {
    pub built: BTreeMap<ObjectId, Value>,
    pub cluster: Option<&'a Client>,
    pub working_copy: Option<Arc<dyn Tree>>,
    sources: OnceLock<Vec<Manifest>>,
}

impl<'a> Planned<'a> {
    pub fn new(
        build: &Build,
        cluster: Option<&'a Client>,
        working_copy: Option<Arc<dyn Tree>>,
    ) -> Self {
        let is_named = |id: &ObjectId| {
            id.group.ends_with(".fluxcd.io")
                || (id.group.is_empty()
                    && ["Secret", "ConfigMap", "ServiceAccount"].contains(&&*id.kind))
        };
        let namespace = cluster.map_or("default", Client::default_namespace);
        let mut built = BTreeMap::new();
        for object in build.objects().iter().filter(|it| is_named(&it.id)) {
            let (mut id, mut value) = (object.id.clone(), object.value());
            if id.namespace.is_empty() {
                id.namespace = namespace.into();
            }
            body::set(&mut value, &["metadata", "namespace"], id.namespace.as_str().into());
            built.insert(id, value);
        }
        Self { built, cluster, working_copy, sources: OnceLock::new() }
    }

    /// Without asking a cluster.
    pub fn manifest(&self, id: &ObjectId) -> Option<Value> {
        let searches = self.cluster.is_none() && id.group == HelmChart::GROUP;
        self.built.get(id).cloned().or_else(|| searches.then(|| self.search(id))?)
    }

    /// A kustomization file may give a source its namespace. Of several that differ, none is taken.
    fn search(&self, id: &ObjectId) -> Option<Value> {
        let all = self
            .sources
            .get_or_init(|| self.working_copy.as_deref().map(sources_in).unwrap_or_default());
        let in_namespace = |namespace: &str| {
            let wanted = ObjectId { namespace: namespace.into(), ..id.clone() };
            Vec::from_iter(all.iter().filter(|it| it.id() == wanted).map(Manifest::value))
        };
        let found = Some(in_namespace(&id.namespace))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| in_namespace(""));
        let mut first = Value::clone(found.first()?);
        body::set(&mut first, &["metadata", "namespace"], id.namespace.as_str().into());
        found.iter().all(|it| it["spec"] == first["spec"]).then_some(first)
    }
}

fn has_login(object: &Value) -> bool {
    text(&object["apiVersion"]).starts_with(HelmChart::GROUP)
        && LOGINS.iter().any(|field| !object["spec"][field].is_null())
}

/// The change under review may be anyone's.
fn logs_in_alike(live: &Value, built: &Value) -> bool {
    LOGINS
        .iter()
        .chain(&["url", "endpoint"])
        .all(|field| live["spec"][field] == built["spec"][field])
}

/// A file that cannot be read, or is no manifest, has none.
fn sources_in(tree: &dyn Tree) -> Vec<Manifest> {
    let (mut folders, mut found) = (vec![String::new()], Vec::new());
    while let Some(folder) = folders.pop() {
        for (name, kind) in tree.list(&folder).unwrap_or_default() {
            let place = path::child(&folder, &name);
            match kind {
                EntryKind::Folder => folders.push(place),
                EntryKind::File if name.ends_with(".yaml") || name.ends_with(".yml") => {
                    let content = tree.read(&place, LARGEST_FILE).unwrap_or_default();
                    let all = yaml::parse(&content)
                        .unwrap_or_default()
                        .into_iter()
                        .flat_map(Manifest::new);
                    found.extend(all.filter(|it| it.id().group == HelmChart::GROUP));
                }
                _ => {}
            }
        }
    }
    found
}

impl Objects for Planned<'_> {
    fn find<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Value>, Error>> {
        async move {
            match (self.manifest(&address.id()), self.cluster) {
                (None, Some(cluster)) => cluster.find(address).await,
                (Some(built), Some(cluster)) if has_login(&built) => {
                    match cluster.find(address).await?.is_some_and(|live| logs_in_alike(&live, &built)) {
                        true => Ok(Some(built)),
                        false => Err(Error::Invalid("its address or its login is new, and a diff sends no Secret to a new address".into())),
                    }
                }
                (manifest, _) => Ok(manifest),
            }
        }
        .boxed()
    }

    fn all<'a>(
        &'a self,
        resource: &'a Resource,
        namespace: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Error>> {
        async move {
            let is_of = |id: &ObjectId| resource.at(namespace, &id.name).id() == *id;
            let mut all = Vec::from_iter(
                self.built.iter().filter(|(id, _)| is_of(id)).map(|(_, it)| it.clone()),
            );
            if let Some(cluster) = self.cluster {
                let mut live = cluster.all(resource, namespace).await?;
                all.retain(|built| {
                    !has_login(built) || live.iter().any(|live| logs_in_alike(live, built))
                });
                live.retain(|it| {
                    all.iter().all(|built| built["metadata"]["name"] != it["metadata"]["name"])
                });
                all.extend(live);
            }
            Ok(all)
        }
        .boxed()
    }
}

impl Reader for Planned<'_> {
    fn read<'a>(&'a self, kind: VariableSourceKind, key: &'a NamespacedName) -> Reading<'a> {
        read_data(self, kind, key)
    }
}

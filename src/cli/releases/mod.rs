//! The HelmReleases of a build, from their manifests to their charts' objects, for `build` and `diff`.

mod objects;

use std::collections::BTreeMap;
use std::sync::Arc;

use objects::Planned;
use serde_json::Value;

use super::build::Folder;
use crate::api::git_repository::Reference;
use crate::api::helm_release::CrdPolicy;
use crate::api::source::Spec;
use crate::api::{HelmRelease, Object, Source, SourceKind};
use crate::changeset::{Build, Owner};
use crate::cluster::secret::secret_data;
use crate::cluster::{Client, CustomResource as _};
use crate::helm::record::Action;
use crate::helm::values::MOST_MIB;
use crate::manifest::{ObjectId, Redactor, items, text};
use crate::render::{self, BuildCache, Inputs, Release, Renders, World};
use crate::source::once::{Known, Once, Revision};
use crate::source::{
    Cause, Inputs as _, SourceRef, StoredArtifact, chart_in_working_copy, made_from,
};

use crate::tree::Tree;

/// How sops begins each value.
const ENCRYPTED: &[u8] = b"ENC[";

pub struct Releases<'a> {
    objects: Planned<'a>,
    known: Known,
    fetches: bool,
    builds: BuildCache,
    folder: tempfile::TempDir,
}

/// One HelmRelease, before its chart is fetched.
pub struct Declared {
    pub release: Release,
    source: SourceRef,
    /// The manifests that it is rendered from, by their ids. `None` for one that only a cluster has.
    pub made_from: BTreeMap<ObjectId, Option<Value>>,
    /// The files of its chart, where the working copy stands for their GitRepository.
    files: Option<(SourceRef, Arc<StoredArtifact>)>,
    /// A line for each `valuesFrom` that cannot be had here.
    pub left_out: Vec<String>,
}

/// Why a release cannot be shown.
pub enum Failure {
    /// The controller would fail too.
    Wrong(String),
    /// This machine lacks something, such as a login or the network.
    Unknown(String),
}

impl<'a> Releases<'a> {
    pub fn new(
        source: &Folder,
        build: &Build,
        cluster: Option<&'a Client>,
    ) -> anyhow::Result<Self> {
        let working_copy =
            source.repository().map(|_| source.files()).transpose()?.map(|(tree, _)| tree);
        let mut objects = Planned::new(build, cluster, working_copy);
        let chart = |manifest: &Value| {
            let Object { meta, spec, .. } = Object::<HelmRelease>::decode(manifest).ok()?;
            let mut chart = spec.ok()?.helm_chart(&meta)?;
            chart["metadata"]["generation"] = 1.into();
            Some((Source::decode(&chart).ok()?.address().id(), chart))
        };
        let releases = objects.built.iter().filter(|(id, _)| id.is_helm_release());
        let charts = Vec::from_iter(releases.filter_map(|(_, manifest)| chart(manifest)));
        objects.built.extend(charts);
        let folder = tempfile::TempDir::with_prefix("holdfast-")?;
        let builds = BuildCache::new(World::new(folder.path().into(), source.allowed()));
        Ok(Self {
            objects,
            known: Known::default(),
            fetches: !source.no_remote_bases,
            builds,
            folder,
        })
    }

    pub fn owners(&self) -> impl Iterator<Item = Owner> {
        let releases = self.objects.built.keys().filter(|id| id.is_helm_release());
        releases.map(|id| Owner::helm_release(id.namespaced_name()))
    }

    /// `None` if the build does not have it. `live` gives it its status.
    pub async fn declared(
        &self,
        owner: &Owner,
        live: Option<&Object<HelmRelease>>,
    ) -> Result<Option<Declared>, Failure> {
        let Some(written) = self.objects.built.get(&owner.id()) else { return Ok(None) };
        let (mut manifest, mut left_out) = (written.clone(), Vec::new());
        let values_from = Vec::from_iter(items(&written["spec"]["valuesFrom"]).map(|it| {
            (it, ObjectId::new("", text(&it["kind"]), &owner.key.namespace, text(&it["name"])))
        }));
        if let Some(field) = manifest
            .pointer_mut("/spec/valuesFrom")
            .filter(|it| it.is_array() && self.objects.cluster.is_none())
        {
            let (read, unread): (Vec<_>, Vec<_>) =
                values_from.iter().partition(|(_, id)| self.is_readable(id));
            *field = read.iter().map(|(it, _)| Value::clone(it)).collect();
            left_out.extend(unread.iter().map(|(_, id)| {
                format!("the values of {id} are encrypted or not in the build, and are left out")
            }));
        }
        let mut object = Object::<HelmRelease>::decode(&manifest)
            .map_err(|it| Failure::Wrong(it.to_string()))?;
        if let Some(live) = live {
            (object.meta, object.status) = (live.meta.clone(), live.status.clone());
        }
        let release = Release::new(&Arc::new(object)).map_err(Failure::Wrong)?;
        let source = release.source().map_err(Failure::Wrong)?;
        let sources =
            made_from(&source, &self.once()).await.into_iter().chain([source.address().id()]);
        let ids = sources.chain(values_from.into_iter().map(|(_, id)| id)).chain([owner.id()]);
        Ok(Some(Declared {
            made_from: ids.map(|id| (id.clone(), self.objects.manifest(&id))).collect(),
            files: self.files_of(&source).await?,
            release,
            source,
            left_out,
        }))
    }

    fn is_readable(&self, id: &ObjectId) -> bool {
        let found = self.objects.built.get(id);
        found.is_some_and(|it| {
            !id.is_secret() || !secret_data(it).values().any(|value| value.starts_with(ENCRYPTED))
        })
    }

    async fn files_of(
        &self,
        key: &SourceRef,
    ) -> Result<Option<(SourceRef, Arc<StoredArtifact>)>, Failure> {
        let source = async |key: &SourceRef| self.once().source(key).await.ok().flatten();
        let chart = source(key).await;
        let (Some(Ok(Spec::HelmChart(spec))), Some(tree)) =
            (chart.as_ref().map(|it| &it.spec), &self.objects.working_copy)
        else {
            return Ok(None);
        };
        let repository =
            SourceRef::new(spec.source_ref.kind, &key.name.namespace, &spec.source_ref.name);
        let is_pinned =
            |it: &Reference| it.commit.is_some() || it.tag.is_some() || it.semver.is_some();
        if repository.kind != SourceKind::GitRepository
            || source(&repository).await.is_some_and(|it| matches!(&it.spec, Ok(Spec::Git(git)) if git.reference.as_ref().is_some_and(is_pinned)))
        {
            return Ok(None);
        }
        let files = chart_in_working_copy(&**tree, spec, self.folder.path());
        let files = files.map_err(|why| Failure::Wrong(format!("{:?}: {why}", spec.chart)))?;
        Ok(files.map(|files| (repository, files)))
    }

    /// Fetches its chart, and reads its values.
    pub async fn inputs(&self, declared: &Declared) -> Result<Inputs, Failure> {
        if declared.files.is_none() && !self.fetches {
            return Err(Failure::Unknown(
                "--no-remote-bases keeps its chart from being fetched".into(),
            ));
        }
        let once = self.once().with(&self.known, declared.files.as_ref());
        let stored = once.fetch(&declared.source).await.map_err(|fault| match fault.cause {
            Cause::ChartReference | Cause::ChartValues => Failure::Wrong(fault.message),
            _ => Failure::Unknown(fault.message),
        })?;
        let artifact = stored.artifact().map_err(Failure::Wrong)?;
        Ok(declared.release.inputs(&artifact, &self.objects).await?)
    }

    /// What an install would apply, to a cluster that has nothing for the chart to look up.
    pub async fn render(&self, declared: &Declared, inputs: &Inputs) -> Result<Build, Failure> {
        let (release, builds) = (&declared.release, &self.builds);
        let failed = |why: String| match declared.left_out.is_empty()
            && !inputs.chart.as_ref().is_some_and(|it| wants_cluster(&why, &*it.tree))
        {
            true => Failure::Wrong(why),
            false => Failure::Unknown(why),
        };
        let renders = Renders::new(release, inputs, Action::Install, None, builds);
        let (record, secrets) = renders.record().await?.map_err(failed)?;
        let crds = renders.crds().await?.map_err(failed)?;
        let crds = crds.only(|_| renders.crd_policy() != CrdPolicy::Skip);
        Ok(release.build(record, &secrets, builds).await.map_err(failed)?.beside(&crds))
    }

    fn once(&self) -> Once<'_> {
        Once::new(&self.objects, self.folder.path(), Revision::Newest)
    }
}

impl Declared {
    /// Of the files of a chart that is in the working copy.
    pub fn files_digest(&self) -> Option<&str> {
        self.files.as_ref().map(|(_, files)| files.status.digest.as_str())
    }
}

impl Failure {
    pub fn redacted(self, secrets: &Redactor) -> Self {
        match self {
            Self::Wrong(why) => Self::Wrong(secrets.redact(&why)),
            Self::Unknown(why) => Self::Unknown(secrets.redact(&why)),
        }
    }
}

/// Whether the chart gave up in a template that asks the cluster, or in one that cannot be read.
fn wants_cluster(why: &str, chart: &dyn Tree) -> bool {
    let place = why.split_once("execution error at (").and_then(|(_, rest)| rest.split(':').next());
    let asks = |template: &str| template.contains(".Capabilities") || template.contains("lookup");
    why.contains("requires kubeVersion")
        || place.is_some_and(|file| {
            chart
                .read(file, MOST_MIB << 20)
                .ok()
                .is_none_or(|it| asks(&String::from_utf8_lossy(&it)))
        })
}

impl From<render::Error> for Failure {
    fn from(error: render::Error) -> Self {
        match error {
            render::Error::Values(why) => Self::Wrong(why),
            other => Self::Unknown(other.to_string()),
        }
    }
}

//! A Kustomization as the controller would see it, for commands. It needs no running controller,
//! and reads everything with the caller's rights.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use serde_json::Value;

use super::settings::Settings;
use crate::api::kustomization::Spec;
use crate::api::{GitRepository, Kustomization, Object};
use crate::cluster::Client;
use crate::controller::source::{self, Snapshot, SourceKey};
use crate::outside::{self, World};
use crate::sync::references::References;
use crate::sync::{Build, Builder, Built, Freshness, IgnoredFields};

const BUILD_TIMEOUT: Duration = Duration::from_secs(300);

/// Kustomizations of the cluster that `client` talks to.
pub struct Standalone<'a> {
    pub client: &'a Client,
}

pub struct Rendering {
    pub revision: String,
    pub build: Arc<Build>,
    pub ignored: IgnoredFields,
}

#[derive(Debug, thiserror::Error)]
pub enum Unbuilt {
    /// The controller would refuse it.
    #[error("{0}")]
    Spec(String),
    #[error("{0}")]
    Source(String),
    #[error("{0}")]
    Build(String),
}

/// What the builds of one command share.
struct Workshop {
    sources: HashMap<SourceKey, Result<Arc<Snapshot>, String>>,
    builder: Builder,
    folder: tempfile::TempDir,
}

impl Workshop {
    fn new() -> anyhow::Result<Self> {
        let folder = tempfile::TempDir::with_prefix("holdfast-").context("no temporary folder")?;
        let options =
            outside::Options { cache_dir: folder.path().into(), remote_bases: true, helm: true };
        Ok(Self { sources: HashMap::new(), builder: Builder::new(World::new(options)), folder })
    }
}

impl Standalone<'_> {
    /// Fetches the Kustomization's source and builds it, whether or not it is suspended.
    pub async fn build(&self, object: &Object<Kustomization>) -> anyhow::Result<Rendering> {
        Ok(self.build_in(&mut Workshop::new()?, object).await?)
    }

    /// Like `build` for each, with one fetch of each source.
    pub async fn build_all(
        &self,
        objects: &[Object<Kustomization>],
    ) -> anyhow::Result<Vec<Result<Rendering, Unbuilt>>> {
        let (mut workshop, mut results) = (Workshop::new()?, Vec::new());
        for object in objects {
            results.push(self.build_in(&mut workshop, object).await);
        }
        Ok(results)
    }

    /// Why the controller would refuse the GitRepository, if it would.
    pub fn check_repository(object: &Object<GitRepository>) -> Result<(), String> {
        source::check(object.spec.as_ref()?)
    }

    async fn build_in(
        &self,
        workshop: &mut Workshop,
        object: &Object<Kustomization>,
    ) -> Result<Rendering, Unbuilt> {
        let settings = Settings::parse(object).map_err(|problem| Unbuilt::Spec(problem.message))?;
        let fetched = match workshop.sources.entry(settings.source.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new
                .insert(source::fetch(self.client, &settings.source, workshop.folder.path()).await),
        };
        let snapshot = fetched.clone().map_err(Unbuilt::Source)?;
        let built = self.render(object, settings.spec, &snapshot, workshop).await;
        let built = built.map_err(|error| Unbuilt::Build(error.to_string()))?;
        let build = built.result.clone().map_err(|failure| Unbuilt::Build(failure.message))?;
        Ok(Rendering { revision: snapshot.revision.clone(), build, ignored: settings.ignored })
    }

    /// The same for a GitRepository and a Kustomization that are yet to be made. `None` if the
    /// repository lacks the path.
    pub async fn try_out(
        &self,
        repository: &Value,
        object: &Object<Kustomization>,
    ) -> anyhow::Result<Option<Arc<Build>>> {
        let spec = object.spec.as_ref().map_err(|problem| anyhow!("{problem}"))?;
        let workshop = Workshop::new()?;
        let fetched = source::fetch_unborn(self.client, repository, workshop.folder.path()).await;
        let snapshot = fetched.map_err(anyhow::Error::msg)?;
        match self.render(object, spec, &snapshot, &workshop).await?.result.clone() {
            Err(failure) if failure.missing_path => Ok(None),
            result => result.map(Some).map_err(|failure| anyhow!(failure.message)),
        }
    }

    /// The cluster that the Kustomization applies to, if that is another one.
    pub async fn remote(&self, object: &Object<Kustomization>) -> anyhow::Result<Option<Client>> {
        let spec = object.spec.as_ref().map_err(|problem| anyhow!("{problem}"))?;
        let Some(config) = &spec.kube_config else { return Ok(None) };
        let secret = config.secret_ref.as_ref().context("spec.kubeConfig needs a secretRef")?;
        let references = self.references(object, spec);
        let connected = Client::from_untrusted(&references.kubeconfig(secret).await?).await;
        Ok(Some(connected.map_err(|error| references.bad_kubeconfig(secret, error))?))
    }

    async fn render(
        &self,
        object: &Object<Kustomization>,
        spec: &Spec,
        snapshot: &source::Snapshot,
        workshop: &Workshop,
    ) -> anyhow::Result<Arc<Built>> {
        let references = self.references(object, spec);
        let order = references.order(true, BUILD_TIMEOUT).await?;
        Ok(workshop.builder.build(&order, &snapshot.tree, Freshness::Any).await)
    }

    fn references<'a>(
        &'a self,
        object: &'a Object<Kustomization>,
        spec: &'a Spec,
    ) -> References<'a> {
        References { reader: self.client, namespace: &object.meta.namespace, spec }
    }
}

//! A Kustomization as the controller would see it, for commands. It needs no running controller,
//! and reads everything with the caller's rights.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use serde_json::Value;

use super::source_of;
use crate::api::kustomization::Spec;
use crate::api::{Kustomization, Object};
use crate::cluster::Client;
use crate::controller::source;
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

impl Standalone<'_> {
    /// Fetches the Kustomization's source and builds it, whether or not it is suspended.
    pub async fn build(&self, object: &Object<Kustomization>) -> anyhow::Result<Rendering> {
        let spec = object.spec.as_ref().map_err(|problem| anyhow!("{problem}"))?;
        let ignored = IgnoredFields::compile(&spec.ignore).map_err(anyhow::Error::msg)?;
        let key = source_of(object).context("spec.sourceRef is missing")?;
        let folder = tempfile::TempDir::with_prefix("holdfast-").context("no temporary folder")?;
        let fetched = source::fetch(self.client, &key, folder.path()).await;
        let snapshot = fetched.map_err(anyhow::Error::msg)?;
        let built = self.render(object, spec, &snapshot, folder.path()).await?;
        let build = built.result.clone().map_err(|failure| anyhow!(failure.message))?;
        Ok(Rendering { revision: snapshot.revision.clone(), build, ignored })
    }

    /// The same for a GitRepository and a Kustomization that are yet to be made. `None` if the
    /// repository lacks the path.
    pub async fn try_out(
        &self,
        repository: &Value,
        object: &Object<Kustomization>,
    ) -> anyhow::Result<Option<Arc<Build>>> {
        let spec = object.spec.as_ref().map_err(|problem| anyhow!("{problem}"))?;
        let folder = tempfile::TempDir::with_prefix("holdfast-").context("no temporary folder")?;
        let fetched = source::fetch_unborn(self.client, repository, folder.path()).await;
        let snapshot = fetched.map_err(anyhow::Error::msg)?;
        match self.render(object, spec, &snapshot, folder.path()).await?.result.clone() {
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
        folder: &Path,
    ) -> anyhow::Result<Arc<Built>> {
        let references = self.references(object, spec);
        let order = references.order(true, BUILD_TIMEOUT).await?;
        let options = outside::Options { cache_dir: folder.into(), remote_bases: true, helm: true };
        Ok(Builder::new(World::new(options)).build(&order, &snapshot.tree, Freshness::Any).await)
    }

    fn references<'a>(
        &'a self,
        object: &'a Object<Kustomization>,
        spec: &'a Spec,
    ) -> References<'a> {
        References { reader: self.client, namespace: &object.meta.namespace, spec }
    }
}

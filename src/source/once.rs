//! One fetch of a source, for whoever has no controller's cache of it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::git::{FetchInput, GitCache, GitFetcher};
use super::{
    Announced, Cause, Fault, Fetcher, Login, Recipe, Secret, Settings, SourceRef, StoredArtifact,
    announced, blocking,
};
use crate::api::git_repository::{Provider, Spec};
use crate::api::kustomization::SourceKind;
use crate::api::{GitRepository, LocalRef, Object};

use crate::changeset::Markers;
use crate::cluster::secret::secret_data;
use crate::cluster::{Client, Resource};
use crate::manifest::NamespacedName;
use crate::net::Deadline;

const DEEPEST_INCLUDE: usize = 10;

type Outcome = Result<Arc<StoredArtifact>, Fault>;

/// A fetcher, and how long its fetch may take.
type Timed = (Box<dyn Fetcher>, Duration);

/// Which revision to fetch.
#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    /// The one in the source's status, since a newer one could hold objects that a controller
    /// would then prune. Where the status has none for this spec, it is the newest.
    Announced,
    Newest,
}

/// Why a poll would not even begin.
pub fn check(spec: &Spec) -> Result<(), String> {
    Settings::parse(spec).map(drop).map_err(|fault| fault.message)
}

pub struct Once<'a> {
    pub client: &'a Client,
    pub folder: &'a Path,
    pub revision: Revision,
}

impl Once<'_> {
    pub async fn fetch(&self, key: &SourceRef) -> Result<Arc<StoredArtifact>, String> {
        self.source(key, 0).await.map_err(|fault| format!("{key}: {}", fault.message))
    }

    /// What a GitRepository would fetch, which need not exist in the cluster.
    pub async fn fetch_manifest(&self, source: &Value) -> Result<Arc<StoredArtifact>, String> {
        let fetched = async { fetch(self.repository(source, Some(0)).await?).await };
        fetched.await.map_err(|fault| fault.message)
    }

    /// The newest revision. `None` for a source that is gone or suspended.
    pub async fn resolve(
        &self,
        key: &SourceRef,
        timeout: Duration,
    ) -> Result<Option<String>, Fault> {
        let Some(source) = self.read(key).await? else { return Ok(None) };
        let markers = Markers::parse(&source["metadata"]);
        if source["spec"]["suspend"] == true || markers.protection.pause_at(Utc::now()).is_some() {
            return Ok(None);
        }
        let (mut fetcher, _) = self.fetcher(key.kind, &source, None).await?;
        let deadline = Deadline::after(timeout);
        blocking(move || fetcher.resolve(&deadline)).await.map(Some)
    }

    fn source<'a>(&'a self, key: &'a SourceRef, depth: usize) -> BoxFuture<'a, Outcome> {
        async move {
            let source =
                self.read(key).await?.ok_or_else(|| Cause::Spec.because("it does not exist"))?;
            fetch(self.fetcher(key.kind, &source, Some(depth)).await?).await
        }
        .boxed()
    }

    async fn read(&self, key: &SourceRef) -> Result<Option<Value>, Fault> {
        self.client.get(&key.address()).await.map_err(|error| Cause::Spec.because(error))
    }

    /// `depth` is how deep the source is included. Without one, nothing that it includes is fetched.
    async fn fetcher(
        &self,
        kind: SourceKind,
        source: &Value,
        depth: Option<usize>,
    ) -> Result<Timed, Fault> {
        if kind == SourceKind::GitRepository {
            return self.repository(source, depth).await;
        }
        let status = announced(source).ok_or_else(|| Cause::Spec.because("it has no artifact"))?;
        Ok((Box::new(Announced { status, folder: self.folder.into() }), Announced::TIMEOUT))
    }

    async fn repository(&self, source: &Value, depth: Option<usize>) -> Result<Timed, Fault> {
        let Object { meta, spec, status } =
            Object::<GitRepository>::decode(source).map_err(|error| Cause::Spec.because(error))?;
        let spec = spec.map_err(|problem| Cause::Spec.because(problem))?;
        let Settings { timeout, reference, recipe, verify, .. } = Settings::parse(&spec)?;
        let is_current = status.observed_generation == meta.generation;
        let is_pinned = spec.suspend || (is_current && self.revision == Revision::Announced);
        let pinned = status.artifact.clone().filter(|_| is_pinned);
        let recipe = if pinned.is_some() { Recipe::observed(&status) } else { recipe };

        let secret = |name| self.secret(&meta.namespace, name);
        let login = Login::new(
            &spec.url,
            spec.provider == Some(Provider::Github),
            secret(spec.secret_ref.as_ref()).await?,
            secret(spec.proxy_secret_ref.as_ref()).await?,
        )?;
        let keys = spec.verify.as_ref().filter(|_| pinned.is_none()).map(|it| &it.secret_ref);
        let input = FetchInput {
            verify: verify.zip(secret(keys).await?),
            included: match depth {
                Some(depth) => self.included(&meta.namespace, &recipe, depth).await?,
                None => Vec::new(),
            },
            recipe,
        };
        let cache = GitCache::new(meta.key(), meta.uid, self.folder.into(), Arc::default());
        Ok((Box::new(GitFetcher { cache, login, reference, input, pinned }), timeout))
    }

    async fn included(
        &self,
        namespace: &str,
        recipe: &Recipe,
        depth: usize,
    ) -> Result<Vec<Arc<StoredArtifact>>, Fault> {
        let mut included = Vec::new();
        for include in &recipe.include {
            if depth == DEEPEST_INCLUDE {
                let problem =
                    format!("spec.include has a cycle, or is over {DEEPEST_INCLUDE} deep");
                return Err(Cause::Include.because(problem));
            }
            let key = SourceRef::git(NamespacedName::new(namespace, &include.repository.name));
            let named = |it: Fault| it.cause.because(format!("{}: {}", key.name.name, it.message));
            included.push(self.source(&key, depth + 1).await.map_err(named)?);
        }
        Ok(included)
    }

    async fn secret(
        &self,
        namespace: &str,
        name: Option<&LocalRef>,
    ) -> Result<Option<Secret>, Fault> {
        let Some(LocalRef { name }) = name else { return Ok(None) };
        let found = self.client.get(&Resource::SECRET.at(namespace, name)).await;
        let data = found.map(|found| found.map(|secret| Arc::new(secret_data(&secret))));
        Secret::found(&NamespacedName::new(namespace, name), data, Cause::Authentication).map(Some)
    }
}

async fn fetch((mut fetcher, timeout): Timed) -> Outcome {
    let deadline = Deadline::after(timeout);
    blocking(move || fetcher.fetch(&deadline)).await
}

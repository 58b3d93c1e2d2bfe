//! One fetch of a source, for a command that has no controller's cache to ask.

use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::fault::{Cause, Fault};
use super::follow::{DOWNLOAD_TIMEOUT, announced, resource};
use super::login::{Login, Secret};
use super::recipe::Recipe;
use super::settings::Settings;
use super::worker::{FetchInput, Worker};
use super::{Snapshot, SourceKey, blocking, describe};
use crate::api::git_repository::{Provider, Spec};
use crate::api::kustomization::SourceKind;
use crate::api::{GitRepository, LocalRef, Object};
use crate::artifact;
use crate::cluster::secret::secret_data;
use crate::cluster::{Client, Resource};
use crate::git::Deadline;
use crate::manifest::NamespacedName;

const DEEPEST_INCLUDE: usize = 10;

type Outcome = Result<Arc<Snapshot>, Fault>;

/// The revision in the source's status, since a newer one could hold objects that a controller
/// would then prune. Where the status has none for this spec, it is what the reference names now.
pub async fn fetch(
    client: &Client,
    key: &SourceKey,
    folder: &Path,
) -> Result<Arc<Snapshot>, String> {
    let fetched = Fetch { client, folder }.source(key, 0).await;
    fetched.map_err(|fault| format!("{}: {}", describe(key), fault.message))
}

/// What a GitRepository would fetch, which need not exist in the cluster.
pub async fn fetch_unborn(
    client: &Client,
    source: &Value,
    folder: &Path,
) -> Result<Arc<Snapshot>, String> {
    Fetch { client, folder }.repository(source, 0).await.map_err(|fault| fault.message)
}

/// Why a poll would not even begin.
pub fn check(spec: &Spec) -> Result<(), String> {
    Settings::parse(spec).map(drop).map_err(|fault| fault.message)
}

struct Fetch<'a> {
    client: &'a Client,
    folder: &'a Path,
}

impl Fetch<'_> {
    fn source<'a>(&'a self, key: &'a SourceKey, depth: usize) -> BoxFuture<'a, Outcome> {
        async move {
            let found = self.client.get(&resource(key.kind).named(&key.name)).await;
            let found = found.map_err(|error| Cause::Spec.because(error))?;
            let source = found.ok_or_else(|| Cause::Spec.because("it does not exist"))?;
            match key.kind {
                SourceKind::GitRepository => self.repository(&source, depth).await,
                _ => self.download(&source).await,
            }
        }
        .boxed()
    }

    async fn download(&self, source: &Value) -> Outcome {
        let artifact =
            announced(source).ok_or_else(|| Cause::Spec.because("it has no artifact"))?;
        let (folder, deadline) = (self.folder.to_owned(), Deadline::after(DOWNLOAD_TIMEOUT));
        blocking(move || {
            let files = artifact::download(&artifact.url, &artifact.digest, &folder, &deadline)?;
            Ok(Snapshot::new(artifact, files, None))
        })
        .await
    }

    async fn repository(&self, source: &Value, depth: usize) -> Outcome {
        let Object { meta, spec, status } =
            Object::<GitRepository>::decode(source).map_err(|error| Cause::Spec.because(error))?;
        let spec = spec.map_err(|problem| Cause::Spec.because(problem))?;
        let Settings { timeout, reference, recipe, verify, .. } = Settings::parse(&spec)?;
        let is_current = spec.suspend || status.observed_generation == meta.generation;
        let standing = status.artifact.clone().filter(|_| is_current);
        let recipe = if standing.is_some() { Recipe::observed(&status) } else { recipe };

        let secret = |name| self.secret(&meta.namespace, name);
        let login = Login::new(
            &spec.url,
            spec.provider == Some(Provider::Github),
            secret(spec.secret_ref.as_ref()).await?,
            secret(spec.proxy_secret_ref.as_ref()).await?,
        )?;
        let keys = spec.verify.as_ref().filter(|_| standing.is_none()).map(|it| &it.secret_ref);
        let input = FetchInput {
            verify: verify.zip(secret(keys).await?),
            included: self.included(&meta.namespace, &recipe, depth).await?,
            recipe,
        };
        let mut worker = Worker::new(meta.key(), meta.uid, self.folder.into(), Arc::default());
        let deadline = Deadline::after(timeout);
        let fetched = blocking(move || match standing {
            Some(artifact) => worker.restore(Some(&login), &artifact, input, &deadline),
            None => worker.poll(&login, &reference, input, None, &deadline),
        });
        Ok(fetched.await?.snapshot.clone())
    }

    async fn included(
        &self,
        namespace: &str,
        recipe: &Recipe,
        depth: usize,
    ) -> Result<Vec<Arc<Snapshot>>, Fault> {
        let mut included = Vec::new();
        for include in &recipe.include {
            if depth == DEEPEST_INCLUDE {
                let problem =
                    format!("spec.include has a cycle, or is over {DEEPEST_INCLUDE} deep");
                return Err(Cause::Include.because(problem));
            }
            let key = SourceKey::git(NamespacedName::new(namespace, &include.repository.name));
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

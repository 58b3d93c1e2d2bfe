//! A GitRepository: from its reference to an artifact.

mod cache;
mod login;
mod recipe;
mod settings;

use std::sync::Arc;

use cache::FetchInput;
pub use cache::GitCache;
use login::Login;
use recipe::Recipe;
use settings::Settings;

use super::cache::Attempt;
use super::inputs::Within;
use super::{Cause, Fault, Fetched, Fetcher, SourceRef, StoredArtifact, Timing, Wanted};
use crate::api::git_repository::{Provider, Spec};
use crate::api::source::Status;
use crate::api::{ArtifactStatus, SourceKind};
use crate::git::Reference;

pub struct GitFetcher {
    task: Task,
    input: FetchInput,
}

enum Task {
    Poll(Login, Reference),
    /// Without a login, only the cache is tried.
    Restore(Option<Login>, ArtifactStatus),
    Earlier(Login, ArtifactStatus),
}

pub fn check(spec: &Spec) -> Result<Timing, Fault> {
    Ok(Settings::parse(spec)?.timing)
}

impl GitFetcher {
    pub async fn new(
        spec: &Spec,
        status: &Status,
        within: Within<'_>,
        wanted: Wanted,
    ) -> Result<Self, Fault> {
        let login = async || {
            let secret = within.login(spec.secret_ref.as_ref()).await?;
            let proxy = within.proxy(spec.proxy_secret_ref.as_ref()).await?;
            Login::new(&spec.url, spec.provider == Some(Provider::Github), secret, proxy)
        };
        if let Wanted::Stored(artifact) = wanted {
            let input = input_of_status(status, within).await?;
            return Ok(Self { task: Task::Restore(Some(login().await?), artifact), input });
        }
        let Settings { reference, recipe, verify, .. } = Settings::parse(spec)?;
        let included =
            if wanted == Wanted::Name { Vec::new() } else { included(&recipe, within).await? };
        let login = login().await?;
        let keys = spec.verify.as_ref().filter(|_| wanted.is_verified()).map(|it| &it.secret_ref);
        let verify = verify.zip(within.secret(keys, Cause::Verification).await?);
        let task = match wanted {
            Wanted::Earlier(artifact) => Task::Earlier(login, artifact),
            _ => Task::Poll(login, reference),
        };
        Ok(Self { task, input: FetchInput { recipe, included, verify } })
    }

    pub async fn cached(
        artifact: ArtifactStatus,
        status: &Status,
        within: Within<'_>,
    ) -> Result<Self, Fault> {
        Ok(Self {
            task: Task::Restore(None, artifact),
            input: input_of_status(status, within).await?,
        })
    }
}

impl Fetcher for GitFetcher {
    fn fetch(&self, Attempt { git, source, deadline, .. }: &mut Attempt) -> Result<Fetched, Fault> {
        let (input, previous) = (self.input.clone(), source.status.artifact.as_ref());
        match &self.task {
            Task::Poll(login, reference) => git.poll(login, reference, input, previous, deadline),
            Task::Restore(login, artifact) => {
                git.restore(login.as_ref(), artifact, input, deadline)
            }
            Task::Earlier(login, artifact) => {
                git.earlier(login, artifact.clone(), &input, deadline)
            }
        }
    }

    fn resolve(&self, attempt: &mut Attempt) -> Result<String, Fault> {
        match &self.task {
            Task::Poll(login, reference) => attempt.git.resolve(login, reference, attempt.deadline),
            Task::Restore(_, artifact) | Task::Earlier(_, artifact) => {
                Ok(artifact.revision.clone())
            }
        }
    }
}

async fn input_of_status(status: &Status, within: Within<'_>) -> Result<FetchInput, Fault> {
    let recipe = Recipe::observed(&status.observed);
    let included = included(&recipe, within).await?;
    let then =
        status.observed.included_artifacts.iter().flatten().map(|artifact| &artifact.revision);
    match included.iter().map(|stored| &stored.status.revision).eq(then) {
        true => Ok(FetchInput { recipe, included, verify: None }),
        false => Err(Cause::Upstream.because("a repository that it includes has a newer revision")),
    }
}

async fn included(recipe: &Recipe, within: Within<'_>) -> Result<Vec<Arc<StoredArtifact>>, Fault> {
    let mut included = Vec::new();
    for include in &recipe.include {
        let key =
            SourceRef::new(SourceKind::GitRepository, within.namespace, &include.repository.name);
        included.push(within.upstream("spec.include", &key).await?);
    }
    Ok(included)
}

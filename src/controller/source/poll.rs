//! The reconcile of a GitRepository that holdfast polls itself.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{AFTER_FAULT, Sources, status};
use crate::api::git_repository::{ArtifactStatus, Include, Provider, Spec};
use crate::api::{GitRepository, LocalRef, Object};
use crate::source::git::{self, FetchInput, Fetched, GitCache};
use crate::source::{
    Artifact, Cause, DEFAULT_TIMEOUT, Fault, Login, Recipe, Secret, Settings, SourceRef,
    StoredArtifact, Unavailable, blocking,
};

use crate::cluster;
use crate::controller::runtime::{Next, Priority};
use crate::install::NAME;
use crate::manifest::NamespacedName;
use crate::net::Deadline;

type Repository = Arc<Object<GitRepository>>;
type Outcome = Result<Arc<Fetched>, Fault>;

/// Where the revision in a status may be had from.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Cache,
    Server,
}

impl Sources {
    /// Returns when the next poll is due.
    pub(super) async fn poll(
        &self,
        key: &SourceRef,
        repository: Repository,
        cancel: &CancellationToken,
    ) -> Result<Next, cluster::Error> {
        if repository.meta.is_terminating() {
            self.repositories.remove_finalizer(&repository).await?;
            self.forget(key);
            return Ok(Next::default());
        }
        let repository = self.repositories.add_finalizer(&repository).await?;
        if let Some(pause) = repository.pause(Utc::now()) {
            return Ok(self
                .keep_revision(key, &repository, "it is paused", cancel)
                .await?
                .or_at(pause.until));
        }
        // After a restart, Kustomizations need not wait for the server. holdfast's own does: the
        // stored revision may be what broke the installation, and has since been reverted.
        if self.answers.stored(key).is_none()
            && key.name != NamespacedName::new(&self.context.home_namespace, NAME)
            && let Ok(fetched) = self.restore(key, &repository, Reach::Cache, cancel).await
        {
            self.answers.set(key, Ok(fetched.stored.clone()));
        }
        let (interval, outcome) = match settings(&repository) {
            Ok((spec, settings)) => (
                Some(settings.interval),
                self.advance(key, &repository, spec, settings, cancel).await,
            ),
            Err(fault) => (None, Err(fault)),
        };
        if cancel.is_cancelled() || outcome.as_ref().is_err_and(|it| it.cause == Cause::Postponed) {
            return Ok(Next::after(interval));
        }
        let written = self.report(key, &repository, &outcome).await?;
        self.with_state(key, |state| state.polls.end(&repository, outcome.is_ok()));
        let Err(fault) = outcome else { return Ok(Next::after(interval)) };
        self.reconciled.notify_waiters();
        let next = self.keep_revision(key, &written, &fault.message, cancel).await?;
        Ok(interval.map_or(next, |interval| Next::retry(AFTER_FAULT).or_after(interval)))
    }

    async fn advance(
        &self,
        key: &SourceRef,
        repository: &Repository,
        spec: &Spec,
        Settings { timeout, reference, recipe, verify, .. }: Settings,
        cancel: &CancellationToken,
    ) -> Outcome {
        let included = self.included(key, &recipe.include)?;
        let login = self.login(repository, spec).await?;
        let keys = self
            .secret(repository, spec.verify.as_ref().map(|it| &it.secret_ref), Cause::Keys)
            .await?;
        let input = FetchInput { recipe, included, verify: verify.zip(keys) };
        let (cache, previous) = (self.cache(key, repository), repository.status.artifact.clone());
        let deadline = Deadline::after(timeout).or_when(cancel.clone());
        blocking(move || cache.lock().poll(&login, &reference, input, previous.as_ref(), &deadline))
            .await
    }

    /// The status comes first, so a restart never goes back behind what was applied.
    async fn report(
        &self,
        key: &SourceRef,
        repository: &Repository,
        outcome: &Outcome,
    ) -> Result<Repository, cluster::Error> {
        let (old, generation) = (&repository.status, repository.meta.generation);
        let mut new = old.clone();
        new.last_handled_reconcile_at = repository.requested_at().or(new.last_handled_reconcile_at);
        match outcome {
            Ok(fetched) => status::record_success(&mut new, fetched, generation),
            Err(fault) => status::record_fault(&mut new, fault, generation),
        }
        let written = self.repositories.write_status(repository, &new).await?;
        if let Ok(fetched) = outcome {
            self.answers.set(key, Ok(fetched.stored.clone()));
        }
        if let Some(event) = status::event(old, &new, outcome.as_ref().err()) {
            self.context.events.publish(&written, event).await;
        }
        Ok(written)
    }

    /// Goes on giving out the revision in the status. Returns when to try again, if it cannot.
    async fn keep_revision(
        &self,
        key: &SourceRef,
        repository: &Repository,
        why: &str,
        cancel: &CancellationToken,
    ) -> Result<Next, cluster::Error> {
        let mut status = repository.status.clone();
        status.last_handled_reconcile_at =
            repository.requested_at().or(status.last_handled_reconcile_at);
        let fail = |message| self.answers.set(key, Err(Unavailable::Failed(message)));
        let mut retry = Next::default();
        match status.artifact.as_ref().map(|artifact| artifact.revision.clone()) {
            None => fail(format!("{key} has no revision yet: {why}")),
            Some(revision) => match self.restore(key, repository, Reach::Server, cancel).await {
                Ok(fetched) => {
                    status::record_artifact(&mut status, &fetched);
                    self.answers.set(key, Ok(fetched.stored.clone()));
                }
                Err(fault) if fault.cause == Cause::Postponed => {}
                Err(Fault { message, .. }) => {
                    if self.answers.stored(key).is_none_or(|held| held.status.revision != revision)
                    {
                        fail(format!("{key} cannot get {revision} again: {message}"));
                    }
                    retry = Next::retry(AFTER_FAULT);
                }
            },
        }
        if self.polls(repository) {
            self.repositories.write_status(repository, &status).await?;
        }
        Ok(retry)
    }

    /// The revision in the status, made as the status says that it was.
    pub(super) async fn restore(
        &self,
        key: &SourceRef,
        repository: &Repository,
        reach: Reach,
        cancel: &CancellationToken,
    ) -> Outcome {
        let (status, cache) = (&repository.status, self.cache(key, repository));
        let artifact =
            status.artifact.clone().ok_or_else(|| Cause::Git.because("it has no revision"))?;
        let recipe = Recipe::observed(status);
        let held = cache.lock().fetched();
        if let Some(fetched) = held.filter(|fetched| fetched.stored.status == artifact) {
            return Ok(fetched);
        }
        let included = self.included(key, &recipe.include)?;
        let then = status.included_artifacts.iter().flatten().map(|artifact| &artifact.revision);
        if !included.iter().map(|stored| &stored.status.revision).eq(then) {
            return Err(Cause::Include.because("a repository that it includes has moved on"));
        }
        let timeout =
            settings(repository).map_or(DEFAULT_TIMEOUT, |(_, settings)| settings.timeout);
        let deadline = Deadline::after(timeout).or_when(cancel.clone());
        let input = FetchInput { recipe, included, verify: None };
        let attempt = |login: Option<Login>| {
            let (cache, artifact, input, deadline) =
                (cache.clone(), artifact.clone(), input.clone(), deadline.clone());
            blocking(move || cache.lock().restore(login.as_ref(), &artifact, input, &deadline))
        };
        match attempt(None).await {
            Err(_) if reach == Reach::Server => {
                let spec =
                    repository.spec.as_ref().map_err(|problem| Cause::Spec.because(problem))?;
                attempt(Some(self.login(repository, spec).await?)).await
            }
            outcome => outcome,
        }
    }

    /// The files of an earlier commit, under the present spec. The caller must verify them. They
    /// come from Git whoever polls it, since source-controller soon drops an older artifact.
    pub async fn earlier(&self, key: &SourceRef, revision: &str) -> Option<Arc<Artifact>> {
        let repository = self.repository(key)?;
        let status =
            ArtifactStatus { revision: revision.into(), ..repository.status.artifact.clone()? };
        let fetch = async {
            let (spec, Settings { timeout, recipe, .. }) = settings(&repository)?;
            let input =
                FetchInput { included: self.included(key, &recipe.include)?, recipe, verify: None };
            let (login, cache) =
                (self.login(&repository, spec).await?, self.cache(key, &repository));
            blocking(move || {
                cache.lock().earlier(&login, status, &input, &Deadline::after(timeout))
            })
            .await
        };
        let warn = |fault: &Fault| tracing::warn!(source = %key, revision, why = fault.message, "the revision in force was not fetched");
        fetch.await.inspect_err(warn).ok()
    }

    fn cache(&self, key: &SourceRef, repository: &Repository) -> Arc<Mutex<GitCache>> {
        let (uid, cache_dir) = (&repository.meta.uid, &self.context.cache_dir);
        self.with_state(key, |state| {
            if let Some((replaced, _)) = state.cache.take_if(|(owner, _)| owner != uid) {
                git::discard(cache_dir, &replaced);
            }
            let new = || {
                GitCache::new(
                    key.name.clone(),
                    uid.clone(),
                    cache_dir.clone(),
                    self.storage.clone(),
                )
            };
            state.cache.get_or_insert_with(|| (uid.clone(), Arc::new(Mutex::new(new())))).1.clone()
        })
    }

    fn included(
        &self,
        key: &SourceRef,
        includes: &[Include],
    ) -> Result<Vec<Arc<StoredArtifact>>, Fault> {
        let stored = |include: &Include| {
            let name = NamespacedName::new(&key.name.namespace, &include.repository.name);
            self.answers.ask(&SourceRef::git(name), Some(key)).map_err(|unavailable| {
                match unavailable {
                    Unavailable::Pending => {
                        Cause::Postponed.because("an included source is pending")
                    }
                    Unavailable::Failed(message) => {
                        Cause::Include.because(format!("spec.include: {message}"))
                    }
                }
            })
        };
        self.refuse_cycle(key, includes)?;
        includes.iter().map(stored).collect()
    }

    /// Sources that include each other would wait, or grow, for ever.
    fn refuse_cycle(&self, key: &SourceRef, includes: &[Include]) -> Result<(), Fault> {
        let mut pending: Vec<_> = includes
            .iter()
            .map(|it| (it.repository.name.clone(), key.name.name.to_string()))
            .collect();
        let mut seen = HashSet::new();
        while let Some((name, way)) = pending.pop() {
            let way = format!("{way} -> {name}");
            if name == key.name.name {
                return Err(Cause::Include.because(format!("spec.include has a cycle: {way}")));
            }
            let next = self.repositories.get(&NamespacedName::new(&key.name.namespace, &name));
            if let Some(Ok(spec)) = next.as_ref().filter(|_| seen.insert(name)).map(|it| &it.spec) {
                pending.extend(
                    spec.include.iter().map(|it| (it.repository.name.clone(), way.clone())),
                );
            }
        }
        Ok(())
    }

    async fn login(&self, repository: &Repository, spec: &Spec) -> Result<Login, Fault> {
        let read = |name| self.secret(repository, name, Cause::Authentication);
        let (secret, proxy) =
            (read(spec.secret_ref.as_ref()).await?, read(spec.proxy_secret_ref.as_ref()).await?);
        Login::new(&spec.url, spec.provider == Some(Provider::Github), secret, proxy)
    }

    /// A change of the Secret wakes the repository.
    async fn secret(
        &self,
        repository: &Repository,
        name: Option<&LocalRef>,
        cause: Cause,
    ) -> Result<Option<Secret>, Fault> {
        let Some(LocalRef { name }) = name else { return Ok(None) };
        let (queue, key) = (self.queue.clone(), SourceRef::git(repository.meta.key()));
        let wake = Box::new(move || queue.wake(&key, Priority::Urgent));
        let place = NamespacedName::new(&repository.meta.namespace, name);
        let read = self.context.secrets.read(&place, &repository.id(), wake, None).await;
        Secret::found(&place, read, cause).map(Some)
    }
}

fn settings(repository: &Repository) -> Result<(&Spec, Settings), Fault> {
    let spec = repository.spec.as_ref().map_err(|problem| Cause::Spec.because(problem))?;
    Ok((spec, Settings::parse(spec)?))
}

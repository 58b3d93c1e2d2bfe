//! A GitRepository: from its reference to an artifact.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{SubsecRound, Utc};

use super::ArtifactStorage;
use super::fault::{Cause, Fault};
use super::login::{Login, Secret};
use super::recipe::Recipe;
use super::{Artifact, Fetcher, StoredArtifact};
use crate::api::Commit;
use crate::api::git_repository::{ArtifactStatus, VerifyMode};
use crate::artifact::{Files, Tarball};
use crate::git::{GitHubApp, Reference, Repository, ResolvedRef, Session, Token};
use crate::manifest::{Digest, NamespacedName};
use crate::net::{self, Deadline, Remote};

/// All that goes into an artifact, bar the commit.
#[derive(Clone, PartialEq)]
pub struct FetchInput {
    pub recipe: Recipe,
    pub included: Vec<Arc<StoredArtifact>>,
    pub verify: Option<(VerifyMode, Secret)>,
}

/// A good revision.
pub struct Fetched {
    pub input: FetchInput,
    pub stored: Arc<StoredArtifact>,
    /// Who signed it, if that was checked.
    pub signers: Option<String>,
    target: ResolvedRef,
}

/// Each GitRepository has a cache of its own, so nothing is shared across credentials.
pub struct GitCache {
    name: NamespacedName,
    cache_dir: PathBuf,
    uid: String,
    storage: Arc<ArtifactStorage>,
    repository: Option<Repository>,
    token: Option<(GitHubApp, Token)>,
    fetched: Option<Arc<Fetched>>,
    /// What the last poll tried, if that failed.
    refused: Option<(ResolvedRef, FetchInput, Fault)>,
}

/// One GitRepository, for whoever keeps no cache of it.
pub struct GitFetcher {
    pub cache: GitCache,
    pub login: Login,
    pub reference: Reference,
    pub input: FetchInput,
    /// The revision to fetch in place of the newest.
    pub pinned: Option<ArtifactStatus>,
}

impl Fetcher for GitFetcher {
    fn resolve(&mut self, deadline: &Deadline) -> Result<String, Fault> {
        let remote = self.cache.remote(&self.login, deadline)?;
        let resolved = self.reference.resolve(&mut Session::new(&remote, deadline));
        Ok(resolved.map_err(|error| self.cache.blame(error.into(), &remote))?.to_string())
    }

    fn fetch(&mut self, deadline: &Deadline) -> Result<Arc<StoredArtifact>, Fault> {
        let (login, input) = (&self.login, self.input.clone());
        let fetched = match &self.pinned {
            Some(status) => self.cache.restore(Some(login), status, input, deadline),
            None => self.cache.poll(login, &self.reference, input, None, deadline),
        };
        Ok(fetched?.stored.clone())
    }
}

impl GitCache {
    pub fn new(
        name: NamespacedName,
        uid: String,
        cache_dir: PathBuf,
        storage: Arc<ArtifactStorage>,
    ) -> Self {
        Self {
            name,
            cache_dir,
            uid,
            storage,
            repository: None,
            token: None,
            fetched: None,
            refused: None,
        }
    }

    /// The revision that `reference` names now. If nothing changed, that costs one look at it.
    pub fn poll(
        &mut self,
        login: &Login,
        reference: &Reference,
        input: FetchInput,
        previous: Option<&ArtifactStatus>,
        deadline: &Deadline,
    ) -> Result<Arc<Fetched>, Fault> {
        let remote = self.remote(login, deadline)?;
        let mut session = Session::new(&remote, deadline);
        let mut seen = None;
        let fetched = reference.resolve(&mut session).map_err(Fault::from).and_then(|target| {
            seen = Some(target.root());
            self.attempt(target, input, previous, &mut session, deadline)
        });
        // The commit in the status stays too, for a restart while the new one is refused.
        let previous = previous.and_then(|artifact| ResolvedRef::from_revision(&artifact.revision));
        if let (Some(repository), Some(seen)) = (&mut self.repository, seen)
            && let Err(error) =
                repository.tidy(previous.map(|it| it.commit).into_iter().chain([seen]))
        {
            tracing::warn!(source = %self.name, %error, "the cache was not tidied");
        }
        fetched.map_err(|fault| self.blame(fault, &remote))
    }

    /// A revision that is too large is tried once. So is emptying the cache to make room for one.
    fn attempt(
        &mut self,
        target: ResolvedRef,
        input: FetchInput,
        previous: Option<&ArtifactStatus>,
        session: &mut Session,
        deadline: &Deadline,
    ) -> Result<Arc<Fetched>, Fault> {
        let same = self.refused.take().filter(|it| it.0 == target && it.1 == input);
        let earlier = same.map(|(_, _, fault)| fault);
        let mut produce = |cache: &mut Self| {
            cache.produce(target.clone(), input.clone(), previous, Some(session), deadline)
        };
        let lacks_space = |fault: &Fault| fault.cause == Cause::NoSpace;
        let result = match earlier {
            Some(fault) if fault.cause == Cause::TooLarge => Err(fault),
            Some(fault) if lacks_space(&fault) => produce(self),
            _ => match produce(self) {
                Err(fault) if lacks_space(&fault) => {
                    self.fetched = None;
                    self.repository.take().into_iter().for_each(Repository::empty);
                    discard(&self.cache_dir, &self.uid);
                    produce(self)
                }
                result => result,
            },
        };
        self.refused = result.as_ref().err().map(|fault| (target, input, fault.clone()));
        result
    }

    /// The revision of `artifact` once more. Without a login, only the cache is tried.
    pub fn restore(
        &mut self,
        login: Option<&Login>,
        artifact: &ArtifactStatus,
        input: FetchInput,
        deadline: &Deadline,
    ) -> Result<Arc<Fetched>, Fault> {
        let target = target_of(&artifact.revision)?;
        let Some(login) = login else {
            return self.produce(target, input, Some(artifact), None, deadline);
        };
        let remote = self.remote(login, deadline)?;
        self.produce(
            target,
            input,
            Some(artifact),
            Some(&mut Session::new(&remote, deadline)),
            deadline,
        )
        .map_err(|fault| self.blame(fault, &remote))
    }

    /// The commit of `status`, made like the last fetched, which stays the last.
    pub fn earlier(
        &mut self,
        login: &Login,
        status: ArtifactStatus,
        FetchInput { recipe, included, .. }: &FetchInput,
        deadline: &Deadline,
    ) -> Result<Arc<Artifact>, Fault> {
        let (target, remote) = (target_of(&status.revision)?, self.remote(login, deadline)?);
        let (repository, mut session) = (self.repository()?, Session::new(&remote, deadline));
        let commit = repository.files(&target, recipe.submodules, Some(&mut session))?;
        let status = ArtifactStatus { metadata: metadata(repository, &target), ..status };
        let files = recipe.apply(commit, included)?;
        Ok(StoredArtifact::new(status, files, repository.commit_time(&target)).artifact.clone())
    }

    /// The last fetched, unless its files are lost.
    pub fn fetched(&self) -> Option<Arc<Fetched>> {
        self.fetched.clone().filter(|_| self.repository.as_ref().is_some_and(Repository::is_intact))
    }

    /// Names the server where it is at fault, and gives up a token that it refused.
    fn blame(&mut self, fault: Fault, remote: &Remote) -> Fault {
        if fault.cause == Cause::Authentication {
            self.token = None;
        }
        match fault.cause {
            Cause::Authentication | Cause::Git | Cause::TooLarge => {
                fault.cause.because(format!("{remote}: {}", fault.message))
            }
            _ => fault,
        }
    }

    fn remote(&mut self, login: &Login, deadline: &Deadline) -> Result<Remote, net::Error> {
        let mut access = login.access.clone();
        if let Some(app) = &login.app {
            let held =
                self.token.take().filter(|(issuer, token)| issuer == app && token.is_fresh());
            let token =
                held.map_or_else(|| app.token(&access, deadline), |(_, token)| Ok(token))?;
            access.credentials = token.credentials();
            self.token = Some((app.clone(), token));
        }
        Remote::new(&login.url, access)
    }

    fn produce(
        &mut self,
        target: ResolvedRef,
        input: FetchInput,
        previous: Option<&ArtifactStatus>,
        mut session: Option<&mut Session>,
        deadline: &Deadline,
    ) -> Result<Arc<Fetched>, Fault> {
        let known = self.fetched().filter(|known| {
            (known.target.to_string(), &known.input.recipe, &known.input.included)
                == (target.to_string(), &input.recipe, &input.included)
        });
        if let Some(known) = known.clone().filter(|it| it.target == target && it.input == input) {
            return Ok(known);
        }
        let repository = self.repository()?;
        // Before any submodule, whose address only a trusted commit may give.
        let signers = match (&input.verify, &mut session) {
            (Some((mode, keys)), Some(session)) => {
                repository.fetch_commit(&target, session)?;
                Some(verify(repository, &target, *mode, keys)?)
            }
            _ => None,
        };
        let stored = match known {
            Some(known) => known.stored.clone(),
            None => {
                let commit = repository.files(&target, input.recipe.submodules, session)?;
                let (committed, metadata) =
                    (repository.commit_time(&target), metadata(repository, &target));
                let mut files = input.recipe.apply(commit, &input.included)?;
                self.fetched.iter().for_each(|earlier| files.share_with(&earlier.stored.files));
                let artifact = self.artifact(&target, &input, &files, previous, deadline)?;
                StoredArtifact::new(ArtifactStatus { metadata, ..artifact }, files, committed)
            }
        };
        Ok(self.fetched.insert(Arc::new(Fetched { input, stored, signers, target })).clone())
    }

    fn repository(&mut self) -> Result<&mut Repository, net::Error> {
        let repository = match self.repository.take() {
            Some(repository) if repository.is_intact() => repository,
            lost => {
                if lost.is_some() {
                    self.fetched = None;
                    discard(&self.cache_dir, &self.uid);
                }
                Repository::open(&cache_file(&self.cache_dir, &self.uid))?
            }
        };
        Ok(self.repository.insert(repository))
    }

    /// A tarball is made only where it is served: it costs a read of every file.
    fn artifact(
        &self,
        target: &ResolvedRef,
        input: &FetchInput,
        files: &Files,
        previous: Option<&ArtifactStatus>,
        deadline: &Deadline,
    ) -> Result<ArtifactStatus, net::Error> {
        let tarball = self
            .storage
            .is_open()
            .then(|| Tarball::of(files, &self.cache_dir, deadline))
            .transpose()?;
        let digest = match &tarball {
            Some(tarball) => tarball.digest.clone(),
            None => input.recipe.digest(&target.commit.to_string(), &input.included).to_string(),
        };
        let revision = target.to_string();
        let unchanged = previous.filter(|old| old.revision == revision && old.digest == digest);
        let path = ArtifactStorage::path(&self.name, &digest);
        Ok(ArtifactStatus {
            last_update_time: unchanged
                .map_or_else(|| Utc::now().trunc_subsecs(0), |old| old.last_update_time),
            size: tarball.as_ref().map(|tarball| tarball.size as i64),
            url: self.storage.put(&self.name, &path, tarball),
            metadata: None,
            revision,
            digest,
            path,
        })
    }
}

fn metadata(repository: &Repository, target: &ResolvedRef) -> Option<BTreeMap<String, String>> {
    Some(Commit::new(repository.subject_and_author(target)?).as_metadata())
}

fn target_of(revision: &str) -> Result<ResolvedRef, Fault> {
    ResolvedRef::from_revision(revision)
        .ok_or_else(|| Cause::Git.because(format!("the revision {revision:?} names no commit")))
}

fn verify(
    repository: &Repository,
    target: &ResolvedRef,
    mode: VerifyMode,
    keys: &Secret,
) -> Result<String, Fault> {
    let (keyring, mut signers) = (keys.keyring()?, Vec::new());
    if matches!(mode, VerifyMode::Tag | VerifyMode::TagAndHead) {
        let signer =
            keyring.verify_tag(repository, target).map_err(|it| Cause::TagSignature.because(it))?;
        signers.push(format!("the tag is signed by {signer}"));
    }
    if mode != VerifyMode::Tag {
        let signer = keyring
            .verify_commit(repository, target)
            .map_err(|it| Cause::CommitSignature.because(it))?;
        signers.push(format!("commit {} is signed by {signer}", target.commit));
    }
    Ok(signers.join(", and "))
}

fn cache_file(cache_dir: &Path, uid: &str) -> PathBuf {
    cache_dir.join(format!("git/{}.objects", Digest::of(uid).short()))
}

/// A file that cannot be removed only takes room, until the next [`sweep`].
pub fn discard(cache_dir: &Path, uid: &str) {
    fs::remove_file(cache_file(cache_dir, uid)).ok();
}

/// Removes the caches of GitRepositories that were deleted while no holdfast ran.
pub fn sweep<'a>(cache_dir: &Path, uids: impl Iterator<Item = &'a str>) {
    let live: HashSet<_> = uids.map(|uid| cache_file(cache_dir, uid)).collect();
    let files = fs::read_dir(cache_dir.join("git")).into_iter().flatten().flatten();
    for file in files.map(|entry| entry.path()).filter(|file| !live.contains(file)) {
        if file.extension().is_some_and(|extension| extension == "objects") {
            fs::remove_file(file).ok();
        }
    }
}

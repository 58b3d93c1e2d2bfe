//! The commits of one GitRepository on disk, and the artifact of the last good one.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::login::Login;
use super::recipe::Recipe;
use crate::api::git_repository::VerifyMode;
use crate::api::{ArtifactStatus, Commit};
use crate::artifact::{self, Files};
use crate::git::{GitHubApp, Reference, Repository, ResolvedRef, Session, Token};
use crate::net::{self, Deadline, Remote};
use crate::source::package::Content;
use crate::source::{Cause, Fault, Fetched, Secret, Shared, SourceRef, StoredArtifact};

/// All that goes into an artifact, except the commit.
#[derive(Clone, PartialEq)]
pub struct FetchInput {
    pub recipe: Recipe,
    pub included: Vec<Arc<StoredArtifact>>,
    pub verify: Option<(VerifyMode, Secret)>,
}

/// A good revision, and what it was made from.
#[derive(Clone)]
struct Known {
    fetched: Fetched,
    input: FetchInput,
    target: ResolvedRef,
}

/// Each GitRepository has a cache of its own, so nothing is shared across credentials.
pub struct GitCache {
    key: SourceRef,
    file: PathBuf,
    shared: Arc<Shared>,
    repository: Option<Repository>,
    token: Option<(GitHubApp, Token)>,
    /// Boxed like the next, since the other kinds of source have this cache too and leave it empty.
    known: Option<Box<Known>>,
    /// What the last poll tried, if that failed.
    refused: Option<Box<(ResolvedRef, FetchInput, Fault)>>,
}

impl GitCache {
    pub fn new(key: SourceRef, file: PathBuf, shared: Arc<Shared>) -> Self {
        Self { key, file, shared, repository: None, token: None, known: None, refused: None }
    }

    pub fn resolve(
        &mut self,
        login: &Login,
        reference: &Reference,
        deadline: &Deadline,
    ) -> Result<String, Fault> {
        let remote = self.remote(login, deadline)?;
        let resolved = reference.resolve(&mut Session::new(&remote, deadline));
        Ok(resolved.map_err(|error| self.blame(error.into(), &remote))?.to_string())
    }

    /// The revision that `reference` names now. If nothing changed, that costs one look at it.
    pub fn poll(
        &mut self,
        login: &Login,
        reference: &Reference,
        input: FetchInput,
        previous: Option<&ArtifactStatus>,
        deadline: &Deadline,
    ) -> Result<Fetched, Fault> {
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
            tracing::warn!(source = %self.key.name, %error, "unused commits could not be removed from the cache");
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
    ) -> Result<Fetched, Fault> {
        let same = self.refused.take().filter(|it| it.0 == target && it.1 == input);
        let earlier = same.map(|it| it.2);
        let mut produce = |cache: &mut Self| {
            cache.produce(target.clone(), input.clone(), previous, Some(session), deadline)
        };
        let lacks_space = |fault: &Fault| fault.cause == Cause::NoSpace;
        let result = match earlier {
            Some(fault) if fault.cause == Cause::TooLarge => Err(fault),
            Some(fault) if lacks_space(&fault) => produce(self),
            _ => match produce(self) {
                Err(fault) if lacks_space(&fault) => {
                    self.known = None;
                    self.repository.take().into_iter().for_each(Repository::empty);
                    fs::remove_file(&self.file).ok();
                    produce(self)
                }
                result => result,
            },
        };
        self.refused = result.as_ref().err().map(|fault| Box::new((target, input, fault.clone())));
        result
    }

    /// The revision of `artifact` once more. Without a login, only the cache is tried.
    pub fn restore(
        &mut self,
        login: Option<&Login>,
        artifact: &ArtifactStatus,
        input: FetchInput,
        deadline: &Deadline,
    ) -> Result<Fetched, Fault> {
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
        FetchInput { recipe, included, verify: signed }: &FetchInput,
        deadline: &Deadline,
    ) -> Result<Fetched, Fault> {
        let (mut target, remote) = (target_of(&status.revision)?, self.remote(login, deadline)?);
        let (repository, mut session) = (self.repository()?, Session::new(&remote, deadline));
        if let Some((mode, keys)) = signed {
            let by_tag = matches!(mode, VerifyMode::Tag | VerifyMode::TagAndHead);
            if let Some(label) = target.label.as_deref().filter(|_| by_tag) {
                let tag = Reference::tag(label.strip_prefix("refs/tags/").unwrap_or(label))?;
                target.tag = tag.resolve(&mut session)?.tag;
            }
            repository.fetch_commit(&target, &mut session)?;
            verify(repository, &target, *mode, keys)?;
        }
        let commit = repository.files(&target, recipe.submodules, Some(&mut session))?;
        let status = ArtifactStatus { metadata: metadata(repository, &target), ..status };
        let files = recipe.apply(commit, included)?;
        let stored =
            StoredArtifact::new(status, Content::Files(files), repository.commit_time(&target));
        Ok(Fetched { stored, observed: recipe.record(included), signers: None })
    }

    /// The last fetched, unless its files are lost.
    pub fn fetched(&self) -> Option<Fetched> {
        self.known().map(|known| known.fetched)
    }

    fn known(&self) -> Option<Known> {
        self.known
            .as_deref()
            .cloned()
            .filter(|_| self.repository.as_ref().is_some_and(Repository::is_intact))
    }

    /// Names the server where it is at fault, and gives up a token that it refused.
    fn blame(&mut self, fault: Fault, remote: &Remote) -> Fault {
        if fault.cause == Cause::Authentication {
            self.token = None;
        }
        match fault.cause {
            Cause::Authentication | Cause::Fetch | Cause::Throttled(_) | Cause::TooLarge => {
                fault.within(remote)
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
    ) -> Result<Fetched, Fault> {
        let known = self.known().filter(|known| {
            (known.target.to_string(), &known.input.recipe, &known.input.included)
                == (target.to_string(), &input.recipe, &input.included)
        });
        if let Some(known) = known.clone().filter(|it| it.target == target && it.input == input) {
            return Ok(known.fetched);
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
            Some(known) => known.fetched.stored,
            None => {
                let commit = repository.files(&target, input.recipe.submodules, session)?;
                let (committed, metadata) =
                    (repository.commit_time(&target), metadata(repository, &target));
                let mut files = input.recipe.apply(commit, &input.included)?;
                if let Some(Ok(earlier)) = self.known.as_ref().map(|it| it.fetched.stored.files()) {
                    files.share_with(earlier);
                }
                let artifact = self.artifact(&target, &input, &files, previous, deadline)?;
                StoredArtifact::new(
                    ArtifactStatus { metadata, ..artifact },
                    Content::Files(files),
                    committed,
                )
            }
        };
        let fetched = Fetched { stored, observed: input.recipe.record(&input.included), signers };
        Ok(self.known.insert(Box::new(Known { fetched, input, target })).fetched.clone())
    }

    fn repository(&mut self) -> Result<&mut Repository, net::Error> {
        let repository = match self.repository.take() {
            Some(repository) if repository.is_intact() => repository,
            lost => {
                if lost.is_some() {
                    self.known = None;
                    fs::remove_file(&self.file).ok();
                }
                Repository::open(&self.file)?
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
        let Shared { storage, folder, .. } = &*self.shared;
        let tarball =
            storage.is_open().then(|| artifact::pack(files, folder, deadline)).transpose()?;
        let digest = match &tarball {
            Some(tarball) => tarball.digest.clone(),
            None => input.recipe.digest(&target.commit.to_string(), &input.included).to_string(),
        };
        Ok(storage.announce(&self.key, target.to_string(), digest, tarball, previous))
    }
}

fn metadata(repository: &Repository, target: &ResolvedRef) -> Option<BTreeMap<String, String>> {
    Some(Commit::new(repository.subject_and_author(target)?).as_metadata())
}

fn target_of(revision: &str) -> Result<ResolvedRef, Fault> {
    ResolvedRef::from_revision(revision)
        .ok_or_else(|| Cause::Fetch.because(format!("the revision {revision:?} names no commit")))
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

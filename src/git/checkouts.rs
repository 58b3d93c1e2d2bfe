use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{
    Access, Deadline, Error, Files, Reference, Remote, Repository, ResolvedRef, Session, Store,
    Submodules,
};
use crate::manifest::Digest;
use crate::net::Credentials;
use crate::tree::Tree;

const MOST_COPIES: usize = 128;

type Key = (String, Option<String>, Submodules, Option<Digest>);

/// How a build gets into a server over SSH.
#[derive(Clone, Default)]
pub enum SshLogin {
    #[default]
    None,
    Program,
    /// As this source does, and to its server only. The digest is that of its address and Secret.
    OfSource(Arc<Remote>, Digest),
}

impl SshLogin {
    /// What was fetched with one key is not for whoever has another.
    pub fn identity(&self, url: &str) -> Option<Digest> {
        match self {
            Self::OfSource(_, digest)
                if Remote::new(url, Access::default()).is_ok_and(|it| it.is_ssh()) =>
            {
                Some(*digest)
            }
            _ => None,
        }
    }

    fn remote(&self, url: &str) -> Result<Remote, Error> {
        let plain = Remote::new(url, Access::default())?;
        let remote = match self {
            _ if !plain.is_ssh() => return Ok(plain),
            Self::None => plain,
            Self::Program => Remote::new(
                url,
                Access { credentials: Credentials::SshProgram, ..Access::default() },
            )?,
            Self::OfSource(source, _) => source.join(url)?,
        };
        if remote.access().credentials == Credentials::None {
            return Err(Error::Authentication(format!(
                "{remote}: a base over SSH needs a source on the same SSH server, in the Kustomization's namespace"
            )));
        }
        Ok(remote)
    }
}

/// Fetches remote bases, and keeps a copy of those used last.
pub struct Checkouts {
    folder: PathBuf,
    copies: Mutex<IndexMap<Key, Arc<Mutex<Copy>>>>,
}

#[derive(Default)]
struct Copy {
    repository: Option<Repository>,
    latest: Option<(ResolvedRef, Files)>,
}

impl Checkouts {
    /// The copies are unnamed files in `folder`, which go with this process.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, copies: Mutex::default() }
    }

    /// The id and files of the commit that a branch, tag or commit id names now, or else `HEAD`.
    /// An unchanged reference costs one poll, and a commit id that is here costs nothing.
    pub fn checkout(
        &self,
        url: &str,
        reference: Option<&str>,
        submodules: Submodules,
        login: &SshLogin,
        timeout: Duration,
    ) -> Result<(String, Arc<dyn Tree>), Error> {
        let deadline = Deadline::after(timeout);
        let remote = login.remote(url)?;
        let copy =
            self.copy((url.into(), reference.map(String::from), submodules, login.identity(url)));
        let mut copy = copy.try_lock_for(timeout).ok_or(Error::TimedOut(timeout))?;
        let mut session = Session::new(&remote, &deadline);
        let target = match Reference::guess(reference.unwrap_or("HEAD"))? {
            Reference::Commit { id, .. } => Ok(ResolvedRef::of(id)),
            reference => reference.resolve(&mut session),
        };
        target
            .and_then(|target| {
                let files = self.update(&mut copy, &target, submodules, &mut session)?;
                Ok((target.commit.to_string(), Arc::new(files) as Arc<dyn Tree>))
            })
            .map_err(|error| error.within(&remote.to_string()))
    }

    fn copy(&self, key: Key) -> Arc<Mutex<Copy>> {
        let mut copies = self.copies.lock();
        let copy = copies.shift_remove(&key).unwrap_or_default();
        if copies.len() >= MOST_COPIES {
            copies.shift_remove_index(0);
        }
        copies.insert(key, copy.clone());
        copy
    }

    fn update(
        &self,
        copy: &mut Copy,
        target: &ResolvedRef,
        submodules: Submodules,
        session: &mut Session,
    ) -> Result<Files, Error> {
        let repository = match copy.repository.take().filter(Repository::is_intact) {
            Some(repository) => repository,
            None => {
                copy.latest = None;
                Repository::over(Store::temporary(&self.folder)?)
            }
        };
        let repository = copy.repository.insert(repository);
        if let Some((_, files)) = copy.latest.as_ref().filter(|(latest, _)| latest == target) {
            return Ok(files.clone());
        }
        let files = repository.files(target, submodules, Some(session))?;
        repository.tidy([target.root()])?;
        copy.latest = Some((target.clone(), files.clone()));
        Ok(files)
    }
}

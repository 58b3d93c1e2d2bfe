//! Gives builds what lies beyond their tree: remote bases and files, Helm, and keys.

mod download;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::git::{self, SshLogin, Submodules};
use crate::helm::program::Helm;
use crate::kustomize::{DEFAULT_MEMORY_MIB, Decryptor, Outside, Remote, Render, Snapshot};
use crate::manifest::Digest;
use crate::sops::Keys;
use crate::tree::Memory;

const MOST_REMOTES: usize = 256;

/// What builds may ask for beyond their files.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub remote_bases: bool,
    pub helm: bool,
    pub memory_mib: u32,
}

impl Allowed {
    pub const ALL: Self = Self { remote_bases: true, helm: true, memory_mib: DEFAULT_MEMORY_MIB };
}

/// Shared by all builds, so that a remote which many use is resolved once.
pub struct World {
    cache_dir: PathBuf,
    allowed: Allowed,
    repositories: git::Checkouts,
    /// The least recently used comes first.
    remotes: Mutex<IndexMap<(Remote, Option<Digest>), Slot>>,
}

type Slot = Arc<Mutex<Option<(Instant, Snapshot)>>>;

impl World {
    pub fn new(cache_dir: PathBuf, allowed: Allowed) -> Self {
        let repositories = git::Checkouts::new(cache_dir.clone());
        Self { cache_dir, allowed, repositories, remotes: Mutex::default() }
    }

    /// Where `helm` works for HelmReleases.
    pub fn scratch_dir(&self) -> PathBuf {
        self.cache_dir.join("helm")
    }

    pub fn allowed(&self) -> Allowed {
        self.allowed
    }

    /// The world for one build. A remote that was resolved more than `max_age` ago is resolved
    /// again, and all waiting ends once `deadline` has passed.
    pub fn view(
        &self,
        max_age: Duration,
        deadline: Duration,
        keys: Option<Arc<Keys>>,
        login: SshLogin,
    ) -> impl Outside + '_ {
        View { world: self, started: Instant::now(), max_age, deadline, keys, login }
    }

    fn slot(&self, remote: &Remote, login: &SshLogin) -> Slot {
        let identity =
            if let Remote::Repository { url, .. } = remote { login.identity(url) } else { None };
        let (key, mut remotes) = ((remote.clone(), identity), self.remotes.lock());
        let slot = remotes.shift_remove(&key).unwrap_or_default();
        if remotes.len() >= MOST_REMOTES {
            remotes.shift_remove_index(0);
        }
        remotes.insert(key, slot.clone());
        slot
    }
}

struct View<'a> {
    world: &'a World,
    started: Instant,
    max_age: Duration,
    deadline: Duration,
    keys: Option<Arc<Keys>>,
    login: SshLogin,
}

impl View<'_> {
    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(self.started.elapsed())
    }

    fn helm(&self) -> Result<Helm, String> {
        if !self.world.allowed.helm {
            return Err("Helm charts need --enable-helm".to_owned());
        }
        Helm::new(&self.world.cache_dir, self.time_left()).map_err(|error| error.to_string())
    }

    fn resolve(&self, remote: &Remote) -> Result<Snapshot, String> {
        let tree = match remote {
            Remote::Repository { url, reference, submodules } => {
                let submodules = if *submodules { Submodules::Recurse } else { Submodules::Skip };
                let reference = Some(reference.as_str()).filter(|name| !name.is_empty());
                std::fs::create_dir_all(&self.world.cache_dir)
                    .map_err(|error: io::Error| error.to_string())?;
                let checkout = self.world.repositories.checkout(
                    url,
                    reference,
                    submodules,
                    &self.login,
                    self.time_left(),
                );
                return checkout
                    .map(|(revision, tree)| Snapshot { revision, tree })
                    .map_err(|error| error.to_string());
            }
            Remote::File { url } => {
                let content =
                    download::get(url, self.time_left()).map_err(|error| error.to_string())?;
                Memory::new([(Snapshot::FILE, content)])
            }
            Remote::Chart { repository, name, version, prereleases } => {
                let pulled = self.helm()?.pull(repository, name, version, *prereleases);
                pulled
                    .map_err(|error| error.to_string().replace(repository, &remote.to_string()))?
            }
        };
        let revision = Digest::of_parts(
            tree.contents().flat_map(|(path, content)| [path.as_bytes(), content]),
        )
        .hex();
        Ok(Snapshot { revision, tree: Arc::new(tree) })
    }
}

impl Outside for View<'_> {
    fn fetch(&self, remote: &Remote) -> Result<Snapshot, String> {
        if !self.world.allowed.remote_bases {
            return Err("remote content is turned off by --no-remote-bases".to_owned());
        }
        let slot = self.world.slot(remote, &self.login);
        let mut slot =
            slot.try_lock_for(self.time_left()).ok_or("timed out behind another fetch")?;
        // One build sees one revision, however short `max_age` is.
        let is_fresh =
            |resolved: &Instant| self.started.saturating_duration_since(*resolved) <= self.max_age;
        if let Some((_, snapshot)) = slot.as_ref().filter(|(resolved, _)| is_fresh(resolved)) {
            return Ok(snapshot.clone());
        }
        let asked = Instant::now();
        Ok(slot.insert((asked, self.resolve(remote)?)).1.clone())
    }

    fn render(&self, chart: &Render) -> Result<Vec<u8>, String> {
        self.helm()?.template(chart).map_err(|error| error.to_string())
    }

    fn decryptor(&self) -> Option<&dyn Decryptor> {
        self.keys.as_deref().map(|keys| keys as &dyn Decryptor)
    }
}

#[cfg(test)]
mod tests;

//! What is kept of a source from one poll to the next, in memory and in the cache folder.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::git::GitCache;
use super::package::Package;
use super::sharing::{HeldSlots, Sharing, Slots};
use super::{ArtifactStorage, Cause, Fault, Fetched, Fetcher, SourceRef, StoredArtifact};
use crate::api::source::{IN_STORAGE, Observed};
use crate::api::{ArtifactStatus, Source};
use crate::artifact::{Blob, MOST_MIB_UNPACKED};
use crate::manifest::Digest;
use crate::net::{self, Deadline};

/// The folder and the extension of a source's Git objects, and of its last artifact.
const OBJECTS: (&str, &str) = ("git", "objects");
const ARTIFACT: (&str, &str) = ("artifacts", "artifact");

/// A poll that fails with a lost cache makes this many, and must forget no answer between them.
const ATTEMPTS_OF_A_POLL: usize = 5;

/// What all the sources of a process have in common.
pub struct Shared {
    pub folder: PathBuf,
    pub storage: Arc<ArtifactStorage>,
    slots: Slots,
}

pub struct SourceCache {
    shared: Arc<Shared>,
    git: GitCache,
    /// The last good revision of any other kind.
    held: Option<Held>,
    /// The answers that the last attempts used.
    slots: [HeldSlots; ATTEMPTS_OF_A_POLL],
    asked: Option<Instant>,
}

struct Held {
    fetched: Fetched,
    /// That of the spec which it was made under.
    generation: Option<i64>,
    origin: String,
    _slots: HeldSlots,
}

/// One call of a fetcher.
pub struct Attempt<'a> {
    pub source: &'a Source,
    pub deadline: &'a Deadline,
    pub folder: &'a Path,
    pub sharing: Sharing<'a>,
    pub git: &'a mut GitCache,
    storage: &'a ArtifactStorage,
    held: &'a mut Option<Held>,
}

/// A revision that is about to become the source's own.
pub struct Made {
    pub revision: String,
    /// What else must be the same for it to be current, beside the revision and the spec.
    pub origin: String,
    pub package: Package,
    pub metadata: Option<BTreeMap<String, String>>,
    pub observed: Observed,
}

/// Gives the artifact of the status from the cache folder, where its digest vouches for it.
pub struct FromDisk(pub ArtifactStatus);

impl Shared {
    pub fn new(folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { folder, storage: Arc::default(), slots: Slots::default() })
    }

    /// A file that cannot be removed only takes room, until the next [`Shared::sweep`].
    pub fn discard(&self, uid: &str) {
        for sort in [OBJECTS, ARTIFACT] {
            fs::remove_file(file(&self.folder, sort, uid)).ok();
        }
    }

    /// Removes the files of sources that were deleted while no holdfast ran.
    pub fn sweep(&self, uids: &[&str]) {
        for sort @ (folder, extension) in [OBJECTS, ARTIFACT] {
            let live: HashSet<_> = uids.iter().map(|uid| file(&self.folder, sort, uid)).collect();
            let files = fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
            for file in files.map(|entry| entry.path()).filter(|file| !live.contains(file)) {
                if file.extension().is_some_and(|it| it == extension) {
                    fs::remove_file(file).ok();
                }
            }
        }
    }
}

fn file(cache: &Path, (folder, extension): (&str, &str), uid: &str) -> PathBuf {
    cache.join(format!("{folder}/{}.{extension}", Digest::of(uid).short()))
}

impl SourceCache {
    pub fn new(source: &Source, shared: Arc<Shared>) -> Self {
        let objects = file(&shared.folder, OBJECTS, &source.meta.uid);
        let git = GitCache::new(SourceRef::of(source), objects, shared.clone());
        Self { shared, git, held: None, slots: Default::default(), asked: None }
    }

    /// What another source has been told by the server after `since` is not asked again.
    pub fn attempt<T>(
        &mut self,
        source: &Source,
        since: Instant,
        deadline: &Deadline,
        call: impl FnOnce(&mut Attempt) -> T,
    ) -> T {
        let Shared { folder, storage, slots } = &*self.shared;
        let (sharing, git, held) =
            (Sharing::new(slots, since, deadline), &mut self.git, &mut self.held);
        let mut attempt = Attempt { source, deadline, folder, sharing, git, storage, held };
        let outcome = call(&mut attempt);
        self.slots.rotate_right(1);
        (self.slots[0], self.asked) = (attempt.sharing.held(), attempt.sharing.oldest());
        outcome
    }

    /// When the server was asked for what the last attempt went by, if it shared that.
    pub fn asked(&self) -> Option<Instant> {
        self.asked
    }

    /// The last good revision, unless its files are lost.
    pub fn fetched(&self) -> Option<Fetched> {
        self.git.fetched().or_else(|| Some(self.held.as_ref()?.fetched.clone()))
    }
}

impl Attempt<'_> {
    /// The last good revision, if making it again would change nothing.
    pub fn current(&self, revision: &str, origin: &str) -> Option<Fetched> {
        let Held { fetched, generation, origin: of_held, .. } = self.held.as_ref()?;
        let is_same = fetched.stored.status.revision == revision && of_held == origin;
        (is_same && *generation == Some(self.source.meta.generation)).then(|| fetched.clone())
    }

    /// The last good revision, if it was made from `origin`.
    pub fn made_from(&self, origin: &str) -> Option<Fetched> {
        self.held.as_ref().filter(|held| held.origin == origin).map(|held| held.fetched.clone())
    }

    pub fn keep(&mut self, made: Made) -> Fetched {
        self.save(&made.package.blob);
        self.hold(made, Some(self.source.meta.generation))
    }

    /// The same for the artifact that the status has already.
    pub fn keep_stored(&mut self, artifact: &ArtifactStatus, package: Package) -> Fetched {
        self.save(&package.blob);
        self.hold_stored(artifact, package)
    }

    /// An artifact that does not become the source's last good one.
    pub fn as_announced(&self, artifact: &ArtifactStatus, package: Package) -> Fetched {
        let stored = StoredArtifact::new(artifact.clone(), package.content, None);
        Fetched { stored, observed: self.source.status.observed.clone(), signers: None }
    }

    fn hold_stored(&mut self, artifact: &ArtifactStatus, package: Package) -> Fetched {
        let (status, ArtifactStatus { revision, metadata, .. }) =
            (&self.source.status, artifact.clone());
        let made = Made {
            revision,
            origin: String::new(),
            package,
            metadata,
            observed: status.observed.clone(),
        };
        self.hold(made, status.conditions.get(IN_STORAGE).map(|it| it.observed_generation))
    }

    fn hold(
        &mut self,
        Made { revision, origin, package, metadata, observed }: Made,
        generation: Option<i64>,
    ) -> Fetched {
        let Package { blob, content } = package;
        let (key, previous) = (SourceRef::of(self.source), self.source.status.artifact.as_ref());
        let status =
            self.storage.announce(&key, revision, blob.digest.clone(), Some(blob), previous);
        let status = ArtifactStatus { metadata, ..status };
        let same =
            self.held.take().map(|held| held.fetched.stored).filter(|it| it.status == status);
        let stored = same.unwrap_or_else(|| StoredArtifact::new(status, content, None));
        let fetched = Fetched { stored, observed, signers: None };
        *self.held = Some(Held {
            fetched: fetched.clone(),
            generation,
            origin,
            _slots: self.sharing.held(),
        });
        fetched
    }

    /// Without the copy, a restart has to ask the server.
    fn save(&self, blob: &Blob) {
        if self.held.as_ref().is_some_and(|held| held.fetched.stored.status.digest == blob.digest) {
            return;
        }
        let place = file(self.folder, ARTIFACT, &self.source.meta.uid);
        let copy = || {
            fs::create_dir_all(self.folder.join(ARTIFACT.0))?;
            io::copy(&mut blob.open(), &mut File::create(&place)?)
        };
        if let Err(error) = copy() {
            fs::remove_file(&place).ok();
            tracing::warn!(source = %SourceRef::of(self.source), %error, "the artifact is not cached");
        }
    }
}

impl Fetcher for FromDisk {
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        let Attempt { source, folder, deadline, .. } = *attempt;
        let cached = File::open(file(folder, ARTIFACT, &source.meta.uid));
        let cached = cached.map_err(|_| Cause::Storage.because("it is not in the cache"))?;
        let read = || -> Result<_, net::Error> {
            Blob::copy(cached, "it", MOST_MIB_UNPACKED, folder)?
                .checked("the cached copy", &self.0.digest)
        };
        let blob = read()?;
        let question = ("cached", source.kind, blob.digest.clone());
        let package = attempt
            .sharing
            .lasting(question, || Package::open(source.kind, blob, folder, deadline))?;
        Ok(attempt.hold_stored(&self.0, package))
    }
}

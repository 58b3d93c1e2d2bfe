//! The local copy of the commits that a source needs.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use gix_object::{CommitRefIter, Kind, TagRefIter, TreeRefIter};

use super::protocol::History;
use super::submodule::declared;
use super::tree::{self, Links, record};
use super::{Error, HASH, Id, ResolvedRef, Session, pack};
use crate::artifact::{Budget, Files, Node, Store};

const DEEPEST_SUBMODULE: usize = 10;
/// A store this small is not worth rewriting.
const SLACK: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Submodules {
    Skip,
    Recurse,
}

pub struct Repository {
    store: Store,
    /// The latest whole commit at the root and of each submodule, which a fetch builds on.
    latest: HashMap<String, Id>,
    /// The size of the store beyond which it is worth looking for garbage.
    tidy_above: u64,
}

/// The state of one checkout, as it descends into submodules.
struct Descent {
    submodules: Submodules,
    budget: Budget,
    depth: usize,
}

impl Repository {
    /// Picks up what an earlier process left in the file `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Store::open(path).map(Self::over)
    }

    pub(super) fn over(store: Store) -> Self {
        Self { store, latest: HashMap::new(), tidy_above: SLACK }
    }

    pub fn is_intact(&self) -> bool {
        self.store.is_intact()
    }

    /// Frees its room at once, even while files of it are held.
    pub fn empty(self) {
        self.store.empty();
    }

    /// The files of a commit. What is not here yet is fetched, or without a session is an error.
    pub fn files(
        &mut self,
        target: &ResolvedRef,
        submodules: Submodules,
        session: Option<&mut Session>,
    ) -> Result<Files, Error> {
        self.descend(
            target,
            "",
            session,
            &mut Descent { submodules, budget: Budget::default(), depth: 0 },
        )
    }

    fn descend(
        &mut self,
        target: &ResolvedRef,
        place: &str,
        mut session: Option<&mut Session>,
        descent: &mut Descent,
    ) -> Result<Files, Error> {
        if let Some(session) = &mut session {
            self.fetch(target, place, session)?;
        }
        let (tree, mut links) = (self.tree_of(target.commit)?, Links::new());
        let mut files = tree::load(&self.store, tree, "", &mut links, &mut descent.budget)?;
        self.latest.insert(place.into(), target.commit);
        if descent.submodules == Submodules::Skip {
            return Ok(files);
        }
        descent.depth += 1;
        for submodule in declared(&files, links)? {
            let place = format!("{place}{}/", submodule.path);
            if descent.depth > DEEPEST_SUBMODULE {
                let problem = format!("submodules are nested more than {DEEPEST_SUBMODULE} deep");
                return Err(Error::TooLarge(problem));
            }
            let target = ResolvedRef::of(submodule.commit);
            let inner = match &session {
                None => self.descend(&target, &place, None, descent),
                Some(parent) => parent.remote.join(&submodule.url).and_then(|remote| {
                    let mut session = Session::new(&remote, parent.deadline);
                    self.descend(&target, &place, Some(&mut session), descent)
                }),
            };
            let inner =
                inner.map_err(|error| error.within(&format!("submodule {:?}", submodule.path)))?;
            files.insert(&submodule.path, Node::Folder(inner));
        }
        descent.depth -= 1;
        Ok(files)
    }

    /// Makes sure that the commit is here, without its submodules.
    pub fn fetch_commit(
        &mut self,
        target: &ResolvedRef,
        session: &mut Session,
    ) -> Result<(), Error> {
        self.fetch(target, "", session)
    }

    fn fetch(
        &mut self,
        target: &ResolvedRef,
        place: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        let (root, have) = (target.root(), self.latest.get(place).copied());
        if have == Some(root) || self.is_whole(root) {
            return Ok(());
        }
        let (wants, history) = match session.detour_to(root)? {
            Some(tips) => (tips, History::Whole),
            None => (vec![root], History::Latest { have }),
        };
        let pack = session.fetch(&wants, history)?;
        let before = self.store.size();
        let unpacked = pack::unpack(pack, &mut self.store, session.deadline);
        if unpacked.is_err() {
            self.store.roll_back(before);
        }
        self.store.trim()?;
        match unpacked {
            Ok(()) if self.is_whole(root) => Ok(()),
            // The server may have counted on more history than is here.
            Ok(()) | Err(Error::Damaged(_)) if have.is_some() => {
                self.latest.remove(place);
                self.fetch(target, place, session)
            }
            Ok(()) => Err(Error::Server(format!("there is no commit {}", target.commit))),
            Err(error) => Err(error),
        }
    }

    pub fn commit_time(&self, target: &ResolvedRef) -> Option<chrono::DateTime<chrono::Utc>> {
        let commit = self.record(target.commit, Kind::Commit).ok()?;
        let committer = CommitRefIter::from_bytes(&commit, HASH).committer().ok()?;
        chrono::DateTime::from_timestamp(committer.seconds(), 0)
    }

    /// The first line of the commit's message, and the name of its author.
    pub fn subject_and_author(&self, target: &ResolvedRef) -> Option<(String, String)> {
        let commit = self.record(target.commit, Kind::Commit).ok()?;
        let fields = || CommitRefIter::from_bytes(&commit, HASH);
        let message = fields().message().ok()?.to_string();
        Some((
            message.trim_start().lines().next().unwrap_or_default().into(),
            fields().author().ok()?.name.to_string(),
        ))
    }

    fn tree_of(&self, commit: Id) -> Result<Id, Error> {
        CommitRefIter::from_bytes(&self.record(commit, Kind::Commit)?, HASH)
            .tree_id()
            .map_err(Error::damaged)
    }

    pub(super) fn record(&self, id: Id, kind: Kind) -> Result<Vec<u8>, Error> {
        record(&self.store, id, kind)
    }

    fn is_whole(&self, root: Id) -> bool {
        self.reach(root, Submodules::Skip, &mut HashSet::new()).is_ok()
    }

    /// Adds all that `root` needs to `seen`. Of submodules, that is the ones which are here.
    fn reach(&self, root: Id, submodules: Submodules, seen: &mut HashSet<Id>) -> Result<(), Error> {
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            let kind = self.store.get(id)?.kind;
            if !seen.insert(id) {
                continue;
            }
            match kind {
                Kind::Blob => {}
                Kind::Commit => pending.push(self.tree_of(id)?),
                Kind::Tag => {
                    let tag = self.record(id, kind)?;
                    pending.push(
                        TagRefIter::from_bytes(&tag, HASH).target_id().map_err(Error::damaged)?,
                    );
                }
                Kind::Tree => {
                    for entry in TreeRefIter::from_bytes(&self.record(id, kind)?, HASH) {
                        let entry = entry.map_err(Error::damaged)?;
                        let id = entry.oid.to_owned();
                        if !entry.mode.is_commit()
                            || (submodules == Submodules::Recurse && self.is_whole(id))
                        {
                            pending.push(id);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Once the store has doubled, drops all that the commits and tags `kept` do not need.
    pub fn tidy(&mut self, kept: impl IntoIterator<Item = Id>) -> Result<(), Error> {
        if self.store.size() <= self.tidy_above {
            return Ok(());
        }
        let mut needed = HashSet::new();
        for root in kept.into_iter().filter(|root| self.is_whole(*root)) {
            self.reach(root, Submodules::Recurse, &mut needed)?;
        }
        let sizes = needed.iter().filter_map(|id| self.store.get(*id).ok());
        let size: u64 = sizes.map(|object| object.footprint()).sum();
        self.tidy_above = 2 * size + SLACK;
        if self.store.size() > size + size / 2 {
            self.latest.retain(|_, commit| needed.contains(commit));
            self.store.keep_only(needed)?;
        }
        Ok(())
    }
}

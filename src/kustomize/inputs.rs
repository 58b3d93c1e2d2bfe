//! What a build looked at, so that its result can be reused while none of that changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;

use compact_str::CompactString;
use sha2::{Digest as _, Sha256};

use super::{Outside, Remote};
use crate::manifest::Digest;
use crate::tree::Tree;

/// A question that a build asks about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Probe {
    Kind,
    Content,
    Listing,
}

#[derive(Default)]
pub struct Recorder {
    pub probes: BTreeSet<(String, Probe)>,
    /// The files of objects, each with its fingerprint.
    pub files: BTreeMap<CompactString, Digest>,
    pub revisions: BTreeMap<Remote, String>,
    /// Something failed that may work next time.
    pub unsettled: bool,
    /// An object may depend on more than its own file.
    pub is_transformed: bool,
    /// For each object of the result: its file, and a hash of the id that it has there.
    pub objects: Vec<(Rc<str>, u64)>,
}

#[derive(Clone, Debug)]
pub struct Inputs {
    /// The paths, end to end.
    paths: Box<str>,
    /// Each probe, with the length of its path.
    probes: Box<[(Probe, u32)]>,
    /// Of all the answers. Without it the inputs never hold.
    answers: Option<Digest>,
    files: Box<[(CompactString, Digest)]>,
    /// As recorded, with indexes into `files`. `None` unless each depends on its file alone.
    objects: Option<Box<[(usize, u64)]>>,
    revisions: Box<[(Remote, String)]>,
}

impl Recorder {
    pub fn finish(self, tree: &dyn Tree) -> Inputs {
        let mut inputs = Inputs {
            paths: self.probes.iter().map(|(path, _)| path.as_str()).collect(),
            probes: self.probes.iter().map(|(path, probe)| (*probe, path.len() as u32)).collect(),
            answers: None,
            files: self.files.into_iter().collect(),
            objects: None,
            revisions: self.revisions.into_iter().collect(),
        };
        inputs.answers = inputs.ask(tree).ok().filter(|_| !self.unsettled);
        if !self.is_transformed && !inputs.has_remote() {
            let objects = self.objects.iter();
            inputs.objects = objects.map(|(file, id)| Some((inputs.index(file)?, *id))).collect();
        }
        inputs
    }
}

impl Inputs {
    /// Whether the same recipe and keys would give the same result on this tree.
    pub fn still_hold(&self, tree: &dyn Tree, outside: &dyn Outside) -> bool {
        let unmoved = |(remote, revision): &(Remote, String)| {
            outside.fetch(remote).is_ok_and(|snapshot| snapshot.revision == *revision)
        };
        self.changed_files(tree).next().is_none()
            && self.has_same_answers(tree)
            && self.revisions.iter().all(unmoved)
    }

    /// Whether the result can change while the tree stays the same.
    pub fn has_remote(&self) -> bool {
        !self.revisions.is_empty() || self.answers.is_none()
    }

    /// The files of objects that have changed, if nothing else has, and no other object depends on them.
    pub(super) fn edited_files(&self, tree: &dyn Tree) -> Option<Vec<&str>> {
        (self.objects.is_some() && self.has_same_answers(tree))
            .then(|| self.changed_files(tree).collect())
    }

    /// Takes in those of a build of some of its files. Gives the places that the objects of that
    /// build have in the whole, if their ids are as they were.
    pub(super) fn updated(&self, part: &Self) -> Option<(Self, Vec<usize>)> {
        let indexes: Vec<_> =
            part.files.iter().map(|(path, _)| self.index(path)).collect::<Option<_>>()?;
        let earlier = self.objects.as_ref()?.iter().copied().enumerate();
        let (places, earlier): (Vec<_>, Vec<_>) =
            earlier.filter(|(_, (file, _))| indexes.binary_search(file).is_ok()).unzip();
        let later = part.objects.as_ref()?.iter().map(|(file, id)| (indexes[*file], *id));
        later.eq(earlier).then(|| {
            let mut whole = self.clone();
            indexes.iter().zip(&part.files).for_each(|(at, new)| whole.files[*at] = new.clone());
            (whole, places)
        })
    }

    /// How many objects the result has, where that is known.
    pub fn object_count(&self) -> Option<usize> {
        self.objects.as_ref().map(|objects| objects.len())
    }

    fn index(&self, file: &str) -> Option<usize> {
        self.files.binary_search_by(|(path, _)| path.as_str().cmp(file)).ok()
    }

    fn changed_files(&self, tree: &dyn Tree) -> impl Iterator<Item = &str> {
        let files = self.files.iter();
        let changed = files.filter(|(path, then)| tree.fingerprint(path).ok() != Some(*then));
        changed.map(|(path, _)| path.as_str())
    }

    fn has_same_answers(&self, tree: &dyn Tree) -> bool {
        self.answers.is_some_and(|then| self.ask(tree).is_ok_and(|now| now == then))
    }

    fn ask(&self, tree: &dyn Tree) -> io::Result<Digest> {
        let mut answers = Sha256::new();
        let mut rest = &*self.paths;
        for &(probe, length) in &self.probes {
            let path;
            (path, rest) = rest.split_at(length as usize);
            match probe {
                Probe::Kind => {
                    answers.update([tree.kind(path)?.map_or(u8::MAX, |kind| kind as u8)])
                }
                Probe::Content => answers.update(tree.fingerprint(path)?),
                Probe::Listing => {
                    let entries = tree.list(path)?.into_iter();
                    answers.update(Digest::of_parts(
                        entries.map(|(name, kind)| format!("{}{name}", kind as u8)),
                    ));
                }
            }
        }
        Ok(Digest(answers.finalize().into()))
    }
}

//! What a build looked at, so that its result can be reused while none of that changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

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
    pub revisions: BTreeMap<Remote, String>,
    /// Something failed that may work next time.
    pub unsettled: bool,
}

#[derive(Clone, Debug)]
pub struct Inputs {
    /// The paths, end to end.
    paths: Box<str>,
    /// Each probe, with the length of its path.
    probes: Box<[(Probe, u32)]>,
    /// Of all the answers. Without it the inputs never hold.
    answers: Option<Digest>,
    revisions: Box<[(Remote, String)]>,
}

impl Recorder {
    pub fn finish(self, tree: &dyn Tree) -> Inputs {
        let mut inputs = Inputs {
            paths: self.probes.iter().map(|(path, _)| path.as_str()).collect(),
            probes: self.probes.iter().map(|(path, probe)| (*probe, path.len() as u32)).collect(),
            answers: None,
            revisions: self.revisions.into_iter().collect(),
        };
        inputs.answers = inputs.ask(tree).ok().filter(|_| !self.unsettled);
        inputs
    }
}

impl Inputs {
    /// Whether the same recipe and keys would give the same result on this tree.
    pub fn still_hold(&self, tree: &dyn Tree, outside: &dyn Outside) -> bool {
        let unmoved = |(remote, revision): &(Remote, String)| {
            outside.fetch(remote).is_ok_and(|snapshot| snapshot.revision == *revision)
        };
        self.answers.is_some_and(|then| self.ask(tree).is_ok_and(|now| now == then))
            && self.revisions.iter().all(unmoved)
    }

    /// Whether the result can change while the tree stays the same.
    pub fn has_remote(&self) -> bool {
        !self.revisions.is_empty() || self.answers.is_none()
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

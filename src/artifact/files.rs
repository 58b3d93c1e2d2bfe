//! The files of a revision: their names in memory, their content in a [`Store`](super::Store).

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use compact_str::CompactString;

use super::Object;
use crate::manifest::Digest;
use crate::net::Error;
use crate::tree::{EntryKind, Tree, path};

const MOST_ENTRIES: usize = 1_000_000;
const DEEPEST: usize = 100;

#[derive(Clone, PartialEq)]
pub enum Node {
    File(Object),
    Executable(Object),
    Symlink(Object),
    Folder(Files),
}

impl Node {
    fn kind(&self) -> EntryKind {
        match self {
            Self::File(_) | Self::Executable(_) => EntryKind::File,
            Self::Symlink(_) => EntryKind::Symlink,
            Self::Folder(_) => EntryKind::Folder,
        }
    }
}

/// A folder. Clones share what they have in common.
#[derive(Clone, Default)]
pub struct Files(Arc<BTreeMap<CompactString, Node>>);

impl From<BTreeMap<CompactString, Node>> for Files {
    fn from(entries: BTreeMap<CompactString, Node>) -> Self {
        Self(Arc::new(entries))
    }
}

/// By identity, which [`Files::share_with`] gives to equal folders.
impl PartialEq for Files {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Counts entries, since a few trees that name each other can describe billions of files.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, path: &str) -> Result<(), Error> {
        self.0 += 1;
        if self.0 > MOST_ENTRIES {
            return Err(Error::TooLarge(format!("there are more than {MOST_ENTRIES} files")));
        }
        check_depth(path)
    }
}

fn check_depth(path: &str) -> Result<(), Error> {
    match path.matches('/').nth(DEEPEST) {
        Some(_) => Err(Error::TooLarge(format!("folders are nested more than {DEEPEST} deep"))),
        None => Ok(()),
    }
}

/// Drops empty and `.` parts, so `/` and `./` are the root. A path with `..` is refused.
pub fn clean_path(path: &str) -> Result<String, Error> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return Err(Error::Invalid(format!("the path {path:?} must not contain \"..\"")));
    }
    let clean = parts.join("/");
    check_depth(&clean).map(|()| clean)
}

impl Files {
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.0.iter().map(|(name, node)| (name.as_str(), node))
    }

    /// What is at a clean path.
    pub fn get(&self, path: &str) -> Option<Node> {
        match path {
            "" => Some(Node::Folder(self.clone())),
            _ => self.find(path).cloned(),
        }
    }

    fn find(&self, path: &str) -> Option<&Node> {
        let mut names = path.split('/');
        let first = self.0.get(names.next()?)?;
        names.try_fold(first, |node, name| match node {
            Node::Folder(folder) => folder.0.get(name),
            _ => None,
        })
    }

    /// Puts `node` at a clean path. Folders merge, and anything else replaces what is there.
    pub fn insert(&mut self, path: &str, node: Node) {
        match (path.rsplit_once('/'), node) {
            (Some((parent, name)), node) => {
                let folder = Self(Arc::new(BTreeMap::from([(name.into(), node)])));
                self.insert(parent, Node::Folder(folder));
            }
            (None, Node::Folder(folder)) if path.is_empty() => {
                folder.entries().for_each(|(name, node)| self.insert(name, node.clone()));
            }
            (None, _) if path.is_empty() => {}
            (None, node) => {
                let entries = Arc::make_mut(&mut self.0);
                match (entries.get_mut(path), &node) {
                    (Some(Node::Folder(present)), Node::Folder(_)) => present.insert("", node),
                    _ => drop(entries.insert(path.into(), node)),
                }
            }
        }
    }

    /// Takes each unchanged folder from `earlier`. Kustomizations hold on to different revisions,
    /// and each then costs the memory of what it changed.
    pub fn share_with(&mut self, earlier: &Self) {
        for (name, node) in Arc::make_mut(&mut self.0) {
            if let (Node::Folder(folder), Some(Node::Folder(before))) = (node, earlier.0.get(name))
            {
                folder.share_with(before);
            }
        }
        if self.0 == earlier.0 {
            self.clone_from(earlier);
        }
    }

    /// Holds files that were put together from several trees to the limits of one.
    pub fn check_size(&self) -> Result<(), Error> {
        let (mut pending, mut budget) = (vec![(String::new(), self)], Budget::default());
        while let Some((folder, files)) = pending.pop() {
            for (name, node) in files.entries() {
                budget.spend(&folder)?;
                if let Node::Folder(inner) = node {
                    pending.push((path::child(&folder, name), inner));
                }
            }
        }
        Ok(())
    }

    /// Each file with its path, in order. Symlinks are left out, as in a tarball.
    pub fn all(&self) -> Vec<(String, Object)> {
        let mut found = Vec::new();
        self.collect("", &mut found);
        found
    }

    fn collect(&self, folder: &str, found: &mut Vec<(String, Object)>) {
        for (name, node) in self.entries() {
            match node {
                Node::Folder(inner) => inner.collect(&path::child(folder, name), found),
                Node::File(it) | Node::Executable(it) => {
                    found.push((path::child(folder, name), it.clone()))
                }
                Node::Symlink(_) => {}
            }
        }
    }

    /// The content of the file at a clean path, if there is one.
    pub fn load(&self, path: &str, most_mib: u64) -> Result<Option<Vec<u8>>, Error> {
        match self.find(path) {
            Some(Node::File(it) | Node::Executable(it)) if it.size() > most_mib << 20 => {
                Err(Error::too_large(path, most_mib))
            }
            Some(Node::File(it) | Node::Executable(it)) => Ok(Some(it.load(u64::MAX)?)),
            _ => Ok(None),
        }
    }

    /// Equal for folders that pack alike. It reads no file.
    pub fn identity(&self) -> Digest {
        let part = |(name, node): (&str, &Node)| match node {
            Node::Folder(inner) => format!("{name}/{}", inner.identity()),
            Node::File(it) => format!("{name}/{}", it.id),
            Node::Executable(it) => format!("{name}/x{}", it.id),
            Node::Symlink(_) => String::new(),
        };
        Digest::of_parts(self.entries().map(part).filter(|part| !part.is_empty()))
    }

    /// What `view`, a filter over these files, lets through.
    pub fn visible_in(&self, view: &dyn Tree) -> Result<Self, Error> {
        self.visible_at("", view)
    }

    fn visible_at(&self, folder: &str, view: &dyn Tree) -> Result<Self, Error> {
        let mut entries = BTreeMap::new();
        for (name, _) in view.list(folder)? {
            let node = match self.0.get(name.as_str()) {
                Some(Node::Folder(inner)) => {
                    Node::Folder(inner.visible_at(&path::child(folder, &name), view)?)
                }
                Some(node) => node.clone(),
                None => continue,
            };
            entries.insert(name.into(), node);
        }
        Ok(Self(Arc::new(entries)))
    }

    fn content(&self, path: &str) -> io::Result<&Object> {
        match self.find(path) {
            Some(Node::File(object) | Node::Executable(object) | Node::Symlink(object)) => {
                Ok(object)
            }
            None if !path.is_empty() => Err(io::ErrorKind::NotFound.into()),
            _ => Err(io::ErrorKind::IsADirectory.into()),
        }
    }
}

impl Tree for Files {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        Ok(if path.is_empty() { Some(EntryKind::Folder) } else { self.find(path).map(Node::kind) })
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Bytes> {
        self.content(path)?.load(limit).map(Bytes::from)
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, EntryKind)>> {
        match self.get(path) {
            Some(Node::Folder(folder)) => {
                Ok(folder.entries().map(|(name, node)| (name.into(), node.kind())).collect())
            }
            Some(_) => Err(io::ErrorKind::NotADirectory.into()),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn fingerprint(&self, path: &str) -> io::Result<Digest> {
        let (id, mut padded) = (self.content(path)?.id, [0; 32]);
        padded[..id.as_slice().len()].copy_from_slice(id.as_slice());
        Ok(Digest(padded))
    }
}

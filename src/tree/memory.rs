use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;

use super::{EntryKind, Tree, path};
use crate::manifest::Digest;

/// A tree held in memory. Its folders are those that its files imply.
#[derive(Clone, Default)]
pub struct Memory {
    contents: BTreeMap<String, Bytes>,
    folders: BTreeMap<String, BTreeMap<String, EntryKind>>,
}

impl Memory {
    /// Each file and symlink, in the order of their paths.
    pub fn contents(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.contents.iter().map(|(path, content)| (path.as_str(), &content[..]))
    }

    pub fn new(files: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Bytes>)>) -> Self {
        let mut tree = Self::default();
        for (path, content) in files {
            tree.insert(path.as_ref(), EntryKind::File, content.into());
        }
        tree
    }

    /// Adds a file with its content, a symlink with its target, or a folder.
    pub fn insert(&mut self, path: &str, mut kind: EntryKind, content: Bytes) {
        let path = path::join("", path);
        let mut rest = path.as_str();
        if kind != EntryKind::Folder {
            self.contents.insert(path.clone(), content);
        }
        while !rest.is_empty() {
            let (folder, name) = path::split(rest);
            self.folders.entry(folder.to_owned()).or_default().insert(name.to_owned(), kind);
            (rest, kind) = (folder, EntryKind::Folder);
        }
    }
}

impl Tree for Memory {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        if path.is_empty() {
            return Ok(Some(EntryKind::Folder));
        }
        let (folder, name) = path::split(path);
        Ok(self.folders.get(folder).and_then(|entries| entries.get(name)).copied())
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Bytes> {
        match self.contents.get(path) {
            None => Err(io::ErrorKind::NotFound.into()),
            Some(content) if content.len() as u64 > limit => {
                Err(io::ErrorKind::FileTooLarge.into())
            }
            Some(content) => Ok(content.clone()),
        }
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, EntryKind)>> {
        if self.kind(path)? != Some(EntryKind::Folder) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(self.folders.get(path).cloned().into_iter().flatten().collect())
    }

    fn fingerprint(&self, path: &str) -> io::Result<Digest> {
        self.read(path, u64::MAX).map(Digest::of)
    }
}

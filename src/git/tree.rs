//! Reads commits and trees from the store.

use std::collections::BTreeMap;

use compact_str::CompactString;
use gix_object::tree::EntryKind;
use gix_object::{Kind, TreeRefIter};

use super::{Error, HASH, Id};
use crate::artifact::{Budget, Files, Node, Store};
use crate::tree::path;

const LARGEST_RECORD: u64 = 64 << 20;

/// The commits that a tree pins for its submodules, by path.
pub type Links = Vec<(String, Id)>;

/// The content of a commit, tree or tag.
pub fn record(store: &Store, id: Id, kind: Kind) -> Result<Vec<u8>, Error> {
    let object = store.get(id)?;
    if object.kind != kind {
        return Err(Error::Invalid(format!("{id} is a {}, not a {kind}", object.kind)));
    }
    Ok(object.load(LARGEST_RECORD)?)
}

/// Reads a Git tree, and so proves that the store has all of it.
pub fn load(
    store: &Store,
    tree: Id,
    path: &str,
    links: &mut Links,
    budget: &mut Budget,
) -> Result<Files, Error> {
    let mut entries = BTreeMap::new();
    for entry in TreeRefIter::from_bytes(&record(store, tree, Kind::Tree)?, HASH) {
        let entry = entry.map_err(Error::damaged)?;
        let (id, name) = (entry.oid.to_owned(), CompactString::from_utf8_lossy(entry.filename));
        if matches!(name.as_str(), "" | "." | "..") || name.contains('/') {
            return Err(Error::damaged(format!("a file is named {name:?}")));
        }
        let path = path::child(path, &name);
        budget.spend(&path)?;
        let node = match entry.mode.kind() {
            EntryKind::Blob => Node::File(store.get(id)?.clone()),
            EntryKind::BlobExecutable => Node::Executable(store.get(id)?.clone()),
            EntryKind::Link => Node::Symlink(store.get(id)?.clone()),
            EntryKind::Tree => Node::Folder(load(store, id, &path, links, budget)?),
            EntryKind::Commit => {
                links.push((path, id));
                continue;
            }
        };
        entries.insert(name, node);
    }
    Ok(entries.into())
}

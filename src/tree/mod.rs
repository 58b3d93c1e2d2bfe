//! The read-only files of one revision.

pub mod compare;
mod disk;
pub mod ignore;
mod memory;
pub mod path;

use std::io;

use bytes::Bytes;

use crate::manifest::Digest;

pub use disk::Disk;
pub use memory::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Symlink,
}

/// Paths are clean and relative to the root: `/` between names, no `.` or `..`, and `""` for the
/// root. A tree follows no symlink, so whoever resolves one can keep it from leading outside.
pub trait Tree: Send + Sync {
    /// What is at `path`, if anything.
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>>;

    /// A file's content or a symlink's target. More than `limit` bytes is
    /// [`io::ErrorKind::FileTooLarge`], found without loading them.
    fn read(&self, path: &str, limit: u64) -> io::Result<Bytes>;

    /// The entries of a folder, sorted by name.
    fn list(&self, path: &str) -> io::Result<Vec<(String, EntryKind)>>;

    /// Changes whenever what [`Tree::read`] returns does. It is cheap where the tree is
    /// content-addressed, which lets a build be reused without reading its files.
    fn fingerprint(&self, path: &str) -> io::Result<Digest>;
}

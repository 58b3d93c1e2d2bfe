use std::fs::{self, File, FileType};
use std::io::{self, Read as _};
use std::path::PathBuf;

use bytes::Bytes;

use super::{EntryKind, Tree};
use crate::manifest::Digest;

/// A folder of the local file system. Devices, pipes and sockets are not part of it.
pub struct Disk {
    root: PathBuf,
}

impl Disk {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }
}

fn kind_of(file_type: FileType) -> Option<EntryKind> {
    let kinds = [
        (file_type.is_file(), EntryKind::File),
        (file_type.is_dir(), EntryKind::Folder),
        (file_type.is_symlink(), EntryKind::Symlink),
    ];
    kinds.into_iter().find_map(|(is, kind)| is.then_some(kind))
}

impl Tree for Disk {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match fs::symlink_metadata(self.root.join(path)) {
            Ok(metadata) => Ok(kind_of(metadata.file_type())),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Bytes> {
        let path = self.root.join(path);
        let metadata = fs::symlink_metadata(&path)?;
        match kind_of(metadata.file_type()) {
            _ if metadata.len() > limit => Err(io::ErrorKind::FileTooLarge.into()),
            Some(EntryKind::Symlink) => {
                Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes().into())
            }
            Some(EntryKind::File) => {
                let mut content = Vec::with_capacity(metadata.len() as usize + 1);
                File::open(path)?.take(limit).read_to_end(&mut content)?;
                Ok(content.into())
            }
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, EntryKind)>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.root.join(path))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            entries.extend(kind_of(entry.file_type()?).map(|kind| (name, kind)));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn fingerprint(&self, path: &str) -> io::Result<Digest> {
        self.read(path, u64::MAX).map(Digest::of)
    }
}

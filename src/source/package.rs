//! The bytes of an artifact, and what they hold.

use std::path::Path;
use std::sync::Arc;

use super::{Cause, Fault};
use crate::api::SourceKind;
use crate::artifact::{self, Blob, Files, MOST_MIB_UNPACKED, Store};
use crate::helm::index::Index;
use crate::net::{self, Deadline};

#[derive(Clone)]
pub struct Package {
    pub blob: Blob,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Files(Files),
    Index(Arc<Index>),
    /// With why it cannot be unpacked.
    Opaque(String),
}

impl Content {
    pub fn files(&self) -> Result<&Files, String> {
        match self {
            Self::Files(files) => Ok(files),
            Self::Index(_) => Err("its artifact is an index of charts, which has no files".into()),
            Self::Opaque(why) => Err(format!("its artifact cannot be unpacked: {why}")),
        }
    }

    pub fn index(&self) -> Option<&Index> {
        if let Self::Index(index) = self { Some(index) } else { None }
    }
}

impl Package {
    /// The files are read back, so they are those that a restart finds, and hold no other
    /// artifact's store open.
    pub fn of_files(files: &Files, folder: &Path, deadline: &Deadline) -> Result<Self, Fault> {
        Self::of_tarball(
            artifact::pack(files, folder, deadline)?,
            MOST_MIB_UNPACKED,
            folder,
            deadline,
        )
    }

    pub fn of_tarball(
        blob: Blob,
        most_mib: u64,
        folder: &Path,
        deadline: &Deadline,
    ) -> Result<Self, Fault> {
        let files = unpack(&blob, most_mib, folder, deadline)?;
        Ok(Self { blob, content: Content::Files(files) })
    }

    pub fn of_index(blob: Blob) -> Result<Self, Fault> {
        let index = Index::parse(blob.open()).map_err(|why| Cause::Content.because(why))?;
        Ok(Self { blob, content: Content::Index(Arc::new(index)) })
    }

    /// The artifact of a source of that kind. A layer that was copied may be any bytes.
    pub fn open(
        kind: SourceKind,
        blob: Blob,
        folder: &Path,
        deadline: &Deadline,
    ) -> Result<Self, Fault> {
        if kind == SourceKind::HelmRepository {
            return Self::of_index(blob);
        }
        match Self::of_tarball(blob.clone(), MOST_MIB_UNPACKED, folder, deadline) {
            Err(Fault { cause: Cause::Content, message }) => {
                Ok(Self { blob, content: Content::Opaque(message) })
            }
            package => package,
        }
    }
}

pub fn unpack(
    blob: &Blob,
    most_mib: u64,
    folder: &Path,
    deadline: &Deadline,
) -> Result<Files, Fault> {
    let files = artifact::unpack(blob.open(), most_mib, &mut Store::temporary(folder)?, deadline);
    files.map_err(unusable)
}

pub fn unusable(error: net::Error) -> Fault {
    Cause::Content.of_reading(error)
}

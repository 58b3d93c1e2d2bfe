use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use aws_lc_rs::digest::SHA256;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::{Files, Hashed, Node};
use crate::net::{Deadline, Error};
use crate::tree::path;

const CHUNK: u64 = 256 << 10;

/// A tarball in a file with no name, which goes when this does.
pub struct Tarball {
    file: File,
    pub digest: String,
    pub size: u64,
}

impl Tarball {
    /// The same files always give the same bytes, so a restart changes no digest.
    pub fn of(files: &Files, folder: &Path, deadline: &Deadline) -> Result<Self, Error> {
        std::fs::create_dir_all(folder)?;
        let file = tempfile::tempfile_in(folder)?;
        let output = Hashed::new(BufWriter::new(&file), &SHA256);
        let mut archive = Builder::new(GzEncoder::new(output, Compression::fast()));
        append(&mut archive, files, "", deadline)?;
        let mut output = archive.into_inner()?.finish()?;
        output.flush()?;
        let (digest, size) = (format!("sha256:{}", output.hex()), output.size);
        drop(output);
        Ok(Self { file, digest, size })
    }

    /// The next part from `offset` on.
    pub fn chunk(&self, offset: u64) -> io::Result<Bytes> {
        let mut chunk = vec![0; self.size.saturating_sub(offset).min(CHUNK) as usize];
        self.file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())
    }

    pub fn offsets(&self) -> impl Iterator<Item = u64> + use<> {
        (0..self.size).step_by(CHUNK as usize)
    }
}

fn append(
    archive: &mut Builder<impl Write>,
    files: &Files,
    folder: &str,
    deadline: &Deadline,
) -> Result<(), Error> {
    for (name, node) in files.entries() {
        deadline.check()?;
        let path = path::child(folder, name);
        match node {
            Node::Folder(inner) => {
                archive.append_data(
                    &mut header(EntryType::Directory, 0o755, 0),
                    &path,
                    io::empty(),
                )?;
                append(archive, inner, &path, deadline)?;
            }
            Node::File(content) | Node::Executable(content) => {
                let mode = if matches!(node, Node::Executable(_)) { 0o755 } else { 0o644 };
                let mut header = header(EntryType::Regular, mode, content.size());
                archive.append_data(&mut header, &path, content.open())?;
            }
            // Flux's controllers refuse a tarball that has one.
            Node::Symlink(_) => {}
        }
    }
    Ok(())
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}

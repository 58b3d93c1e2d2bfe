use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::{Blob, Files, Node};
use crate::net::{Deadline, Error};
use crate::tree::path;

/// A gzipped tarball. The same files always give the same bytes, so a restart changes no digest.
pub fn pack(files: &Files, folder: &Path, deadline: &Deadline) -> Result<Blob, Error> {
    Blob::write(folder, |output| {
        let mut archive = Builder::new(GzEncoder::new(output, Compression::fast()));
        append(&mut archive, files, "", deadline)?;
        Ok(archive.into_inner()?.finish().map(drop)?)
    })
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

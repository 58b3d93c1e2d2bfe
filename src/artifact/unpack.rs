use std::cell::Cell;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use super::{Budget, Files, Node, Store, clean_path};
use crate::net::{Deadline, Error};

pub const MOST_MIB_PACKED: u64 = 1 << 10;
pub const MOST_MIB_UNPACKED: u64 = 4 << 10;
/// The tar crate holds a long name or an extended header in memory, whatever its size.
const LONGEST_HEADER: u64 = 1 << 20;

/// The files of a gzipped tarball.
pub fn unpack(
    tarball: impl Read,
    most_mib: u64,
    store: &mut Store,
    deadline: &Deadline,
) -> Result<Files, Error> {
    let mut tar = MultiGzDecoder::new(tarball);
    let files = untar(&mut tar, most_mib, store, deadline)?;
    // Only gzip's last bytes tell that no entry is missing.
    io::copy(&mut tar.take(LONGEST_HEADER), &mut io::sink())?;
    Ok(files)
}

fn untar(
    tar: impl Read,
    most_mib: u64,
    store: &mut Store,
    deadline: &Deadline,
) -> Result<Files, Error> {
    let allowance = Cell::new(LONGEST_HEADER);
    let mut archive = Archive::new(Limited { inner: tar, allowance: &allowance });
    let (mut files, mut budget, mut unpacked) = (Files::default(), Budget::default(), 0u64);
    for entry in archive.entries()? {
        deadline.check()?;
        // The crate's message would quote the bytes that it could not read.
        let entry = entry.map_err(|_| Error::Damaged("it is not a gzipped tarball".into()))?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if path.starts_with('/') && path != "/" {
            return Err(Error::Invalid(format!("the path {path:?} must not begin with a slash")));
        }
        let path = clean_path(&path)?;
        budget.spend(&path)?;
        let size = entry.size();
        unpacked = unpacked.saturating_add(size);
        if unpacked > most_mib << 20 {
            return Err(Error::too_large("the unpacked tarball", most_mib));
        }
        allowance.set(size + LONGEST_HEADER);
        let node = match (entry.header().entry_type(), entry.link_name_bytes().map(Vec::from)) {
            (EntryType::XGlobalHeader, _) => continue,
            (EntryType::Directory, _) => Node::Folder(Files::default()),
            (EntryType::Regular, _)
                if entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0) =>
            {
                Node::Executable(store.write_blob(size, entry, deadline)?)
            }
            (EntryType::Regular, _) => Node::File(store.write_blob(size, entry, deadline)?),
            (EntryType::Symlink, Some(target)) => {
                Node::Symlink(store.write_blob(target.len() as u64, &*target, deadline)?)
            }
            _ => return Err(Error::Invalid(format!("{path:?} is not a file, folder or symlink"))),
        };
        allowance.set(LONGEST_HEADER);
        files.insert(&path, node);
    }
    Ok(files)
}

struct Limited<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or(io::ErrorKind::InvalidData)?);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::env::temp_dir;
    use std::time::Duration;

    use super::*;
    use crate::artifact::pack;
    use crate::tree::Tree;

    fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, kind, content) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(content.len() as u64);
            header.set_cksum();
            archive.append(&header, content.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn deadline() -> Deadline {
        Deadline::after(Duration::from_secs(60))
    }

    fn unpacked(tar: impl Read) -> Result<Files, Error> {
        untar(tar, 3, &mut Store::temporary(&temp_dir())?, &deadline())
    }

    #[test]
    fn files_survive_a_round_trip_and_always_pack_alike() {
        let long = format!("{}/{}.yaml", "folder".repeat(20), "name".repeat(40));
        let entries = [("./a/b.yaml", EntryType::Regular, "b"), ("empty", EntryType::Regular, "")];
        let mut files = unpacked(&*tar(&entries)).unwrap();
        let Some(Node::File(content)) = files.get("a/b.yaml") else { panic!() };
        files.insert(&long, Node::Executable(content));
        let tarball = pack(&files, &temp_dir(), &deadline()).unwrap();
        let again = unpacked(MultiGzDecoder::new(&*tarball.chunk(0).unwrap())).unwrap();
        for (path, content) in [("a/b.yaml", "b"), ("empty", ""), (&long, "b")] {
            assert_eq!(again.read(path, 10).unwrap(), content);
        }
        assert_eq!(pack(&again, &temp_dir(), &deadline()).unwrap().digest, tarball.digest);
    }

    #[test]
    fn a_bad_tarball_is_refused_as_a_whole() {
        let (good, endless) = (("good", EntryType::Regular, "content"), "n".repeat(2 << 20));
        for (bytes, cause) in [
            (tar(&[good, ("../up", EntryType::Regular, "")]), "\"../up\" must not contain"),
            (tar(&[good, ("a/../../up", EntryType::Directory, "")]), "must not contain \"..\""),
            (tar(&[good, ("/up", EntryType::Regular, "")]), "must not begin with a slash"),
            (tar(&[good, ("pipe", EntryType::Fifo, "")]), "\"pipe\" is not a file"),
            (tar(&[("long", EntryType::GNULongName, &endless), good]), "not a gzipped tarball"),
            (tar(&[good])[..515].to_vec(), "does not have the size"),
            (vec![b'x'; 1024], "not a gzipped tarball"),
            (
                tar(&[("a", EntryType::Regular, &endless), ("b", EntryType::Regular, &endless)]),
                "larger than 3 MiB",
            ),
        ] {
            let error = unpacked(&*bytes).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! Content under the id that Git would give it, uncompressed, in one file that only grows.
//!
//! An [`Object`] holds its file open, so it stays readable when the file is replaced by a smaller
//! one, or deleted. A checksum on each record keeps a damaged file from passing for a commit.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use flate2::Crc;
use gix_hash::ObjectId as Id;
use gix_object::Kind;

use super::Node;
use crate::net::{Deadline, Error};

pub const HASH: gix_hash::Kind = gix_hash::Kind::Sha1;

/// A file that begins otherwise is of another version, and is started afresh.
const MAGIC: &[u8] = b"holdfast objects 1\n";
/// Before each object: its id (20), kind (1), size (8), and a CRC of its content and those (4).
const HEADER: usize = 33;
const KINDS: [Kind; 4] = [Kind::Commit, Kind::Tree, Kind::Blob, Kind::Tag];
const CHUNK: u64 = 64 << 10;

struct Backing {
    file: File,
    damaged: AtomicBool,
}

#[derive(Clone)]
pub struct Object {
    pub id: Id,
    pub kind: Kind,
    size: u64,
    start: u64,
    checksum: u32,
    backing: Arc<Backing>,
}

/// By place: a copy in a file that was replaced or damaged cannot stand in for a fresh one.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backing, &other.backing) && self.start == other.start
    }
}

impl Object {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The room that it takes in a store.
    pub fn footprint(&self) -> u64 {
        HEADER as u64 + self.size
    }

    /// Streams the content. Damage shows as an error at the end.
    pub fn open(&self) -> impl Read + '_ {
        Content { object: self, position: 0, crc: Crc::new() }
    }

    pub fn load(&self, limit: u64) -> io::Result<Vec<u8>> {
        if self.size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut content = vec![0; self.size as usize];
        self.open().read_exact(&mut content).map(|()| content)
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if offset + buffer.len() as u64 > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.backing.file.read_exact_at(buffer, self.start + offset).map_err(|_| self.damage())
    }

    fn damage(&self) -> io::Error {
        self.backing.damaged.store(true, Ordering::Relaxed);
        io::Error::other("the cached copy is damaged, and will be fetched again")
    }

    fn description(&self) -> Vec<u8> {
        let kind = KINDS.iter().take_while(|kind| **kind != self.kind).count() as u8;
        [self.id.as_slice(), &[kind], &self.size.to_be_bytes()].concat()
    }

    fn checksum_with(&self, content: &mut Crc) -> u32 {
        content.update(&self.description());
        content.sum()
    }
}

struct Content<'a> {
    object: &'a Object,
    position: u64,
    crc: Crc,
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let object = self.object;
        let length = (object.size - self.position).min(buffer.len() as u64);
        let part = &mut buffer[..length as usize];
        object.read_at(self.position, part)?;
        self.crc.update(part);
        self.position += length;
        let is_last = length > 0 && self.position == object.size;
        if is_last && object.checksum_with(&mut self.crc) != object.checksum {
            return Err(object.damage());
        }
        Ok(part.len())
    }
}

enum Place {
    Named(PathBuf),
    /// A file with no name in this folder, which goes when its last object does.
    Unnamed(PathBuf),
}

pub struct Store {
    place: Place,
    backing: Arc<Backing>,
    /// Earlier files, which take room for as long as one of their objects is held.
    replaced: Vec<Weak<Backing>>,
    objects: HashMap<Id, Object>,
    end: u64,
}

/// Closing the file is not enough: a program that is being started holds a copy of it for a moment.
impl Drop for Backing {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl Store {
    pub fn temporary(folder: &Path) -> Result<Self, Error> {
        fs::create_dir_all(folder)?;
        Self::scan(tempfile::tempfile_in(folder)?, Place::Unnamed(folder.into()))
    }

    /// Keeps what is sound of the file at `path`. If that is in use, the store is temporary.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o600).open(path)?;
        match file.try_lock() {
            Ok(()) => Self::scan(file, Place::Named(path.into())),
            Err(_) => Self::temporary(folder),
        }
    }

    fn scan(file: File, place: Place) -> Result<Self, Error> {
        let mut magic = [0; MAGIC.len()];
        let is_ours = file.read_exact_at(&mut magic, 0).is_ok() && magic == MAGIC;
        let backing = Arc::new(Backing { file, damaged: AtomicBool::new(false) });
        let end = MAGIC.len() as u64;
        let mut store = Self { place, backing, replaced: Vec::new(), objects: HashMap::new(), end };
        while let Some(object) = store.sound_record_at_end().filter(|_| is_ours) {
            store.end = object.start + object.size;
            store.objects.insert(object.id, object);
        }
        store.backing.file.write_all_at(MAGIC, 0)?;
        store.backing.file.set_len(store.end)?;
        store.backing.damaged.store(false, Ordering::Relaxed);
        Ok(store)
    }

    fn sound_record_at_end(&self) -> Option<Object> {
        let mut header = [0; HEADER];
        self.backing.file.read_exact_at(&mut header, self.end).ok()?;
        let (id, rest) = header.split_first_chunk::<20>()?;
        let (kind, rest) = rest.split_first()?;
        let (size, checksum) = rest.split_first_chunk()?;
        let object = Object {
            id: Id::from(*id),
            kind: *KINDS.get(usize::from(*kind))?,
            size: u64::from_be_bytes(*size),
            start: self.end + HEADER as u64,
            checksum: u32::from_be_bytes(checksum.try_into().ok()?),
            backing: self.backing.clone(),
        };
        let is_sound = match object.size {
            0 => object.checksum_with(&mut Crc::new()) == object.checksum,
            _ => io::copy(&mut object.open(), &mut io::sink()).is_ok(),
        };
        is_sound.then_some(object)
    }

    pub fn get(&self, id: Id) -> Result<&Object, Error> {
        self.objects.get(&id).ok_or_else(|| Error::Missing(id.to_string()))
    }

    /// The size of the file.
    pub fn size(&self) -> u64 {
        self.end
    }

    /// False once the file was deleted, cut short or found damaged.
    pub fn is_intact(&self) -> bool {
        let is_whole = self.backing.file.metadata().is_ok_and(|file| {
            file.len() >= self.end && (file.nlink() > 0 || matches!(self.place, Place::Unnamed(_)))
        });
        is_whole && !self.backing.damaged.load(Ordering::Relaxed)
    }

    pub fn write_blob(
        &mut self,
        size: u64,
        content: impl Read,
        deadline: &Deadline,
    ) -> Result<Object, Error> {
        self.write(Kind::Blob, size, content, deadline)
    }

    pub fn write_file(&mut self, content: &[u8], deadline: &Deadline) -> Result<Node, Error> {
        self.write_blob(content.len() as u64, content, deadline).map(Node::File)
    }

    /// Reads `content` to its end, which must come after `size` bytes.
    pub fn write(
        &mut self,
        kind: Kind,
        size: u64,
        content: impl Read,
        deadline: &Deadline,
    ) -> Result<Object, Error> {
        let start = self.end + HEADER as u64;
        let (mut hasher, mut crc) = (gix_hash::hasher(HASH), Crc::new());
        hasher.update(&gix_object::encode::loose_header(kind, size));
        let mut content = content.take(size.saturating_add(1));
        let (mut chunk, mut written) = (Vec::with_capacity(size.min(CHUNK) as usize), 0);
        while content.by_ref().take(CHUNK).read_to_end(&mut chunk)? > 0 {
            deadline.check()?;
            hasher.update(&chunk);
            crc.update(&chunk);
            self.backing.file.write_all_at(&chunk, start + written)?;
            written += chunk.len() as u64;
            chunk.clear();
        }
        if written != size {
            return Err(Error::damaged("an object does not have the size that it states"));
        }
        let id = hasher.try_finalize().map_err(Error::damaged)?;
        let mut object =
            Object { id, kind, size, start, checksum: 0, backing: self.backing.clone() };
        object.checksum = object.checksum_with(&mut crc);
        self.seal(object)
    }

    /// Makes a record of the content that was just written, unless the store has it already.
    fn seal(&mut self, object: Object) -> Result<Object, Error> {
        if let Some(known) = self.objects.get(&object.id) {
            return Ok(known.clone());
        }
        let header = [&object.description()[..], &object.checksum.to_be_bytes()].concat();
        self.backing.file.write_all_at(&header, self.end)?;
        self.end = object.start + object.size;
        self.objects.insert(object.id, object.clone());
        Ok(object)
    }

    /// Frees the room of content that was written and never became a record.
    pub fn trim(&self) -> io::Result<()> {
        match self.backing.file.metadata()?.len() > self.end {
            true => self.backing.file.set_len(self.end),
            false => Ok(()),
        }
    }

    /// Forgets what was written since the store had this size. None of it may be held.
    pub fn roll_back(&mut self, size: u64) {
        self.objects.retain(|_, object| object.start <= size);
        self.end = size;
    }

    /// Frees all its room at once. Whoever still holds an object finds it damaged.
    pub fn empty(self) {
        for backing in self.replaced.iter().filter_map(Weak::upgrade).chain([self.backing]) {
            backing.damaged.store(true, Ordering::Relaxed);
            backing.file.set_len(0).ok();
        }
    }

    /// Moves to a new file that holds only the objects `kept`. If that fails, nothing has changed.
    pub fn keep_only(&mut self, kept: impl IntoIterator<Item = Id>) -> Result<(), Error> {
        let mut next = match &self.place {
            Place::Unnamed(folder) => self.copy(kept, Self::temporary(folder)?)?,
            Place::Named(path) => {
                let folder = path.parent().unwrap_or(path);
                let new = tempfile::Builder::new().suffix(".objects").tempfile_in(folder)?;
                let next = self.copy(kept, Self::open(new.path())?)?;
                new.persist(path).map_err(io::Error::from)?;
                Self { place: Place::Named(path.clone()), ..next }
            }
        };
        next.replaced = self.replaced.drain(..).filter(|it| it.strong_count() > 0).collect();
        next.replaced.push(Arc::downgrade(&self.backing));
        *self = next;
        Ok(())
    }

    fn copy(&self, ids: impl IntoIterator<Item = Id>, mut next: Self) -> Result<Self, Error> {
        for id in ids {
            let object = self.get(id)?;
            let start = next.end + HEADER as u64;
            let mut file = &next.backing.file;
            io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
            io::copy(&mut object.open(), &mut file)?;
            next.seal(Object { start, backing: next.backing.clone(), ..*object })?;
        }
        Ok(next)
    }
}

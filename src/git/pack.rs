//! Streams a pack into the store. No object is ever whole in memory, nor is the base of a delta.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::ZlibDecoder;
use gix_object::Kind;
use gix_pack::data::entry::Header;
use gix_pack::data::{Entry, header};

use super::{Deadline, Error, HASH, Id};
use crate::artifact::{Object, Store};

const MOST_OBJECTS: u32 = 2_000_000;
const MOST_GIB: u64 = 4;

#[derive(Clone, Copy)]
enum Base {
    At(u64),
    Named(Id),
}

struct Unpacker<'a> {
    store: &'a mut Store,
    deadline: &'a Deadline,
    by_offset: HashMap<u64, Object>,
    /// Deltas that came before their base, with their own offset.
    waiting: Vec<(u64, Base, Object)>,
    unpacked: u64,
}

/// The pack's checksum is not needed: each object is stored under the hash of its content.
pub fn unpack(pack: impl BufRead, store: &mut Store, deadline: &Deadline) -> Result<(), Error> {
    let mut pack = Counted { inner: pack, offset: 0 };
    let mut start = [0; header::SIZE];
    pack.read_exact(&mut start)?;
    let (_, count) = header::decode(&start).map_err(Error::damaged)?;
    if count > MOST_OBJECTS {
        return Err(Error::TooLarge(format!("the fetch has more than {MOST_OBJECTS} objects")));
    }
    let mut unpacker =
        Unpacker { store, deadline, by_offset: HashMap::new(), waiting: Vec::new(), unpacked: 0 };
    for _ in 0..count {
        let offset = pack.offset;
        let entry = Entry::from_read(&mut pack, offset, HASH.len_in_bytes())?;
        unpacker.add(offset, &entry, ZlibDecoder::new(&mut pack))?;
    }
    unpacker.finish()
}

impl Unpacker<'_> {
    fn add(&mut self, offset: u64, entry: &Entry, content: impl Read) -> Result<(), Error> {
        let size = entry.decompressed_size;
        let base = match entry.header {
            Header::OfsDelta { base_distance } => Base::At(offset.wrapping_sub(base_distance)),
            Header::RefDelta { base_id } => Base::Named(base_id),
            whole => {
                let object = self.write(whole.as_kind().unwrap_or(Kind::Blob), size, content)?;
                self.by_offset.insert(offset, object);
                return Ok(());
            }
        };
        if let Some(base) = self.find(base) {
            return self.patch(offset, &base, content);
        }
        let delta = self.write(Kind::Blob, size, content)?;
        self.waiting.push((offset, base, delta));
        Ok(())
    }

    fn finish(mut self) -> Result<(), Error> {
        while !self.waiting.is_empty() {
            let round = std::mem::take(&mut self.waiting);
            let before = round.len();
            for (offset, base, delta) in round {
                match self.find(base) {
                    Some(base) => self.patch(offset, &base, delta.open())?,
                    None => self.waiting.push((offset, base, delta)),
                }
            }
            if self.waiting.len() == before {
                return Err(Error::damaged("a delta has no base"));
            }
        }
        Ok(())
    }

    fn find(&self, base: Base) -> Option<Object> {
        match base {
            Base::At(offset) => self.by_offset.get(&offset).cloned(),
            Base::Named(id) => self.store.get(id).ok().cloned(),
        }
    }

    fn patch(&mut self, offset: u64, base: &Object, delta: impl Read) -> Result<(), Error> {
        let mut delta = BufReader::new(delta);
        let (_base_size, size) = (varint(&mut delta)?, varint(&mut delta)?);
        let object = self.write(base.kind, size, Patched { base, delta, from: None, left: 0 })?;
        self.by_offset.insert(offset, object);
        Ok(())
    }

    fn write(&mut self, kind: Kind, size: u64, content: impl Read) -> Result<Object, Error> {
        self.unpacked = self.unpacked.saturating_add(size);
        if self.unpacked > MOST_GIB << 30 {
            return Err(Error::TooLarge(format!("the fetch unpacks to more than {MOST_GIB} GiB")));
        }
        self.store.write(kind, size, content, self.deadline)
    }
}

/// Reads as the object that a delta describes.
struct Patched<'a, R> {
    base: &'a Object,
    delta: R,
    /// Where in the base the current instruction copies from. Without, it inserts from the delta.
    from: Option<u64>,
    left: u64,
}

impl<R: BufRead> Patched<'_, R> {
    fn next_instruction(&mut self) -> io::Result<()> {
        let code = byte(&mut self.delta)?;
        if code & 0x80 == 0 {
            (self.from, self.left) = (None, code.into());
            return Ok(());
        }
        // The low seven bits tell which bytes of a 32-bit offset and a 24-bit length follow.
        let mut operands = 0;
        for place in (0..7).filter(|place| code & (1 << place) != 0) {
            operands |= u64::from(byte(&mut self.delta)?) << (8 * place);
        }
        self.from = Some(operands & 0xffff_ffff);
        self.left = if operands >> 32 == 0 { 0x10000 } else { operands >> 32 };
        Ok(())
    }
}

impl<R: BufRead> Read for Patched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            if self.delta.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.next_instruction()?;
        }
        let length = self.left.min(buffer.len() as u64);
        let part = &mut buffer[..length as usize];
        match &mut self.from {
            None => self.delta.read_exact(part)?,
            Some(from) => {
                self.base.read_at(*from, part)?;
                *from += length;
            }
        }
        self.left -= length;
        Ok(part.len())
    }
}

fn byte(reader: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    reader.read_exact(&mut byte).map(|()| byte[0])
}

fn varint(reader: &mut impl Read) -> Result<u64, Error> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = byte(reader)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(Error::damaged("a delta states an impossible size"))
}

struct Counted<R> {
    inner: R,
    offset: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|length| self.offset += *length as u64)
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.offset += amount as u64;
        self.inner.consume(amount);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use flate2::write::ZlibEncoder;

    use super::*;

    fn blob(content: &[u8]) -> Id {
        gix_object::compute_hash(HASH, Kind::Blob, content).unwrap()
    }

    /// A delta that makes "hello, pack" of "hello world", and after it that base.
    fn pack() -> Vec<u8> {
        let delta: &[u8] = b"\x0b\x0b\x90\x05\x06, pack";
        let mut pack = b"PACK\0\0\0\x02\0\0\0\x02".to_vec();
        let base_id = blob(b"hello world");
        for (header, data) in
            [(Header::RefDelta { base_id }, delta), (Header::Blob, b"hello world")]
        {
            header.write_to(data.len() as u64, &mut pack).unwrap();
            let mut encoder = ZlibEncoder::new(pack, flate2::Compression::fast());
            encoder.write_all(data).unwrap();
            pack = encoder.finish().unwrap();
        }
        pack
    }

    fn unpacked(pack: &[u8]) -> Result<Store, Error> {
        let mut store = Store::temporary(&std::env::temp_dir())?;
        unpack(pack, &mut store, &Deadline::after(Duration::from_secs(60))).map(|()| store)
    }

    #[test]
    fn a_delta_may_come_before_its_base() {
        let store = unpacked(&pack()).unwrap();
        assert_eq!(store.get(blob(b"hello, pack")).unwrap().load(100).unwrap(), b"hello, pack");
    }

    #[test]
    fn a_damaged_pack_never_yields_wrong_content() {
        let (good, mut random) = (pack(), fastrand::Rng::with_seed(7));
        for length in 0..good.len() {
            assert!(unpacked(&good[..length]).is_err(), "cut at {length}");
        }
        for _ in 0..300 {
            let mut damaged = good.clone();
            damaged[random.usize(..good.len())] = random.u8(..);
            let Ok(store) = unpacked(&damaged) else { continue };
            if let Ok(object) = store.get(blob(b"hello, pack")) {
                assert_eq!(object.load(100).unwrap(), b"hello, pack");
            }
        }
    }
}

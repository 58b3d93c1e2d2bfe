//! Bytes in a file with no name, which goes when the last holder does.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{Algorithm, Context, SHA256, SHA384, SHA512};
use bytes::Bytes;

use crate::net::Error;

const CHUNK: u64 = 256 << 10;

#[derive(Clone)]
pub struct Blob {
    file: Arc<File>,
    /// By SHA-256.
    pub digest: String,
    pub size: u64,
}

impl Blob {
    pub fn write(
        folder: &Path,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        fs::create_dir_all(folder)?;
        let mut output = Hashed::new(BufWriter::new(tempfile::tempfile_in(folder)?), &SHA256);
        fill(&mut output)?;
        let (digest, size) = (format!("sha256:{}", output.hex()), output.size);
        let file = output.inner.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Self { file: Arc::new(file), digest, size })
    }

    /// `what` names the content in an error.
    pub fn copy(from: impl Read, what: &str, most_mib: u64, folder: &Path) -> Result<Self, Error> {
        let limit = most_mib << 20;
        Self::write(folder, |output| match io::copy(&mut from.take(limit + 1), output)? > limit {
            true => Err(Error::too_large(what, most_mib)),
            false => Ok(()),
        })
    }

    pub fn checked(self, what: &str, digest: &str) -> Result<Self, Error> {
        if !self.digest.eq_ignore_ascii_case(digest) {
            check_digest(self.open(), what, digest)?;
        }
        Ok(self)
    }

    pub fn open(&self) -> impl io::BufRead + use<> {
        BufReader::new(Reader { file: self.file.clone(), offset: 0 })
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

/// `digest` is `sha256:`, `sha384:` or `sha512:`, and hex digits.
pub fn check_digest(mut content: impl Read, what: &str, digest: &str) -> Result<(), Error> {
    let (algorithm, expected) = match digest.split_once(':') {
        Some(("sha256", hex)) => (&SHA256, hex),
        Some(("sha384", hex)) => (&SHA384, hex),
        Some(("sha512", hex)) => (&SHA512, hex),
        _ => {
            return Err(Error::Invalid(format!(
                "the digest {digest:?} is not sha256, sha384 or sha512"
            )));
        }
    };
    let mut hashed = Hashed::new(io::sink(), algorithm);
    io::copy(&mut content, &mut hashed)?;
    match hashed.hex().eq_ignore_ascii_case(expected) {
        true => Ok(()),
        false => Err(Error::Unverified(format!("{what} does not have the digest {digest}"))),
    }
}

/// Has a position of its own, so that any number may read at once.
struct Reader {
    file: Arc<File>,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// Hashes and counts what is written through it.
struct Hashed<W> {
    inner: W,
    hash: Context,
    size: u64,
}

impl<W> Hashed<W> {
    fn new(inner: W, algorithm: &'static Algorithm) -> Self {
        Self { inner, hash: Context::new(algorithm), size: 0 }
    }

    fn hex(&self) -> String {
        hex::encode(self.hash.clone().finish())
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hash.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

//! The files of a revision as a gzipped tarball, which is how Flux's controllers pass them on.

mod pack;
mod unpack;

use std::io::{self, Write};

use aws_lc_rs::digest::{Algorithm, Context};
pub use pack::Tarball;
pub use unpack::download;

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

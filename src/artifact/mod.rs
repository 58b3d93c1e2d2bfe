//! The files of one revision, from any source: in a store on disk, and as the gzipped tarball in
//! which Flux's controllers pass them on.

mod files;
mod pack;
mod store;
mod unpack;

use std::io::{self, Write};

use aws_lc_rs::digest::{Algorithm, Context};
pub use files::{Budget, Files, Node, clean_path};
pub use pack::Tarball;
pub use store::{HASH, Object, Store};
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

//! The ways to a server: HTTP and SSH, directly or through a proxy.

mod deadline;
pub mod http;
mod known_hosts;
mod ssh;
mod tls;
mod tunnel;

use std::io::Read;

use bytes::{Buf, Bytes};
pub use deadline::Deadline;
pub use http::download;

use super::{Error, Remote};

const AGENT: &str = concat!("git/holdfast-", env!("CARGO_PKG_VERSION"));

/// A conversation with `git upload-pack`. It reads as the server's greeting, and after each
/// request as the answer to it.
pub trait Transport: Read {
    fn send(&mut self, request: Vec<u8>) -> Result<(), Error>;
}

pub fn connect(remote: &Remote, deadline: &Deadline) -> Result<Box<dyn Transport>, Error> {
    Ok(match remote.is_ssh() {
        true => Box::new(ssh::Ssh::connect(remote, deadline)?),
        false => Box::new(http::SmartHttp::connect(remote, deadline)?),
    })
}

/// Moves as much of `received` into `buffer` as fits.
fn drain(received: &mut Bytes, buffer: &mut [u8]) -> usize {
    let length = received.len().min(buffer.len());
    received.copy_to_slice(&mut buffer[..length]);
    length
}

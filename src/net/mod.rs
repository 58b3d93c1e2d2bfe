//! The ways to a server: HTTP or plain TCP, directly or through a proxy.
//!
//! A call blocks, for no longer than its [`Deadline`].

mod deadline;
mod error;
pub mod http;
pub mod lockdown;
mod remote;
pub mod server;
mod tls;
pub mod tunnel;

use bytes::{Buf, Bytes};
pub use deadline::{Deadline, runtime};
pub use error::Error;
pub use http::download;
pub use remote::{Access, Credentials, Proxy, Remote, Tls, host_of, is_loopback, login_of};

/// Moves as much of `received` into `buffer` as fits.
pub fn drain(received: &mut Bytes, buffer: &mut [u8]) -> usize {
    let length = received.len().min(buffer.len());
    received.copy_to_slice(&mut buffer[..length]);
    length
}

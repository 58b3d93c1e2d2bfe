//! The ways to `git upload-pack`: smart HTTP and SSH.

mod http;
mod known_hosts;
mod ssh;
mod ssh_program;

use std::io::Read;

use crate::net::{Credentials, Deadline, Error, Remote};

/// A conversation with `git upload-pack`. It reads as the server's greeting, and after each
/// request as the answer to it.
pub trait Transport: Read {
    fn send(&mut self, request: Vec<u8>) -> Result<(), Error>;
}

pub fn connect(remote: &Remote, deadline: &Deadline) -> Result<Box<dyn Transport>, Error> {
    Ok(match remote.is_ssh() {
        true if remote.access().credentials == Credentials::SshProgram => {
            Box::new(ssh_program::SshProgram::connect(remote, deadline)?)
        }
        true => Box::new(ssh::Ssh::connect(remote, deadline)?),
        false => Box::new(http::SmartHttp::connect(remote, deadline)?),
    })
}

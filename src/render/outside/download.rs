use std::time::Duration;

use crate::net::{self, Access, Deadline, Remote};

const MAX_MIB: u64 = 64;

/// No message holds the URL, which may hold a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Request(net::Error),
    #[error("the download timed out")]
    TimedOut,
}

impl From<net::Error> for Error {
    fn from(error: net::Error) -> Self {
        match error {
            // The limit is what was left of the build's, and would differ in each message.
            net::Error::TimedOut(_) => Self::TimedOut,
            error => Self::Request(error),
        }
    }
}

pub fn get(url: &str, timeout: Duration) -> Result<Vec<u8>, Error> {
    let body = net::download(&Remote::new(url, Access::default())?, &Deadline::after(timeout))?;
    Ok(body.bytes("the file", MAX_MIB)?)
}

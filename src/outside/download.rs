use std::io::Read as _;
use std::time::{Duration, Instant};

const MAX_MIB: usize = 64;

/// No message holds the URL, which may hold a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Request(String),
    #[error("the server answered {0}")]
    Status(reqwest::StatusCode),
    #[error("the file is larger than {MAX_MIB} MiB")]
    TooLarge,
    #[error("the download timed out")]
    TimedOut,
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::TimedOut;
        }
        Self::Request(format!("{:#}", anyhow::Error::from(error.without_url())))
    }
}

pub fn get(url: &str, timeout: Duration) -> Result<Vec<u8>, Error> {
    let started = Instant::now();
    let client = reqwest::blocking::Client::builder().user_agent("holdfast").build()?;
    let mut response = client.get(url).timeout(timeout).send()?;
    if !response.status().is_success() {
        return Err(Error::Status(response.status()));
    }
    let (mut content, mut chunk) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        match response.read(&mut chunk) {
            _ if started.elapsed() > timeout => return Err(Error::TimedOut),
            Ok(0) => return Ok(content),
            Ok(length) if content.len() + length > MAX_MIB << 20 => return Err(Error::TooLarge),
            Ok(length) => content.extend(chunk.iter().take(length)),
            Err(error) => {
                return Err(Error::Request(format!("the download broke off: {}", error.kind())));
            }
        }
    }
}

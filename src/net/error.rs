use std::io;
use std::time::Duration;

/// Why a fetch failed, from the connection to the cache.
///
/// No message holds a credential, and the same fault gives the same message each time.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An address, reference or path that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// Credentials that are unusable or were refused, or a server that is not trusted.
    #[error("{0}")]
    Authentication(String),
    /// The server is away, or does not have what was asked for.
    #[error("{0}")]
    Server(String),
    #[error("the server answered 404 Not Found")]
    NotFound,
    /// With how long it asks us to wait.
    #[error("{0}")]
    Throttled(String, Duration),
    /// No HTTP was spoken.
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("the data is damaged: {0}")]
    Damaged(String),
    #[error("object {0} is missing")]
    Missing(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unverified(String),
    #[error("timed out after {0:?}")]
    TimedOut(Duration),
    #[error("cancelled")]
    Cancelled,
    #[error("cannot use the cache: {0}")]
    Cache(io::Error),
}

impl Error {
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub fn too_large(what: &str, most_mib: u64) -> Self {
        Self::TooLarge(match most_mib {
            1024.. => format!("{what} is larger than {} GiB", most_mib >> 10),
            _ => format!("{what} is larger than {most_mib} MiB"),
        })
    }

    /// Says where it happened.
    pub fn within(self, place: &str) -> Self {
        let message = format!("{place}: {self}");
        match self {
            Self::Cancelled | Self::Cache(_) => self,
            Self::TooLarge(_) => Self::TooLarge(message),
            Self::Throttled(_, wait) => Self::Throttled(message, wait),
            Self::Authentication(_) => Self::Authentication(message),
            Self::Unverified(_) => Self::Unverified(message),
            _ => Self::Server(message),
        }
    }

    /// Quotes a server, which may say anything.
    pub fn reported(words: &[u8]) -> Self {
        let words = String::from_utf8_lossy(words).replace(char::is_control, " ");
        let words: String = words.trim().chars().take(300).collect();
        Self::Server(format!("the server says: {words}"))
    }
}

impl From<super::lockdown::Refused> for Error {
    fn from(refusal: super::lockdown::Refused) -> Self {
        Self::Invalid(refusal.to_string())
    }
}

/// Recovers an error of this module that had to pass through a reader.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        error.downcast().unwrap_or_else(|error| match error.kind() {
            UnexpectedEof => Self::damaged("it ends too early"),
            InvalidData | InvalidInput => Self::damaged(error),
            _ => Self::Cache(error),
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

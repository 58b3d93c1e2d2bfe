use std::io::ErrorKind::{QuotaExceeded, StorageFull};

use crate::net;

/// Why a source has no new revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// Only an edit of the spec can help.
    Spec,
    Authentication,
    Git,
    /// The revision is past a limit, and would be again.
    TooLarge,
    Keys,
    CommitSignature,
    TagSignature,
    Include,
    Storage,
    NoSpace,
    /// No fault, and nothing to report: an included source is not known yet, or the poll was
    /// overtaken by an edit. A wake-up follows.
    Postponed,
}

impl Cause {
    pub fn because(self, message: impl ToString) -> Fault {
        Fault { cause: self, message: message.to_string() }
    }

    /// The reason that conditions and events give, in Flux's words where it has them.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Spec => "InvalidSpec",
            Self::Authentication => "AuthenticationFailed",
            Self::Git | Self::TooLarge => "GitOperationFailed",
            Self::Keys => "VerificationError",
            Self::CommitSignature => "InvalidCommitSignature",
            Self::TagSignature => "InvalidTagSignature",
            Self::Include => "IncludeUnavailable",
            Self::Storage | Self::NoSpace => "StorageOperationFailed",
            Self::Postponed => "Progressing",
        }
    }
}

impl From<net::Error> for Fault {
    fn from(error: net::Error) -> Self {
        let cause = match &error {
            net::Error::Authentication(_) => Cause::Authentication,
            net::Error::Cache(why) if matches!(why.kind(), StorageFull | QuotaExceeded) => {
                Cause::NoSpace
            }
            net::Error::Cache(_) => Cause::Storage,
            net::Error::TooLarge(_) => Cause::TooLarge,
            net::Error::Cancelled => Cause::Postponed,
            _ => Cause::Git,
        };
        cause.because(error)
    }
}

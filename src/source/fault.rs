use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::time::Duration;

use crate::api::SourceKind;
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
    /// The same, for its address.
    Url,
    Authentication,
    /// The server is away, or did not give what was asked for.
    Fetch,
    /// The server asks us to wait this long.
    Throttled(Duration),
    /// The revision is past a limit, and would be again.
    TooLarge,
    /// What was fetched cannot be used, and never could be.
    Content,
    Verification,
    CommitSignature,
    TagSignature,
    /// A source that this one is made from has no artifact.
    Upstream,
    ChartReference,
    ChartDependency,
    ChartValues,
    Storage,
    NoSpace,
    /// No fault, and nothing to report: a source that this one is made from is not known yet, or
    /// the poll was overtaken by an edit. A wake-up follows.
    Postponed,
}

impl Cause {
    pub fn because(self, message: impl ToString) -> Fault {
        Fault { cause: self, message: message.to_string() }
    }

    /// The reason that conditions and events give, in Flux's words where it has them.
    pub fn reason(self, kind: SourceKind) -> &'static str {
        use SourceKind::*;
        match (self, kind) {
            (Self::Spec, _) => "InvalidSpec",
            (Self::Url, _) => "URLInvalid",
            (Self::Authentication, _) => "AuthenticationFailed",
            (Self::Verification, HelmChart) => "ChartVerificationError",
            (Self::Verification, _) => "VerificationError",
            (Self::CommitSignature, _) => "InvalidCommitSignature",
            (Self::TagSignature, _) => "InvalidTagSignature",
            (Self::Upstream, GitRepository) => "IncludeUnavailable",
            (Self::Upstream, HelmChart) => "SourceUnavailable",
            (Self::Upstream, _) => "SourceFetchFailed",
            (Self::ChartReference, _) => "InvalidChartReference",
            (Self::ChartDependency, _) => "DependencyBuildError",
            (Self::ChartValues, _) => "ValuesFilesError",
            (Self::Storage | Self::NoSpace, _) => "StorageOperationFailed",
            (Self::Postponed, _) => "Progressing",
            (Self::Content, OciRepository) => "OCIArtifactLayerOperationFailed",
            (Self::Content, HelmRepository) => "IndexationFailed",
            (Self::Content, HelmChart) => "ChartPackageError",
            (_, GitRepository) => "GitOperationFailed",
            (_, OciRepository) => "OCIArtifactPullFailed",
            (_, Bucket) => "BucketOperationFailed",
            (_, HelmRepository) => "Failed",
            (_, HelmChart) => "ChartPullError",
            (_, ExternalArtifact) => "BuildFailed",
        }
    }

    /// Gives this cause to an error that came of the bytes which were read, and not of the moment.
    pub fn of_reading(self, error: net::Error) -> Fault {
        match error {
            net::Error::Cancelled | net::Error::TimedOut(_) | net::Error::Cache(_) => error.into(),
            _ => self.because(error),
        }
    }
}

impl Fault {
    /// Says where it happened.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        self.cause.because(format!("{place}: {}", self.message))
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
            net::Error::Throttled(_, wait) => Cause::Throttled(*wait),
            net::Error::Cancelled => Cause::Postponed,
            _ => Cause::Fetch,
        };
        cause.because(error)
    }
}

//! From a source to the files of one of its revisions. A [`Fetcher`] does that for each kind.

mod announced;
mod bucket;
mod cache;
mod fault;
mod fetcher;
pub mod generator;
mod git;
mod helm;
mod inputs;
mod kinds;
mod login;
mod objects;
mod oci;
pub mod once;
mod package;
mod registry;
mod sharing;
mod spec;
mod storage;
mod stored;

use std::fmt;

pub use announced::{Announced, announced};
pub use cache::{Shared, SourceCache};
pub use fault::{Cause, Fault};
pub use fetcher::{Fetched, Fetcher, Wanted, blocking};
pub use helm::working_copy::chart_in_working_copy;
pub use inputs::{Found, Inputs, Listed, Referred, pull_secrets};
pub use kinds::{check, fetcher, made_from, upstream};
pub use login::Secret;
pub use objects::Objects;
pub use spec::{DEFAULT_TIMEOUT, Timing};
pub use storage::ArtifactStorage;
pub use stored::{Artifact, StoredArtifact, end_of_second};

use crate::api::{Source, SourceKind};
use crate::cluster::{Address, Resource};
use crate::manifest::NamespacedName;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceRef {
    pub kind: SourceKind,
    pub name: NamespacedName,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    /// A change follows.
    #[error("its source has yet to be fetched")]
    Pending,
    #[error("{0}")]
    Failed(String),
}

impl SourceRef {
    pub fn new(kind: SourceKind, namespace: &str, name: &str) -> Self {
        Self { kind, name: NamespacedName::new(namespace, name) }
    }

    pub fn of(source: &Source) -> Self {
        Self { kind: source.kind, name: source.meta.key() }
    }

    pub fn address(&self) -> Address {
        Resource::from(self.kind).named(&self.name)
    }
}

impl fmt::Display for SourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Resource::from(self.kind).kind, self.name)
    }
}

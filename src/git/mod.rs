//! Polls and fetches Git repositories, and gives a commit's files with no checkout.
//!
//! Every call blocks, for no longer than its [`Deadline`]. gix parses the objects. Their transfer
//! and storage are done here, because gix holds each object of a fetch whole in memory, cannot
//! leave a silent server, and never frees the space of old commits.

mod anonymous;
mod error;
mod files;
mod github;
mod net;
mod pack;
mod protocol;
mod range;
mod reference;
mod remote;
mod repository;
mod store;
mod submodule;
#[cfg(test)]
mod tests;
mod verify;

pub use anonymous::Anonymous;
pub use error::Error;
pub use files::{Budget, Files, Node, clean_path};
pub use github::{GitHubApp, Installation, Token};
pub use gix::ObjectId as Id;
pub use net::{Deadline, download};
pub use protocol::Session;
pub use reference::{Reference, ResolvedRef};
pub use remote::{Access, Credentials, Proxy, Remote, Tls};
pub use repository::{Repository, Submodules};
pub use store::Store;
pub use verify::Keyring;

const HASH: gix::hash::Kind = gix::hash::Kind::Sha1;

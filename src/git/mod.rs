//! Polls and fetches Git repositories, and gives a commit's files with no checkout.
//!
//! Every call blocks, for no longer than its [`Deadline`]. gix parses the protocol and the objects.
//! The connections and the storage are ours, because gix holds each object of a fetch whole in
//! memory, cannot leave a silent server, and never frees the space of old commits.

mod checkouts;
mod github;
pub mod pack;
mod protocol;

mod reference;
mod repository;
mod submodule;
#[cfg(test)]
mod tests;
mod transport;
mod tree;
mod verify;

pub use checkouts::{Checkouts, SshLogin};
pub use github::{GitHubApp, Installation, Token};
pub use gix_hash::ObjectId as Id;
pub use protocol::Session;
pub use reference::{Reference, ResolvedRef};
pub use repository::{Repository, Submodules};
pub use verify::Keyring;

use crate::artifact::{Files, HASH, Store, clean_path};
use crate::net::{Access, Deadline, Error, Remote};

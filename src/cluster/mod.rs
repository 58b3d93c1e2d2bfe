//! Talking to an API server: requests, discovery, watches, events and leases.
//!
//! Objects travel as JSON values. Every request has a deadline.

mod backoff;
mod cache;
mod call;
mod client;
mod config;
mod custom;
mod discovery;
mod error;
pub mod events;
pub mod fence;
mod forwarder;
mod inbox;
pub mod leader_election;
pub mod lease;
mod relayed;
mod resource;
pub mod secret;
pub mod store;
pub mod traffic;
mod watch;

pub use backoff::Backoff;
pub use cache::{Cache, Unchanged};
pub use call::{Filter, Mode};
pub use client::{Client, Deleted, OWN_MANAGER};
pub use config::{ConnectError, Server, Verification};
pub use custom::CustomResource;
pub use discovery::Catalog;
pub use error::{Error, Refusal, retrying};
pub use inbox::Inbox;
pub use relayed::RelayedReader;
pub use resource::{Address, Resource};
pub use watch::{Task, WatchEvent, is_established, watch};

//! Talking to an API server: requests, discovery, watches, events and leases.
//!
//! Objects travel as JSON values. Every request has a deadline.

mod client;
mod config;
mod discovery;
mod error;
pub mod events;
pub mod fence;
pub mod lease;
mod mirror;
mod resource;
pub mod secret;
pub mod tenure;
pub mod traffic;
mod watch;

pub use client::{Client, Filter, Mode, OWN_MANAGER, Preconditions};
pub use config::ConnectError;
pub use discovery::Catalog;
pub use error::{Error, Refusal};
pub use mirror::Mirror;
pub use resource::{Address, Resource};
pub use watch::{Task, WatchEvent, is_established, watch};

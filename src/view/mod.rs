//! The read model: stored state, as the structs that a front shows. It writes nothing, and has
//! the rights of whoever looks.

pub mod approvals;
pub mod causes;
mod chain;
pub mod concern;
pub mod events;
pub mod graph;
pub mod history;
pub mod live;
mod migrations;
pub mod notifications;
mod objects;
pub mod overview;
pub mod owners;
pub mod plans;
pub mod readiness;
pub mod sets;
pub mod sources;
pub mod tree;

use crate::cluster::{Client, Error};
use crate::diagnosis::unread;

pub struct View<'a> {
    pub client: &'a Client,
    /// Hears of what could not be read, and is left out.
    pub warn: &'a (dyn Fn(&str) + Sync),
}

impl View<'_> {
    /// A kind that is not installed has no objects, and needs no warning.
    fn or_warn<T: Default>(&self, what: &str, namespace: &str, read: Result<T, Error>) -> T {
        if let Some(error) = read.as_ref().err().filter(|error| !error.is_not_found()) {
            (self.warn)(&unread(what, namespace, error));
        }
        read.unwrap_or_default()
    }
}

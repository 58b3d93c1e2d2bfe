//! The read model: stored state, as the structs that a front shows. It writes nothing, and has
//! the rights of whoever looks.

pub mod approvals;
pub mod causes;
mod chain;
pub mod kustomizations;
mod migrations;
mod objects;
pub mod plans;
pub mod readiness;
pub mod sets;
pub mod sources;
pub mod tree;

use crate::cluster::Client;

pub struct View<'a> {
    pub client: &'a Client,
    /// Hears of what could not be read, and is left out.
    pub warn: fn(&str),
}

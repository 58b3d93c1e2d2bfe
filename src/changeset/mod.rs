//! The decision: what to do with each object, given Git, the cluster and the inventory.
//!
//! [`apply::decide`] rules on an object that Git has, and [`prune::decide`] on those that left it.

pub mod apply;
pub mod body;
mod brakes;
mod change;
mod contention;
mod desired;
mod drift;
mod fields;
pub mod force;
pub mod handover;
pub mod hooks;
mod inventory;
mod live;
pub mod managers;
mod markers;
mod normalize;
pub mod order;
mod policy;
#[cfg(test)]
mod properties;
pub mod prune;
pub mod refusal;

pub use brakes::{Contained, ContainedOwner, Contents, deletes_its_claims};
pub use change::{Action, Brake, Cause, Change, Hold, Owner, Release, Skip};
pub use contention::Contention;
pub use desired::{Desired, Rendered};
pub use drift::{Drift, DriftPolicy, OnDrift};
pub use inventory::Inventory;
pub use live::{Live, OWNER_NAME, OWNER_NAMESPACE};
pub use markers::{Markers, PAUSED, PAUSED_REASON, PAUSED_UNTIL, Pause, Protection, Strategy};
pub use policy::{APPROVE_PRUNE, Policy};

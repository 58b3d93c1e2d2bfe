//! The decision: what to do with each object, given Git, the cluster and the inventory.
//!
//! [`apply::decide`] rules on an object that Git has, and [`deletion::decide`] on those that left it.

pub mod apply;
pub mod body;
mod build;
mod change;
mod contention;
pub mod deletion;
mod desired;
mod drift;
mod fields;
pub mod force;
pub mod handover;
mod hold;
pub mod hooks;
mod inventory;
mod live;
pub mod managers;
mod markers;
mod normalize;
pub mod order;
mod owner;
pub mod peers;
mod policy;
#[cfg(test)]
mod properties;

pub mod refusal;
mod unset;
mod volume;

pub use build::Build;
pub use change::{Action, Cause, Change, OtherOwner, Skip, Unmanaged};
pub use contention::Contention;
pub use deletion::{APPROVE_PRUNE, Permit};
pub use desired::{Desired, Rendered};
pub use drift::{Drift, DriftPolicy, OnDrift};
pub use hold::{Hold, Risk};
pub use inventory::Inventory;
pub use live::Live;
pub use markers::{
    Markers, PAUSED, PAUSED_BY, PAUSED_REASON, PAUSED_UNTIL, PAUSED_WITH_SUSPEND, Pause,
    Protection, Strategy, is_protective,
};
pub use owner::{OWNER_NAME, OWNER_NAMESPACE, Owner, OwnerKind};
pub use policy::{Policy, Propagation, ReleasePolicy};

//! The decision: what to do with each object, given Git, the cluster and the inventory.

mod markers;

pub use markers::{Markers, PAUSED, PAUSED_REASON, PAUSED_UNTIL, Pause};

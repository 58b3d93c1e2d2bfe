//! Node upgrades: which nodes go next, and what each node under way needs now.
//!
//! All state is in the cluster: a Plan's `status.applying`, a [`Mark`] on each node under way, and
//! the Jobs. [`decide`] gives a node one [`Action`] at a time, so any instant is safe to stop at.

mod decide;
mod hash;
mod job;
mod node;
#[cfg(test)]
mod tests;
mod turn;
mod version;
mod window;

pub use decide::{Decision, DesiredVersion, Hold, Rules, decide};
pub use hash::{SecretHash, plan_hash, secret_hash};
pub use job::{Job, NODE_LABEL, PLAN_LABEL, Pod, VERSION_LABEL, jobs_with_pods};
pub use node::{Mark, Node, plan_label};
pub use turn::{Action, Stage};
pub use version::{Distribution, Version, as_tag};
pub use window::{DAY_NAMES, Window};

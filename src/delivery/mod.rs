//! The one path from a source to a cluster, under the controller and every command:
//! spec, revision, connect, render, gate, apply, prune, health, report.
//!
//! An owner's spec becomes a [`Delivery`], [`run`] takes it along that path, and the caller
//! reports the [`Outcome`]. All that differs between callers is their [`Environment`].

mod caches;
mod causes;
mod connect;
mod direct;
mod engine;
mod environment;
mod finalize;
pub mod findings;
mod gate;
mod health;
mod history;
mod lockout;
mod outcome;
mod owner;
mod peers;
mod release;
mod render;
mod retarget;
mod revision;
mod run;
mod session;
mod spec;
mod state;
pub mod sync_policy;

pub use caches::Caches;
pub use causes::{Causes, Explanation};
pub use connect::{connect, kubeconfig};
pub use direct::{Direct, Observer, Sources, WorkingCopy};
pub use engine::Adoption;
pub use environment::{Actor, Age, Environment, Newest, Options, Owners, SourceState, Waker};
pub use finalize::{is_unfinished, release_hook};
pub use gate::Wait;
pub use health::{Checked, Verdict};
pub use history::StoredHistory;
pub use outcome::{Delivered, Outcome, Problem, Retry, lines, reason};
pub use revision::artifact_at;

pub use owner::{OwnerObject, OwnerStatus, StatusMut};
pub use peers::SharedPeers;
pub use release::{ReleaseState, Told, preview_release};
pub use render::render;
pub use run::{Mode, run};
pub use session::Session;
pub use spec::{Delivery, source_of};
pub use state::{InventoryStore, Writer};

//! Whether a revision may be applied now. While it may not, the earlier build stays in force.

mod dependencies;
mod windows;

use std::time::Instant;

pub use windows::Wait;
use windows::{Resyncs, Revision};

/// What the gate remembers of one owner.
#[derive(Default)]
pub struct Gate {
    awaits_dependency_since: Option<Instant>,
    /// The last one that was let in. It stays in force while a newer one waits.
    admitted: Option<Revision>,
    /// The revision in force was fetched and built again after a restart, whatever came of it.
    has_recovered: bool,
    /// What holds the present run's revision back.
    wait: Option<Wait>,
    resyncs: Option<Resyncs>,
}

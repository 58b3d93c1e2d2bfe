//! Hooks and waves: which hooks a build is due, and in which order all of it happens.
//!
//! A hook is run, not kept in step: it has no part in the inventory, in pruning or in drift.

mod annotations;
mod outcome;
mod pass;
#[cfg(test)]
mod tests;
mod timeline;

pub use annotations::{Event, Hook, Moment, is_helm_hook, is_hook, wave};
pub use outcome::{Existing, Verdict, existing, runs_to_an_end, verdict};
pub use pass::{Attempt, Beginning, FinishedHook, HookFailure, Kind, Occasion, Pass, Relevance};
pub use timeline::{Due, Step, due, steps};

/// Keeps a Job until its result is in the record, whatever its `ttlSecondsAfterFinished`.
pub const FINALIZER: &str = "holdfast.dev/hook";
/// Tells the object of one attempt from its namesakes.
pub const RUN: &str = "holdfast.dev/hook-run";

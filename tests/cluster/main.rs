//! Tests of behaviour: they drive the holdfast binary against a real control plane.
//! `support` says how to write one.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

// Each test file uses a part of it.
#[allow(dead_code, unused_imports)]
mod support;

mod approvals;
mod approve;
mod bad_input;
mod cost;
mod crash;
mod deletion;
mod deletion_order;
mod drift;
mod fields;
mod fleets;
mod flux;
mod force;
mod get;
mod helm_release;
mod hooks;
mod in_step;
mod install;
mod keep;
mod laptop;
mod manual;
mod migrate;
mod moves;
mod notification;
mod operation;
mod outages;
mod ownership;
mod pause;
mod peers;
mod plans;
mod policies;
mod random;
mod released_state;
mod rollout;
mod secrets;
mod source;
mod sync;

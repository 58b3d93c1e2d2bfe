//! holdfast keeps a Kubernetes cluster equal to Git and never loses an object on the way.
//!
//! The product is the `holdfast` binary, and [`main`] is the library's only public item.
//! A module imports only from the modules declared before it, which `tests/imports.rs` holds;
//! `docs/architecture.md` has the map.

// Pure: no I/O, no async, no clock.
mod manifest;

mod version;

mod tree;

mod health;

mod schedule;

mod kustomize;

mod changeset;

mod rollout;

mod node_upgrade;

// Edges.
mod api;

mod net;

mod cluster;

mod diagnosis;

mod artifact;

mod git;

mod helm;

mod oci;

mod s3;

mod sops;

// The delivery path.
mod source;

mod notification;
mod render;

mod sync;

mod install;

mod delivery;

// On top of it.
mod migrate;

mod uninstall;

mod view;

mod action;

// Fronts.
mod controller;

mod ui;

mod cli;

#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;

pub use cli::main;

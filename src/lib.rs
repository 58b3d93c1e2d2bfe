//! holdfast keeps a Kubernetes cluster equal to Git and never loses an object on the way.
//!
//! The product is the `holdfast` binary, and [`main`] is the library's only public item.
//! A module imports only from the modules declared before it; `docs/architecture.md` has the map.

// Pure: no I/O, no async, no clock.
mod manifest;

mod tree;

mod kustomize;

mod changeset;

mod health;

mod node_upgrade;

mod schedule;

// Edges.
mod api;

mod cluster;

mod net;

mod artifact;

mod git;

mod helm;

mod sops;

// Engine.
mod install;

mod outside;

mod sync;

mod migrate;

mod uninstall;

// Fronts.
mod controller;

mod cli;

pub use cli::main;

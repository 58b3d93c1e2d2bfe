//! Tests of `holdfast build` against the real kustomize, flux and helm, which `scripts/tools` installs.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod charts;
mod features;
mod flux;
mod random;
mod refusals;
mod remote;
mod support;

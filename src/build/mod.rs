//! Turns a path of a tree into manifests, as `kustomize build` does.

mod settings;

pub use settings::{Selector, Settings};

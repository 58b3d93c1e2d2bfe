//! Turns a path of a tree into manifests, as `kustomize build` does.
//!
//! `gather` walks the kustomizations, running `generate` and `transform` in each; `finish` runs
//! once on the whole. `recipe` and `substitute` hold what Flux adds. kustomize is the reference
//! for every behaviour, its oddities included: a repository must build the same with both.

mod budget;
mod config;
mod crds;
mod de;
mod defaults;
mod error;
mod field_path;
mod field_spec;
mod files;
mod finish;
mod gather;
mod generate;
mod hash;
mod inputs;
mod kustomization;
mod origin;
mod outside;
mod pattern;
mod plugins;
mod recipe;
mod remote;
mod resource;
mod root;
mod schema;
mod selector;
mod settings;
mod substitute;
mod transform;

use serde_json::Value;

use crate::manifest::{Manifest, Redactor};
use crate::tree::Tree;
use files::{Reach, Session};

pub use error::Error;
pub use hash::content_hash;
pub use inputs::Inputs;
pub use outside::{Decryptor, Outside, Remote, Render, Snapshot};
pub use recipe::Recipe;
pub use selector::Matcher;
pub use settings::{Selector, Settings};
pub use substitute::{Substitution, expand};

type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Outcome {
    pub result: Result<Vec<Manifest>>,
    /// What the result depends on, whether it is manifests or an error.
    pub inputs: Inputs,
    /// The secret values that the build has reworked or moved. An error may quote them too.
    pub secrets: Redactor,
}

/// Builds as the controller does. No path or symlink leads outside the tree.
pub fn build(tree: &dyn Tree, recipe: &Recipe, outside: &dyn Outside) -> Outcome {
    let session = Session::new(tree, outside, Reach::Source);
    let result = recipe.run(&session);
    Outcome { result, secrets: session.secrets.take(), inputs: session.into_inputs() }
}

/// Builds as the `kustomize` program does. The tree is a whole file system, so absolute paths
/// work, and messages show paths as seen from `working_folder`.
pub fn kustomize(
    tree: &dyn Tree,
    working_folder: &str,
    path: &str,
    outside: &dyn Outside,
) -> Result<Vec<Value>> {
    let session = Session::new(tree, outside, Reach::FileSystem { working_folder });
    let layer = root::open(&session, path)?;
    layer.require_content()?;
    root::run(&layer)?.into_iter().map(resource::Resource::into_json).collect()
}

/// Makes manifests of built objects, and refuses a Secret that is still encrypted.
pub fn manifests(objects: Vec<Value>) -> Result<Vec<Manifest>> {
    objects.into_iter().map(recipe::manifest).collect()
}

#[cfg(test)]
mod tests;

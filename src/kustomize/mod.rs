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
mod edits;
mod error;
mod field_path;
mod field_spec;
mod files;
mod finish;
mod gather;
mod generate;
mod hash;
mod hook_name;
mod index;
mod inputs;
mod kustomization;
mod origin;
mod outside;
mod parse;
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

use crate::manifest::{Manifest, Redactor, split_api_version};
use crate::tree::Tree;
use files::{Reach, Session};

pub use budget::{Budget, DEFAULT_MEMORY_MIB, Kept, MemoryLimit, Share};
pub use edits::build_edits;
pub use error::Error;
pub use hash::content_hash;
pub use hook_name::generated_name;
pub use inputs::Inputs;
pub use outside::{Decryptor, Outside, Remote, Render, Snapshot};
pub use recipe::Recipe;
pub use selector::Matcher;
pub use settings::{
    CommonMetadata, Image as ImageSetting, Patch as PatchSetting, Selector, Settings,
};
pub use substitute::{Substitution, expand};

type Result<T, E = Error> = std::result::Result<T, E>;

/// How much JSON [`kustomize`] hands over at once.
const BATCH: usize = 8 << 20;

pub struct Outcome<T> {
    pub result: Result<Vec<T>>,
    /// What the result depends on, whether it is manifests or an error.
    pub inputs: Inputs,
    /// The secret values that the build has reworked or moved. An error may quote them too.
    pub secrets: Redactor,
}

/// Builds as the controller does. No path or symlink leads outside the tree. A manifest takes
/// ten times the memory of its text, so each goes to `pack` before the next is made.
pub fn build<T>(
    tree: &dyn Tree,
    recipe: &Recipe,
    outside: &dyn Outside,
    budget: &Budget,
    pack: impl FnMut(Manifest) -> Result<T>,
) -> Outcome<T> {
    let session = Session::new(tree, outside, budget, Reach::Source);
    let result = within(budget, recipe.run(&session, pack));
    Outcome { result, secrets: session.secrets.take(), inputs: session.into_inputs() }
}

/// Builds as the `kustomize` program does, and hands the objects to `take` in batches. The tree is
/// a whole file system, so absolute paths work, and messages show paths as seen from `working_folder`.
pub fn kustomize(
    tree: &dyn Tree,
    (working_folder, path): (&str, &str),
    outside: &dyn Outside,
    budget: &Budget,
    mut take: impl FnMut(Vec<Value>) -> Result<()>,
) -> Result<()> {
    let session = Session::new(tree, outside, budget, Reach::FileSystem { working_folder });
    let mut run = || {
        let layer = root::open(&session, path)?;
        layer.require_content()?;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for resource in root::run(&layer)? {
            bytes += resource.make_room(budget)?.bytes_as_json;
            let mut object = resource.into_json()?;
            hook_name::finish(&mut object);
            batch.push(object);
            if bytes > BATCH {
                take(std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        take(batch)
    };
    within(budget, run())
}

/// Whether it is of a kind that kustomize knows to have no namespace.
pub fn is_cluster_scoped(manifest: &Manifest) -> bool {
    let (group, version) = split_api_version(manifest.api_version());
    schema::Schema::default().is_cluster_scoped(resource::Gvk {
        group,
        version,
        kind: manifest.kind(),
    })
}

/// A step that tries another way after an error may have passed over the lack of memory.
fn within<T>(budget: &Budget, result: Result<T>) -> Result<T> {
    match result {
        Err(error) if error.is_out_of_memory() => Err(error),
        result => budget.check().and(result),
    }
}

#[cfg(test)]
mod tests;

//! Builds again only the files that were edited. That gives the result of a whole build where no
//! kustomization does more than list files and folders, and each file has the objects that it had.

use super::files::{Reach, Session};
use super::kustomization::Layer;
use super::{Budget, Inputs, Outside, Recipe, Result, within};
use crate::manifest::Manifest;
use crate::tree::Tree;

pub struct Edits<T> {
    /// Each with the index of the object that it replaces in the earlier result.
    pub objects: Vec<(usize, T)>,
    /// Those of the whole new result.
    pub inputs: Inputs,
}

/// `earlier` are the inputs of a build of the same recipe that succeeded. `None` asks for a whole
/// build, which also gives any error, and any secret value to redact.
pub fn build_edits<T>(
    tree: &dyn Tree,
    (recipe, earlier): (&Recipe, &Inputs),
    outside: &dyn Outside,
    budget: &Budget,
    pack: impl FnMut(Manifest) -> Result<T>,
) -> Option<Edits<T>> {
    let files = earlier.edited_files(tree)?.iter().map(|path| format!("./{path}")).collect();
    let session = Session::new(tree, outside, budget, Reach::Source);
    let objects = recipe.run_layer(&Layer::made_up(session.start(), files), pack);
    let objects = within(budget, objects).ok().filter(|_| session.secrets.borrow().is_empty())?;
    let (inputs, places) = earlier.updated(&session.into_inputs())?;
    Some(Edits { objects: places.into_iter().zip(objects).collect(), inputs })
}

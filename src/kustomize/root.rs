//! The kustomization that a build starts from.

use std::cell::Cell;

use super::de::Rigor;
use super::error::{Problem, invalid};
use super::files::{Place, Session};
use super::gather::{Gathered, Visit};
use super::kustomization::Layer;
use super::origin::Origin;
use super::remote::Base;
use super::resource::Resource;
use super::{Result, finish};
use crate::tree::{EntryKind, path};

pub fn open<'a>(session: &'a Session<'a>, path: &str) -> Result<Box<Layer<'a>>> {
    let folder = match (session.start().find(path)?, Base::parse(path)) {
        (Some(folder), _) => folder,
        (None, Some(base)) if !session.is_confined() => {
            session.fetch(base.remote())?.require(&base.folder)?
        }
        (None, _) => return Err(Problem::MissingPath(path.to_owned()).into()),
    };
    if !folder.is_folder() {
        return Err(invalid!("the path {path} is a file, where a folder must be"));
    }
    // Flux rewrites the root file, which turns its numbers into the strings that they should be.
    let rigor = if session.is_confined() { Rigor::Keys } else { Rigor::Strict };
    match Layer::load(&folder, rigor)? {
        Some(layer) => Ok(layer),
        None => Ok(Box::new(Layer::made_up(folder.clone(), scan(&folder)?))),
    }
}

pub fn run(layer: &Layer<'_>) -> Result<Vec<Resource>> {
    let origin = (!layer.spec.build_metadata.is_empty()).then(Origin::default);
    let mut gathered = Gathered::default();
    Visit { layer, parent: None, origin, includes: &Cell::new(0) }.gather(&mut gathered)?;
    finish::run(layer, gathered)
}

/// The resources of a folder that has no kustomization file: every YAML file below it, except
/// that a subfolder with a kustomization is taken whole.
fn scan(root: &Place<'_>) -> Result<Vec<String>> {
    let inside = |folder: &Place<'_>, prefix: &str| -> Result<Vec<_>> {
        Ok(folder
            .list()?
            .into_iter()
            .rev()
            .map(|(name, kind)| (path::child(prefix, &name), kind))
            .collect())
    };
    let (mut resources, mut left) = (Vec::new(), inside(root, "")?);
    while let Some((path, kind)) = left.pop() {
        if kind == EntryKind::Folder {
            let folder = root.require(&path)?;
            if Layer::file_in(&folder)?.is_none() {
                left.extend(inside(&folder, &path)?);
                continue;
            }
        } else if !path.ends_with(".yaml") && !path.ends_with(".yml") {
            continue;
        }
        resources.push(format!("./{path}"));
    }
    Ok(resources)
}

//! A field of a kind that a transformer works on, such as `spec/selector` of Services.

use serde::Deserialize;

use super::error::invalid;
use super::resource::{Gvk, Resource};
use super::{Budget, Result, field_path};
use crate::manifest::yaml::{Map, Node, Scalar, Tag};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct FieldSpec {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub path: String,
    pub create: bool,
}

/// What a missing field starts as, where its spec says to create it.
#[derive(Clone, Copy, PartialEq)]
pub enum Blank {
    Never,
    Scalar,
    Map,
}

pub type Edit<'a> = &'a mut dyn FnMut(&mut Node) -> Result<()>;

impl FieldSpec {
    /// A field of any kind, created where it is missing.
    pub fn creating(path: &str) -> Self {
        Self { path: path.to_owned(), create: true, ..Self::default() }
    }

    pub fn gvk(&self) -> Gvk<'_> {
        Gvk { group: &self.group, version: &self.version, kind: &self.kind }
    }

    /// Edits the field, if the object is of this spec's kind.
    pub fn edit(
        &self,
        resource: &mut Resource,
        blank: Blank,
        budget: &Budget,
        edit: Edit<'_>,
    ) -> Result<()> {
        if self.gvk().selects(resource.gvk()) {
            self.edit_any(resource, blank, budget, edit)
        } else {
            Ok(())
        }
    }

    /// Edits the field wherever it occurs: the path passes through every item of a list.
    pub fn edit_any(
        &self,
        resource: &mut Resource,
        blank: Blank,
        budget: &Budget,
        edit: Edit<'_>,
    ) -> Result<()> {
        budget.check()?;
        let blank = if self.create { blank } else { Blank::Never };
        let visited = field_path::split(&self.path, '/')
            .and_then(|path| visit(&mut resource.node, &path, blank, budget, edit));
        visited.map_err(|error| resource.blame(error.about(&self.path)))
    }
}

fn visit(
    node: &mut Node,
    path: &[impl AsRef<str>],
    blank: Blank,
    budget: &Budget,
    edit: Edit<'_>,
) -> Result<()> {
    let Some((step, rest)) = path.split_first() else { return edit(node) };
    let map = match node {
        Node::Map(map) => map,
        Node::List(list) => {
            return list
                .items
                .iter_mut()
                .try_for_each(|item| visit(item, path, blank, budget, edit));
        }
        _ if node.is_null() => return Ok(()),
        Node::Scalar(_) => {
            return Err(invalid!("a scalar stands where a mapping or a list must be"));
        }
    };
    let list_name = step.as_ref().strip_suffix("[]");
    let name = list_name.unwrap_or(step.as_ref());
    let child = match list_name {
        _ if name.is_empty() => return Err(invalid!("the path has an empty step")),
        None if blank != Blank::Never => Some(entry(map, name, Node::null(), budget)?),
        _ => map.get_mut(name),
    };
    let Some(child) = child else { return Ok(()) };
    match blank {
        _ if !child.is_null() => {}
        _ if list_name.is_some() => *child = Node::list(Vec::new()),
        Blank::Scalar if rest.is_empty() => *child = Node::string(""),
        Blank::Scalar | Blank::Map => *child = Node::map(),
        Blank::Never => {}
    }
    visit(child, rest, blank, budget, edit)
}

/// The value under a key, which starts as `blank` if it is missing.
pub fn entry<'m>(
    map: &'m mut Map,
    key: &str,
    blank: Node,
    budget: &Budget,
) -> Result<&'m mut Node> {
    if map.get(key).is_none() {
        // A full list of entries doubles, and has room for four at least.
        let is_full = map.entries.len() == map.entries.capacity();
        let added = if is_full { map.entries.len().max(4) } else { 0 };
        budget.spend(added * size_of::<(Scalar, Node)>() + key.len() + blank.text().len())?;
    }
    Ok(map.get_or_insert_with(key, || blank))
}

/// Gives a scalar a new value. It keeps its quotes.
pub fn set_scalar(node: &mut Node, text: &str, tag: Tag, budget: &Budget) -> Result<()> {
    budget.spend(text.len().saturating_sub(node.text().len()))?;
    let Node::Scalar(scalar) = node else { return Err(invalid!("the field must be a scalar")) };
    *scalar = Scalar { text: text.into(), tag, ..*scalar };
    Ok(())
}

/// Adds each spec, unless it is at least as broad as one of the same path that is there.
pub fn merge(specs: &mut Vec<FieldSpec>, more: &[FieldSpec]) -> Result<()> {
    for spec in more {
        match specs.iter().find(|known| known.path == spec.path && spec.gvk().selects(known.gvk()))
        {
            None => specs.push(spec.clone()),
            Some(known) if known.create == spec.create => {}
            Some(_) => {
                return Err(invalid!("two field specs for {} disagree on create", spec.path));
            }
        }
    }
    Ok(())
}

//! Strategic merge, as kustomize does it. Every part of the object is visited, patched or not,
//! so a merge also drops keys that have no value and folds list items that share a merge key.

use compact_str::CompactString;

use super::items::Items;
use crate::kustomize::Result;
use crate::kustomize::error::invalid;
use crate::kustomize::schema::{Schema, Shape};
use crate::manifest::yaml::{List, Map, Node, Scalar};

const DIRECTIVE: &str = "$patch";

/// What a patch has for one value.
#[derive(Clone, Copy)]
enum Change<'a> {
    Nothing,
    /// The value came from the patch, and its directives and nulls are yet to be acted on.
    Itself,
    With(&'a Node),
}

enum Outcome {
    Edited,
    Removed,
    Replaced(Node),
}

#[derive(Clone, Copy, PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

/// Leaves null in the place of an object that the patch deletes.
pub fn merge_object(
    object: &mut Node,
    patch: &Node,
    shape: Option<Shape<'_>>,
    schema: &Schema,
) -> Result<()> {
    if let Outcome::Removed = Merger(schema).merge(Some(object), Change::With(patch), shape)? {
        *object = Node::null();
    }
    Ok(())
}

/// Lays one set of Helm values over another.
pub fn merge_values(mut base: Node, over: &Node) -> Result<Node> {
    Ok(match Merger(&Schema::default()).merge(Some(&mut base), Change::With(over), None)? {
        Outcome::Edited => base,
        Outcome::Removed => Node::map(),
        Outcome::Replaced(node) => node,
    })
}

#[derive(Clone, Copy)]
struct Merger<'a>(&'a Schema);

impl<'a> Merger<'a> {
    fn merge(
        self,
        value: Option<&mut Node>,
        change: Change<'_>,
        shape: Option<Shape<'a>>,
    ) -> Result<Outcome> {
        let stays = |null: &Node| matches!(change, Change::Nothing) && !null.text().is_empty();
        let Some(value) = value.filter(|value| !value.is_null() || stays(value)) else {
            return match change {
                Change::With(patch) if !patch.is_null() => self.adopt(patch.clone(), shape),
                _ => Ok(Outcome::Removed),
            };
        };
        let shape = shape.or_else(|| self.0.shape_of(value));
        let keys = shape.and_then(Shape::merge_keys);
        match (value, change) {
            (_, Change::With(patch)) if patch.is_null() => Ok(Outcome::Removed),
            (Node::Scalar(old), Change::With(Node::Scalar(new))) => {
                *old = Scalar { style: old.style, link: old.link, ..new.clone() };
                Ok(Outcome::Edited)
            }
            (Node::Scalar(old), Change::Nothing | Change::Itself) => {
                old.quote_if_ambiguous();
                Ok(Outcome::Edited)
            }
            (Node::Map(map), Change::Nothing | Change::Itself | Change::With(Node::Map(_))) => {
                self.merge_map(map, change, shape)
            }
            (Node::List(list), Change::Nothing | Change::Itself | Change::With(Node::List(_))) => {
                match (keys, change) {
                    (Some(keys), _) => self.merge_list(list, change, keys, shape),
                    (None, Change::With(patch)) => Ok(Outcome::Replaced(patch.clone())),
                    (None, _) => Ok(Outcome::Edited),
                }
            }
            _ => Err(invalid!(
                "the patch and the object disagree on whether this is a scalar, a list or a mapping"
            )),
        }
    }

    /// Takes a value from the patch.
    fn adopt(self, mut value: Node, shape: Option<Shape<'a>>) -> Result<Outcome> {
        Ok(match self.merge(Some(&mut value), Change::Itself, shape)? {
            Outcome::Edited => Outcome::Replaced(value),
            other => other,
        })
    }

    fn merge_map(
        self,
        map: &mut Map,
        change: Change<'_>,
        shape: Option<Shape<'a>>,
    ) -> Result<Outcome> {
        let patch = if let Change::With(Node::Map(patch)) = change { Some(patch) } else { None };
        let directive = match change {
            Change::Nothing => None,
            Change::Itself => map.remove(DIRECTIVE),
            Change::With(patch) => patch.get(DIRECTIVE).cloned(),
        };
        match (Directive::read(directive.as_ref())?, change) {
            (Directive::Delete, _) => return Ok(Outcome::Removed),
            (Directive::Replace, Change::With(patch)) => return self.adopt(patch.clone(), shape),
            _ => {}
        }
        if let Some(patch) = patch {
            map.flow = if map.entries.is_empty() { patch.flow } else { map.flow };
            let own = map.index();
            let keys = patch.entries.iter().map(|(key, _)| key);
            let added = keys.filter(|key| key.text != DIRECTIVE && own.get(&key.text).is_none());
            let added: Vec<_> = added.map(|key| (key.clone(), Node::null())).collect();
            map.entries.extend(added);
        }
        let patch = patch.map(Map::index);
        let mut kept = Vec::with_capacity(map.entries.len());
        for (key, mut value) in std::mem::take(&mut map.entries) {
            let change = patch
                .as_ref()
                .map_or(change, |patch| patch.get(&key.text).map_or(Change::Nothing, Change::With));
            let outcome = self.merge(
                Some(&mut value),
                change,
                shape.and_then(|shape| shape.field(&key.text)),
            );
            match outcome.map_err(|error| error.about(&key.text))? {
                Outcome::Edited => kept.push((key, value)),
                Outcome::Replaced(value) => kept.push((key, value)),
                Outcome::Removed => {}
            }
        }
        map.entries = kept;
        Ok(Outcome::Edited)
    }

    fn merge_list(
        self,
        list: &mut List,
        change: Change<'_>,
        keys: &[String],
        shape: Option<Shape<'a>>,
    ) -> Result<Outcome> {
        let mut patch: Vec<&Node> = if let Change::With(patch) = change {
            patch.items().iter().collect()
        } else {
            Vec::new()
        };
        let marker = patch
            .iter()
            .copied()
            .find(|item| item.get(DIRECTIVE).is_some())
            .filter(|item| item.entries().len() == 1);
        if let Some(marker) = marker.and_then(|item| item.get(DIRECTIVE)) {
            patch.retain(|item| item.text_of(DIRECTIVE) != marker.text());
            match Directive::read(Some(marker))? {
                Directive::Delete => return Ok(Outcome::Removed),
                Directive::Replace => {
                    return self.adopt(Node::list(patch.into_iter().cloned().collect()), shape);
                }
                Directive::Merge => {}
            }
        }
        let own = std::mem::take(&mut list.items);
        list.items = match keys {
            [] => union(&patch, own),
            _ => KeyedMerge::new(own, &patch, keys).run(self, change, shape.map(Shape::item))?,
        };
        Ok(Outcome::Edited)
    }
}

impl Directive {
    fn read(directive: Option<&Node>) -> Result<Self> {
        match directive.map(Node::text) {
            None | Some("merge") => Ok(Self::Merge),
            Some("replace") => Ok(Self::Replace),
            Some("delete") => Ok(Self::Delete),
            Some(_) => Err(invalid!("{DIRECTIVE} must be merge, replace or delete")),
        }
    }
}

/// A list of scalars, such as finalizers: the patch's first, and each once.
fn union(patch: &[&Node], own: Vec<Node>) -> Vec<Node> {
    let mut seen = std::collections::HashSet::new();
    let all = patch.iter().copied().cloned().chain(own);
    all.filter(|item| !item.is_null() && seen.insert(item.text().to_owned())).collect()
}

/// An item's value for each merge key; empty where it has none.
type Identity = Vec<CompactString>;

/// Merges two lists whose items are told apart by keys. Patched items come first; with several
/// keys, only new ones do.
struct KeyedMerge<'a> {
    own: Items,
    patch: Items,
    /// The keys that some item has.
    keys: Vec<&'a str>,
    identities: Vec<Identity>,
}

impl<'a> KeyedMerge<'a> {
    fn new(own: Vec<Node>, patch: &[&Node], keys: &'a [String]) -> Self {
        let items = || patch.iter().copied().chain(&own);
        let mut keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        let in_use = |key: &&str| items().any(|item| !item.text_of(key).is_empty());
        if keys.iter().any(in_use) {
            keys.retain(in_use);
        }
        let identities =
            items().map(|item| keys.iter().map(|key| item.text_of(key).into()).collect());
        let mut identities: Vec<Identity> =
            identities.collect::<indexmap::IndexSet<_>>().into_iter().collect();
        if keys.len() > 1 && identities.iter().flatten().any(|value| value.is_empty()) {
            complete(&mut identities);
        }
        let patch = Items::new(&keys, patch.iter().copied().cloned());
        Self { own: Items::new(&keys, own), patch, keys, identities }
    }

    fn run(
        mut self,
        merger: Merger<'a>,
        change: Change<'_>,
        shape: Option<Shape<'a>>,
    ) -> Result<Vec<Node>> {
        let mut merged = Items::new(&self.keys, []);
        for identity in std::mem::take(&mut self.identities) {
            let wanted: Vec<_> =
                self.keys.iter().copied().zip(identity.iter().map(CompactString::as_str)).collect();
            match self.merge_item(&wanted, merger, change, shape)? {
                Some(item) if !item.is_empty() => merged.put(item, &wanted),
                _ => self.own.remove(&wanted),
            }
        }
        // The list's own items, as the merge has left them, take the places found above.
        for item in self.own.into_nodes().filter(|item| !item.is_empty()) {
            if !matches!(item, Node::Map(_)) {
                return Err(invalid!("the items of this list must be mappings"));
            }
            let values: Identity =
                self.keys.iter().filter_map(|key| Some(item.get(key)?.text().into())).collect();
            let wanted: Vec<_> =
                self.keys.iter().copied().zip(values.iter().map(CompactString::as_str)).collect();
            if self.keys.len() > 1 || wanted.is_empty() {
                merged.remove(&wanted);
            }
            merged.put(item, &wanted);
        }
        Ok(merged.into_nodes().collect())
    }

    fn merge_item(
        &mut self,
        wanted: &[(&str, &str)],
        merger: Merger<'a>,
        change: Change<'_>,
        shape: Option<Shape<'a>>,
    ) -> Result<Option<Node>> {
        let anonymous = wanted.iter().all(|(_, value)| value.is_empty());
        let is_wanted = |item: &Node| {
            let mut known = wanted.iter().filter(|(_, value)| anonymous || !value.is_empty());
            known.all(|(key, value)| item.get(key).is_some_and(|found| found.text() == *value))
        };
        let patch = self.patch.find(wanted, is_wanted);
        let change = match change {
            Change::With(_) => patch.as_deref().map_or(Change::Nothing, Change::With),
            other => other,
        };
        let mut own = self.own.find(wanted, is_wanted);
        let outcome = merger.merge(own.as_deref_mut(), change, shape)?;
        // A directive acts once, though two identities may lead to its item.
        patch.and_then(|item| item.as_map_mut()?.remove(DIRECTIVE));
        Ok(match outcome {
            Outcome::Edited => own.cloned(),
            Outcome::Replaced(item) => Some(item),
            Outcome::Removed => None,
        })
    }
}

/// Fills in identities from others that they may be the same as: a port with no protocol.
fn complete(identities: &mut [Identity]) {
    for first in 0..identities.len() {
        let before = identities[first].clone();
        for second in 0..identities.len() {
            let pairs = || before.iter().zip(&identities[second]);
            if pairs().any(|(a, b)| a == b)
                && pairs().all(|(a, b)| a == b || a.is_empty() || b.is_empty())
            {
                let both: Identity = pairs().map(|(a, b)| a.max(b).clone()).collect();
                identities[first].clone_from(&both);
                identities[second] = both;
            }
        }
    }
}

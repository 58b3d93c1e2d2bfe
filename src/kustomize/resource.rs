//! An object during a build, with the history that later steps need.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use compact_str::CompactString;
use serde_json::Value;

use super::error::invalid;
use super::files::Session;
use super::hook_name;
use super::origin::Origin;
use super::schema::Schema;
use super::{Budget, Error, Result};
use crate::manifest::split_api_version;
use crate::manifest::yaml::{self, Map, NO_BREAK_SPACE, NO_BREAK_SPACE_HINT, Node, Size};

/// Stands for the namespace of a cluster-scoped object. Selectors can match this very text.
pub const NO_NAMESPACE: &str = "_non_namespaceable_";

/// What a build keeps about an object beside its content, in lists and indexes.
pub const OVERHEAD: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gvk<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
}

impl Gvk<'_> {
    /// An empty part selects anything.
    pub fn selects(self, other: Gvk<'_>) -> bool {
        let part = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        part(self.kind, other.kind)
            && part(self.group, other.group)
            && part(self.version, other.version)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub gvk: Gvk<'a>,
}

pub fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

#[derive(Clone)]
struct Former {
    kind: CompactString,
    name: CompactString,
    namespace: CompactString,
}

#[derive(Clone, Default)]
pub struct History {
    former: Vec<Former>,
    pub prefixes: Vec<CompactString>,
    pub suffixes: Vec<CompactString>,
    pub needs_hash: bool,
    pub from_chart: bool,
    /// The vars whose value this object holds.
    pub vars: Vec<String>,
    pub origin: Option<Rc<Origin>>,
    pub transformers: Vec<Rc<Origin>>,
}

#[derive(Clone)]
pub struct Resource {
    pub node: Node,
    pub history: History,
    /// The text that each group of linked scalars has; see `transform::links`.
    pub links: Vec<CompactString>,
    file: Rc<str>,
    line: u32,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            "" => write!(f, "{}/{}", self.kind(), self.name()),
            namespace => write!(f, "{}/{namespace}/{}", self.kind(), self.name()),
        }
    }
}

impl Resource {
    /// `file` is empty for an object that no file holds.
    pub fn new(node: Node, file: Rc<str>) -> Self {
        Self { line: node.line(), node, history: History::default(), links: Vec::new(), file }
    }

    /// The objects of a file. A `List` stands for its items.
    pub fn all_in(documents: Vec<Node>, file: &str, budget: &Budget) -> Result<Vec<Self>> {
        let file: Rc<str> = file.into();
        let alone = documents.len() == 1;
        let mut queue: VecDeque<_> = documents.into_iter().collect();
        let mut resources = Vec::new();
        while let Some(node) = queue.pop_front() {
            budget.spend(OVERHEAD)?;
            let mut resource = Self::new(node, file.clone());
            let (line, kind) = (resource.line, resource.kind());
            let as_written = alone && ["List", "ResourceList"].contains(&kind);
            let items = kind
                .ends_with("List")
                .then(|| resource.node.as_map_mut()?.remove("items"))
                .flatten();
            match items {
                Some(Node::List(list)) if as_written => queue.extend(list.items),
                Some(list @ Node::List(_)) => {
                    queue.extend(Node::from(list.into_json()?).items().iter().cloned())
                }
                Some(items) if items.is_null() => {}
                Some(_) => return Err(invalid!("the items of a list must be a list").on_line(line)),
                None if resource.node.is_empty() => {}
                None => {
                    hook_name::begin(&mut resource)?;
                    resource.validate().map_err(|error| error.on_line(line))?;
                    resources.push(resource);
                }
            }
        }
        Ok(resources)
    }

    pub fn generate_name(&self) -> &str {
        self.node.get("metadata").map_or("", |metadata| metadata.text_of("generateName"))
    }

    pub fn validate(&self) -> Result<()> {
        let problem = match self.kind() {
            "" => "the document is not a Kubernetes object: it has no kind".into(),
            kind if !self.name().is_empty() || kind.ends_with("List") => return Ok(()),
            kind if self.generate_name().is_empty() => format!("the {kind} has no metadata.name"),
            kind => format!(
                "the {kind} has no metadata.name, and only a hook may have generateName instead"
            ),
        };
        // It makes one word of a key and its value.
        let has_odd_space = |node: &Node| {
            let keys = node.entries().iter().map(|(key, _)| key.text.as_str());
            keys.chain([node.text()]).any(|text| text.contains(NO_BREAK_SPACE))
        };
        let is_spoilt =
            [&self.node].into_iter().chain(self.node.get("metadata")).any(has_odd_space);
        Err(invalid!("{problem}{}", if is_spoilt { NO_BREAK_SPACE_HINT } else { "" }))
    }

    /// Names this object in an error, and the file that it came from.
    pub fn blame(&self, error: Error) -> Error {
        self.place(error.about(self))
    }

    pub fn place(&self, error: Error) -> Error {
        if self.file.is_empty() { error } else { error.on_line(self.line).in_file(&self.file) }
    }

    pub fn api_version(&self) -> &str {
        self.node.text_of("apiVersion")
    }

    pub fn kind(&self) -> &str {
        self.node.text_of("kind")
    }

    pub fn name(&self) -> &str {
        self.node.get("metadata").map_or("", |metadata| metadata.text_of("name"))
    }

    pub fn namespace(&self) -> &str {
        self.node.get("metadata").map_or("", |metadata| metadata.text_of("namespace"))
    }

    /// A label or an annotation; `field` says which.
    pub fn meta(&self, field: &str, key: &str) -> Option<&str> {
        Some(self.node.get("metadata")?.get(field)?.get(key)?.text())
    }

    pub fn gvk(&self) -> Gvk<'_> {
        let (group, version) = split_api_version(self.api_version());
        Gvk { group, version, kind: self.kind() }
    }

    /// The id with the namespace as it is written, which may be empty.
    fn written_id(&self) -> Id<'_> {
        Id { gvk: self.gvk(), name: self.name(), namespace: self.namespace() }
    }

    /// Its file, and a hash of the id that it has there, as long as nothing has transformed it.
    pub fn file_and_id(&self) -> (Rc<str>, u64) {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        (self.file.clone(), hasher.hash_one(self.written_id()))
    }

    pub fn id(&self, schema: &Schema) -> Id<'_> {
        schema.scoped(self.written_id())
    }

    /// Oldest first.
    pub fn former_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.history.former.iter().map(|former| Id {
            gvk: Gvk { kind: &former.kind, ..self.gvk() },
            name: &former.name,
            namespace: &former.namespace,
        })
    }

    /// The former ids, and the current one as it is written.
    pub fn written_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.former_ids().chain([self.written_id()])
    }

    pub fn original_gvk(&self) -> Gvk<'_> {
        self.former_ids().next().map_or_else(|| self.gvk(), |id| id.gvk)
    }

    /// Whether kustomize would have noted something in the object's annotations.
    pub fn has_history(&self) -> bool {
        let History { former, origin, needs_hash, from_chart, .. } = &self.history;
        !former.is_empty() || origin.is_some() || *needs_hash || *from_chart
    }

    /// A copy that has the ids and the history, and no other content.
    pub fn identity(&self) -> Self {
        let metadata = [("name", self.name()), ("namespace", self.namespace())]
            .map(|(key, text)| (key, Node::string(text)));
        let head = [("apiVersion", self.api_version()), ("kind", self.kind())]
            .map(|(key, text)| (key, Node::string(text)));
        let node = head.into_iter().chain([("metadata", Node::from_iter(metadata))]).collect();
        Self { history: self.history.clone(), ..Self::new(node, self.file.clone()) }
    }

    /// The current name and all former ones.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.history.former.iter().map(|former| former.name.as_str()).chain([self.name()])
    }

    pub fn original_id(&self, schema: &Schema) -> Id<'_> {
        self.former_ids().next().unwrap_or_else(|| self.id(schema))
    }

    /// The former ids, and the current one.
    pub fn ids(&self, schema: &Schema) -> impl Iterator<Item = Id<'_>> {
        self.former_ids().chain([self.id(schema)])
    }

    pub fn has_had(&self, id: Id<'_>, schema: &Schema) -> bool {
        self.names().any(|name| name == id.name) && self.ids(schema).any(|own| own == id)
    }

    /// Notes the current id, before a step that may change it.
    pub fn remember_id(&mut self, session: &Session<'_>) -> Result<()> {
        let Id { gvk, name, namespace } = self.id(&session.schema.borrow());
        // The history is copied once, and its lists have room to grow.
        session
            .budget
            .spend(4 * size_of::<Former>() + 2 * (gvk.kind.len() + name.len() + namespace.len()))?;
        let former =
            Former { kind: gvk.kind.into(), name: name.into(), namespace: namespace.into() };
        self.history.former.push(former);
        self.ensure_annotations();
        Ok(())
    }

    /// kustomize keeps its history in annotations, so patches can count on that field being there.
    pub fn ensure_annotations(&mut self) {
        if let Some(metadata) = self.metadata_mut() {
            let annotations = metadata.get_or_insert_with("annotations", Node::map);
            if annotations.is_null() {
                *annotations = Node::map();
            }
        }
    }

    pub fn metadata_mut(&mut self) -> Option<&mut Map> {
        self.node.as_map_mut()?.get_or_insert_with("metadata", Node::map).as_map_mut()
    }

    /// Sets `name` or `namespace`. An empty value removes the field.
    pub fn set_meta(&mut self, field: &str, value: &str) {
        let Some(metadata) = self.metadata_mut() else { return };
        match metadata.get(field).map(Node::text) {
            _ if value.is_empty() => drop(metadata.remove(field)),
            Some(current) if current == value => {}
            _ => metadata.insert(field, Node::text_value(value)),
        }
    }

    /// Makes strings of the labels or the annotations, and removes the field if there are none.
    pub fn stringify(&mut self, field: &str) {
        let Some(metadata) = self.node.get_mut("metadata").and_then(Node::as_map_mut) else {
            return;
        };
        match metadata.get_mut(field) {
            Some(Node::Map(map)) if !map.entries.is_empty() => {
                map.flow = false;
                map.entries
                    .iter_mut()
                    .for_each(|(_, value)| *value = Node::text_value(value.text()));
            }
            _ => drop(metadata.remove(field)),
        }
    }

    /// Makes room for the object as JSON, now that transformers may have added to it.
    pub fn make_room(&self, budget: &Budget) -> Result<Size> {
        budget.make_room_for(&self.node).map_err(|error| self.blame(error))
    }

    /// Takes the object's content, as kustomize would print it.
    pub fn take_json(&mut self) -> Result<Value> {
        let subject = self.to_string();
        let mut node = std::mem::replace(&mut self.node, Node::null());
        yaml::rewrite_as_go_does(&mut node);
        node.into_json().map_err(|error| self.place(Error::from(error).about(subject)))
    }

    pub fn into_json(mut self) -> Result<Value> {
        self.take_json()
    }
}

pub fn require_unique(resources: &[Resource], schema: &Schema) -> Result<()> {
    let mut seen = HashMap::with_capacity(resources.len());
    for resource in resources {
        if let Some(first) = seen.insert(resource.id(schema), resource) {
            let other = if first.file.is_empty() {
                "a generator".to_owned()
            } else {
                format!("{}:{}", first.file, first.line)
            };
            return Err(resource.blame(invalid!("the object is there already, from {other}")));
        }
    }
    Ok(())
}

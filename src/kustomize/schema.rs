//! What OpenAPI tells a build: which kinds have no namespace, and by which keys lists merge.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use super::Result;
use super::error::invalid;
use super::files::Place;
use super::kustomization::Pairs;
use super::resource::{Gvk, Id, NO_NAMESPACE, or_default};
use crate::manifest::split_api_version;
use crate::manifest::yaml::Node;

/// The release whose schema kustomize has built in, and from which `schema.txt` was generated.
const BUILTIN_VERSION: &str = "v1.21.2";
const GVK: &str = "x-kubernetes-group-version-kind";
const ANY_FIELD: &str = "*";

static BUILTIN: LazyLock<Types> = LazyLock::new(|| Types::from_table(include_str!("schema.txt")));

#[derive(Default)]
struct Types {
    /// By the kind's name.
    kinds: HashMap<String, Vec<Kind>>,
    /// The fields of each type.
    fields: HashMap<String, BTreeMap<String, Field>>,
}

struct Kind {
    group: String,
    version: String,
    cluster_scoped: bool,
    of: String,
}

struct Field {
    /// The type of the value, or of its items if it is a list.
    of: String,
    /// For a list that merges; one of scalars has no keys.
    merge_keys: Option<Vec<String>>,
}

/// The schema of one value.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    types: &'a Types,
    of: &'a str,
    merge_keys: Option<&'a [String]>,
}

impl<'a> Shape<'a> {
    pub fn field(self, name: &str) -> Option<Self> {
        let fields = self.types.fields.get(self.of)?;
        let field = fields.get(name).or_else(|| fields.get(ANY_FIELD))?;
        Some(Self { of: &field.of, merge_keys: field.merge_keys.as_deref(), ..self })
    }

    pub fn item(self) -> Self {
        Self { merge_keys: None, ..self }
    }

    pub fn merge_keys(self) -> Option<&'a [String]> {
        self.merge_keys
    }
}

#[derive(Default)]
pub struct Schema {
    custom: Option<Types>,
    chosen: bool,
    /// A custom schema takes the place of the built-in one, unless that was needed before it came.
    builtin_needed: Cell<bool>,
}

impl Schema {
    /// Heeds the `openapi` field of the first kustomization that has one.
    pub fn choose(&mut self, openapi: &Pairs, folder: &Place<'_>) -> Result<()> {
        match (openapi.get("path"), openapi.get("version")) {
            _ if self.chosen => return Ok(()),
            (None, None) => return Ok(()),
            (Some(_), Some(_)) => {
                return Err(invalid!("openapi takes a path or a version, not both"));
            }
            (Some(path), None) => {
                self.custom =
                    Some(folder.file(path)?.load(|document| Ok(Types::from_openapi(document)))?)
            }
            (None, Some(version)) if version == BUILTIN_VERSION => {}
            (None, Some(_)) => {
                return Err(invalid!("the only built-in openapi version is {BUILTIN_VERSION}"));
            }
        }
        self.chosen = true;
        Ok(())
    }

    fn builtin_kind(&self, gvk: Gvk<'_>) -> Option<&'static Kind> {
        let kind = BUILTIN.kind(gvk);
        if kind.is_none() && self.custom.is_none() {
            self.builtin_needed.set(true);
        }
        kind
    }

    pub fn is_cluster_scoped(&self, gvk: Gvk<'_>) -> bool {
        self.builtin_kind(gvk)
            .or_else(|| self.custom.as_ref()?.kind(gvk))
            .is_some_and(|kind| kind.cluster_scoped)
    }

    /// The id with the namespace that counts.
    pub fn scoped<'a>(&self, id: Id<'a>) -> Id<'a> {
        Id {
            namespace: if self.is_cluster_scoped(id.gvk) {
                NO_NAMESPACE
            } else {
                or_default(id.namespace)
            },
            ..id
        }
    }

    /// The shape of a map that names its own kind.
    pub fn shape_of(&self, object: &Node) -> Option<Shape<'_>> {
        let kind = object.get("kind")?.text();
        let (group, version) = split_api_version(object.text_of("apiVersion"));
        self.builtin_needed.set(self.builtin_needed.get() || self.custom.is_none());
        let mut all =
            self.builtin_needed.get().then_some(&*BUILTIN).into_iter().chain(&self.custom);
        all.find_map(|types| {
            Some(Shape {
                types,
                of: &types.kind(Gvk { group, version, kind })?.of,
                merge_keys: None,
            })
        })
    }
}

impl Types {
    fn kind(&self, gvk: Gvk<'_>) -> Option<&Kind> {
        self.kinds
            .get(gvk.kind)?
            .iter()
            .find(|kind| kind.group == gvk.group && kind.version == gvk.version)
    }

    fn add_kind(&mut self, gvk: Gvk<'_>, cluster_scoped: bool, of: &str) {
        let kind = Kind {
            group: gvk.group.to_owned(),
            version: gvk.version.to_owned(),
            cluster_scoped,
            of: of.to_owned(),
        };
        self.kinds.entry(gvk.kind.to_owned()).or_default().push(kind);
    }

    fn from_table(table: &str) -> Self {
        let mut types = Self::default();
        for line in table.lines() {
            match *line.split(' ').collect::<Vec<_>>() {
                [scope @ ("cluster" | "namespaced"), api_version, kind, of] => {
                    let (group, version) = split_api_version(api_version);
                    types.add_kind(Gvk { group, version, kind }, scope == "cluster", of);
                }
                [role @ ("field" | "merged"), owner, name, of, ref keys @ ..] => {
                    let merge_keys = (role == "merged")
                        .then(|| keys.iter().map(|key| key.to_string()).collect());
                    let field = Field { of: of.to_owned(), merge_keys };
                    types
                        .fields
                        .entry(owner.to_owned())
                        .or_default()
                        .insert(name.to_owned(), field);
                }
                _ => {}
            }
        }
        types
    }

    fn from_openapi(document: &Node) -> Self {
        let section = |name| document.get(name).map_or(&[][..], Node::entries);
        let mut cluster_scoped = HashMap::new();
        for (path, methods) in section("paths") {
            if let Some(gvk) = methods.get("get").and_then(|get| get.get(GVK)) {
                *cluster_scoped.entry(gvk_in(gvk)).or_insert(true) &=
                    !path.text.contains("namespaces/{namespace}");
            }
        }
        let mut types = Self::default();
        for (name, definition) in section("definitions") {
            let name = format!("#/definitions/{}", name.text);
            for gvk in definition.get(GVK).map_or(&[][..], Node::items).iter().map(gvk_in) {
                types.add_kind(gvk, cluster_scoped.remove(&gvk).unwrap_or(false), &name);
            }
            types.add_type(name, definition);
        }
        cluster_scoped.into_iter().for_each(|(gvk, scoped)| types.add_kind(gvk, scoped, ""));
        types
    }

    fn add_type(&mut self, name: String, definition: &Node) {
        let named = definition.get("properties").map_or(&[][..], Node::entries).iter();
        let others = definition.get("additionalProperties").map(|schema| (ANY_FIELD, schema));
        let mut fields = BTreeMap::new();
        for (key, schema) in named.map(|(key, schema)| (key.text.as_str(), schema)).chain(others) {
            let value = schema.get("items").unwrap_or(schema);
            let mut of = value.text_of("$ref").to_owned();
            if of.is_empty() {
                of = format!("{name}/{key}");
                self.add_type(of.clone(), value);
            }
            fields.insert(key.to_owned(), Field { of, merge_keys: merge_keys(schema) });
        }
        if !fields.is_empty() {
            self.fields.insert(name, fields);
        }
    }
}

fn gvk_in(node: &Node) -> Gvk<'_> {
    Gvk {
        group: node.text_of("group"),
        version: node.text_of("version"),
        kind: node.text_of("kind"),
    }
}

fn merge_keys(schema: &Node) -> Option<Vec<String>> {
    schema
        .text_of("x-kubernetes-patch-strategy")
        .split(',')
        .find(|strategy| *strategy == "merge")?;
    let single = schema.get("x-kubernetes-patch-merge-key").map(std::slice::from_ref);
    let keys = schema.get("x-kubernetes-list-map-keys").map(Node::items).or(single);
    Some(keys.unwrap_or_default().iter().map(|key| key.text().to_owned()).collect())
}

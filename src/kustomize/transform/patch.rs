//! `patches`, `patchesStrategicMerge` and `patchesJson6902`: which objects a patch is for.

use serde::Deserialize;

use super::json_patch::Operation;
use super::{links, merge};
use crate::kustomize::error::invalid;
use crate::kustomize::files::{Place, Session};
use crate::kustomize::index::{Indexed, Term};
use crate::kustomize::resource::Resource;
use crate::kustomize::schema::Schema;
use crate::kustomize::{Matcher, Result, Selector, de, plugins};
use crate::manifest::yaml::{Dialect, Node};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Patch {
    pub path: String,
    pub patch: String,
    pub target: Option<Selector>,
    pub options: Options,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    allow_name_change: bool,
    allow_kind_change: bool,
}

enum Content {
    Merges(Vec<Resource>),
    Operations(Vec<Operation>),
}

impl Content {
    fn parse(text: &[u8], file: &str, session: &Session<'_>) -> Result<Self> {
        let documents = session.budget.parse(text, Dialect::Patch)?;
        if documents.first().is_none_or(|first| first.items().is_empty()) {
            return Resource::all_in(documents, file, session.budget).map(Self::Merges);
        }
        let documents = session.budget.parse(text, Dialect::Config)?;
        let items = documents.first().map_or(&[][..], Node::items);
        let operation = |item: &Node| de::lax(item).map_err(|error| error.on_line(item.line()));
        items.iter().map(operation).collect::<Result<_>>().map(Self::Operations)
    }

    fn inline(text: &str, session: &Session<'_>) -> Result<Self> {
        Self::parse(text.as_bytes(), "", session).map_err(|error| error.in_embedded("the patch"))
    }

    fn of_file(path: &str, folder: &Place<'_>) -> Result<Self> {
        let file = folder.file(path)?;
        Self::parse(&file.read_plain()?, &file.to_string(), folder.session)
            .map_err(|error| error.in_file(&file))
    }
}

impl Patch {
    fn content(&self, inline: &str, folder: &Place<'_>) -> Result<Content> {
        match (self.path.as_str(), inline) {
            ("", "") => Err(invalid!("a patch needs a path or its text")),
            ("", text) => Content::inline(text, folder.session),
            (path, "") => Content::of_file(path, folder),
            _ => Err(invalid!("a patch takes a path or its text, not both")),
        }
    }

    pub fn apply(&self, folder: &Place<'_>, resources: &mut Indexed<'_>) -> Result<()> {
        let (session, schema) = (folder.session, &folder.session.schema.borrow());
        let target = self.target.as_ref().map(Selector::compile).transpose()?;
        match (self.content(self.patch.trim(), folder)?, target) {
            (Content::Operations(_), None) => Err(invalid!("a JSON patch needs a target")),
            (Content::Operations(operations), Some(target)) => {
                each_target(&target, resources, schema, |resource| {
                    resource.remember_id(session)?;
                    run_operations(&operations, resource, session)
                })
            }
            (Content::Merges(patches), None) => {
                each_named(patches, resources, schema, |resource, patch| {
                    merge_into(resource, &patch, self.options, session)
                })
            }
            (Content::Merges(patches), Some(_)) if patches.len() > 1 => {
                Err(invalid!("a patch with a target must be one document"))
            }
            (Content::Merges(patches), Some(target)) => {
                patches.into_iter().try_for_each(|mut patch| {
                    each_target(&target, resources, schema, |resource| {
                        retarget(&mut patch, resource);
                        merge_into(resource, &patch, self.options, session)
                    })
                })
            }
        }
    }

    pub fn apply_legacy_json(&self, folder: &Place<'_>, resources: &mut Indexed<'_>) -> Result<()> {
        let named =
            |target: &&Selector| target.name.as_deref().is_some_and(|name| !name.is_empty());
        let target = self
            .target
            .as_ref()
            .filter(named)
            .ok_or_else(|| invalid!("the target needs a name"))?
            .compile()?;
        let Content::Operations(operations) = self.content(&self.patch, folder)? else {
            return Err(invalid!("the patch must be a list of JSON patch operations"));
        };
        let schema = &folder.session.schema.borrow();
        each_target(&target, resources, schema, |it| {
            run_operations(&operations, it, folder.session)
        })
    }
}

/// An entry of `patchesStrategicMerge`: a path, or the patch itself.
pub fn legacy_merge(entry: &str, folder: &Place<'_>, resources: &mut Indexed<'_>) -> Result<()> {
    let content = if plugins::is_inline(entry) {
        Content::inline(entry, folder.session)
    } else {
        Content::of_file(entry, folder)
    };
    let Content::Merges(patches) = content? else {
        return Err(invalid!("the patch must be an object, and this is a list"));
    };
    each_named(patches, resources, &folder.session.schema.borrow(), |resource, mut patch| {
        retarget(&mut patch, resource);
        merge_into(resource, &patch, Options::default(), folder.session)
    })
}

fn each_target(
    target: &Matcher,
    resources: &mut Indexed<'_>,
    schema: &Schema,
    edit: impl FnMut(&mut Resource) -> Result<()>,
) -> Result<()> {
    resources.each(target.terms(), |resource| target.selects(resource, schema), edit)
}

/// Gives each patch the one object that has, or has had, its id.
fn each_named(
    patches: Vec<Resource>,
    resources: &mut Indexed<'_>,
    schema: &Schema,
    mut apply: impl FnMut(&mut Resource, Resource) -> Result<()>,
) -> Result<()> {
    for patch in patches {
        let id = patch.id(schema);
        let terms = Term::of_id(id.name, id.namespace, id.gvk.kind);
        match resources.find(terms, |resource| resource.has_had(id, schema))[..] {
            [at] => resources.edit(at, |resource| apply(resource, patch))?,
            [] => {
                let version = patch.api_version();
                return Err(patch.blame(invalid!("the patch matches no object of {version}")));
            }
            [first, second, ..] => {
                let (first, second) = (&resources[first], &resources[second]);
                return Err(patch.blame(invalid!("the patch matches both {first} and {second}")));
            }
        }
    }
    Ok(())
}

fn retarget(patch: &mut Resource, target: &Resource) {
    patch.stringify("labels");
    patch.stringify("annotations");
    if let Some(map) = patch.node.as_map_mut().filter(|_| !target.api_version().is_empty()) {
        map.insert("apiVersion", Node::implied(target.api_version()));
    }
}

/// Patches the content, while the identity stays unless the options say otherwise.
fn merge_into(
    resource: &mut Resource,
    patch: &Resource,
    options: Options,
    session: &Session<'_>,
) -> Result<()> {
    let schema = &session.schema.borrow();
    let [kind, name, namespace] =
        [resource.kind(), resource.name(), resource.namespace()].map(str::to_owned);
    let shape = schema.shape_of(&resource.node).or_else(|| schema.shape_of(&patch.node));
    if options.allow_name_change || options.allow_kind_change {
        resource.remember_id(session)?;
    }
    session.budget.admit(0, &patch.node)?;
    let merged = merge::merge_object(&mut resource.node, &patch.node, shape, schema);
    merged.map_err(|error| patch.place(error.about(format_args!("patching {kind}/{name}"))))?;
    let Some(map) = resource.node.as_map_mut() else { return Ok(()) };
    if !options.allow_kind_change {
        map.insert("kind", Node::implied(kind));
    }
    if !options.allow_name_change {
        resource.set_meta("name", &name);
    }
    resource.set_meta("namespace", &namespace);
    links::settle(resource);
    Ok(())
}

fn run_operations(
    operations: &[Operation],
    resource: &mut Resource,
    session: &Session<'_>,
) -> Result<()> {
    let subject = format!("patching {resource}");
    resource.make_room(session.budget)?;
    let mut object = resource.take_json()?;
    let patched = operations.iter().try_for_each(|operation| operation.apply(&mut object, session));
    patched.map_err(|error| error.about(subject))?;
    resource.node = object.into();
    resource.links.clear();
    resource.stringify("annotations");
    if resource.has_history() {
        resource.ensure_annotations();
    }
    Ok(())
}

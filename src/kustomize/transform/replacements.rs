//! `replacements`: copies a value from one object into fields of others.

use serde::Deserialize;

use super::{embedded, links};
use crate::kustomize::error::{Problem, invalid};
use crate::kustomize::field_path::{self, Editor};
use crate::kustomize::files::{Place, Session};
use crate::kustomize::index::{Indexed, Term};
use crate::kustomize::resource::{Gvk, Id, Resource, or_default};
use crate::kustomize::{Matcher, Result, Selector, de};
use crate::manifest::yaml::{Node, Scalar};

const MAX_PARTS: usize = 100_000;
const DEFAULT_PATH: &str = "metadata.name";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Replacement {
    /// A file of one replacement or a list of them.
    path: String,
    source: Option<Source>,
    source_value: Option<String>,
    targets: Option<Vec<Target>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
    field_path: String,
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    select: Option<Selector>,
    reject: Vec<Selector>,
    field_paths: Vec<String>,
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    delimiter: String,
    index: i64,
    create: bool,
    /// kustomize accepts it and does nothing with it.
    #[serde(rename = "encoding")]
    _encoding: String,
}

impl Replacement {
    pub fn apply(&self, folder: &Place<'_>, resources: &mut Indexed<'_>) -> Result<()> {
        if self.path.is_empty() {
            return self.copy(resources, folder.session);
        } else if self.source.is_some() || self.targets.is_some() {
            return Err(invalid!("a replacement takes a path or a source and targets, not both"));
        }
        folder.file(&self.path)?.load(|node| {
            let entries =
                if let Node::List(list) = node { &list.items } else { std::slice::from_ref(node) };
            entries.iter().try_for_each(|entry| {
                de::lax::<Self>(entry)?
                    .copy(resources, folder.session)
                    .map_err(|error| error.on_line(entry.line()))
            })
        })
    }

    fn copy(&self, resources: &mut Indexed<'_>, session: &Session<'_>) -> Result<()> {
        let targets = self
            .targets
            .as_ref()
            .filter(|targets| !targets.is_empty())
            .ok_or_else(|| invalid!("a replacement needs targets"))?;
        let value = match (&self.source, &self.source_value) {
            (Some(source), None) => source.value(resources)?,
            (None, Some(text)) => Node::implied(text),
            _ => return Err(invalid!("a replacement needs either a source or a sourceValue")),
        };
        targets.iter().try_for_each(|target| target.write(&value, resources, session))
    }
}

impl Source {
    fn selects(&self, id: Id<'_>) -> bool {
        (self.name.is_empty() || self.name == id.name)
            && (self.namespace.is_empty() || self.namespace == or_default(id.namespace))
            && Gvk { group: &self.group, version: &self.version, kind: &self.kind }.selects(id.gvk)
    }

    fn value(&self, resources: &mut Indexed<'_>) -> Result<Node> {
        let terms = Term::of_id(&self.name, &self.namespace, &self.kind);
        let resource =
            match resources.find(terms, |it| it.written_ids().any(|id| self.selects(id)))[..] {
                [at] => &resources[at],
                [] => {
                    return Err(invalid!(
                        "the source, of kind {:?} and name {:?}, matches no object",
                        self.kind,
                        self.name
                    ));
                }
                [first, second, ..] => {
                    let (first, second) = (&resources[first], &resources[second]);
                    return Err(invalid!("the source matches both {first} and {second}"));
                }
            };
        let path = if self.field_path.is_empty() { DEFAULT_PATH } else { &self.field_path };
        let found = field_path::get(&resource.node, &field_path::parse(path)?)
            .filter(|node| !node.is_empty());
        let mut value =
            found.ok_or_else(|| invalid!("the source {resource} has no {path}"))?.clone();
        links::cut(&mut value);
        if let Some((parts, scalar)) = self.options.split(&mut value)? {
            let part = usize::try_from(self.options.index).ok().and_then(|index| parts.get(index));
            scalar.text = part
                .ok_or_else(|| invalid!("{path} of {resource} has no part {}", self.options.index))?
                .into();
        }
        Ok(value)
    }
}

impl Options {
    fn split<'n>(&self, node: &'n mut Node) -> Result<Option<(Vec<String>, &'n mut Scalar)>> {
        match node {
            _ if self.delimiter.is_empty() => Ok(None),
            Node::Scalar(scalar)
                if scalar.text.matches(&self.delimiter).nth(MAX_PARTS).is_some() =>
            {
                Err(Problem::Limit(MAX_PARTS, "delimiters in one value").into())
            }
            Node::Scalar(scalar) => {
                Ok(Some((scalar.text.split(&self.delimiter).map(str::to_owned).collect(), scalar)))
            }
            _ => Err(invalid!("a delimiter works only on a scalar")),
        }
    }

    fn set(&self, field: &mut Node, value: &Node) -> Result<()> {
        let Some((mut parts, scalar)) = self.split(field)? else {
            overwrite(field, value);
            return Ok(());
        };
        let text = value.text().to_owned();
        match usize::try_from(self.index).map(|index| parts.get_mut(index)) {
            Err(_) => parts.insert(0, text),
            Ok(None) => parts.push(text),
            Ok(Some(part)) => *part = text,
        }
        scalar.text = parts.join(&self.delimiter).into();
        Ok(())
    }
}

/// A scalar keeps its type.
fn overwrite(field: &mut Node, value: &Node) {
    match field {
        Node::Scalar(scalar) => scalar.text = value.text().into(),
        _ => *field = value.clone(),
    }
}

impl Target {
    fn write(
        &self,
        value: &Node,
        resources: &mut Indexed<'_>,
        session: &Session<'_>,
    ) -> Result<()> {
        let select =
            self.select.as_ref().ok_or_else(|| invalid!("a target needs select"))?.compile()?;
        let rejects: Vec<Matcher> =
            self.reject.iter().map(Selector::compile).collect::<Result<_>>()?;
        let chosen = |resource: &Resource| {
            let by_id = |matcher: &Matcher| resource.written_ids().any(|id| matcher.matches_id(id));
            let rejected = |reject: &Matcher| {
                (reject.asks_about_id() && by_id(reject))
                    || (reject.asks_about_pairs() && reject.matches_pairs(resource))
            };
            by_id(&select) && select.matches_pairs(resource) && !rejects.iter().any(rejected)
        };
        let default = [DEFAULT_PATH.to_owned()];
        resources.each(select.terms(), chosen, |resource| {
            for path in if self.field_paths.is_empty() { &default[..] } else { &self.field_paths } {
                let written =
                    self.write_field(&mut resource.node, &field_path::parse(path)?, value, session);
                written.map_err(|error| error.about(format_args!("{path} of {resource}")))?;
                links::settle(resource);
            }
            Ok(())
        })
    }

    fn write_field(
        &self,
        object: &mut Node,
        path: &[String],
        value: &Node,
        session: &Session<'_>,
    ) -> Result<()> {
        let blank = self.options.create.then(|| match value {
            Node::Scalar(_) => Node::implied(""),
            _ => Node::map(),
        });
        let mut set = |field: &mut Node| {
            self.options.set(field, value)?;
            session.budget.admit(path.len(), field)
        };
        // kustomize writes into embedded text only where an exact path leads to it.
        let is_exact = (1..path.len())
            .any(|end| matches!(field_path::get(object, &path[..end]), Some(Node::Scalar(_))));
        let mut enter = |text: &mut Node, rest: &[String]| {
            let mut scratch = text.clone();
            embedded::edit(if is_exact { text } else { &mut scratch }, session, |document| {
                let mut set = |field: &mut Node| {
                    overwrite(field, value);
                    session.budget.admit(rest.len(), field)
                };
                Editor {
                    budget: session.budget,
                    blank: blank.as_ref(),
                    edit: &mut set,
                    enter: &mut |_, _| Ok(0),
                }
                .visit(document, rest)
            })
        };
        match (Editor {
            budget: session.budget,
            blank: blank.as_ref(),
            edit: &mut set,
            enter: &mut enter,
        })
        .visit(object, path)?
        {
            0 => Err(invalid!("there is no such field")),
            _ => Ok(()),
        }
    }
}

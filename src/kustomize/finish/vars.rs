//! `vars`: `$(NAME)` in the fields that allow it.

use std::collections::HashMap;

use serde::Deserialize;

use crate::kustomize::error::invalid;
use crate::kustomize::field_spec::{Blank, FieldSpec};
use crate::kustomize::files::Session;
use crate::kustomize::index::{Indexed, Term};
use crate::kustomize::resource::{Gvk, Id, Resource};
use crate::kustomize::schema::Schema;
use crate::kustomize::transform::links;
use crate::kustomize::{Result, field_path};
use crate::manifest::yaml::{Node, Scalar, Style, Tag};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Var {
    pub name: String,
    objref: ObjectRef,
    fieldref: FieldRef,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef {
    api_version: String,
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldRef {
    field_path: String,
}

impl Var {
    /// Marks the object that holds the value, which is read only when all transformers have run.
    pub fn bind(&self, resources: &mut Indexed<'_>, schema: &Schema) -> Result<()> {
        let ObjectRef { api_version, group, version, kind, name, namespace } = &self.objref;
        let version = if api_version.is_empty() { version } else { api_version };
        let (group, version) = api_version.split_once('/').unwrap_or((group, version));
        let is_meant = |id: Id<'_>| {
            id.name == name
                && id.gvk == Gvk { group, version, kind }
                && (namespace.is_empty() || namespace == id.namespace)
        };
        match resources.find(Term::of_id(name, namespace, kind), |it| it.ids(schema).any(is_meant))
            [..]
        {
            [] => Ok(()),
            [at] => resources.edit(at, |resource| {
                resource.history.vars.push(self.name.clone());
                Ok(())
            }),
            [first, second, ..] => {
                let (first, second) = (&resources[first], &resources[second]);
                Err(invalid!("the var {} matches both {first} and {second}", self.name))
            }
        }
    }

    /// `None` for a list or a mapping, which leaves `$(NAME)` as it is.
    fn value(&self, holder: Option<&Resource>) -> Result<Option<Scalar>> {
        let holder = holder.ok_or_else(|| invalid!("the var {} refers to no object", self.name))?;
        let written = if self.fieldref.field_path.is_empty() {
            "metadata.name"
        } else {
            &self.fieldref.field_path
        };
        let path: Vec<String> = field_path::parse(written)?
            .iter()
            .flat_map(|step| split_index(step))
            .map(str::to_owned)
            .collect();
        match field_path::get(&holder.node, &path) {
            None => Err(holder.blame(invalid!("there is no {written} for the var {}", self.name))),
            Some(Node::Scalar(scalar))
                if matches!(scalar.tag, Tag::Int | Tag::Float | Tag::Bool) =>
            {
                let value = Scalar { style: Style::Plain, ..scalar.clone() }.into_json()?;
                Ok(Some(Scalar::new(value.to_string(), scalar.tag)))
            }
            Some(Node::Scalar(scalar)) => Ok(Some(Scalar::new(scalar.text.clone(), Tag::String))),
            Some(_) => Ok(None),
        }
    }
}

/// `ports[0]` is two steps.
fn split_index(step: &str) -> Vec<&str> {
    match step.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        Some((name, index)) if index.parse::<usize>().is_ok() => vec![name, index],
        _ => vec![step],
    }
}

pub fn expand<'a>(
    resources: &mut [Resource],
    vars: impl Iterator<Item = &'a Var>,
    specs: &[FieldSpec],
    session: &Session<'_>,
) -> Result<()> {
    let held =
        resources.iter().rev().flat_map(|it| it.history.vars.iter().map(move |var| (var, it)));
    let holders: HashMap<_, _> = held.collect();
    let values = vars
        .map(|var| Ok((var.name.as_str(), var.value(holders.get(&var.name).copied())?)))
        .collect::<Result<HashMap<_, _>>>()?;
    if values.is_empty() {
        return Ok(());
    }
    let value_of = |name: &str| values.get(name)?.as_ref();
    let expand_scalar = |node: &mut Node| -> Result<()> {
        if let Node::Scalar(scalar @ Scalar { tag: Tag::String | Tag::Implied, .. }) = node
            && scalar.text.contains('$')
        {
            let value = match scalar
                .text
                .strip_prefix("$(")
                .and_then(|rest| rest.strip_suffix(')'))
                .and_then(value_of)
            {
                Some(whole) => session.budget.spend(whole.text.len()).map(|()| whole.clone())?,
                None => Scalar::new(interpolate(&scalar.text, value_of, session)?, Tag::String),
            };
            *scalar = Scalar { link: scalar.link, ..value };
        }
        Ok(())
    };
    let mut edit = |node: &mut Node| {
        expand_scalar(node).and_then(|()| node.children_mut().try_for_each(expand_scalar))
    };
    for resource in resources {
        specs
            .iter()
            .try_for_each(|spec| spec.edit(resource, Blank::Never, session.budget, &mut edit))?;
        links::settle(resource);
    }
    Ok(())
}

fn interpolate<'v>(
    mut text: &str,
    value_of: impl Fn(&str) -> Option<&'v Scalar>,
    session: &Session<'_>,
) -> Result<String> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once('$') {
        out += before;
        let (piece, rest) = match after.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((name, rest)) => (
                value_of(name).map_or_else(|| format!("$({name})"), |value| value.text.to_string()),
                rest,
            ),
            None => ("$".to_owned(), after.strip_prefix('$').unwrap_or(after)),
        };
        session.budget.spend(piece.len())?;
        out += &piece;
        text = rest;
    }
    Ok(out + text)
}

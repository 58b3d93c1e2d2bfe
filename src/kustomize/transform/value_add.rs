//! `ValueAddTransformer`: writes a value, by default the folder's name, into fields or paths.

use serde::Deserialize;

use super::namespace::Namespace;
use crate::kustomize::error::invalid;
use crate::kustomize::field_path::{self, Editor};
use crate::kustomize::field_spec::set_scalar;
use crate::kustomize::files::Place;
use crate::kustomize::resource::Resource;
use crate::kustomize::{Budget, Result, Selector, de};
use crate::manifest::yaml::{Node, Tag};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueAdd {
    value: String,
    targets: Vec<Target>,
    target_file_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    selector: Selector,
    field_path: String,
    /// Counts from 1; with 0 the value takes the place of the whole field.
    file_path_position: usize,
}

impl ValueAdd {
    pub fn apply(mut self, folder: &Place<'_>, resources: &mut [Resource]) -> Result<()> {
        if !self.target_file_path.is_empty() {
            self.targets
                .extend(folder.file(&self.target_file_path)?.load(de::lax::<Self>)?.targets);
        }
        if self.targets.is_empty() || self.targets.iter().any(|target| target.field_path.is_empty())
        {
            return Err(invalid!("targets are required, each with a fieldPath"));
        }
        let value =
            Some(self.value.trim()).filter(|value| !value.is_empty()).unwrap_or(folder.name());
        let schema = &folder.session.schema.borrow();
        for target in &self.targets {
            let matcher = target.selector.compile()?;
            for resource in
                resources.iter_mut().filter(|resource| matcher.selects(resource, schema))
            {
                match target.field_path.as_str() {
                    "metadata/namespace" => {
                        Namespace::named(value).apply_to(resource, &[], folder.session)?
                    }
                    _ => target
                        .write(value, &mut resource.node, folder.session.budget)
                        .map_err(|error| resource.blame(error))?,
                }
            }
        }
        Ok(())
    }
}

impl Target {
    fn write(&self, value: &str, object: &mut Node, budget: &Budget) -> Result<()> {
        let path: Vec<String> =
            field_path::split(&self.field_path, '/')?.into_iter().map(String::from).collect();
        let mut edit = |node: &mut Node| {
            set_scalar(node, &self.combine(node.text(), value), Tag::Implied, budget)
        };
        let mut enter = |_: &mut Node, _: &[String]| {
            Err(invalid!("{} leads through a scalar", self.field_path))
        };
        Editor { budget, blank: Some(&Node::implied("")), edit: &mut edit, enter: &mut enter }
            .visit(object, &path)
            .map(drop)
    }

    fn combine(&self, old: &str, value: &str) -> String {
        let Some(position) = self.file_path_position.checked_sub(1) else {
            return value.to_owned();
        };
        let mut names: Vec<_> = old.split('/').filter(|name| !name.is_empty()).collect();
        names.insert(position.min(names.len()), value);
        format!("{}{}", if old.starts_with('/') { "/" } else { "" }, names.join("/"))
    }
}

//! `labels`, `commonLabels` and `commonAnnotations`.

use serde::Deserialize;

use super::links;
use crate::kustomize::Result;
use crate::kustomize::config::Config;
use crate::kustomize::error::invalid;
use crate::kustomize::field_spec::{self, Blank, FieldSpec, set_scalar};
use crate::kustomize::files::Session;
use crate::kustomize::kustomization::Pairs;
use crate::kustomize::resource::Resource;
use crate::manifest::yaml::{Node, Tag};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Labels {
    pub pairs: Pairs,
    include_selectors: bool,
    include_templates: bool,
    fields: Vec<FieldSpec>,
}

impl Labels {
    pub fn field_specs(&self, config: &Config) -> Result<Vec<FieldSpec>> {
        let mut specs = self.fields.clone();
        field_spec::merge(&mut specs, &config.labels)?;
        if self.include_selectors {
            field_spec::merge(&mut specs, &config.common_labels)?;
            return Ok(specs);
        }
        if self.include_templates {
            field_spec::merge(&mut specs, &config.template_labels)?;
        }
        field_spec::merge(&mut specs, &[FieldSpec::creating("metadata/labels")])?;
        Ok(specs)
    }
}

pub fn set_pairs(
    pairs: &Pairs,
    specs: &[FieldSpec],
    resources: &mut [Resource],
    session: &Session<'_>,
) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    for resource in resources {
        session.budget.spend(pairs.values().map(|text| size_of::<Node>() + text.len()).sum())?;
        let values: Vec<_> =
            pairs.iter().map(|(key, text)| (key, links::shared(resource, text))).collect();
        let mut replaced = false;
        let mut set = |node: &mut Node| {
            let is_null = node.is_null();
            let Node::Map(map) = node else {
                return if is_null { Ok(()) } else { Err(invalid!("the field must be a mapping")) };
            };
            let own = map.index();
            let places: Vec<_> = values.iter().map(|(key, _)| own.position(key)).collect();
            for ((key, value), place) in values.iter().zip(places) {
                session.budget.spend(2 * size_of::<Node>() + key.len() + value.text().len())?;
                match place.map(|at| &mut map.entries[at].1) {
                    Some(old @ Node::Scalar(_)) => {
                        replaced |= old.text() != value.text();
                        set_scalar(old, value.text(), Tag::String, session.budget)?;
                    }
                    Some(old) => old.clone_from(value),
                    None => map.push(key, value.clone()),
                }
            }
            Ok(())
        };
        specs
            .iter()
            .try_for_each(|spec| spec.edit(resource, Blank::Map, session.budget, &mut set))?;
        if replaced {
            links::settle(resource);
        }
    }
    Ok(())
}

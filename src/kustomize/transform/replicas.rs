//! `replicas`.

use serde::Deserialize;

use crate::kustomize::error::invalid;
use crate::kustomize::field_spec::{Blank, FieldSpec, set_scalar};
use crate::kustomize::index::{Field, Indexed, Term};
use crate::kustomize::resource::Resource;
use crate::kustomize::{Budget, Result};
use crate::manifest::yaml::Tag;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replicas {
    name: String,
    count: i64,
}

impl Replicas {
    pub fn apply(
        &self,
        specs: &[FieldSpec],
        resources: &mut Indexed<'_>,
        budget: &Budget,
    ) -> Result<()> {
        let mut found = false;
        let is_named = |resource: &Resource| resource.names().any(|name| name == self.name);
        resources.each([Term::Is(Field::Name, &self.name)], is_named, |resource| {
            for spec in specs {
                if resource
                    .written_ids()
                    .any(|id| id.name == self.name && spec.gvk().selects(id.gvk))
                {
                    found = true;
                    spec.edit(resource, Blank::Scalar, budget, &mut |node| {
                        set_scalar(node, &self.count.to_string(), Tag::Int, budget)
                    })?;
                }
            }
            Ok(())
        })?;
        if found {
            Ok(())
        } else {
            Err(invalid!("no object of a kind with replicas is named {:?}", self.name))
        }
    }
}

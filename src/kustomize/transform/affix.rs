//! `namePrefix` and `nameSuffix`.

use crate::kustomize::Result;
use crate::kustomize::field_spec::{Blank, FieldSpec, set_scalar};
use crate::kustomize::files::Session;
use crate::kustomize::resource::{Gvk, Resource};
use crate::manifest::yaml::Tag;

#[derive(Clone, Copy)]
pub enum Affix {
    Prefix,
    Suffix,
}

/// Kubernetes gives the names of these kinds a meaning.
fn keeps_its_name(gvk: Gvk<'_>) -> bool {
    matches!(
        (gvk.group, gvk.kind),
        (_, "CustomResourceDefinition" | "Namespace") | ("apiregistration.k8s.io", "APIService")
    )
}

impl Affix {
    pub fn apply(
        self,
        text: &str,
        specs: &[FieldSpec],
        resources: &mut [Resource],
        session: &Session<'_>,
    ) -> Result<()> {
        for resource in resources {
            for spec in specs {
                let original = resource.original_gvk();
                if keeps_its_name(original) || !spec.gvk().selects(original) {
                    continue;
                }
                if spec.path == "metadata/name" && !text.is_empty() {
                    resource.remember_id(session)?;
                    session.budget.spend(2 * text.len())?;
                    match self {
                        Self::Prefix => resource.history.prefixes.push(text.into()),
                        Self::Suffix => resource.history.suffixes.push(text.into()),
                    }
                }
                spec.edit(resource, Blank::Scalar, session.budget, &mut |node| {
                    let joined = match self {
                        Self::Prefix => [text, node.text()].concat(),
                        Self::Suffix => [node.text(), text].concat(),
                    };
                    set_scalar(node, &joined, Tag::Implied, session.budget)
                })?;
            }
        }
        Ok(())
    }
}

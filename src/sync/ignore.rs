//! `spec.ignore`: fields that are set when an object is created, and then left to others.

use crate::api::kustomization::IgnoreRule;
use crate::changeset::{Desired, body};
use crate::kustomize::Matcher;
use crate::manifest::Manifest;

#[derive(Default)]
pub struct IgnoredFields(Vec<Rule>);

struct Rule {
    target: Matcher,
    paths: Vec<Vec<String>>,
}

impl IgnoredFields {
    pub fn compile(rules: &[IgnoreRule]) -> Result<Self, String> {
        let compile = |(index, rule): (usize, &IgnoreRule)| {
            let pointer = |path: &String| {
                body::parse_pointer(path).ok_or_else(|| format!("spec.ignore[{index}].paths: {path:?} is not a JSON pointer such as /spec/replicas"))
            };
            let target = rule.target.clone().unwrap_or_default().compile();
            let target = target.map_err(|error| format!("spec.ignore[{index}].target: {error}"))?;
            Ok(Rule {
                target,
                paths: rule.paths.iter().map(pointer).collect::<Result<_, String>>()?,
            })
        };
        rules.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn paths(&self, desired: &Desired) -> Vec<Vec<String>> {
        let Some(Ok(manifest)) = (!self.0.is_empty()).then(|| Manifest::new(desired.value()))
        else {
            return Vec::new();
        };
        self.0
            .iter()
            .filter(|rule| rule.target.matches(&manifest))
            .flat_map(|rule| rule.paths.clone())
            .collect()
    }
}

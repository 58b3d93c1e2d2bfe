//! `spec.ignore` and `spec.driftDetection.ignore`: fields that are set when an object is created, and then left to others.

use crate::api::kustomization::IgnoreRule;
use crate::changeset::{Desired, body};
use crate::kustomize::{Matcher, Selector};
use crate::manifest::Manifest;

#[derive(Default)]
pub struct IgnoredFields(Vec<Rule>);

struct Rule {
    target: Matcher,
    paths: Vec<Vec<String>>,
}

/// As a label or an annotation with the value `disabled`, it exempts an object of a release.
const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";

impl IgnoredFields {
    pub fn compile(rules: &[IgnoreRule]) -> Result<Self, String> {
        Self::read("spec.ignore", rules, body::parse_pointer)
    }

    /// For a HelmRelease, where the empty pointer stands for the whole object.
    pub fn of_drift_detection(rules: &[IgnoreRule]) -> Result<Self, String> {
        let disabled = || Some(format!("{DRIFT_DETECTION}=disabled"));
        let marked = [
            Selector { label_selector: disabled(), ..Selector::default() },
            Selector { annotation_selector: disabled(), ..Selector::default() },
        ];
        let marked = marked.map(|it| IgnoreRule { paths: vec![String::new()], target: Some(it) });
        let parse =
            |path: &str| if path.is_empty() { Some(Vec::new()) } else { body::parse_pointer(path) };
        Self::read("spec.driftDetection.ignore", &[rules, &marked].concat(), parse)
    }

    fn read(
        field: &str,
        rules: &[IgnoreRule],
        parse: fn(&str) -> Option<Vec<String>>,
    ) -> Result<Self, String> {
        let compile = |(index, rule): (usize, &IgnoreRule)| {
            let pointer = |path: &String| {
                parse(path).ok_or_else(|| format!("{field}[{index}].paths: {path:?} is not a JSON pointer such as /spec/replicas"))
            };
            let target = rule.target.clone().unwrap_or_default().compile();
            let target = target.map_err(|error| format!("{field}[{index}].target: {error}"))?;
            Ok(Rule {
                target,
                paths: rule.paths.iter().map(pointer).collect::<Result<_, String>>()?,
            })
        };
        rules.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// Whether the whole object is ignored.
    pub(super) fn covers(&self, desired: &Desired) -> bool {
        self.paths(desired).iter().any(Vec::is_empty)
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

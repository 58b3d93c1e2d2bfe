//! Which events an Alert wants.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};

use super::message::is_unknown_to_flux;
use crate::api::alert::{self, ObjectRef};
use crate::api::{Alert, Object};
use crate::changeset::Owner;
use crate::cluster::events::{Recorded, Severity};
use crate::manifest::NamespacedName;

/// Of one compiled expression.
const MOST_BYTES: usize = 1 << 20;

pub struct Matcher {
    pub alert: Arc<Object<Alert>>,
    pub provider: NamespacedName,
    /// Why some of its sources are left out, a line each.
    denied: Vec<String>,
    /// Each with its namespace.
    sources: Vec<(String, ObjectRef)>,
    is_for_errors: bool,
    included: Vec<Regex>,
    excluded: Vec<Regex>,
}

impl Matcher {
    /// `is_confined` is `--no-cross-namespace-refs`.
    pub fn new(alert: &Arc<Object<Alert>>, is_confined: bool) -> Result<Self, String> {
        let (spec, own) = (alert.spec.as_ref()?, &alert.meta.namespace);
        let (mut sources, mut denied) = (Vec::new(), Vec::new());
        for (index, source) in spec.event_sources.iter().enumerate().filter(|_| !spec.suspend) {
            match source.namespace(own, is_confined) {
                Ok(namespace) => sources.push((namespace.to_owned(), source.clone())),
                Err(why) => denied.push(format!("spec.eventSources[{index}] is left out: {why}")),
            }
        }
        Ok(Self {
            provider: NamespacedName::new(own, &spec.provider_ref.name),
            is_for_errors: spec.event_severity == Some(alert::Severity::Error),
            included: compile("inclusionList", &spec.inclusion_list)?,
            excluded: compile("exclusionList", &spec.exclusion_list)?,
            alert: alert.clone(),
            sources,
            denied,
        })
    }

    /// What keeps it from sending all that it asks for.
    pub fn fault(&self, has_provider: bool) -> Option<String> {
        let missing =
            format!("spec.providerRef: Provider {} does not exist: create it", self.provider);
        let lines =
            Vec::from_iter(self.denied.iter().cloned().chain((!has_provider).then_some(missing)));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub fn matches(&self, Recorded { resource, meta, event, .. }: &Recorded) -> bool {
        let parent = Owner::parent_of(meta).filter(|_| is_unknown_to_flux(&resource.kind));
        let is_source = |(namespace, source): &(String, ObjectRef)| {
            let names = |kind: &str, key: &NamespacedName| {
                source.kind == kind
                    && key.namespace == namespace
                    && (source.name == "*" || source.name == key.name)
            };
            let mut labels = source.match_labels.iter().flatten();
            (names(&resource.kind, &meta.key())
                && labels.all(|(key, value)| meta.label(key) == Some(value)))
                || (source.match_labels.is_none()
                    && parent.as_ref().is_some_and(|it| names(it.kind.name(), &it.key)))
        };
        let is_in = |list: &[Regex]| list.iter().any(|it| it.is_match(&event.message));
        (event.severity == Severity::Warning || !self.is_for_errors)
            && self.sources.iter().any(is_source)
            && (self.included.is_empty() || is_in(&self.included))
            && !is_in(&self.excluded)
    }
}

fn compile(field: &str, all: &[String]) -> Result<Vec<Regex>, String> {
    let one = |(index, text): (usize, &String)| {
        RegexBuilder::new(text).size_limit(MOST_BYTES).build().map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("spec.{field}[{index}] is not a regular expression: {why}; the Alert sends nothing until that is fixed")
        })
    };
    all.iter().enumerate().map(one).collect()
}

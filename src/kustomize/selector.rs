//! Picks objects for a patch or a replacement.

use super::error::invalid;
use super::index::{Field, Term};
use super::pattern::Pattern;
use super::resource::{Gvk, Id, Resource, or_default};
use super::schema::Schema;
use super::{Result, Selector};
use crate::manifest::{LabelSelector, Manifest, split_api_version};

#[derive(Clone, Debug)]
pub struct Matcher {
    group: Option<Pattern>,
    version: Option<Pattern>,
    kind: Option<Pattern>,
    name: Option<Pattern>,
    namespace: Option<Pattern>,
    labels: LabelSelector,
    annotations: LabelSelector,
}

impl Selector {
    pub fn compile(&self) -> Result<Matcher> {
        let pattern = |text: &Option<String>| {
            text.as_deref().filter(|text| !text.is_empty()).map(Pattern::whole).transpose()
        };
        let pairs = |text: &Option<String>| {
            text.as_deref().unwrap_or_default().parse().map_err(|error| invalid!("{error}"))
        };
        Ok(Matcher {
            group: pattern(&self.group)?,
            version: pattern(&self.version)?,
            kind: pattern(&self.kind)?,
            name: pattern(&self.name)?,
            namespace: pattern(&self.namespace)?,
            labels: pairs(&self.label_selector)?,
            annotations: pairs(&self.annotation_selector)?,
        })
    }
}

fn allows(pattern: &Option<Pattern>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.matches(text))
}

impl Matcher {
    pub fn matches(&self, manifest: &Manifest) -> bool {
        let (group, version) = split_api_version(manifest.api_version());
        let gvk = Gvk { group, version, kind: manifest.kind() };
        self.matches_id(Id {
            gvk,
            name: manifest.name(),
            namespace: or_default(manifest.namespace()),
        }) && self.labels.matches(|key| manifest.label(key))
            && self.annotations.matches(|key| manifest.annotation(key))
    }

    /// The name and the namespace may each be the original or the current one.
    pub(super) fn selects(&self, resource: &Resource, schema: &Schema) -> bool {
        let ids = || [resource.original_id(schema), resource.id(schema)];
        self.matches_gvk(resource.gvk())
            && resource
                .names()
                .take(1)
                .chain([resource.name()])
                .any(|name| allows(&self.name, name))
            && ids().iter().any(|id| allows(&self.namespace, id.namespace))
            && self.matches_pairs(resource)
    }

    /// The one that tends to leave the fewest objects comes first.
    pub(super) fn terms(&self) -> impl Iterator<Item = Term<'_>> {
        let pairs = [("labels", &self.labels), ("annotations", &self.annotations)];
        let pairs = pairs.into_iter().flat_map(|(field, selector)| {
            selector.choices().map(move |(key, values)| Term::Pair(field, key, values))
        });
        let [name, namespace, kind] = [
            (Field::Name, &self.name),
            (Field::Namespace, &self.namespace),
            (Field::Kind, &self.kind),
        ]
        .map(|(field, pattern)| Some(Term::Matches(field, pattern.as_ref()?)));
        name.into_iter().chain(pairs).chain(namespace).chain(kind)
    }

    fn matches_gvk(&self, gvk: Gvk<'_>) -> bool {
        allows(&self.kind, gvk.kind)
            && allows(&self.group, gvk.group)
            && allows(&self.version, gvk.version)
    }

    pub(super) fn matches_id(&self, id: Id<'_>) -> bool {
        self.matches_gvk(id.gvk)
            && allows(&self.name, id.name)
            && allows(&self.namespace, id.namespace)
    }

    pub(super) fn matches_pairs(&self, resource: &Resource) -> bool {
        self.labels.matches(|key| resource.meta("labels", key))
            && self.annotations.matches(|key| resource.meta("annotations", key))
    }

    pub(super) fn asks_about_id(&self) -> bool {
        [&self.group, &self.version, &self.kind, &self.name, &self.namespace]
            .iter()
            .any(|part| part.is_some())
    }

    pub(super) fn asks_about_pairs(&self) -> bool {
        !self.labels.is_empty() || !self.annotations.is_empty()
    }
}

//! Makes each field that names an object follow that object to its final name.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;

use crate::kustomize::config::Referrers;
use crate::kustomize::error::invalid;
use crate::kustomize::field_spec::{Blank, FieldSpec, entry, set_scalar};
use crate::kustomize::files::Session;
use crate::kustomize::resource::{Gvk, NO_NAMESPACE, Resource};
use crate::kustomize::schema::Schema;
use crate::kustomize::{Budget, Result};
use crate::manifest::yaml::{Node, Tag};

/// An object without its content, so that it can be consulted while objects are edited.
struct Card {
    identity: Resource,
    /// The namespaces that count, at first and now.
    original_namespace: CompactString,
    namespace: CompactString,
}

struct Index<'a> {
    /// The objects that once had each name.
    by_former_name: HashMap<&'a str, Vec<&'a Card>>,
    /// Where objects were at first, and where they are.
    moves: HashSet<(&'a str, &'a str)>,
    original_namespaces: HashSet<&'a str>,
}

/// One object's search for the objects that it names.
struct Search<'a> {
    index: &'a Index<'a>,
    from: &'a Card,
    /// A RoleBinding can name accounts beyond its own namespace.
    subject_namespaces: Vec<String>,
    role: Option<(String, String)>,
}

pub fn follow(
    resources: &mut [Resource],
    references: &[Referrers],
    session: &Session<'_>,
) -> Result<()> {
    let (schema, budget) = (&session.schema.borrow(), session.budget);
    if resources.iter().all(|resource| resource.former_ids().next().is_none()) {
        return Ok(());
    }
    let cards: Vec<_> = resources.iter().map(|resource| Card::new(resource, schema)).collect();
    let index = Index::new(&cards);
    let mut fields_of: HashMap<Gvk<'_>, Vec<(Gvk<'_>, &FieldSpec)>> = HashMap::new();
    for (resource, card) in resources.iter_mut().zip(&cards) {
        let fields = fields_of.entry(card.identity.original_gvk()).or_insert_with_key(|gvk| {
            let all =
                references.iter().flat_map(|to| to.field_specs.iter().map(|spec| (to.gvk(), spec)));
            all.filter(|(_, spec)| spec.gvk().selects(*gvk)).collect()
        });
        let search = Search::new(&index, card, &resource.node);
        for (target, spec) in fields.iter() {
            let role = search.role.as_ref().filter(|_| spec.path.ends_with("roleRef/name"));
            let wanted =
                [*target, role.map_or(*target, |(group, kind)| Gvk { group, version: "", kind })];
            spec.edit_any(resource, Blank::Never, budget, &mut |field| match field {
                Node::List(list) => {
                    list.items.iter_mut().try_for_each(|item| search.update(item, wanted, budget))
                }
                _ => search.update(field, wanted, budget),
            })?;
        }
    }
    Ok(())
}

impl Card {
    fn new(resource: &Resource, schema: &Schema) -> Self {
        let [original_namespace, namespace] =
            [resource.original_id(schema), resource.id(schema)].map(|id| id.namespace.into());
        Self { identity: resource.identity(), original_namespace, namespace }
    }

    /// Whether the two went through the same last prefixes and suffixes.
    fn shares_affixes(&self, other: &Self, none_matches_any: bool) -> bool {
        let same_end = |a: &[CompactString], b: &[CompactString]| match a.is_empty() != b.is_empty()
        {
            true => none_matches_any,
            false => a.ends_with(b) || b.ends_with(a),
        };
        let (own, other) = (&self.identity.history, &other.identity.history);
        same_end(&own.prefixes, &other.prefixes) && same_end(&own.suffixes, &other.suffixes)
    }
}

impl<'a> Index<'a> {
    fn new(cards: &'a [Card]) -> Self {
        let mut by_former_name: HashMap<_, Vec<&Card>> = HashMap::new();
        for card in cards {
            for id in card.identity.former_ids() {
                let named = by_former_name.entry(id.name).or_default();
                if named.last().is_none_or(|last| !std::ptr::eq(*last, card)) {
                    named.push(card);
                }
            }
        }
        let moves: HashSet<_> = cards
            .iter()
            .map(|card| (card.original_namespace.as_str(), card.namespace.as_str()))
            .collect();
        Self {
            by_former_name,
            original_namespaces: moves.iter().map(|(from, _)| *from).collect(),
            moves,
        }
    }
}

impl<'a> Search<'a> {
    fn new(index: &'a Index<'a>, from: &'a Card, object: &Node) -> Self {
        let subjects = object
            .get("subjects")
            .filter(|_| from.identity.kind() == "RoleBinding")
            .map_or(&[][..], Node::items);
        let accounts =
            subjects.iter().filter(|subject| subject.text_of("kind") == "ServiceAccount");
        let subject_namespaces = accounts
            .filter_map(|account| Some(account.get("namespace")?.text().to_owned()))
            .collect();
        let role = object.get("roleRef").and_then(|role| {
            Some((role.get("apiGroup")?.text().to_owned(), role.get("kind")?.text().to_owned()))
        });
        Self { index, from, subject_namespaces, role }
    }

    fn can_reach(&self, card: &Card) -> bool {
        let elsewhere = || {
            card.identity.kind() == "ServiceAccount"
                && self.subject_namespaces.iter().any(|it| it == card.identity.namespace())
        };
        self.from.namespace == NO_NAMESPACE
            || card.namespace == NO_NAMESPACE
            || card.namespace == self.from.namespace
            || elsewhere()
    }

    /// Whether a namespace in a reference is one that objects within reach had at first.
    fn is_original(&self, namespace: &str) -> bool {
        let mut within_reach = self
            .subject_namespaces
            .iter()
            .map(String::as_str)
            .chain([self.from.namespace.as_str()]);
        match self.from.namespace.as_str() {
            NO_NAMESPACE => self.index.original_namespaces.contains(namespace),
            _ => within_reach.any(|now| self.index.moves.contains(&(namespace, now))),
        }
    }

    /// Updates a name, or a mapping with a name and perhaps a namespace.
    fn update(&self, field: &mut Node, wanted: [Gvk<'_>; 2], budget: &Budget) -> Result<()> {
        let Node::Map(map) = field else {
            return match self.find(field.text(), wanted, |_| true, |a, b| a.name() == b.name())? {
                Some(found) if found.name() != field.text() => {
                    set_scalar(field, found.name(), Tag::Implied, budget)
                }
                _ => Ok(()),
            };
        };
        let name = map.get("name").ok_or_else(|| invalid!("the reference has no name"))?.text();
        let namespace = map
            .get("namespace")
            .map(|namespace| (namespace.text(), self.is_original(namespace.text())));
        let is_there = |card: &Card| match namespace {
            None => true,
            Some((namespace, true)) => card.original_namespace == namespace,
            Some((namespace, false)) => card.namespace == namespace,
        };
        let alike =
            |a: &Resource, b: &Resource| a.name() == b.name() && a.namespace() == b.namespace();
        let Some(found) = self.find(name, wanted, is_there, alike)? else { return Ok(()) };
        let mut parts = [("name", found.name()), ("namespace", found.namespace())]
            .into_iter()
            .filter(|(_, value)| !value.is_empty());
        parts.try_for_each(|(key, value)| {
            set_scalar(entry(map, key, Node::null(), budget)?, value, Tag::Implied, budget)
        })
    }

    fn find(
        &self,
        name: &str,
        wanted: [Gvk<'_>; 2],
        is_there: impl Fn(&Card) -> bool,
        alike: impl Fn(&Resource, &Resource) -> bool,
    ) -> Result<Option<&'a Resource>> {
        let is_wanted = |card: &Card| {
            wanted.iter().all(|gvk| card.identity.former_ids().any(|id| gvk.selects(id.gvk)))
        };
        let named = self.index.by_former_name.get(name).into_iter().flatten().copied();
        let mut candidates: Vec<_> = named
            .filter(|card| self.can_reach(card) && is_there(card) && is_wanted(card))
            .collect();
        for none_matches_any in [true, false] {
            if candidates.len() > 1 {
                candidates.retain(|card| card.shares_affixes(self.from, none_matches_any));
            }
        }
        let Some(first) = candidates.first().map(|card| &card.identity) else { return Ok(None) };
        match candidates.iter().find(|other| !alike(first, &other.identity)) {
            Some(other) => Err(invalid!("{name:?} could mean {first} or {}", other.identity)),
            None => Ok(Some(first)),
        }
    }
}

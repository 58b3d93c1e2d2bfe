//! Finds the objects that an entry may be for, so that many entries need not each look at all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Included, Unbounded};

use compact_str::{CompactString, format_compact};

use super::Result;
use super::field_spec::FieldSpec;
use super::pattern::Pattern;
use super::resource::{NO_NAMESPACE, Resource, or_default};

/// With no more candidates than this, another index would cost more than it saves.
const FEW: usize = 4;
/// A longer label or annotation is not indexed.
const LONGEST_VALUE: usize = 256;

type Places = BTreeSet<usize>;

/// The places of the objects that have, or have had, each text.
#[derive(Default)]
pub struct Index(BTreeMap<CompactString, Places>);

impl Index {
    pub fn enter(&mut self, text: &str, at: usize) {
        self.0.entry(text.into()).or_default().insert(at);
    }

    fn starting_at(&self, text: &str) -> impl Iterator<Item = (&CompactString, &Places)> {
        self.0.range::<str, _>((Included(text), Unbounded))
    }

    pub fn matching(&self, pattern: &Pattern) -> Vec<&Places> {
        match pattern {
            Pattern::Simple { text, anchored: true } => self.with_any_for_dots(text),
            _ => {
                let start = pattern.literal_start();
                let alike = self.starting_at(start).take_while(|(text, _)| text.starts_with(start));
                alike.filter(|(text, _)| pattern.matches(text)).map(|(_, places)| places).collect()
            }
        }
    }

    /// Tries at each dot only the characters that some text has there.
    fn with_any_for_dots(&self, pattern: &str) -> Vec<&Places> {
        let (mut found, mut pending) = (Vec::new(), vec![(String::new(), pattern)]);
        while let Some((start, rest)) = pending.pop() {
            let Some((literal, rest)) = rest.split_once('.') else {
                found.extend(self.0.get((start + rest).as_str()));
                continue;
            };
            let (start, mut least) = (start + literal, Some('\0'));
            while let Some(next) = least.and_then(|least| {
                let (text, _) = self.starting_at(&format!("{start}{least}")).next()?;
                text.strip_prefix(&start)?.chars().next()
            }) {
                pending.push((format!("{start}{next}"), rest));
                least = (next..=char::MAX).nth(1);
            }
        }
        found
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Field {
    Name,
    Namespace,
    Kind,
    /// `labels` or `annotations`.
    Pairs(&'static str),
}

impl Field {
    fn enter(self, index: &mut Index, at: usize, resource: &Resource) {
        match self {
            Self::Name => resource.names().for_each(|name| index.enter(name, at)),
            Self::Kind => resource.written_ids().for_each(|id| index.enter(id.gvk.kind, at)),
            Self::Namespace => {
                let written = resource.written_ids().map(|id| id.namespace);
                written.flat_map(|it| [it, or_default(it)]).for_each(|it| index.enter(it, at));
            }
            Self::Pairs(field) => {
                let pairs = resource.node.get("metadata").and_then(|metadata| metadata.get(field));
                for (key, value) in pairs.iter().flat_map(|pairs| pairs.entries()) {
                    if value.text().len() <= LONGEST_VALUE {
                        index.enter(&pair(&key.text, value.text()), at);
                    }
                }
            }
        }
    }
}

fn pair(key: &str, value: &str) -> CompactString {
    format_compact!("{key}={value}")
}

/// Something that holds for every object that an entry is for.
pub enum Term<'a> {
    Is(Field, &'a str),
    Matches(Field, &'a Pattern),
    /// The field, a key, and the values that it may have.
    Pair(&'static str, &'a str, &'a [String]),
}

impl<'a> Term<'a> {
    /// An empty part stands for any.
    pub fn of_id(name: &'a str, namespace: &'a str, kind: &'a str) -> [Self; 3] {
        [
            Self::Is(Field::Name, name),
            Self::Is(Field::Namespace, namespace),
            Self::Is(Field::Kind, kind),
        ]
    }

    /// `None` where the index could miss an object: only the schema knows which have no namespace.
    fn field(&self) -> Option<Field> {
        match self {
            Self::Is(_, "") | Self::Is(Field::Namespace, NO_NAMESPACE) => None,
            Self::Matches(Field::Namespace, pattern) if pattern.matches(NO_NAMESPACE) => None,
            Self::Pair(.., values) if values.iter().any(|it| it.len() > LONGEST_VALUE) => None,
            Self::Is(field, _) | Self::Matches(field, _) => Some(*field),
            Self::Pair(field, ..) => Some(Field::Pairs(field)),
        }
    }

    fn look_up<'i>(&self, index: &'i Index) -> Vec<&'i Places> {
        match self {
            Self::Is(_, text) => Vec::from_iter(index.0.get(*text)),
            Self::Matches(_, pattern) => index.matching(pattern),
            Self::Pair(_, key, values) => {
                values.iter().filter_map(|value| index.0.get(&pair(key, value))).collect()
            }
        }
    }
}

/// The objects of a kustomization while its entries work on them. Each keeps its place, also one
/// that a patch has emptied, until all are asked for.
pub struct Indexed<'a> {
    resources: &'a mut Vec<Resource>,
    /// Each is made when it is first needed.
    indexes: HashMap<Field, Index>,
    /// Of the images at those fields. Any edit drops it, so whoever keeps it true puts it back.
    pub images: Option<(Vec<FieldSpec>, Index)>,
}

impl<'a> Indexed<'a> {
    pub fn new(resources: &'a mut Vec<Resource>) -> Self {
        Self { resources, indexes: HashMap::new(), images: None }
    }

    pub fn all(&mut self) -> &mut Vec<Resource> {
        (self.indexes, self.images) = Default::default();
        self.resources.retain(|resource| !resource.node.is_empty());
        self.resources
    }

    /// The places of the objects that `selects` takes, in order. The terms must hold for each.
    pub fn find<'t>(
        &mut self,
        terms: impl IntoIterator<Item = Term<'t>>,
        selects: impl Fn(&Resource) -> bool,
    ) -> Vec<usize> {
        let mut narrowest = None;
        let mut fewest = self.resources.len();
        for term in terms {
            let Some(field) = term.field().filter(|_| fewest > FEW) else { continue };
            let index = self.indexes.entry(field).or_insert_with(|| {
                let (mut index, all) = (Index::default(), self.resources.iter().enumerate());
                all.for_each(|(at, resource)| field.enter(&mut index, at, resource));
                index
            });
            let count = term.look_up(index).iter().map(|places| places.len()).sum();
            if count < fewest {
                (fewest, narrowest) = (count, Some((field, term)));
            }
        }
        let candidates = match narrowest {
            Some((field, term)) => in_order(term.look_up(&self.indexes[&field])),
            None => (0..self.resources.len()).collect(),
        };
        let is_taken = |at: &usize| !self[*at].node.is_empty() && selects(&self[*at]);
        candidates.into_iter().filter(is_taken).collect()
    }

    pub fn edit(
        &mut self,
        at: usize,
        edit: impl FnOnce(&mut Resource) -> Result<()>,
    ) -> Result<()> {
        let resource = &mut self.resources[at];
        edit(resource)?;
        self.images = None;
        self.indexes.iter_mut().for_each(|(field, index)| field.enter(index, at, resource));
        Ok(())
    }

    /// Edits what [`Indexed::find`] finds.
    pub fn each<'t>(
        &mut self,
        terms: impl IntoIterator<Item = Term<'t>>,
        selects: impl Fn(&Resource) -> bool,
        mut edit: impl FnMut(&mut Resource) -> Result<()>,
    ) -> Result<()> {
        self.find(terms, selects).into_iter().try_for_each(|at| self.edit(at, &mut edit))
    }
}

impl std::ops::Index<usize> for Indexed<'_> {
    type Output = Resource;

    fn index(&self, at: usize) -> &Resource {
        &self.resources[at]
    }
}

pub fn in_order(found: Vec<&Places>) -> Vec<usize> {
    found.into_iter().flatten().copied().collect::<Places>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_a_look_at_every_text_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = |parts: &[&str]| -> String {
            (0..random.usize(..5)).map(|_| parts[random.usize(..parts.len())]).collect()
        };
        let texts: Vec<_> =
            (0..300).map(|_| word(&["a", "b", ".", "é", "\0", "\u{10ffff}", "{"])).collect();
        let mut index = Index::default();
        texts.iter().enumerate().for_each(|(at, text)| index.enter(text, at));
        let parts = ["a", "b", "é", ".", ".", "*", "?", "+", "|", "{0}", "{", "(?i)", "A", "[ab]"];
        for (text, pattern) in
            (0..1000).map(|_| word(&parts)).map(|it| (it.clone(), Pattern::whole(&it)))
        {
            let Ok(pattern) = pattern else { continue };
            let expected = (0..texts.len()).filter(|at| pattern.matches(&texts[*at]));
            assert_eq!(in_order(index.matching(&pattern)), Vec::from_iter(expected), "{text}");
        }
    }
}

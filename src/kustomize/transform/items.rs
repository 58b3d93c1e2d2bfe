//! The items of a list, found by their merge keys without a search through all of them.

use std::collections::HashMap;

use compact_str::CompactString;

use crate::manifest::yaml::Node;

/// Merge keys with their values. An empty value asks only that the key be there.
type Wanted<'a> = [(&'a str, &'a str)];

pub struct Items {
    /// `None` where an item was removed.
    slots: Vec<Option<Node>>,
    first_key: CompactString,
    /// The slots that have or had each value of the first key, in order.
    places: HashMap<CompactString, Vec<usize>>,
}

impl Items {
    pub fn new(keys: &[&str], nodes: impl IntoIterator<Item = Node>) -> Self {
        let first_key = keys.first().copied().unwrap_or_default().into();
        let mut items = Self { slots: Vec::new(), first_key, places: HashMap::new() };
        nodes.into_iter().for_each(|node| items.store(items.slots.len(), node));
        items
    }

    pub fn into_nodes(self) -> impl Iterator<Item = Node> {
        self.slots.into_iter().flatten()
    }

    /// The first that passes `test`, which must ask for what `wanted` gives as the first key.
    pub fn find(&mut self, wanted: &Wanted<'_>, test: impl Fn(&Node) -> bool) -> Option<&mut Node> {
        let first = *self.passing(wanted, test).first()?;
        self.slots[first].as_mut()
    }

    pub fn remove(&mut self, wanted: &Wanted<'_>) {
        for place in self.passing(wanted, |item| has(item, wanted)) {
            self.slots[place] = None;
        }
    }

    /// Puts the item in the place of each that it matches, or else at the end.
    pub fn put(&mut self, item: Node, wanted: &Wanted<'_>) {
        let mut places = self.passing(wanted, |other| has(other, wanted));
        let last = places.pop().unwrap_or(self.slots.len());
        places.into_iter().for_each(|place| self.store(place, item.clone()));
        self.store(last, item);
    }

    fn store(&mut self, place: usize, item: Node) {
        let value = item.get(&self.first_key).map_or("", Node::text);
        let places = self.places.entry(value.into()).or_default();
        if let Err(at) = places.binary_search(&place) {
            places.insert(at, place);
        }
        match self.slots.get_mut(place) {
            Some(slot) => *slot = Some(item),
            None => self.slots.push(Some(item)),
        }
    }

    fn passing(&self, wanted: &Wanted<'_>, test: impl Fn(&Node) -> bool) -> Vec<usize> {
        let passes = |place: &usize| self.slots[*place].as_ref().is_some_and(&test);
        match wanted.first().filter(|(_, value)| !value.is_empty()) {
            Some((_, value)) => {
                self.places.get(*value).into_iter().flatten().copied().filter(passes).collect()
            }
            None => (0..self.slots.len()).filter(passes).collect(),
        }
    }
}

fn has(item: &Node, wanted: &Wanted<'_>) -> bool {
    wanted.iter().all(|(key, value)| {
        item.get(key).is_some_and(|found| value.is_empty() || found.text() == *value)
    })
}

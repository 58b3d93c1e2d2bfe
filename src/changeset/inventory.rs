use std::collections::HashSet;
use std::sync::Arc;

use compact_str::CompactString;

use crate::manifest::ObjectId;

const RBAC: &str = "rbac.authorization.k8s.io";

/// The objects that an owner manages, in order, each with the API version it was applied in.
/// Copies share their entries until one changes, so a run that changes none copies and compares none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory(Arc<Vec<Entry>>);

type Entry = (ObjectId, CompactString);

/// A later entry replaces an earlier one.
impl Extend<Entry> for Inventory {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        let is_known = |(id, version): &Entry| self.version_of(id) == Some(version);
        let mut all = Vec::from_iter(entries.into_iter().skip_while(is_known));
        if !all.is_empty() {
            all.reverse();
            all.extend(self.iter().cloned());
            all.sort_by(|a, b| a.0.cmp(&b.0));
            all.dedup_by(|a, b| a.0 == b.0);
            all.shrink_to_fit();
            self.0 = Arc::new(all);
        }
    }
}

impl FromIterator<Entry> for Inventory {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut inventory = Self::default();
        inventory.extend(entries);
        inventory
    }
}

impl Inventory {
    /// Reads Flux's entries: `namespace_name_group_Kind`, and a version.
    pub fn parse<'a>(
        entries: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, String> {
        let parsed = entries.into_iter().map(|(text, version)| match parse_id(text) {
            Some(id) => Ok((id, version.into())),
            None => Err(format!("the inventory entry {text:?} is not namespace_name_group_Kind")),
        });
        parsed.collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = (String, &str)> {
        self.0.iter().map(|(id, version)| (Self::entry_id(id), version.as_str()))
    }

    pub fn entry_id(id: &ObjectId) -> String {
        let ObjectId { group, kind, namespace, name } = id;
        let name = if group == RBAC { escape_rbac_name(name) } else { name.to_string() };
        format!("{namespace}_{name}_{group}_{kind}")
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter()
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.iter().map(|(id, _)| id)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.version_of(id).is_some()
    }

    fn version_of(&self, id: &ObjectId) -> Option<&CompactString> {
        let index = self.0.binary_search_by(|(listed, _)| listed.cmp(id)).ok()?;
        Some(&self.0[index].1)
    }

    pub fn remove<'a>(&mut self, ids: impl IntoIterator<Item = &'a ObjectId>) {
        let listed: HashSet<_> = ids.into_iter().filter(|id| self.contains(id)).collect();
        if !listed.is_empty() {
            Arc::make_mut(&mut self.0).retain(|(id, _)| !listed.contains(id));
        }
    }

    /// Removes the chosen entries, and gives them.
    pub fn take(&mut self, is_chosen: impl Fn(&ObjectId) -> bool) -> Vec<Entry> {
        let chosen = Vec::from_iter(self.iter().filter(|(id, _)| is_chosen(id)).cloned());
        self.remove(chosen.iter().map(|(id, _)| id));
        chosen
    }
}

/// Flux writes a colon as two underscores. An underscore that would be misread for half of one is
/// percent-encoded: no name can hold a percent sign.
fn escape_rbac_name(name: &str) -> String {
    name.replace("__", "_%5F").replace("%5F_", "%5F%5F").replace("_:", "%5F:").replace(':', "__")
}

fn parse_id(text: &str) -> Option<ObjectId> {
    let (namespace, rest) = text.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    let name =
        if group == RBAC { name.replace("__", ":").replace("%5F", "_") } else { name.into() };
    (!name.is_empty() && !kind.is_empty()).then(|| ObjectId::new(group, kind, namespace, &name))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn ids_are_written_as_flux_writes_them() {
        for (id, text) in [
            (ObjectId::new("", "ConfigMap", "team", "a.b"), "team_a.b__ConfigMap"),
            (
                ObjectId::new(RBAC, "ClusterRole", "", "system:a"),
                "_system__a_rbac.authorization.k8s.io_ClusterRole",
            ),
            (
                ObjectId::new(RBAC, "ClusterRole", "", "a_b:c"),
                "_a_b__c_rbac.authorization.k8s.io_ClusterRole",
            ),
        ] {
            assert_eq!(Inventory::entry_id(&id), text);
            assert_eq!(parse_id(text), Some(id));
        }
    }

    #[test]
    fn it_changes_as_a_map_does_and_no_copy_changes_with_it() {
        let mut random = fastrand::Rng::with_seed(23);
        let (mut inventory, mut map) = (Inventory::default(), BTreeMap::new());
        for _ in 0..2000 {
            let entries = Vec::from_iter((0..random.usize(..4)).map(|_| {
                let id = ObjectId::new("", "Pod", "", &random.u8(..6).to_string());
                (id, CompactString::from(["v1", "v2"][random.usize(..2)]))
            }));
            let (copy, before) = (inventory.clone(), map.clone());
            if random.bool() {
                inventory.extend(entries.clone());
                map.extend(entries);
            } else {
                inventory.remove(entries.iter().map(|(id, _)| id));
                entries.iter().for_each(|(id, _)| drop(map.remove(id)));
            }
            assert_eq!(
                (&*inventory.0, &*copy.0),
                (&Vec::from_iter(map.clone()), &Vec::from_iter(before))
            );
        }
    }

    #[test]
    fn every_rbac_name_is_read_back_as_it_was() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..5000 {
            let name: String =
                (0..random.usize(1..7)).map(|_| random.choice(['a', '_', ':']).unwrap()).collect();
            let id = ObjectId::new(RBAC, "Role", "team", &name);
            assert_eq!(parse_id(&Inventory::entry_id(&id)), Some(id));
        }
    }
}

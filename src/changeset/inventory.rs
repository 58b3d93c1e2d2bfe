use std::collections::BTreeMap;

use compact_str::CompactString;

use crate::manifest::ObjectId;

const RBAC: &str = "rbac.authorization.k8s.io";

/// The objects that a Kustomization manages, each with the API version it was applied in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory(pub BTreeMap<ObjectId, CompactString>);

impl Inventory {
    /// Reads Flux's entries: `namespace_name_group_Kind`, and a version.
    pub fn parse<'a>(
        entries: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, String> {
        let parsed = entries.into_iter().map(|(text, version)| match parse_id(text) {
            Some(id) => Ok((id, version.into())),
            None => Err(format!("the inventory entry {text:?} is not namespace_name_group_Kind")),
        });
        parsed.collect::<Result<_, _>>().map(Self)
    }

    pub fn entries(&self) -> impl Iterator<Item = (String, &str)> {
        self.0.iter().map(|(id, version)| (Self::entry_id(id), version.as_str()))
    }

    pub fn entry_id(id: &ObjectId) -> String {
        let ObjectId { group, kind, namespace, name } = id;
        let name = if group == RBAC { escape_rbac_name(name) } else { name.to_string() };
        format!("{namespace}_{name}_{group}_{kind}")
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.0.contains_key(id)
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

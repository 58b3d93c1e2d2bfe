use std::hash::{DefaultHasher, Hash, Hasher};

use compact_str::CompactString;
use serde_json::Value;

use super::managers::{self, Entry};
use super::markers::is_protective;
use super::{Markers, Owner, OwnerKind};
use crate::manifest::{Meta, NamespacedName};

/// All that a decision needs to know of a live object. It comes from the metadata alone.
#[derive(Clone, Debug, Default)]
pub struct Live {
    pub uid: CompactString,
    pub resource_version: CompactString,
    /// Of the kind for which the object was parsed.
    pub owner: Option<Owner>,
    /// Of the other kind. An object has both where a Kustomization merges into that of a release.
    pub other_owner: Option<Owner>,
    /// The release that Helm's annotations name, which may be long gone.
    pub helm_release: Option<NamespacedName>,
    /// A HelmRelease made it, whose records can be in any namespace.
    pub from_helm_controller: bool,
    /// Helm holds fields that an apply of a HelmRelease should take over first.
    pub has_helm_fields: bool,
    pub markers: Markers,
    pub foreign_markers: Vec<ForeignMarker>,
    pub terminating: bool,
    /// kubectl holds fields that an apply should take over first.
    pub hand_edited: bool,
    /// Each other manager, with a hash of its entry.
    pub editors: Vec<(CompactString, u64)>,
    pub fingerprint: Fingerprint,
}

/// A marker that another manager set.
#[derive(Clone, Debug, PartialEq)]
pub struct ForeignMarker {
    pub path: Vec<String>,
    pub protective: bool,
}

/// Differs when something happened to the object that an apply might undo.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fingerprint {
    /// Whoever changes a field of ours takes it out of our entry, which this covers.
    ownership: u64,
    /// Tells changes apart where no other manager could have left such a trace.
    version: Option<u64>,
}

impl Fingerprint {
    fn of(object: &Value, us: OwnerKind) -> Self {
        let metadata = &object["metadata"];
        let traces = managers::entries(object).filter(|entry| entry.is_of(us) || entry.is_manual());
        let markers = managers::entries(object)
            .filter(|entry| !entry.is_of(us))
            .flat_map(Entry::marker_paths);
        let ownership = hash((
            &metadata["uid"],
            traces.map(|entry| entry.0).collect::<Vec<_>>(),
            markers.collect::<Vec<_>>(),
        ));
        let alone = managers::entries(object).all(|entry| entry.is_of(us));
        let has_status = metadata["managedFields"].as_array().map_or(0, Vec::len)
            > managers::entries(object).count();
        let version = match &metadata["generation"] {
            Value::Null => (!has_status).then_some(&metadata["resourceVersion"]),
            generation => Some(generation),
        };
        Self { ownership, version: version.filter(|_| alone).map(hash) }
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.ownership == other.ownership
            && self.version.zip(other.version).is_none_or(|(a, b)| a == b)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Live {
    /// As a Kustomization sees it, or anyone who asks only for its markers.
    pub fn parse(object: &Value) -> Self {
        Self::parse_for(OwnerKind::Kustomization, object)
    }

    pub fn parse_for(us: OwnerKind, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let named = |map: &Value, namespace: &str, name: &str| {
            Some(NamespacedName::new(map[namespace].as_str()?, map[name].as_str()?))
        };
        let others = || managers::entries(object).filter(|entry| !entry.is_of(us));
        let foreign = others().flat_map(Entry::marker_paths).map(|path| {
            let value = path.iter().fold(object, |value, step| &value[step]).as_str();
            let protective =
                path.last().zip(value).is_some_and(|(key, value)| is_protective(key, value));
            ForeignMarker { path, protective }
        });
        Self {
            uid: metadata["uid"].as_str().unwrap_or_default().into(),
            resource_version: metadata["resourceVersion"].as_str().unwrap_or_default().into(),
            owner: us.in_labels(&metadata["labels"]),
            other_owner: us.other().in_labels(&metadata["labels"]),
            helm_release: named(
                &metadata["annotations"],
                "meta.helm.sh/release-namespace",
                "meta.helm.sh/release-name",
            ),
            from_helm_controller: metadata["labels"][OwnerKind::HelmRelease.label_keys()[1]]
                .is_string(),
            has_helm_fields: others()
                .any(|entry| entry.is_helm() && !entry.split(&[managers::replicas()]).0.is_empty()),
            markers: Markers::parse(metadata),
            foreign_markers: foreign.collect(),
            terminating: !metadata["deletionTimestamp"].is_null(),
            hand_edited: others().any(|entry| entry.is_manual() && !entry.split(&[]).0.is_empty()),
            editors: others().map(|entry| (entry.manager().into(), hash(entry.0))).collect(),
            fingerprint: Fingerprint::of(object, us),
        }
    }

    pub fn is_owned_by(&self, owner: &Owner) -> bool {
        self.owner.as_ref() == Some(owner)
    }

    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.owner.iter().chain(&self.other_owner)
    }

    /// Whether the two would be decided alike.
    pub fn is_like(&self, other: &Self) -> bool {
        self.fingerprint.matches(&other.fingerprint)
            && (&self.owner, &self.other_owner, &self.markers, self.terminating)
                == (&other.owner, &other.other_owner, &other.markers, other.terminating)
    }
}

/// As much as a permit needs.
impl From<&Meta> for Live {
    fn from(meta: &Meta) -> Self {
        Self {
            uid: meta.uid.as_str().into(),
            resource_version: meta.resource_version.clone(),
            owner: Owner::parent_of(meta),
            markers: Markers::of(meta),
            terminating: meta.is_terminating(),
            ..Self::default()
        }
    }
}

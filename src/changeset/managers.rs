//! Field managers: whose fields holdfast takes over, and which of them it leaves where they are.

use serde_json::{Value, json};

use super::OwnerKind;
use super::fields::{self, FieldSet};
use super::markers::{PAUSED, is_preserved};

/// That of a Kustomization.
pub const MANAGER: &str = OwnerKind::Kustomization.manager();

const MARKER_MAPS: [&[&str]; 3] = [
    &["metadata", "labels"],
    &["metadata", "annotations"],
    &["spec", "template", "metadata", "annotations"],
];

/// One entry of `managedFields`.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a Value);

/// The entries of an object, except those of its status.
pub fn entries(object: &Value) -> impl Iterator<Item = Entry<'_>> {
    all_entries(object).filter(|entry| entry.0["subresource"] != "status")
}

fn all_entries(object: &Value) -> impl Iterator<Item = Entry<'_>> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten().map(Entry)
}

impl<'a> Entry<'a> {
    pub fn manager(self) -> &'a str {
        self.0["manager"].as_str().unwrap_or_default()
    }

    /// Whether it holds what an owner of that kind has applied.
    pub fn is_of(self, kind: OwnerKind) -> bool {
        self.manager() == kind.manager() && self.0["operation"] == "Apply" && !self.is_subresource()
    }

    pub fn is_of_an_owner(self) -> bool {
        OwnerKind::ALL.into_iter().any(|kind| self.is_of(kind))
    }

    fn is_subresource(self) -> bool {
        self.0["subresource"].as_str().is_some_and(|name| !name.is_empty())
    }

    /// An edit by hand, which an apply undoes.
    pub fn is_manual(self) -> bool {
        (self.manager().starts_with("kubectl") || self.manager() == MANAGER)
            && !self.is_of_an_owner()
            && !self.is_subresource()
    }

    /// The server's name for whatever an object had when nobody was known to have set it, as after
    /// a restore from a backup.
    pub fn is_anonymous(self) -> bool {
        self.manager() == "before-first-apply"
    }

    pub fn is_helm(self) -> bool {
        matches!(self.manager(), "helm" | "helm-controller" | "chart-operator")
            && !self.is_subresource()
    }

    /// Whether this manager set the pause annotation, or `spec.suspend`.
    pub fn holds_pause(self) -> bool {
        self.holds(PAUSED) || self.holds("suspend")
    }

    pub fn holds(self, marker: &str) -> bool {
        self.marker_paths().iter().any(|path| path.last().is_some_and(|name| name == marker))
    }

    pub(super) fn fields(self) -> Option<&'a FieldSet> {
        self.0["fieldsV1"].as_object()
    }

    /// The paths of the markers in this entry that must outlive our applies.
    pub(super) fn marker_paths(self) -> Vec<Vec<String>> {
        let Some(set) = self.fields() else { return Vec::new() };
        let is_flux_kind = self.0["apiVersion"]
            .as_str()
            .is_some_and(|version| version.contains(".toolkit.fluxcd.io/"));
        let suspend =
            fields::names_at(set, &["spec"]).filter(|name| is_flux_kind && *name == "suspend");
        let markers = MARKER_MAPS.iter().flat_map(|map| {
            fields::names_at(set, map)
                .filter(|key| is_preserved(key))
                .map(move |key| path(map, key))
        });
        markers.chain(suspend.map(|name| path(&["spec"], name))).collect()
    }

    /// The fields to take over, and those that stay. A finalizer guards its object, so it stays.
    pub(super) fn split(self, also_left: &[Vec<String>]) -> (FieldSet, FieldSet) {
        let (mut taken, mut left) = (self.fields().cloned().unwrap_or_default(), FieldSet::new());
        for path in
            self.marker_paths().iter().chain([&path(&["metadata"], "finalizers")]).chain(also_left)
        {
            fields::union(&mut left, fields::take(&mut taken, path));
        }
        (taken, left)
    }
}

pub fn replicas() -> Vec<String> {
    path(&["spec"], "replicas")
}

pub fn path(parents: &[&str], name: &str) -> Vec<String> {
    parents.iter().chain([&name]).map(|step| step.to_string()).collect()
}

/// The JSON patch that makes the fields of the chosen entries ours, so that our next apply removes
/// those that Git lacks. Markers and the paths of `also_left` stay. `None` if nothing would move.
pub fn absorb(
    object: &Value,
    us: OwnerKind,
    chosen: impl Fn(Entry) -> bool,
    also_left: &[Vec<String>],
) -> Option<Value> {
    let mut ours = all_entries(object).find(|entry| entry.is_of(us)).map(|entry| entry.0.clone());
    let (mut others, mut moved) = (Vec::new(), false);
    for entry in all_entries(object).filter(|entry| !entry.is_of(us)) {
        let (taken, left) = if chosen(entry) { entry.split(also_left) } else { Default::default() };
        if taken.is_empty() {
            others.push(entry.0.clone());
            continue;
        }
        moved = true;
        let ours = ours.get_or_insert_with(|| {
            with(entry.0, json!({"manager": us.manager(), "operation": "Apply", "fieldsV1": {}}))
        });
        if let Some(Value::Object(set)) = ours.get_mut("fieldsV1") {
            fields::union(set, taken);
        }
        others.extend((!left.is_empty()).then(|| with(entry.0, json!({"fieldsV1": left}))));
    }
    moved.then(|| replacing(object, ours.into_iter().chain(others)))
}

/// The JSON patch that leaves to us alone what we share with the anonymous entry, so that such a
/// field goes when it leaves Git. `None` if there is none.
pub fn stop_sharing(object: &Value, us: OwnerKind) -> Option<Value> {
    all_entries(object).find(|entry| entry.is_anonymous())?;
    let ours = all_entries(object).find(|entry| entry.is_of(us))?.fields()?;
    let rest = |entry: Entry| {
        let Some(mut set) = entry.fields().filter(|_| entry.is_anonymous()).cloned() else {
            return Some(entry.0.clone());
        };
        fields::subtract(&mut set, ours);
        (!set.is_empty()).then(|| with(entry.0, json!({"fieldsV1": set})))
    };
    let entries: Vec<_> = all_entries(object).filter_map(rest).collect();
    (!entries.iter().eq(all_entries(object).map(|it| it.0))).then(|| replacing(object, entries))
}

/// The JSON patch that makes the fields at `paths` ours alone, so that our next apply removes them.
pub fn take_over(object: &Value, us: OwnerKind, paths: &[Vec<String>]) -> Value {
    let mut ours = FieldSet::new();
    let mut others = Vec::new();
    for entry in all_entries(object) {
        let mut set = entry.fields().cloned().unwrap_or_default();
        paths.iter().for_each(|path| drop(fields::take(&mut set, path)));
        match entry.is_of(us) {
            true => ours = set,
            false => others.push(with(entry.0, json!({"fieldsV1": set}))),
        }
    }
    paths.iter().for_each(|path| fields::union(&mut ours, fields::only(path)));
    let ours = json!({
        "manager": us.manager(), "operation": "Apply", "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": ours,
    });
    replacing(object, [ours].into_iter().chain(others))
}

/// The JSON patch that brings every entry to the version in which `object` was read.
pub fn in_its_version(object: &Value) -> Option<Value> {
    let version = json!({"apiVersion": object["apiVersion"]});
    all_entries(object).find(|entry| entry.0["apiVersion"] != object["apiVersion"])?;
    Some(replacing(object, all_entries(object).map(|entry| with(entry.0, version.clone()))))
}

fn replacing(object: &Value, entries: impl IntoIterator<Item = Value>) -> Value {
    json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": object["metadata"]["resourceVersion"]},
        {"op": "add", "path": "/metadata/managedFields", "value": Value::from_iter(entries)},
    ])
}

/// `object` without the fields that only the chosen entries hold: what [`absorb`] and an apply leave.
pub fn without_absorbed(
    object: &Value,
    chosen: impl Fn(Entry) -> bool,
    also_left: &[Vec<String>],
) -> Value {
    let (mut absorbed, mut others) = (FieldSet::new(), FieldSet::new());
    for entry in all_entries(object) {
        let whole = || (FieldSet::new(), entry.fields().cloned().unwrap_or_default());
        let (taken, left) = if chosen(entry) { entry.split(also_left) } else { whole() };
        fields::union(&mut absorbed, taken);
        fields::union(&mut others, left);
    }
    let mut rest = object.clone();
    fields::strip(&mut rest, &absorbed, &others);
    rest
}

/// A copy of `entry` with some of its top-level fields replaced.
fn with(entry: &Value, replaced: Value) -> Value {
    let fields = [entry, &replaced].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    fn absorbed(entries: Value) -> Option<Value> {
        let patch = absorb(
            &json!({"metadata": {"managedFields": entries}}),
            OwnerKind::Kustomization,
            |entry| entry.is_manual(),
            &[],
        )?;
        Some(patch[1]["value"].clone())
    }

    #[test]
    fn kubectl_edits_become_ours_and_its_markers_stay() {
        let paused =
            json!({"f:metadata": {"f:annotations": {".": {}, "f:example.com/paused": {}}}});
        let mut edits = paused.clone();
        edits["f:data"] = json!({"f:extra": {}});
        let operator = entry("operator", "Update", json!({"f:data": {"f:theirs": {}}}));
        let after = absorbed(json!([
            entry(MANAGER, "Apply", json!({"f:data": {"f:ours": {}}})),
            entry("kubectl-edit", "Update", edits),
            operator,
        ]));
        let expected = json!([
            entry(MANAGER, "Apply", json!({"f:data": {"f:ours": {}, "f:extra": {}}})),
            entry("kubectl-edit", "Update", paused),
            operator,
        ]);
        assert_eq!(after.as_ref(), Some(&expected));
        assert_eq!(absorbed(expected), None);
    }

    #[test]
    fn an_object_that_we_never_applied_gets_our_entry() {
        let data = json!({"f:data": {"f:key": {}}});
        let after = absorbed(json!([entry("kubectl-create", "Update", data.clone())]));
        assert_eq!(after, Some(json!([entry(MANAGER, "Apply", data)])));
    }
}

//! Between the text in a release's record and its objects.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::record::{Hook, Record};
use crate::changeset::hooks::{self, is_helm_hook};
use crate::changeset::{Build, OwnerKind, body};
use crate::kustomize::{self, Budget};
use crate::manifest::yaml::{self, Dialect};
use crate::manifest::{Digest, Manifest, ObjectId, Redactor, text};

/// Helm begins each object of a manifest with this, and the path of its template.
const SOURCE: &str = "---\n# Source: ";

/// One object of a release.
pub struct Document {
    pub template: String,
    pub manifest: Manifest,
}

/// Hands `take` each object of a manifest, as Helm would send it to a server.
pub fn read(
    manifest: &str,
    budget: &Budget,
    mut take: impl FnMut(Document) -> Result<(), String>,
) -> Result<(), String> {
    let starts = manifest.match_indices(SOURCE).map(|(at, _)| at);
    let starts = starts.filter(|at| manifest[..*at].ends_with('\n'));
    let mut begin = 0;
    for end in starts.chain([manifest.len()]) {
        let part = &manifest[std::mem::replace(&mut begin, end)..end];
        let template = part.strip_prefix(SOURCE).and_then(|it| it.lines().next());
        read_template(template.unwrap_or("the manifest"), part, budget, &mut take)?;
    }
    Ok(())
}

/// The same for the objects and the hooks of a record.
pub fn read_record(
    record: &Record,
    budget: &Budget,
    mut take: impl FnMut(Document) -> Result<(), String>,
) -> Result<(), String> {
    read(&record.manifest, budget, &mut take)?;
    record
        .hooks
        .iter()
        .try_for_each(|hook| read_template(&hook.path, &hook.manifest, budget, &mut take))
}

fn read_template(
    template: &str,
    text: &str,
    budget: &Budget,
    take: &mut impl FnMut(Document) -> Result<(), String>,
) -> Result<(), String> {
    let wrong = |why: &dyn std::fmt::Display| format!("what {template} renders: {why}");
    let nodes =
        yaml::load_within(0, text, Dialect::Config, &mut |bytes| budget.spend(bytes).is_ok());
    let mut values = Vec::new();
    for node in nodes.map_err(|error| wrong(&error))? {
        budget.make_room_for(&node).map_err(|error| wrong(&error))?;
        values.push(node.into_json().map_err(|error| wrong(&error))?);
    }
    values.reverse();
    while let Some(mut value) = values.pop() {
        if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
            && let Some(items) = value.get_mut("items")
        {
            values.extend(items.as_array_mut().into_iter().flatten().rev().map(Value::take));
        } else if !value.is_null() {
            name_hook(&mut value);
            take(Document {
                template: template.into(),
                manifest: Manifest::new(value).map_err(|error| wrong(&error))?,
            })?;
        }
    }
    Ok(())
}

/// A hook with `generateName` gets a name from its content, so that a restart finds it again.
fn name_hook(object: &mut Value) {
    let metadata = &object["metadata"];
    let prefix = text(&metadata["generateName"]);
    if is_helm_hook(metadata) && metadata["name"].is_null() && !prefix.is_empty() {
        let name = kustomize::generated_name(prefix, object);
        body::set(object, &["metadata", "name"], name.into());
    }
}

/// Makes `documents` the manifest and the hooks of `record`.
pub fn write(record: &mut Record, documents: Vec<Document>) {
    (record.manifest, record.hooks) = (String::new(), Vec::new());
    for Document { template, manifest } in documents {
        let (metadata, printed) = (&manifest.value()["metadata"], yaml::print([manifest.value()]));
        if !is_helm_hook(metadata) {
            record.manifest += &format!("{SOURCE}{template}\n{printed}");
            continue;
        }
        let hook = hooks::Hook::parse_as_helm(metadata);
        let rest =
            [("weight", json!(hook.weight)), ("delete_policies", hook.helm_policies().collect())];
        record.hooks.push(Hook {
            name: manifest.name().into(),
            kind: manifest.kind().into(),
            path: template,
            manifest: printed,
            events: hook.events.iter().map(ToString::to_string).collect(),
            rest: rest.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            ..Hook::default()
        });
    }
}

/// The objects of a record, with what Helm adds when it applies them. `name` is the release's.
pub fn build(
    record: &Record,
    name: &str,
    mut secrets: Redactor,
    budget: &Budget,
) -> Result<Build, String> {
    let (mut objects, mut places) =
        (Vec::new(), HashMap::<(ObjectId, Option<Digest>), usize>::new());
    read_record(record, budget, |Document { manifest, .. }| {
        let mut object = in_namespace(manifest, &record.namespace, |_| false);
        if !is_helm_hook(&object["metadata"]) {
            let mut set = |field, key, value: &str| {
                body::set(&mut object, &["metadata", field, key], value.into())
            };
            set("labels", "app.kubernetes.io/managed-by", "Helm");
            set("annotations", "meta.helm.sh/release-name", name);
            set("annotations", "meta.helm.sh/release-namespace", &record.namespace);
        }
        let manifest = Manifest::new(object).map_err(|error| error.to_string())?;
        let packed = Build::pack(manifest, OwnerKind::HelmRelease, &mut secrets);
        budget.spend(packed.bytes()).map_err(|error| error.to_string())?;
        // Of two objects with one name the later counts. Hooks for different events may share one.
        let key = (packed.id.clone(), packed.markers.hook.then_some(packed.digest));
        let at = *places.entry(key).or_insert(objects.len());
        objects.splice(at..(at + 1).min(objects.len()), [packed]);
        Ok(())
    })?;
    Ok(Build::new(objects, secrets).known_as(record.digest()))
}

/// With `namespace`, unless it has one or is known to need none.
pub fn in_namespace(
    manifest: Manifest,
    namespace: &str,
    is_cluster_scoped: impl Fn(&ObjectId) -> bool,
) -> Value {
    let id = manifest.id();
    let needs_one = id.namespace.is_empty()
        && !kustomize::is_cluster_scoped(&manifest)
        && !is_cluster_scoped(&id);
    let mut object = manifest.into_value();
    if needs_one {
        body::set(&mut object, &["metadata", "namespace"], namespace.into());
    }
    object
}

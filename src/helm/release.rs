//! Where Helm's records of a release are, and what a migration needs to know of them.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::record::unpack;
use crate::cluster::{Address, Resource};
use crate::manifest::yaml::{self, Dialect, Node};
use crate::manifest::{Digest, Manifest, NamespacedName, ObjectId};

#[derive(Debug, thiserror::Error)]
#[error("the release Secret {secret} is corrupt: {why}")]
pub struct Corrupt {
    secret: String,
    why: String,
}

/// What the records of a release say about it now.
#[derive(Debug, PartialEq)]
pub struct Release {
    pub revision: u64,
    pub status: String,
    /// Where an object goes that names no namespace.
    pub namespace: String,
    /// What an uninstall or an upgrade may delete, as written.
    pub objects: BTreeSet<ObjectId>,
}

/// The part of a record that says what is installed.
#[derive(Deserialize)]
struct Revision {
    #[serde(default)]
    namespace: String,
    version: u64,
    info: Info,
    #[serde(default)]
    manifest: String,
}

#[derive(Deserialize)]
struct Info {
    status: String,
}

/// Whether `text` may stand in a label selector as a release's name or namespace.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

/// As helm-controller brings a name within Helm's limit.
pub fn shortened_name(name: &str) -> String {
    match name.len() {
        ..=53 => name.into(),
        _ => format!("{name:.40}-{:.12}", Digest::of(name).hex()),
    }
}

/// What the name of each record begins with. The revision's number follows.
pub fn record_prefix(release: &NamespacedName) -> String {
    format!("sh.helm.release.v1.{}.v", release.name)
}

pub fn record_address(release: &NamespacedName, revision: u64) -> Address {
    Resource::SECRET.at(&release.namespace, &format!("{}{revision}", record_prefix(release)))
}

impl Release {
    /// `records` are the Secrets, oldest first. A failed upgrade leaves the objects of the
    /// revisions before it, back to the one that was deployed.
    pub fn decode(records: &[Value]) -> Result<Option<Self>, Corrupt> {
        let (mut release, mut is_whole) = (None, false);
        for secret in records.iter().rev() {
            let corrupt = |why| Corrupt {
                secret: secret["metadata"]["name"].as_str().unwrap_or_default().into(),
                why,
            };
            let Revision { namespace, version, info, manifest } =
                unpack(secret).map_err(corrupt)?;
            let release = release.get_or_insert_with(|| {
                let label = secret["metadata"]["labels"]["status"].as_str();
                let status = label.filter(|label| is_busy(label)).unwrap_or(&info.status).into();
                Self { revision: version, status, namespace, objects: BTreeSet::new() }
            });
            if !is_whole {
                release.objects.extend(objects(&manifest).map_err(corrupt)?);
            }
            is_whole |= info.status != "failed";
        }
        Ok(release)
    }

    /// Whether Helm is at work on it, or died while it was.
    pub fn is_busy(&self) -> bool {
        is_busy(&self.status)
    }
}

fn is_busy(status: &str) -> bool {
    status.starts_with("pending") || status == "uninstalling"
}

/// Helm lets a key appear twice, and charts rely on it.
fn objects(manifest: &str) -> Result<Vec<ObjectId>, String> {
    let in_manifest = |error: &dyn std::error::Error| format!("its manifest: {error}");
    let documents = yaml::load(manifest, Dialect::Patch).map_err(|error| in_manifest(&error))?;
    let values = documents.into_iter().map(Node::into_json);
    let mut pending = values.collect::<Result<Vec<_>, _>>().map_err(|error| in_manifest(&error))?;
    let mut objects = Vec::new();
    while let Some(mut value) = pending.pop() {
        if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
            && let Some(Value::Array(items)) = value.get_mut("items")
        {
            pending.append(items);
        } else if let Ok(object) = Manifest::new(value) {
            // Helm cannot find, and so cannot delete, what has no name.
            objects.push(object.id());
        }
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    fn stored(inner: &[u8]) -> Value {
        json!({"metadata": {"name": "record"}, "data": {"release": BASE64_STANDARD.encode(inner)}})
    }

    fn record(status: &str, manifest: &str) -> Value {
        let release = json!({"version": 1, "info": {"status": status}, "manifest": manifest});
        stored(BASE64_STANDARD.encode(release.to_string()).as_bytes())
    }

    fn config_map(name: &str) -> String {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")
    }

    fn names(records: &[Value]) -> Vec<String> {
        Release::decode(records)
            .unwrap()
            .unwrap()
            .objects
            .into_iter()
            .map(|id| id.name.into())
            .collect()
    }

    #[test]
    fn a_failed_upgrade_has_the_objects_of_the_deployed_revision_too() {
        let history = [("superseded", "a"), ("deployed", "b"), ("failed", "c"), ("failed", "d")];
        let records = history.map(|(status, name)| record(status, &config_map(name)));
        assert_eq!(names(&records), ["b", "c", "d"]);
        assert_eq!(names(&records[..2]), ["b"]);
    }

    #[test]
    fn a_manifest_is_read_as_leniently_as_helm_reads_it() {
        let twice = "{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {x: a, x: b}}}";
        let list = format!("{{apiVersion: v1, kind: List, items: [{}]}}", config_map("b"));
        let manifest = format!("---\n# Source: empty.yaml\n---\n{twice}\n---\n{list}\n");
        assert_eq!(names(&[record("deployed", &manifest)]), ["b", "a"]);
    }

    #[test]
    fn a_corrupt_record_is_named_and_not_quoted() {
        let truncated = BASE64_STANDARD.encode([0x1f, 0x8b, 8]);
        let mistyped = BASE64_STANDARD.encode(r#"{"version": "hunter2"}"#);
        for secret in [
            stored(b"hunter2!"),
            stored(truncated.as_bytes()),
            stored(mistyped.as_bytes()),
            record("deployed", "a: [hunter2"),
            json!({"metadata": {"name": "record"}}),
        ] {
            let error = Release::decode(&[secret]).unwrap_err().to_string();
            assert!(error.contains("record is corrupt") && !error.contains("hunter2"), "{error}");
        }
    }
}

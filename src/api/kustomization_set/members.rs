//! From a set and the clusters of its namespace to the Kustomizations that it should have.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::clusters::Cluster;
use super::{DeletionPolicy, SET_LABEL, Spec, TARGET, Target};
use crate::api::{Kind, Kustomization, KustomizationSet, Object};
use crate::changeset::body;
use crate::kustomize::{Substitution, expand};
use crate::manifest::{Digest, Meta, is_object_name};

/// The digest of the rest of a member's manifest. It shows that a field has left the template.
pub const TEMPLATE_DIGEST: &str = "holdfast.dev/template";
/// A Kustomization's name is the value of a label on its objects.
const LONGEST_NAME: usize = 63;

/// One target on this cluster, or one matched cluster.
#[derive(Clone)]
pub struct Member {
    pub target: String,
    pub is_local: bool,
    pub stage: Option<String>,
    /// The name of its Kustomization.
    pub name: String,
    /// A member that has none keeps the Kustomization that it has.
    pub manifest: Result<Value, String>,
}

/// Ordered by name. A fault that concerns one member alone fails that one.
pub fn members(set: &Meta, spec: &Spec, clusters: &[Cluster]) -> Result<Vec<Member>, String> {
    let (mut members, mut matched) = (BTreeMap::<String, Member>::new(), BTreeSet::new());
    for (index, target) in spec.targets.iter().enumerate() {
        let field = format!("spec.targets[{index}]");
        let mut places = places(target, &field, clusters)?;
        places.retain(|(_, cluster)| cluster.is_none_or(|one| matched.insert(&one.secret)));
        for (place, cluster) in places {
            let name = dns_label(&format!("{}-{place}", set.name));
            let manifest = match members.contains_key(&name) {
                true => Err(format!("{field}: two targets or clusters are named {place:?}")),
                false => fill(spec, &variables(target, place, cluster))
                    .map_err(|why| why + &missing_labels(target, &field, cluster))
                    .and_then(|filled| complete(filled, set, spec, (&name, place), cluster)),
            };
            let member = Member {
                target: place.into(),
                is_local: cluster.is_none(),
                stage: target.stage.clone(),
                name,
                manifest,
            };
            members.insert(member.name.clone(), member);
        }
    }
    Ok(members.into_values().collect())
}

/// The name of each place that a target stands for, and its cluster unless that is this one.
fn places<'a>(
    target: &'a Target,
    field: &str,
    clusters: &'a [Cluster],
) -> Result<Vec<(&'a str, Option<&'a Cluster>)>, String> {
    let Some(selector) = &target.cluster_selector else {
        return match target.name.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => Ok(vec![(name, None)]),
            None => Err(format!("{field}.name is required where there is no clusterSelector")),
        };
    };
    let selector = selector.compile(&format!("{field}.clusterSelector"))?;
    let matching =
        clusters.iter().filter(|one| selector.matches(|key| one.labels.get(key).map(|it| &**it)));
    Ok(matching.map(|one| (one.name.as_str(), Some(one))).collect())
}

/// An empty label counts as missing: it would turn `./${provider}` into the whole repository.
fn label<'a>(cluster: Option<&'a Cluster>, key: &str) -> Option<&'a String> {
    cluster?.labels.get(key).filter(|value| !value.is_empty())
}

fn variables(target: &Target, place: &str, cluster: Option<&Cluster>) -> Substitution {
    let mut variables = BTreeMap::from([("cluster".to_owned(), place.to_owned())]);
    variables.extend(target.variables.clone());
    let from_labels = target.variables_from_labels.iter();
    variables.extend(
        from_labels.filter_map(|(name, key)| Some((name.clone(), label(cluster, key)?.clone()))),
    );
    Substitution { variables, strict: true, ..Substitution::default() }
}

fn missing_labels(target: &Target, field: &str, cluster: Option<&Cluster>) -> String {
    let missing =
        target.variables_from_labels.iter().filter(|(_, key)| label(cluster, key).is_none());
    let explain = |(name, key)| {
        format!("; {field}.variablesFromLabels.{name}: the cluster has no label {key}")
    };
    missing.map(explain).collect()
}

fn fill(spec: &Spec, variables: &Substitution) -> Result<Value, String> {
    let mut template = json!(spec.template);
    let mut pending = vec![("spec.template".to_owned(), &mut template)];
    while let Some((field, value)) = pending.pop() {
        match value {
            Value::String(text) => {
                *text = expand(text, variables).map_err(|why| format!("{field}: {why}"))?;
            }
            Value::Array(items) => pending.extend(
                items.iter_mut().enumerate().map(|(at, item)| (format!("{field}[{at}]"), item)),
            ),
            Value::Object(map) => {
                pending.extend(map.iter_mut().map(|(key, item)| (format!("{field}.{key}"), item)));
            }
            _ => {}
        }
    }
    Ok(template)
}

/// Makes a Kustomization of the filled template.
fn complete(
    mut manifest: Value,
    set: &Meta,
    spec: &Spec,
    (name, place): (&str, &str),
    cluster: Option<&Cluster>,
) -> Result<Value, String> {
    let owner = json!({
        "apiVersion": KustomizationSet::api_version(), "kind": KustomizationSet::KIND,
        "name": set.name, "uid": set.uid, "controller": true,
    });
    // Owning `suspend: false` would undo a suspension by hand.
    let suspend = (manifest["spec"]["suspend"] != false).then(|| &manifest["spec"]["suspend"]);
    let additions = json!({
        "apiVersion": Kustomization::api_version(), "kind": Kustomization::KIND,
        "metadata": {
            "name": name, "namespace": set.namespace, "ownerReferences": [owner],
            "labels": {SET_LABEL: dns_label(&set.name)}, "annotations": {TARGET: place},
        },
        "spec": {"deletionPolicy": deletion_policy(spec), "suspend": suspend},
    });
    json_patch::merge(&mut manifest, &additions);
    if let Some(cluster) = cluster {
        let path = ["spec", "kubeConfig", "secretRef", "name"];
        body::set(&mut manifest, &path, cluster.secret.as_str().into());
    }
    let decoded = Object::<Kustomization>::decode(&manifest).map_err(|why| why.to_string())?;
    decoded.spec.map_err(|why| format!("spec.template.{why}"))?;
    let digest = Digest::of(manifest.to_string()).short();
    body::set(&mut manifest, &["metadata", "annotations", TEMPLATE_DIGEST], digest.into());
    Ok(manifest)
}

/// Each member carries it, so it holds whoever deletes the member: the garbage collector too.
pub fn deletion_policy(spec: &Spec) -> &str {
    let in_template = spec.template.spec.get("deletionPolicy").and_then(Value::as_str);
    match spec.deletion_policy {
        DeletionPolicy::Orphan => "Orphan",
        DeletionPolicy::Delete => in_template.unwrap_or("Delete"),
    }
}

/// Whether applying `manifest` to the Kustomization would change nothing.
pub fn is_current(child: &Object<Kustomization>, manifest: &Value) -> bool {
    let Meta { labels, annotations, .. } = &child.meta;
    covers(&json!(labels), &manifest["metadata"]["labels"])
        && covers(&json!(annotations), &manifest["metadata"]["annotations"])
        && child.spec.as_ref().is_ok_and(|spec| covers(&json!(spec), &manifest["spec"]))
}

fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| covers(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| covers(a, b))
        }
        _ => live == wanted,
    }
}

/// `text` where it can be both a name and a label's value, and else a likeness with its digest.
pub fn dns_label(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if text.len() <= LONGEST_NAME && is_object_name(text) {
        return text.into();
    }
    let digest = Digest::of(text).short();
    let plain =
        text.chars().map(|c| c.to_ascii_lowercase()).map(|c| if is_plain(c) { c } else { '-' });
    let likeness: String = plain.take(LONGEST_NAME - digest.len() - 1).collect();
    format!("{likeness}-{digest}").trim_start_matches('-').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(name: &str, labels: &[(&str, &str)]) -> Cluster {
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        Cluster {
            name: name.into(),
            secret: format!("{name}-kubeconfig"),
            labels: labels.collect(),
        }
    }

    fn expanded(path: &str, targets: Value, clusters: &[Cluster]) -> Result<Vec<Member>, String> {
        let source = json!({"kind": "GitRepository", "name": "git"});
        let template = json!({"path": path, "interval": "5m", "prune": true, "sourceRef": source});
        let spec = json!({"template": {"spec": template}, "targets": targets});
        let set = Meta { name: "apps".into(), namespace: "fleet".into(), ..Meta::default() };
        members(&set, &serde_json::from_value(spec).unwrap(), clusters)
    }

    /// Each member's name, and its path or its fault.
    fn paths(path: &str, targets: Value, clusters: &[Cluster]) -> Vec<String> {
        let line = |Member { name, manifest, .. }| match manifest {
            Ok(manifest) => format!("{name} {}", manifest["spec"]["path"].as_str().unwrap()),
            Err(why) => format!("{name} {why}"),
        };
        expanded(path, targets, clusters).unwrap().into_iter().map(line).collect()
    }

    #[test]
    fn a_cluster_belongs_to_the_first_target_that_matches_it() {
        let targets = json!([
            {"clusterSelector": {"matchLabels": {"env": "prod"}}, "variables": {"tier": "gold"}},
            {"clusterSelector": {}, "variables": {"tier": "tin"}, "variablesFromLabels": {"tier": "t"}},
            {"name": "here", "variables": {"tier": "home"}},
        ]);
        let clusters =
            [cluster("a", &[("env", "prod")]), cluster("b", &[("t", "iron")]), cluster("c", &[])];
        assert_eq!(
            paths("./${tier}/${cluster}", targets, &clusters),
            ["apps-a ./gold/a", "apps-b ./iron/b", "apps-c ./tin/c", "apps-here ./home/here"]
        );
    }

    #[test]
    fn a_missing_or_empty_label_fails_its_cluster_alone() {
        let targets = json!([{"clusterSelector": {}, "variablesFromLabels": {"p": "provider"}}]);
        let clusters = [
            cluster("a", &[("provider", "aws")]),
            cluster("b", &[("provider", "")]),
            cluster("c", &[]),
        ];
        let fault = "spec.template.spec.path: the variable p is not set; \
                     spec.targets[0].variablesFromLabels.p: the cluster has no label provider";
        assert_eq!(
            paths("./${p}", targets, &clusters),
            ["apps-a ./aws".to_owned(), format!("apps-b {fault}"), format!("apps-c {fault}")]
        );
    }

    #[test]
    fn a_target_needs_a_name_of_its_own() {
        assert_eq!(
            paths(".", json!([{"name": "a"}, {"clusterSelector": {}}]), &[cluster("a", &[])]),
            ["apps-a spec.targets[1]: two targets or clusters are named \"a\""]
        );
        assert_eq!(
            expanded(".", json!([{}]), &[]).err().unwrap(),
            "spec.targets[0].name is required where there is no clusterSelector"
        );
    }

    #[test]
    fn a_member_is_current_until_a_field_of_the_template_differs() {
        let manifest =
            expanded("./a", json!([{"name": "a"}]), &[]).unwrap().remove(0).manifest.unwrap();
        for (edit, expected) in [
            (json!({}), true),
            (json!({"spec": {"suspend": true}}), true),
            (json!({"spec": {"path": "./b"}}), false),
            (json!({"metadata": {"annotations": {TEMPLATE_DIGEST: "older"}}}), false),
        ] {
            let mut live = manifest.clone();
            json_patch::merge(&mut live, &edit);
            assert_eq!(is_current(&Object::decode(&live).unwrap(), &manifest), expected, "{edit}");
        }
    }

    #[test]
    fn any_text_gives_a_valid_name_of_its_own() {
        let valid = regex::Regex::new("^[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?$").unwrap();
        let long = "x".repeat(70);
        let texts = ["eu-1", "eu.1", "EU_1", "eu_1", "-", "a..b", "é", &long, &format!("{long}y")];
        let names: BTreeSet<_> = texts.iter().map(|text| dns_label(text)).collect();
        assert_eq!(names.len(), texts.len());
        assert!(
            names.contains("eu-1") && names.iter().all(|name| valid.is_match(name)),
            "{names:?}"
        );
    }
}

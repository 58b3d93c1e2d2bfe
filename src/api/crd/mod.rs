//! Generates `config/crds.yaml` from the types. The binary embeds that file, so this module is
//! compiled for its test alone. To add a kind, add a line to [`all`] and run `make crds`.

mod notifications;
mod sources;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{
    CRD_SIGNATURE, HelmRelease, Kind, Kustomization, KustomizationSet, Plan, SourceKind, SyncPolicy,
};
use crate::manifest::yaml;

fn all() -> Vec<Value> {
    [
        sources::all(),
        vec![kustomization(), helm_release(), kustomization_set(), sync_policy(), plan()],
        notifications::all(),
    ]
    .concat()
}

/// What a CRD says beyond its Rust types.
#[derive(Default)]
struct Details {
    categories: &'static [&'static str],
    /// The title and JSONPath of each column that precedes Age, Ready and Status.
    columns: &'static [(&'static str, &'static str)],
    /// Schema keywords to add, by dotted field path. A path passes through lists.
    keywords: Vec<(&'static str, Value)>,
}

fn one_kubeconfig() -> Value {
    rule(
        "has(self.configMapRef) != has(self.secretRef)",
        "set either configMapRef or secretRef, and not both",
    )
}

fn kustomization() -> Value {
    define::<Kustomization>(Details {
        categories: &["all", "fluxcd", "fluxcd-appliers"],
        keywords: vec![
            ("spec.force", json!({"default": false})),
            ("spec.kubeConfig", one_kubeconfig()),
            ("spec.sourceRef.kind", json!({"enum": SourceKind::OF_MANIFESTS})),
            ("spec.postBuild.substituteFrom.optional", json!({"default": false})),
        ],
        ..Details::default()
    })
}

fn helm_release() -> Value {
    let one_chart =
        rule("has(self.chart) != has(self.chartRef)", "set either chart or chartRef, and not both");
    let strategy = rule(
        "!has(self.retryInterval) || self.name == 'RetryOnFailure'",
        "retryInterval is only for RetryOnFailure",
    );
    let mut keywords = vec![
        ("spec", one_chart),
        ("spec.chart.spec.reconcileStrategy", json!({"default": "ChartVersion"})),
        (
            "spec.chart.spec.sourceRef.kind",
            json!({"enum": ["HelmRepository", "GitRepository", "Bucket"]}),
        ),
        ("spec.chart.spec.verify.provider", json!({"default": "cosign"})),
        ("spec.chart.spec.version", json!({"default": "*"})),
        ("spec.chartRef.kind", json!({"enum": SourceKind::OF_CHARTS})),
        ("spec.install.strategy", strategy.clone()),
        ("spec.kubeConfig", one_kubeconfig()),
        ("spec.uninstall.deletionPropagation", json!({"default": "background"})),
        ("spec.upgrade.strategy", strategy),
        ("spec.values", json!({"x-kubernetes-preserve-unknown-fields": true})),
    ];
    let counts = [
        "spec.install.remediation.retries",
        "spec.maxHistory",
        "spec.upgrade.remediation.retries",
        "status.history.version",
        "status.lastReleaseRevision",
    ];
    keywords.extend(counts.map(|path| (path, json!({"format": null, "minimum": null}))));
    define::<HelmRelease>(Details {
        categories: &["all", "fluxcd", "fluxcd-appliers"],
        keywords,
        ..Details::default()
    })
}

fn kustomization_set() -> Value {
    // Any string may hold a variable, so the template is checked once it is filled.
    let open = json!({"additionalProperties": null, "x-kubernetes-preserve-unknown-fields": true});
    define::<KustomizationSet>(Details {
        keywords: vec![
            ("spec.template.spec", open.clone()),
            ("status.templates.template.spec", open),
        ],
        ..Details::default()
    })
}

fn sync_policy() -> Value {
    // A policy that the server refuses guards nothing. One with a bad duration stops its syncs.
    let durations = [
        "spec.resyncPolicy.backoffDelay",
        "spec.resyncPolicy.resyncDelay",
        "spec.rollback.within",
        "spec.windows.duration",
    ];
    let mut keywords = durations.map(|path| (path, json!({"pattern": null}))).to_vec();
    keywords.push(("spec", json!({"default": {}})));
    define::<SyncPolicy>(Details { keywords, ..Details::default() })
}

fn plan() -> Value {
    let condition = |test: &str, field: &str| format!(".status.conditions[?(@.{test})].{field}");
    let columns = [
        ("Image", ".spec.upgrade.image".into()),
        ("Channel", ".spec.channel".into()),
        ("Version", ".spec.version".into()),
        ("Complete", condition("type=='Complete'", "status")),
        ("Message", condition("type=='Complete'", "message")),
    ];
    let column = |(name, path)| json!({"name": name, "type": "string", "jsonPath": path});
    let by_type = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});
    let text = json!({"type": "string"});
    let optional = json!({"type": "boolean", "default": false});
    // What Kubernetes 1.34 takes for a variable, beyond the types of k8s-openapi.
    let variable = json!({"properties": {
        "resourceFieldRef": {"properties": {"divisor": {"type": null, "x-kubernetes-int-or-string": true}}},
        "fileKeyRef": {
            "type": "object",
            "required": ["key", "path", "volumeName"],
            "properties": {"key": text, "path": text, "volumeName": text, "optional": optional},
        },
    }});
    let atomic = json!({"x-kubernetes-map-type": "atomic"});
    let keywords = vec![
        ("spec.drain.podSelector", atomic.clone()),
        ("spec.nodeSelector", atomic),
        ("spec.prepare.envs.valueFrom", variable.clone()),
        ("spec.upgrade.envs.valueFrom", variable),
        ("status.conditions", by_type),
    ];
    define_with_columns::<Plan>(
        Details { keywords, ..Details::default() },
        columns.map(column).into(),
    )
}

fn rule(rule: &str, message: &str) -> Value {
    rules(&[(rule, message)])
}

fn rules(all: &[(&str, &str)]) -> Value {
    let all: Value =
        all.iter().map(|(rule, message)| json!({"rule": rule, "message": message})).collect();
    json!({"x-kubernetes-validations": all})
}

/// A kind that reports `Ready`, as Flux's do.
fn define<K: Kind>(mut details: Details) -> Value {
    details.keywords.splice(..0, status_keywords());
    let columns = columns(details.columns);
    define_with_columns::<K>(details, columns)
}

fn define_with_columns<K: Kind>(details: Details, columns: Vec<Value>) -> Value {
    let mut schema = json!({
        "type": "object",
        "description": CRD_SIGNATURE,
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": structural_schema::<K::Spec>(),
            "status": structural_schema::<K::Status>(),
        },
    });
    for (path, keywords) in details.keywords {
        json_patch::merge(field(&mut schema, path), &keywords);
    }
    let mut names = json!({
        "kind": K::KIND,
        "listKind": format!("{}List", K::KIND),
        "plural": K::PLURAL,
        "singular": K::KIND.to_lowercase(),
    });
    // The server drops an empty list, and a second manager's apply of one then conflicts.
    for (field, list) in [("shortNames", K::SHORT_NAMES), ("categories", details.categories)] {
        if !list.is_empty() {
            names[field] = json!(list);
        }
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", K::PLURAL, K::GROUP),
            "labels": {"app.kubernetes.io/part-of": "holdfast"},
            "annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"},
        },
        "spec": {
            "group": K::GROUP,
            "scope": "Namespaced",
            "names": names,
            "versions": [{
                "name": K::VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Kubernetes' conventions for conditions, and a status that marks a new object as not yet seen.
fn status_keywords() -> [(&'static str, Value); 4] {
    let reason = "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$";
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let kind = format!(r"^({label}(\.{label})*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$");
    [
        ("status", json!({"default": {"observedGeneration": -1}})),
        ("status.conditions.observedGeneration", json!({"minimum": 0})),
        ("status.conditions.reason", json!({"minLength": 1, "maxLength": 1024, "pattern": reason})),
        ("status.conditions.type", json!({"maxLength": 316, "pattern": kind})),
    ]
}

fn columns(leading: &[(&str, &str)]) -> Vec<Value> {
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let ready = r#".status.conditions[?(@.type=="Ready")]"#;
    let common = [
        column("Age", "date", ".metadata.creationTimestamp"),
        column("Ready", "string", &format!("{ready}.status")),
        column("Status", "string", &format!("{ready}.message")),
    ];
    leading.iter().map(|(name, path)| column(name, "string", path)).chain(common).collect()
}

fn field<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(schema, |parent, name| {
        let parent = if parent["type"] == "array" { &mut parent["items"] } else { parent };
        parent["properties"].get_mut(name).unwrap_or_else(|| panic!("there is no field {path}"))
    })
}

/// The schema of `T` in the subset of OpenAPI that a CRD may use.
fn structural_schema<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::openapi3().with_transform(RecursiveTransform(simplify));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn simplify(schema: &mut Schema) {
    // An absent field stays absent: the server would write a default into every stored object.
    for keyword in ["title", "nullable", "default"] {
        schema.remove(keyword);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(names)) = schema.get_mut("required") {
        names.sort_by_key(Value::to_string);
    }
    // An enum whose variants have comments arrives as one alternative per variant.
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        let names = variants.iter().flat_map(|variant| variant["enum"].as_array().unwrap());
        schema.insert("enum".into(), names.cloned().collect());
        schema.insert("type".into(), "string".into());
    }
}

#[test]
fn shipped_crds_equal_the_types() {
    let generated = format!("# Generated from src/api by `make crds`.\n{}", yaml::print(&all()));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config/crds.yaml");
    if std::env::var_os("UPDATE_CRDS").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    let shipped = std::fs::read_to_string(path).unwrap();
    assert!(shipped == generated, "config/crds.yaml differs from the types: run `make crds`");
}

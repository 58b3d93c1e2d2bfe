//! What a manifest leaves unset is not sent. A null or an empty value would take the field from
//! whoever has filled it in: an autoscaler's replicas, an injected CA, the volume of a claim.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use crate::manifest::ObjectId;

/// By `apiVersion/Type`. `scripts/omitempty.py` makes the table, and explains it.
static TYPES: LazyLock<HashMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let lines = include_str!("omitempty.txt").lines().skip(1).map(|line| line.split(' '));
    lines.filter_map(|mut words| Some((words.next()?, words.map(Field::parse).collect()))).collect()
});

struct Field {
    name: &'static str,
    /// Its empty value means the same as none. That of a pointer, such as `replicas: 0`, does not.
    omits_empty: bool,
    is_map: bool,
    of_type: &'static str,
}

impl Field {
    fn parse(word: &'static str) -> Self {
        let (name, of_type) = word.split_once('=').unwrap_or((word, ""));
        Self {
            name: name.trim_end_matches('?'),
            omits_empty: name.ends_with('?'),
            is_map: of_type.starts_with('*'),
            of_type: of_type.trim_start_matches('*'),
        }
    }
}

/// Tells whether it has taken anything out.
pub fn omit_unset(id: &ObjectId, object: &mut Value) -> bool {
    // A status is its controller's to write. A CRD's is sent, as Flux does.
    let status = object.as_object_mut().filter(|_| !id.is_crd()).and_then(|it| it.remove("status"));
    let kind = format!("{}/{}", object["apiVersion"].as_str().unwrap_or_default(), id.kind);
    // A role with no rules must lose those that it had.
    let is_role = id.group == "rbac.authorization.k8s.io" && id.kind.ends_with("Role");
    status.is_some() | (!is_role && omit_in(&kind, object)) | omit_placeholder_bundles(id, object)
}

fn omit_in(of_type: &str, value: &mut Value) -> bool {
    let Some(fields) = TYPES.get(of_type) else { return false };
    let omit_in_all = |of_type, all: &mut dyn Iterator<Item = &mut Value>| {
        all.filter_map(|one| omit_in(of_type, one).then_some(())).count() > 0
    };
    let object = match value {
        Value::Array(items) => return omit_in_all(of_type, &mut items.iter_mut()),
        Value::Object(object) => object,
        _ => return false,
    };
    let (count, mut has_omitted) = (object.len(), false);
    object.retain(|name, value| {
        let Some(field) = fields.iter().find(|field| field.name == name) else {
            return !value.is_null();
        };
        has_omitted |= match value {
            Value::Object(map) if field.is_map => omit_in_all(field.of_type, &mut map.values_mut()),
            _ => omit_in(field.of_type, value),
        };
        !(value.is_null() || (field.omits_empty && is_empty(value)))
    });
    has_omitted || object.len() < count
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        scalar => *scalar == "" || *scalar == 0 || *scalar == false,
    }
}

/// Charts write a `caBundle` such as `Cg==` where an injector is to put the real one.
fn omit_placeholder_bundles(id: &ObjectId, object: &mut Value) -> bool {
    let holders: Vec<_> = match id.group.as_str() {
        _ if id.is_crd() => {
            Vec::from_iter(object.pointer_mut("/spec/conversion/webhook/clientConfig"))
        }
        "apiregistration.k8s.io" => Vec::from_iter(object.get_mut("spec")),
        "admissionregistration.k8s.io" => {
            let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
            webhooks.into_iter().flatten().filter_map(|it| it.get_mut("clientConfig")).collect()
        }
        _ => Vec::new(),
    };
    let holders = holders.into_iter().filter(|it| !has_certificate(&it["caBundle"]));
    holders.filter_map(|it| it.as_object_mut()?.remove("caBundle")).count() > 0
}

fn has_certificate(bundle: &Value) -> bool {
    let packed: String = bundle.as_str().unwrap_or_default().split_whitespace().collect();
    let pem = BASE64_STANDARD.decode(packed).unwrap_or_default();
    CertificateDer::pem_slice_iter(&pem).any(|certificate| certificate.is_ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::split_api_version;

    #[test]
    fn what_is_unset_is_left_out_and_an_empty_value_with_a_meaning_stays() {
        let pod = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
        let real = BASE64_STANDARD
            .encode("-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n");
        let webhooks = |configs: &[Value]| json!({"webhooks": configs.iter().map(|it| json!({"clientConfig": it})).collect::<Value>()});
        let conversion = |config: Value| json!({"spec": {"conversion": {"webhook": {"clientConfig": config}}}, "status": {}});
        for (kind, written, sent) in [
            (
                "apps/v1/Deployment",
                json!({"spec": {"replicas": null, "paused": false}}),
                Some(json!({"spec": {}})),
            ),
            ("apps/v1/Deployment", json!({"spec": {"replicas": 0}}), None),
            (
                "apps/v1/DaemonSet",
                pod(
                    json!({"nodeSelector": {}, "containers": [{"args": [], "env": [{"name": "A", "value": ""}]}]}),
                ),
                Some(pod(json!({"containers": [{"env": [{"name": "A"}]}]}))),
            ),
            (
                "batch/v1/Job",
                pod(
                    json!({"automountServiceAccountToken": false, "volumes": [{"emptyDir": {}}], "containers": [{"args": [""]}]}),
                ),
                None,
            ),
            (
                "v1/ServiceAccount",
                json!({"imagePullSecrets": [], "secrets": null}),
                Some(json!({})),
            ),
            (
                "v1/PersistentVolumeClaim",
                json!({"spec": {"volumeName": "", "storageClassName": ""}}),
                Some(json!({"spec": {"storageClassName": ""}})),
            ),
            (
                "v1/Service",
                json!({"spec": {"clusterIP": "", "ports": [{"nodePort": 0}]}}),
                Some(json!({"spec": {"ports": [{}]}})),
            ),
            ("v1/ConfigMap", json!({"metadata": {"labels": {"a": ""}}, "data": {"a": ""}}), None),
            (
                "networking.k8s.io/v1/NetworkPolicy",
                json!({"spec": {"podSelector": {}, "ingress": [{}]}}),
                None,
            ),
            ("rbac.authorization.k8s.io/v1/Role", json!({"rules": null}), None),
            (
                "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration",
                webhooks(&[
                    json!({"caBundle": ""}),
                    json!({"caBundle": "Cg=="}),
                    json!({"caBundle": real}),
                ]),
                Some(webhooks(&[json!({}), json!({}), json!({"caBundle": real})])),
            ),
            (
                "apiregistration.k8s.io/v1/APIService",
                json!({"spec": {"caBundle": ""}}),
                Some(json!({"spec": {}})),
            ),
            (
                "apiextensions.k8s.io/v1/CustomResourceDefinition",
                conversion(json!({"caBundle": "Cg=="})),
                Some(conversion(json!({}))),
            ),
            (
                "example.com/v1/Widget",
                json!({"spec": {"a": null, "b": ""}, "status": {}}),
                Some(json!({"spec": {"a": null, "b": ""}})),
            ),
        ] {
            let (api_version, kind) = kind.rsplit_once('/').unwrap();
            let id = ObjectId::new(split_api_version(api_version).0, kind, "", "x");
            let (has_omitted, mut expected) = (sent.is_some(), sent.unwrap_or(written.clone()));
            let mut object = written;
            (object["apiVersion"], expected["apiVersion"]) =
                (api_version.into(), api_version.into());
            assert_eq!((omit_unset(&id, &mut object), object), (has_omitted, expected), "{kind}");
        }
    }

    #[test]
    fn every_type_that_the_table_names_is_in_it() {
        let named: Vec<_> = TYPES.values().flatten().filter(|it| !it.of_type.is_empty()).collect();
        assert!(named.len() > 300 && named.iter().all(|field| TYPES.contains_key(field.of_type)));
    }
}

//! Sources: polling each kind, getting in, trusting what comes, and living beside source-controller.

mod beside_flux;
mod buckets;
mod content;
mod cosign;
mod credentials;
mod generated_moves;
mod generators;
pub mod helm;
mod oci;
mod oci_faults;
mod polling;
pub mod servers;
mod signatures;
mod webhook;

use std::collections::BTreeMap;

use crate::support::{Object, Run, Scenario, Value, json, sha256, text};

const REVISION: &str = "/status/artifact/revision";

/// Applies a [`Scenario::git_repository`].
fn source(t: &Scenario, name: &str, spec: Value) -> Object {
    t.api.apply(&t.git_repository(name, spec))
}

/// Applies a Secret, whose earlier keys go.
fn secret(t: &Scenario, name: &str, values: Value) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let encoded =
        |(key, value): (&String, &Value)| (key.clone(), BASE64_STANDARD.encode(text(value)));
    let data: Value = values.as_object().unwrap().iter().map(encoded).collect();
    t.api.apply(&t.manifest("v1", "Secret", name, json!({"data": data})));
    json!({"name": name})
}

#[track_caller]
fn wait_ready_at(source: &Object, revision: &str) -> Value {
    source.wait_field(REVISION, revision);
    source.wait_ready()
}

fn http() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// A command of the flux CLI that must succeed.
#[track_caller]
fn flux(t: &Scenario, line: &str) -> String {
    t.tool("flux", &line.split(' ').collect::<Vec<_>>()).ok()
}

/// The Kustomization of `./app` of a source of that kind named `repo`.
fn app_of(t: &Scenario, kind: &str) -> Object {
    t.create("app", json!({"sourceRef": {"kind": kind}}))
}

/// A Secret with a login of `me` for a registry.
fn docker_config(t: &Scenario, name: &str, host: &str, password: &str) -> Value {
    let config = json!({"auths": {host: {"username": "me", "password": password}}});
    secret(t, name, json!({".dockerconfigjson": config.to_string()}))
}

/// The files of the artifact that a source serves, once its digest has been checked.
#[track_caller]
fn served_files(source: &Value) -> BTreeMap<String, String> {
    let artifact = &source["status"]["artifact"];
    let bytes = http().get(text(&artifact["url"])).send().unwrap().bytes().unwrap();
    assert_eq!(
        (json!(sha256(&bytes)), json!(bytes.len())),
        (artifact["digest"].clone(), artifact["size"].clone())
    );
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&*bytes));
    let files = archive
        .entries()
        .unwrap()
        .map(Result::unwrap)
        .filter(|it| it.header().entry_type().is_file());
    files
        .map(|it| {
            (
                it.path().unwrap().display().to_string(),
                std::io::read_to_string(it).unwrap_or_default(),
            )
        })
        .collect()
}

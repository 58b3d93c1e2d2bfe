//! Sources: polling Git, getting in, trusting what comes, and living beside source-controller.

mod beside_flux;
mod content;
mod credentials;
mod polling;
pub mod servers;
mod signatures;
mod webhook;

use crate::support::{Object, Scenario, Value, json, text};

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

fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes)))
}

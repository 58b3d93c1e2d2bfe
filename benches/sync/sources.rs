//! What a large index costs, and many sources of one registry.

use std::time::Duration;

use crate::rig::{Rig, timed, until};
use crate::support::http::{Server, respond};
use crate::support::{Registry, Value, condition, json, sha256};

const INDEX_BYTES: usize = 50 << 20;
const VERSIONS_PER_CHART: usize = 200;
const SOURCES: usize = 100;

pub fn run() {
    let described = json!({
        "apiVersion": "v2", "appVersion": "1.2.3", "description": "A chart with a description of the usual length. ".repeat(4),
        "home": "https://charts.example/home", "keywords": ["one", "two", "three"],
        "maintainers": [{"name": "Team", "url": "https://charts.example/team"}],
        "dependencies": [{"name": "common", "repository": "oci://registry.example/charts", "version": "2.x.x"}],
    });
    index("YAML", yaml_index(&described));
    index("YAML with the shortest entries", yaml_index(&json!({})));
    let urls = vec!["a"; INDEX_BYTES / 4 - 100];
    let entries = json!({"chart-0": [{"version": "1.0.0", "urls": urls}]});
    index("JSON with one long list", json!({"apiVersion": "v1", "entries": entries}).to_string());
    many();
}

/// As large as an index may be. Each entry has the fields of `extra` too.
fn yaml_index(extra: &Value) -> String {
    let extra: String = extra
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("    {key}: {value}\n"))
        .collect();
    let mut index = String::from("apiVersion: v1\nentries:\n");
    for number in 0_usize.. {
        let (chart, version) = (number / VERSIONS_PER_CHART, number % VERSIONS_PER_CHART);
        let digest = &sha256(&number.to_be_bytes())["sha256:".len()..];
        let head = if version == 0 { format!("  chart-{chart}:\n") } else { String::new() };
        let entry = format!(
            "{head}  - version: 1.0.{version}\n    created: \"2026-01-01T00:00:00.123456789Z\"\n    digest: {digest}\n    \
             urls:\n    - https://charts.example/chart-{chart}-1.0.{version}.tgz\n{extra}"
        );
        if index.len() + entry.len() > INDEX_BYTES {
            break;
        }
        index += &entry;
    }
    index
}

fn index(sort: &str, text: String) {
    let current = std::sync::Arc::new(parking_lot::Mutex::new(bytes::Bytes::from(text.clone())));
    let served = current.clone();
    let server =
        Server::start(move |_| std::future::ready(Ok(respond(200, served.lock().clone()))));
    let mut rig = Rig::with_apps(0, crate::rig::app_name);
    rig.start();
    let repository = rig.t.source_of("HelmRepository", "large", json!({"url": server.url}));
    let took = timed(|| until(|| condition(&repository.get(), "Ready")["status"] == "True"));
    let first = rig.memory("VmHWM");
    for revision in 1..=3 {
        *current.lock() = text.replacen("chart-0", &format!("other-{revision}"), 1).into();
        repository.reconcile();
    }
    println!(
        "| An index of 50 MiB, {sort} | {took:.1} s; peak {first:.0} MiB, and {:.0} MiB through three new revisions |",
        rig.memory("VmHWM")
    );
}

fn many() {
    let (mut rig, registry) = (Rig::with_apps(1, |_| "apps".into()), Registry::start());
    registry.push("apps:latest", &rig.t.repo.dir);
    rig.start();
    let spec = json!({"url": registry.url("apps"), "interval": "30s"});
    let sources = Vec::from_iter(
        (0..SOURCES).map(|it| rig.t.source_of("OCIRepository", &format!("s{it}"), spec.clone())),
    );
    sources.iter().for_each(|source| drop(source.wait_ready()));
    let downloads =
        registry.front.take_requests().iter().filter(|it| it.contains("/blobs/")).count();
    std::thread::sleep(Duration::from_secs(1));
    let idle = rig.idle();
    println!(
        "| {SOURCES} OCIRepositories of one tag, polled every 30 s | {downloads} download; idle: {} requests to the registry, {idle} |",
        registry.front.take_requests().len()
    );
}

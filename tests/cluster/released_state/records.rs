//! Inventories and records.
//!
//! Git changes before holdfast starts, so what it knows of the earlier commit was stored.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::listed;
use super::restore::{restore, start};
use crate::support::*;

const KUSTOMIZATIONS: [&str; 3] = ["app", "base", "edge"];
const NOTHING: [&str; 0] = [];

/// The kubeconfig of `edge` leads to this cluster, which is its target if it has that `kube-system`.
fn restore_with_kubeconfig(files: &[&str]) -> Scenario {
    let t = restore(files);
    let kubeconfig = std::fs::read_to_string(t.cluster.kubeconfig()).unwrap();
    t.api.apply(&t.secret("edge", json!({"value": kubeconfig})));
    t
}

fn record(t: &Scenario, name: &str) -> Value {
    let secret = t.object("Secret", &format!("holdfast-record-{name}")).get();
    let packed = BASE64_STANDARD.decode(text(&secret["data"]["record.json.gz"])).unwrap();
    serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap()
}

/// The UID and resourceVersion of each managed object and hook.
fn versions(t: &Scenario) -> BTreeMap<String, Value> {
    let mut versions = BTreeMap::new();
    for kind in ["ConfigMap", "Job", "PersistentVolumeClaim", "Role"] {
        for object in t.api.list(kind, &t.ns) {
            let meta = &object["metadata"];
            let version = json!([meta["uid"], meta["resourceVersion"]]);
            versions.insert(format!("{kind}/{}", text(&meta["name"])), version);
        }
    }
    versions.remove("ConfigMap/kube-root-ca.crt");
    versions
}

/// A later holdfast may add keys at any depth.
#[track_caller]
fn assert_includes(found: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_includes(&found[key], value, &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().map_or(0, Vec::len), items.len(), "{path}: {found}");
            for (index, item) in items.iter().enumerate() {
                assert_includes(&found[index], item, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(found, stored, "{path}"),
    }
}

fn pin<const N: usize>(t: &Scenario, names: [&str; N]) -> [Pinned; N] {
    names.map(|name| t.object("ConfigMap", name).pin())
}

#[test]
fn stored_state_opens_whole_and_changes_no_object_and_runs_no_hook() {
    let t = restore_with_kubeconfig(&["kube_system", "records"]);
    let notes = [
        "ConfigMap/shop/drifted drifted",
        "ConfigMap/shop/ignored left-behind",
        "ConfigMap/shop/kept kept",
        "ConfigMap/shop/paused paused",
        "ConfigMap/shop/was-kept kept",
        "PersistentVolumeClaim/shop/data held",
    ];
    assert_eq!(listed(&t, "app"), notes);
    let inventories = || KUSTOMIZATIONS.map(|name| t.object("Kustomization", name).inventory());
    let before = (versions(&t), inventories());
    let records = ["app", "dev", "edge"].map(|name| (name, record(&t, name)));

    let _holdfast = start(&t);
    for name in KUSTOMIZATIONS {
        t.object("Kustomization", name).reconcile();
        assert_eq!(t.report(name)["ready"], true, "{name}");
    }
    t.cli(&["apply", "--name=dev", "--prune"]).arg(t.repo.dir.join("dev")).ok();

    assert_eq!((versions(&t), inventories()), before);
    assert_eq!(listed(&t, "app"), notes);
    for (name, mut stored) in records {
        // The notes are prose, and the server's port is a new one.
        stored = merged(stored, json!({"notes": null, "target": {"server": null}}));
        assert_includes(&record(&t, name), &stored, name);
    }
}

#[test]
fn next_commit_prunes_by_the_stored_inventories_keeps_and_approval() {
    let t = restore_with_kubeconfig(&["kube_system", "records"]);
    let staying =
        pin(&t, ["kept", "paused", "was-kept", "ignored", "drifted", "dev-stays", "edge-stays"]);
    let leaving = pin(&t, ["plain", "dev-leaves", "edge-leaves"]);
    let roles = ["a_b:c", "x__y:z"].map(|name| t.object("Role", name).pin());
    let claim = t.object("PersistentVolumeClaim", "data").pin();
    let approval = record(&t, "app")["approval"].take();
    for folder in ["app", "base", "dev", "edge"] {
        t.repo.remove(&format!("{folder}/leaves.yaml"));
    }
    let revision = t.repo.commit();

    let _holdfast = start(&t);
    for name in KUSTOMIZATIONS {
        t.object("Kustomization", name).wait_applied(&revision);
    }
    t.cli(&["apply", "--name=dev", "--prune"]).arg(t.repo.dir.join("dev")).ok();
    leaving.iter().chain(&roles).for_each(|object| object.wait_gone());
    claim.assert_survives();

    t.object("Kustomization", "app").annotate("holdfast.dev/approve-prune", approval);
    claim.wait_gone();
    staying.iter().for_each(|object| drop(object.assert_survives()));
    assert_eq!(t.object("ConfigMap", "drifted").get()["data"]["value"], "by hand");
}

#[test]
fn deleted_kustomization_runs_its_stored_delete_hook_and_leaves_what_it_remembers() {
    let t = restore_with_kubeconfig(&["kube_system", "records"]);
    let (node, app) = (Node::start(&t), t.object("Kustomization", "app"));
    let [kept, paused, steady] = pin(&t, ["kept", "paused", "steady"]);
    t.repo.remove("app").commit();
    app.delete();

    let _holdfast = start(&t);
    app.wait_gone();
    assert_eq!(node.take_runs(), ["backup"]);
    steady.assert_deleted();
    kept.assert_survives();
    paused.assert_survives();
}

#[test]
fn inventory_of_a_stored_target_prunes_nothing_in_another_cluster() {
    let t = restore_with_kubeconfig(&["records"]);
    let (edge, [namesake]) = (t.object("Kustomization", "edge"), pin(&t, ["edge-leaves"]));
    let revision = t.repo.remove("edge/leaves.yaml").commit();

    let _holdfast = start(&t);
    edge.wait_applied(&revision);
    assert_eq!(edge.inventory(), t.ids(&["edge-stays"]));
    namesake.assert_survives();
}

#[test]
fn stored_install_goes_on_at_its_failed_hook() {
    let t = restore(&["failed_hook"]);
    let (node, db) = (Node::start(&t), t.object("Kustomization", "db"));
    assert_eq!(listed(&t, "db"), ["Job/shop/migrate hook-failed"]);
    let before = t.object("ConfigMap", "db").get();

    db.request_reconcile();
    let _holdfast = start(&t);
    db.wait_ready();
    assert_eq!(node.take_runs(), ["migrate"]);
    assert_eq!(listed(&t, "db"), NOTHING);
    assert_eq!(t.object("ConfigMap", "db").get(), before);
}

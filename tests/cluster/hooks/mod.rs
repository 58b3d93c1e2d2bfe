//! Hooks and waves, with the real Job controller.

mod argo;
mod charts;
mod failures;
mod restarts;
mod takeovers;

use crate::support::*;

const NOTHING: [&str; 0] = [];
const POLICY: &str = "helm.sh/hook-delete-policy";
const WEIGHT: &str = "helm.sh/hook-weight";

#[test]
fn hook_that_is_deleted_as_it_completes_counts_and_a_new_image_alone_is_an_upgrade() {
    let t = Scenario::new();
    let node = Node::start(&t);
    let put = |tag| {
        let hook = t.hook("migrate", tag, "post-install,post-upgrade");
        let hook = merged(hook, json!({"spec": {"ttlSecondsAfterFinished": 0}}));
        t.repo.put("app/all.yaml", [t.config_map("a", "1"), hook]);
    };
    put("1");
    let app = t.sync("app", json!({}));
    t.object("Job", "migrate").wait_gone();
    app.reconcile();
    assert_eq!(node.take_runs(), ["migrate"]);

    put("2");
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), ["migrate"]);
    assert_eq!(app.inventory(), t.ids(&["a"]));
}

#[test]
fn account_that_a_hook_needs_outlasts_it_and_a_new_namespace_comes_first() {
    let t = Scenario::new();
    let home = format!("{}-new", t.ns);
    let hook = |kind: &str, weight: &str| {
        let annotations =
            json!({"helm.sh/hook": "pre-install", WEIGHT: weight, POLICY: "hook-succeeded"});
        let meta = json!({"name": "setup", "namespace": home, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": kind, "metadata": meta})
    };
    let container = json!({"name": "main", "image": "example.com/job:1"});
    let spec =
        json!({"serviceAccountName": "setup", "restartPolicy": "Never", "containers": [container]});
    let pod = merged(hook("Pod", "1"), json!({"spec": spec}));
    t.repo.put(
        "app/all.yaml",
        [namespace(&home), t.config_map("a", "1"), pod, hook("ServiceAccount", "-1")],
    );
    let revision = t.push();
    let app = t.create("app", json!({}));

    let (pod, account) =
        (t.api.object("Pod", &home, "setup"), t.api.object("ServiceAccount", &home, "setup"));
    pod.wait_exists();
    assert!(account.exists() && !t.object("ConfigMap", "a").exists());
    pod.patch_status(json!({"phase": "Succeeded"}));
    app.wait_applied(&revision);
    assert!(!pod.exists() && !account.exists());
}

#[test]
fn fix_replaces_a_hook_that_hangs_without_waiting_for_it() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("broken", Fate::Hang);
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.hook("broken", "1", "pre-install")]);
    t.push();
    let app = t.create("app", json!({"timeout": "30m"}));
    node.wait_runs(&["broken"]);
    t.wait_listed("app", "Job", "broken", "hook-running");
    assert_contains(&app.wait_condition("Ready", "Unknown"), &["pre-install hook", "broken"]);
    assert_contains(&t.cli(&["get"]).ok(), &["Unknown (Progressing)"]);

    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.hook("mended", "1", "pre-install")]);
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), ["mended"]);
    t.object("Job", "broken").wait_gone();
}

#[test]
fn renamed_kustomization_hands_its_objects_over_and_runs_no_hook() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.hook("drop", "1", "pre-delete")]);
    let old = t.sync("app", json!({}));
    let a = t.object("ConfigMap", "a").pin();
    t.sync("renamed", json!({"path": "./app"}));
    old.delete();
    old.wait_gone();
    a.assert_survives();
    assert_eq!(node.take_runs(), NOTHING);
    assert!(!t.object("Job", "drop").exists());
}

#[test]
fn kustomization_that_is_deleted_leaves_no_finalizer_on_its_running_hook() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("slow", Fate::Hang);
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.hook("slow", "1", "post-install")]);
    t.push();
    let app = t.create("app", json!({"deletionPolicy": "Orphan"}));
    let job = t.object("Job", "slow");
    job.wait_field("/metadata/finalizers", json!(["holdfast.dev/hook"]));
    app.delete();
    app.wait_gone();
    assert_eq!(job.get()["metadata"]["finalizers"], Value::Null);
}

//! Drift is noticed by watches. No interval passes in these tests unless one says so.

use std::net::TcpListener;

use crate::support::*;

fn synced_app(t: &Scenario, spec: Value) -> Object {
    t.repo.put("app/app.yaml", t.app("web", "example.com/app:1"));
    t.repo.put("app/map.yaml", [t.config_map("settings", "git")]);
    t.sync("app", spec)
}

#[test]
fn edits_added_fields_and_removed_labels_are_undone_in_place() {
    let t = Scenario::new();
    synced_app(&t, json!({}));
    let (map, deployment) =
        (t.object("ConfigMap", "settings").pin(), t.object("Deployment", "web").pin());
    let owner = "/metadata/labels/kustomize.toolkit.fluxcd.io~1name";
    let unowned = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": null}}});
    for (object, edit, pointer, restored) in [
        (&map, json!({"data": {"value": "by hand"}}), "/data", json!({"value": "git"})),
        (&map, json!({"data": {"value": null}}), "/data", json!({"value": "git"})),
        (&map, json!({"data": {"added": "by hand"}}), "/data", json!({"value": "git"})),
        (&map, unowned.clone(), owner, json!("app")),
        (&deployment, json!({"spec": {"replicas": 2}}), "/spec/replicas", json!(0)),
        (
            &deployment,
            json!({"spec": {"revisionHistoryLimit": 1}}),
            "/spec/revisionHistoryLimit",
            json!(10),
        ),
        (&deployment, unowned, owner, json!("app")),
    ] {
        object.patch(edit);
        object.wait_field(pointer, restored);
        object.assert_survives();
    }
    t.tool("kubectl", &["scale", "deployment/web", "--replicas", "3"]).ok();
    deployment.wait_field("/spec/replicas", 0);
}

#[test]
fn a_deleted_object_comes_back() {
    let t = Scenario::new();
    synced_app(&t, json!({}));
    for kind in ["Service", "Deployment", "networking.k8s.io/v1/Ingress"] {
        let object = t.object(kind, "web");
        object.delete();
        object.wait_exists();
    }
}

#[test]
fn a_job_that_expires_is_not_run_in_a_loop() {
    let t = Scenario::new();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "once", "image": "example.com/once"}]});
    let spec =
        json!({"spec": {"suspend": true, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}}});
    t.repo.put("app/jobs.yaml", [t.manifest("batch/v1", "Job", "once", spec.clone())]);
    let lasting = merged(spec, json!({"spec": {"ttlSecondsAfterFinished": null}}));
    t.repo.put("app/witness.yaml", [t.manifest("batch/v1", "Job", "witness", lasting)]);
    let app = t.sync("app", json!({}));

    t.tool("kubectl", &["delete", "job", "once", "witness"]).ok();
    t.object("Job", "witness").wait_exists();
    app.reconcile();
    assert!(!t.object("Job", "once").exists());
}

#[test]
fn drift_is_undone_while_a_bad_commit_is_refused() {
    let t = Scenario::new();
    let app = synced_app(&t, json!({}));
    t.repo.put("app/new.yaml", [t.config_map("fine", "1"), t.config_map("NOT_A_NAME", "1")]);
    t.push();
    app.wait_failed("ReconciliationFailed");

    let map = t.object("ConfigMap", "settings");
    map.patch(json!({"data": {"value": "by hand"}}));
    map.wait_field("/data/value", "git");
    assert!(!t.object("ConfigMap", "fine").exists());
}

#[test]
fn case_20_a_controller_that_keeps_rewriting_a_field_is_backed_off_from_and_named() {
    let t = Scenario::new();
    let app = synced_app(&t, json!({}));
    let map = t.object("ConfigMap", "settings");
    let rounds = (0..5).map(|_| {
        map.patch_as("meddler", json!({"data": {"value": "theirs"}}));
        map.wait_field("/data/value", "git");
        std::time::Instant::now()
    });
    let corrections: Vec<_> = rounds.collect();
    // A loaded machine only makes this longer.
    assert!(corrections[4] - corrections[0] >= std::time::Duration::from_secs(2));

    app.wait_event("Warning", &["settings", "meddler"]);
    assert_contains(&app.wait_condition("Ready", "True"), &["meddler"]);
    let remark = &t.report("app")["objects"][0];
    assert_eq!(remark["state"], "contested");
    assert_contains(text(&remark["reason"]), &["meddler"]);
}

#[test]
fn where_a_watch_is_refused_drift_is_undone_at_the_interval() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| {
        if call.path == "/api/v1/configmaps" { Verdict::Refuse(403) } else { Verdict::Pass }
    });
    let _holdfast = t.start_behind(&proxy, &[]);
    synced_app(&t, json!({"interval": "1s"}));

    let map = t.object("ConfigMap", "settings");
    map.patch(json!({"data": {"value": "by hand"}}));
    map.wait_field("/data/value", "git");
    map.delete();
    map.wait_exists();
}

#[test]
fn a_silent_cluster_holds_no_worker() {
    let t = Scenario::sharded();
    let _holdfast = t.start(&["--concurrency", "1"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", silent.local_addr().unwrap());
    let kubeconfig = t.cluster.kubeconfig_for("holdfast-system", "holdfast", &server);
    t.api.apply(&t.manifest(
        "v1",
        "Secret",
        "silent",
        json!({"stringData": {"value": kubeconfig}}),
    ));
    t.repo.put("remote/map.yaml", [t.config_map("remote", "1")]);
    t.push();
    let remote = t.create("remote", json!({"kubeConfig": {"secretRef": {"name": "silent"}}}));
    let _unanswered = silent.accept().unwrap();

    synced_app(&t, json!({}));
    assert!(condition(&remote.get(), "Ready").is_null(), "its first request has ended already");
}

#[test]
fn a_controller_that_keeps_removing_a_field_is_backed_off_from_despite_an_old_kubectl_entry() {
    let t = Scenario::new();
    let app = synced_app(&t, json!({}));
    let map = t.object("ConfigMap", "settings");
    map.annotate(KEEP, "keep");
    for _ in 0..12 {
        map.patch_as("meddler", json!({"data": {"value": null}}));
        map.wait_field("/data/value", "git");
    }
    app.wait_event("Warning", &["settings", "growing delays"]);
}

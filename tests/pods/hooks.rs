//! Hook Jobs that really run.

use crate::site::*;
use crate::support::*;

fn hook(t: &Scenario, container: Value) -> Value {
    let sidecar =
        merged(script("sleep infinity"), json!({"name": "proxy", "restartPolicy": "Always"}));
    let pod = json!({"restartPolicy": "Never", "initContainers": [sidecar], "containers": [container], "terminationGracePeriodSeconds": 0});
    let job = t.manifest(
        "batch/v1",
        "Job",
        "migrate",
        json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}),
    );
    annotated(job, "argocd.argoproj.io/hook", "PreSync")
}

#[test]
fn hook_that_cannot_start_then_fails_then_succeeds_says_why_each_time() {
    let t = Site::new();
    let commit = |container| {
        t.repo.put("app/all.yaml", [hook(&t, container), t.config_map("a", "1")]);
        t.push()
    };
    commit(merged(script("true"), json!({"envFrom": [{"configMapRef": {"name": "absent"}}]})));
    let app = t.create("app", json!({"timeout": "1h"}));
    let waiting = ["Job/", "Pod migrate-", "configmap \"absent\" not found"];
    app.wait_event("Warning", &waiting);
    assert_contains(text(&condition(&app.get(), "Ready")["message"]), &waiting);

    commit(script("echo column $(echo exists); exit 4"));
    assert_contains(&app.wait_failed("HookFailed"), &["Pod migrate-", "exited with code 4"]);
    t.cli(&["get", "app"]).wait_printed(&["hook-failed", "column exists"]);
    let viewer = t.viewer(&["pods", "pods/log", "events"]);
    t.cli(&["get", "app", "--kubeconfig", &viewer]).wait_printed(&["column exists"]);
    assert!(!json!([app.get(), app.events()]).to_string().contains("column exists"));
    assert_contains(&t.cli(&["reconcile", "app"]).run().stdout, &["column exists"]);
    assert!(!t.object("ConfigMap", "a").exists());

    let removed = annotated(
        hook(&t, script("exit 5")),
        "argocd.argoproj.io/hook-delete-policy",
        "HookFailed",
    );
    t.repo.put("app/all.yaml", [removed]);
    t.push();
    t.cli(&["get", "app"]).wait_printed(&["exited with code 5", "it is gone"]);

    app.wait_applied(&commit(script("true")));
    assert_eq!(t.object("Job", "migrate").get()["status"]["succeeded"], 1);
    assert!(t.object("ConfigMap", "a").exists());
}

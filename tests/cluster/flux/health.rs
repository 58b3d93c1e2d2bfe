use super::set_ready;
use crate::support::*;

/// Waits until the Kustomization is waiting for something whose description has `part`.
#[track_caller]
fn wait_waiting(app: &Object, part: &str) -> Value {
    app.wait(&format!("be waiting for {part:?}"), |object| {
        let healthy = condition(object, "Healthy");
        healthy["status"] == "Unknown" && text(&healthy["message"]).contains(part)
    })
}

#[test]
fn fix_is_applied_and_drift_is_corrected_during_a_long_wait() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.deployment("web", 1)]);
    let broken = t.push();
    let app = t.create("app", json!({"wait": true, "timeout": "15m"}));
    let waiting = wait_waiting(&app, &format!("Deployment/{}/web: 0 of 1 Pods", t.ns));
    assert_eq!(condition(&waiting, "Ready")["status"], "Unknown");
    assert_eq!(waiting["status"]["lastAttemptedRevision"], broken);
    assert_eq!(waiting["status"]["lastAppliedRevision"], Value::Null);

    let a = t.object("ConfigMap", "a");
    a.patch(json!({"data": {"value": "edited"}}));
    a.wait_field("/data/value", "1");

    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.deployment("web", 0)]);
    let healthy = app.wait_applied(&t.push());
    assert_eq!(condition(&healthy, "Healthy")["status"], "True");
    assert!(condition(&healthy, "Reconciling").is_null());

    app.patch(json!({"spec": {"wait": false}}));
    assert!(condition(&app.wait_ready(), "Healthy").is_null());
}

#[test]
fn wait_fails_at_the_timeout_with_the_object_and_why_and_leaves_out_what_is_paused() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.claim("data", "none")]);
    t.push();
    let app = t.create("app", json!({"wait": true, "timeout": "3s"}));
    let message = app.wait_failed("HealthCheckFailed");
    assert_contains(&message, &["after 3s", "PersistentVolumeClaim/", "/data: it is not bound"]);
    app.wait_condition("Healthy", "False");
    app.wait_event("Warning", &["it is not bound"]);

    t.repo.put("app/a.yaml", [annotated(t.claim("data", "none"), PAUSED, "true")]);
    let history = app.wait_applied(&t.push())["status"]["history"].take();
    assert_eq!(history[1]["lastReconciledStatus"], "HealthCheckFailed");
}

#[test]
fn health_check_follows_an_object_that_someone_else_makes() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let revision = t.push();
    let check = json!({"apiVersion": format!("{}/v1", t.group()), "kind": "Widget", "name": "w"});
    let app = t.create("app", json!({"healthChecks": [check], "timeout": "15m"}));
    wait_waiting(&app, "does not serve the kind");
    let widget = t.widget_object("w");
    wait_waiting(&app, "/w: it does not exist");

    let stalled = json!([{"type": "Stalled", "status": "True", "message": "no disk"}]);
    t.api.apply(&merged(t.widget("v1", "w"), json!({"status": {"conditions": stalled}})));
    assert_contains(&app.wait_failed("HealthCheckFailed"), &["Widget/", "no disk"]);
    set_ready(&widget, "True");
    app.wait_applied(&revision);

    set_ready(&widget, "False");
    let recovering = wait_waiting(&app, "Ready is False: Probed");
    assert_eq!(condition(&recovering, "Ready")["status"], "True");
    app.request_reconcile();
    app.wait_condition("Ready", "Unknown");
}

#[test]
fn expressions_decide_the_health_of_their_kind_and_a_bad_one_applies_nothing() {
    let t = Scenario::new();
    let widget = t.widget_object("w");
    t.repo.put("app/a.yaml", [t.widget("v1", "w")]);
    let revision = t.push();
    let spec = |current: &str| {
        let rule = json!({
            "apiVersion": format!("{}/v1", t.group()), "kind": "Widget",
            "current": current, "failed": "status.size < 0",
        });
        json!({"wait": true, "timeout": "15m", "healthCheckExprs": [rule]})
    };
    let app = t.create("app", spec("status.size =="));
    assert_contains(&app.wait_failed("InvalidCELExpression"), &["healthCheckExprs[0].current"]);
    app.wait_condition("Stalled", "True");
    assert!(!widget.exists());

    t.create("app", spec("status.size == spec.size"));
    wait_waiting(&app, "failed cannot be evaluated");
    widget.patch_as("widget-controller", json!({"status": {"size": -1}}));
    assert_contains(&app.wait_failed("HealthCheckFailed"), &["the expression failed is true"]);
    widget.patch_as("widget-controller", json!({"status": {"size": 1}}));
    app.wait_applied(&revision);
}

#[test]
fn waiting_holds_no_worker_and_a_healthy_kustomization_reads_nothing() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &["--concurrency=1"]);
    t.repo.put("stuck/a.yaml", [t.deployment("stuck", 1)]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.service("s", json!({}))]);
    t.push();
    wait_waiting(&t.create("stuck", json!({"wait": true, "timeout": "15m"})), "0 of 1 Pods");
    let app = t.sync("app", json!({"wait": true}));
    app.reconcile();

    proxy.take_calls();
    app.reconcile();
    let mut calls = proxy.take_calls();
    // The other one goes on looking for the cause, and lists its Pods by a selector.
    let is_about_stuck = |call: &Call| call.path.contains("stuck") || call.query.contains("stuck");
    calls
        .retain(|call| !call.is_watch() && !is_about_stuck(call) && !call.path.contains("/events"));
    let paths: Vec<_> = calls.iter().map(|call| call.path.as_str()).collect();
    assert_eq!(paths, [format!("{}/status", app.path)], "only the request is acknowledged");
}

#[test]
fn kustomization_that_applies_itself_does_not_wait_for_itself() {
    let t = Scenario::new();
    t.repo
        .put("app/a.yaml", [t.kustomization("app", json!({"wait": true})), t.config_map("a", "1")]);
    t.sync("app", json!({"wait": true})).wait_condition("Healthy", "True");
}

//! `force` recreates an object only once its replacement is known to be accepted.

use crate::support::*;

const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";

/// Syncs `before`, then commits `after` in its place.
fn change(t: &Scenario, force: bool, before: Value, after: Value) -> (Object, Pinned, String) {
    t.repo.put("app/object.yaml", [before.clone()]);
    let app = t.sync("app", json!({"force": force}));
    let object = t.api.object_of(&before).pin();
    t.repo.put("app/object.yaml", [after]);
    (app, object, t.push())
}

fn assert_refused(t: &Scenario, force: bool, before: Value, after: Value, message: &[&str]) {
    let (app, object, _) = change(t, force, before, after);
    app.wait_error(message);
    app.reconcile();
    object.assert_survives();
}

fn assert_recreated(t: &Scenario, force: bool, before: Value, after: Value) -> Value {
    let (app, object, revision) = change(t, force, before, after);
    app.wait_applied(&revision);
    object.assert_recreated()
}

#[test]
fn without_force_an_immutable_change_is_an_error() {
    let t = Scenario::new();
    assert_refused(&t, false, t.immutable("a", "1"), t.immutable("a", "2"), &["immutable"]);
}

#[test]
fn force_recreates_what_cannot_be_updated_and_updates_the_rest() {
    let t = Scenario::new();
    let objects = |value: &str| {
        let labels = json!({"app": value});
        let selector = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let pod =
            json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": value}]});
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": value});
        [
            t.config_map("mutable", value),
            t.immutable("immutable", value),
            merged(t.workload("Deployment", "web", json!({})), json!({"spec": selector})),
            merged(t.secret("typed", json!({"key": "text"})), json!({"type": value})),
            t.manifest("batch/v1", "Job", "job", json!({"spec": {"template": {"spec": pod}}})),
            t.manifest(
                "rbac.authorization.k8s.io/v1",
                "RoleBinding",
                "binding",
                json!({"roleRef": role}),
            ),
        ]
    };
    t.repo.put("app/all.yaml", objects("one"));
    let app = t.sync("app", json!({"force": true}));
    let [mutable, others @ ..] = objects("one").map(|manifest| t.api.object_of(&manifest).pin());
    t.repo.put("app/all.yaml", objects("two"));
    app.wait_applied(&t.push());
    assert_eq!(mutable.assert_survives()["data"]["value"], "two");
    for object in others {
        object.assert_recreated();
    }
}

#[test]
fn force_leaves_a_claim_whose_storage_class_changes() {
    let t = Scenario::new();
    let message = ["PersistentVolumeClaim", "data", FORCE];
    assert_refused(&t, true, t.claim("data", "slow"), t.claim("data", "fast"), &message);
}

#[test]
fn force_leaves_a_service_whose_ports_are_emptied() {
    let t = Scenario::new();
    let emptied = t.service("web", json!({"ports": []}));
    assert_refused(&t, true, t.service("web", json!({})), emptied, &["spec.ports", "Required"]);
}

#[test]
fn force_leaves_an_object_whose_replacement_is_invalid_too() {
    let t = Scenario::new();
    let invalid = merged(t.immutable("a", "2"), json!({"data": {"not a key": ""}}));
    assert_refused(&t, true, t.immutable("a", "1"), invalid, &["not a key"]);
}

#[test]
fn force_leaves_an_object_whose_replacement_admission_would_deny() {
    let t = Scenario::new();
    let (path, probe) =
        (format!("/api/v1/namespaces/{}/configmaps?dryRun=All", t.ns), t.config_map("probe", "2"));
    let check =
        json!({"expression": "object.data.?value != optional.of('2')", "message": "vetoed"});
    t.veto("CREATE", "configmaps", check, || {
        t.api.request("POST", &path, Some(("json", &probe))).is_err()
    });
    assert_refused(&t, true, t.immutable("a", "1"), t.immutable("a", "2"), &["ConfigMap"]);
}

#[test]
fn force_leaves_a_service_whose_new_address_is_taken() {
    let t = Scenario::new();
    let taken = t.api.apply(&t.service("other", json!({}))).get()["spec"]["clusterIP"].take();
    let after = t.service("web", json!({"clusterIP": taken}));
    assert_refused(&t, true, t.service("web", json!({})), after, &["web"]);
}

#[test]
fn force_recreates_a_service_that_keeps_its_own_node_port() {
    let t = Scenario::new();
    // Both lie in the bands that the server hands out last.
    let service = |ip| {
        t.service("web", json!({"type": "NodePort", "clusterIP": ip, "ports": [{"port": 80, "nodePort": 30007}]}))
    };
    let after = assert_recreated(&t, true, service("10.96.0.71"), service("10.96.0.72"));
    assert_eq!(after["spec"]["clusterIP"], "10.96.0.72");
}

#[test]
fn force_leaves_a_kept_object() {
    let t = Scenario::new();
    let kept = annotated(t.immutable("a", "1"), KEEP, "keep");
    assert_refused(&t, true, kept, t.immutable("a", "2"), &[FORCE]);
}

#[test]
fn force_leaves_a_crd_that_has_instances() {
    let t = Scenario::new();
    t.api.apply(&t.widget_crd("Namespaced", &["v1"]));
    let widget = t.api.apply(&t.widget("v1", "w")).pin();
    assert_refused(
        &t,
        true,
        t.widget_crd("Namespaced", &["v1"]),
        t.widget_crd("Cluster", &["v1"]),
        &["widgets"],
    );
    widget.assert_survives();
}

#[test]
fn force_disabled_on_the_object_wins_over_the_spec() {
    let t = Scenario::new();
    let object = |value| annotated(t.immutable("a", value), FORCE, "disabled");
    assert_refused(&t, true, object("1"), object("2"), &["immutable"]);
}

#[test]
fn force_enabled_on_the_object_recreates_it_even_when_it_is_kept_or_a_claim() {
    let t = Scenario::new();
    let kept = |value| labelled(annotated(t.immutable("a", value), KEEP, "keep"), FORCE, "Enabled");
    assert_eq!(assert_recreated(&t, false, kept("1"), kept("2"))["data"]["value"], "2");

    let t = Scenario::new();
    let after = annotated(t.claim("data", "fast"), FORCE, "enabled");
    assert_eq!(
        assert_recreated(&t, false, t.claim("data", "slow"), after)["spec"]["storageClassName"],
        "fast"
    );
}

#[test]
fn force_recreates_nothing_while_another_object_of_the_stage_is_refused() {
    let t = Scenario::new();
    t.repo.put("app/all.yaml", [t.immutable("a", "1"), t.service("web", json!({}))]);
    let app = t.sync("app", json!({"force": true}));
    let a = t.object("ConfigMap", "a").pin();
    t.repo.put("app/all.yaml", [t.immutable("a", "2"), t.service("web", json!({"ports": []}))]);
    t.push();
    app.wait_error(&["web"]);
    a.assert_survives();
}

#[test]
fn force_recreates_what_a_policy_calls_immutable_and_not_what_it_merely_forbids() {
    for (message, is_recreated) in [("data.value is immutable", true), ("a freeze is on", false)] {
        let t = Scenario::new();
        t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
        let (app, a) = (t.sync("app", json!({"force": true})), t.object("ConfigMap", "a").pin());
        let check = json!({"expression": "object.data == oldObject.data", "message": message, "reason": "Forbidden"});
        let (probe, patch) = (format!("{}?dryRun=All", a.path), json!({"data": {"value": "2"}}));
        t.veto("UPDATE", "configmaps", check, || {
            t.api.request("PATCH", &probe, Some(("merge-patch+json", &patch))).is_err()
        });
        t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
        let revision = t.push();
        if is_recreated {
            app.wait_applied(&revision);
            assert_eq!(a.assert_recreated()["data"]["value"], "2");
        } else {
            app.wait_error(&[message]);
            a.assert_survives();
        }
    }
}

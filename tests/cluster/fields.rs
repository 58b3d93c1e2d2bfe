//! A field that Git leaves unset stays with whoever set it, and blocks no valid change.

use crate::support::*;

/// Commits `objects` with another label, so that each is applied, and waits for that.
fn commit(t: &Scenario, app: &Object, objects: &[Value], round: &str) {
    t.repo.put("app/all.yaml", objects.iter().map(|it| labelled(it.clone(), "round", round)));
    app.wait_applied(&t.push());
}

#[test]
fn null_and_empty_fields_take_nothing_from_those_who_filled_them_in() {
    let t = Scenario::new();
    t.api.apply(&t.widget_crd("Namespaced", &["v1"]));
    let mut scaled = t.workload("Deployment", "web", json!({}));
    scaled["spec"]["replicas"] = Value::Null;
    let webhook = |bundle: &str| {
        let config = json!({"url": "https://127.0.0.1:1/", "caBundle": bundle});
        json!([{"name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": config}])
    };
    let validating = t.manifest(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        &t.ns,
        json!({"webhooks": webhook("")}),
    );
    let cases = [
        (scaled, "/spec/replicas", json!({"spec": {"replicas": 5}})),
        (
            validating,
            "/webhooks/0/clientConfig/caBundle",
            json!({"webhooks": webhook("aW5qZWN0ZWQ=")}),
        ),
        (
            t.manifest("v1", "ServiceAccount", "app", json!({"imagePullSecrets": []})),
            "/imagePullSecrets",
            json!({"imagePullSecrets": [{"name": "theirs"}]}),
        ),
        (
            merged(t.claim("data", ""), json!({"spec": {"volumeName": ""}})),
            "/spec/volumeName",
            json!({"spec": {"volumeName": "bound"}}),
        ),
        (
            merged(t.widget("v1", "w"), json!({"status": {"phase": "New"}})),
            "/status",
            json!({"status": {"phase": "Running"}}),
        ),
    ];
    let objects = cases.each_ref().map(|(manifest, ..)| manifest.clone());
    t.repo.put("app/all.yaml", objects.clone());
    let app = t.sync("app", json!({}));
    for (manifest, _, filled) in &cases {
        t.api.object_of(manifest).patch_as("another-controller", filled.clone());
    }

    commit(&t, &app, &objects, "2");
    for (manifest, pointer, filled) in &cases {
        assert_eq!(t.api.object_of(manifest).get().pointer(pointer), filled.pointer(pointer));
    }
    assert_eq!(t.api.object_of(&objects[3]).get()["spec"]["storageClassName"], "");
}

#[test]
fn crd_with_a_placeholder_for_its_ca_bundle_becomes_established() {
    let t = Scenario::new();
    let config = json!({"url": "https://127.0.0.1:1/", "caBundle": "Cg=="});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
    let conversion = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let crd = merged(t.widget_crd("Namespaced", &["v1"]), conversion);
    t.repo.put("app/crd.yaml", [crd.clone()]);
    t.sync("app", json!({}));
    t.api.object_of(&crd).wait_condition("Established", "True");
}

#[test]
fn adopted_deployment_keeps_its_replicas_and_loses_a_field_that_leaves_git_later() {
    for is_restored in [true, false] {
        let t = Scenario::new();
        let with_env = |env: Value| t.workload("Deployment", "web", json!({"env": env}));
        let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "1"}));
        let web =
            t.api.apply(&merged(with_env(json!([a, b])), json!({"spec": {"replicas": 4}}))).pin();
        if is_restored {
            assert!(web.patch(json!({"metadata": {"managedFields": [{}]}}))["metadata"]["managedFields"].is_null());
        }
        t.repo.put("app/all.yaml", [with_env(json!([a, b]))]);
        assert!(!t.local("diff", &[]).run().stdout.contains("-  replicas"));
        let app = t.sync("app", json!({}));
        assert_eq!(web.assert_survives()["spec"]["replicas"], 4);

        commit(&t, &app, &[with_env(json!([a]))], "2");
        let spec = web.assert_survives()["spec"].take();
        assert_eq!(
            (&spec["replicas"], &spec["template"]["spec"]["containers"][0]["env"]),
            (&json!(4), &json!([a]))
        );
    }
}

#[test]
fn default_that_the_new_strategy_forbids_goes_and_the_workload_changes_in_place() {
    for (kind, field, strategy) in
        [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")]
    {
        let t = Scenario::new();
        let before = merged(t.workload(kind, "web", json!({})), json!({"spec": {"replicas": 0}}));
        t.repo.put("app/all.yaml", [before.clone()]);
        let (app, web) = (t.sync("app", json!({"force": true})), t.object(kind, "web").pin());

        let after = merged(before, json!({"spec": {field: {"type": strategy}}}));
        t.repo.put("app/all.yaml", [after.clone()]);
        assert_contains(
            &t.local("diff", &[]).run().stdout,
            &[&format!("update {kind}"), "-    rollingUpdate:"],
        );
        commit(&t, &app, &[after, t.config_map("beside", "2")], "2");
        assert_eq!(web.assert_survives()["spec"][field], json!({"type": strategy}));
    }
}

#[test]
fn service_changes_its_type_in_place() {
    let t = Scenario::new();
    t.repo.put("app/all.yaml", [t.service("web", json!({}))]);
    let (app, web) = (t.sync("app", json!({"force": true})), t.object("Service", "web").pin());
    let external = json!({"type": "ExternalName", "externalName": "example.com"});
    let typed = |kind: &str| json!({"type": kind});
    let specs = [
        typed("LoadBalancer"),
        typed("NodePort"),
        typed("ClusterIP"),
        typed("LoadBalancer"),
        external,
        typed("ClusterIP"),
    ];
    for spec in specs {
        commit(&t, &app, &[t.service("web", spec.clone())], "1");
        assert_eq!(web.assert_survives()["spec"]["type"], spec["type"]);
    }
}

#[test]
fn custom_resource_moves_to_a_version_with_another_default_while_an_operator_uses_the_old_one() {
    let t = Scenario::new();
    let crd = |versions: &[&str]| {
        let mut crd = t.widget_crd("Namespaced", versions);
        for version in crd["spec"]["versions"].as_array_mut().unwrap() {
            let colour =
                (version["name"] == "v2").then(|| json!({"type": "string", "default": "red"}));
            let fields = merged(json!({"size": {"type": "integer"}}), json!({"colour": colour}));
            let spec = json!({"type": "object", "properties": fields});
            version["schema"]["openAPIV3Schema"] =
                json!({"type": "object", "properties": {"spec": spec}});
        }
        crd
    };
    t.repo.put("app/crd.yaml", [crd(&["v1"])]);
    t.repo.put("app/all.yaml", [t.widget("v1", "w")]);
    let (app, old) = (t.sync("app", json!({})), t.api.object_of(&t.widget("v1", "w")).pin());
    old.patch_as("operator", json!({"metadata": {"annotations": {"seen": "yes"}}}));

    t.repo.put("app/crd.yaml", [crd(&["v1", "v2"])]);
    for size in 1..4 {
        commit(&t, &app, &[merged(t.widget("v2", "w"), json!({"spec": {"size": size}}))], "2");
        let widget = old.assert_survives();
        assert_eq!(
            (&widget["spec"]["size"], &widget["metadata"]["annotations"]["seen"]),
            (&json!(size), &json!("yes"))
        );
    }
}

#[test]
fn container_of_a_restored_deployment_goes_whole_when_it_leaves_git() {
    let t = Scenario::new();
    let one = merged(t.workload("Deployment", "web", json!({})), json!({"spec": {"replicas": 0}}));
    let (mut two, path) = (one.clone(), "/spec/template/spec/containers");
    let sidecar = json!({"name": "sidecar", "image": "example.com/sidecar:1"});
    two.pointer_mut(path).unwrap().as_array_mut().unwrap().push(sidecar);
    let web = t.api.apply(&two).pin();
    web.patch(json!({"metadata": {"managedFields": [{}]}}));
    t.repo.put("app/all.yaml", [two]);
    let app = t.sync("app", json!({}));
    commit(&t, &app, &[one], "2");
    assert_eq!(web.assert_survives().pointer(path).unwrap().as_array().unwrap().len(), 1);
}

#[test]
fn volume_that_was_an_empty_dir_by_default_changes_its_type_in_place() {
    let t = Scenario::new();
    let with = |volume: Value| {
        let spec = json!({"replicas": 0, "template": {"spec": {"volumes": [volume]}}});
        merged(t.workload("StatefulSet", "web", json!({})), json!({"spec": spec}))
    };
    t.repo.put("app/all.yaml", [with(json!({"name": "v"}))]);
    let (app, web) = (t.sync("app", json!({"force": true})), t.object("StatefulSet", "web").pin());
    commit(&t, &app, &[with(json!({"name": "v", "configMap": {"name": "x"}}))], "2");
    let volume = web.assert_survives()["spec"]["template"]["spec"]["volumes"][0].take();
    assert_eq!((&volume["configMap"]["name"], &volume["emptyDir"]), (&json!("x"), &Value::Null));
}

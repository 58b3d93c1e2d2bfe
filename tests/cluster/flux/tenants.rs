use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzEncoder};

use crate::support::*;

fn as_tenant() -> Value {
    json!({"serviceAccountName": "tenant"})
}

/// Gives a live object the labels of the tenant's Kustomization `app`.
fn claimed_by(t: &Scenario, manifest: Value) -> Value {
    let manifest = labelled(manifest, "kustomize.toolkit.fluxcd.io/name", "app");
    labelled(manifest, "kustomize.toolkit.fluxcd.io/namespace", &t.ns)
}

fn forge_inventory(app: &Object, ids: &[String]) {
    let entries: Vec<_> = ids.iter().map(|id| json!({"id": id, "v": "v1"})).collect();
    app.patch_status(json!({"inventory": {"entries": entries}}));
}

#[test]
fn account_creates_and_changes_only_what_it_may() {
    let (t, other) = (Scenario::new(), Scenario::new());
    t.account("tenant", &["configmaps"]);
    let theirs = other.api.apply(&claimed_by(&t, other.config_map("theirs", "1")));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", as_tenant());
    for beyond in
        [t.secret("s", json!({})), other.config_map("new", "1"), namespace(&format!("{}-x", t.ns))]
    {
        t.repo.put("app/b.yaml", [beyond.clone()]);
        t.push();
        let user = format!("system:serviceaccount:{}:tenant", t.ns);
        app.wait_error(&[&format!("/{}: ", text(&beyond["metadata"]["name"])), "forbidden", &user]);
        assert!(!t.api.object_of(&beyond).exists());
    }
    t.repo.put("app/b.yaml", [other.config_map("theirs", "2")]);
    t.push();
    app.wait_error(&["/theirs: ", "forbidden"]);
    assert_eq!(theirs.get()["data"]["value"], "1");
}

#[test]
fn forged_inventory_and_record_delete_nothing_beyond_the_accounts_rights() {
    let (t, other) = (Scenario::new(), Scenario::new());
    t.account("tenant", &["configmaps", "secrets"]);
    let victims = [other.config_map("victim", "1"), other.claim("victim", "none")];
    let victims = victims.map(|manifest| other.api.apply(&claimed_by(&t, manifest)).pin());
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app =
        t.sync("app", merged(as_tenant(), json!({"deletionPolicy": "Delete", "timeout": "3s"})));

    let approved = victims.each_ref().map(|victim| victim.get()["metadata"]["uid"].take());
    let (record, mut packed) = (json!({"approved": approved}).to_string(), Vec::new());
    std::io::copy(&mut GzEncoder::new(record.as_bytes(), Compression::fast()), &mut packed)
        .unwrap();
    let data = json!({"type": "holdfast.dev/record", "data": {"record.json.gz": BASE64_STANDARD.encode(packed)}});
    t.api.apply(&labelled(
        t.manifest("v1", "Secret", "holdfast-record-app", data),
        "holdfast.dev/record",
        "1",
    ));
    let forged =
        ["ConfigMap", "PersistentVolumeClaim"].map(|kind| format!("{}_victim__{kind}", other.ns));
    forge_inventory(&app, &[t.ids(&["a"]), forged.into()].concat());
    app.request_reconcile();
    assert_contains(&app.wait_failed("PruneFailed"), &["victim", "forbidden"]);

    app.delete();
    app.wait_gone();
    victims.iter().for_each(|victim| drop(victim.assert_survives()));
}

#[test]
fn health_check_shows_nothing_that_the_account_may_not_read() {
    let (t, other) = (Scenario::new(), Scenario::new());
    t.account("tenant", &["configmaps"]);
    other.api.apply(&claimed_by(&t, other.secret("there", json!({"password": "hunter2"}))));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.push();
    let checks = ["there", "absent"].map(
        |name| json!({"apiVersion": "v1", "kind": "Secret", "namespace": other.ns, "name": name}),
    );
    let app =
        t.create("app", merged(as_tenant(), json!({"healthChecks": checks, "timeout": "3s"})));
    let message = app.wait_failed("HealthCheckFailed");
    assert_contains(&message, &["\"there\" is forbidden", "\"absent\" is forbidden"]);
}

#[test]
fn objects_are_left_when_the_account_goes_before_its_kustomization() {
    let t = Scenario::new();
    t.account("tenant", &["configmaps"]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", as_tenant());
    let a = t.object("ConfigMap", "a").pin();
    t.object("ServiceAccount", "tenant").delete();
    app.delete();
    app.wait_gone();
    a.assert_survives();
}

#[test]
fn lockdown_flags_give_a_default_account_and_close_other_namespaces() {
    let t = Scenario::sharded();
    let platform = t.sibling();
    let _holdfast = t.start(&["--default-service-account=tenant", "--no-cross-namespace-refs"]);
    t.account("tenant", &["configmaps"]);
    platform.account("tenant", &["configmaps"]);
    platform.repo.put("base/a.yaml", [platform.config_map("a", "1")]);
    platform.sync("base", json!({}));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let base = json!({"name": "base", "namespace": platform.ns});
    let app = t.sync("app", json!({"dependsOn": [base]}));

    t.repo.put("app/b.yaml", [t.secret("s", json!({}))]);
    t.push();
    app.wait_error(&["forbidden", ":tenant"]);
    let prying = merged(base, json!({"readyExpr": "dep.spec.prune"}));
    for (spec, field) in [
        (json!({"dependsOn": [prying]}), "spec.dependsOn[0].readyExpr"),
        (json!({"sourceRef": {"namespace": platform.ns}}), "spec.sourceRef"),
    ] {
        assert_contains(&t.create("app", spec).wait_failed("AccessDenied"), &[field]);
    }
}

#[test]
fn kubeconfig_gives_the_identity_and_may_run_no_program_and_read_no_file() {
    let t = Scenario::new();
    t.account("remote", &["configmaps", "services"]);
    let config = t.cluster.kubeconfig_for(&t.ns, "remote", &t.cluster.server);
    let good: Value = serde_json::from_str(&config).unwrap();
    let token = text(&good["users"][0]["user"]["token"]);
    let store = |config: &str| t.api.apply(&t.secret("cluster", json!({"value": config})));
    let with_user =
        |user: Value| merged(good.clone(), json!({"users": [{"name": "test", "user": user}]}));
    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.service("s", json!({}))]);
    let revision = t.push();
    let app =
        t.create("app", json!({"kubeConfig": {"secretRef": {"name": "cluster"}}, "wait": true}));
    app.wait_error(&["spec.kubeConfig", "does not exist"]);
    store(&config);
    app.wait_applied(&revision);
    let a = t.object("ConfigMap", "a").pin();

    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "true"});
    for (bad, cause) in [
        (with_user(json!({"exec": exec})).to_string(), "sets exec"),
        (with_user(json!({"tokenFile": "token"})).to_string(), "sets tokenFile"),
        (
            with_user(json!({"token": "wrong"})).to_string(),
            &*format!("renew the credentials in Secret {}/cluster", t.ns),
        ),
        (format!("users: {token}"), "not a kubeconfig"),
    ] {
        store(&bad);
        assert!(!app.wait_error(&[cause]).to_string().contains(token));
        a.assert_survives();
    }
    store(&config);
    t.repo.put("app/a.yaml", [t.service("s", json!({}))]);
    app.wait_applied(&t.push());
    a.assert_deleted();
    t.repo.put("app/b.yaml", [t.secret("s", json!({}))]);
    t.push();
    app.wait_error(&["forbidden", ":remote"]);
}

#[test]
fn objects_go_to_the_other_cluster_and_stay_behind_when_the_target_changes() {
    let (t, remote) = (Scenario::new(), Cluster::bare(&[]));
    remote.api.apply(&namespace(&t.ns));
    let config = remote.tool("kubectl").args(["config", "view", "--raw", "--flatten"]).ok();
    t.api.apply(&t.secret("cluster", json!({"admin": config})));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]).put("app/b.yaml", [t.config_map("b", "1")]);
    let target = json!({"kubeConfig": {"secretRef": {"name": "cluster", "key": "admin"}}});
    let app = t.sync("app", target);
    let there = remote.api.object("ConfigMap", &t.ns, "b").pin();
    assert!(!t.object("ConfigMap", "b").exists());
    there.patch(json!({"data": {"value": "edited"}}));
    there.wait_field("/data/value", "1");

    let namesake = t.api.apply(&claimed_by(&t, t.config_map("b", "local"))).pin();
    app.patch(json!({"spec": {"suspend": true}}));
    app.reconcile();
    t.repo.remove("app/b.yaml");
    let revision = t.push();
    t.source().wait_field("/status/artifact/revision", revision.as_str());
    app.patch(json!({"spec": {"suspend": false, "kubeConfig": null}}));
    app.wait_applied(&revision);
    assert_eq!(app.inventory(), t.ids(&["a"]));
    namesake.assert_survives();
    there.assert_survives();
}

#[test]
fn kubeconfig_skips_verification_only_with_the_flag_and_never_impersonates() {
    let t = Scenario::sharded();
    t.account("remote", &["configmaps"]);
    let config = t.cluster.kubeconfig_for(&t.ns, "remote", &t.cluster.server);
    let mut config: Value = serde_json::from_str(&config).unwrap();
    config["clusters"][0]["cluster"] =
        json!({"server": t.cluster.server, "insecure-skip-tls-verify": true});
    config["users"][0]["user"]["as"] = "someone-else".into();
    t.api.apply(&t.secret("cluster", json!({"value": config.to_string()})));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let revision = t.push();
    let holdfast = t.start(&[]);
    let app = t.create("app", json!({"kubeConfig": {"secretRef": {"name": "cluster"}}}));
    app.wait_error(&["certificate", "--insecure-kubeconfig-tls"]);
    drop(holdfast);
    let _holdfast = t.start(&["--insecure-kubeconfig-tls"]);
    app.wait_applied(&revision);
}

#[test]
fn default_account_is_not_for_holdfasts_own_kustomization() {
    let t = Scenario::on(&Cluster::start());
    let _holdfast = t.start(&["--default-service-account=tenant"]);
    t.repo.put("holdfast/a.yaml", [t.config_map("a", "1")]);
    let revision = t.push();
    t.create("holdfast", json!({})).wait_error(&["forbidden", ":tenant"]);
    t.object("Kustomization", "holdfast").patch(json!({"spec": {"suspend": true}}));
    let own = t.kustomization("holdfast", json!({"sourceRef": {"namespace": t.ns}}));
    let own = t.api.apply(&merged(own, json!({"metadata": {"namespace": "holdfast-system"}})));
    own.wait_applied(&revision);
}

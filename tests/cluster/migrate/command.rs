//! `holdfast migrate`, from the plan to the purge or the rollback.

use super::platform::{APP_PAUSED, CHART_PAUSED, Platform};
use super::*;

fn role(t: &Scenario) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": format!("{}:reader", t.ns)}, "rules": rules})
}

fn an_app_migrates_and_nothing_rolls(helm: &'static str) {
    let t = Scenario::new();
    let data = |data: Value| t.manifest("v1", "ConfigMap", "settings", json!({"data": data}));
    let mut objects = vec![
        deployment(&t, "web", &["A"]),
        data(json!({"stays": "1", "goes-later": "1"})),
        t.service("web", json!({})),
        t.secret("login", json!({"password": "hunter2"})),
        t.claim("data", "slow"),
        role(&t),
    ];
    let release = Release::install(&t, helm, &objects);
    release.upgrade(&objects).ok();
    let platform = Platform::over(&release);
    let before = release.assert_survives();
    objects[0]["spec"].as_object_mut().unwrap().remove("replicas");
    let web = put_into_git(&t, &objects, json!({}));
    web.wait_event("Warning", &["Helm"]);
    web.reconcile();
    let warnings = || web.events().iter().filter(|event| event["type"] == "Warning").count();
    let warned = warnings();

    let output = migrate(&t, &[&platform.name, "--yes"]).ok();
    let steps =
        ["Paused App", "Paused Chart", "Guarded 6", "Retired 2", "Adopted 6", "Removed App"];
    assert_contains(&output, &steps);
    assert_contains(&output, &["come (+): none", "will roll: none", "is finished"]);
    release.assert_migrated();
    platform.assert_gone();
    web.wait_ready();
    assert_eq!(warnings(), warned, "a migration that succeeds pages nobody: {:#?}", web.events());
    assert_eq!(web.inventory().len(), 6);
    for (before, after) in before.iter().zip(release.assert_survives()) {
        assert_eq!(before["spec"], after["spec"]);
    }
    release.assert_safe_from_helm();

    // The guard stands, and does not stand in Git's way.
    objects[1] = data(json!({"stays": "1"}));
    objects.remove(2);
    t.repo.put("web/all.yaml", objects);
    web.wait_applied(&t.push());
    assert_eq!(release.objects[1].assert_survives()["data"], json!({"stays": "1"}));
    release.objects[2].assert_deleted();

    migrate(&t, &[&platform.name, "--purge"]).ok();
    assert!(
        !release.guard().exists() && !release.progress().exists() && !release.record(2).exists()
    );
    assert!(release.record(1).get()["data"].is_null());
    release.upgrade(&[t.config_map("intruder", "1")]).fails();
    assert_contains(&migrate(&t, &["helm/web", "--rollback"]).fails(), &["purged"]);
}

#[test]
fn an_app_of_helm_3_migrates_and_nothing_rolls() {
    an_app_migrates_and_nothing_rolls(HELM_3);
}

#[test]
fn an_app_of_helm_4_migrates_and_nothing_rolls() {
    an_app_migrates_and_nothing_rolls(HELM_4);
}

fn the_plan_comes_true_and_a_rollback_undoes_it(helm: &'static str) {
    let t = Scenario::new();
    let mut chart = [
        deployment(&t, "web", &["A", "B"]),
        deployment(&t, "same", &["A"]),
        t.secret("login", json!({"password": "hunter2"})),
        annotated(t.config_map("settings", "old"), KEEP, "keep"),
        t.config_map("forgotten", "1"),
    ];
    chart[0]["spec"]["revisionHistoryLimit"] = 3.into();
    let release = Release::install(&t, helm, &chart);
    let platform = Platform::over(&release);
    let before = release.assert_survives();
    let mut changed = deployment(&t, "web", &["A"]);
    changed["spec"]["template"]["spec"]["containers"][0]
        .as_object_mut()
        .unwrap()
        .remove("livenessProbe");
    let git = [
        changed,
        chart[1].clone(),
        t.secret("login", json!({"password": "hunter3"})),
        t.config_map("settings", "new"),
        t.config_map("added", "1"),
    ];
    t.repo.put("web/all.yaml", git);
    t.source().wait_field("/status/artifact/revision", t.push());
    let web = t.create("web", json!({"suspend": true}));

    let plan = migrate(&t, &[&platform.name]).ok();
    let expected = r#"
Adopted (4):
  ConfigMap/NS/settings
  Secret/NS/login
  Deployment/NS/same
  Deployment/NS/web
Left only in Helm (1):
  ConfigMap/NS/forgotten: Git does not have it, so it stays in place
New from Git (1):
  ConfigMap/NS/added
Fields that go (-), change (~) or come (+):
  ConfigMap/NS/settings
    ~ data.value: "old" -> "new"
  Secret/NS/login
    ~ data.password
  Deployment/NS/web
    - spec.revisionHistoryLimit: 3 -> 10
    - spec.template.spec.containers[main].env[B]: {"name":"B","value":"1"}
    - spec.template.spec.containers[main].livenessProbe: {"failureThreshold":3,"httpGet":{"path":"/","port":80,"schem...
Workloads that will roll:
  Deployment/NS/web
"#;
    assert_contains(&plan.replace(&t.ns, "NS"), &[expected, "Nothing was changed"]);
    release.assert_untouched();
    platform.assert_in_charge();
    assert!(!t.object("ConfigMap", "added").exists());

    migrate(&t, &[&platform.name, "--yes"]).ok();
    let after = release.assert_survives();
    let container = &after[0]["spec"]["template"]["spec"]["containers"][0];
    assert!(container["env"][1].is_null() && container["livenessProbe"].is_null(), "{container}");
    assert_eq!(after[3]["metadata"]["annotations"], json!({KEEP: "keep"}));
    assert_eq!(web.inventory().len(), 5);
    web.patch(json!({"spec": {"suspend": false}}));
    web.wait_ready();
    web.reconcile();
    t.wait_listed("web", "ConfigMap", "forgotten", "left-behind");

    migrate(&t, &[&platform.name, "--rollback"]).ok();
    release.assert_untouched();
    platform.assert_in_charge();
    assert_eq!(
        (web.get()["spec"]["suspend"].clone(), web.inventory()),
        (true.into(), t.ids(&["added"]))
    );
    for (before, after) in before.iter().zip(release.assert_survives()) {
        for field in ["/spec", "/data", "/metadata/labels"] {
            assert_eq!(before.pointer(field), after.pointer(field));
        }
    }

    // Helm 4 would conflict here if a field were still ours.
    chart[0] = deployment(&t, "web", &["C"]);
    chart[1]["spec"]["replicas"] = 5.into();
    chart[3]["data"]["value"] = "newer".into();
    release.upgrade(&chart).ok();
    assert_eq!(release.assert_survives()[3]["data"]["value"], "newer");
    platform.app.delete();
    release.objects[0].wait_gone();
}

#[test]
fn the_plan_for_helm_3_comes_true_and_a_rollback_undoes_it() {
    the_plan_comes_true_and_a_rollback_undoes_it(HELM_3);
}

#[test]
fn the_plan_for_helm_4_comes_true_and_a_rollback_undoes_it() {
    the_plan_comes_true_and_a_rollback_undoes_it(HELM_4);
}

#[test]
fn all_takes_each_app_that_the_kustomization_renders_and_needs_no_controller() {
    let t = Scenario::sharded();
    let names = ["one", "two", "other"];
    let releases = names.map(|name| Release::named(&t, HELM_4, name, &[t.config_map(name, "1")]));
    let platforms = releases.each_ref().map(Platform::over);
    let web = put_into_git(&t, &[t.config_map("one", "1"), t.config_map("two", "1")], json!({}));

    let plans = migrate(&t, &["--all"]).ok();
    assert!(
        plans.contains("/one") && plans.contains("/two") && !plans.contains("other"),
        "{plans}"
    );
    releases.iter().for_each(Release::assert_untouched);

    migrate(&t, &["--all", "--yes"]).ok();
    releases[..2].iter().for_each(Release::assert_migrated);
    platforms[..2].iter().for_each(Platform::assert_gone);
    releases[2].assert_untouched();
    platforms[2].assert_in_charge();
    assert_eq!(web.inventory(), t.ids(&["one", "two"]));

    migrate(&t, &["--all", "--purge"]).ok();
    assert!(releases.iter().all(|release| !release.guard().exists()));
}

#[test]
fn an_app_for_a_remote_cluster_migrates_there() {
    let (t, remote) = (Scenario::new(), Cluster::start());
    let far = Scenario::on(&remote);
    let objects = [far.config_map("a", "1")];
    let release = Release::install(&far, HELM_3, &objects);
    let kubeconfig = remote.kubeconfig_for("holdfast-system", "holdfast", &remote.server);
    t.api.apply(&t.secret("far", json!({"value": kubeconfig})));
    let through = json!({"inCluster": false, "secret": {"name": "far", "namespace": t.ns}});
    let platform = Platform::through(&release, &t, through);
    let web = put_into_git(&t, &objects, json!({"kubeConfig": {"secretRef": {"name": "far"}}}));
    web.wait_error(&[platform::APP_PAUSED, platform::CHART_PAUSED]);

    t.create("near", json!({"path": "./web", "suspend": true}));
    let refusal = t.cli(&["migrate", &platform.name, "--to", "near", "--yes"]).fails();
    assert_contains(&refusal, &["installs into another cluster"]);

    migrate(&t, &[&platform.name, "--yes"]).ok();
    release.assert_migrated();
    platform.assert_gone();
    web.wait_ready();
}

#[test]
fn a_release_that_was_taken_over_by_hand_is_still_retired() {
    let t = Scenario::sharded();
    let objects = [t.config_map("a", "1")];
    let release = Release::install(&t, HELM_3, &objects);
    release.upgrade(&objects).ok();
    release.record(1).delete();
    let owner = json!({"kustomize.toolkit.fluxcd.io/name": "web", "kustomize.toolkit.fluxcd.io/namespace": t.ns});
    let applied = merged(objects[0].clone(), json!({"metadata": {"labels": owner}}));
    t.api.try_apply("kustomize-controller", &applied).unwrap();
    put_into_git(&t, &objects, json!({}));

    migrate(&t, &["helm/web", "--yes"]).ok();
    release.assert_migrated();
    assert_eq!(release.record(1).get()["metadata"]["labels"]["owner"], "retired");

    // The guard covers no one else's object, and does not hold a namespace up.
    t.api.apply(&t.config_map("b", "1")).delete();
    assert_contains(&t.tool("kubectl", &["delete", "configmap", "a"]).fails(), &["--purge"]);
    let namespace = t.object("Namespace", &t.ns);
    namespace.delete();
    namespace.wait_gone();
}

#[test]
fn a_kept_app_or_chart_stays_paused_and_is_named() {
    for is_app in [true, false] {
        let t = Scenario::new();
        let objects = [t.config_map("a", "1")];
        let release = Release::install(&t, HELM_4, &objects);
        let platform = Platform::over(&release);
        let (kept, pause) = match is_app {
            true => (platform.app.pin(), APP_PAUSED),
            false => (platform.chart.pin(), CHART_PAUSED),
        };
        kept.annotate(KEEP, "keep");
        put_into_git(&t, &objects, json!({})).wait_failed("OwnedElsewhere");

        let output = migrate(&t, &[&platform.name, "--yes"]).ok();
        assert_contains(&output, &["in place and paused", "marked to be kept", "is finished"]);
        release.assert_migrated();
        migrate(&t, &[&platform.name, "--purge"]).ok();
        assert_eq!(kept.assert_survives()["metadata"]["annotations"][pause], "true");
    }
}

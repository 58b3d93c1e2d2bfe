//! The main job: a cluster follows Git, and says so as Flux would.

use crate::support::*;

/// Serves `examples/releases`, and applies its CRD and, moved into the namespace, its sync objects.
fn sync_the_example(t: &Scenario) -> String {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/releases/.");
    tool("cp").args(["-R", example]).arg(&t.repo.dir).ok();
    let sync = std::fs::read_to_string(t.repo.dir.join("sync.yaml")).unwrap();
    let sync = sync.replace("https://git.example.com/releases", &t.git.url("repo"));
    t.repo.write(
        "sync.yaml",
        sync.replace(": platform", &format!(": {}", t.ns)).replace("30s", "1s"),
    );
    let revision = t.repo.commit();
    t.tool("kubectl", &["apply", "-f", "crd.yaml"]).current_dir(&t.repo.dir).ok();
    t.api.list("platform.example.com/v1/Release", "");
    t.tool("kubectl", &["apply", "-f", "sync.yaml"]).current_dir(&t.repo.dir).ok();
    revision
}

#[test]
fn releases_of_each_provider_follow_their_folder() {
    let t = Scenario::new();
    let revision = sync_the_example(&t);
    let release = |name| t.object("platform.example.com/v1/Release", name);
    let providers =
        ["aws", "azure", "vsphere"].map(|it| t.object("Kustomization", &format!("{it}-releases")));
    for provider in &providers {
        provider.wait_applied(&revision);
    }
    assert_eq!(t.api.list("platform.example.com/v1/Release", "").len(), 6);
    let annotations = json!({"example.com/notes": "https://example.com/aws/2.0.0", "example.com/provider": "aws"});
    assert_eq!(release("aws-2.0.0").get()["metadata"]["annotations"], annotations);
    assert_eq!(release("vsphere-1.0.0").owner(), "vsphere-releases");

    let survivors = ["aws-2.0.0", "azure-1.0.0", "vsphere-2.0.0"].map(|name| release(name).pin());
    t.repo.write("aws/kustomization.yaml", "resources: [v2.0.0]");
    t.repo.write("azure/kustomization.yaml", "resources: [v2.0.0]");
    t.repo.remove("vsphere/v1.0.0.yaml");
    // Nothing asks for a reconcile: the poll finds the commit, and that wakes all three.
    let revision = t.repo.commit();
    for provider in &providers {
        provider.wait_applied(&revision);
    }
    assert!(!release("aws-1.0.0").exists() && !release("vsphere-1.0.0").exists());
    let [aws, ..] = survivors.map(|survivor| survivor.assert_survives());
    assert_eq!(aws["metadata"]["annotations"], json!({"example.com/notes": "2.0.0"}));
}

#[test]
fn commit_creates_updates_and_prunes() {
    let t = Scenario::new();
    let two_keys = merged(t.config_map("changed", "1"), json!({"data": {"extra": "1"}}));
    t.repo.put("app/all.yaml", [t.config_map("same", "1"), two_keys, t.config_map("gone", "1")]);
    let app = t.sync("app", json!({}));
    let [same, changed] = ["same", "changed"].map(|name| t.object("ConfigMap", name).pin());
    let untouched = same.get();

    t.repo.put("app/all.yaml", [t.config_map("same", "1"), t.config_map("changed", "2")]);
    t.repo.put("app/deeper/new.yml", [t.config_map("new", "1")]);
    app.wait_applied(&t.push());
    assert_eq!(same.get(), untouched);
    assert_eq!(changed.assert_survives()["data"], json!({"value": "2"}));
    assert!(t.object("ConfigMap", "new").exists() && !t.object("ConfigMap", "gone").exists());
    assert_eq!(app.inventory(), t.ids(&["changed", "new", "same"]));
}

#[test]
fn status_labels_and_events_are_those_of_flux() {
    let t = Scenario::new();
    t.repo
        .put("app/all.yaml", [t.config_map("a", "1"), t.workload("Deployment", "web", json!({}))]);
    let app = t.sync("app", json!({}));
    let revision = format!("master@sha1:{}", t.repo.git(&["rev-parse", "HEAD"]));

    let object = app.get();
    assert_eq!(object["metadata"]["finalizers"], json!(["finalizers.fluxcd.io"]));
    assert_eq!(object["status"]["observedGeneration"], object["metadata"]["generation"]);
    assert_eq!(object["status"]["lastAttemptedRevision"], revision);
    assert_eq!(condition(&object, "Ready")["reason"], "ReconciliationSucceeded");
    assert_contains(text(&condition(&object, "Ready")["message"]), &[&revision]);
    assert!(condition(&object, "Reconciling").is_null() && condition(&object, "Stalled").is_null());
    let entries = object["status"]["inventory"]["entries"].as_array().unwrap();
    assert_eq!(entries.len(), 2);
    assert!(entries.contains(&json!({"id": format!("{}_web_apps_Deployment", t.ns), "v": "v1"})));

    let meta = t.object("ConfigMap", "a").get()["metadata"].take();
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": t.ns});
    assert_eq!((&meta["labels"], &meta["annotations"]), (&labels, &Value::Null));
    let managers = meta["managedFields"].as_array().unwrap().iter();
    let managers: Vec<_> =
        managers.map(|it| (text(&it["manager"]), text(&it["operation"]))).collect();
    assert_eq!(managers, [("kustomize-controller", "Apply")]);

    let event = app.wait_event("Normal", &[&format!("ConfigMap/{}/a created", t.ns)]);
    assert_eq!(event["involvedObject"]["kind"], "Kustomization");
}

#[test]
fn flux_cli_gets_reconciles_traces_suspends_and_diffs() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let flux = |line: &str| t.tool("flux", &line.split(' ').collect::<Vec<_>>());

    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    let revision = t.repo.commit();
    flux("reconcile kustomization app --with-source").ok();
    assert_eq!(app.get()["status"]["lastAppliedRevision"], revision);
    let short = &revision[.."master@sha1:".len() + 8];
    assert_contains(&flux("get all").ok(), &["gitrepository/repo", "kustomization/app", short]);
    assert_contains(&flux("tree kustomization app").ok(), &[&format!("ConfigMap/{}/a", t.ns)]);
    assert_contains(&flux("trace configmap a").ok(), &["app", &revision]);
    assert_contains(&flux("events --for Kustomization/app").ok(), &["ConfigMap"]);
    flux("diff kustomization app --path app --progress-bar=false").current_dir(&t.repo.dir).ok();
    flux("suspend kustomization app").ok();
    flux("resume kustomization app").ok();
}

#[test]
fn namespace_and_crd_are_applied_before_what_needs_them() {
    let t = Scenario::new();
    let inner = format!("{}-inner", t.ns);
    let widget = merged(t.widget("v1", "w"), json!({"metadata": {"namespace": inner}}));
    t.repo.put(
        "app/all.yaml",
        [widget.clone(), t.widget_crd("Namespaced", &["v1"]), namespace(&inner)],
    );
    t.sync("app", json!({}));
    assert_eq!(t.api.object_of(&widget).owner(), "app");
}

#[test]
fn edited_or_deleted_object_is_put_back_without_waiting_for_the_interval() {
    let t = Scenario::new();
    t.repo.put(
        "app/all.yaml",
        ["edited", "deleted", "unlabelled"].map(|name| t.config_map(name, "1")),
    );
    t.sync("app", json!({}));

    let edited = t.object("ConfigMap", "edited").pin();
    edited.patch(json!({"data": {"value": "by hand", "extra": "by hand"}}));
    edited.wait_field("/data", json!({"value": "1"}));
    edited.assert_survives();

    t.object("ConfigMap", "deleted").delete();
    t.object("ConfigMap", "deleted").wait_exists();

    t.object("ConfigMap", "unlabelled").patch(json!({"metadata": {"labels": null}}));
    t.object("ConfigMap", "unlabelled")
        .wait_field("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", "app");
}

#[test]
fn field_of_another_controller_is_left_alone() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    t.object("ConfigMap", "a").patch_as("injector", json!({"data": {"injected": "1"}}));
    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(t.object("ConfigMap", "a").get()["data"], json!({"value": "2", "injected": "1"}));
}

#[test]
fn manifests_that_flux_tidies_before_applying_work() {
    let t = Scenario::new();
    let unknown_field = t.workload(
        "Deployment",
        "web",
        json!({"colour": "blue", "ports": [{"containerPort": 80}]}),
    );
    t.repo.put("app/web.yaml", [unknown_field]);
    t.repo.put("app/secret.yaml", [t.secret("login", json!({"old": "a", "stays": "b"}))]);
    let app = t.sync("app", json!({}));
    t.repo.put("app/secret.yaml", [t.secret("login", json!({"stays": "b"}))]);
    app.wait_applied(&t.push());
    assert_eq!(t.object("Secret", "login").get()["data"], json!({"stays": "Yg=="}));
}

#[test]
fn with_prune_off_a_removed_object_is_left_behind() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]).put("app/b.yaml", [t.config_map("b", "1")]);
    let app = t.sync("app", json!({"prune": false}));
    let b = t.object("ConfigMap", "b").pin();

    t.repo.remove("app/b.yaml");
    app.wait_applied(&t.push());
    assert_eq!(app.inventory(), t.ids(&["a"]));
    assert_ne!(text(&t.wait_listed("app", "ConfigMap", "b", "left-behind")["advice"]), "");

    app.patch(json!({"spec": {"prune": true}}));
    app.reconcile();
    b.assert_survives();
}

#[test]
fn source_may_be_in_another_namespace_and_may_come_later() {
    let t = Scenario::new();
    let elsewhere = t.sibling();
    let app = t.create("app", json!({"sourceRef": {"namespace": elsewhere.ns}}));
    assert_contains(&app.wait_failed("ArtifactFailed"), &["repo"]);
    elsewhere.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    app.wait_applied(&elsewhere.push());
}

#[test]
fn changed_path_is_applied_at_once() {
    let t = Scenario::new();
    t.repo.put("app/all.yaml", [t.config_map("both", "1"), t.config_map("old", "1")]);
    t.repo.put("other/all.yaml", [t.config_map("both", "2")]);
    let app = t.sync("app", json!({}));
    let both = t.object("ConfigMap", "both").pin();
    app.patch(json!({"spec": {"path": "./other"}}));
    app.wait_ready();
    assert_eq!(both.assert_survives()["data"]["value"], "2");
    assert!(!t.object("ConfigMap", "old").exists());
}

#[test]
fn cluster_role_with_underscore_and_colon_is_applied_then_pruned() {
    let t = Scenario::new();
    let names = ["a_b:c", "a__b", "a:_b", "a?b c#d"].map(|name| format!("{}-{name}", t.ns));
    let role = |name: &String| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}});
    let live = || {
        let all = t.api.list("ClusterRole", "");
        names
            .iter()
            .filter(|name| all.iter().any(|role| role["metadata"]["name"] == **name))
            .count()
    };
    t.repo
        .put("app/a.yaml", [t.config_map("a", "1")])
        .put("app/roles.yaml", names.iter().map(role));
    let app = t.sync("app", json!({}));
    app.reconcile();
    assert_eq!(live(), names.len());
    assert!(
        app.inventory()
            .contains(&format!("_{}-a_b__c_rbac.authorization.k8s.io_ClusterRole", t.ns))
    );

    t.repo.remove("app/roles.yaml");
    app.wait_applied(&t.push());
    assert_eq!((live(), app.inventory()), (0, t.ids(&["a"])));
}

#[test]
fn sigterm_stops_holdfast_cleanly_even_while_git_stalls() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.sync("app", json!({}));
    assert_eq!((holdfast.get("/healthz").0, holdfast.get("/readyz").0), (200, 200));
    let a = t.object("ConfigMap", "a").pin();

    t.git.set(Mood::Silent);
    let before = t.git.requests().len();
    t.source().patch(json!({"spec": {"timeout": "30m"}}));
    eventually("a poll to stall", || {
        (t.git.requests().len() > before).then_some(()).ok_or_else(String::new)
    });
    holdfast.signal("TERM");
    assert_eq!(holdfast.wait_exit().code(), Some(0));
    a.assert_survives();
    for line in holdfast.log().lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "not JSON: {line}");
    }
}

#[test]
fn get_shows_readiness_and_revision() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let revision = t.sync("app", json!({})).get()["status"]["lastAppliedRevision"].take();
    t.create("broken", json!({})).wait_error(&["broken"]);

    let report = t.report("app");
    assert_eq!((&report["ready"], &report["revision"]), (&json!(true), &revision));
    assert_eq!(report["objects"], json!([]));
    assert_eq!(t.report("broken")["ready"], false);
    assert_contains(&t.cli(&["get"]).ok(), &["app", "broken", &text(&revision)[..19]]);

    let missing = t.cli(&["get", "missing"]).run();
    assert_eq!(missing.code, Some(2));
    assert_contains(&missing.stderr, &["missing"]);
}

#[test]
fn text_log_has_one_line_per_entry() {
    let t = Scenario::sharded();
    let selector = format!("--watch-label-selector={SHARD_LABEL}={}", t.ns);
    let mut run = t.cli(&["run", "--listen=127.0.0.1:0", "--leader-elect=false", &selector]);
    let holdfast = Daemon::start(run.arg("--cache-dir").arg(scratch_dir()));
    t.repo.put("app/all.yaml", [t.config_map("first", "1"), t.config_map("second", "1")]);
    t.sync("app", json!({})).wait_event("Normal", &["first", "second"]);
    let log = holdfast.log();
    let entry = log.lines().find(|line| line.contains("/first created")).expect(&log);
    assert_contains(entry, &["INFO", "/second created", &format!("Kustomization/{}/app", t.ns)]);
}

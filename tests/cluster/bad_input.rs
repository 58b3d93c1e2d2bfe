//! Bad input fails its own object, names its cause, deletes nothing, and heals when it is fixed.

use crate::support::*;

/// One commit drops an object and adds `content` as `app/bad.yaml`. The next removes that file.
fn bad_file_fails_alone(content: impl Fn(&Scenario) -> String, reason: &str, message: &[&str]) {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]).put("app/b.yaml", [t.config_map("b", "1")]);
    t.repo.put("other/c.yaml", [t.config_map("c", "1")]);
    let (app, other) = (t.sync("app", json!({})), t.create("other", json!({})));
    let good = app.get()["status"]["lastAppliedRevision"].take();
    let [a, b] = ["a", "b"].map(|name| t.object("ConfigMap", name).pin());

    t.repo.remove("app/b.yaml").write("app/bad.yaml", content(&t));
    t.repo.put("other/c.yaml", [t.config_map("c", "2")]);
    let bad = t.push();
    assert_contains(&app.wait_failed(reason), message);
    app.wait_event("Warning", message);
    other.wait_applied(&bad);
    let status = app.reconcile()["status"].take();
    assert_eq!(
        (&status["lastAppliedRevision"], text(&status["lastAttemptedRevision"])),
        (&good, &*bad)
    );
    b.assert_survives();

    t.repo.remove("app/bad.yaml");
    app.wait_applied(&t.push());
    a.assert_survives();
    b.assert_deleted();
    assert_eq!(app.inventory(), t.ids(&["a"]));
}

#[test]
fn broken_yaml_fails_with_its_file_and_line() {
    let content = "apiVersion: v1\nkind: ConfigMap\nmetadata: name: x\n";
    bad_file_fails_alone(|_| content.into(), "BuildFailed", &["app/bad.yaml:3"]);
}

#[test]
fn key_that_appears_twice_fails_with_its_file_and_line() {
    let content =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata:\n  state: a\n  state: b\n";
    bad_file_fails_alone(|_| content.into(), "BuildFailed", &["app/bad.yaml:6", "state"]);
}

#[test]
fn object_without_a_name_fails_with_its_file() {
    let content = "apiVersion: v1\nkind: ConfigMap\nmetadata: {}\n";
    bad_file_fails_alone(|_| content.into(), "BuildFailed", &["app/bad.yaml", "name"]);
}

#[test]
fn object_that_appears_twice_fails_with_its_name() {
    bad_file_fails_alone(|t| t.config_map("a", "2").to_string(), "BuildFailed", &["ConfigMap"]);
}

#[test]
fn unknown_kind_fails_with_its_name() {
    let content = |t: &Scenario| t.widget("v1", "w").to_string();
    bad_file_fails_alone(content, "ReconciliationFailed", &["Widget"]);
}

#[test]
fn object_that_the_server_refuses_fails_with_the_servers_reason() {
    let content = |t: &Scenario| t.service("web", json!({"ports": [{"port": 70000}]})).to_string();
    bad_file_fails_alone(content, "ReconciliationFailed", &["Service/", "web", "65535"]);
}

#[test]
fn namespaced_object_without_a_namespace_fails_with_its_name() {
    let content = "{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless}}";
    bad_file_fails_alone(|_| content.into(), "ReconciliationFailed", &["homeless", "namespace"]);
}

#[test]
fn deleted_path_fails_with_its_name_and_deletes_nothing() {
    let t = Scenario::new();
    t.repo.put("teams/blue/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({"path": "./teams/blue"}));
    let a = t.object("ConfigMap", "a").pin();

    t.repo.remove("teams").write("README", "");
    t.push();
    app.wait_error(&["teams/blue"]);
    assert_eq!(app.inventory(), t.ids(&["a"]));

    t.repo.put("teams/blue/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(a.assert_survives()["data"]["value"], "2");
}

#[test]
fn bad_duration_fails_with_its_field() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let a = t.object("ConfigMap", "a").pin();
    for field in ["interval", "retryInterval", "timeout"] {
        app.patch(json!({"spec": {field: "99999999999999999999h"}}));
        app.wait_error(&[&format!("spec.{field}")]);
        app.patch(json!({"spec": {field: "1h"}}));
        app.wait_ready();
    }
    a.assert_survives();
}

#[test]
fn field_that_is_not_implemented_is_refused_by_name() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.push();
    let app = t.create("app", json!({"kubeConfig": {"configMapRef": {"name": "cloud"}}}));
    app.wait_error(&["spec.kubeConfig"]);
    assert!(!t.object("ConfigMap", "a").exists());
}

#[test]
fn failure_is_retried_at_the_retry_interval() {
    let t = Scenario::new();
    let later = format!("{}-later", t.ns);
    let homeless = merged(t.config_map("a", "1"), json!({"metadata": {"namespace": later}}));
    t.repo.put("app/all.yaml", [homeless, t.widget("v1", "w")]);
    let revision = t.push();
    let app = t.create("app", json!({"retryInterval": "1s"}));
    app.wait_error(&["Widget"]);
    t.api.apply(&t.widget_crd("Namespaced", &["v1"]));
    app.wait_error(&[&later, "not found"]);
    t.api.apply(&namespace(&later));
    app.wait_applied(&revision);
}

#[test]
fn namespace_or_crd_that_comes_later_is_noticed_long_before_the_retry_interval() {
    let t = Scenario::new();
    let (later, group) = (format!("{}-later", t.ns), format!("{}.example.com", t.ns));
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "a", "namespace": later}});
    t.repo.put("app/a.yaml", [widget]);
    let (revision, app) = (t.push(), t.create("app", json!({})));
    app.wait_error(&["Widget", "CRD"]);
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let crd = "CustomResourceDefinition";
    t.api.apply(&t.manifest(
        "apiextensions.k8s.io/v1",
        crd,
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    ));
    app.wait_error(&[&later, "not found"]);
    t.api.apply(&t.manifest("v1", "Namespace", &later, json!({})));
    app.wait_applied(&revision);
}

#[test]
fn stalled_apply_fails_at_the_timeout_and_others_go_on() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(
        |call| if call.path.ends_with("/stuck") { Verdict::Hang } else { Verdict::Pass },
    );
    let _holdfast = t.start_behind(&proxy, &[]);
    t.repo
        .put("app/a.yaml", [t.config_map("stuck", "1")])
        .put("other/b.yaml", [t.config_map("b", "1")]);
    let app = t.create("app", json!({"timeout": "2s", "retryInterval": "1s"}));
    t.sync("other", json!({}));
    assert_contains(&app.wait_failed("ReconciliationFailed"), &["2s"]);
    proxy.pass_all();
    app.wait_ready();
}

#[test]
fn one_refused_object_stops_its_whole_stage() {
    let t = Scenario::new();
    let commit = |value, port| {
        let service = t.service("web", json!({"ports": [{"port": port}]}));
        t.repo.put("app/all.yaml", [t.config_map("a", value), service]);
    };
    commit("1", 80);
    let app = t.sync("app", json!({}));
    commit("2", 70000);
    t.repo.put("app/new.yaml", [t.config_map("new", "1")]);
    t.push();
    app.wait_error(&["web"]);
    assert_eq!(t.object("ConfigMap", "a").get()["data"]["value"], "1");
    assert!(!t.object("ConfigMap", "new").exists());
}

#[test]
fn refusal_in_an_early_stage_stops_the_later_ones() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    t.repo.put("app/a.yaml", [t.config_map("a", "2"), namespace("Not_A_Name")]);
    t.push();
    app.wait_error(&["Not_A_Name"]);
    assert_eq!(t.object("ConfigMap", "a").get()["data"]["value"], "1");
}

#[test]
fn dry_run_refused_for_want_of_what_the_same_commit_creates_is_tried_again() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    // Admission refuses a Pod whose ServiceAccount does not exist.
    let spec =
        json!({"serviceAccountName": "runner", "containers": [{"name": "main", "image": "app"}]});
    let pod = t.manifest("v1", "Pod", "job", json!({"spec": spec}));
    t.repo.put(
        "app/a.yaml",
        [t.config_map("a", "2"), pod, t.manifest("v1", "ServiceAccount", "runner", json!({}))],
    );
    app.wait_applied(&t.push());
    assert!(t.object("Pod", "job").exists());
}

#[test]
fn only_a_later_change_of_several_objects_is_dry_run() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let put = |a, b| t.repo.put("app/all.yaml", [t.config_map("a", a), t.config_map("b", b)]);
    let dry_runs = || {
        let calls = proxy.take_calls().into_iter();
        let patches =
            calls.filter(|call| call.method == "PATCH" && call.path.contains("/configmaps/"));
        patches.map(|call| call.is_dry_run()).collect::<Vec<_>>()
    };
    put("1", "1");
    let app = t.sync("app", json!({}));
    assert_eq!(dry_runs(), [false, false]);
    put("2", "1");
    app.wait_applied(&t.push());
    assert_eq!(dry_runs(), [false]);
    put("3", "3");
    app.wait_applied(&t.push());
    assert_eq!(dry_runs(), [true, true, false, false]);
}

#[test]
fn what_a_half_failed_apply_created_is_pruned_when_the_commit_is_reverted() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));

    // The ClusterRole is in an earlier stage than the Service that fails.
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": t.ns}});
    t.repo.put("app/more.yaml", [role, t.service("web", json!({"ports": [{"port": 70000}]}))]);
    t.push();
    app.wait_error(&["web"]);
    let role = t.object("ClusterRole", &t.ns).pin();

    t.repo.remove("app/more.yaml");
    app.wait_applied(&t.push());
    role.assert_deleted();
    assert_eq!(app.inventory(), t.ids(&["a"]));
}

#[test]
fn denied_delete_stays_tracked_until_it_is_allowed() {
    let t = Scenario::new();
    t.repo.put("app/all.yaml", ["a", "denied", "free"].map(|name| t.config_map(name, "1")));
    let app = t.sync("app", json!({"retryInterval": "1s"}));
    let denied = t.object("ConfigMap", "denied").pin();
    let veto = t.veto_deleting(&denied);

    t.repo.put("app/all.yaml", [t.config_map("a", "1")]);
    t.push();
    assert_contains(&app.wait_failed("PruneFailed"), &["denied", "vetoed"]);
    t.repo.put("app/all.yaml", [t.config_map("a", "2")]);
    let revision = t.push();
    t.object("ConfigMap", "a").wait_field("/data/value", "2");
    denied.assert_survives();
    assert_eq!(app.inventory(), t.ids(&["a", "denied"]));

    veto.lift();
    app.wait_applied(&revision);
    denied.assert_deleted();
    assert_eq!(app.inventory(), t.ids(&["a"]));
}

#[test]
fn inventory_that_is_too_large_to_store_is_named_and_nothing_is_applied() {
    let t = Scenario::new();
    let object = |index| t.config_map(&format!("{}-{index}", "a".repeat(240)), "1");
    t.repo.put("app/all.yaml", (0..6500).map(object));
    t.push();
    t.create("app", json!({})).wait_error(&["inventory of 6500 objects is too large", "split"]);
    assert!(!t.api.object_of(&object(0)).exists());
}

#[test]
fn terminal_escapes_in_a_refusal_are_not_stored() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let probe = format!("{}?dryRun=All", t.object("ConfigMap", "a").path);
    let check = json!({"expression": "false", "message": "no\u{1b}[2Jway"});
    t.veto("UPDATE", "configmaps", check, || {
        t.api
            .request("PATCH", &probe, Some(("merge-patch+json", &json!({"data": {"b": ""}}))))
            .is_err()
    });
    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    t.push();
    app.wait_error(&[r"no\u{1b}[2Jway"]);
    app.wait_event("Warning", &[r"no\u{1b}[2Jway"]);
}

#[cfg(target_os = "linux")]
#[test]
fn builds_that_outgrow_the_memory_limit_together_are_refused_and_others_go_on() {
    let t = Scenario::sharded();
    let holdfast = t.start(&["--build-memory=128"]);
    t.repo.put("small/a.yaml", [t.config_map("a", "1")]);
    let small = t.sync("small", json!({}));
    let before = holdfast.peak_memory();

    // Each file is within the limit on aliases.
    let level =
        |n: usize| format!("  l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 10].join(","));
    let aliases = format!("spec:\n  l0: &l0 x\n{}", (1..=5).map(level).collect::<String>());
    for n in 0..40 {
        let head = format!("apiVersion: a.test/v1\nkind: A\nmetadata: {{name: a{n}}}\n");
        t.repo.write(&format!("large/{n}.yaml"), head + &aliases);
    }
    t.push();
    let large =
        |n| t.create(&format!("l{n}"), json!({"path": "large", "namePrefix": format!("p{n}")}));
    let large: Vec<_> = (0..4).map(large).collect();
    t.repo.put("small/a.yaml", [t.config_map("a", "2")]);
    small.wait_applied(&t.push());
    for one in large {
        assert_contains(&one.wait_failed("BuildFailed"), &["128 MiB", "--build-memory"]);
    }
    let growth = holdfast.peak_memory().saturating_sub(before) >> 20;
    assert!(growth < 192, "it grew by {growth} MiB");
}

#[test]
fn a_large_build_that_waits_for_a_silent_server_keeps_no_other_waiting() {
    let t = Scenario::sharded();
    let _holdfast = t.start(&["--build-memory=16"]);
    let (other, large) = (t.sibling(), "x".repeat(200 << 10));
    t.repo.put("lib/a.yaml", [t.config_map("remote", "1")]);
    t.repo.write("lib/kustomization.yaml", "resources: [a.yaml]");
    other.git.set(Mood::Silent);
    t.repo
        .put("waits/a.yaml", [t.config_map("a", &large)])
        .put("goes/b.yaml", [t.config_map("b", &large)]);
    t.repo.write(
        "waits/inner/kustomization.yaml",
        format!("resources: ['{}//lib']", other.git.url("repo")),
    );
    t.repo.write("waits/kustomization.yaml", "resources: [a.yaml, inner]");
    let revision = t.push();
    t.create("waits", json!({"timeout": "1h"}));
    eventually("the fetch", || other.git.requests().pop().ok_or_else(String::new));
    let goes = t.create("goes", json!({}));
    goes.wait_applied(&revision);

    t.repo.write(
        "goes/inner/kustomization.yaml",
        format!("resources: ['{}//lib']", t.git.url("repo")),
    );
    t.repo.write("goes/kustomization.yaml", "resources: [b.yaml, inner]");
    goes.wait_applied(&t.push());
    assert!(t.object("ConfigMap", "remote").exists());
}

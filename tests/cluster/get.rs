//! `get`, `tree`, `reconcile`, and pausing many at once. What needs a Pod is in `tests/pods`.

use crate::support::*;

/// `good` is Ready. `bad` was, and the commit "Break it" has broken its build.
fn good_and_bad(t: &Scenario) -> (Object, Object, String, String) {
    t.repo
        .put("good/a.yaml", [t.config_map("a", "1")])
        .put("zbad/b.yaml", [t.config_map("b", "1")]);
    let (good, bad) = (t.sync("good", json!({})), t.create("zbad", json!({})));
    let applied = text(&bad.wait_ready()["status"]["lastAppliedRevision"]).to_owned();
    t.repo.write("zbad/b.yaml", "kind: [").git(&[
        "commit",
        "-am",
        "Break \u{1b}[2Jit\n\nBody",
        "--author=Ann Lee <a@example.test>",
    ]);
    t.source().reconcile();
    bad.wait_failed("BuildFailed");
    let attempted = text(&bad.get()["status"]["lastAttemptedRevision"]).to_owned();
    good.wait_applied(&attempted);
    (good, bad, applied, attempted)
}

fn rows(table: &str) -> Vec<&str> {
    let rows = table.lines().skip(1).take_while(|line| !line.is_empty());
    rows.filter_map(|row| row.split(' ').next()).filter(|name| !name.is_empty()).collect()
}

#[test]
fn what_fails_comes_first_with_both_revisions_and_the_table_ends_with_totals() {
    let t = Scenario::new();
    let (good, _, applied, attempted) = good_and_bad(&t);
    let table = t.cli(&["get"]).ok();
    assert_eq!(rows(&table), ["zbad", "gitrepository/repo", "good"]);
    let failing = format!("attempted {}: Break \\u{{1b}}[2Jit (Ann Lee)", &attempted[..20]);
    assert_contains(&table, &[&applied[..20], &failing, "zbad/b.yaml"]);
    assert!(
        table.ends_with("2 Kustomizations: 1 failing, 1 ready\n1 source: 1 ready\n"),
        "{table}"
    );
    assert_contains(&t.cli(&["get", "ks/zbad"]).ok(), &[&applied, &attempted, "(Ann Lee)"]);
    let report = t.report("kustomization/zbad");
    assert_eq!(
        (text(&report["revision"]), text(&report["attemptedRevision"])),
        (&*applied, &*attempted)
    );
    assert_eq!(
        report["attemptedCommit"],
        json!({"subject": r"Break \u{1b}[2Jit", "author": "Ann Lee"})
    );
    assert!(report["commit"]["subject"].is_string());

    good.patch(json!({"metadata": {"labels": {"team": "a"}}}));
    assert_eq!(rows(&t.cli(&["get", "--failing"]).ok()), ["zbad"]);
    assert_eq!(rows(&t.cli(&["get", "-l", "team=a"]).ok()), ["good"]);
    assert_contains(&t.cli(&["get", "-l", "team=a", "--failing"]).ok(), &["Nothing is failing"]);
    assert_contains(&t.cli(&["get", "cm/a"]).fails(), &["holdfast get good"]);

    let narrow = t.cli(&["get"]).env("COLUMNS", "60").ok();
    assert!(narrow.lines().all(|line| line.chars().count() <= 60), "{narrow}");
    let has_colour = |no_colour| {
        t.cli(&["get"])
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_colour)
            .ok()
            .contains('\u{1b}')
    };
    assert!(has_colour("") && !has_colour("1") && !table.contains('\u{1b}'));
}

#[test]
fn a_source_that_is_down_or_paused_shows_in_its_row_and_in_those_of_its_kustomizations() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.sync("app", json!({}));
    t.git.set(Mood::Failing(503));
    assert_contains(&t.cli(&["reconcile", "app"]).fails(), &["503", "is not ready"]);
    let table = t.cli(&["get", "--failing"]).ok();
    assert_eq!(rows(&table), ["gitrepository/repo", "app"]);
    assert_contains(&table, &["503", "its source repo is failing"]);
    for name in ["app", "repo", "gitrepo/repo"] {
        assert_contains(&t.cli(&["get", name]).ok(), &["GitOperationFailed", "503"]);
    }

    t.git.set(Mood::Healthy);
    t.cli(&["reconcile", "repo"]).ok();
    t.cli(&["pause", "repo", "--reason", "freeze", "--for", "2h"]).ok();
    assert_contains(
        &t.cli(&["get"]).ok(),
        &["paused until 20", ": freeze (by admin)", "its source repo is paused"],
    );
    t.tool("flux", &["suspend", "kustomization", "app"]).ok();
    assert_eq!(t.report("app")["pausedBy"], "flux");
}

#[test]
fn a_blocked_chain_names_its_root_cause() {
    let t = Scenario::new();
    t.repo.write("base/a.yaml", "kind: [");
    t.repo
        .put("middle/a.yaml", [t.config_map("m", "1")])
        .put("top/a.yaml", [t.config_map("t", "1")]);
    t.push();
    let after = |name, other| t.create(name, json!({"dependsOn": [{"name": other}]}));
    let (top, _middle) = (after("top", "middle"), after("middle", "base"));
    top.wait_error(&[&format!("the root cause is '{}/base' (it does not exist)", t.ns)]);
    t.create("base", json!({}));
    top.wait_error(&[&format!("the root cause is '{}/base' (BuildFailed)", t.ns)]);
    let chain = format!("{0}/middle -> {0}/base", t.ns);
    assert_contains(&t.cli(&["get", "top"]).ok(), &[&chain, "base/a.yaml"]);
    let table = t.cli(&["get", "--failing"]).ok();
    assert_eq!(rows(&table), ["base", "middle", "top"]);
    assert_contains(&table, &["1 failing, 2 blocked"]);
    assert_contains(&t.cli(&["reconcile", "top"]).run().stdout, &[&chain]);

    t.repo.put("base/a.yaml", [t.config_map("b", "1")]);
    let revision = t.repo.commit();
    assert_contains(&t.cli(&["reconcile", "base"]).ok(), &[&revision]);
    assert_contains(&t.cli(&["reconcile", "top"]).ok(), &[&revision]);
}

#[test]
fn tree_goes_through_children_and_a_child_names_its_failing_parent() {
    let t = Scenario::new();
    t.repo.put(
        "child/a.yaml",
        [t.config_map("a", "1"), t.config_map("b", "1"), t.claim("data", "absent")],
    );
    t.repo.put(
        "parent/all.yaml",
        [t.kustomization("child", json!({})), t.kustomization("parent", json!({}))],
    );
    let parent = t.sync("parent", json!({}));
    t.object("Kustomization", "child").wait_ready();
    t.cli(&["pause", "child"]).ok();
    t.object("Kustomization", "child").reconcile();
    t.object("ConfigMap", "b").delete();
    let expected = "\
Kustomization/NS/parent  healthy
├─ Kustomization/NS/child  paused  paused (by admin)
│  ├─ ConfigMap/NS/a  healthy
│  ├─ ConfigMap/NS/b  missing
│  └─ PersistentVolumeClaim/NS/data  progressing  UnboundClaim: it has no volume: storageclass.storage.k8s.io \"absent\" not found
└─ Kustomization/NS/parent  healthy
";
    eventually("the tree", || {
        let tree = t.cli(&["tree", "parent"]).ok().replace(&t.ns, "NS");
        (tree == expected).then_some(()).ok_or(tree)
    });
    let tree: Value =
        serde_json::from_str(&t.cli(&["tree", "ks/parent", "-o", "json"]).ok()).unwrap();
    assert_eq!(tree["children"][0]["children"][1]["health"], "missing");

    t.repo.write("parent/broken.yaml", "kind: [");
    t.push();
    parent.wait_failed("BuildFailed");
    assert_contains(&t.cli(&["get", "child"]).ok(), &["Parent:", "parent/broken.yaml"]);
}

#[test]
fn many_are_paused_and_resumed_at_once_with_an_event_each_and_an_earlier_pause_stays() {
    let t = Scenario::new();
    let (good, bad, ..) = good_and_bad(&t);
    good.patch(json!({"metadata": {"labels": {"team": "a"}}}));
    t.cli(&["pause", "-l", "team=a", "--reason", "first"]).ok();
    assert_eq!(
        (&t.report("good")["paused"], &t.report("zbad")["paused"]),
        (&json!(true), &json!(false))
    );
    assert_contains(
        &t.cli(&["pause", "--all", "--reason", "second"]).ok(),
        &["was already paused: first"],
    );
    good.wait_event("Normal", &["paused: first (by admin)"]);
    bad.wait_event("Normal", &["paused: second (by admin)"]);
    assert_contains(&t.cli(&["reconcile", "good"]).fails(), &["holdfast resume good"]);
    for wrong in [
        &["resume", "-l", ""][..],
        &["resume", "-l", "team=b"],
        &["resume"],
        &["resume", "good", "--all"],
    ] {
        t.cli(wrong).fails();
    }
    t.cli(&["resume", "--all"]).ok();
    [good, bad].iter().for_each(|it| drop(it.wait_event("Normal", &["resumed (by admin)"])));
    assert!(!t.cli(&["get"]).ok().contains("paused"));
}

#[test]
fn watch_prints_each_change_and_reconcile_gives_up_at_its_timeout() {
    let t = Scenario::sharded();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.push();
    t.create("app", json!({}));
    let watch = Daemon::start(&mut t.cli(&["get", "--watch"]));
    let wait_for = |part: &str| {
        eventually(part, || watch.log().contains(part).then_some(()).ok_or(watch.log()))
    };
    wait_for("1 Kustomization: 1 progressing");
    assert_contains(&t.cli(&["reconcile", "app", "--timeout=1s"]).fails(), &["no result after 1s"]);
    let _holdfast = t.start(&[]);
    wait_for("1 Kustomization: 1 ready");
}

#[test]
fn only_what_is_not_healthy_has_its_pods_read_and_no_pod_is_watched() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let deployment = |name, replicas| {
        merged(t.workload("Deployment", name, json!({})), json!({"spec": {"replicas": replicas}}))
    };
    t.repo.put("app/all.yaml", [deployment("idle", 0), deployment("stuck", 1)]);
    t.push();
    t.create("app", json!({"wait": true, "timeout": "1h"}));
    let mut calls = Vec::new();
    eventually("two looks at the Pods", || {
        calls.extend(proxy.take_calls().into_iter().filter(|call| call.path.ends_with("/pods")));
        (calls.len() >= 2).then_some(()).ok_or_else(String::new)
    });
    assert!(
        calls
            .iter()
            .all(|it| it.namespace() == t.ns && !it.is_watch() && it.query.contains("stuck")),
        "{calls:#?}"
    );
}

#[test]
fn a_failed_dependency_is_named_before_a_slow_one_and_a_deadlock_is_called_one() {
    let t = Scenario::new();
    let wait = json!({"wait": true, "timeout": "1h"});
    t.repo.write("broken/a.yaml", "kind: [");
    t.repo.put("slow/a.yaml", [t.kustomization("child", json!({"dependsOn": [{"name": "slow"}]}))]);
    t.push();
    t.create("broken", json!({})).wait_failed("BuildFailed");
    t.create("slow", wait);
    let last = t.create("last", json!({"dependsOn": [{"name": "slow"}, {"name": "broken"}]}));
    last.wait_error(&[&format!("dependency '{}/broken'", t.ns)]);
    t.cli(&["get", "slow"]).wait_printed(&["they wait for each other"]);
    t.cli(&["pause", "slow"]).ok();
    assert!(rows(&t.cli(&["get", "--failing"]).ok()).contains(&"slow"));
}

#[test]
fn a_paused_object_shows_who_and_why_in_the_table_and_the_tree() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    t.cli(&["pause", "cm/a", "--for=2h", "--reason=trial"]).ok();
    app.reconcile();
    let pause = ["paused until 20", ": trial (by admin)"];
    assert_contains(&t.cli(&["tree", "app"]).ok(), &pause);
    assert_contains(&t.cli(&["get"]).ok(), &[pause[0], pause[1], "1 Kustomization: 1 paused"]);
}

#[test]
fn a_viewer_without_nodes_and_sets_gets_the_rest_and_a_line_for_each() {
    let t = Scenario::new();
    let spec = json!({"spec": {"version": "1", "upgrade": {"image": "example.com/a"}}});
    t.api.apply(&t.manifest("upgrade.cattle.io/v1", "Plan", "os", spec));
    let viewer = t.viewer(&["configmaps"]);
    eventually("the Plan", || {
        let printed = t.cli(&["get", "os", "--kubeconfig", &viewer]).run().stdout;
        printed.contains("Nodes are not shown: you may not").then_some(()).ok_or(printed)
    });
    assert_contains(
        &t.cli(&["get", "plans", "Plan.upgrade.cattle.io/os"]).ok(),
        &["not reconciled yet"],
    );
    let warnings = t.cli(&["get", "--kubeconfig", &viewer]).run().stderr;
    assert_contains(&warnings, &["KustomizationSets in the namespace"]);
}

#[test]
fn more_than_a_page_of_kustomizations_is_shown_whole() {
    let t = Scenario::sharded();
    let all: Vec<_> = (0..260).map(|n| t.create(&format!("app{n}"), json!({}))).collect();
    t.cli(&["get"]).wait_printed(&["260 Kustomizations", "app99 "]);
    all.iter().for_each(Object::delete);
}

//! `holdfast rollback`, and the annotation behind it.

use super::*;

#[test]
fn a_rollback_shows_its_diff_holds_what_a_commit_would_and_ends_with_the_fix() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let (app, good) = t.judged_app(&[("a", "1"), ("old", "1")], json!({}));
    t.repo.put(
        "app/more.yaml",
        [t.claim("data", "fast"), annotated(t.config_map("kept", "1"), KEEP, "keep")],
    );
    let bad = t.push_app(&[("a", "2"), ("new", "1")]);
    app.wait_applied(&bad);
    let stay =
        [t.object("PersistentVolumeClaim", "data").pin(), t.object("ConfigMap", "kept").pin()];

    let asked = t.cli(&["rollback", "app"]).run();
    assert_contains(
        &asked.stdout,
        &[
            "-  value: \"2\"",
            "+  value: \"1\"",
            "create ConfigMap/",
            "prune ConfigMap/",
            "hold PersistentVolumeClaim/",
        ],
    );
    assert_contains(&asked.stderr, &["nothing was rolled back", "--yes"]);
    assert!(app.get()["metadata"]["annotations"][PIN].is_null());

    let revert = format!("git revert {}..{}", digits(&good), digits(&bad));
    assert_contains(&t.cli(&["rollback", "app", "--yes"]).ok(), &[&revert, "holdfast resume app"]);
    assert_eq!(app.wait_applied(&good)["metadata"]["annotations"][PIN], good);
    assert_contains(
        &app.wait_condition("RolledBack", "True"),
        &["rolled back from", &digits(&bad)[..8], "by "],
    );
    t.object("ConfigMap", "new").wait_gone();
    t.wait_listed("app", "PersistentVolumeClaim", "data", "held");
    assert_eq!((t.value_of("a"), t.value_of("old")), (json!("1"), json!("1")));
    app.wait_event("Normal", &["rolled back from"]);
    for arguments in [&["get", "app"][..], &["get", "--failing"]] {
        assert_contains(&t.cli(arguments).ok(), &[&revert]);
    }
    assert_contains(
        &holdfast.get("/metrics").1,
        &[&format!(r#"holdfast_pinned{{kind="Kustomization",name="app",namespace="{}"}} 1"#, t.ns)],
    );

    // A commit that builds to the same is no fix, and the pinned revision outlasts the cache.
    t.repo.write("README.md", "Nothing reads this.");
    t.source().wait_field("/status/artifact/revision", t.push());
    holdfast.kill();
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "drift"}}));
    holdfast.restart_empty();
    t.object("ConfigMap", "a").wait_field("/data/value", "1");
    assert_eq!(app.reconcile()["status"]["lastAppliedRevision"], good);

    t.repo.git(&revert.split(' ').skip(1).chain(["--no-edit"]).collect::<Vec<_>>());
    let fixed = app.wait_applied(&t.push());
    assert!(
        fixed["metadata"]["annotations"][PIN].is_null()
            && condition(&fixed, "RolledBack").is_null()
    );
    stay.iter().for_each(|it| drop(it.assert_survives()));
    assert_eq!(t.outcomes("app"), ["Succeeded", "RolledBack", "Succeeded"]);
}

#[test]
fn a_held_pin_and_one_set_by_hand_end_only_with_resume_and_no_parent_undoes_them() {
    let t = Scenario::new();
    let first = t.push_app(&[("a", "1")]);
    t.repo.put("parent/app.yaml", [t.kustomization("app", json!({}))]);
    let second = t.push_app(&[("a", "2")]);
    let (parent, app) = (t.sync("parent", json!({})), t.object("Kustomization", "app"));
    t.object("ConfigMap", "a").wait_field("/data/value", "2");
    app.wait_ready();
    let commit = |revision: &str| revision.rsplit(':').next().unwrap().to_owned();
    let by_hand = format!("{PIN}={}", commit(&second));
    let pins = [
        (t.cli(&["rollback", "app", "--to", &commit(&first), "--hold", "--yes"]), "1", "7m"),
        (t.tool("kubectl", &["annotate", "kustomization/app", &by_hand]), "2", "8m"),
    ];
    for (mut pin, value, timeout) in pins {
        pin.ok();
        app.wait_condition("RolledBack", "True");
        t.repo.put("parent/app.yaml", [t.kustomization("app", json!({"timeout": timeout}))]);
        let newest = t.push_app(&[("a", timeout)]);
        parent.wait_applied(&newest);
        assert_eq!(
            (&app.reconcile()["spec"]["timeout"], t.value_of("a")),
            (&json!(timeout), json!(value))
        );

        // Neither the end of a pause nor `--all` lets the rolled back revision in again.
        t.cli(&["pause", "app"]).ok();
        assert_contains(&t.cli(&["resume", "app"]).run().stderr, &["its pin stays"]);
        t.cli(&["resume", "--all"]).ok();
        assert!(app.get()["metadata"]["annotations"][PIN].is_string());
        assert_contains(&t.cli(&["resume", "app"]).ok(), &["no longer pinned"]);
        app.wait_applied(&newest);
    }
}

#[test]
fn a_revision_that_cannot_be_had_is_refused_and_changes_nothing() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let (app, first) = t.judged_app(&[("a", "1")], json!({}));
    assert_contains(
        &t.cli(&["rollback", "app", "--yes"]).fails(),
        &["no healthy revision before", "--to"],
    );
    assert_contains(
        &t.cli(&["rollback", "app", "--to=abc1234", "--yes"]).fails(),
        &["all 40 digits"],
    );
    app.wait_applied(&t.push_app(&[("a", "2"), ("b", "1")]));
    let newest = t.rewrite_history();
    app.wait_applied(&newest);
    assert_contains(
        &t.cli(&["rollback", "app", "--yes"]).fails(),
        &["is not rolled back", &first, "cannot be fetched"],
    );
    assert!(app.get()["metadata"]["annotations"][PIN].is_null());

    holdfast.restart_empty();
    for (pin, cause) in
        [(first.as_str(), "cannot be fetched from GitRepository"), ("yesterday", "all 40 digits")]
    {
        app.annotate(PIN, pin);
        assert_eq!(condition(&app.wait_error(&[pin, cause]), "RolledBack")["status"], "Unknown");
        assert_eq!((t.value_of("a"), t.value_of("b")), (json!("2"), json!("1")));
    }
    app.annotate(PIN, Value::Null);
    app.wait_applied(&newest);
}

#[test]
fn a_rollback_deletes_nothing_that_the_revision_took_over() {
    let t = Scenario::new();
    t.repo.put(
        "other/all.yaml",
        [t.config_map("moved", "1"), t.config_map("stays", "1"), t.config_map("deeper", "1")],
    );
    let (app, good) = t.judged_app(&[("a", "1")], json!({}));
    let other = t.sync("other", json!({}));
    t.api.apply(&t.config_map("by-hand", "1"));
    let older = ["moved", "by-hand", "deeper"].map(|name| t.object("ConfigMap", name).pin());

    t.repo
        .put("other/all.yaml", [t.config_map("stays", "1")])
        .put("child/all.yaml", [t.config_map("deeper", "1")]);
    t.repo.put("app/child.yaml", [t.kustomization("child", json!({}))]);
    let bad = t.push_app(&[("a", "2"), ("moved", "1"), ("by-hand", "1"), ("new", "1")]);
    for it in [&app, &t.object("Kustomization", "child")] {
        it.wait_applied(&bad);
    }
    other.wait_inventory(t.ids(&["stays"]));

    t.cli(&["rollback", "app", "--yes"]).ok();
    app.wait_applied(&good);
    for (kind, name) in
        [("ConfigMap", "moved"), ("ConfigMap", "by-hand"), ("Kustomization", "child")]
    {
        assert_contains(
            text(&t.wait_listed("app", kind, name, "held")["reason"]),
            &["may be older"],
        );
    }
    older.iter().for_each(|it| drop(it.assert_survives()));
    t.cli(&["approve", "app", "kustomization/child"]).ok();
    t.object("ConfigMap", "new").wait_gone();
    older[2].wait_gone();
}

#[test]
fn a_pin_waits_for_a_window_and_a_dependant_for_the_pin() {
    let t = Scenario::new();
    t.repo.put("after/b.yaml", [t.config_map("b", "1")]);
    let (app, good) = t.judged_app(&[("a", "1")], json!({}));
    app.wait_applied(&t.push_app(&[("a", "2")]));
    let after = t.sync("after", json!({"dependsOn": [{"name": "app"}]}));
    let policy = t.policy(crate::policies::closed().0);
    assert_contains(
        &t.cli(&["rollback", "app", "--yes"]).run().stderr,
        &["the rollback waits", "windows of SyncPolicy policy"],
    );
    app.wait_message("Waiting", &[&good]);
    assert_eq!(t.value_of("a"), "2");
    policy.delete();
    app.wait_applied(&good);
    assert_eq!(condition(&after.reconcile(), "Ready")["status"], "True");

    t.repo.put("after/b.yaml", [t.config_map("b", "2")]);
    t.push();
    after.wait_error(&["is pinned to another revision"]);
    after.wait_applied(&t.push_app(&[("a", "3")]));
}

#[test]
fn an_artifact_of_a_registry_is_pinned_by_its_digest() {
    let (t, registry) = (Scenario::new(), Registry::start());
    let push = |value| {
        registry.push("app:latest", &t.repo.put("app/a.yaml", [t.config_map("a", value)]).dir)
    };
    let first = push("1");
    t.source_of("OCIRepository", "repo", json!({"url": registry.url("app"), "interval": "200ms"}));
    let app = t.create("app", json!({"sourceRef": {"kind": "OCIRepository"}}));
    app.wait_applied(&first);
    for value in ["2", "3"] {
        app.wait_applied(&push(value));
    }
    t.cli(&["rollback", "app", "--to", digits(&first), "--yes"]).ok();
    app.wait_applied(&first);
    assert_eq!(t.value_of("a"), "1");
    app.wait_applied(&push("4"));
}

#[test]
fn a_pin_costs_no_request_and_no_fetch_while_idle() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
    t.policy(json!({"rollback": {}}));
    let (app, good) = t.judged_app(&[("a", "1")], json!({"interval": "100ms"}));
    wait_idle(&t, &holdfast, &proxy);
    t.push_app(&[("a", "bad")]);
    app.wait_condition("RolledBack", "True");
    t.source().wait_field("/status/artifact/revision", t.push());
    app.wait_applied(&good);
    wait_idle(&t, &holdfast, &proxy);
    let builds = || holdfast.log().matches("\"building\"").count();
    let before = builds();
    wait_idle(&t, &holdfast, &proxy);
    assert_eq!(builds(), before);
}

use super::*;

#[test]
fn each_revision_that_changed_something_has_a_row_with_its_commit_and_its_objects() {
    let t = Scenario::new();
    let (app, first) = t.judged_app(&[("a", "1"), ("old", "1")], json!({"wait": true}));
    let stored = t.object("Secret", "holdfast-history-app");
    let before = stored.get();
    t.repo.write("README.md", "Nothing reads this.");
    app.wait_applied(&t.push());
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "drift"}}));
    app.wait_event("Normal", &["a configured"]);
    assert_eq!(stored.get(), before);

    t.repo
        .put("app/all.yaml", [t.config_map("a", "2"), t.config_map("new", "1")])
        .git(&["add", "--all"]);
    t.repo.git(&[
        "commit",
        "--message=Use \x1b[2J two",
        "--author=Platform team <team@example.com>",
    ]);
    t.source().reconcile();
    let second = format!("master@sha1:{}", t.repo.git(&["rev-parse", "HEAD"]));
    app.wait_applied(&second);
    t.repo.write("app/broken.yaml", "kind: [");
    t.push();
    app.wait_failed("BuildFailed");
    t.repo.remove("app/broken.yaml");
    t.push_app(&[("a", "bad"), ("new", "1")]);
    app.wait_failed("HealthCheckFailed");

    assert_eq!(t.outcomes("app"), ["Unhealthy", "Failed", "Succeeded", "Succeeded"]);
    let rows = t.attempts("app");
    let told = json!([
        rows[2]["revision"],
        rows[2]["author"],
        rows[2]["created"],
        rows[2]["changed"],
        rows[2]["deleted"]
    ]);
    assert_eq!(
        (told, &rows[3]["revision"]),
        (json!([second, "Platform team", 1, 1, 1]), &json!(first))
    );
    assert!(rows.iter().all(|it| it["durationSeconds"].is_number() && it["started"].is_string()));
    let table = t.cli(&["history", "app"]).ok();
    assert_contains(
        &table,
        &["1 created, 1 changed, 1 deleted", r"Use \u{1b}[2J two (Platform team)", "broken.yaml"],
    );
    let named = t.cli(&["history", "app", digits(&second)]).ok();
    assert_contains(&named, &["/new created", "/a changed", "/old deleted"]);
    assert_contains(
        &t.cli(&["history", "app", "0123456789"]).fails(),
        &["has no revision 0123456789"],
    );
    assert_contains(&t.cli(&["get", "app"]).ok(), &["History:", "Unhealthy; objects: 1 changed"]);

    app.delete();
    stored.wait_gone();
}

#[test]
fn it_holds_twenty_attempts_across_a_restart() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let (app, _) = t.judged_app(&[("a", "0")], json!({}));
    let mut last = String::new();
    for value in 1..=21 {
        last = t.push_app(&[("a", &value.to_string())]);
        app.wait_applied(&last);
    }
    assert_contains(
        &holdfast.get("/metrics").1,
        &[r#"holdfast_attempts_total{kind="Kustomization",outcome="Succeeded"} 22"#],
    );
    let rows = t.attempts("app");
    assert_eq!((rows.len(), text(&rows[0]["revision"])), (20, last.as_str()));
    holdfast.restart_empty();
    app.reconcile();
    assert_eq!(t.attempts("app"), rows);
}

#[test]
fn an_owner_that_is_older_than_its_history_can_be_rolled_back_by_its_status() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let (app, first) = t.judged_app(&[("a", "1")], json!({}));
    holdfast.kill();
    t.object("Secret", "holdfast-history-app").delete();
    t.api.apply(&t.sync_policy("policy", json!({"rollback": {}})));
    holdfast.restart();
    t.push_app(&[("a", "bad")]);
    app.wait_condition("RolledBack", "True");
    app.wait_applied(&first);
    assert_eq!(t.outcomes("app"), ["Succeeded", "RolledBack", "Succeeded"]);
}

#[test]
fn a_history_of_a_later_release_is_left_alone_and_stops_only_what_needs_approval() {
    let t = Scenario::new();
    let (app, _) = t.judged_app(&[("a", "1")], json!({}));
    let stored = t.object("Secret", "holdfast-history-app");
    let before = stored.patch(json!({"metadata": {"labels": {"holdfast.dev/history": "2"}}}));
    app.wait_applied(&t.push_app(&[("a", "2")]));
    app.wait_event("Warning", &["the history could not be stored", "format 2"]);
    assert_contains(
        &t.cli(&["history", "app"]).fails(),
        &["format 2", "run a release that reads it"],
    );

    t.policy(json!({"approval": "Always"}));
    t.push_app(&[("a", "3")]);
    app.wait_error(&["format 2"]);
    assert_eq!((t.value_of("a"), stored.get()), (json!("2"), before));
}

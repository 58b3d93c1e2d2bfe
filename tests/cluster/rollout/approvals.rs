//! `SyncPolicy.spec.approval`

use super::*;
use crate::support::alerts::Service;

#[test]
fn a_change_waits_with_its_preview_and_an_approval_covers_only_that() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let mut holdfast = t.start(&[]);
    t.notify("all", json!({"type": "generic", "address": service.url()}), json!({}));
    t.await_alerts();
    t.repo.put("app/secret.yaml", [t.secret("login", json!({"password": "first-password"}))]);
    let (app, in_force) = t.judged_app(&[("a", "1"), ("old", "1")], json!({}));
    t.policy(json!({"approval": "Always"}));

    t.repo.put("app/secret.yaml", [t.secret("login", json!({"password": "second-password"}))]);
    let first = t.push_app(&[("a", "2")]);
    let stale = awaited_digest(&app, &[&first, "2 to update", "1 to prune", "SyncPolicy policy"]);
    let waiting = app.get();
    assert_eq!(
        (
            text(&condition(&waiting, "Waiting")["reason"]),
            text(&condition(&waiting, "Ready")["status"])
        ),
        ("ApprovalNeeded", "True")
    );
    service.wait(&["ApprovalNeeded", "holdfast approve kustomization/app"]);
    assert_contains(
        &t.cli(&["get", "--failing"]).ok(),
        &[&format!("holdfast approve app -n {} --digest {stale}", t.ns)],
    );
    assert_contains(
        &holdfast.get("/metrics").1,
        &[&format!(
            r#"holdfast_awaiting_approval{{kind="Kustomization",name="app",namespace="{}"}} 1"#,
            t.ns
        )],
    );
    let shown = t.cli(&["approve", "app", "--dry-run"]).ok();
    assert_contains(
        &shown,
        &["+  value: \"2\"", "prune ConfigMap/", "password: '*** (after)'", &stale],
    );
    assert!(!shown.contains("-password") && !shown.contains("c2Vjb25k"), "{shown}");

    let second = t.push_app(&[("a", "3")]);
    let digest = awaited_digest(&app, &[&second]);
    assert_contains(
        &t.cli(&["approve", "app", "--digest", &stale]).fails(),
        &["has changed", "nothing was approved"],
    );
    app.annotate("holdfast.dev/approve", stale);

    // The revision in force is kept up meanwhile, from an empty cache too.
    holdfast.kill();
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "drift"}}));
    holdfast.restart_empty();
    t.object("ConfigMap", "a").wait_field("/data/value", "1");
    t.repo.write("README.md", "Nothing reads this.");
    let third = t.push();
    assert_eq!(awaited_digest(&app, &[&third]), digest);
    assert_eq!(
        (text(&app.get()["status"]["lastAppliedRevision"]), t.value_of("old")),
        (in_force.as_str(), json!("1"))
    );

    t.cli(&["approve", "app", "--digest", &digest]).ok();
    assert!(condition(&app.wait_applied(&third), "Waiting").is_null());
    t.object("ConfigMap", "old").wait_gone();
    app.wait_applied(&t.push());
    let who =
        t.tool("kubectl", &["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"]).ok();
    assert_eq!(t.attempts("app")[0]["approvedBy"], who);
    assert!(t.object("Secret", "holdfast-history-app").get()["data"]["preview.json.gz"].is_null());
}

#[test]
fn under_deletions_only_what_deletes_waits_and_an_old_approval_covers_nothing() {
    let t = Scenario::new();
    t.policy(json!({"approval": "Deletions"}));
    t.repo.put(
        "app/more.yaml",
        [
            annotated(t.config_map("kept", "1"), KEEP, "keep"),
            t.config_map("moved", "1"),
            t.immutable("fixed", "1"),
        ],
    );
    t.repo.put("other/b.yaml", [t.config_map("b", "1")]);
    let (app, _) = t.judged_app(&[("a", "1"), ("old", "1")], json!({"force": true}));
    t.sync("other", json!({}));
    t.repo
        .put("app/more.yaml", [t.immutable("fixed", "1")])
        .put("other/moved.yaml", [t.config_map("moved", "1")]);
    app.wait_applied(&t.push_app(&[("a", "2"), ("old", "1")]));
    t.object("ConfigMap", "moved").wait_owner("other");

    for _ in 0..2 {
        let revision = t.push_app(&[("a", "3")]);
        awaited_digest(&app, &[&revision, "1 to prune"]);
        app.reconcile();
        assert_eq!((t.value_of("a"), t.value_of("old")), (json!("2"), json!("1")));
        assert_contains(
            &t.cli(&["approve", "app"]).ok(),
            &["prune ConfigMap/", "Approved with holdfast.dev/approve"],
        );
        app.wait_applied(&revision);
        t.object("ConfigMap", "old").wait_gone();
        app.wait_applied(&t.push_app(&[("a", "2"), ("old", "1")]));
    }
    t.repo.put("app/more.yaml", [t.immutable("fixed", "2")]);
    awaited_digest(&app, &[&t.push(), "1 to recreate"]);
}

#[test]
fn a_move_that_turns_into_a_deletion_is_held() {
    let t = Scenario::new();
    t.repo.put("other/b.yaml", [t.config_map("b", "1")]);
    let (app, _) = t.judged_app(&[("a", "1"), ("moved", "1")], json!({}));
    t.sync("other", json!({})).patch(json!({"spec": {"suspend": true}}));
    t.policy(json!({"approval": "Deletions"}));
    let moved = t.object("ConfigMap", "moved").pin();
    t.repo.put("other/moved.yaml", [t.config_map("moved", "1")]);
    app.wait_applied(&t.push_app(&[("a", "1")]));
    t.repo.remove("other/moved.yaml");
    t.push();
    assert_contains(
        text(&t.wait_listed("app", "ConfigMap", "moved", "held")["reason"]),
        &["none has covered this deletion"],
    );
    // Nor does a rollback to this revision delete it.

    app.wait_applied(&t.push_app(&[("a", "2")]));
    t.cli(&["rollback", "app", "--yes"]).ok();
    app.wait_condition("RolledBack", "True");
    assert_eq!(t.value_of("a"), "1");
    moved.assert_survives();
    t.cli(&["approve", "app"]).ok();
    moved.wait_gone();
}

#[test]
fn a_first_apply_waits_a_rollback_does_not_and_its_fix_does() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
    t.policy(json!({"approval": "Always", "rollback": {}}));
    let good = t.push_app(&[("a", "1")]);
    let app = t.create("app", merged(judged(), json!({"interval": "100ms"})));
    let approve = |revision: &str| {
        t.cli(&["approve", "app", "--digest", &awaited_digest(&app, &[revision])]).ok()
    };
    app.wait_failed("ApprovalNeeded");
    wait_idle(&t, &holdfast, &proxy);
    assert!(!t.object("ConfigMap", "a").exists());
    approve(&good);
    app.wait_applied(&good);

    approve(&t.push_app(&[("a", "bad")]));
    app.wait_condition("RolledBack", "True");
    app.wait_applied(&good);
    let fix = t.push_app(&[("a", "2")]);
    awaited_digest(&app, &[&fix]);
    wait_idle(&t, &holdfast, &proxy);
    assert_eq!(
        (&app.get()["metadata"]["annotations"][PIN], t.value_of("a")),
        (&json!(good), json!("1"))
    );
    approve(&fix);
    app.wait_applied(&fix);

    // Nobody has seen the diff of a pin that was set by hand.
    app.annotate(PIN, good.as_str());
    approve(&good);
    app.wait_applied(&good);
}

#[test]
fn a_preview_that_is_too_large_names_every_object_and_says_what_it_lacks() {
    let t = Scenario::new();
    let (app, _) = t.judged_app(&[("a", "1")], json!({}));
    t.policy(json!({"approval": "Always"}));
    let large = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(700_000));
    let revision = t.push_app(&[("a", "2"), ("large", &large), ("larger", &large)]);
    awaited_digest(&app, &[&revision]);
    let shown = t.cli(&["approve", "app"]).run();
    assert_contains(&shown.stdout, &["+  value: \"2\"", "/large\n", "/larger\n"]);
    assert_contains(&shown.stderr, &["400 KiB", "lacks the diffs of 2 objects"]);
    app.wait_applied(&revision);
}

#[test]
fn a_change_to_a_paused_object_is_shown_and_a_revision_in_force_that_is_lost_is_told_of() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let (app, in_force) = t.judged_app(&[("a", "1")], json!({}));
    t.policy(json!({"approval": "Always"}));
    t.cli(&["pause", "configmap/a"]).ok();
    awaited_digest(&app, &[&t.push_app(&[("a", "later")]), "1 to defer"]);
    assert_contains(
        &t.cli(&["approve", "app", "--dry-run"]).ok(),
        &["defer ConfigMap/", "when that ends", "+  value: later"],
    );

    t.source().wait_field("/status/artifact/revision", t.rewrite_history());
    holdfast.restart_empty();
    awaited_digest(&app, &["drift is not corrected meanwhile", &in_force, "cannot be fetched"]);
}

#[test]
fn a_preview_that_fails_before_its_deletions_asks_all_the_same() {
    let t = Scenario::new();
    let (app, _) = t.judged_app(&[("a", "1"), ("old", "1")], json!({}));
    t.policy(json!({"approval": "Deletions"}));
    t.repo.put("app/refused.yaml", [t.service("refused", json!({"type": "Nonsense"}))]);
    awaited_digest(&app, &[&t.push_app(&[("a", "2")]), "its preview has errors"]);
    assert_contains(&t.cli(&["approve", "app", "--dry-run"]).run().stderr, &["Nonsense"]);
    assert_eq!(t.value_of("a"), "1");
}

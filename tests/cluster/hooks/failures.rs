use super::{NOTHING, POLICY, WEIGHT};
use crate::support::*;

#[test]
fn failed_pre_hook_stops_the_apply_and_only_it_is_tried_again() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("second", Fate::Fail);
    let hooks = [t.hook("first", "1", "pre-install"), t.hook("second", "1", "pre-install")];
    t.repo.put("app/hooks.yaml", hooks).put("app/a.yaml", [t.config_map("a", "1")]);
    let revision = t.push();
    let app = t.create("app", json!({}));
    assert_contains(
        &app.wait_failed("HookFailed"),
        &["second", "pre-install", "BackoffLimitExceeded"],
    );
    let row = t.wait_listed("app", "Job", "second", "hook-failed");
    assert_contains(text(&row["advice"]), &["kubectl logs job/second"]);
    assert!(!t.object("ConfigMap", "a").exists());

    let failed = t.object("Job", "second").pin();
    t.repo.write("README.md", "unrelated");
    let unrelated = t.push();
    assert_ne!(revision, unrelated);
    app.wait_field("/status/lastAttemptedRevision", unrelated.as_str());
    failed.assert_survives();

    node.set("second", Fate::Succeed);
    app.patch(json!({"spec": {"retryInterval": "1s"}}));
    app.wait_applied(&unrelated);
    assert_eq!(node.take_runs(), ["first", "second", "second"]);
}

#[test]
fn post_hook_that_never_ends_fails_at_the_timeout_and_stops_the_prune() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.config_map("old", "1")]);
    let app = t.sync("app", json!({}));
    let old = t.object("ConfigMap", "old").pin();

    node.set("endless", Fate::Hang);
    let hook = annotated(t.hook("endless", "1", "post-upgrade"), POLICY, "hook-failed");
    t.repo.put("app/all.yaml", [t.config_map("a", "2"), hook]);
    let revision = t.push();
    node.wait_runs(&["endless"]);
    app.patch(json!({"spec": {"timeout": "3s"}}));
    assert_contains(&app.wait_failed("HookFailed"), &["endless", "timeout of 3s"]);
    t.object("Job", "endless").wait_gone();
    assert_eq!(t.object("ConfigMap", "a").get()["data"]["value"], "2");
    old.assert_survives();

    node.set("endless", Fate::Succeed);
    app.patch(json!({"spec": {"timeout": "1m"}}));
    app.request_reconcile();
    app.wait_applied(&revision);
    old.assert_deleted();
}

#[test]
fn bad_annotation_is_named_and_changes_nothing() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.config_map("old", "1")]);
    let app = t.sync("app", json!({}));
    let (a, old) = (t.object("ConfigMap", "a").pin(), t.object("ConfigMap", "old").pin());
    for (key, value) in
        [("helm.sh/hook", "post-instal"), (POLICY, "hook-succeded"), (WEIGHT, "heavy")]
    {
        let hook = annotated(t.hook("job", "1", "post-upgrade"), key, value);
        t.repo.put("app/all.yaml", [t.config_map("a", "2"), hook]);
        t.push();
        app.wait_error(&[&format!("Job/{}/job", t.ns), key, value]);
        assert_eq!(a.assert_survives()["data"]["value"], "1");
        old.assert_survives();
    }
    assert_eq!(node.take_runs(), NOTHING);
}

#[test]
fn hook_deletes_no_namesake_that_is_kept_or_is_no_hook() {
    let t = Scenario::new();
    let kept = t.api.apply(&annotated(t.config_map("kept", "old"), KEEP, "keep")).pin();
    let stranger = t.api.apply(&t.config_map("stranger", "theirs")).pin();
    let hook = |name| {
        let hook = annotated(t.config_map(name, "new"), "helm.sh/hook", "pre-install");
        annotated(hook, POLICY, "hook-succeeded,hook-failed")
    };
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), hook("kept"), hook("stranger")]);
    t.push();
    assert_contains(
        &t.create("app", json!({})).wait_failed("HookFailed"),
        &["stranger", "is not a hook"],
    );
    assert_eq!(kept.assert_survives()["data"]["value"], "new");
    assert_eq!(stranger.assert_survives()["data"]["value"], "theirs");
}

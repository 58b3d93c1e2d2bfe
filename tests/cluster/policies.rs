//! SyncPolicies.

use chrono::{SecondsFormat, TimeDelta, Timelike, Utc};

use crate::support::*;

/// Writes a ConfigMap for each name and value into `./app`.
fn put(t: &Scenario, values: &[(&str, &str)]) {
    t.repo.put("app/all.yaml", values.iter().map(|(name, value)| t.config_map(name, value)));
}

fn set_value(object: &Object, value: &str) {
    object.patch(json!({"data": {"value": value}}));
}

fn value(object: &Object) -> Value {
    object.get()["data"]["value"].take()
}

/// A window that opens in about twelve hours, and that time.
pub fn closed() -> (Value, String) {
    let opening = Utc::now() + TimeDelta::hours(12);
    let schedule = format!("0 {} * * *", opening.hour());
    let windows = json!({"windows": [{"kind": "Allow", "schedule": schedule, "duration": "1h"}]});
    (windows, opening.format("%Y-%m-%dT%H:00:00Z").to_string())
}

#[test]
fn reported_drift_names_objects_fields_and_managers_and_stays() {
    let t = Scenario::new();
    let policy = t.policy(json!({"drift": "Report"}));
    put(&t, &[("a", "1"), ("b", "1"), ("c", "1")]);
    let secret = |value| json!({"stringData": {"password": value}});
    t.repo.put("app/secret.yaml", [t.manifest("v1", "Secret", "login", secret("in-git"))]);
    let app = t.sync("app", json!({}));
    let [a, b, c] = ["a", "b", "c"].map(|name| t.object("ConfigMap", name));

    a.patch_as("tuner", json!({"data": {"value": "2"}}));
    b.delete();
    c.patch(json!({"data": {"extra": "1"}}));
    t.object("Secret", "login").patch(secret("by-hand"));
    let parts = [
        "/a: it differs from Git in data.value (by tuner)",
        "/b: it was deleted",
        "/c: it differs from Git in data.extra (by kubectl-patch)",
        "/login: it differs from Git in data.password (by kubectl-patch)",
    ];
    let message = app.wait_message("Drifted", &parts);
    assert_eq!(message.lines().count(), parts.len());
    app.wait_event("Warning", &parts[..1]);
    app.wait_ready();
    assert_contains(&t.cli(&["get", "app"]).ok(), &["/a: drifted", "data.value (by tuner)"]);
    assert_eq!((value(&a), b.exists()), (json!("2"), false));

    // The field is the tuner's by now, so neither edit shows in holdfast's managed fields.
    a.patch_as("tuner", json!({"data": {"value": "1"}}));
    app.wait("not name a", |it| !text(&condition(it, "Drifted")["message"]).contains("/a:"));
    a.patch_as("tuner", json!({"data": {"value": "3"}}));
    app.wait_message("Drifted", &parts[..1]);

    policy.patch(json!({"spec": {"drift": "Correct"}}));
    app.wait_without("Drifted");
    assert_eq!((value(&a), value(&b)), (json!("1"), json!("1")));
    assert_eq!(c.get()["data"], json!({"value": "1"}));
}

#[test]
fn drift_that_is_left_alone_outlives_restarts_and_unrelated_commits() {
    for (drift, is_reported) in [("Report", true), ("Ignore", false)] {
        let t = Scenario::sharded();
        let mut holdfast = t.start(&[]);
        put(&t, &[("a", "1"), ("b", "1"), ("gone", "1")]);
        let app = t.sync("app", json!({}));
        let [a, b, gone] = ["a", "b", "gone"].map(|name| t.object("ConfigMap", name));

        holdfast.kill();
        t.api.apply(&t.sync_policy("policy", json!({"drift": drift})));
        set_value(&a, "by-hand");
        gone.delete();
        holdfast.restart();
        app.reconcile();

        holdfast.kill();
        put(&t, &[("a", "1"), ("b", "2"), ("gone", "1")]);
        let revision = t.push();
        holdfast.restart();
        let status = app.wait_applied(&revision);
        assert_eq!((value(&a), value(&b), gone.exists()), (json!("by-hand"), json!("2"), false));
        assert_eq!(condition(&status, "Drifted")["status"] == "True", is_reported);

        put(&t, &[("a", "2"), ("b", "2")]);
        assert!(condition(&app.wait_applied(&t.push()), "Drifted").is_null());
        assert_eq!(value(&a), "2");
    }
}

#[test]
fn a_revert_is_applied_though_the_reverted_commit_was_cut_off() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let mut holdfast = t.start_behind(&proxy, &[]);
    t.policy(json!({"drift": "Ignore"}));
    put(&t, &[("a", "1")]);
    let app = t.sync("app", json!({}));
    let (a, path) = (t.object("ConfigMap", "a"), app.path.clone());

    proxy.intercept(move |call| match call.is_write() {
        true if call.path.ends_with("/configmaps/a") => Verdict::DropAnswer,
        true if call.path.starts_with(&path) => Verdict::Hang,
        _ => Verdict::Pass,
    });
    put(&t, &[("a", "2")]);
    t.push();
    a.wait_field("/data/value", "2");
    holdfast.kill();
    proxy.pass_all();
    put(&t, &[("a", "1")]);
    let revision = t.push();
    holdfast.restart();
    app.wait_applied(&revision);
    assert_eq!(value(&a), "1");
}

#[test]
fn resync_really_applies_again_and_the_first_apply_does_not_wait_for_it() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let policy = t.policy(json!({"resync": true}));
    put(&t, &[("a", "1")]);
    let app = t.sync("app", json!({}));
    let applies = || {
        let calls = proxy.take_calls();
        calls.iter().filter(|call| call.is_write() && call.path.ends_with("/configmaps/a")).count()
    };
    assert_eq!(applies(), 1);

    let rhythm = json!({"maxRetries": 2, "resyncDelay": "1s", "backoffDelay": "1h"});
    policy.patch(json!({"spec": {"resyncPolicy": rhythm}}));
    let mut resyncs = 0;
    eventually("two resyncs", || {
        resyncs += applies();
        if resyncs == 2 { Ok(()) } else { Err(format!("{resyncs}")) }
    });
    app.reconcile();
    assert_eq!(applies(), 0);

    policy.patch(json!({"spec": {"drift": "Ignore", "resyncPolicy": {"maxRetries": -1}}}));
    let a = t.object("ConfigMap", "a");
    set_value(&a, "by-hand");
    a.wait_field("/data/value", "1");
    policy.delete();
}

#[test]
fn outside_a_window_a_revision_waits_and_the_one_in_force_is_kept_up() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    put(&t, &[("a", "1"), ("old", "1")]);
    let app = t.sync("app", json!({}));
    let in_force = app.get()["status"]["lastAppliedRevision"].take();
    let [a, old, new] = ["a", "old", "new"].map(|name| t.object("ConfigMap", name));
    let (windows, opening) = closed();
    let policy = t.policy(windows);

    put(&t, &[("a", "2"), ("new", "1")]);
    let revision = t.push();
    app.wait_message("Waiting", &[&opening, &revision, "SyncPolicy policy"]);
    assert_contains(&t.cli(&["get"]).ok(), &[&format!("waits until {opening}")]);
    assert_contains(&t.cli(&["get", "app"]).ok(), &[&opening, &revision]);
    set_value(&a, "by-hand");
    a.wait_field("/data/value", "1");

    // With an empty cache, as in a new Pod.
    holdfast.kill();
    set_value(&a, "meanwhile");
    let _holdfast = t.start(&[]);
    a.wait_field("/data/value", "1");
    set_value(&a, "by-hand");
    a.wait_field("/data/value", "1");
    let status = app.reconcile();
    assert_eq!(status["status"]["lastAppliedRevision"], in_force);
    assert_eq!(condition(&status, "Ready")["status"], "True");
    assert_eq!((value(&a), old.exists(), new.exists()), (json!("1"), true, false));

    policy.delete();
    assert!(condition(&app.wait_applied(&revision), "Waiting").is_null());
    assert_eq!((value(&a), old.exists(), new.exists()), (json!("2"), false, true));
}

#[test]
fn a_dependent_waits_for_the_window_and_then_for_its_dependency() {
    let t = Scenario::new();
    put(&t, &[("a", "1")]);
    t.repo.put("base/b.yaml", [t.config_map("b", "1")]);
    let base = t.sync("base", json!({}));
    let app = t.sync("app", json!({"dependsOn": [{"name": "base"}]}));
    let policy = t.policy(closed().0);
    put(&t, &[("a", "2")]);
    t.repo.put("base/b.yaml", [t.config_map("b", "2")]);
    let revision = t.push();
    app.wait_condition("Waiting", "True");

    base.patch(json!({"spec": {"suspend": true}}));
    base.reconcile();
    policy.delete();
    app.wait_failed("DependencyNotReady");
    base.patch(json!({"spec": {"suspend": false}}));
    app.wait_applied(&revision);
}

#[test]
fn a_waiting_revision_is_applied_when_its_window_opens() {
    let t = Scenario::new();
    put(&t, &[("a", "1")]);
    let revision = t.push();
    t.source().wait_ready();
    // Cron has no seconds, but a duration has: this Deny began with the minute.
    let now = Utc::now().with_timezone(&chrono_tz::Asia::Kathmandu);
    let (schedule, seconds) = (format!("{} {} * * *", now.minute(), now.hour()), now.second() + 5);
    let deny = json!({
        "kind": "Deny", "schedule": schedule, "duration": format!("{seconds}s"),
        "timeZone": "Asia/Kathmandu",
    });
    t.policy(json!({"windows": [deny]}));
    t.create("app", json!({})).wait_applied(&revision);

    let opening = (now.to_utc() + TimeDelta::seconds(5)).to_rfc3339_opts(SecondsFormat::Secs, true);
    let created = t.object("ConfigMap", "a").get()["metadata"]["creationTimestamp"].take();
    assert!(text(&created) >= opening.as_str(), "{created} is before {opening}");
}

#[test]
fn a_policy_guards_a_kustomization_that_arrives_in_the_same_commit() {
    let t = Scenario::new();
    put(&t, &[("a", "1")]);
    let selector = json!({"selector": {"matchLabels": {"tier": "prod"}}});
    let labels = json!({"metadata": {"labels": {"tier": "prod"}}});
    let child = merged(t.kustomization("app", json!({})), labels);
    t.repo.put("parent/all.yaml", [child, t.sync_policy("policy", merged(closed().0, selector))]);
    t.sync("parent", json!({}));
    t.object("Kustomization", "app").wait_failed("WindowClosed");
    assert!(!t.object("ConfigMap", "a").exists());
}

#[test]
fn a_policy_sets_when_deletions_need_approval() {
    let t = Scenario::new();
    let policy = t.policy(json!({"prune": {"maxDeletions": 1}}));
    put(&t, &[("a", "1"), ("b", "1"), ("c", "1")]);
    let app = t.sync("app", json!({}));
    let [a, b, c] = ["a", "b", "c"].map(|name| t.object("ConfigMap", name).pin());

    put(&t, &[("c", "1")]);
    let mut diff = t.cli(&["diff", "app", "--name", "app"]);
    let diff = diff.current_dir(&t.repo.dir).output().unwrap();
    let printed = String::from_utf8([diff.stdout, diff.stderr].concat()).unwrap();
    assert_contains(&printed, &["2 deletions are more than the 1"]);
    app.wait_applied(&t.push());
    app.wait_message("PruneHeld", &["2 deletions are more than the 1"]);
    a.assert_survives();
    policy.patch(json!({"spec": {"prune": {"maxDeletions": 2}}}));
    a.wait_gone();
    b.wait_gone();

    put(&t, &[]);
    app.wait_applied(&t.push());
    c.assert_survives();
    policy.patch(json!({"spec": {"prune": {"allowEmpty": true}}}));
    c.wait_gone();
}

#[test]
fn the_oldest_policy_wins_and_the_other_says_so() {
    let t = Scenario::new();
    let on_prod = json!({"selector": {"matchLabels": {"tier": "prod"}}});
    let older = t.policy(merged(closed().0, on_prod));
    let born = older.get()["metadata"]["creationTimestamp"].take();
    let younger = eventually("a second to pass", || {
        let younger = t.api.apply(&t.sync_policy("all", json!({})));
        if younger.get()["metadata"]["creationTimestamp"] != born {
            return Ok(younger);
        }
        younger.delete();
        Err("the same second".into())
    });
    put(&t, &[("a", "1")]);
    let app = t.sync("app", json!({}));
    younger.wait_field("/status/selected", json!(["app"]));

    app.patch(json!({"metadata": {"labels": {"tier": "prod"}}}));
    older.wait_field("/status/selected", json!(["app"]));
    younger.wait_field("/status/overridden", json!([{"name": "app", "by": "policy"}]));
    put(&t, &[("a", "2")]);
    let revision = t.push();
    app.wait_condition("Waiting", "True");

    older.delete();
    app.wait_applied(&revision);
    younger.wait_field("/status/overridden", json!([]));
}

#[test]
fn a_policy_that_cannot_be_read_names_its_field_and_stops_its_kustomizations() {
    let t = Scenario::new();
    put(&t, &[("a", "1")]);
    let app = t.sync("app", json!({}));
    let windows = |fault| {
        let always = json!({"kind": "Allow", "schedule": "* * * * *", "duration": "1h"});
        json!({"windows": [merged(always, fault)]})
    };
    let near = json!({"matchExpressions": [{"key": "tier", "operator": "Near"}]});
    for (spec, field) in [
        (windows(json!({"schedule": "0 25 * * *"})), "spec.windows[0].schedule"),
        (windows(json!({"timeZone": "Europe/Atlantis"})), "spec.windows[0].timeZone"),
        (windows(json!({"duration": "a while"})), "spec.windows[0].duration"),
        (json!({"selector": near}), "spec.selector.matchExpressions[0]"),
    ] {
        t.policy(spec).wait_error(&[field]);
        app.wait_error(&["SyncPolicy policy", field]);
    }
    put(&t, &[("a", "2")]);
    let revision = t.push();
    t.source().wait_field("/status/artifact/revision", revision.as_str());
    app.reconcile();
    assert_eq!(value(&t.object("ConfigMap", "a")), "1");

    t.policy(windows(json!({})));
    app.wait_applied(&revision);
}

#[test]
fn nothing_is_applied_while_the_policies_cannot_be_listed() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| match call.path.ends_with("/syncpolicies") {
        true => Verdict::Refuse(503),
        false => Verdict::Pass,
    });
    let _holdfast = t.start_behind(&proxy, &[]);
    put(&t, &[("a", "1")]);
    let revision = t.push();
    let app = t.create("app", json!({}));
    app.wait_error(&["the SyncPolicies cannot be listed"]);
    assert!(!t.object("ConfigMap", "a").exists());
    proxy.pass_all();
    app.wait_applied(&revision);
}

#[test]
fn absent_crds_are_not_polled_and_are_served_once_they_appear() {
    let cluster = Cluster::start();
    for name in ["syncpolicies.holdfast.dev", "kustomizationsets.holdfast.dev"] {
        let crd = cluster.api.object("CustomResourceDefinition", "", name);
        crd.delete();
        crd.wait_gone();
    }
    let (t, proxy) = (Scenario::on(&cluster), Proxy::start(&cluster));
    let _holdfast = t.start_behind(&proxy, &[]);
    put(&t, &[("a", "1")]);
    let app = t.sync("app", json!({}));
    put(&t, &[("a", "2")]);
    app.wait_applied(&t.push());
    let calls = proxy.take_calls();
    assert_eq!(calls.iter().filter(|call| call.path.starts_with("/apis/holdfast.dev/")).count(), 2);
    assert_contains(&t.cli(&["get"]).ok(), &["app"]);

    cluster.holdfast().arg("install").ok();
    t.policy(closed().0);
    put(&t, &[("a", "3")]);
    t.push();
    app.wait_condition("Waiting", "True");
    let set = json!({"template": {"spec": {}}, "targets": []});
    t.api.apply(&t.served("holdfast.dev/v1alpha1", "KustomizationSet", "none", set)).wait_ready();
}

//! What is paused is neither written nor deleted, and catches up when the pause ends.

use chrono::{SecondsFormat, TimeDelta, Utc};

use crate::support::*;

const UNTIL: &str = "holdfast.dev/paused-until";

/// The patches that pause a source or a Kustomization, each with the one that resumes it.
fn pauses() -> [(Value, Value); 2] {
    let annotation = |value: Value| json!({"metadata": {"annotations": {PAUSED: value}}});
    [
        (json!({"spec": {"suspend": true}}), json!({"spec": {"suspend": false}})),
        (annotation("true".into()), annotation(Value::Null)),
    ]
}

fn from_now(seconds: i64) -> String {
    (Utc::now() + TimeDelta::seconds(seconds)).to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Syncs the ConfigMaps `a` and `b`, each in a file of its name.
fn sync_two(t: &Scenario) -> (Object, Pinned, Pinned) {
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]).put("app/b.yaml", [t.config_map("b", "1")]);
    let app = t.sync("app", json!({}));
    (app, t.object("ConfigMap", "a").pin(), t.object("ConfigMap", "b").pin())
}

#[test]
fn paused_kustomization_neither_applies_nor_prunes() {
    for (pause, resume) in pauses() {
        let t = Scenario::new();
        let (app, a, b) = sync_two(&t);
        app.patch(pause);
        t.repo.put("app/a.yaml", [t.config_map("a", "2")]).remove("app/b.yaml");
        // By the time that another Kustomization has applied the commit, this one has seen it.
        t.repo.put("witness/w.yaml", [t.config_map("w", "1")]);
        t.sync("witness", json!({})).reconcile();
        assert_eq!(t.report("app")["paused"], true);
        assert_eq!(a.get()["data"]["value"], "1");
        b.assert_survives();

        app.patch(resume);
        a.wait_field("/data/value", "2");
        b.wait_gone();
    }
}

#[test]
fn deleting_a_paused_kustomization_deletes_nothing() {
    for (pause, _) in pauses() {
        let t = Scenario::new();
        let (app, a, _) = sync_two(&t);
        app.patch(merged(pause, json!({"spec": {"deletionPolicy": "Delete"}})));
        app.delete();
        app.wait_gone();
        a.assert_survives();
    }
}

#[test]
fn paused_source_stays_at_its_revision_and_its_kustomizations_go_on() {
    for (pause, resume) in pauses() {
        let t = Scenario::new();
        let (app, a, _) = sync_two(&t);
        t.source().patch(pause);
        t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
        let revision = t.push();
        a.patch(json!({"data": {"value": "by hand"}}));
        a.wait_field("/data/value", "1");
        assert_ne!(app.reconcile()["status"]["lastAppliedRevision"], revision);

        t.source().patch(resume);
        app.wait_applied(&revision);
    }
}

#[test]
fn parent_applies_and_lifts_a_childs_pause_that_comes_from_git() {
    for (pause, _) in pauses() {
        let t = Scenario::new();
        let put_child = |patch| {
            t.repo.put("parent/child.yaml", [merged(t.kustomization("child", json!({})), patch)])
        };
        put_child(json!({})).put("child/a.yaml", [t.config_map("a", "1")]);
        let parent = t.sync("parent", json!({}));
        t.object("Kustomization", "child").wait_ready();

        put_child(pause);
        parent.wait_applied(&t.push());
        assert_eq!(t.report("child")["paused"], true);
        t.repo.put("child/a.yaml", [t.config_map("a", "2")]);
        parent.wait_applied(&t.push());
        parent.reconcile();
        assert_eq!(t.object("ConfigMap", "a").get()["data"]["value"], "1");

        put_child(json!({}));
        t.push();
        t.object("ConfigMap", "a").wait_field("/data/value", "2");
    }
}

#[test]
fn object_paused_live_is_neither_written_nor_deleted_until_it_is_resumed() {
    let t = Scenario::new();
    let (app, a, b) = sync_two(&t);
    a.annotate(PAUSED, "true");
    b.annotate(PAUSED, "True");
    a.patch(json!({"data": {"value": "by hand"}}));
    t.repo.put("app/a.yaml", [t.config_map("a", "2")]).remove("app/b.yaml");
    app.wait_applied(&t.push());
    assert_eq!(a.get()["data"]["value"], "by hand");
    b.assert_survives();
    assert_eq!(app.inventory(), t.ids(&["a", "b"]));
    t.wait_listed("app", "ConfigMap", "b", "paused");

    a.annotate(PAUSED, Value::Null);
    a.wait_field("/data/value", "2");
    b.annotate(PAUSED, Value::Null);
    b.wait_gone();
}

#[test]
fn object_paused_in_git_is_not_written_until_git_resumes_it() {
    let t = Scenario::new();
    let (app, a, _) = sync_two(&t);
    let paused = |name| annotated(t.config_map(name, "2"), PAUSED, "true");
    t.repo.put("app/a.yaml", [paused("a"), paused("new")]);
    app.wait_applied(&t.push());
    assert_eq!(a.get()["data"]["value"], "1");
    assert!(!t.object("ConfigMap", "new").exists());
    t.wait_listed("app", "ConfigMap", "a", "paused");

    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(a.assert_survives()["data"]["value"], "2");
}

#[test]
fn paused_object_survives_the_deletion_of_its_kustomization() {
    let t = Scenario::new();
    let (app, a, b) = sync_two(&t);
    a.annotate(PAUSED, "true");
    app.delete();
    app.wait_gone();
    a.assert_survives();
    b.assert_deleted();
}

#[test]
fn object_that_flux_markers_exclude_is_not_written_and_is_no_longer_managed_when_it_leaves_git() {
    for (place, key, value) in [
        ("annotations", "reconcile", "disabled"),
        ("labels", "reconcile", "Disabled"),
        ("annotations", "ssa", "Ignore"),
        ("labels", "ssa", "ignore"),
    ] {
        let t = Scenario::new();
        let marker =
            json!({"metadata": {place: {format!("kustomize.toolkit.fluxcd.io/{key}"): value}}});
        t.repo.put("app/plain.yaml", [t.config_map("plain", "1")]);
        let (app, live, in_git) = sync_two(&t);
        live.patch(marker.clone());
        t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
        t.repo.put("app/b.yaml", [merged(t.config_map("b", "2"), marker)]);
        app.wait_applied(&t.push());

        t.repo.remove("app/a.yaml").remove("app/b.yaml");
        app.wait_applied(&t.push());
        for object in [live, in_git] {
            assert_eq!(object.assert_survives()["data"]["value"], "1", "{key} in {place}");
        }
        assert_eq!(app.inventory(), t.ids(&["plain"]));
    }
}

#[test]
fn pause_of_an_object_or_a_kustomization_ends_by_itself() {
    for pauses_the_object in [true, false] {
        let t = Scenario::new();
        let (app, a, _) = sync_two(&t);
        let paused: &Object = if pauses_the_object { &a } else { &app };
        paused.patch(json!({"metadata": {"annotations": {PAUSED: "true", UNTIL: from_now(3600)}}}));
        t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
        t.source().wait_field("/status/artifact/revision", t.push());

        let end = from_now(3);
        paused.annotate(UNTIL, end.as_str());
        a.wait_field("/data/value", "2");
        assert!(from_now(0) >= end, "the pause ended early");
    }
}

#[test]
fn pause_with_an_unreadable_end_holds() {
    let t = Scenario::new();
    let (app, _, b) = sync_two(&t);
    b.patch(json!({"metadata": {"annotations": {PAUSED: "true", UNTIL: "next week"}}}));
    t.repo.remove("app/b.yaml");
    app.wait_field("/status/lastAttemptedRevision", t.push());
    app.reconcile();
    b.assert_survives();
}

#[test]
fn pause_and_resume_commands_work_on_objects_kustomizations_and_sources() {
    let t = Scenario::new();
    let (app, a, _) = sync_two(&t);
    let targets = [("configmap/a", &*a), ("Kustomization/app", &app), ("gitrepo/repo", t.source())];
    for (target, object) in targets {
        t.cli(&["pause", target, "--reason", "incident 7", "--for", "2h"]).ok();
        let annotations = object.get()["metadata"]["annotations"].take();
        assert_eq!(annotations[PAUSED], "true");
        assert!((from_now(7000)..=from_now(7201)).contains(&text(&annotations[UNTIL]).to_owned()));
        if target != "gitrepo/repo" {
            assert_contains(&t.cli(&["get", "app"]).ok(), &["incident 7"]);
        }

        t.repo.put("app/a.yaml", [t.config_map("a", target)]);
        t.push();
        t.cli(&["resume", target]).ok();
        a.wait_field("/data/value", target);
        assert!(!object.get()["metadata"]["annotations"].to_string().contains(PAUSED));
    }
    assert_contains(&t.cli(&["pause", "configmap/missing"]).fails(), &["missing"]);
    assert_contains(&t.cli(&["pause", "nonsense/a"]).fails(), &["nonsense"]);
    assert_contains(&t.cli(&["pause", "configmap/a", "--for", "soon"]).fails(), &["soon"]);
}

#[test]
fn markers_set_with_kubectl_survive_when_its_other_edits_are_undone() {
    let t = Scenario::new();
    let (app, a, _) = sync_two(&t);
    let markers = json!({
        KEEP: "keep",
        "app-operator.giantswarm.io/paused": "true",
        "cluster.x-k8s.io/paused": "",
        "holdfast.dev/approve-prune": "0123",
        "reconcile.fluxcd.io/requestedAt": "now",
    });
    a.patch(
        json!({"metadata": {"annotations": merged(markers.clone(), json!({"note": "by hand"}))}}),
    );
    a.wait_field("/metadata/annotations/note", Value::Null);
    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(a.get()["metadata"]["annotations"], markers);
}

#[test]
fn rollout_restart_is_not_undone() {
    let t = Scenario::new();
    t.repo.put("app/web.yaml", [t.workload("Deployment", "web", json!({}))]);
    let app = t.sync("app", json!({}));
    t.tool("kubectl", &["rollout", "restart", "deployment/web"]).ok();
    t.repo.put(
        "app/web.yaml",
        [t.workload("Deployment", "web", json!({"image": "example.com/app:2"}))],
    );
    app.wait_applied(&t.push());
    let template = t.object("Deployment", "web").get()["spec"]["template"].take();
    assert!(template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
}

#[test]
fn flux_shows_and_ends_a_pause_and_nothing_but_a_resume_does() {
    let t = Scenario::new();
    let (app, a, _) = sync_two(&t);
    for (target, kind, object) in [
        ("ks/app", &["kustomization", "app"][..], &app),
        ("gitrepo/repo", &["source", "git", "repo"], t.source()),
    ] {
        let wait_cleared = || {
            object.wait("be cleared", |it| {
                it["spec"]["suspend"] != true
                    && !it["metadata"]["annotations"].to_string().contains(PAUSED)
            })
        };
        t.cli(&["pause", target]).ok();
        let shown = t.tool("flux", &["get"]).args(kind).ok();
        assert_eq!(shown.lines().nth(1).unwrap().split('\t').nth(2).unwrap().trim(), "True");
        t.repo.put("app/a.yaml", [t.config_map("a", target)]);
        t.push();
        t.tool("flux", &["resume", "--timeout=90s"]).args(kind).ok();
        a.wait_field("/data/value", target);
        wait_cleared();

        t.cli(&["pause", target]).ok();
        object.annotate(PAUSED, Value::Null);
        wait_cleared();
    }
    t.cli(&["pause", "ks/app"]).ok();
    app.patch(json!({"spec": {"suspend": null, "interval": "2h"}}));
    app.wait("be settled", |it| {
        it["metadata"]["annotations"]["holdfast.dev/paused-with-suspend"].is_null()
    });
    t.repo.put("app/a.yaml", [t.config_map("a", "not yet")]);
    t.source().wait_field("/status/artifact/revision", t.push());
    assert_eq!(app.reconcile()["metadata"]["annotations"][PAUSED], "true");
    assert_ne!(a.get()["data"]["value"], "not yet");

    assert_contains(
        &t.cli(&["pause", "ks/app", "--for", "1h"]).run().stderr,
        &["flux CLI can neither"],
    );
    assert!(app.get()["spec"]["suspend"].is_null());
    app.patch(json!({"spec": {"suspend": true}}));
    t.cli(&["pause", "ks/app"]).ok();
    app.annotate(PAUSED, Value::Null);
    assert_eq!(app.reconcile()["spec"]["suspend"], true, "it was not the pause's");
}

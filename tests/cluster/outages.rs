//! A server that is away costs nothing but time.

use std::collections::HashSet;

use parking_lot::Mutex;

use crate::support::*;

#[test]
fn nothing_is_deleted_while_the_git_server_is_away() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let a = t.object("ConfigMap", "a").pin();
    for (round, mood) in [Mood::HangingUp, Mood::Failing(503), Mood::Failing(404), Mood::Silent]
        .into_iter()
        .enumerate()
    {
        t.git.set(mood);
        t.repo.put("app/a.yaml", [t.config_map("a", &format!("round {round}"))]);
        let revision = t.repo.commit();
        t.source().patch(json!({"spec": {"interval": "1s", "timeout": "3s"}}));
        t.source().wait_failed("GitOperationFailed");
        app.reconcile();
        a.assert_survives();
        t.git.set(Mood::Healthy);
        app.wait_applied(&revision);
    }
    a.assert_survives();
}

#[test]
fn nothing_is_deleted_when_holdfast_restarts_while_the_git_server_is_away() {
    let t = Scenario::sharded();
    let holdfast = t.start(&[]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let a = t.object("ConfigMap", "a").pin();
    drop(holdfast);

    t.git.set(Mood::Failing(503));
    let _with_an_empty_cache = t.start(&[]);
    t.source().wait_failed("GitOperationFailed");
    app.reconcile();
    assert_eq!(app.inventory(), t.ids(&["a"]));
    t.git.set(Mood::Healthy);
    app.wait_applied(&t.push());
    a.assert_survives();
}

#[test]
fn nothing_is_deleted_while_the_api_server_is_away() {
    let t = Scenario::on(&Cluster::start());
    let _holdfast = t.start(&[]);
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.config_map("b", "1")]);
    let app = t.sync("app", json!({"retryInterval": "1s"}));
    t.source().patch(json!({"spec": {"interval": "1s"}}));
    t.source().wait_ready();
    let a = t.object("ConfigMap", "a").pin();

    t.cluster.stop();
    t.repo.put("app/all.yaml", [t.config_map("a", "2")]);
    let revision = t.repo.commit();
    t.cluster.restart();
    app.wait_applied(&revision);
    assert!(!t.object("ConfigMap", "b").exists());

    a.patch(json!({"data": {"value": "by hand"}}));
    a.wait_field("/data/value", "2");
    a.assert_survives();
}

#[test]
fn holdfast_starts_although_each_of_its_requests_fails_the_first_time() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let seen = Mutex::new(HashSet::new());
    proxy.intercept(move |call| {
        let is_new = seen.lock().insert((call.method.clone(), call.path.clone(), call.is_watch()));
        if is_new { Verdict::Refuse(500) } else { Verdict::Pass }
    });
    let _holdfast = t.start_behind(&proxy, &[]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.sync("app", json!({"retryInterval": "200ms"}));
    assert_eq!(t.object("ConfigMap", "a").owner(), "app");
}

#[test]
fn edit_is_undone_at_the_interval_where_watching_is_forbidden() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| {
        if call.path.ends_with("/configmaps") { Verdict::Refuse(403) } else { Verdict::Pass }
    });
    let _holdfast = t.start_behind(&proxy, &[]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.sync("app", json!({"interval": "1s"}));
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "by hand"}}));
    t.object("ConfigMap", "a").wait_field("/data/value", "1");
}

#[test]
fn broken_api_group_fails_only_its_users_and_its_objects_are_not_forgotten() {
    let t = Scenario::on(&Cluster::start());
    let _holdfast = t.start(&[]);
    t.api.apply(&t.widget_crd("Namespaced", &["v1"]));
    let widget = t.api.apply(&t.widget("v1", "w")).pin();
    t.repo.put("user/w.yaml", [t.widget("v1", "w")]).put("user/a.yaml", [t.config_map("a", "1")]);
    t.repo
        .put("other/b.yaml", [t.config_map("b", "1")])
        .put("other/c.yaml", [t.config_map("c", "1")]);
    let (user, other) =
        (t.sync("user", json!({"retryInterval": "1s"})), t.sync("other", json!({})));

    // The group is handed to a Service that does not exist.
    let registration =
        t.object("apiregistration.k8s.io/v1/APIService", &format!("v1.{}", t.group()));
    registration.patch(json!({
        "metadata": {"labels": null},
        "spec": {"service": {"namespace": t.ns, "name": "absent"}, "insecureSkipTLSVerify": true},
    }));
    registration.wait_condition("Available", "False");
    t.repo.remove("user/w.yaml").remove("other/c.yaml");
    let revision = t.push();
    other.wait_applied(&revision);
    assert!(!t.object("ConfigMap", "c").exists());
    user.wait_error(&["Widget"]);
    assert_eq!(user.inventory().len(), 2);

    // The server registers the CRD's group anew, and for a moment has no such group at all.
    user.patch(json!({"spec": {"suspend": true}}));
    user.reconcile();
    registration.delete();
    eventually("the group to be back", || {
        let served = t.tool("kubectl", &["api-resources"]).run().stdout;
        if served.contains("widgets") { Ok(()) } else { Err(served) }
    });
    user.patch(json!({"spec": {"suspend": false}}));
    user.wait_applied(&revision);
    widget.assert_deleted();
}

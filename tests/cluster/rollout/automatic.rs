//! `SyncPolicy.spec.rollback`

use super::*;
use crate::support::alerts::Service;

/// The reason of the condition that says why there is no rollback.
#[track_caller]
fn refusal(app: &Object) -> String {
    app.wait_condition("RolledBack", "False");
    let now = app.reconcile();
    assert!(now["metadata"]["annotations"][PIN].is_null());
    text(&condition(&now, "RolledBack")["reason"]).into()
}

#[test]
fn an_unhealthy_revision_is_pinned_back_once_with_one_alert() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let mut holdfast = t.start(&[]);
    t.policy(json!({"rollback": {"within": "1h"}}));
    t.notify(
        "errors",
        json!({"type": "generic", "address": service.url()}),
        json!({"eventSeverity": "error"}),
    );
    t.await_alerts();
    let (app, good) = t.judged_app(&[("a", "1")], json!({}));
    let bad = t.push_app(&[("a", "bad"), ("new", "1")]);
    let why = app.wait_condition("RolledBack", "True");
    assert_contains(
        &why,
        &["rolled back from", "health check failed", &format!("ConfigMap/{}/a", t.ns)],
    );
    app.wait_applied(&good);
    t.object("ConfigMap", "new").wait_gone();
    service.wait(&["RolledBack", &bad, "health check failed", "git revert", "/new created"]);
    assert_contains(
        &holdfast.get("/metrics").1,
        &[&format!(
            r#"holdfast_automatic_rollbacks_total{{kind="Kustomization",name="app",namespace="{}"}} 1"#,
            t.ns
        )],
    );
    holdfast.restart_empty();
    app.reconcile();

    app.wait_applied(&t.push_app(&[("a", "2")]));
    service.wait(&["The rollback has ended"]);
    assert_eq!(service.reasons(), ["RolledBack", "Recovered"]);

    t.push_app(&[("a", "bad again")]);
    app.wait_condition("RolledBack", "True");
    t.cli(&["resume", "app"]).ok();
    assert_eq!((refusal(&app), t.value_of("a")), ("AlreadyRolledBack".into(), json!("bad again")));
    assert_contains(&t.cli(&["get", "app"]).ok(), &["it is not rolled back"]);
    t.push_app(&[("a", "bad too")]);
    app.wait_message("RolledBack", &["was not healthy either"]);
    assert_eq!(
        (refusal(&app), t.value_of("a")),
        ("EarlierRevisionUnhealthy".into(), json!("bad too"))
    );
}

#[test]
fn one_that_turns_unhealthy_is_pinned_back_only_within_its_time_and_outside_a_window_too() {
    let t = Scenario::new();
    t.policy(json!({"rollback": {"within": "0s"}}));
    let (app, _) = t.judged_app(&[("a", "1")], json!({}));
    let (good, a) = (t.push_app(&[("a", "2")]), t.object("ConfigMap", "a"));
    app.wait_applied(&good);
    mark(&a, "sick", json!("yes"));
    assert_eq!(refusal(&app), "TooLate");
    mark(&a, "sick", Value::Null);
    app.wait_without("RolledBack");

    t.policy(json!({"rollback": {"within": "1h"}}));
    app.wait_applied(&t.push_app(&[("a", "2"), ("b", "1")]));
    t.policy(merged(json!({"rollback": {"within": "1h"}}), crate::policies::closed().0));
    mark(&t.object("ConfigMap", "b"), "sick", json!("yes"));
    app.wait_applied(&good);

    // Its fix does wait for the window, and until then the pin stays.
    let fix = t.push_app(&[("a", "3")]);
    app.wait_message("Waiting", &[&fix]);
    assert_eq!(
        (&app.get()["metadata"]["annotations"][PIN], t.value_of("a")),
        (&json!(good), json!("2"))
    );
}

#[test]
fn once_a_hook_has_run_it_stops_and_says_so() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.policy(json!({"rollback": {}}));
    let (app, good) = t.judged_app(&[("a", "1")], json!({}));
    t.repo.put("app/hook.yaml", [t.hook("migrate", "1", "pre-upgrade")]);
    t.push_app(&[("a", "bad")]);
    assert_eq!(refusal(&app), "HookHasRun");
    app.wait_event("Warning", &["health check failed", "a hook has run", "afterHooks"]);
    t.policy(json!({"rollback": {"afterHooks": true}}));
    app.wait_applied(&good);
    assert_eq!(node.take_runs(), ["migrate"]);
}

#[test]
fn a_failure_of_the_api_server_rolls_nothing_back() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    t.policy(json!({"rollback": {}}));
    let (app, _) = t.judged_app(&[("a", "1")], json!({"timeout": "5s", "retryInterval": "1s"}));
    t.repo.put("app/refused.yaml", [t.service("refused", json!({"type": "Nonsense"}))]);
    t.push_app(&[("a", "2")]);
    app.wait_error(&["Nonsense"]);
    assert!(app.reconcile()["metadata"]["annotations"][PIN].is_null());
    t.repo.remove("app/refused.yaml");
    app.wait_applied(&t.push());

    proxy.intercept(|call| {
        let is_health_check = call.method == "GET" && call.path.ends_with("/configmaps/a");
        if is_health_check { Verdict::Refuse(503) } else { Verdict::Pass }
    });
    let newest = t.push_app(&[("a", "3")]);
    app.wait_failed("HealthCheckFailed");
    proxy.pass_all();
    app.wait_applied(&newest);
    assert!(!t.outcomes("app").contains(&"RolledBack".into()));
}

#[test]
fn an_earlier_revision_that_the_server_has_lost_is_not_pinned() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    t.policy(json!({"rollback": {}}));
    let (app, _) = t.judged_app(&[("a", "1")], json!({}));
    holdfast.kill();
    t.push_app(&[("a", "1"), ("b", "1")]);
    t.rewrite_history();
    t.push_app(&[("a", "bad")]);
    holdfast.restart_empty();
    assert_eq!(refusal(&app), "RevisionUnavailable");
}

#[test]
fn a_bad_variable_is_no_reason_to_go_to_an_earlier_commit() {
    let t = Scenario::new();
    t.policy(json!({"rollback": {}}));
    let (app, _) =
        t.judged_app(&[("a", "${value}")], json!({"postBuild": {"substitute": {"value": "good"}}}));
    app.wait_applied(&t.push());
    app.patch(json!({"spec": {"postBuild": {"substitute": {"value": "bad"}}}}));
    assert_eq!(refusal(&app), "InputsChanged");
}

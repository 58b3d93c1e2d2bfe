//! Drift, and what a deployed release costs.

use super::*;

#[test]
fn drift_is_reported_until_the_mode_or_a_policy_says_otherwise() {
    let t = Scenario::new();
    let web = t.install("web", objects([t.config_map("a", "1"), t.config_map("b", "1")]));
    let [a, b] = ["a", "b"].map(|name| t.object("ConfigMap", name));
    a.patch(json!({"data": {"value": "edited", "added": "by hand"}}));
    b.delete();
    web.wait("report both", |it| {
        ["data.value (by kubectl-patch)", "it was deleted"]
            .iter()
            .all(|part| text(&condition(it, "Drifted")["message"]).contains(part))
    });
    assert!(t.value_of("a") == "edited" && !b.exists());
    web.wait_ready();

    let policy = t.api.apply(&t.served(
        "holdfast.dev/v1alpha1",
        "SyncPolicy",
        "correct",
        json!({"drift": "Correct"}),
    ));
    a.wait_field("/data", json!({"value": "1", "added": "by hand"}));
    b.wait_exists();
    web.upgrade(json!({"driftDetection": {"mode": "disabled"}}));
    a.patch(json!({"data": {"value": "edited"}}));
    assert_eq!(
        (condition(&web.reconcile(), "Drifted"), t.value_of("a")),
        (&Value::Null, json!("edited"))
    );

    policy.delete();
    web.upgrade(json!({"driftDetection": {"mode": "enabled"}}));
    a.wait_field("/data/value", "1");
    assert_eq!(t.history("web"), ["deployed"]);
}

#[test]
fn ignored_fields_and_objects_keep_their_drift_until_an_upgrade() {
    let t = Scenario::new();
    let with = |value| {
        let marked = annotated(
            t.config_map("marked", value),
            "helm.toolkit.fluxcd.io/driftDetection",
            "disabled",
        );
        objects([
            t.config_map("field", value),
            t.config_map("whole", value),
            marked,
            t.config_map("other", value),
        ])
    };
    let ignore = json!([{"paths": ["/data/value"], "target": {"name": "field"}}, {"paths": [""], "target": {"name": "whole"}}]);
    let web = t.install(
        "web",
        merged(json!({"driftDetection": {"mode": "enabled", "ignore": ignore}}), with("1")),
    );
    let names = ["field", "whole", "marked", "other"];
    names.iter().for_each(|name| {
        drop(t.object("ConfigMap", name).patch(json!({"data": {"value": "edited"}})))
    });
    t.object("ConfigMap", "other").wait_field("/data/value", "1");
    web.reconcile();
    assert_eq!(names.map(|name| t.value_of(name)), ["edited", "edited", "edited", "1"]);
    web.upgrade(with("2"));
    assert_eq!(names.map(|name| t.value_of(name)), ["2"; 4]);
}

#[test]
fn deployed_release_costs_no_request_and_neither_drift_nor_a_restart_a_render() {
    let (t, folder) = (Scenario::sharded(), scratch_dir());
    wrap_helm(&folder, "echo >>renders");
    let renders = || std::fs::read_to_string(folder.join("renders")).unwrap().lines().count();
    let proxy = Proxy::start(&t.cluster);
    let mut command = t.run_command(proxy.url(), &["--log-level", "debug"]);
    command.env("PATH", &folder);
    let mut holdfast = Holdfast::spawn(command);

    t.push_chart("1.0.0", &[RANDOM]);
    let spec = json!({"interval": "100ms", "chart": {"spec": {"interval": "1h"}}, "driftDetection": {"mode": "enabled"}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
    let (login, data) =
        (t.object("Secret", "login"), t.object("Secret", "login").get()["data"].take());
    let wait_idle = |holdfast: &Holdfast| {
        let runs = || {
            holdfast
                .log()
                .lines()
                .filter(|it| it.contains("\"reconciled\"") && it.contains("HelmRelease"))
                .count()
        };
        eventually("ten runs with no request", || {
            proxy.take_calls();
            let before = runs();
            eventually("ten runs", || {
                (runs() >= before + 10).then_some(()).ok_or_else(String::new)
            });
            let spent = Spent::in_calls(&proxy.take_calls());
            (spent.total() == 0).then_some(()).ok_or(format!("{spent:?}"))
        });
    };
    wait_idle(&holdfast);
    login.delete();
    login.wait_field("/data", data.clone());

    holdfast.restart();
    web.reconcile();
    wait_idle(&holdfast);
    assert_eq!((renders(), login.get()["data"].take(), t.records().len()), (1, data, 1));
    assert!(!t.object("Secret", "holdfast-helmrelease-record-web").exists());
}

#[test]
fn failed_comparison_does_not_turn_drift_into_a_write() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let mut holdfast = t.start_behind(&proxy, &[]);
    let web = t.install("web", objects([t.config_map("a", "1"), t.config_map("b", "1")]));
    holdfast.kill();
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "by hand"}}));
    proxy.intercept(|call| {
        if call.path.ends_with("/configmaps/a") { Verdict::Refuse(500) } else { Verdict::Pass }
    });
    holdfast.restart();
    web.wait_condition("Ready", "False");
    proxy.pass_all();
    web.reconcile();
    web.wait_condition("Drifted", "True");
    assert_eq!(t.value_of("a"), "by hand");
}

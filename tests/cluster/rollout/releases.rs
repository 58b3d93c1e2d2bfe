//! The same for HelmReleases, whose revision is a chart with its values.

use super::*;

fn with(t: &Scenario, values: &[(&str, &str)]) -> Value {
    objects(values.iter().map(|(name, value)| t.config_map(name, value)))
}

#[test]
fn a_rollback_is_a_revision_of_the_release_needs_no_chart_and_ends_with_new_values() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let web = t.install("web", with(&t, &[("a", "1")]));
    t.push_chart("1.1.0", &[]);
    web.wait_revision(2);
    web.upgrade(with(&t, &[("a", "2"), ("new", "1")]));
    let rows = t.attempts("web");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|it| &text(&it["revision"])[..6])),
        ["1.1.0@", "1.1.0@", "1.0.0@"]
    );
    assert_contains(
        &t.cli(&["history", "web", text(&rows[0]["revision"])]).ok(),
        &["/a changed", "/new created"],
    );

    assert_contains(
        &t.cli(&["rollback", "web", "--to=0.9.0", "--yes"]).fails(),
        &["no record of the revision 0.9.0", "maxHistory"],
    );
    assert_contains(
        &t.cli(&["rollback", "helmrelease/web", "--to=1.0.0", "--yes"]).ok(),
        &["+  value: \"1\"", "prune ConfigMap/"],
    );
    let pinned = web.wait_revision(4);
    assert_eq!(
        (
            text(&condition(&pinned, "Ready")["reason"]),
            text(&condition(&pinned, "RolledBack")["status"])
        ),
        ("RollbackSucceeded", "True")
    );
    assert_eq!(
        (t.value_of("a"), text(&pinned["status"]["history"][0]["chartVersion"])),
        (json!("1"), "1.0.0")
    );
    t.object("ConfigMap", "new").wait_gone();

    t.git.set(Mood::Failing(500));
    holdfast.restart_empty();
    assert_eq!(condition(&web.reconcile(), "Ready")["status"], "True");
    t.git.set(Mood::Healthy);
    t.source().reconcile();

    // Values that do not render are no fix.
    web.upgrade(with(&t, &[("a", "{{ fail `no` }}")]));
    assert_eq!(t.history("web"), ["superseded", "superseded", "superseded", "deployed"]);
    web.patch(json!({"spec": with(&t, &[("a", "3")])}));
    web.wait_revision(5);
    web.wait_without("RolledBack");
    assert_eq!(
        t.outcomes("web"),
        ["Succeeded", "Succeeded", "RolledBack", "Succeeded", "Succeeded"]
    );
}

#[test]
fn an_upgrade_that_fails_or_turns_unhealthy_is_pinned_back_although_it_does_not_wait() {
    let t = Scenario::new();
    t.policy(json!({"rollback": {}}));
    let spec = json!({"upgrade": {"disableWait": true, "remediation": {"retries": 3}}});
    let web = t.install("web", merged(merged(judged(), spec), with(&t, &[("a", "1")])));
    web.patch(json!({"spec": with(&t, &[("a", "bad")])}));
    assert_contains(
        &web.wait_condition("RolledBack", "True"),
        &["rolled back from", &format!("ConfigMap/{}/a", t.ns)],
    );
    web.wait_revision(3);
    assert_eq!(
        (t.value_of("a"), t.history("web")),
        (json!("1"), ["superseded", "failed", "deployed"].map(String::from).into())
    );

    web.patch(json!({"spec": with(&t, &[("a", "2"), ("b", "1")])}));
    web.wait_revision(4);
    mark(&t.object("ConfigMap", "b"), "sick", json!("yes"));
    web.wait_revision(5);
    assert_eq!(t.value_of("a"), "1");

    t.cli(&["resume", "helmrelease/web"]).ok();
    web.wait_revision(6);
    assert_eq!(t.value_of("a"), "2");
}

#[test]
fn an_install_and_an_upgrade_wait_for_approval_at_no_cost() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
    t.policy(json!({"approval": "Always"}));
    t.api.apply(&t.secret("values", json!({"values.yaml": "password: from-a-secret"})));
    let spec = json!({"interval": "100ms", "valuesFrom": [{"kind": "Secret", "name": "values"}]});
    let web = t.release("web", merged(spec, with(&t, &[("a", "1"), ("old", "1")])));
    awaited_digest(&web, &["2 to create", "holdfast approve helmrelease/web"]);
    assert!(t.records().is_empty());
    t.cli(&["approve", "web"]).ok();
    web.wait_revision(1);

    web.patch(json!({"spec": with(&t, &[("a", "{{ .Values.password }}")])}));
    let digest = awaited_digest(&web, &["1 to update", "1 to prune"]);
    wait_idle(&t, &holdfast, &proxy);
    assert_eq!((t.records().len(), text(&condition(&web.get(), "Ready")["status"])), (1, "True"));
    let shown = t.cli(&["approve", "helmrelease/web", "--digest", &digest]).ok();
    assert!(shown.contains("+  value: '***'") && !shown.contains("from-a-secret"), "{shown}");
    web.wait_revision(2);
    t.object("ConfigMap", "old").wait_gone();
    assert!(
        t.attempts("web")
            .iter()
            .all(|it| it["approvedBy"].is_string() && it["outcome"] == "Succeeded")
    );
}

#[test]
fn a_release_of_helm_is_rolled_back_to_a_revision_from_before_the_takeover() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[]);
    let file = scratch_dir().join("values.json");
    std::fs::write(&file, values([t.config_map("a", "1")]).to_string()).unwrap();
    t.tool("helm", &["install", "web", "-f"]).arg(file).arg(t.repo.dir.join("chart")).ok();
    t.policy(json!({"approval": "Deletions", "rollback": {}}));
    let web = t.install("web", merged(judged(), with(&t, &[("a", "1")])));
    web.patch(json!({"spec": with(&t, &[("a", "bad")])}));
    web.wait_revision(3);
    assert_eq!(
        (t.value_of("a"), t.outcomes("web")),
        (json!("1"), ["Succeeded", "RolledBack", "Succeeded"].map(String::from).into())
    );
}

#[test]
fn an_upgrade_by_helm_is_rolled_back_and_no_earlier_secret_is_shown() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[]);
    let (file, templated) = (scratch_dir().join("values.json"), [("a", "{{ .Values.password }}")]);
    for (password, mode) in [("old-password", "slow"), ("new-password", "fast")] {
        let all = merged(
            with(&t, &[templated[0], ("mode", mode)])["values"].take(),
            json!({"password": password}),
        );
        std::fs::write(&file, all.to_string()).unwrap();
        t.tool("helm", &["upgrade", "--install", "web", "-f"])
            .arg(&file)
            .arg(t.repo.dir.join("chart"))
            .ok();
    }
    t.api.apply(&t.secret("values", json!({"values.yaml": "password: new-password"})));
    let from_secret = json!({"valuesFrom": [{"kind": "Secret", "name": "values"}]});
    let web = t.install("web", merged(from_secret, with(&t, &[templated[0], ("mode", "fast")])));

    let shown = t.cli(&["rollback", "web", "--yes"]).ok();
    assert!(shown.contains("+  value: slow") && !shown.contains("-password"), "{shown}");
    web.wait_revision(3);
    assert_eq!(
        (condition(&web.reconcile(), "RolledBack")["status"].clone(), t.value_of("a")),
        (json!("True"), json!("old-password"))
    );
}

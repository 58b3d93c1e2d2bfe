//! Retries and remediation.

use super::*;

/// The API server refuses it.
fn invalid(t: &Scenario) -> Value {
    t.service("web", json!({"type": "Unknown"}))
}

#[test]
fn failed_upgrade_is_rolled_back_to_the_stored_manifest_retried_and_then_stalls() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[RANDOM]);
    let spec = json!({"upgrade": {"timeout": "1s", "remediation": {"retries": 1}}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
    let (a, login) =
        (t.object("ConfigMap", "a").pin(), t.object("Secret", "login").get()["data"].take());

    web.patch(json!({"spec": objects([t.config_map("a", "2"), t.web(1)])}));
    eventually("the second rollback", || {
        Some(t.history("web"))
            .filter(|it| it.len() < 5 || it[4] != "deployed")
            .map_or(Ok(()), |it| Err(format!("{it:?}")))
    });
    let message = web.wait_failed("RollbackSucceeded");
    assert_contains(
        &message,
        &["Helm rollback succeeded", "Helm upgrade failed", &format!("Deployment/{}/web", t.ns)],
    );
    let stalled = web.wait_stalled();
    assert_eq!(
        (reason(&stalled, "Stalled"), &stalled["status"]["upgradeFailures"]),
        ("RetriesExceeded".into(), &json!(2))
    );
    assert_eq!(t.history("web"), ["superseded", "failed", "superseded", "failed", "deployed"]);
    assert_eq!(
        (
            a.assert_survives()["data"]["value"].take(),
            t.object("Secret", "login").get()["data"].take()
        ),
        (json!("1"), login)
    );
    assert!(!t.object("Deployment", "web").exists());
    assert_contains(
        &t.cli(&["get", "web"]).ok(),
        &["revision 5 of web@1.0.0: deployed", "--reset"],
    );

    let fixed = web.upgrade(objects([t.config_map("a", "3")]));
    assert_eq!(
        [
            condition(&fixed, "Stalled"),
            condition(&fixed, "Remediated"),
            &fixed["status"]["upgradeFailures"]
        ],
        [&Value::Null; 3]
    );
}

#[test]
fn failed_install_is_uninstalled_between_tries_and_the_last_one_stays() {
    let t = Scenario::new();
    let spec = json!({"install": {"remediation": {"retries": 1}}});
    let web = t.release("web", merged(spec, objects([t.config_map("a", "1"), invalid(&t)])));
    let stalled = web.wait_stalled();
    assert_eq!(
        (reason(&stalled, "Ready"), &stalled["status"]["installFailures"]),
        ("InstallFailed".into(), &json!(2))
    );
    web.wait_event("Warning", &["uninstall remediation", "Service/"]);
    assert_eq!(t.history("web"), ["failed"]);

    web.patch(
        json!({"spec": {"install": {"remediation": {"retries": 0, "remediateLastFailure": true}}}}),
    );
    web.wait("fail once more", |it| it["status"]["upgradeFailures"] == 1);
    // Helm itself would now say that the release has no deployed revision.
    web.upgrade(objects([t.config_map("a", "2")]));
    assert_eq!(t.history("web"), ["failed", "failed", "deployed"]);
}

#[test]
fn upgrade_can_be_remediated_by_an_uninstall() {
    let t = Scenario::new();
    let spec = json!({"upgrade": {"remediation": {"strategy": "uninstall", "remediateLastFailure": true}}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
    web.patch(json!({"spec": objects([t.config_map("a", "1"), invalid(&t)])}));
    assert_contains(&web.wait_failed("UninstallSucceeded"), &["Helm upgrade failed", "Service/"]);
    web.wait_stalled();
    assert!(!t.object("ConfigMap", "a").exists() && t.records().is_empty());
}

#[test]
fn release_that_timed_out_becomes_ready_when_its_objects_do() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("slow", Fate::Hang);
    let all = objects([t.batch_job("slow", "1", json!({})), t.hook("after", "1", "post-install")]);
    let web = t.release("web", merged(json!({"timeout": "10s"}), all));
    assert_contains(
        &web.wait_failed("InstallFailed"),
        &["after 10s", &format!("Job/{}/slow", t.ns)],
    );
    web.wait_stalled();

    node.set("slow", Fate::Succeed);
    assert_eq!(reason(&web.wait_ready(), "Ready"), "InstallSucceeded");
    assert_eq!(
        (node.take_runs(), t.history("web")),
        (vec!["slow".into(), "after".into()], vec!["deployed".into()])
    );
}

#[test]
fn retry_on_failure_upgrades_again_and_never_remediates() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("migrate", Fate::Fail);
    let strategy = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "1s"}, "remediation": {"retries": 1}});
    let all =
        objects([t.config_map("a", "1"), t.hook("migrate", "1", "post-install,post-upgrade")]);
    let web = t.release("web", merged(json!({"install": strategy}), all));
    web.wait("have failed three times", |it| it["status"]["failures"].as_u64() >= Some(3));
    let a = t.object("ConfigMap", "a").pin();
    node.set("migrate", Fate::Succeed);
    assert_eq!(reason(&web.wait_ready(), "Ready"), "UpgradeSucceeded");
    a.assert_survives();
}

#[test]
fn cleanup_on_fail_prunes_what_the_upgrade_added_and_nothing_else() {
    let t = Scenario::new();
    let spec = json!({"upgrade": {"cleanupOnFail": true, "timeout": "1s"}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
    web.patch(json!({"spec": objects([t.config_map("a", "2"), t.web(1)])}));
    web.wait_stalled();
    web.wait_inventory(t.ids(&["a"]));
    assert!(!t.object("Deployment", "web").exists());
    assert_eq!(t.value_of("a"), "2");
}

#[test]
fn fix_does_not_wait_for_the_upgrade_that_hangs() {
    let t = Scenario::new();
    let web = t.install("web", merged(json!({"timeout": "30m"}), objects([t.web(0)])));
    web.patch(json!({"spec": objects([t.web(1)])}));
    assert_contains(&web.wait_condition("Ready", "Unknown"), &["Deployment/"]);
    let fixed = web.upgrade(objects([t.web(0), t.config_map("a", "1")]));
    assert_eq!(
        (t.history("web"), &fixed["status"]["failures"]),
        (["superseded", "failed", "deployed"].map(String::from).into(), &Value::Null)
    );
}

#[test]
fn stalled_release_still_sees_an_edit_of_its_values() {
    let t = Scenario::new();
    let with = |manifest| {
        t.api.apply(&t.secret("values", json!({"values.yaml": values([manifest]).to_string()})))
    };
    with(invalid(&t));
    let web = t.release("web", json!({"valuesFrom": [{"kind": "Secret", "name": "values"}]}));
    web.wait_stalled();
    with(t.config_map("a", "1"));
    web.wait_ready();
}

#[test]
fn stalled_release_leaves_a_fix_by_hand_and_reports_it() {
    let t = Scenario::new();
    let web = t.install("web", objects([t.config_map("a", "1")]));
    let node = Node::start(&t);
    node.set("check", Fate::Fail);
    web.patch(
        json!({"spec": objects([t.config_map("a", "2"), t.hook("check", "1", "post-upgrade")])}),
    );
    web.wait_stalled();
    assert_eq!(t.value_of("a"), "2");
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "by hand"}}));
    web.reconcile();
    assert_eq!(t.value_of("a"), "by hand");
    t.cli(&["get", "web"]).wait_printed(&["/a: drifted"]);
}

#[test]
fn deleting_the_newest_record_makes_another() {
    let t = Scenario::new();
    let web = t.install("web", objects([t.config_map("a", "1")]));
    t.tool("flux", &["reconcile", "helmrelease", "web", "--force"]).ok();
    let newest = t.object("Secret", "sh.helm.release.v1.web.v2").pin();
    newest.delete();
    eventually("a new record", || {
        (t.history("web") == ["superseded", "deployed"]).then_some(()).ok_or(web.get().to_string())
    });
    web.wait_ready();
}

#[test]
fn legacy_wait_leaves_out_what_helm_3_does() {
    let t = Scenario::new();
    let never = json!([{"apiVersion": "v1", "kind": "ConfigMap", "current": "false"}]);
    let spec = json!({"healthCheckExprs": never, "timeout": "1h"});
    let web = t.release("web", merged(spec, objects([t.config_map("a", "1")])));
    web.wait("wait for it", |it| text(&condition(it, "Ready")["message"]).contains("ConfigMap/"));
    web.upgrade(json!({"waitStrategy": {"name": "legacy"}}));
}

#[test]
fn preserved_values_are_not_those_of_a_failed_upgrade() {
    let t = Scenario::new();
    let web = t.install(
        "web",
        merged(json!({"upgrade": {"preserveValues": true}}), objects([t.config_map("a", "1")])),
    );
    web.patch(json!({"spec": objects([invalid(&t)])}));
    web.wait_stalled();
    web.upgrade(json!({"values": {"objects": null, "other": 1}}));
    assert_eq!(t.value_of("a"), "1");
}

//! Hooks and tests, with the real Job controller.

use super::*;

fn all_hooks(t: &Scenario) -> Vec<Value> {
    let events = ["install", "upgrade", "rollback", "delete"].into_iter();
    let events =
        events.flat_map(|action| ["pre", "post"].map(|moment| format!("{moment}-{action}")));
    events.map(|event| t.hook(&event, "1", &event)).collect()
}

#[test]
fn each_action_runs_its_own_hooks_and_the_last_wait_for_health() {
    let t = Scenario::new();
    let node = Node::start(&t);
    let with =
        |job: &str| objects(all_hooks(&t).into_iter().chain([t.batch_job(job, "1", json!({}))]));
    node.set("first", Fate::Hang);
    let web = t.release(
        "web",
        merged(json!({"upgrade": {"remediation": {"remediateLastFailure": true}}}), with("first")),
    );
    node.wait_runs(&["pre-install", "first"]);
    web.wait("wait for its Job", |it| text(&condition(it, "Ready")["message"]).contains("Job/"));
    assert_eq!((node.take_runs(), t.history("web")), (vec![], vec!["pending-install".into()]));
    node.set("first", Fate::Succeed);
    web.wait_ready();
    assert_eq!(node.take_runs(), ["post-install"]);

    web.upgrade(with("second"));
    assert_eq!(node.take_runs(), ["pre-upgrade", "second", "post-upgrade"]);
    node.set("third", Fate::Fail);
    web.patch(json!({"spec": with("third")}));
    web.wait_failed("RollbackSucceeded");
    assert_eq!(
        node.take_runs(),
        ["pre-upgrade", "third", "pre-rollback", "second", "post-rollback"]
    );

    web.delete();
    web.wait_gone();
    assert_eq!(node.take_runs(), ["pre-delete", "post-delete"]);
    assert_eq!(t.records(), NOTHING);
}

#[test]
fn hooks_and_waits_can_be_turned_off_and_argos_annotations_mean_nothing() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("slow", Fate::Hang);
    let off = json!({"disableHooks": true, "disableWaitForJobs": true});
    let spec = json!({"install": off, "upgrade": {"disableHooks": true, "disableWait": true}, "uninstall": {"disableHooks": true}});
    let plain = annotated(t.config_map("plain", "1"), "argocd.argoproj.io/hook", "PreSync");
    let web = t.install(
        "web",
        merged(
            spec,
            objects(all_hooks(&t).into_iter().chain([t.batch_job("slow", "1", json!({})), plain])),
        ),
    );
    assert!(web.inventory().contains(&t.ids(&["plain"])[0]));
    node.wait_runs(&["slow"]);
    web.upgrade(objects(all_hooks(&t).into_iter().chain([t.web(1)])));
    assert!(!t.object("ConfigMap", "plain").exists());
    web.delete();
    web.wait_gone();
    assert_eq!(node.take_runs(), NOTHING);
}

#[test]
fn hook_that_fails_fails_its_revision_and_is_not_run_again() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("migrate", Fate::Fail);
    let with = |value| objects([t.config_map("a", value), t.hook("migrate", "1", "pre-upgrade")]);
    let web = t.install("web", with("1"));
    web.patch(json!({"spec": with("2")}));
    assert_contains(
        &web.wait_failed("UpgradeFailed"),
        &["web.v2", "Job/", "pre-upgrade hook failed"],
    );
    web.wait_stalled();
    web.reconcile();
    assert_eq!((node.take_runs(), t.value_of("a")), (vec!["migrate".into()], json!("1")));
    assert_eq!(t.history("web"), ["deployed", "failed"]);
}

#[test]
fn tests_run_once_for_each_revision_and_a_failure_counts_unless_it_is_ignored() {
    let t = Scenario::new();
    let node = Node::start(&t);
    let with = |value| {
        objects([
            t.config_map("a", value),
            t.hook("check", "1", "test"),
            t.hook("skipped", "1", "test"),
        ])
    };
    let spec = json!({
        "test": {"enable": true, "filters": [{"name": "skipped", "exclude": true}]},
        "upgrade": {"remediation": {"remediateLastFailure": true}},
    });
    let web = t.install("web", merged(spec, with("1")));
    let tested = web.reconcile();
    assert_eq!(reason(&tested, "Ready"), "TestSucceeded");
    assert_eq!(tested["status"]["history"][0]["testHooks"]["check"]["phase"], "Succeeded");
    assert_eq!(node.take_runs(), ["check"]);
    assert_contains(
        &t.tool("helm", &["status", "web"]).ok(),
        &["TEST SUITE:     check", "Succeeded"],
    );

    node.set("check", Fate::Fail);
    web.patch(json!({"spec": with("2")}));
    assert_contains(&web.wait_failed("RollbackSucceeded"), &["Helm test failed", "web.v2", "Job/"]);
    assert_eq!(web.wait_stalled()["status"]["upgradeFailures"], 1);
    assert_eq!((node.take_runs(), t.value_of("a")), (vec!["check".into()], json!("1")));

    let ignored = web.upgrade(json!({"test": {"ignoreFailures": true}}));
    assert_eq!(
        [reason(&ignored, "Ready"), reason(&ignored, "TestSuccess")],
        ["UpgradeSucceeded", "TestFailed"]
    );
    assert_eq!(t.value_of("a"), "2");
}

#[test]
fn change_during_an_install_still_runs_the_install_hooks() {
    let t = Scenario::new();
    let node = Node::start(&t);
    let web = t.release("web", objects(all_hooks(&t).into_iter().chain([t.web(1)])));
    t.object("Deployment", "web").wait_exists();
    web.upgrade(objects(all_hooks(&t).into_iter().chain([t.web(0)])));
    assert_eq!(node.take_runs(), ["pre-install", "pre-install", "post-install"]);
    assert_eq!(t.history("web"), ["failed", "deployed"]);
}

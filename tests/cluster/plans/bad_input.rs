//! Whatever goes wrong, no further node is touched and the status names the cause.

use super::fleet::*;
use crate::support::*;

#[test]
fn a_plan_that_cannot_start_says_why_and_touches_no_node() {
    let fleet = Fleet::new(&["a"]);
    let _holdfast = fleet.holdfast();
    let in_three_days = (chrono::Utc::now() + chrono::Days::new(3)).format("%w").to_string();
    let window = json!({"days": [in_three_days], "startTime": "9am", "endTime": "5pm"});
    for (index, (spec, cause)) in [
        (json!({"version": null}), "set spec.version or spec.channel"),
        (json!({"version": "v1 --force"}), "spec.version"),
        (json!({"version": "v1.32.0+k3s1"}), "v1.32.0-k3s1 is older than v1.33.6+k3s1"),
        (
            json!({"version": null, "channel": "http://127.0.0.1:1/stable"}),
            "spec.channel: it cannot be reached",
        ),
        (
            json!({"version": null, "channel": "stable"}),
            "spec.channel: it is not an http or https URL",
        ),
        (json!({"concurrency": null}), "spec.concurrency"),
        (json!({"drain": {"timeout": "soon"}}), "spec.drain.timeout"),
        (json!({"window": window}), "waiting for spec.window to open at"),
    ]
    .into_iter()
    .enumerate()
    {
        wait_says(&fleet.plan(&format!("bad{index}"), spec), &[cause]);
    }
    let after = json!({"metadata": {"annotations": {"holdfast.dev/after": "circle"}}});
    let circle = fleet.api.apply(&merged(fleet.plan_manifest("circle", json!({})), after));
    wait_says(&circle, &["leads back to this Plan"]);
    fleet.assert_untouched();
}

#[test]
fn a_missing_secret_holds_the_plan_until_it_exists() {
    let fleet = Fleet::new(&["a"]);
    let _holdfast = fleet.holdfast();
    let plan = fleet.plan("all", json!({"secrets": [{"name": "token", "path": "/token"}]}));
    assert_contains(&plan.wait_condition("Validated", "False"), &["there is no Secret", "/token"]);
    fleet.assert_untouched();
    fleet.api.apply(&fleet.manifest("v1", "Secret", "token", json!({})));
    plan.wait_field("/status/applying/0", fleet.node_name("a"));
}

#[test]
fn a_channel_that_turns_odd_lets_the_current_node_finish_and_starts_no_other() {
    let mut fleet = Fleet::new(&["a", "b"]);
    let (channel, _holdfast) = (Channel::start(NEW), fleet.holdfast());
    let (plan, first) = (fleet.plan("all", channel.spec()), fleet.node("a"));
    fleet.play_until(&first, is_cordoned);
    for (status, version, cause) in [
        (301, NEW, "301 Moved"),
        (302, "login", "\"login\", which is not a version"),
        (503, NEW, "503"),
    ] {
        channel.answer(status, version);
        plan.request_reconcile();
        wait_says(&plan, &["spec.channel", cause]);
    }
    fleet.play_until(&plan, |plan| plan["status"]["applying"].is_null());
    assert!(!is_cordoned(&first.get()));
    assert_eq!(fleet.jobs().len(), 1);

    channel.answer(302, NEW);
    plan.request_reconcile();
    fleet.roll(&plan, NEW);
    assert_eq!(fleet.started, ["a", "b"]);
}

#[test]
fn a_failed_job_stops_the_rollout_until_a_retry_is_requested() {
    let mut fleet = Fleet::new(&["a", "b"]);
    fleet.broken = Some("a".into());
    let mut holdfast = fleet.holdfast();
    let plan = fleet.plan("all", json!({}));
    let node = fleet.node_name("a");
    let cause =
        [node.as_str(), "BackoffLimitExceeded", "upgrade exited with code 1", "requestedAt"];
    fleet.play_until(&plan, |plan| says(plan, &cause));
    plan.wait_event("Warning", &cause);
    assert!(is_cordoned(&fleet.node("a").get()));
    assert_contains(
        &fleet.cluster.holdfast().arg("uninstall").ok(),
        &[&format!("uncordon {node}")],
    );
    wait_readiness(&holdfast, "False");

    // The failure outlasts its Job, and the process that saw it.
    holdfast.kill();
    fleet.tool("kubectl", &["delete", "jobs", "--all"]).ok();
    fleet.join("c");
    holdfast.restart();
    wait_says(&plan, &["0 of 3 nodes upgraded", "stopped by the failure"]);
    assert_eq!(fleet.jobs().len(), 0);
    assert_contains(&fleet.cli(&["get", "plans"]).ok(), &["Ready,Cordoned   Failed", "Pending"]);

    fleet.broken = None;
    plan.request_reconcile();
    fleet.roll(&plan, NEW);
    assert_eq!(fleet.started, ["a", "a", "b", "c"]);
    assert!(!fleet.nodes().iter().any(is_cordoned));
    wait_readiness(&holdfast, "True");
}

fn wait_readiness(holdfast: &Holdfast, status: &str) {
    let ending = format!(r#"status="{status}",type="Ready"}} 1"#);
    let is_it = |line: &str| line.contains(r#"kind="Plan""#) && line.ends_with(&ending);
    eventually("the Plan's readiness in the metrics", || {
        let page = holdfast.get("/metrics").1;
        if page.lines().any(is_it) { Ok(()) } else { Err(page) }
    });
}

#[test]
fn a_drain_that_a_disruption_budget_forbids_fails_and_spares_the_pod() {
    let mut fleet = Fleet::new(&["a", "b"]);
    let pod = json!({"metadata": {"labels": {"app": "db"}}, "spec": {
        "nodeName": fleet.node_name("a"), "terminationGracePeriodSeconds": 0,
        "serviceAccountName": "system-upgrade", "containers": [{"name": "db", "image": "db"}],
    }});
    let pod = fleet.api.apply(&fleet.manifest("v1", "Pod", "db", pod)).pin();
    pod.patch_status(
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    );
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}});
    let budget = fleet.api.apply(&fleet.manifest("policy/v1", "PodDisruptionBudget", "db", budget));
    budget.wait_field("/status/currentHealthy", 1);
    let _holdfast = fleet.holdfast();
    let plan = fleet.plan("all", json!({"drain": {"force": true, "timeout": "1s"}}));

    wait_says(&plan, &["Draining", "PodDisruptionBudgets"]);
    fleet.play_until(&plan, |plan| says(plan, &["Failed", "drain exited with code 1"]));
    pod.assert_survives();
    assert_eq!(fleet.started, ["a"]);

    plan.patch(json!({"spec": {"drain": {"disableEviction": true, "timeout": null}}}));
    fleet.roll(&plan, NEW);
    assert!(!pod.exists());
}

#[test]
fn a_job_that_cannot_be_made_or_scheduled_is_explained_and_replaced_when_the_plan_is_mended() {
    let mut fleet = Fleet::new(&["server"]);
    let _holdfast = fleet.holdfast();
    let volumes = json!([{"name": "Not A Name", "source": "/", "destination": "/a"}]);
    let plan = fleet.plan("all", json!({"tolerations": null, "upgrade": {"volumes": volumes}}));
    wait_says(&plan, &[&fleet.node_name("server"), "Not A Name"]);
    plan.patch(json!({"spec": {"upgrade": {"volumes": null}}}));
    wait_says(&plan, &["Unschedulable", "taint"]);
    plan.patch(json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    fleet.roll(&plan, NEW);
}

#[test]
fn a_plan_outside_the_plan_namespace_is_refused() {
    let fleet = Fleet::new(&["a"]);
    let plan = fleet.plan("all", json!({}));
    assert_contains(
        &fleet.cli(&["get", "plans"]).ok(),
        &["not reconciled yet", "--plan-namespace"],
    );
    let _holdfast = fleet.start(&["--plan-namespace", "elsewhere"]);
    assert_contains(&plan.wait_condition("Validated", "False"), &["--plan-namespace elsewhere"]);
    fleet.assert_untouched();
}

#[test]
fn plan_nodes_refuses_a_release_of_another_distribution() {
    let fleet = Fleet::new(&["a"]);
    let error = fleet.cli(&["plan", "nodes", "--version", "v1.34.3+rke2r1"]).fails();
    assert_contains(&error, &["is not a release of k3s"]);
    let plans = fleet.cli(&["plan", "nodes", "--channel", "https://update.example/stable"]).ok();
    assert_contains(
        &plans,
        &["channel: https://update.example/stable", "image: rancher/k3s-upgrade"],
    );
}

#[test]
fn a_retry_does_not_delete_a_failed_job_that_is_kept() {
    let mut fleet = Fleet::new(&["a"]);
    fleet.broken = Some("a".into());
    let _holdfast = fleet.holdfast();
    let plan = fleet.plan("all", json!({}));
    fleet.play_until(&plan, |plan| says(plan, &["BackoffLimitExceeded"]));
    let job = fleet.object("Job", text(&fleet.jobs()[0]["metadata"]["name"])).pin();
    job.annotate(KEEP, "keep");

    fleet.broken = None;
    plan.request_reconcile();
    wait_says(&plan, &["marked to be kept", "remove that marker"]);
    job.assert_survives();
    job.annotate(KEEP, Value::Null);
    fleet.roll(&plan, NEW);
}

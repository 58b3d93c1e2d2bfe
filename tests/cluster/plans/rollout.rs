//! Rollouts that go through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::fleet::*;
use crate::support::*;

/// The Plans that `holdfast plan nodes` prints, confined to the fleet.
fn printed_plans(fleet: &Fleet, flags: &[&str]) -> Vec<Value> {
    let file = scratch_dir().join("plans.yaml");
    std::fs::write(&file, fleet.cli(&["plan", "nodes", "--version", NEW]).args(flags).ok())
        .unwrap();
    let json =
        fleet.tool("kubectl", &["create", "--dry-run=client", "-o", "json", "-f"]).arg(file).ok();
    let confined = |plan: Value| {
        let manifest = fleet.plan_manifest(text(&plan["metadata"]["name"]), json!({}));
        let selector = &manifest["spec"]["nodeSelector"];
        merged(plan, json!({"metadata": manifest["metadata"], "spec": {"nodeSelector": selector}}))
    };
    serde_json::Deserializer::from_str(&json)
        .into_iter()
        .map(Result::unwrap)
        .map(confined)
        .collect()
}

/// What an upgrade must leave as it was.
fn settings(node: &Value) -> Value {
    let mut labels = node["metadata"]["labels"].as_object().unwrap().clone();
    labels.retain(|key, _| !key.starts_with("plan.upgrade.cattle.io/"));
    let mut annotations = node["metadata"]["annotations"].as_object().unwrap().clone();
    // The controller manager adds this one in its own time.
    annotations.remove("node.alpha.kubernetes.io/ttl");
    json!([labels, annotations, node["spec"]])
}

/// Each group is its size and its concurrency.
fn upgrade_cluster(servers: (usize, usize), agents: (usize, usize), drain: bool) {
    let mut fleet = Fleet::new(&[]);
    let names =
        |role: &str, count| (0..count).map(|index| format!("{role}{index:02}")).collect::<Vec<_>>();
    let nodes = [names("server", servers.0), names("agent", agents.0)].concat();
    nodes.iter().for_each(|name| drop(fleet.join(name)));
    let spec = json!({
        "nodeName": fleet.node_name("agent00"), "terminationGracePeriodSeconds": 0,
        "serviceAccountName": "system-upgrade", "containers": [{"name": "app", "image": "app"}],
    });
    let workload = fleet.api.apply(&fleet.manifest("v1", "Pod", "app", json!({"spec": spec})));
    let before: Vec<_> = fleet.nodes().iter().map(settings).collect();
    let _holdfast = fleet.holdfast();
    let flags = [
        format!("--server-concurrency={}", servers.1),
        format!("--agent-concurrency={}", agents.1),
        format!("--server-drain={drain}"),
        format!("--agent-drain={drain}"),
    ];
    let plans = printed_plans(&fleet, &flags.each_ref().map(String::as_str));

    let agent_plan = fleet.api.apply(&plans[1]);
    wait_says(&agent_plan, &["waiting for Plan server-plan to exist"]);
    let server_plan = fleet.api.apply(&plans[0]);
    for (plan, concurrency) in [(&server_plan, servers.1), (&agent_plan, agents.1)] {
        plan.wait("fill its slots", |it| {
            it["status"]["applying"].as_array().is_some_and(|it| it.len() == concurrency)
        });
        let api = fleet.api.clone();
        let path = format!("/api/v1/nodes?labelSelector=fleet%3D{}", fleet.ns);
        let is_server = |node: &&Value| node["metadata"]["labels"][SERVER_ROLE] == "true";
        fleet.play_until(plan, |plan| {
            let list = api.request("GET", &path, None).unwrap();
            let nodes = list["items"].as_array().unwrap();
            let is_under_way =
                |node: &&Value| node["metadata"]["annotations"].to_string().contains("plan.");
            let (out_servers, out_agents): (Vec<_>, Vec<_>) = nodes
                .iter()
                .filter(|node| is_cordoned(node) || is_under_way(node))
                .partition(is_server);
            assert!(out_servers.len() <= servers.1 && out_agents.len() <= agents.1);
            let is_new = |node: &Value| node["status"]["nodeInfo"]["kubeletVersion"] == NEW;
            assert!(out_agents.is_empty() || nodes.iter().filter(is_server).all(is_new));
            is_complete(plan, NEW)
        });
    }

    assert!(fleet.started[..servers.0].iter().all(|name| name.starts_with("server")));
    assert_eq!(fleet.started.len(), nodes.len());
    assert!(fleet.most_out <= servers.1.max(agents.1));
    assert!(fleet.nodes().iter().all(|node| node["status"]["nodeInfo"]["kubeletVersion"] == NEW));
    assert_eq!(fleet.nodes().iter().map(settings).collect::<Vec<_>>(), before);
    assert_eq!(workload.exists(), !drain);
}

#[test]
fn three_servers_go_before_three_agents_one_at_a_time_with_drain() {
    upgrade_cluster((3, 1), (3, 1), true);
}

#[test]
fn three_servers_go_before_three_agents_two_and_three_at_a_time() {
    upgrade_cluster((3, 2), (3, 3), false);
}

#[test]
fn five_servers_go_before_fifteen_agents_one_and_four_at_a_time() {
    upgrade_cluster((5, 1), (15, 4), false);
}

#[test]
fn five_servers_go_before_fifteen_agents_two_and_eight_at_a_time_with_drain() {
    upgrade_cluster((5, 2), (15, 8), true);
}

#[test]
fn agents_wait_when_their_plan_gets_a_new_version_before_the_servers_plan() {
    let fleet = Fleet::new(&["agent"]);
    let _holdfast = fleet.holdfast();
    let servers = fleet.plan("servers", json!({"version": OLD, "nodeSelector": null}));
    servers.wait_condition("Complete", "True");
    let after = json!({"metadata": {"annotations": {"holdfast.dev/after": "servers"}}});
    let agents = fleet.api.apply(&merged(fleet.plan_manifest("agents", json!({})), after));
    wait_says(&agents, &["waiting for Plan servers to move from v1.33.6-k3s1 to v1.34.3-k3s1"]);
    fleet.assert_untouched();
    servers.patch(json!({"spec": {"version": NEW}}));
    agents.wait_field("/status/applying/0", fleet.node_name("agent"));
}

#[test]
fn five_nodes_that_join_later_and_at_once_go_one_at_a_time() {
    let mut fleet = Fleet::new(&[]);
    let _holdfast = fleet.holdfast();
    let plan = fleet.plan("all", json!({}));
    fleet.roll(&plan, NEW);
    let names = ["a", "b", "c", "d", "e"];
    std::thread::scope(|scope| {
        names.iter().for_each(|name| drop(scope.spawn(|| fleet.join(name))))
    });
    wait_says(&plan, &["0 of 5 nodes upgraded"]);
    fleet.roll(&plan, NEW);
    assert_eq!((fleet.started.len(), fleet.most_out), (5, 1));
}

#[test]
fn a_node_that_was_cordoned_before_stays_cordoned() {
    let mut fleet = Fleet::new(&["parked", "working"]);
    fleet.node("parked").patch(json!({"spec": {"unschedulable": true}}));
    let _holdfast = fleet.holdfast();
    let labels = json!({"upgraded": "to-$(LATEST_VERSION)"});
    let plan = fleet.plan(
        "all",
        json!({"concurrency": 2, "postCompleteLabels": labels, "postCompleteDelay": "2s"}),
    );
    fleet.roll(&plan, NEW);
    assert_eq!(fleet.nodes().iter().map(is_cordoned).collect::<Vec<_>>(), [true, false]);
    assert!(
        fleet.nodes().iter().all(|it| it["metadata"]["labels"]["upgraded"] == "to-v1.34.3-k3s1")
    );
}

#[test]
fn the_only_node_is_upgraded_though_holdfast_is_evicted_from_it() {
    let mut fleet = Fleet::new(&["only"]);
    // No other test's node has this label, so the shipped Deployment has only this one to run on.
    let node = fleet.node("only");
    node.patch(json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}}));
    let (api, name) = (fleet.api.clone(), fleet.node_name("only"));
    let scheduled_pod = || {
        eventually("holdfast's Pod to be scheduled", || {
            let pods = api.list("Pod", "holdfast-system");
            let is_placed = |pod: &&Value| {
                pod["spec"]["nodeName"] == name && pod["metadata"]["deletionTimestamp"].is_null()
            };
            let found = pods.iter().find(is_placed).map(|pod| text(&pod["metadata"]["name"]));
            found
                .map(|pod| api.object("Pod", "holdfast-system", pod))
                .ok_or_else(|| json!(pods).to_string())
        })
    };
    let first = scheduled_pod();
    let mut holdfast = fleet.holdfast();
    let plan = fleet.plan("all", json!({"drain": {}}));

    fleet.play_until(&first, |pod| pod["metadata"]["deletionTimestamp"].is_string());
    holdfast.kill();
    api.request("DELETE", &format!("{}?gracePeriodSeconds=0", first.path), None).unwrap();
    fleet.play_until(&node, |node| node["status"]["nodeInfo"]["kubeletVersion"] == NEW);
    assert!(is_cordoned(&node.get()));

    scheduled_pod();
    holdfast.restart();
    fleet.roll(&plan, NEW);
    assert!(!is_cordoned(&node.get()));
    assert_eq!(fleet.started, ["only"]);
}

#[test]
fn the_rollout_waits_for_a_server_that_is_powered_off() {
    let mut fleet = Fleet::new(&["server0", "server1", "server2"]);
    set_ready(&fleet.node("server2"), false);
    let _holdfast = fleet.holdfast();
    let plan = fleet.plan("servers", json!({"concurrency": 2}));
    let waiting = format!("waiting for {} to be Ready", fleet.node_name("server2"));
    wait_says(&plan, &[&waiting]);
    fleet.assert_untouched();
    assert_contains(&fleet.cli(&["get", "plans"]).ok(), &[&waiting, OLD, "NotReady   Pending"]);

    set_ready(&fleet.node("server2"), true);
    fleet.roll(&plan, NEW);
    assert_eq!(fleet.started.len(), 3);
    let report: Value =
        serde_json::from_str(&fleet.cli(&["get", "plans", "servers", "-o", "json"]).ok()).unwrap();
    let node = &report[0]["nodes"][2];
    assert_eq!(
        json!([report[0]["complete"], node["version"], node["stage"]]),
        json!([true, NEW, "Done"])
    );
}

#[test]
fn nodes_follow_a_channel_forward_and_go_back_only_when_allowed() {
    let mut fleet = Fleet::new(&["a"]);
    let (channel, _holdfast) = (Channel::start(NEW), fleet.holdfast());
    let plan = fleet.plan("all", channel.spec());
    fleet.roll(&plan, NEW);
    let newer = "v1.34.10+k3s1";
    channel.answer(302, newer);
    plan.request_reconcile();
    fleet.roll(&plan, newer);
    let upgraded = fleet.node("a").get();
    assert_eq!(upgraded["status"]["nodeInfo"]["kubeletVersion"], newer);

    channel.answer(302, NEW);
    plan.request_reconcile();
    let refused =
        wait_says(&plan, &["v1.34.3-k3s1, which is older than v1.34.10-k3s1", "allow-downgrade"]);
    assert_eq!(refused["status"]["latestVersion"], "v1.34.10-k3s1");
    assert_eq!(fleet.node("a").get(), upgraded);

    plan.annotate("holdfast.dev/allow-downgrade", "true");
    fleet.roll(&plan, NEW);
    assert_eq!(fleet.started, ["a"; 3]);
}

#[test]
fn a_kill_after_every_write_upgrades_each_node_once_and_one_at_a_time() {
    let mut fleet = Fleet::new(&["a", "b"]);
    let before: Vec<_> = fleet.nodes().iter().map(settings).collect();
    let (proxy, has_written) = (Proxy::start(&fleet.cluster), Arc::new(AtomicBool::new(false)));
    let written = has_written.clone();
    proxy.intercept(move |call| match call.is_write() {
        true if written.swap(true, Ordering::SeqCst) => Verdict::Drop,
        true => Verdict::DropAnswer,
        false => Verdict::Pass,
    });
    let plan = fleet.plan("all", json!({"drain": {}, "prepare": {"image": "check"}}));
    let mut holdfast = fleet.start_behind(&proxy, &["--plan-namespace", &fleet.ns]);
    let mut lives = 1;
    loop {
        let found = fleet
            .play_until(&plan, |it| is_complete(it, NEW) || has_written.load(Ordering::SeqCst));
        if is_complete(&found, NEW) {
            break;
        }
        holdfast.kill();
        has_written.store(false, Ordering::SeqCst);
        holdfast.restart();
        lives += 1;
    }
    assert!(lives >= 8, "{lives}");
    assert_eq!(
        (fleet.started.as_slice(), fleet.most_out),
        (&["a".to_owned(), "b".to_owned()][..], 1)
    );
    assert_eq!(fleet.nodes().iter().map(settings).collect::<Vec<_>>(), before);
}

#[test]
fn the_slot_is_recorded_before_the_job_is_made_and_a_finished_plan_makes_no_request() {
    let mut fleet = Fleet::new(&["a"]);
    let proxy = Proxy::start(&fleet.cluster);
    let _holdfast = fleet.start_behind(&proxy, &["--plan-namespace", &fleet.ns]);
    let plan = fleet.plan("all", json!({}));
    fleet.roll(&plan, NEW);
    plan.wait_event("Normal", &["every selected node is upgraded"]);
    let calls = proxy.take_calls();
    let slot =
        calls.iter().position(|it| it.is_write() && it.json()["status"]["applying"].is_array());
    let job = calls.iter().position(|it| it.is_write() && it.path.ends_with("/jobs"));
    assert!(slot.unwrap() < job.unwrap());

    // These wake every Plan, and the second one's status shows that they have run.
    fleet.node("a").patch(json!({"metadata": {"labels": {"rack": "7"}}}));
    fleet.plan("probe", json!({"nodeSelector": null})).wait_condition("Complete", "True");
    let is_expected = |call: &Call| {
        call.is_watch()
            || String::from_utf8_lossy(&call.body).contains("probe")
            || call.path.contains("probe")
    };
    let others: Vec<_> =
        proxy.take_calls().into_iter().filter(|it| !is_expected(it)).map(|it| it.path).collect();
    assert_eq!(others, [""; 0]);
}

#[test]
fn a_node_whose_plan_is_deleted_during_its_upgrade_is_still_uncordoned() {
    let mut fleet = Fleet::new(&["a", "b"]);
    let mut holdfast = fleet.holdfast();
    let (plan, node) = (fleet.plan("all", json!({})), fleet.node("a"));
    fleet.play_until(&node, is_cordoned);
    holdfast.kill();
    plan.delete();
    fleet.play_until(&node, |node| node["status"]["nodeInfo"]["kubeletVersion"] == NEW);
    holdfast.restart();
    fleet.play_until(&node, |node| !is_cordoned(node));
    assert_eq!(fleet.started, ["a"]);
}

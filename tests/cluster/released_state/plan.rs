//! A Plan whose first node is rebooting. Only the node's annotation knows that its Job succeeded.

use super::restore::{restore, start};
use crate::support::*;

const TURN: &str = "plan.holdfast.dev/k3s";

#[test]
fn stored_node_upgrade_finishes_without_a_second_job_and_then_the_next_node_begins() {
    let t = restore(&["plan"]);
    let (plan, node) = (t.object("upgrade.cattle.io/v1/Plan", "k3s"), t.object("Node", "node-a"));
    let nodes_with_jobs = || {
        let jobs = t.api.list("Job", &t.ns).into_iter();
        jobs.map(|job| job["metadata"]["labels"]["upgrade.cattle.io/node"].clone())
            .collect::<Vec<_>>()
    };
    let (hash, before) = (plan.get()["status"]["latestHash"].take(), node.get());

    // When the conditions are back, holdfast has looked at the nodes.
    plan.patch_status(json!({"conditions": null}));
    let _holdfast = start(&t);
    plan.wait_condition("Complete", "False");
    let report: Value = serde_json::from_str(&t.cli(&["get", "plans", "-o", "json"]).ok()).unwrap();
    assert_eq!(
        [0, 1].map(|index| text(&report[0]["nodes"][index]["stage"])),
        ["Returning", "Pending"]
    );
    assert_eq!((node.get(), nodes_with_jobs()), (before, Vec::new()));

    node.patch_status(json!({"nodeInfo": {"kubeletVersion": "v1.34.3+k3s1"}}));
    let done = node.wait("end its turn", |it| it["metadata"]["annotations"][TURN].is_null());
    assert_eq!(done["metadata"]["labels"]["plan.upgrade.cattle.io/k3s"], hash);
    assert_ne!(done["spec"]["unschedulable"], true);
    let nodes = eventually("the next Job", || {
        Some(nodes_with_jobs()).filter(|nodes| !nodes.is_empty()).ok_or_else(String::new)
    });
    assert_eq!(nodes, ["node-b"]);
}

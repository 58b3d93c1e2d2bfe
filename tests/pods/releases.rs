//! HelmReleases, rendered by the `helm` in holdfast's own Pod.

use crate::site::*;
use crate::support::*;

#[test]
fn takeover_restarts_no_pod_and_a_bad_upgrade_names_its_pod_and_is_rolled_back() {
    let t = Site::new();
    let ready = json!({"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}});
    let good = values([workload(&t, "Deployment", ready.clone(), json!({}))]);
    t.push_chart("1.0.0", &[]);
    let file = scratch_dir().join("values.json");
    std::fs::write(&file, good.to_string()).unwrap();
    t.tool("helm", &["install", "web", "--wait", "-f"])
        .arg(file)
        .arg(t.repo.dir.join("chart"))
        .ok();
    let pods =
        || Vec::from_iter(t.api.list("Pod", &t.ns).iter().map(|it| it["metadata"]["uid"].clone()));
    let first = pods();

    let web = t.install("web", json!({"values": good, "timeout": "1h"}));
    assert_eq!((pods(), t.history("web")), (first.clone(), vec!["deployed".into()]));

    let crash = merged(ready, script("echo no database >&2; exit 3"));
    let crash = merged(crash, json!({"readinessProbe": {"initialDelaySeconds": 5}}));
    web.patch(json!({"spec": objects([workload(&t, "Deployment", crash, json!({}))])}));
    t.cli(&["get", "web"]).wait_printed(&["Pod web-", "exited with code 3", "no database"]);

    web.patch(json!({"spec": {"timeout": "1s", "upgrade": {"remediation": {"remediateLastFailure": true}}, "rollback": {"timeout": "1h"}}}));
    let stalled = web.wait_stalled();
    assert_contains(
        text(&condition(&stalled, "Ready")["message"]),
        &["rollback succeeded", "Deployment/", "Pod web-"],
    );
    eventually("only the first Pod", || {
        (pods() == first).then_some(()).ok_or(format!("{:?}", pods()))
    });
}

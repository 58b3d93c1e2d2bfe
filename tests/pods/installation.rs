//! holdfast's own Deployment: bootstrapped, upgraded by itself, and evicted by its own Plan.

use crate::site::*;
use crate::support::*;

const HOME: &str = "holdfast-system";

/// Waits until holdfast has one Pod, which is ready, leads and has that image. Returns its name.
fn wait_running(t: &Scenario, image: &str) -> String {
    eventually(&format!("one Pod of {image}"), || match &t.api.list("Pod", HOME)[..] {
        [pod]
            if pod["spec"]["containers"][0]["image"] == image
                && condition(pod, "Ready")["status"] == "True" =>
        {
            Ok(text(&pod["metadata"]["name"]).into())
        }
        pods => Err(json!(pods).to_string()),
    })
}

fn image_now(t: &Scenario) -> String {
    text(&t.api.object("Deployment", HOME, "holdfast").get()["spec"]["template"]["spec"]["containers"][0]["image"]).into()
}

#[test]
fn holdfast_upgrades_itself_and_outlives_a_release_that_cannot_start() {
    let home = alone();
    let (t, own) = (home.sibling(), home.api.object("Kustomization", HOME, "holdfast"));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let (app, a) = (t.sync("app", json!({})), t.object("ConfigMap", "a").pin());
    let first = wait_running(&t, &image_now(&t));

    commit_image(&home, "127.0.0.1:1/holdfast:typo");
    t.cluster
        .holdfast()
        .args(["get", "holdfast", "-n", HOME])
        .wait_printed(&["127.0.0.1:1/holdfast:typo cannot be pulled"]);
    own.wait_applied(&release(&home, "example.com/holdfast:2"));
    assert_ne!(wait_running(&t, "example.com/holdfast:2"), first);
    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(a.assert_survives()["data"]["value"], "2");
}

#[test]
fn plan_drains_the_node_that_holdfast_runs_on_and_a_failed_upgrade_shows_its_last_lines() {
    let home = alone();
    let t = home.sibling();
    let web = t.api.apply(&workload(&t, "Deployment", json!({}), json!({})));
    web.wait_field("/status/readyReplicas", 1);
    let (evicted, before) = (t.api.list("Pod", &t.ns).remove(0), wait_running(&t, &image_now(&t)));
    let kubectl =
        |line: &str| t.cluster.tool("kubectl").args(["-n", PLANS]).args(line.split(' ')).ok();
    kubectl("create serviceaccount upgrade");
    kubectl(
        "create clusterrolebinding upgrade --clusterrole=cluster-admin --serviceaccount=upgrades:upgrade",
    );
    let plan = |version: &str, upgrade: &str| {
        let spec = json!({
            "version": version, "concurrency": 1, "serviceAccountName": "upgrade", "nodeSelector": {},
            "drain": {"force": true, "deleteEmptydirData": true},
            "upgrade": {"image": BUSYBOX, "command": ["sh", "-c", upgrade], "envFrom": [{"secretRef": {"name": "absent"}}]},
        });
        let metadata = json!({"name": "os", "namespace": PLANS});
        t.api.apply(&json!({"apiVersion": "upgrade.cattle.io/v1", "kind": "Plan", "metadata": metadata, "spec": spec}))
    };
    let printed =
        |parts: &[&str]| t.cluster.holdfast().args(["get", "os", "-n", PLANS]).wait_printed(parts);

    let os = plan("1", "true");
    os.wait_event("Warning", &["CreateContainerConfigError", "secret \"absent\" not found"]);
    printed(&["secret \"absent\" not found"]);
    kubectl("create secret generic absent");
    os.wait_condition("Complete", "True");
    let node = t.api.object("Node", "", "node");
    node.wait("be back in service", |it| it["spec"]["unschedulable"] != true);
    assert!(!t.object("Pod", text(&evicted["metadata"]["name"])).exists());
    assert_ne!(wait_running(&t, &image_now(&t)), before);
    web.wait_field("/status/readyReplicas", 1);

    plan("2", "echo disk is $(echo full); exit 9");
    printed(&["upgrade exited with code 9", "disk is full"]);
    assert!(!json!([os.get(), os.events()]).to_string().contains("disk is full"));
    os.delete();
    kubectl("delete jobs --all");
    kubectl("uncordon node");
    wait_running(&t, &image_now(&t));
}

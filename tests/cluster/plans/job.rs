//! What system-upgrade-controller's users and images rely on: the hash, the Job and the Lease.

use sha2::{Digest, Sha224};

use super::fleet::*;
use crate::support::*;

fn names(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[field]).into()).collect()
}

#[test]
fn nodes_that_upstream_labelled_are_not_upgraded_again_until_a_secret_changes() {
    let fleet = Fleet::new(&["a", "opted-out"]);
    // Upstream hashes a Secret with kubectl's code.
    let secret_hash = |name: &str, content: &[&str]| {
        let create = |flags: &[&str]| {
            let arguments = ["create", "secret", "generic", name, "--type=Opaque", "-o", "name"];
            fleet.tool("kubectl", &arguments).args(content).args(flags).ok()
        };
        create(&[]);
        create(&["--append-hash", "--dry-run=client"]).trim().rsplit('-').next().unwrap().to_owned()
    };
    let token = secret_hash("token", &["--from-literal=b=<&>", "--from-literal=a=1"]);
    let hash = hex::encode(Sha224::digest(format!("v1.34.3-k3s1system-upgrade1{token}")));
    for (node, value) in [("a", hash.as_str()), ("opted-out", "disabled")] {
        fleet
            .node(node)
            .patch(json!({"metadata": {"labels": {"plan.upgrade.cattle.io/all": value}}}));
    }
    let _holdfast = fleet.holdfast();
    let secrets = json!([{"name": "token", "path": ""}, {"name": "absent", "path": "", "ignoreUpdates": true}]);
    let digest =
        json!({"metadata": {"annotations": {"upgrade.cattle.io/digest": "spec.concurrency"}}});
    let plan =
        fleet.api.apply(&merged(fleet.plan_manifest("all", json!({"secrets": secrets})), digest));
    plan.wait_condition("Complete", "True");
    assert_eq!(plan.get()["status"]["latestHash"], hash);
    assert_eq!(fleet.jobs().len(), 0);

    fleet.object("Secret", "token").patch(json!({"stringData": {"a": "2"}}));
    plan.wait_field("/status/applying", json!([fleet.node_name("a")]));
}

#[test]
fn the_job_has_the_shape_that_upgrade_images_expect() {
    let fleet = Fleet::new(&["a.example.com"]);
    fleet.api.apply(&fleet.manifest("v1", "Secret", "join.token", json!({})));
    let _holdfast =
        fleet.start(&["--plan-namespace", &fleet.ns, "--plan-kubectl-image", "mirror/kubectl:1"]);
    let volume =
        |name: &str| json!([{"name": name, "source": "/var", "destination": format!("/{name}")}]);
    let plan = fleet.plan("all", json!({
        "exclusive": true, "drain": {"force": true}, "jobActiveDeadlineSecs": 0, "postCompleteDelay": "1h",
        "priorityClassName": "system-node-critical", "imagePullSecrets": [{"name": "pull"}],
        "secrets": [{"name": "join.token", "path": "token", "defaultMode": 256}],
        "prepare": {"image": "check:1", "volumes": volume("early")},
        "upgrade": {
            "command": ["sh"], "args": ["-c", "true"], "volumes": volume("late"),
            "envs": [{"name": "OWN", "value": "1"}], "envFrom": [{"configMapRef": {"name": "env"}}],
        },
    }));
    let status = wait_says(&plan, &["Preparing"])["status"].take();
    let (job, node) = (fleet.jobs().remove(0), fleet.node_name("a.example.com"));
    let hash = text(&status["latestHash"]);

    let name = text(&job["metadata"]["name"]);
    assert_eq!(name[..57], format!("apply-all-on-{}-a-with-{hash}", fleet.ns)[..57]);
    let labels = json!({
        "plan.upgrade.cattle.io/all": hash, "upgrade.cattle.io/controller": "holdfast",
        "upgrade.cattle.io/exclusive": "true", "upgrade.cattle.io/node": node,
        "upgrade.cattle.io/plan": "all", "upgrade.cattle.io/version": "v1.34.3-k3s1",
    });
    let expected = json!({
        "metadata": {"labels": labels},
        "spec": {
            "activeDeadlineSeconds": null, "ttlSecondsAfterFinished": 3660,
            "template": {"metadata": {"labels": labels}, "spec": {
                "hostIPC": true, "hostPID": true, "hostNetwork": true, "restartPolicy": "Never",
                "serviceAccountName": "system-upgrade", "priorityClassName": "system-node-critical",
                "imagePullSecrets": [{"name": "pull"}],
                "tolerations": [
                    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"},
                    {"operator": "Exists"},
                ],
            }},
        },
    });
    assert_eq!(merged(job.clone(), expected), job);

    let pod = &job["spec"]["template"]["spec"];
    assert_eq!(names(&pod["initContainers"], "name"), ["prepare", "drain"]);
    assert_eq!(names(&pod["initContainers"], "image"), ["check:1", "mirror/kubectl:1"]);
    assert_eq!(
        names(&pod["volumes"], "name"),
        ["host-root", "pod-info", "secret-join-token", "late", "early"]
    );
    assert_eq!(pod["volumes"][0]["hostPath"]["path"], "/");
    assert_eq!(
        pod["volumes"][2]["secret"],
        json!({"secretName": "join.token", "defaultMode": 256, "optional": false})
    );
    let upgrade = &pod["containers"][0];
    let expected = json!({
        "name": "upgrade", "image": "rancher/k3s-upgrade:v1.34.3-k3s1", "command": ["sh"], "args": ["-c", "true"],
        "envFrom": [{"configMapRef": {"name": "env"}}], "securityContext": {"privileged": true},
    });
    assert_eq!(merged(upgrade.clone(), expected), *upgrade);
    assert_eq!(
        names(&upgrade["volumeMounts"], "mountPath"),
        ["/host", "/run/system-upgrade/pod", "/run/system-upgrade/secrets/token", "/late"]
    );
    assert_eq!(
        names(&upgrade["env"], "name").join(" ").replace("SYSTEM_UPGRADE_", "*"),
        "*NODE_NAME *POD_NAME *POD_UID OWN *PLAN_NAME *PLAN_LATEST_HASH *PLAN_LATEST_VERSION"
    );
    assert_eq!(names(&upgrade["env"], "value")[4..], ["all", hash, "v1.34.3-k3s1"]);
}

#[test]
fn plans_wait_while_upstreams_controller_holds_its_lease() {
    let fleet = Fleet::new(&["a"]);
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
    let spec = json!({"spec": {"holderIdentity": "upstream", "leaseDurationSeconds": 120, "renewTime": now}});
    let plan = fleet.plan("all", json!({}));
    let lease =
        fleet.manifest("coordination.k8s.io/v1", "Lease", "system-upgrade-controller", spec);
    let lease = fleet.api.apply(&lease);
    let holdfast = fleet.holdfast();
    holdfast.wait_log("Plans wait while system-upgrade-controller holds its Lease");
    assert_contains(&fleet.cli(&["get", "plans"]).run().stderr, &["system-upgrade-controller"]);
    assert_eq!(plan.get()["status"], Value::Null);
    fleet.assert_untouched();
    lease.delete();
    plan.wait_field("/status/applying/0", fleet.node_name("a"));
}

#[test]
fn an_immutable_secret_upgrades_no_node_again_whichever_controller_labelled_it() {
    let fleet = Fleet::new(&["a"]);
    let content = json!({"type": "Opaque", "data": {"a": "Yg=="}, "immutable": true});
    fleet.api.apply(&fleet.manifest("v1", "Secret", "s", content));
    let _holdfast = fleet.holdfast();
    for (name, secret_hash) in [("upstream", "m2827fdcf5"), ("released", "hft88d9fbb")] {
        let hash = hex::encode(Sha224::digest(format!("v1.34.3-k3s1system-upgrade{secret_hash}")));
        let label = format!("plan.upgrade.cattle.io/{name}");
        fleet.node("a").patch(json!({"metadata": {"labels": {label: hash}}}));
        let plan = fleet.plan(name, json!({"secrets": [{"name": "s", "path": ""}]}));
        plan.wait_condition("Complete", "True");
        assert_eq!(plan.get()["status"]["latestHash"], hash);
    }
    assert_eq!(fleet.jobs().len(), 0);
}

//! A fleet's stages, on Pods that really crash.

use crate::site::*;
use crate::support::alerts::Service;
use crate::support::*;

#[test]
fn a_crash_reaches_only_the_canary_is_rolled_back_with_one_alert_and_its_fix_passes_every_stage() {
    let (t, service) = (Site::new(), Service::start());
    let push = |command: &str| {
        let probe = json!({"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1, "initialDelaySeconds": 2}});
        let pod = workload(&t, "Deployment", merged(probe, script(command)), json!({}));
        t.repo.write("app/web.yaml", pod.to_string().replace("\"web\"", "\"${target}\""));
        t.push()
    };
    let pods = |target: &str| {
        let all = t
            .api
            .list("Pod", &t.ns)
            .into_iter()
            .filter(|it| it["metadata"]["labels"]["app"] == target);
        Vec::from_iter(all.map(|it| it["metadata"]["uid"].clone()))
    };
    // Kubernetes gives up on the Deployment, which is sooner than a timeout that a busy node could miss.
    let patch = json!({"target": {"kind": "Deployment"}, "patch": r#"[{"op": "add", "path": "/spec/progressDeadlineSeconds", "value": 30}]"#});
    let template = json!({"path": "./app", "timeout": "1h", "patches": [patch], "postBuild": {"substitute": {"target": "${cluster}"}}});
    let good = push("sleep infinity");
    let set = t.api.apply(&t.set(json!({
        "template": {"spec": template},
        "stages": [{"name": "canary", "soak": "3s"}, {"name": "prod", "maxParallel": 1}],
        "targets": [{"name": "canary", "stage": "canary"}, {"name": "east", "stage": "prod"}, {"name": "west", "stage": "prod"}],
    })));
    let members =
        ["canary", "east", "west"].map(|name| t.object("Kustomization", &format!("apps-{name}")));
    members.iter().for_each(|it| drop(it.wait_applied(&good)));
    t.policy(json!({"rollback": {"within": "10m"}}));
    t.notify(
        "errors",
        json!({"type": "generic", "address": service.url()}),
        json!({"eventSeverity": "error"}),
    );
    t.await_alerts();
    let before = ["canary", "east", "west"].map(pods);

    let bad = push("echo no database >&2; exit 3");
    service.wait(&["RolledBack", "apps-canary", &bad, "Pod canary-", "exited with code 3"]);
    members[0].wait_applied(&good);
    set.wait_error(&["is halted in the stage canary", "exited with code 3"]);
    eventually("only the first Pods", || {
        Some(["canary", "east", "west"].map(pods))
            .filter(|now| *now == before)
            .ok_or_else(String::new)
    });
    assert!(members[1..].iter().all(|it| it.get()["status"]["lastAttemptedRevision"] == good));
    assert_eq!(service.reasons(), ["RolledBack"]);

    let fix = push("sleep 86400");
    members.iter().for_each(|it| drop(it.wait_applied(&fix)));
    set.wait_event("Normal", &["has passed every stage", &fix[..20]]);
    service.wait(&["The rollback has ended"]);
    assert_eq!(service.reasons(), ["RolledBack", "Recovered"]);
}

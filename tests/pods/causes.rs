//! Each reason for which a rollout sticks is named long before its timeout: by `get`, in the
//! condition and in an event.

use crate::site::*;
use crate::support::*;

const WAIT: &str = r#"{"wait": true, "timeout": "1h"}"#;

/// `stored` goes to all three, and `asked` only to whoever runs `get`.
#[track_caller]
fn assert_named(
    t: &Scenario,
    objects: &[Value],
    severity: &str,
    stored: &[&str],
    asked: &[&str],
) -> Object {
    t.repo.put("app/all.yaml", objects.to_vec());
    t.push();
    let app = t.create("app", WAIT.parse().unwrap());
    let found = app.wait("name the cause", |it| {
        stored.iter().all(|part| text(&condition(it, "Ready")["message"]).contains(part))
    });
    assert_eq!(condition(&found, "Ready")["status"], "Unknown");
    app.wait_event(severity, stored);
    t.cli(&["get", "app"]).wait_printed(&[stored, asked].concat());
    let kept = json!([app.get(), app.events()]).to_string();
    asked.iter().for_each(|part| assert!(!kept.contains(part), "{part} is in {kept}"));
    app
}

fn deployment(t: &Scenario, container: Value) -> Value {
    workload(t, "Deployment", container, json!({}))
}

#[test]
fn crash_loop_of_a_new_pod_has_its_exit_code_and_last_lines_and_ends_with_the_fix() {
    let t = Site::new();
    let ready = json!({"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}});
    t.repo.put("app/all.yaml", [deployment(&t, ready.clone())]);
    t.sync("app", WAIT.parse().unwrap());
    let crash = merged(ready, script(r"seq 1 50; printf 'no \033[2Jdatabase\n' >&2; exit 3"));
    let crash = merged(crash, json!({"readinessProbe": {"initialDelaySeconds": 5}}));
    let stored =
        [&format!("Deployment/{}/web", t.ns), "Pod web-", "CrashLoopBackOff", "exited with code 3"];
    let app =
        assert_named(&t, &[deployment(&t, crash)], "Warning", &stored, &[r"no \u{1b}[2Jdatabase"]);
    let tree = t.cli(&["tree", "app"]).wait_printed(&["failed  CrashLoopBackOff", "healthy"]);
    assert_eq!(tree.matches("─ Pod/").count(), 2, "{tree}");

    let viewer = t.viewer(&["configmaps"]);
    let arguments = ["get", "app", "--kubeconfig", &viewer];
    t.cli(&arguments).wait_printed(&[
        "exited with code 3",
        "Pods in the namespace",
        "you may not read them",
    ]);
    t.viewer(&["pods", "events"]);
    let printed =
        t.cli(&arguments).wait_printed(&["At:", "Logs in the namespace", "you may not read them"]);
    assert!(!printed.contains("database"), "{printed}");

    t.repo.put("app/all.yaml", [deployment(&t, json!({}))]);
    app.wait_applied(&t.push());
    assert_eq!(t.report("app")["causes"], json!([]));
}

#[test]
fn image_that_cannot_be_pulled() {
    let t = Site::new();
    let web = deployment(&t, json!({"image": "127.0.0.1:1/absent:1"}));
    assert_named(
        &t,
        &[web],
        "Warning",
        &["ImagePullBackOff", "127.0.0.1:1/absent:1"],
        &["connection refused"],
    );
}

#[test]
fn missing_secret_in_the_environment() {
    let t = Site::new();
    let web = deployment(&t, json!({"envFrom": [{"secretRef": {"name": "login"}}]}));
    assert_named(
        &t,
        &[web],
        "Warning",
        &["CreateContainerConfigError", "secret \"login\" not found"],
        &[],
    );
}

#[test]
fn command_that_cannot_start_is_quoted_only_to_whoever_asks() {
    let t = Site::new();
    let web =
        deployment(&t, json!({"command": ["go $(A)"], "env": [{"name": "A", "value": "hunter2"}]}));
    assert_named(&t, &[web], "Warning", &["StartError", "main cannot start"], &["go hunter2"]);
}

#[test]
fn crash_after_a_healthy_start_is_among_the_failing_and_shows_its_last_line_after_long_ones() {
    let t = Site::new();
    let run = "until [ -e /v/stop ]; do sleep 1; done; for n in 1 2 3; do printf '%040000d\\n' $n; done; echo it is $(echo over); exit 5";
    let container =
        merged(script(run), json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}));
    let volumes = json!({"volumes": [{"name": "v", "emptyDir": {}}]});
    t.repo.put("app/all.yaml", [workload(&t, "Deployment", container, volumes)]);
    let app = t.sync("app", WAIT.parse().unwrap());
    t.tool("kubectl", &["exec", "deployment/web", "--", "touch", "/v/stop"]).ok();
    t.cli(&["get", "--failing"]).wait_printed(&["exited with code 5", "1 progressing"]);
    t.cli(&["get", "app"]).wait_printed(&["Unhealthy:", "it is over"]);
    assert_eq!(condition(&app.get(), "Ready")["status"], "True");
}

#[test]
fn crash_of_a_parent_is_not_hidden_by_a_child_that_waits_for_it() {
    let t = Site::new();
    let never =
        json!({"readinessProbe": {"exec": {"command": ["true"]}, "initialDelaySeconds": 600}});
    let web = deployment(&t, merged(script("echo no $(echo luck); exit 2"), never));
    let child = t.kustomization("child", json!({"dependsOn": [{"name": "app"}]}));
    assert_named(&t, &[web, child], "Warning", &["exited with code 2"], &["no luck"]);
    t.cli(&["get", "child"]).wait_printed(&[&format!("Root cause: {}/app\n", t.ns), "no luck"]);
}

#[test]
fn missing_config_map_in_a_volume() {
    let t = Site::new();
    let mount = json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]});
    let web = workload(
        &t,
        "DaemonSet",
        mount,
        json!({"volumes": [{"name": "v", "configMap": {"name": "settings"}}]}),
    );
    assert_named(&t, &[web], "Normal", &["FailedMount", "configmap \"settings\" not found"], &[]);
}

#[test]
fn pod_that_fits_no_node() {
    let t = Site::new();
    let web = deployment(&t, json!({"resources": {"requests": {"cpu": "9000"}}}));
    assert_named(&t, &[web], "Normal", &["Unschedulable", "Insufficient cpu"], &[]);
}

#[test]
fn claim_that_is_not_bound() {
    let t = Site::new();
    t.api.apply(&t.claim("data", "absent"));
    let volumes =
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]});
    let web = workload(&t, "StatefulSet", json!({}), volumes);
    assert_named(
        &t,
        &[web],
        "Normal",
        &["PersistentVolumeClaim data", "UnboundClaim", "\"absent\" not found"],
        &[],
    );
}

#[test]
fn quota_that_refuses_pods() {
    let t = Site::new();
    let quota = t.manifest("v1", "ResourceQuota", "none", json!({"spec": {"hard": {"pods": "0"}}}));
    t.api.apply(&quota).wait_field("/status/hard/pods", "0");
    assert_named(
        &t,
        &[deployment(&t, json!({}))],
        "Warning",
        &["FailedCreate", "exceeded quota: none"],
        &[],
    );
}

#[test]
fn admission_that_refuses_pods() {
    let t = Site::new();
    t.api.apply(&labelled(namespace(&t.ns), "pod-security.kubernetes.io/enforce", "restricted"));
    let web = workload(&t, "StatefulSet", json!({}), json!({}));
    assert_named(&t, &[web], "Warning", &["FailedCreate", "violates PodSecurity"], &[]);
}

#[test]
fn readiness_probe_that_fails() {
    let t = Site::new();
    let probe = json!({"exec": {"command": ["sh", "-c", "echo cache is $(echo cold); exit 1"]}, "periodSeconds": 1});
    let web = deployment(&t, json!({"readinessProbe": probe}));
    assert_named(
        &t,
        &[web],
        "Normal",
        &["Pod web-", "readiness probe of the container main"],
        &["cache is cold"],
    );
}

#[test]
fn liveness_probe_that_kills() {
    let t = Site::new();
    let probe = json!({"httpGet": {"port": 81}, "periodSeconds": 1, "failureThreshold": 1, "terminationGracePeriodSeconds": 1});
    let never = json!({"exec": {"command": ["true"]}, "initialDelaySeconds": 600});
    let web = deployment(&t, json!({"livenessProbe": probe, "readinessProbe": never}));
    assert_named(&t, &[web], "Warning", &["LivenessProbeFailed"], &["connection refused"]);
}

#[test]
fn container_that_runs_out_of_memory() {
    let t = Site::new();
    let never = json!({"exec": {"command": ["true"]}, "initialDelaySeconds": 600});
    let limits = json!({"resources": {"limits": {"memory": "24Mi"}}, "readinessProbe": never});
    let web = deployment(&t, merged(script("sleep 1; a=a; while :; do a=$a$a; done"), limits));
    assert_named(&t, &[web], "Warning", &["OOMKilled", "its limit is 24Mi"], &[]);
}

#[test]
fn crash_is_found_through_a_chain_and_where_nothing_waits_for_health() {
    let t = Site::new();
    let init = json!({"initContainers": [merged(script("echo out of $(echo luck); exit 7"), json!({"name": "setup"}))]});
    t.repo.put("app/all.yaml", [workload(&t, "Deployment", json!({}), init)]);
    t.repo.put("last/a.yaml", [t.config_map("a", "1")]);
    t.repo.put("parent/all.yaml", [t.kustomization("app", WAIT.parse().unwrap())]);
    t.push();
    t.create("parent", WAIT.parse().unwrap());
    t.create("last", json!({"dependsOn": [{"name": "parent"}]}));
    let chain = format!("Root cause: {0}/parent -> {0}/app", t.ns);
    t.cli(&["get", "last"]).wait_printed(&[&chain, "setup exited with code 7", "out of luck"]);

    t.repo.put("parent/all.yaml", [t.kustomization("app", json!({}))]);
    t.object("Kustomization", "last").wait_applied(&t.push());
    t.cli(&["get", "app"]).wait_printed(&["True", "out of luck"]);
}

#[test]
fn the_web_page_has_the_last_lines_of_a_crashing_container_as_text() {
    let t = Site::new();
    assert_named(
        &t,
        &[deployment(&t, script("echo '<b>no' 'database</b>' >&2; exit 3"))],
        "Warning",
        &["exited with code 3"],
        &[],
    );
    let ui = crate::server::Ui::start(t.cli(&[]), &[]);
    let cookie = ui.cookie();
    eventually("the log", || {
        let page = ui
            .request("GET", &format!("/kustomization/{}/app", t.ns), &[("cookie", &cookie)], "")
            .body;
        page.contains("&lt;b&gt;no database&lt;/b&gt;").then_some(()).ok_or(page)
    });
}

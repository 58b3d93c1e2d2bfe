use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use crate::support::*;

fn decoded(secret: &Object, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret.get()["data"][key])).unwrap()).unwrap()
}

#[test]
fn variables_come_from_the_spec_config_maps_and_secrets_and_a_change_is_applied() {
    let t = Scenario::new();
    let variables = |data: Value| t.manifest("v1", "ConfigMap", "vars", json!({"data": data}));
    t.api.apply(&variables(json!({"A": "map", "B": "map", "C": "map", "N": "0"})));
    t.api.apply(&t.secret("vars", json!({"B": "from-secret\n", "C": "from-secret"})));
    let raw = annotated(
        t.config_map("raw", "${A}"),
        "kustomize.toolkit.fluxcd.io/substitute",
        "disabled",
    );
    let web = merged(t.deployment("web", 0), json!({"spec": {"replicas": "${N}"}}));
    t.repo.put("app/a.yaml", [t.config_map("a", "${A} ${B} ${C} ${D:=default} $${A}"), raw, web]);
    let from = json!([
        {"kind": "ConfigMap", "name": "vars"},
        {"kind": "Secret", "name": "vars"},
        {"kind": "Secret", "name": "absent", "optional": true},
    ]);
    let app =
        t.sync("app", json!({"postBuild": {"substitute": {"C": "spec"}, "substituteFrom": from}}));
    let a = t.object("ConfigMap", "a");
    assert_eq!(a.get()["data"]["value"], "map from-secret spec default ${A}");
    assert_eq!(t.object("ConfigMap", "raw").get()["data"]["value"], "${A}");
    assert_eq!(t.object("Deployment", "web").get()["spec"]["replicas"], 0);

    t.api.apply(&variables(json!({"A": "new", "N": "0"})));
    a.wait_field("/data/value", "new from-secret spec default ${A}");
    t.api.apply(&variables(json!({"N": "0"})));
    assert_contains(&app.wait_failed("BuildFailed"), &["ConfigMap", "A"]);
    t.object("ConfigMap", "vars").delete();
    app.wait_error(&["spec.postBuild.substituteFrom", "/vars does not exist"]);
    assert_eq!(a.get()["data"]["value"], "new from-secret spec default ${A}");
}

#[test]
fn variable_in_string_data_stays_the_string_that_it_is() {
    let t = Scenario::new();
    let values = [("A", "123456789"), ("B", "004"), ("C", "yes")];
    let fields: String =
        values.iter().map(|(key, _)| format!("  {key}: \"${{{key}}}\"\n")).collect();
    let head =
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s, namespace: {}}}\n", t.ns);
    t.repo.write("app/s.yaml", format!("{head}stringData:\n{fields}"));
    t.sync("app", json!({"postBuild": {"substitute": Value::from_iter(values)}}));
    for (key, value) in values {
        assert_eq!(decoded(&t.object("Secret", "s"), key), value);
    }
}

/// A new age identity, and its recipient.
fn age_key() -> (String, String) {
    let identity = tool("age-keygen").ok();
    let recipient = identity.lines().find_map(|line| line.strip_prefix("# public key: "));
    (identity.clone(), recipient.unwrap().into())
}

#[test]
fn files_that_sops_encrypted_are_applied_and_a_missing_key_leaves_the_last_revision() {
    const PASSWORD: &str = "correct-horse-battery";
    let t = Scenario::new();
    let encrypt = |path: &str, recipient: &str, flags: &[&str]| {
        let mut sops = tool("sops");
        sops.args(["--encrypt", "--in-place", "--age", recipient]).args(flags).arg(path);
        sops.current_dir(&t.repo.dir).ok();
    };
    let put_secret = |value: &str, recipient: &str| {
        t.repo.put("app/s.yaml", [t.secret("s", json!({"password": value}))]);
        encrypt("app/s.yaml", recipient, &["--encrypted-regex", "^(data|stringData)$"]);
    };
    let ((identity, recipient), (other_identity, other_recipient)) = (age_key(), age_key());
    put_secret(PASSWORD, &recipient);
    t.repo.write("app/db.env", format!("TOKEN={PASSWORD}\n"));
    encrypt("app/db.env", &recipient, &[]);
    let generator =
        json!({"name": "db", "envs": ["db.env"], "options": {"disableNameSuffixHash": true}});
    let root = json!({"namespace": t.ns, "resources": ["s.yaml"], "secretGenerator": [generator]});
    t.repo.put("app/kustomization.yaml", [root]);
    let revision = t.push();

    let app = t.create("app", json!({}));
    app.wait_error(&["Secret", "encrypted"]);
    t.create("app", json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}}));
    app.wait_error(&["spec.decryption.secretRef", "/keys does not exist"]);
    t.api.apply(&t.secret("keys", json!({"a.agekey": identity})));
    app.wait_applied(&revision);
    let secret = t.object("Secret", "s");
    assert_eq!(decoded(&secret, "password"), PASSWORD);
    assert_eq!(decoded(&t.object("Secret", "db"), "TOKEN"), PASSWORD);

    put_secret("next", &other_recipient);
    let next = t.push();
    assert_contains(&app.wait_failed("BuildFailed"), &["key"]);
    assert_eq!(decoded(&secret, "password"), PASSWORD);
    t.api.apply(&t.secret("keys", json!({"a.agekey": identity, "b.agekey": other_identity})));
    app.wait_applied(&next);
    assert_eq!(decoded(&secret, "password"), "next");
    let output = format!("{} {:?} {}", app.get(), app.events(), Holdfast::shared().log());
    assert!(!output.contains(PASSWORD) && !output.contains("AGE-SECRET-KEY"));
}

#[test]
fn ignored_field_is_set_once_and_then_left_to_others() {
    let t = Scenario::new();
    let data = |name: &str, value: &str| {
        merged(t.config_map(name, value), json!({"data": {"tuned": value, "untouched": value}}))
    };
    t.repo.put("app/a.yaml", [data("a", "1"), data("b", "1")]);
    let rule = json!({"paths": ["/data/tuned", "/data/untouched"], "target": {"name": "a"}});
    let app = t.sync("app", json!({"ignore": [rule]}));
    let (a, b) = (t.object("ConfigMap", "a"), t.object("ConfigMap", "b"));
    assert_eq!(a.get()["data"]["tuned"], "1");
    for object in [&a, &b] {
        object.patch(json!({"data": {"tuned": "by hand", "value": "by hand"}}));
        object.wait_field("/data/value", "1");
    }
    assert_eq!(b.get()["data"]["tuned"], "1");

    t.repo.put("app/a.yaml", [data("a", "2"), data("b", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(a.get()["data"], json!({"value": "2", "tuned": "by hand", "untouched": "1"}));
    app.patch(json!({"spec": {"ignore": [{"paths": ["data"]}]}}));
    app.wait_error(&["spec.ignore[0].paths"]);
    app.patch(json!({"spec": {"ignore": null}}));
    a.wait_field("/data/tuned", "2");
}

#[test]
fn history_has_the_five_latest_distinct_builds_newest_first() {
    let t = Scenario::new();
    let app = t.create("app", json!({}));
    let apply = |value: u32| {
        t.repo.put("app/a.yaml", [t.config_map("a", &value.to_string())]);
        let revision = t.push();
        let history = app.wait_applied(&revision)["status"]["history"].take();
        assert_eq!(history[0]["metadata"]["revision"], revision);
        history
    };
    let full = (1..=6).map(apply).last().unwrap();
    assert_eq!(full.as_array().unwrap().len(), 5);
    assert_eq!(full[0]["lastReconciledStatus"], "ReconciliationSucceeded");
    assert!(text(&full[0]["digest"]).starts_with("sha256:"));
    let again = apply(4);
    assert_eq!((&again[0]["digest"], &again[1]), (&full[2]["digest"], &full[0]));
    assert_eq!(again[0]["totalReconciliations"], 2);
}

#[test]
fn events_are_posted_as_notification_controller_takes_them() {
    let t = Scenario::sharded();
    let posted = Arc::new(Mutex::new(Vec::<Value>::new()));
    let (inbox, has_refused) = (posted.clone(), AtomicBool::new(false));
    let receiver = http::Server::start(move |request| {
        // Each event is refused once.
        let is_refused = !has_refused.fetch_not(Ordering::Relaxed);
        inbox.lock().extend((!is_refused).then(|| serde_json::from_slice(request.body()).unwrap()));
        async move { Ok(http::respond(if is_refused { 503 } else { 202 }, "")) }
    });
    let _holdfast = t.start(&["--events-addr", &receiver.url]);
    let wait_for = |reason: &str| {
        eventually(reason, || {
            let posted = posted.lock();
            let found = posted.iter().find(|event| event["reason"] == reason);
            found.cloned().ok_or_else(|| format!("{posted:?}"))
        })
    };
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let revision = t.push();
    let app = t.api.apply(&annotated(
        t.kustomization("app", json!({})),
        "event.toolkit.fluxcd.io/env",
        "prod",
    ));
    let event = wait_for("ReconciliationSucceeded");
    assert_eq!(event["severity"], "info");
    assert_eq!(event["involvedObject"]["uid"], app.get()["metadata"]["uid"]);
    assert_eq!(event["metadata"]["kustomize.toolkit.fluxcd.io/revision"], revision);
    assert_eq!(event["metadata"]["event.toolkit.fluxcd.io/env"], "prod");

    let status = "kustomize.toolkit.fluxcd.io/commit_status";
    assert!(event["metadata"][status].is_null());

    t.repo.write("README.md", "Only words");
    let readme = t.push();
    app.wait_applied(&readme);
    app.reconcile();
    t.repo.write("app/a.yaml", "kind: [");
    t.push();
    assert_eq!(wait_for("BuildFailed")["severity"], "error");
    let green: Vec<_> = posted
        .lock()
        .iter()
        .map(|it| it["metadata"].clone())
        .filter(|it| it[status] == "update")
        .collect();
    let green: Vec<_> =
        green.iter().map(|it| text(&it["kustomize.toolkit.fluxcd.io/revision"])).collect();
    assert_eq!(green, [revision, readme]);

    // The next commit fails in the same words, and its failure lasts.
    t.repo.write("README.md", "Other words");
    let still_broken = t.push();
    let wait_red = |times: usize| {
        eventually("the commit to be red", || {
            let posted = posted.lock();
            let of_it = posted.iter().filter(|it| {
                it["severity"] == "error"
                    && it["metadata"]["kustomize.toolkit.fluxcd.io/revision"] == *still_broken
            });
            (of_it.count() >= times).then_some(()).ok_or_else(|| format!("{posted:?}"))
        })
    };
    wait_red(1);
    app.reconcile();
    wait_red(2);
}

#[test]
fn what_needs_a_cloud_is_refused_by_name() {
    let t = Scenario::new();
    let decryption = json!({"provider": "sops", "serviceAccountName": "kms"});
    let app = t.create("app", json!({"decryption": decryption}));
    app.wait_error(&["spec.decryption.serviceAccountName", "not supported"]);
    app.wait_condition("Stalled", "True");
    assert!(condition(&app.reconcile(), "Reconciling").is_null());
}

#[test]
fn interval_of_zero_applies_each_revision_and_a_suspended_job_is_healthy() {
    let t = Scenario::new();
    t.source().patch(json!({"spec": {"interval": "0s"}}));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.com/a:1"}]});
    let spec = json!({"spec": {"suspend": true, "template": {"spec": pod}}});
    t.repo.put("app/job.yaml", [t.manifest("batch/v1", "Job", "later", spec)]);
    let app = t.sync("app", json!({"interval": "0s", "timeout": null, "wait": true}));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    app.wait_applied(&t.push());
    assert!(t.object("ConfigMap", "a").exists());
}

#[test]
fn ignored_field_in_a_list_without_keys_keeps_its_value() {
    let t = Scenario::new();
    let policy = |port: u16, label: &str| {
        let spec = json!({"podSelector": {"matchLabels": {"a": label}}, "ingress": [{"ports": [{"port": port}]}]});
        t.manifest("networking.k8s.io/v1", "NetworkPolicy", "p", json!({"spec": spec}))
    };
    t.repo.put("app/a.yaml", [policy(80, "1")]);
    let app = t.sync("app", json!({"ignore": [{"paths": ["/spec/ingress/0/ports/0/port"]}]}));
    let live = t.object("networking.k8s.io/v1/NetworkPolicy", "p");
    live.patch_as("tuner", policy(81, "1"));
    t.repo.put("app/a.yaml", [policy(80, "2")]);
    app.wait_applied(&t.push());
    assert_eq!(live.get()["spec"]["ingress"][0]["ports"][0]["port"], 81);
}

#[test]
fn kustomization_file_among_the_resources_is_not_applied() {
    let t = Scenario::new();
    let stray = t.manifest("kustomize.config.k8s.io/v1beta1", "Kustomization", "stray", json!({}));
    t.repo.put("app/all.yaml", [stray, t.config_map("a", "1")]);
    assert_eq!(t.sync("app", json!({})).inventory(), t.ids(&["a"]));
}

//! KustomizationSets.

use std::sync::Arc;

use crate::support::*;

fn production() -> Value {
    json!({"targets": [{
        "clusterSelector": {"matchLabels": {"env": "prod"}},
        "variablesFromLabels": {"provider": "example.com/provider"},
    }]})
}

/// Gives each provider a ConfigMap of its name.
fn release(t: &Scenario, providers: &[&str], value: &str) -> String {
    for name in providers {
        t.repo.put(&format!("{name}/release.yaml"), [t.config_map(name, value)]);
    }
    t.push()
}

fn kubeconfig(cluster: &Cluster) -> String {
    cluster.kubeconfig_for("holdfast-system", "holdfast", &cluster.server)
}

pub fn secret(t: &Scenario, name: &str, labels: Value, kubeconfig: &str) -> Object {
    let rest = json!({"metadata": {"labels": labels}, "stringData": {"value": kubeconfig}});
    t.api.apply(&t.manifest("v1", "Secret", name, rest))
}

fn join(t: &Scenario, name: &str, provider: &str, kubeconfig: &str) -> Object {
    let labels =
        json!({"holdfast.dev/cluster": name, "env": "prod", "example.com/provider": provider});
    secret(t, name, labels, kubeconfig)
}

fn wait_counts(set: &Object, ready: u32, targets: u32) -> Value {
    set.wait(&format!("have {ready} of {targets} targets ready"), |it| {
        let status = &it["status"];
        status["observedGeneration"] == it["metadata"]["generation"]
            && (&status["readyTargets"], &status["targets"]) == (&json!(ready), &json!(targets))
    })
}

#[test]
fn a_target_that_is_dropped_keeps_its_objects_unless_the_policy_is_delete() {
    let t = Scenario::new();
    release(&t, &["aws", "azure", "vsphere"], "1");
    let apps = t.api.apply(&t.set(providers(&["aws", "azure", "vsphere"])));
    wait_counts(&apps, 3, 3);
    let [aws, azure, vsphere] =
        ["aws", "azure", "vsphere"].map(|it| t.object("ConfigMap", it).pin());

    apps.patch(json!({"spec": providers(&["azure", "vsphere"])}));
    t.object("Kustomization", "apps-aws").wait_gone();
    aws.assert_survives();

    apps.patch(
        json!({"spec": merged(providers(&["vsphere"]), json!({"deletionPolicy": "Delete"}))}),
    );
    t.object("Kustomization", "apps-azure").wait_gone();
    azure.assert_deleted();

    apps.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));
    let last = t.object("Kustomization", "apps-vsphere");
    last.wait_field("/spec/deletionPolicy", "Orphan");
    apps.delete();
    last.wait_gone();
    vsphere.assert_survives();
}

#[test]
fn objects_survive_the_commit_that_replaces_their_kustomization_with_a_set() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    t.repo.put("parent/child.yaml", [t.kustomization("aws", json!({}))]);
    t.sync("parent", json!({}));
    let (old, aws) = (t.object("Kustomization", "aws"), t.object("ConfigMap", "aws"));
    old.wait_ready();
    let aws = aws.pin();

    // No holdfast serves the set at first, so its member comes too late to speak for itself.
    let apps = t.set(providers(&["aws"]));
    let unserved = json!({"metadata": {"labels": {"test.holdfast.dev/shard": "none"}}});
    t.repo.put("parent/child.yaml", [merged(apps.clone(), unserved)]);
    t.push();
    old.wait_gone();
    t.repo.put("parent/child.yaml", [apps]);
    t.push();
    t.object("Kustomization", "apps-aws").wait_ready();
    aws.assert_survives();
    assert_eq!(aws.owner(), "apps-aws");
}

#[test]
fn a_member_follows_its_template_and_may_be_suspended_by_hand() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    let template = json!({"template": {"spec": {"suspend": false, "retryInterval": "7m"}}});
    let apps = t.api.apply(&t.set(merged(providers(&["aws"]), template)));
    apps.wait_ready();
    let member = t.object("Kustomization", "apps-aws").pin();

    member.patch(json!({"spec": {"suspend": true, "timeout": "9m"}}));
    member.wait_field("/spec/timeout", "1m");
    apps.patch(json!({"spec": {"template": {"spec": {"retryInterval": null}}}}));
    member.wait_field("/spec/retryInterval", Value::Null);
    assert_eq!(member.assert_survives()["spec"]["suspend"], true);
}

#[test]
fn a_set_never_overwrites_a_kustomization_that_is_not_its_own() {
    let t = Scenario::new();
    release(&t, &["aws", "other"], "1");
    let other = t.sync("apps-aws", json!({"path": "./other"}));
    let apps = t.api.apply(&t.set(providers(&["aws"])));
    apps.wait_error(&["apps-aws exists and is not this set's"]);
    assert_eq!(other.get()["spec"]["path"], "./other");

    other.delete();
    apps.wait_ready();
    assert_eq!(other.get()["spec"]["path"], "./aws");
}

#[test]
fn a_bad_set_names_its_field_and_deletes_nothing() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    let good = t.set(merged(providers(&["aws"]), json!({"deletionPolicy": "Delete"})));
    t.api.apply(&good).wait_ready();
    let member = t.object("Kustomization", "apps-aws").pin();
    let template = |spec| json!({"template": {"spec": spec}});
    let near = json!({"matchExpressions": [{"key": "env", "operator": "Near"}]});
    for (spec, parts) in [
        (
            template(json!({"path": "./${region}"})),
            ["spec.template.spec.path", "region is not set"],
        ),
        (template(json!({"purne": true})), ["spec.template.spec.purne", "not supported"]),
        (template(json!({"interval": "soon"})), ["spec.interval", "soon"]),
        (
            json!({"targets": [{"clusterSelector": near}]}),
            ["spec.targets[0].clusterSelector", "Near"],
        ),
        (json!({"targets": [{"name": "renamed"}]}), ["renamed", "provider is not set"]),
    ] {
        t.api.apply(&merged(good.clone(), json!({"spec": spec}))).wait_error(&parts);
        assert_eq!(member.assert_survives()["spec"]["path"], "./aws");
    }
}

#[test]
fn a_kubeconfig_with_exec_is_refused_and_its_replacement_is_picked_up() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "true"});
    let users = json!({"users": [{"name": "test", "user": {"exec": exec}}]});
    let with_exec = merged(serde_json::from_str(&kubeconfig(&t.cluster)).unwrap(), users);
    join(&t, "one", "aws", &with_exec.to_string());
    let apps = t.api.apply(&t.set(production()));
    apps.wait_error(&["not ready: one", "spec.kubeConfig", "exec"]);

    join(&t, "one", "aws", &kubeconfig(&t.cluster));
    wait_counts(&apps, 1, 1);
    assert_eq!(t.object("ConfigMap", "aws").owner(), "apps-one");
}

#[test]
fn a_cluster_of_cluster_api_is_selected_by_the_labels_of_its_object() {
    let t = Scenario::new();
    release(&t, &["aws", "azure"], "1");
    let apps = t.api.apply(&t.set(production()));
    for name in ["one-kubeconfig", "one-user-kubeconfig", "one-ca"] {
        secret(&t, name, json!({"cluster.x-k8s.io/cluster-name": "one"}), &kubeconfig(&t.cluster));
    }
    wait_counts(&apps, 0, 0);

    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    t.api.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusters.cluster.x-k8s.io"},
        "spec": {
            "group": "cluster.x-k8s.io", "scope": "Namespaced",
            "names": {"kind": "Cluster", "plural": "clusters"},
            "versions": [{"name": "v1beta2", "served": true, "storage": true, "schema": schema}],
        },
    }));
    let labels = |labels| json!({"metadata": {"labels": labels}});
    let on_aws = labels(json!({"env": "prod", "example.com/provider": "aws"}));
    let cluster = t.api.apply(&t.manifest("cluster.x-k8s.io/v1beta2", "Cluster", "one", on_aws));
    wait_counts(&apps, 1, 1);
    let member = t.object("Kustomization", "apps-one");
    assert_eq!(member.get()["spec"]["kubeConfig"]["secretRef"]["name"], "one-kubeconfig");

    cluster.patch(labels(json!({"example.com/provider": null})));
    apps.wait_error(&["the cluster has no label example.com/provider"]);
    t.object("ConfigMap", "aws").pin().assert_survives();
    cluster.patch(labels(json!({"example.com/provider": "azure"})));
    t.object("ConfigMap", "azure").wait_exists();
    cluster.patch(labels(json!({"env": "dev"})));
    member.wait_gone();
    t.object("ConfigMap", "azure").pin().assert_survives();
}

#[test]
fn targets_that_render_alike_share_one_build() {
    let t = Scenario::sharded();
    let holdfast = t.start(&["--log-level=debug"]);
    release(&t, &["aws"], "1");
    for name in ["one", "two", "three"] {
        join(&t, name, "aws", &kubeconfig(&t.cluster));
    }
    wait_counts(&t.api.apply(&t.set(production())), 3, 3);
    assert_eq!(holdfast.log().matches("\"building\"").count(), 1);
}

/// A control plane with the scenario's namespace, and a kubeconfig for it.
pub fn workload_cluster(t: &Scenario) -> (Arc<Cluster>, String) {
    let cluster = Cluster::start();
    cluster
        .api
        .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": t.ns}}));
    let kubeconfig = kubeconfig(&cluster);
    (cluster, kubeconfig)
}

#[test]
fn a_cluster_that_is_away_during_a_rollout_is_reported_and_catches_up() {
    let t = Scenario::new();
    let ((east, to_east), (west, to_west)) = (workload_cluster(&t), workload_cluster(&t));
    let in_east = east.api.object("ConfigMap", &t.ns, "aws");
    let in_west = west.api.object("ConfigMap", &t.ns, "azure");
    release(&t, &["aws", "azure", "vsphere"], "1");
    join(&t, "east", "aws", &to_east);
    join(&t, "home", "vsphere", &kubeconfig(&t.cluster));
    let apps = t.api.apply(&t.set(production()));
    wait_counts(&apps, 2, 2);
    let west_secret = join(&t, "west", "azure", &to_west);
    wait_counts(&apps, 3, 3);
    let in_west = in_west.pin();
    assert!(!east.api.object("ConfigMap", &t.ns, "azure").exists());

    west.stop();
    apps.wait_error(&["2 of 3 targets are ready", "not ready: west", "cannot be reached"]);
    let revision = release(&t, &["aws", "azure", "vsphere"], "2");
    in_east.wait_field("/data/value", "2");
    t.object("ConfigMap", "vsphere").wait_field("/data/value", "2");
    t.object("Kustomization", "apps-east").wait_applied(&revision);
    let table = t.cli(&["get", "apps"]).ok();
    let row = |name| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert_contains(row("east"), &["apps-east", "True", &revision[..20]]);
    assert_contains(row("west"), &["apps-west", "False"]);
    assert_contains(table.split("apps-east").next().unwrap(), &["cannot be reached"]);

    west.restart();
    in_west.wait_field("/data/value", "2");
    wait_counts(&apps, 3, 3);
    west_secret.patch(json!({"metadata": {"labels": {"env": "dev"}}}));
    t.object("Kustomization", "apps-west").wait_gone();
    in_west.assert_survives();
}

#[test]
fn the_examples_are_valid() {
    let t = Scenario::new();
    for folder in ["fleet", "policy"] {
        let path = format!("{}/examples/{folder}", env!("CARGO_MANIFEST_DIR"));
        t.tool("kubectl", &["apply", "-f", &path]).ok();
    }
    join(&t, "berlin", "vsphere", &kubeconfig(&t.cluster));
    t.object("Kustomization", "releases-aws").wait_field("/spec/path", "./aws");
    t.object("Kustomization", "production-berlin").wait_field("/spec/path", "./vsphere");
    let policy = t.object("holdfast.dev/v1alpha1/SyncPolicy", "production");
    policy.wait_field("/status/selected", json!(["production-berlin"]));
    policy.wait_ready();
}

#[test]
fn a_paused_set_that_is_changed_to_orphan_and_deleted_keeps_its_objects() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    let apps =
        t.api.apply(&t.set(merged(providers(&["aws"]), json!({"deletionPolicy": "Delete"}))));
    apps.wait_ready();
    let aws = t.object("ConfigMap", "aws").pin();
    apps.annotate(PAUSED, "true");
    apps.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));
    apps.delete();
    t.object("Kustomization", "apps-aws").wait_gone();
    aws.assert_survives();
}

#[test]
fn a_kept_member_survives_the_end_of_its_target_and_of_its_set() {
    let t = Scenario::new();
    release(&t, &["aws", "azure", "vsphere"], "1");
    let deleting = json!({"deletionPolicy": "Delete"});
    let apps = t.api.apply(&t.set(merged(providers(&["aws", "azure", "vsphere"]), deleting)));
    wait_counts(&apps, 3, 3);
    let [aws, azure, vsphere] = ["aws", "azure", "vsphere"]
        .map(|it| t.object("Kustomization", &format!("apps-{it}")).pin());
    for kept in [&aws, &azure] {
        kept.annotate(KEEP, "keep");
        kept.wait_field("/metadata/ownerReferences", Value::Null);
    }

    apps.patch(json!({"spec": providers(&["azure", "vsphere"])}));
    wait_counts(&apps, 2, 2);
    apps.delete();
    apps.wait_gone();
    vsphere.wait_gone();
    for (kept, name) in [(&aws, "aws"), (&azure, "azure")] {
        kept.assert_survives();
        assert!(t.object("ConfigMap", name).exists());
    }
}

#[test]
fn a_member_that_is_no_longer_kept_goes_with_its_set_again() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    let apps = t.api.apply(&t.set(providers(&["aws"])));
    wait_counts(&apps, 1, 1);
    let aws = t.object("Kustomization", "apps-aws");
    aws.annotate(KEEP, "keep");
    aws.wait_field("/metadata/ownerReferences", Value::Null);
    aws.annotate(KEEP, Value::Null);
    aws.wait_field("/metadata/ownerReferences/0/name", "apps");
    apps.delete();
    aws.wait_gone();
}

#[test]
fn pausing_a_set_prints_the_command_that_stops_its_members() {
    let t = Scenario::new();
    release(&t, &["aws"], "1");
    wait_counts(&t.api.apply(&t.set(providers(&["aws"]))), 1, 1);
    let warning = t.cli(&["pause", "kustomizationset/apps"]).run().stderr;
    let (_, command) = warning.split_once("run: holdfast ").unwrap();
    t.cluster.holdfast().args(command.split_whitespace()).ok();
    t.source().wait_field("/status/artifact/revision", release(&t, &["aws"], "2"));
    t.object("Kustomization", "apps-aws").reconcile();
    assert_eq!(t.object("ConfigMap", "aws").get()["data"]["value"], "1");
}

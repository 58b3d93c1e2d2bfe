//! A chart's create-cluster Job must not meet a live database.

use super::NOTHING;
use crate::support::*;

fn put(t: &Scenario, value: &str) -> [Value; 3] {
    let objects = [
        t.config_map("db", value),
        t.hook("create", "1", "pre-install,post-install"),
        t.hook("update", "1", "post-upgrade"),
    ];
    t.repo.put("app/all.yaml", objects.clone());
    objects
}

fn assert_only_a_change_runs_a_hook(t: &Scenario, app: &Object, node: &Node) {
    assert_eq!(node.take_runs(), NOTHING);
    assert_eq!(app.inventory(), t.ids(&["db"]));
    put(t, "changed");
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), ["update"]);
}

#[test]
fn adopting_an_object_is_no_install() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.api.apply(&put(&t, "1")[0]);
    assert_only_a_change_runs_a_hook(&t, &t.sync("app", json!({})), &node);
}

#[test]
fn hooks_in_an_inventory_that_flux_wrote_count_as_run_and_are_not_pruned() {
    let t = Scenario::new();
    let node = Node::start(&t);
    let dropped = t.hook("dropped", "1", "post-install");
    let as_flux_does = |manifest: &Value| {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": t.ns});
        let manifest = merged(manifest.clone(), json!({"metadata": {"labels": labels}}));
        t.api.try_apply("kustomize-controller", &manifest).unwrap().pin()
    };
    let applied: Vec<_> = put(&t, "1").iter().chain([&dropped]).map(as_flux_does).collect();
    applied[1..].iter().for_each(|job| drop(job.wait_condition("Complete", "True")));
    node.take_runs();

    let revision = t.push();
    let app = t.create("app", json!({"suspend": true}));
    let jobs = ["create", "update", "dropped"].map(|name| format!("{}_{name}_batch_Job", t.ns));
    let entries: Vec<_> =
        t.ids(&["db"]).iter().chain(&jobs).map(|id| json!({"id": id, "v": "v1"})).collect();
    app.patch_status(json!({"inventory": {"entries": entries}, "lastAppliedRevision": revision}));
    app.patch(json!({"spec": {"suspend": false}}));
    app.wait_applied(&revision);
    applied.iter().for_each(|object| drop(object.assert_survives()));
    assert_only_a_change_runs_a_hook(&t, &app, &node);
}

fn install_with_helm(t: &Scenario) {
    t.repo.write("chart/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
    t.repo.put("chart/templates/db.yaml", [t.config_map("db", "1")]);
    t.tool("helm", &["install", "db"]).arg(t.repo.dir.join("chart")).ok();
}

#[test]
fn chart_that_joins_a_build_with_hooks_runs_none_while_helm_has_it() {
    let t = Scenario::new();
    let node = Node::start(&t);
    install_with_helm(&t);
    t.repo.put("app/own.yaml", [t.config_map("own", "1"), t.hook("seed", "1", "post-install")]);
    let app = t.sync("app", json!({}));
    assert_eq!(node.take_runs(), ["seed"]);

    t.repo.put("app/db.yaml", [t.config_map("db", "1"), t.hook("migrate", "1", "pre-upgrade")]);
    t.push();
    app.wait_failed("OwnedElsewhere");
    assert_eq!(node.take_runs(), NOTHING);
}

#[test]
fn migration_from_helm_is_no_install() {
    let t = Scenario::new();
    let node = Node::start(&t);
    install_with_helm(&t);
    put(&t, "1");
    let revision = t.push();
    let app = t.create("app", json!({}));
    app.wait_failed("OwnedElsewhere");

    t.cli(&["migrate", "helm/db", "--to", &format!("{}/app", t.ns), "--yes"]).ok();
    app.wait_applied(&revision);
    assert_only_a_change_runs_a_hook(&t, &app, &node);
}

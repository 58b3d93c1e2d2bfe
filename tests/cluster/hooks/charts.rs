//! The patterns of two well-known charts, rendered by Helm.

use super::NOTHING;
use crate::support::*;

const SETTINGS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: {{ .Release.Namespace }}}
data: {version: {{ .Values.version | quote }}}
";

const JOBS: &str = "\
{{- range $name, $annotations := .Values.jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  annotations: {{ toJson $annotations }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: 'example.com/tool:{{ $.Values.version }}'}]
{{- end }}
";

/// A database whose cluster is created once, and told of each change.
const STOLON: &str = "\
jobs:
  create-cluster: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: before-hook-creation}
  a-init-db: {helm.sh/hook: post-install, helm.sh/hook-weight: '2', helm.sh/hook-delete-policy: hook-succeeded}
  update-cluster-spec: {helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: before-hook-creation}
  backup: {helm.sh/hook: pre-delete}
  tidy: {helm.sh/hook: post-delete, helm.sh/hook-delete-policy: hook-succeeded}
  smoke: {helm.sh/hook: test}
";

/// A server whose schemas are migrated at every install and upgrade.
const WIRE_SERVER: &str = "\
jobs:
  cassandra-migrations: {helm.sh/hook: 'post-install,post-upgrade', helm.sh/hook-weight: '10'}
  elasticsearch-index: {helm.sh/hook: 'post-install,post-upgrade', helm.sh/hook-weight: '9'}
";

fn write_chart(t: &Scenario, values: &str, version: &str) {
    t.repo.write("app/charts/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    t.repo.write("app/charts/app/values.yaml", format!("{values}version: '{version}'\n"));
    t.repo.write("app/charts/app/templates/settings.yaml", SETTINGS);
    t.repo.write("app/charts/app/templates/jobs.yaml", JOBS);
    let chart = json!({"name": "app", "releaseName": "app", "namespace": t.ns});
    t.repo.put("app/kustomization.yaml", [json!({"helmCharts": [chart]})]);
}

#[test]
fn stolon_is_created_once_told_of_upgrades_and_backed_up_before_its_deletion() {
    let t = Scenario::sharded();
    let (node, _holdfast) = (Node::start(&t), t.start(&["--enable-helm"]));
    write_chart(&t, STOLON, "1");
    let app = t.sync("app", json!({}));
    assert_eq!(node.take_runs(), ["create-cluster", "a-init-db"]);
    assert_eq!(app.inventory(), t.ids(&["settings"]));
    let created = t.object("Job", "create-cluster").pin();
    assert!(!t.object("Job", "a-init-db").exists());

    let settings = t.object("ConfigMap", "settings");
    t.repo.write("README.md", "unrelated");
    app.wait_applied(&t.push());
    settings.patch(json!({"data": {"version": "drift"}}));
    settings.wait_field("/data/version", "1");
    app.reconcile();
    assert_eq!(node.take_runs(), NOTHING);

    write_chart(&t, STOLON, "2");
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), ["update-cluster-spec"]);
    created.assert_survives();

    t.repo.remove("app");
    t.push();
    app.wait_failed("ArtifactFailed");
    node.set("backup", Fate::Hang);
    app.delete();
    node.wait_runs(&["backup"]);
    t.wait_listed("app", "Job", "backup", "hook-running");
    assert!(settings.exists());
    node.set("backup", Fate::Succeed);
    app.wait_gone();
    assert_eq!(node.take_runs(), ["tidy"]);
    assert!(!settings.exists() && !t.object("Job", "tidy").exists());
}

#[test]
fn wire_server_migrates_at_each_change_from_a_laptop_and_the_controller_goes_on_from_there() {
    const MIGRATIONS: [&str; 2] = ["elasticsearch-index", "cassandra-migrations"];
    let t = Scenario::sharded();
    let node = Node::start(&t);
    write_chart(&t, WIRE_SERVER, "1");
    let announced = t.local("diff", &["--enable-helm"]).run().stdout;
    assert_contains(&announced, &["run post-install hook Job/", "1 to create, 2 to run."]);
    assert_contains(
        &t.local("apply", &["--enable-helm"]).ok(),
        &["cassandra-migrations succeeded"],
    );
    assert_eq!(node.take_runs(), MIGRATIONS);
    t.local("apply", &["--enable-helm"]).ok();
    t.local("diff", &["--enable-helm"]).ok();

    let _holdfast = t.start(&["--enable-helm"]);
    let app = t.sync("app", json!({}));
    t.repo.write("README.md", "unrelated");
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), NOTHING);

    write_chart(&t, WIRE_SERVER, "2");
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), MIGRATIONS);
    app.delete();
    app.wait_gone();
    assert_eq!(node.take_runs(), NOTHING);
    assert!(!t.object("ConfigMap", "settings").exists());
}

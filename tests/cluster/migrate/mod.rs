//! Migrations, with the real Helm 3 and Helm 4. `platform` stands in for the app platform's
//! operators.

mod annotations;
mod command;
mod interrupted;
mod platform;
mod refused;

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const HELM_3: &str = "helm3";
const HELM_4: &str = "helm";
const ADOPT_FROM: &str = "holdfast.dev/adopt-from";

/// The release `web` in a scenario's namespace.
struct Release<'a> {
    t: &'a Scenario,
    helm: &'static str,
    name: &'static str,
    chart: PathBuf,
    objects: Vec<Pinned>,
}

impl<'a> Release<'a> {
    fn install(t: &'a Scenario, helm: &'static str, objects: &[Value]) -> Self {
        Self::named(t, helm, "web", objects)
    }

    fn named(t: &'a Scenario, helm: &'static str, name: &'static str, objects: &[Value]) -> Self {
        let mut release = Self { t, helm, name, chart: scratch_dir(), objects: Vec::new() };
        std::fs::create_dir(release.chart.join("templates")).unwrap();
        std::fs::write(
            release.chart.join("Chart.yaml"),
            "{apiVersion: v2, name: web, version: 1.0.0}",
        )
        .unwrap();
        release.upgrade(objects).ok();
        release.objects = objects.iter().map(|object| t.api.object_of(object).pin()).collect();
        release
    }

    /// It installs the release if there is none. As in most charts, no object names its namespace.
    fn upgrade(&self, objects: &[Value]) -> Command {
        let metadata =
            json!({"metadata": {"namespace": null, "labels": {"helm.sh/chart": "web-1.0.0"}}});
        let documents =
            objects.iter().map(|it| format!("---\n{:#}\n", merged(it.clone(), metadata.clone())));
        std::fs::write(self.chart.join("templates/all.yaml"), documents.collect::<String>())
            .unwrap();
        self.helm(&["upgrade", "--install", self.name, self.chart.to_str().unwrap()])
    }

    fn helm(&self, arguments: &[&str]) -> Command {
        self.t.tool(self.helm, arguments)
    }

    fn is_listed(&self) -> bool {
        self.helm(&["list", "--short"]).ok().lines().any(|name| name == self.name)
    }

    /// Everything that makes Helm delete. None of it may get through.
    #[track_caller]
    fn assert_safe_from_helm(&self) {
        self.helm(&["uninstall", self.name]).fails();
        self.upgrade(&[self.t.config_map("intruder", "1")]).fails();
        self.helm(&["rollback", self.name, "1"]).fails();
        self.helm(&[
            "install",
            self.name,
            self.chart.to_str().unwrap(),
            "--replace",
            "--take-ownership",
        ])
        .fails();
        self.assert_survives();
    }

    #[track_caller]
    fn assert_survives(&self) -> Vec<Value> {
        self.objects.iter().map(Pinned::assert_survives).collect()
    }

    /// Each object is the Kustomization's, with no trace of Helm.
    #[track_caller]
    fn assert_migrated(&self) {
        for object in self.assert_survives() {
            let metadata = &object["metadata"];
            assert_eq!(metadata["labels"]["kustomize.toolkit.fluxcd.io/name"], "web");
            assert!(!metadata.to_string().to_lowercase().contains("helm"), "{metadata:#}");
        }
        assert!(!self.is_listed());
    }

    fn record(&self, revision: u32) -> Object {
        self.t.object("Secret", &format!("sh.helm.release.v1.{}.v{revision}", self.name))
    }

    fn progress(&self) -> Object {
        self.t.object("Secret", &format!("holdfast-migration-{}", self.name))
    }

    fn guard(&self) -> Object {
        let name = format!("holdfast-migration.{}.{}", self.t.ns, self.name);
        self.t.object("admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy", &name)
    }

    /// Nothing was begun, and Helm has all that it had.
    #[track_caller]
    fn assert_untouched(&self) {
        assert!(!self.progress().exists() && !self.guard().exists());
        assert_eq!(self.record(1).get()["metadata"]["labels"]["owner"], "helm");
        for object in self.assert_survives() {
            assert_eq!(object["metadata"]["annotations"]["meta.helm.sh/release-name"], self.name);
        }
    }
}

/// Commits `objects`, and makes the Kustomization `web` of them.
fn put_into_git(t: &Scenario, objects: &[Value], spec: Value) -> Object {
    t.repo.put("web/all.yaml", objects.to_vec());
    t.push();
    t.create("web", spec)
}

/// `holdfast migrate ARGUMENTS --to web`
fn migrate(t: &Scenario, arguments: &[&str]) -> Command {
    t.cli(&[&["migrate", "--to", &format!("{}/web", t.ns)], arguments].concat())
}

/// A Deployment with three replicas, a probe, and these variables.
fn deployment(t: &Scenario, name: &str, variables: &[&str]) -> Value {
    let env: Value = variables.iter().map(|name| json!({"name": name, "value": "1"})).collect();
    let probe = json!({"httpGet": {"path": "/", "port": 80}});
    let container = json!({"env": env, "ports": [{"containerPort": 80}], "livenessProbe": probe});
    merged(t.workload("Deployment", name, container), json!({"spec": {"replicas": 3}}))
}

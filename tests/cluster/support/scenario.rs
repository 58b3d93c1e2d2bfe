//! One test's corner of a cluster: a namespace, a repository, and a holdfast that serves them.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::holdfast::SHARD_LABEL;
use super::{Api, Cluster, GitServer, Holdfast, Object, Proxy, Repo, Run, eventually, scratch_dir};

pub struct Scenario {
    /// The namespace. No other scenario's name contains it.
    pub ns: String,
    pub cluster: Arc<Cluster>,
    pub api: Api,
    pub repo: Repo,
    /// Serves `repo` under the name `repo`, and any repository made beside it.
    pub git: GitServer,
    /// Which holdfast serves it: the shared one, or one that the test starts.
    shard: Option<String>,
    source: OnceLock<Object>,
}

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// The string in a value, or "".
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Scenario {
    /// Served by the shared holdfast.
    pub fn new() -> Self {
        Holdfast::shared();
        let mut scenario = Self::sharded();
        scenario.shard = None;
        scenario
    }

    /// On the shared control plane, and served by nothing until [`Scenario::start`].
    pub fn sharded() -> Self {
        Self::on(&Cluster::shared())
    }

    /// On the given control plane, and served by nothing until [`Scenario::start`].
    pub fn on(cluster: &Arc<Cluster>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let ns = format!("test{:04}", COUNT.fetch_add(1, Ordering::Relaxed));
        let api = cluster.api.clone();
        api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}}));
        let root = scratch_dir();
        let (repo, git) = (Repo::init(&root.join("repo")), GitServer::start(&root));
        let shard = Some(ns.clone());
        Self { ns, cluster: cluster.clone(), api, repo, git, shard, source: OnceLock::new() }
    }

    /// Another namespace and repository, served by the same holdfast as this one.
    pub fn sibling(&self) -> Self {
        let mut sibling = Self::on(&self.cluster);
        sibling.shard = self.shard.clone();
        sibling
    }

    /// Starts a holdfast for this scenario and its siblings alone.
    pub fn start(&self, flags: &[&str]) -> Holdfast {
        Holdfast::spawn(self.run_command(&self.cluster.server, flags))
    }

    /// Like [`Scenario::start`], with every request to the API server going through `proxy`.
    pub fn start_behind(&self, proxy: &Proxy, flags: &[&str]) -> Holdfast {
        Holdfast::spawn(self.run_command(proxy.url(), flags))
    }

    /// The command of [`Scenario::start`], for a test that must add to it.
    pub fn run_command(&self, server: &str, flags: &[&str]) -> Command {
        let shard = self.shard.as_ref().expect("the shared holdfast serves this scenario");
        let selector = format!("--watch-label-selector={SHARD_LABEL}={shard}");
        let flags = [&[&selector, "--leader-elect=false"], flags].concat();
        Holdfast::command(&self.cluster, server, &flags)
    }

    /// A handle to an object in the namespace, or to a cluster-scoped one. See [`Api::object`].
    #[track_caller]
    pub fn object(&self, kind: &str, name: &str) -> Object {
        self.api.object(kind, &self.ns, name)
    }

    /// A manifest in the namespace, with `rest` merged in.
    pub fn manifest(&self, api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
        let meta = json!({"name": name, "namespace": self.ns});
        merged(json!({"apiVersion": api_version, "kind": kind, "metadata": meta}), rest)
    }

    /// The manifest of one of holdfast's own kinds, labelled for the holdfast that serves this
    /// scenario.
    pub fn served(&self, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
        let labels = self.shard.as_ref().map(|shard| json!({SHARD_LABEL: shard}));
        self.manifest(
            api_version,
            kind,
            name,
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )
    }

    /// The manifest of a ConfigMap with one key, `value`.
    pub fn config_map(&self, name: &str, value: &str) -> Value {
        self.manifest("v1", "ConfigMap", name, json!({"data": {"value": value}}))
    }

    /// The manifest of a GitRepository for `repo`. Its interval never passes during a test.
    pub fn git_repository(&self, name: &str, spec: Value) -> Value {
        let spec = merged(json!({"url": self.git.url("repo"), "interval": "1h"}), spec);
        self.served("source.toolkit.fluxcd.io/v1", "GitRepository", name, spec)
    }

    /// Applies a source of any kind. Its interval never passes during a test.
    #[track_caller]
    pub fn source_of(&self, kind: &str, name: &str, spec: Value) -> Object {
        let spec = merged(json!({"interval": "1h"}), spec);
        self.api.apply(&self.served("source.toolkit.fluxcd.io/v1", kind, name, spec))
    }

    /// The manifest of a Kustomization that syncs `./NAME` of [`Scenario::source`] and prunes.
    /// Its interval never passes during a test.
    pub fn kustomization(&self, name: &str, spec: Value) -> Value {
        let defaults = json!({
            "path": format!("./{name}"),
            "sourceRef": {"kind": "GitRepository", "name": "repo"},
            "prune": true,
            "interval": "1h",
            "timeout": "1m",
        });
        self.served("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, merged(defaults, spec))
    }

    /// The GitRepository `repo`, which is made on first use.
    pub fn source(&self) -> &Object {
        self.source.get_or_init(|| self.api.apply(&self.git_repository("repo", json!({}))))
    }

    /// Commits the working copy and has [`Scenario::source`] poll at once. Returns the revision.
    #[track_caller]
    pub fn push(&self) -> String {
        let revision = self.repo.commit();
        self.source().request_reconcile();
        revision
    }

    /// Applies a [`Scenario::kustomization`], and does not wait.
    #[track_caller]
    pub fn create(&self, name: &str, spec: Value) -> Object {
        self.api.apply(&self.kustomization(name, spec))
    }

    /// Pushes, applies a [`Scenario::kustomization`], and waits until it is Ready at that commit.
    #[track_caller]
    pub fn sync(&self, name: &str, spec: Value) -> Object {
        let revision = self.push();
        self.source().wait_field("/status/artifact/revision", revision.as_str());
        let kustomization = self.create(name, spec);
        kustomization.wait_applied(&revision);
        kustomization
    }

    /// A holdfast command, as the admin and in the namespace.
    pub fn cli(&self, arguments: &[&str]) -> Command {
        self.tool(env!("CARGO_BIN_EXE_holdfast"), arguments)
    }

    /// `holdfast diff` or `holdfast apply` of the working copy's folder `app`, under the name `app`.
    pub fn local(&self, command: &str, flags: &[&str]) -> Command {
        let mut holdfast = self.cli(&[command, "--name=app"]);
        holdfast.arg(self.repo.dir.join("app")).args(flags);
        holdfast
    }

    /// A command of `flux`, `kubectl` or `helm`, as the admin and in the namespace.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = self.cluster.tool(program);
        command.args(["-n", &self.ns]).args(arguments);
        command
    }

    /// What `holdfast get NAME -o json` prints.
    #[track_caller]
    pub fn report(&self, name: &str) -> Value {
        serde_json::from_str(&self.cli(&["get", name, "-o", "json"]).ok()).unwrap()
    }

    /// Waits until `holdfast get NAME` lists a namespaced object, or a cluster-scoped one, in a
    /// state such as `held`. Returns its row.
    #[track_caller]
    pub fn wait_listed(&self, name: &str, kind: &str, object: &str, state: &str) -> Value {
        let ids = [format!("{kind}/{}/{object}", self.ns), format!("{kind}/{object}")];
        eventually(&format!("holdfast get {name} to list {kind} {object} as {state}"), || {
            let report = self.report(name);
            let mut rows = report["objects"].as_array().into_iter().flatten();
            let row =
                rows.find(|row| ids.iter().any(|id| row["object"] == *id) && row["state"] == state);
            row.cloned().ok_or_else(|| report.to_string())
        })
    }

    /// The inventory ids of ConfigMaps in the namespace.
    pub fn ids(&self, names: &[&str]) -> Vec<String> {
        names.iter().map(|name| format!("{}_{name}__ConfigMap", self.ns)).collect()
    }

    /// Suspends what the shared holdfast would otherwise retry for as long as the tests run.
    fn retire(&self) {
        for kind in ["Kustomization", "HelmRelease", "GitRepository"] {
            for found in self.api.list(kind, &self.ns) {
                let path = self.object(kind, text(&found["metadata"]["name"])).path;
                let patch = json!({"spec": {"suspend": true}});
                let _ = self.api.request("PATCH", &path, Some(("merge-patch+json", &patch)));
            }
        }
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        match self.shard {
            Some(_) => {}
            None if std::thread::panicking() => Holdfast::shared().print_log(&self.ns),
            None => self.retire(),
        }
    }
}

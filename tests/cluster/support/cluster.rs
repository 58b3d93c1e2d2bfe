//! A real control plane, run by `scripts/control-plane`.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Api, Run, scratch_dir, text, tool};

pub struct Cluster {
    /// A client with every permission.
    pub api: Api,
    /// The API server's URL.
    pub server: String,
    dir: PathBuf,
    flags: Vec<String>,
    script: Mutex<Option<Child>>,
}

impl Cluster {
    /// A control plane of the test's own, with holdfast installed. It costs several seconds of CPU.
    pub fn start() -> Arc<Self> {
        let cluster = Self::bare(&[]);
        cluster.holdfast().arg("install").ok();
        // Else the first holdfast writes this, and whichever test that is counts one write more.
        cluster.api.apply(&json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "holdfast-version", "namespace": "holdfast-system"},
            "data": {"version": env!("CARGO_PKG_VERSION"), "recordFormat": "1"},
        }));
        cluster
    }

    /// A control plane with nothing installed. `flags` are those of `scripts/control-plane`.
    pub fn bare(flags: &[&str]) -> Arc<Self> {
        let dir = scratch_dir();
        let flags: Vec<String> = flags.iter().map(|&flag| flag.into()).collect();
        let script = Mutex::new(Some(launch(&dir, &flags)));
        Self::at(dir, "127.0.0.1", flags, script)
    }

    /// One with what `flux install` applies, given `flags`. No kubelet runs, so its Deployments start nothing.
    pub fn with_flux(flags: &[&str]) -> Arc<Self> {
        let (cluster, manifests) = (Self::bare(&[]), scratch_dir().join("flux.yaml"));
        let exported = tool("flux").args(["install", "--export"]).args(flags).ok();
        std::fs::write(&manifests, exported).unwrap();
        cluster.tool("kubectl").args(["apply", "--server-side", "-f"]).arg(manifests).ok();
        cluster
    }

    /// The one that `scripts/with-node` has started around this process.
    pub fn with_node() -> Arc<Self> {
        let [dir, address] = ["NODE_DIR", "NODE_ADDRESS"]
            .map(|name| std::env::var(name).expect("run make test-pods"));
        Self::at(Path::new(&dir).join("cluster"), &address, Vec::new(), Mutex::default())
    }

    fn at(
        dir: PathBuf,
        address: &str,
        flags: Vec<String>,
        script: Mutex<Option<Child>>,
    ) -> Arc<Self> {
        let read = |name: &str| std::fs::read_to_string(dir.join(name)).unwrap();
        let server = format!("https://{address}:{}", read("port").trim());
        let api = Api::new(&server, authority(&dir), read("token").trim());
        Arc::new(Self { api, server, dir, flags, script })
    }

    /// Stops every process, and keeps the data and the port for [`Cluster::restart`].
    pub fn stop(&self) {
        if let Some(mut script) = self.script.lock().take() {
            // Waiting closes its input, which is its signal.
            let _ = script.wait();
        }
    }

    pub fn restart(&self) {
        self.stop();
        *self.script.lock() = Some(launch(&self.dir, &self.flags));
    }

    /// The admin's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// A program such as `kubectl`, `flux` or `helm`, set up to act as the admin.
    pub fn tool(&self, program: &str) -> Command {
        let mut command = tool(program);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// The holdfast binary, set up to act as the admin.
    pub fn holdfast(&self) -> Command {
        self.tool(env!("CARGO_BIN_EXE_holdfast"))
    }

    /// The text of a self-contained kubeconfig for an existing ServiceAccount. `server` is
    /// `self.server`, or the URL of a proxy.
    pub fn kubeconfig_for(&self, namespace: &str, account: &str, server: &str) -> String {
        use base64::prelude::{BASE64_STANDARD, Engine};

        let authority = BASE64_STANDARD.encode(std::fs::read(self.dir.join("ca.crt")).unwrap());
        let cluster = json!({"server": server, "certificate-authority-data": authority});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token_for(namespace, account)}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        config.to_string()
    }

    pub fn token_for(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 86400}});
        let answer = self.api.request("POST", &path, Some(("json", &request))).unwrap();
        text(&answer["status"]["token"]).into()
    }

    /// The audit events of ServiceAccounts' requests whose record mentions `word`, oldest first.
    /// An event can follow its response by an instant.
    pub fn audit(&self, word: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.dir.join("audit.log")).unwrap();
        let lines = log.lines().filter(|line| line.contains(word));
        lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub(super) fn authority(&self) -> reqwest::Certificate {
        authority(&self.dir)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}

fn authority(dir: &Path) -> reqwest::Certificate {
    reqwest::Certificate::from_pem(&std::fs::read(dir.join("ca.crt")).unwrap()).unwrap()
}

fn launch(dir: &Path, flags: &[String]) -> Child {
    let mut script = tool(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/control-plane"))
        .arg(dir)
        .args(flags)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let announcement = BufReader::new(script.stdout.take().unwrap()).lines().next();
    assert!(announcement.is_some(), "the control plane did not start");
    script
}

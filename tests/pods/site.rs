//! The one node, with holdfast bootstrapped on it.

use std::ops::Deref;
use std::sync::LazyLock;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::support::*;

pub const BUSYBOX: &str = "example.com/busybox:1";
pub const PLANS: &str = "upgrades";

/// Its repository is the one that holdfast is installed from.
static HOME: LazyLock<RwLock<Scenario>> = LazyLock::new(|| {
    let home = Scenario::on(&Cluster::with_node());
    image("example.com/kubectl:1", &["kubectl"]);
    home.api.apply(&namespace(PLANS));
    release(&home, "example.com/holdfast:1");
    let url = home.git.url("repo");
    let from =
        ["--url", &url, "--branch=master", "--path=cluster", "--interval=1s", "--timeout=90s"];
    home.cluster.holdfast().arg("bootstrap").args(from).ok();
    RwLock::new(home)
});

/// The first of the programs is its entry point.
fn image(name: &str, programs: &[&str]) {
    let config = json!({"Entrypoint": [programs[0].rsplit('/').next()], "Env": ["PATH=/bin"], "Labels": {"name": name}});
    tool(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/node-image"))
        .args([name, &config.to_string()])
        .args(programs)
        .ok();
}

/// Makes an image of the binary under test, and commits an installation of it.
pub fn release(home: &Scenario, name: &str) -> String {
    image(name, &[env!("CARGO_BIN_EXE_holdfast"), "helm"]);
    commit_image(home, name)
}

pub fn commit_image(home: &Scenario, name: &str) -> String {
    let flags = ["--plan-namespace", PLANS, "--plan-kubectl-image=example.com/kubectl:1"];
    let manifests = home
        .cluster
        .holdfast()
        .args(["install", "--export", "--image", name, "--"])
        .args(flags)
        .ok();
    home.repo.write("cluster/holdfast.yaml", manifests).commit()
}

/// For a test that stops holdfast or the node. No other runs meanwhile.
pub fn alone() -> RwLockWriteGuard<'static, Scenario> {
    HOME.write()
}

/// A scenario beside others. Its Pods go with it.
pub struct Site {
    t: Scenario,
    _home: RwLockReadGuard<'static, Scenario>,
}

impl Site {
    pub fn new() -> Self {
        let home = HOME.read();
        Self { t: home.sibling(), _home: home }
    }
}

impl Deref for Site {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.t
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.tool(
            "kubectl",
            &["delete", "kustomizationsets,kustomizations,helmreleases", "--all", "--wait=false"],
        )
        .run();
    }
}

/// A container that runs a shell script.
pub fn script(script: &str) -> Value {
    json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]})
}

/// A workload whose Pods end at once when they are told to.
pub fn workload(t: &Scenario, kind: &str, container: Value, pod: Value) -> Value {
    let pod = merged(json!({"terminationGracePeriodSeconds": 0}), pod);
    let container = merged(script("sleep infinity"), container);
    merged(t.workload(kind, "web", container), json!({"spec": {"template": {"spec": pod}}}))
}

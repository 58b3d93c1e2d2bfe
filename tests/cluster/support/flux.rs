//! Flux's own controllers, from the folder that `FLUX_CONTROLLERS` names.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Cluster, Daemon, Run, scratch_dir, tool};

/// A controller takes the namespace of its Lease from a file that only a Pod has. This gives it
/// one, and a temporary folder in memory, on a mount that no other process sees.
const AS_IN_A_POD: &str = r#"set -e
mount -t tmpfs tmpfs /var/run
mkdir -p /var/run/tmp /var/run/secrets/kubernetes.io/serviceaccount
printf flux-system >/var/run/secrets/kubernetes.io/serviceaccount/namespace
exec "$@""#;

pub struct Flux {
    pub source: Daemon,
    pub kustomize: Daemon,
    pub helm: Daemon,
}

impl Flux {
    /// What the names of its accounts begin with.
    pub const USER: &str = "system:serviceaccount:flux-system:";

    /// [`Cluster::with_flux`], and then the folder `crds` beside the controllers, if there is one.
    pub fn cluster() -> Arc<Cluster> {
        let (cluster, crds) =
            (Cluster::with_flux(&["--network-policy=false"]), folder().join("crds"));
        if crds.exists() {
            cluster.tool("kubectl").args(["apply", "--server-side", "-f"]).arg(crds).ok();
        }
        cluster
    }

    /// With the concurrency and the memory limit of Flux's own benchmark.
    pub fn start(cluster: &Cluster) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let storage = [
            format!("--storage-path={}", scratch_dir().display()),
            format!("--storage-addr={address}"),
            format!("--storage-adv-addr={address}"),
        ];
        Self {
            source: controller(cluster, "source-controller", 10, &storage),
            kustomize: controller(cluster, "kustomize-controller", 20, &[]),
            helm: controller(cluster, "helm-controller", 10, &[]),
        }
    }

    /// As the kubelet would, so that each gives up its Lease.
    pub fn stop(mut self) {
        for controller in [&mut self.kustomize, &mut self.helm, &mut self.source] {
            controller.signal("TERM");
            controller.wait_exit();
        }
    }
}

impl Drop for Flux {
    fn drop(&mut self) {
        for controller in [&self.source, &self.kustomize, &self.helm] {
            if std::thread::panicking() {
                let log = controller.log();
                let last = Vec::from_iter(log.lines().rev().take(10));
                last.iter().rev().for_each(|line| eprintln!("{line}"));
            }
        }
    }
}

fn folder() -> PathBuf {
    let advice = "set FLUX_CONTROLLERS to a folder with source-controller, kustomize-controller and helm-controller";
    std::path::absolute(std::env::var_os("FLUX_CONTROLLERS").expect(advice)).unwrap()
}

fn controller(cluster: &Cluster, name: &str, concurrency: u32, flags: &[String]) -> Daemon {
    let kubeconfig = scratch_dir().join("kubeconfig");
    std::fs::write(&kubeconfig, cluster.kubeconfig_for("flux-system", name, &cluster.server))
        .unwrap();
    let mut command = tool("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", AS_IN_A_POD, "sh"]);
    command.arg(folder().join(name)).arg(format!("--concurrent={concurrency}")).args(flags);
    // They listen on every interface unless they are told otherwise.
    command.args(["--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0"]);
    // Flux lifts its own limit on requests where the server has priority and fairness, which this one lacks.
    command.args(["--kube-api-qps=-1", "--enable-leader-election", "--log-encoding=json"]);
    command.env("KUBECONFIG", kubeconfig).env("RUNTIME_NAMESPACE", "flux-system");
    Daemon::start(command.env("TMPDIR", "/var/run/tmp").env("GOMEMLIMIT", "1GiB"))
}

//! holdfast beside Flux's own controllers. `make test-flux` runs these.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../cluster/support/mod.rs"]
mod support;

mod alike;
mod handover;
mod workload;

use support::*;

/// holdfast as it is installed, beside whatever the cluster has of Flux.
fn start_holdfast(cluster: &Cluster) -> Holdfast {
    cluster.holdfast().arg("install").ok();
    Holdfast::start(cluster, &cluster.server, &[])
}

fn scale_flux(cluster: &Cluster, replicas: u32) {
    for deployment in cluster.api.list("Deployment", "flux-system") {
        let name = text(&deployment["metadata"]["name"]);
        let deployment = cluster.api.object("Deployment", "flux-system", name);
        deployment.patch(json!({"spec": {"replicas": replicas}}));
    }
}

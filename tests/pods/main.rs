//! Tests on a real kubelet, with holdfast running as its shipped Deployment. `make test-pods` runs
//! them under `scripts/with-node`.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../cluster/support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../ui/server.rs"]
mod server;

mod causes;
mod hooks;
mod installation;
mod releases;
mod rollouts;
mod site;

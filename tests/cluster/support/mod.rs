//! What the cluster tests stand on. A test takes a [`Scenario`], pushes commits and waits:
//!
//! ```ignore
//! let t = Scenario::new();
//! t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
//! let app = t.sync("app", json!({}));          // a Ready Kustomization of ./app, with prune on
//! let a = t.object("ConfigMap", "a").pin();
//! t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
//! app.wait_applied(&t.push());
//! assert_eq!(a.assert_survives()["data"]["value"], "2");
//! ```
//!
//! | A test that | takes |
//! |---|---|
//! | needs nothing special | [`Scenario::new`]: the shared control plane and the shared holdfast |
//! | restarts holdfast, proxies it or gives it flags | [`Scenario::sharded`], then `start` |
//! | disturbs the whole cluster | [`Cluster::start`], [`Scenario::on`], then `start` |
//!
//! Tests take turns on a cluster, so a cluster-scoped name must include `t.ns`. Nothing that a test starts
//! outlives the test process, even a killed one.

pub mod alerts;
mod api;
mod chart;
mod cluster;
mod fixtures;
#[allow(dead_code)]
mod flux;
mod front;
mod git_server;
mod holdfast;
pub mod http;
mod keys;
mod node;
mod object;
mod pool;
mod process;
mod proxy;
mod registry;
mod repo;
mod scenario;
mod wait;
mod workload;

pub use api::{Api, Refusal};
pub use chart::{objects, values};
pub use cluster::Cluster;
pub use fixtures::{KEEP, PAUSED, Veto, annotated, labelled, lingering, namespace, providers};
#[allow(unused_imports)]
pub use flux::Flux;
pub use front::Front;
pub use git_server::{GitServer, Mood};
pub use holdfast::{Holdfast, SHARD_LABEL};
pub use keys::{public_half, ssh_key};
pub use node::{Fate, Node};
pub use object::{Object, Pinned, condition};
pub use process::{Daemon, Output, Run, holdfast, scratch_dir, tool};
pub use proxy::{Call, Proxy, Verdict};
pub use registry::{Registry, sha256, tarball};
pub use repo::Repo;
pub use scenario::{Scenario, merged, text};
pub use serde_json::{Value, json};
pub use wait::{assert_contains, eventually};
pub use workload::Spent;

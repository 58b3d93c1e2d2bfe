//! Running holdfast in production: replicas, monitoring, upgrades and removal.

mod bootstrap;
mod chart;
pub mod kubelet;
mod leadership;
mod monitoring;
mod upgrade;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

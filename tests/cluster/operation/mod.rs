//! Running holdfast in production: replicas, monitoring, upgrades and removal.

mod chart;
mod leadership;
mod monitoring;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

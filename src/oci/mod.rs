//! Pulls artifacts from OCI registries, and checks their signatures. Every call blocks.

mod cosign;
mod docker_config;
mod name;
mod reference;
mod registry;

pub use cosign::Trust;
pub use docker_config::{DockerConfig, Login};
pub use name::Name;
pub use reference::{Reference, is_digest, is_tag};
pub use registry::{Descriptor, Registry, Target};

/// The layer of a chart.
pub const HELM_CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

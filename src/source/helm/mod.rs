//! HelmRepository and HelmChart.

pub mod chart;
mod dependencies;
pub mod repository;

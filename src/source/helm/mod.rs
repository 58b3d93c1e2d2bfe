//! HelmRepository and HelmChart.

pub mod chart;
mod dependencies;
pub mod index;
pub mod repository;
pub mod working_copy;

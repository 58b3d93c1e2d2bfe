//! Helm: the records of its releases, and rendering charts.

pub mod release;
pub mod render;

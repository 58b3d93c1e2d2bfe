//! Helm: rendering charts.

pub mod render;

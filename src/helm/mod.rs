//! Helm: the indexes of its repositories, its charts, and the records of its releases.

pub mod chart;
pub mod index;
pub mod release;
pub mod render;
pub mod values;

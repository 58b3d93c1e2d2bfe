//! Helm: the indexes of its repositories, its charts, its program, and the records of its releases.

pub mod chart;
pub mod digests;
pub mod index;
pub mod manifest;
pub mod package;
pub mod post_render;
pub mod program;
pub mod record;
pub mod relay;
pub mod release;
pub mod render;
mod schema;
mod set;
pub mod step;
pub mod storage;
pub mod values;

//! Kubernetes objects as data: their identity, their YAML, and how they are selected and masked.

mod digest;
mod id;
mod meta;
mod object;
mod selector;
pub mod yaml;

pub use digest::Digest;
pub use id::{NamespacedName, ObjectId, split_api_version};
pub use meta::{Meta, OwnerReference};
pub use object::{InvalidManifest, Manifest};
pub use selector::{InvalidSelector, LabelSelector};

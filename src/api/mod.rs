//! The custom resources that holdfast serves. Flux's kinds have exactly their upstream fields.

pub mod alert;
pub mod artifact_generator;
pub mod bucket;
mod commit;
mod conditions;
#[cfg(test)]
mod crd;
mod duration;
pub mod external_artifact;
pub mod git_repository;
pub mod helm_chart;
pub mod helm_release;
pub mod helm_repository;
mod inventory;
pub mod kustomization;
pub mod kustomization_set;
mod object;
pub mod oci_repository;
pub mod plan;
pub mod provider;
pub mod receiver;
mod selector;
pub mod source;
pub mod sync_policy;

pub use alert::Alert;
pub use artifact_generator::ArtifactGenerator;
pub use bucket::Bucket;
pub use commit::Commit;
pub use conditions::{ConditionStatus, Conditions, shorten};
pub use duration::Interval;
pub use external_artifact::ExternalArtifact;
pub use git_repository::GitRepository;
pub use helm_chart::HelmChart;
pub use helm_release::HelmRelease;
pub use helm_repository::HelmRepository;
pub use inventory::Inventory;
pub use kustomization::Kustomization;
pub use kustomization_set::KustomizationSet;
pub use object::{Kind, LocalRef, Object, Suspendable};
pub use oci_repository::OciRepository;
pub use plan::Plan;
pub use provider::Provider;
pub use receiver::Receiver;
pub use selector::Selector;
pub use source::{ArtifactStatus, Source, SourceKind};
pub use sync_policy::SyncPolicy;

/// Holds the deletion of a source, a Kustomization or a HelmRelease until its controller has cleaned up.
pub const FINALIZER: &str = "finalizers.fluxcd.io";
/// A new value asks for a reconcile.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// The description at the root of every CRD that holdfast ships. It marks a schema as holdfast's
/// better than a label could: a label stays when someone applies their own CRD over ours.
pub const CRD_SIGNATURE: &str = "A custom resource that holdfast serves.";

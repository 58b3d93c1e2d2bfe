//! `ArtifactGenerator` of `source.extensions.fluxcd.io/v1beta1`.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::SourceKind;
use super::{Conditions, Kind, Object};
use crate::changeset::Pause;
use crate::kustomize::CommonMetadata;

/// On an ExternalArtifact: the UID of its generator.
pub const GENERATOR_LABEL: &str = "source.extensions.fluxcd.io/generator";
/// The name under which Flux makes them.
pub const MANAGER: &str = "source-watcher";
const RECONCILE: &str = "source.extensions.fluxcd.io/reconcile";

pub struct ArtifactGenerator;

impl Kind for ArtifactGenerator {
    const GROUP: &str = "source.extensions.fluxcd.io";
    const VERSION: &str = "v1beta1";
    const KIND: &str = "ArtifactGenerator";
    const PLURAL: &str = "artifactgenerators";
    const SHORT_NAMES: &[&str] = &["ag"];
    const FINALIZER: &str = "source.extensions.fluxcd.io/finalizer";
    type Spec = Spec;
    type Status = Status;
}

impl Object<ArtifactGenerator> {
    pub fn pause(&self, now: DateTime<Utc>) -> Option<Pause> {
        let is_disabled =
            self.meta.annotation(RECONCILE).is_some_and(|it| it.eq_ignore_ascii_case("disabled"));
        Pause::or_suspension(&self.meta, is_disabled, now)
    }
}

/// Makes ExternalArtifacts of the files of other sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[schemars(length(min = 1, max = 1000))]
    pub sources: Vec<Input>,
    #[schemars(length(min = 1, max = 1000))]
    pub artifacts: Vec<Output>,
    /// Such as @repo/apps/{app}. The artifacts are made for each folder that matches, with {app} filled in.
    #[schemars(length(max = 1024), regex(pattern = IN_SOURCE))]
    pub path_pattern: Option<String>,
    /// For each ExternalArtifact.
    pub common_metadata: Option<CommonMetadata>,
}

const ALIAS: &str = "^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)$";
const IN_SOURCE: &str = "^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)/(.*)$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    /// What the other fields call it, after an @.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$"))]
    pub alias: String,
    pub kind: SourceKind,
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
    pub name: String,
    /// The default is the generator's own.
    #[schemars(length(min = 1, max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// They are carried out in order.
    #[schemars(length(min = 1))]
    pub copy: Vec<Operation>,
    /// The source whose revision it takes. The default is a digest of its files.
    #[schemars(length(max = 64), regex(pattern = ALIAS))]
    pub revision: Option<String>,
    /// The source whose origin revision it carries.
    #[schemars(length(max = 64), regex(pattern = ALIAS))]
    pub origin_revision: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// A file, a folder or a glob, such as @repo/apps/**.
    #[schemars(length(min = 1, max = 1024), regex(pattern = IN_SOURCE))]
    pub from: String,
    #[schemars(length(min = 1, max = 1024), regex(pattern = "^@(artifact)/(.*)$"))]
    pub to: String,
    /// Globs of what to leave out.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub exclude: Vec<String>,
    /// Whether to replace a file, merge YAML into it, or unpack a tarball.
    pub strategy: Option<Strategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    Overwrite,
    Merge,
    Extract,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub conditions: Conditions,
    pub inventory: Option<Vec<Entry>>,
    /// The last value of reconcile.fluxcd.io/requestedAt that was acted on.
    pub last_handled_reconcile_at: Option<String>,
    pub observed_sources_digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub namespace: String,
    pub digest: String,
    pub filename: String,
}

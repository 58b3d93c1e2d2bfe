//! What the kinds of source have in common.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::git_repository::Include;
use super::object::digest_without_suspend;
use super::oci_repository::LayerSelector;
use super::{
    ArtifactGenerator, Bucket, Conditions, ExternalArtifact, GitRepository, HelmChart,
    HelmRepository, Kind, LocalRef, Object, OciRepository, bucket, external_artifact,
    git_repository, helm_chart, helm_repository, oci_repository,
};
use crate::changeset::Pause;
use crate::manifest::{Meta, NamespacedName, ObjectId};

/// The condition that tells of the last good artifact, whatever has failed since.
pub const IN_STORAGE: &str = "ArtifactInStorage";
pub const GROUP: &str = "source.toolkit.fluxcd.io";
/// In an artifact's metadata: the commit that it was made from.
pub const ORIGIN_REVISION: &str = "org.opencontainers.image.revision";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum SourceKind {
    #[serde(rename = "OCIRepository")]
    OciRepository,
    GitRepository,
    Bucket,
    ExternalArtifact,
    HelmRepository,
    HelmChart,
}

impl SourceKind {
    pub const ALL: [Self; 6] = [
        Self::GitRepository,
        Self::OciRepository,
        Self::Bucket,
        Self::ExternalArtifact,
        Self::HelmRepository,
        Self::HelmChart,
    ];
    /// Those that a Kustomization may name.
    pub const OF_MANIFESTS: [Self; 4] =
        [Self::OciRepository, Self::GitRepository, Self::Bucket, Self::ExternalArtifact];

    /// Those that the `chartRef` of a HelmRelease may name.
    pub const OF_CHARTS: [Self; 3] = [Self::OciRepository, Self::HelmChart, Self::ExternalArtifact];

    pub fn of(id: &ObjectId) -> Option<Self> {
        Self::deserialize(Value::from(id.kind.as_str())).ok().filter(|_| id.group == GROUP)
    }
}

/// A source of any kind.
pub struct Source {
    pub kind: SourceKind,
    pub meta: Meta,
    /// The spec, or why holdfast cannot act on it.
    pub spec: Result<Spec, String>,
    pub status: Status,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Spec {
    Git(git_repository::Spec),
    Oci(oci_repository::Spec),
    Bucket(bucket::Spec),
    HelmRepository(helm_repository::Spec),
    HelmChart(helm_chart::Spec),
    External(external_artifact::Spec),
}

impl Source {
    pub fn decode(value: &Value) -> serde_json::Result<Self> {
        fn of<K: Kind<Status = Status>>(
            value: &Value,
            kind: SourceKind,
            wrap: fn(K::Spec) -> Spec,
        ) -> serde_json::Result<Source> {
            let Object { meta, spec, status } = Object::<K>::decode(value)?;
            Ok(Source { kind, meta, spec: spec.map(wrap), status })
        }
        match SourceKind::deserialize(&value["kind"])? {
            kind @ SourceKind::GitRepository => of::<GitRepository>(value, kind, Spec::Git),
            kind @ SourceKind::OciRepository => of::<OciRepository>(value, kind, Spec::Oci),
            kind @ SourceKind::Bucket => of::<Bucket>(value, kind, Spec::Bucket),
            kind @ SourceKind::HelmRepository => {
                of::<HelmRepository>(value, kind, Spec::HelmRepository)
            }
            kind @ SourceKind::HelmChart => of::<HelmChart>(value, kind, Spec::HelmChart),
            kind @ SourceKind::ExternalArtifact => {
                of::<ExternalArtifact>(value, kind, Spec::External)
            }
        }
    }

    /// The pause that is in force, by `spec.suspend` or by annotation.
    pub fn pause(&self, now: DateTime<Utc>) -> Option<Pause> {
        Pause::or_suspension(&self.meta, self.is_suspended(), now)
    }

    pub fn settling_its_pause(&self) -> Option<Value> {
        Pause::settling(&self.meta, self.is_suspended(), || self.digest_without_suspend())
    }

    pub fn digest_without_suspend(&self) -> String {
        digest_without_suspend(&self.spec)
    }

    fn is_suspended(&self) -> bool {
        match &self.spec {
            Ok(Spec::Git(spec)) => spec.suspend,
            Ok(Spec::Oci(spec)) => spec.suspend,
            Ok(Spec::Bucket(spec)) => spec.suspend,
            Ok(Spec::HelmRepository(spec)) => spec.suspend,
            Ok(Spec::HelmChart(spec)) => spec.suspend,
            Ok(Spec::External(_)) | Err(_) => false,
        }
    }

    /// Whether the two are HelmCharts that ask for the same. A person may have suspended this one.
    pub fn is_chart_like(&self, other: &Self) -> bool {
        let (Ok(Spec::HelmChart(ours)), Ok(Spec::HelmChart(theirs))) = (&self.spec, &other.spec)
        else {
            return false;
        };
        *theirs == helm_chart::Spec { suspend: theirs.suspend, ..ours.clone() }
    }

    /// Whether it is only an address and a login, with no artifact and no status.
    pub fn is_static(&self) -> bool {
        matches!(&self.spec, Ok(Spec::HelmRepository(spec)) if spec.is_oci())
    }

    /// The generation that its status tells of.
    pub fn observed_generation(&self) -> Option<i64> {
        let ready = self.status.conditions.get(Conditions::READY);
        self.status.observed_generation.or(ready.map(|ready| ready.observed_generation))
    }

    /// The ArtifactGenerator that makes it. One in another namespace may be another tenant's,
    /// and does not count.
    pub fn generator(&self) -> Option<NamespacedName> {
        let Ok(Spec::External(spec)) = &self.spec else { return None };
        let (producer, own) = (spec.source_ref.as_ref()?, &self.meta.namespace);
        let is_here = producer.namespace.as_ref().is_none_or(|namespace| namespace == own);
        (producer.kind == ArtifactGenerator::KIND && is_here)
            .then(|| NamespacedName::new(own, &producer.name))
    }
}

/// The status of every kind. Each has only some of these fields in its CRD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The last good revision.
    pub artifact: Option<ArtifactStatus>,
    /// The last value of reconcile.fluxcd.io/requestedAt that was acted on.
    pub last_handled_reconcile_at: Option<String>,
    pub source_verification_mode: Option<String>,
    /// Where the artifact is served.
    pub url: Option<String>,
    #[serde(flatten)]
    pub observed: Observed,
}

/// How the artifact was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Observed {
    pub included_artifacts: Option<Vec<ArtifactStatus>>,
    pub observed_chart_name: Option<String>,
    pub observed_ignore: Option<String>,
    pub observed_include: Option<Vec<Include>>,
    pub observed_layer_selector: Option<LayerSelector>,
    pub observed_recurse_submodules: Option<bool>,
    pub observed_source_artifact_revision: Option<String>,
    pub observed_sparse_checkout: Option<Vec<String>>,
    pub observed_values_files: Option<Vec<String>>,
}

/// The files of one revision, as a tarball.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactStatus {
    pub revision: String,
    #[schemars(regex(pattern = "^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$"))]
    pub digest: String,
    pub path: String,
    pub url: String,
    pub last_update_time: DateTime<Utc>,
    pub size: Option<i64>,
    pub metadata: Option<BTreeMap<String, String>>,
}

impl ArtifactStatus {
    pub fn origin_revision(&self) -> Option<&String> {
        self.metadata.as_ref()?.get(ORIGIN_REVISION)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Generic,
    Aws,
    Azure,
    Gcp,
}

/// Whose signature an artifact in a registry must have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    pub provider: VerifyProvider,
    /// The Secret whose keys that end in .pub are trusted. Without it, signatures are keyless.
    pub secret_ref: Option<LocalRef>,
    /// Who may have made a keyless signature. One match is enough.
    #[serde(default, rename = "matchOIDCIdentity")]
    pub identities: Vec<Identity>,
    /// The Secret whose trusted_root.json replaces Sigstore's public root.
    pub trusted_root_secret_ref: Option<LocalRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VerifyProvider {
    Cosign,
    Notation,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// A regular expression.
    pub issuer: String,
    /// A regular expression.
    pub subject: String,
}

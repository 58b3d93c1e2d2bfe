//! The spec of `HelmRelease` of `helm.toolkit.fluxcd.io/v2`.

mod actions;
mod status;

pub use actions::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use status::*;

use super::kustomization::{Dependency, IgnoreRule, KubeConfig, VariableSourceKind};
use super::source::VerifyProvider;
use super::{HelmChart, Interval, Inventory, Kind, LocalRef, SourceKind, Suspendable, helm_chart};
use crate::health::HealthCheckExpr;
use crate::kustomize::{CommonMetadata, ImageSetting, PatchSetting};
use crate::manifest::{Meta, NamespacedName, merge_patch};

/// A new value asks for an upgrade, where it equals that of [`super::REQUESTED_AT`].
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
/// The same for clearing the counts of failures.
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

pub struct HelmRelease;

impl Kind for HelmRelease {
    const GROUP: &str = "helm.toolkit.fluxcd.io";
    const VERSION: &str = "v2";
    const KIND: &str = "HelmRelease";
    const PLURAL: &str = "helmreleases";
    const SHORT_NAMES: &[&str] = &["hr"];
    type Spec = Spec;
    type Status = Status;

    fn inventory(status: &mut Status) -> Option<&mut Option<Inventory>> {
        Some(&mut status.inventory)
    }
}

impl Suspendable for HelmRelease {
    fn is_suspended(spec: &Spec) -> bool {
        spec.suspend
    }
}

/// A chart with its values, and how to keep a Helm release equal to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The HelmChart to make for this release.
    pub chart: Option<Box<ChartTemplate>>,
    /// A source that is the chart.
    pub chart_ref: Option<ChartRef>,
    /// How often to check what no watch reports.
    pub interval: Interval,
    /// How long a hook or the wait for health may take. The default is 5m.
    pub timeout: Option<Interval>,
    /// Change nothing, and do not uninstall.
    #[serde(default)]
    pub suspend: bool,
    /// The default is TARGETNAMESPACE-NAME, or else NAME.
    #[schemars(length(min = 1, max = 53))]
    pub release_name: Option<String>,
    /// Where the objects go. The default is the HelmRelease's own namespace.
    #[schemars(length(min = 1, max = 63))]
    pub target_namespace: Option<String>,
    /// Where Helm's records go. The default is the HelmRelease's own namespace.
    #[schemars(length(min = 1, max = 63))]
    pub storage_namespace: Option<String>,
    /// How many records to keep. The default is 5, and 0 keeps all.
    pub max_history: Option<i64>,
    /// HelmReleases that must be ready first.
    #[serde(default)]
    pub depends_on: Vec<Dependency>,
    /// The account to act as.
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,
    /// Another cluster to install in.
    pub kube_config: Option<KubeConfig>,
    /// It has no effect.
    pub persistent_client: Option<bool>,
    /// Values, which are laid over those of valuesFrom.
    pub values: Option<Json>,
    /// ConfigMaps and Secrets with values. A later one wins.
    #[serde(default)]
    pub values_from: Vec<ValuesSource>,
    /// Changes to what the chart renders, in order.
    #[serde(default)]
    pub post_renderers: Vec<PostRenderer>,
    /// Whether hooks pass through the post-renderers. The default is combined.
    pub post_render_strategy: Option<PostRenderStrategy>,
    /// Labels and annotations for the metadata of every object.
    pub common_metadata: Option<CommonMetadata>,
    pub drift_detection: Option<DriftDetection>,
    /// CEL expressions that decide the health of a kind.
    #[serde(default)]
    pub health_check_exprs: Vec<HealthCheckExpr>,
    /// With legacy, only workloads, Services, claims and CRDs are waited for.
    pub wait_strategy: Option<WaitStrategy>,
    #[serde(default)]
    pub install: Install,
    #[serde(default)]
    pub upgrade: Upgrade,
    #[serde(default)]
    pub test: Test,
    #[serde(default)]
    pub rollback: Rollback,
    #[serde(default)]
    pub uninstall: Uninstall,
}

/// Any value, kept as text: a parsed one takes ten times the memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Value", into = "Value")]
pub struct Json(Box<str>);

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        serde_json::from_str(&json.0).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChartTemplate {
    /// The kind of source to make. For an OCIRepository, use chartRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<ChartKind>,
    pub metadata: Option<CommonMetadata>,
    pub spec: ChartSpec,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from)]
pub enum ChartKind {
    HelmChart,
}

/// Flux's CRD also admits `OCIRepository`.
impl TryFrom<String> for ChartKind {
    type Error = String;

    fn try_from(kind: String) -> Result<Self, String> {
        (kind == "HelmChart").then_some(Self::HelmChart).ok_or_else(|| {
            format!(
                "chart.kind: {kind} is not supported: create that source, and name it in chartRef"
            )
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSpec {
    /// Its name in a repository, or else the path of its folder or archive.
    #[schemars(length(min = 1, max = 2048))]
    pub chart: String,
    /// A version or a range. It counts only for a repository.
    pub version: Option<String>,
    pub source_ref: ChartRef,
    /// How often to look for a new version. The default is the HelmRelease's interval.
    pub interval: Option<Interval>,
    /// What makes an upgrade: a new version of the chart, or any new revision of the source.
    pub reconcile_strategy: Option<helm_chart::Strategy>,
    /// They are merged in order, and replace the chart's values.yaml.
    #[serde(default)]
    pub values_files: Vec<String>,
    #[serde(default)]
    pub ignore_missing_values_files: bool,
    pub verify: Option<Verify>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartRef {
    pub api_version: Option<String>,
    pub kind: SourceKind,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The default is the HelmRelease's own.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    pub provider: VerifyProvider,
    /// The Secret with the trusted keys. Without it, signatures are keyless.
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    pub kind: VariableSourceKind,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The default is values.yaml.
    #[schemars(length(max = 253), regex(pattern = r"^[\-._a-zA-Z0-9]+$"))]
    pub values_key: Option<String>,
    /// Where the key's value goes, as in helm --set. Without it, the value is a file of values.
    #[schemars(length(max = 250), regex(pattern = r"^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$"))]
    pub target_path: Option<String>,
    /// Take the value for targetPath as text, commas and all.
    #[serde(default)]
    pub literal: bool,
    /// Pass over a missing object or key.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PostRenderer {
    pub kustomize: Option<Kustomize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kustomize {
    /// Strategic merge or JSON 6902 patches.
    #[serde(default)]
    pub patches: Vec<PatchSetting>,
    /// New names, tags or digests for container images.
    #[serde(default)]
    pub images: Vec<ImageSetting>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PostRenderStrategy {
    NoHooks,
    #[default]
    Combined,
    Separate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DriftDetection {
    /// Without it, drift is reported and not corrected, unless a SyncPolicy says otherwise.
    pub mode: Option<DriftMode>,
    /// Fields that others may change between upgrades.
    #[serde(default)]
    pub ignore: Vec<IgnoreRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriftMode {
    Enabled,
    Warn,
    Disabled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitStrategy {
    pub name: WaitStrategyName,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WaitStrategyName {
    Poller,
    Legacy,
}

impl Spec {
    /// The kind and name of the source that is its chart. `owner` is the HelmRelease.
    pub fn source(&self, owner: &NamespacedName) -> Option<(SourceKind, NamespacedName)> {
        let place = |of: &ChartRef, name: &str| {
            NamespacedName::new(of.namespace.as_deref().unwrap_or(&owner.namespace), name)
        };
        match (&self.chart, &self.chart_ref) {
            (None, Some(source)) => Some((source.kind, place(source, &source.name))),
            (Some(template), None) => {
                let name = format!("{}-{}", owner.namespace, owner.name);
                Some((SourceKind::HelmChart, place(&template.spec.source_ref, &name)))
            }
            _ => None,
        }
    }

    /// The HelmChart that `spec.chart` asks for, with the defaults that the server would fill in.
    pub fn helm_chart(&self, owner: &Meta) -> Option<Value> {
        let (ChartTemplate { metadata, spec, .. }, (_, key)) =
            (self.chart.as_deref()?, self.source(&owner.key())?);
        let CommonMetadata { labels, annotations } = metadata.clone().unwrap_or_default();
        // As Go writes it. A new generation is a new version of a chart that has `valuesFiles`.
        let interval = spec.interval.as_ref().unwrap_or(&self.interval);
        let manifest = json!({
            "apiVersion": HelmChart::api_version(),
            "kind": HelmChart::KIND,
            "metadata": {
                "name": key.name, "namespace": key.namespace,
                "labels": labels, "annotations": annotations,
            },
            "spec": {
                "chart": spec.chart,
                "version": spec.version.as_deref().unwrap_or("*"),
                "sourceRef": {"kind": spec.source_ref.kind, "name": spec.source_ref.name},
                "interval": interval.parse("").map_or_else(|_| interval.clone(), Interval::from),
                "reconcileStrategy": spec.reconcile_strategy.unwrap_or(helm_chart::Strategy::ChartVersion),
                // A field that is there and empty would make a new generation of Flux's HelmChart.
                "valuesFiles": Some(&spec.values_files).filter(|it| !it.is_empty()),
                "ignoreMissingValuesFiles": spec.ignore_missing_values_files.then_some(true),
                "verify": spec.verify,
            },
        });
        Some(merge_patch(&Value::Null, manifest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Object;

    #[test]
    fn a_chart_template_may_name_its_kind_and_another_kind_is_refused_with_the_way_out() {
        let decode = |kind: &str, spec: Value| {
            let spec = json!({"interval": "1m", "chart": {"kind": kind, "spec": spec}});
            let release = json!({"metadata": {"name": "web"}, "spec": spec});
            Object::<HelmRelease>::decode(&release).unwrap().spec
        };
        let source = json!({"kind": "HelmRepository", "name": "charts"});
        decode("HelmChart", json!({"chart": "web", "sourceRef": source})).unwrap();
        let refusal = decode("OCIRepository", json!({"url": "oci://a.test/web"})).unwrap_err();
        assert!(refusal.contains("chart.kind: OCIRepository") && refusal.contains("chartRef"));
    }
}

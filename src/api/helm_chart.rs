//! `HelmChart` of `source.toolkit.fluxcd.io/v1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::{GROUP, SourceKind, Status, Verify};
use super::{Interval, Kind};

pub struct HelmChart;

impl Kind for HelmChart {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "HelmChart";
    const PLURAL: &str = "helmcharts";
    const SHORT_NAMES: &[&str] = &["hc"];
    type Spec = Spec;
    type Status = Status;
}

/// One chart of a repository, of Git or of a bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Its name in a repository, or else the path of its folder or archive.
    pub chart: String,
    /// A version or a range. It counts only for a repository.
    pub version: Option<String>,
    pub source_ref: SourceRef,
    /// How often to look for a new version.
    pub interval: Interval,
    /// What makes a new artifact: a new version of the chart, or any new revision of the source.
    pub reconcile_strategy: Option<Strategy>,
    /// They are merged in order, and replace the chart's values.yaml.
    #[serde(default)]
    pub values_files: Vec<String>,
    #[serde(default)]
    pub ignore_missing_values_files: bool,
    /// Stay at the current revision.
    #[serde(default)]
    pub suspend: bool,
    pub verify: Option<Verify>,
}

impl Spec {
    /// Whether its package is made anew, and not taken as it is.
    pub fn is_packaged(&self) -> bool {
        let is_as_it_is = self.source_ref.kind == SourceKind::HelmRepository
            || (self.chart.ends_with(".tgz")
                && self.reconcile_strategy != Some(Strategy::Revision));
        !is_as_it_is || !self.values_files.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceRef {
    pub api_version: Option<String>,
    pub kind: SourceKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    ChartVersion,
    Revision,
}

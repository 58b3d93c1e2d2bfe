//! One revision of a release as Helm stores it, and the little of it that decisions need.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SubsecRound, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::digests;
use crate::api::helm_release::TestHook;
use crate::changeset::{Live, Permit};
use crate::cluster::secret::{self, secret_data};
use crate::manifest::{Digest, Meta, NamespacedName, text};
use crate::rollout::revision::stands_for;

/// `FORMAT.REVISION`. The Helm CLI copies labels to the revisions that it makes, and they then
/// name the wrong one.
const STAMP: &str = "holdfast.dev/release";
const STAMP_FORMAT: u32 = 1;
const INPUTS: &str = "holdfast.dev/inputs";
const ACTION: &str = "holdfast.dev/action";
const APPLIED: &str = "holdfast.dev/applied";
/// The annotation that names the HelmRelease, as `namespace/name`.
pub const OWNER: &str = "holdfast.dev/helmrelease";
/// In place of the inputs of a revision that was made under another name or for another namespace.
pub const MOVED: &str = "moved";
/// The same for an install that gave way to other inputs before it had ended.
pub const ABANDONED: &str = "abandoned";
/// With it, a rollback to the record by Helm 4 conflicts with the fields that we have applied.
pub const APPLY_METHOD: &str = "apply_method";
pub const SUCCEEDED: &str = "Succeeded";
pub const FAILED: &str = "Failed";

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    #[serde(default)]
    pub name: String,
    /// Where an object goes that names no namespace.
    #[serde(default)]
    pub namespace: String,
    pub version: u64,
    pub info: Info,
    #[serde(default)]
    pub chart: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub config: Value,
    #[serde(default)]
    pub manifest: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Info {
    pub status: Status,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub first_deployed: Option<DateTime<Utc>>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub last_deployed: Option<DateTime<Utc>>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub deleted: Option<DateTime<Utc>>,
    #[serde(default)]
    pub description: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    Uninstalled,
    Uninstalling,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    /// Its template.
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub last_run: LastRun,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    #[serde(deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    #[serde(deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<DateTime<Utc>>,
    pub phase: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Install,
    Upgrade,
    Rollback,
}

/// What holdfast notes on a revision that it has made, in the labels of its Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub action: Action,
    /// The digest of what it was rendered from, where that is known.
    pub inputs: Option<String>,
    /// It has failed with all its objects applied.
    pub is_applied: bool,
}

#[derive(Clone, Debug)]
pub struct Revision {
    pub number: u64,
    pub status: Status,
    pub namespace: String,
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: String,
    pub config_digest: Digest,
    /// Of its manifest and its hooks.
    pub digest: Digest,
    pub first_deployed: DateTime<Utc>,
    pub last_deployed: DateTime<Utc>,
    pub deleted: Option<DateTime<Utc>>,
    pub description: String,
    /// Each test hook by its name, run or not.
    pub tests: BTreeMap<String, TestHook>,
    /// `None` for one that Helm or helm-controller has made.
    pub stamp: Option<Stamp>,
    pub owner: Option<NamespacedName>,
    pub has_apply_method: bool,
    pub resource_version: String,
    /// `None` if its Secret is marked to stay.
    pub permit: Option<Permit>,
}

/// Helm 3 writes an empty string for no time.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<DateTime<Utc>>, D::Error> {
    Ok(text(&Value::deserialize(deserializer)?).parse().ok())
}

/// An error quotes nothing, since a record holds the release's values.
pub fn unpack<T: DeserializeOwned>(secret: &Value) -> Result<T, String> {
    let text = secret_data(secret).remove("release").ok_or("it has no key release")?;
    let bytes = BASE64_STANDARD.decode(text.trim_ascii()).map_err(|_| "it is not base64")?;
    // Helm reads a record that is not compressed too.
    let record = secret::unpack(&bytes).or_else(|| serde_json::from_slice(&bytes).ok());
    record.ok_or_else(|| "it is not a release in gzipped JSON, or is over 64 MiB".into())
}

/// The name of a revision that holdfast has not rendered, or that only a status tells of.
pub fn name_by_values(chart_version: &str, config_digest: &str) -> String {
    format!("{chart_version}@{}", Digest::of_parts([chart_version, config_digest]).short())
}

impl Record {
    pub fn digest(&self) -> Digest {
        let hooks = self.hooks.iter().map(|hook| &hook.manifest);
        Digest::of_parts([&self.namespace, &self.manifest].into_iter().chain(hooks))
    }

    /// Makes it the pending revision that follows `latest`.
    pub fn begin(&mut self, action: Action, latest: Option<&Revision>, now: DateTime<Utc>) {
        let lineage = latest.filter(|it| it.status != Status::Uninstalled);
        self.version = latest.map_or(1, |it| it.number.saturating_add(1));
        self.info.first_deployed = Some(lineage.map_or(now, |it| it.first_deployed));
        (self.info.last_deployed, self.info.deleted) = (Some(now), None);
        self.info.status = match action {
            Action::Install => Status::PendingInstall,
            Action::Upgrade => Status::PendingUpgrade,
            Action::Rollback => Status::PendingRollback,
        };
        self.rest.remove(APPLY_METHOD);
        // No command of Helm needs them again, and they are most of a record.
        if let Value::Object(chart) = &mut self.chart {
            chart.retain(|key, _| !["templates", "files", "schema"].contains(&key.as_str()));
        }
    }
}

impl Hook {
    pub fn is_test(&self) -> bool {
        self.events.iter().any(|event| event == "test")
    }
}

impl Status {
    /// Whether something is at work on it, or died while it was.
    pub fn is_pending(self) -> bool {
        use Status::{PendingInstall, PendingRollback, PendingUpgrade, Uninstalling};
        matches!(self, PendingInstall | PendingUpgrade | PendingRollback | Uninstalling)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Stamp {
    fn read(meta: &Meta, revision: u64) -> Option<Self> {
        meta.label(STAMP).filter(|it| *it == format!("{STAMP_FORMAT}.{revision}"))?;
        Some(Self {
            action: Action::deserialize(Value::from(meta.label(ACTION)?)).ok()?,
            inputs: meta.label(INPUTS).map(String::from),
            is_applied: meta.label(APPLIED) == Some("true"),
        })
    }

    pub fn write(stamp: Option<&Self>, revision: u64, labels: &mut BTreeMap<String, String>) {
        labels.retain(|key, _| ![STAMP, ACTION, INPUTS, APPLIED].contains(&key.as_str()));
        let Some(Self { action, inputs, is_applied }) = stamp else { return };
        labels.insert(STAMP.into(), format!("{STAMP_FORMAT}.{revision}"));
        labels.insert(ACTION.into(), action.to_string());
        labels.extend(inputs.clone().map(|inputs| (INPUTS.into(), inputs)));
        labels.extend(is_applied.then(|| (APPLIED.into(), "true".into())));
    }
}

impl Revision {
    /// `meta` is that of the record's Secret.
    pub fn of(record: &Record, meta: &Meta, now: DateTime<Utc>) -> Self {
        let chart = |field: &str| text(&record.chart["metadata"][field]).to_owned();
        let whole = |time: Option<DateTime<Utc>>| time.map(|time| time.trunc_subsecs(0));
        let test = |Hook { name, last_run, .. }: &Hook| {
            let phase = Some(last_run.phase.clone()).filter(|phase| !phase.is_empty());
            let (last_started, last_completed) =
                (whole(last_run.started_at), whole(last_run.completed_at));
            (name.clone(), TestHook { last_started, last_completed, phase })
        };
        let owner = meta.annotation(OWNER).and_then(|it| it.split_once('/'));
        Self {
            number: record.version,
            status: record.info.status,
            namespace: record.namespace.clone(),
            chart_name: chart("name"),
            chart_version: chart("version"),
            app_version: chart("appVersion"),
            config_digest: digests::of_values(&record.config),
            digest: record.digest(),
            first_deployed: record.info.first_deployed.unwrap_or_default(),
            last_deployed: record.info.last_deployed.unwrap_or_default(),
            deleted: whole(record.info.deleted),
            description: record.info.description.clone(),
            tests: record.hooks.iter().filter(|hook| hook.is_test()).map(test).collect(),
            stamp: Stamp::read(meta, record.version),
            owner: owner.map(|(namespace, name)| NamespacedName::new(namespace, name)),
            has_apply_method: record.rest.contains_key(APPLY_METHOD),
            resource_version: meta.resource_version.to_string(),
            permit: Permit::unless_protected(&Live::from(meta), now).ok(),
        }
    }

    pub fn action(&self) -> Option<Action> {
        self.stamp.as_ref().map(|stamp| stamp.action)
    }

    pub fn inputs(&self) -> Option<&str> {
        self.stamp.as_ref()?.inputs.as_deref()
    }

    /// As a history and a pin name it: its chart's version, and a digest of all that it was rendered from.
    pub fn name(&self) -> String {
        match self.inputs().filter(|it| ![MOVED, ABANDONED].contains(it)) {
            Some(inputs) => format!("{}@{inputs}", self.chart_version),
            None => self.name_by_values(),
        }
    }

    fn name_by_values(&self) -> String {
        name_by_values(&self.chart_version, &self.config_digest.to_string())
    }

    /// The newest of `all` that a pin's `text` stands for, and if possible one that was deployed.
    pub fn find<'a>(all: &'a [Self], text: &str) -> Result<&'a Self, String> {
        let usable =
            all.iter().filter(|it| it.status != Status::Uninstalled && it.inputs() != Some(MOVED));
        let named = usable
            .filter(|it| stands_for(text, &it.name()) || stands_for(text, &it.name_by_values()));
        named.max_by_key(|it| matches!(it.status, Status::Deployed | Status::Superseded)).ok_or_else(|| {
            format!("Helm has no record of the revision {text}: spec.maxHistory says how many it keeps")
        })
    }

    /// `podinfo@6.5.0`
    pub fn chart(&self) -> String {
        format!("{}@{}", self.chart_name, self.chart_version)
    }
}

//! `GitRepository` of `source.toolkit.fluxcd.io/v1`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Interval, Kind, LocalRef, Object};
use crate::changeset::Pause;

pub struct GitRepository;

impl Object<GitRepository> {
    /// The pause that is in force, by `spec.suspend` or by annotation.
    pub fn pause(&self, now: DateTime<Utc>) -> Option<Pause> {
        Pause::or_suspension(&self.meta, self.is_suspended(), now)
    }

    pub fn settling_its_pause(&self) -> Option<serde_json::Value> {
        Pause::settling(&self.meta, self.is_suspended(), || self.digest_bar_suspend())
    }

    fn is_suspended(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.suspend)
    }
}

impl Kind for GitRepository {
    const GROUP: &str = "source.toolkit.fluxcd.io";
    const VERSION: &str = "v1";
    const KIND: &str = "GitRepository";
    const PLURAL: &str = "gitrepositories";
    type Spec = Spec;
    type Status = Status;
}

/// A Git repository to poll, and the revision of it to follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The repository's HTTP, HTTPS or SSH address.
    #[schemars(regex(pattern = "^(http|https|ssh)://.*$"))]
    pub url: String,
    /// How often to ask for a new revision.
    pub interval: Interval,
    /// The revision to follow. The default is the branch master.
    #[serde(rename = "ref")]
    pub reference: Option<Reference>,
    /// How long one poll and fetch may take.
    #[schemars(extend("default" = "60s"))]
    pub timeout: Option<Interval>,
    /// Stay at the current revision.
    #[serde(default)]
    pub suspend: bool,
    /// The Secret that holds the credentials.
    pub secret_ref: Option<LocalRef>,
    /// The Secret that holds a proxy's address and credentials.
    pub proxy_secret_ref: Option<LocalRef>,
    /// Who issues the credentials.
    pub provider: Option<Provider>,
    /// The account for a cloud's workload identity.
    pub service_account_name: Option<String>,
    /// Accept only revisions that a trusted key has signed.
    pub verify: Option<Verify>,
    /// Files to leave out, in the form of .gitignore.
    pub ignore: Option<String>,
    /// Other GitRepositories whose files become part of this one.
    #[serde(default)]
    pub include: Vec<Include>,
    /// Fetch submodules too.
    #[serde(default)]
    pub recurse_submodules: bool,
    /// The only folders to keep.
    #[serde(default)]
    pub sparse_checkout: Vec<String>,
}

/// The first of commit, name, semver, tag and branch that is set decides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    pub commit: Option<String>,
    /// A full reference, such as refs/pull/7/head.
    pub name: Option<String>,
    /// A range of versions: the highest tag in it is used.
    pub semver: Option<String>,
    pub tag: Option<String>,
    pub branch: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Generic,
    Aws,
    Azure,
    Github,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// What must be signed: the commit, the tag, or both.
    #[schemars(extend("default" = "HEAD"))]
    pub mode: Option<VerifyMode>,
    /// The Secret that holds the trusted public keys.
    pub secret_ref: LocalRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum VerifyMode {
    #[serde(rename = "head")]
    LowercaseHead,
    #[serde(rename = "HEAD")]
    Head,
    Tag,
    #[serde(rename = "TagAndHEAD")]
    TagAndHead,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Include {
    pub repository: LocalRef,
    /// The folder to take. The default is the root.
    pub from_path: Option<String>,
    /// Where to put it. The default is the repository's name.
    pub to_path: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub conditions: Conditions,
    /// The last good revision.
    pub artifact: Option<ArtifactStatus>,
    pub included_artifacts: Option<Vec<ArtifactStatus>>,
    /// The last value of reconcile.fluxcd.io/requestedAt that was acted on.
    pub last_handled_reconcile_at: Option<String>,
    pub observed_ignore: Option<String>,
    pub observed_include: Option<Vec<Include>>,
    pub observed_recurse_submodules: Option<bool>,
    pub observed_sparse_checkout: Option<Vec<String>>,
    pub source_verification_mode: Option<String>,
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

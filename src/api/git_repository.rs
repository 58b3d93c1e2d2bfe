//! `GitRepository` of `source.toolkit.fluxcd.io/v1`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::{GROUP, Status};
use super::{Interval, Kind, LocalRef};

pub struct GitRepository;

impl Kind for GitRepository {
    const GROUP: &str = GROUP;
    const VERSION: &str = "v1";
    const KIND: &str = "GitRepository";
    const PLURAL: &str = "gitrepositories";
    const SHORT_NAMES: &[&str] = &["gitrepo"];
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

impl Spec {
    /// In its usual spelling.
    pub fn verification_mode(&self) -> Option<VerifyMode> {
        let mode = self.verify.as_ref()?.mode;
        Some(mode.filter(|mode| *mode != VerifyMode::LowercaseHead).unwrap_or(VerifyMode::Head))
    }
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

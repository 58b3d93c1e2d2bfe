//! What a build needs from beyond its tree. Errors are messages for the user, free of secrets.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::Budget;
use crate::tree::Tree;

pub trait Outside {
    fn fetch(&self, remote: &Remote) -> Result<Snapshot, String>;

    /// The output of `helm template`.
    fn render(&self, chart: &Render) -> Result<Vec<u8>, String>;

    fn decryptor(&self) -> Option<&dyn Decryptor>;
}

pub trait Decryptor {
    /// Decrypts an object that SOPS encrypted, and the SOPS files among a Secret's data.
    fn object(&self, object: &mut Value, budget: &Budget) -> Result<(), String>;

    /// The plain form of a file, if SOPS encrypted it. The name tells the format.
    fn file(&self, name: &str, content: &[u8], budget: &Budget) -> Result<Option<Vec<u8>>, String>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Remote {
    /// An empty reference means the default branch.
    Repository { url: String, reference: String, submodules: bool },
    /// Its tree holds the one file [`Snapshot::FILE`].
    File { url: String },
    /// Its tree is the chart's folder. An empty version means the newest.
    Chart { repository: String, name: String, version: String, prereleases: bool },
}

/// The address, without the credentials and the query that it may hold.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Repository { url, .. }
        | Self::File { url }
        | Self::Chart { repository: url, .. }) = self;
        f.write_str(&super::remote::without_secrets(url))
    }
}

/// A remote as it was at one time.
#[derive(Clone)]
pub struct Snapshot {
    /// A commit or a digest, which changes whenever the tree does.
    pub revision: String,
    pub tree: Arc<dyn Tree>,
}

impl Snapshot {
    pub const FILE: &str = "file";
}

pub struct Render {
    /// The chart's files, by clean relative path.
    pub files: Vec<(String, Bytes)>,
    /// Values files, of which the last wins.
    pub values: Vec<Bytes>,
    pub release_name: Option<String>,
    /// Each is one argument, such as `--namespace=apps`.
    pub flags: Vec<String>,
}

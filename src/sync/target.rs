use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Tracker;
use crate::cluster::{Client, Error, Resource};

/// The cluster that a sync applies to, and the identity that it uses there.
#[derive(Clone)]
pub struct Target {
    pub client: Client,
    /// Without it, each sync reads its objects.
    pub tracker: Option<Arc<Tracker>>,
}

/// Tells one cluster from another, though one may have several addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterId {
    pub server: String,
    /// The UID of the namespace `kube-system`, where it may be read.
    pub uid: Option<String>,
}

impl ClusterId {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let uid = match client.get_metadata(&Resource::NAMESPACE.at("", "kube-system")).await {
            Ok(namespace) => {
                namespace.and_then(|found| found["metadata"]["uid"].as_str().map(String::from))
            }
            Err(error) if error.is_forbidden() => None,
            Err(error) => return Err(error),
        };
        Ok(Self { server: client.server().into(), uid })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.server == other.server,
        }
    }
}

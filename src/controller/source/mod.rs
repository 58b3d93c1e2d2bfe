//! Sources: which revision each one is at, and its files.

use std::sync::Arc;

use super::Context;
use crate::api::kustomization::SourceKind;
use crate::manifest::NamespacedName;
use crate::tree::Tree;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceKey {
    pub kind: SourceKind,
    pub name: NamespacedName,
}

/// The files of one revision.
pub struct Snapshot {
    pub revision: String,
    pub origin_revision: Option<String>,
    pub digest: String,
    pub tree: Arc<dyn Tree>,
}

#[derive(Clone, Debug)]
pub enum Unavailable {
    /// Not known yet. A change follows.
    Pending,
    Failed(String),
}

pub struct Sources {
    context: Arc<Context>,
}

impl Sources {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context })
    }

    /// Runs the source controllers until dropped.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        std::future::pending().await
    }

    pub async fn snapshot(&self, _key: &SourceKey) -> Result<Arc<Snapshot>, Unavailable> {
        Err(Unavailable::Pending)
    }

    pub fn on_change(&self, _listener: impl Fn(&SourceKey) + Send + Sync + 'static) {}
}

//! Sources of any kind, whichever controller serves them.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::View;
use super::readiness::Readiness;
use crate::api::Commit;
use crate::api::git_repository::ArtifactStatus;
use crate::api::kustomization::SourceKind;
use crate::cluster::Filter;
use crate::source::{self, SourceRef};
use crate::sync::concurrently;

#[derive(Clone, Serialize)]
pub struct Source {
    pub kind: SourceKind,
    #[serde(flatten)]
    pub readiness: Readiness,
    pub revision: Option<String>,
    pub commit: Option<Commit>,
}

pub type Sources = HashMap<SourceRef, Source>;

impl Source {
    pub fn of(kind: SourceKind, object: &Value) -> Self {
        let artifact = ArtifactStatus::deserialize(&object["status"]["artifact"]).ok();
        Self {
            kind,
            readiness: Readiness::of(object),
            commit: artifact.as_ref().and_then(|it| Commit::in_metadata(it.metadata.as_ref())),
            revision: artifact.map(|artifact| artifact.revision),
        }
    }

    pub fn reference(&self) -> SourceRef {
        SourceRef { kind: self.kind, name: self.readiness.key() }
    }
}

impl View<'_> {
    /// All of each kind in each namespace, or with `""` in all.
    pub(super) async fn sources(&self, places: HashSet<(SourceKind, String)>) -> Sources {
        let list = |(kind, namespace): (SourceKind, String)| async move {
            let found = self
                .client
                .list_to_show(&source::resource(kind), &Filter::default().within(&namespace))
                .await;
            let found = self.or_warn("Sources", &namespace, found);
            found.iter().map(|object| Source::of(kind, object)).collect::<Vec<_>>()
        };
        let all = concurrently(places.into_iter().map(list).collect::<Vec<_>>()).await;
        all.into_iter().flatten().map(|source| (source.reference(), source)).collect()
    }

    pub(super) async fn source(&self, source: &SourceRef) -> Option<Source> {
        let found = self.client.get(&source.address()).await;
        self.or_warn("Sources", &source.name.namespace, found)
            .map(|object| Source::of(source.kind, &object))
    }
}

//! Sources of any kind, whichever controller serves them.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::View;
use super::readiness::Readiness;
use crate::api::{self, ArtifactStatus, Commit, SourceKind};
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
        let mut readiness = Readiness::of(object);
        if let Some(source) = api::Source::decode(object).ok().filter(api::Source::is_static) {
            let (ready, reason, message) = match source::check(&source) {
                Ok(_) => (true, "Succeeded", "it is only an address and a login".into()),
                Err(fault) => (false, fault.cause.reason(kind), fault.message),
            };
            readiness.judge(ready, reason, message);
        }
        Self {
            kind,
            readiness,
            commit: artifact.as_ref().and_then(|it| Commit::in_metadata(it.metadata.as_ref())),
            revision: artifact.map(|artifact| artifact.revision),
        }
    }

    pub fn reference(&self) -> SourceRef {
        SourceRef { kind: self.kind, name: self.readiness.key() }
    }
}

impl View<'_> {
    /// All that `home` has, and all of each kind in each namespace that is `named`. `""` is for all.
    pub(super) async fn sources(
        &self,
        home: &str,
        named: &HashSet<(SourceKind, String)>,
    ) -> Sources {
        let mut places = named.clone();
        places.extend(SourceKind::ALL.map(|kind| (kind, home.to_owned())));
        let list = |(kind, namespace): (SourceKind, String)| async move {
            let found =
                self.client.list_to_show(&kind.into(), &Filter::default().within(&namespace)).await;
            // Whoever may list the sources of Kustomizations need not be told of the rest.
            let is_optional = !named.contains(&(kind, namespace.clone()));
            let found = found.or_else(|it| {
                if is_optional && it.is_forbidden() { Ok(Vec::new()) } else { Err(it) }
            });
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

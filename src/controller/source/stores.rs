//! The watched objects of every kind of source.

use std::sync::Arc;

use crate::api::{ArtifactGenerator, Object, Source, SourceKind};
use crate::cluster::store::{Objects, Store};
use crate::cluster::{Cache, Client, Filter};
use crate::source::SourceRef;

pub struct Stores {
    /// In the order of [`SourceKind::ALL`].
    sources: [Objects<Source>; SourceKind::ALL.len()],
    pub generators: Store<ArtifactGenerator>,
}

impl Stores {
    pub fn start(client: &Client) -> Self {
        Self {
            sources: SourceKind::ALL
                .map(|kind| Objects::of(client, &kind.into(), Filter::default())),
            generators: Store::start(client, Filter::default()),
        }
    }

    pub fn of(&self, kind: SourceKind) -> &Objects<Source> {
        &self.sources[SourceKind::ALL.iter().take_while(|it| **it != kind).count()]
    }

    pub fn get(&self, key: &SourceRef) -> Option<Arc<Source>> {
        self.of(key.kind).get(&key.name)
    }

    pub fn all(&self) -> Vec<Arc<Source>> {
        self.sources.iter().flat_map(|store| store.all()).collect()
    }

    pub fn generator_of(&self, source: &Source) -> Option<Arc<Object<ArtifactGenerator>>> {
        self.generators.get(&source.generator()?)
    }

    /// Waits until each kind is known. One whose CRD is yet to come holds up no other.
    pub async fn listed(&self) {
        async fn known<T: Send + Sync + 'static>(cache: &Cache<T>) {
            if cache.health().await.is_err_and(|error| error.is_transient()) {
                tokio::time::timeout(super::UNWATCHED_INTERVAL, cache.synced()).await.ok();
            }
        }
        self.of(SourceKind::GitRepository).synced().await;
        for store in &self.sources {
            known(store).await;
        }
        known(&self.generators).await;
    }
}

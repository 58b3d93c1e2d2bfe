//! One fetch of a source, for whoever has no controller's cache of it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

use super::cache::Attempt;
use super::inputs::{Found, Listed};
use super::spec::invalid;
use super::{
    Announced, ArtifactStorage, Fault, Fetcher, Inputs, Objects, Referred, Shared, SourceCache,
    SourceRef, StoredArtifact, Unavailable, Wanted, blocking, check, fetcher, pull_secrets,
};
use crate::api::{ArtifactGenerator, Object, Source, SourceKind};
use crate::cluster::secret::{Data, secret_data};
use crate::cluster::{Address, CustomResource, Resource};
use crate::manifest::NamespacedName;
use crate::net::Deadline;

/// Of sources that are made from each other.
const DEEPEST: usize = 10;

type Outcome = Result<Arc<StoredArtifact>, Fault>;

/// Which revision to fetch.
#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    /// The one in the source's status, since a newer one could hold objects that a controller
    /// would then prune. Where the status has none for this spec, it is the newest.
    Announced,
    Newest,
}

#[derive(Clone, Copy)]
pub struct Once<'a> {
    objects: &'a dyn Objects,
    folder: &'a Path,
    revision: Revision,
    depth: usize,
    known: Option<&'a Known>,
    stand_in: Option<&'a (SourceRef, Arc<StoredArtifact>)>,
}

/// What earlier fetches gave for the sources that theirs were made from, such as an index.
#[derive(Default)]
pub struct Known(Mutex<HashMap<SourceRef, Result<Arc<StoredArtifact>, String>>>);

impl<'a> Once<'a> {
    pub fn new(objects: &'a dyn Objects, folder: &'a Path, revision: Revision) -> Self {
        Self { objects, folder, revision, depth: 0, known: None, stand_in: None }
    }

    /// `stand_in` is taken for the artifact of a source that the fetched one is made from.
    pub fn with(
        self,
        known: &'a Known,
        stand_in: Option<&'a (SourceRef, Arc<StoredArtifact>)>,
    ) -> Self {
        Self { known: Some(known), stand_in, ..self }
    }

    pub async fn fetch(&self, key: &SourceRef) -> Outcome {
        let fetched = async {
            let source = self.source(key).await.map_err(invalid)?;
            self.of(source.ok_or_else(|| invalid("it does not exist"))?).await
        };
        fetched.await.map_err(|fault| fault.within(key))
    }

    /// Any revision that its server still has.
    pub async fn earlier(&self, key: &SourceRef, revision: &str) -> Outcome {
        let source = self.source(key).await.map_err(invalid)?;
        let source = source.ok_or_else(|| invalid("it does not exist"))?;
        let fetcher = fetcher(&source, self, Wanted::earlier(&source, revision)?).await?;
        self.run(&source, check(&source)?.timeout, fetcher).await
    }

    /// What a source would fetch, which need not exist in the cluster.
    pub async fn fetch_manifest(&self, source: &Value) -> Result<Arc<StoredArtifact>, String> {
        let source = Source::decode(source).map_err(|error| error.to_string())?;
        self.of(Arc::new(source)).await.map_err(|fault| fault.message)
    }

    /// The newest revision. `None` for a source that is gone or suspended.
    pub async fn resolve(
        &self,
        key: &SourceRef,
        timeout: Duration,
    ) -> Result<Option<String>, Fault> {
        let source = self.source(key).await.map_err(invalid)?;
        let Some(source) = source.filter(|it| it.pause(Utc::now()).is_none()) else {
            return Ok(None);
        };
        let resolve = async {
            check(&source)?;
            let fetcher = fetcher(&source, self, Wanted::Name).await?;
            self.call(&source, timeout, move |attempt| fetcher.resolve(attempt)).await
        };
        resolve
            .await
            .or_else(|fault| served(&source).map(|it| it.0.revision).ok_or(fault))
            .map(Some)
    }

    /// Where another controller serves the artifact, that is the second way to it.
    async fn of(&self, source: Arc<Source>) -> Outcome {
        let is_current = source.observed_generation() == Some(source.meta.generation);
        let is_pinned = source.pause(Utc::now()).is_some()
            || (is_current && self.revision == Revision::Announced);
        let wanted = source
            .status
            .artifact
            .clone()
            .filter(|_| is_pinned)
            .map_or(Wanted::Newest, Wanted::Stored);
        let direct = async {
            self.run(&source, check(&source)?.timeout, fetcher(&source, self, wanted).await?).await
        };
        match (direct.await, served(&source)) {
            (Err(first), Some(announced)) => {
                let second = self.run(&source, Announced::TIMEOUT, Box::new(announced)).await;
                second.map_err(|it| {
                    first
                        .cause
                        .because(format!("{}; and its artifact: {}", first.message, it.message))
                })
            }
            (direct, _) => direct,
        }
    }

    async fn run(
        &self,
        source: &Arc<Source>,
        timeout: Duration,
        fetcher: Box<dyn Fetcher>,
    ) -> Outcome {
        Ok(self.call(source, timeout, move |attempt| fetcher.fetch(attempt)).await?.stored)
    }

    async fn call<T: Send + 'static>(
        &self,
        source: &Arc<Source>,
        timeout: Duration,
        call: impl FnOnce(&mut Attempt) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (source, deadline) = (source.clone(), Deadline::after(timeout));
        let mut cache = SourceCache::new(&source, Shared::new(self.folder.into()));
        blocking(move || cache.attempt(&source, Instant::now(), &deadline, call)).await
    }

    fn read<T: CustomResource>(&self, address: Address) -> Found<'_, T> {
        async move {
            Ok(self
                .objects
                .find(&address)
                .await?
                .map(|it| T::decode(&it))
                .transpose()?
                .map(Arc::new))
        }
        .boxed()
    }

    fn list<T: CustomResource>(&self, resource: Resource, namespace: &'a str) -> Listed<'_, T> {
        async move {
            let all = self.objects.all(&resource, namespace).await?;
            all.iter().map(|it| Ok(Arc::new(T::decode(it)?))).collect()
        }
        .boxed()
    }
}

/// Git can give any commit again, so a failure there is one to tell.
fn served(source: &Source) -> Option<Announced> {
    let artifact =
        source.status.artifact.clone().filter(|it| !ArtifactStorage::is_unserved(&it.url));
    artifact.filter(|_| source.kind != SourceKind::GitRepository).map(Announced)
}

impl Inputs for Once<'_> {
    fn data<'a>(&'a self, sort: Referred, place: &'a NamespacedName) -> Found<'a, Data> {
        let (resource, decode): (_, fn(&Value) -> Data) = match sort {
            Referred::Secret => (Resource::SECRET, secret_data),
            Referred::ServiceAccount => (Resource::SERVICE_ACCOUNT, pull_secrets),
        };
        async move {
            Ok(self.objects.find(&resource.named(place)).await?.map(|it| Arc::new(decode(&it))))
        }
        .boxed()
    }

    fn source<'a>(&'a self, key: &'a SourceRef) -> Found<'a, Source> {
        self.read(key.address())
    }

    fn generator<'a>(&'a self, key: &'a NamespacedName) -> Found<'a, Object<ArtifactGenerator>> {
        self.read(Resource::of::<ArtifactGenerator>().named(key))
    }

    fn generators<'a>(&'a self, namespace: &'a str) -> Listed<'a, Object<ArtifactGenerator>> {
        self.list(Resource::of::<ArtifactGenerator>(), namespace)
    }

    fn helm_repositories<'a>(&'a self, namespace: &'a str) -> Listed<'a, Source> {
        self.list(SourceKind::HelmRepository.into(), namespace)
    }

    fn artifact<'a>(
        &'a self,
        key: &'a SourceRef,
    ) -> BoxFuture<'a, Result<Arc<StoredArtifact>, Unavailable>> {
        async move {
            if self.depth == DEEPEST {
                return Err(Unavailable::Failed(format!(
                    "it has a cycle, or is over {DEEPEST} deep"
                )));
            }
            if let Some((_, artifact)) = self.stand_in.filter(|(of, _)| of == key) {
                return Ok(artifact.clone());
            }
            let earlier = self.known.and_then(|known| known.0.lock().get(key).cloned());
            let fetched = match earlier {
                Some(earlier) => earlier,
                None => Self { depth: self.depth + 1, ..*self }
                    .fetch(key)
                    .await
                    .map_err(|it| it.message),
            };
            self.known.inspect(|known| drop(known.0.lock().insert(key.clone(), fetched.clone())));
            fetched.map_err(Unavailable::Failed)
        }
        .boxed()
    }

    fn allows_other_namespaces(&self) -> bool {
        true
    }
}

//! What a source reads of the cluster, from the controller's caches. A change wakes the reader.

use std::collections::HashSet;
use std::future::ready;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Sources;
use super::answers::Answer;
use crate::api::{ArtifactGenerator, Object, Source, SourceKind};

use crate::cluster::secret::Data;
use crate::controller::runtime::Priority;
use crate::manifest::{NamespacedName, ObjectId};
use crate::source::{Found, Inputs, Listed, Referred, SourceRef, Unavailable};

pub struct Cached<'a> {
    pub sources: &'a Sources,
    /// A generator is none, and listens for itself.
    pub reader: Option<&'a SourceRef>,
}

impl Inputs for Cached<'_> {
    fn data<'a>(&'a self, sort: Referred, place: &'a NamespacedName) -> Found<'a, Data> {
        let references = match sort {
            Referred::Secret => &self.sources.context.secrets,
            Referred::ServiceAccount => &self.sources.accounts,
        };
        let (queue, key) = (self.sources.queue.clone(), self.reader.cloned());
        let id =
            key.as_ref().map_or_else(|| ObjectId::new("", "", "", ""), |key| key.address().id());
        let wake = Box::new(move || key.iter().for_each(|key| queue.wake(key, Priority::Urgent)));
        async move { references.read(place, &id, wake, None).await }.boxed()
    }

    fn source<'a>(&'a self, key: &'a SourceRef) -> Found<'a, Source> {
        ready(Ok(self.sources.get(key))).boxed()
    }

    fn generator<'a>(&'a self, key: &'a NamespacedName) -> Found<'a, Object<ArtifactGenerator>> {
        ready(Ok(self.sources.stores.generators.get(key))).boxed()
    }

    fn generators<'a>(&'a self, namespace: &'a str) -> Listed<'a, Object<ArtifactGenerator>> {
        ready(Ok(self.sources.stores.generators.within(namespace))).boxed()
    }

    fn helm_repositories<'a>(&'a self, namespace: &'a str) -> Listed<'a, Source> {
        ready(Ok(self.sources.stores.of(SourceKind::HelmRepository).within(namespace))).boxed()
    }

    fn artifact<'a>(&'a self, key: &'a SourceRef) -> BoxFuture<'a, Answer> {
        let answer = match self.cycle(key) {
            Some(way) => Err(Unavailable::Failed(format!("it has a cycle: {way}"))),
            None => self.sources.answers.ask(key, self.reader),
        };
        ready(answer).boxed()
    }

    fn allows_other_namespaces(&self) -> bool {
        !self.sources.context.options.no_cross_namespace_refs
    }
}

impl Cached<'_> {
    /// Sources that are made from each other would wait, or grow, for ever.
    fn cycle(&self, first: &SourceRef) -> Option<String> {
        let reader = self.reader?;
        let (mut pending, mut seen) =
            (vec![(first.clone(), reader.name.name.to_string())], HashSet::new());
        while let Some((key, way)) = pending.pop() {
            let way = format!("{way} -> {}", key.name.name);
            if key == *reader {
                return Some(way);
            }
            if let Some(source) = self.sources.get(&key).filter(|_| seen.insert(key)) {
                pending.extend(
                    self.sources.upstream(&source).into_iter().map(|next| (next, way.clone())),
                );
            }
        }
        None
    }
}

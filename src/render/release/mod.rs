//! A HelmRelease's build: the manifest that Helm's record has, or else a render of its chart.
//!
//! A render may be random, so a revision is rendered once, and read from its record ever after.

mod inputs;
mod renders;

use std::sync::Arc;

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
pub use inputs::Inputs;
pub use renders::Renders;

use super::{BuildCache, Context, Error, Renderer, Rendering};
use crate::api::helm_release::{Spec, Status};
use crate::api::{HelmRelease, Object};
use crate::changeset::{Build, Owner};
use crate::helm::manifest;
use crate::helm::record::Record;
use crate::helm::release::shortened_name;
use crate::helm::step::{Delays, Facts};
use crate::helm::storage::Storage;
use crate::manifest::{Digest, NamespacedName, ObjectId, Redactor};
use crate::source::{Artifact, SourceRef};

#[derive(Clone)]
pub struct Release {
    pub object: Arc<Object<HelmRelease>>,
    pub spec: Arc<Spec>,
    pub owner: Owner,
}

impl Renderer for Release {
    fn variables(&self) -> Vec<ObjectId> {
        let all = self.spec.values_from.iter();
        all.map(|it| {
            ObjectId::new("", &format!("{:?}", it.kind), &self.owner.key.namespace, &it.name)
        })
        .collect()
    }

    /// What it is to have in the end, whatever it has now.
    fn render<'a>(
        &'a self,
        artifact: &'a Artifact,
        context: Context<'a>,
    ) -> BoxFuture<'a, Result<Rendering, Error>> {
        async move {
            let inputs = self.inputs(artifact, context.reader).await?;
            let make = async {
                let client = context.target.client().await?;
                let unread = |error| Error::Unread("the records of its release".into(), error);
                let storage = Storage::list(&client, &self.storage()).await.map_err(unread)?;
                let facts = self.facts(&inputs, &storage);
                let record = match facts.installed().filter(|it| facts.is_wanted(it)) {
                    Some(latest) => Ok(storage.read(latest).await.map_err(unread)?),
                    None => {
                        let renders = Renders::new(
                            self,
                            &inputs,
                            facts.next_action(),
                            Some(&storage),
                            context.cache,
                        );
                        renders.record().await?.map(|(record, _)| record)
                    }
                };
                let build = async { self.build(record?, &inputs.secrets, context.cache).await };
                Ok((build.await, inputs.secrets.clone()))
            };
            context.cache.keyed(self.key(&inputs), false, make).await
        }
        .boxed()
    }
}

impl Release {
    pub fn new(object: &Arc<Object<HelmRelease>>) -> Result<Self, String> {
        let (spec, owner) =
            (Arc::new(object.spec.clone()?), Owner::helm_release(object.meta.key()));
        Ok(Self { object: object.clone(), spec, owner })
    }

    /// That of its chart.
    pub fn source(&self) -> Result<SourceRef, String> {
        let (kind, name) =
            self.spec.source(&self.owner.key).ok_or("set either spec.chart or spec.chartRef")?;
        Ok(SourceRef { kind, name })
    }

    /// The release's name, in the target namespace.
    pub fn name(&self) -> NamespacedName {
        let (Spec { release_name, target_namespace, .. }, own) = (&*self.spec, &self.owner.key);
        let prefixed = target_namespace.as_ref().map(|target| format!("{target}-{}", own.name));
        let name = release_name.clone().or(prefixed).unwrap_or_else(|| own.name.to_string());
        NamespacedName::new(
            target_namespace.as_deref().unwrap_or(&own.namespace),
            &shortened_name(&name),
        )
    }

    /// The same, in the namespace of its records.
    pub fn storage(&self) -> NamespacedName {
        let namespace = self.spec.storage_namespace.as_deref().unwrap_or(&self.owner.key.namespace);
        NamespacedName::new(namespace, &self.name().name)
    }

    /// Where its records were at its last run.
    pub fn last_storage(&self) -> Option<NamespacedName> {
        let Status { storage_namespace, history, .. } = &self.object.status;
        Some(NamespacedName::new(storage_namespace.as_ref()?, &history.as_ref()?.first()?.name))
    }

    /// With nothing asked for, and nothing to wait for.
    pub fn facts<'a>(&'a self, inputs: &'a Inputs, storage: &'a Storage) -> Facts<'a> {
        Facts {
            spec: &self.spec,
            status: &self.object.status,
            generation: self.object.meta.generation,
            delays: Delays::default(),
            wanted: &inputs.wanted,
            revisions: &storage.revisions,
            is_forced: false,
            is_reset: false,
            is_gate_closed: false,
            pinned: None,
            failed_at: None,
            now: Utc::now(),
        }
    }

    /// The objects of one of its records.
    pub async fn build(
        &self,
        record: Record,
        secrets: &Redactor,
        cache: &BuildCache,
    ) -> Result<Arc<Build>, String> {
        let (name, namespace, known) =
            (self.name().name, self.owner.key.namespace.clone(), secrets.clone());
        let build = cache.within_limit(move |_, budget| {
            let build = manifest::build(&record, &name, known.clone(), budget)?;
            build.kept_in(budget, &namespace).map_err(|error| error.to_string())
        });
        build.await.map(Arc::new).map_err(|why| secrets.redact(&why))
    }

    /// Has its peers take `build` for what it wants, for as long as the rendering is held.
    pub async fn announce(
        &self,
        inputs: &Inputs,
        build: Result<Arc<Build>, String>,
        cache: &BuildCache,
    ) -> Option<Rendering> {
        cache
            .keyed(self.key(inputs), true, async { Ok((build, inputs.secrets.clone())) })
            .await
            .ok()
    }

    fn key(&self, inputs: &Inputs) -> Digest {
        let Spec { kube_config, service_account_name, .. } = &*self.spec;
        let place =
            format!("{} {} {kube_config:?} {service_account_name:?}", self.owner, self.storage());
        Digest::of_parts([&place, &inputs.wanted.inputs])
    }
}

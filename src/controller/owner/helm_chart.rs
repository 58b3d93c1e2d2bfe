//! The source that is a release's chart: making the HelmChart of `spec.chart`, and waiting until
//! the source has what its spec asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::{Value, json};

use super::Controller;
use crate::api::source::IN_STORAGE;
use crate::api::{ConditionStatus, Conditions, FINALIZER, HelmRelease, Object, Source, SourceKind};
use crate::changeset::{Live, OwnerKind, Permit};
use crate::cluster::{Error, Mode};
use crate::delivery::reason::SOURCE_NOT_READY;
use crate::delivery::{Age, Delivery, InventoryStore, OwnerObject, Problem, StatusMut};
use crate::manifest::merge_patch;
use crate::source::SourceRef;

/// A change of the source wakes the release sooner.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
/// A chart that comes this soon spares its release a status and an event that say it waits.
/// The wait holds a worker.
const QUICK_FETCH: Duration = Duration::from_millis(300);

impl Controller {
    /// An old chart must not be released with the values that are meant for a new one.
    pub(super) async fn prepare_chart(
        &self,
        delivery: &Delivery,
        store: &InventoryStore<'_>,
    ) -> Result<(), Problem> {
        let (Some(object), key) = (&delivery.object, &delivery.source) else { return Ok(()) };
        self.waiting_on_chart.add(key, &delivery.owner);
        let manifest = object.helm_chart();
        if let Some(release) = delivery.release.as_ref().map(|it| &it.release.object) {
            self.name_chart(release, manifest.as_ref().map(|_| key), store).await?;
        }
        let source = match &manifest {
            Some(manifest) => self
                .apply_chart(key, manifest)
                .await
                .map_err(|error| Problem::from(error).about(key))?,
            // One that cannot be found is reported with its artifact.
            None if let Some(source) = self.sources.get(key) => source,
            None => return Ok(()),
        };
        // The release may have been edited during the wait for its chart. That starts another run.
        let generation = |it: OwnerObject| it.meta().generation;
        if self.caches.owner(&delivery.owner).map(generation) != Some(object.meta().generation) {
            return Err(Problem::quiet(LOOK_AGAIN, String::new()));
        }
        let (conditions, generation) = (&source.status.conditions, source.meta.generation);
        let ready =
            conditions.get(Conditions::READY).filter(|it| it.observed_generation == generation);
        let stored = source.status.artifact.as_ref().map(|it| &it.revision);
        let is_current = [Conditions::READY, IN_STORAGE]
            .iter()
            .any(|kind| conditions.is_true_at(kind, generation))
            || (stored.is_some()
                && (source.pause(Utc::now()).is_some()
                    || key.kind == SourceKind::ExternalArtifact));
        let not_ready = |why: &str| Problem {
            reason: SOURCE_NOT_READY,
            ..Problem::failed(format!("{key} is not ready: {why}"))
        };
        match ready.filter(|it| it.status == ConditionStatus::False) {
            // Its status is written a moment before its artifact is handed out.
            _ if is_current => match self.sources.artifact(key) {
                Ok(artifact) if Some(&artifact.revision) != stored => {
                    Err(Problem::quiet(LOOK_AGAIN, String::new()))
                }
                _ => Ok(()),
            },
            Some(failed) => Err(not_ready(&failed.message)),
            None if source.pause(Utc::now()).is_some() => Err(not_ready("it is paused")),
            None => Err(Problem::progressing(format!("waiting for {key} to be fetched"))),
        }
    }

    /// Notes the HelmChart before it is made, and deletes one that the spec no longer asks for.
    async fn name_chart(
        &self,
        object: &Object<HelmRelease>,
        key: Option<&SourceRef>,
        store: &InventoryStore<'_>,
    ) -> Result<(), Error> {
        let name = key.map(|key| key.name.to_string());
        if object.status.helm_chart == name {
            return Ok(());
        }
        self.delete_chart(object).await?;
        let note = |status: &mut StatusMut| {
            if let StatusMut::HelmRelease(status) = status {
                status.helm_chart = name;
            }
        };
        store.write_status(note).await
    }

    async fn apply_chart(&self, key: &SourceRef, manifest: &Value) -> Result<Arc<Source>, Error> {
        let (wanted, store) = (Source::decode(manifest)?, self.sources.store(key.kind));
        let is_as_wanted = |live: &Arc<Source>| {
            let [ours, theirs] = [&wanted.meta, &live.meta].map(|it| [&it.labels, &it.annotations]);
            let has_metadata = ours.iter().zip(theirs).all(|(ours, theirs)| {
                ours.iter().all(|(key, value)| theirs.get(key) == Some(value))
            });
            live.is_chart_like(&wanted) && has_metadata
        };
        let live = store.get(&key.name);
        if let Some(live) = live.clone().filter(is_as_wanted) {
            return Ok(live);
        }
        let (mut manifest, is_polled) = (manifest.clone(), self.sources.polls(&wanted));
        if is_polled && !live.is_some_and(|it| it.meta.is_terminating()) {
            // Its first poll would else add that, with a write of its own.
            manifest["metadata"]["finalizers"] = json!([FINALIZER]);
        }
        let manager = OwnerKind::HelmRelease.manager();
        let mut answer =
            self.context.client.apply(&key.address(), &manifest, manager, Mode::Write).await?;
        // An apply leaves the fields that the spec has dropped, where another manager holds them.
        if !Source::decode(&answer)?.is_chart_like(&wanted) {
            let mut spec = manifest["spec"].clone();
            spec["suspend"] = answer["spec"]["suspend"].clone();
            let patch = json!({"spec": merge_patch(&answer["spec"], spec)});
            answer = self.context.client.patch(&key.address(), &patch).await?;
        }
        let applied = store.take_in(&answer)?;
        if is_polled {
            let age = Age { spec: Instant::now(), revision: None };
            tokio::time::timeout(QUICK_FETCH, self.sources.await_answer(key, age)).await.ok();
        }
        Ok(store.get(&key.name).filter(is_as_wanted).unwrap_or(applied))
    }

    /// The one that its status names. That may be forged, so it must have the name that we give.
    pub(super) async fn delete_chart(&self, object: &Object<HelmRelease>) -> Result<(), Error> {
        let own_name = format!("{}-{}", object.meta.namespace, object.meta.name);
        let named = object.status.helm_chart.as_ref().and_then(|it| it.split_once('/'));
        let may_be_ours = |(namespace, name): &(&str, &str)| {
            *name == own_name
                && (!self.options.no_cross_namespace_refs || *namespace == object.meta.namespace)
        };
        let Some((namespace, name)) = named.filter(may_be_ours) else { return Ok(()) };
        let (key, client) =
            (SourceRef::new(SourceKind::HelmChart, namespace, name), &self.context.client);
        let is_used = object.spec.as_ref().is_ok_and(|spec| {
            spec.chart_ref.is_some()
                && spec.source(&object.meta.key()) == Some((key.kind, key.name.clone()))
        });
        let Some(chart) = client.get(&key.address()).await?.filter(|_| !is_used) else {
            return Ok(());
        };
        match Permit::unless_protected(&Live::parse(&chart), Utc::now()) {
            Ok(permit) => client.delete(&key.address(), &permit).await.map(drop),
            Err(_) => Ok(()),
        }
    }
}

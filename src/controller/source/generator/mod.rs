//! The ArtifactGenerator controller. It creates and deletes ExternalArtifacts, and sums up how
//! they are. Each of them makes its own artifact, as any source does.

mod newest;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;
pub use newest::lag_of;
use parking_lot::Mutex;
use serde_json::{Value, json};
use status::{REFUSED, Trouble, after_fault, after_generating, trouble_of};

use super::Sources;
use super::inputs::Cached;
use crate::api::ConditionStatus::{False, True};
use crate::api::artifact_generator::{GENERATOR_LABEL, MANAGER, Status};
use crate::api::{
    ArtifactGenerator, Conditions, ExternalArtifact, Kind, Object, Source, SourceKind,
};
use crate::changeset::{Live, Permit, body};
use crate::cluster::events::{Event, Severity};
use crate::cluster::store::{Objects, was_edited};
use crate::cluster::{CustomResource, Error, Mode};
use crate::controller::metrics::Subject;
use crate::controller::runtime::{self, Next, Priority, Queue, Reconciler};
use crate::delivery::Age;
use crate::manifest::{Digest, NamespacedName};
use crate::source::generator::{self, Generation, Plan, Planned};
use crate::source::{Cause, SourceRef};

const WORKERS: usize = 4;
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", MANAGER);

pub type Generator = Object<ArtifactGenerator>;

pub struct Generators {
    sources: Arc<Sources>,
    queue: Arc<Queue<NamespacedName>>,
    /// What each was last asked to make, and since when.
    orders: Mutex<HashMap<NamespacedName, Order>>,
}

type Order = ((Digest, Option<String>), Instant);

impl Generators {
    pub fn new(sources: &Arc<Sources>) -> Arc<Self> {
        let this = Arc::new(Self {
            sources: sources.clone(),
            queue: Arc::default(),
            orders: Mutex::default(),
        });
        let weak = Arc::downgrade(&this);
        sources.stores.generators.on_change(move |key, old, new| {
            let Some(this) = weak.upgrade().filter(|_| was_edited(old, new)) else { return };
            this.queue.wake(key, Priority::Urgent);
            this.artifacts_of(key).iter().for_each(|it| this.sources.interrupt(&SourceRef::of(it)));
        });
        let queue = this.queue.clone();
        this.artifacts().on_change(move |_, old, new| {
            old.into_iter()
                .chain(new)
                .filter_map(Source::generator)
                .for_each(|key| queue.wake(&key, Priority::Routine));
        });
        let weak = Arc::downgrade(&this);
        sources.on_change(move |changed| {
            let Some(this) = weak.upgrade() else { return };
            let all = this.sources.stores.generators.all();
            let readers = all.iter().filter(|it| generator::sources(it).contains(changed));
            readers.for_each(|it| this.queue.wake(&it.meta.key(), Priority::Urgent));
        });
        this
    }

    pub async fn run(self: Arc<Self>) {
        let (queue, metrics) = (self.queue.clone(), self.sources.context.metrics.clone());
        runtime::run(self, queue, WORKERS, metrics).await;
    }

    pub fn wake_all(&self) {
        for generator in self.sources.stores.generators.all() {
            self.queue.wake(&generator.meta.key(), Priority::Urgent);
        }
    }

    fn artifacts(&self) -> &Objects<Source> {
        self.sources.stores.of(SourceKind::ExternalArtifact)
    }

    fn artifacts_of(&self, generator: &NamespacedName) -> Vec<Arc<Source>> {
        let mut all = self.artifacts().within(&generator.namespace);
        all.retain(|artifact| artifact.generator().as_ref() == Some(generator));
        all
    }

    /// Makes the ExternalArtifacts equal to the plan, and waits for their polls.
    async fn generate(
        &self,
        generator: &Generator,
        generation: &Generation,
        plan: &Plan,
    ) -> Result<Vec<Trouble>, Error> {
        let (key, mut troubles) = (generator.meta.key(), Vec::new());
        let order = (generation.digest, generator.requested_at());
        let earlier = self
            .orders
            .lock()
            .get(&key)
            .filter(|(earlier, _)| *earlier == order)
            .map(|(_, since)| *since);
        let since = earlier.unwrap_or_else(Instant::now);
        self.orders.lock().insert(key.clone(), (order, since));
        let mut provided = Vec::new();
        for planned in plan.values() {
            match self.provide(generator, planned).await {
                Ok(artifact) => provided.push(artifact),
                Err(error) if error.is_transient() || error.is_conflict() => return Err(error),
                Err(error) => troubles.push((REFUSED, format!("{}: {error}", planned.output.name))),
            }
        }
        self.delete_all_but(&key, plan).await?;
        let age = Age { spec: since, revision: Some(since) };
        futures::future::join_all(provided.iter().map(|it| self.sources.await_answer(it, age)))
            .await;
        troubles.extend(
            provided.iter().filter_map(|it| trouble_of(it, self.sources.get(it).as_deref())),
        );
        Ok(troubles)
    }

    async fn provide(&self, generator: &Generator, planned: &Planned) -> Result<SourceRef, Error> {
        let key = SourceRef::new(
            SourceKind::ExternalArtifact,
            &generator.meta.namespace,
            &planned.output.name,
        );
        let (mut manifest, live) = (manifest(generator, planned), self.sources.get(&key));
        let has_seen_its_spec = generator
            .status
            .conditions
            .get(Conditions::READY)
            .is_some_and(|it| it.observed_generation == generator.meta.generation);
        match live.as_deref() {
            None => body::require(&mut manifest, None),
            Some(other) if other.generator() != Some(generator.meta.key()) => {
                return Err(Error::Invalid(format!(
                    "{key} exists and is not this generator's: delete it, or rename the artifact"
                )));
            }
            Some(live) if has_seen_its_spec && has_metadata(live, &manifest) => return Ok(key),
            Some(live) => body::set(&mut manifest, &["metadata", "uid"], json!(live.meta.uid)),
        }
        let applied = self
            .sources
            .context
            .client
            .apply(&key.address(), &manifest, MANAGER, Mode::Write)
            .await?;
        self.artifacts().take_in(&applied).map(|_| key)
    }

    /// What was applied from them stays. One that is kept or paused stays itself, with its artifact.
    async fn delete_all_but(&self, generator: &NamespacedName, plan: &Plan) -> Result<(), Error> {
        for artifact in self
            .artifacts_of(generator)
            .iter()
            .filter(|it| !plan.contains_key(it.meta.name.as_str()))
        {
            let permit = Permit::unless_protected(&Live::from(&artifact.meta), Utc::now());
            if let (Ok(permit), false) = (permit, artifact.meta.is_terminating()) {
                self.sources.context.client.delete(&artifact.address(), &permit).await?;
            }
        }
        Ok(())
    }

    async fn report(&self, generator: &Arc<Generator>, mut status: Status) -> Result<(), Error> {
        status.last_handled_reconcile_at =
            generator.requested_at().or(status.last_handled_reconcile_at);
        let written = self.sources.stores.generators.write_status(generator, &status).await?;
        let verdict = |status: &Status| {
            status.conditions.get(Conditions::READY).map(|it| (it.status, it.message.clone()))
        };
        let (severity, reason, message) = match verdict(&status) {
            same if same == verdict(&generator.status) => {
                if let Some((False, message)) = same {
                    self.sources.context.events.repeat(
                        &written,
                        &Event::warning(REFUSED, message),
                        &Default::default(),
                        false,
                    );
                }
                return Ok(());
            }
            Some((True, message)) => (Severity::Normal, Conditions::READY, message),
            Some((False, message)) => (Severity::Warning, REFUSED, message),
            _ => return Ok(()),
        };
        self.sources
            .context
            .events
            .publish(&written, Event { severity, reason, message, revision: None })
            .await;
        Ok(())
    }
}

impl Reconciler for Generators {
    type Key = NamespacedName;

    fn subject(key: &NamespacedName) -> Subject {
        Subject::of::<ArtifactGenerator>(key)
    }

    fn is_mine(&self, key: &NamespacedName) -> bool {
        self.sources.context.mine(&self.sources.stores.generators, key).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Result<Next, Error> {
        let store = &self.sources.stores.generators;
        let Some(generator) = store.get(&key).filter(|it| self.sources.generates(it)) else {
            self.orders.lock().remove(&key);
            return Ok(Next::default());
        };
        if generator.meta.is_terminating() {
            if generator.pause(Utc::now()).is_none() {
                self.artifacts().verify(Instant::now()).await?;
                self.delete_all_but(&key, &Plan::new()).await?;
            }
            return store.remove_finalizer(&generator).await.map(|()| Next::default());
        }
        let generator = store.add_finalizer(&generator).await?;
        if let Some(pause) = generator.pause(Utc::now()) {
            return self
                .report(&generator, generator.status.clone())
                .await
                .map(|()| Next::at(pause.until));
        }
        let generation =
            Generation::read(&generator, &Cached { sources: &self.sources, reader: None }).await;
        let status = match generation.and_then(|it| Ok((it.plan()?, it))) {
            Err(fault) if fault.cause == Cause::Postponed => return Ok(Next::default()),
            Err(fault) => after_fault(&generator, &fault),
            Ok((plan, generation)) => {
                let troubles = self.generate(&generator, &generation, &plan).await?;
                let mut artifacts = self.artifacts_of(&key);
                artifacts.retain(|it| plan.contains_key(it.meta.name.as_str()));
                after_generating(&generator, generation.digest, &artifacts, &troubles)
            }
        };
        self.report(&generator, status.clone()).await?;
        let is_refused =
            status.conditions.get(Conditions::READY).is_some_and(|it| it.reason == REFUSED);
        Ok(if is_refused { Next::retry(super::AFTER_FAULT) } else { Next::default() })
    }
}

/// With source-watcher's labels, so that a takeover changes none.
fn manifest(generator: &Generator, Planned { output, labels }: &Planned) -> Value {
    let mut common =
        generator.spec.as_ref().ok().and_then(|it| it.common_metadata.clone()).unwrap_or_default();
    common.labels.extend(labels.clone());
    common.labels.extend(
        [MANAGED_BY, (GENERATOR_LABEL, &generator.meta.uid)]
            .map(|(key, value)| (key.into(), value.into())),
    );
    let (name, namespace) = (&generator.meta.name, &generator.meta.namespace);
    json!({
        "apiVersion": ExternalArtifact::api_version(), "kind": ExternalArtifact::KIND,
        "metadata": {"name": output.name, "namespace": namespace, "labels": common.labels, "annotations": common.annotations},
        "spec": {"sourceRef": {
            "apiVersion": ArtifactGenerator::api_version(), "kind": ArtifactGenerator::KIND,
            "name": name, "namespace": namespace,
        }},
    })
}

fn has_metadata(live: &Source, manifest: &Value) -> bool {
    [("labels", &live.meta.labels), ("annotations", &live.meta.annotations)].iter().all(
        |(field, live)| {
            let mut wanted = manifest["metadata"][field].as_object().into_iter().flatten();
            wanted.all(|(key, value)| live.get(key).is_some_and(|it| value == it))
        },
    )
}

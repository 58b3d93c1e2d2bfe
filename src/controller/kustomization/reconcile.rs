//! One run of one Kustomization: its delivery, any migration, and the report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::migration::Migrations;
use super::{Controller, State, events, status};
use crate::api::{Kustomization, Object};
use crate::changeset::Hold;
use crate::cluster::events::Event;
use crate::cluster::{Backoff, Error};
use crate::controller::metrics::Subject;
use crate::controller::runtime::{Next, Reconciler, SOON};
use crate::delivery::{self, Delivery, InventoryStore, Mode, Outcome, OwnerObject, Problem, Retry};
use crate::manifest::NamespacedName;

/// An API server that has just started refuses everyone until it has loaded its roles.
const AFTER_OUTAGE: Duration = Duration::from_secs(45);

type Current = Arc<Object<Kustomization>>;

impl Reconciler for Controller {
    type Key = NamespacedName;

    fn subject(key: &NamespacedName) -> Subject {
        Subject::of::<Kustomization>(key)
    }

    fn is_mine(&self, key: &NamespacedName) -> bool {
        self.context.mine(&self.caches.kustomizations, key).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Result<Next, Error> {
        if !self.standby.get().is_some_and(|standby| standby.may_work()) {
            return Ok(Next::default());
        }
        let state = self.states.lock().remove(&key);
        let Some(object) = self.context.mine(&self.caches.kustomizations, &key) else {
            return Ok(Next::default());
        };
        let settling = object.settling_its_pause();
        if settling.is_some() {
            self.states.lock().extend(state.map(|state| (key, state)));
            // That edit starts the next run.
            return self
                .caches
                .kustomizations
                .amend(object, settling)
                .await
                .map(|_| Next::default());
        }
        let mut state = state.filter(|state| state.uid == object.meta.uid).unwrap_or_default();
        state.uid.clone_from(&object.meta.uid);
        let pause = object.pause(Utc::now());
        // The command has recorded its own event, which notification-controller does not see.
        if state.is_paused.replace(pause.is_some()) == Some(pause.is_none()) {
            self.context.events.forward(&object, &Event::of_pause(pause.as_ref(), None), &[]);
        }
        let next = match pause {
            _ if object.meta.is_terminating() => self.finalize(&object, &mut state).await,
            Some(pause) => self.acknowledge(&object).await.map(|()| Next::at(pause.until)),
            None => self.keep_in_step(&object, &mut state).await,
        };
        self.states.lock().insert(key, state);
        next
    }
}

impl Controller {
    async fn acknowledge(&self, object: &Current) -> Result<(), Error> {
        let mut status = object.status.clone();
        status::acknowledge(&mut status, object);
        self.caches.kustomizations.write_status(object, &status).await.map(drop)
    }

    async fn keep_in_step(&self, object: &Current, state: &mut State) -> Result<Next, Error> {
        let object = self.caches.kustomizations.add_finalizer(object).await?;
        let store =
            InventoryStore::cached(&self.context.client, &self.caches, object.clone().into());
        let delivery = self.delivery(&object).await;
        let outcome = match &delivery {
            Ok(delivery) => self.deliver(&object, delivery, &store, state).await,
            Err(problem) => problem.clone().into(),
        };
        if let Err(Problem { retry: Retry::Quietly(again), .. }) = outcome.result {
            return Ok(Next::after(again));
        }
        self.count(&object, &outcome);
        self.report(&object, &store, &outcome).await?;
        Ok(match delivery {
            Ok(delivery) => next_run(&outcome, &delivery, state),
            Err(problem) if problem.is_transient() => Next::retry(SOON),
            Err(_) => Next::default(),
        })
    }

    async fn delivery(&self, object: &Current) -> Result<Delivery, Problem> {
        let mut delivery = OwnerObject::from(object.clone()).delivery(&self.options)?;
        delivery.look_up_policy(self).await.map(|()| delivery)
    }

    /// A migration that adopts objects makes the run out of date, so another follows.
    async fn deliver(
        &self,
        object: &Current,
        delivery: &Delivery,
        store: &InventoryStore<'_>,
        state: &mut State,
    ) -> Outcome {
        loop {
            let mut outcome =
                delivery::run(self, delivery, store, &mut state.session, Mode::Apply).await;
            let Ok(delivered) = &mut outcome.result else { return outcome };
            let (connection, build) = (&delivered.connection, &*delivered.build);
            let watch = state.migrations.insert(self.clusters.migrations(&connection.cluster));
            let migrations =
                Migrations { controller: self, object, delivery, connection, watch, build, store };
            if !migrations.advance(&mut delivered.report, &mut state.absent_releases).await {
                return outcome;
            }
        }
    }

    async fn report(
        &self,
        object: &Current,
        store: &InventoryStore<'_>,
        outcome: &Outcome,
    ) -> Result<(), Error> {
        let (earlier_record, mut concluded) = (store.record(), object.status.clone());
        let conclude = |status: &mut _| {
            if !store.is_superseded() {
                status::conclude(status, object, outcome);
            }
            concluded.clone_from(status);
        };
        let stored = match outcome.report() {
            Some(report) => store.write(&report.state, conclude).await,
            None => store.write_status(conclude).await,
        };
        // Git providers find the commit of an OCI artifact by it.
        let origin = outcome.artifact.as_ref().and_then(|it| it.origin_revision.as_deref());
        let mut extra = Vec::from_iter(origin.map(|revision| ("originRevision", revision)));
        let news = events::after_run(&object.status, &concluded, &earlier_record, outcome);
        for event in &news {
            self.context.events.publish_with(object, event.clone(), &extra).await;
        }
        if let Some(event) = events::lasting_failure(&news, outcome) {
            self.context.events.forward(object, &event, &extra);
        }
        if let Some(event) = events::commit_status(&object.status, &concluded, &news, outcome) {
            extra.push(events::COMMIT_STATUS);
            self.context.events.forward(object, &event, &extra);
        }
        stored
    }
}

fn next_run(outcome: &Outcome, delivery: &Delivery, state: &mut State) -> Next {
    let Delivery { interval, retry_interval, .. } = *delivery;
    let doubling = |seconds, longest| {
        Next::retry(Backoff::Doubling { first: Duration::from_secs(seconds), longest })
    };
    let soon = Next::retry(SOON).or_after(retry_interval);
    let next = match outcome.problem().map(|problem| problem.retry) {
        Some(Retry::Never) => return Next::default(),
        Some(Retry::Soon) => {
            state.last_outage = Some(Instant::now());
            soon
        }
        Some(Retry::EverLater) => doubling(1, retry_interval),
        Some(Retry::AtRetryInterval)
            if state.last_outage.is_some_and(|at| at.elapsed() < AFTER_OUTAGE) =>
        {
            soon
        }
        Some(_) => Next::retry(Backoff::Fixed(retry_interval)),
        None if outcome.report().is_some_and(|it| it.holds().any(Hold::needs_polling)) => {
            doubling(1, interval)
        }
        None => Next::after(interval),
    };
    next.or_at(outcome.report().and_then(|report| report.due))
        .or_after(state.session.gate.next_event(&delivery.sync_policy, outcome))
        .or_after(outcome.health().and_then(|health| health.due))
        .or_after(outcome.causes().and_then(|causes| causes.due))
}

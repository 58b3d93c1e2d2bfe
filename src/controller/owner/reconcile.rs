//! One run of one owner: its delivery, any migration, and the report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::migration::Migrations;
use super::{Controller, State, events, status};
use crate::api::{Kustomization, Object};
use crate::changeset::{Hold, Owner};
use crate::cluster::events::Event;
use crate::cluster::{Backoff, Error};
use crate::controller::metrics::Subject;
use crate::controller::runtime::{Next, Reconciler, SOON};
use crate::delivery::{
    self, Delivery, InventoryStore, Mode, Outcome, OwnerObject, Problem, Retry, StatusMut,
};
use crate::notification::COMMIT_STATUS;
use crate::rollout::Pin;
use crate::sync::Phase;

/// An API server that has just started refuses everyone until it has loaded its roles.
const AFTER_OUTAGE: Duration = Duration::from_secs(45);

impl Reconciler for Controller {
    type Key = Owner;

    fn subject(owner: &Owner) -> Subject {
        Subject::new(owner.kind.name(), &owner.key)
    }

    fn is_mine(&self, owner: &Owner) -> bool {
        self.mine(owner).is_some()
    }

    async fn reconcile(self: Arc<Self>, owner: Owner) -> Result<Next, Error> {
        if !self.may_work(owner.kind) {
            return Ok(Next::default());
        }
        let state = self.states.lock().remove(&owner);
        let Some(object) = self.mine(&owner) else {
            self.checked.lock().remove(&owner);
            return Ok(Next::default());
        };
        if let Some(patch) = object.settling_its_pause().or_else(|| Pin::tidying(object.meta())) {
            self.states.lock().extend(state.map(|state| (owner, state)));
            // That edit starts the next run.
            return self.caches.amend(object, patch).await.map(|()| Next::default());
        }
        let mut state = state.filter(|state| state.uid == object.meta().uid).unwrap_or_default();
        state.uid.clone_from(&object.meta().uid);
        let pause = object.pause(Utc::now());
        // The command has recorded its own event, which no Alert sees.
        if state.is_paused.replace(pause.is_some()) == Some(pause.is_none()) {
            self.context.events.forward(
                &object,
                &Event::of_pause(pause.as_ref(), None),
                &Default::default(),
            );
        }
        let next = match pause {
            _ if object.meta().is_terminating() => self.finalize(&object, &mut state).await,
            Some(pause) => self.acknowledge(&object).await.map(|()| Next::at(pause.until)),
            None => self.keep_in_step(&object, &mut state).await,
        };
        self.states.lock().insert(owner, state);
        next
    }
}

impl Controller {
    pub(super) fn store(&self, object: &OwnerObject) -> InventoryStore<'_> {
        InventoryStore::cached(&self.context.client, &self.caches, object.clone())
    }

    async fn acknowledge(&self, object: &OwnerObject) -> Result<(), Error> {
        self.store(object).write_status(|status| status.acknowledge(object)).await
    }

    async fn keep_in_step(&self, object: &OwnerObject, state: &mut State) -> Result<Next, Error> {
        let object = self.caches.add_finalizer(object).await?;
        let (store, mut delivery) = (self.store(&object), self.delivery(&object).await);
        let outcome = match (&mut delivery, &object) {
            (Ok(delivery), OwnerObject::Kustomization(object)) => {
                self.deliver(object, delivery, &store, state).await
            }
            (Ok(delivery), OwnerObject::HelmRelease(_)) => {
                self.deliver_release(delivery, &store, state).await
            }
            (Err(problem), _) => problem.clone().into(),
        };
        if let Err(Problem { retry: Retry::Quietly(again), .. }) = outcome.result {
            return Ok(Next::after(again));
        }
        self.count(&object, &outcome);
        let is_first = !std::mem::replace(&mut state.has_reported, true);
        self.report(&object, &store, &outcome, is_first).await?;
        if let Some(Ok(rollback)) = &outcome.rollback {
            // That edit starts the next run.
            store.amend(rollback.patch()).await?;
            self.context.metrics.rolled_back(&Self::subject(&object.owner()));
        }
        if object.stage().is_some() && outcome.result.is_ok() {
            self.checked.lock().insert(object.owner());
        }
        Ok(match delivery {
            Ok(delivery) => next_run(&outcome, &delivery, state),
            Err(problem) if problem.is_transient() => Next::retry(SOON),
            Err(_) => Next::default(),
        })
    }

    async fn delivery(&self, object: &OwnerObject) -> Result<Delivery, Problem> {
        let mut delivery = object.delivery(&self.options)?;
        delivery.look_up_policy(self).await.map(|()| delivery)
    }

    async fn deliver_release(
        &self,
        delivery: &mut Delivery,
        store: &InventoryStore<'_>,
        state: &mut State,
    ) -> Outcome {
        match (self.prepare_chart(delivery, store).await, &mut delivery.pin) {
            (Ok(()), _) => {}
            // A pinned release needs no chart, and one that is out of date is no fix.
            (Err(_), Some(pin)) => pin.hold(),
            (Err(problem), None) => return problem.into(),
        }
        delivery::run(self, delivery, store, &mut state.session, Mode::Apply).await
    }

    /// A migration that adopts objects makes the run out of date, so another follows.
    async fn deliver(
        &self,
        object: &Arc<Object<Kustomization>>,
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
        object: &OwnerObject,
        store: &InventoryStore<'_>,
        outcome: &Outcome,
        is_first: bool,
    ) -> Result<(), Error> {
        let (earlier_record, mut concluded) = (store.record(), object.clone());
        let conclude = |status: &mut StatusMut| {
            if !store.is_superseded() {
                status::conclude(status, object, outcome);
            }
            concluded = object.with_status(status);
        };
        let stored = match outcome.report() {
            Some(report) => store.write(&report.state, conclude).await,
            None => store.write_status(conclude).await,
        };
        let (before, after) = (object.status(), concluded.status());
        let (recorder, mut details) = (&self.context.events, events::details(outcome));
        let pin = Pin::of(object.meta());
        let mut news = Vec::from_iter(events::after_pinning(pin.as_ref(), &before, &after));
        news.extend(events::after_run(&before, &after, &earlier_record, outcome));
        if let Some(event) = events::ended_failure(&before, &after).filter(|_| is_first) {
            recorder.repeat(object, &event, &details, false);
        }
        for event in &news {
            recorder.publish_with(object, event.clone(), &details).await;
        }
        if let Some(event) = events::lasting_failure(&news, outcome) {
            recorder.repeat(object, &event, &details, true);
        }
        for event in events::lasting_warnings(&news, pin.as_ref(), &after, outcome) {
            recorder.repeat(object, &event, &details, false);
        }
        if let Some(event) = events::commit_status(&before, &after, &news, outcome) {
            details.metadata.push((COMMIT_STATUS, "update".into()));
            recorder.forward(object, &event, &details);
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
        Some(Retry::After(delay)) => Next::after(delay),
        // An object that was refused may be taken later, as when its webhook has come up.
        Some(Retry::Exceeded)
            if outcome
                .report()
                .is_some_and(|it| it.failures.iter().any(|it| it.phase == Phase::Apply)) =>
        {
            doubling(1, retry_interval)
        }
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
        .or_after(outcome.due)
        .or_after(outcome.release.as_ref().and_then(|release| release.due))
        .or_after(outcome.health().and_then(|health| health.due))
        .or_after(outcome.causes().and_then(|causes| causes.due))
}

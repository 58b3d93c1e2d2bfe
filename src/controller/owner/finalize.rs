//! The deletion of an owner. No wait outlasts its timeout: what is left then stays in place.

use std::time::{Duration, Instant};

use chrono::Utc;

use super::{Controller, State, events, status};
use crate::api::FINALIZER;
use crate::changeset::Hold;
use crate::cluster::{Backoff, Error};
use crate::controller::runtime::Next;
use crate::delivery::{self, InventoryStore, Mode, OwnerObject, is_unfinished};
use crate::sync::{Record, Report};

const RETRY: Backoff =
    Backoff::Doubling { first: Duration::from_millis(200), longest: Duration::from_secs(3) };

impl Controller {
    pub(super) async fn finalize(
        &self,
        object: &OwnerObject,
        state: &mut State,
    ) -> Result<Next, Error> {
        if !object.meta().has_finalizer(FINALIZER) {
            return Ok(Next::default());
        }
        let store = self.store(object);
        let waited = state.finalizing_since.get_or_insert_with(Instant::now).elapsed();
        let (time_left, result) = match object.delivery(&self.options) {
            Ok(delivery) => {
                let outcome =
                    delivery::run(self, &delivery, &store, &mut state.session, Mode::Finalize)
                        .await;
                (delivery.timeout.saturating_sub(waited), outcome.result.map(|it| it.report))
            }
            // The record is read so that it can be deleted.
            Err(problem) => {
                (Duration::ZERO, store.load().await.map_err(Into::into).and(Err(problem)))
            }
        };
        // That wait has a timeout of its own.
        let awaits_dependant =
            result.iter().flat_map(Report::holds).any(|it| matches!(it, Hold::AfterDependant(_)));
        state.finalizing_since.take_if(|_| awaits_dependant);
        let (may_wait, retry) =
            (awaits_dependant || !time_left.is_zero(), Next::retry(RETRY).or_after(time_left));
        let event = match result {
            Err(problem) if problem.is_transient() && may_wait => {
                if object.owner().is_helm_release() {
                    store
                        .write_status(|status| {
                            status::before_deleting(status, object, &problem.message)
                        })
                        .await?;
                }
                return Ok(retry);
            }
            Err(problem) => Some(events::left_in_place(object, &problem)),
            Ok(_) if store.is_superseded() => return Ok(retry),
            Ok(report) if may_wait && is_unfinished(&report, waited) => {
                if let Some(event) = events::after_deleting(&report, false) {
                    self.context.events.publish(object, event).await;
                }
                store.write_record(&noted(&store.record(), &report)).await?;
                store
                    .write_status(|status| status::while_deleting(status, object, &report))
                    .await?;
                return Ok(retry.or_at(report.due));
            }
            Ok(report) => events::after_deleting(&report, true),
        };
        if let Some(event) = event {
            self.context.events.publish(object, event).await;
        }
        self.remove_finalizer(object, &store).await.map(|()| Next::default())
    }

    /// The record goes before the finalizer, so that it is never left over.
    async fn remove_finalizer(
        &self,
        owner: &OwnerObject,
        store: &InventoryStore<'_>,
    ) -> Result<(), Error> {
        let record = store.record();
        if let Err(error) = delivery::release_hook(self, owner, &record).await {
            tracing::warn!(%error, "a hook keeps its finalizer");
        }
        if *record != Record::default() {
            store.clear(|_| ()).await?;
        }
        // That of a paused release stays with it, as in Flux.
        if let OwnerObject::HelmRelease(release) = owner
            && release.pause(Utc::now()).is_none()
        {
            self.delete_chart(release).await?;
        }
        let Some(latest) = store.object() else { return Ok(()) };
        self.caches.remove_finalizer(&latest).await
    }
}

/// The stored record, with what `holdfast get` is to say meanwhile. The inventory stays whole.
fn noted(stored: &Record, report: &Report) -> Record {
    let Record { notes, waiting, approvals, .. } = report.state.record.clone();
    Record { notes, waiting, approvals, ..stored.clone() }
}

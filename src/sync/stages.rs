//! Applying a build stage by stage, so that a bad commit changes as little as it can.

use std::sync::Arc;
use std::time::Duration;

use super::item::{Item, Progress, Served};
use super::{Engine, Run, concurrently};
use crate::changeset::{Action, order, refusal};
use crate::cluster::{Error, Mode, is_established};
use crate::manifest::ObjectId;

/// How long a new CRD may take to be served.
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(30);

impl Run<'_> {
    pub(super) async fn apply(&mut self, first_apply: bool, admits: impl Fn(&Item) -> bool) {
        let engine = self.engine;
        let open = self
            .items
            .iter_mut()
            .filter(|item| (item.awaits_write() || item.error().is_some()) && admits(item));
        let mut stopped = false;
        let place = |id: &ObjectId| (engine.policy.is_own_deployment(id), order::stage(id));
        for mut stage in order::grouped(open, |item| place(&item.desired.id)) {
            let mut deferred = Vec::new();
            if !stopped {
                engine.watch_new_kinds(&mut stage).await;
            }
            if !stopped && !first_apply {
                deferred = engine.try_out(&mut stage).await;
                stopped = stage.iter().any(|item| item.error().is_some());
            }
            // What the server has accepted before is no part of a bad commit: its drift is still undone.
            if stopped {
                stage.retain(|item| item.action.undoes_drift());
                deferred.clear();
            }
            engine.write_stage(&mut stage, &mut deferred).await;
            stopped |= stage.iter().chain(&deferred).any(|item| item.error().is_some());
        }
    }
}

impl Engine<'_> {
    /// Dry-runs a stage in which several objects change. Takes out and returns those that were
    /// refused only for want of something that the stage has yet to create.
    async fn try_out<'a>(&self, stage: &mut Vec<&'a mut Item>) -> Vec<&'a mut Item> {
        let is_untried = |item: &Item| item.awaits_write() && item.action.is_untried();
        if stage.iter().filter(|item| is_untried(item)).count() < 2 {
            return Vec::new();
        }
        let missing = to_be_created(stage);
        self.send_all(stage.iter_mut().filter(|item| is_untried(item)), Mode::DryRun).await;
        take_early(stage, &missing)
    }

    async fn write_stage<'a>(
        &self,
        stage: &mut Vec<&'a mut Item>,
        deferred: &mut Vec<&'a mut Item>,
    ) {
        let missing = to_be_created(stage);
        for rank in order::grouped(stage.iter_mut(), |item| order::rank(&item.desired.id)) {
            self.send_all(rank.into_iter(), Mode::Write).await;
        }
        deferred.append(&mut take_early(stage, &missing));
        for rank in order::grouped(deferred.iter_mut(), |item| order::rank(&item.desired.id)) {
            self.send_all(rank.into_iter(), Mode::Write).await;
        }
        let crds = stage
            .iter_mut()
            .filter(|item| item.desired.id.is_crd() && matches!(item.progress, Progress::Written));
        concurrently(crds.map(|item| self.await_established(item)).collect::<Vec<_>>()).await;
    }

    fn send_all<'a, 'b: 'a>(
        &'a self,
        items: impl Iterator<Item = &'a mut &'b mut Item>,
        mode: Mode,
    ) -> impl Future<Output = Vec<()>> + Send + 'a {
        let pending: Vec<&mut Item> =
            items.map(|item| &mut **item).filter(|item| item.awaits_write()).collect();
        // Futures are made one by one: thousands at once would be most of our memory.
        concurrently(pending.into_iter().map(move |item| self.settle(item, mode)))
    }

    async fn await_established(&self, crd: &mut Item) {
        let established = |crd: Option<&serde_json::Value>| crd.is_some_and(is_established);
        let waited = match crd.address() {
            Ok(address) => {
                tokio::time::timeout(
                    ESTABLISH_TIMEOUT,
                    self.connection.client.poll(&address, established),
                )
                .await
            }
            Err(error) => Ok(Err(error)),
        };
        let late = || {
            Err(Error::NotReady("the CRD has not become Established: see its conditions".into()))
        };
        if let Err(error) = waited.unwrap_or_else(|_| late()) {
            crd.fail(error);
        }
    }

    /// Starts the watches of the kinds whose CRDs an earlier stage has just applied.
    async fn watch_new_kinds(&self, stage: &mut [&mut Item]) {
        if self.connection.tracker().is_none() {
            return;
        }
        for served in stage
            .iter_mut()
            .filter_map(|item| item.served.as_mut())
            .filter(|served| served.watch.is_none())
        {
            let watch = self.watch(&served.resource).await;
            *served =
                Arc::new(Served { resource: served.resource.clone(), watch, read_first: false });
        }
    }
}

fn to_be_created(stage: &[&mut Item]) -> Vec<ObjectId> {
    let creates =
        stage.iter().filter(|item| item.awaits_write() && matches!(item.action, Action::Create(_)));
    creates.map(|item| item.desired.id.clone()).collect()
}

/// Takes out the items that were refused for want of one of `missing`, ready to be sent again.
fn take_early<'a>(stage: &mut Vec<&'a mut Item>, missing: &[ObjectId]) -> Vec<&'a mut Item> {
    let was_early = |item: &Item| {
        item.action.is_write()
            && item.error().and_then(Error::refusal).is_some_and(|refused| {
                missing.iter().any(|id| {
                    refusal::is_for_want_of(id, &item.desired.id, refused.code, &refused.message)
                })
            })
    };
    let mut early: Vec<_> = stage.extract_if(.., |item| was_early(item)).collect();
    early.iter_mut().for_each(|item| item.progress = Progress::Decided);
    early
}

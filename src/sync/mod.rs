//! The engine: observe, decide, record, execute, and tell what happened in a [`Report`].
//!
//! Any instant is a safe one to stop it: an object is in the stored inventory before it is
//! created, and leaves it only after its deletion was accepted or it is no longer managed.

mod adopt;
mod candidates;
mod contents;
mod drift;
mod held_contents;
mod held_deletions;
mod hooks;
mod ignore;
mod in_step;
mod item;
mod notes;
mod observe;
mod preview;
mod prune;
pub mod record;
mod recreate;

mod connection;
mod report;
mod stages;
mod tracker;
mod unblock;
mod unlabelled;
mod write;

use std::collections::HashMap;

use compact_str::CompactString;
pub use connection::{Cluster, ClusterId, Connection};
pub use contents::contents;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use hooks::{Flow, HealthWait};
pub use hooks::{HookSettings, Poller, Waiting, release_hook};
pub use ignore::IgnoredFields;
use in_step::InStep;
use item::Item;
pub use notes::approve_command;
pub use preview::{Preview, Versions, content};
pub use record::Record;
pub use report::{Failure, Phase, Report};
use serde_json::Value;
pub use tracker::{Follower, Tracker};

use crate::changeset::apply::{Applied, Claim};
use crate::changeset::deletion::Trigger;
use crate::changeset::hooks::Pass;
use crate::changeset::peers::PeerSet;
use crate::changeset::{Build, Inventory, Live, Owner, Policy, Protection};
use crate::cluster::{Address, Error, Resource};
use crate::manifest::{Digest, ObjectId};

/// How many requests one sync keeps in flight. The API server gains nothing from more.
pub const IN_FLIGHT: usize = 16;

/// What must survive the process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub inventory: Inventory,
    pub record: Record,
}

/// What one process remembers between syncs. Losing it costs requests and nothing else.
#[derive(Default)]
pub struct Memory {
    applied: HashMap<ObjectId, Applied>,
    /// The UIDs of objects that we read with our own identity, and did not write.
    seen: HashMap<ObjectId, CompactString>,
    compared: HashMap<ObjectId, drift::Comparison>,
    health_wait: Option<HealthWait>,
    held_deletions: Option<held_deletions::HeldDeletions>,
    held_contents: held_contents::HeldContents,
    unlabelled: unlabelled::Unlabelled,
    in_step: Option<InStep>,
}

impl Memory {
    /// Has the next sync decide on every object, and list what a held Namespace or CRD holds: its
    /// watches miss a new kind.
    pub fn look_afresh(&mut self) {
        self.in_step = None;
        if !self.held_contents.is_empty() {
            self.held_deletions = None;
        }
    }
}

/// Where a [`State`] is kept.
pub trait StateStore: Send + Sync {
    /// Stores the state ahead of the writes that it announces.
    fn save<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<(), Error>>;

    /// Fails unless the state and the spec that this sync began with still stand.
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Hears of each write, and of each hook's end, as it happens. The news is not redacted.
    fn progress(&self, _news: &dyn std::fmt::Display) {}
}

/// The other owners that apply to the same cluster.
pub trait Peers: Send + Sync {
    /// What the owner named by an object's labels has to say about it.
    fn claim<'a>(
        &'a self,
        owner: &'a Owner,
        id: &'a ObjectId,
    ) -> BoxFuture<'a, Result<Claim, Error>>;

    /// Who wants the objects that we are about to delete.
    fn gather<'a>(&'a self, objects: &'a [Address]) -> BoxFuture<'a, Result<PeerSet, Error>>;

    /// The same as in [`PeerSet::versions`], as of now and at no request.
    fn version<'a>(&'a self, _peer: &'a Owner) -> BoxFuture<'a, Option<Digest>> {
        futures::future::ready(None).boxed()
    }

    /// Whether `owner` has the object in its inventory, and knows of no keep or pause for it.
    fn would_prune<'a>(
        &'a self,
        _owner: &'a Owner,
        _id: &'a ObjectId,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        futures::future::ready(Ok(false)).boxed()
    }

    /// Whether the objects are those of a Helm release that a migration is taking over.
    fn helm_hands_over(&self) -> bool {
        false
    }
}

/// The settings of one sync.
pub struct Engine<'a> {
    pub connection: &'a Connection,
    pub policy: Policy,
    pub ignored: &'a IgnoredFields,
    /// For a namespaced object that names none. Without it, that is an error.
    pub default_namespace: Option<&'a str>,
    /// This very build was applied in full before, so it holds nothing that is untried.
    pub build_was_applied: bool,

    pub hook_settings: HookSettings<'a>,
    pub store: &'a dyn StateStore,
    pub peers: &'a dyn Peers,
}

/// One sync under way. `report.state` is always safe to store, wherever the run is cut off.
struct Run<'a> {
    engine: &'a Engine<'a>,
    memory: &'a mut Memory,
    items: Vec<Item>,
    /// The objects that are [`InStep`] have no item, and none has left Git.
    is_partial: bool,
    report: Report,
}

impl Engine<'_> {
    fn poller(&self) -> Poller<'_> {
        Poller {
            client: &self.connection.client,
            rules: self.hook_settings.health,
            timeout: self.policy.timeout,
        }
    }

    fn live(&self, object: &Value) -> Live {
        Live::parse_for(self.policy.owner.kind, object)
    }

    /// The shared watch of a kind, over the objects of all owners like ours.
    async fn watch(&self, resource: &Resource) -> Option<tracker::KindWatch> {
        Some(self.connection.tracker()?.watch(resource, self.policy.owner.kind).await)
    }

    /// Makes the cluster equal to `build`. The caller stores the report's state.
    pub async fn sync(&self, build: &Build, state: State, memory: &mut Memory) -> Report {
        let mut run = Run::new(self, memory, state);
        let outcome = tokio::time::timeout(self.policy.timeout, run.sync(build)).await;
        let mut report = run.finish(outcome.ok());
        report.redact(build.redactor());
        report
    }

    /// Prunes the whole inventory. What `build` keeps or pauses counts, applied or not.
    pub async fn finalize(&self, trigger: Trigger, build: &Build, mut state: State) -> Report {
        for (id, rendered) in state.inventory.ids().filter_map(|id| Some((id, build.find(id)?))) {
            if rendered.markers.protection != Protection::default() {
                state.record.remembered.insert(id.clone(), rendered.markers.protection.clone());
            }
        }
        if let Some(occasion) = self.hook_settings.occasion {
            state.record.hooks = Some(Pass::on(occasion, state.record.hooks.take(), build.hooks()));
        }
        let memory = &mut Memory::default();
        let mut run = Run::new(self, memory, state);
        let outcome = tokio::time::timeout(self.policy.timeout, run.finalize(trigger)).await;
        let mut report = run.finish(outcome.ok());
        report.redact(build.redactor());
        report
    }
}

impl<'a> Run<'a> {
    fn new(engine: &'a Engine<'a>, memory: &'a mut Memory, state: State) -> Self {
        Self { engine, memory, items: Vec::new(), is_partial: false, report: Report::new(state) }
    }

    async fn sync(&mut self, build: &Build) -> Result<(), Error> {
        let (state, earlier) = (&self.report.state, self.memory.in_step.take());
        let (first_apply, catalog) =
            (state.inventory.is_empty(), self.engine.connection.client.catalog().await?);
        let in_step = earlier
            .filter(|_| self.engine.may_pass_over(build, &state.record))
            .and_then(|it| it.carried_to(build, state, &catalog));
        self.is_partial = in_step.is_some();
        match &in_step {
            Some(in_step) => self.resolve_only(&in_step.open(), build).await?,
            None => self.resolve(build).await?,
        }
        tracing::debug!(objects = self.items.len(), "deciding");
        self.observe().await;
        self.revise().await;
        self.withdraw_approval();
        let stored = self.report.state.record.hooks.clone();
        if self.plan_pass(build).await == Flow::Halt {
            return Ok(());
        }
        self.record_intent(stored).await?;
        if self.roll_out(build, first_apply).await? == Flow::Onward {
            self.prune(self.trigger()).await?;
            self.memory.in_step = self.found_in_step(in_step, build, &catalog);
        }
        Ok(())
    }

    fn trigger(&self) -> Trigger {
        if self.items.is_empty() && !self.is_partial {
            Trigger::EmptyRevision
        } else {
            Trigger::Revision
        }
    }

    /// Stores each new object, and each keep or pause that is not on its object yet. The
    /// pass is stored with them: once there is an inventory, nothing else tells an install.
    async fn record_intent(&mut self, stored_pass: Option<Pass>) -> Result<(), Error> {
        let mut intent = self.report.state.clone();
        intent.record.applied = self.marks();
        Item::enter(&self.items, &mut intent);
        let stored = &self.report.state;
        let announces_objects = intent.inventory != stored.inventory
            && intent.inventory.ids().any(|id| !stored.inventory.contains(id));
        if announces_objects || intent.record != stored.record || intent.record.hooks != stored_pass
        {
            self.engine.store.save(&intent).await?;
        }
        self.report.state = intent;
        Ok(())
    }

    /// `outcome` is `None` when the time ran out.
    fn finish(mut self, outcome: Option<Result<(), Error>>) -> Report {
        match outcome {
            Some(Ok(())) => {}
            Some(Err(error)) => {
                self.report.failures.push(Failure::general(self.report.phase, &error))
            }
            None => self
                .report
                .failures
                .push(Failure::timeout(self.report.phase, self.engine.policy.timeout)),
        }
        for item in &mut self.items {
            item.remember(self.memory);
            item.report(&mut self.report, &self.engine.policy);
        }
        if self.report.phase > Phase::Observe {
            Item::enter(&self.items, &mut self.report.state);
        }
        let inventory = &self.report.state.inventory;
        // A partial sync that came to its end has taken nothing out of the inventory.
        if !self.is_partial || self.report.phase < Phase::Prune {
            self.memory.applied.retain(|id, _| inventory.contains(id));
        }
        self.report.state.record.remembered.retain(|id, _| inventory.contains(id));
        if self.report.phase > Phase::Observe {
            self.report.state.record.applied = self.marks();
            self.memory.unlabelled.follow(self.engine, &self.items);
            notes::update(&mut self.report, &self.items, &self.engine.policy);
        }
        self.report
    }
}

/// Runs `work` with a bounded number in flight, and gives the results in any order.
pub fn concurrently<'a, T: Send + 'a>(
    work: impl IntoIterator<Item = impl Future<Output = T> + Send + 'a, IntoIter: Send + 'a>,
) -> BoxFuture<'a, Vec<T>> {
    stream::iter(work).buffer_unordered(IN_FLIGHT).collect().boxed()
}

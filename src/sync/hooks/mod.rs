//! Taking a build through its hooks and waves.
//!
//! A sync never sits out a hook or a wave. It goes as far as it can, says in [`Waiting`] what it
//! needs, and the next one goes on from the record.

mod attempt;
mod delete_hooks;
mod objects;
mod waiting;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
pub use objects::release_hook;
pub use waiting::{HealthWait, Poller, Waiting};

use super::item::{Item, Progress};
use super::{Failure, Phase, Run};
use crate::changeset::Build;
use crate::changeset::hooks::{self, Beginning, Due, Kind, Moment, Occasion, Pass, Step};
use crate::changeset::{Action, OtherOwner, Rendered, Skip};
use crate::cluster::Error;
use crate::health::Rules;
use crate::manifest::ObjectId;

/// What hooks and waves need to know of their Kustomization.
#[derive(Clone, Copy)]
pub struct HookSettings<'a> {
    /// How long a hook that failed waits for its next try.
    pub retry_after: Duration,
    /// When a user asked for this sync. A hook that failed before then is tried at once.
    pub asked_at: Option<DateTime<Utc>>,
    pub health: &'a Rules,
    /// Some build was applied in full before.
    pub has_history: bool,
    /// For a HelmRelease, in place of all that tells an install from an upgrade.
    pub occasion: Option<&'a Occasion>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Onward,
    /// The report says why.
    Halt,
}

impl Run<'_> {
    /// Makes the record's pass the one of `build`, without storing it.
    pub(super) async fn plan_pass(&mut self, build: &Build) -> Flow {
        let hooks = build.hooks();
        for (id, flaw) in hooks.iter().filter_map(|one| Some((&one.id, one.flaw.clone()?))) {
            self.report.failures.push(Failure::of(id, Phase::Hook, &Error::Invalid(flaw)));
        }
        if !self.report.failures.is_empty() {
            return Flow::Halt;
        }
        let has_inventory = !self.report.state.inventory.is_empty();
        let hook_of = |id: &ObjectId| hooks.iter().find(|hook| is_written_as(id, &hook.id));
        let listed = self.report.state.inventory.take(|id| hook_of(id).is_some());
        let applied_by_flux = Vec::from_iter(listed.iter().filter_map(|(id, _)| hook_of(id)));
        if let Some(occasion) = self.engine.hook_settings.occasion {
            let pass = &mut self.report.state.record.hooks;
            *pass = Some(Pass::on(occasion, pass.take(), hooks)).filter(|it| !it.is_idle(hooks));
            return Flow::Onward;
        }
        self.report.state.record.hooks = match self.report.state.record.hooks.clone() {
            Some(pass) if pass.is_for(build.digest()) => Some(pass),
            Some(pass) => {
                self.verify_absences().await;
                Some(pass.followed_by(build.digest(), hooks))
            }
            None if !hooks.iter().any(|one| ever_runs(one)) => None,
            None => {
                let Some(beginning) = self.beginning(has_inventory).await else {
                    return Flow::Halt;
                };
                let mut pass = Pass::new(beginning.kind(), build.digest(), hooks);
                for due in hooks::due(&pass, hooks)
                    .filter(|due| applied_by_flux.iter().any(|hook| hook.id == due.rendered.id))
                {
                    pass.count_as_run(due.event.moment(), &due.rendered.id);
                }
                Some(pass)
            }
        };
        // A chart that joins the build brings hooks, which must not meet what Helm still runs.
        let is_helms = |item: &Item| {
            matches!(item.action, Action::Skip(Skip::OwnedElsewhere(OtherOwner::Helm(_))))
        };
        if let Some(pass) = &mut self.report.state.record.hooks
            && self.items.iter().any(is_helms)
        {
            (pass.kind, pass.finished) = (Kind::Takeover, false);
        }
        Flow::Onward
    }

    /// `None` while an object cannot be read: it may be the live database.
    async fn beginning(&mut self, has_inventory: bool) -> Option<Beginning> {
        self.verify_absences().await;
        if self.items.iter().any(is_in_error) {
            return None;
        }
        let unshared =
            self.items.iter().filter(|item| !matches!(item.action, Action::Skip(Skip::Shared(_))));
        let owner = &self.engine.policy.owner;
        // `apply` makes the Namespace of its record before it can record anything.
        let is_home = |item: &&Item| {
            let id = &item.desired.id;
            !has_inventory
                && id.is_namespace()
                && id.name == owner.key.namespace
                && item.live.as_ref().is_some_and(|live| live.is_owned_by(owner))
        };
        let mut found =
            unshared.filter(|item| !is_home(item)).filter_map(|item| item.live.as_ref()).peekable();
        Some(Beginning {
            has_inventory,
            has_history: self.engine.hook_settings.has_history,
            build_was_applied: self.engine.build_was_applied,
            finds_objects: found.peek().is_some(),
            finds_release: found
                .any(|live| live.helm_release.is_some() && !live.is_owned_by(owner)),
        })
    }

    pub(super) fn due<'a>(&self, hooks: &'a [Arc<Rendered>]) -> Vec<Due<'a>> {
        self.report.state.record.hooks.iter().flat_map(|pass| hooks::due(pass, hooks)).collect()
    }

    /// Applies the build, with its hooks and waits. `Onward` lets the prune go ahead.
    pub(super) async fn roll_out(
        &mut self,
        build: &Build,
        first_apply: bool,
    ) -> Result<Flow, Error> {
        self.report.phase = Phase::Apply;
        let hooks = build.hooks();
        self.collect(hooks).await?;
        let due = self.due(hooks);
        let changed =
            self.items.iter().filter(|item| item.awaits_write() && item.action.is_untried());
        let mut steps =
            hooks::steps(&due, self.items.iter().map(wave).collect(), changed.map(wave).max());
        let occasion = self.engine.hook_settings.occasion;
        let is_whole = occasion.is_none_or(|it| it.is_healthy);
        steps.retain(|step| is_whole || !step.follows_the_apply());
        for step in steps {
            if self.take(step, hooks, first_apply).await? == Flow::Halt {
                self.after_halt(hooks, &due).await?;
                return Ok(Flow::Halt);
            }
        }
        self.memory.health_wait = None;
        if self.await_running() == Flow::Halt {
            return Ok(Flow::Halt);
        }
        let pass = &mut self.report.state.record.hooks;
        pass.take_if(|_| occasion.is_none() && !hooks.iter().any(|one| ever_runs(one)));
        pass.iter_mut().filter(|_| is_whole).for_each(Pass::finish);
        Ok(Flow::Onward)
    }

    async fn take(
        &mut self,
        step: Step<'_>,
        hooks: &[Arc<Rendered>],
        first_apply: bool,
    ) -> Result<Flow, Error> {
        let (policy, final_wave) = (&self.engine.policy, self.items.iter().map(wave).max());
        let is_up_to = |item: &Item, last| match policy.is_own_deployment(&item.desired.id) {
            true => final_wave <= Some(last),
            false => wave(item) <= last,
        };
        Ok(match step {
            // A hook should not migrate a schema for a build that is known not to apply.
            Step::Prepare if self.items.iter().any(is_in_error) => Flow::Halt,
            Step::Prepare => {
                let is_needed = |item: &Item| {
                    is_new_definition(item)
                        && item.desired.id.is_namespace()
                        && hooks.iter().any(|hook| hook.id.namespace == item.desired.id.name)
                };
                self.apply_where(is_needed, first_apply).await
            }
            Step::Run(due) => self.run_hook(due, hooks).await?,
            Step::Clear(moment) => self.clear(Some(moment)).await.map(|()| Flow::Onward)?,
            Step::Apply(_) if self.hooks_may_have_defined_kinds() => self.come_back_at_once(),
            Step::Apply(last) => {
                let objects = self.items.iter().filter(|item| is_up_to(item, last));
                let due = hooks
                    .iter()
                    .filter(|one| one.hook.as_ref().is_some_and(|it| it.weight <= last));
                let ids = objects.map(|item| &item.desired.id).chain(due.map(|hook| &hook.id));
                let (namespaces, groups): (HashSet<_>, HashSet<_>) =
                    ids.map(|id| (id.namespace.clone(), id.group.clone())).unzip();
                let is_needed = |id: &ObjectId| match id.is_namespace() {
                    true => namespaces.contains(&id.name),
                    false => {
                        id.name.split_once('.').is_some_and(|(_, group)| groups.contains(group))
                    }
                };
                let goes_first = |item: &Item| {
                    is_new_definition(item)
                        && (item.desired.rendered.wave.is_none() || is_needed(&item.desired.id))
                };
                self.apply_where(|item| is_up_to(item, last) || goes_first(item), first_apply).await
            }
            Step::AwaitHealth(last) => self.await_health(|item| is_up_to(item, last)).await?,
        })
    }

    async fn apply_where(
        &mut self,
        admits: impl Fn(&Item) -> bool + Sync,
        first_apply: bool,
    ) -> Flow {
        let admitted: Vec<bool> = self.items.iter().map(&admits).collect();
        self.apply(first_apply, admits).await;
        let settled =
            self.items.iter().zip(admitted).all(|(item, admitted)| !admitted || item.is_settled());
        if settled { Flow::Onward } else { Flow::Halt }
    }

    fn hooks_may_have_defined_kinds(&self) -> bool {
        !self.report.hooks.is_empty() && self.items.iter().any(lacks_its_kind)
    }

    /// What is left to do when the roll-out cannot go on.
    async fn after_halt(&mut self, hooks: &[Arc<Rendered>], due: &[Due<'_>]) -> Result<(), Error> {
        if self.report.waiting.as_ref().is_some_and(Waiting::precedes_the_apply) {
            // The hook may define a kind, or stop a workload on purpose.
            self.items
                .iter_mut()
                .filter(|item| lacks_its_kind(item))
                .for_each(|item| item.progress = Progress::Decided);
            return Ok(());
        }
        self.apply(false, |item| item.action.undoes_drift()).await;
        let has_failed = self.report.failures.iter().any(|failure| !failure.transient)
            || self.items.iter().filter_map(Item::error).any(|error| !error.is_transient());
        if has_failed {
            for due in due.iter().filter(|due| due.event.moment() == Moment::OnFailure) {
                if self.run_hook(*due, hooks).await? == Flow::Halt {
                    break;
                }
            }
        }
        Ok(())
    }
}

fn wave(item: &Item) -> i64 {
    item.desired.rendered.wave.unwrap_or(0)
}

/// For a Kustomization, which neither tests nor rolls back.
fn ever_runs(rendered: &Rendered) -> bool {
    let kinds = [Kind::Install, Kind::Upgrade, Kind::Delete];
    rendered.hook.as_ref().is_some_and(|hook| kinds.iter().any(|kind| hook.runs_in(*kind)))
}

fn is_new_definition(item: &Item) -> bool {
    let id = &item.desired.id;
    (id.is_namespace() || id.is_crd()) && matches!(item.action, Action::Create(_))
}

fn lacks_its_kind(item: &Item) -> bool {
    matches!(item.error(), Some(Error::UnknownKind(_)))
}

fn is_in_error(item: &Item) -> bool {
    item.error().is_some() && !lacks_its_kind(item)
}

/// Either may lack the namespace: one for its scope, the other for a default.
fn is_written_as(id: &ObjectId, written: &ObjectId) -> bool {
    id.name == written.name
        && id.is(&written.group, &written.kind)
        && (id.namespace == written.namespace
            || id.namespace.is_empty()
            || written.namespace.is_empty())
}

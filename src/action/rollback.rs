//! A rollback that a person asks for: where each owner goes, what that changes, and the pins.

use std::collections::HashSet;

use anyhow::{Context, anyhow, bail, ensure};
use chrono::Utc;
use futures::future::try_join_all;

use super::Report;

use crate::api::Kustomization;
use crate::api::kustomization_set::set_of;
use crate::cluster::{Client, Filter, Resource, store};
use crate::delivery::findings::Findings;
use crate::delivery::reason::{ARTIFACT_FAILED, BUILD_FAILED};
use crate::delivery::sync_policy::{Rules, winner};
use crate::delivery::{
    self, Direct, Environment, InventoryStore, Mode, OwnerObject, Session, Sources, StoredHistory,
    Writer,
};
use crate::manifest::NamespacedName;
use crate::render::Allowed;
use crate::rollout::history::Attempt;
use crate::rollout::pin::{PIN, Rollback};
use crate::rollout::revision::{in_full, is_same, short};
use crate::rollout::{History, Pin};
use crate::schedule::is_open;
use crate::sync::concurrently;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// A revision in the history, or any of the source. The default is the last healthy one.
    pub to: Option<&'a str>,
    pub hold: bool,
    pub user: &'a str,
}

/// The pin of one owner.
pub struct Plan {
    pub object: OwnerObject,
    pub rollback: Rollback,
    /// Of members that go the same way, only the first has them.
    pub findings: Option<Findings>,
    /// The findings lack its changes.
    pub is_unseen: bool,
    /// What the plan was made from.
    history: History,
}

pub async fn environment<'a>(
    client: &Client,
    allowed: Allowed,
    warn: &'a (dyn Fn(&str) + Sync),
) -> anyhow::Result<Direct<'a>> {
    let mut env = Direct::new(client, Sources::Announced, allowed, warn).await?;
    env.options.strict_substitutions = false;
    Ok(env)
}

/// Sets the pins, unless an owner has moved on. `argument` names the owner or the set in a command.
pub async fn carry_out(client: &Client, plans: &[Plan], argument: &str) -> anyhow::Result<Report> {
    let first = plans.first().context("every target is pinned already")?;
    try_join_all(plans.iter().map(|plan| plan.confirm(client))).await?;
    let pinned = concurrently(Vec::from_iter(plans.iter().map(|plan| plan.pin(client)))).await;
    let failures =
        Vec::from_iter(pinned.into_iter().filter_map(Result::err).map(|it| format!("{it:#}")));
    ensure!(failures.is_empty(), "{}", failures.join("\n"));

    let resume = format!("holdfast resume {argument} -n {}", first.object.meta().namespace);
    let mut report = Report::of(match first.rollback.hold {
        true => format!("Pinned until {resume}"),
        false => format!("Pinned until a new revision builds to something else, or until {resume}"),
    });
    let revert = plans.iter().find_map(|plan| Pin::from(plan.rollback.clone()).revert_command());
    revert.iter().for_each(|command| report.say(format!("To undo it in Git, run {command}")));
    Ok(report)
}

pub async fn of_owner(
    env: &Direct<'_>,
    object: OwnerObject,
    request: Request<'_>,
) -> anyhow::Result<Plan> {
    let history = StoredHistory::read(&env.home().client, &object).await?.history;
    let (to, build) = target(&object, &history, request.to)?;
    let mut plan = Plan::new(object, history, (&to, build.as_deref()), request);
    plan.preview(env, request).await.map(|()| plan)
}

/// The members that the set's latest change has reached go back, and the others stay where they are.
pub async fn of_set(
    env: &Direct<'_>,
    set: &NamespacedName,
    request: Request<'_>,
) -> anyhow::Result<Vec<Plan>> {
    let client = &env.home().client;
    let read = async |object: OwnerObject| {
        StoredHistory::read(client, &object).await.map(|it| (object, it.history))
    };
    let all = concurrently(Vec::from_iter(members(client, set).await?.into_iter().map(read))).await;
    let mut all = all.into_iter().collect::<Result<Vec<_>, _>>()?;
    all.sort_by_key(|(object, _)| object.owner());
    let latest = latest_change(all.iter().map(|(_, history)| history)).cloned();
    let latest = latest
        .with_context(|| format!("no target of KustomizationSet {set} has applied anything"))?;

    let (mut plans, mut shown, mut undone) =
        (Vec::new(), HashSet::new(), vec![latest.revision.clone()]);
    for (object, history) in all {
        let Some(current) =
            history.current().filter(|_| request.to.is_some() || Pin::of(object.meta()).is_none())
        else {
            continue;
        };
        // One that has joined with the change has nothing to go back to.
        let goes_back = request.to.is_some()
            || (is_same_change(current, &latest) && history.last_healthy().is_some());
        let (to, build) = match goes_back {
            true => target(&object, &history, request.to)?,
            false => (current.revision.clone(), current.build.clone()),
        };
        let mut plan = Plan::new(object, history, (&to, build.as_deref()), request);
        let stage = plan.object.stage();
        undone.extend(stage.as_ref().filter(|_| goes_back).map(|it| it.revision.clone()));
        if plan.moves() && shown.insert((stage.map(|it| it.name), plan.object.source(), to)) {
            plan.preview(env, request).await?;
        }
        plans.push(plan);
    }
    undone.sort();
    undone.dedup();
    plans.iter_mut().for_each(|plan| plan.rollback.rejected.extend(undone.clone()));
    Ok(plans)
}

pub async fn members(client: &Client, set: &NamespacedName) -> anyhow::Result<Vec<OwnerObject>> {
    let all =
        store::list::<Kustomization>(client, &Filter::default().within(&set.namespace)).await?;
    Ok(all
        .into_iter()
        .filter(|it| set_of(&it.meta).as_ref() == Some(set))
        .map(OwnerObject::from)
        .collect())
}

/// A later stage may have begun an older change since, so one that another has followed does not count.
fn latest_change<'a>(histories: impl Iterator<Item = &'a History>) -> Option<&'a Attempt> {
    let from_git = |it: &&Attempt| it.build.is_some() && it.pin.is_none();
    let all = Vec::from_iter(histories.flat_map(|it| &it.attempts).filter(from_git));
    let newer = all
        .iter()
        .filter_map(|it| it.previous.as_ref().filter(|previous| **previous != it.revision));
    let followed = HashSet::<_>::from_iter(newer);
    all.iter().max_by_key(|it| (!followed.contains(&it.revision), it.started)).copied()
}

/// A later stage may meet a change first in a later revision.
fn is_same_change(a: &Attempt, b: &Attempt) -> bool {
    is_same(&a.revision, &b.revision) || (a.previous.is_some() && a.previous == b.previous)
}

/// The revision, and what it has built to if the history knows.
fn target(
    object: &OwnerObject,
    history: &History,
    to: Option<&str>,
) -> anyhow::Result<(String, Option<String>)> {
    let owner = object.owner();
    let look = format!("holdfast history {} -n {}", owner.argument(), owner.key.namespace);
    // A release that was taken over has had revisions before its first attempt here.
    let of_status = StoredHistory::in_status(object);
    let history = if to.is_none() && history.attempts.len() == 1 && owner.is_helm_release() {
        &of_status
    } else {
        history
    };
    match (to.map_or_else(|| history.last_healthy(), |text| history.find(text)), to) {
        (Some(attempt), _) => Ok((attempt.revision.clone(), attempt.build.clone())),
        (None, Some(text)) if owner.is_helm_release() => Ok((text.into(), None)),
        (None, Some(text)) => Ok((
            in_full(text)
                .map_err(|why| anyhow!("--to: {why}; {look} lists those that {owner} has had"))?,
            None,
        )),
        (None, None) => bail!(
            "the history of {owner} has no healthy revision before the current one: see {look}, and name one with --to"
        ),
    }
}

impl Plan {
    fn new(
        object: OwnerObject,
        history: History,
        (to, build): (&str, Option<&str>),
        request: Request,
    ) -> Self {
        let attempted =
            object.status().attempted_revision.filter(|_| !object.owner().is_helm_release());
        let from = attempted.or(history.current().map(|it| it.revision.as_str())).unwrap_or(to);
        let mut rollback = Rollback {
            by: Some(request.user.into()),
            hold: request.hold,
            ..history.rollback(from, to, build)
        };
        // What an earlier rollback has undone stays undone.
        let earlier = Pin::of(object.meta())
            .and_then(|it| it.rollback)
            .map(|it| it.rejected)
            .unwrap_or_default();
        rollback.rejected.extend(earlier.into_iter().filter(|it| Some(it.as_str()) != build));
        rollback.rejected.sort();
        rollback.rejected.dedup();
        Self { object, rollback, findings: None, is_unseen: false, history }
    }

    /// Whether it changes the build, as opposed to holding the owner where it is.
    pub fn moves(&self) -> bool {
        !self.rollback.build.as_ref().is_some_and(|build| self.history.is_at(build))
    }

    /// Fails unless the revision can be had and builds.
    async fn preview(&mut self, env: &Direct<'_>, request: Request<'_>) -> anyhow::Result<()> {
        let (owner, mut findings) = (self.object.owner(), Findings::default());
        let mut delivery =
            self.object.delivery(env.options()).with_context(|| owner.to_string())?;
        delivery.pin = Some(Pin { revision: self.rollback.to.clone(), rollback: None });
        findings.warnings.extend(delivery.look_up_policy(env).await.err().map(|it| it.message));
        let store = InventoryStore::open(&env.home().client, &owner, Writer::Apply).await?;
        let outcome =
            delivery::run(env, &delivery, &store, &mut Session::default(), Mode::Diff).await;
        match outcome.result {
            Ok(mut delivered) => {
                let name = outcome.release.map(|it| it.name);
                let build = name.clone().unwrap_or_else(|| delivered.build.digest().to_string());
                let to = name.unwrap_or_else(|| self.rollback.to.clone());
                *self = Self::new(
                    self.object.clone(),
                    std::mem::take(&mut self.history),
                    (&to, Some(&build)),
                    request,
                );
                findings.add(&mut delivered, None);
            }
            // A cluster that is away must not keep the others of a set from going back.
            Err(problem) if problem.is_transient() && !owner.is_helm_release() => {
                self.is_unseen = true;
                findings
                    .warnings
                    .push(format!("the changes to {owner} cannot be shown: {problem}"));
            }
            Err(problem)
                if [ARTIFACT_FAILED, BUILD_FAILED].contains(&problem.reason)
                    && !owner.is_helm_release() =>
            {
                bail!(
                    "{owner} is not rolled back: {problem}\nIf only the cluster can reach the source, set the annotation {PIN} with kubectl."
                )
            }
            Err(problem) => bail!("{owner} is not rolled back: {problem}"),
        }
        findings
            .warnings
            .extend(self.delay(env).await.map(|why| format!("the rollback waits, since {why}")));
        self.findings = Some(findings);
        Ok(())
    }

    async fn delay(&self, env: &Direct<'_>) -> Option<String> {
        let (meta, now) = (self.object.meta(), Utc::now());
        if let Some(pause) = self.object.pause(now) {
            return Some(format!("{} is {pause}", self.object.owner()));
        }
        let rules = Rules::read(winner(&env.policies(&meta.namespace).await.ok()?, meta)?).ok()?;
        (!is_open(&rules.windows, now))
            .then(|| format!("the windows of SyncPolicy {} are closed", rules.name))
    }

    /// Fails if the owner has moved on since the plan was made.
    async fn confirm(&self, client: &Client) -> anyhow::Result<()> {
        let now = StoredHistory::read(client, &self.object).await?.history;
        let build = |history: &History| history.current().map(|it| it.build.clone());
        ensure!(
            build(&now) == build(&self.history),
            "{} has changed meanwhile, and nothing was rolled back: run this again",
            self.object.owner()
        );
        Ok(())
    }

    async fn pin(&self, client: &Client) -> anyhow::Result<()> {
        let owner = self.object.owner();
        let patched = client
            .patch(&Resource::from(owner.kind).named(&owner.key), &self.rollback.patch())
            .await;
        patched.map(drop).with_context(|| format!("{owner} is not pinned"))
    }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (owner, from, to) =
            (self.object.owner(), short(&self.rollback.from), short(&self.rollback.to));
        match self.moves() {
            true => write!(f, "{owner} goes from {from} to {to}"),
            false => write!(f, "{owner} stays at {to}"),
        }
    }
}

//! A set with stages: gathering what is known, storing what is decided, and then telling the members.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{SubsecRound, Utc};

use super::rollouts::Rollouts;
use super::targets::{Refused, Targets};
use super::{Controller, Set, Wanted, status};
use crate::api::kustomization_set::clusters::Cluster;
use crate::api::kustomization_set::members::{Member, TEMPLATE_DIGEST};
use crate::api::kustomization_set::stages::Staged;
use crate::api::kustomization_set::{Spec, Status};
use crate::api::source;
use crate::changeset::Owner;
use crate::cluster::Error;
use crate::controller::runtime::{Next, Priority};
use crate::delivery::{self, Environment, OwnerObject, Problem};
use crate::manifest::{NamespacedName, text};
use crate::rollout::Pin;
use crate::rollout::stages::{Decision, Progress, Stage, decide};
use crate::source::{Artifact, SourceRef, Unavailable};

/// What is kept of a set between its runs. A restart loses it, and nothing with it.
#[derive(Default)]
pub struct Session {
    /// A new revision of one of them wakes the set.
    pub sources: HashSet<SourceRef>,
    /// The revisions of its rollouts, which later stages then need not fetch again.
    artifacts: Vec<Arc<Artifact>>,
    refused: Refused,
}

impl Controller {
    fn with_session<T>(&self, set: &Set, change: impl FnOnce(&mut Session) -> T) -> T {
        change(self.sessions.lock().entry(set.meta.key()).or_default())
    }

    /// It returns the set as it is after the write that goes ahead of all others.
    pub(super) async fn roll_out(
        &self,
        set: &Set,
        (spec, stages): (&Spec, &[Stage]),
        clusters: &[Cluster],
        members: &[Member],
    ) -> Result<(Set, Status, Next), Error> {
        let mut rollouts = Rollouts::new(&set.meta, spec, &set.status, clusters, members);
        let newest = self.newest_revisions(set, &rollouts);
        if let Some(source) = rollouts.sources().find(|it| self.has_includes(it)) {
            let why = format!(
                "spec.stages: {source} has spec.include, whose commits would reach every target at once: use submodules, or remove the stages"
            );
            return Ok((set.clone(), status::failed(set, &why), Next::default()));
        }
        newest.into_iter().for_each(|newest| rollouts.add_newest(newest));
        self.freeze(set, members).await?;
        let mut targets = self.targets(set, &rollouts, members);
        let decisions = self.decide(set, stages, &mut targets).await;
        let decided =
            rollouts.store(decisions.iter().map(|it| it.progress.clone()).collect(), &set.status);
        let entered =
            |status: &Status| Vec::from_iter(status.stages.iter().map(|it| it.rollout.clone()));
        let stored = match entered(&decided) == entered(&set.status) {
            true => set.clone(),
            false => self.caches.sets.write_status(set, &decided).await?,
        };

        let wanted =
            Vec::from_iter(members.iter().map(|member| wanted(member, &decisions, &targets)));
        let (counted, next, errors) = self.converge(&stored, spec, &wanted).await;
        let refusal = |(member, error): (&Member, Error)| {
            let rollout = decision_for(member, &decisions)?.progress.rollout.clone()?;
            (!error.is_transient()).then(|| (member.name.clone(), (rollout, error.to_string())))
        };
        let refused = Refused::from_iter(errors.into_iter().filter_map(refusal));
        if refused != targets.refused {
            self.queue.wake(&set.meta.key(), Priority::Urgent);
        }
        self.with_session(set, |session| {
            let is_used = |it: &Artifact| {
                decided
                    .rollouts
                    .iter()
                    .flat_map(|one| one.revisions.values())
                    .any(|one| *one == it.revision)
            };
            session.artifacts.retain(|it| is_used(it));
            session.refused = refused;
        });
        let status = status::with_stages(&set.meta, counted, decided);
        Ok((stored, status, next.or_at(decisions.iter().filter_map(|it| it.due).min())))
    }

    /// They change its files, and not its revision.
    fn has_includes(&self, source: &SourceRef) -> bool {
        self.sources.get(source).is_some_and(
            |it| matches!(&it.spec, Ok(source::Spec::Git(spec)) if !spec.include.is_empty()),
        )
    }

    /// `None` while a source has yet to be fetched.
    fn newest_revisions(&self, set: &Set, rollouts: &Rollouts) -> Option<BTreeMap<String, String>> {
        let is_allowed = |it: &&SourceRef| {
            !self.owners.options().no_cross_namespace_refs
                || it.name.namespace == set.meta.namespace
        };
        let sources = HashSet::from_iter(rollouts.sources().filter(is_allowed).cloned());
        self.with_session(set, |session| session.sources.clone_from(&sources));
        let (mut revisions, mut are_known) = (BTreeMap::new(), true);
        for source in sources {
            let revision = match self.sources.artifact(&source) {
                Ok(artifact) => self.with_session(set, |session| {
                    session.artifacts.retain(|it| !Arc::ptr_eq(it, &artifact));
                    session.artifacts.push(artifact.clone());
                    Some(artifact.revision.clone())
                }),
                // A server that is down is no new rollout.
                Err(why) => {
                    are_known &= why != Unavailable::Pending;
                    self.sources
                        .get(&source)
                        .and_then(|it| Some(it.status.artifact.as_ref()?.revision.clone()))
                }
            };
            revisions.extend(revision.map(|it| (source.to_string(), it)));
        }
        are_known.then_some(revisions)
    }

    /// Keeps a member that is older than the stages where it is, until a rollout reaches it.
    async fn freeze(&self, set: &Set, members: &[Member]) -> Result<(), Error> {
        for child in
            self.children(&set.meta.key()).iter().filter(|it| Staged::of(&it.meta).is_none())
        {
            let stage = members
                .iter()
                .find(|it| it.name == child.meta.name)
                .and_then(|it| it.stage.clone());
            if let Some((name, revision)) = stage.zip(child.status.last_attempted_revision.clone())
            {
                self.stage(child, Some(&Staged { name, revision })).await?;
            }
        }
        Ok(())
    }

    fn targets<'a>(
        &self,
        set: &'a Set,
        rollouts: &'a Rollouts,
        members: &'a [Member],
    ) -> Targets<'a> {
        let owner = |member: &Member| {
            Owner::kustomization(NamespacedName::new(&set.meta.namespace, &member.name))
        };
        // Before the statuses are read, so that one which is checked meanwhile does not count yet.
        let unchecked = members
            .iter()
            .filter(|it| self.owners.is_unchecked(&owner(it)))
            .map(|it| it.name.clone())
            .collect();
        let children = self
            .children(&set.meta.key())
            .into_iter()
            .map(|it| (it.meta.name.to_string(), it))
            .collect();
        let (refused, now) =
            (self.with_session(set, |it| it.refused.clone()), Utc::now().trunc_subsecs(3));
        Targets {
            set: &set.meta,
            rollouts,
            members,
            children,
            unchecked,
            refused,
            needless: HashSet::new(),
            now,
        }
    }

    /// Nobody is asked to approve a rollout that changes nothing in their stage.
    async fn decide(
        &self,
        set: &Set,
        stages: &[Stage],
        targets: &mut Targets<'_>,
    ) -> Vec<Decision> {
        let mut decisions = decide(stages, &set.status.stages, targets);
        for index in 0..stages.len() {
            if let Some(Progress { name, next: Some(next), approval: Some(digest), .. }) =
                decisions.get(index).map(|it| &it.progress)
                && self.changes_nothing(name, next, targets).await.unwrap_or(false)
            {
                targets.needless.insert(digest.clone());
                decisions = decide(stages, &set.status.stages, targets);
            }
        }
        decisions
    }

    /// Whether each member has applied just what the rollout builds for it.
    async fn changes_nothing(
        &self,
        stage: &str,
        rollout: &str,
        targets: &Targets<'_>,
    ) -> Result<bool, Problem> {
        for member in targets.of(stage) {
            let (manifest, revision) =
                targets.rollouts.of(member, rollout).map_err(Problem::failed)?;
            let template = text(&manifest["metadata"]["annotations"][TEMPLATE_DIGEST]);
            let child = targets.children.get(&member.name).filter(|it| {
                it.meta.annotation(TEMPLATE_DIGEST) == Some(template) && Pin::of(&it.meta).is_none()
            });
            let Some(object) = child.cloned().map(OwnerObject::from) else { return Ok(false) };
            let (env, mut delivery) = (&*self.owners, object.delivery(self.owners.options())?);
            delivery.stage =
                Some(Staged { name: format!("before {stage}"), revision: revision.clone() });
            let artifact = delivery::artifact_at(env, &delivery, Some(revision)).await?;
            if !object
                .status()
                .was_applied(delivery::render(env, &delivery, &artifact).await?.digest())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn decision_for<'a>(member: &Member, decisions: &'a [Decision]) -> Option<&'a Decision> {
    decisions.iter().find(|it| Some(&it.progress.name) == member.stage.as_ref())
}

/// One that has its stage's rollout is kept in step with that. Any other waits for its turn.
fn wanted<'a>(member: &'a Member, decisions: &[Decision], targets: &Targets) -> Wanted<'a> {
    let manifest =
        decision_for(member, decisions).and_then(|Decision { progress, update, .. }| {
            let rollout = progress.rollout.as_ref()?;
            let is_due = targets.has(member, rollout)
                || targets.refusal(member, rollout).is_some()
                || (update.contains(&member.target) && !targets.is_set_aside(member));
            match targets.rollouts.of(member, rollout) {
                Ok(_) => is_due.then(|| targets.rollouts.manifest(member, rollout)),
                Err(why) => (targets.rollouts.newest() == Some(rollout)).then_some(Err(why)),
            }
        });
    Wanted { member, manifest: manifest.transpose() }
}

//! The members of a set as [`crate::rollout::stages`] sees them.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};

use super::children::Child;
use super::rollouts::Rollouts;
use crate::api::kustomization_set::members::Member;
use crate::api::kustomization_set::stages::{ROLLOUT, Staged};
use crate::api::sync_policy::WAITING;
use crate::api::{ConditionStatus, Conditions, shorten};
use crate::delivery::reason::DEPENDENCY_NOT_READY;
use crate::manifest::Meta;
use crate::rollout::revision::is_same;
use crate::rollout::stages::{Approval, Facts, Stage, State, Target};
use crate::rollout::{Pin, approver};

const LONGEST_MESSAGE: usize = 2000;

/// For each member whose Kustomization the server has refused: under which rollout, and why.
pub type Refused = HashMap<String, (String, String)>;

pub struct Targets<'a> {
    pub set: &'a Meta,
    pub rollouts: &'a Rollouts,
    pub members: &'a [Member],
    pub children: HashMap<String, Child>,
    /// The members whose status may be that of an earlier process.
    pub unchecked: HashSet<String>,
    pub refused: Refused,
    /// The digests of approvals whose rollout changes nothing in its stage.
    pub needless: HashSet<String>,
    pub now: DateTime<Utc>,
}

impl Targets<'_> {
    pub fn of(&self, stage: &str) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |it| it.stage.as_deref() == Some(stage))
    }

    pub fn has(&self, member: &Member, rollout: &str) -> bool {
        self.children
            .get(&member.name)
            .is_some_and(|it| it.meta.annotation(ROLLOUT) == Some(rollout))
    }

    /// Its pin would count as a failure on any rollout that it were given.
    pub fn is_set_aside(&self, member: &Member) -> bool {
        self.children
            .get(&member.name)
            .is_some_and(|it| it.pause(self.now).is_some() && Pin::of(&it.meta).is_some())
    }

    pub fn refusal(&self, member: &Member, rollout: &str) -> Option<&String> {
        self.refused.get(&member.name).filter(|(under, _)| under == rollout).map(|(_, why)| why)
    }

    fn target(&self, member: &Member, rollout: Option<&str>) -> Target {
        let is_updated = rollout.is_some_and(|it| self.has(member, it));
        let state = self.children.get(&member.name).map_or(State::Absent, |it| self.state(it));
        let is_paused =
            self.children.get(&member.name).is_some_and(|it| it.pause(self.now).is_some());
        let state = if is_paused && !is_updated { State::Paused } else { state };
        let (is_updated, state) = match rollout.filter(|_| !is_paused) {
            Some(rollout) if let Some(why) = self.refusal(member, rollout) => {
                (true, State::Failed(why.clone()))
            }

            Some(rollout) if !is_updated && let Err(why) = self.rollouts.of(member, rollout) => {
                // Its variables or its source may be newer than this rollout.
                (
                    true,
                    if self.rollouts.newest() == Some(rollout) {
                        State::Failed(why)
                    } else {
                        State::Blocked
                    },
                )
            }
            _ => (is_updated, state),
        };
        Target { name: member.target.clone(), is_updated, state }
    }

    fn state(&self, child: &Child) -> State {
        let (meta, conditions) = (&child.meta, &child.status.conditions);
        let revision = Staged::of(meta).map(|it| it.revision).unwrap_or_default();
        let pin = Pin::of(meta).filter(|it| !is_same(&it.revision, &revision));
        let healthy = conditions.get(Conditions::HEALTHY);
        let failed = |why: &str| State::Failed(shorten(why, LONGEST_MESSAGE));
        let is_applied =
            child.status.last_applied_revision.as_ref().is_some_and(|it| is_same(it, &revision));
        let (is_seen, is_paused) =
            (Staged::is_seen(meta, conditions), child.pause(self.now).is_some());
        let is_unhealthy = is_seen && healthy.is_some_and(|it| it.status == ConditionStatus::False);
        match conditions.get(Conditions::READY) {
            // A pause does not take back what it has found out about the revision.
            _ if is_paused && let Some(pin) = &pin => failed(&pin.to_string()),
            _ if is_paused && !is_unhealthy => State::Paused,
            _ if !is_seen => State::Progressing,
            _ if conditions.is_true(WAITING) => State::Blocked,
            _ if let Some(pin) = pin => failed(&pin.to_string()),
            Some(ready) if ready.reason == DEPENDENCY_NOT_READY => State::Blocked,
            Some(ready) if ready.status == ConditionStatus::False => failed(&ready.message),
            // Just after the end of a pin it is still Ready on the pinned revision.
            Some(ready) if ready.status == ConditionStatus::True && is_applied => {
                match healthy.unwrap_or(ready) {
                    healthy if healthy.status == ConditionStatus::True => {
                        // A status has whole seconds.
                        let since = ready.last_transition_time.max(healthy.last_transition_time);
                        let since =
                            since.checked_add_signed(TimeDelta::seconds(1)).unwrap_or(since);
                        State::Healthy {
                            since,
                            is_confirmed: !self.unchecked.contains(meta.name.as_str()),
                        }
                    }
                    _ => State::Blocked,
                }
            }
            _ => State::Progressing,
        }
    }
}

impl Facts for Targets<'_> {
    fn now(&self) -> DateTime<Utc> {
        self.now
    }

    fn newest(&self) -> Option<&str> {
        self.rollouts.newest()
    }

    fn targets(&self, stage: &Stage, rollout: Option<&str>) -> Vec<Target> {
        self.of(&stage.name).map(|member| self.target(member, rollout)).collect()
    }

    fn approval(&self, digest: &str) -> Approval {
        match approver(self.set, digest) {
            Some(user) => Approval::GivenBy(user),
            None if self.needless.contains(digest) => Approval::Needless,
            None => Approval::Missing,
        }
    }
}

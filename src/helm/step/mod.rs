//! What a release needs next. It follows from its records, its spec and the counts in its status
//! alone, so a restart goes on where the last process stopped.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::digests;
use super::record::{
    ABANDONED, Action, FAILED, MOVED, Revision, SUCCEEDED, Status, name_by_values,
};
use crate::api::helm_release::{self, ReleaseAction, Remediation, Remedy, Snapshot, Spec};
use crate::manifest::Digest;

const DEFAULT_HISTORY: i64 = 5;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// What a release is to be rendered from.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub chart_name: String,
    /// With the digits of its digest, where it has one.
    pub chart_version: String,
    /// As the chart itself has it.
    pub own_version: String,
    pub chart_digest: Option<String>,
    pub config_digest: Digest,
    pub post_renderers_digest: Option<String>,
    pub common_metadata_digest: Option<String>,
    pub namespace: String,
    /// Covers all of the above, and the release's name.
    pub inputs: String,
}

impl Wanted {
    /// That of its [`Revision`].
    pub fn name(&self) -> String {
        format!("{}@{}", self.chart_version, self.inputs)
    }

    /// Those that it would have, had another program made it.
    pub fn names_by_values(&self) -> [String; 2] {
        [&self.chart_version, &self.own_version]
            .map(|it| name_by_values(it, &self.config_digest.to_string()))
    }
}

/// The failures since the spec, the chart or the values last changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failures {
    pub install: i64,
    pub upgrade: i64,
    pub last_action: ReleaseAction,
}

/// The durations of the spec that decisions depend on.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    /// How long another program may take over an operation.
    pub timeout: Duration,
    /// Those of `RetryOnFailure`.
    pub install_retry: Option<Duration>,
    pub upgrade_retry: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub spec: &'a Spec,
    pub status: &'a helm_release::Status,
    pub generation: i64,
    pub delays: Delays,
    pub wanted: &'a Wanted,
    /// Oldest first.
    pub revisions: &'a [Revision],
    pub is_forced: bool,
    pub is_reset: bool,
    /// A window or an approval holds back any new revision.
    pub is_gate_closed: bool,
    /// The revision that it is pinned to, which `wanted` then describes.
    pub pinned: Option<&'a Revision>,
    /// When this process last saw an action fail.
    pub failed_at: Option<DateTime<Utc>>,
    pub now: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Render a new revision, and roll it out.
    Release(Action),
    /// Go on with the latest revision, which is pending, or has failed and may still come right.
    Resume,
    Test,
    /// Look after the deployed revision: its drift, and the deletions that were held.
    Keep,
    /// Make a new revision of the one with this number.
    Rollback(u64),
    Uninstall,
    /// Prune what the revision with this number lacks.
    CleanUp(u64),
    /// Mark a pending revision as failed, so that another can follow.
    Abandon,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub step: Step,
    pub then: Then,
}

/// Why the step is not the one that would bring the release to its spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Nothing,
    After(Duration),
    GateOpens,
    RetriesExceeded,
}

pub fn decide(facts: &Facts) -> Decision {
    let now = |step| Decision { step, then: Then::Nothing };
    if let Some(pinned) = facts.pinned {
        return facts.roll_back_to(pinned);
    }
    let Some(latest) = facts.installed() else { return facts.attempt(Step::Wait) };
    if latest.status.is_pending() {
        return facts.pending(latest);
    }
    let is_wanted = facts.is_wanted(latest);
    if is_wanted && !facts.is_forced {
        if !facts.has_failed(latest) {
            return now(if facts.is_untested(latest) { Step::Test } else { Step::Keep });
        }
        if let Some(remedy) = facts.remedy().filter(|_| latest.action() != Some(Action::Rollback)) {
            return now(remedy);
        }
    }
    let Spec { upgrade, rollback, .. } = facts.spec;
    let before = match latest.action() {
        Some(Action::Upgrade) if upgrade.cleanup_on_fail && is_wanted => facts.last_good(),
        Some(Action::Rollback) if rollback.cleanup_on_fail => facts.revisions.iter().rev().nth(1),
        _ => None,
    };
    facts.attempt(match before {
        _ if latest.status == Status::Deployed => Step::Keep,
        _ if latest.status != Status::Failed => Step::Wait,
        Some(before) => Step::CleanUp(before.number),
        None if is_wanted && latest.stamp.is_some() => Step::Resume,
        None => Step::Wait,
    })
}

impl<'a> Facts<'a> {
    /// The latest revision, unless that is uninstalled.
    pub fn installed(&self) -> Option<&'a Revision> {
        self.revisions.last().filter(|it| it.status != Status::Uninstalled)
    }

    /// Whether it was rendered from what is wanted now. That of another program does not say what
    /// it was post-rendered with, so the status does.
    pub fn is_wanted(&self, revision: &Revision) -> bool {
        let Self { wanted, status, .. } = self;
        if let Some(pinned) = self.pinned {
            return revision.name() == pinned.name();
        }
        if let Some(inputs) = revision.inputs() {
            return inputs == wanted.inputs;
        }
        // helm-controller puts a tag that is no version before it.
        let digest =
            self.snapshot(revision).and_then(|it| it.oci_digest.as_ref()?.rsplit('@').next());
        let post_renderers = status.observed_post_renderers_digest.as_ref();
        (&revision.chart_name, &revision.namespace) == (&wanted.chart_name, &wanted.namespace)
            && [&wanted.chart_version, &wanted.own_version].contains(&&revision.chart_version)
            && digest.is_none_or(|digest| Some(digest) == wanted.chart_digest.as_deref())
            && revision.config_digest == wanted.config_digest
            && post_renderers.filter(|it| !digests::is_of_empty_list(it))
                == wanted.post_renderers_digest.as_ref()
            && status.observed_common_metadata_digest == wanted.common_metadata_digest
    }

    /// What the status says of it.
    pub fn snapshot(&self, revision: &Revision) -> Option<&'a Snapshot> {
        self.status.history.iter().flatten().find(|it| {
            it.version == revision.number
                && it.last_deployed.timestamp() == revision.last_deployed.timestamp()
        })
    }

    /// An install or an upgrade, which is then due.
    pub fn next_action(&self) -> Action {
        match self.installed() {
            // Its objects may be new ones then, which need what an install does.
            Some(latest) if !matches!(latest.inputs(), Some(MOVED | ABANDONED)) => Action::Upgrade,
            _ => Action::Install,
        }
    }

    /// `idle` is what to do for as long as the next install or upgrade may not begin.
    fn attempt(&self, idle: Step) -> Decision {
        let since = self.revisions.last().map(|it| it.last_deployed).max(self.failed_at);
        let left =
            |delay: Duration| since.map_or(Duration::ZERO, |since| self.left_of(delay, since));
        let (count, retries) = (self.count(), self.remediation().retries);
        let backoff = Duration::from_secs(1 << (count - 1).clamp(0, 16)).min(LONGEST_BACKOFF);
        let then = match self.retry_interval() {
            _ if count == 0 || self.is_forced => Then::After(Duration::ZERO),
            Some(interval) => Then::After(left(interval)),
            None if retries >= 0 && count > retries => Then::RetriesExceeded,
            None => Then::After(left(backoff)),
        };
        match then {
            Then::After(Duration::ZERO) if self.is_gate_closed => {
                Decision { step: idle, then: Then::GateOpens }
            }
            Then::After(Duration::ZERO) => {
                Decision { step: Step::Release(self.next_action()), then: Then::Nothing }
            }
            then => Decision { step: idle, then },
        }
    }

    fn pending(&self, latest: &Revision) -> Decision {
        let goes_on = match latest.action().filter(|_| latest.status != Status::Uninstalling) {
            Some(Action::Rollback) => self.count() > 0 && !self.is_forced,
            Some(_) => self.is_wanted(latest) && !self.is_forced,
            // Another program may be at work on it.
            None => {
                let since = latest.deleted.unwrap_or(latest.last_deployed);
                return match self.left_of(self.delays.timeout, since) {
                    Duration::ZERO => Decision { step: Step::Abandon, then: Then::Nothing },
                    left => Decision { step: Step::Wait, then: Then::After(left) },
                };
            }
        };
        match (goes_on, self.is_gate_closed) {
            (true, _) => Decision { step: Step::Resume, then: Then::Nothing },
            (false, true) => Decision { step: Step::Resume, then: Then::GateOpens },
            (false, false) => Decision { step: Step::Abandon, then: Then::Nothing },
        }
    }

    /// There is nothing to retry or to remedy: a rollback that has failed may still come right.
    fn roll_back_to(&self, pinned: &Revision) -> Decision {
        let latest = self.installed();
        let idle = match latest.map(|it| it.status) {
            Some(Status::Deployed) => Step::Keep,
            _ => Step::Wait,
        };
        let step = match latest {
            Some(it) if it.status.is_pending() && (it.stamp.is_none() || !self.is_wanted(it)) => {
                return self.pending(it);
            }
            Some(it) if self.is_wanted(it) && it.status == Status::Deployed => Step::Keep,
            Some(it)
                if self.is_wanted(it)
                    && (it.status.is_pending() || it.action() == Some(Action::Rollback)) =>
            {
                Step::Resume
            }
            _ if self.is_gate_closed => return Decision { step: idle, then: Then::GateOpens },
            _ => Step::Rollback(pinned.number),
        };
        Decision { step, then: Then::Nothing }
    }

    fn left_of(&self, delay: Duration, since: DateTime<Utc>) -> Duration {
        delay.saturating_sub((self.now - since).to_std().unwrap_or_default())
    }

    /// For a latest revision that has failed.
    fn remedy(&self) -> Option<Step> {
        let (count, action) = (self.count(), self.active());
        let Remediation { retries, remediate_last_failure, .. } = *self.remediation();
        let by_default = action == ReleaseAction::Upgrade && retries > 0;
        let is_due =
            retries < 0 || count <= retries || remediate_last_failure.unwrap_or(by_default);
        if count == 0 || !is_due || self.retry_interval().is_some() {
            return None;
        }
        let rollback = self.last_good().map(|good| Step::Rollback(good.number));
        match (action, self.spec.upgrade.remediation.strategy) {
            // After a move, there is a release to go back to.
            (ReleaseAction::Install, _) => rollback.or(Some(Step::Uninstall)),
            (ReleaseAction::Upgrade, Some(Remedy::Uninstall)) => Some(Step::Uninstall),
            (ReleaseAction::Upgrade, _) => rollback,
        }
    }

    /// The newest revision before the latest that was deployed and failed no test.
    fn last_good(&self) -> Option<&'a Revision> {
        let earlier = self.revisions.iter().rev().skip(1);
        earlier.take_while(|it| it.status != Status::Uninstalled).find(|it| {
            matches!(it.status, Status::Deployed | Status::Superseded) && !self.has_failed_tests(it)
        })
    }

    /// The numbers of the revisions beyond `maxHistory`. One to roll back to always stays.
    pub fn surplus(&self) -> Vec<u64> {
        let most = usize::try_from(self.spec.max_history.unwrap_or(DEFAULT_HISTORY)).unwrap_or(0);
        let count = if most == 0 { 0 } else { self.revisions.len().saturating_sub(most) };
        let stays = [self.revisions.last(), self.last_good()].map(|it| it.map(|it| it.number));
        let spare = self.revisions.iter().filter(|it| it.status != Status::Deployed);
        spare.map(|it| it.number).filter(|it| !stays.contains(&Some(*it))).take(count).collect()
    }

    pub fn has_failed(&self, revision: &Revision) -> bool {
        // What `helm test` once found in a release is no reason to upgrade it at its takeover.
        let is_judged = revision.stamp.is_some() || self.stored_failures().sum() > 0;
        revision.status != Status::Deployed || (is_judged && self.has_failed_tests(revision))
    }

    pub fn ignores_tests(&self) -> bool {
        self.remediation().ignore_test_failures.unwrap_or(self.spec.test.ignore_failures)
    }

    fn has_failed_tests(&self, revision: &Revision) -> bool {
        !self.ignores_tests() && self.phases(revision).any(|(_, phase)| phase == Some(FAILED))
    }

    /// Of each test that is to run, by its name.
    pub fn phases<'b>(
        &self,
        revision: &'b Revision,
    ) -> impl Iterator<Item = (&'b str, Option<&'b str>)> {
        let (test, all) = (&self.spec.test, revision.tests.iter());
        let chosen = all.filter(|(name, _)| test.enable && test.admits(name));
        chosen.map(|(name, hook)| (name.as_str(), hook.phase.as_deref()))
    }

    /// A takeover runs no hook, and a rollback goes to what was good.
    pub fn is_untested(&self, revision: &Revision) -> bool {
        matches!(revision.action(), Some(Action::Install | Action::Upgrade))
            && self.phases(revision).all(|(_, phase)| phase != Some(FAILED))
            && self.phases(revision).any(|(_, phase)| phase != Some(SUCCEEDED))
    }

    /// With that of the latest revision, where the status has yet to tell of it.
    pub fn failures(&self) -> Failures {
        let mut failures = self.stored_failures();
        // A superseded one is the latest only because its successor's Secret was deleted.
        let has_ended = |it: &Revision| matches!(it.status, Status::Deployed | Status::Failed);
        let latest = self.installed().filter(|it| has_ended(it) && self.is_wanted(it));
        match latest {
            Some(latest) if !self.has_failed(latest) && !self.is_untested(latest) => {
                (failures.install, failures.upgrade) = (0, 0);
            }
            Some(latest) if self.has_failed(latest) && !self.is_counted(latest) => {
                match latest.action() {
                    Some(Action::Install) => failures.install = failures.install.saturating_add(1),
                    Some(Action::Upgrade) => failures.upgrade = failures.upgrade.saturating_add(1),
                    Some(Action::Rollback) | None => {}
                }
            }
            _ => {}
        }
        failures
    }

    fn is_counted(&self, revision: &Revision) -> bool {
        self.snapshot(revision).is_some_and(|told| {
            let mut tests = told.test_hooks.iter().flatten();
            told.status == Status::Failed.to_string()
                || tests.any(|(_, it)| it.phase.as_deref() == Some(FAILED))
        })
    }

    /// Those of the status, as far as they are about what is wanted now.
    pub fn stored_failures(&self) -> Failures {
        let Self { status, wanted, .. } = self;
        let holds = !self.is_reset
            && status.last_attempted_generation == Some(self.generation)
            && status.last_attempted_revision.as_ref() == Some(&wanted.chart_version)
            && status.last_attempted_config_digest == Some(wanted.config_digest.to_string());
        let count = |stored: Option<i64>| stored.filter(|_| holds).unwrap_or(0).max(0);
        let last_action = match self.installed().and_then(Revision::action) {
            Some(Action::Install) => ReleaseAction::Install,
            Some(Action::Upgrade) => ReleaseAction::Upgrade,
            _ => status.last_attempted_release_action.unwrap_or(ReleaseAction::Install),
        };
        Failures {
            install: count(status.install_failures),
            upgrade: count(status.upgrade_failures),
            last_action,
        }
    }

    /// The action whose settings count. An install that is retried is so by upgrades.
    fn active(&self) -> ReleaseAction {
        let stored = self.stored_failures();
        let is_retried = stored.install > 0 && self.delays.install_retry.is_some();
        if is_retried { ReleaseAction::Install } else { stored.last_action }
    }

    /// How often the active action has failed.
    pub fn count(&self) -> i64 {
        match self.active() {
            ReleaseAction::Install => self.failures().install,
            ReleaseAction::Upgrade => self.failures().upgrade,
        }
    }

    fn remediation(&self) -> &'a Remediation {
        match self.active() {
            ReleaseAction::Install => &self.spec.install.remediation,
            ReleaseAction::Upgrade => &self.spec.upgrade.remediation.common,
        }
    }

    fn retry_interval(&self) -> Option<Duration> {
        match self.active() {
            ReleaseAction::Install => self.delays.install_retry,
            ReleaseAction::Upgrade => self.delays.upgrade_retry,
        }
    }
}

impl Failures {
    pub fn sum(self) -> i64 {
        self.install.saturating_add(self.upgrade)
    }
}

#[cfg(test)]
mod tests;

//! Where a release stands after a run, in helm-controller's words.

use std::time::Duration;

use chrono::SubsecRound;

use crate::api::ConditionStatus;
use crate::api::helm_release::{RELEASED, ReleaseAction, Snapshot, TEST_SUCCESS};
use crate::delivery::{Problem, Retry, Wait};
use crate::helm::record::{Action, FAILED, Revision, Status};
use crate::helm::step::{Decision, Facts, Failures, Step, Then, Wanted, decide};
use crate::manifest::NamespacedName;
use crate::render::Release;

const HISTORY_LENGTH: usize = 5;

pub struct ReleaseState {
    pub wanted: Wanted,
    /// That of the revision which this run was about: the wanted one, unless that waits.
    pub name: String,
    /// The wanted one does not render.
    pub is_unrendered: bool,
    /// The release's name, in the namespace of its records.
    pub storage: NamespacedName,
    pub history: Vec<Snapshot>,
    pub failures: Failures,
    /// The deployed revision is the wanted one.
    pub is_in_step: bool,
    /// The revision that this run has left as it was, where it made none.
    pub kept: Option<u64>,
    /// `None` where the records no longer tell, as after an uninstall.
    pub released: Option<Told>,
    pub tested: Option<Told>,
    pub remediated: Option<Told>,
    /// Why it is not Ready.
    pub problem: Option<Problem>,
    /// When the next step is to be taken, unless a watch tells.
    pub due: Option<Duration>,
    /// The values of `forceAt` and `resetAt` that were acted on.
    pub handled_force: Option<String>,
    pub handled_reset: Option<String>,
    /// Of a diff: whether there would be a new revision.
    pub plan: Option<String>,
}

/// One condition.
#[derive(Clone)]
pub struct Told {
    pub is_true: bool,
    pub reason: &'static str,
    pub message: String,
}

impl ReleaseState {
    /// `facts` are those after the `step`, which has met the problem `of_step`.
    pub(super) fn of(
        facts: &Facts,
        release: &Release,
        step: Step,
        of_step: Option<Problem>,
        wait: Option<&Wait>,
    ) -> Self {
        let words = Words { facts, name: release.name() };
        let (next, latest) = (decide(facts), facts.installed());
        // A first install is shown at once, since its entry says where the records are.
        let concluded = facts
            .revisions
            .iter()
            .rev()
            .filter(|it| !it.status.is_pending() || facts.revisions.len() == 1);
        let goes_on =
            next.step != step && !matches!(next.step, Step::Keep | Step::Resume | Step::Wait);
        let mut state = Self {
            wanted: facts.wanted.clone(),
            name: latest
                .filter(|it| facts.is_wanted(it) || (wait.is_some() && facts.count() == 0))
                .map_or_else(|| facts.wanted.name(), Revision::name),
            is_unrendered: false,
            storage: release.storage(),
            history: concluded.take(HISTORY_LENGTH).map(|it| words.snapshot(it)).collect(),
            failures: facts.failures(),
            is_in_step: latest
                .is_some_and(|it| it.status == Status::Deployed && facts.is_wanted(it)),
            kept: latest.filter(|_| step == Step::Keep).map(|it| it.number),
            released: words.released(),
            tested: words.tested(),
            remediated: words.remediated(),
            problem: None,
            due: match next.then {
                Then::After(delay) => Some(delay),
                // What has just been deployed is looked at once more, to drop its hooks' progress.
                _ => (goes_on || (next.step == Step::Keep && step != Step::Keep))
                    .then_some(Duration::ZERO),
            },
            handled_force: None,
            handled_reset: None,
            plan: None,
        };
        state.problem = state.judge(&words, step, next, of_step, wait);
        state
    }

    /// What `Ready` says while nothing is wrong.
    pub fn success(&self) -> Option<&Told> {
        self.tested.as_ref().filter(|it| it.is_true).or(self.released.as_ref())
    }

    pub(super) fn failure_to_render(
        action: Action,
        release: &Release,
        wanted: &Wanted,
        why: &str,
    ) -> Problem {
        let (name, chart) =
            (release.name(), format!("{}@{}", wanted.chart_name, wanted.chart_version));
        let message = format!("Helm {action} failed for release {name} with chart {chart}: {why}");
        Problem { reason: reason(action, false), ..Problem::failed(message) }
    }

    pub fn is_failure_to_render(problem: &Problem) -> bool {
        [Action::Install, Action::Upgrade].iter().any(|it| problem.reason == reason(*it, false))
    }

    fn judge(
        &self,
        words: &Words,
        step: Step,
        next: Decision,
        of_step: Option<Problem>,
        wait: Option<&Wait>,
    ) -> Option<Problem> {
        let facts = words.facts;
        let pending = facts.installed().filter(|it| it.status.is_pending());
        let is_trying = pending.is_some_and(|it| it.action() != Some(Action::Rollback))
            || next.step == Step::Test;
        // A render that fails, or a remediation, has something to say beyond the failure before it.
        let is_news = |it: &Problem| {
            it.is_transient()
                || (step == next.step
                    && matches!(step, Step::Release(_) | Step::Rollback(_) | Step::Uninstall)
                    && it.retry != Retry::WhenDue)
        };
        if facts.count() > 0 && !is_trying && !of_step.as_ref().is_some_and(is_news) {
            let retry = if next.then == Then::RetriesExceeded {
                Retry::Exceeded
            } else {
                Retry::AtRetryInterval
            };
            return Some(Problem { retry, ..self.failure(facts) });
        }
        // A test that has ended is told of by its own condition.
        let of_step =
            of_step.filter(|it| step != Step::Test || next.step == Step::Test || it.is_transient());
        of_step.or_else(|| match (next.step, pending) {
            (Step::Keep, _) => None,
            (Step::Wait, None) if let Some(wait) = wait => Some(Problem::waiting(wait)),
            (Step::Wait, Some(other)) => Some(Problem::progressing(format!(
                "revision {} of the release is {}, by another program: it is given until the timeout to finish",
                other.number, other.status
            ))),
            (Step::Test, _) => Some(Problem::progressing(format!("Helm release {} is awaiting tests", words.name))),
            _ => Some(Problem::progressing("Reconciliation in progress".into())),
        })
    }

    /// The remediation, if there was one, with the failure that it was for.
    fn failure(&self, facts: &Facts) -> Problem {
        let stored = |kind| {
            facts.status.conditions.get(kind).filter(|it| it.status == ConditionStatus::False)
        };
        let told = [&self.released, &self.tested].into_iter().flatten().find(|it| !it.is_true);
        let earlier = || stored(RELEASED).or(stored(TEST_SUCCESS));
        let cause = told.map(|it| &it.message).or_else(|| Some(&earlier()?.message));
        let lines =
            self.remediated.iter().map(|it| it.message.as_str()).chain(cause.map(String::as_str));
        let by_action = reason(facts.failures().last_action.into(), false);
        let reason = self.remediated.as_ref().or(told).map_or(by_action, |it| it.reason);
        Problem { reason, ..Problem::failed(Vec::from_iter(lines).join("\n")) }
    }
}

struct Words<'a> {
    facts: &'a Facts<'a>,
    name: NamespacedName,
}

impl Words<'_> {
    /// The newest revision that is no remediation.
    fn attempt(&self) -> Option<&Revision> {
        let is_remediation =
            |it: &Revision| it.action() == Some(Action::Rollback) && self.facts.count() > 0;
        let mut all =
            self.facts.revisions.iter().rev().take_while(|it| it.status != Status::Uninstalled);
        all.find(|it| !it.status.is_pending() && !is_remediation(it))
    }

    fn subject(&self, revision: &Revision) -> String {
        format!("release {}.v{} with chart {}", self.name, revision.number, revision.chart())
    }

    fn released(&self) -> Option<Told> {
        let revision = self.attempt()?;
        let action = match action_of(revision) {
            Action::Rollback if self.facts.pinned.is_none() => Action::Upgrade,
            action => action,
        };
        // Of another program's rollback after a failure, the status knows more than the record.
        if revision.stamp.is_none() && revision.status != Status::Failed && self.facts.count() > 0 {
            return None;
        }
        Some(self.told(action, revision))
    }

    fn told(&self, action: Action, revision: &Revision) -> Told {
        let is_true = revision.status != Status::Failed;
        let message = match is_true {
            true => format!("Helm {action} succeeded for {}", self.subject(revision)),
            false => format!(
                "Helm {action} failed for {}: {}",
                self.subject(revision),
                revision.description
            ),
        };
        Told { is_true, reason: reason(action, is_true), message }
    }

    fn tested(&self) -> Option<Told> {
        let revision = self.attempt().filter(|it| self.is_tested(it))?;
        let (phases, subject) =
            (Vec::from_iter(self.facts.phases(revision)), self.subject(revision));
        let (is_true, message) =
            match (phases.iter().find(|(_, phase)| *phase == Some(FAILED)), phases.len()) {
                (Some(_), _) if revision.description.starts_with("test hook") => {
                    (false, format!("failed for {subject}: {}", revision.description))
                }
                (Some((name, _)), _) => {
                    (false, format!("failed for {subject}: test hook {name} failed"))
                }
                (None, 0) => (true, format!("succeeded for {subject}: no test hooks")),
                (None, count) => (
                    true,
                    format!(
                        "succeeded for {subject}: {count} test hook{} completed successfully",
                        if count == 1 { "" } else { "s" }
                    ),
                ),
            };
        Some(Told {
            is_true,
            reason: if is_true { "TestSucceeded" } else { "TestFailed" },
            message: format!("Helm test {message}"),
        })
    }

    fn is_tested(&self, revision: &Revision) -> bool {
        let phases = Vec::from_iter(self.facts.phases(revision).map(|(_, phase)| phase));
        self.facts.spec.test.enable
            && revision.status != Status::Failed
            && (phases.contains(&Some(FAILED)) || phases.iter().all(Option::is_some))
    }

    fn remediated(&self) -> Option<Told> {
        let latest = self.facts.installed();
        match latest.filter(|it| !it.status.is_pending()) {
            _ if self.facts.count() == 0 => None,
            Some(it)
                if it.action() == Some(Action::Rollback)
                    || (it.status == Status::Deployed && !self.facts.is_wanted(it)) =>
            {
                Some(self.told(Action::Rollback, it))
            }
            None if latest.is_none() => {
                let message =
                    format!("Helm uninstall remediation for release {} succeeded", self.name);
                Some(Told { is_true: true, reason: "UninstallSucceeded", message })
            }
            _ => None,
        }
    }

    fn snapshot(&self, revision: &Revision) -> Snapshot {
        let (facts, earlier) = (self.facts, self.facts.snapshot(revision));
        let digest = facts.wanted.chart_digest.clone().filter(|_| facts.is_wanted(revision));
        // helm-controller would run the tests of a revision that has no such field.
        let has_tests =
            self.is_tested(revision) || (facts.spec.test.enable && revision.stamp.is_none());
        Snapshot {
            api_version: None,
            digest: revision.digest.to_string(),
            name: self.name.name.to_string(),
            namespace: revision.namespace.clone(),
            version: revision.number,
            status: revision.status.to_string(),
            action: Some(action_of(revision).to_string()),
            chart_name: revision.chart_name.clone(),
            chart_version: revision.chart_version.clone(),
            app_version: Some(revision.app_version.clone()).filter(|it| !it.is_empty()),
            config_digest: revision.config_digest.to_string(),
            oci_digest: earlier.and_then(|it| it.oci_digest.clone()).or(digest),
            first_deployed: revision.first_deployed.trunc_subsecs(0),
            last_deployed: revision.last_deployed.trunc_subsecs(0),
            deleted: revision.deleted,
            test_hooks: has_tests.then(|| revision.tests.clone()),
        }
    }
}

fn action_of(revision: &Revision) -> Action {
    revision.action().unwrap_or(if revision.number == 1 {
        Action::Install
    } else {
        Action::Upgrade
    })
}

fn reason(action: Action, has_succeeded: bool) -> &'static str {
    match (action, has_succeeded) {
        (Action::Install, true) => "InstallSucceeded",
        (Action::Install, false) => "InstallFailed",
        (Action::Upgrade, true) => "UpgradeSucceeded",
        (Action::Upgrade, false) => "UpgradeFailed",
        (Action::Rollback, true) => "RollbackSucceeded",
        (Action::Rollback, false) => "RollbackFailed",
    }
}

impl From<ReleaseAction> for Action {
    fn from(action: ReleaseAction) -> Self {
        match action {
            ReleaseAction::Install => Self::Install,
            ReleaseAction::Upgrade => Self::Upgrade,
        }
    }
}

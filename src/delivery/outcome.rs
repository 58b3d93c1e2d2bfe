//! The last step: what a run has to report. Status, events, metrics and a command's output all
//! derive from it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use reason::*;

use super::{Checked, Explanation, ReleaseState, Verdict, Wait};
use crate::changeset::Build;
use crate::changeset::hooks::Event;
use crate::cluster::Error;
use crate::manifest::{ObjectId, Redactor};
use crate::render;
use crate::rollout::history;
use crate::rollout::pin::Rollback;
use crate::rollout::rollback::Refusal;
use crate::source::Artifact;
use crate::sync::record::{Note, NoteState};
use crate::sync::{Connection, Phase, Report, Versions};

/// The reasons of conditions and events.
pub mod reason {
    pub const SUCCEEDED: &str = "ReconciliationSucceeded";
    pub const FAILED: &str = "ReconciliationFailed";
    pub const PROGRESSING: &str = crate::api::Conditions::PROGRESSING;
    pub const UNHEALTHY: &str = "HealthCheckFailed";
    pub const ARTIFACT_FAILED: &str = "ArtifactFailed";
    pub const SOURCE_NOT_READY: &str = "SourceNotReady";
    pub const DEPENDENCY_NOT_READY: &str = "DependencyNotReady";
    pub const RETRIES_EXCEEDED: &str = "RetriesExceeded";
    pub const WINDOW_CLOSED: &str = "WindowClosed";
    pub const APPROVAL_NEEDED: &str = crate::api::sync_policy::APPROVAL_NEEDED;
    pub const BUILD_FAILED: &str = "BuildFailed";
    pub const OWNED_ELSEWHERE: &str = "OwnedElsewhere";
    /// Objects are no longer managed, and stay in place.
    pub const UNMANAGED: &str = "Released";
}

/// How many objects a message names before it only counts them.
const MOST_LINES: usize = 20;

pub struct Outcome {
    /// The revision that was attempted.
    pub artifact: Option<Arc<Artifact>>,
    pub result: Result<Delivered, Problem>,
    /// A newer revision, which the gate holds back.
    pub wait: Option<Wait>,
    /// Of a HelmRelease whose run got as far as its records.
    pub release: Option<ReleaseState>,
    /// The pinned revision was the one that was attempted.
    pub is_pinned: bool,
    /// The outcome that an attempt has come to with this run.
    pub ended: Option<history::Outcome>,
    /// Its SyncPolicy has `rollback`, and it is not pinned.
    pub may_roll_back: bool,
    /// What that makes of an unhealthy revision. The caller sets the pin.
    pub rollback: Option<Result<Rollback, Refusal>>,
    /// When to run again for the sake of the history.
    pub due: Option<Duration>,
}

/// A run that got as far as the cluster.
pub struct Delivered {
    /// Its state is for the caller to store, unless this is a diff.
    pub report: Report,
    pub connection: Connection,
    /// It is empty for a deleted owner that does not build.
    pub build: Arc<Build>,
    pub health: Option<Checked>,
    /// Why what it waits for is not healthy.
    pub causes: Explanation,
    pub diff: Diff,
    pub took: Duration,
}

/// What only a diff finds out.
#[derive(Default)]
pub struct Diff {
    /// Of each object that would be written or deleted. Secrets are in the clear.
    pub versions: BTreeMap<ObjectId, Versions>,
    /// The hooks that would run, in order.
    pub hooks: Vec<(Event, ObjectId)>,
    /// The variables that came from Secrets, and what the build has made of them.
    pub secrets: Redactor,
}

/// Why an owner is not Ready.
#[derive(Clone, Debug)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Soon,
    /// After delays that double, up to the retry interval.
    EverLater,
    AtRetryInterval,
    /// Nothing has failed: something is under way, and the report says when to look again.
    WhenDue,
    /// Only a change of the owner can help.
    Never,
    After(Duration),
    /// A release has no retry left. What it has applied is still looked after.
    Exceeded,
    /// There is nothing to report unless it is still so after this long.
    Quietly(Duration),
}

impl Problem {
    pub fn failed(message: String) -> Self {
        Self { reason: FAILED, message, retry: Retry::AtRetryInterval }
    }

    pub fn invalid(message: String) -> Self {
        Self { retry: Retry::Never, ..Self::failed(message) }
    }

    pub fn denied(message: String) -> Self {
        Self { reason: "AccessDenied", ..Self::invalid(message) }
    }

    pub fn artifact(message: String) -> Self {
        Self { reason: ARTIFACT_FAILED, ..Self::failed(message) }
    }

    pub fn build(message: String) -> Self {
        Self { reason: BUILD_FAILED, ..Self::failed(message) }
    }

    pub fn dependency(message: String) -> Self {
        Self { reason: DEPENDENCY_NOT_READY, ..Self::failed(message) }
    }

    pub fn expression(message: String) -> Self {
        Self { reason: "InvalidCELExpression", ..Self::invalid(message) }
    }

    pub fn waiting(wait: &Wait) -> Self {
        Self { reason: wait.reason(), ..Self::failed(wait.to_string()) }
    }

    /// Whether all that is wrong is that the gate holds a revision back.
    pub fn is_wait(&self) -> bool {
        [WINDOW_CLOSED, APPROVAL_NEEDED].contains(&self.reason)
    }

    pub fn progressing(message: String) -> Self {
        Self { reason: PROGRESSING, message, retry: Retry::WhenDue }
    }

    /// Says why a deleted owner deletes nothing, where that is as it should be.
    pub fn unmanaged(message: String) -> Self {
        Self { reason: UNMANAGED, ..Self::invalid(message) }
    }

    pub fn quiet(again: Duration, message: String) -> Self {
        Self { retry: Retry::Quietly(again), ..Self::failed(message) }
    }

    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn is_transient(&self) -> bool {
        self.retry == Retry::Soon
    }

    fn of_health(health: &Checked) -> Option<Self> {
        let (reason, retry) = match health.verdict {
            Verdict::Healthy | Verdict::Recovering => return None,
            Verdict::Waiting => (PROGRESSING, Retry::WhenDue),
            Verdict::Failed => (UNHEALTHY, Retry::AtRetryInterval),
        };
        Some(Self { reason, message: health.message.clone(), retry })
    }

    pub fn of(report: &Report) -> Option<Self> {
        let record = &report.state.record;
        let is_blocked = record.notes_in(NoteState::OwnedElsewhere).next().is_some();
        let migrating = record.notes_in(NoteState::Migrating).filter(|_| is_blocked);
        let owned =
            migrating.chain(record.notes_in(NoteState::OwnedElsewhere)).map(Note::with_advice);
        let mut all: Vec<_> = report.failures.iter().map(ToString::to_string).collect();
        all.sort();
        all.extend(owned);
        if let Some(waiting) = report.waiting.as_ref().filter(|_| all.is_empty()) {
            return Some(Self::progressing(waiting.to_string()));
        }
        let reason = match report.failures.first().map(|failure| failure.phase) {
            Some(Phase::Prune) => "PruneFailed",
            Some(Phase::Hook) => "HookFailed",
            Some(Phase::Health) => UNHEALTHY,
            Some(_) => FAILED,
            None if report.is_complete() => return None,
            None => OWNED_ELSEWHERE,
        };
        let retry = if report.failures.iter().any(|failure| failure.transient) {
            Retry::Soon
        } else if report.failures.iter().any(|failure| failure.premature) {
            Retry::EverLater
        } else {
            Retry::AtRetryInterval
        };
        Some(Self { reason, message: lines(all), retry })
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let retry = if error.is_transient() { Retry::Soon } else { Retry::AtRetryInterval };
        Self { retry, ..Self::failed(error.to_string()) }
    }
}

impl From<render::Error> for Problem {
    fn from(error: render::Error) -> Self {
        match error {
            render::Error::Unread(subject, error) => Self::from(error).about(subject),
            render::Error::Unusable(message) => Self::build(message),
            render::Error::Values(message) => {
                Self { reason: "ValuesError", ..Self::failed(message) }
            }
        }
    }
}

impl From<render::BuildFailure> for Problem {
    fn from(failure: render::BuildFailure) -> Self {
        if failure.missing_path {
            Self::artifact(failure.message)
        } else {
            Self::build(failure.message)
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        Self::of(Err(problem))
    }
}

impl Delivered {
    pub fn problem(&self) -> Option<Problem> {
        let explained = |it: Problem| Problem { message: it.message + &self.causes.suffix, ..it };
        Problem::of(&self.report)
            .map(explained)
            .or_else(|| Problem::of_health(self.health.as_ref()?))
    }
}

impl Outcome {
    pub fn of(result: Result<Delivered, Problem>) -> Self {
        let (artifact, wait, release, is_pinned, ended, may_roll_back, rollback, due) =
            Default::default();
        Self { artifact, result, wait, release, is_pinned, ended, may_roll_back, rollback, due }
    }
    pub fn report(&self) -> Option<&Report> {
        self.result.as_ref().ok().map(|delivered| &delivered.report)
    }

    pub fn health(&self) -> Option<&Checked> {
        self.result.as_ref().ok()?.health.as_ref()
    }

    pub fn causes(&self) -> Option<&Explanation> {
        Some(&self.result.as_ref().ok()?.causes)
    }

    pub fn problem(&self) -> Option<Problem> {
        match (&self.release, &self.result) {
            (Some(release), _) => release.problem.clone(),
            (None, Ok(delivered)) => delivered.problem(),
            (None, Err(problem)) => Some(problem.clone()),
        }
    }

    pub fn revision(&self) -> Option<String> {
        let of_release = self.release.as_ref().map(|it| it.wanted.chart_version.clone());
        of_release.or_else(|| self.artifact.as_ref().map(|artifact| artifact.revision.clone()))
    }
}

pub fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut lines: Vec<_> = items.by_ref().take(MOST_LINES).map(|item| item.to_string()).collect();
    lines.extend(
        Some(items.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")),
    );
    lines.join("\n")
}

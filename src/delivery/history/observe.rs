//! From the outcome of a run to an attempt, as far as that run knows it.

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta, Utc};

use crate::api::{Commit, shorten};
use crate::delivery::reason::{ARTIFACT_FAILED, BUILD_FAILED};
use crate::delivery::run::Run;
use crate::delivery::{Delivered, Outcome, Retry, Verdict};
use crate::rollout::history::{self, Attempt, Write};
use crate::sync::Phase;

const LONGEST_MESSAGE: usize = 2000;

impl Run<'_> {
    /// One that begins with this run.
    pub(in crate::delivery) fn attempt(
        self,
        revision: &str,
        build: Option<String>,
        commit: Option<&Commit>,
    ) -> Attempt {
        let (subject, author) = commit.cloned().map(|it| (it.subject, it.author)).unzip();
        let status = self.delivery.object.as_ref().map(|it| it.status());
        Attempt {
            revision: revision.into(),
            previous: status.and_then(|it| it.applied_revision.map(String::from)),
            started: ago(self.began.elapsed()),
            pin: self.pin.map(|pin| shorten(&pin.headline(), 300)),
            build,
            subject,
            author,
            ..Attempt::default()
        }
    }

    /// `None` for a run that did not get as far as a revision's files, or was stopped by the gate.
    pub(super) fn observe(self, outcome: &Outcome) -> Option<Attempt> {
        let (problem, delivered) = (outcome.problem(), outcome.result.as_ref().ok());
        let is_unbuilt =
            problem.as_ref().is_some_and(|it| [BUILD_FAILED, ARTIFACT_FAILED].contains(&it.reason));
        let mut attempt = match (&outcome.release, &outcome.artifact) {
            (Some(release), _) if delivered.is_some() || release.is_unrendered => {
                self.attempt(&release.name, delivered.map(|_| release.name.clone()), None)
            }
            (None, Some(artifact))
                if self.delivery.release.is_none() && (delivered.is_some() || is_unbuilt) =>
            {
                self.attempt(
                    &artifact.revision,
                    delivered.map(|it| it.build.digest().to_string()),
                    artifact.commit.as_ref(),
                )
            }
            _ => return None,
        };
        let unhealthy_for = delivered.and_then(unhealthy_for);
        attempt.outcome = match &problem {
            None => history::Outcome::Succeeded,
            Some(_) if unhealthy_for.is_some() => history::Outcome::Unhealthy,
            Some(it) if it.retry == Retry::WhenDue || it.is_transient() => {
                history::Outcome::Progressing
            }
            Some(_) => history::Outcome::Failed,
        };
        if attempt.outcome != history::Outcome::Progressing {
            attempt.message =
                problem.map(|it| shorten(&it.message, LONGEST_MESSAGE)).unwrap_or_default();
            (attempt.ended, attempt.unhealthy_since) =
                (Some(ago(Duration::ZERO)), unhealthy_for.map(ago));
        }
        if let Some(Delivered { report, build, .. }) = delivered {
            let pass = report
                .state
                .record
                .hooks
                .as_ref()
                .filter(|it| outcome.release.is_some() || it.is_for(build.digest()));
            attempt.has_run_hooks = pass.is_some_and(|it| it.has_run(build.hooks()));
            attempt.objects = report.changes.iter().filter_map(Write::of).collect();
        }
        Some(attempt)
    }

    /// Whether an earlier process has told of the same, which spares a restart the read.
    pub(super) fn is_as_in_status(self, seen: &Attempt, outcome: &Outcome) -> bool {
        let (Some(object), Ok(delivered)) = (&self.delivery.object, &outcome.result) else {
            return false;
        };
        seen.objects.is_empty()
            && seen.outcome == history::Outcome::Succeeded
            && object.is_ready()
            && object.status().was_applied(delivered.build.digest())
    }
}

/// `None` unless the objects themselves have failed their checks, as opposed to the API server.
fn unhealthy_for(Delivered { health, report, .. }: &Delivered) -> Option<Duration> {
    let of_wave = report.failures.iter().any(|it| it.phase == Phase::Health && !it.transient);
    let checked =
        health.as_ref().filter(|it| it.verdict == Verdict::Failed).and_then(|it| it.unhealthy_for);
    checked.or(of_wave.then_some(Duration::ZERO))
}

fn ago(duration: Duration) -> chrono::DateTime<Utc> {
    let now = Utc::now().trunc_subsecs(3);
    let before = TimeDelta::from_std(duration).ok().and_then(|it| now.checked_sub_signed(it));
    before.unwrap_or(now).trunc_subsecs(3)
}

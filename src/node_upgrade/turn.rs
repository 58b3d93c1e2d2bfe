//! One node's way from its mark to its label.

use std::fmt;

use chrono::{DateTime, SecondsFormat, Utc};

use super::node::Outcome;
use super::{DesiredVersion, Job, Mark, Node, Rules, as_tag};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Mark(Mark),
    CreateJob,
    DeleteJob(Box<Job>),
    /// Label the node as upgraded, and remove this mark.
    Finish(Mark),
    /// Remove the mark of a node that is no longer to be upgraded.
    Unmark,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Done,
    Disabled,
    Pending,
    /// Pending, while the named exclusive Plan has the node.
    Taken(String),
    /// It has a slot and no Job.
    Starting,
    Running {
        job: String,
        container: Option<String>,
        trouble: Option<String>,
    },
    /// The Job has succeeded, and the node is yet to be Ready, and to report this version.
    Returning(Option<String>),
    Resting(DateTime<Utc>),
    Finishing,
    Failed(String),
}

pub(super) type Step = (Stage, Option<Action>);

pub(super) struct Turn<'a> {
    pub rules: &'a Rules,
    pub node: &'a Node,
    /// Those of this Plan on this node.
    pub jobs: Vec<&'a Job>,
    pub now: DateTime<Utc>,
}

impl Turn<'_> {
    /// The next step of a node that is under way. `start` is what a new Job would apply, if one
    /// may be made now.
    pub fn advance(&self, mark: &Mark, start: Option<&DesiredVersion>) -> Step {
        let job = self.job(&mark.hash);
        let outcome = mark.outcome.clone().or_else(|| job.and_then(Job::explained_outcome));
        let seen = Mark { outcome, ..mark.clone() };
        match (&seen.outcome, job) {
            (Some(Outcome::Succeeded(at)), _) => self.after_success(mark, &seen, *at),
            (None, Some(job)) => self.while_running(mark, job),
            _ if !self.rules.wants(self.node) => (Stage::Finishing, Some(Action::Unmark)),
            (Some(Outcome::Failed(why)), _) if !self.is_superseded(mark) => {
                (Stage::Failed(why.clone()), (seen != *mark).then(|| Action::Mark(seen.clone())))
            }
            _ => {
                let action = start.filter(|_| self.node.ready).map(|target| match job {
                    Some(failed) => delete(failed),
                    None if self.is_superseded(mark) => self.begin(target),
                    None => Action::CreateJob,
                });
                (Stage::Starting, action)
            }
        }
    }

    /// An earlier Job for the same hash goes first, or its outcome would be taken for the new one's.
    pub fn begin(&self, target: &DesiredVersion) -> Action {
        if let Some(earlier) = self.job(&target.hash) {
            return delete(earlier);
        }
        let claimed = self.rules.mark(self.node).is_some_and(|mark| mark.uncordon);
        let uncordon = claimed || self.rules.cordons && self.node.is_meant_to_be_schedulable();
        Action::Mark(self.mark(&target.version, &target.hash, uncordon))
    }

    /// Takes over a Job that system-upgrade-controller left, and the cordon that it would undo.
    pub fn adopt(&self, applying: &[String]) -> Option<Step> {
        let is_unrecorded = |job: &Job| {
            self.has_slot(applying)
                && self.rules.wants(self.node)
                && self.rules.target.as_ref().is_some_and(|target| target.hash == job.hash)
        };
        let job = self.jobs.iter().find(|job| job.outcome.is_none() || is_unrecorded(job))?;
        let action = if job.paused {
            delete(job)
        } else {
            Action::Mark(self.mark(&job.version, &job.hash, self.rules.cordons))
        };
        Some((Stage::Starting, Some(action)))
    }

    /// system-upgrade-controller lists a node by its hostname label.
    pub fn has_slot(&self, applying: &[String]) -> bool {
        applying.iter().any(|it| *it == self.node.name || Some(it.as_str()) == self.node.hostname())
    }

    fn while_running(&self, mark: &Mark, job: &Job) -> Step {
        let pod = job.pod.clone().unwrap_or_default();
        let is_unwanted = !self.rules.wants(self.node) || self.is_outdated(mark);
        let may_be_mended = pod.trouble.is_some() && self.is_superseded(mark);
        let action = (!pod.upgrading && (is_unwanted || may_be_mended)).then(|| delete(job));
        let job = job.meta.name.to_string();
        (Stage::Running { job, container: pod.container, trouble: pod.trouble }, action)
    }

    fn after_success(&self, mark: &Mark, seen: &Mark, ended: DateTime<Utc>) -> Step {
        let label = self.rules.label(self.node);
        if label == Some(Rules::DISABLED) || label == Some(&mark.hash) {
            return (Stage::Finishing, Some(Action::Unmark));
        }
        // A restarting node is still Ready for most of a minute, so its version is better proof.
        let awaited = Some(mark.version.clone()).filter(|version| {
            self.rules.installs_version
                && !self.is_outdated(mark)
                && self.node.runs_distribution_of(version)
                && as_tag(&self.node.kubelet_version) != *version
        });
        let rested = ended.checked_add_signed(self.rules.delay).unwrap_or(ended);
        let (stage, next) = if !self.node.ready || awaited.is_some() {
            (Stage::Returning(awaited), seen.clone())
        } else if !self.rules.delay.is_zero() && self.now < rested {
            (Stage::Resting(rested), Mark { uncordon: false, ..seen.clone() })
        } else {
            return (Stage::Finishing, Some(Action::Finish(mark.clone())));
        };
        (stage, (next != *mark).then_some(Action::Mark(next)))
    }

    fn job(&self, hash: &str) -> Option<&Job> {
        self.jobs.iter().copied().find(|job| job.hash == hash)
    }

    fn is_outdated(&self, mark: &Mark) -> bool {
        self.rules.target.as_ref().is_some_and(|target| target.hash != mark.hash)
    }

    fn is_superseded(&self, mark: &Mark) -> bool {
        self.is_outdated(mark) || mark.attempt != self.rules.attempt
    }

    fn mark(&self, version: &str, hash: &str, uncordon: bool) -> Mark {
        Mark {
            format: Mark::FORMAT,
            namespace: self.rules.plan.namespace.to_string(),
            version: version.into(),
            hash: hash.into(),
            attempt: self.rules.attempt.clone(),
            exclusive: self.rules.exclusive,
            uncordon,
            outcome: None,
        }
    }
}

pub(super) fn delete(job: &Job) -> Action {
    Action::DeleteJob(Box::new(job.clone()))
}

impl Job {
    /// A failure with all that is known of it, since the Job and its Pod will expire.
    fn explained_outcome(&self) -> Option<Outcome> {
        let Some(Outcome::Failed(why)) = &self.outcome else { return self.outcome.clone() };
        let last = self.pod.as_ref().and_then(|pod| {
            pod.trouble.clone().or_else(|| Some(format!("it was at {}", pod.container.as_ref()?)))
        });
        let last = last.map(|last| format!(" ({last})")).unwrap_or_default();
        Some(Outcome::Failed(format!("Job {} failed: {why}{last}", self.meta.name)))
    }
}

impl Stage {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Done => "Done",
            Self::Disabled => "Disabled",
            Self::Pending | Self::Taken(_) => "Pending",
            Self::Starting => "Starting",
            Self::Running { container, .. } => match container.as_deref() {
                None => "Starting",
                Some("prepare") => "Preparing",
                Some("cordon") => "Cordoning",
                Some("drain") => "Draining",
                Some(_) => "Upgrading",
            },
            Self::Returning(_) => "Returning",
            Self::Resting(_) => "Resting",
            Self::Finishing => "Finishing",
            Self::Failed(_) => "Failed",
        }
    }

    /// What the node waits for.
    pub fn detail(&self) -> Option<String> {
        Some(match self {
            Self::Taken(plan) => format!("the exclusive Plan {plan} has not finished with it"),
            Self::Running { trouble: Some(why), .. } | Self::Failed(why) => why.clone(),
            Self::Running { job, container: None, .. } => format!("Job {job} has no Pod on it yet"),
            Self::Running { container: Some(container), .. } if container == "drain" => {
                "waiting for its Pods to leave, as far as PodDisruptionBudgets let them".into()
            }
            Self::Returning(Some(version)) => format!("waiting for it to be Ready at {version}"),
            Self::Returning(None) => "waiting for it to be Ready".into(),
            Self::Resting(until) => {
                format!(
                    "postCompleteDelay ends at {}",
                    until.to_rfc3339_opts(SecondsFormat::Secs, true)
                )
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.detail().map_or(Ok(()), |detail| write!(f, ", {detail}"))
    }
}

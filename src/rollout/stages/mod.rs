//! How far each rollout has come through the stages of a set, and which targets change next.
//!
//! A rollout is a template with the revisions of its sources, and is known here by its digest. All
//! follows from the stored [`Progress`] and the state of the targets, so a restart changes nothing.

mod progress;
#[cfg(test)]
mod tests;

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
pub use progress::{Phase, Progress};

use crate::manifest::{Digest, some_of};

/// A rollout in which no target has got on for this long, beyond the soak, gives way to a newer one.
const PATIENCE: TimeDelta = TimeDelta::minutes(30);
const LOOK_AGAIN: TimeDelta = TimeDelta::seconds(1);

pub struct Stage {
    pub name: String,
    pub soak: Duration,
    pub needs_approval: bool,
    pub max_parallel: usize,
    pub max_unavailable: usize,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub name: String,
    /// It has been given the rollout in question. If not, its state is about an earlier one.
    pub is_updated: bool,
    pub state: State,
}

/// In the order in which targets get a rollout: first those where it can do the least harm.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Progressing,
    /// It waits for something that may never come, or has stopped being healthy.
    Blocked,
    Failed(String),
    Absent,
    Healthy {
        /// At the latest.
        since: DateTime<Utc>,
        /// This process has seen that, and not only an earlier one.
        is_confirmed: bool,
    },
    Paused,
}

pub enum Approval {
    Missing,
    GivenBy(String),
    /// The rollout changes nothing in the stage.
    Needless,
}

pub trait Facts {
    fn now(&self) -> DateTime<Utc>;
    /// The rollout of the present template and the newest revisions, if those are known.
    fn newest(&self) -> Option<&str>;
    fn targets(&self, stage: &Stage, rollout: Option<&str>) -> Vec<Target>;
    fn approval(&self, digest: &str) -> Approval;
}

pub struct Decision {
    /// It is to be stored before any target is updated.
    pub progress: Progress,
    /// The targets that get the stage's rollout now.
    pub update: Vec<String>,
    /// When to decide again although nothing has changed.
    pub due: Option<DateTime<Utc>>,
}

/// A decision for each stage.
pub fn decide(stages: &[Stage], stored: &[Progress], facts: &impl Facts) -> Vec<Decision> {
    let (mut offered, mut halted) = (facts.newest().map(String::from), Vec::new());
    let is_active =
        |stage: &Stage| facts.targets(stage, None).iter().any(|it| it.state != State::Paused);
    let last_active = stages.iter().rposition(is_active);
    let decide_one = |(index, stage): (usize, &Stage)| {
        let mut progress =
            stored.iter().find(|it| it.name == stage.name).cloned().unwrap_or_default();
        progress.name.clone_from(&stage.name);
        // What has failed in an earlier stage goes no further, until it has passed there again.
        progress
            .passed
            .take_if(|it| halted.contains(it) && Some(&*it) != progress.rollout.as_ref());
        progress.is_withdrawn = progress.rollout != offered
            && (progress.is_withdrawn
                || progress.rollout.as_ref().is_some_and(|it| halted.contains(it)));
        let mut run = Run::new(stage, progress, Some(index) < last_active, facts);
        halted.extend(run.halted());
        if let Some(next) = offered.take().filter(|it| Some(it) != run.progress.rollout.as_ref()) {
            run = run.offer(next, facts);
            halted.extend(run.halted());
        }
        offered = run.passes_on();
        run.conclude()
    };
    stages.iter().enumerate().map(decide_one).collect()
}

/// One stage with one rollout.
struct Run<'a> {
    stage: &'a Stage,
    progress: Progress,
    targets: Vec<Target>,
    /// A later stage has a target that is not paused.
    is_awaited: bool,
    now: DateTime<Utc>,
    due: Option<DateTime<Utc>>,
}

pub fn after_soak(time: DateTime<Utc>, soak: Duration) -> DateTime<Utc> {
    let soak = TimeDelta::from_std(soak).unwrap_or(TimeDelta::MAX);
    time.checked_add_signed(soak).unwrap_or(DateTime::<Utc>::MAX_UTC)
}

impl<'a> Run<'a> {
    fn new(stage: &'a Stage, progress: Progress, is_awaited: bool, facts: &impl Facts) -> Self {
        let targets = facts.targets(stage, progress.rollout.as_deref());
        let progress = Progress { next: None, approval: None, ..progress };
        let mut run = Self { stage, progress, targets, is_awaited, now: facts.now(), due: None };
        run.assess();
        run
    }

    /// Of the targets that have the rollout.
    fn updated(&self, is_in: fn(&State) -> bool) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(move |it| it.is_updated && is_in(&it.state))
    }

    fn failed(&self) -> impl Iterator<Item = &Target> {
        self.updated(|it| matches!(it, State::Failed(_)))
    }

    fn healthy(&self) -> impl Iterator<Item = &Target> {
        self.updated(|it| matches!(it, State::Healthy { .. }))
    }

    fn changing(&self) -> impl Iterator<Item = &Target> {
        self.updated(|it| matches!(it, State::Progressing | State::Blocked))
    }

    fn active(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|it| it.state != State::Paused)
    }

    /// Each target is healthy on the rollout, has failed on it, or is paused.
    fn is_settled(&self) -> bool {
        self.failed().count() + self.healthy().count() == self.active().count()
    }

    /// Failures within `maxUnavailable` halt it too, where no target is left to prove it healthy.
    fn halted(&self) -> Option<String> {
        let failed = self.failed().count();
        let is_halted =
            failed > self.stage.max_unavailable || (failed > 0 && failed == self.active().count());
        self.progress.rollout.clone().filter(|_| is_halted)
    }

    fn goes_on(&self) -> bool {
        self.progress.rollout.is_some() && self.halted().is_none() && !self.progress.is_withdrawn
    }

    fn has_passed(&self) -> bool {
        self.progress.passed == self.progress.rollout
    }

    /// The rollout that the next stage may have.
    fn passes_on(&self) -> Option<String> {
        self.progress.passed.clone().filter(|_| !(self.progress.is_withdrawn && self.has_passed()))
    }

    fn after_soak(&self, time: DateTime<Utc>) -> DateTime<Utc> {
        after_soak(time, self.stage.soak)
    }

    fn assess(&mut self) {
        let counts = (self.healthy().count() as i64, self.failed().count() as i64);
        if counts != (self.progress.healthy, self.progress.failed) {
            self.progress.changed_at = Some(self.now);
        }
        (self.progress.healthy, self.progress.failed) = counts;
        self.progress.targets = self.targets.len() as i64;
        if self.halted().is_some() && self.has_passed() {
            self.progress.passed = None;
        }
        // A fleet that is paused as a whole takes its stages when it is resumed.
        let is_all_paused = self.active().count() == 0 && !self.targets.is_empty();
        if !self.goes_on() || !self.is_settled() || (is_all_paused && !self.is_awaited) {
            self.progress.healthy_since = None;
            return;
        }
        let (mut since, mut are_confirmed) =
            (self.progress.healthy_since.unwrap_or(self.now), true);
        for target in self.healthy() {
            // It may have been unhealthy between two looks.
            if let State::Healthy { since: own, is_confirmed } = target.state {
                (since, are_confirmed) =
                    (since.max(own.min(self.now)), are_confirmed && is_confirmed);
            }
        }
        if self.has_passed() {
            return;
        }
        self.progress.healthy_since = Some(since);
        let end = if self.targets.is_empty() { self.now } else { self.after_soak(since) };
        match end <= self.now && are_confirmed {
            true => self.progress.passed.clone_from(&self.progress.rollout),
            false => self.due = Some(if end > self.now { end } else { self.now + LOOK_AGAIN }),
        }
    }

    /// Whether its rollout is on its way to passing.
    fn is_under_way(&self) -> bool {
        self.goes_on()
            && !self.has_passed()
            && self.updated(|it| *it == State::Blocked).next().is_none()
    }

    /// A newer rollout takes the place of one that is under way, but not time after time: after one
    /// soak of that, the stage sees its rollout through. So frequent commits starve no later stage.
    fn keeps_its_rollout_until(&self) -> Option<DateTime<Utc>> {
        let replacing_since = self.progress.replacing_since.filter(|_| self.is_under_way())?;
        let end = self.after_soak(self.progress.changed_at?.checked_add_signed(PATIENCE)?);
        (self.after_soak(replacing_since)..end).contains(&self.now).then_some(end)
    }

    fn offer(mut self, next: String, facts: &impl Facts) -> Self {
        let Progress { name, rollout, entered_at, .. } = &self.progress;
        let entered = entered_at.map(|it| it.to_rfc3339()).unwrap_or_default();
        let digest =
            Digest::of_parts([name, &next, &rollout.clone().unwrap_or_default(), &entered]).short();
        let is_asked = self.stage.needs_approval && !self.targets.is_empty();
        let approved_by = match is_asked.then(|| facts.approval(&digest)) {
            Some(Approval::GivenBy(user)) => Some(user),
            Some(Approval::Missing) => {
                (self.progress.next, self.progress.approval) = (Some(next), Some(digest));
                return self;
            }
            _ if let Some(end) = self.keeps_its_rollout_until() => {
                (self.progress.next, self.due) =
                    (Some(next), self.due.into_iter().chain([end]).min());
                return self;
            }
            _ => None,
        };
        let progress = Progress {
            rollout: Some(next),
            entered_at: Some(self.now),
            changed_at: Some(self.now),
            replacing_since: self
                .progress
                .replacing_since
                .or(*entered_at)
                .filter(|_| self.is_under_way()),
            healthy_since: None,
            is_withdrawn: false,
            passed: self.passes_on(),
            approved_by,
            ..self.progress
        };
        Self::new(self.stage, progress, self.is_awaited, facts)
    }

    fn conclude(mut self) -> Decision {
        let mut open =
            Vec::from_iter(self.targets.iter().filter(|it| !it.is_updated && self.goes_on()));
        open.sort_by_key(|it| match &it.state {
            State::Failed(_) => State::Failed(String::new()),
            State::Healthy { .. } => State::Absent,
            state => state.clone(),
        });
        let (paused, others): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|it| it.state == State::Paused);
        let room = self.stage.max_parallel.saturating_sub(self.changing().count());
        // One that is paused applies what it has when it is resumed, so that must have proved healthy.
        let paused = paused.into_iter().filter(|_| self.has_passed() && self.progress.healthy > 0);
        let update =
            others.into_iter().take(room).chain(paused).map(|it| it.name.clone()).collect();
        (self.progress.phase, self.progress.message) = self.describe();
        Decision { progress: self.progress, update, due: self.due }
    }

    fn describe(&self) -> (Phase, String) {
        let names = |targets: &mut dyn Iterator<Item = &Target>| {
            some_of(&Vec::from_iter(targets.map(|it| &it.name)), 10)
        };
        let (failed, Progress { healthy, healthy_since, .. }) =
            (names(&mut self.failed()), &self.progress);
        let (phase, mut message) = match self.failed().next() {
            _ if self.targets.is_empty() => (Phase::Skipped, "it has no targets".into()),
            _ if self.active().count() == 0 => {
                (Phase::Skipped, "all its targets are paused".into())
            }
            _ if self.progress.rollout.is_none() => {
                (Phase::Pending, "no revision has reached it yet".into())
            }
            Some(Target { name, state: State::Failed(why), .. }) if self.halted().is_some() => {
                (Phase::Halted, format!("failed: {failed}\n{name}: {why}"))
            }
            _ if self.progress.is_withdrawn && !(self.has_passed() && self.is_settled()) => {
                (Phase::Stopped, "its revision has failed in an earlier stage".into())
            }
            _ if !self.is_settled() => {
                let changing = Some(names(&mut self.changing())).filter(|it| !it.is_empty());
                let waits =
                    changing.map(|names| format!("; it waits for {names}")).unwrap_or_default();
                (
                    Phase::Progressing,
                    format!("{healthy} of {} targets are healthy{waits}", self.active().count()),
                )
            }
            _ if let Some(since) = healthy_since.filter(|_| !self.has_passed()) => {
                let end = self.after_soak(since).to_rfc3339_opts(SecondsFormat::Secs, true);
                (Phase::Soaking, format!("its targets must stay healthy until {end}"))
            }
            _ => (
                Phase::Passed,
                format!("{healthy} of {} targets are healthy", self.active().count()),
            ),
        };
        let paused = names(&mut self.targets.iter().filter(|it| it.state == State::Paused));
        for (what, names) in [("failed", failed), ("paused", paused)] {
            if !names.is_empty() && (phase, what) != (Phase::Halted, "failed") {
                message += &format!("; {what}: {names}");
            }
        }
        (phase, message)
    }
}

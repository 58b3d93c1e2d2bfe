//! What a sync stopped for, and when to look again.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::Flow;
use super::objects::find;
use crate::api::Interval;
use crate::changeset::hooks::{self, Attempt, Moment, Verdict};
use crate::changeset::{Action, Hold, Skip};
use crate::cluster::{Client, Error};
use crate::diagnosis::Diagnosis;
use crate::health::{Health, Rules};
use crate::manifest::{Digest, ObjectId, some_of};
use crate::sync::item::Item;
use crate::sync::{Failure, Phase, Run, concurrently};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Waiting {
    since: DateTime<Utc>,
    subject: Subject,
}

enum Subject {
    Hook(Box<Attempt>),
    Health(Vec<ObjectId>),
    /// Objects that must have gone before the next step of a prune.
    Deletion(Vec<ObjectId>),
    /// The kinds that a hook has just defined.
    Discovery,
}

/// A wait for health that spans several syncs.
pub struct HealthWait {
    since: DateTime<Utc>,
    /// Each with the manifest that it was healthy with, so that it is not read again.
    healthy: HashSet<(ObjectId, Digest)>,
    /// Stands for the objects that are waited for. A change to them starts the time anew.
    subject: Digest,
}

impl Waiting {
    pub fn precedes_the_apply(&self) -> bool {
        match &self.subject {
            Subject::Hook(attempt) => attempt.event.moment() == Moment::Before,
            Subject::Health(_) | Subject::Deletion(_) => false,
            Subject::Discovery => true,
        }
    }

    pub fn objects(&self) -> &[ObjectId] {
        match &self.subject {
            Subject::Hook(attempt) => std::slice::from_ref(&attempt.object),
            Subject::Health(ids) => ids,
            Subject::Deletion(_) | Subject::Discovery => &[],
        }
    }

    /// Grows with the wait, so that a short hook is noticed at once and a long one costs little.
    fn pause(&self) -> Duration {
        let waited = (Utc::now() - self.since).to_std().unwrap_or_default();
        (waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.subject {
            Subject::Hook(attempt) => write!(f, "waiting for the {attempt}"),
            Subject::Health(ids) => write!(f, "waiting for {} to be healthy", some_of(ids, 3)),
            Subject::Deletion(ids) => write!(f, "waiting for {} to be deleted", some_of(ids, 3)),
            Subject::Discovery => f.write_str("looking for the kinds that a hook has defined"),
        }
    }
}

impl Run<'_> {
    /// `Halt` while a hook runs.
    pub(super) fn await_running(&mut self) -> Flow {
        match self.report.state.record.hooks.as_ref().and_then(|pass| pass.running.clone()) {
            Some(attempt) => self.wait(attempt.since, Subject::Hook(Box::new(attempt))),
            None => Flow::Onward,
        }
    }

    /// `deadline` is when the first of the objects that are being deleted has had its time.
    pub(in crate::sync) fn await_deletions(&mut self, deadline: Option<DateTime<Utc>>) {
        self.report.due_at(deadline);
        let awaited = self.report.holds().filter_map(|hold| match hold {
            Hold::AfterDeletion(id) => Some(id.clone()),
            _ => None,
        });
        let awaited: BTreeSet<_> = awaited.collect();
        if !awaited.is_empty() && self.report.failures.is_empty() {
            let timeout = TimeDelta::from_std(self.engine.policy.timeout).unwrap_or_default();
            let since = deadline.and_then(|end| end.checked_sub_signed(timeout));
            self.wait(
                since.unwrap_or_else(Utc::now),
                Subject::Deletion(awaited.into_iter().collect()),
            );
        }
    }

    pub(super) fn come_back_at_once(&mut self) -> Flow {
        self.wait(Utc::now(), Subject::Discovery)
    }

    fn wait(&mut self, since: DateTime<Utc>, subject: Subject) -> Flow {
        let waiting = Waiting { since, subject };
        self.report.due_at(Some(later(Utc::now(), waiting.pause())));
        self.report.waiting = Some(waiting);
        Flow::Halt
    }

    pub(super) async fn await_health(
        &mut self,
        admits: impl Fn(&Item) -> bool,
    ) -> Result<Flow, Error> {
        let is_left_alone = |item: &Item| {
            matches!(
                item.action,
                Action::Skip(Skip::Paused(_) | Skip::Ignored | Skip::Postponed(_))
            )
        };
        let awaited = self.items.iter().filter(|item| admits(item) && !is_left_alone(item));
        let awaited: Vec<_> =
            awaited.map(|item| (item.desired.id.clone(), item.desired.rendered.digest)).collect();
        let subject = Digest::of_parts(awaited.iter().map(|(_, digest)| digest));
        let fresh = || HealthWait { since: Utc::now(), healthy: HashSet::new(), subject };
        let wait = self.memory.health_wait.get_or_insert_with(fresh);

        let unknown = awaited.iter().filter(|one| !wait.healthy.contains(one));
        let unhealthy =
            self.engine.poller().unhealthy(unknown.map(|(id, _)| id.clone()).collect()).await?;
        let ids: HashSet<_> = unhealthy.iter().map(|(id, _)| id).collect();
        wait.healthy.extend(awaited.into_iter().filter(|(id, _)| !ids.contains(id)));
        if unhealthy.is_empty() {
            return Ok(Flow::Onward);
        }
        if wait.subject != subject {
            (wait.since, wait.subject) = (Utc::now(), subject);
        }
        let since = wait.since;
        let failures = self.engine.poller().health_failures(&unhealthy, since);
        if failures.is_empty() {
            return Ok(self
                .wait(since, Subject::Health(unhealthy.into_iter().map(|(id, _)| id).collect())));
        }
        // It may still come right, and nothing else would tell.
        self.report.due_at(Some(later(Utc::now(), 6 * LONGEST_PAUSE)));
        self.report.failures.extend(failures);
        Ok(Flow::Halt)
    }
}

/// Waits by reading objects again and again, where nothing watches them.
pub struct Poller<'a> {
    pub client: &'a Client,
    pub rules: &'a Rules,
    pub timeout: Duration,
}

impl Poller<'_> {
    /// Returns when another sync would get further, for less than syncing again and again costs.
    pub async fn wait_out(&self, waiting: &Waiting) -> Result<(), Error> {
        while Utc::now() < later(waiting.since, self.timeout) {
            tokio::time::sleep(waiting.pause()).await;
            let goes_on = match &waiting.subject {
                Subject::Hook(attempt) => {
                    find(self.client, &attempt.object).await?.is_some_and(|(_, object)| {
                        hooks::verdict(&attempt.object, &object) == Verdict::Running
                    })
                }
                Subject::Health(ids) => {
                    let unhealthy = self.unhealthy(ids.clone()).await?;
                    unhealthy.len() == ids.len()
                        && self.health_failures(&unhealthy, waiting.since).is_empty()
                }
                Subject::Deletion(ids) => {
                    let found = concurrently(
                        ids.iter().map(|id| find(self.client, id)).collect::<Vec<_>>(),
                    )
                    .await;
                    found.into_iter().collect::<Result<Vec<_>, _>>()?.iter().all(Option::is_some)
                }
                Subject::Discovery => false,
            };
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Waits until the objects are healthy, and tells `show` what for. Returns those that fail to be.
    pub async fn until_healthy(
        &self,
        mut ids: Vec<ObjectId>,
        show: impl Fn(&Waiting),
    ) -> Result<Vec<Failure>, Error> {
        let since = Utc::now();
        loop {
            let unhealthy = self.unhealthy(ids).await?;
            let mut failures = self.health_failures(&unhealthy, since);
            if unhealthy.is_empty() || !failures.is_empty() {
                let failed: Vec<_> = failures.iter().filter_map(|it| it.id.clone()).collect();
                for finding in Diagnosis::of(self.client, &failed).await.findings {
                    let about =
                        failures.iter_mut().filter(|it| it.id.as_ref() == Some(&finding.object));
                    about.for_each(|failure| failure.message += &format!("; {}", finding.why()));
                }
                return Ok(failures);
            }
            ids = unhealthy.into_iter().map(|(id, _)| id).collect();
            let waiting = Waiting { since, subject: Subject::Health(ids.clone()) };
            show(&waiting);
            self.wait_out(&waiting).await?;
        }
    }

    /// Those that are not healthy, in order.
    async fn unhealthy(&self, mut ids: Vec<ObjectId>) -> Result<Vec<(ObjectId, Health)>, Error> {
        let rules = self.rules;
        ids.retain(|id| !rules.existence_suffices(id));
        let assess = |id: ObjectId| async move {
            let health = match find(self.client, &id).await? {
                Some((_, object)) => rules.assess(&object),
                // Its time to live ran out, so it has ended.
                None if id.is("batch", "Job") => Health::Current,
                None => Health::InProgress("it does not exist".into()),
            };
            Ok((id, health))
        };
        let answers = concurrently(ids.into_iter().map(assess)).await;
        let mut unhealthy = answers.into_iter().collect::<Result<Vec<_>, Error>>()?;
        unhealthy.retain(|(_, health)| *health != Health::Current);
        unhealthy.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(unhealthy)
    }

    fn health_failures(
        &self,
        unhealthy: &[(ObjectId, Health)],
        since: DateTime<Utc>,
    ) -> Vec<Failure> {
        let is_late = Utc::now() >= later(since, self.timeout);
        let failure = |(id, health): &(ObjectId, Health)| {
            let message = match health {
                Health::Failed(why) => format!("it has failed: {why}"),
                Health::InProgress(why) if is_late => {
                    format!(
                        "it is not healthy after the timeout of {}: {why}",
                        Interval::from(self.timeout).0
                    )
                }
                _ => return None,
            };
            Some(Failure::of(id, Phase::Health, &Error::Invalid(message)))
        };
        unhealthy.iter().filter_map(failure).collect()
    }
}

pub(super) fn later(time: DateTime<Utc>, by: Duration) -> DateTime<Utc> {
    let sum = TimeDelta::from_std(by).ok().and_then(|by| time.checked_add_signed(by));
    sum.unwrap_or(DateTime::<Utc>::MAX_UTC)
}

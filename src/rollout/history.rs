//! The latest attempts of one owner. An attempt is one build, for as long as no other follows it.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::revision::stands_for;
use crate::changeset::{Action, Cause, Change};
use crate::manifest::{Digest, ObjectId};

pub const MOST_ATTEMPTS: usize = 20;
/// For the names of the objects of all attempts together. Those of the oldest go first.
pub const MOST_NAME_BYTES: usize = 300 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// Newest first.
    pub attempts: Vec<Attempt>,
    /// The build that waits for approval.
    pub review: Option<Review>,
    /// The deletions that the latest approval was shown.
    pub approved_deletions: BTreeSet<ObjectId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    /// The first that built to this.
    pub revision: String,
    pub subject: Option<String>,
    pub author: Option<String>,
    /// What tells its objects from those of another attempt. `None` if it did not build.
    pub build: Option<String>,
    /// The last revision that was applied in full before it.
    pub previous: Option<String>,
    pub started: DateTime<Utc>,
    /// When it first had an outcome.
    pub ended: Option<DateTime<Utc>>,
    pub outcome: Outcome,
    /// Why it has failed.
    pub message: String,
    /// Of one that had succeeded before.
    pub unhealthy_since: Option<DateTime<Utc>>,
    pub has_run_hooks: bool,
    pub approved_by: Option<String>,
    /// It was made for a pin, which this describes.
    pub pin: Option<String>,
    /// A pin has undone it.
    pub is_rolled_back: bool,
    /// `None` for one that is known only from the owner's status.
    pub counts: Option<Counts>,
    pub objects: Vec<(Write, ObjectId)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Progressing,
    Succeeded,
    /// Its health checks have failed.
    Unhealthy,
    Failed,
    /// Another began before it had ended.
    Superseded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub created: usize,
    pub changed: usize,
    pub deleted: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Write {
    Created,
    Changed,
    Adopted,
    Recreated,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Review {
    /// See [`History::change_to`].
    pub change: String,
    /// What an approval must name.
    pub digest: String,
    pub revision: String,
    /// `1 to update, 2 to prune`
    pub summary: String,
    pub deletions: BTreeSet<ObjectId>,
}

impl Write {
    /// `None` for what changes nothing, or only undoes drift.
    pub fn of(Change { id, action }: &Change) -> Option<(Self, ObjectId)> {
        let write = match action {
            Action::Create(Cause::Revision) => Self::Created,
            Action::Update(Cause::Revision) => Self::Changed,
            Action::Adopt => Self::Adopted,
            Action::Recreate => Self::Recreated,
            Action::Delete => Self::Deleted,
            _ => return None,
        };
        Some((write, id.clone()))
    }
}

impl std::fmt::Display for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl History {
    /// The attempt that the cluster has now, in full or in part.
    pub fn current(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|it| it.build.is_some())
    }

    pub fn is_at(&self, build: &str) -> bool {
        self.current().is_some_and(|it| it.build.as_deref() == Some(build))
    }

    /// The newest attempt that a person's `text` stands for.
    pub fn find(&self, text: &str) -> Option<&Attempt> {
        self.attempts.iter().find(|it| stands_for(text, &it.revision))
    }

    /// Names the step from the current attempt to `build`. The same step another time has another name,
    /// so an approval that stays behind covers nothing.
    pub fn change_to(&self, build: &str) -> String {
        let from = self.current().map(|it| format!("{:?} {}", it.build, it.started.to_rfc3339()));
        Digest::of_parts([&from.unwrap_or_default(), build]).short()
    }

    /// Takes in what one run has seen, which is an attempt as far as that run knows it.
    pub fn enter(&mut self, seen: &Attempt) {
        let same = match &seen.build {
            Some(_) => self
                .attempts
                .iter_mut()
                .find(|it| it.build.is_some())
                .filter(|it| it.build == seen.build),
            None => self.attempts.first_mut().filter(|it| {
                it.build.is_none() && (it.message == seen.message || it.revision == seen.revision)
            }),
        };
        match same {
            Some(attempt) => attempt.go_on(seen),
            None => self.begin(seen),
        }
        self.attempts.truncate(MOST_ATTEMPTS);
        let mut bytes = 0;
        for attempt in &mut self.attempts {
            attempt.objects.retain(|(_, id)| {
                bytes += id.group.len() + id.kind.len() + id.namespace.len() + id.name.len();
                bytes <= MOST_NAME_BYTES
            });
        }
    }

    fn begin(&mut self, seen: &Attempt) {
        let unbuilt = self.attempts.iter().take_while(|it| it.build.is_none()).count();
        match seen.build {
            // They must not push out all that there is to roll back to.
            None if unbuilt >= MOST_ATTEMPTS / 2 => drop(self.attempts.remove(unbuilt - 1)),
            None => {}
            Some(_) => self.approved_deletions.clear(),
        }
        let current = self.attempts.iter_mut().find(|it| it.build.is_some());
        if let Some(current) = current.filter(|_| seen.build.is_some()) {
            current.is_rolled_back = seen.pin.is_some();
            if current.outcome == Outcome::Progressing {
                (current.outcome, current.ended) = (Outcome::Superseded, Some(seen.started));
            }
        }
        let mut attempt = Attempt {
            outcome: Outcome::Progressing,
            counts: Some(Counts::default()),
            objects: Vec::new(),
            unhealthy_since: None,
            ..seen.clone()
        };
        attempt.go_on(seen);
        self.attempts.insert(0, attempt);
    }

    /// The objects that came into being by an attempt after `revision`, as opposed to those that one took over.
    pub fn created_since(&self, revision: &str) -> BTreeSet<ObjectId> {
        let is_later = |it: &&Attempt| it.pin.is_some() || !stands_for(revision, &it.revision);
        let later = Vec::from_iter(self.attempts.iter().take_while(is_later));
        let writes = later.into_iter().rev().flat_map(|it| &it.objects);
        let origins = writes.filter(|(write, _)| matches!(write, Write::Created | Write::Adopted));
        let latest = BTreeMap::from_iter(origins.map(|(write, id)| (id, *write)));
        latest
            .into_iter()
            .filter(|(_, write)| *write == Write::Created)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Enough to tell whether a run has anything to add, and small enough to keep for every owner.
    pub fn outline(&self) -> Self {
        let unbuilt = self.attempts.first().filter(|it| it.build.is_none());
        let attempts = unbuilt.into_iter().chain(self.current());
        Self {
            attempts: attempts.map(|it| Attempt { objects: Vec::new(), ..it.clone() }).collect(),
            review: self.review.clone(),
            approved_deletions: self.approved_deletions.clone(),
        }
    }
}

impl Attempt {
    /// As `holdfast history` names its outcome.
    pub fn outcome_name(&self) -> String {
        if self.is_rolled_back { "RolledBack".into() } else { format!("{:?}", self.outcome) }
    }

    /// Whether the cluster never had anything of it.
    pub fn left_no_trace(&self) -> bool {
        self.outcome == Outcome::Failed
            && self.counts == Some(Counts::default())
            && !self.has_run_hooks
    }

    fn go_on(&mut self, seen: &Self) {
        use Outcome::{Failed, Progressing, Succeeded, Unhealthy};
        self.has_run_hooks |= seen.has_run_hooks;
        // An outage, or drift that cannot be undone, says nothing of a build that has had its outcome.
        let is_news = match (self.outcome, seen.outcome) {
            (_, Progressing) | (Succeeded | Unhealthy, Failed) => false,
            (was, is) => was != is,
        };
        if is_news {
            self.unhealthy_since = seen.unhealthy_since.filter(|_| self.outcome == Succeeded);
            (self.outcome, self.ended) = (seen.outcome, self.ended.or(seen.ended));
            self.message.clone_from(&seen.message);
        }
        let known = BTreeSet::from_iter(self.objects.iter().map(|(_, id)| id.clone()));
        for (write, id) in seen.objects.iter().filter(|(_, id)| !known.contains(id)) {
            let counts = self.counts.get_or_insert_default();
            let count = match write {
                Write::Created => &mut counts.created,
                Write::Deleted => &mut counts.deleted,
                Write::Changed | Write::Adopted | Write::Recreated => &mut counts.changed,
            };
            *count = count.saturating_add(1);
            self.objects.push((*write, id.clone()));
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// From runs such as `a:ok b:wait b:sick a:pin`. The letter is the revision and its build.
    pub fn after(runs: &str) -> History {
        let mut history = History::default();
        for (second, run) in (0..).zip(runs.split_whitespace()) {
            let ((name, what), now) =
                (run.split_once(':').unwrap(), DateTime::from_timestamp(60 * second, 0).unwrap());
            let outcome = match what {
                "ok" | "pin" | "hook" => Outcome::Succeeded,
                "wait" | "hooked" => Outcome::Progressing,
                "sick" => Outcome::Unhealthy,
                _ => Outcome::Failed,
            };
            let has_written = !["broken", "refused"].contains(&what);
            history.enter(&Attempt {
                revision: format!("main@sha1:{}", name.repeat(40)),
                build: (what != "broken").then(|| format!("sha256:{name}")),
                started: now,
                ended: (outcome != Outcome::Progressing).then_some(now),
                unhealthy_since: Some(now),
                has_run_hooks: what.starts_with("hook"),
                pin: (what == "pin").then(String::new),
                objects: Vec::from_iter(
                    has_written.then(|| (Write::Changed, ObjectId::new("", "ConfigMap", "a", "b"))),
                ),
                outcome,
                ..Attempt::default()
            });
        }
        history
    }

    #[test]
    fn an_attempt_is_one_build_with_its_latest_outcome() {
        for (runs, expected) in [
            ("a:wait a:ok a:ok", "a Succeeded"),
            ("a:ok a:wait a:fail", "a Succeeded"),
            ("a:ok a:sick", "a Unhealthy"),
            ("a:sick a:fail a:wait", "a Unhealthy"),
            ("a:fail a:sick a:ok", "a Succeeded"),
            ("a:wait b:ok", "b Succeeded, a Superseded"),
            ("a:ok b:broken c:broken a:ok", "b Failed, a Succeeded"),
            ("a:ok b:sick a:pin a:pin", "a Succeeded, b RolledBack, a Succeeded"),
        ] {
            let row = |it: &Attempt| format!("{} {}", &it.revision[10..11], it.outcome_name());
            assert_eq!(
                Vec::from_iter(after(runs).attempts.iter().map(row)).join(", "),
                expected,
                "{runs}"
            );
        }
    }

    #[test]
    fn it_is_bounded_and_the_newest_names_stay() {
        let mut history = History::default();
        for number in 0..30 {
            let id = |index| ObjectId::new("", "ConfigMap", "shop", &format!("{index:0>200}"));
            let objects = (0..1000).map(|index| (Write::Created, id(index))).collect();
            history.enter(&Attempt {
                build: Some(number.to_string()),
                objects,
                ..Attempt::default()
            });
        }
        let named = Vec::from_iter(history.attempts.iter().map(|it| it.objects.len()));
        assert_eq!((named.len(), named[0], named[2]), (MOST_ATTEMPTS, 1000, 0));
        assert!(history.attempts.iter().all(|it| it.counts.unwrap().created == 1000));
    }

    #[test]
    fn builds_that_fail_leave_room_for_what_was_applied() {
        let mut history = after("a:ok b:ok");
        for number in 0..50 {
            history.enter(&Attempt {
                revision: number.to_string(),
                message: number.to_string(),
                outcome: Outcome::Failed,
                ..Attempt::default()
            });
        }
        assert_eq!(
            (
                history.attempts.len(),
                history.attempts[0].revision.as_str(),
                history.is_at("sha256:b")
            ),
            (12, "49", true)
        );
    }

    #[test]
    fn the_same_step_has_another_name_the_next_time() {
        let name = |runs| after(runs).change_to("sha256:b");
        assert_eq!(name("a:ok"), name("a:ok a:sick c:broken"));
        assert_eq!(name("a:ok"), after("a:ok").outline().change_to("sha256:b"));
        assert_ne!(name("a:ok"), name("a:ok b:ok a:ok"));
    }

    #[test]
    fn what_was_taken_over_was_not_created() {
        let (mut history, id) =
            (History::default(), |name| ObjectId::new("", "ConfigMap", "shop", name));
        let runs = [
            vec![(Write::Created, id("own")), (Write::Created, id("back"))],
            vec![
                (Write::Changed, id("own")),
                (Write::Changed, id("old")),
                (Write::Adopted, id("back")),
            ],
        ];
        for (build, objects) in runs.into_iter().enumerate() {
            history.enter(&Attempt {
                revision: format!("{build:08}"),
                build: Some(build.to_string()),
                objects,
                ..Attempt::default()
            });
        }
        assert_eq!(history.created_since("unknown"), [id("own")].into());
        assert_eq!(history.created_since("00000000"), [].into());
    }
}

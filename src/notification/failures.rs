//! Which failures last, so that each is told once, and so is its end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Message, Phase};
use crate::api::Conditions;
use crate::api::kustomization::PRUNE_HELD;
use crate::api::sync_policy::{DRIFTED, ROLLED_BACK};
use crate::cluster::events::{Details, Event, Recorded, Severity};
use crate::manifest::{Digest, NamespacedName};

/// As in Flux, an event that is like an earlier one passes once in this time.
const REPEATS_AFTER: TimeDelta = TimeDelta::minutes(5);
/// After this, a failure no longer says what its revision changed.
const LONGEST_ROLLOUT: TimeDelta = TimeDelta::hours(2);
/// Warnings about something that has happened, and not about a state.
const PASSING: [&str; 2] = ["AppliedWithWarnings", "Released"];

/// The state of an object, as its controller has it now.
#[derive(Clone, Copy)]
pub struct Health {
    pub is_ready: bool,
    pub holds_deletions: bool,
    pub has_drift: bool,
    pub is_rolled_back: bool,
}

#[derive(Default)]
pub struct Failures {
    /// By the object's UID.
    open: BTreeMap<String, Vec<Failure>>,
    /// The latest run that wrote something, of each object that has yet to succeed.
    changes: HashMap<String, Arc<Recorded>>,
    told: HashMap<Digest, DateTime<Utc>>,
}

struct Failure {
    event: Arc<Recorded>,
    /// The last look found it over. The event of a success comes a moment after its status.
    seems_over: bool,
}

impl Failures {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.told.is_empty() && self.changes.is_empty()
    }

    pub fn take(&mut self, mut recorded: Recorded) -> Vec<Message> {
        let Event { severity, reason, .. } = recorded.event;
        let (uid, has_written) = (recorded.meta.uid.clone(), !recorded.details.changes.is_empty());
        let earlier =
            self.changes.get(&uid).filter(|it| it.event.revision == recorded.event.revision);
        if let Some(earlier) = earlier.filter(|_| !has_written) {
            recorded.details.changes.clone_from(&earlier.details.changes);
        }
        let recorded = Arc::new(recorded);
        if has_written {
            self.changes.insert(uid.clone(), recorded.clone());
        }
        if severity == Severity::Warning && !PASSING.contains(&reason) {
            return self.fail(recorded);
        }
        let (mut messages, once) = (Vec::new(), Message::new(recorded.clone(), Phase::Once));
        if severity == Severity::Normal && is_success(reason) {
            self.changes.remove(&uid);
            let news = Some(&*recorded).filter(|_| !once.is_commit_status());
            messages = self.end(&uid, news, true, recorded.time, |it| {
                is_about_readiness(it.event.event.reason)
            });
        }

        if once.is_commit_status() || (self.is_news(&recorded) && messages.is_empty()) {
            messages.push(once);
        }
        messages
    }

    fn fail(&mut self, event: Arc<Recorded>) -> Vec<Message> {
        let (open, mut messages) =
            (self.open.entry(event.meta.uid.clone()).or_default(), Vec::new());
        if let Some(at) = open.iter().position(|it| it.event.event.reason == event.event.reason) {
            let (was, is) = (&open[at].event.event, &event.event);
            // Other deletions need another approval. A failure's words change with each Pod.
            let is_same = match is.reason {
                PRUNE_HELD | DRIFTED => was.message == is.message,
                _ => was.revision == is.revision,
            };
            if is_same {
                // An Alert may exclude the earlier words, and want these.
                if was.message != is.message {
                    messages.push(Message::new(event.clone(), Phase::Lasts));
                    open[at].event = event;
                }
                open[at].seems_over = false;
                return messages;
            }
            messages.push(Message {
                is_failing: true,
                ..Message::new(open.remove(at).event, Phase::Ends)
            });
        }
        messages.push(Message::new(
            event.clone(),
            if event.is_repeat { Phase::Lasts } else { Phase::Begins },
        ));
        open.push(Failure { event, seems_over: false });
        messages
    }

    /// Ends the failures that no event has ended. `health` gives `None` for an object that is gone.
    pub fn check(
        &mut self,
        health: impl Fn(&str, &NamespacedName) -> Option<Health>,
        now: DateTime<Utc>,
    ) -> Vec<Message> {
        self.told.retain(|_, at| now - *at < REPEATS_AFTER);
        self.changes.retain(|_, run| now - run.time < LONGEST_ROLLOUT);
        let mut messages = Vec::new();
        for uid in Vec::from_iter(self.open.keys().cloned()) {
            let Some(Failure { event, .. }) = self.open.get(&uid).and_then(|all| all.first())
            else {
                continue;
            };
            let health = health(&event.resource.kind, &event.meta.key());
            messages.extend(self.end(&uid, None, health.is_some(), now, |failure| {
                let is_over = !health.is_some_and(|it| lasts(failure.event.event.reason, it));
                std::mem::replace(&mut failure.seems_over, is_over) && is_over
            }));
        }
        messages
    }

    /// For the Providers whose alerts end unless they are sent again.
    pub fn lasting(&self) -> Vec<Message> {
        self.open
            .values()
            .flatten()
            .map(|it| Message::new(it.event.clone(), Phase::Lasts))
            .collect()
    }

    /// `news` is the event that ends them, if one does.
    fn end(
        &mut self,
        uid: &str,
        news: Option<&Recorded>,
        exists: bool,
        time: DateTime<Utc>,
        is_over: impl FnMut(&mut Failure) -> bool,
    ) -> Vec<Message> {
        let Some(open) = self.open.get_mut(uid) else { return Vec::new() };
        let ended = Vec::from_iter(open.extract_if(.., is_over).map(|it| it.event));
        if open.is_empty() {
            self.open.remove(uid);
        }
        let ends = ended.iter().map(|it| Message::new(it.clone(), Phase::Ends));
        let recovery = ended.last().filter(|_| exists).map(|last| {
            let recorded = Arc::new(Recorded { time, ..recovery(last, news) });
            Message {
                ended: ended.iter().map(|it| it.event.reason).collect(),
                ..Message::new(recorded, Phase::Recovered)
            }
        });
        // The recovery goes to those who were told, whom the ends make the audience forget.
        recovery.into_iter().chain(ends).collect()
    }

    fn is_news(&mut self, Recorded { meta, event, time, .. }: &Recorded) -> bool {
        let key = Digest::of_parts([
            &meta.uid,
            &event.message,
            &event.revision.clone().unwrap_or_default(),
        ]);
        let is_repeated = self.told.get(&key).is_some_and(|at| *time - *at < REPEATS_AFTER);
        if !is_repeated {
            self.told.insert(key, *time);
        }
        // Who was told of a pause must hear of each end, and of the next pause.
        !is_repeated || ["Paused", "Resumed"].contains(&event.reason)
    }
}

fn recovery(failure: &Recorded, news: Option<&Recorded>) -> Recorded {
    let heading = match failure.event.reason {
        PRUNE_HELD => "No deletion is held any more".into(),
        ROLLED_BACK => "The rollback has ended".into(),
        reason if is_about_readiness(reason) => format!("Recovered from {reason}"),
        _ => "The drift has ended".into(),
    };
    let mut recovery = news.cloned().unwrap_or_else(|| Recorded {
        event: Event {
            severity: Severity::Normal,
            reason: "Recovered",
            message: String::new(),
            revision: None,
        },
        details: Details::default(),
        ..failure.clone()
    });
    recovery.event.message = format!("{heading}\n{}", recovery.event.message).trim().into();
    recovery
}

fn is_success(reason: &str) -> bool {
    reason.ends_with("Succeeded")
        || ["NewArtifact", "Complete", Conditions::READY].contains(&reason)
}

fn is_about_readiness(reason: &str) -> bool {
    !lasts(
        reason,
        Health { is_ready: true, holds_deletions: true, has_drift: true, is_rolled_back: true },
    )
}

fn lasts(reason: &str, health: Health) -> bool {
    match reason {
        PRUNE_HELD => health.holds_deletions,
        DRIFTED | "Contested" => health.has_drift,
        ROLLED_BACK => health.is_rolled_back,
        _ => !health.is_ready,
    }
}

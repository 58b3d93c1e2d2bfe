//! The messages that wait for one Provider. Of many alike, the first go as they are and the rest as
//! a summary.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::{Format, Message, Phase};
use crate::api::shorten;
use crate::cluster::events::{Details, Event, Recorded};
use crate::manifest::some_of;

/// Room for a commit status of each of two thousand Kustomizations.
const MOST_WAITING: usize = 2000;
const MOST_HELD: usize = 20_000;
/// So many of one reason go singly, until there has been none for [`QUIET`].
const SINGLY: usize = 3;
const QUIET: Duration = Duration::from_secs(60);
/// The time until a summary, which doubles with each.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const MOST_CAUSES: usize = 3;
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Outbox {
    waiting: VecDeque<Message>,
    groups: BTreeMap<String, Group>,
    /// By the group: the UIDs of the objects whose failure its summaries have told of, while it lasts.
    summarized: HashMap<String, HashSet<String>>,
    /// Since it was last taken.
    pub dropped: u64,
}

/// The recent messages of one Alert and one reason.
struct Group {
    count: usize,
    last: Instant,
    held: Vec<Message>,
    due: Instant,
    wait: Duration,
}

impl Outbox {
    pub fn push(&mut self, mut message: Message, format: &Format, now: Instant) {
        let (uid, reason) = (message.recorded.meta.uid.clone(), message.recorded.event.reason);
        let alert = message.alert.as_ref().map(|it| it.meta.uid.clone()).unwrap_or_default();
        let key_of = |phase: Phase| format!("{alert}/{phase:?}/{reason}");
        if matches!(message.phase, Phase::Ends | Phase::Recovered) {
            self.release(&uid);
        }
        if message.phase == Phase::Ends {
            let key = key_of(Phase::Begins);
            let is_last = self.summarized.get_mut(&key).is_none_or(|all| {
                all.remove(&uid);
                all.is_empty()
            });
            // One that is not known may be that of an earlier process.
            message.group = is_last.then_some(key);
        } else {
            // Old news of an object must not come after the new.
            let is_outdated =
                |it: &Message| it.phase != Phase::Begins && it.recorded.meta.uid == uid;
            let is_summarized = (format.summarizes)(&message);
            self.groups
                .values_mut()
                .filter(|_| is_summarized)
                .for_each(|group| group.held.retain(|it| !is_outdated(it)));
        }
        if !(format.summarizes)(&message) {
            return self.enqueue(message);
        }
        let key = key_of(message.phase);
        let new = || Group { count: 0, last: now, held: Vec::new(), due: now, wait: FIRST_WAIT };
        let group = self.groups.entry(key).or_insert_with(new);
        if group.held.is_empty() && now - group.last >= QUIET {
            *group = new();
        }
        (group.count, group.last) = (group.count + 1, now);
        match group.held.len() {
            _ if group.count <= SINGLY => return self.enqueue(message),
            MOST_HELD => return self.dropped += 1,
            0 => group.due = now + group.wait,
            _ => {}
        }
        group.held.push(message);
    }

    /// A recovery must not overtake its failure.
    fn release(&mut self, uid: &str) {
        let has_it = |group: &Group| {
            group.held.iter().any(|it| it.phase == Phase::Begins && it.recorded.meta.uid == uid)
        };
        let keys = Vec::from_iter(
            self.groups.iter().filter(|(_, it)| has_it(it)).map(|(key, _)| key.clone()),
        );
        keys.iter().for_each(|key| self.flush(key));
    }

    /// The next messages to send in one go, oldest first.
    pub fn pop(&mut self, most: usize, now: Instant) -> Vec<Message> {
        let is_due = |group: &Group| !group.held.is_empty() && group.due <= now;
        let keys = Vec::from_iter(
            self.groups.iter().filter(|(_, it)| is_due(it)).map(|(key, _)| key.clone()),
        );
        keys.iter().for_each(|key| self.flush(key));
        self.waiting.drain(..most.min(self.waiting.len())).collect()
    }

    /// When the next summary is to go.
    pub fn due(&self) -> Option<Instant> {
        self.groups.values().filter(|it| !it.held.is_empty()).map(|it| it.due).min()
    }

    fn flush(&mut self, key: &str) {
        let Some(group) = self.groups.get_mut(key) else { return };
        group.wait = (2 * group.wait).min(LONGEST_WAIT);
        let held = std::mem::take(&mut group.held);
        let Some(summary) = summary(&held, key) else {
            return held.into_iter().for_each(|it| self.enqueue(it));
        };
        let failures = held.iter().filter(|it| it.phase == Phase::Begins);
        self.summarized
            .entry(key.into())
            .or_default()
            .extend(failures.map(|it| it.recorded.meta.uid.clone()));
        self.enqueue(summary);
    }

    /// The oldest gives way, since the newest says how things stand.
    fn enqueue(&mut self, message: Message) {
        if self.waiting.len() == MOST_WAITING {
            self.waiting.pop_front();
            self.dropped += 1;
        }
        self.waiting.push_back(message);
    }
}

/// `None` for so few that they may go as they are.
fn summary(all: &[Message], group: &str) -> Option<Message> {
    let mut causes = IndexMap::<_, Vec<&Message>>::new();
    all.iter().for_each(|it| causes.entry(cause(&it.recorded)).or_default().push(it));
    causes.sort_by(|_, a, _, b| b.len().cmp(&a.len()));
    let first = *causes.first().filter(|_| all.len() > 2)?.1.first()?;
    let mut lines = vec![format!("{} objects report {}.", all.len(), first.recorded.event.reason)];
    for alike in causes.values().take(MOST_CAUSES) {
        let names = Vec::from_iter(alike.iter().map(|it| it.recorded.meta.key()));
        let example =
            alike.first().map(|it| shorten(&it.recorded.event.message, 400)).unwrap_or_default();
        lines.push(format!("{}:\n{example}", some_of(&names, MOST_NAMED)));
    }
    let rest: usize = causes.values().skip(MOST_CAUSES).map(Vec::len).sum();
    lines.extend((rest > 0).then(|| format!("{rest} more say something else.")));
    let shares_revision =
        all.iter().all(|it| it.recorded.event.revision == first.recorded.event.revision);
    let Recorded { event, details, .. } = &*first.recorded;
    let recorded = Recorded {
        event: Event {
            message: lines.join("\n\n"),
            revision: event.revision.clone().filter(|_| shares_revision),
            ..event.clone()
        },
        details: Details {
            commit: details.commit.clone().filter(|_| shares_revision),
            ..Details::default()
        },
        ..Recorded::clone(&first.recorded)
    };
    Some(Message {
        recorded: Arc::new(recorded),
        objects: Some(all.len()),
        group: Some(group.into()),
        ..first.clone()
    })
}

/// A message without the words that name an object, a file or a repository.
fn cause(Recorded { event, meta, .. }: &Recorded) -> String {
    let words = event.message.split_whitespace();
    Vec::from_iter(
        words.filter(|it| !it.contains('/') && it.trim_matches(['\'', '"', ':']) != meta.name),
    )
    .join(" ")
}

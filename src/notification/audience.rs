//! Which Alerts were told of which failure. Each hears of one once, and then of its end.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Matcher, Message, Phase};

#[derive(Default)]
pub struct Audience {
    /// The UIDs of the Alerts that an earlier process has served, and so has told of what failed then.
    earlier: BTreeSet<String>,
    /// The UIDs of Alerts, by the object's UID and the failure's reason.
    told: HashMap<String, BTreeMap<&'static str, BTreeSet<String>>>,
}

impl Audience {
    pub fn new(earlier: impl IntoIterator<Item = String>) -> Self {
        Self { earlier: earlier.into_iter().collect(), told: HashMap::new() }
    }

    /// The message as each of these Alerts is to send it.
    pub fn address<'a>(
        &mut self,
        message: &Message,
        matchers: impl IntoIterator<Item = &'a Matcher>,
    ) -> Vec<(&'a Matcher, Message)> {
        let (uid, reason) = (&message.recorded.meta.uid, message.recorded.event.reason);
        let mut told = self.told.remove(uid).unwrap_or_default();
        let ended = if message.phase == Phase::Ends { told.remove(reason) } else { None };
        let mut addressed = Vec::new();
        for matcher in matchers {
            let (alert, matches) = (&matcher.alert.meta.uid, matcher.matches(&message.recorded));
            let knows = |reason: &&str| told.get(reason).is_some_and(|all| all.contains(alert));
            let phase = match message.phase {
                Phase::Ends if ended.as_ref().is_some_and(|all| all.contains(alert)) => Phase::Ends,
                Phase::Recovered if message.ended.iter().any(knows) => Phase::Recovered,
                Phase::Begins | Phase::Lasts if knows(&reason) => Phase::Lasts,
                Phase::Ends => continue,
                _ if !matches => continue,
                Phase::Lasts if message.recorded.is_repeat && self.earlier.contains(alert) => {
                    Phase::Lasts
                }
                Phase::Lasts => Phase::Begins,
                phase => phase,
            };
            if matches!(phase, Phase::Begins | Phase::Lasts) {
                told.entry(reason).or_default().insert(alert.clone());
            }
            let is_failing = message.is_failing || told.values().any(|all| all.contains(alert));
            addressed.push((
                matcher,
                Message {
                    phase,
                    is_failing,
                    alert: Some(matcher.alert.clone()),
                    ..message.clone()
                },
            ));
        }
        if !told.is_empty() {
            self.told.insert(uid.clone(), told);
        }
        addressed
    }
}

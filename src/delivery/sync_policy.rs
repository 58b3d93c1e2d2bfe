//! Which SyncPolicy governs an owner, and its spec, checked and with its defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;

use crate::api::sync_policy::{self, Approval, Drift, ResyncPolicy, WindowKind};
use crate::api::{Interval, Object, SyncPolicy};
use crate::changeset::OnDrift;
use crate::manifest::Meta;
use crate::rollout::rollback::Automatic;
use crate::schedule::{Access, LONGEST_WINDOW, MOST_WINDOWS, ResyncSchedule, Window};

/// The reason of a policy that cannot be read, and of the owners that it stops.
pub const INVALID_POLICY: &str = "InvalidPolicy";
const DEFAULT_RESYNC_DELAY: Duration = Duration::from_secs(300);
const DEFAULT_WITHIN: Duration = Duration::from_secs(600);
const SHORTEST_RESYNC_DELAY: Duration = Duration::from_secs(1);

pub type Policy = Arc<Object<SyncPolicy>>;

/// A selector that cannot be read selects all: what it was meant to guard is among them.
pub fn selects(policy: &Policy, owner: &Meta) -> bool {
    let selector = policy.spec.as_ref().ok().and_then(|spec| spec.selector.compile("").ok());
    selector.is_none_or(|selector| selector.matches(|key| owner.label(key)))
}

/// The oldest match among the policies of its namespace. Ages are in whole seconds, and among equals the first name wins.
pub fn winner<'a>(policies: &'a [Policy], owner: &Meta) -> Option<&'a Policy> {
    let matching = policies.iter().filter(|policy| selects(policy, owner));
    matching.min_by_key(|policy| (policy.meta.creation_timestamp, &policy.meta.name))
}

/// The default is what holds with no policy.
#[derive(Default)]
pub struct Rules {
    /// The policy's name.
    pub name: String,
    pub drift: Option<OnDrift>,
    pub resync: Option<ResyncSchedule>,
    pub windows: Vec<Window>,
    pub allow_empty: bool,
    pub max_deletions: Option<usize>,
    pub rollback: Option<Automatic>,
    pub approval: Approval,
}

impl Rules {
    /// The error names the field.
    pub fn read(policy: &Object<SyncPolicy>) -> Result<Self, String> {
        let spec = policy.spec.as_ref()?;
        spec.selector.compile("spec.selector")?;
        if spec.windows.len() > MOST_WINDOWS {
            return Err(format!("spec.windows: there may be at most {MOST_WINDOWS}"));
        }
        let count = |limit: i64| {
            limit.try_into().map_err(|_| format!("spec.prune.maxDeletions: {limit} is below zero"))
        };
        Ok(Self {
            name: policy.meta.name.to_string(),
            drift: spec.drift.map(|drift| match drift {
                Drift::Correct => OnDrift::Correct,
                Drift::Report => OnDrift::Report,
                Drift::Ignore => OnDrift::Ignore,
            }),
            resync: Some(resync_schedule(&spec.resync_policy)?).filter(|_| spec.resync),
            windows: spec.windows.iter().enumerate().map(window).collect::<Result<_, _>>()?,
            allow_empty: spec.prune.allow_empty,
            max_deletions: spec.prune.max_deletions.map(count).transpose()?,
            rollback: spec.rollback.as_ref().map(automatic).transpose()?,
            approval: spec.approval,
        })
    }
}

fn automatic(rollback: &sync_policy::Rollback) -> Result<Automatic, String> {
    let within = rollback.within.as_ref().map(|it| it.parse("spec.rollback.within")).transpose()?;
    Ok(Automatic { within: within.unwrap_or(DEFAULT_WITHIN), after_hooks: rollback.after_hooks })
}

fn resync_schedule(policy: &ResyncPolicy) -> Result<ResyncSchedule, String> {
    let read = |given: &Option<Interval>, name: &str, default| {
        let (Some(given), field) = (given, format!("spec.resyncPolicy.{name}")) else {
            return Ok(default);
        };
        let delay = Some(given.parse(&field)?).filter(|delay| *delay >= SHORTEST_RESYNC_DELAY);
        delay.ok_or_else(|| format!("{field}: {:?} is shorter than a second", given.0))
    };
    let retries = match policy.max_retries.unwrap_or(-1) {
        count @ ..-1 => return Err(format!("spec.resyncPolicy.maxRetries: {count} is below -1")),
        count => count.try_into().ok(),
    };
    let delay = read(&policy.resync_delay, "resyncDelay", DEFAULT_RESYNC_DELAY)?;
    Ok(ResyncSchedule {
        retries,
        delay,
        backoff: read(&policy.backoff_delay, "backoffDelay", delay)?,
    })
}

fn window((index, written): (usize, &sync_policy::Window)) -> Result<Window, String> {
    let (field, schedule) = (format!("spec.windows[{index}]"), &written.schedule);
    let duration = written.duration.positive(&format!("{field}.duration"))?;
    if duration > LONGEST_WINDOW {
        return Err(format!("{field}.duration: {:?} is longer than a year", written.duration.0));
    }
    let zone = match written.time_zone.as_deref() {
        None | Some("") => Tz::UTC,
        Some(name) => name.parse().map_err(|_| {
            format!("{field}.timeZone: {name:?} is not a time zone such as Europe/Berlin")
        })?,
    };
    Ok(Window {
        access: match written.kind {
            WindowKind::Allow => Access::Allow,
            WindowKind::Deny => Access::Deny,
        },
        start: schedule.parse().map_err(|why| format!("{field}.schedule: {schedule:?}: {why}"))?,
        duration,
        zone,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(spec: Value) -> Result<Rules, String> {
        Rules::read(&Object::decode(&json!({"metadata": {}, "spec": spec})).unwrap())
    }

    #[test]
    fn resync_comes_every_five_minutes_and_only_when_it_is_on() {
        let every = Duration::from_secs(300);
        let usual = ResyncSchedule { retries: None, delay: every, backoff: every };
        assert_eq!(read(json!({"resync": true})).unwrap().resync, Some(usual));
        assert_eq!(read(json!({"resyncPolicy": {"resyncDelay": "1m"}})).unwrap().resync, None);
    }

    #[test]
    fn a_bad_value_is_refused_with_its_field() {
        let windows = |field: &str, value: &str| {
            let mut window = json!({"kind": "Allow", "schedule": "0 9 * * *", "duration": "8h"});
            window[field] = value.into();
            json!({"windows": [window]})
        };
        for (spec, field) in [
            (windows("schedule", "at nine"), "spec.windows[0].schedule: \"at nine\""),
            (windows("timeZone", "Berlin"), "spec.windows[0].timeZone: \"Berlin\""),
            (windows("duration", "1d"), "spec.windows[0].duration: \"1d\""),
            (windows("duration", "0s"), "spec.windows[0].duration: \"0s\""),
            (windows("duration", "9000h"), "spec.windows[0].duration: \"9000h\""),
            (json!({"resyncPolicy": {"maxRetries": -2}}), "spec.resyncPolicy.maxRetries: -2"),
            (json!({"resyncPolicy": {"resyncDelay": "1ms"}}), "spec.resyncPolicy.resyncDelay: "),
            (json!({"resyncPolicy": {"backoffDelay": "3"}}), "spec.resyncPolicy.backoffDelay: "),
            (json!({"prune": {"maxDeletions": -1}}), "spec.prune.maxDeletions: -1"),
            (json!({"rollback": {"within": "1d"}}), "spec.rollback.within: \"1d\""),
            (json!({"pruned": {}}), "spec.pruned is not supported"),
        ] {
            let error = read(spec).err().unwrap();
            assert!(error.starts_with(field), "{error}");
        }
    }
}

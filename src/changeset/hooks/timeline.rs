//! The order of hooks, waves and waits.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Event, Moment, Pass};
use crate::changeset::{Rendered, order};

/// A hook that has yet to run.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub event: Event,
    pub weight: i64,
    pub rendered: &'a Arc<Rendered>,
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// Create the Namespaces that hooks are about to run in.
    Prepare,
    Run(Due<'a>),
    /// Delete the hooks that were needed only until this moment.
    Clear(Moment),
    /// Apply this wave and the earlier ones.
    Apply(i64),
    /// Wait until this wave and the earlier ones are healthy.
    AwaitHealth(i64),
}

impl Step<'_> {
    pub fn follows_the_apply(self) -> bool {
        match self {
            Self::Run(due) => due.event.moment() >= Moment::After,
            Self::Clear(moment) => moment >= Moment::After,
            Self::Prepare | Self::Apply(_) | Self::AwaitHealth(_) => false,
        }
    }
}

/// By moment and weight. Then Argo CD's go by kind and name, and Helm's by name and kind.
pub fn due<'a>(pass: &Pass, hooks: &'a [Arc<Rendered>]) -> impl Iterator<Item = Due<'a>> + use<'a> {
    let mut due = Vec::new();
    for rendered in hooks.iter().filter(|_| !pass.finished) {
        let Some(hook) = &rendered.hook else { continue };
        let events = hook.events.iter().filter(|event| {
            event.is_part_of(pass.kind) && !pass.is_done(event.moment(), &rendered.id)
        });
        due.extend(events.map(|&event| Due { event, weight: hook.weight, rendered }));
    }
    let key = |one: &Due<'a>| {
        let id = &one.rendered.id;
        let by_kind = one.rendered.hook.as_ref().filter(|hook| hook.goes_by_kind);
        // Argo CD creates a whole wave before it waits, so a Job may count on all the rest.
        let is_awaited = id.is("batch", "Job") || id.is("", "Pod");
        let kind = by_kind.map(|_| (is_awaited, order::rank(id)));
        let kind = kind.unwrap_or((true, order::Rank::Workload));
        (one.event.moment(), one.weight, kind, &id.name, order::rank(id), id)
    };
    due.sort_by_key(key);
    due.dedup_by_key(|one| key(one));
    due.into_iter()
}

/// `waves` are those of all objects, and `last_changed` is the last with something new to apply.
/// Nothing waits for health unless something new depends on it.
pub fn steps<'a>(
    due: &[Due<'a>],
    mut waves: BTreeSet<i64>,
    last_changed: Option<i64>,
) -> Vec<Step<'a>> {
    let at = |moment| due.iter().copied().filter(move |one| one.event.moment() == moment);
    let last_new = at(Moment::During).map(|one| one.weight).chain(last_changed).max();
    waves.extend(at(Moment::During).map(|one| one.weight));

    let mut steps = Vec::new();
    steps.extend(at(Moment::Before).next().map(|_| Step::Prepare));
    steps.extend(at(Moment::Before).map(Step::Run));
    steps.push(Step::Clear(Moment::Before));
    for wave in waves {
        steps.push(Step::Apply(wave));
        steps.extend(at(Moment::During).filter(|one| one.weight == wave).map(Step::Run));
        steps.extend((Some(wave) < last_new).then_some(Step::AwaitHealth(wave)));
    }
    steps.extend(at(Moment::After).map(Step::Run));
    steps.push(Step::Clear(Moment::After));
    steps.extend(at(Moment::WhenHealthy).next().map(|_| Step::AwaitHealth(i64::MAX)));
    steps.extend(at(Moment::WhenHealthy).map(Step::Run));
    steps.push(Step::Clear(Moment::OnFailure));
    steps
}

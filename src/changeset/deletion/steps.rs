//! Deletion runs in reverse: waves from last to first, and a dependant before what it depends on.
//! Each step waits until the one before has gone, so that an operator outlives the finalizers of
//! its resources.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::contents::Staying;
use super::{Candidate, Facts, Verdict};
use crate::changeset::peers::PeerSet;
use crate::changeset::{Hold, Policy, Risk, Unmanaged};
use crate::manifest::ObjectId;

/// The wave, and within it the length of the longest chain of dependants. The lowest goes first.
pub type Step = (Reverse<i64>, usize);

/// One for each candidate.
pub struct Steps(Vec<Step>);

impl Steps {
    pub fn of(candidates: &[Candidate]) -> Self {
        let mut steps: Vec<Step> =
            candidates.iter().map(|one| (Reverse(one.wave.unwrap_or(0)), 0)).collect();
        let index: HashMap<_, _> =
            candidates.iter().zip(0..).map(|(one, at)| (&one.id, at)).collect();
        let edges = candidates.iter().enumerate().flat_map(|(dependant, one)| {
            one.depends_on.iter().filter_map(|id| index.get(id)).map(move |at| (dependant, *at))
        });
        let edges: Vec<(usize, usize)> = edges.filter(|(a, b)| a != b).collect();
        // No chain is longer than that, and a cycle must come to an end.
        for _ in 0..edges.len() {
            let mut has_moved = false;
            for &(dependant, dependency) in &edges {
                let after = (steps[dependant].0, steps[dependant].1 + 1);
                has_moved |= steps[dependency] < after;
                steps[dependency] = steps[dependency].max(after);
            }
            if !has_moved {
                break;
            }
        }
        // Owners need their accounts and sources until the last of them is deleted.
        let mut deepest = HashMap::<Reverse<i64>, usize>::new();
        for (wave, depth) in &steps {
            deepest.entry(*wave).and_modify(|it| *it = *depth.max(it)).or_insert(*depth);
        }
        for (step, one) in steps.iter_mut().zip(candidates) {
            if !one.is_owner() {
                step.1 = deepest.get(&step.0).copied().unwrap_or(0);
            }
        }
        // A Namespace or CRD goes no sooner than its contents. Without a wave it was applied first.
        let last = steps.iter().copied().max();
        for (at, one) in candidates.iter().enumerate().filter(|(_, one)| is_container(&one.id)) {
            let inside = one.contents.objects.iter().filter_map(|it| index.get(&it.id));
            let inside = inside.map(|at| steps[*at]).chain(last.filter(|_| one.wave.is_none()));
            steps[at] = inside.fold(steps[at], Step::max);
        }
        Self(steps)
    }

    pub fn of_candidate(&self, index: usize) -> Step {
        self.0[index]
    }

    /// The first object that will not go by itself: it is paused, or still there a whole timeout
    /// after its deletion. A deleted owner leaves a paused one behind, and does not wait for it.
    pub fn first_stalled<'a>(
        &self,
        facts: &'a Facts,
        verdicts: &[Verdict],
        policy: &Policy,
    ) -> Option<(Step, &'a Candidate, Risk)> {
        let (step, one) = self.first(facts, verdicts, |one, verdict| match verdict {
            Verdict::Hold(Hold::Paused(_)) => !facts.trigger.is_finalize(),
            verdict => is_terminating(verdict) && is_late(one, policy),
        })?;
        let risk = if one.deleted_at.is_some() { Risk::Stuck } else { Risk::AfterPaused };
        Some((step, one, risk(one.id.clone())))
    }

    fn first<'a>(
        &self,
        facts: &'a Facts,
        verdicts: &[Verdict],
        is_chosen: impl Fn(&Candidate, &Verdict) -> bool,
    ) -> Option<(Step, &'a Candidate)> {
        let all = self.0.iter().copied().zip(&facts.candidates).zip(verdicts);
        let chosen = all.filter(|((_, one), verdict)| is_chosen(one, verdict));
        chosen.map(|(one, _)| one).min_by_key(|(step, _)| *step)
    }

    /// Leaves permits to the next step alone. Tells whether anything waits for that step to go.
    pub fn hold_later_ones(
        &self,
        facts: &Facts,
        verdicts: &mut [Verdict],
        peers: &PeerSet,
        policy: &Policy,
    ) -> bool {
        let held = self.first(facts, verdicts, |_, verdict| blocks(verdict, facts));
        let going = self.first(facts, verdicts, |one, verdict| {
            matches!(verdict, Verdict::Delete(_))
                || (is_terminating(verdict) && !is_late(one, policy))
        });
        let staying = Staying::of(&facts.candidates, verdicts);
        for ((step, one), verdict) in self.0.iter().zip(&facts.candidates).zip(&mut *verdicts) {
            let before = |first: Option<(Step, &Candidate)>| {
                first.filter(|(earlier, _)| earlier < step).map(|(_, it)| it.id.clone())
            };
            if matches!(verdict, Verdict::Delete(_))
                && let Some(hold) = staying
                    .inside(one)
                    .or_else(|| before(held).map(Hold::AfterHeld))
                    .or_else(|| peers.dependant.clone().map(Hold::AfterDependant))
                    .or_else(|| before(going).map(Hold::AfterDeletion))
            {
                *verdict = Verdict::Hold(hold);
            }
        }
        self.drop_unawaited(facts, verdicts, policy)
    }

    /// An object that is being deleted leaves the inventory, unless something waits for it to go.
    fn drop_unawaited(&self, facts: &Facts, verdicts: &mut [Verdict], policy: &Policy) -> bool {
        let is_open = |verdict: &Verdict| match verdict {
            Verdict::Hold(hold) => *hold != Hold::Terminating,
            verdict => matches!(verdict, Verdict::Delete(_)),
        };
        let open = self.0.iter().zip(&*verdicts).filter(|(_, verdict)| is_open(verdict));
        let last = open.map(|(step, _)| *step).max();
        let mut is_awaited = policy.awaits_termination;
        for ((step, one), verdict) in self.0.iter().zip(&facts.candidates).zip(verdicts) {
            let has_successor = last > Some(*step);
            is_awaited |= has_successor && matches!(verdict, Verdict::Delete(_));
            let is_watched = policy.awaits_termination && !is_late(one, policy);
            if is_terminating(verdict) && !has_successor && !is_watched {
                *verdict = Verdict::Unmanage(Unmanaged::Terminating);
            }
        }
        is_awaited
    }
}

/// Whether the object stays for now and is deleted later. A deleted owner leaves most behind.
fn blocks(verdict: &Verdict, facts: &Facts) -> bool {
    match verdict {
        Verdict::Hold(hold) if facts.trigger.is_finalize() => hold.delays_finalizer(),
        Verdict::Hold(hold) => hold.needs_attention() || matches!(hold, Hold::Pending(_)),
        _ => false,
    }
}

fn is_terminating(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Hold(Hold::Terminating))
}

fn is_late(candidate: &Candidate, policy: &Policy) -> bool {
    candidate.deadline(policy).is_some_and(|deadline| deadline <= policy.now)
}

fn is_container(id: &ObjectId) -> bool {
    id.is_namespace() || id.is_crd()
}

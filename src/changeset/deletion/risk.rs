//! The deletions that are too likely a mistake, or too costly, to go ahead unasked.

use std::collections::BTreeSet;

use compact_str::CompactString;

use super::contents::{Loss, Staying};
use super::steps::Steps;
use super::{Candidate, Facts, Trigger, Verdict, is_volume};
use crate::changeset::peers::{Objection, PeerSet};
use crate::changeset::{Hold, Policy, Risk};

/// What stands against deleting the candidate at `index`.
pub enum Assessed {
    /// No approval lifts it.
    Held { index: usize, hold: Hold },
    /// An approval must cover all of `keys`: the UIDs of the object and of what goes with it.
    Risky { index: usize, risk: Risk, keys: BTreeSet<CompactString> },
}

pub struct Risks {
    pub assessed: Vec<Assessed>,
    /// How many deletions there are, if that is over the limit.
    pub too_many: Option<usize>,
}

/// Looks at each candidate that would otherwise be deleted.
pub fn assess(
    facts: &Facts,
    verdicts: &[Verdict],
    steps: &Steps,
    peers: &PeerSet,
    policy: &Policy,
) -> Risks {
    let all = facts.candidates.iter().enumerate().zip(verdicts);
    let open: Vec<_> = all
        .filter(|(_, verdict)| matches!(verdict, Verdict::Delete(_)))
        .map(|(one, _)| one)
        .collect();
    let harmless = open.iter().filter(|(_, one)| volume(one).or_else(|| confirm(one)).is_none());
    let going: BTreeSet<&str> = harmless.map(|(_, one)| one.uid()).collect();
    // Approving some of too many deletions must not bring the others under the limit.
    let deletions = open.len().max(facts.approvals.counted);
    let count = count(deletions, facts, policy);
    let stuck = steps.first_stuck(facts, verdicts, policy);
    let staying = Staying::of(&facts.candidates, verdicts);

    let assess = |&(index, one): &(usize, &Candidate)| {
        if let Some(protected) = one.contents.protected(&going, peers, policy.now) {
            return Some(Assessed::Held { index, hold: Hold::Protects(protected.clone()) });
        }
        if let Some(hold) = staying.inside(one) {
            return Some(Assessed::Held { index, hold });
        }
        let loss = one.contents.lost_with(&one.id, &going, &facts.wanted_uids);
        let is_ordered = facts.trigger == Trigger::FinalizeByPolicy;
        if let Some(hold) = holds_wanted(&loss, peers).filter(|_| is_ordered) {
            return Some(Assessed::Held { index, hold });
        }
        let costly = || volume(one).or_else(|| contents(&loss));
        let stuck = stuck.filter(|(step, _)| *step < steps.of_candidate(index)).map(|(_, it)| it);
        let risk = confirm(one)
            .or_else(|| costly().filter(|_| !is_ordered))
            .or_else(|| holds_confirm(&loss))
            .or_else(|| doubt(one, peers))
            .or_else(|| empty_build(facts, policy))
            .or_else(|| count.clone());
        let risk =
            stuck.map(|it| Risk::Stuck(it.id.clone(), risk.clone().map(Box::new))).or(risk)?;
        let stuck = stuck.map(|it| format!("stuck {}", it.uid()).into());
        let keys = loss.approval_keys().into_iter().chain([one.uid().into()]).chain(stuck);
        Some(Assessed::Risky { index, risk, keys: keys.collect() })
    };
    Risks {
        assessed: open.iter().filter_map(assess).collect(),
        too_many: count.as_ref().map(|_| deletions),
    }
}

fn volume(candidate: &Candidate) -> Option<Risk> {
    (is_volume(&candidate.id) || candidate.deletes_claims).then_some(Risk::Volume)
}

fn confirm(candidate: &Candidate) -> Option<Risk> {
    candidate.protection().confirm.then_some(Risk::Confirm)
}

fn contents(loss: &Loss) -> Option<Risk> {
    Some(loss.names()).filter(|names| !names.is_empty()).map(Risk::Contains)
}

/// A deletion policy approves what is inside, but not what asks for an approval of its own.
fn holds_confirm(loss: &Loss) -> Option<Risk> {
    loss.objects.iter().any(|one| one.protection.confirm).then(|| Risk::Contains(loss.names()))
}

/// Nor does it approve what another owner wants.
fn holds_wanted(loss: &Loss, peers: &PeerSet) -> Option<Hold> {
    loss.objects.iter().find_map(|one| match peers.objection(&one.id)? {
        Objection::Renders(peer) | Objection::Lists(peer) | Objection::Record(peer) => {
            Some(Hold::HoldsWanted(one.id.clone(), peer))
        }
        Objection::Unknown(_) => None,
    })
}

fn doubt(candidate: &Candidate, peers: &PeerSet) -> Option<Risk> {
    match peers.objection(&candidate.id)? {
        Objection::Record(name) => Some(Risk::Applied(name.key)),
        Objection::Unknown(doubt) => Some(Risk::Unknown(doubt)),
        Objection::Renders(_) | Objection::Lists(_) => None,
    }
}

fn empty_build(facts: &Facts, policy: &Policy) -> Option<Risk> {
    (facts.trigger == Trigger::EmptyRevision && !policy.allow_empty).then_some(Risk::EmptyBuild)
}

fn count(deletions: usize, facts: &Facts, policy: &Policy) -> Option<Risk> {
    let limit =
        policy.max_deletions.filter(|limit| deletions > *limit && !facts.trigger.is_finalize())?;
    Some(Risk::TooMany { deletions, limit })
}

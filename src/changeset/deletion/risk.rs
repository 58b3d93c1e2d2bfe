//! The deletions that are too likely a mistake, or too costly, to go ahead unasked.

use std::collections::BTreeSet;

use compact_str::CompactString;

use super::contents::{Contained, Loss, Staying};
use super::steps::Steps;
use super::{Candidate, Facts, Trigger, Verdict, is_volume};
use crate::changeset::peers::{Objection, PeerSet};
use crate::changeset::{Hold, Policy, Risk};

/// What stands against deleting the candidate at `index`.
pub enum Assessed {
    /// No approval lifts it.
    Held { index: usize, hold: Hold },
    /// An approval must cover all of `keys`: the UIDs of the object and of what goes with it.
    Risky { index: usize, risks: Vec<Risk>, keys: BTreeSet<CompactString> },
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
    let harmless = open.iter().filter(|(_, one)| {
        volume(one).or_else(|| confirm(one)).or_else(|| unexpected(one, policy)).is_none()
    });
    let going: BTreeSet<&str> = harmless.map(|(_, one)| one.uid()).collect();
    // Approving some of too many deletions must not bring the others under the limit.
    let deletions = open.len().max(facts.approvals.counted);
    let count = count(deletions, facts, policy);
    let stalled = steps.first_stalled(facts, verdicts, policy);
    let staying = Staying::of(&facts.candidates, verdicts);

    let assess = |&(index, one): &(usize, &Candidate)| {
        if let Some(protected) = one.contents.protected(&going, peers, policy.now) {
            return Some(Assessed::Held { index, hold: Hold::Protects(protected.clone()) });
        }
        if let Some(hold) = staying.inside(one) {
            return Some(Assessed::Held { index, hold });
        }
        let is_wanted = |inside: &Contained| {
            facts.wanted_uids.contains(inside.uid.as_str()) || peers.wanted_by(&inside.id).is_some()
        };
        let loss = one.contents.lost_with(&one.id, &going, is_wanted);
        let is_ordered = facts.trigger == Trigger::FinalizeByPolicy;
        if let Some(hold) = holds_wanted(&loss, peers).filter(|_| is_ordered) {
            return Some(Assessed::Held { index, hold });
        }
        let costly = || volume(one).or_else(|| contents(&loss));
        let own = confirm(one)
            .or_else(|| costly().filter(|_| !is_ordered))
            .or_else(|| holds_confirm(&loss))
            .or_else(|| unexpected(one, policy))
            .or_else(|| empty_build(facts, policy))
            .or_else(|| count.clone());
        let stalled = stalled.as_ref().filter(|(step, ..)| *step < steps.of_candidate(index));
        let doubt = doubt(one, peers);
        // An approval of the object's own risk does not cover one that has come since.
        let mut keys: BTreeSet<_> = loss.approval_keys().into_iter().collect();
        keys.insert(one.uid().into());
        keys.extend(stalled.map(|(_, it, _)| format!("stuck {}", it.uid()).into()));
        keys.extend(
            own.as_ref().and(doubt.as_ref()).map(|_| format!("doubt {}", one.uid()).into()),
        );
        let risks: Vec<_> =
            [stalled.map(|it| it.2.clone()), doubt, own].into_iter().flatten().collect();
        (!risks.is_empty()).then_some(Assessed::Risky { index, risks, keys })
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

fn unexpected(candidate: &Candidate, policy: &Policy) -> Option<Risk> {
    let (deletable, risk) = policy.deletable.as_ref()?;
    (!deletable.contains(&candidate.id)).then(|| risk.clone())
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
    loss.objects
        .iter()
        .find_map(|it| Some(Hold::HoldsWanted(it.id.clone(), peers.wanted_by(&it.id)?)))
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

//! What to do with an object that Git has.

use chrono::{DateTime, TimeDelta, Utc};
use compact_str::CompactString;

use super::live::Fingerprint;
use super::{
    Action, Cause, Contention, Desired, Live, OtherOwner, Owner, OwnerKind, PAUSED, Pause, Policy,
    Skip, Strategy,
};
use crate::manifest::{Digest, NamespacedName, ObjectId};

/// Our last write of an object: what was sent, and what the server made of it.
#[derive(Clone, Debug)]
pub struct Applied {
    pub digest: Digest,
    pub fingerprint: Fingerprint,
    pub at: DateTime<Utc>,
    pub contention: Option<Box<Contention>>,
    /// The entries of the other managers, as [`Live::editors`] hashes them.
    pub others: Vec<u64>,
}

impl Applied {
    /// `live` is what the server made of `desired`.
    pub fn new(desired: &Desired, live: &Live, at: DateTime<Utc>) -> Self {
        Self {
            digest: desired.rendered.digest,
            fingerprint: live.fingerprint,
            at,
            contention: None,
            others: live.editors.iter().map(|(_, entry)| *entry).collect(),
        }
    }

    /// Who has written since. Whoever only removes a field leaves no name.
    pub fn editor<'a>(&self, live: Option<&'a Live>) -> Option<&'a CompactString> {
        let since = live?.editors.iter().filter(|(_, entry)| !self.others.contains(entry));
        since.map(|(manager, _)| manager).max_by_key(|manager| manager.starts_with("kubectl"))
    }
}

/// What those whom an object's labels and annotations name have to say about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Claim {
    #[default]
    None,
    /// That owner renders it with this digest. Without one, it lists it and does not build.
    Owner(Owner, Option<Digest>),
    HelmRelease(NamespacedName),
    /// A migration has retired its release, whatever its labels and annotations say by now.
    Handover,
    /// An owner of the other kind had it, and no longer wants it.
    Dropped,
    /// Nobody claims it, and our release may not take what it has not made.
    Unowned,
}

pub struct Facts<'a> {
    pub desired: &'a Desired,
    pub live: Option<&'a Live>,
    pub applied: Option<&'a Applied>,
    pub claim: &'a Claim,
    /// This very build was applied in full before the process began.
    pub build_was_applied: bool,
}

pub fn decide(facts: &Facts, policy: &Policy) -> Action {
    let skip =
        paused(facts, policy).or_else(|| ignored(facts)).or_else(|| owned_elsewhere(facts, policy));
    if let Some(skip) = skip.or_else(|| left_as_it_is(facts, policy)) {
        return Action::Skip(skip);
    }
    let cause = match facts.applied {
        Some(applied) if applied.digest != facts.desired.rendered.digest => Cause::Revision,
        Some(applied) => match drift_waits(facts, applied, policy) {
            Some(skip) => return Action::Skip(skip),
            None => Cause::Drift,
        },
        None if facts.build_was_applied => Cause::Recheck,
        None => Cause::Revision,
    };
    match facts.live {
        None => Action::Create(cause),
        Some(live) if live.is_owned_by(&policy.owner) || cause == Cause::Drift => {
            Action::Update(cause)
        }
        Some(_) => Action::Adopt,
    }
}

/// On these kinds the pause annotation is addressed to their own controller.
fn pauses_itself(id: &ObjectId) -> bool {
    OwnerKind::of(id).is_some()
        || id.is_polled_source()
        || id.is("source.extensions.fluxcd.io", "ArtifactGenerator")
}

fn paused(facts: &Facts, policy: &Policy) -> Option<Skip> {
    let in_git = facts.desired.rendered.markers.protection.pause_at(policy.now);
    let on_live = facts.live.and_then(|live| live.markers.protection.pause_at(policy.now));
    let pause: Option<&Pause> = if pauses_itself(&facts.desired.id) {
        // A pause that Git sets must reach the object, and so must Git's end of it.
        let by_hand = |live: &Live| {
            live.foreign_markers
                .iter()
                .any(|marker| marker.path.last().is_some_and(|key| key == PAUSED))
        };
        on_live.filter(|_| in_git.is_none() && facts.live.is_some_and(by_hand))
    } else {
        on_live.or(in_git)
    };
    pause.cloned().map(Skip::Paused)
}

fn ignored(facts: &Facts) -> Option<Skip> {
    let on_live = facts.live.is_some_and(|live| live.markers.protection.ignore);
    (on_live || facts.desired.rendered.markers.protection.ignore).then_some(Skip::Ignored)
}

fn owned_elsewhere(facts: &Facts, policy: &Policy) -> Option<Skip> {
    let rendered = &facts.desired.rendered;
    match facts.claim {
        Claim::None | Claim::Handover | Claim::Dropped => None,
        // Many a chart has the Namespace that its HelmRelease stands in.
        Claim::Owner(owner, _) if rendered.id.is_namespace() && policy.owner.is_helm_release() => {
            Some(Skip::Shared(owner.clone()))
        }
        Claim::Owner(owner, digest) if *digest == Some(rendered.digest) => {
            Some(Skip::Shared(owner.clone()))
        }
        _ if rendered.markers.strategy == Strategy::IfNotPresent => Some(Skip::Present),
        Claim::Owner(owner, _) => Some(Skip::OwnedElsewhere(OtherOwner::Delivery(owner.clone()))),
        Claim::Unowned => Some(Skip::OwnedElsewhere(OtherOwner::Unknown)),
        Claim::HelmRelease(_) if rendered.markers.strategy == Strategy::Merge => None,
        Claim::HelmRelease(release) => {
            Some(Skip::OwnedElsewhere(OtherOwner::Helm(release.clone())))
        }
    }
}

fn left_as_it_is(facts: &Facts, policy: &Policy) -> Option<Skip> {
    let live = facts.live?;
    if live.terminating {
        return Some(Skip::Terminating);
    }
    // What its owner has let go of needs our labels, or nobody would ever prune it.
    let is_handed_over = live.owner.as_ref().is_some_and(|owner| *owner != policy.owner)
        || *facts.claim == Claim::Dropped;
    let only_created = facts.desired.rendered.markers.strategy == Strategy::IfNotPresent;
    (only_created && !is_handed_over).then_some(Skip::Present)
}

/// Why an object whose manifest we have applied needs no write now.
fn drift_waits(facts: &Facts, applied: &Applied, policy: &Policy) -> Option<Skip> {
    let not_before = match facts.live {
        Some(live)
            if live.fingerprint.matches(&applied.fingerprint)
                && live.is_owned_by(&policy.owner) =>
        {
            return Some(Skip::Unchanged);
        }
        // Putting a finished Job back at once would run it in a loop.
        None if facts.desired.rendered.expires => {
            applied.at.checked_add_signed(TimeDelta::from_std(policy.interval).ok()?)?
        }
        _ => {
            let by_hand =
                applied.editor(facts.live).is_some_and(|name| name.starts_with("kubectl"));
            applied.contention.as_ref().filter(|_| !by_hand)?.next_correction()
        }
    };
    (policy.now < not_before).then_some(Skip::Postponed(not_before))
}

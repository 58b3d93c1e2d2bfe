//! Whether another owner wants an object that has left ours.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{Build, Inventory, Owner};
use crate::manifest::ObjectId;

/// What is known of the other owners of a cluster, as of just before a deletion.
#[derive(Default)]
pub struct PeerSet {
    /// One owner can be several of them: under its live spec and its rendered one, for instance.
    pub peers: Vec<Peer>,
    /// One that depends on us, and has objects of its own to delete first.
    pub dependant: Option<Owner>,
}

pub struct Peer {
    pub evidence: Evidence,
    /// What its identity may not apply. A tenant cannot keep an object merely by naming it.
    pub denied: BTreeSet<ObjectId>,
}

#[derive(Clone)]
pub enum Evidence {
    /// What its newest revision builds to.
    Renders(Owner, Arc<Build>),
    /// Its inventory, while it has not applied that revision.
    Lists(Owner, Inventory),
    /// The inventory of a name given to `holdfast apply`. Anyone who may write a Secret can forge it.
    Record(Owner, Inventory),
    Unknown(Doubt),
}

/// Why nothing proves that an object is unwanted.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The owners cannot be listed, for this reason.
    Unlisted(String),
    DoesNotBuild(Owner),
    SourceUnknown(Owner),
    /// `applier` is about to change the spec, the variables or the source that a build rests on.
    PendingInput {
        applier: Owner,
        input: ObjectId,
        is_stopped: bool,
    },
}

/// The strongest thing that the peers say against a deletion.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Renders(Owner),
    Lists(Owner),
    Record(Owner),
    Unknown(Doubt),
}

impl Evidence {
    pub fn concerns(&self, id: &ObjectId) -> bool {
        match self {
            Self::Renders(_, build) => build.find(id).is_some(),
            Self::Lists(_, inventory) | Self::Record(_, inventory) => inventory.contains(id),
            Self::Unknown(_) => true,
        }
    }

    /// The one whose next step can change it.
    pub fn owner(&self) -> Option<&Owner> {
        match self {
            Self::Renders(owner, _)
            | Self::Lists(owner, _)
            | Self::Record(owner, _)
            | Self::Unknown(
                Doubt::DoesNotBuild(owner)
                | Doubt::SourceUnknown(owner)
                | Doubt::PendingInput { applier: owner, .. },
            ) => Some(owner),
            Self::Unknown(Doubt::Unlisted(_)) => None,
        }
    }

    fn weight(&self) -> u8 {
        match self {
            Self::Renders(..) => 4,
            Self::Lists(..) => 3,
            Self::Record(..) => 2,
            Self::Unknown(doubt) => u8::from(!doubt.ends_by_itself()),
        }
    }
}

impl From<Evidence> for Peer {
    fn from(evidence: Evidence) -> Self {
        Self { evidence, denied: BTreeSet::new() }
    }
}

impl From<Doubt> for PeerSet {
    fn from(doubt: Doubt) -> Self {
        Self { peers: vec![Evidence::Unknown(doubt).into()], dependant: None }
    }
}

impl PeerSet {
    pub fn objection(&self, id: &ObjectId) -> Option<Objection> {
        let concerned = |peer: &&Peer| peer.evidence.concerns(id) && !peer.denied.contains(id);
        let evidence = self.peers.iter().rev().filter(concerned).map(|peer| &peer.evidence);
        Some(match evidence.max_by_key(|evidence| evidence.weight())? {
            Evidence::Renders(owner, _) => Objection::Renders(owner.clone()),
            Evidence::Lists(owner, _) => Objection::Lists(owner.clone()),
            Evidence::Record(owner, _) => Objection::Record(owner.clone()),
            Evidence::Unknown(doubt) => Objection::Unknown(doubt.clone()),
        })
    }
}

impl Doubt {
    /// Whether another owner is at work on it, so that nobody needs to be asked.
    pub fn ends_by_itself(&self) -> bool {
        matches!(self, Self::PendingInput { is_stopped: false, .. })
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlisted(why) => {
                write!(f, "another owner may want it, and the owners cannot be listed: {why}")
            }
            Self::DoesNotBuild(peer) => {
                write!(f, "it may have moved to {peer}, which does not build")
            }
            Self::SourceUnknown(peer) => {
                write!(f, "it may have moved to {peer}, whose newest revision is not fetched")
            }
            Self::PendingInput { applier, input, .. } => {
                write!(
                    f,
                    "it may be rendered again once {applier} has applied its change to {input}"
                )
            }
        }
    }
}

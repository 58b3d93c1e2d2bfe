//! Whether another owner wants an object that has left ours.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use super::{Build, Inventory, Owner, Protection};
use crate::manifest::{Digest, ObjectId};

/// What is known of the other owners of a cluster, as of just before a deletion.
#[derive(Default)]
pub struct PeerSet {
    /// One owner can be several of them: under its live spec and its rendered one, for instance.
    pub peers: Vec<Peer>,
    /// One that depends on us, and has objects of its own to delete first.
    pub dependant: Option<Owner>,
    /// For a peer whose evidence rests on its own object and revision alone: a digest of those.
    pub versions: HashMap<Owner, Digest>,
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
    /// The keeps and pauses that its Git asked for, and that never reached their objects.
    Remembers(Owner, BTreeMap<ObjectId, Protection>),
    Unknown(Doubt),
}

/// Why nothing proves that an object is unwanted.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The owners cannot be listed, for this reason.
    Unlisted(String),
    DoesNotBuild(Owner),
    SourceUnknown(Owner),
    /// `applier` is about to change a spec, variables, a source or rights that the evidence rests on.
    PendingInput {
        applier: Owner,
        input: ObjectId,
        is_stopped: bool,
    },
    /// The set that makes our own spec has yet to bring it in line with its template.
    PendingTemplate {
        set: ObjectId,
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
            Self::Remembers(_, markers) => markers.contains_key(id),
            Self::Unknown(_) => true,
        }
    }

    /// The one whose next step can change it.
    pub fn owner(&self) -> Option<&Owner> {
        match self {
            Self::Renders(owner, _)
            | Self::Lists(owner, _)
            | Self::Record(owner, _)
            | Self::Remembers(owner, _)
            | Self::Unknown(
                Doubt::DoesNotBuild(owner)
                | Doubt::SourceUnknown(owner)
                | Doubt::PendingInput { applier: owner, .. },
            ) => Some(owner),
            Self::Unknown(Doubt::Unlisted(_) | Doubt::PendingTemplate { .. }) => None,
        }
    }

    fn objection(&self) -> Option<Objection> {
        Some(match self {
            Self::Renders(owner, _) => Objection::Renders(owner.clone()),
            Self::Lists(owner, _) => Objection::Lists(owner.clone()),
            Self::Record(owner, _) => Objection::Record(owner.clone()),
            Self::Unknown(doubt) => Objection::Unknown(doubt.clone()),
            Self::Remembers(..) => return None,
        })
    }

    fn protection(&self, id: &ObjectId) -> Option<&Protection> {
        match self {
            Self::Renders(_, build) => Some(&build.find(id)?.markers.protection),
            Self::Remembers(_, markers) => markers.get(id),
            Self::Lists(..) | Self::Record(..) | Self::Unknown(_) => None,
        }
    }
}

impl Objection {
    fn weight(&self) -> u8 {
        match self {
            Self::Renders(_) => 4,
            Self::Lists(_) => 3,
            Self::Record(_) => 2,
            Self::Unknown(doubt) => u8::from(!doubt.ends_by_itself()),
        }
    }
}

impl Peer {
    pub fn concerns(&self, id: &ObjectId) -> bool {
        self.evidence.concerns(id) && !self.denied.contains(id)
    }
}

impl From<Evidence> for Peer {
    fn from(evidence: Evidence) -> Self {
        Self { evidence, denied: BTreeSet::new() }
    }
}

impl From<Doubt> for PeerSet {
    fn from(doubt: Doubt) -> Self {
        Self { peers: vec![Evidence::Unknown(doubt).into()], ..Self::default() }
    }
}

impl PeerSet {
    pub fn objection(&self, id: &ObjectId) -> Option<Objection> {
        self.about(id).rev().filter_map(Evidence::objection).max_by_key(Objection::weight)
    }

    /// The peer that has the object in a build or an inventory.
    pub fn wanted_by(&self, id: &ObjectId) -> Option<Owner> {
        match self.objection(id)? {
            Objection::Renders(peer) | Objection::Lists(peer) | Objection::Record(peer) => {
                Some(peer)
            }
            Objection::Unknown(_) => None,
        }
    }

    /// Each keep and pause that the Git of a peer has for the object, or had.
    pub fn protection(&self, id: &ObjectId) -> Protection {
        let all = self.about(id).filter_map(|evidence| evidence.protection(id));
        all.fold(Protection::default(), |all, one| all.with(one))
    }

    fn about(&self, id: &ObjectId) -> impl DoubleEndedIterator<Item = &Evidence> {
        self.peers.iter().filter(move |peer| peer.concerns(id)).map(|peer| &peer.evidence)
    }
}

impl Doubt {
    /// Whether another owner is at work on it, so that nobody needs to be asked.
    pub fn ends_by_itself(&self) -> bool {
        matches!(
            self,
            Self::PendingInput { is_stopped: false, .. }
                | Self::PendingTemplate { is_stopped: false, .. }
        )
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
            Self::PendingTemplate { set, .. } => {
                write!(f, "it may stay once {set} has applied its new template")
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

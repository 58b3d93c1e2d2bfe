//! Why an object that has left Git stays in the cluster and in the inventory.

use std::fmt;

use super::peers::Doubt;
use super::{Owner, Pause};
use crate::manifest::{NamespacedName, ObjectId, some_of};

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Paused(Pause),
    /// It stays in the inventory until that owner has taken it, so it is never an orphan.
    RenderedBy(Owner),
    /// That owner has it in the revision that it is still on.
    ListedBy(Owner),
    /// Deleting it would delete this object, which that owner wants.
    HoldsWanted(ObjectId, Owner),
    /// The answer is on its way.
    Pending(Doubt),
    /// `digest` approves this object alone.
    NeedsApproval {
        risks: Vec<Risk>,
        digest: String,
    },
    /// Deleting it would delete this kept or paused object. No approval lifts that.
    Protects(ObjectId),
    /// Its CRD exists and serves no version, so it can be neither read nor deleted.
    Unserved,
    /// It is being deleted, and something waits for it to go.
    Terminating,
    /// That object of an earlier step has yet to go.
    AfterDeletion(ObjectId),
    /// That object must be deleted first, and is held itself.
    AfterHeld(ObjectId),
    /// That owner depends on ours, and has deletions of its own.
    AfterDependant(Owner),
}

/// Why a deletion needs approval.
#[derive(Clone, Debug, PartialEq)]
pub enum Risk {
    /// Deleting it would delete these, or objects of kinds that cannot be listed.
    Contains(Vec<String>),
    Volume,
    Confirm,
    Unknown(Doubt),
    /// `holdfast apply` has it under that name.
    Applied(NamespacedName),
    /// That object of an earlier step has not gone within the timeout.
    Stuck(ObjectId),
    /// That object of an earlier step is paused.
    AfterPaused(ObjectId),
    EmptyBuild,
    /// A rollback would delete what the revisions that it undoes may not have made.
    OlderThanRollback,
    /// The approval of its revision was not shown it.
    NotShown,
    TooMany {
        deletions: usize,
        limit: usize,
    },
}

impl Hold {
    pub fn risks(&self) -> &[Risk] {
        match self {
            Self::NeedsApproval { risks, .. } => risks,
            _ => &[],
        }
    }

    pub fn doubt(&self) -> Option<&Doubt> {
        match self {
            Self::Pending(doubt) => Some(doubt),
            _ => self.risks().iter().find_map(|risk| match risk {
                Risk::Unknown(doubt) => Some(doubt),
                _ => None,
            }),
        }
    }

    /// Whether it lasts until a person acts, and so is reported as `PruneHeld`.
    pub fn needs_attention(&self) -> bool {
        matches!(
            self,
            Self::NeedsApproval { .. } | Self::Protects(_) | Self::Unserved | Self::AfterHeld(_)
        )
    }

    /// Whether it is about another owner that is expected to take the object, or to drop it.
    pub fn is_handover(&self) -> bool {
        matches!(self, Self::RenderedBy(_) | Self::ListedBy(_) | Self::HoldsWanted(..))
    }

    /// Whether a deleted owner waits for it, within its timeout, rather than leave the object.
    pub fn delays_finalizer(&self) -> bool {
        self.risks().contains(&Risk::Confirm)
            || matches!(self.risks(), [Risk::Unknown(_)])
            || matches!(self, Self::Pending(_) | Self::AfterDeletion(_) | Self::AfterDependant(_))
    }

    /// Whether it can end with no sign on any object that is watched.
    pub fn needs_polling(&self) -> bool {
        let is_unwatched = |risk: &Risk| match risk {
            Risk::Unknown(doubt) => !matches!(doubt, Doubt::DoesNotBuild(_)),
            risk => matches!(risk, Risk::Contains(_)),
        };
        matches!(self, Self::Protects(_) | Self::Unserved) || self.risks().iter().any(is_unwatched)
    }

    /// Whether it can end when what a Namespace or a CRD holds changes.
    pub fn is_about_contents(&self) -> bool {
        matches!(self, Self::Protects(_))
            || self.risks().iter().any(|it| matches!(it, Risk::Contains(_)))
    }

    /// Whether it stands for as long as the objects that have left Git, and their contents, are unchanged.
    pub fn rests_on_the_candidates(&self) -> bool {
        let is_about_others = |risk: &Risk| matches!(risk, Risk::Unknown(_) | Risk::Applied(_));
        match self {
            Self::NeedsApproval { risks, .. } => !risks.iter().any(is_about_others),
            Self::Paused(_)
            | Self::Protects(_)
            | Self::Terminating
            | Self::AfterDeletion(_)
            | Self::AfterHeld(_) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused(pause) => write!(f, "it is {pause}"),
            Self::RenderedBy(peer) => write!(f, "{peer} renders it now"),
            Self::ListedBy(peer) => write!(f, "{peer} still has it in its inventory"),
            Self::HoldsWanted(id, peer) => {
                write!(f, "deleting it would delete {id}, which {peer} wants")
            }
            Self::Pending(doubt) => doubt.fmt(f),
            Self::NeedsApproval { risks, .. } => {
                f.write_str(&risks.iter().map(Risk::to_string).collect::<Vec<_>>().join("; "))
            }
            Self::Protects(id) => {
                write!(f, "deleting it would delete {id}, which is kept or paused")
            }
            Self::Unserved => f.write_str("the CRD of its kind serves no version"),
            Self::Terminating => f.write_str("it is being deleted"),
            Self::AfterDeletion(id) => write!(f, "it is deleted once {id} has gone"),
            Self::AfterHeld(id) => write!(f, "it is deleted after {id}, which is held"),
            Self::AfterDependant(peer) => {
                write!(f, "it is deleted after the deletions of the dependant {peer}")
            }
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Contains(others) => {
                write!(f, "deleting it would also delete {}", some_of(others, 3))
            }
            Self::Volume => f.write_str("deleting it can destroy the data of a volume"),
            Self::Confirm => f.write_str("it is marked Prune=confirm or Delete=confirm"),
            Self::Unknown(doubt) => doubt.fmt(f),
            Self::Applied(name) => write!(f, "holdfast apply has it under the name {name}"),
            Self::Stuck(id) => {
                write!(f, "{id} must be deleted first, and its finalizers have outlasted the timeout")
            }
            Self::AfterPaused(id) => write!(f, "{id} must be deleted first, and is paused"),
            Self::OlderThanRollback => f.write_str("a rollback would delete it, although it or what it manages may be older than the revision that is undone"),
            Self::NotShown => f.write_str("its SyncPolicy asks for approval, and none has covered this deletion"),
            Self::EmptyBuild => f.write_str("the build is empty"),
            Self::TooMany { deletions, limit } => {
                write!(f, "{deletions} deletions are more than the {limit} of prune.maxDeletions")
            }
        }
    }
}

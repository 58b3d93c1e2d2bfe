//! The vocabulary of a decision, and how each word is explained to a user.

use std::fmt;

use chrono::{DateTime, Utc};

use super::{Drift, Pause};
use crate::manifest::{NamespacedName, ObjectId};

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub id: ObjectId,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Cause),
    Update(Cause),
    /// Update an object that exists, and become its owner.
    Adopt,
    Recreate,
    Delete,
    /// Stop managing the object, and leave it in place.
    Release(Release),
    /// The object has left Git, but stays in the cluster and in the inventory.
    Hold(Hold),
    /// The object is in Git, and is not written.
    Skip(Skip),
}

/// Why an object is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// Git has something that the server has not accepted yet.
    Revision,
    /// The object was changed or deleted since we applied what Git still has.
    Drift,
    /// What Git has was applied before, but what became of it is not known.
    Recheck,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Skip {
    Unchanged,
    Paused(Pause),
    Ignored,
    /// `ssa: IfNotPresent`.
    Present,
    Shared(NamespacedName),
    OwnedElsewhere(Owner),
    Terminating,
    /// Its drift is corrected at that time.
    Postponed(DateTime<Utc>),
    /// Its drift is only reported.
    Drifted(Drift),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Kustomization(NamespacedName),
    HelmRelease(NamespacedName),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Release {
    Gone,
    /// Its DELETE was accepted before.
    Terminating,
    NotOurs,
    /// The same object is in Git under another API group.
    Alias,
    Kept,
    Ignored,
    /// Flux lists hooks like any other object.
    Hook,
    PruneOff,
    OwnInstallation,
    InHelm(NamespacedName),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Paused(Pause),
    /// It stays in the inventory until that Kustomization has taken it, so it is never an orphan.
    HandingOver(NamespacedName),
    Braked(Brake),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Brake {
    /// Deleting it would delete this kept or paused object. No approval lifts that.
    Protects(ObjectId),
    /// Deleting it would delete these, or objects of kinds that cannot be listed.
    Contains(Vec<String>),
    Volume,
    /// That Kustomization may have gained the object, but does not build.
    BrokenPeer(NamespacedName),
    EmptyBuild,
    TooMany {
        deletions: usize,
        limit: usize,
    },
}

impl Action {
    pub fn is_write(&self) -> bool {
        matches!(self, Self::Create(_) | Self::Update(_) | Self::Adopt | Self::Recreate)
    }

    /// Whether it sends the server something that it may refuse.
    pub fn is_untried(&self) -> bool {
        matches!(self, Self::Create(Cause::Revision) | Self::Update(Cause::Revision) | Self::Adopt)
    }

    pub fn undoes_drift(&self) -> bool {
        matches!(self, Self::Create(Cause::Drift) | Self::Update(Cause::Drift))
    }

    pub fn participle(&self) -> &'static str {
        match self {
            Self::Create(_) => "created",
            Self::Update(_) => "configured",
            Self::Adopt => "adopted",
            Self::Recreate => "recreated",
            Self::Delete => "deleted",
            Self::Release(_) => "released",
            Self::Hold(_) => "held",
            Self::Skip(_) => "skipped",
        }
    }

    /// Why the object is left as it is.
    pub fn reason(&self) -> Option<&dyn fmt::Display> {
        match self {
            Self::Release(why) => Some(why),
            Self::Hold(why) => Some(why),
            Self::Skip(why) => Some(why),
            _ => None,
        }
    }

    pub fn brake(&self) -> Option<&Brake> {
        match self {
            Self::Hold(Hold::Braked(brake)) => Some(brake),
            _ => None,
        }
    }
}

impl Brake {
    pub fn can_be_approved(&self) -> bool {
        !matches!(self, Self::Protects(_))
    }
}

/// A line of an event or of a summary: `ConfigMap/team/settings created`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.action.participle())?;
        self.action.reason().map_or(Ok(()), |why| write!(f, ": {why}"))
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unchanged => f.write_str("it is unchanged"),
            Self::Paused(pause) => write!(f, "it is {pause}"),
            Self::Ignored => f.write_str("it is marked reconcile: disabled or ssa: Ignore"),
            Self::Present => f.write_str("it exists, and is marked ssa: IfNotPresent"),
            Self::Shared(owner) => write!(f, "Kustomization {owner} owns it and renders it alike"),
            Self::OwnedElsewhere(Owner::Kustomization(owner)) => {
                write!(f, "Kustomization {owner} owns it and does not render it alike")
            }
            Self::OwnedElsewhere(Owner::HelmRelease(release)) => {
                write!(f, "it belongs to Helm release {release}")
            }
            Self::Terminating => {
                f.write_str("it is being deleted, and is created again when it is gone")
            }
            Self::Drifted(drift) => drift.fmt(f),
            Self::Postponed(_) => f.write_str("its drift is corrected later"),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone => f.write_str("it is gone"),
            Self::Terminating => f.write_str("it is being deleted"),
            Self::NotOurs => f.write_str("its labels name another owner, or none"),
            Self::Alias => f.write_str("Git has it under another API group"),
            Self::Kept => f.write_str("it is marked to be kept"),
            Self::Ignored => Skip::Ignored.fmt(f),
            Self::Hook => f.write_str("it is a hook"),
            Self::PruneOff => f.write_str("prune is off"),
            Self::OwnInstallation => f.write_str("it is part of holdfast's own installation"),
            Self::InHelm(release) => write!(f, "it belongs to Helm release {release}"),
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused(pause) => write!(f, "it is {pause}"),
            Self::HandingOver(peer) => write!(f, "Kustomization {peer} renders it now"),
            Self::Braked(brake) => brake.fmt(f),
        }
    }
}

impl fmt::Display for Brake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protects(id) => {
                write!(f, "deleting it would delete {id}, which is kept or paused")
            }
            Self::Contains(others) => {
                write!(f, "deleting it would also delete {}", crate::manifest::some_of(others, 3))
            }
            Self::Volume => f.write_str("deleting it can destroy the data of a volume"),
            Self::BrokenPeer(peer) => {
                write!(f, "it may have moved to Kustomization {peer}, which does not build")
            }
            Self::EmptyBuild => f.write_str("the build is empty"),
            Self::TooMany { deletions, limit } => {
                write!(f, "{deletions} deletions are more than the {limit} of prune.maxDeletions")
            }
        }
    }
}

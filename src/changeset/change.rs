//! The vocabulary of a decision, and how each word is explained to a user.

use std::fmt;

use chrono::{DateTime, Utc};

use super::{Drift, Hold, Owner, Pause};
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
    Unmanage(Unmanaged),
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
    Shared(Owner),
    OwnedElsewhere(OtherOwner),
    Terminating,
    /// Its drift is corrected at that time.
    Postponed(DateTime<Utc>),
    /// A release leaves its drift alone, and upgrades it.
    Exempt,
    /// Its drift is only reported.
    Drifted(Drift),
}

#[derive(Clone, Debug, PartialEq)]
pub enum OtherOwner {
    Delivery(Owner),
    /// A release that Helm itself installed.
    Helm(NamespacedName),
    /// Whoever made an object that has no owner.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unmanaged {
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
    Permanent,
    InHelm(NamespacedName),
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
            Self::Unmanage(_) => "no longer managed",
            Self::Hold(_) => "held",
            Self::Skip(_) => "skipped",
        }
    }

    /// Why the object is left as it is.
    pub fn reason(&self) -> Option<&dyn fmt::Display> {
        match self {
            Self::Unmanage(why) => Some(why),
            Self::Hold(why) => Some(why),
            Self::Skip(why) => Some(why),
            _ => None,
        }
    }

    /// Whether it is a mere step of a deletion that goes as planned, and no news.
    pub fn is_routine(&self) -> bool {
        match self {
            Self::Unmanage(why) => !why.is_left_behind(),
            Self::Hold(hold) => matches!(hold, Hold::Terminating | Hold::AfterDeletion(_)),
            _ => false,
        }
    }

    pub fn hold(&self) -> Option<&Hold> {
        match self {
            Self::Hold(hold) => Some(hold),
            _ => None,
        }
    }
}

impl Unmanaged {
    /// Whether the object stays in the cluster with nobody to manage it.
    pub fn is_left_behind(&self) -> bool {
        !matches!(self, Self::Gone | Self::Terminating | Self::NotOurs | Self::Alias)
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
            Self::Shared(owner) => write!(f, "{owner} owns it and has the same manifest for it"),
            Self::OwnedElsewhere(OtherOwner::Delivery(owner)) => {
                write!(f, "{owner} owns it, and is not known to have the same manifest for it")
            }
            Self::OwnedElsewhere(OtherOwner::Helm(release)) => {
                write!(f, "it belongs to Helm release {release}")
            }
            Self::OwnedElsewhere(OtherOwner::Unknown) => {
                f.write_str("it exists, and is no part of this release")
            }
            Self::Terminating => {
                f.write_str("it is being deleted, and is created again when it is gone")
            }
            Self::Exempt => f.write_str("its drift is ignored"),
            Self::Drifted(drift) => drift.fmt(f),
            Self::Postponed(_) => f.write_str("its drift is corrected later"),
        }
    }
}

impl fmt::Display for Unmanaged {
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
            Self::Permanent => f.write_str("Kubernetes never deletes it"),
            Self::InHelm(release) => write!(f, "it belongs to Helm release {release}"),
        }
    }
}

//! The proof that a deletion was decided, on one state of one object.

use chrono::{DateTime, Utc};
use compact_str::CompactString;

use crate::changeset::{Live, Pause, Propagation, Protection};
use crate::manifest::ObjectId;

/// A DELETE carries both values, so it fails if the object has changed since the decision.
#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    uid: CompactString,
    resource_version: CompactString,
    pub propagation: Propagation,
}

/// The marker that refuses a permit.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Protected {
    #[error("it is {0}")]
    Paused(Pause),
    #[error("it is marked to be kept")]
    Kept,
    #[error("it is marked reconcile: disabled or ssa: Ignore")]
    Ignored,
    #[error("it is marked Prune=confirm or Delete=confirm")]
    Confirm,
}

impl Protected {
    /// The error for an object that must go before some work can go on.
    pub fn in_the_way(&self, id: &ObjectId) -> String {
        format!("{id} must be deleted, and {self}: remove that marker")
    }
}

impl Permit {
    /// For an object in no inventory, which holdfast made or was told to delete. Nothing can
    /// approve such a deletion, so a marker that asks for approval refuses it too.
    pub fn unless_protected(live: &Live, now: DateTime<Utc>) -> Result<Self, Protected> {
        let protection = &live.markers.protection;
        let permit = Self::checked(live, protection, now)?;
        if protection.confirm { Err(Protected::Confirm) } else { Ok(permit) }
    }

    /// The only maker of permits.
    pub(super) fn checked(
        live: &Live,
        protection: &Protection,
        now: DateTime<Utc>,
    ) -> Result<Self, Protected> {
        match protection.pause_at(now) {
            Some(pause) => Err(Protected::Paused(pause.clone())),
            None if protection.keep => Err(Protected::Kept),
            None if protection.ignore => Err(Protected::Ignored),
            None => Ok(Self {
                uid: live.uid.clone(),
                resource_version: live.resource_version.clone(),
                propagation: Propagation::default(),
            }),
        }
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }
}

//! What one run has made of a peer, for the other runs that are under way. Else a commit that prunes
//! in each of many owners would read every peer's spec, inventory and build again for each.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Found;
use crate::changeset::Owner;
use crate::delivery::{Newest, OwnerObject};
use crate::sync::Record;

/// It keeps nothing once the last run that used it has ended.
#[derive(Default)]
pub struct SharedPeers(Mutex<Weak<Known>>);

/// Only peers whose build follows from their own object and the files of their artifact.
#[derive(Default)]
pub(super) struct Known(Mutex<HashMap<Owner, Found>>);

impl SharedPeers {
    pub(super) fn join(&self) -> Arc<Known> {
        let mut shared = self.0.lock();
        let known = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&known);
        known
    }
}

impl Known {
    pub fn add(&self, peer: &Found) {
        self.0.lock().insert(peer.object.owner(), peer.clone());
    }

    /// Only if all that it was made of is the same, and a spec that is not live has no UID.
    /// The state of its source is that of `source`.
    pub fn get(&self, object: &OwnerObject, record: &Record, source: &Newest) -> Option<Found> {
        let all = self.0.lock();
        let peer = all.get(&object.owner())?;
        let (then, now) = (peer.object.meta(), object.meta());
        let is_same = (&then.uid, &then.resource_version) == (&now.uid, &now.resource_version)
            && *peer.record == *record
            && Arc::ptr_eq(peer.source.as_ref()?.artifact.as_ref()?, source.artifact.as_ref()?);
        is_same.then(|| Found { source: Some(source.clone()), ..peer.clone() })
    }
}

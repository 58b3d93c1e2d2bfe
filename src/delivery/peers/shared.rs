//! What one run has made of a peer, for the other runs of about that time. Else a commit that prunes
//! in each of many owners would read every peer's spec, inventory and build again for each.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;

use super::{Found, SHARED_FOR};
use crate::changeset::Owner;
use crate::delivery::{Newest, OwnerObject};
use crate::sync::Record;

/// It keeps what it knows for [`SHARED_FOR`], and after that only while a run uses it.
#[derive(Default)]
pub struct SharedPeers(Mutex<Weak<Known>>);

/// Only peers whose build follows from their own object and the files of their artifact.
#[derive(Default)]
pub(super) struct Known(Mutex<HashMap<Owner, Arc<Found>>>);

impl SharedPeers {
    pub(super) fn join(&self) -> Arc<Known> {
        let mut shared = self.0.lock();
        shared.upgrade().unwrap_or_else(|| {
            let known = Arc::default();
            *shared = Arc::downgrade(&known);
            // The runs of one commit do not always overlap.
            let kept = known.clone();
            tokio::spawn(tokio::time::sleep(SHARED_FOR).map(|()| drop(kept)));
            known
        })
    }
}

impl Known {
    pub fn add(&self, peer: &Arc<Found>) {
        self.0.lock().insert(peer.object.owner(), peer.clone());
    }

    /// Only if all that it was made of is the same. The state of its source is that of `source`.
    pub fn get(
        &self,
        object: &OwnerObject,
        record: &Record,
        source: &Newest,
    ) -> Option<Arc<Found>> {
        let all = self.0.lock();
        let peer = all.get(&object.owner())?;
        let then = peer.source.as_ref()?;
        // A cache has one copy of each version, whose address the peer keeps from being reused.
        let is_same = std::ptr::eq(peer.object.meta(), object.meta())
            && *peer.record == *record
            && Arc::ptr_eq(then.artifact.as_ref()?, source.artifact.as_ref()?);
        is_same.then(|| match then.state == source.state {
            true => peer.clone(),
            false => Arc::new(peer.with_source(source)),
        })
    }
}

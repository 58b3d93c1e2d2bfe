//! Who applies whom among the peers.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::Found;
use crate::api::kustomization_set::owning_set;
use crate::api::{Kind, KustomizationSet};
use crate::changeset::{Markers, Owner};
use crate::manifest::ObjectId;

pub(super) struct Family<'a> {
    found: &'a [Arc<Found>],
    /// Most prunes never ask for a parent.
    live: OnceLock<HashMap<Owner, &'a Found>>,
    /// The owners that some build has under a new spec, which builds.
    succeeded: HashSet<Owner>,
    /// The objects that we are about to delete.
    leaving: &'a HashSet<ObjectId>,
}

impl<'a> Family<'a> {
    pub fn new(found: &'a [Arc<Found>], leaving: &'a HashSet<ObjectId>) -> Self {
        let building =
            found.iter().filter(|it| !it.object.is_live() && it.output.build().is_some());
        Self {
            found,
            live: OnceLock::new(),
            succeeded: building.map(|it| it.object.owner()).collect(),
            leaving,
        }
    }

    /// The peer, and the owners above it.
    fn line(&self, peer: &'a Found) -> impl Iterator<Item = &'a Found> {
        let mut met = HashSet::new();
        let parent = |child: &&'a Found| self.parent(child);
        std::iter::successors(Some(peer), parent)
            .take_while(move |it| met.insert(it.object.owner()))
    }

    fn parent(&self, child: &Found) -> Option<&'a Found> {
        let parent = Owner::parent_of(child.object.meta())?;
        let live = self.found.iter().rev().map(Arc::as_ref).filter(|it| it.object.is_live());
        self.live
            .get_or_init(|| live.map(|it| (it.object.owner(), it)).collect())
            .get(&parent)
            .copied()
    }

    /// Whether it goes with what we delete. The commit that removes a child usually removes its
    /// folder too, and it must not hold itself.
    pub fn goes_with_us(&self, peer: &'a Found) -> bool {
        self.line(peer).map(|it| &it.object).any(|object| {
            let set = |name| {
                ObjectId::new(
                    KustomizationSet::GROUP,
                    KustomizationSet::KIND,
                    &object.meta().namespace,
                    name,
                )
            };
            self.leaving.contains(&object.owner().id())
                || owning_set(object.meta()).is_some_and(|it| self.leaving.contains(&set(it)))
        })
    }

    pub fn goes(&self, peer: &'a Found) -> bool {
        peer.object.meta().is_terminating() || self.goes_with_us(peer)
    }

    /// Whether another parent is about to delete it, or an owner above it.
    pub fn is_dropped(&self, peer: &'a Found) -> bool {
        self.line(peer).any(|child| {
            let (id, now) = (child.object.owner().id(), chrono::Utc::now());
            !Markers::of(child.object.meta()).protection.protects_at(now)
                && self.parent(child).is_some_and(|parent| {
                    parent.object.prunes()
                        && parent.object.pause(now).is_none()
                        && parent.output.build().is_some_and(|build| build.find(&id).is_none())
                })
        })
    }

    pub fn has_successor(&self, peer: &Found) -> bool {
        peer.object.is_live() && self.succeeded.contains(&peer.object.owner())
    }
}

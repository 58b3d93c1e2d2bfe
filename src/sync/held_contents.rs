//! Watches on what holds the deletion of a Namespace or a CRD, in place of a list of every kind at
//! each interval. They only ever keep a hold standing: a deletion is decided on fresh lists.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use compact_str::CompactString;

use super::Engine;
use super::candidates::Gathered;
use super::contents::contained;
use crate::changeset::deletion::{Candidate, Contained};
use crate::changeset::{Change, Hold, Protection};
use crate::cluster::{Cache, Filter};
use crate::manifest::ObjectId;

/// For one owner. Each takes a connection.
const MOST_WATCHES: usize = 64;

/// By the container, and the group and kind of what is inside.
#[derive(Default)]
pub struct HeldContents(BTreeMap<(ObjectId, CompactString, CompactString), Cache<Contained>>);

impl HeldContents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, container: &ObjectId) -> bool {
        self.0.keys().any(|(id, ..)| id == container)
    }

    /// A line for each watch and each object. `None` while a watch is not current.
    pub fn state(&self, now: DateTime<Utc>) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        for (key, watch) in &self.0 {
            lines.push(watch.is_healthy().then(|| format!("{key:?}"))?);
            for Contained { uid, protection, terminating, .. } in watch.all().iter().map(|it| &**it)
            {
                lines.push(format!(
                    "{uid} {protection:?} {} {terminating}",
                    protection.protects_at(now)
                ));
            }
        }
        Some(lines)
    }

    pub fn follow(&mut self, engine: &Engine<'_>, changes: &[Change], gathered: &Gathered) {
        let mut earlier = std::mem::take(&mut self.0);
        let Some(tracker) = engine.connection.tracker() else { return };
        let held =
            changes.iter().filter(|it| it.action.hold().is_some_and(Hold::is_about_contents));
        let held: HashSet<_> = held.map(|change| &change.id).collect();
        for Candidate { id, contents, .. } in
            gathered.facts.candidates.iter().filter(|it| held.contains(&it.id))
        {
            // No watch on the objects would show a peer changing its mind.
            let concerns_a_peer = |one: &Contained| {
                gathered.peers.wanted_by(&one.id).is_some()
                    || gathered.peers.protection(&one.id) != Protection::default()
            };
            let inside: Arc<BTreeSet<_>> =
                Arc::new(contents.objects.iter().map(|one| one.uid.clone()).collect());
            let standing =
                contents.objects.iter().filter(|one| one.can_hold_its_container(&inside));
            let kinds: BTreeSet<_> = standing.map(|one| (&one.id.group, &one.id.kind)).collect();
            if contents.objects.iter().any(concerns_a_peer)
                || self.0.len() + kinds.len() > MOST_WATCHES
            {
                continue;
            }
            for resource in
                kinds.into_iter().flat_map(|(group, kind)| gathered.catalog.find(group, kind, None))
            {
                let start = || {
                    let namespace =
                        if id.is_namespace() { id.name.as_str() } else { id.namespace.as_str() };
                    let (kind, inside) = (resource.clone(), inside.clone());
                    let decode = move |object: &_| {
                        contained(&kind, object, &HashSet::new())
                            .ok()
                            .filter(|one| one.can_hold_its_container(&inside))
                    };
                    let filter = Filter::default().within(namespace).metadata();
                    let watch = Cache::start(&engine.connection.client, resource, filter, decode);
                    tracker.watch_for(&engine.policy.owner, watch, |a, b| {
                        (&a.uid, &a.protection, a.terminating)
                            == (&b.uid, &b.protection, b.terminating)
                    })
                };
                let key = (id.clone(), resource.group.clone(), resource.kind.clone());
                let watch = earlier.remove(&key).unwrap_or_else(start);
                self.0.insert(key, watch);
            }
        }
    }
}

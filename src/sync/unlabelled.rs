//! An object that is left alone may never get owner labels, so the shared watches miss it.
//! It has a watch of its own, in place of a read at each interval.

use std::collections::HashMap;
use std::sync::Arc;

use super::Engine;
use super::item::Item;
use crate::changeset::{Action, Live, Skip};
use crate::cluster::{Cache, Filter};
use crate::manifest::ObjectId;

/// For one owner. Each takes a connection.
const MOST_WATCHES: usize = 64;

#[derive(Default)]
pub struct Unlabelled(HashMap<ObjectId, Cache<Live>>);

impl Unlabelled {
    pub fn get(&self, id: &ObjectId) -> Option<Arc<Live>> {
        self.0.get(id).filter(|watch| watch.is_healthy())?.get(&id.namespaced_name())
    }

    pub fn follow(&mut self, engine: &Engine<'_>, items: &[Item]) {
        let Some(tracker) = engine.connection.tracker() else { return };
        let mut earlier = std::mem::take(&mut self.0);
        let wanted = items.iter().filter(|item| {
            is_left_alone(item)
                || (is_of_the_other_kind(item)
                    && matches!(item.action, Action::Skip(Skip::Shared(_))))
        });
        let us = engine.policy.owner.kind;
        for (item, served) in
            wanted.filter_map(|it| Some((it, it.served.as_ref()?))).take(MOST_WATCHES)
        {
            let id = &item.desired.id;
            let start = || {
                let filter = Filter::named(&id.name).within(&id.namespace).metadata();
                let decode = move |object: &_| Some(Live::parse_for(us, object));
                let watch =
                    Cache::start(&engine.connection.client, &served.resource, filter, decode);
                tracker.watch_for(&engine.policy.owner, watch, Live::is_like)
            };
            self.0.insert(id.clone(), earlier.remove(id).unwrap_or_else(start));
        }
    }
}

/// Whoever may claim such an object, the decision is the same.
pub fn is_left_alone(item: &Item) -> bool {
    item.live.as_ref().is_some_and(|live| live.owner.is_none())
        && matches!(item.action, Action::Skip(Skip::Present | Skip::Ignored | Skip::Paused(_)))
}

/// The shared watches of our kind miss it too.
pub fn is_of_the_other_kind(item: &Item) -> bool {
    item.live.as_ref().is_some_and(|live| live.owner.is_none() && live.other_owner.is_some())
}

//! One peer, with what each prune asks about it worked out once.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::Utc;
use compact_str::CompactString;

use crate::api::sync_policy::WAITING;
use crate::api::{Kind, SyncPolicy};
use crate::changeset::peers::Evidence;
use crate::changeset::{Build, Inventory, Owner, OwnerKind};
use crate::delivery::{Delivery, Newest, OwnerObject, SourceState};
use crate::manifest::ObjectId;
use crate::render::Built;
use crate::rollout::Pin;
use crate::source::SourceRef;
use crate::sync::Record;

/// One owner under one spec, live or rendered.
#[derive(Clone)]
pub(super) struct Found {
    pub object: OwnerObject,
    pub delivery: Option<Arc<Delivery>>,
    pub record: Arc<Record>,
    /// Its inventory, except what it is known to have dropped.
    pub listed: Inventory,
    /// `None` where it is not built, and its inventory speaks for it.
    pub source: Option<Newest>,
    pub output: Output,
    /// For a spec that is not live: the live owner whose build has it, directly or not.
    pub rendered_by: Option<Owner>,
    /// The source that its spec names.
    pub source_ref: Option<SourceRef>,
    /// The objects whose values go into its build.
    pub variables: Vec<ObjectId>,
    /// It has yet to apply its newest build, in the cluster that holds the custom resources.
    pub is_behind: bool,
    /// Its build has owners or sets, for that cluster.
    pub is_parent: bool,
    /// Its build has a SyncPolicy.
    pub has_policies: bool,
    /// It has applied what it renders now.
    has_applied: bool,
    /// It was stopped when this was made. Time only ends a pause.
    was_stopped: bool,
    /// Of all that it renders, lists or remembers. For most objects this is the only lookup.
    names: HashSet<CompactString>,
}

#[derive(Clone)]
pub(super) enum Output {
    Renders(Arc<Build>),
    Broken(Arc<Built>),
    /// There is nothing to build, or nothing to build it with.
    Unbuilt,
}

impl Output {
    pub fn of(built: Option<Arc<Built>>) -> Self {
        let Some(built) = built else { return Self::Unbuilt };
        let is_unset = |id: &ObjectId| id.name.contains("${") || id.namespace.contains("${");
        let build = built.result.clone().ok();
        let build = build.filter(|it| !it.objects().iter().any(|one| is_unset(&one.id)));
        build.map_or(Self::Broken(built), Self::Renders)
    }

    pub fn build(&self) -> Option<&Arc<Build>> {
        if let Self::Renders(build) = self { Some(build) } else { None }
    }

    pub fn lacks_its_path(&self) -> bool {
        matches!(self, Self::Broken(built) if built.lacks_its_path())
    }
}

impl Found {
    pub fn new(
        object: OwnerObject,
        record: Arc<Record>,
        source: Option<Newest>,
        delivery: Option<Delivery>,
        output: Output,
    ) -> Self {
        let listed = without_leaving(object.inventory().unwrap_or_default(), &record);
        let build = output.build();
        let rendered = || build.into_iter().flat_map(|it| it.objects()).map(|one| &one.id);
        let ids = rendered().chain(listed.ids()).chain(record.remembered.keys());
        let has_applied = build.is_some_and(|it| object.status().is_latest_applied(it.digest()));
        let applies_here = !object.is_remote() && !object.meta().is_terminating();
        Self {
            names: ids.map(|id| id.name.clone()).collect(),
            is_behind: applies_here && build.is_some() && !has_applied,
            is_parent: applies_here && rendered().any(OwnerKind::is_owner_or_set),
            has_policies: rendered().any(|id| id.is(SyncPolicy::GROUP, SyncPolicy::KIND)),
            has_applied,
            was_stopped: is_stopped(&object),
            source_ref: object.source(),
            variables: delivery.iter().flat_map(|it| it.renderer.variables()).collect(),
            delivery: delivery.map(Arc::new),
            rendered_by: None,
            object,
            record,
            listed,
            source,
            output,
        }
    }

    /// `source` has the same artifact.
    pub fn with_source(&self, source: &Newest) -> Self {
        Self { source: Some(source.clone()), ..self.clone() }
    }

    /// What its newest revision renders, and what it lists until it has applied that.
    pub fn wants(&self) -> impl Iterator<Item = Evidence> + use<> {
        let (owner, build) = (self.object.owner(), self.output.build());
        let stays = !self.has_applied || self.object.pause(Utc::now()).is_some();
        let renders = build.map(|build| Evidence::Renders(owner.clone(), build.clone()));
        let remembers = Evidence::Remembers(owner.clone(), self.record.remembered.clone());
        let lists = stays.then(|| Evidence::Lists(owner, self.listed.clone()));
        renders.into_iter().chain(lists).chain([remembers])
    }

    /// Whether anything that it [wants](Self::wants) may be about that object.
    pub fn mentions(&self, id: &ObjectId) -> bool {
        self.renders_or_lists(id)
            || (self.names.contains(&id.name) && self.record.remembered.contains_key(id))
    }

    pub fn renders_or_lists(&self, id: &ObjectId) -> bool {
        let renders = || self.output.build().is_some_and(|build| build.find(id).is_some());
        self.names.contains(&id.name) && (renders() || self.listed.contains(id))
    }

    /// The live owner that must get on for this one to: itself, or the one that renders it.
    pub fn driver<'a>(&'a self, found: &'a [Arc<Self>]) -> &'a Self {
        let is_it = |it: &&Self| it.object.is_live() && Some(it.object.owner()) == self.rendered_by;
        let parent = |_| found.iter().map(Arc::as_ref).find(is_it);
        self.rendered_by.as_ref().and_then(parent).unwrap_or(self)
    }

    /// Whether it will not get on without a person.
    pub fn is_stopped(&self) -> bool {
        self.was_stopped && is_stopped(&self.object)
    }

    pub fn source_state(&self) -> Option<SourceState> {
        self.source.as_ref().map(|source| source.state)
    }
}

fn is_stopped(object: &OwnerObject) -> bool {
    let status = object.status();
    object.pause(Utc::now()).is_some()
        || status.failure().is_some()
        || status.conditions.is_true(WAITING)
        || Pin::of(object.meta()).is_some()
}

/// An owner lists what has left its Git only until that is deleted or taken over.
pub(super) fn without_leaving(mut inventory: Inventory, record: &Record) -> Inventory {
    inventory.remove(record.leaving().map(|note| &note.object));
    inventory
}

//! Finding each object of the build in the cluster, with as few requests as can be, and deciding on it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::item::{Item, Progress, Served};
use super::unlabelled::{is_left_alone, is_of_the_other_kind};
use super::{Engine, Run, concurrently};
use crate::changeset::Build;
use crate::changeset::apply::{self, Claim, Facts};
use crate::changeset::{Action, Desired, Inventory, Live, Rendered, Skip, Strategy, refusal};
use crate::cluster::{Catalog, Error, Filter, Resource};
use crate::helm::release::is_name;
use crate::manifest::{NamespacedName, ObjectId};

/// The states of a release, and of its migration, in which it has no hold on its objects.
const OVER: &str = "uninstalled,superseded,adopted,finished,purging";

impl Run<'_> {
    /// Gives each object the id that it has in this cluster, and the inventory's entries too.
    pub(super) async fn resolve(&mut self, build: &Build) -> Result<(), Error> {
        self.resolve_only(build.objects(), build).await?;
        rescope(&mut self.report.state.inventory, &*self.engine.connection.client.catalog().await?);
        if !self.memory.seen.is_empty() {
            let ids: HashSet<_> = self.items.iter().map(|item| &item.desired.id).collect();
            self.memory.seen.retain(|id, _| ids.contains(id));
        }
        Ok(())
    }

    /// Makes an item of each of `objects`, which are of `build`.
    pub(super) async fn resolve_only(
        &mut self,
        objects: &[Arc<Rendered>],
        build: &Build,
    ) -> Result<(), Error> {
        let client = &self.engine.connection.client;
        let mut catalog = client.catalog().await?;
        if objects.iter().any(|one| find(&catalog, one).is_err()) {
            catalog = client.fresh_catalog().await?;
        }
        let (mut kinds, mut digests) = (HashMap::new(), HashMap::with_capacity(objects.len()));
        self.items.reserve_exact(objects.len());
        for rendered in objects {
            let served =
                match kinds.entry((&rendered.id.group, &rendered.id.kind, &rendered.version)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(self.engine.served(rendered, &catalog, build).await)
                    }
                };
            let mut item = self.engine.item(rendered, served.clone());
            match digests.insert(item.desired.id.clone(), rendered.digest) {
                Some(digest) if digest == rendered.digest => continue,
                Some(_) => item.fail(Error::Invalid(
                    "the build has two different manifests for it: remove one".into(),
                )),
                None => item.applied = self.memory.applied.get(&item.desired.id).cloned(),
            }
            self.items.push(item);
        }
        Ok(())
    }

    pub(super) async fn observe(&mut self) {
        let (engine, inventory, seen) =
            (self.engine, &self.report.state.inventory, &self.memory.seen);
        let mut unknown = Vec::new();
        for item in self.items.iter_mut().filter(|item| item.error().is_none()) {
            item.live = self.memory.unlabelled.get(&item.desired.id);
            if item.live.is_some() {
                engine.decide(item);
                if is_left_alone(item) {
                    continue;
                }
                if is_of_the_other_kind(item) {
                    unknown.push((item, false));
                    continue;
                }
            }
            let id = &item.desired.id;
            let Some(served) = &item.served else { continue };
            let watch = served.watch.as_ref().filter(|watch| watch.is_healthy());
            let watched = watch.and_then(|watch| watch.get(&id.namespaced_name()));
            // A tenant learns nothing from the shared watch that it could not read itself.
            let visible = |live: &Live| {
                live.is_owned_by(&engine.policy.owner)
                    || !engine.connection.client.is_impersonating()
                    || seen.get(id) == Some(&live.uid)
            };
            // Otherwise it is taken to be absent: creating it fails if it is not.
            let must_read = match &watched {
                Some(live) => !visible(live),
                None => {
                    served.read_first
                        || seen.contains_key(id)
                        || (watch.is_none() && inventory.contains(id))
                }
            };
            item.live = watched.filter(|_| !must_read);
            if must_read || engine.may_be_claimed(item) {
                unknown.push((item, must_read));
            } else {
                engine.decide(item);
            }
        }
        let look = |(item, must_read): (_, bool)| engine.look_into(item, must_read);
        concurrently(unknown.into_iter().map(look).collect::<Vec<_>>()).await;
    }
}

impl Engine<'_> {
    async fn served(
        &self,
        rendered: &Rendered,
        catalog: &Catalog,
        build: &Build,
    ) -> Result<Arc<Served>, Error> {
        let resource = match find(catalog, rendered) {
            Ok(resource) => resource.clone(),
            Err(error) => {
                let resource = build
                    .objects()
                    .iter()
                    .find_map(|crd| defined_by(crd, rendered))
                    .ok_or(error)?;
                return Ok(Arc::new(Served { resource, watch: None, read_first: false }));
            }
        };
        let built_in = refusal::is_built_in(&rendered.id);
        Ok(Arc::new(match self.connection.tracker() {
            Some(tracker) => Served {
                watch: self.watch(&resource).await,
                read_first: !built_in && tracker.is_aggregated(&resource).await,
                resource,
            },
            None => Served { resource, watch: None, read_first: !built_in },
        }))
    }

    pub(super) fn item(
        &self,
        rendered: &Arc<Rendered>,
        served: Result<Arc<Served>, Error>,
    ) -> Item {
        let mut id = rendered.id.clone();
        let served = served.and_then(|served| {
            if !served.resource.namespaced {
                id.namespace.clear();
            } else if id.namespace.is_empty() {
                let advice = || {
                    Error::Invalid(
                        "it has no namespace: set metadata.namespace, or targetNamespace".into(),
                    )
                };
                id.namespace = self.default_namespace.ok_or_else(advice)?.into();
            }
            Ok(served)
        });
        let error = served.clone().err().or_else(|| rendered.flaw.clone().map(Error::Invalid));
        Item {
            desired: Desired { id, rendered: rendered.clone() },
            served: served.ok(),
            live: None,
            claim: Claim::None,
            applied: None,
            permit: None,
            action: Action::Skip(Skip::Unchanged),
            progress: error.map_or(Progress::Decided, |error| Progress::Failed(Box::new(error))),
            dropped: Vec::new(),
        }
    }

    pub(super) async fn look_into(&self, item: &mut Item, must_read: bool) {
        let result =
            if must_read { self.reread(item).await } else { self.decide_with_claim(item).await };
        if let Err(error) = result {
            item.fail(error);
        }
    }

    /// Reads the object with our own identity, and decides again.
    pub(super) async fn reread(&self, item: &mut Item) -> Result<(), Error> {
        let object = self.connection.client.get_metadata(&item.address()?).await?;
        item.live = object.map(|object| Arc::new(self.live(&object)));
        self.decide_with_claim(item).await
    }

    pub(super) fn may_be_claimed(&self, item: &Item) -> bool {
        item.live.as_ref().is_some_and(|live| {
            // What we only merged into does not become ours when Git stops saying so.
            let stops_merging = !self.policy.owner.is_helm_release()
                && live.markers.strategy == Strategy::Merge
                && item.desired.rendered.markers.strategy != Strategy::Merge;
            !live.is_owned_by(&self.policy.owner) || stops_merging || self.peers.helm_hands_over()
        })
    }

    async fn decide_with_claim(&self, item: &mut Item) -> Result<(), Error> {
        item.claim = match item.live.clone().filter(|_| self.may_be_claimed(item)) {
            Some(live) => self.claim(&item.desired.id, &live).await?,
            None => Claim::None,
        };
        self.decide(item);
        Ok(())
    }

    /// The owners that its labels name speak first, and then the release that its annotations name.
    async fn claim(&self, id: &ObjectId, live: &Live) -> Result<Claim, Error> {
        let us = &self.policy.owner;
        let mut claim = match live.owner.as_ref().filter(|owner| *owner != us) {
            Some(owner) => self.peers.claim(owner, id).await?,
            None => Claim::None,
        };
        if claim == Claim::None && self.peers.helm_hands_over() {
            return Ok(Claim::Handover);
        }
        if let Some(owner) = live.other_owner.as_ref().filter(|_| claim == Claim::None) {
            claim = match self.peers.claim(owner, id).await? {
                // A migration is the way to an object that a HelmRelease still wants.
                Claim::Owner(..) if owner.is_helm_release() => Claim::None,
                Claim::None if !owner.is_helm_release() && live.helm_release.is_none() => {
                    Claim::Dropped
                }
                claim => claim,
            };
        }
        let release = self.policy.release.as_ref();
        if claim != Claim::None
            || release.is_some_and(|it| live.helm_release.as_ref() == Some(&it.name))
        {
            return Ok(claim);
        }
        Ok(match self.installed_release(live).await? {
            Some(other) => Claim::HelmRelease(other),
            None if release.is_some_and(|it| !it.takes_ownership) => Claim::Unowned,
            None => Claim::None,
        })
    }

    fn decide(&self, item: &mut Item) {
        let facts = Facts {
            desired: &item.desired,
            live: item.live.as_deref(),
            applied: item.applied.as_ref(),
            claim: &item.claim,
            build_was_applied: self.build_was_applied,
        };
        (item.action, item.permit) = (apply::decide(&facts, &self.policy), None);
    }

    /// The release that Helm's annotations name, unless it is known to be gone. A migration keeps
    /// a record like Helm's own, which stands for the release until the objects are adopted.
    pub(super) async fn installed_release(
        &self,
        live: &Live,
    ) -> Result<Option<NamespacedName>, Error> {
        let Some(release) =
            live.helm_release.as_ref().filter(|one| is_name(&one.name) && is_name(&one.namespace))
        else {
            return Ok(None);
        };
        let selector =
            format!("owner in (helm,holdfast),name={},status notin ({OVER})", release.name);
        // The records of a HelmRelease can be in any namespace.
        let namespace = if live.from_helm_controller { "" } else { release.namespace.as_str() };
        let filter = Filter::labelled(selector).within(namespace).metadata();
        for storage in [Resource::SECRET, Resource::CONFIG_MAP] {
            match self.connection.client.list(&storage, &filter).await {
                Ok(records) if records.is_empty() => {}
                Err(error) if error.is_transient() => return Err(error),
                _ => return Ok(Some(release.clone())),
            }
        }
        Ok(None)
    }
}

fn find<'a>(catalog: &'a Catalog, rendered: &Rendered) -> Result<&'a Resource, Error> {
    catalog.find(&rendered.id.group, &rendered.id.kind, Some(&rendered.version))
}

/// How the kind of `object` will be served once `crd` is applied.
fn defined_by(crd: &Rendered, object: &Rendered) -> Option<Resource> {
    let ObjectId { group, kind, .. } = &object.id;
    let plural =
        crd.id.name.strip_suffix(group.as_str())?.strip_suffix('.').filter(|_| crd.id.is_crd())?;
    let spec = &crd.value()["spec"];
    let has_version = spec["versions"]
        .as_array()?
        .iter()
        .any(|version| version["name"] == object.version.as_str());
    (has_version && spec["names"]["kind"] == kind.as_str()).then(|| Resource {
        group: group.clone(),
        version: object.version.clone(),
        kind: kind.clone(),
        plural: plural.into(),
        namespaced: spec["scope"] == "Namespaced",
    })
}

/// Flux can list a cluster-scoped object under a namespace, which would make it look removed from Git.
pub(super) fn rescope(inventory: &mut Inventory, catalog: &Catalog) {
    let is_misplaced = |id: &ObjectId| {
        !id.namespace.is_empty()
            && catalog.find(&id.group, &id.kind, None).is_ok_and(|resource| !resource.namespaced)
    };
    let misplaced = inventory.take(is_misplaced);
    inventory.extend(
        misplaced
            .into_iter()
            .map(|(id, version)| (ObjectId { namespace: "".into(), ..id }, version)),
    );
}

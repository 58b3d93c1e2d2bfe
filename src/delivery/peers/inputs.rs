//! A build rests on a spec, on variables and on a source, which another owner may apply. While
//! that owner is about to change one of them, the build proves nothing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;

use super::claims::is_live_as;
use super::{Found, Output, Peers};
use crate::api::kustomization_set::members::TEMPLATE_DIGEST;
use crate::api::kustomization_set::set_of;
use crate::api::{ArtifactGenerator, Kind, KustomizationSet, Object, SourceKind, SyncPolicy};
use crate::changeset::peers::{Doubt, Evidence};
use crate::changeset::{Build, Desired, Live, Markers, Strategy};
use crate::cluster::{Address, Error, Resource};
use crate::delivery::{Age, Delivery, OwnerObject, Owners, SourceState};
use crate::manifest::{NamespacedName, ObjectId};
use crate::source::SourceRef;

#[derive(Default)]
pub struct Pending {
    /// About our own build.
    pub ours: Vec<Doubt>,
    /// By the index of the peer whose build is in doubt.
    pub of_peers: HashMap<usize, Doubt>,
    /// The peers whose inputs may have been applied since they were read.
    pub touched: Vec<usize>,
    touches_us: bool,
}

/// What is known of one input.
#[derive(Clone, Default)]
struct Input {
    /// We apply it, or an owner that has yet to apply its newest build does.
    is_touched: bool,
    doubt: Option<Doubt>,
}

impl Input {
    /// Of two inputs together. The first doubt stands.
    fn add(&mut self, other: &Self) {
        self.is_touched |= other.is_touched;
        self.doubt = self.doubt.take().or_else(|| other.doubt.clone());
    }
}

impl Peers<'_> {
    pub(super) async fn pending_inputs(
        &self,
        found: &[Arc<Found>],
        owners: &Owners,
    ) -> Result<Pending, Error> {
        let behind = Vec::from_iter(found.iter().map(Arc::as_ref).filter(|it| it.is_behind));
        // One that is stuck must not hold the deletions of those that it has nothing to do with.
        let mut active = behind.clone();
        active.retain(|it| !self.has_long_been_stopped(it.driver(found)));
        let (mut pending, mut known) = (Pending::default(), HashMap::new());
        let mut of_sources = HashMap::new();
        for (index, peer) in found.iter().enumerate() {
            // A peer is built under its rendered spec too, so that is no input here.
            let mut input = Input::default();
            if !peer.variables.is_empty() {
                input = self.look_up(&peer.variables, &active, found, &mut known).await?;
            }
            // With no delivery, its inventory speaks for it only while its source stays what it is.
            let may_change = || !active.is_empty() && !peer.object.meta().is_terminating();
            if let Some(source) =
                peer.source_ref.as_ref().filter(|_| peer.delivery.is_some() || may_change())
            {
                input.add(match of_sources.entry(source) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let ids = self.with_upstream(source).await;
                        new.insert(self.look_up(&ids, &active, found, &mut known).await?)
                    }
                });
            }
            if let Some(absent) = peer.absent_artifact() {
                let builds =
                    active.iter().filter_map(|it| it.output.build()).chain([&self.prepared.build]);
                let ids = Vec::from_iter(
                    builds.flat_map(|build| of_kind::<ArtifactGenerator>(build, &absent.namespace)),
                );
                input.add(&self.look_up(&ids, &active, found, &mut known).await?);
            }
            pending.touched.extend(input.is_touched.then_some(index));
            pending.of_peers.extend(input.doubt.map(|doubt| (index, doubt)));
        }
        let mut ids = self.our_inputs().await;
        if self.deleted_at().is_none() {
            // A SyncPolicy may set limits on deletions.
            let builds =
                behind.iter().filter(|it| it.has_policies).filter_map(|it| it.output.build());
            ids.extend(
                builds.flat_map(|build| of_kind::<SyncPolicy>(build, &self.us().key.namespace)),
            );
        }
        let Input { is_touched, doubt } =
            self.look_up(&ids, &behind, found, &mut HashMap::new()).await?;
        (pending.touches_us, pending.ours) = (is_touched, Vec::from_iter(doubt));
        if self.deleted_at().is_none() {
            self.confirm_limits().await?;
            pending.ours.extend(self.pending_template(owners).await?);
            pending.ours.extend(self.paused_variables(found).await?);
        }
        Ok(pending)
    }

    async fn with_upstream(&self, source: &SourceRef) -> Vec<ObjectId> {
        [vec![source.address().id()], self.env().made_from(source).await].concat()
    }

    /// None count once we are deleted: our build is no longer what is wanted.
    async fn our_inputs(&self) -> Vec<ObjectId> {
        if self.deleted_at().is_some() {
            return Vec::new();
        }
        let delivery = self.run.delivery;
        let spec = delivery.object.as_ref().map(|_| self.us().id());
        let inputs = [delivery.renderer.variables(), self.with_upstream(&delivery.source).await];
        inputs.into_iter().flatten().chain(spec).chain(self.our_set()).collect()
    }

    /// A parent may have applied a SyncPolicy since this run began.
    async fn confirm_limits(&self) -> Result<(), Error> {
        let (began_with, env) = (self.run.delivery, self.env());
        let object = began_with.object.as_ref().filter(|_| self.run.is_controller());
        let Some(Ok(mut now)) = object.map(|it| it.delivery(env.options())) else { return Ok(()) };
        let limits = |it: &Delivery| (it.sync_policy.allow_empty, it.sync_policy.max_deletions);
        match now.look_up_policy(env).await {
            Ok(()) if limits(&now) == limits(began_with) => Ok(()),
            _ => Err(Error::Stale("its SyncPolicy changed before anything was deleted".into())),
        }
    }

    fn our_set(&self) -> Option<ObjectId> {
        let set = set_of(self.run.delivery.object.as_ref()?.meta())?;
        Some(ObjectId::new(
            KustomizationSet::GROUP,
            KustomizationSet::KIND,
            &set.namespace,
            &set.name,
        ))
    }

    /// The set is read afresh: its parent may have applied it since the owners were listed.
    async fn pending_template(&self, owners: &Owners) -> Result<Option<Doubt>, Error> {
        let ours = self.our_set();
        let listed = owners.sets.iter().find(|set| Some(set.id()) == ours);
        let (Some(listed), Some(live)) = (listed, &self.run.delivery.object) else {
            return Ok(None);
        };
        let address = Resource::of::<KustomizationSet>().named(&listed.meta.key());
        let Some(set) = self.env().home().client.get(&address).await? else { return Ok(None) };
        let set = &Object::<KustomizationSet>::decode(&set)?;
        let template = |it: &OwnerObject| it.meta().annotation(TEMPLATE_DIGEST).map(String::from);
        let is_changed =
            |it: &OwnerObject| it.owner() == *self.us() && template(it) != template(live);
        let is_stopped =
            !self.awaits_inputs || Markers::of(&set.meta).protection.pause_at(Utc::now()).is_some();
        let doubt = Doubt::PendingTemplate { set: set.id(), is_stopped };
        Ok(self.members(set).await?.iter().any(is_changed).then_some(doubt))
    }

    /// An owner counts as having applied a build although it has passed over a paused object.
    async fn paused_variables(&self, found: &[Arc<Found>]) -> Result<Option<Doubt>, Error> {
        let (client, variables) =
            (&self.env().home().client, self.run.delivery.renderer.variables());
        let ours = (!self.prepared.connection.is_remote)
            .then(|| (self.us().clone(), &self.prepared.build));
        let builds: Vec<_> = found
            .iter()
            .filter(|it| {
                variables.iter().any(|id| it.renders_or_lists(id)) && !it.object.is_remote()
            })
            .filter_map(|it| Some((it.object.owner(), it.output.build()?)))
            .chain(ours)
            .collect();
        for id in variables {
            let rendering: Vec<_> = builds
                .iter()
                .filter_map(|(owner, build)| Some((owner, build.find(&id)?)))
                .collect();
            let Some(address) = self.address(&id).await?.filter(|_| !rendering.is_empty()) else {
                continue;
            };
            let Some(live) = client.get_metadata(&address).await?.map(|it| Live::parse(&it)) else {
                continue;
            };
            let Some((owner, rendered)) =
                rendering.into_iter().find(|(owner, _)| live.owners().any(|it| it == *owner))
            else {
                continue;
            };
            let protection = live.markers.protection.with(&rendered.markers.protection);
            let desired = Desired { id: id.clone(), rendered: rendered.clone() };
            if protection.pause_at(Utc::now()).is_some()
                && !is_live_as(client, &desired, owner).await?
            {
                return Ok(Some(Doubt::PendingInput {
                    applier: owner.clone(),
                    input: id,
                    is_stopped: true,
                }));
            }
        }
        Ok(None)
    }

    async fn look_up(
        &self,
        ids: &[ObjectId],
        behind: &[&Found],
        found: &[Arc<Found>],
        known: &mut HashMap<ObjectId, Input>,
    ) -> Result<Input, Error> {
        let mut all = Input::default();
        for id in ids {
            all.add(match known.entry(id.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.input(id, behind, found).await?),
            });
        }
        Ok(all)
    }

    async fn input(
        &self,
        id: &ObjectId,
        behind: &[&Found],
        found: &[Arc<Found>],
    ) -> Result<Input, Error> {
        let mut input = Input { is_touched: self.prepared.build.find(id).is_some(), doubt: None };
        for applier in behind {
            if !applier.renders_or_lists(id) {
                continue;
            }
            input.is_touched = true;
            if self.changes(applier, id).await? {
                input.doubt = Some(self.pending_change(applier, id, found));
                break;
            }
        }
        Ok(input)
    }

    /// Whether the applier's next run changes or deletes the object.
    pub(super) async fn changes(&self, applier: &Found, id: &ObjectId) -> Result<bool, Error> {
        let Some(theirs) = self.connect_as(&applier.object).await? else { return Ok(false) };
        let Some(address) = self.address(id).await? else { return Ok(false) };
        if !self.may_apply(Some(&theirs), &address).await? {
            return Ok(false);
        }
        let Some(rendered) = applier.output.build().and_then(|build| build.find(id)) else {
            return Ok(applier.object.prunes());
        };
        let (client, markers) = (&self.env().home().client, &rendered.markers);
        if markers.protection.ignore || markers.strategy == Strategy::IfNotPresent {
            return Ok(!markers.protection.ignore
                && !matches!(client.get_metadata(&address).await, Ok(Some(_))));
        }
        let desired = Desired { id: id.clone(), rendered: rendered.clone() };
        Ok(!is_live_as(&theirs.client, &desired, &applier.object.owner()).await?)
    }

    pub(super) fn pending_change(
        &self,
        applier: &Found,
        id: &ObjectId,
        found: &[Arc<Found>],
    ) -> Doubt {
        let driver = applier.driver(found);
        let is_stopped = !self.awaits_inputs || applier.is_stopped() || driver.is_stopped();
        let applier = if driver.is_stopped() { driver } else { applier };
        Doubt::PendingInput { applier: applier.object.owner(), input: id.clone(), is_stopped }
    }

    async fn address(&self, id: &ObjectId) -> Result<Option<Address>, Error> {
        let catalog = self.env().home().client.catalog().await?;
        Ok(catalog.find(&id.group, &id.kind, None).ok().map(|it| it.named(&id.namespaced_name())))
    }

    pub(super) async fn holds_our_input(&self, peer: &Found) -> Result<bool, Error> {
        let inputs = self.our_inputs().await;
        let listed = inputs.iter().find(|id| !peer.object.is_remote() && peer.listed.contains(id));
        let Some(id) = listed else { return Ok(false) };
        let Some(address) = self.address(id).await? else { return Ok(false) };
        self.may_apply(self.connect_as(&peer.object).await?.as_ref(), &address).await
    }

    /// The chosen peers once more, with their inputs as they are now.
    pub(super) async fn render_again(
        &self,
        chosen: &[usize],
        found: &[Arc<Found>],
    ) -> Result<Vec<Arc<Found>>, Error> {
        let (age, mut again) = (Age { spec: Instant::now(), revision: None }, Vec::new());
        for peer in chosen.iter().filter_map(|index| found.get(*index)) {
            let Some(delivery) = &peer.delivery else { continue };
            // The HelmChart of that name may be another than the one that its spec asks for.
            let source = match peer.object.helm_chart() {
                Some(_) => peer.source.clone(),
                None => Some(self.env().newest(&delivery.source, age).await),
            };
            let now =
                self.render_peer(peer.object.clone(), peer.record.clone(), source, age).await?;
            let digest = |it: &Found| it.output.build().map(|build| build.digest());
            let fails = |it: &Found| it.source_state().is_some_and(SourceState::is_in_doubt);
            again.extend(
                (digest(&now) != digest(peer) || (fails(&now) && !fails(peer))).then_some(now),
            );
        }
        Ok(again)
    }

    /// What we will render next, if our own inputs have changed since this run read them.
    pub(super) async fn our_next_build(
        &self,
        pending: &Pending,
    ) -> Result<Option<Evidence>, Error> {
        let (delivery, us) = (self.run.delivery, self.us().clone());
        if self.deleted_at().is_some()
            || self
                .prepared
                .release
                .as_ref()
                .is_some_and(|it| !it.is_wanted || self.run.pin.is_some())
        {
            return Ok(None);
        }
        let now = Age { spec: Instant::now(), revision: None };
        let spec = if pending.touches_us { now.spec } else { self.since() };
        let newest = self.env().newest(&delivery.source, Age { spec, ..now }).await;
        let artifact =
            if self.run.pin.is_some() { &self.prepared.artifact } else { &newest.artifact };
        let Some(artifact) = artifact else { return Ok(None) };
        Ok(match self.output(delivery, artifact, Some(now)).await? {
            _ if pending.touches_us && matches!(newest.state, SourceState::Failing(_)) => {
                Some(Evidence::Unknown(Doubt::SourceUnknown(us)))
            }
            Output::Renders(build) if build.digest() == self.prepared.build.digest() => None,
            Output::Renders(build) => Some(Evidence::Renders(us, build)),
            // A name may hold `${` for good.
            Output::Broken(built)
                if built
                    .result
                    .as_ref()
                    .is_ok_and(|it| it.digest() == self.prepared.build.digest()) =>
            {
                None
            }
            Output::Broken(_) | Output::Unbuilt => Some(Evidence::Unknown(Doubt::DoesNotBuild(us))),
        })
    }
}

impl Found {
    /// Its ExternalArtifact, if that is not there. Any generator of that namespace may bring it.
    fn absent_artifact(&self) -> Option<&NamespacedName> {
        let source = &self.delivery.as_ref()?.source;
        let is_absent = self.source.as_ref().is_some_and(|it| it.artifact.is_none());
        (is_absent && source.kind == SourceKind::ExternalArtifact).then_some(&source.name)
    }
}

fn of_kind<'a, K: Kind>(
    build: &'a Build,
    namespace: &'a str,
) -> impl Iterator<Item = ObjectId> + 'a {
    let ids = build.objects().iter().map(|one| &one.id);
    ids.filter(move |id| id.is(K::GROUP, K::KIND) && id.namespace == namespace).cloned()
}

//! A build rests on a spec, on variables and on a source, which another owner may apply. While
//! that owner is about to change one of them, the build proves nothing.

use std::collections::HashMap;
use std::time::Instant;

use chrono::Utc;

use super::claims::is_live_as;
use super::{Found, Output, Peers};
use crate::api::sync_policy::WAITING;
use crate::api::{Kind, SyncPolicy};
use crate::changeset::peers::{Doubt, Evidence};
use crate::changeset::{Build, Desired, Strategy};
use crate::cluster::{Address, Error};
use crate::delivery::{Age, Delivery, SourceState};
use crate::manifest::ObjectId;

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

impl Peers<'_> {
    pub(super) async fn pending_inputs(&self, found: &[Found]) -> Result<Pending, Error> {
        let is_behind = |it: &&Found| {
            !it.object.is_remote()
                && !it.object.meta().is_terminating()
                && it.output.build().is_some()
                && !it.has_applied()
        };
        let behind: Vec<_> = found.iter().filter(is_behind).collect();
        let (mut pending, mut known) = (Pending::default(), HashMap::new());
        for (index, peer) in found.iter().enumerate() {
            // A peer is built under its rendered spec too, so that is no input here.
            let ids = peer.delivery.iter().flat_map(inputs).collect();
            let Input { is_touched, doubt } = self.look_up(ids, &behind, &mut known).await?;
            pending.touched.extend(is_touched.then_some(index));
            pending.of_peers.extend(doubt.map(|doubt| (index, doubt)));
        }
        let mut ids = self.our_inputs();
        if self.deleted_at().is_none() {
            let builds = behind.iter().filter_map(|it| it.output.build());
            ids.extend(builds.flat_map(|build| policies(build, &self.us().key.namespace)));
        }
        let Input { is_touched, doubt } = self.look_up(ids, &behind, &mut known).await?;
        (pending.touches_us, pending.ours) = (is_touched, Vec::from_iter(doubt));
        Ok(pending)
    }

    /// None count once we are deleted: our build is no longer what is wanted.
    fn our_inputs(&self) -> Vec<ObjectId> {
        let delivery = self.run.delivery;
        let spec = delivery.object.as_ref().map(|_| self.us().id());
        inputs(delivery).into_iter().chain(spec).filter(|_| self.deleted_at().is_none()).collect()
    }

    async fn look_up(
        &self,
        ids: Vec<ObjectId>,
        behind: &[&Found],
        known: &mut HashMap<ObjectId, Input>,
    ) -> Result<Input, Error> {
        let mut all = Input::default();
        for id in ids {
            if !known.contains_key(&id) {
                known.insert(id.clone(), self.input(&id, behind).await?);
            }
            let one = known.get(&id).cloned().unwrap_or_default();
            all = Input {
                is_touched: all.is_touched || one.is_touched,
                doubt: all.doubt.or(one.doubt),
            };
        }
        Ok(all)
    }

    async fn input(&self, id: &ObjectId, behind: &[&Found]) -> Result<Input, Error> {
        let mut input = Input { is_touched: self.prepared.build.find(id).is_some(), doubt: None };
        for applier in behind {
            let is_rendered = applier.output.build().is_some_and(|build| build.find(id).is_some());
            if is_rendered || applier.listed.contains(id) {
                input.is_touched = true;
                if self.changes(applier, id).await? {
                    let (is_stopped, applier) = (self.is_stopped(applier), applier.object.owner());
                    input.doubt =
                        Some(Doubt::PendingInput { applier, input: id.clone(), is_stopped });
                    break;
                }
            }
        }
        Ok(input)
    }

    /// Whether the applier's next run changes or deletes the object.
    async fn changes(&self, applier: &Found, id: &ObjectId) -> Result<bool, Error> {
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

    /// Whether it will not get on without a person.
    fn is_stopped(&self, applier: &Found) -> bool {
        let status = applier.object.status();
        !self.run.is_controller()
            || applier.object.pause(Utc::now()).is_some()
            || status.failure().is_some()
            || status.conditions.is_true(WAITING)
    }

    async fn address(&self, id: &ObjectId) -> Result<Option<Address>, Error> {
        let catalog = self.env().home().client.catalog().await?;
        Ok(catalog.find(&id.group, &id.kind, None).ok().map(|it| it.named(&id.namespaced_name())))
    }

    pub(super) async fn holds_our_input(&self, peer: &Found) -> Result<bool, Error> {
        let inputs = self.our_inputs();
        let listed = inputs.iter().find(|id| !peer.object.is_remote() && peer.listed.contains(id));
        let Some(id) = listed else { return Ok(false) };
        let Some(address) = self.address(id).await? else { return Ok(false) };
        self.may_apply(self.connect_as(&peer.object).await?.as_ref(), &address).await
    }

    /// The chosen peers once more, with their inputs as they are now.
    pub(super) async fn render_again(
        &self,
        chosen: &[usize],
        found: &[Found],
    ) -> Result<Vec<Found>, Error> {
        let (age, mut again) = (Age { spec: Instant::now(), revision: None }, Vec::new());
        for peer in chosen.iter().filter_map(|index| found.get(*index)) {
            let Some(delivery) = &peer.delivery else { continue };
            let source = Some(self.env().newest(&delivery.source, age).await);
            let now =
                self.render_peer(peer.object.clone(), peer.record.clone(), source, age).await?;
            let digest = |it: &Found| it.output.build().map(|build| build.digest());
            again.extend((digest(&now) != digest(peer)).then_some(now));
        }
        Ok(again)
    }

    /// What we will render next, if our own inputs have changed since this run read them.
    pub(super) async fn our_next_build(
        &self,
        pending: &Pending,
    ) -> Result<Option<Evidence>, Error> {
        let (delivery, us) = (self.run.delivery, self.us().clone());
        if self.deleted_at().is_some() {
            return Ok(None);
        }
        let now = Age { spec: Instant::now(), revision: None };
        let spec = if pending.touches_us { now.spec } else { self.since() };
        let newest = self.env().newest(&delivery.source, Age { spec, ..now }).await;
        let Some(artifact) = &newest.artifact else { return Ok(None) };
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

fn inputs(delivery: &Delivery) -> Vec<ObjectId> {
    let mut ids = delivery.renderer.variables();
    ids.push(delivery.source.address().id());
    ids
}

/// The SyncPolicies of a namespace, which may set limits on deletions.
fn policies<'a>(build: &'a Build, namespace: &'a str) -> impl Iterator<Item = ObjectId> + 'a {
    let ids = build.objects().iter().map(|one| &one.id);
    ids.filter(move |id| id.is(SyncPolicy::GROUP, SyncPolicy::KIND) && id.namespace == namespace)
        .cloned()
}

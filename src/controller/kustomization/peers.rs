//! What the other Kustomizations render, found by building them, whatever they are waiting for.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::clusters::Connection;
use super::doubt::is_unborn;
use super::session::Baseline;
use super::settings::Settings;
use super::{Controller, source_of};
use crate::api::{Kustomization, Object};
use crate::changeset::apply::Claim;
use crate::changeset::{Desired, Inventory, OWNER_NAME, OWNER_NAMESPACE};
use crate::cluster::{Address, Error};
use crate::controller::kustomization_set::{is_set, local_members};
use crate::controller::source::{Snapshot, Unavailable};
use crate::manifest::{Digest, NamespacedName, ObjectId};
use crate::sync::{Build, Built, Freshness, Peers, Wants};

/// How long a peer's cluster may take to say which one it is.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(3);
/// Ends the search where Kustomizations render each other under ever new names.
const MOST_UNBORN: usize = 10_000;

type Peer = Arc<Object<Kustomization>>;

pub struct Neighbourhood<'a> {
    pub controller: &'a Controller,
    pub settings: &'a Settings<'a>,
    pub connection: &'a Connection,
    /// Our own revision, at which the peers of the same source are built.
    pub snapshot: Option<&'a Arc<Snapshot>>,
    /// Our own build, unless we are being deleted.
    pub build: Option<&'a Build>,
    pub baseline: Option<Baseline>,
    pub owners: tokio::sync::Mutex<HashMap<NamespacedName, Option<Owner>>>,
}

/// A Kustomization that the labels of some objects name.
pub struct Owner {
    output: Output,
    inventory: Inventory,
}

pub(super) enum Output {
    Renders(Arc<Build>),
    Broken(Arc<Built>),
    /// Its source has yet to be fetched.
    Pending,
    Unknown,
}

impl Output {
    pub(super) fn lacks_its_path(&self) -> bool {
        matches!(self, Self::Broken(built) if built.result.as_ref().is_err_and(|failure| failure.missing_path))
    }
}

impl Peers for Neighbourhood<'_> {
    fn claim<'a>(
        &'a self,
        owner: &'a NamespacedName,
        id: &'a ObjectId,
    ) -> BoxFuture<'a, Result<Claim, Error>> {
        async move {
            let mut owners = self.owners.lock().await;
            if !owners.contains_key(owner) {
                owners.insert(owner.clone(), self.owner(owner).await?);
            }
            let Some(Some(Owner { output, inventory })) = owners.get(owner) else {
                return Ok(Claim::None);
            };
            let claim = |digest| Claim::Kustomization(owner.clone(), digest);
            Ok(match output {
                Output::Renders(build) => {
                    build.find(id).map_or(Claim::None, |rendered| claim(Some(rendered.digest)))
                }
                _ if output.lacks_its_path() => Claim::None,
                _ if !inventory.contains(id) => Claim::None,
                Output::Pending => {
                    return Err(Error::conflict(format!(
                        "its owner {owner} has yet to fetch its source"
                    )));
                }
                _ => claim(None),
            })
        }
        .boxed()
    }

    fn wants<'a>(&'a self, objects: &'a [Address]) -> BoxFuture<'a, Result<Wants, Error>> {
        self.find_wants(objects).boxed()
    }
}

impl Neighbourhood<'_> {
    async fn owner(&self, key: &NamespacedName) -> Result<Option<Owner>, Error> {
        self.controller.wait_on(key, &self.settings.object.meta.key());
        let Some(peer) = self.controller.store.get(key).filter(|peer| !peer.meta.is_terminating())
        else {
            return Ok(None);
        };
        if !self.shares_cluster(&peer).await? {
            return Ok(None);
        }
        // Its latest revision counts: at an older one we might take back what has since moved to it.
        let output = self.output(&peer, None).await?;
        Ok(Some(Owner { output, inventory: peer.status.parse_inventory().unwrap_or_default() }))
    }

    async fn find_wants(&self, objects: &[Address]) -> Result<Wants, Error> {
        let us = &self.settings.object.meta;
        let ids: Vec<_> = objects.iter().map(Address::id).collect();
        let mut peers: VecDeque<_> = self.controller.store.all().into();
        peers.retain(|peer| peer.meta.uid != us.uid && !peer.meta.is_terminating());
        let (mut wants, mut met, mut doubtful) = (Wants::default(), HashSet::new(), Vec::new());
        if let Some(build) = self.build.filter(|_| !self.connection.is_remote) {
            peers.extend(self.unborn(build, &mut met));
        }
        while let Some(peer) = peers.pop_front() {
            let same_source = source_of(&peer).as_ref() == Some(&self.settings.source);
            // Another shard's sources are not fetched for this: its inventories speak for it.
            let is_built =
                same_source || is_unborn(&peer) || self.controller.context.is_mine(&peer.meta);
            let output = match is_built {
                true => self.output(&peer, self.snapshot.filter(|_| same_source)).await?,
                false => Output::Unknown,
            };
            if let (Output::Renders(build), Ok(spec)) = (&output, &peer.spec)
                && spec.kube_config.is_none()
            {
                peers.extend(self.unborn(build, &mut met));
            }
            let wanted = wanted_among(&ids, &peer, &output);
            let in_doubt = is_built && self.may_have_gained(&peer, &output, same_source);
            if (in_doubt || !wanted.is_empty()) && self.shares_cluster(&peer).await? {
                let key = peer.meta.key();
                self.controller.wait_on(&key, &us.key());
                for index in wanted {
                    if !wants.wanted_by.contains_key(&ids[index])
                        && self.may_apply(&peer, &objects[index]).await?
                    {
                        wants.wanted_by.insert(ids[index].clone(), key.clone());
                    }
                }
                doubtful.extend(in_doubt.then_some(peer));
            }
        }
        let leaving = ids.iter().filter(|id| !wants.wanted_by.contains_key(id)).collect();
        for peer in doubtful {
            if !self.leaves_with(&leaving, &peer) && self.may_apply_any(&peer, objects).await? {
                wants.broken_peer = Some(peer.meta.key());
                break;
            }
        }
        Ok(wants)
    }

    /// Whether the peer, or a Kustomization above it, is among the objects to be deleted. The
    /// commit that removes a child usually removes its folder too, and it must not hold itself.
    fn leaves_with(&self, leaving: &HashSet<&ObjectId>, peer: &Peer) -> bool {
        let parent = |child: &Peer| {
            let (namespace, name) =
                (child.meta.label(OWNER_NAMESPACE)?, child.meta.label(OWNER_NAME)?);
            self.controller.store.get(&NamespacedName::new(namespace, name))
        };
        let mut met = HashSet::new();
        std::iter::successors(Some(peer.clone()), parent)
            .take_while(|one| met.insert(one.meta.key()))
            .any(|one| leaving.contains(&one.id()))
    }

    /// The Kustomizations in `build` that the cluster does not have yet, or not in that form.
    fn unborn(&self, build: &Build, met: &mut HashSet<(ObjectId, Digest)>) -> Vec<Peer> {
        let us = self.settings.object;
        let rendered =
            build.objects().iter().filter(|one| one.id.is_kustomization() || is_set(&one.id));
        let unmet = rendered
            .filter(|one| met.len() < MOST_UNBORN && met.insert((one.id.clone(), one.digest)));
        let manifests = unmet.flat_map(|one| {
            let manifest = Desired { id: one.id.clone(), rendered: one.clone() }.value();
            if is_set(&one.id) { local_members(&manifest) } else { vec![manifest] }
        });
        let decoded = manifests.filter_map(|manifest| Object::decode(&manifest).ok());
        let is_new = |child: &Object<Kustomization>| {
            let existing = self.controller.store.get(&child.meta.key());
            existing.is_none_or(|existing| {
                !existing.meta.is_terminating() && !builds_alike(&existing, child)
            }) && !(us.meta.is_terminating() && child.meta.key() == us.meta.key())
        };
        decoded.filter(is_new).map(Arc::new).collect()
    }

    async fn output(&self, peer: &Peer, snapshot: Option<&Arc<Snapshot>>) -> Result<Output, Error> {
        let controller = self.controller;
        let Ok(settings) = Settings::read(peer, &controller.context) else {
            return Ok(Output::Unknown);
        };
        let snapshot = match snapshot {
            Some(snapshot) => snapshot.clone(),
            None => match controller.sources.snapshot(&settings.source).await {
                Ok(snapshot) => snapshot,
                Err(Unavailable::Pending) => return Ok(Output::Pending),
                Err(Unavailable::Failed(_)) => return Ok(Output::Unknown),
            },
        };
        // Its variables may be among the things that have yet to be applied; names rarely need them.
        let order = match controller.order(&settings).await {
            Err(problem) if !problem.is_transient() => controller.input_with(&settings, None).await,
            order => order,
        };
        let built = match order {
            Ok(order) => controller.builder.build(&order, &snapshot.tree, Freshness::Any).await,
            Err(problem) if problem.is_transient() => return Err(Error::conflict(problem.message)),
            Err(_) => return Ok(Output::Unknown),
        };
        let has_unset_name = |build: &Build| {
            build
                .objects()
                .iter()
                .any(|one| one.id.name.contains("${") || one.id.namespace.contains("${"))
        };
        Ok(built
            .result
            .clone()
            .ok()
            .filter(|build| !has_unset_name(build))
            .map_or(Output::Broken(built), Output::Renders))
    }

    async fn shares_cluster(&self, peer: &Peer) -> Result<bool, Error> {
        let controller = self.controller;
        let is_remote = peer.spec.as_ref().is_ok_and(|spec| spec.kube_config.is_some());
        if !is_remote && !self.connection.is_remote {
            return Ok(true);
        }
        let ours = self.connection.cluster_id().await?;
        if !is_remote {
            return Ok(controller.clusters.local_id().await?.is_same(ours));
        }
        if let Some(recorded) =
            controller.watched_record(peer).ok().and_then(|stored| stored.record.target)
        {
            return Ok(recorded.is_same(ours));
        }
        let Some(theirs) = self.connect_as(peer).await? else { return Ok(false) };
        Ok(match tokio::time::timeout(IDENTIFY_TIMEOUT, theirs.cluster_id()).await {
            Ok(Ok(id)) => id.is_same(ours),
            _ => theirs.own_client().server() == ours.server,
        })
    }

    /// A tenant cannot keep an object from being pruned merely by rendering it.
    async fn may_apply(&self, peer: &Peer, object: &Address) -> Result<bool, Error> {
        match self.connect_as(peer).await? {
            Some(theirs) if theirs.account.is_some() || theirs.is_remote => theirs
                .target
                .client
                .may("patch", object)
                .await
                .or_else(|error| if error.is_transient() { Err(error) } else { Ok(false) }),
            _ => Ok(true),
        }
    }

    async fn may_apply_any(&self, peer: &Peer, objects: &[Address]) -> Result<bool, Error> {
        let mut asked = HashSet::new();
        for object in objects
            .iter()
            .filter(|object| asked.insert((&object.resource, &object.namespace)))
            .collect::<Vec<_>>()
        {
            if self.may_apply(peer, object).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn connect_as(&self, peer: &Peer) -> Result<Option<Connection>, Error> {
        let Ok(spec) = &peer.spec else { return Ok(None) };
        match self.controller.connect(peer, spec).await {
            Err(problem) if problem.is_transient() => Err(Error::conflict(problem.message)),
            connection => Ok(connection.ok()),
        }
    }
}

/// The indexes of the ids that the peer renders, or lists while it cannot act on its build.
fn wanted_among(ids: &[ObjectId], peer: &Peer, output: &Output) -> Vec<usize> {
    let build = if let Output::Renders(build) = output { Some(build) } else { None };
    let stands_still = build.is_none() || peer.pause(Utc::now()).is_some();
    let listed =
        stands_still.then(|| peer.status.parse_inventory().ok()).flatten().unwrap_or_default();
    let is_wanted =
        |id: &ObjectId| listed.contains(id) || build.is_some_and(|build| build.find(id).is_some());
    ids.iter().enumerate().filter(|(_, id)| is_wanted(id)).map(|(index, _)| index).collect()
}

fn builds_alike(a: &Object<Kustomization>, b: &Object<Kustomization>) -> bool {
    let (Ok(ours), Ok(theirs)) = (&a.spec, &b.spec) else { return false };
    source_of(a) == source_of(b)
        && (&ours.path, &ours.build, &ours.post_build, &ours.kube_config, &ours.decryption)
            == (
                &theirs.path,
                &theirs.build,
                &theirs.post_build,
                &theirs.kube_config,
                &theirs.decryption,
            )
}

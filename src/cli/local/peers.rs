//! The other owners in the cluster. Those of the same source are built from the working copy, and
//! the rest are known by their inventories.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;

use super::ledger::serves_kustomizations;
use super::{Books, Session};
use crate::api::{Conditions, Kustomization, Object};
use crate::changeset::apply::Claim;
use crate::changeset::managers::MANAGER;
use crate::changeset::{Desired, Inventory, body};
use crate::cli::build::WorkingCopy;
use crate::cluster::{Address, Error, Filter, Mode, Resource};
use crate::manifest::{NamespacedName, ObjectId};
use crate::sync::record::{self, NoteState, Stored};
use crate::sync::references::source_name;
use crate::sync::{Build, Peers, State, Wants, content};

pub struct Neighbours<'a> {
    session: &'a Session,
    build: &'a Build,
    /// `None` for one that may not be read.
    owners: Mutex<HashMap<NamespacedName, Option<Peer>>>,
}

struct Peer {
    key: NamespacedName,
    inventory: Inventory,
    output: Output,
    is_paused: bool,
}

enum Output {
    Renders(Arc<Build>),
    /// It builds in the cluster and not in the working copy, so it has changed here.
    Broken,
    Unknown,
}

impl Peers for Neighbours<'_> {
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
            let claim = |digest| Claim::Kustomization(owner.clone(), digest);
            match owners.get(owner).and_then(Option::as_ref) {
                Some(Peer { output: Output::Renders(build), .. }) => {
                    return Ok(build
                        .find(id)
                        .map_or(Claim::None, |theirs| claim(Some(theirs.digest))));
                }
                Some(peer) if !peer.inventory.contains(id) => return Ok(Claim::None),
                _ => drop(owners),
            }
            let ours = self.ours(id);
            Ok(claim(match ours {
                Some(ours) if self.is_live_as(&ours, owner).await? => Some(ours.rendered.digest),
                _ => None,
            }))
        }
        .boxed()
    }

    fn wants<'a>(&'a self, objects: &'a [Address]) -> BoxFuture<'a, Result<Wants, Error>> {
        async move {
            let mut wants = Wants::default();
            let ids: Vec<_> = objects.iter().map(Address::id).collect();
            for peer in self.all().await? {
                let wanted = ids.iter().filter(|id| peer.wants(id));
                wants.wanted_by.extend(wanted.map(|id| (id.clone(), peer.key.clone())));
                let is_leaving =
                    ids.iter().any(|id| id.is_kustomization() && id.namespaced_name() == peer.key);
                if matches!(peer.output, Output::Broken) && !is_leaving {
                    wants.broken_peer = Some(peer.key);
                }
            }
            Ok(wants)
        }
        .boxed()
    }
}

impl Peer {
    fn listing(key: NamespacedName, inventory: Inventory) -> Self {
        Self { key, inventory, output: Output::Unknown, is_paused: false }
    }

    fn wants(&self, id: &ObjectId) -> bool {
        match &self.output {
            Output::Renders(build) => {
                build.find(id).is_some() || (self.is_paused && self.inventory.contains(id))
            }
            _ => self.inventory.contains(id),
        }
    }
}

impl<'a> Neighbours<'a> {
    pub fn new(session: &'a Session, build: &'a Build) -> Self {
        Self { session, build, owners: Mutex::default() }
    }

    async fn owner(&self, key: &NamespacedName) -> Result<Option<Peer>, Error> {
        let books = match Books::open(&self.session.books.client, key.clone()).await {
            Ok(books) => books,
            Err(error) => {
                return error.downcast().ok().filter(Error::is_transient).map_or(Ok(None), Err);
            }
        };
        let nobody = || Peer::listing(key.clone(), Inventory::default());
        let State { inventory, record } = books.state()?;
        let mut peer = match books.kustomization() {
            Some(live) => self.peer(&live).await.unwrap_or_else(nobody),
            None => Peer::listing(key.clone(), inventory),
        };
        // It lists what it is handing over only until someone takes it.
        for note in record.notes_in(NoteState::Moving) {
            peer.inventory.0.remove(&note.object);
        }
        Ok(Some(peer))
    }

    /// Those in the cluster, and the Kustomizations that the working copy is about to add.
    async fn all(&self) -> Result<Vec<Peer>, Error> {
        let (mut peers, mut open) = (Vec::new(), VecDeque::new());
        if serves_kustomizations(&self.session.books.client).await? {
            open.extend(self.list(&Resource::of::<Kustomization>(), Filter::default()).await?);
        }
        open.extend(kustomizations_in(self.build));
        let mut met = HashSet::from([self.session.books.owner.clone()]);
        while let Some(value) = open.pop_front() {
            let Ok(object) = Object::decode(&value) else { continue };
            if met.insert(object.meta.key())
                && let Some(peer) = self.peer(&object).await
            {
                if let Output::Renders(build) = &peer.output {
                    open.extend(kustomizations_in(build));
                }
                peers.push(peer);
            }
        }
        for secret in self.list(&Resource::SECRET, Filter::labelled(record::LABEL)).await? {
            let (Some(key), Ok(mut stored)) = (record::owner(&secret), Stored::decode(&secret))
            else {
                continue;
            };
            let mut inventory = Inventory::default();
            if key != self.session.books.owner
                && stored.record.yield_inventory(&mut inventory).is_ok()
            {
                peers.push(Peer::listing(key, inventory));
            }
        }
        Ok(peers)
    }

    /// As much as the user may see.
    async fn list(&self, resource: &Resource, filter: Filter) -> Result<Vec<Value>, Error> {
        let Books { client, owner, .. } = &self.session.books;
        for namespace in ["", &owner.namespace] {
            match client.list(resource, &filter.clone().within(namespace)).await {
                Err(error) if error.is_forbidden() => {}
                answer => return answer,
            }
        }
        Ok(Vec::new())
    }

    /// `None` for one that is going, or that applies to another cluster.
    async fn peer(&self, object: &Object<Kustomization>) -> Option<Peer> {
        let Session { spec: ours, books, options, .. } = self.session;
        let key = object.meta.key();
        let mut peer = Peer::listing(key, object.status.parse_inventory().unwrap_or_default());
        peer.is_paused = object.pause(Utc::now()).is_some();
        let Ok(spec) = &object.spec else { return Some(peer) };
        if object.meta.is_terminating() || spec.kube_config != ours.kube_config {
            return None;
        }
        let same_source = spec.source_ref.kind == ours.source_ref.kind
            && source_name(spec, &peer.key.namespace) == source_name(ours, &books.owner.namespace);
        if let Some(root) = options.source.repository().filter(|_| same_source) {
            let folder = crate::tree::path::join("", spec.path.as_deref().unwrap_or_default());
            let path = root.join(folder.trim_start_matches('/'));
            let has_built =
                object.status.conditions.is_true(Conditions::READY) || object.meta.uid.is_empty();
            let source = WorkingCopy { path: path.clone(), ..options.source.clone() };
            peer.output = match self.session.build_as(&peer.key, spec, source).await {
                Ok(rendering) => Output::Renders(rendering.build),
                Err(_) if has_built && path.exists() => Output::Broken,
                Err(_) => Output::Unknown,
            };
        }
        Some(peer)
    }

    fn ours(&self, id: &ObjectId) -> Option<Desired> {
        let unplaced = ObjectId { namespace: "".into(), ..id.clone() };
        let rendered = self.build.find(id).or_else(|| self.build.find(&unplaced))?;
        Some(Desired { id: id.clone(), rendered: rendered.clone() })
    }

    /// Whether the owner, were it to apply our manifest, would change nothing.
    async fn is_live_as(&self, ours: &Desired, owner: &NamespacedName) -> Result<bool, Error> {
        let (client, id) = (&self.session.target.client, &ours.id);
        let resource = client.resource(&id.group, &id.kind, Some(&ours.rendered.version)).await?;
        let address = resource.at(&id.namespace, &id.name);
        match client.apply(&address, &body::labelled(ours, owner), MANAGER, Mode::DryRun).await {
            Ok(after) => Ok(client.get(&address).await?.map(content) == Some(content(after))),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(false),
        }
    }
}

fn kustomizations_in(build: &Build) -> impl Iterator<Item = Value> {
    let rendered = build.objects().iter().filter(|one| one.id.is_kustomization());
    rendered.map(|one| Desired { id: one.id.clone(), rendered: one.clone() }.value())
}

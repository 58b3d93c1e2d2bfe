//! Finding every peer: the live owners, the members of sets, and all that any of them renders.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use super::shared::Known;
use super::{Found, Output, Peers};
use crate::api::kustomization_set::CLUSTER_LABEL;
use crate::api::kustomization_set::clusters::{CAPI_GROUP, CAPI_LABEL, Cluster, clusters};
use crate::api::kustomization_set::members::members;
use crate::api::{KustomizationSet, Object};
use crate::changeset::{Build, Desired, OwnerKind};
use crate::cluster::{Error, Filter, Resource};
use crate::delivery::render::TargetOf;
use crate::delivery::{Age, Delivery, Newest, OwnerObject, Owners, Problem};
use crate::manifest::{Digest, Meta, ObjectId};
use crate::render::{Built, Context, Variables};
use crate::source::{Artifact, SourceRef};
use crate::sync::{Record, concurrently};

/// Ends the search where owners render each other under ever new names.
const MOST_RENDERED: usize = 10_000;

impl Peers<'_> {
    pub(super) async fn expand(&self, owners: &Owners, age: Age) -> Result<Vec<Arc<Found>>, Error> {
        let live = LazyLock::new(|| {
            HashMap::<_, _>::from_iter(owners.objects.iter().map(|it| (it.owner(), it)))
        });
        let no_record = Arc::<Record>::default();
        let records: HashMap<_, _> = owners.records.iter().map(|(owner, it)| (owner, it)).collect();
        let is_new = |rendered: &OwnerObject| match live.get(&rendered.owner()) {
            Some(live) => !live.meta().is_terminating() && !live.renders_like(rendered),
            None => true,
        };
        let (mut rendered, mut met) = (Vec::new(), HashSet::new());
        for set in owners.sets.iter().filter(|set| !set.meta.is_terminating()) {
            rendered.extend(self.members(set).await?);
        }
        if self.deleted_at().is_none() && !self.prepared.connection.is_remote {
            rendered.extend(self.owners_in(&self.prepared.build, &mut met).await?);
        }
        let mut open: Vec<_> =
            owners.objects.iter().filter(|it| it.owner() != *self.us()).cloned().collect();
        let (mut found, mut sources, mut parents) = (Vec::new(), HashMap::new(), HashMap::new());
        loop {
            open.extend(rendered.drain(..).filter(is_new));
            if open.is_empty() {
                return Ok(found);
            }
            for (object, source) in
                self.with_sources(std::mem::take(&mut open), &mut sources, age).await
            {
                let record = records.get(&object.owner()).filter(|_| object.is_live());
                let record = record.copied().unwrap_or(&no_record);
                // `render_peer` would find it too, but its future is too large to make for each peer.
                let known = source.as_ref().and_then(|it| self.known().get(&object, record, it));
                let mut peer = match known {
                    Some(peer) => peer,
                    None => self.render_peer(object, record.clone(), source, age).await?,
                };
                if !peer.object.is_live() {
                    Arc::make_mut(&mut peer).rendered_by =
                        parents.get(&peer.object.owner()).cloned();
                }
                if let Some(build) = peer.output.build().filter(|_| peer.is_parent) {
                    let children = self.owners_in(build, &mut met).await?;
                    let parent = peer.rendered_by.clone().unwrap_or_else(|| peer.object.owner());
                    parents.extend(children.iter().map(|child| (child.owner(), parent.clone())));
                    rendered.extend(children);
                }
                found.push(peer);
            }
        }
    }

    /// Each with the newest revision of its source, if it is to be built. Sources are asked at once.
    async fn with_sources(
        &self,
        objects: Vec<OwnerObject>,
        known: &mut HashMap<SourceRef, Newest>,
        age: Age,
    ) -> Vec<(OwnerObject, Option<Newest>)> {
        let (env, ours) = (self.env(), &self.run.delivery.source);
        let choose = |object: OwnerObject| async move {
            let source = object.source().filter(|_| !object.meta().is_terminating());
            let is_built = source.is_some()
                && (source.as_ref() == Some(ours)
                    || !object.is_live()
                    || env.renders(&object).await);
            // A chart is rendered against its cluster, which may be slow to answer.
            let is_elsewhere = object.owner().is_helm_release()
                && object.is_remote()
                && self.shares_cluster(&object).await.is_ok_and(|it| !it);
            let source = source.filter(|_| is_built && !is_elsewhere);
            let ahead = match object
                .helm_chart()
                .filter(|_| source.is_some() && object.delivery(env.options()).is_ok())
            {
                Some(manifest) => env.unapplied(&manifest).await,
                None => None,
            };
            (object, source.filter(|_| ahead.is_none()), ahead)
        };
        let (mut chosen, mut choices) = (Vec::with_capacity(objects.len()), Vec::new());
        for object in objects {
            match object
                .source()
                .filter(|it| it == ours && object.kind() == OwnerKind::Kustomization)
            {
                // There is nothing to ask about these, and they may be thousands.
                source @ Some(_) if !object.meta().is_terminating() => {
                    chosen.push((object, source, None))
                }
                _ => choices.push(choose(object)),
            }
        }
        chosen.extend(concurrently(choices).await);
        chosen.sort_by(|(a, ..), (b, ..)| place_of(a).cmp(&place_of(b)));
        let unknown: HashSet<_> = chosen
            .iter()
            .filter_map(|it| it.1.as_ref())
            .filter(|it| *it != ours && !known.contains_key(it))
            .collect();
        let asked = unknown
            .into_iter()
            .map(|source| async move { (source.clone(), env.newest(source, age).await) });
        known.extend(futures::future::join_all(asked.collect::<Vec<_>>()).await);
        if !known.contains_key(ours) {
            // What has left one of the others may have come back to ours since this run began.
            let revision = known.values().filter_map(|it| it.answered).max();
            known.insert(ours.clone(), env.newest(ours, Age { revision, ..age }).await);
        }
        chosen
            .into_iter()
            .map(|(object, source, ahead)| (object, ahead.or_else(|| known.get(&source?).cloned())))
            .collect()
    }

    fn known(&self) -> &Known {
        self.known.get_or_init(|| self.env().shared_peers().join())
    }

    pub(super) async fn render_peer(
        &self,
        object: OwnerObject,
        record: Arc<Record>,
        source: Option<Newest>,
        age: Age,
    ) -> Result<Arc<Found>, Error> {
        if let Some(peer) = source.as_ref().and_then(|it| self.known().get(&object, &record, it)) {
            return Ok(peer);
        }
        let delivery = source.as_ref().and_then(|_| object.delivery(self.env().options()).ok());
        let built = match (&delivery, source.as_ref().and_then(|it| it.artifact.as_ref())) {
            (Some(delivery), Some(artifact)) => self.built(delivery, artifact, Some(age)).await?,
            _ => None,
        };
        let has_no_remote = built.as_ref().is_some_and(|it| !it.has_remote());
        let peer = Arc::new(Found::new(object, record, source, delivery, Output::of(built)));
        let reads_only_files = has_no_remote
            && peer.variables.is_empty()
            && peer.delivery.as_ref().is_some_and(|it| it.release.is_none());
        if reads_only_files && peer.object.is_live() && peer.output.build().is_some() {
            self.known().add(&peer);
        }
        Ok(peer)
    }

    pub(super) async fn output(
        &self,
        delivery: &Delivery,
        artifact: &Artifact,
        age: Option<Age>,
    ) -> Result<Output, Error> {
        self.built(delivery, artifact, age).await.map(Output::of)
    }

    async fn built(
        &self,
        delivery: &Delivery,
        artifact: &Artifact,
        age: Option<Age>,
    ) -> Result<Option<Arc<Built>>, Error> {
        let reader = self.env().reader(&delivery.owner, age.map(|age| age.spec));
        let target = TargetOf(self.env(), delivery);
        let context = target.context(artifact, &*reader);
        let render = |context| async move {
            delivery.renderer.render(artifact, context).await.map_err(Problem::from)
        };
        // Its variables may be among the things that have yet to be applied; names rarely need them.
        let rendering = match render(context).await {
            Err(problem) if !problem.is_transient() && delivery.release.is_none() => {
                render(Context { variables: Variables::Unread, ..context }).await
            }
            rendering => rendering,
        };
        match rendering {
            Ok(rendering) => Ok(Some(rendering.built)),
            // Another cluster that is away must not fail the deletions in ours.
            Err(_) if delivery.release.is_some() && delivery.cluster.kubeconfig.is_some() => {
                Ok(None)
            }
            Err(problem) if problem.is_transient() => Err(Error::NotReady(problem.message)),
            Err(_) => Ok(None),
        }
    }

    async fn owners_in(
        &self,
        build: &Build,
        met: &mut HashSet<(ObjectId, Digest)>,
    ) -> Result<Vec<OwnerObject>, Error> {
        let mut owners = Vec::new();
        for one in build.objects().iter().filter(|it| OwnerKind::is_owner_or_set(&it.id)) {
            if met.len() >= MOST_RENDERED || !met.insert((one.id.clone(), one.digest)) {
                continue;
            }
            let mut id = one.id.clone();
            // Only `holdfast apply` places an object that names no namespace.
            if id.namespace.is_empty() {
                id.namespace.clone_from(&self.us().key.namespace);
            }
            let manifest = Desired { id, rendered: one.clone() }.value();
            match Object::decode(&manifest).ok().filter(|_| one.id.is_kustomization_set()) {
                Some(set) => owners.extend(self.members(&set).await?),
                None => owners.extend(OwnerObject::decode(&manifest)),
            }
        }
        Ok(owners)
    }

    /// Members for other clusters count only where we apply to one.
    pub(super) async fn members(
        &self,
        set: &Object<KustomizationSet>,
    ) -> Result<Vec<OwnerObject>, Error> {
        let Ok(spec) = &set.spec else { return Ok(Vec::new()) };
        let selects = spec.targets.iter().any(|target| target.cluster_selector.is_some());
        let clusters = match selects && self.prepared.connection.is_remote {
            true => self.clusters(&set.meta.namespace).await?,
            false => Vec::new(),
        };
        let manifests =
            members(&set.meta, spec, &clusters).into_iter().flatten().flat_map(|it| it.manifest);
        Ok(manifests.filter_map(|manifest| OwnerObject::decode(&manifest)).collect())
    }

    async fn clusters(&self, namespace: &str) -> Result<Vec<Cluster>, Error> {
        let client = &self.env().home().client;
        let list = |resource: Resource, selector: &'static str| async move {
            let found = match client
                .list(&resource, &Filter::labelled(selector).within(namespace).metadata())
                .await
            {
                // A command has been warned that it does not see every owner.
                Err(error) if error.is_forbidden() && !self.run.is_controller() => Vec::new(),
                found => found?,
            };
            let meta = |object: &Value| Ok(Arc::new(Meta::deserialize(&object["metadata"])?));
            found.iter().map(meta).collect::<Result<Vec<_>, Error>>()
        };
        let (named, of_capi) = tokio::try_join!(
            list(Resource::SECRET, CLUSTER_LABEL),
            list(Resource::SECRET, CAPI_LABEL)
        )?;
        let kind = client.catalog().await?.find(CAPI_GROUP, "Cluster", None).cloned();
        let objects = match kind {
            Ok(kind) if !of_capi.is_empty() => list(kind, "").await?,
            _ => Vec::new(),
        };
        Ok(clusters([named, of_capi].concat(), &objects))
    }
}

/// By owner, and the live spec first.
fn place_of(object: &OwnerObject) -> (OwnerKind, &str, &str, bool) {
    (object.kind(), &object.meta().namespace, &object.meta().name, !object.is_live())
}

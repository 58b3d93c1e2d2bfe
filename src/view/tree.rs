//! The objects of an owner, through its children, down to Pods, each with its health.

use std::collections::{BTreeSet, HashSet};

use chrono::Utc;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::View;
use super::chain::Entry;
use super::objects::Found;
use super::readiness::{Attention, Readiness};
use crate::api::kustomization_set::set_of;
use crate::api::{Kustomization, Object};
use crate::changeset::{Markers, OwnerKind};
use crate::cluster::{Client, Filter, Resource};
use crate::diagnosis::{self, Diagnosis, unread};
use crate::health::{Health, Rules, cause};
use crate::manifest::{ObjectId, items, text};
use crate::sync::concurrently;

#[derive(Serialize)]
pub struct Node {
    pub object: String,
    pub health: State,
    pub reason: Option<String>,
    pub children: Vec<Node>,
    /// Of an owner or a set in the cluster that is looked at.
    #[serde(skip)]
    pub home: Option<ObjectId>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Healthy,
    Progressing,
    Failed,
    Paused,
    Missing,
    /// It could not be read.
    Unknown,
}

struct Walk<'a> {
    /// Whether to read the objects of an owner below the first.
    descends: &'a dyn Fn(&ObjectId) -> bool,
    /// With their servers. A Kustomization may apply itself, or its parent.
    seen: HashSet<(String, ObjectId)>,
    unread: BTreeSet<String>,
    /// The server that it began at.
    home: String,
}

impl Node {
    fn new(id: &ObjectId, health: State, reason: Option<String>) -> Self {
        Self { object: id.to_string(), health, reason, children: Vec::new(), home: None }
    }

    fn of_health(id: &ObjectId, health: &Health) -> Self {
        match health {
            Health::Current => Self::new(id, State::Healthy, None),
            Health::InProgress(why) => Self::new(id, State::Progressing, Some(why.clone())),
            Health::Failed(why) => Self::new(id, State::Failed, Some(why.clone())),
        }
    }

    fn of_readiness(id: &ObjectId, readiness: &Readiness) -> Self {
        let health = match readiness.attention() {
            Attention::Ready => State::Healthy,
            Attention::Paused => State::Paused,
            Attention::Progressing => State::Progressing,
            _ => State::Failed,
        };
        Self::new(id, health, readiness.obstacle())
    }

    fn blame(&mut self, cause: &cause::Cause) {
        self.health = if cause.reason.is_routine() { State::Progressing } else { State::Failed };
        self.reason = Some(cause.to_string());
    }
}

impl View<'_> {
    /// `object` is an owner or a set.
    pub async fn tree(&self, id: &ObjectId, object: &Value) -> Node {
        self.tree_through(id, object, &|_| true).await
    }

    /// Other owners than those that `descends` takes have no children.
    pub async fn tree_through(
        &self,
        id: &ObjectId,
        object: &Value,
        descends: &dyn Fn(&ObjectId) -> bool,
    ) -> Node {
        let mut walk = Walk {
            descends,
            home: self.client.server().into(),
            seen: HashSet::new(),
            unread: BTreeSet::new(),
        };
        let tree = self.descend(id, object, &mut walk).await;
        walk.unread.iter().for_each(|line| (self.warn)(line));
        tree
    }

    fn descend<'a>(
        &'a self,
        id: &'a ObjectId,
        object: &'a Value,
        walk: &'a mut Walk,
    ) -> LocalBoxFuture<'a, Node> {
        async move {
            let mut node = Node::of_readiness(id, &Readiness::of(object));
            node.home = (walk.home == self.client.server()).then(|| id.clone());
            if (walk.seen.is_empty() || (walk.descends)(id))
                && walk.seen.insert((self.client.server().into(), id.clone()))
            {
                let children = match id.is_kustomization_set() {
                    true => self.members(id, walk).await,
                    false => self.objects(id, object, walk).await,
                };
                node.children = children
                    .map_err(|why| walk.unread.insert(format!("{id}: {why}")))
                    .unwrap_or_default();
            }
            node
        }
        .boxed_local()
    }

    async fn members(&self, set: &ObjectId, walk: &mut Walk<'_>) -> Result<Vec<Node>, String> {
        let all = self
            .client
            .list(&Resource::of::<Kustomization>(), &Filter::default().within(&set.namespace))
            .await;
        let mut nodes = Vec::new();
        for object in all.map_err(|error| unread("Kustomizations", &set.namespace, &error))? {
            let member =
                Object::<Kustomization>::decode(&object).map_err(|error| error.to_string())?;
            if set_of(&member.meta) == Some(set.namespaced_name()) {
                nodes.push(self.descend(&member.id(), &object, walk).await);
            }
        }
        Ok(nodes)
    }

    async fn objects(
        &self,
        id: &ObjectId,
        owner: &Value,
        walk: &mut Walk<'_>,
    ) -> Result<Vec<Node>, String> {
        let kind = OwnerKind::of(id).ok_or("it owns no objects")?;
        let entry = Entry::decode(kind, owner).map_err(|error| error.to_string())?;
        let record = self.record(&entry.owner()).await;
        let target = self.target(&entry, &record.notes).await?;
        let found = target.read(|_| true).await;
        let branches = found
            .iter()
            .enumerate()
            .map(async |(index, it)| (index, branch(&target.client, it).await));
        let mut branches = concurrently(branches.collect::<Vec<_>>()).await;
        branches.sort_by_key(|(index, _)| *index);
        // The owners of another cluster are that cluster's own.
        let there = View { client: &target.client, warn: self.warn };
        let mut nodes = Vec::new();
        for (Found { id, object }, (_, (node, unread))) in found.iter().zip(branches) {
            walk.unread.extend(unread);
            nodes.push(match object {
                Ok(Some((object, _))) if OwnerKind::is_owner_or_set(id) => {
                    there.descend(id, object, walk).await
                }
                _ => node,
            });
        }
        Ok(nodes)
    }
}

/// With what could not be read.
async fn branch(client: &Client, Found { id, object }: &Found) -> (Node, BTreeSet<String>) {
    let mut diagnosis = Diagnosis::default();
    let node = match object {
        Ok(None) => Node::new(id, State::Missing, None),
        Ok(Some((object, health))) => {
            let mut node = with_pods(client, id, object, health, &mut diagnosis).await;
            if id.is("batch", "CronJob") {
                node.children = jobs_of(client, id, object, &mut diagnosis).await;
            }
            let protection = Markers::parse(&object["metadata"]).protection;
            if let Some(pause) =
                protection.pause_at(Utc::now()).filter(|_| node.health == State::Healthy)
            {
                (node.health, node.reason) = (State::Paused, Some(pause.to_string()));
            }
            node
        }
        Err(error) => {
            diagnosis.unread.insert(unread(
                &format!("Objects of the kind {}", id.kind),
                &id.namespace,
                error,
            ));
            Node::new(id, State::Unknown, None)
        }
    };
    (node, diagnosis.unread)
}

async fn with_pods(
    client: &Client,
    id: &ObjectId,
    object: &Value,
    health: &Health,
    diagnosis: &mut Diagnosis,
) -> Node {
    let mut node = Node::of_health(id, health);
    if *health != Health::Current {
        diagnosis.add(client, id, object).await;
    }
    let (findings, mut pods) = (std::mem::take(&mut diagnosis.findings), Vec::new());
    if diagnosis::has_pods(id) {
        pods = diagnosis.note("Pods", id, diagnosis::pods_of(client, id, object).await);
    }
    for pod in pods {
        let pod_id = Resource::POD.at(&id.namespace, text(&pod["metadata"]["name"])).id();
        let mut child = Node::of_health(&pod_id, &Rules::default().assess(&pod));
        let found =
            findings.iter().find(|it| it.part.as_ref() == Some(&pod_id)).map(|it| it.cause.clone());
        found.or_else(|| cause::of_pod(&pod, &[], Utc::now())).inspect(|cause| child.blame(cause));
        node.children.push(child);
    }
    for finding in findings.iter().filter(|it| it.part.is_none() || it.pod().is_none()) {
        node.blame(&finding.cause);
        node.reason = Some(finding.why());
    }
    node
}

async fn jobs_of(
    client: &Client,
    id: &ObjectId,
    cron_job: &Value,
    diagnosis: &mut Diagnosis,
) -> Vec<Node> {
    let jobs = client.list(&Resource::JOB, &Filter::default().within(&id.namespace)).await;
    let is_its = |job: &Value| {
        items(&job["metadata"]["ownerReferences"])
            .any(|it| it["uid"] == cron_job["metadata"]["uid"])
    };
    let mut nodes = Vec::new();
    for job in diagnosis.note("Jobs", id, jobs).into_iter().filter(is_its) {
        let id = Resource::JOB.at(&id.namespace, text(&job["metadata"]["name"])).id();
        nodes.push(with_pods(client, &id, &job, &Rules::default().assess(&job), diagnosis).await);
    }
    nodes
}

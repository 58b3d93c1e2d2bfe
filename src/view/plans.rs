//! Node upgrade Plans: each node's version and stage, and what a Plan waits for.

use anyhow::Context;
use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::View;
use super::causes::Causes;
use crate::api::plan::Status;
use crate::api::plan::rules::rules;
use crate::api::{Object, Plan};
use crate::cluster::lease::{LEASE, LeaseSpec, UPGRADE_CONTROLLER};
use crate::cluster::{Client, Error, Filter, Resource};
use crate::diagnosis::{Diagnosis, unread};
use crate::node_upgrade::{
    DesiredVersion, Job, Node, PLAN_LABEL, Pod, Rules, Stage, decide, jobs_with_pods,
};

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub namespace: String,
    pub version: Option<String>,
    pub complete: bool,
    pub reason: String,
    pub message: String,
    pub nodes: Vec<Row>,
    #[serde(skip)]
    pub are_nodes_hidden: bool,
    #[serde(flatten)]
    pub causes: Causes,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub version: String,
    pub ready: bool,
    pub cordoned: bool,
    pub stage: &'static str,
    pub detail: Option<String>,
    #[serde(skip)]
    pub is_done: bool,
    #[serde(skip)]
    pub has_failed: bool,
}

impl View<'_> {
    /// Those of one namespace or, given `""`, of all.
    pub async fn plans(&self, namespace: &str, name: Option<&str>) -> anyhow::Result<Vec<Summary>> {
        let filter = name.map(Filter::named).unwrap_or_default().within(namespace);
        let plans = self.client.list(&Resource::of::<Plan>(), &filter).await;
        let plans = plans.context("Plans cannot be listed; is holdfast installed?")?;
        if let (Some(name), []) = (name, plans.as_slice()) {
            anyhow::bail!("there is no Plan {name}");
        }
        let (nodes, mut summaries) = (nodes(self.client).await, Vec::new());
        for plan in &plans {
            summaries.push(summarize(self.client, &Object::decode(plan)?, nodes.as_deref()).await);
        }
        if is_upgrade_controller_active(self.client).await {
            (self.warn)(&format!("holdfast waits while {UPGRADE_CONTROLLER} holds its Lease"));
        }
        Ok(summaries)
    }
}

pub async fn nodes(client: &Client) -> Result<Vec<Node>, Error> {
    let nodes = client.list(&Resource::NODE, &Filter::default()).await?;
    Ok(nodes.iter().filter_map(Node::parse).collect())
}

async fn is_upgrade_controller_active(client: &Client) -> bool {
    let leases = client.list(&LEASE, &Filter::named(UPGRADE_CONTROLLER)).await.unwrap_or_default();
    let leases = leases.iter().filter_map(|lease| LeaseSpec::deserialize(&lease["spec"]).ok());
    leases.filter_map(|lease| lease.held_by_other_until()).any(|until| until > Utc::now())
}

async fn summarize(
    client: &Client,
    plan: &Object<Plan>,
    nodes: Result<&[Node], &Error>,
) -> Summary {
    let Object { meta, status, .. } = plan;
    let filter = Filter::labelled(PLAN_LABEL).within(&meta.namespace);
    let mut hidden = Diagnosis::default();
    let nodes = nodes.map_err(|error| hidden.unread.insert(unread("Nodes", "", error))).ok();
    let jobs = hidden.note("Jobs", &plan.id(), client.list(&Resource::JOB, &filter).await);
    let pods = hidden.note("Pods", &plan.id(), client.list(&Resource::POD, &filter).await);
    let jobs: Vec<_> = jobs.iter().filter_map(Job::parse).collect();
    let pods: Vec<_> = pods.iter().filter_map(Pod::parse).collect();
    let jobs = jobs_with_pods(&meta.name, &jobs, &pods.iter().collect::<Vec<_>>());

    // With no slot to give, the decision tells how things stand and not what comes next.
    let target = status.latest_version.clone().zip(status.latest_hash.clone());
    let rules = Rules {
        target: target.map(|(version, hash)| DesiredVersion { version, hash }),
        concurrency: 0,
        ..rules(plan).unwrap_or_else(|_| Rules::none(meta.key()))
    };
    let decision = decide(
        &rules,
        &status.applying,
        &nodes.into_iter().flatten().collect::<Vec<_>>(),
        &jobs,
        Utc::now(),
    );
    let row = |node: &Node| {
        let stage = &decision.nodes.get(&node.name)?.stage;
        Some(Row {
            name: node.name.clone(),
            version: node.kubelet_version.clone(),
            ready: node.ready,
            cordoned: node.cordoned,
            stage: stage.name(),
            detail: stage.detail(),
            is_done: matches!(stage, Stage::Done),
            has_failed: matches!(stage, Stage::Failed(_)),
        })
    };
    let busy = |job: &&Job| {
        let stage = decision.nodes.get(&job.node).map(|node| &node.stage);
        Some(&job.hash) == status.latest_hash.as_ref()
            && match nodes {
                Some(_) => matches!(stage, Some(Stage::Running { .. } | Stage::Failed(_))),
                None => status.applying.contains(&job.node),
            }
    };
    let busy: Vec<_> =
        jobs.iter().filter(busy).map(|job| Resource::JOB.named(&job.meta.key()).id()).collect();
    let mut causes = Causes::of(client, &busy).await;
    causes.unread.append(&mut hidden.unread);
    let complete = status.condition(Status::COMPLETE);
    let unseen =
        format!("not reconciled yet; does holdfast run with --plan-namespace {}?", meta.namespace);
    Summary {
        name: meta.name.to_string(),
        namespace: meta.namespace.to_string(),
        version: status.latest_version.clone(),
        complete: status.is_complete(),
        reason: complete.map_or("Pending", |complete| &complete.reason).into(),
        message: complete.map_or(unseen, |complete| complete.message.clone()),
        nodes: nodes.into_iter().flatten().filter_map(row).collect(),
        are_nodes_hidden: nodes.is_none(),
        causes,
    }
}

use anyhow::Context;
use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::api::plan::Status;
use crate::api::{Object, Plan};
use crate::cli::terminal;
use crate::cluster::lease::{LEASE, LeaseSpec};
use crate::cluster::{Client, Filter, Resource};
use crate::controller::plan::{JOB, POD, UPGRADE_CONTROLLER, rules};
use crate::node_upgrade::{
    DesiredVersion, Job, Node, PLAN_LABEL, Pod, Rules, decide, jobs_with_pods,
};

/// Show each node upgrade Plan, its nodes' versions and stages, and what it waits for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast get plans -n system-upgrade")]
pub struct Args {
    /// The Plan to show [default: all]
    name: Option<String>,
    /// List those of every namespace, which is the default without -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print for a program instead of a person
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
}

#[derive(Serialize)]
struct Summary {
    name: String,
    namespace: String,
    version: Option<String>,
    complete: bool,
    reason: String,
    message: String,
    nodes: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    version: String,
    ready: bool,
    cordoned: bool,
    stage: &'static str,
    detail: Option<String>,
}

/// `output` is that of `holdfast get` itself.
pub async fn show(
    client: &Client,
    namespace: Option<&str>,
    args: &Args,
    output: Option<terminal::Format>,
) -> anyhow::Result<String> {
    let namespace = namespace.filter(|_| !args.all_namespaces).unwrap_or_default();
    let filter = args.name.as_deref().map(Filter::named).unwrap_or_default().within(namespace);
    let plans = client.list(&Resource::of::<Plan>(), &filter).await;
    let plans = plans.context("Plans cannot be listed; is holdfast installed?")?;
    if let (Some(name), []) = (&args.name, plans.as_slice()) {
        anyhow::bail!("there is no Plan {name}");
    }
    let nodes = nodes(client).await?;
    let mut summaries = Vec::new();
    for plan in &plans {
        summaries.push(summarize(client, &Object::decode(plan)?, &nodes).await?);
    }
    if is_upgrade_controller_active(client).await {
        terminal::warn(&format!(
            "warning: holdfast waits while {UPGRADE_CONTROLLER} holds its Lease"
        ));
    }
    Ok(match args.output.or(output) {
        Some(terminal::Format::Json) => terminal::json(&summaries)?,
        None if summaries.is_empty() => "No Plans.".into(),
        None => summaries.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    })
}

pub async fn nodes(client: &Client) -> anyhow::Result<Vec<Node>> {
    let nodes =
        client.list(&Resource::NODE, &Filter::default()).await.context("Nodes cannot be listed")?;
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
    nodes: &[Node],
) -> anyhow::Result<Summary> {
    let Object { meta, status, .. } = plan;
    let filter = Filter::labelled(PLAN_LABEL).within(&meta.namespace);
    let (jobs, pods) = (client.list(&JOB, &filter).await?, client.list(&POD, &filter).await?);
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
    let decision =
        decide(&rules, &status.applying, &nodes.iter().collect::<Vec<_>>(), &jobs, Utc::now());
    let row = |node: &Node| {
        let stage = &decision.nodes.get(&node.name)?.stage;
        Some(Row {
            name: node.name.clone(),
            version: node.kubelet_version.clone(),
            ready: node.ready,
            cordoned: node.cordoned,
            stage: stage.name(),
            detail: stage.detail(),
        })
    };
    let complete = status.condition(Status::COMPLETE);
    let unseen =
        format!("not reconciled yet; does holdfast run with --plan-namespace {}?", meta.namespace);
    Ok(Summary {
        name: meta.name.to_string(),
        namespace: meta.namespace.to_string(),
        version: status.latest_version.clone(),
        complete: status.is_complete(),
        reason: complete.map_or("Pending", |complete| &complete.reason).into(),
        message: complete.map_or(unseen, |complete| complete.message.clone()),
        nodes: nodes.iter().filter_map(row).collect(),
    })
}

fn describe(summary: &Summary) -> String {
    let Summary { name, namespace, reason, message, .. } = summary;
    let state = if message.is_empty() { reason.clone() } else { format!("{reason}: {message}") };
    let row = |row: &Row| {
        let readiness = if row.ready { "Ready" } else { "NotReady" };
        let status = format!("{readiness}{}", if row.cordoned { ",Cordoned" } else { "" });
        [
            row.name.clone(),
            row.version.clone(),
            status,
            row.stage.into(),
            row.detail.clone().unwrap_or_default(),
        ]
    };
    let header = ["NODE", "VERSION", "STATUS", "STAGE", "NOTES"].map(String::from);
    let table = match summary.nodes.as_slice() {
        [] => "It selects no node.".into(),
        nodes => {
            terminal::table(&[header].into_iter().chain(nodes.iter().map(row)).collect::<Vec<_>>())
        }
    };
    let version = summary.version.as_deref().unwrap_or("not known yet");
    format!("Plan:      {namespace}/{name}\nVersion:   {version}\nState:     {state}\n{table}")
}

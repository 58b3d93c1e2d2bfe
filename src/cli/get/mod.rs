mod migrations;
pub mod plans;
mod sets;

use std::process::ExitCode;

use anyhow::Context;
use chrono::Utc;
use migrations::Migrations;
use serde::Serialize;

use super::{KubeFlags, block_on, terminal};
use crate::api::kustomization_set::{TARGET, set_of};
use crate::api::sync_policy::WAITING;
use crate::api::{Conditions, Kustomization, Object};
use crate::changeset::Live;
use crate::cluster::{Client, Filter, Resource};
use crate::manifest::NamespacedName;
use crate::sync::record::{self, Note, NoteState, Stored};

/// Show each Kustomization's revision and readiness, and what it holds, keeps or left behind
#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
#[command(after_help = "Example:\n  holdfast get vsphere-releases -n platform")]
pub struct Args {
    /// The Kustomization to show in full, or a KustomizationSet [default: a row for each]
    name: Option<String>,
    /// List those of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Print for a program instead of a person
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
    #[command(subcommand)]
    other: Option<OtherKind>,
}

#[derive(clap::Subcommand)]
enum OtherKind {
    Plans(plans::Args),
}

#[derive(Default, Serialize)]
struct Summary {
    name: String,
    namespace: String,
    /// The KustomizationSet that made it, and for which cluster or target.
    set: Option<String>,
    target: Option<String>,
    ready: bool,
    reason: String,
    message: String,
    revision: Option<String>,
    paused: bool,
    /// Until when and why.
    pause: Option<String>,
    /// Which revision waits for a window, and until when.
    waiting: Option<String>,
    objects: Vec<Remark>,
}

#[derive(Serialize)]
struct Remark {
    object: String,
    state: NoteState,
    reason: String,
    advice: String,
}

pub fn run(args: Args, target: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = target.connect().await?;
        if let Some(OtherKind::Plans(wanted)) = &args.other {
            let namespace = target.namespace.as_deref();
            terminal::say(&plans::show(&client, namespace, wanted, args.output).await?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let namespace = if args.all_namespaces { "" } else { target.namespace(&client) };
        let text = match &args.name {
            Some(name) => {
                named(&client, &NamespacedName::new(namespace, name), args.output).await?
            }
            None => match all(&client, namespace).await? {
                summaries if args.output.is_some() => terminal::json(&summaries)?,
                summaries if !summaries.is_empty() => tabulate(&summaries),
                _ if args.all_namespaces => "No Kustomizations.".into(),
                _ => format!("No Kustomizations in namespace {namespace}; -A lists those of all."),
            },
        };
        terminal::say(&text)?;
        Ok(ExitCode::SUCCESS)
    })
}

pub async fn kustomization(
    client: &Client,
    key: &NamespacedName,
) -> anyhow::Result<Object<Kustomization>> {
    let found = client.get(&Resource::of::<Kustomization>().named(key)).await?;
    Ok(Object::decode(&found.with_context(|| format!("there is no Kustomization {key}"))?)?)
}

/// A Kustomization in full, or else a row for each target of the set of that name.
async fn named(
    client: &Client,
    key: &NamespacedName,
    output: Option<terminal::Format>,
) -> anyhow::Result<String> {
    let failure = match one(client, key).await {
        Ok(summary) if output.is_some() => return Ok(terminal::json(&summary)?),
        Ok(summary) => return Ok(describe(&summary)),
        Err(failure) => failure,
    };
    if sets::list(client, &Filter::named(&key.name).within(&key.namespace)).await.is_empty() {
        return Err(failure);
    }
    let mut members = all(client, &key.namespace).await?;
    members.retain(|summary| sets::is_of(summary, key));
    Ok(if output.is_some() { terminal::json(&members)? } else { sets::tabulate(&members) })
}

async fn one(client: &Client, key: &NamespacedName) -> anyhow::Result<Summary> {
    let object = kustomization(client, key).await?;
    let stored =
        Stored::read(client, key).await.inspect_err(warn_of_unread_records).unwrap_or_default();
    let notes = Migrations::read(client).await.refresh(&object, stored.record.notes);
    Ok(summarize(client, &object, notes).await)
}

async fn all(client: &Client, namespace: &str) -> anyhow::Result<Vec<Summary>> {
    let objects =
        client.list(&Resource::of::<Kustomization>(), &Filter::default().within(namespace)).await;
    let objects = objects.context("Kustomizations cannot be listed; is holdfast installed?")?;
    let records =
        client.list(&Resource::SECRET, &Filter::labelled(record::LABEL).within(namespace)).await;
    let records = records.inspect_err(warn_of_unread_records).unwrap_or_default();
    let (migrations, mut summaries) = (Migrations::read(client).await, Vec::new());
    for object in &objects {
        let object = Object::decode(object)?;
        let address = record::address(&object.meta.key());
        let secret = records.iter().find(|secret| {
            secret["metadata"]["name"] == address.name.as_str()
                && secret["metadata"]["namespace"] == address.namespace.as_str()
        });
        let stored = secret
            .and_then(|secret| Stored::decode(secret).inspect_err(warn_of_unread_records).ok());
        let notes = migrations.refresh(&object, stored.unwrap_or_default().record.notes);
        summaries.push(summarize(client, &object, notes).await);
    }
    for set in sets::list(client, &Filter::default().within(namespace)).await {
        sets::complete(&mut summaries, &set);
    }
    Ok(summaries)
}

fn warn_of_unread_records(error: &crate::cluster::Error) {
    terminal::warn(&format!("warning: single objects are not shown: {error}"));
}

async fn summarize(client: &Client, object: &Object<Kustomization>, notes: Vec<Note>) -> Summary {
    let ready = object.status.conditions.get(Conditions::READY);
    let pause = object.pause(Utc::now());
    let owner = object.meta.key();
    let is_remote = object.spec.as_ref().is_ok_and(|spec| spec.kube_config.is_some());
    let mut objects = Vec::new();
    for note in notes {
        if is_remote || !note.released || is_still_there(client, &note, &owner).await {
            objects.push(Remark {
                object: note.object.to_string(),
                state: note.state,
                reason: note.reason,
                advice: note.advice,
            });
        }
    }
    Summary {
        name: owner.name.into(),
        namespace: owner.namespace.into(),
        set: set_of(&object.meta).map(|set| set.name.into()),
        target: object.meta.annotation(TARGET).map(String::from),
        ready: object.status.conditions.is_true(Conditions::READY),
        reason: ready.map_or("Pending", |ready| &ready.reason).into(),
        message: ready.map_or("not reconciled yet", |ready| &ready.message).into(),
        revision: object.status.last_applied_revision.clone(),
        paused: pause.is_some(),
        pause: pause.map(|pause| pause.to_string()),
        waiting: object.status.conditions.get(WAITING).map(|waiting| waiting.message.clone()),
        objects,
    }
}

/// A released object may since have been deleted, or taken over. In doubt it is shown.
async fn is_still_there(client: &Client, note: &Note, owner: &NamespacedName) -> bool {
    let (id, Ok(catalog)) = (&note.object, client.catalog().await) else { return true };
    let Ok(resource) = catalog.find(&id.group, &id.kind, None) else { return false };
    let found = client.get_metadata(&resource.named(&id.namespaced_name())).await;
    found.map_or(true, |found| found.is_some_and(|object| Live::parse(&object).is_owned_by(owner)))
}

fn columns(summary: &Summary) -> [String; 5] {
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    summary.objects.iter().for_each(|remark| *counts.entry(remark.state).or_default() += 1);
    let counts = counts.iter().map(|(state, count)| format!("{count} {state}"));
    let trouble = summary.message.lines().next().filter(|_| !summary.ready).map(String::from);
    let waiting = summary.waiting.as_ref().filter(|waiting| trouble.as_ref() != Some(waiting));
    let waiting = waiting.and_then(|waiting| waiting.split(';').next()).map(String::from);
    let is_childless = summary.set.as_ref() == Some(&summary.name);
    let target =
        summary.target.as_ref().filter(|_| is_childless).map(|name| format!("target {name}"));
    let notes: Vec<_> = [target, summary.pause.clone(), waiting]
        .into_iter()
        .flatten()
        .chain(counts)
        .chain(trouble)
        .collect();
    // Flux's short form: the name of the reference, and eight digits of the commit.
    let revision = summary.revision.as_deref().unwrap_or("-");
    let short = revision
        .rsplit_once(':')
        .and_then(|(name, hash)| Some(format!("{name}:{}", hash.get(..8)?)));
    [
        summary.namespace.clone(),
        summary.name.clone(),
        readiness(summary),
        short.unwrap_or(revision.into()),
        notes.join(", "),
    ]
}

fn tabulate(summaries: &[Summary]) -> String {
    let header = ["NAMESPACE", "NAME", "READY", "REVISION", "NOTES"].map(String::from);
    terminal::table(&[header].into_iter().chain(summaries.iter().map(columns)).collect::<Vec<_>>())
}

fn describe(summary: &Summary) -> String {
    let mut lines = vec![
        format!("Name:      {}/{}", summary.namespace, summary.name),
        format!("Ready:     {}", readiness(summary)),
        format!("Revision:  {}", summary.revision.as_deref().unwrap_or("none applied yet")),
        format!("Message:   {}", summary.message.replace('\n', "\n           ")),
    ];
    lines.extend(summary.pause.as_ref().map(|pause| format!("State:     {pause}")));
    lines.extend(summary.waiting.as_ref().map(|waiting| format!("Waiting:   {waiting}")));
    for Remark { object, state, reason, advice } in &summary.objects {
        let reason = reason.replace('\n', "\n           ");
        lines.push(format!("\n{object}: {state}\n  Why:     {reason}\n  To do:   {advice}"));
    }
    lines.join("\n")
}

fn readiness(summary: &Summary) -> String {
    match (summary.ready, summary.reason.as_str()) {
        (true, _) => "True".into(),
        (false, "Progressing") => "Unknown (Progressing)".into(),
        (false, reason) => format!("False ({reason})"),
    }
}

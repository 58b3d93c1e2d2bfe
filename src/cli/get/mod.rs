mod plans;

use std::process::ExitCode;

use super::{KubeFlags, block_on, terminal};
use crate::api::Conditions;
use crate::manifest::NamespacedName;
use crate::sync::approve_command;
use crate::view::View;
use crate::view::kustomizations::{Named, Remark, Summary};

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

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let view = View { client: &client, warn: terminal::warning };
        if let Some(OtherKind::Plans(wanted)) = &args.other {
            let namespace = kube.namespace.as_deref();
            terminal::say(&plans::show(&view, namespace, wanted, args.output).await?)?;
            return Ok(ExitCode::SUCCESS);
        }
        let namespace = if args.all_namespaces { "" } else { kube.namespace(&client) };
        let text = match &args.name {
            Some(name) => {
                match (view.named(&NamespacedName::new(namespace, name)).await?, args.output) {
                    (Named::One(summary), Some(_)) => terminal::json(&summary)?,
                    (Named::One(summary), None) => describe(&summary),
                    (Named::Set(members), Some(_)) => terminal::json(&members)?,
                    (Named::Set(members), None) => tabulate_set(&members),
                }
            }
            None => match view.all(namespace).await? {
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
        + &approvals(summaries)
}

fn tabulate_set(members: &[Summary]) -> String {
    let row = |member: &Summary| {
        let [_, name, ready, revision, notes] = columns(member);
        let name = if member.set.as_ref() == Some(&name) { "-".into() } else { name };
        [member.target.clone().unwrap_or("-".into()), name, ready, revision, notes]
    };
    let header = ["TARGET", "KUSTOMIZATION", "READY", "REVISION", "NOTES"].map(String::from);
    terminal::table(&[header].into_iter().chain(members.iter().map(row)).collect::<Vec<_>>())
        + &approvals(members)
}

/// For each that holds deletions, the command that approves exactly those.
fn approvals(summaries: &[Summary]) -> String {
    let command = |it: &Summary| {
        let command =
            approve_command(&NamespacedName::new(&it.namespace, &it.name), it.approval.as_ref()?);
        Some(format!("\n  {command}"))
    };
    match summaries.iter().filter_map(command).collect::<String>() {
        commands if commands.is_empty() => commands,
        commands => format!("\n\nTo let the held deletions go ahead:{commands}"),
    }
}

fn describe(summary: &Summary) -> String {
    let mut lines = vec![
        format!("Name:      {}/{}", summary.namespace, summary.name),
        format!("Ready:     {}", readiness(summary)),
        format!("Revision:  {}", summary.revision.as_deref().unwrap_or("none applied in full yet")),
        format!("Message:   {}", summary.message.replace('\n', "\n           ")),
    ];
    lines.extend(summary.pause.as_ref().map(|pause| format!("State:     {pause}")));
    lines.extend(summary.waiting.as_ref().map(|waiting| format!("Waiting:   {waiting}")));
    for Remark { object, state, reason, advice } in &summary.objects {
        let reason = reason.replace('\n', "\n           ");
        lines.push(format!("\n{object}: {state}\n  Why:     {reason}\n  To do:   {advice}"));
    }
    lines.join("\n") + &approvals(std::slice::from_ref(summary))
}

fn readiness(summary: &Summary) -> String {
    match (summary.ready, summary.reason.as_str()) {
        (true, _) => "True".into(),
        (false, Conditions::PROGRESSING) => "Unknown (Progressing)".into(),
        (false, reason) => format!("False ({reason})"),
    }
}

use std::process::ExitCode;

use anyhow::ensure;

use super::page::{Page, Tone};
use super::{KubeFlags, block_on, name, terminal};
use crate::changeset::OwnerKind;
use crate::view::View;
use crate::view::tree::{Node, State};

/// Show the objects of a Kustomization or HelmRelease, through its children, down to Pods, each with its health
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast tree shop -n platform")]
pub struct Args {
    /// The Kustomization, HelmRelease or KustomizationSet
    #[arg(value_name = "[KIND/]NAME")]
    name: String,
    /// Print in this format, for scripts
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let (address, object) = name::find(&client, kube.namespace(&client), &args.name).await?;
        let id = address.id();
        ensure!(OwnerKind::is_owner_or_set(&id), "{id} is not a Kustomization, HelmRelease or set");
        let tree = View { client: &client, warn: &terminal::warning }.tree(&id, &object).await;
        let mut page = Page::new();
        match args.output {
            Some(terminal::Format::Json) => page.say(&terminal::json(&tree)?),
            None => draw(&mut page, &tree, "", ""),
        }
        page.print()?;
        Ok(ExitCode::SUCCESS)
    })
}

/// `branch` goes before the node's own line, and `indent` before those of its children.
fn draw(page: &mut Page, node: &Node, branch: &str, indent: &str) {
    let health = match node.health {
        State::Healthy => ("healthy", Tone::Good),
        State::Progressing => ("progressing", Tone::Doubtful),
        State::Paused => ("paused", Tone::Doubtful),
        State::Unknown => ("unknown", Tone::Doubtful),
        State::Failed => ("failed", Tone::Bad),
        State::Missing => ("missing", Tone::Bad),
    };
    let reason = node.reason.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
    page.line(&[
        (&format!("{branch}{}  ", node.object), Tone::Plain),
        health,
        (&format!("  {reason}"), Tone::Plain),
    ]);
    for (index, child) in node.children.iter().enumerate() {
        let (fork, bar) = if index + 1 == node.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        draw(page, child, &format!("{indent}{fork}"), &format!("{indent}{bar}"));
    }
}

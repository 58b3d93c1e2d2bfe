use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};

use super::install::home;
use super::{KubeFlags, block_on, terminal};
use crate::cluster::Client;
use crate::install::{self, Shape};
use crate::manifest::{NamespacedName, some_of};
use crate::uninstall::{Removal, plan};

/// A holdfast that is just losing its rights may undo a step, so the cluster is read again.
const PASSES: usize = 6;
const BETWEEN_PASSES: Duration = Duration::from_secs(1);

/// Remove holdfast, and leave every managed object in place
///
/// Removes its Deployment, account, finalizers and admission policies. Sources, Kustomizations and
/// HelmReleases stay, and a CRD or the Namespace goes only if it is holdfast's and nothing would go with it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast uninstall --yes")]
pub struct Args {
    /// Remove it [default: only show what would be done]
    #[arg(long)]
    yes: bool,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    let asked = home(kube)?;
    block_on(async {
        let client = kube.connect().await?;
        let home = install::home(&client, asked).await?;
        let installation = Shape::default().manifests(&home)?;
        let mut removal = plan(&client, &home, &installation).await?;
        if let Some(NamespacedName { namespace, name }) =
            install::helm_release(&client, &home).await?
        {
            terminal::warn(&format!(
                "warning: Helm installed it: afterwards run helm uninstall {name} -n {namespace}"
            ));
        }
        if !args.yes {
            removal.steps.iter().try_for_each(|step| terminal::say(&step.to_string()))?;
            return conclude(&removal, "Nothing was changed: add --yes to uninstall.");
        }
        for _ in 0..PASSES {
            carry_out(&client, &removal).await?;
            tokio::time::sleep(BETWEEN_PASSES).await;
            removal = plan(&client, &home, &installation).await?;
            if removal.steps.is_empty() {
                return conclude(
                    &removal,
                    "holdfast is uninstalled. No managed object was deleted.",
                );
            }
        }
        bail!(
            "something keeps undoing these steps: {}. Stop any holdfast that runs under another \
             account, then run: holdfast uninstall --yes -n {home}",
            some_of(&removal.steps, 3)
        )
    })
}

async fn carry_out(client: &Client, removal: &Removal) -> anyhow::Result<()> {
    for step in &removal.steps {
        match step.take(client).await {
            Err(error) if error.is_conflict() || error.is_not_found() => continue,
            taken => taken.with_context(|| format!("cannot {step}"))?,
        }
        // A terminal that has gone is no reason to stop halfway.
        let _ = terminal::say(&step.to_string());
    }
    Ok(())
}

fn conclude(removal: &Removal, summary: &str) -> anyhow::Result<ExitCode> {
    removal.kept.iter().try_for_each(|(id, why)| terminal::say(&format!("keep {id}: {why}")))?;
    terminal::say(summary)?;
    Ok(ExitCode::SUCCESS)
}

use std::process::ExitCode;

use anyhow::{bail, ensure};

use super::diff::print;
use super::name::{self, Deliverer};
use super::{KubeFlags, block_on, terminal};
use crate::action::rollback::{self, Plan, Request};
use crate::render::Allowed;

/// Pin a Kustomization, a HelmRelease or the targets of a KustomizationSet to an earlier revision
///
/// It shows what that changes, and asks. It then sets the annotation holdfast.dev/pin, and Git stays as
/// it is. The pin ends with a commit that changes the objects which were rolled back, or with holdfast resume.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast rollback shop -n apps
  holdfast rollback helmrelease/redis -n apps --to 20.1.0 --hold --yes")]
pub struct Args {
    /// The Kustomization, HelmRelease or KustomizationSet
    #[arg(value_name = "[KIND/]NAME")]
    name: String,
    /// A revision that holdfast history lists, or any commit in full [default: the last healthy one]
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// Stay pinned until holdfast resume, whatever is committed
    #[arg(long)]
    hold: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let namespace = kube.namespace(&client);
        let found = name::deliverer(&client, namespace, &args.name).await?;
        let env = rollback::environment(&client, Allowed::ALL, &terminal::warning).await?;
        let user = client.user().await.unwrap_or("an unknown user".into());
        let request =
            Request { to: args.to.as_deref().map(str::trim), hold: args.hold, user: &user };
        let argument = found.argument();
        let plans = match found {
            Deliverer::Owner(object) => vec![rollback::of_owner(&env, object, request).await?],
            Deliverer::Set(set) => rollback::of_set(&env, &set.meta.key(), request).await?,
        };
        if plans.is_empty() {
            terminal::say("Every target is pinned already; --to moves them.")?;
            return Ok(ExitCode::SUCCESS);
        }
        plans.iter().try_for_each(show)?;
        if !args.yes {
            ensure!(
                terminal::is_interactive(),
                "nothing was rolled back: there is no terminal to ask on, so add --yes"
            );
            if !tokio::task::block_in_place(|| terminal::confirm("Roll back?"))? {
                bail!("nothing was rolled back");
            }
        }
        terminal::report(rollback::carry_out(&client, &plans, &argument).await?)?;
        Ok(ExitCode::SUCCESS)
    })
}

fn show(plan: &Plan) -> anyhow::Result<()> {
    terminal::say(&plan.to_string())?;
    plan.findings.iter().try_for_each(|findings| Ok(print::all(findings)?))
}

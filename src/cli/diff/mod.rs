mod against;
pub(super) mod print;
mod releases;

use std::process::ExitCode;

use super::local::{Local, Options};
use super::{KubeFlags, block_on, terminal};
use crate::delivery::findings::Findings;
use crate::delivery::{self, Mode, Session};

/// Show what applying a folder would change, and write nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast diff ./clusters/dev --name dev --prune\n  \
    holdfast diff ./clusters/dev --against origin/main\n\n\
    The exit status is 0 for no difference, 1 for differences, and 2 for an error.")]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Compare with the build of a Git revision, and ask no cluster
    #[arg(long, value_name = "REF")]
    against: Option<String>,
    /// Show a changed HelmRelease, but not what it would do to the objects of its chart
    #[arg(long)]
    no_releases: bool,
    /// Print in this format, for scripts
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    let findings = match &args.against {
        Some(revision) => against::compare(&args.options.source, revision, !args.no_releases)?,
        None => block_on(compare_with_cluster(&args, kube))?,
    };
    if args.output.is_some() {
        terminal::say(&terminal::json(&findings)?)?;
        print::errors(&findings);
    } else {
        print::all(&findings)?;
    }
    let differs = findings.summary().is_some();
    Ok(ExitCode::from(if findings.errors.is_empty() { differs.into() } else { 2 }))
}

async fn compare_with_cluster(args: &Args, kube: &KubeFlags) -> anyhow::Result<Findings> {
    let client = kube.connect().await?;
    let local = Local::open(&args.options, kube, &client).await?;
    let (env, delivery) = local.delivery().await?;
    let outcome =
        delivery::run(&env, &delivery, &local.store, &mut Session::default(), Mode::Diff).await;
    let (mut delivered, mut findings) = (outcome.result?, Findings::default());
    findings.add(&mut delivered, None);
    if !args.no_releases {
        releases::with_cluster(&env, &args.options.source, &delivered, &mut findings).await?;
    }
    Ok(findings)
}

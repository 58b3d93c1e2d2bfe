use std::process::ExitCode;

use anyhow::ensure;
use clap::builder::NonEmptyStringValueParser;

use super::{Target, block_on, terminal};
use crate::install::{self, NAMESPACE, Outcome};
use crate::manifest::{Manifest, ObjectId, yaml};

/// Install or upgrade holdfast in a cluster
///
/// Applies the CRDs, the Namespace holdfast-system, and the ServiceAccount, RBAC and Deployment
/// holdfast. A CRD that someone else installed, such as Flux's, is left as it is.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast install --image registry.example.com/holdfast:0.1.0")]
pub struct Args {
    /// Print the manifests, and leave the cluster alone
    #[arg(long)]
    export: bool,
    /// The image that the Deployment runs
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
}

pub fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    ensure!(
        target.namespace.as_deref().is_none_or(|namespace| namespace == NAMESPACE),
        "holdfast is installed in {NAMESPACE}: leave out --namespace"
    );
    let manifests = install::manifests(args.image.as_deref())?;
    if args.export {
        terminal::write(yaml::print(manifests.iter().map(Manifest::value)).as_bytes())?;
    } else {
        block_on(async {
            Ok(install::install(&target.connect().await?, &manifests, report).await?)
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn report(id: &ObjectId, outcome: Outcome) {
    let outcome = match outcome {
        Outcome::Created => "created",
        Outcome::Configured => "configured",
        Outcome::Unchanged => "unchanged",
        Outcome::Foreign => "left as it is: someone else installed it",
    };
    // A terminal that has gone is no reason to stop halfway.
    let _ = terminal::say(&format!("{id} {outcome}"));
}

use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args as _, Command};

use super::{Target, block_on, run, terminal};
use crate::install::{self, Existing, NAMESPACE, Outcome, Shape};
use crate::manifest::{Manifest, ObjectId, yaml};

/// Install or upgrade holdfast in a cluster
///
/// Applies the CRDs, the Namespace holdfast-system or that of --namespace, and the ServiceAccount,
/// RBAC and Deployment holdfast. A CRD that someone else installed, such as Flux's, is left as it is.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  holdfast install --image registry.example.com/holdfast:0.1.0 --limits memory=2Gi -- --concurrency 16"
)]
pub struct Args {
    /// Print the manifests, and leave the cluster alone
    #[arg(long)]
    export: bool,
    /// The image that the Deployment runs
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// How many Pods to run, of which one leads [default: 1]
    #[arg(long, value_name = "N")]
    replicas: Option<u16>,
    /// The container's resource requests [default: cpu=50m,memory=64Mi]
    #[arg(long, value_name = "RESOURCE=QUANTITY", value_delimiter = ',', value_parser = parse_quantity)]
    requests: Vec<(String, String)>,
    /// The container's resource limits [default: memory=1Gi]
    #[arg(long, value_name = "RESOURCE=QUANTITY", value_delimiter = ',', value_parser = parse_quantity)]
    limits: Vec<(String, String)>,
    /// More flags for holdfast run
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<String>,
}

pub fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let Args { export, image, replicas, requests, limits, flags } = args;
    let (shape, asked) = (Shape { image, replicas, requests, limits, flags }, home(target)?);
    let manifests = shape.manifests(asked.unwrap_or(NAMESPACE))?;
    manifests.iter().try_for_each(check_flags)?;
    if export {
        terminal::write(yaml::print(manifests.iter().map(Manifest::value)).as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    block_on(async {
        let client = target.connect().await?;
        let manifests = shape.manifests(&install::home(&client, asked).await?)?;
        install::install(&client, &manifests, Existing::Update, report).await?;
        Ok(ExitCode::SUCCESS)
    })
}

/// The namespace that `-n` names for holdfast itself.
pub(super) fn home(target: &Target) -> anyhow::Result<Option<&str>> {
    let Some(name) = target.namespace.as_deref() else { return Ok(None) };
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure!(
        (1..=63).contains(&name.len())
            && name.chars().all(is_allowed)
            && name.trim_matches('-') == name,
        "--namespace {name:?}: a namespace has up to 63 lowercase letters, digits and inner hyphens"
    );
    Ok(Some(name))
}

/// A mistyped flag is refused here, and not by a Pod that keeps crashing.
fn check_flags(manifest: &Manifest) -> anyhow::Result<()> {
    let container = &manifest.value()["spec"]["template"]["spec"]["containers"][0];
    let Some(arguments) = container["args"].as_array() else { return Ok(()) };
    let run = run::Args::augment_args(Command::new("run")).disable_help_flag(true);
    run.try_get_matches_from(arguments.iter().filter_map(|it| it.as_str())).map(drop).map_err(
        |error| {
            let text = error.to_string();
            let problem =
                text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("holdfast run would refuse the flags after --: {}", problem.trim_end())
        },
    )
}

fn parse_quantity(text: &str) -> Result<(String, String), String> {
    const SUFFIXES: [&str; 12] = ["", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];
    let is_valid = |(resource, quantity): &(&str, &str)| {
        let suffix = quantity.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = quantity.strip_suffix(suffix).unwrap_or_default();
        ["cpu", "memory", "ephemeral-storage"].contains(resource)
            && number.parse::<f64>().is_ok()
            && SUFFIXES.contains(&suffix)
    };
    let pair = text.trim().split_once('=').filter(is_valid);
    pair.map(|(resource, quantity)| (resource.into(), quantity.into()))
        .ok_or_else(|| "write it like cpu=100m, memory=256Mi or ephemeral-storage=1Gi".into())
}

pub(super) fn report(id: &ObjectId, outcome: Outcome) {
    let outcome = match outcome {
        Outcome::Created => "created",
        Outcome::Configured => "configured",
        Outcome::Unchanged => "unchanged",
        Outcome::Foreign => "left as it is: someone else installed it",
    };
    // A terminal that has gone is no reason to stop halfway.
    let _ = terminal::say(&format!("{id} {outcome}"));
}

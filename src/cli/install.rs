use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args as _, Command, FromArgMatches};
use serde_json::Value;

use super::{KubeFlags, block_on, run, terminal};
use crate::controller;
use crate::install::{
    self, DEPLOYMENT, Existing, NAME, NAMESPACE, Outcome, Shape, arguments, container,
};
use crate::manifest::{Manifest, ObjectId, yaml};

const MULTI_TENANT: &str = "--multi-tenant";
const RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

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
    /// The container's resource limits [default: memory=1536Mi]
    #[arg(long, value_name = "RESOURCE=QUANTITY", value_delimiter = ',', value_parser = parse_quantity)]
    limits: Vec<(String, String)>,
    /// Run holdfast with --multi-tenant, the lockdown for tenants who do not trust each other
    #[arg(long)]
    multi_tenant: bool,
    /// More flags for holdfast run
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<String>,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    let Args { export, image, replicas, requests, limits, multi_tenant, mut flags } = args;
    if multi_tenant && !flags.iter().any(|flag| flag == MULTI_TENANT) {
        flags.push(MULTI_TENANT.into());
    }
    let (shape, asked) = (Shape { image, replicas, requests, limits, flags }, home(kube)?);
    let manifests = shape.manifests(asked.unwrap_or(NAMESPACE))?;
    manifests
        .iter()
        .map(Manifest::value)
        .filter(|it| it["kind"] == DEPLOYMENT.kind.as_str())
        .try_for_each(check_pod)?;
    if export {
        terminal::write(yaml::print(manifests.iter().map(Manifest::value)).as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    block_on(async {
        let client = kube.connect().await?;
        let home = install::home(&client, asked).await?;
        let earlier = client.get(&DEPLOYMENT.at(&home, NAME)).await?;
        let manifests = shape.manifests(&home)?;
        install::install(&client, &manifests, Existing::Update, report).await?;
        for caveat in shape.caveats(&manifests, earlier.as_ref()) {
            terminal::warning(&caveat);
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// The namespace that `-n` names for holdfast itself.
pub(super) fn home(kube: &KubeFlags) -> anyhow::Result<Option<&str>> {
    let Some(name) = kube.namespace.as_deref() else { return Ok(None) };
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure!(
        (1..=63).contains(&name.len())
            && name.chars().all(is_allowed)
            && name.trim_matches('-') == name,
        "--namespace {name:?}: a namespace has up to 63 lowercase letters, digits and inner hyphens"
    );
    Ok(Some(name))
}

/// A mistake is refused here, and not by a Pod that keeps crashing or halfway through the install.
fn check_pod(deployment: &Value) -> anyhow::Result<()> {
    let container = container(deployment);
    let options = parse_flags(arguments(deployment))
        .map_err(|problem| anyhow!("holdfast run would refuse the flags after --: {problem}"))?;
    ensure!(
        options.leader_elect || deployment["spec"]["replicas"].as_u64() <= Some(1),
        "with --leader-elect=false every replica would write: leave out that or --replicas"
    );
    for resource in RESOURCES {
        let [request, limit] =
            ["requests", "limits"].map(|bound| container["resources"][bound][resource].as_str());
        if let Some((request, limit)) = request.zip(limit) {
            ensure!(
                amount(request) <= amount(limit),
                "the request for {resource}, {request}, is over its limit of {limit}: set both --requests and --limits"
            );
        }
    }
    Ok(())
}

fn parse_flags<'a>(
    arguments: impl Iterator<Item = &'a str>,
) -> Result<controller::Options, String> {
    let command = run::Args::augment_args(Command::new("run")).disable_help_flag(true);
    let parsed =
        command.try_get_matches_from(arguments).and_then(|it| run::Args::from_arg_matches(&it));
    let run::Args { options, .. } = parsed.map_err(|error| {
        let text = error.to_string();
        text.split("\n\n")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .trim_end()
            .to_owned()
    })?;
    options.check_addresses().map(|()| options)
}

/// In whole thousandths, so that `700m` equals `0.7`.
fn amount(quantity: &str) -> Option<f64> {
    let suffix = quantity.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let power = |suffixes: &[&str]| {
        (1..).zip(suffixes).find(|(_, it)| **it == suffix).map(|(power, _)| power)
    };
    let unit = match suffix {
        "" => 1.0,
        "m" => 0.001,
        _ if suffix.ends_with('i') => 1024_f64.powi(power(&["Ki", "Mi", "Gi", "Ti", "Pi"])?),
        _ => 1000_f64.powi(power(&["k", "M", "G", "T", "P"])?),
    };
    Some((quantity.strip_suffix(suffix)?.parse::<f64>().ok()? * unit * 1000.0).round())
}

fn parse_quantity(text: &str) -> Result<(String, String), String> {
    let is_valid = |(resource, quantity): &(&str, &str)| {
        RESOURCES.contains(resource) && amount(quantity).is_some()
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
        Outcome::Outdated => {
            "left as it is: it is an older Flux's, and holdfast serves the kind once that is upgraded"
        }
    };
    // A terminal that has gone is no reason to stop halfway.
    let _ = terminal::say(&format!("{id} {outcome}"));
}

//! `pause` and `resume`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;

use super::{KubeFlags, block_on, name, terminal};
use crate::action;
use crate::api::Interval;
use crate::changeset::OwnerKind;
use crate::cluster::{Address, Client, Filter, Resource};
use crate::manifest::{LabelSelector, text};
use crate::view::readiness::Readiness;

/// Stop holdfast from changing an object, or a Kustomization, HelmRelease or source from taking new revisions
///
/// Unlike `flux suspend`, it works on any single object, records who paused it and why, and can end
/// by itself. On a Kustomization, HelmRelease or source it also sets spec.suspend, so that the flux CLI
/// shows the pause and can end it. A pause with --for leaves spec.suspend alone.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast pause deployment/api -n shop --for 2h --reason 'trying a fix'
  holdfast pause --all -A --reason 'incident 7'")]
pub struct PauseArgs {
    #[command(flatten)]
    which: Which,
    /// Why, for whoever runs holdfast get
    #[arg(long)]
    reason: Option<String>,
    /// End the pause after this long, such as 30m or 2h [default: never]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
}

/// End a pause or a suspension, or else a rollback
///
/// After a rollback it removes the pin, so the newest revision is applied again. With --all or -l it
/// ends only pauses and suspensions.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast resume vsphere-releases -n platform")]
pub struct ResumeArgs {
    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
struct Which {
    /// A Kustomization, HelmRelease, KustomizationSet or source, or any object as kubectl names it
    #[arg(value_name = "[KIND/]NAME", required_unless_present_any = ["all", "selector"], conflicts_with_all = ["all", "selector", "all_namespaces", "kind"])]
    object: Option<String>,
    /// Every Kustomization of the namespace
    #[arg(long)]
    all: bool,
    /// The Kustomizations with these labels
    #[arg(short = 'l', long, value_parser = parse_selector)]
    selector: Option<LabelSelector>,
    /// With --all or -l: in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// With --all or -l: kustomization, or helmrelease for those instead
    #[arg(long, value_parser = name::owner_kind)]
    kind: Option<OwnerKind>,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    Interval(text.into()).positive("the duration")
}

/// A variable that is not set must not select everything.
fn parse_selector(text: &str) -> anyhow::Result<LabelSelector> {
    Some(text.parse()?)
        .filter(|it: &LabelSelector| !it.is_empty())
        .context("the selector is empty: use --all to select everything")
}

pub fn pause(args: PauseArgs, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let pause = action::pause::new(&client, args.duration, args.reason).await?;
        let one = async |address: &Address, object: &Value| match Readiness::of(object)
            .pause_in_full()
        {
            // Someone else's reason and end stay.
            Some(earlier) if args.which.object.is_none() => {
                Ok(terminal::say(&format!("{} was already {earlier}", address.id()))?)
            }
            _ => terminal::report(action::pause::pause(&client, address, object, &pause).await?),
        };
        args.which.each(&client, kube, one).await
    })
}

pub fn resume(args: ResumeArgs, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let user = client.user().await.ok();
        let one = async |address: &Address, object: &Value| {
            let pinned = match args.which.object {
                Some(_) => action::pause::pinned(&client, address, object).await?,
                None => Vec::new(),
            };
            terminal::report(
                action::pause::resume(&client, address, object, &pinned, user.as_deref()).await?,
            )
        };
        args.which.each(&client, kube, one).await
    })
}

impl Which {
    /// One that fails does not stop the others.
    async fn each(
        &self,
        client: &Client,
        kube: &KubeFlags,
        act: impl AsyncFn(&Address, &Value) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let namespace = if self.all_namespaces { "" } else { kube.namespace(client) };
        if let Some(text) = &self.object {
            let (address, object) = name::find(client, namespace, text).await?;
            return act(&address, &object).await.map(|()| ExitCode::SUCCESS);
        }
        let (kind, selector) = (
            Resource::from(self.kind.unwrap_or_default()),
            self.selector.clone().unwrap_or_default(),
        );
        let all =
            client.list(&kind, &Filter::labelled(selector.canonical()).within(namespace)).await?;
        ensure!(!all.is_empty(), "no {} is selected; -A looks in every namespace", kind.kind);
        let mut failed = 0;
        for object in &all {
            let address =
                kind.at(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
            if let Err(error) = act(&address, object).await {
                terminal::warn(&format!("error: {}: {error:#}", address.id()));
                failed += 1;
            }
        }
        ensure!(failed == 0, "{failed} of {} could not be changed", all.len());
        Ok(ExitCode::SUCCESS)
    }
}

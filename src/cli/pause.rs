//! `pause` and `resume`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use chrono::{SubsecRound, TimeDelta, Utc};
use serde_json::{Value, json};

use super::{KubeFlags, block_on, terminal};
use crate::api::kustomization_set::SET_LABEL;
use crate::api::kustomization_set::members::dns_label;
use crate::api::{GitRepository, Interval, Kind, Kustomization, Object};
use crate::changeset::{
    Markers, PAUSED, PAUSED_REASON, PAUSED_UNTIL, PAUSED_WITH_SUSPEND, Pause, managers,
};
use crate::cluster::{Address, Client};
use crate::manifest::ObjectId;

/// Stop holdfast from writing or deleting an object, or a Kustomization or source from moving on
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  holdfast pause deployment/api -n shop --for 2h --reason 'trying a fix'"
)]
pub struct PauseArgs {
    /// The object, named as for kubectl
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Why, for whoever runs holdfast get
    #[arg(long)]
    reason: Option<String>,
    /// End the pause after this long, such as 30m or 2h [default: never]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
}

/// End a pause
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast resume kustomization/vsphere-releases -n platform")]
pub struct ResumeArgs {
    /// The object, named as for kubectl
    #[arg(value_name = "KIND/NAME")]
    object: String,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    Interval(text.into()).positive("the duration")
}

pub fn pause(args: PauseArgs, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let (address, object) = find(&client, kube, &args.object).await?;
        let length = args.duration.map(TimeDelta::from_std).transpose()?;
        let pause = Pause {
            until: length.map(|length| (Utc::now() + length).round_subsecs(0)),
            reason: args.reason,
        };
        let annotations =
            json!({PAUSED: "true", PAUSED_UNTIL: pause.until, PAUSED_REASON: pause.reason});
        let (id, mut patch) = (address.id(), json!({"metadata": {"annotations": annotations}}));
        let has_suspended = object["metadata"]["annotations"][PAUSED_WITH_SUSPEND].is_string();
        let is_ours_to_set =
            can_suspend(&id) && (has_suspended || object["spec"]["suspend"].is_null());
        // A timer could not tell its own suspension from one that somebody has asked for since.
        let suspends = is_ours_to_set && pause.until.is_none();
        if suspends || has_suspended {
            let digest = match id.is_kustomization() {
                true => Object::<Kustomization>::decode(&object)?.digest_bar_suspend(),
                false => Object::<GitRepository>::decode(&object)?.digest_bar_suspend(),
            };
            patch["metadata"]["annotations"][PAUSED_WITH_SUSPEND] =
                json!(suspends.then_some(digest));
            patch["spec"] = json!({"suspend": suspends.then_some(true)});
        }
        client.patch(&address, &patch).await?;
        terminal::say(&format!("{id} {pause}"))?;
        if can_suspend(&id) && !suspends && (has_suspended || object["spec"]["suspend"] != true) {
            terminal::warning(
                "the flux CLI can neither show nor end this pause: use holdfast resume",
            );
        }
        if id.is_kustomization_set() {
            let members = format!("-n {} -l {SET_LABEL}={}", id.namespace, dns_label(&id.name));
            terminal::warning(&format!(
                "its Kustomizations go on applying commits. To stop them too, run: \
                 kubectl annotate kustomizations {members} {PAUSED}=true"
            ));
        }
        Ok(ExitCode::SUCCESS)
    })
}

pub fn resume(args: ResumeArgs, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let (address, object) = find(&client, kube, &args.object).await?;
        let id = address.id();
        let suspended = can_suspend(&id) && object["spec"]["suspend"] == true;
        let protection = Markers::parse(&object["metadata"]).protection;
        if protection.pause.is_none() && !suspended {
            terminal::say(&format!(
                "{id} has no pause on it; one that stands in Git must be removed there"
            ))?;
            return Ok(ExitCode::SUCCESS);
        }
        client.patch(&address, &Pause::ending(suspended)).await?;
        terminal::say(&format!("{id} resumed"))?;
        if managers::entries(&object).any(|entry| entry.is_ours() && entry.holds_pause()) {
            terminal::warn(
                "warning: the pause came from Git, and returns unless it is removed there",
            );
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn can_suspend(id: &ObjectId) -> bool {
    id.is_kustomization() || id.is(GitRepository::GROUP, GitRepository::KIND)
}

async fn find(
    client: &Client,
    kube: &KubeFlags,
    reference: &str,
) -> anyhow::Result<(Address, Value)> {
    let Some((kind, name)) = reference.split_once('/') else {
        bail!("{reference:?} is not KIND/NAME, such as kustomization/{reference}");
    };
    let catalog = client.catalog().await?;
    let resource =
        catalog.find_by_name(kind).with_context(|| format!("the cluster has no kind {kind:?}"))?;
    let address = resource.at(kube.namespace(client), name);
    let object =
        client.get(&address).await?.with_context(|| format!("there is no {}", address.id()))?;
    Ok((address, object))
}

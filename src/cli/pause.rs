//! `pause` and `resume`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{SubsecRound, TimeDelta, Utc};
use serde_json::{Value, json};

use super::{KubeFlags, block_on, name, terminal};
use crate::api::kustomization_set::SET_LABEL;
use crate::api::kustomization_set::members::dns_label;
use crate::api::{Interval, Source};
use crate::changeset::{
    Markers, OwnerKind, PAUSED, PAUSED_BY, PAUSED_REASON, PAUSED_UNTIL, PAUSED_WITH_SUSPEND, Pause,
    managers,
};
use crate::cluster::events::{self, Event};
use crate::cluster::{Address, Client, Filter, Resource};
use crate::delivery::OwnerObject;
use crate::manifest::{LabelSelector, ObjectId, items, text};
use crate::rollback;
use crate::rollout::Pin;
use crate::rollout::pin::PIN;
use crate::view::readiness::Readiness;

/// Stop holdfast from writing or deleting an object, or a Kustomization, HelmRelease or source from moving on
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

/// End a pause, or else the pin of a rollback
///
/// With --all or -l it ends only pauses.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast resume vsphere-releases -n platform")]
pub struct ResumeArgs {
    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
struct Which {
    /// A Kustomization, HelmRelease, set or source, or any object as kubectl names it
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
        .context("it is empty: use --all for that")
}

pub fn pause(args: PauseArgs, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let length = args.duration.map(TimeDelta::from_std).transpose()?;
        let until = length.map(|it| Utc::now().checked_add_signed(it).context("--for is too long"));
        let until = until.transpose()?.map(|time| time.round_subsecs(0));
        let pause = Pause { until, reason: args.reason, by: client.user().await.ok() };
        let one =
            async |address: &Address, object: &Value| match Readiness::of(object).pause_in_full() {
                // Someone else's reason and end stay.
                Some(earlier) if args.which.object.is_none() => {
                    Ok(terminal::say(&format!("{} was already {earlier}", address.id()))?)
                }
                _ => pause_one(&client, address, object, &pause).await,
            };
        args.which.each(&client, kube, one).await
    })
}

pub fn resume(args: ResumeArgs, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let user = client.user().await.ok();
        let one = async |address: &Address, object: &Value| {
            let pinned = if args.which.object.is_some() {
                pinned(&client, address, object).await?
            } else {
                Vec::new()
            };
            match has_pause(&address.id(), object) {
                false if !pinned.is_empty() => unpin(&client, pinned).await,
                _ => resume_one(&client, address, object, user.as_deref()).await.map(|()| {
                    pinned.first().inspect(|_| {
                        terminal::warning("its pin stays: run this again to end that too")
                    });
                }),
            }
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
        ensure!(failed == 0, "{failed} of {} are as they were", all.len());
        Ok(ExitCode::SUCCESS)
    }
}

async fn pause_one(
    client: &Client,
    address: &Address,
    object: &Value,
    pause: &Pause,
) -> anyhow::Result<()> {
    let annotations = json!({PAUSED: "true", PAUSED_UNTIL: pause.until, PAUSED_REASON: pause.reason, PAUSED_BY: pause.by});
    let (id, mut patch) = (address.id(), json!({"metadata": {"annotations": annotations}}));
    let has_suspended = object["metadata"]["annotations"][PAUSED_WITH_SUSPEND].is_string();
    let is_ours_to_set = can_suspend(&id) && (has_suspended || object["spec"]["suspend"].is_null());
    // A timer could not tell its own suspension from one that somebody has asked for since.
    let suspends = is_ours_to_set && pause.until.is_none();
    if suspends || has_suspended {
        let digest = match OwnerKind::of(&id) {
            Some(kind) => OwnerObject::decode_as(kind, object)?.digest_bar_suspend(),
            None => Source::decode(object)?.digest_bar_suspend(),
        };
        patch["metadata"]["annotations"][PAUSED_WITH_SUSPEND] = json!(suspends.then_some(digest));
        patch["spec"] = json!({"suspend": suspends.then_some(true)});
    }
    client.patch(address, &patch).await?;
    announce(client, &id, object, Event::of_pause(Some(pause), None)).await?;
    if can_suspend(&id) && !suspends && (has_suspended || object["spec"]["suspend"] != true) {
        terminal::warning("the flux CLI can neither show nor end this pause: use holdfast resume");
    }
    if id.is_kustomization_set() && items(&object["spec"]["stages"]).next().is_some() {
        terminal::say("Its rollout stops. Each target keeps the revision that it has been given.")?;
    } else if id.is_kustomization_set() {
        terminal::warning(&format!(
            "its Kustomizations go on applying commits. To stop them too, run: holdfast pause -n {} -l {SET_LABEL}={}",
            id.namespace,
            dns_label(&id.name)
        ));
    }
    Ok(())
}

async fn resume_one(
    client: &Client,
    address: &Address,
    object: &Value,
    user: Option<&str>,
) -> anyhow::Result<()> {
    let id = address.id();
    if !has_pause(&id, object) {
        return Ok(terminal::say(&format!(
            "{id} has no pause on it; one that stands in Git must be removed there"
        ))?);
    }
    client.patch(address, &Pause::ending(is_suspended(&id, object))).await?;
    announce(client, &id, object, Event::of_pause(None, user)).await?;
    if managers::entries(object).any(|entry| entry.is_of_an_owner() && entry.holds_pause()) {
        terminal::warning("the pause came from Git, and returns unless it is removed there");
    }
    Ok(())
}

fn is_suspended(id: &ObjectId, object: &Value) -> bool {
    can_suspend(id) && object["spec"]["suspend"] == true
}

fn has_pause(id: &ObjectId, object: &Value) -> bool {
    Markers::parse(&object["metadata"]).protection.pause.is_some() || is_suspended(id, object)
}

/// The owner, or the members of the set, as far as they are pinned.
async fn pinned(
    client: &Client,
    address: &Address,
    object: &Value,
) -> anyhow::Result<Vec<OwnerObject>> {
    let mut all = match address.id() {
        id if id.is_kustomization_set() => rollback::members(client, &id.namespaced_name()).await?,
        id => Vec::from_iter(
            OwnerKind::of(&id).map(|kind| OwnerObject::decode_as(kind, object)).transpose()?,
        ),
    };
    all.retain(|it| Pin::of(it.meta()).is_some());
    Ok(all)
}

async fn unpin(client: &Client, pinned: Vec<OwnerObject>) -> anyhow::Result<()> {
    for owner in pinned.iter().map(OwnerObject::owner) {
        let address = Resource::from(owner.kind).named(&owner.key);
        let is_from_git = managers::entries(&client.read(&address).await?)
            .any(|it| it.is_of_an_owner() && it.holds(PIN));
        client.patch(&address, &Pin::ending()).await?;
        terminal::say(&format!("{} is no longer pinned", address.id()))?;
        if is_from_git {
            terminal::warning("the pin came from Git, and returns unless it is removed there");
        }
    }
    Ok(())
}

async fn announce(
    client: &Client,
    id: &ObjectId,
    object: &Value,
    event: Event,
) -> anyhow::Result<()> {
    terminal::say(&format!("{id} {}", event.message))?;
    if let Err(error) = events::record(client, object, &event).await {
        terminal::warning_once(&format!("no event says so: {error}"));
    }
    Ok(())
}

fn can_suspend(id: &ObjectId) -> bool {
    OwnerKind::of(id).is_some() || id.is_polled_source()
}

//! Pausing, and ending a pause or a pin.

use std::time::Duration;

use anyhow::Context;
use chrono::{SubsecRound, TimeDelta, Utc};
use serde_json::{Value, json};

use super::{Report, rollback};
use crate::api::Source;
use crate::api::kustomization_set::SET_LABEL;
use crate::api::kustomization_set::members::dns_label;
use crate::changeset::{
    Markers, OwnerKind, PAUSED, PAUSED_BY, PAUSED_REASON, PAUSED_UNTIL, PAUSED_WITH_SUSPEND, Pause,
    managers,
};
use crate::cluster::events::{self, Event};
use crate::cluster::{Address, Client, Resource};
use crate::delivery::OwnerObject;
use crate::manifest::{ObjectId, items};
use crate::rollout::Pin;
use crate::rollout::pin::PIN;

/// A pause from now on, by the client's user.
pub async fn new(
    client: &Client,
    length: Option<Duration>,
    reason: Option<String>,
) -> anyhow::Result<Pause> {
    let length = length.map(TimeDelta::from_std).transpose()?;
    let until = length.map(|it| {
        Utc::now()
            .checked_add_signed(it)
            .context("--for is too long: leave it out for a pause with no end")
    });
    let until = until.transpose()?.map(|time| time.round_subsecs(0));
    Ok(Pause { until, reason, by: client.user().await.ok() })
}

/// Ends the pause or, if there is none, the pins.
pub async fn resume(
    client: &Client,
    address: &Address,
    object: &Value,
    pinned: &[OwnerObject],
    user: Option<&str>,
) -> anyhow::Result<Report> {
    if !has_pause(&address.id(), object) && !pinned.is_empty() {
        let mut report = Report::default();
        report.failure = unpin(client, pinned, &mut report).await.err();
        return Ok(report);
    }
    let mut report = end_pause(client, address, object, user).await?;
    if !pinned.is_empty() {
        report.warn("its pin stays: resume again to end that too");
    }
    Ok(report)
}

pub async fn pause(
    client: &Client,
    address: &Address,
    object: &Value,
    pause: &Pause,
) -> anyhow::Result<Report> {
    let annotations = json!({PAUSED: "true", PAUSED_UNTIL: pause.until, PAUSED_REASON: pause.reason, PAUSED_BY: pause.by});
    let (id, mut patch) = (address.id(), json!({"metadata": {"annotations": annotations}}));
    let has_suspended = object["metadata"]["annotations"][PAUSED_WITH_SUSPEND].is_string();
    let is_ours_to_set = can_suspend(&id) && (has_suspended || object["spec"]["suspend"].is_null());
    // A timer could not tell its own suspension from one that somebody has asked for since.
    let suspends = is_ours_to_set && pause.until.is_none();
    if suspends || has_suspended {
        let digest = match OwnerKind::of(&id) {
            Some(kind) => OwnerObject::decode_as(kind, object)?.digest_without_suspend(),
            None => Source::decode(object)?.digest_without_suspend(),
        };
        patch["metadata"]["annotations"][PAUSED_WITH_SUSPEND] = json!(suspends.then_some(digest));
        patch["spec"] = json!({"suspend": suspends.then_some(true)});
    }
    client.patch(address, &patch).await?;
    let mut report = announce(client, &id, object, Event::of_pause(Some(pause), None)).await;
    if can_suspend(&id) && !suspends && (has_suspended || object["spec"]["suspend"] != true) {
        report.warn("the flux CLI can neither show nor end this pause: use holdfast resume");
    }
    if id.is_kustomization_set() && items(&object["spec"]["stages"]).next().is_some() {
        report.say("Its rollout stops. Each target keeps the revision that it has been given.");
    } else if id.is_kustomization_set() {
        report.warn(format!(
            "its Kustomizations go on applying commits. To stop them too, run: holdfast pause -n {} -l {SET_LABEL}={}",
            id.namespace,
            dns_label(&id.name)
        ));
    }
    Ok(report)
}

async fn end_pause(
    client: &Client,
    address: &Address,
    object: &Value,
    user: Option<&str>,
) -> anyhow::Result<Report> {
    let id = address.id();
    if !has_pause(&id, object) {
        return Ok(Report::of(format!(
            "{id} has no pause on it; one that stands in Git must be removed there"
        )));
    }
    client.patch(address, &Pause::ending(is_suspended(&id, object))).await?;
    let mut report = announce(client, &id, object, Event::of_pause(None, user)).await;
    if managers::entries(object).any(|entry| entry.is_of_an_owner() && entry.holds_pause()) {
        report.warn("the pause came from Git, and returns unless it is removed there");
    }
    Ok(report)
}

fn is_suspended(id: &ObjectId, object: &Value) -> bool {
    can_suspend(id) && object["spec"]["suspend"] == true
}

pub fn has_pause(id: &ObjectId, object: &Value) -> bool {
    Markers::parse(&object["metadata"]).protection.pause.is_some() || is_suspended(id, object)
}

/// The owner, or the members of the set, as far as they are pinned.
pub async fn pinned(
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

async fn unpin(client: &Client, pinned: &[OwnerObject], report: &mut Report) -> anyhow::Result<()> {
    for owner in pinned.iter().map(OwnerObject::owner) {
        let address = Resource::from(owner.kind).named(&owner.key);
        let is_from_git = managers::entries(&client.read(&address).await?)
            .any(|it| it.is_of_an_owner() && it.holds(PIN));
        client.patch(&address, &Pin::ending()).await?;
        report.say(format!("{} is no longer pinned", address.id()));
        if is_from_git {
            report.warn("the pin came from Git, and returns unless it is removed there");
        }
    }
    Ok(())
}

async fn announce(client: &Client, id: &ObjectId, object: &Value, event: Event) -> Report {
    let mut report = Report::of(format!("{id} {}", event.message));
    if let Err(error) = events::record(client, object, &event).await {
        report.warn(format!("its event could not be recorded: {error}"));
    }
    report
}

fn can_suspend(id: &ObjectId) -> bool {
    OwnerKind::of(id).is_some() || id.is_polled_source()
}

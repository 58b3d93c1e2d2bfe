use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::ArgAction;
use serde_json::Value;

use super::get::describe;
use super::page::Page;
use super::pause::parse_duration;
use super::{KubeFlags, block_on, name, terminal};
use crate::action::reconcile::{Order, not_asked, request, subjects};
use crate::api::{Interval, REQUESTED_AT, SourceKind};
use crate::changeset::Owner;
use crate::cluster::Address;
use crate::delivery::reason::DEPENDENCY_NOT_READY;
use crate::manifest::ObjectId;
use crate::view::View;
use crate::view::readiness::{Attention, Readiness};
use crate::view::sources::Source;

const POLL: Duration = Duration::from_millis(250);

/// Fetch the source and reconcile now, show the progress, and end with the result
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast reconcile shop -n platform")]
pub struct Args {
    /// The Kustomization, HelmRelease, KustomizationSet or source
    #[arg(value_name = "[KIND/]NAME")]
    name: String,
    /// Have its source look for a new revision first
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    with_source: bool,
    /// How long to wait for the result
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let view = View { client: &client, warn: &terminal::warning_once };
        let (address, object) = name::find(&client, kube.namespace(&client), &args.name).await?;
        let id = address.id();
        let subjects = subjects(&view, address, &object, &args.name).await?;
        let ended =
            tokio::time::timeout(args.timeout, reconcile(&view, &subjects, args.with_source)).await;
        let (mut page, mut is_ready) = (Page::new(), true);
        for subject in &subjects {
            page.say("");
            is_ready &= show(&view, subject, &mut page).await?;
        }
        page.print()?;
        let late = || {
            format!(
                "{id} has no result after {}: check that holdfast is running, or raise --timeout",
                Interval::from(args.timeout).0
            )
        };
        ended.ok().with_context(late)??;
        if !is_ready {
            bail!("{id} is not ready");
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn reconcile(view: &View<'_>, subjects: &[Address], with_source: bool) -> anyhow::Result<()> {
    let Order { sources, own } = Order::of(view, subjects, with_source).await?;
    for source in &sources {
        match request(view.client, source).await {
            Ok(asked) => follow(view, source, asked).await?,
            Err(error) => terminal::warning(&not_asked(source, &error)),
        }
    }
    let mut requests = Vec::new();
    for subject in &own {
        requests.push(request(view.client, subject).await?);
    }
    for (subject, asked) in own.iter().zip(requests) {
        follow(view, subject, asked).await?;
    }
    Ok(())
}

/// Prints each new message until the request, or a later one, has a result.
async fn follow(view: &View<'_>, address: &Address, mut object: Value) -> anyhow::Result<()> {
    let (id, mut said) = (address.id(), String::new());
    terminal::warn(&format!("{id}: asked to reconcile"));
    loop {
        let state = Readiness::of(&object);
        let is_handled = object["status"]["lastHandledReconcileAt"]
            == object["metadata"]["annotations"][REQUESTED_AT];
        let news = state.pause_in_full().or(is_handled.then(|| state.message.clone()));
        if let Some(news) = news.filter(|news| *news != said) {
            terminal::warn(&format!("{id}: {}", news.replace('\n', "\n  ")));
            said = news;
        }
        if state.paused
            || (is_handled && !state.is_progressing && !may_come_right(view, &id, &state).await?)
        {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
        object = view.client.get(address).await?.with_context(|| format!("{id} was deleted"))?;
    }
}

/// Whether it waits for a dependency that is on its way.
async fn may_come_right(view: &View<'_>, id: &ObjectId, state: &Readiness) -> anyhow::Result<bool> {
    let Some(owner) = Owner::of(id).filter(|_| state.reason == DEPENDENCY_NOT_READY) else {
        return Ok(false);
    };
    let summary = view.owner(owner).await?;
    Ok(summary.is_some_and(|it| it.attention() == Attention::Progressing || it.readiness.ready))
}

/// Tells whether it is ready, at its source's newest revision.
async fn show(view: &View<'_>, address: &Address, page: &mut Page) -> anyhow::Result<bool> {
    let id = address.id();
    if let Some(kind) = SourceKind::of(&id) {
        let source = Source::of(kind, &view.client.read(address).await?);
        describe::source(page, &source);
        return Ok(source.readiness.ready);
    }
    let owner = Owner::of(&id).with_context(|| format!("{id} owns no objects"))?;
    let summary = view.owner(owner).await?.with_context(|| format!("{id} was deleted"))?;
    describe::owner(page, &summary);
    Ok(summary.readiness.ready && summary.attention() > Attention::Blocked)
}

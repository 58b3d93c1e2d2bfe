pub(super) mod describe;
mod plans;
mod table;
mod watch;

use std::process::ExitCode;

use anyhow::{Context, bail};
use serde::Serialize;

use super::page::Page;
use super::{KubeFlags, block_on, name, terminal};
use crate::api::{Kind, Plan, SourceKind};
use crate::changeset::{Live, Owner, OwnerKind};
use crate::manifest::{LabelSelector, NamespacedName};
use crate::view::overview::Overview;
use crate::view::readiness::Attention;
use crate::view::sources::Source;
use crate::view::{View, notifications};

/// Show what needs attention, or why one thing is stuck, down to its Pods
#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
#[command(after_help = "Examples:
  holdfast get -A --failing
  holdfast get vsphere-releases -n platform")]
pub struct Args {
    /// The Kustomization, HelmRelease, KustomizationSet, source or Plan to show in full [default: a row for each]
    #[arg(value_name = "[KIND/]NAME")]
    name: Option<String>,
    /// List those of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// List only those with these labels
    #[arg(short = 'l', long, conflicts_with = "name")]
    selector: Option<LabelSelector>,
    /// List only this kind: kustomization or helmrelease. Without it, JSON has only Kustomizations
    #[arg(long, conflicts_with = "name", value_parser = name::owner_kind)]
    kind: Option<OwnerKind>,
    /// List only those that fail, are blocked, are held or are not ready yet
    #[arg(long, conflicts_with = "name")]
    failing: bool,
    /// Show it again whenever it changes
    #[arg(short, long, global = true)]
    watch: bool,
    /// Print in this format, for scripts
    #[arg(short, long, value_name = "FORMAT", global = true)]
    output: Option<terminal::Format>,
    #[command(subcommand)]
    other: Option<OtherKind>,
}

#[derive(clap::Subcommand)]
enum OtherKind {
    Plans(plans::Args),
}

/// What to print, and all that it was made of except the time.
struct Shown {
    page: Page,
    content: String,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let view = View { client: &client, warn: &terminal::warning_once };
        let namespace = match &args.other {
            Some(OtherKind::Plans(wanted)) => {
                kube.namespace.as_deref().filter(|_| !wanted.all_namespaces).unwrap_or_default()
            }
            None if args.all_namespaces => "",
            None => kube.namespace(&client),
        };
        match args.watch {
            true => watch::run(&args, &view, namespace).await?,
            false => args.show(&view, namespace).await?.page.print()?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    async fn show(&self, view: &View<'_>, namespace: &str) -> anyhow::Result<Shown> {
        match (&self.other, &self.name) {
            (Some(OtherKind::Plans(wanted)), _) => {
                self.plans(view, namespace, wanted.name()?.as_deref()).await
            }
            (None, Some(name)) => self.one(view, namespace, name).await,
            (None, None) => self.all(view, namespace).await,
        }
    }

    async fn all(&self, view: &View<'_>, namespace: &str) -> anyhow::Result<Shown> {
        let mut overview = view.overview(namespace).await?;
        let least = if self.failing { Attention::Progressing } else { Attention::Ready };
        overview.narrow(&self.selector.clone().unwrap_or_default(), least);
        if let Some(kind) = self.kind {
            overview.narrow_to(kind);
        }
        let listed = if self.kind == Some(OwnerKind::HelmRelease) {
            &overview.releases
        } else {
            &overview.kustomizations
        };
        let kind = self.kind.unwrap_or_default().name();
        let mut shown = self.print(listed, |page| {
            if !table::of_all(page, &overview, namespace) {
                page.say(&match namespace {
                    _ if self.failing => "Nothing is failing.".into(),
                    _ if self.selector.is_some() => "Nothing has those labels.".into(),
                    "" => format!("No {kind}s."),
                    _ => format!("No {kind}s in namespace {namespace}; -A lists those of all."),
                });
            }
        })?;
        if self.output.is_none() {
            let others: Vec<_> = overview
                .sets
                .iter()
                .map(|set| &set.readiness)
                .chain(overview.notifications.iter().map(|it| &it.readiness))
                .collect();
            let stages = Vec::from_iter(overview.sets.iter().map(|set| &set.stages));
            shown.content +=
                &terminal::json(&(&overview.sources, &overview.releases, others, stages))?;
        }
        Ok(shown)
    }

    async fn one(&self, view: &View<'_>, namespace: &str, text: &str) -> anyhow::Result<Shown> {
        let found = name::look_up(view.client, namespace, text).await?;
        let owner = match found.as_ref().map(|(address, object)| (address.id(), object)) {
            None => Owner::kustomization(NamespacedName::new(
                namespace,
                &name::of_kustomization(text)
                    .ok()
                    .with_context(|| name::missing(namespace, text))?,
            )),
            Some((id, _)) if let Some(owner) = Owner::of(&id) => owner,
            Some((id, _)) if id.is(Plan::GROUP, Plan::KIND) => {
                return self.plans(view, namespace, Some(&id.name)).await;
            }
            Some((id, _)) if id.is_kustomization_set() => {
                let Overview { kustomizations: mut members, sets, .. } =
                    view.overview(namespace).await?;
                members.retain(|member| member.is_of(&id.namespaced_name()));
                let set = sets.iter().find(|set| set.readiness.name == id.name);
                let mut shown = self.print(&members, |page| table::of_set(page, set, &members))?;
                shown.content +=
                    &terminal::json(&set.filter(|_| self.output.is_none()).map(|it| &it.stages))?;
                return Ok(shown);
            }
            Some((id, object)) if let Some(kind) = SourceKind::of(&id) => {
                let source = Source::of(kind, object);
                return self.print(&source, |page| describe::source(page, &source));
            }
            Some((id, object))
                if let Some(resource) =
                    notifications::kinds().iter().find(|it| id.is(&it.group, &it.kind)) =>
            {
                let readiness = view.notification(resource, object).await.readiness;
                return self.print(&readiness, |page| describe::plain(page, &readiness));
            }
            Some((id, object)) => match Live::parse(object).owners().next() {
                Some(owner) => bail!(
                    "{id} is one of the objects of {owner}: run holdfast get {} -n {}",
                    owner.argument(),
                    owner.key.namespace
                ),
                None => bail!(
                    "{id} is not a Kustomization, HelmRelease, set, source or Plan, and none manages it"
                ),
            },
        };
        let summary = view.owner(owner).await?.with_context(|| name::missing(namespace, text))?;
        self.print(&summary, |page| describe::owner(page, &summary))
    }

    async fn plans(
        &self,
        view: &View<'_>,
        namespace: &str,
        name: Option<&str>,
    ) -> anyhow::Result<Shown> {
        let summaries = view.plans(namespace, name).await?;
        self.print(&summaries, |page| plans::describe(page, &summaries))
    }

    fn print(
        &self,
        value: &impl Serialize,
        for_a_person: impl FnOnce(&mut Page),
    ) -> anyhow::Result<Shown> {
        let mut page = Page::new();
        let content = if self.output.is_some() || self.watch {
            terminal::json(value)?
        } else {
            String::new()
        };
        match self.output {
            Some(terminal::Format::Json) => page.say(&content),
            None => for_a_person(&mut page),
        }
        Ok(Shown { page, content })
    }
}

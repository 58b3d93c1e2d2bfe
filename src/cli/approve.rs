use std::process::ExitCode;

use anyhow::{bail, ensure};

use super::diff::print;
use super::name::{self, Deliverer};
use super::{KubeFlags, block_on, terminal};
use crate::action::{self, approve::Annotations};
use crate::api::{KustomizationSet, Object};
use crate::changeset::Owner;
use crate::cluster::{Address, Catalog, CustomResource};
use crate::manifest::{Meta, NamespacedName, ObjectId, some_of};
use crate::sync::record::Note;
use crate::view::View;
use crate::view::approvals::Pending;

/// Let what waits for approval go ahead: a change, a stage of a rollout, deletions or a migration
///
/// On a terminal it shows what waits and asks. Elsewhere it approves what waits at that moment,
/// unless --digest says what was reviewed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast approve vsphere-releases -n platform --digest 3f9c1e07a2b4d658
  holdfast approve vsphere-releases -n platform pvc/old-data")]
pub struct Args {
    /// The Kustomization, HelmRelease or KustomizationSet, or the name that was given to apply
    #[arg(value_name = "[KIND/]NAME")]
    name: String,
    /// Approve only these held deletions: NAME, KIND/NAME or KIND/NAMESPACE/NAME [default: all that waits]
    #[arg(value_name = "OBJECT")]
    objects: Vec<String>,
    /// The digest that holdfast get showed. Fail if what waits has changed since
    #[arg(long)]
    digest: Option<String>,
    /// Show what waits and its digest, and approve nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let (view, namespace) =
            (View { client: &client, warn: &terminal::warning }, kube.namespace(&client));
        // A name that was given to apply has no object.
        let (kind, name) = name::of_owner(&args.name).unwrap_or_default();
        let owner =
            Owner { kind: kind.unwrap_or_default(), key: NamespacedName::new(namespace, &name) };
        if kind.is_some() || (!name.is_empty() && view.pending(owner.clone()).await.is_ok()) {
            return of_owner(&view, &owner, &args).await;
        }
        match name::deliverer(&client, namespace, &args.name).await {
            Ok(Deliverer::Owner(object)) => of_owner(&view, &object.owner(), &args).await,
            Ok(Deliverer::Set(set)) => of_set(&view, &set, &args).await,
            Err(error) if name.is_empty() => Err(error),
            Err(_) => of_owner(&view, &owner, &args).await,
        }
    })
    .map(|()| ExitCode::SUCCESS)
}

async fn of_owner(view: &View<'_>, owner: &Owner, args: &Args) -> anyhow::Result<()> {
    let pending = choose(view, owner, args).await?;
    let (annotations, listed) =
        (pending.annotations(), list(pending.migrations.iter().chain(&pending.deletions)));
    if annotations.is_empty() {
        if !pending.others.is_empty() {
            bail!(
                "no approval deletes what is kept or paused, or what cannot be reached:\n{}",
                list(&pending.others)
            );
        }
        return Ok(terminal::say(&format!(
            "{owner} holds no deletion, and no change waits for approval."
        ))?);
    }
    if let Some((review, preview)) = &pending.change {
        terminal::say(&format!("{owner} waits to apply {}:", review.revision))?;
        print::all(preview)?;
    }
    if !listed.is_empty() {
        terminal::say(&format!("{owner} holds:\n{listed}"))?;
    }
    let again = async || Ok(choose(view, owner, args).await?.annotations());
    give(view, &pending.address, annotations, args, again).await
}

async fn of_set(
    view: &View<'_>,
    set: &Object<KustomizationSet>,
    args: &Args,
) -> anyhow::Result<()> {
    ensure!(args.objects.is_empty(), "a set holds no deletions: name one of its Kustomizations");
    let (address, digest) = (set.address(), args.digest.as_deref().map(str::trim));
    let waiting = |set: &Object<KustomizationSet>| action::approve::stages(set, digest);
    let ((stages, annotations), Meta { name, namespace, .. }) = (waiting(set), &set.meta);
    match digest.filter(|_| stages.is_empty()) {
        Some(digest) => bail!(
            "what waits in KustomizationSet {namespace}/{name} has changed since the digest {digest}, and nothing was approved: \
             review it again with holdfast get kustomizationset/{name} -n {namespace}"
        ),
        None if stages.is_empty() => {
            return Ok(terminal::say(&format!(
                "No stage of KustomizationSet {namespace}/{name} waits for approval."
            ))?);
        }
        None => {}
    }
    stages.iter().try_for_each(|stage| terminal::say(&action::approve::describe(stage)))?;
    let again = async || Ok(waiting(&Object::decode(&view.client.read(&address).await?)?).1);
    give(view, &address, annotations, args, again).await
}

/// Sets the annotations. `again` tells what they would be once a person has answered.
async fn give(
    view: &View<'_>,
    address: &Address,
    annotations: Annotations,
    args: &Args,
    again: impl AsyncFn() -> anyhow::Result<Annotations>,
) -> anyhow::Result<()> {
    if !args.dry_run {
        if terminal::is_interactive() && !args.yes {
            if !tokio::task::block_in_place(|| terminal::confirm("Let all of that go ahead?"))? {
                bail!("nothing was approved");
            }
            ensure!(
                again().await? == annotations,
                "what waits has changed meanwhile, and nothing was approved: run this again"
            );
        }
        return terminal::report(action::approve::give(view.client, address, &annotations).await?);
    }
    terminal::report(action::approve::report("It would be approved", &annotations))
}

/// What the arguments approve of all that waits now.
async fn choose(view: &View<'_>, owner: &Owner, args: &Args) -> anyhow::Result<Pending> {
    let mut pending = view.pending(owner.clone()).await?;
    if let Some(digest) = &args.digest {
        pending.narrow_to_digest(digest.trim())?;
    }
    if !args.objects.is_empty() {
        let catalog = view.client.catalog().await?;
        let chosen = args.objects.iter().map(|name| find(&pending.deletions, name, &catalog));
        pending.narrow_to_objects(&chosen.collect::<Result<Vec<_>, _>>()?)?;
    }
    Ok(pending)
}

/// The index of the one held object that `name` stands for.
fn find(held: &[Note], name: &str, catalog: &Catalog) -> anyhow::Result<usize> {
    let matching =
        held.iter().enumerate().filter(|(_, note)| is_named(&note.object, name, catalog));
    let (indexes, ids): (Vec<_>, Vec<_>) =
        matching.map(|(index, note)| (index, &note.object)).unzip();
    match indexes[..] {
        [index] => Ok(index),
        [] if held.is_empty() => bail!("{name} is not held, and no deletion waits for approval"),
        [] => bail!(
            "{name} is not among the deletions that wait for approval, which are:\n{}",
            list(held)
        ),
        _ => bail!("{name} could be {}: name it in full", some_of(&ids, 5)),
    }
}

fn is_named(id: &ObjectId, name: &str, catalog: &Catalog) -> bool {
    let is_kind = |kind: &str| {
        id.kind.eq_ignore_ascii_case(kind)
            || catalog.find_by_name(kind).is_some_and(|it| id.is(&it.group, &it.kind))
    };
    match name.split('/').collect::<Vec<_>>()[..] {
        [name] => id.name == name,
        [kind, name] => id.name == name && is_kind(kind),
        [kind, namespace, name] => id.name == name && id.namespace == namespace && is_kind(kind),
        _ => false,
    }
}

fn list<'a>(notes: impl IntoIterator<Item = &'a Note>) -> String {
    let lines: Vec<_> = notes.into_iter().map(|note| format!("  {}", note.with_reason())).collect();
    lines.join("\n")
}

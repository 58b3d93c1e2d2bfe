use std::process::ExitCode;

use anyhow::bail;
use serde_json::json;

use super::{KubeFlags, block_on, terminal};
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::Catalog;
use crate::manifest::{NamespacedName, ObjectId, some_of};
use crate::sync::record::Note;
use crate::view::View;
use crate::view::approvals::Pending;

/// Let the held deletions or migration of a Kustomization or HelmRelease go ahead
///
/// On a terminal it shows the list and asks. Elsewhere it approves what is held at that moment,
/// unless --digest says what was reviewed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast approve vsphere-releases -n platform --digest 3f9c1e07a2b4d658
  holdfast approve vsphere-releases -n platform pvc/old-data")]
pub struct Args {
    /// The Kustomization or HelmRelease, or the name that was given to apply
    #[arg(value_name = "[KIND/]NAME", value_parser = super::name::of_owner)]
    name: (Option<OwnerKind>, String),
    /// Approve only these: NAME, KIND/NAME or KIND/NAMESPACE/NAME [default: all that is held]
    #[arg(value_name = "OBJECT")]
    objects: Vec<String>,
    /// The digest that holdfast get showed. Fail if what is held has changed since
    #[arg(long)]
    digest: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let view = View { client: &client, warn: terminal::warning };
        let key = NamespacedName::new(kube.namespace(&client), &args.name.1);
        let mut owner = Owner { kind: args.name.0.unwrap_or_default(), key };
        let release = Owner::helm_release(owner.key.clone());
        if args.name.0.is_none()
            && view.pending(owner.clone()).await.is_err()
            && view.pending(release.clone()).await.is_ok()
        {
            owner = release;
        }
        let pending = choose(&view, &owner, &args).await?;
        let (annotations, listed) =
            (pending.annotations(), list(pending.migrations.iter().chain(&pending.deletions)));
        if annotations.is_empty() {
            if !pending.others.is_empty() {
                bail!(
                    "no approval deletes what is kept or paused, or what cannot be reached:\n{}",
                    list(&pending.others)
                );
            }
            terminal::say(&format!("{} holds no deletion.", pending.owner))?;
            return Ok(ExitCode::SUCCESS);
        }
        let asks = terminal::is_interactive() && !args.yes;
        if asks {
            terminal::warn(&format!("{} holds:\n{listed}", pending.owner));
            if !tokio::task::block_in_place(|| terminal::confirm("Let all of that go ahead?"))? {
                bail!("nothing was approved");
            }
            if choose(&view, &owner, &args).await?.annotations() != annotations {
                bail!(
                    "what is held has changed meanwhile, and nothing was approved: run this again"
                );
            }
        }
        client.patch(&pending.address, &json!({"metadata": {"annotations": annotations}})).await?;
        for (key, digest) in annotations {
            terminal::say(&format!("Approved with {key}: \"{digest}\""))?;
        }
        if !asks {
            terminal::say(&listed)?;
        }
        Ok(ExitCode::SUCCESS)
    })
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

use std::process::ExitCode;

use anyhow::bail;
use serde_json::json;

use super::{KubeFlags, block_on, get, terminal};
use crate::api::Kustomization;
use crate::changeset::APPROVE_PRUNE;
use crate::cluster::Resource;
use crate::manifest::NamespacedName;
use crate::migrate::APPROVE_MIGRATION;
use crate::sync::record::{self, NoteState, Stored};

/// Let the held deletions or migration of a Kustomization go ahead: what `get` shows now, and no more
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast approve vsphere-releases -n platform")]
pub struct Args {
    /// The Kustomization, or the name that was given to apply
    name: String,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let key = NamespacedName::new(kube.namespace(&client), &args.name);
        let record = Stored::read(&client, &key).await?.record;
        let address = if record.inventory.is_empty() {
            get::kustomization(&client, &key).await?;
            Resource::of::<Kustomization>().named(&key)
        } else {
            record::address(&key)
        };
        if let Some(digest) = &record.migration_approval {
            let patch = json!({"metadata": {"annotations": {APPROVE_MIGRATION: digest}}});
            client.patch(&Resource::of::<Kustomization>().named(&key), &patch).await?;
            terminal::say(&format!("Approved with {APPROVE_MIGRATION}: \"{digest}\""))?;
            for note in record.notes_in(NoteState::Migrating) {
                terminal::say(&format!("{}: {}", note.object, note.reason))?;
            }
            if record.approval.is_none() {
                return Ok(ExitCode::SUCCESS);
            }
        }
        let held: Vec<_> = record
            .notes_in(NoteState::Held)
            .map(|note| format!("  {}: {}", note.object, note.reason))
            .collect();
        let Some(digest) = &record.approval else {
            if !held.is_empty() {
                bail!("no approval deletes what is kept or paused:\n{}", held.join("\n"));
            }
            terminal::say(&format!("Kustomization {key} holds no deletion."))?;
            return Ok(ExitCode::SUCCESS);
        };
        let patch = json!({"metadata": {"annotations": {APPROVE_PRUNE: digest}}});
        client.patch(&address, &patch).await?;
        terminal::say(&format!(
            "Approved with {APPROVE_PRUNE}: \"{digest}\"\n{}",
            held.join("\n")
        ))?;
        Ok(ExitCode::SUCCESS)
    })
}

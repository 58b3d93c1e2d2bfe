//! What waits for a person's approval, and the annotations that give it.

use std::collections::BTreeMap;

use anyhow::bail;

use super::View;
use crate::api::sync_policy::{APPROVAL_NEEDED, WAITING};
use crate::changeset::{APPROVE_PRUNE, Owner};
use crate::cluster::{Address, Resource};
use crate::delivery::findings::Findings;
use crate::delivery::{InventoryStore, StoredHistory, Writer};
use crate::rollout::APPROVE;
use crate::rollout::history::Review;

use crate::migrate::APPROVE_MIGRATION;
use crate::sync::record::{self, Note, NoteState};

pub struct Pending {
    pub owner: Owner,
    /// The object that takes the annotations.
    pub address: Address,
    /// The digest of the held deletions that an approval lifts.
    pub digest: Option<String>,
    pub deletions: Vec<Note>,
    /// The held deletions that no approval is asked for.
    pub others: Vec<Note>,
    /// A digest for each migration, set apart by commas.
    pub migration_digests: Option<String>,
    pub migrations: Vec<Note>,
    /// The change that its SyncPolicy holds back, with its preview.
    pub change: Option<(Review, Findings)>,
    /// The value of [`APPROVE_PRUNE`] so far.
    given: Option<String>,
}

impl View<'_> {
    pub async fn pending(&self, owner: Owner) -> anyhow::Result<Pending> {
        let store = InventoryStore::open(self.client, &owner, Writer::Apply).await?;
        let record = store.record();
        let address = match store.object() {
            Some(_) => Resource::from(owner.kind).named(&owner.key),
            None if record.inventory.is_empty() => bail!("there is no {owner}"),
            None => record::address(&owner),
        };
        let held: Vec<_> = record.notes_in(NoteState::Held).cloned().collect();
        // The notes of release 0.1.0 have no digests of their own.
        let has_no_digests =
            record.approvals.pending.is_some() && held.iter().all(|it| it.approval.is_none());
        let (deletions, others) =
            held.into_iter().partition(|it| has_no_digests || it.approval.is_some());
        let migrations =
            record.notes_in(NoteState::Migrating).filter(|_| record.migration_approval.is_some());
        let mut change = None;
        if let Some(object) = store.object()
            && let Some(waiting) =
                object.status().conditions.get(WAITING).filter(|it| it.reason == APPROVAL_NEEDED)
        {
            let StoredHistory { history, preview, .. } =
                StoredHistory::read(self.client, &object).await?;
            change = history.review.filter(|it| waiting.message.contains(&it.digest)).zip(preview);
        }
        Ok(Pending {
            change,
            digest: record.approvals.pending.clone(),
            migration_digests: record.migration_approval.clone(),
            migrations: migrations.cloned().collect(),
            given: store.approval(),
            owner,
            address,
            deletions,
            others,
        })
    }
}

impl Pending {
    /// Leaves only what `digest` stands for, and fails if that is nothing.
    pub fn narrow_to_digest(&mut self, digest: &str) -> anyhow::Result<()> {
        let migrations = self.migration_digests.take();
        let is_migration =
            migrations.iter().flat_map(|all| all.split(',')).any(|one| one == digest);
        self.migration_digests = is_migration.then(|| digest.into());
        self.migrations.retain(|_| is_migration);
        self.digest.take_if(|pending| pending != digest);
        self.deletions.retain(|_| self.digest.is_some());
        self.change.take_if(|(review, _)| review.digest != digest);
        if self.digest.is_none() && !is_migration && self.change.is_none() {
            let (name, namespace) = (self.owner.argument(), &self.owner.key.namespace);
            bail!(
                "what {} holds has changed since the digest {digest}, and nothing was approved: \
                 review it again with holdfast get {name} -n {namespace}",
                self.owner
            );
        }
        Ok(())
    }

    /// Leaves only the chosen deletions, by their indexes.
    pub fn narrow_to_objects(&mut self, chosen: &[usize]) -> anyhow::Result<()> {
        let is_given =
            |digest: &String| self.given.iter().flat_map(|it| it.split(',')).any(|it| it == digest);
        let mut digests = Vec::new();
        for (index, note) in self.deletions.iter().enumerate() {
            let Some(digest) = &note.approval else {
                bail!(
                    "single objects can be approved once this release of holdfast has reconciled or applied {}",
                    self.owner
                );
            };
            // An earlier approval that has yet to be acted on stays.
            digests
                .extend((chosen.contains(&index) || is_given(digest)).then_some(digest.as_str()));
        }
        self.digest = Some(digests.join(","));
        let all = std::mem::take(&mut self.deletions).into_iter().enumerate();
        self.deletions =
            all.filter(|(index, _)| chosen.contains(index)).map(|(_, note)| note).collect();
        (self.migration_digests, self.migrations, self.change) = (None, Vec::new(), None);
        Ok(())
    }

    pub fn annotations(&self) -> BTreeMap<&'static str, String> {
        let change = self.change.as_ref().map(|(review, _)| review.digest.clone());
        let all = [
            (APPROVE_PRUNE, &self.digest),
            (APPROVE_MIGRATION, &self.migration_digests),
            (APPROVE, &change),
        ];
        all.into_iter().filter_map(|(key, digest)| Some((key, digest.clone()?))).collect()
    }
}

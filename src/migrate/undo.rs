//! The two ends of a migration: going back to Helm, and giving that up.

use serde_json::{Value, json};

use super::operators;
use super::progress::Saved;
use super::{ADOPT_FROM, Error, Migration, Step, Stored, retire, retrying};
use crate::api::Kustomization;
use crate::changeset::handover::returned_to;
use crate::changeset::{Live, body};
use crate::cluster::{self, Address, OWN_MANAGER, Resource};
use crate::delivery::InventoryStore;
use crate::sync::{State, concurrently};

impl Migration<'_> {
    /// Gives the objects back to Helm, and the release back to its operators.
    pub async fn roll_back(&self, mut stored: Stored) -> Result<(), Error> {
        // Once a record is gone, this would restore half a release.
        if stored.progress.step == Step::Purging {
            return Err(stored.progress.refusal());
        }
        let saved = stored.backup.objects.clone();
        let objects = self.locate(&saved).await?;
        // Stored first: from now on the engine takes the release for a live one.
        stored.progress.guard_until = None;
        stored.reach(self.target, Step::RollingBack).await?;
        self.suspend().await?;

        let drop_saved =
            |state: &mut State| state.inventory.remove(saved.iter().map(|one| &one.id));
        InventoryStore::edit(self.home, &self.owner(), drop_saved).await?;
        let returns =
            objects.iter().map(|(address, saved)| retrying(|| self.give_back(address, saved)));
        concurrently(returns.collect::<Vec<_>>()).await.into_iter().collect::<Result<(), _>>()?;
        (self.tell)(&format!("Gave {} objects back to Helm", objects.len()));

        self.guard().lift_and_wait().await?;
        retire::restore(self.target, &self.subject.release).await?;
        (self.tell)("Removed the guard, and restored the release");

        self.restore_operators(&stored).await?;
        Ok(stored.delete(self.target).await?)
    }

    /// Drops the backups and the guard. A tombstone stays, so that Helm cannot install anew.
    pub async fn purge(&self, mut stored: Stored) -> Result<(), Error> {
        if !matches!(stored.progress.step, Step::Finished | Step::Purging) {
            return Err(stored.progress.refusal());
        }
        stored.progress.guard_until = None;
        stored.reach(self.target, Step::Purging).await?;
        retire::purge(self.target, &self.subject.release).await?;
        self.guard().lift_and_wait().await?;
        stored.delete(self.target).await?;
        (self.tell)("Dropped the backups and the guard");
        Ok(())
    }

    /// Undoes a migration that has touched neither the release nor its objects.
    pub(super) async fn abandon(&self, stored: &Stored) -> Result<(), Error> {
        self.guard().lift().await?;
        for operated in self.operated().rev() {
            if stored.backup.of(&operated).is_some_and(|was| !operated.operator.state(was).paused) {
                operated.unpause().await?;
            }
        }
        Ok(stored.delete(self.target).await?)
    }

    /// Those that still exist. Helm could delete one that has since moved on, so that is refused.
    async fn locate<'a>(&self, all: &'a [Saved]) -> Result<Vec<(Address, &'a Saved)>, Error> {
        let (catalog, mut located) = (self.target.fresh_catalog().await?, Vec::new());
        for saved in all {
            let find = |version| catalog.find(&saved.id.group, &saved.id.kind, version);
            let address = match find(Some(&saved.version)).or_else(|_| find(None)) {
                Ok(resource) => resource.named(&saved.id.namespaced_name()),
                Err(cluster::Error::UnknownKind(_)) => continue,
                Err(error) => return Err(error.into()),
            };
            let Some(object) = self.target.get_metadata(&address).await? else { continue };
            if let Some(owner) = Live::parse(&object).owner.filter(|owner| *owner != self.owner()) {
                return Err(Error::Refused(format!(
                    "{} now belongs to {owner}: move it back first",
                    saved.id
                )));
            }
            located.push((address, saved));
        }
        Ok(located)
    }

    async fn suspend(&self) -> Result<(), cluster::Error> {
        let patch =
            json!({"metadata": {"annotations": {ADOPT_FROM: null}}, "spec": {"suspend": true}});
        match self.home.patch(&Resource::of::<Kustomization>().named(&self.to), &patch).await {
            Ok(_) => (self.tell)(&format!("Suspended Kustomization {}", self.to)),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn give_back(&self, address: &Address, saved: &Saved) -> Result<(), cluster::Error> {
        let Some(object) = self.target.get_metadata(address).await? else { return Ok(()) };
        let restore = |mut patch: Value| {
            for label in self.owner().kind.label_keys() {
                body::set(&mut patch, &["metadata", "labels", label], Value::Null);
            }
            self.patch_seen(address, &object, patch)
        };
        let restored = match restore(saved.undo.clone()).await {
            // Later commits can make the old values invalid. Helm's next upgrade sets its own.
            Err(error) if error.is_about_fields() => {
                restore(json!({"metadata": saved.undo["metadata"].as_object().cloned().unwrap_or_default()})).await?
            }
            answer => answer?,
        };
        if let Some(helm) = &saved.manager {
            let entries = returned_to(helm, &restored, OWN_MANAGER);
            self.patch_seen(address, &restored, json!({"metadata": {"managedFields": entries}}))
                .await?;
        }
        Ok(())
    }

    /// Both come back paused, and the Chart is there before its App wakes.
    async fn restore_operators(&self, stored: &Stored) -> Result<(), Error> {
        operators::restore_leftovers(self.target, &self.subject, &stored.backup.leftovers).await?;
        for operated in self.operated() {
            if let Some(saved) = stored.backup.of(&operated) {
                operated.restore(saved).await?;
            }
        }
        for operated in self.operated().rev() {
            operated.unpause().await?;
            (self.tell)(&format!("Restored {}", operated.id()));
        }
        Ok(())
    }
}

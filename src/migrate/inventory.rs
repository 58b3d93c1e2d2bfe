//! A Kustomization's inventory, as a command edits it beside a controller that may be running.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;

use super::retrying;
use crate::api::{Kustomization, Object};
use crate::changeset::Inventory;
use crate::cluster::{Client, Error, Resource};
use crate::manifest::NamespacedName;
use crate::sync::{ClusterId, Ledger, Record, State, record};

pub struct StatusLedger<'a> {
    pub client: &'a Client,
    pub owner: &'a NamespacedName,
    /// The cluster that the Kustomization applies to, if that is another one.
    pub remote: Option<&'a Client>,
}

impl StatusLedger<'_> {
    /// Does nothing if the Kustomization is gone.
    pub(super) async fn edit(&self, change: impl Fn(&mut Inventory)) -> Result<(), Error> {
        let address = Resource::of::<Kustomization>().named(self.owner);
        retrying(|| async {
            let Some(found) = self.client.get(&address).await? else { return Ok(()) };
            let Object { meta, mut status, .. } = Object::<Kustomization>::decode(&found)?;
            let mut inventory = status.parse_inventory().map_err(Error::invalid)?;
            change(&mut inventory);
            if !status.set_inventory(&inventory) {
                return Ok(());
            }
            let patch = json!({
                "metadata": {"resourceVersion": meta.resource_version},
                "status": {"inventory": status.inventory},
            });
            self.client.patch_status(&address, &patch).await.map(drop)
        })
        .await
    }

    /// Without it, the controller would take the inventory for one of its own cluster.
    async fn record_target(&self, remote: &Client) -> Result<(), Error> {
        let stored = record::Stored::read(self.client, self.owner).await?;
        if stored.record.target.is_none() {
            let record =
                Record { target: Some(ClusterId::read(remote).await?), ..stored.record.clone() };
            stored.replace(self.client, self.owner, &record).await?;
        }
        Ok(())
    }
}

impl Ledger for StatusLedger<'_> {
    /// Only ever adds to the inventory.
    fn save<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            if let Some(remote) = self.remote {
                retrying(|| self.record_target(remote)).await?;
            }
            self.edit(|inventory| inventory.0.extend(state.inventory.0.clone())).await
        }
        .boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        super::adopt::Handover.confirm()
    }
}

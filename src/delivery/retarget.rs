//! An inventory is about one cluster, and an owner's `kubeConfig` can come to name another.

use super::run::Run;
use crate::cluster::Error;
use crate::sync::{Connection, State};

impl Run<'_> {
    /// Makes `state` describe the cluster of `connection`. What the controller has applied to
    /// another one is no longer managed: it returns a warning of what that leaves behind.
    pub(super) async fn retarget(
        self,
        state: &mut State,
        connection: &Connection,
    ) -> Result<Option<String>, Error> {
        if !connection.is_remote && state.record.target.is_none() {
            return Ok(None);
        }
        let mut left_behind = 0;
        match (self.describes(state, connection).await?, &state.record.target) {
            (true, _) => {}
            (false, _) if self.is_controller() => {
                left_behind = std::mem::take(state).inventory.len();
                // No instant has the old inventory under the new cluster's name.
                if left_behind > 0 {
                    self.store.clear(|status| status.forget_history()).await?;
                }
            }
            (false, Some(other)) => {
                let (name, server) = (&self.delivery.owner.key, &other.server);
                return Err(Error::Invalid(format!(
                    "the inventory of {name} is about another cluster, {server}"
                )));
            }
            (false, None) => {}
        }
        let (now, recorded) = (connection.cluster_id().await?, state.record.target.take());
        // A command may reach the cluster by another address than the controller does.
        let target = recorded.filter(|_| !self.is_controller()).unwrap_or_else(|| now.clone());
        state.record.target = connection.is_remote.then_some(target);
        if self.is_controller() {
            self.store.write_ahead(state).await?;
        }
        Ok((left_behind > 0).then(|| {
            format!("the target cluster changed: {left_behind} objects stay behind in the old one")
        }))
    }

    /// Whether the inventory of `state` is about the cluster of `connection`.
    pub(super) async fn describes(
        self,
        state: &State,
        connection: &Connection,
    ) -> Result<bool, Error> {
        let cluster = connection.cluster_id().await?;
        if let Some(recorded) = &state.record.target {
            return Ok(recorded.is_same(cluster));
        }
        // Flux keeps no record, but an inventory that it finished under this very spec is about it.
        let is_ready = self.delivery.object.as_ref().is_some_and(|object| object.is_ready());
        Ok(is_ready || self.env.home().id().await?.is_same(cluster))
    }
}

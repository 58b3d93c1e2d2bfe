//! Whether a peer applies to our cluster, and what it may apply there.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::Peers;
use crate::changeset::peers::{Evidence, Peer};
use crate::cluster::{Address, Error};
use crate::delivery::{OwnerObject, connect};
use crate::sync::{ClusterId, Connection};

/// How long a peer's cluster may take to say which one it is.
const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(3);

impl Peers<'_> {
    /// The evidence as it counts against deleting `objects`, if it does at all.
    pub(super) async fn weigh(
        &self,
        evidence: Evidence,
        peer: &OwnerObject,
        objects: &[Address],
    ) -> Result<Option<Peer>, Error> {
        let concerned: Vec<_> = objects.iter().filter(|it| evidence.concerns(&it.id())).collect();
        if concerned.is_empty() || !self.shares_cluster(peer).await? {
            return Ok(None);
        }
        let (theirs, mut denied, mut answers) =
            (self.connect_as(peer).await?, BTreeSet::new(), HashMap::new());
        for object in &concerned {
            // A doubt is about all objects, so it costs one question for each kind and namespace.
            let name = if let Evidence::Unknown(_) = evidence { "" } else { &object.name };
            let question = (&object.resource, &object.namespace, name);
            if let Entry::Vacant(entry) = answers.entry(question) {
                let address = object.resource.at(&object.namespace, name);
                entry.insert(self.may_apply(theirs.as_ref(), &address).await?);
            }
            denied.extend((answers.get(&question) == Some(&false)).then(|| object.id()));
        }
        Ok((denied.len() < concerned.len()).then_some(Peer { evidence, denied }))
    }

    pub(super) async fn shares_cluster(&self, peer: &OwnerObject) -> Result<bool, Error> {
        if !peer.is_remote() {
            return self.is_our_cluster(None).await;
        }
        let record = match peer.is_live() {
            true => self.env().record(&peer.owner()).await.unwrap_or_default(),
            false => Default::default(),
        };
        if record.target.is_some() {
            return self.is_our_cluster(record.target.as_ref()).await;
        }
        let Some(theirs) = self.connect_as(peer).await? else { return Ok(false) };
        let ours = self.prepared.connection.cluster_id().await?;
        Ok(match tokio::time::timeout(IDENTIFY_TIMEOUT, theirs.cluster_id()).await {
            Ok(Ok(id)) => id.is_same(ours),
            _ => theirs.client.server() == ours.server,
        })
    }

    /// `None` stands for the cluster that holds the custom resources.
    pub(super) async fn is_our_cluster(&self, other: Option<&ClusterId>) -> Result<bool, Error> {
        let ours = &self.prepared.connection;
        let other = match other {
            Some(other) => other,
            None if ours.is_remote => self.env().home().id().await?,
            None => return Ok(true),
        };
        Ok(other.is_same(ours.cluster_id().await?))
    }

    pub(super) async fn may_apply(
        &self,
        peer: Option<&Connection>,
        object: &Address,
    ) -> Result<bool, Error> {
        let Some(theirs) = peer.filter(|it| it.account.is_some() || it.is_remote) else {
            return Ok(true);
        };
        match theirs.client.may("patch", object).await {
            // A user who may not act as the peer learns nothing of its rights.
            Err(error) if !error.is_transient() => Ok(!self.run.is_controller()),
            answer => answer,
        }
    }

    pub(super) async fn connect_as(&self, peer: &OwnerObject) -> Result<Option<Connection>, Error> {
        let Some(Ok(cluster)) = peer.cluster(self.env().options()) else { return Ok(None) };
        match connect(self.env(), &peer.owner(), &cluster).await {
            Err(problem) if problem.is_transient() => Err(Error::NotReady(problem.message)),
            connection => Ok(connection.ok()),
        }
    }
}

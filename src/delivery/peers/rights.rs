//! The commit that moves an object to a tenant often brings that tenant's rights or kubeconfig too.
//! Until they are applied, a refusal says nothing about what the tenant may do.

use std::sync::Arc;

use super::{Found, Peers};
use crate::changeset::Rendered;
use crate::changeset::peers::{Evidence, Peer};
use crate::cluster::{Address, Error};
use crate::manifest::ObjectId;

const RBAC: &str = "rbac.authorization.k8s.io";

impl Peers<'_> {
    /// A doubt about the objects that `peer` renders, and for which none of its evidence `counted`.
    pub(super) async fn pending_rights(
        &self,
        peer: &Found,
        counted: &[Peer],
        objects: &[Address],
        found: &[Arc<Found>],
    ) -> Result<Option<Peer>, Error> {
        let Some(build) = peer.output.build() else { return Ok(None) };
        let is_refused =
            |id: &ObjectId| build.find(id).is_some() && !counted.iter().any(|it| it.concerns(id));
        let refused: Vec<_> = objects.iter().filter(|it| is_refused(&it.id())).cloned().collect();
        if refused.is_empty() {
            return Ok(None);
        }
        // A new kubeconfig may be for our cluster. One that was used before has named its own.
        let kubeconfig = peer.delivery.as_ref().and_then(|it| it.cluster.kubeconfig.as_ref());
        let secret = kubeconfig
            .filter(|_| peer.record.target.is_none())
            .map(|it| ObjectId::new("", "Secret", &peer.object.meta().namespace, &it.name));
        let is_local = !peer.object.is_remote() && !self.prepared.connection.is_remote;
        if secret.is_none() && !is_local {
            return Ok(None);
        }
        let grants = |id: &ObjectId| secret.as_ref().map_or(id.group == RBAC, |it| it == id);
        let mut may_have_changed = false;
        for applier in found.iter().filter(|it| it.is_behind) {
            let Some(theirs) = applier.output.build() else { continue };
            for Rendered { id, .. } in theirs.objects().iter().map(Arc::as_ref) {
                may_have_changed |= grants(id);
                if !grants(id) || !self.changes(applier, id).await? {
                    continue;
                }
                let evidence = Evidence::Unknown(self.pending_change(applier, id, found));
                // Nobody grants more than they may do themselves.
                let doubt = match secret {
                    Some(_) => Some(evidence.into()),
                    None => self.weigh(evidence, &applier.object, &refused).await?,
                };
                let Some(mut doubt) = doubt else { break };
                doubt.denied.extend(objects.iter().map(Address::id).filter(|id| !is_refused(id)));
                return Ok(Some(doubt));
            }
        }
        if !may_have_changed {
            return Ok(None);
        }
        // They may have been applied since the refusal.
        let evidence = Evidence::Renders(peer.object.owner(), build.clone());
        self.weigh(evidence, &peer.object, objects).await
    }
}

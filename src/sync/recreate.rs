//! Force: the original is deleted only once the server has accepted its replacement.

use serde_json::Value;

use super::Engine;
use super::item::Item;
use crate::changeset::deletion::{self, Candidate};
use crate::changeset::{Permit, body, force};
use crate::cluster::{Error, Filter, Mode};

impl Engine<'_> {
    /// `refused` is the server's answer to the update, which stands if the proof fails.
    pub(super) async fn prove_replacement(
        &self,
        item: &Item,
        refused: Error,
    ) -> Result<Permit, Error> {
        let not_recreated = |why: &dyn std::fmt::Display| {
            Error::Invalid(format!("{refused}; not recreated: {why}"))
        };
        let (address, original) = (item.address()?, self.read_whole(item).await?);
        let (client, mut candidate) = (
            &self.connection.client,
            Candidate::of(self.policy.owner.kind, item.desired.id.clone(), Some(&original)),
        );
        candidate.contents = super::contents(client, &candidate, &*client.catalog().await?).await?;
        let permit = deletion::recreation(&item.desired, &candidate, &self.policy);
        let permit = permit.map_err(|why| not_recreated(&why))?;
        let mut replacement = body::labelled(&item.desired, &self.policy.owner);
        let is_service = item.desired.id.is("", "Service");
        if is_service {
            replacement = force::without_own_node_ports(replacement, &original);
        }
        // The name is checked last, so this answer means that all else about a create is fine.
        match self
            .connection
            .client
            .create(&address.resource, &address.namespace, &replacement, Mode::DryRun)
            .await
        {
            Err(error)
                if error.refusal().is_some_and(|refusal| refusal.reason == "AlreadyExists") => {}
            Ok(_) => return Err(Error::Stale("the object was deleted meanwhile".into())),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) if error.to_string() == refused.to_string() => return Err(refused),
            Err(error) => {
                return Err(not_recreated(&format!("its replacement is refused too: {error}")));
            }
        }
        if is_service
            && let Some(problem) = self.taken_cluster_ip(item, &replacement, &original).await?
        {
            return Err(not_recreated(&problem));
        }
        Ok(permit)
    }

    async fn taken_cluster_ip(
        &self,
        item: &Item,
        replacement: &Value,
        original: &Value,
    ) -> Result<Option<String>, Error> {
        let has = |service: &Value, ip: &str| force::cluster_ips(service).any(|held| held == ip);
        let new: Vec<_> = force::cluster_ips(replacement).filter(|ip| !has(original, ip)).collect();
        let Some(first) = new.first() else { return Ok(None) };
        match self.connection.client.list(&item.address()?.resource, &Filter::default()).await {
            Ok(services) => {
                let taken = new.iter().find(|ip| services.iter().any(|service| has(service, ip)));
                Ok(taken.map(|ip| format!("another Service has the cluster IP {ip}")))
            }
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(Some(format!(
                "without the right to list all Services, the cluster IP {first} may be taken"
            ))),
        }
    }

    /// Returns when the name is free.
    pub(super) async fn delete_original(
        &self,
        item: &mut Item,
        permit: &Permit,
    ) -> Result<(), Error> {
        let (address, client) = (item.address()?, &self.connection.client);

        self.store.confirm().await?;
        client.delete(&address, permit).await?;
        item.live = None;
        client
            .poll(&address, |object| {
                object.is_none_or(|object| object["metadata"]["uid"] != permit.uid())
            })
            .await
            .map(drop)
    }
}

//! What the owner that an object's labels name has to say about our applying it.

use chrono::Utc;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use super::{Output, Peers, without_leaving};
use crate::changeset::apply::Claim;

use crate::changeset::peers::{Doubt, PeerSet};
use crate::changeset::{Desired, Inventory, Owner, body};
use crate::cluster::{Address, Client, Error, Mode};
use crate::delivery::Delivery;
use crate::manifest::ObjectId;
use crate::source::Unavailable;
use crate::sync::{self, content};

pub struct Claimant {
    /// `None` while its source has yet to be fetched.
    output: Option<Output>,
    /// `None` for one that may not be read.
    listed: Option<Inventory>,
}

impl Peers<'_> {
    pub(super) async fn find_claim(&self, owner: &Owner, id: &ObjectId) -> Result<Claim, Error> {
        let claim = |digest| Claim::Owner(owner.clone(), digest);
        let mut claimants = self.claimants.lock().await;
        if !claimants.contains_key(owner) {
            let claimant = match self.claimant(owner).await {
                Err(error) if !error.is_transient() => {
                    Some(Claimant { output: Some(Output::Unbuilt), listed: None })
                }
                claimant => claimant?,
            };
            claimants.insert(owner.clone(), claimant);
        }
        let Some(Some(Claimant { output, listed })) = claimants.get(owner) else {
            return Ok(Claim::None);
        };
        // The release of a HelmRelease would else go on claiming it.
        let none = if owner.is_helm_release() { Claim::Dropped } else { Claim::None };
        match output {
            Some(Output::Renders(build)) => {
                return Ok(build.find(id).map_or(none, |theirs| claim(Some(theirs.digest))));
            }
            _ if listed.as_ref().is_some_and(|listed| !listed.contains(id)) => return Ok(none),
            None => {
                return Err(Error::NotReady(format!(
                    "its owner {} has yet to fetch its source",
                    owner.key
                )));
            }
            Some(output) if self.run.is_controller() => {
                return Ok(if output.lacks_its_path() { Claim::None } else { claim(None) });
            }
            Some(_) => drop(claimants),
        }
        // A command cannot build every owner, so it compares with what the owner has applied.
        let (build, unplaced) =
            (&self.prepared.build, ObjectId { namespace: "".into(), ..id.clone() });
        let Some(rendered) = build.find(id).or_else(|| build.find(&unplaced)) else {
            return Ok(claim(None));
        };
        let ours = Desired { id: id.clone(), rendered: rendered.clone() };
        let is_alike = is_live_as(&self.prepared.connection.client, &ours, owner).await?;
        Ok(claim(is_alike.then_some(rendered.digest)))
    }

    pub(super) async fn lists_unprotected(
        &self,
        owner: &Owner,
        id: &ObjectId,
    ) -> Result<bool, Error> {
        let is_rendered = matches!(self.find_claim(owner, id).await?, Claim::Owner(_, Some(_)));
        let Some(object) = self.env().owner(owner).await?.filter(|_| !is_rendered) else {
            return Ok(false);
        };
        let record = self.env().record(owner).await?;
        Ok(object.inventory().is_ok_and(|it| it.contains(id))
            && !record.remembered.contains_key(id))
    }

    async fn claimant(&self, owner: &Owner) -> Result<Option<Claimant>, Error> {
        let env = self.env();
        env.wake_on_change(owner, self.us());
        let Some(object) = env.owner(owner).await? else {
            // The controller takes over from a name of `holdfast apply`, which proves no identity.
            if self.run.is_controller() || owner.is_helm_release() {
                return Ok(None);
            }
            let record = env.record(owner).await?;
            let listed = without_leaving(record.own_inventory()?, &record);
            return Ok(Some(Claimant { output: Some(Output::Unbuilt), listed: Some(listed) }));
        };
        if !self.shares_cluster(&object).await? {
            return Ok(None);
        }
        // Flux may be the one that runs it, or another shard. Only its inventory can then speak for it.
        let is_foreign = owner.is_helm_release() && !env.renders(&object).await;
        if object.meta().is_terminating() {
            let uninstalls =
                owner.is_helm_release() && !is_foreign && object.pause(Utc::now()).is_none();
            return Ok(uninstalls.then(|| Claimant {
                output: Some(Output::Unbuilt),
                listed: Some(Inventory::default()),
            }));
        }
        // Its latest revision counts: at an older one we might take back what has since moved to it.
        let output = match object.delivery(env.options()) {
            _ if is_foreign => Some(Output::Unbuilt),
            Err(_) => Some(Output::Unbuilt),
            // It does not get to that revision by itself.
            Ok(Delivery { pin: Some(_), release: Some(_), .. }) => Some(Output::Unbuilt),
            Ok(ref delivery @ Delivery { pin: Some(ref pin), .. }) => {
                match env.earlier(&delivery.source, &pin.revision).await {
                    Ok(artifact) => Some(self.output(delivery, &artifact, None).await?),
                    Err(_) => Some(Output::Unbuilt),
                }
            }
            Ok(delivery) => match env.artifact(&delivery.source).await {
                Ok(artifact) => Some(self.output(&delivery, &artifact, None).await?),
                Err(Unavailable::Failed(_)) => Some(Output::Unbuilt),
                Err(Unavailable::Pending) => None,
            },
        };
        let record = env.record(owner).await.unwrap_or_default();
        let listed = without_leaving(object.inventory().unwrap_or_default(), &record);
        // A release may be installed and not taken over yet.
        let listed = Some(listed).filter(|_| !owner.is_helm_release() || object.listed().is_some());
        Ok(Some(Claimant { output, listed }))
    }
}

/// Whether `owner`, were it to apply the manifest, would change nothing.
pub(super) async fn is_live_as(
    client: &Client,
    desired: &Desired,
    owner: &Owner,
) -> Result<bool, Error> {
    let id = &desired.id;
    let compared = async {
        let resource =
            client.resource(&id.group, &id.kind, Some(&desired.rendered.version)).await?;
        let address = resource.at(&id.namespace, &id.name);
        let after = client
            .apply(&address, &body::labelled(desired, owner), owner.kind.manager(), Mode::DryRun)
            .await?;
        Ok::<_, Error>(client.get(&address).await?.map(content) == Some(content(after)))
    };
    compared.await.or_else(|error| if error.is_transient() { Err(error) } else { Ok(false) })
}

/// The peers of a migration, whose plan has settled which objects are handed over.
pub struct Handover;

impl sync::Peers for Handover {
    fn claim<'a>(
        &'a self,
        owner: &'a Owner,
        _: &'a ObjectId,
    ) -> BoxFuture<'a, Result<Claim, Error>> {
        ready(Ok(Claim::Owner(owner.clone(), None))).boxed()
    }

    fn gather<'a>(&'a self, _: &'a [Address]) -> BoxFuture<'a, Result<PeerSet, Error>> {
        ready(Ok(Doubt::Unlisted("a migration deletes nothing".into()).into())).boxed()
    }

    fn helm_hands_over(&self) -> bool {
        true
    }
}

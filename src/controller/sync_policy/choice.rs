//! Which policy governs a Kustomization.

use std::sync::Arc;

use super::Rules;
use crate::api::{Kind, Object, SyncPolicy};
use crate::cluster::{Client, Error, Filter, Resource};
use crate::controller::store::Store;
use crate::manifest::Meta;

pub type Policy = Arc<Object<SyncPolicy>>;

/// A selector that cannot be read selects all: what it was meant to guard is among them.
pub fn selects(policy: &Policy, kustomization: &Meta) -> bool {
    let selector = policy.spec.as_ref().ok().and_then(|spec| spec.selector.compile("").ok());
    selector.is_none_or(|selector| selector.matches(|key| kustomization.label(key)))
}

/// The oldest match among the policies of its namespace. Ages are in whole seconds, and among equals the first name wins.
pub fn winner<'a>(policies: &'a [Policy], kustomization: &Meta) -> Option<&'a Policy> {
    let matching = policies.iter().filter(|policy| selects(policy, kustomization));
    matching.min_by_key(|policy| (policy.meta.creation_timestamp, &policy.meta.name))
}

/// Waits for the first listing, and fails rather than miss a policy.
pub async fn governing(
    store: &Store<SyncPolicy>,
    client: &Client,
    kustomization: &Meta,
) -> Result<Option<Policy>, Error> {
    let policies = match store.health().await {
        Err(error) if !error.is_not_found() => list(client, &kustomization.namespace).await?,
        _ => store.within(&kustomization.namespace),
    };
    Ok(winner(&policies, kustomization).cloned())
}

/// The rules of a Kustomization, for a command that watches nothing.
pub async fn look_up_rules(client: &Client, kustomization: &Meta) -> Result<Rules, Error> {
    let policies = list(client, &kustomization.namespace).await?;
    let Some(policy) = winner(&policies, kustomization) else { return Ok(Rules::default()) };
    Rules::read(policy).map_err(|why| Error::invalid(format!("{}: {why}", policy.id())))
}

async fn list(client: &Client, namespace: &str) -> Result<Vec<Policy>, Error> {
    let filter = Filter::default().within(namespace);
    match client.list(&Resource::of::<SyncPolicy>(), &filter).await {
        Ok(found) => found.iter().map(|one| Ok(Arc::new(Object::decode(one)?))).collect(),
        Err(error) if error.is_transient() => Err(error),
        // The server refuses before it looks whether the kind exists.
        Err(error) => match client.resource(SyncPolicy::GROUP, SyncPolicy::KIND, None).await {
            Err(Error::UnknownKind(_)) => Ok(Vec::new()),
            _ => Err(error),
        },
    }
}

//! The second step: reaching an owner's cluster, as its identity.

use super::spec::ClusterRef;
use super::{Environment, Problem};
use crate::api::kustomization::VariableSourceKind;
use crate::changeset::Owner;
use crate::manifest::NamespacedName;
use crate::sync::Connection;

pub async fn connect(
    env: &dyn Environment,
    owner: &Owner,
    cluster: &ClusterRef,
) -> Result<Connection, Problem> {
    let account = cluster.account.clone();
    let Some(secret) = &cluster.kubeconfig else {
        return Ok(Connection::new(env.home().clone(), None, account));
    };
    let key = NamespacedName::new(&owner.key.namespace, &secret.name);
    let unusable = |why: &str| Problem::failed(format!("spec.kubeConfig: Secret {key}: {why}"));
    let data = env.reader(owner, None).find(VariableSourceKind::Secret, &key).await?;
    let data = data.ok_or_else(|| unusable("it does not exist"))?;
    let named = secret.key.as_deref().filter(|key| !key.is_empty());
    let keys = named.map_or(vec!["value", "value.yaml"], |key| vec![key]);
    let text = keys.iter().find_map(|key| data.get(*key));
    let text = text.ok_or_else(|| unusable(&format!("it has no key {}", keys.join(" or "))))?;
    let remote = env.remote(text).await.map_err(|why| unusable(&why))?;
    Ok(Connection::new(remote, Some(&key), account))
}

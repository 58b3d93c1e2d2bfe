//! The second step: reaching an owner's cluster, as its identity.

use super::spec::ClusterRef;
use super::{Environment, Problem};
use crate::api::kustomization::VariableSourceKind;
use crate::changeset::Owner;
use crate::manifest::NamespacedName;
use crate::render::Reader;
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
    let text = kubeconfig(&*env.reader(owner, None), &key, secret.key.as_deref()).await?;
    let remote = env.remote(&text).await.map_err(|why| unusable(&key, &why))?;
    Ok(Connection::new(remote, Some(&key), account))
}

/// The value of `entry` in a Secret, or else of Flux's default keys.
pub async fn kubeconfig(
    reader: &dyn Reader,
    secret: &NamespacedName,
    entry: Option<&str>,
) -> Result<Vec<u8>, Problem> {
    let data = reader.find(VariableSourceKind::Secret, secret).await?;
    let data = data.ok_or_else(|| unusable(secret, "it does not exist"))?;
    let keys =
        entry.filter(|key| !key.is_empty()).map_or(vec!["value", "value.yaml"], |key| vec![key]);
    let text = keys.iter().find_map(|key| data.get(*key)).cloned();
    text.ok_or_else(|| unusable(secret, &format!("it has no key {}", keys.join(" or "))))
}

fn unusable(secret: &NamespacedName, why: &str) -> Problem {
    Problem::failed(format!("spec.kubeConfig: Secret {secret}: {why}"))
}

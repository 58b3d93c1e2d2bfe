//! The rows of a KustomizationSet: one per cluster, whether or not it has a Kustomization yet.

use super::kustomizations::Summary;
use crate::api::kustomization_set::UnreadyTarget;
use crate::api::{ConditionStatus, Conditions, KustomizationSet, Object};

use crate::cluster::{Client, Filter, Resource};
use crate::manifest::NamespacedName;

/// None where the kind is not installed, or may not be read.
pub async fn list(client: &Client, filter: &Filter) -> Vec<Object<KustomizationSet>> {
    let found = client.list(&Resource::of::<KustomizationSet>(), filter).await;
    found.iter().flatten().filter_map(|set| Object::decode(set).ok()).collect()
}

/// Adds what the set knows and its Kustomizations do not: the faults of its own spec.
pub fn complete(summaries: &mut Vec<Summary>, set: &Object<KustomizationSet>) {
    let key = set.meta.key();
    let fault = |target: Option<&String>, reason: &str, message: &str| Summary {
        name: key.name.to_string(),
        namespace: key.namespace.to_string(),
        set: Some(key.name.to_string()),
        target: target.cloned(),
        reason: reason.into(),
        message: message.into(),
        ..Summary::default()
    };
    for UnreadyTarget { name, reason, message } in &set.status.not_ready {
        let is_member = |one: &&mut Summary| is_of(one, &key) && one.target.as_ref() == Some(name);
        match summaries.iter_mut().find(is_member) {
            None => summaries.push(fault(Some(name), reason, message)),
            Some(member) if member.ready && reason != Conditions::PROGRESSING => {
                (member.ready, member.reason, member.message) =
                    (false, reason.clone(), message.clone());
            }
            Some(_) => {}
        }
    }
    if let Some(ready) = set.status.conditions.get(Conditions::READY)
        && ready.status == ConditionStatus::False
        && set.status.not_ready.is_empty()
    {
        summaries.push(fault(None, &ready.reason, &ready.message));
    }
}

pub fn is_of(summary: &Summary, set: &NamespacedName) -> bool {
    summary.namespace == set.namespace && summary.set.as_deref() == Some(&set.name)
}

//! The rows of a KustomizationSet: one per cluster, whether or not it has a Kustomization yet.

use super::View;
use super::owners::Summary;
use super::readiness::{Attention, Readiness};
use crate::api::kustomization_set::UnreadyTarget;
use crate::api::{Conditions, KustomizationSet, Object};
use crate::cluster::{Filter, Resource};
use crate::manifest::NamespacedName;

pub struct Set {
    pub readiness: Readiness,
    not_ready: Vec<UnreadyTarget>,
}

impl View<'_> {
    pub(super) async fn sets(&self, namespace: &str) -> Vec<Set> {
        let filter = Filter::default().within(namespace);
        let found = self.client.list(&Resource::of::<KustomizationSet>(), &filter).await;
        let decode = |set| {
            let not_ready = Object::<KustomizationSet>::decode(set).ok()?.status.not_ready;
            Some(Set { readiness: Readiness::of(set), not_ready })
        };
        self.or_warn("KustomizationSets", namespace, found).iter().filter_map(decode).collect()
    }
}

impl Set {
    /// Adds what the set knows and its Kustomizations do not: the faults of its own spec.
    pub(super) fn complete(&self, summaries: &mut Vec<Summary>) {
        let key = self.readiness.key();
        let fault = |target: Option<&String>, reason: &str, message: &str| Summary {
            readiness: Readiness::stated(&key, false, reason, message),
            set: Some(key.name.to_string()),
            target: target.cloned(),
            ..Summary::default()
        };
        for UnreadyTarget { name, reason, message } in &self.not_ready {
            let is_member =
                |one: &&mut Summary| one.is_of(&key) && one.target.as_ref() == Some(name);
            match summaries.iter_mut().find(is_member).map(|member| &mut member.readiness) {
                None => summaries.push(fault(Some(name), reason, message)),
                Some(member) if member.ready && reason != Conditions::PROGRESSING => {
                    (member.ready, member.reason, member.message) =
                        (false, reason.clone(), message.clone());
                }
                Some(_) => {}
            }
        }
        if self.readiness.attention() == Attention::Failing && self.not_ready.is_empty() {
            summaries.push(fault(None, &self.readiness.reason, &self.readiness.message));
        }
    }
}

impl Summary {
    pub fn is_of(&self, set: &NamespacedName) -> bool {
        self.readiness.namespace == set.namespace && self.set.as_deref() == Some(&set.name)
    }

    /// It stands for a fault of a set, and for no Kustomization.
    pub fn is_only_a_fault(&self) -> bool {
        self.readiness.since.is_none() && self.set.is_some()
    }
}

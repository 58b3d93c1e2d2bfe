//! The rows of a KustomizationSet: one per cluster, whether or not it has a Kustomization yet.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;

use super::View;
use super::owners::Summary;
use super::readiness::{Attention, Readiness};
use crate::api::kustomization_set::UnreadyTarget;
use crate::api::kustomization_set::stages::HALTED;
use crate::api::{Conditions, KustomizationSet, Object};
use crate::cluster::{Filter, Resource};
use crate::manifest::NamespacedName;
use crate::rollout::stages::{Phase, Progress, after_soak};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    pub phase: Phase,
    pub message: String,
    pub revision: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub soaks_until: Option<DateTime<Utc>>,
    pub targets: i64,
    pub healthy: i64,
    pub approved_by: Option<String>,
    /// What waits to enter it, and the digest that approves that if one is needed.
    pub next: Option<String>,
    pub approval: Option<String>,
}

impl Stage {
    pub fn all(Object { spec, status, .. }: &Object<KustomizationSet>) -> Vec<Self> {
        let soaks_until = |it: &Progress| {
            let stage = spec.as_ref().ok()?.stages.iter().find(|stage| stage.name == it.name)?;
            let since = it.healthy_since.filter(|_| it.phase == Phase::Soaking)?;
            Some(after_soak(since, stage.soak.as_ref()?.positive("soak").ok()?))
        };
        let first = status.stages.first().and_then(|it| status.rollout(it.rollout.as_ref()));
        let stage = |it: &Progress| Self {
            name: it.name.clone(),
            phase: it.phase,
            message: it.message.clone(),
            revision: status.rollout(it.rollout.as_ref()).map(|rollout| rollout.describe(first)),
            since: it.entered_at,
            soaks_until: soaks_until(it),
            targets: it.targets,
            healthy: it.healthy,
            approved_by: it.approved_by.clone(),
            next: status.describe_next(it),
            approval: it.approval.clone(),
        };
        status.stages.iter().map(stage).collect()
    }
}

#[derive(Clone)]
pub struct Set {
    pub readiness: Readiness,
    pub stages: Vec<Stage>,
    not_ready: Vec<UnreadyTarget>,
}

impl View<'_> {
    pub(super) async fn sets(&self, namespace: &str) -> Vec<Set> {
        let filter = Filter::default().within(namespace);
        let found = self.client.list(&Resource::of::<KustomizationSet>(), &filter).await;

        self.or_warn("KustomizationSets", namespace, found).iter().filter_map(Set::of).collect()
    }
}

impl Set {
    pub fn of(object: &Value) -> Option<Self> {
        let set = Object::<KustomizationSet>::decode(object).ok()?;
        Some(Self {
            readiness: Readiness::of(object),
            stages: Stage::all(&set),
            not_ready: set.status.not_ready,
        })
    }
    pub fn attention(&self) -> Attention {
        let of_stage = |stage: &Stage| match stage.phase {
            _ if stage.approval.is_some() => Attention::Held,
            Phase::Progressing | Phase::Soaking => Attention::Progressing,
            _ => Attention::Ready,
        };
        let stages = self.stages.iter().filter(|_| !self.readiness.paused).map(of_stage);
        stages.fold(self.readiness.attention(), Attention::min)
    }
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
        if self.readiness.attention() == Attention::Failing
            && self.not_ready.is_empty()
            && self.readiness.reason != HALTED
        {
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

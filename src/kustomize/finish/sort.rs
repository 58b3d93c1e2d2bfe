//! `sortOptions`.

use std::cmp::Reverse;

use serde::Deserialize;

use crate::kustomize::Result;
use crate::kustomize::error::invalid;
use crate::kustomize::resource::{Gvk, Resource};

const FIRST: &str = "Namespace ResourceQuota StorageClass CustomResourceDefinition ServiceAccount \
    PodSecurityPolicy Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap Secret Endpoints \
    Service LimitRange PriorityClass PersistentVolume PersistentVolumeClaim Deployment \
    StatefulSet CronJob PodDisruptionBudget";
const LAST: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SortOptions {
    order: Order,
    legacy_sort_options: Option<KindOrder>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    Legacy,
    Fifo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KindOrder {
    #[serde(default)]
    order_first: Vec<String>,
    #[serde(default)]
    order_last: Vec<String>,
}

impl Default for KindOrder {
    fn default() -> Self {
        let kinds = |text: &str| text.split(' ').map(str::to_owned).collect();
        Self { order_first: kinds(FIRST), order_last: kinds(LAST) }
    }
}

/// A missing part sorts after any that is there.
fn or<'a>(part: &'a str, missing: &'a str) -> &'a str {
    if part.is_empty() { missing } else { part }
}

impl KindOrder {
    pub fn key(&self, gvk: Gvk<'_>) -> impl Ord + use<> {
        let position = |kinds: &[String]| kinds.iter().rposition(|kind| kind == gvk.kind);
        let rank = match (position(&self.order_last), position(&self.order_first)) {
            (Some(at), _) => (2, at),
            (None, Some(at)) => (0, at),
            (None, None) => (1, 0),
        };
        let is_core_namespace = gvk.group.is_empty() && gvk.kind == "Namespace" && rank.0 != 1;
        (
            rank,
            Reverse(is_core_namespace),
            [or(gvk.group, "~G"), or(gvk.version, "~V"), or(gvk.kind, "~K")].join("_"),
        )
    }
}

pub fn apply(resources: &mut [Resource], options: Option<&SortOptions>) -> Result<()> {
    let standard = KindOrder::default();
    let kinds = match options {
        Some(SortOptions { order: Order::Fifo, legacy_sort_options: None }) => return Ok(()),
        Some(SortOptions { order: Order::Fifo, .. }) => {
            return Err(invalid!("legacySortOptions needs the order legacy"));
        }
        Some(SortOptions { legacy_sort_options: Some(kinds), .. }) => kinds,
        _ => &standard,
    };
    resources.sort_by_cached_key(|it| {
        (kinds.key(it.gvk()), [or(it.namespace(), "~X"), or(it.name(), "~N")].join("|"))
    });
    Ok(())
}

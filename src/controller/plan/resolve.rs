//! What a Plan is to roll out now, and whether the Plan before it is out of the way.

use tokio::time::Instant;

use super::Controller;
use crate::api::plan::rules::{self, is_pinned};
use crate::api::plan::{AFTER, ALLOW_DOWNGRADE, Spec};
use crate::api::{Object, Plan};
use crate::manifest::NamespacedName;
use crate::manifest::is_label_value;
use crate::node_upgrade::{DesiredVersion, Distribution, Node, Rules, SecretHash, Version, as_tag};

/// Why a Plan has no target.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unresolved(String),
    #[error("{0}; to go down, annotate the Plan with {ALLOW_DOWNGRADE}=true")]
    Downgrade(String),
}

pub struct Resolution {
    pub target: Result<DesiredVersion, Fault>,
    /// When the channel is to be asked again.
    pub expires: Option<Instant>,
}

impl Controller {
    pub(super) async fn resolve(
        &self,
        plan: &Object<Plan>,
        spec: &Spec,
        rules: &Rules,
    ) -> Resolution {
        let (version, expires) = match (spec.version.as_str(), spec.channel.as_str()) {
            ("", "") => (Err("set spec.version or spec.channel".into()), None),
            ("", url) => {
                let answer = self.channels.answer(url, || self.wake_all()).await;
                let version = answer.version.map_err(|error| format!("spec.channel: {error}"));
                (version, Some(answer.expires))
            }
            (version, _) if is_label_value(&as_tag(version)) => (Ok(as_tag(version)), None),
            (version, _) => {
                (Err(format!("spec.version: {version:?} cannot be a tag and a label")), None)
            }
        };
        let target = self.secret_hashes(plan, spec).and_then(|secrets| {
            let version = version.map_err(Fault::Unresolved)?;
            let (current, earlier): (Vec<_>, Vec<_>) =
                secrets.into_iter().map(|it| (it.current, it.without_immutable)).unzip();
            let [current, earlier] = [current, earlier]
                .map(|hashes| rules::target(plan, spec, version.clone(), &hashes));
            self.with_nodes(|nodes| {
                // Nodes that have the earlier hash are upgraded, and the rest follow them.
                let is_in_use = plan.status.latest_hash.as_ref() == Some(&earlier.hash)
                    || nodes.iter().any(|node| rules.label(node) == Some(&earlier.hash));
                let target = if is_in_use { earlier } else { current };
                refuse_downgrade(plan, spec, rules, &target, nodes).map(|()| target)
            })
        });
        Resolution { target, expires }
    }

    fn secret_hashes(&self, plan: &Object<Plan>, spec: &Spec) -> Result<Vec<SecretHash>, Fault> {
        let hashed = spec.secrets.iter().filter(|secret| !secret.ignore_updates);
        let keys = hashed.map(|secret| NamespacedName::new(&plan.meta.namespace, &secret.name));
        keys.map(|key| match self.secrets.get(&key) {
            Some(hash) => Ok(SecretHash::clone(&hash)),
            None => Err(Fault::Invalid(format!("spec.secrets: there is no Secret {key}"))),
        })
        .collect()
    }

    /// Why the Plan named by `holdfast.dev/after` holds this one back, if it does. Its status can
    /// be behind its spec and the nodes, so it is worked out afresh.
    pub(super) async fn awaited(
        &self,
        plan: &Object<Plan>,
        spec: &Spec,
        own: &DesiredVersion,
    ) -> Option<String> {
        let name = plan.meta.annotation(AFTER)?.trim();
        let waiting = |what: &str| Some(format!("waiting for Plan {name} {what}"));
        if self.waits_for_itself(plan) {
            return Some(format!("{AFTER} leads back to this Plan, so it can never start"));
        }
        let Some(first) = self.store.get(&NamespacedName::new(&self.namespace, name)) else {
            return waiting("to exist");
        };
        let (Ok(first_spec), Ok(mut rules)) = (&first.spec, rules::rules(&first)) else {
            return waiting("to be valid");
        };
        let Ok(target) = self.resolve(&first, first_spec, &rules).await.target else {
            return waiting("to be valid and to know its version");
        };
        // One commit changes both Plans, but one of them is written first.
        let same_image = first_spec.upgrade.image == spec.upgrade.image;
        let same_product = same_image && !is_pinned(&spec.upgrade.image)
            || Distribution::of(&own.version).is_some()
                && Distribution::of(&target.version).is_some();
        if same_product
            && own.version != target.version
            && !Version::is_older(&own.version, &target.version)
        {
            return waiting(&format!("to move from {} to {}", target.version, own.version));
        }
        let is_reported =
            first.status.is_complete() && first.status.latest_hash.as_ref() == Some(&target.hash);
        rules.target = Some(target);
        let has_work = self.with_nodes(|nodes| nodes.iter().any(|node| rules.wants(node)));
        if is_reported && !has_work { None } else { waiting("to complete") }
    }

    fn waits_for_itself(&self, plan: &Object<Plan>) -> bool {
        let before = |plan: &Object<Plan>| {
            self.store
                .get(&NamespacedName::new(&self.namespace, plan.meta.annotation(AFTER)?.trim()))
        };
        let mut chain =
            std::iter::successors(before(plan), |plan| before(plan)).take(self.store.all().len());
        chain.any(|earlier| earlier.meta.name == plan.meta.name)
    }
}

/// A version in the spec may go back as long as no node does: that is how a typo is fixed.
fn refuse_downgrade(
    plan: &Object<Plan>,
    spec: &Spec,
    rules: &Rules,
    target: &DesiredVersion,
    nodes: &[&Node],
) -> Result<(), Fault> {
    let version = &target.version;
    let followed = plan.status.latest_version.as_ref().filter(|_| spec.version.is_empty());
    if plan.meta.annotation(ALLOW_DOWNGRADE) == Some("true") {
        Ok(())
    } else if let Some(newer) = followed.filter(|followed| Version::is_older(version, followed)) {
        Err(Fault::Downgrade(format!(
            "spec.channel points at {version}, which is older than {newer}"
        )))
    } else if let Some(Node { name, kubelet_version, .. }) = rules.downgraded(target, nodes) {
        Err(Fault::Downgrade(format!(
            "{version} is older than {kubelet_version}, which {name} runs"
        )))
    } else {
        Ok(())
    }
}

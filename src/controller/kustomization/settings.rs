//! A Kustomization's spec, checked and with its defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::source_of;
use super::status::Problem;
use crate::api::kustomization::Spec;
use crate::api::{Interval, Kustomization, Object};
use crate::changeset::{APPROVE_PRUNE, DriftPolicy, Policy};
use crate::controller::source::SourceKey;
use crate::controller::store::requested_at;
use crate::controller::{Context, sync_policy};
use crate::health::Rules;
use crate::sync::{HookSettings, IgnoredFields};

const SHORTEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Settings<'a> {
    pub object: &'a Object<Kustomization>,
    pub spec: &'a Spec,
    pub source: SourceKey,
    pub interval: Duration,
    pub retry_interval: Duration,
    pub timeout: Duration,
    pub ignored: IgnoredFields,
    /// Those of its SyncPolicy, once that has been looked up.
    pub rules: sync_policy::Rules,
    /// Its windows were closed when the run began, so the run applies nothing new.
    pub is_closed: bool,
    pub health: Arc<Rules>,
}

impl<'a> Settings<'a> {
    pub fn read(object: &'a Object<Kustomization>, context: &Context) -> Result<Self, Problem> {
        let settings = Self::parse(object)?;
        if context.options.no_cross_namespace_refs
            && settings.source.name.namespace != object.meta.namespace
        {
            let source = &settings.source.name;
            return Err(Problem::denied(format!(
                "spec.sourceRef: {source} is in another namespace, which --no-cross-namespace-refs forbids"
            )));
        }
        Ok(settings)
    }

    /// As [`Settings::read`], under no flag of the controller.
    pub fn parse(object: &'a Object<Kustomization>) -> Result<Self, Problem> {
        let spec = object.spec.as_ref().map_err(|why| Problem::invalid(why.clone()))?;
        let health = Rules::compile(&spec.health_check_exprs).map_err(Problem::expression)?;
        Self::with_defaults(object, spec, health).map_err(Problem::invalid)
    }

    fn with_defaults(
        object: &'a Object<Kustomization>,
        spec: &'a Spec,
        health: Rules,
    ) -> Result<Self, String> {
        if let Some(field) = unsupported(spec) {
            return Err(format!("{field} is not supported"));
        }
        let or = |given: &Option<Interval>, field, default| {
            given.as_ref().map_or(Ok(default), |given| given.positive(field))
        };
        let interval = spec.interval.positive("spec.interval")?;
        let default_timeout =
            interval.saturating_sub(SHORTEST_DEFAULT_TIMEOUT).max(SHORTEST_DEFAULT_TIMEOUT);
        Ok(Self {
            object,
            spec,
            source: source_of(object).ok_or("spec.sourceRef is missing")?,
            interval,
            retry_interval: or(&spec.retry_interval, "spec.retryInterval", interval)?,
            timeout: or(&spec.timeout, "spec.timeout", default_timeout)?,
            ignored: IgnoredFields::compile(&spec.ignore)?,
            rules: sync_policy::Rules::default(),
            is_closed: false,
            health: Arc::new(health),
        })
    }

    pub fn hook_settings(&self) -> HookSettings<'_> {
        let Object { status, .. } = self.object;
        let asked_for = requested_at(self.object)
            .is_some_and(|at| Some(at) != status.last_handled_reconcile_at);
        HookSettings {
            retry_after: self.retry_interval,
            asked_at: asked_for.then(Utc::now),
            health: &self.health,
            has_history: status.last_applied_revision.is_some(),
        }
    }

    pub fn policy(&self, context: &Context) -> Policy {
        Policy {
            owner: self.object.meta.key(),
            prune: self.spec.prune,
            force: self.spec.force,
            allow_empty: self.rules.allow_empty,
            max_deletions: self.rules.max_deletions,
            drift_policy: DriftPolicy::default(),
            approval: self.object.meta.annotation(APPROVE_PRUNE).map(String::from),
            interval: self.interval,
            home_namespace: context.home_namespace.clone(),
            now: Utc::now(),
        }
    }
}

fn unsupported(spec: &Spec) -> Option<&'static str> {
    [
        (
            "spec.kubeConfig.configMapRef, a cloud's workload identity,",
            spec.kube_config.as_ref().is_some_and(|config| config.config_map_ref.is_some()),
        ),
        (
            "spec.decryption.serviceAccountName, a cloud's key service,",
            spec.decryption
                .as_ref()
                .is_some_and(|decryption| decryption.service_account_name.is_some()),
        ),
    ]
    .into_iter()
    .find_map(|(field, used)| used.then_some(field))
}

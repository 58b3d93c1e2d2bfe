//! The first step: an owner's spec, checked and with its defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::health::HealthSpec;
use super::release::ReleaseSpec;
use super::sync_policy::{self, INVALID_POLICY, Rules};
use super::{Actor, Environment, Options, OwnerObject, Problem, Retry};
use crate::api::Interval;
use crate::api::SourceKind;
use crate::api::kustomization::{
    DeletionPolicy, Dependency, IgnoreRule, KubeConfig, SecretKeyRef, Spec,
};
use crate::api::kustomization_set::stages::Staged;
use crate::changeset::{DriftPolicy, Owner, Policy};
use crate::manifest::NamespacedName;
use crate::render::{Kustomize, Renderer};
use crate::rollout::Pin;
use crate::schedule::is_open;
use crate::source::SourceRef;
use crate::sync::IgnoredFields;

const SHORTEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// What one owner wants rendered, and applied where and how.
pub struct Delivery {
    pub owner: Owner,
    /// As it was when the run began. A name that was given to `holdfast apply` has none.
    pub object: Option<OwnerObject>,
    pub source: SourceRef,
    /// The revision to have in place of the source's newest. A pin counts before a stage.
    pub pin: Option<Pin>,
    pub stage: Option<Staged>,
    pub renderer: Box<dyn Renderer>,
    /// For a HelmRelease, whose records decide what is applied, and when.
    pub release: Option<ReleaseSpec>,
    pub cluster: ClusterRef,
    pub prune: bool,
    pub force: bool,
    pub deletion_policy: DeletionPolicy,
    pub depends_on: Vec<Dependency>,
    pub ignore: Vec<IgnoreRule>,
    pub ignored: IgnoredFields,
    pub health: HealthSpec,
    /// Those of its SyncPolicy, once that has been looked up.
    pub sync_policy: Rules,
    /// Its windows were closed when the run began, so the run applies nothing new.
    pub is_window_closed: bool,
    pub interval: Duration,
    pub retry_interval: Duration,
    pub timeout: Duration,
    /// When a user asked for this run.
    pub requested: Option<DateTime<Utc>>,
}

/// Which cluster to apply to, and as whom.
pub struct ClusterRef {
    /// A Secret in the owner's namespace.
    pub kubeconfig: Option<SecretKeyRef>,
    pub account: Option<NamespacedName>,
}

impl Delivery {
    pub fn of_kustomization(
        key: NamespacedName,
        spec: &Spec,
        object: Option<OwnerObject>,
        options: &Options,
    ) -> Result<Self, Problem> {
        let rules =
            crate::health::Rules::compile(&spec.health_check_exprs).map_err(Problem::expression)?;
        if spec.decryption.as_ref().is_some_and(|it| it.service_account_name.is_some()) {
            return Err(Problem::invalid(
                "spec.decryption.serviceAccountName, a cloud's key service, is not supported"
                    .into(),
            ));
        }
        let interval = spec.interval.period("spec.interval").map_err(Problem::invalid)?;
        // With no periodic run, a failure must still be tried again, and a wait must still end.
        let basis =
            duration_or(&Some(spec.interval.clone()), "spec.interval", SHORTEST_DEFAULT_TIMEOUT)?;
        let default_timeout =
            basis.saturating_sub(SHORTEST_DEFAULT_TIMEOUT).max(SHORTEST_DEFAULT_TIMEOUT);
        let source = source_of(spec, &key.namespace);
        check_namespace("spec.sourceRef", &source.name, &key.namespace, options)?;
        if !SourceKind::OF_MANIFESTS.contains(&source.kind) {
            return Err(Problem::invalid(format!("spec.sourceRef: {source} has no manifests")));
        }
        let is_requested = object.as_ref().is_some_and(|it| it.status().is_requested);
        Ok(Self {
            renderer: Box::new(Kustomize::new(&key.namespace, &source, spec)),
            release: None,
            pin: None,
            stage: None,
            cluster: ClusterRef::of(
                spec.kube_config.as_ref(),
                spec.service_account_name.as_ref(),
                &Owner::kustomization(key.clone()),
                options,
            )?,
            prune: spec.prune,
            force: spec.force,
            deletion_policy: spec.deletion_policy.unwrap_or(DeletionPolicy::MirrorPrune),
            depends_on: spec.depends_on.clone(),
            ignore: spec.ignore.clone(),
            ignored: IgnoredFields::compile(&spec.ignore).map_err(Problem::invalid)?,
            health: HealthSpec::new(spec, &key.namespace, Arc::new(rules)),
            sync_policy: Rules::default(),
            is_window_closed: false,
            interval,
            retry_interval: duration_or(&spec.retry_interval, "spec.retryInterval", basis)?,
            timeout: duration_or(&spec.timeout, "spec.timeout", default_timeout)?,
            requested: (is_requested || options.actor == Actor::Command).then(Utc::now),
            owner: Owner::kustomization(key),
            object,
            source,
        })
    }

    /// Fails where the policy is not known or cannot be read, so that nothing applies unguarded.
    pub async fn look_up_policy(&mut self, env: &dyn Environment) -> Result<(), Problem> {
        let Some(object) = &self.object else { return Ok(()) };
        let policies = env.policies(&self.owner.key.namespace).await.map_err(|error| Problem {
            retry: Retry::Soon,
            ..Problem::failed(format!("the SyncPolicies cannot be listed: {error}"))
        })?;
        let Some(policy) = sync_policy::winner(&policies, object.meta()) else { return Ok(()) };
        let rules = Rules::read(policy).map_err(|why| Problem {
            reason: INVALID_POLICY,
            ..Problem::invalid(format!("SyncPolicy {}: {why}", policy.meta.name))
        })?;
        self.sync_policy = match env.options().actor {
            Actor::Controller => rules,
            // Only its limits on deletions are about what a person asks for.
            Actor::Command => Rules {
                allow_empty: rules.allow_empty,
                max_deletions: rules.max_deletions,
                ..Rules::default()
            },
        };
        self.health.is_wait_implied |= self.sync_policy.rollback.is_some();
        self.is_window_closed = !is_open(&self.sync_policy.windows, Utc::now());
        Ok(())
    }

    /// The settings of the decisions, as of now.
    pub fn policy(&self, options: &Options) -> Policy {
        Policy {
            owner: self.owner.clone(),
            prune: self.prune,
            force: self.force,
            allow_empty: self.sync_policy.allow_empty,
            max_deletions: self.sync_policy.max_deletions,
            deletable: None,
            drift_policy: DriftPolicy::default(),
            approval: None,
            interval: self.interval,
            timeout: self.timeout,
            awaits_termination: !self.depends_on.is_empty(),
            home_namespace: options.home_namespace.clone(),
            release: None,
            now: Utc::now(),
        }
    }
}

impl ClusterRef {
    pub fn of(
        kubeconfig: Option<&KubeConfig>,
        account: Option<&String>,
        owner: &Owner,
        options: &Options,
    ) -> Result<Self, Problem> {
        let key = &owner.key;
        if kubeconfig.is_some_and(|it| it.config_map_ref.is_some()) {
            return Err(Problem::invalid(
                "spec.kubeConfig.configMapRef, a cloud's workload identity, is not supported"
                    .into(),
            ));
        }
        let missing = || Problem::invalid("spec.kubeConfig needs a secretRef".into());
        let kubeconfig = kubeconfig.map(|it| it.secret_ref.clone().ok_or_else(missing));
        // The flag comes from this Kustomization, so it must not be able to lock that out.
        let is_own = !owner.is_helm_release()
            && *key == NamespacedName::new(&options.home_namespace, crate::install::NAME);
        let default = options.default_service_account.as_ref().filter(|_| !is_own);
        let names = [account, default];
        let account = names.into_iter().flatten().find(|name| !name.is_empty());
        Ok(Self {
            kubeconfig: kubeconfig.transpose()?,
            account: account.map(|name| NamespacedName::new(&key.namespace, name)),
        })
    }
}

/// `home` is the Kustomization's own namespace.
pub fn source_of(spec: &Spec, home: &str) -> SourceRef {
    let namespace = spec.source_ref.namespace.as_deref().filter(|name| !name.is_empty());
    let name = NamespacedName::new(namespace.unwrap_or(home), &spec.source_ref.name);
    SourceRef { kind: spec.source_ref.kind, name }
}

/// `default` stands for a duration that is not given, or is zero.
pub(super) fn duration_or(
    given: &Option<Interval>,
    field: &str,
    default: Duration,
) -> Result<Duration, Problem> {
    let given = given.as_ref().map(|it| it.parse(field)).transpose();
    Ok(given.map_err(Problem::invalid)?.filter(|it| !it.is_zero()).unwrap_or(default))
}

/// Fails for a source that `--no-cross-namespace-refs` forbids.
pub(super) fn check_namespace(
    field: &str,
    source: &NamespacedName,
    home: &str,
    options: &Options,
) -> Result<(), Problem> {
    if options.no_cross_namespace_refs && source.namespace != home {
        return Err(Problem::denied(format!(
            "{field}: {source} is in another namespace, which --no-cross-namespace-refs forbids"
        )));
    }
    Ok(())
}

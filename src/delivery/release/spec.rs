//! The spec of a HelmRelease, checked and with its defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use crate::api::helm_release::{Attempt, ChartNameChange, DriftMode, Rollout, StrategyName};
use crate::api::kustomization::DeletionPolicy;
use crate::api::{HelmRelease, Object, SourceKind};
use crate::changeset::OnDrift;
use crate::delivery::health::HealthSpec;
use crate::delivery::spec::{ClusterRef, check_namespace, duration_or};
use crate::delivery::{Actor, Delivery, Options, OwnerObject, Problem};
use crate::health::Rules;
use crate::helm::record::Action;
use crate::helm::release::is_name;
use crate::helm::step::Delays;
use crate::manifest::{LABEL_LIMIT, is_object_name};
use crate::render::Release;
use crate::source::SourceRef;
use crate::sync::IgnoredFields;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_RETRY_INTERVAL: Duration = Duration::from_secs(300);

pub struct ReleaseSpec {
    pub release: Release,
    pub delays: Delays,
    /// Of an install, an upgrade and a rollback.
    timeouts: [Duration; 3],
    pub test_timeout: Duration,
    pub uninstall_timeout: Duration,
}

impl Delivery {
    pub fn of_helm_release(
        object: &Arc<Object<HelmRelease>>,
        options: &Options,
    ) -> Result<Self, Problem> {
        let release = Release::new(object).map_err(Problem::invalid)?;
        let (spec, owner) = (release.spec.clone(), release.owner.clone());
        let rules = Rules::compile(&spec.health_check_exprs).map_err(Problem::expression)?;
        let source = release.source().map_err(Problem::invalid)?;
        let field =
            if spec.chart.is_some() { "spec.chart.spec.sourceRef" } else { "spec.chartRef" };
        check_namespace(field, &source.name, &owner.key.namespace, options)?;
        if let Some(why) = refusal(&release, &source) {
            return Err(Problem::invalid(why));
        }
        let settings = ReleaseSpec::new(release.clone())?;
        let ignore = spec.drift_detection.as_ref().map(|it| it.ignore.clone()).unwrap_or_default();
        let (interval, object) = (
            spec.interval.period("spec.interval").map_err(Problem::invalid)?,
            OwnerObject::from(object.clone()),
        );
        Ok(Self {
            renderer: Box::new(release),
            cluster: ClusterRef::of(
                spec.kube_config.as_ref(),
                spec.service_account_name.as_ref(),
                &owner,
                options,
            )?,
            prune: true,
            force: false,
            deletion_policy: DeletionPolicy::MirrorPrune,
            depends_on: spec.depends_on.clone(),
            ignored: IgnoredFields::of_drift_detection(&ignore).map_err(Problem::invalid)?,
            ignore,
            health: HealthSpec::of_all_objects(Arc::new(rules)),
            sync_policy: Default::default(),
            is_window_closed: false,
            interval,
            retry_interval: interval.min(DEFAULT_RETRY_INTERVAL),
            timeout: if object.meta().is_terminating() {
                settings.uninstall_timeout
            } else {
                settings.delays.timeout
            },
            requested: (object.status().is_requested || options.actor == Actor::Command)
                .then(Utc::now),
            release: Some(settings),
            pin: None,
            stage: None,
            object: Some(object),
            owner,
            source,
        })
    }
}

fn refusal(release: &Release, source: &SourceRef) -> Option<String> {
    let (name, storage) = (release.name(), release.storage());
    if release.owner.key.name.len() > LABEL_LIMIT {
        Some(format!(
            "its name goes into a label, which holds {LABEL_LIMIT} characters: give it a shorter one"
        ))
    } else if !is_object_name(&name.name)
        || !is_name(&name.namespace)
        || !is_name(&storage.namespace)
    {
        Some("spec.releaseName, targetNamespace and storageNamespace take lower-case letters, digits and hyphens".into())
    } else if !SourceKind::OF_CHARTS.contains(&source.kind) {
        Some(format!("spec.chartRef: {source} is not a chart"))
    } else if release.spec.upgrade.chart_name_change_strategy == Some(ChartNameChange::Reinstall) {
        Some("spec.upgrade.chartNameChangeStrategy: Reinstall is not supported: remove it, and a chart of another name is an upgrade in place".into())
    } else {
        None
    }
}

impl ReleaseSpec {
    fn new(release: Release) -> Result<Self, Problem> {
        let spec = &release.spec;
        let timeout = duration_or(&spec.timeout, "spec.timeout", DEFAULT_TIMEOUT)?;
        let of =
            |given, action: &str| duration_or(given, &format!("spec.{action}.timeout"), timeout);
        let retry = |attempt: &Attempt, action: &str| {
            let strategy =
                attempt.strategy.as_ref().filter(|it| it.name == StrategyName::RetryOnFailure);
            let field = format!("spec.{action}.strategy.retryInterval");
            strategy
                .map(|it| duration_or(&it.retry_interval, &field, DEFAULT_RETRY_INTERVAL))
                .transpose()
        };
        Ok(Self {
            delays: Delays {
                timeout,
                install_retry: retry(&spec.install.attempt, "install")?,
                upgrade_retry: retry(&spec.upgrade.attempt, "upgrade")?,
            },
            timeouts: [
                of(&spec.install.attempt.rollout.timeout, "install")?,
                of(&spec.upgrade.attempt.rollout.timeout, "upgrade")?,
                of(&spec.rollback.rollout.timeout, "rollback")?,
            ],
            test_timeout: of(&spec.test.timeout, "test")?,
            uninstall_timeout: of(&spec.uninstall.timeout, "uninstall")?,
            release,
        })
    }

    /// With its timeout.
    pub fn rollout(&self, action: Action) -> (&Rollout, Duration) {
        let (spec, [install, upgrade, rollback]) = (&self.release.spec, self.timeouts);
        match action {
            Action::Install => (&spec.install.attempt.rollout, install),
            Action::Upgrade => (&spec.upgrade.attempt.rollout, upgrade),
            Action::Rollback => (&spec.rollback.rollout, rollback),
        }
    }

    pub fn takes_ownership(&self, action: Option<Action>) -> bool {
        let spec = &self.release.spec;
        let attempt = if action == Some(Action::Install) {
            &spec.install.attempt
        } else {
            &spec.upgrade.attempt
        };
        !attempt.disable_take_ownership
    }

    /// Its own word counts before that of its SyncPolicy. With neither, a takeover changes nothing.
    pub fn on_drift(&self, of_policy: Option<OnDrift>) -> OnDrift {
        match self.release.spec.drift_detection.as_ref().and_then(|it| it.mode) {
            Some(DriftMode::Enabled) => OnDrift::Correct,
            Some(DriftMode::Warn) => OnDrift::Report,
            Some(DriftMode::Disabled) => OnDrift::Ignore,
            None => of_policy.unwrap_or(OnDrift::Report),
        }
    }
}

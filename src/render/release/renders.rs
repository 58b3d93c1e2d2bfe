//! The runs of `helm` that one install or upgrade takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chrono::Utc;

use super::{Inputs, Release};
use crate::api::helm_release::{Attempt, CrdPolicy};
use crate::changeset::{Build, OwnerKind};
use crate::cluster::Client;
use crate::helm::post_render::PostRender;
use crate::helm::record::{Action, Record, Status};
use crate::helm::relay::Relay;
use crate::helm::render::{Packed, Past};
use crate::helm::storage::{Storage, check_size};
use crate::helm::{manifest, program};
use crate::manifest::{Redactor, items, text};
use crate::render::{BuildCache, Error};

/// Ten times what the slowest of the popular charts takes. Other releases wait meanwhile.
const LONGEST: Duration = Duration::from_secs(30);

pub struct Renders<'a> {
    release: &'a Release,
    inputs: &'a Inputs,
    action: Action,
    /// `None` where there is no cluster, and a chart looks nothing up.
    storage: Option<&'a Storage<'a>>,
    cache: &'a BuildCache,
    /// As the last run of `helm` found.
    has_crds: Arc<AtomicBool>,
}

/// The inner error is the chart's, and has no secret in it.
type Rendered<T> = Result<Result<T, String>, Error>;

impl<'a> Renders<'a> {
    pub fn new(
        release: &'a Release,
        inputs: &'a Inputs,
        action: Action,
        storage: Option<&'a Storage<'a>>,
        cache: &'a BuildCache,
    ) -> Self {
        Self { release, inputs, action, storage, cache, has_crds: Arc::new(true.into()) }
    }

    pub fn settings(&self) -> &'a Attempt {
        let spec = &self.release.spec;
        if self.action == Action::Install { &spec.install.attempt } else { &spec.upgrade.attempt }
    }

    pub fn crd_policy(&self) -> CrdPolicy {
        let skips = self.action == Action::Install && self.release.spec.install.skip_crds;
        self.settings().crds.unwrap_or(if skips { CrdPolicy::Skip } else { CrdPolicy::Create })
    }

    /// The pending record of the next revision, and the secret values that may be in it.
    pub async fn record(&self) -> Rendered<(Record, Redactor)> {
        let past = self.past().await?;
        let (record, secrets) =
            match self.run(move |packed, server| packed.render(&past, server)).await? {
                Ok(rendered) => rendered,
                Err(why) => return Ok(Err(why)),
            };
        let catalog = match self.client() {
            Some(client) => Some(
                client
                    .catalog()
                    .await
                    .map_err(|error| Error::Unread("the cluster's kinds".into(), error))?,
            ),
            None => None,
        };
        let (release, action, latest) =
            (self.release.clone(), self.action, self.storage.and_then(Storage::latest).cloned());
        let finish = self.cache.within_limit(move |outside, budget| {
            let (mut record, Release { spec, owner, .. }) = (record.clone(), &release);
            PostRender { spec, owner, catalog: catalog.as_deref(), outside, budget }
                .run(&mut record)?;
            record.begin(action, latest.as_ref(), Utc::now());
            check_size(&record).map(|()| record).map_err(|error| error.to_string())
        });
        Ok(match finish.await {
            Ok(record) => Ok((record, secrets)),
            Err(why) => Err(secrets.redact(&why)),
        })
    }

    /// The CRDs in the `crds` folders of the chart and of its enabled subcharts.
    pub async fn crds(&self) -> Rendered<Build> {
        if !self.has_crds.load(Relaxed) {
            return Ok(Ok(Build::default()));
        }
        let listed = match self.run(|packed, _| packed.crds()).await? {
            Ok((listed, _)) => listed,
            Err(why) => return Ok(Err(why)),
        };
        let build = self.cache.within_limit(move |_, budget| {
            let (mut crds, mut secrets) = (BTreeMap::new(), Redactor::default());
            manifest::read(&listed, budget, |it| {
                if it.manifest.id().is_crd() {
                    let packed = Build::pack(it.manifest, OwnerKind::HelmRelease, &mut secrets);
                    crds.entry(packed.id.name.clone()).or_insert(packed);
                }
                Ok(())
            })?;
            Ok(Build::new(crds.into_values().collect(), secrets))
        });
        Ok(build.await)
    }

    /// Whether the chart would render once the cluster has `crds`.
    pub async fn would_render_with(&self, crds: &Build) -> Result<bool, Error> {
        let mut kinds = Vec::new();
        for spec in crds.objects().iter().map(|crd| crd.value()["spec"].take()) {
            for version in items(&spec["versions"]) {
                let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                kinds.extend([
                    format!("{api_version}/{}", text(&spec["names"]["kind"])),
                    api_version,
                ]);
            }
        }
        let renders =
            self.run(move |packed, server| Ok(packed.renders_with(&kinds, server))).await?;
        Ok(renders.is_ok_and(|(renders, _)| renders))
    }

    async fn past(&self) -> Result<Past, Error> {
        let latest = self.storage.and_then(|storage| Some((storage, storage.latest()?)));
        Ok(match latest.filter(|_| self.action == Action::Upgrade) {
            Some((storage, latest)) if self.release.spec.upgrade.preserve_values => {
                // A value that has failed an upgrade must not outlast its removal.
                let deployed = storage.revisions.iter().rfind(|it| it.status == Status::Deployed);
                let record = storage.read(deployed.unwrap_or(latest)).await;
                let record =
                    record.map_err(|error| Error::Unread("the last release".into(), error))?;
                Past::Record(Box::new(Record { version: latest.number, ..record }))
            }
            Some((_, latest)) => Past::Revision(latest.number),
            None => Past::None,
        })
    }

    fn client(&self) -> Option<&'a Client> {
        self.storage.map(|storage| storage.client)
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Packed, Option<&str>) -> Result<T, program::Error> + Send + 'static,
    ) -> Rendered<(T, Redactor)> {
        let given = self.release.spec.timeout.as_ref().and_then(|it| it.positive("").ok());
        let timeout = given.unwrap_or(LONGEST).min(LONGEST);
        let unusable = |error: &dyn std::error::Error| {
            Error::Unusable(format!("the chart cannot be rendered: {error}"))
        };
        let reader = self.client().map(Client::relayed_reader);
        let (helm, turn) = self.cache.helm(timeout).await.map_err(|error| unusable(&error))?;
        let relay = match reader {
            Some(reader) => Some(
                Relay::start(reader, self.inputs.secrets.clone())
                    .await
                    .map_err(|error| unusable(&error))?,
            ),
            None => None,
        };
        tracing::debug!(chart = self.inputs.wanted.chart_name, "building");
        let chart =
            self.inputs.chart.clone().ok_or_else(|| Error::Unusable("it has no chart".into()))?;
        let server = relay.as_ref().map(|it| it.url.clone());
        let checks_schema = !self.settings().disable_schema_validation;
        let has_crds = self.has_crds.clone();
        let result = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            has_crds.store(false, Relaxed);
            let packed = Packed::new(helm, chart, checks_schema)?;
            has_crds.store(packed.contents.has_crds, Relaxed);
            work(&packed, server.as_deref())
        });
        let result = result.await.map_err(|error| unusable(&error))?;
        let secrets = relay.as_ref().map_or_else(|| self.inputs.secrets.clone(), Relay::secrets);
        match (result, relay.and_then(|relay| relay.outage())) {
            (Ok(done), _) => Ok(Ok((done, secrets))),
            (Err(program::Error::Failed(_)), Some(outage)) => {
                Err(Error::Unread("what the chart looks up".into(), outage))
            }
            (Err(error), _) => Ok(Err(error.shortened(&secrets).to_string())),
        }
    }
}

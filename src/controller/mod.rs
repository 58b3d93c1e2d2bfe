//! `holdfast run`: a folder per kind, which watches, queues, calls the engine and writes status.

mod http;
mod kustomization;
mod kustomization_set;
mod leadership;
mod metrics;
mod options;
pub mod plan;
mod probes;
mod queue;
mod references;
mod source;
mod store;
mod sync_policy;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use chrono::{DateTime, Utc};
pub use kustomization::{Rendering, Standalone, Unbuilt};
use leadership::Replica;
use metrics::Metrics;
pub use options::Options;
use references::References;
use source::Sources;
pub use sync_policy::{Rules as PolicyRules, look_up_rules};
use tokio_util::sync::CancellationToken;

use crate::cluster::Client;
use crate::cluster::events::Recorder;
use crate::manifest::Meta;

/// What every controller shares.
struct Context {
    /// holdfast's own identity, at the cluster that holds the custom resources.
    client: Client,
    options: Options,
    cache_dir: PathBuf,
    /// Where holdfast itself is installed.
    home_namespace: String,
    events: Recorder,
    metrics: Arc<Metrics>,
    secrets: References,
    config_maps: References,
}

impl Context {
    /// Whether this process, and not another shard, reconciles the object.
    fn is_mine(&self, meta: &Meta) -> bool {
        self.options
            .watch_label_selector
            .as_ref()
            .is_none_or(|selector| selector.matches(|key| meta.label(key)))
    }
}

/// Runs until it fails or `stop` is cancelled. `home` is where holdfast itself is installed, if
/// that was given.
pub async fn run(
    client: Client,
    options: Options,
    home: Option<&str>,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    check_ports(&options)?;
    let mut temporary = None;
    let cache_dir = match &options.cache_dir {
        Some(folder) => folder.clone(),
        None => temporary.insert(tempfile::TempDir::with_prefix("holdfast-")?).path().into(),
    };
    std::fs::create_dir_all(&cache_dir)
        .and_then(|()| tempfile::tempfile_in(&cache_dir))
        .with_context(|| format!("--cache-dir {}", cache_dir.display()))?;

    let (replica, metrics) = (Replica::new(&client, &options, home), Metrics::new());
    let probes = probes::routes(replica.clone(), metrics.clone());
    let listening = http::serve(options.listen, probes).await;
    let (address, _server) = listening.with_context(|| format!("--listen {}", options.listen))?;
    tracing::info!(%address, "listening");

    let term = async |home: &str| {
        let context = Context {
            events: Recorder::new(client.clone(), options.events_addr.clone())?,
            secrets: References::secrets(&client),
            config_maps: References::config_maps(&client),
            home_namespace: home.into(),
            metrics: metrics.clone(),
            client: client.clone(),
            options: options.clone(),
            cache_dir: cache_dir.clone(),
        };
        let _series = metrics.begin_term();
        reconcile(Arc::new(context)).await
    };
    replica.serve(stop, term).await
}

/// Only a leader opens the other ports, and by then a rollout has stopped the Pod that worked.
fn check_ports(options: &Options) -> anyhow::Result<()> {
    options.check_addresses().map_err(anyhow::Error::msg)?;
    for (flag, address) in options.addresses() {
        match std::net::TcpListener::bind(address) {
            // A leader on the same machine gives it up with the Lease.
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
            bound => drop(bound.with_context(|| format!("{flag} {address}"))?),
        }
    }
    Ok(())
}

/// Runs every controller until this fails or is dropped. Any instant is a safe one to drop it.
async fn reconcile(context: Arc<Context>) -> anyhow::Result<()> {
    let plans = plan::run(context.clone());
    let sources = Sources::new(context.clone());
    let kustomizations = kustomization::Controller::new(context.clone(), sources.clone());
    let policies = sync_policy::run(
        context.clone(),
        kustomizations.policies.clone(),
        kustomizations.store.clone(),
    );
    let sets = kustomization_set::run(context.clone(), kustomizations.store.clone());
    tokio::try_join!(sources.run(), kustomizations.run(), plans, sets, policies).map(drop)
}

fn time_until(time: DateTime<Utc>) -> Duration {
    (time - Utc::now()).to_std().unwrap_or_default()
}

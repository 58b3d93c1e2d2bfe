//! `holdfast run`: a folder per kind, which watches, queues, calls the engine and writes status.

mod kustomization_set;
mod leadership;
mod metrics;
mod notification;
mod options;
mod owner;
mod plan;
mod probes;
mod references;
mod runtime;
mod source;
mod sync_policy;
mod webhook;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use leadership::Replica;
use metrics::Metrics;
pub use options::Options;
use references::References;
use source::Sources;

use tokio_util::sync::CancellationToken;

use crate::api::{Kind, Object};
use crate::cluster::Client;
use crate::cluster::events::Recorder;
use crate::cluster::store::Store;
use crate::delivery::Caches;
use crate::manifest::{Meta, NamespacedName};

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
        self.options.shard().is_none_or(|shard| shard.selector.matches(|key| meta.label(key)))
    }

    /// The object, if this process reconciles it.
    fn mine<K: Kind>(&self, store: &Store<K>, key: &NamespacedName) -> Option<Arc<Object<K>>> {
        store.get(key).filter(|object| self.is_mine(&object.meta))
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
    let options = options.in_full();
    if options.multi_tenant {
        crate::net::lockdown::turn_on();
    }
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
    let listening = crate::net::server::serve(options.listen, probes).await;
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
    tokio::select! {
        result = replica.serve(stop, term) => result,
        result = webhook::serve(&client, &options) => result,
    }
}

/// Only a leader opens the port for artifacts, and by then a rollout has stopped the Pod that worked.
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
    let caches = Caches::start(&context.client);
    let owners = owner::Controller::new(context.clone(), caches.clone(), sources.clone());
    let policies = sync_policy::run(context.clone(), caches.clone());
    let notifications = notification::run(context.clone());
    let sets = kustomization_set::run(context, caches, sources.clone(), owners.clone());
    tokio::try_join!(sources.run(), owners.run(), plans, sets, policies, notifications).map(drop)
}

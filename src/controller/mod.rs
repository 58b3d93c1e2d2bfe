//! `holdfast run`: a folder per kind, which watches, queues, calls the engine and writes status.

mod http;
mod kustomization;
mod kustomization_set;
mod options;
mod queue;
mod references;
mod source;
mod store;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ::http::StatusCode;
use anyhow::Context as _;
use chrono::{DateTime, Utc};
use futures::FutureExt;
pub use options::Options;
use references::References;
use source::Sources;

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

/// Runs until it fails or is dropped. Any instant is a safe one to drop it.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let mut temporary = None;
    let cache_dir = match &options.cache_dir {
        Some(folder) => folder.clone(),
        None => temporary.insert(tempfile::TempDir::with_prefix("holdfast-")?).path().into(),
    };
    std::fs::create_dir_all(&cache_dir)
        .with_context(|| format!("--cache-dir {}", cache_dir.display()))?;
    let probes = |request: http::Request| {
        let status = if matches!(request.uri().path(), "/healthz" | "/readyz") {
            StatusCode::OK
        } else {
            StatusCode::NOT_FOUND
        };
        async move { http::respond(status, "") }.boxed()
    };
    let listening = http::serve(options.listen, probes).await;
    let (address, _server) = listening.with_context(|| format!("--listen {}", options.listen))?;
    tracing::info!(%address, "listening");

    let context = Arc::new(Context {
        events: Recorder::new(client.clone(), options.events_addr.clone())?,
        secrets: References::secrets(&client),
        config_maps: References::config_maps(&client),
        home_namespace: std::env::var("POD_NAMESPACE").unwrap_or_else(|_| "holdfast-system".into()),
        client,
        options,
        cache_dir,
    });
    let sources = Sources::new(context.clone());
    let kustomizations = kustomization::Controller::new(context.clone(), sources.clone());
    let sets = kustomization_set::run(context.clone(), kustomizations.store.clone());
    tokio::try_join!(sources.run(), kustomizations.run(), sets).map(drop)
}

fn time_until(time: DateTime<Utc>) -> Duration {
    (time - Utc::now()).to_std().unwrap_or_default()
}

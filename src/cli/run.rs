use std::io::IsTerminal;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{KubeFlags, block_on};
use crate::controller;

/// Run the controller, inside or outside a cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast run --kubeconfig ~/.kube/config --log-format json")]
pub struct Args {
    #[command(flatten)]
    pub(super) options: controller::Options,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The least important messages to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    start_logging(args.log_format, args.log_level);
    let pod_namespace = std::env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty());
    let home = super::install::home(kube)?.or(pod_namespace.as_deref());
    block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = CancellationToken::new();
        let stopper = stop.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            stopper.cancel();
        });
        if let Some(client) = stop.run_until_cancelled(kube.connect()).await {
            controller::run(client?, args.options, home, &stop).await?;
        }
        tracing::info!("stopped");
        Ok(ExitCode::SUCCESS)
    })
}

fn start_logging(format: LogFormat, level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // Libraries stay silent: they may log what they send and receive.
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("holdfast", level))
        .init();
}

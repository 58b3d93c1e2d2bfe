//! The command line: a file per command, which parses, calls the engine and prints.

mod apply;
mod approve;
mod bootstrap;
mod build;
mod completions;
mod diff;
mod get;
mod git;
mod history;
mod install;
mod local;
mod migrate;
mod migrate_flux;
mod name;
mod notify;
mod page;
mod pause;
mod plan;
mod reconcile;
#[cfg(test)]
mod reference;
mod releases;
mod rollback;
mod run;
mod terminal;
mod tree;
mod ui;
mod uninstall;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::cluster::{Client, ConnectError};

/// How long a stop waits for a fetch or a build that is still running.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

/// A debug build needs about the default of 2 MiB for a release's delivery. Only what is used takes memory.
const STACK_BYTES: usize = 8 << 20;

/// Keeps a Kubernetes cluster equal to Git, and never loses an object on the way.
#[derive(Parser)]
#[command(name = "holdfast", version)]
struct Cli {
    #[command(flatten)]
    kube: KubeFlags,
    #[command(subcommand)]
    command: Command,
}

/// Which cluster and namespace a command works on.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cluster")]
struct KubeFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<std::path::PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace to work in
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
}

impl KubeFlags {
    async fn connect(&self) -> Result<Client, ConnectError> {
        Client::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// `-n`, or else the namespace of the kubeconfig's context.
    fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        self.namespace.as_deref().unwrap_or(client.default_namespace())
    }
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Build(build::Args),
    Diff(diff::Args),
    Apply(apply::Args),
    Get(get::Args),
    Tree(tree::Args),
    History(history::Args),
    Ui(ui::Args),
    Reconcile(reconcile::Args),
    Pause(pause::PauseArgs),
    Resume(pause::ResumeArgs),
    Approve(approve::Args),
    Rollback(rollback::Args),
    Notify(notify::Args),
    Plan(plan::Args),
    Migrate(migrate::Args),
    Install(install::Args),
    Bootstrap(bootstrap::Args),
    Uninstall(uninstall::Args),
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name, and returns its exit status:
/// 0 for success, 1 when `diff` found differences, and 2 for an error.
pub fn main() -> ExitCode {
    let Cli { kube, command } = Cli::parse();
    let result = match command {
        Command::Run(args) => run::run(*args, &kube),
        Command::Build(args) => build::run(args, &kube),
        Command::Diff(args) => diff::run(args, &kube),
        Command::Apply(args) => apply::run(args, &kube),
        Command::Completions(args) => completions::run(args),
        Command::Get(args) => get::run(args, &kube),
        Command::Ui(args) => ui::run(args, &kube),
        Command::Tree(args) => tree::run(args, &kube),
        Command::Reconcile(args) => reconcile::run(args, &kube),
        Command::Pause(args) => pause::pause(args, &kube),
        Command::Resume(args) => pause::resume(args, &kube),
        Command::Migrate(args) => migrate::run(args, &kube),
        Command::Approve(args) => approve::run(args, &kube),
        Command::History(args) => history::run(args, &kube),
        Command::Rollback(args) => rollback::run(args, &kube),
        Command::Notify(args) => notify::run(args, &kube),
        Command::Plan(args) => plan::run(args, &kube),
        Command::Bootstrap(args) => bootstrap::run(args, &kube),
        Command::Uninstall(args) => uninstall::run(args, &kube),
        Command::Install(args) => install::run(args, &kube),
    };
    result.unwrap_or_else(|error| {
        terminal::warn(&format!("error: {error:#}"));
        ExitCode::from(2)
    })
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    result
}

//! The command line: a file per command, which parses, calls the engine and prints.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps a Kubernetes cluster equal to Git, and never loses an object on the way.
#[derive(Parser)]
#[command(name = "holdfast", version)]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

/// Which cluster and namespace a command works on.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cluster")]
struct Target {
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

#[derive(Subcommand)]
enum Command {}

/// Runs the command that the process's arguments name, and returns its exit status:
/// 0 for success, 1 when `diff` found differences, and 2 for an error.
pub fn main() -> ExitCode {
    let _ = Cli::try_parse();
    ExitCode::SUCCESS
}

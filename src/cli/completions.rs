use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, terminal};

/// Print the script that completes holdfast's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(holdfast completions bash)")]
pub struct Args {
    /// The shell that the script is for
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "holdfast", &mut script);
    terminal::write(&script)?;
    Ok(ExitCode::SUCCESS)
}

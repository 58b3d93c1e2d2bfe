use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};

use super::{KubeFlags, block_on, name, terminal};
use crate::api::Provider;
use crate::cluster::Resource;
use crate::cluster::events::{Details, Event, Recorded, Severity};
use crate::notification::{Message, Phase, Refusal, Sender};
use crate::view::notifications;

/// Try out a Provider
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast notify test slack -n flux-system")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a test message from this machine, and print the answer
    #[command(after_help = "Example:\n  holdfast notify test slack -n flux-system")]
    Test {
        /// The Provider, whose Secrets you must be allowed to read
        provider: String,
        /// The commit that gets a test status, for github, gitlab and gitea
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
}

pub fn run(
    Args { command: Command::Test { provider, commit } }: Args,
    kube: &KubeFlags,
) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let address = Resource::of::<Provider>()
            .at(kube.namespace(&client), &name::of_kind::<Provider>(&provider)?);
        let id = address.id();
        let object = client.get(&address).await?.with_context(|| format!("{id} does not exist"))?;
        let mut target =
            notifications::target(&client, &object).await?.map_err(|why| anyhow!("{id}: {why}"))?;
        let settings = target.settings.clone();
        if settings.spec.suspend {
            terminal::warning(&format!("{id} is suspended, so it gets no other message"));
        }
        let message = "This is a test of the Provider, from holdfast notify test.".into();
        let event = Event { severity: Severity::Normal, reason: "Test", message, revision: None };
        let details = Details {
            metadata: Vec::from_iter(commit.map(|it| ("commit", it))),
            ..Details::default()
        };
        let message = Message::new(
            Arc::new(Recorded::new(&settings.provider, &event, &details)),
            Phase::Once,
        );
        if !(settings.format.takes)(&message) {
            bail!(
                "{id} sets the status of a commit: name one with --commit, and all its 40 digits"
            );
        }
        match Sender::default().send(&mut target, &[message]).await {
            Ok(answers) => {
                answers.iter().try_for_each(|it| terminal::say(&format!("{id}: {it}")))?
            }
            Err(Refusal { why, answer, .. }) => {
                bail!("{}", format!("{id}: {why}\n{answer}").trim())
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

use super::name::{self, Deliverer};
use super::page::{Page, Row, Tone};
use super::{KubeFlags, block_on, terminal};
use crate::cluster::events::timestamp;
use crate::rollout::revision::{short, stands_for};
use crate::view::View;
use crate::view::history::{Attempt, Written};

/// List the last 20 attempts of a Kustomization or HelmRelease, or the objects that one changed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast history shop -n apps
  holdfast history shop -n apps 5d1c0a7e")]
pub struct Args {
    /// The Kustomization or HelmRelease
    #[arg(value_name = "[KIND/]NAME")]
    name: String,
    /// Name the objects of this revision: seven or more of its digits, its tag or its chart version
    revision: Option<String>,
    /// Print in this format, for scripts
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let (view, namespace) =
            (View { client: &client, warn: &terminal::warning }, kube.namespace(&client));
        let object = match name::deliverer(&client, namespace, &args.name).await? {
            Deliverer::Owner(object) => object,
            set => bail!(
                "each target of a set has its own history: holdfast get {} -n {namespace} names them",
                set.argument()
            ),
        };
        let owner = object.owner();
        let mut attempts = view
            .history(&object)
            .await
            .with_context(|| format!("the history of {owner} cannot be read"))?;
        match &args.revision {
            Some(text) => {
                attempts.retain(|it| stands_for(text.trim(), &it.revision));
                let look = format!("holdfast history {} -n {namespace}", owner.argument());
                ensure!(
                    !attempts.is_empty(),
                    "the history of {owner} has no revision {text}: {look} lists those that changed something"
                );
            }
            None => attempts.iter_mut().for_each(|it| it.objects = None),
        }
        let mut page = Page::new();
        match (args.output, &args.revision) {
            (Some(terminal::Format::Json), _) => page.say(&terminal::json(&attempts)?),
            (None, _) if attempts.is_empty() => {
                page.say(&format!("{owner} has attempted nothing yet."))
            }
            (None, None) => {
                let header = ["REVISION", "OUTCOME", "STARTED", "TOOK", "OBJECTS", "COMMIT"];
                page.table(&header, &Vec::from_iter(attempts.iter().map(row)));
            }
            (None, Some(_)) => attempts.iter().for_each(|it| describe(&mut page, it)),
        }
        page.print()?;
        Ok(ExitCode::SUCCESS)
    })
}

fn row(attempt: &Attempt) -> Row {
    let Attempt { revision, outcome, started, message, approved_by, pin, .. } = attempt;
    let changes = attempt.changes().unwrap_or("-".into());
    let cells = vec![
        short(revision),
        outcome.clone(),
        timestamp(*started),
        attempt.took().unwrap_or("-".into()),
        changes,
        commit(attempt).unwrap_or_default(),
    ];
    // The cause comes last.
    let cause = message.as_ref().and_then(|it| it.lines().last()).map(String::from);
    let notes =
        [pin.clone(), approved_by.as_ref().map(|user| format!("approved by {user}")), cause];
    Row { cells, tone: (1, tone(attempt)), notes: notes.into_iter().flatten().collect() }
}

fn describe(page: &mut Page, attempt: &Attempt) {
    if !page.text().is_empty() {
        page.say("");
    }
    page.field("Revision", &attempt.revision, Tone::Plain);
    page.field("Outcome", &attempt.outcome, tone(attempt));
    let fields = [
        ("Commit", commit(attempt)),
        ("Started", Some(timestamp(attempt.started))),
        ("Took", Some(attempt.took().unwrap_or("-".into()))),
        ("Approver", attempt.approved_by.clone()),
        ("Pin", attempt.pin.clone()),
        ("Message", attempt.message.clone()),
        ("Objects", Some(attempt.changes().unwrap_or("not known".into()))),
    ];
    for (label, text) in fields {
        text.iter().for_each(|text| page.field(label, text, Tone::Plain));
    }
    for Written { object, action } in attempt.objects.iter().flatten() {
        page.say(&format!("  {object} {action}"));
    }
    if attempt.unnamed() > 0 {
        page.say(&format!("  and {} that the history has no room to name", attempt.unnamed()));
    }
}

fn commit(attempt: &Attempt) -> Option<String> {
    Some(format!("{} ({})", attempt.subject.as_ref()?, attempt.author.as_ref()?))
}

fn tone(attempt: &Attempt) -> Tone {
    match attempt.outcome.as_str() {
        "Succeeded" => Tone::Good,
        _ if attempt.has_failed() => Tone::Bad,
        _ => Tone::Doubtful,
    }
}

mod against;
mod mask;
mod print;

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::local::{Local, Options};
use super::{KubeFlags, block_on, terminal};
use crate::changeset::hooks::Event;
use crate::changeset::{Action, Change, Skip};
use crate::delivery::{self, Delivered, Mode, Session};
use crate::manifest::{ObjectId, Redactor, yaml};
use crate::sync::Versions;

/// The action, as programs know it, that leaves an object in place and no longer manages it.
const UNMANAGE: &str = "release";
/// Past this, the lines of one object are compared more coarsely.
const COMPARISON_TIME: std::time::Duration = std::time::Duration::from_secs(2);

/// Show what applying a folder would change, and write nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  holdfast diff ./clusters/dev --name dev --prune\n  \
    holdfast diff ./clusters/dev --against origin/main\n\n\
    The exit status is 0 for no difference, 1 for differences, and 2 for an error.")]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Compare with the build of a Git revision, and ask no cluster
    #[arg(long, value_name = "REF")]
    against: Option<String>,
    /// Print for a program instead of a person
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
}

/// All that a diff shows. No secret is left in it.
#[derive(Default, Serialize)]
struct Findings {
    changes: Vec<Entry>,
    hooks: Vec<DueHook>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    object: String,
    action: &'static str,
    reason: Option<String>,
    /// In the unified format, with no file names.
    diff: Option<String>,
    #[serde(skip)]
    is_difference: bool,
}

#[derive(Serialize)]
struct DueHook {
    event: Event,
    object: String,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    let findings = match &args.against {
        Some(revision) => against::compare(&args.options.source, revision)?,
        None => block_on(compare_with_cluster(&args.options, kube))?,
    };
    if args.output.is_some() {
        terminal::say(&terminal::json(&findings)?)?;
    } else {
        terminal::write(print::text(&findings, terminal::wants_colour()).as_bytes())?;
        findings.warnings.iter().for_each(|text| terminal::warning(text));
    }
    findings.errors.iter().for_each(|text| terminal::warn(&format!("error: {text}")));
    let differs =
        !findings.hooks.is_empty() || findings.changes.iter().any(|one| one.is_difference);
    Ok(ExitCode::from(if findings.errors.is_empty() { differs.into() } else { 2 }))
}

async fn compare_with_cluster(options: &Options, kube: &KubeFlags) -> anyhow::Result<Findings> {
    let client = kube.connect().await?;
    let local = Local::open(options, kube, &client).await?;
    let (env, delivery) = local.delivery().await?;
    let outcome =
        delivery::run(&env, &delivery, &local.store, &mut Session::default(), Mode::Diff).await;
    let Delivered { report, mut diff, .. } = outcome.result?;
    let entry = |change: &Change| {
        Entry::new(change, diff.versions.remove(&change.id).unwrap_or_default(), &diff.secrets)
    };
    Ok(Findings {
        changes: report.changes.iter().filter_map(entry).collect(),
        hooks: diff.hooks.iter().map(|(event, id)| DueHook::new(*event, id)).collect(),
        errors: report.failures.iter().map(ToString::to_string).collect(),
        warnings: report.warnings,
    })
}

impl Entry {
    /// `None` for what is mere bookkeeping.
    fn new(
        Change { id, action }: &Change,
        mut versions: Versions,
        secrets: &Redactor,
    ) -> Option<Self> {
        let word = match action {
            Action::Create(_) => "create",
            Action::Update(_) => "update",
            Action::Adopt => "adopt",
            Action::Recreate => "recreate",
            Action::Delete => "prune",
            _ if action.is_routine() => return None,
            Action::Unmanage(_) => UNMANAGE,
            Action::Hold(_) => "hold",
            Action::Skip(_) => "skip",
        };
        mask::versions(id, &mut versions, secrets);
        let text = |version: &Option<Value>| yaml::print(version);
        let (before, after) = (text(&versions.before), text(&versions.after));
        let lines = TextDiff::configure().timeout(COMPARISON_TIME).diff_lines(&before, &after);
        Some(Self {
            object: secrets.redact(&id.to_string()),
            action: word,
            reason: action.reason().map(ToString::to_string),
            diff: (before != after).then(|| lines.unified_diff().to_string()),
            is_difference: !matches!(action, Action::Skip(why) if !matches!(why, Skip::OwnedElsewhere(_))),
        })
    }
}

impl DueHook {
    fn new(event: Event, id: &ObjectId) -> Self {
        Self { event, object: id.to_string() }
    }
}

mod against;
mod mask;
mod print;
mod releases;

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::local::{Local, Options};
use super::releases::Failure;
use super::{KubeFlags, block_on, terminal};
use crate::changeset::hooks::Event;
use crate::changeset::{Action, Change, Owner, Skip};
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
    /// Show a changed HelmRelease, but not what it would do to the objects of its chart
    #[arg(long)]
    no_releases: bool,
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
    /// The HelmRelease whose chart has the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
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
        Some(revision) => against::compare(&args.options.source, revision, !args.no_releases)?,
        None => block_on(compare_with_cluster(&args, kube))?,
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

async fn compare_with_cluster(args: &Args, kube: &KubeFlags) -> anyhow::Result<Findings> {
    let client = kube.connect().await?;
    let local = Local::open(&args.options, kube, &client).await?;
    let (env, delivery) = local.delivery().await?;
    let outcome =
        delivery::run(&env, &delivery, &local.store, &mut Session::default(), Mode::Diff).await;
    let (mut delivered, mut findings) = (outcome.result?, Findings::default());
    findings.add(&mut delivered, None);
    if !args.no_releases {
        releases::with_cluster(&env, &args.options.source, &delivered, &mut findings).await?;
    }
    Ok(findings)
}

impl Findings {
    fn add(&mut self, Delivered { report, diff, .. }: &mut Delivered, release: Option<&Owner>) {
        let entry = |change: &Change| {
            let versions = diff.versions.remove(&change.id).unwrap_or_default();
            Entry::new(change, versions, &diff.secrets, release)
        };
        self.changes.extend(report.changes.iter().filter_map(entry));
        self.hooks.extend(diff.hooks.iter().map(|(event, id)| DueHook::new(*event, id)));
        self.errors.extend(report.failures.iter().map(ToString::to_string));
        self.warnings.append(&mut report.warnings);
    }

    fn fail(&mut self, release: &Owner, failure: Failure) {
        match failure {
            Failure::Wrong(why) => self.errors.push(format!("{}: {why}", release.id())),
            Failure::Unknown(why) => {
                self.warnings.push(format!("the objects of {} are not shown: {why}", release.id()))
            }
        }
    }
}

impl Entry {
    /// `None` for what is mere bookkeeping.
    fn new(
        Change { id, action }: &Change,
        mut versions: Versions,
        secrets: &Redactor,
        release: Option<&Owner>,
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
            release: release.map(|owner| owner.id().to_string()),
            is_difference: !matches!(action, Action::Skip(why) if !matches!(why, Skip::OwnedElsewhere(_))),
        })
    }
}

impl DueHook {
    fn new(event: Event, id: &ObjectId) -> Self {
        Self { event, object: id.to_string() }
    }
}

//! One thing in full.

use crate::api::Commit;
use crate::cli::page::{Page, Tone, age};
use crate::rollout::revision::short;
use crate::sync::approve_command;
use crate::view::causes::{Cause, Causes};
use crate::view::owners::{Pinned, Release, Remark, Summary};
use crate::view::readiness::{Attention, Readiness};
use crate::view::sources::Source;

pub fn owner(page: &mut Page, summary: &Summary) {
    heading(page, &summary.readiness, summary.attention());
    let applied = summary.revision.as_deref().unwrap_or("none applied in full yet");
    revision(page, "Revision", applied, &summary.commit);
    if let Some(attempted) = summary.attempted_revision.as_ref().filter(|it| *it != applied) {
        revision(page, "Attempted", attempted, &summary.attempted_commit);
    }
    if let Some(Release { name, storage_namespace, revision, status, chart, .. }) = &summary.release
    {
        page.field(
            "Release",
            &format!("{storage_namespace}/{name}, revision {revision} of {chart}: {status}"),
            Tone::Plain,
        );
    }
    state(page, &summary.readiness);
    if summary.release.as_ref().is_some_and(|it| it.retries_exceeded) {
        let Readiness { name, namespace, .. } = &summary.readiness;
        let advice = format!(
            "none is left: change the chart or the values, or run flux reconcile helmrelease {name} -n {namespace} --reset"
        );
        page.field("Retries", &advice, Tone::Doubtful);
    }
    summary.waiting.iter().for_each(|waiting| page.field("Waiting", waiting, Tone::Plain));
    rollout(page, summary);
    if let Some(source) = &summary.source {
        let obstacle = source.readiness.obstacle().map(|why| format!(": {why}"));
        let tone = obstacle.as_ref().map_or(Tone::Plain, |_| tone(source.readiness.attention()));
        page.field(
            "Source",
            &format!("{}{}", source.reference(), obstacle.unwrap_or_default()),
            tone,
        );
    }
    summary.parent.iter().for_each(|parent| page.field("Parent", parent, Tone::Doubtful));
    if let Some(root) = &summary.root_cause {
        page.say(&format!("\nRoot cause: {}", root.chain.join(" -> ")));
        page.field("  Why", &root.why, Tone::Plain);
    }
    summary.causes.iter().for_each(|found| causes(page, found));
    for Remark { object, state, reason, advice } in &summary.objects {
        page.say(&format!("\n{object}: {state}"));
        page.field("  Why", reason, Tone::Plain);
        page.field("  To do", advice, Tone::Plain);
    }
    approvals(page, [summary]);
}

fn rollout(page: &mut Page, summary: &Summary) {
    let name = format!("{} -n {}", summary.owner().argument(), summary.readiness.namespace);
    summary.stage.iter().for_each(|stage| page.field("Stage", stage, Tone::Plain));
    summary.not_rolled_back.iter().for_each(|why| page.field("Rollback", why, Tone::Doubtful));
    if let Some(Pinned { message, ends_with_a_fix, revert, .. }) = &summary.pin {
        page.field("Pin", message, Tone::Doubtful);
        let revert = revert
            .as_ref()
            .map(|command| format!(", such as that of {command}"))
            .unwrap_or_default();
        let fix = if *ends_with_a_fix {
            format!("a fix ends it{revert}\nso does ")
        } else {
            format!("make Git agree with a commit{revert}\nthen end it with ")
        };
        page.field("  To do", &format!("{fix}holdfast resume {name}"), Tone::Plain);
    }
    if let Some(last) = &summary.last_attempt {
        let changes = last.changes().map(|it| format!("; objects: {it}")).unwrap_or_default();
        let (revision, age) = (short(&last.revision), age(Some(last.started)));
        page.field(
            "History",
            &format!("{revision}, {age} ago: {}{changes}", last.outcome),
            Tone::Plain,
        );
    }
}

pub fn source(page: &mut Page, source: &Source) {
    heading(page, &source.readiness, source.readiness.attention());
    revision(page, "Revision", source.revision.as_deref().unwrap_or("none yet"), &source.commit);
    state(page, &source.readiness);
}

/// For what has no more than its readiness.
pub fn plain(page: &mut Page, readiness: &Readiness) {
    heading(page, readiness, readiness.attention());
    state(page, readiness);
}

pub fn causes(page: &mut Page, Causes { causes, unread }: &Causes) {
    for Cause { object, part, reason, message, detail, log } in causes {
        page.say(&format!("\n{object}: {reason}"));
        part.iter().for_each(|part| page.field("  At", part, Tone::Plain));
        page.field("  Why", message, Tone::Plain);
        detail.iter().for_each(|detail| page.field("  Detail", detail, Tone::Plain));
        if !log.is_empty() {
            page.field("  Log", &log.join("\n"), Tone::Plain);
        }
    }
    unread.iter().for_each(|line| page.say(&format!("\n{line}")));
}

fn heading(page: &mut Page, state: &Readiness, attention: Attention) {
    page.field("Name", &state.key().to_string(), Tone::Plain);
    let since = state.since.map(|_| format!(", for {}", age(state.since)));
    page.field("Ready", &(readiness(state) + &since.unwrap_or_default()), tone(attention));
}

fn revision(page: &mut Page, label: &str, revision: &str, commit: &Option<Commit>) {
    let commit = commit.as_ref().map(|commit| format!("\n{commit}"));
    page.field(label, &format!("{revision}{}", commit.unwrap_or_default()), Tone::Plain);
}

fn state(page: &mut Page, readiness: &Readiness) {
    page.field("Message", &readiness.message, Tone::Plain);
    readiness.unhealthy.iter().for_each(|why| page.field("Unhealthy", why, Tone::Doubtful));
    readiness.pause_in_full().iter().for_each(|pause| page.field("State", pause, Tone::Doubtful));
}

/// For each that holds deletions, the command that approves exactly those.
pub(super) fn approvals<'a>(page: &mut Page, summaries: impl IntoIterator<Item = &'a Summary>) {
    let command =
        |it: &Summary| Some(format!("\n  {}", approve_command(&it.owner(), it.approval.as_ref()?)));
    let commands: String = summaries.into_iter().filter_map(command).collect();
    if !commands.is_empty() {
        page.say(&format!("\nTo let the held deletions go ahead:{commands}"));
    }
}

pub(super) fn readiness(state: &Readiness) -> String {
    match (state.ready, state.is_progressing) {
        (true, _) => "True".into(),
        (false, true) => format!("Unknown ({})", state.reason),
        (false, false) => format!("False ({})", state.reason),
    }
}

pub(super) fn tone(attention: Attention) -> Tone {
    match attention {
        Attention::Failing => Tone::Bad,
        Attention::Ready => Tone::Good,
        _ => Tone::Doubtful,
    }
}

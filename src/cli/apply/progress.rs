//! What an apply prints: a line for each thing done, a spinner on a terminal, and a summary.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use crate::changeset::Action;
use crate::cli::terminal;
use crate::manifest::{NamespacedName, ObjectId};
use crate::sync::record::NoteState;
use crate::sync::{Report, Waiting};

const TICK: Duration = Duration::from_millis(100);

pub struct Progress {
    owner: NamespacedName,
    /// Hidden unless standard error is a terminal.
    spinner: ProgressBar,
    last_wait: Mutex<String>,
}

impl Progress {
    pub fn start(owner: &NamespacedName) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {pos} done, {wide_msg}");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_message(format!("applying {owner}"))
            .with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(TICK);
        Self { owner: owner.clone(), spinner, last_wait: Mutex::default() }
    }

    pub fn line(&self, text: &str) {
        self.spinner.inc(1);
        self.spinner.set_message(format!("applying {}", self.owner));
        // Losing the output is no reason to stop halfway.
        let _ = self.spinner.suspend(|| terminal::say(text));
    }

    pub fn wait(&self, waiting: &Waiting) {
        let text = waiting.to_string();
        self.spinner.set_message(terminal::printable(&text));
        if self.spinner.is_hidden()
            && std::mem::replace(&mut *self.last_wait.lock(), text.clone()) != text
        {
            let _ = terminal::say(&text);
        }
    }

    /// Fails unless the apply is complete. `objects` is how many the build has.
    pub fn summarize(
        &self,
        report: &Report,
        changes: &BTreeMap<ObjectId, Action>,
        objects: usize,
    ) -> anyhow::Result<()> {
        self.spinner.finish_and_clear();
        report.warnings.iter().for_each(|warning| terminal::warning(warning));
        let mut problems: Vec<_> = report.failures.iter().map(ToString::to_string).collect();
        for note in report.state.record.notes.iter().filter(|note| !note.is_unmanaged) {
            let line = note.with_advice();
            match note.state {
                NoteState::OwnedElsewhere => problems.push(line),
                NoteState::Kept | NoteState::Shared => {}
                NoteState::HookFailed => {
                    terminal::say(&format!("{}: {}", note.object, note.advice))?
                }
                _ => terminal::say(&line)?,
            }
        }
        let counts = count(changes, report.is_complete().then_some(objects));
        if report.is_complete() {
            return Ok(terminal::say(&format!("Applied {}: {counts}.", self.owner))?);
        }
        problems.sort();
        bail!("{} was not applied in full ({counts}):\n{}", self.owner, problems.join("\n"))
    }
}

/// `2 created, 1 deleted, 7 unchanged`. Only a complete apply has looked at all its `objects`.
fn count(changes: &BTreeMap<ObjectId, Action>, objects: Option<usize>) -> String {
    let mut counts = indexmap::IndexMap::<_, usize>::new();
    let mut actions: Vec<_> = changes.values().collect();
    actions.sort_by_key(|action| !action.is_write());
    actions.iter().for_each(|action| *counts.entry(action.participle()).or_default() += 1);
    let in_build =
        actions.iter().filter(|action| action.is_write() || matches!(action, Action::Skip(_)));
    let unchanged = objects.unwrap_or(0).saturating_sub(in_build.count());
    counts.extend((unchanged > 0).then_some(("unchanged", unchanged)));
    let parts: Vec<_> = counts.iter().map(|(what, count)| format!("{count} {what}")).collect();
    if parts.is_empty() { "nothing changed".into() } else { parts.join(", ") }
}

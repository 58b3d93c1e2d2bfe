//! A diff for a person to read.

use indexmap::IndexMap;

use super::{DueHook, Entry, Findings, UNMANAGE};
use crate::cli::terminal::printable;

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

pub fn text(findings: &Findings, colour: bool) -> String {
    let mut text = String::new();
    let mut add = |line: &str, style: Option<&str>| {
        text += &match style.filter(|_| colour) {
            Some(style) => format!("\x1b[{style}m{}\x1b[0m\n", printable(line)),
            None => format!("{}\n", printable(line)),
        }
    };
    for Entry { object, action, reason, diff, release, .. } in &findings.changes {
        let reason = reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let aside = if *action == UNMANAGE { ", no longer managed" } else { "" };
        let release = release.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        add(&format!("{} {object}{release}{aside}{reason}", verb(action)), Some(BOLD));
        for line in diff.iter().flat_map(|diff| diff.lines().chain([""])) {
            let styles = [('-', RED), ('+', GREEN), ('@', CYAN)];
            add(
                line,
                styles.iter().find(|(sign, _)| line.starts_with(*sign)).map(|(_, style)| *style),
            );
        }
    }
    for DueHook { event, object } in &findings.hooks {
        add(&format!("run {event} hook {object}"), Some(BOLD));
    }
    summary(findings).iter().for_each(|summary| add(summary, None));
    text
}

fn verb(action: &str) -> &str {
    if action == UNMANAGE { "leave" } else { action }
}

fn summary(findings: &Findings) -> Option<String> {
    let mut counts = IndexMap::<_, usize>::new();
    let actions =
        findings.changes.iter().filter(|one| one.is_difference).map(|one| verb(one.action));
    for action in actions.chain(findings.hooks.iter().map(|_| "run")) {
        *counts.entry(action).or_default() += 1;
    }
    let parts: Vec<_> =
        counts.iter().map(|(action, count)| format!("{count} to {action}")).collect();
    match parts.is_empty() {
        true => findings.errors.is_empty().then(|| "No differences.".into()),
        false => Some(format!("{}.", parts.join(", "))),
    }
}

//! A diff for a person to read.

use crate::cli::terminal::{self, printable};
use crate::delivery::findings::{DueHook, Entry, Findings};

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

/// With its warnings and errors on standard error.
pub fn all(findings: &Findings) -> std::io::Result<()> {
    terminal::write(text(findings, terminal::wants_colour()).as_bytes())?;
    findings.warnings.iter().for_each(|text| terminal::warning(text));
    errors(findings);
    Ok(())
}

pub fn errors(findings: &Findings) {
    findings.errors.iter().for_each(|text| terminal::warn(&format!("error: {text}")));
}

fn text(findings: &Findings, colour: bool) -> String {
    let mut text = String::new();
    let mut add = |line: &str, style: Option<&str>| {
        text += &match style.filter(|_| colour) {
            Some(style) => format!("\x1b[{style}m{}\x1b[0m\n", printable(line)),
            None => format!("{}\n", printable(line)),
        }
    };
    for entry @ Entry { object, reason, diff, release, .. } in &findings.changes {
        let reason = reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let aside = if entry.is_unmanaged() { ", no longer managed" } else { "" };
        let release = release.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        add(&format!("{} {object}{release}{aside}{reason}", entry.verb()), Some(BOLD));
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
    match findings.summary() {
        Some(summary) => add(&format!("{summary}."), None),
        None if findings.errors.is_empty() => add("No differences.", None),
        None => {}
    }
    text
}

//! Printing: it never panics on a closed pipe, and text from a cluster or a file stays text.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};

use parking_lot::Mutex;

use crate::action::Report;
pub use crate::manifest::printable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
}

/// JSON that stays valid when it is made [`printable`].
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let escape = |c: char| {
        if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
    };
    Ok(serde_json::to_string_pretty(value)?.chars().map(escape).collect())
}

/// Writes to standard output as is. A reader that has left, such as `head`, is no error.
pub fn write(output: &[u8]) -> io::Result<()> {
    write_while_read(output).map(drop)
}

/// The same, and tells whether the reader is still there.
pub fn write_while_read(output: &[u8]) -> io::Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true),
    }
}

/// Prints a line to standard output.
pub fn say(text: &str) -> io::Result<()> {
    write(format!("{}\n", printable(text)).as_bytes())
}

/// Prints a line to standard error.
pub fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

pub fn warning(text: &str) {
    warn(&format!("warning: {text}"));
}

/// For a command that looks again and again.
pub fn warning_once(text: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().insert(text.into()) {
        warning(text);
    }
}

pub fn report(Report { done, warnings, failure }: Report) -> anyhow::Result<()> {
    done.iter().try_for_each(|line| say(line))?;
    warnings.iter().for_each(|line| warning(line));
    failure.map_or(Ok(()), Err)
}

/// Whether there is a person to ask.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

/// Asks on standard error. Anything but a yes is a no.
pub fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Whether standard output is to be coloured, by the conventions of NO_COLOR and CLICOLOR_FORCE.
pub fn wants_colour() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || io::stdout().is_terminal())
}

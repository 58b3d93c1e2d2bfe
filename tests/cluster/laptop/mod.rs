//! `holdfast diff` and `holdfast apply`.

mod apply;
mod diff;
mod help;
mod kubeconfig;
mod peers;
mod random;
mod watch;

use std::process::Command;

use crate::support::*;

/// The actions that a run of `diff` announces, as `action name`, and its exit status.
#[track_caller]
fn announced(diff: &mut Command) -> (Vec<String>, i32) {
    let output = diff.args(["-o", "json"]).run();
    let findings: Value =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let line = |change: &Value| {
        format!(
            "{} {}",
            text(&change["action"]),
            text(&change["object"]).rsplit('/').next().unwrap()
        )
    };
    let mut lines: Vec<_> = findings["changes"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    (lines, output.code.unwrap())
}

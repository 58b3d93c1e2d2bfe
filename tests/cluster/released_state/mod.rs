//! What the first release stored still opens whole. `fixtures/README.md` says how it was made.

mod migration;
mod plan;
mod records;
mod restore;

use crate::support::*;

/// Each object that `holdfast get NAME` lists, with its state, sorted.
fn listed(t: &Scenario, name: &str) -> Vec<String> {
    let report = t.report(name);
    let rows = report["objects"].as_array().unwrap().iter();
    let mut rows: Vec<_> =
        rows.map(|row| format!("{} {}", text(&row["object"]), text(&row["state"]))).collect();
    rows.sort();
    rows
}

//! The changes that a person says yes to, deletions first.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use super::Request;
use crate::delivery::findings::{Entry, Findings};
use crate::manifest::{ObjectId, some_of};
use crate::sync::record::Note;
use crate::ui::parts::{Tone, badge, count, paged, sentence};
use crate::ui::route::Route;
use crate::view::tree::Node;

const PER_PAGE: usize = 100;
const MOST_LINES: usize = 2000;

struct Change<'a> {
    object: String,
    verb: &'a str,
    deletes: bool,
    reason: Option<&'a str>,
    diff: Option<&'a str>,
}

impl<'a> From<&'a Entry> for Change<'a> {
    fn from(entry: &'a Entry) -> Self {
        let (object, verb) = (entry.object.clone(), entry.verb());
        Self {
            object,
            verb,
            deletes: entry.deletes(),
            reason: entry.reason.as_deref(),
            diff: entry.diff.as_deref(),
        }
    }
}

/// With the findings goes whether they have every change. `held` are deletions that a yes lets go.
pub async fn changes(
    request: &Request<'_>,
    route: &Route,
    (findings, is_whole): (&[&Findings], bool),
    held: &[Note],
) -> Markup {
    let held = held.iter().map(|it| Change {
        object: it.object.to_string(),
        verb: "prune",
        deletes: true,
        reason: Some(&it.reason),
        diff: None,
    });
    let mut all = Vec::from_iter(held);
    let let_go = HashSet::<_>::from_iter(all.iter().map(|it| it.object.clone()));
    all.extend(
        findings
            .iter()
            .flat_map(|it| &it.changes)
            .filter(|it| !let_go.contains(&it.object))
            .map(Change::from),
    );
    all.sort_by_key(|it| !it.deletes);
    let (deletions, (shown, pages)) =
        (all.partition_point(|it| it.deletes), paged(&all, PER_PAGE, route));
    let is_whole = is_whole && findings.iter().all(|it| it.errors.is_empty());
    let is_deleted =
        |id: &ObjectId| shown.iter().any(|it| it.deletes && it.object == id.to_string());
    let mut tree = None;
    if shown.iter().any(|it| it.deletes) {
        tree = Some(
            request
                .view
                .tree_through(&request.subject.address().id(), &request.object, &is_deleted)
                .await,
        );
    }
    let live: HashMap<_, _> =
        tree.iter().flat_map(|it| &it.children).map(|it| (it.object.as_str(), it)).collect();
    html! {
        @for error in findings.iter().flat_map(|it| &it.errors) { p.banner.bad.message { (sentence(error)) } }
        @for warning in findings.iter().flat_map(|it| &it.warnings) { p.banner.ask.message { (sentence(warning)) } }
        p #totals .buttons {
            @if deletions > 0 { (badge(Tone::Bad, &format!("Deletes {}", count(deletions, "object")))) } @else if is_whole { (badge(Tone::Good, "Deletes nothing")) }
            @if !is_whole { (badge(Tone::Ask, "Not all changes are known")) }
            @for summary in findings.iter().filter_map(|it| it.summary()) { span { (summary) } }
        }
        @for one in shown { (change(one, live.get(one.object.as_str()).copied(), all.len() <= 20)) }
        (pages)
        @for hook in findings.iter().flat_map(|it| &it.hooks).take(PER_PAGE) { p.panel { "Runs the " (hook.event) " hook " (hook.object) } }
    }
}

fn change(change: &Change, live: Option<&Node>, is_open: bool) -> Markup {
    let title = html! { span.verb { (change.verb) } " " b { (change.object) } };
    html! {
        div.change.deletes[change.deletes] {
            @if let Some(diff) = change.diff { details open[is_open && !change.deletes] { summary { (title) } (lines(diff)) } }
            @else { p.title { (title) } }
            @if let Some(reason) = change.reason { p.message { (sentence(reason)) } }
            @if change.deletes { @if let Some(text) = takes_along(&change.object, live) { p.along { b { "Takes along: " } (text) } } }
        }
    }
}

fn takes_along(object: &str, live: Option<&Node>) -> Option<String> {
    let parts = Vec::from_iter(live.iter().flat_map(|it| &it.children).map(|it| &it.object));
    let named = (!parts.is_empty()).then(|| some_of(&parts, 5));
    Some(match object.split('/').next()? {
        "Namespace" => "every object in it.".into(),
        "CustomResourceDefinition" => "every object of its kind.".into(),
        "PersistentVolumeClaim" | "PersistentVolume" => {
            "the volume's data, unless its reclaim policy is Retain.".into()
        }
        "Kustomization" | "KustomizationSet" => format!("{}, as far as it prunes.", named?),
        _ => format!("{}.", named?),
    })
}

fn lines(diff: &str) -> Markup {
    let more = diff.lines().count().saturating_sub(MOST_LINES);
    html! {
        pre.diff {
            @for line in diff.lines().take(MOST_LINES) {
                @match line.chars().next() {
                    Some('+') => ins { (line) },
                    Some('-') => del { (line) },
                    Some('@') => span.muted { (line) },
                    _ => span { (line) },
                }
            }
            @if more > 0 { b { (more) " more lines, which the command below prints" } }
        }
    }
}

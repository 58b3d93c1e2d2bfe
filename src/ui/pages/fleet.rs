//! KustomizationSets: stages as columns, and targets as cells.

use std::collections::HashMap;

use indexmap::IndexSet;
use maud::{Markup, html};

use crate::rollout::revision::short;
use crate::rollout::stages::Phase;
use crate::ui::layout::Page;
use crate::ui::parts::{
    self, Tone, badge, count, empty, heading, label, link, paged, sentence, time,
};
use crate::ui::route::{Action, Kind, Route, Subject};
use crate::view::overview::Overview;
use crate::view::owners::Summary;
use crate::view::sets::{Set, Stage};

const SETS_PER_PAGE: usize = 10;
const CELLS_IN_THE_LIST: usize = 12;
const MOST_CELLS: usize = 500;
const COLOURS: usize = 4;

pub fn all(overview: &Overview, route: &Route) -> Page {
    let mut sets = Vec::from_iter(&overview.sets);
    sets.sort_by_key(|it| it.attention());
    let (shown, pages) = paged(&sets, SETS_PER_PAGE, route);
    let body = html! {
        @if sets.is_empty() {
            (empty(
                "There are no fleets",
                "A KustomizationSet applies one path to many clusters, stage by stage.",
                "kubectl explain kustomizationset.spec",
            ))
        } @else {
            header.heading { div { p.muted { "KustomizationSets, stage by stage" } h1 { "Fleets" } } }
            @for set in shown {
                @let (subject, concern) = (Subject { kind: Kind::Set, key: set.readiness.key() }, set.concern());
                section id={ "set" (subject.href()) } {
                    h2 { (link(&subject)) " " (parts::state(concern.state)) }
                    (board(overview, set, &subject, CELLS_IN_THE_LIST))
                }
            }
            (pages)
        }
    };
    Page::new("Fleets", body)
}

pub fn one(overview: &Overview, subject: &Subject) -> Option<Page> {
    let set = overview.sets.iter().find(|it| it.readiness.key() == subject.key)?;
    let (paused, mut members) =
        (set.readiness.paused, overview.owners().filter(|it| it.is_of(&subject.key)));
    let actions = [
        (Action::Approve, set.stages.iter().any(|it| it.approval.is_some())),
        (Action::Reconcile, true),
        (Action::Pause, !paused),
        (Action::Resume, paused || members.any(|it| it.pin.is_some())),
        (Action::Rollback, true),
    ];
    let body = html! {
        (heading(subject, &set.concern(), &actions))
        section #stages { h2 { @if set.stages.is_empty() { "Targets" } @else { "Stages" } } (board(overview, set, subject, MOST_CELLS)) }
    };
    Some(Page::new(&set.readiness.name, body))
}

fn board(overview: &Overview, set: &Set, subject: &Subject, most: usize) -> Markup {
    let mut members =
        Vec::from_iter(overview.kustomizations.iter().filter(|it| it.is_of(&subject.key)));
    let order =
        |it: &Summary| set.stages.iter().position(|stage| Some(&stage.name) == it.stage.as_ref());
    members.sort_by_cached_key(|it| (order(it), it.attention()));
    let revisions =
        IndexSet::<_>::from_iter(members.iter().filter_map(|it| it.revision.as_deref()));
    let subjects: HashMap<_, _> = members
        .iter()
        .filter_map(|it| Some((it.revision.as_deref()?, &it.commit.as_ref()?.subject)))
        .collect();
    let cells = |stage: Option<usize>| {
        let members = Vec::from_iter(members.iter().filter(|it| order(it) == stage));
        html! {
            @if !members.is_empty() { ul.cells { @for member in members.iter().take(most) { (cell(member, &revisions)) } } }
            @if members.len() > most { p.muted { "and " (members.len() - most) " more" } }
        }
    };
    let unstaged = cells(None);
    html! {
        div.board {
            @for (index, stage) in set.stages.iter().enumerate() { div.panel.stage { (about(stage, subject)) (cells(Some(index))) } }
            @if !unstaged.0.is_empty() || set.stages.is_empty() {
                div.panel.stage {
                    h3 { @if set.stages.is_empty() { (count(members.len(), "target")) } @else { "In no stage" } }
                    (unstaged)
                }
            }
        }
        ul.legend {
            @for (index, revision) in revisions.iter().enumerate().take(most) {
                li { (mark(index)) code { (short(revision)) } @if let Some(subject) = subjects.get(revision) { (subject) } }
            }
        }
    }
}

fn about(stage: &Stage, subject: &Subject) -> Markup {
    let (tone, phase) = match stage.phase {
        Phase::Pending => (Tone::Still, "Pending"),
        Phase::Progressing => (Tone::Busy, "Progressing"),
        Phase::Soaking => (Tone::Busy, "Soaking"),
        Phase::Passed => (Tone::Good, "Passed"),
        Phase::Halted => (Tone::Bad, "Halted"),
        Phase::Stopped => (Tone::Still, "Stopped"),
        Phase::Skipped => (Tone::Still, "Skipped"),
    };
    html! {
        h3 { (stage.name) " " (badge(tone, phase)) }
        p.muted { (stage.healthy) " of " (stage.targets) " healthy" @if let Some(user) = &stage.approved_by { " · approved by " (user) } }
        @if stage.soaks_until.is_some() { p { "The soak ends " b { (time(stage.soaks_until)) } "." } }
        @else if stage.phase != Phase::Passed { p.message.clamped { (sentence(&stage.message)) } }
        @if let Some(next) = &stage.next {
            p { code { (next) } @if stage.approval.is_some() { " waits for approval." } @else { " comes next." } }
            @if stage.approval.is_some() { p { (parts::button(subject, Action::Approve)) } }
        }
    }
}

/// A revision has a colour, and a number for those who do not see it.
fn mark(index: usize) -> Markup {
    html! { span.mark.{ "r" (index % COLOURS) } { (index + 1) } }
}

fn cell(member: &Summary, revisions: &IndexSet<&str>) -> Markup {
    let (concern, name) =
        (member.concern(), member.target.as_ref().unwrap_or(&member.readiness.name));
    let index = member.revision.as_deref().and_then(|it| revisions.get_index_of(it));
    let content = html! {
        @if let Some(index) = index { (mark(index)) }
        span.target { (name) }
        (badge(concern.state.into(), label(concern.state)))
    };
    html! {
        li.cell.(index.map(|it| format!("r{}", it % COLOURS)).unwrap_or_default()) data-key=(name) title=(concern.reason) {
            @if member.is_only_a_fault() { div { (content) } p.message { (sentence(&concern.reason)) } }
            @else { a href=(Subject::from(member.owner()).href()) { (content) } }
        }
    }
}

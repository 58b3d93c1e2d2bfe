//! One Kustomization or HelmRelease.

use maud::{Markup, html};

use crate::manifest::NamespacedName;
use crate::rollout::revision::short;
use crate::ui::layout::Page;
use crate::ui::parts::{self, Tone, badge, command, heading, link, revision, sentence, time};
use crate::ui::route::{Action, Kind, Section, Subject};
use crate::view::events::Event;
use crate::view::history::Attempt;
use crate::view::owners::Summary;
use crate::view::tree::{Node, State};

/// Below one node, and in one list.
const MOST_ITEMS: usize = 100;
/// In the whole tree.
const MOST_NODES: usize = 1000;

/// `history` is `None` where it could not be read.
pub fn page(summary: &Summary, tree: &Node, events: &[Event], history: Option<&[Attempt]>) -> Page {
    let (subject, state) = (Subject::from(summary.owner()), &summary.readiness);
    let has_review =
        summary.awaits_approval || summary.approval.is_some() || summary.awaits_migration;
    let actions = [
        (Action::Approve, has_review),
        (Action::Reconcile, !state.paused),
        (Action::Pause, !state.paused),
        (Action::Resume, state.paused || summary.pin.is_some()),
        (Action::Rollback, history.is_some_and(|it| it.len() > 1)),
    ];
    let mut room = MOST_NODES;
    let body = html! {
        (heading(&subject, &summary.concern(), &actions))
        (facts(summary))
        (why(summary))
        div #columns .columns {
            div {
                section #objects {
                    h2 { "Objects" }
                    div.panel { @if tree.children.is_empty() { p.muted { "None to show." } } @else { (branches(&tree.children, &mut room)) } }
                }
                (remarks(summary))
                (self::events(events))
            }
            section #history {
                h2 { "History" }
                @match history {
                    None => p.panel.muted { "It cannot be read." },
                    Some([]) => p.panel.muted { "Nothing has been attempted yet." },
                    Some(all) => ol.panel.timeline { @for one in all { (attempt(&subject, one, summary.revision.as_deref())) } },
                }
            }
        }
    };
    Page::new(&state.name, body)
}

fn facts(summary: &Summary) -> Markup {
    let attempted =
        summary.attempted_revision.as_deref().filter(|it| Some(*it) != summary.revision.as_deref());
    let (key, namespace) = (summary.readiness.key(), &summary.readiness.namespace);
    let graph = Section::Dependencies.route().with("ns", namespace).with("q", &key.to_string());
    html! {
        dl #facts .facts {
            div { dt { "In force" } dd { (revision(summary.revision.as_deref(), summary.commit.as_ref())) } }
            @if attempted.is_some() { div { dt { "Attempted" } dd { (revision(attempted, summary.attempted_commit.as_ref())) } } }
            @if let Some(source) = &summary.source {
                div {
                    dt { "Source" }
                    dd {
                        (link(&Subject { kind: Kind::Source(source.kind), key: source.readiness.key() }))
                        span.commit { (parts::state(source.readiness.concern().state)) }
                    }
                }
            }
            @if let Some(release) = &summary.release {
                div { dt { "Helm release" } dd { (release.chart) span.commit.muted { "revision " (release.revision) ", " (release.status) } } }
            }
            @if let Some(set) = &summary.set {
                div {
                    dt { "Fleet" }
                    dd {
                        (link(&Subject { kind: Kind::Set, key: NamespacedName::new(namespace, set) }))
                        @if let Some(stage) = &summary.stage { span.commit.muted { "stage " (stage) } }
                    }
                }
            }
            @if summary.applied_by.is_some() || !summary.depends_on.is_empty() {
                div {
                    dt { "Comes after" }
                    dd {
                        @for owner in summary.applied_by.iter().chain(&summary.depends_on).take(5) { span.commit { (link(&owner.clone().into())) } }
                        a href=(graph.href()) { "See the graph" }
                    }
                }
            }
        }
    }
}

/// All that holds it up, besides what the heading says.
fn why(summary: &Summary) -> Markup {
    let (said, pause) = (summary.concern().reason, summary.readiness.pause_in_full());
    let pin = summary.pin.as_ref();
    let notes = [
        pause.as_ref(),
        summary.waiting.as_ref(),
        summary.not_rolled_back.as_ref(),
        summary.parent.as_ref(),
        pin.map(|it| &it.message),
    ];
    let notes = Vec::from_iter(
        notes
            .into_iter()
            .flatten()
            .filter(|it| !said.contains(it.lines().next().unwrap_or_default())),
    );
    let content = html! {
        @if let Some(root) = &summary.root_cause {
            p { "It waits for " @for (index, owner) in root.owners.iter().enumerate() { @if index > 0 { ", which waits for " } (link(&owner.clone().into())) } "." }
            p.message { (sentence(&root.why)) }
        }
        @for note in notes { p.message { (sentence(note)) } }
        @if let Some(pin) = pin {
            p { @if pin.ends_with_a_fix { "A fix ends the pin, and so does Resume." } @else { "Only Resume ends the pin." } }
            @if let Some(revert) = &pin.revert { p { "To undo it in Git:" } (command(revert)) }
        }
        @if let Some(causes) = &summary.causes { (parts::causes(causes)) }
    };
    html! { @if !content.0.is_empty() { section #why { h2 { "Why, and what next" } div.panel { (content) } } } }
}

/// What is not healthy comes first, and is open.
fn branches(nodes: &[Node], room: &mut usize) -> Markup {
    let mut sorted = Vec::from_iter(nodes);
    sorted.sort_by_cached_key(|it| is_well(it));
    sorted.truncate(MOST_ITEMS.min(*room));
    *room -= sorted.len();
    html! {
        ul.tree {
            @for node in &sorted {
                li data-key=(node.object) {
                    @let open = html! { @if let Some(subject) = node.home.as_ref().and_then(Subject::of) { a.open href=(subject.href()) { "Open " (subject.key.name) } } };
                    @if node.children.is_empty() { div.node { (line(node)) } (open) }
                    @else {
                        details open[!is_well(node)] {
                            summary.node { (line(node)) }
                            (open)
                            (branches(&node.children, room))
                        }
                    }
                }
            }
            @if nodes.len() > sorted.len() { li.muted { (nodes.len() - sorted.len()) " more, which holdfast tree lists" } }
        }
    }
}

fn is_well(node: &Node) -> bool {
    node.health == State::Healthy && node.children.iter().all(is_well)
}

fn line(node: &Node) -> Markup {
    let (tone, health) = match node.health {
        State::Healthy => (Tone::Good, "Healthy"),
        State::Progressing => (Tone::Busy, "Progressing"),
        State::Failed => (Tone::Bad, "Failed"),
        State::Missing => (Tone::Bad, "Missing"),
        State::Paused => (Tone::Still, "Paused"),
        State::Unknown => (Tone::Still, "Unknown"),
    };
    let (kind, name) = node.object.split_once('/').unwrap_or(("", &node.object));
    html! {
        span { span.kind { (kind) } " " (name) } " " (badge(tone, health))
        @if let Some(reason) = node.reason.as_deref().and_then(|it| it.lines().next()) { span.reason { (reason) } }
    }
}

fn remarks(summary: &Summary) -> Markup {
    html! {
        @if !summary.objects.is_empty() {
            section #remarks {
                h2 { "Not as Git has it" }
                ul.panel.entries {
                    @for remark in summary.objects.iter().take(MOST_ITEMS) {
                        li {
                            p { b { (remark.object) } " " span.kind { (remark.state) } }
                            p.message { (sentence(&remark.reason)) }
                            p.message.muted { (sentence(&remark.advice)) }
                        }
                    }
                    @if summary.objects.len() > MOST_ITEMS { li.muted { (summary.objects.len() - MOST_ITEMS) " more, which holdfast get lists" } }
                }
            }
        }
    }
}

pub fn events(events: &[Event]) -> Markup {
    html! {
        section #events {
            h2 { "Events" }
            ul.panel.entries {
                @for event in events {
                    li {
                        p { @if event.is_warning { (badge(Tone::Bad, &event.reason)) } @else { b { (event.reason) } } " " span.muted { (time(event.time)) } }
                        p.message.clamped { (event.message) }
                    }
                }
                @if events.is_empty() { li.muted { "None to show. Kubernetes keeps them for an hour." } }
            }
        }
    }
}

fn attempt(subject: &Subject, attempt: &Attempt, in_force: Option<&str>) -> Markup {
    let tone = match attempt.outcome.as_str() {
        "Succeeded" => Tone::Good,
        _ if attempt.has_failed() => Tone::Bad,
        _ => Tone::Busy,
    };
    let approver = attempt.approved_by.as_ref().map(|user| format!("approved by {user}"));
    let details = [attempt.author.clone(), attempt.took().map(|it| format!("took {it}")), approver];
    let written = attempt.objects.as_deref().unwrap_or_default();
    html! {
        li data-key=(attempt.started.timestamp_micros()) {
            p { (badge(tone, &attempt.outcome)) " " code { (short(&attempt.revision)) } }
            @if let Some(subject) = &attempt.subject { p { b { (subject) } } }
            p.muted { (time(Some(attempt.started))) @for detail in details.iter().flatten() { " · " (detail) } }
            @for note in [attempt.pin.as_deref(), attempt.message.as_deref().and_then(|it| it.lines().last())].into_iter().flatten() {
                p.message { (sentence(note)) }
            }
            @if !written.is_empty() {
                details {
                    summary { (attempt.changes().unwrap_or_default()) }
                    ul { @for one in written.iter().take(MOST_ITEMS) { li { (one.object) " " span.muted { (one.action) } } } }
                    @let more = written.len().saturating_sub(MOST_ITEMS) + attempt.unnamed();
                    @if more > 0 { p.muted { "and " (more) " more" } }
                }
            }
            @if tone == Tone::Good && Some(attempt.revision.as_str()) != in_force {
                p { a href=(subject.action(Action::Rollback).with("to", &attempt.revision).href()) { "Roll back to " (short(&attempt.revision)) } }
            }
        }
    }
}

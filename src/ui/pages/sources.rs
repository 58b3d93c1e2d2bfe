//! Sources of every kind.

use maud::html;

use super::overview::{list, rows_of_sources};
use super::owner;
use crate::ui::layout::Page;
use crate::ui::parts::{empty, heading, revision, sentence, time};
use crate::ui::route::{Action, Route, Subject};
use crate::view::events::Event;
use crate::view::overview::Overview;
use crate::view::sources::Source;

pub fn all(overview: &Overview, route: &Route) -> Page {
    let body = html! {
        @if overview.sources.is_empty() {
            (empty(
                "There are no sources",
                "A source is a Git repository, an OCI artifact, a bucket or a chart.",
                "flux create source git apps -n default --url https://example.com/team/apps --branch main",
            ))
        } @else {
            header.heading { div { p.muted { "Where revisions come from" } h1 { "Sources" } } }
            (list(rows_of_sources(overview).collect(), route, ""))
        }
    };
    Page::new("Sources", body)
}

pub fn one(subject: &Subject, source: &Source, events: &[Event]) -> Page {
    let state = &source.readiness;
    let actions = [
        (Action::Reconcile, !state.paused),
        (Action::Pause, !state.paused),
        (Action::Resume, state.paused),
    ];
    let body = html! {
        (heading(subject, &state.concern(), &actions))
        dl.facts {
            div { dt { "Newest revision" } dd { (revision(source.revision.as_deref(), source.commit.as_ref())) } }
            @if state.ready { div { dt { "Status" } dd { (sentence(&state.message)) } } }
            div { dt { "Since" } dd { (time(state.since)) } }
        }
        (owner::events(events))
    };
    Page::new(&state.name, body)
}

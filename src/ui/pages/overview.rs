//! What needs attention, and then everything.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::api::Commit;
use crate::ui::layout::Page;
use crate::ui::parts::{
    self, Tone, command, count, empty, label, link, paged, revision, sentence, time,
};
use crate::ui::route::{Action, Kind, Route, Subject};
use crate::view::concern::{Concern, State};
use crate::view::live::Snapshot;
use crate::view::overview::Overview;
use crate::view::readiness::Readiness;

const MOST_CARDS: usize = 12;
const ROWS_PER_PAGE: usize = 50;
const LONGEST_REASON: usize = 300;

pub struct Row<'a> {
    kind: Kind,
    readiness: &'a Readiness,
    concern: Concern,
    revision: Option<&'a str>,
    commit: Option<&'a Commit>,
    has_review: bool,
}

impl<'a> Row<'a> {
    fn new(kind: Kind, readiness: &'a Readiness, concern: Concern) -> Self {
        let has_review = concern.state == State::NeedsApproval;
        Self { kind, readiness, concern, revision: None, commit: None, has_review }
    }

    fn subject(&self) -> Subject {
        Subject { kind: self.kind, key: self.readiness.key() }
    }

    fn has(&self, words: &[String]) -> bool {
        words.is_empty() || {
            let (subject, revision) =
                (self.commit.map_or("", |it| &it.subject), self.revision.unwrap_or_default());
            let text =
                format!("{} {} {revision} {subject}", self.readiness.key(), self.concern.reason)
                    .to_lowercase();
            words.iter().all(|word| text.contains(word))
        }
    }
}

pub fn rows_of_sources(overview: &Overview) -> impl Iterator<Item = Row<'_>> {
    overview.sources.iter().map(|it| Row {
        revision: it.revision.as_deref(),
        commit: it.commit.as_ref(),
        ..Row::new(Kind::Source(it.kind), &it.readiness, it.readiness.concern())
    })
}

pub fn page(Snapshot { overview, is_whole, .. }: &Snapshot, route: &Route, scope: &str) -> Page {
    let owners = overview.owners().map(|it| Row {
        revision: it.revision.as_deref(),
        commit: it.commit.as_ref(),
        has_review: it.awaits_approval || it.approval.is_some(),
        ..Row::new(Kind::Owner(it.kind), &it.readiness, it.concern())
    });
    let sets = overview.sets.iter().map(|it| Row::new(Kind::Set, &it.readiness, it.concern()));
    let mut rows = Vec::from_iter(owners.chain(sets).chain(rows_of_sources(overview)));
    if rows.is_empty() && *is_whole {
        return first_run(scope);
    }
    rows.sort_by_key(|it| it.concern.state);
    let wanted = rows.partition_point(|it| it.concern.state.needs_attention());
    let headline = match wanted {
        _ if !is_whole => "Still reading the cluster".into(),
        0 => "Nothing needs you".into(),
        1 => "1 thing needs you".into(),
        _ => format!("{wanted} things need you"),
    };
    let totals = [
        (overview.owners().count() - overview.releases.len(), "Kustomization"),
        (overview.releases.len(), "HelmRelease"),
        (overview.sets.len(), "fleet"),
        (overview.sources.len(), "source"),
    ];
    let totals = Vec::from_iter(
        totals.iter().filter(|it| it.0 > 0).map(|(number, noun)| count(*number, noun)),
    );
    let body = html! {
        header.heading {
            div {
                p.muted { (totals.join(" · ")) @if !scope.is_empty() { " · only the namespace " (scope) " is shown" } }
                h1 { (headline) }
            }
        }
        @if wanted > 0 {
            section #attention aria-label="What needs attention" {
                ul.cards { @for row in cards(&rows[..wanted]) { (card(row)) } }
                @if wanted > MOST_CARDS { p.muted { (wanted - MOST_CARDS) " more are at the top of the list below." } }
            }
        }
        section #everything { h2 { "Everything" } (list(rows, route, scope)) }
    };
    Page::new(if wanted > 0 { format!("({wanted}) Overview") } else { "Overview".into() }, body)
}

/// The states take turns, so that a hundred failures hide no approval.
fn cards<'a>(rows: &'a [Row<'a>]) -> Vec<&'a Row<'a>> {
    let by_state = rows.chunk_by(|a, b| a.concern.state == b.concern.state);
    let mut turns = Vec::from_iter(by_state.flat_map(|it| it.iter().take(MOST_CARDS).enumerate()));
    turns.sort_by_key(|(turn, _)| *turn);
    let mut cards = Vec::from_iter(turns.into_iter().take(MOST_CARDS).map(|(_, row)| row));
    cards.sort_by_key(|it| it.concern.state);
    cards
}

fn card(row: &Row) -> Markup {
    let (subject, state) = (row.subject(), row.concern.state);
    html! {
        li.card.(Tone::from(state).class()) id={ "card" (subject.href()) } {
            div { (parts::state(state)) }
            div {
                p { (link(&subject)) " " span.kind { (row.kind.name()) } }
                p.message { (brief(&row.concern.reason)) }
            }
            div.buttons {
                @if row.has_review { (parts::button(&subject, Action::Approve)) }
                @else if row.readiness.paused { (parts::button(&subject, Action::Resume)) }
            }
        }
    }
}

/// The first line says what has happened, and the last why.
fn brief(reason: &str) -> String {
    let mut lines = reason.lines().map(|line| match line.char_indices().nth(LONGEST_REASON) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.trim().into(),
    });
    sentence(&Vec::from_iter([lines.next(), lines.next_back()].into_iter().flatten()).join("\n"))
}

/// With the search and the filters of the address.
pub fn list(mut rows: Vec<Row>, route: &Route, scope: &str) -> Markup {
    let field = |name| route.query.get(name).unwrap_or_default();
    let words = Vec::from_iter(field("q").split_whitespace().map(str::to_lowercase));
    let kinds = Vec::from_iter(
        Kind::all()
            .filter(|kind| rows.iter().any(|it| it.kind == *kind) || kind.name() == field("kind")),
    );
    let namespaces = BTreeSet::from_iter(rows.iter().map(|it| it.readiness.namespace.as_str()));
    let kind = Kind::all().find(|it| it.name() == field("kind"));
    rows.retain(|it| {
        kind.is_none_or(|kind| it.kind == kind)
            && ["", &it.readiness.namespace].contains(&field("ns"))
            && it.has(&words)
    });
    rows.sort_by_key(|it| it.concern.state);
    let counts =
        State::ALL.map(|state| (state, rows.iter().filter(|it| it.concern.state == state).count()));
    rows.retain(|it| ["", label(it.concern.state)].contains(&field("state")));
    let (shown, pages) = paged(&rows, ROWS_PER_PAGE, route);
    html! {
        form #filters .filters role="search" data-filters {
            input #search type="search" name="q" value=(field("q")) aria-label="Search" placeholder="Search names, messages and commits" autocomplete="off";
            input #namespace name="ns" value=(field("ns")) list="namespaces" aria-label="Namespace" placeholder=(if scope.is_empty() { "All namespaces" } else { scope }) autocomplete="off";
            datalist #namespaces { @for namespace in namespaces.iter().take(200) { option value=(namespace) {} } }
            select #kind name="kind" aria-label="Kind" {
                option value="" { "All kinds" }
                @for one in kinds { option selected[Some(one) == kind] { (one.name()) } }
            }
            input type="hidden" name="state" value=(field("state"));
            noscript { button { "Filter" } }
        }
        nav.chips aria-label="States" {
            a href=(route.with("state", "").href()) aria-current=[field("state").is_empty().then_some("true")] { "All" }
            @for (state, number) in counts.into_iter().filter(|(state, number)| *number > 0 || label(*state) == field("state")) {
                a href=(route.with("state", label(state)).href()) aria-current=[(label(state) == field("state")).then_some("true")] {
                    (label(state)) " " b { (number) }
                }
            }
        }
        @if shown.is_empty() { p.panel.muted { "Nothing matches." } } @else { (table(shown)) }
        (pages)
    }
}

fn table(rows: &[Row]) -> Markup {
    html! {
        table.rows {
            thead { tr { th.narrow { "State" } th.wide { "Name" } th { "Revision" } th.narrow { "Since" } } }
            tbody {
                @for row in rows {
                    @let subject = row.subject();
                    tr id={ "row" (subject.href()) } {
                        td { (parts::state(row.concern.state)) }
                        td {
                            (link(&subject)) " " span.kind { (row.kind.name()) }
                            @if !row.concern.reason.is_empty() { span.commit.muted { (brief(&row.concern.reason)) } }
                        }
                        td { @if row.kind != Kind::Set { (revision(row.revision, row.commit)) } }
                        td.muted { (time(row.readiness.since)) }
                    }
                }
            }
        }
    }
}

fn first_run(scope: &str) -> Page {
    let body = html! {
        section.empty {
            h1 { "Nothing is synced " @if scope.is_empty() { "yet" } @else { "in " (scope) } }
            p { "Name a Git repository, and a folder of it to apply. They show up here at once." }
            (command("flux create source git apps -n default --url https://example.com/team/apps --branch main\nflux create kustomization apps -n default --source apps --path ./deploy --prune"))
            p { "To look at a folder before it is applied, or to take over from Flux:" }
            (command("holdfast diff ./deploy --name apps\nholdfast migrate flux"))
            @if !scope.is_empty() { (namespace_form()) }
        }
    };
    Page::new("Overview", body)
}

pub fn not_installed() -> Page {
    let text =
        "This cluster has no Kustomizations. Install holdfast, and this page goes on by itself.";
    Page::new(
        "Not installed",
        empty("holdfast is not installed here", text, "holdfast install --image IMAGE"),
    )
}

pub fn ask_for_a_namespace(scope: &str) -> Page {
    let body = html! {
        section.empty {
            h1 { "Which namespace is yours?" }
            p { "You may not list Kustomizations in all namespaces" @if !scope.is_empty() { ", nor in " (scope) } ". Name one that you may read." }
            (namespace_form())
        }
    };
    Page::new("Choose a namespace", body)
}

fn namespace_form() -> Markup {
    html! { form.filters action="./" { input name="ns" aria-label="Namespace" placeholder="Another namespace" required; button { "Show" } } }
}

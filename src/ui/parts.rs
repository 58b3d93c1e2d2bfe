//! Small pieces that several pages have. `maud` escapes every value.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::route::{Action, Route, Subject};
use crate::api::Commit;
use crate::cluster::events::timestamp;
use crate::rollout::revision::short;
use crate::view::causes::Causes;
use crate::view::concern::{Concern, State};

/// Each has a colour and a shape.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    /// A person has to decide.
    Ask,
    Busy,
    Still,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Ask => "ask",
            Self::Busy => "busy",
            Self::Still => "still",
        }
    }
}

impl From<State> for Tone {
    fn from(state: State) -> Self {
        match state {
            State::Failing => Self::Bad,
            State::NeedsApproval | State::HoldsDeletions | State::RolledBack | State::Drifted => {
                Self::Ask
            }
            State::Blocked | State::Paused => Self::Still,
            State::Progressing => Self::Busy,
            State::Ready => Self::Good,
        }
    }
}

pub fn label(state: State) -> &'static str {
    match state {
        State::Failing => "Failing",
        State::NeedsApproval => "Needs approval",
        State::HoldsDeletions => "Deletions held",
        State::RolledBack => "Rolled back",
        State::Drifted => "Drifted",
        State::Blocked => "Blocked",
        State::Paused => "Paused",
        State::Progressing => "Progressing",
        State::Ready => "Ready",
    }
}

pub fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

pub fn state(state: State) -> Markup {
    badge(state.into(), label(state))
}

/// A message as a paragraph, with its commits cut short.
pub fn sentence(text: &str) -> String {
    let shorten = |word: &str| {
        let revision = word.trim_end_matches([' ', '\n', ':', ';', ',', '.']);
        if revision.contains("@sha1:") {
            short(revision) + &word[revision.len()..]
        } else {
            word.into()
        }
    };
    let text = String::from_iter(text.split_inclusive([' ', '\n']).map(shorten));
    let (text, mut rest) = (text.trim(), text.trim().chars());
    let is_word = text.split(' ').next().is_some_and(|it| it.chars().all(char::is_alphabetic));
    // A full stop after a command would be copied with it.
    let is_open = text.ends_with(char::is_alphanumeric)
        && !text.contains("holdfast ")
        && !text.contains('\n');
    let start: String = rest
        .next()
        .map(|it| if is_word { it.to_uppercase().collect() } else { it.into() })
        .unwrap_or_default();
    format!("{start}{}{}", rest.as_str(), if is_open { "." } else { "" })
}

/// `1 target`, `2 targets`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The script rewrites it as the time since or until then.
pub fn time(time: Option<DateTime<Utc>>) -> Markup {
    html! { @if let Some(text) = time.map(timestamp) { time datetime=(text) title=(text) { (text) } } }
}

pub fn revision(revision: Option<&str>, commit: Option<&Commit>) -> Markup {
    html! {
        @if let Some(revision) = revision { code title=(revision) { (short(revision)) } } @else { span.muted { "None yet" } }
        @if let Some(Commit { subject, author }) = commit { span.commit { (subject) " " span.muted { "by " (author) } } }
    }
}

pub fn link(subject: &Subject) -> Markup {
    html! { a.name href=(subject.href()) { span.muted { (subject.key.namespace) "/" } (subject.key.name) } }
}

pub fn command(text: &str) -> Markup {
    html! { pre.command { code { (text) } } }
}

pub fn button(subject: &Subject, action: Action) -> Markup {
    let text = match action {
        Action::Reconcile => "Reconcile",
        Action::Pause => "Pause",
        Action::Resume => "Resume",
        Action::Approve => "Review",
        Action::Rollback => "Roll back",
    };
    html! { a.button.primary[action == Action::Approve] href=(subject.action(action).href()) { (text) } }
}

/// The top of the page of one thing: what it is, what can be done, and how it stands.
pub fn heading(subject: &Subject, concern: &Concern, actions: &[(Action, bool)]) -> Markup {
    html! {
        header.heading {
            div {
                p.muted { (subject.kind.name()) " in " (subject.key.namespace) }
                h1 { (subject.key.name) " " (state(concern.state)) }
            }
            div.buttons { @for (action, _) in actions.iter().filter(|(_, applies)| *applies) { (button(subject, *action)) } }
        }
        @if !concern.reason.is_empty() { p #concern .banner.message.(Tone::from(concern.state).class()) { (sentence(&concern.reason)) } }
    }
}

pub fn causes(Causes { causes, .. }: &Causes) -> Markup {
    html! {
        @for cause in causes {
            div.cause {
                h3 { (cause.part.as_ref().unwrap_or(&cause.object)) " " (badge(Tone::Bad, cause.reason)) }
                p.message { (sentence(&cause.message)) }
                @if let Some(detail) = &cause.detail { p.message.muted { (detail) } }
                @if !cause.log.is_empty() { pre.log { (cause.log.join("\n")) } }
            }
        }
    }
}

pub fn empty(title: &str, text: &str, example: &str) -> Markup {
    html! { section.empty { h1 { (title) } p { (text) } (command(example)) } }
}

/// Those of the page that the address names, and the links to its neighbours.
pub fn paged<'a, T>(all: &'a [T], size: usize, route: &Route) -> (&'a [T], Markup) {
    let last = all.len().div_ceil(size).max(1);
    let page = route.query.get("page").and_then(|it| it.parse().ok()).unwrap_or(1).clamp(1, last);
    let shown = all.chunks(size).nth(page - 1).unwrap_or_default();
    let (first, to) =
        ((page - 1) * size, |page: usize| route.with("page", &page.to_string()).href());
    let links = html! {
        @if last > 1 {
            nav.pages aria-label="Pages" {
                span.muted { (first + 1) " to " (first + shown.len()) " of " (all.len()) }
                @if page > 1 { a.button href=(to(page - 1)) { "Previous" } }
                @if page < last { a.button href=(to(page + 1)) { "Next" } }
            }
        }
    };
    (shown, links)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_leaves_names_and_commands_as_they_are() {
        let cases = [
            ("", ""),
            ("it is away", "It is away."),
            ("über alles.", "Über alles."),
            (
                "at main@sha1:0123456789012345678901234567890123456789: no",
                "At main@sha1:01234567: no.",
            ),
            ("apps/shop waits", "apps/shop waits."),
            ("run holdfast resume a", "Run holdfast resume a"),
        ];
        cases.iter().for_each(|(text, expected)| assert_eq!(sentence(text), *expected));
    }
}

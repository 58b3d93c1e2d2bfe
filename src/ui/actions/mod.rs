//! Each action has a page that shows what it will do and the equal command. Only that page's form does it.

mod approve;
mod diff;
mod pause;
mod reconcile;
mod rollback;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use maud::{Markup, html};
use parking_lot::Mutex;
use serde_json::Value;

use super::layout::{Fault, Page};
use super::on_own_thread;
use super::pages::find;
use super::parts::{command, sentence};
use super::route::{Action, Fields, Route, Screen, Subject};
use super::viewer::Viewer;
use crate::action::Report;
use crate::render::Allowed;
use crate::view::View;

/// A rollback fetches and builds.
const TIME_LIMIT: Duration = Duration::from_secs(300);

const MOST_LINES: usize = 20;

struct Request<'a> {
    view: View<'a>,
    subject: &'a Subject,
    /// As it is now.
    object: Value,
    /// With the fields of the query or of the form.
    route: &'a Route,
    allowed: Allowed,
}

/// What an action will do.
struct Question {
    title: String,
    what: Markup,
    command: String,
    /// The form's fields, and the text of its button. `None` where there is nothing to do.
    form: Option<(Markup, &'static str)>,
}

pub async fn ask(
    viewer: Arc<Viewer>,
    subject: Subject,
    action: Action,
    query: Fields,
) -> Result<Page, Fault> {
    let route = Route { screen: Screen::Action(subject.clone(), action), query };
    on_own_thread(TIME_LIMIT, move || async move {
        let unread = Mutex::new(BTreeSet::new());
        let view = View {
            client: &viewer.session.client,
            warn: &|line| _ = unread.lock().insert(line.to_owned()),
        };
        let question = async {
            let request = Request::read(view, &viewer, &subject, &route).await?;
            match action {
                Action::Reconcile => reconcile::ask(&request).await,
                Action::Pause => Ok(pause::ask(&request)),
                Action::Resume => pause::ask_to_resume(&request).await,
                Action::Approve => approve::ask(&request).await,
                Action::Rollback => rollback::ask(&request).await,
            }
        };
        let page = match question.await {
            Ok(question) => question.page(&subject, action),
            Err(fault) => fault.with_link("Go back", subject.href()).into(),
        };
        Ok(Page { unread: unread.into_inner(), ..page }.at(&viewer.session, &route))
    })
    .await
}

/// Returns what to tell the viewer.
pub async fn carry_out(
    viewer: Arc<Viewer>,
    subject: Subject,
    action: Action,
    query: Fields,
) -> Result<Markup, Fault> {
    let (again, route) = (
        subject.action(action).href(),
        Route { screen: Screen::Action(subject.clone(), action), query },
    );
    let report = on_own_thread(TIME_LIMIT, move || async move {
        // The page that asked has shown the warnings.
        let view = View { client: &viewer.session.client, warn: &|_| {} };
        let request = Request::read(view, &viewer, &subject, &route).await?;
        match action {
            Action::Reconcile => reconcile::carry_out(&request).await,
            Action::Pause => pause::carry_out(&request).await,
            Action::Resume => pause::resume(&request).await,
            Action::Approve => approve::carry_out(&request).await,
            Action::Rollback => rollback::carry_out(&request).await,
        }
    });
    let Report { done, mut warnings, failure } =
        report.await.map_err(|fault| fault.with_link("Look again", again))?;
    warnings.splice(..0, failure.map(|error| format!("{error:#}")));
    Ok(html! {
        div #notice .banner.(if warnings.is_empty() { "good" } else { "ask" }) {
            @for line in done.iter().take(MOST_LINES).chain(warnings.iter().take(MOST_LINES)) { p.message { (sentence(line)) } }
        }
    })
}

impl<'a> Request<'a> {
    async fn read(
        view: View<'a>,
        viewer: &Viewer,
        subject: &'a Subject,
        route: &'a Route,
    ) -> Result<Self, Fault> {
        let object = find(view.client, subject).await?;
        Ok(Self { view, subject, object, route, allowed: viewer.session.settings.allowed })
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.route.query.get(name)
    }

    /// The address for the links between the pages of a diff, all of which must be about `digest`.
    fn paging(&self, digest: &str) -> Result<Route, Fault> {
        if self.field("digest").or(self.field("page")).is_some() {
            self.ensure_shown(digest, "Its earlier pages are out of date.")?;
        }
        let (route, page) =
            (self.route.with("digest", digest), self.field("page").unwrap_or_default());
        Ok(route.with("page", page))
    }

    /// Fails unless `digest` is the one that the form has carried from the page that asked.
    fn ensure_shown(&self, digest: &str, outcome: &str) -> Result<(), Fault> {
        if !digest.is_empty() && self.field("digest") == Some(digest) {
            return Ok(());
        }
        Err(Fault::new(
            StatusCode::CONFLICT,
            "It has changed since you looked",
            format!("{outcome} Look at it again, as it is now."),
        ))
    }
}

impl Question {
    fn page(self, subject: &Subject, action: Action) -> Page {
        let body = html! {
            header.heading {
                div {
                    p.muted { (subject.kind.name()) " " a href=(subject.href()) { (subject.key) } }
                    h1 { (self.title) }
                }
            }
            (self.what)
            @match self.form {
                Some((fields, text)) => form #confirm .panel method="post" action=(subject.action(action).href()) {
                    (fields)
                    p.muted { "The same from a terminal:" }
                    (command(&self.command))
                    div.buttons { button.primary { (text) } a.button href=(subject.href()) { "Cancel" } }
                },
                None => p { a.button href=(subject.href()) { "Go back" } },
            }
        };
        Page::new(self.title, body)
    }
}

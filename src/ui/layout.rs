//! What is around every page: the document, its headers, and what stands in for a page that fails.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, StatusCode};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::parts::sentence;
use super::route::{Route, Screen, Section};
use super::viewer::Session;
use crate::cluster::Error;

const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = include_str!("assets/page.js");
const LOGO: &str = "M5 3v14M5 13a5 5 0 0 1 10 0v4";
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 20 20'%3E%3Cpath d='LOGO' fill='none' stroke='%232b6cb0' stroke-width='3' stroke-linecap='round'/%3E%3C/svg%3E";

#[derive(Clone, Default, PartialEq)]
pub struct Page {
    pub status: StatusCode,
    pub title: String,
    /// HTML.
    pub body: String,
    /// A line for each thing that could not be read.
    pub unread: BTreeSet<String>,
    /// Why the body is as it was last read.
    pub outage: Option<Fault>,
    pub place: Option<Place>,
}

/// Where a page is, and for whom.
#[derive(Clone, PartialEq)]
pub struct Place {
    route: Route,
    scope: String,
    server: String,
    user: Option<String>,
}

/// Why there is no page, and what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    status: StatusCode,
    title: String,
    advice: String,
    /// The text and the address of a way on.
    link: Option<(&'static str, String)>,
}

impl Fault {
    pub fn new(status: StatusCode, title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { status, title: title.into(), advice: advice.into(), link: None }
    }

    pub fn no_such_page() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such page", "Check the address.")
            .with_link("Go to the overview", Section::Overview.route().href())
    }

    pub fn with_link(self, text: &'static str, href: String) -> Self {
        Self { link: Some((text, href)), ..self }
    }

    pub fn is_outage(&self) -> bool {
        matches!(self.status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        let (status, title, advice) = match error.chain().find_map(|it| it.downcast_ref::<Error>())
        {
            Some(it) if it.code() == Some(401) => {
                let advice = "The API server refuses them, so they may have expired. Log in again.";
                return Self::new(
                    StatusCode::UNAUTHORIZED,
                    "Your credentials no longer work",
                    advice,
                );
            }
            Some(it) if it.is_forbidden() => (
                StatusCode::FORBIDDEN,
                "You lack a permission",
                " Ask whoever runs the cluster for it.",
            ),
            Some(it) if it.is_transient() => {
                (StatusCode::BAD_GATEWAY, "The API server does not answer", "")
            }
            _ => (StatusCode::CONFLICT, "That cannot be done", ""),
        };
        Self::new(status, title, format!("{}{advice}", sentence(&format!("{error:#}"))))
    }
}

impl From<Fault> for Page {
    fn from(Fault { status, title, advice, link }: Fault) -> Self {
        let body = html! {
            section.empty {
                h1 { (title) }
                p.message { (advice) }
                @if let Some((text, href)) = link { a.button href=(href) { (text) } }
            }
        };
        Self { status, ..Self::new(title, body) }
    }
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), body: body.into_string(), ..Self::default() }
    }

    pub fn at(self, session: &Session, route: &Route) -> Self {
        let (scope, server) = (session.scope(route.namespace()), session.client.server().into());
        Self {
            place: Some(Place { route: route.clone(), scope, server, user: session.user.clone() }),
            ..self
        }
    }

    /// The part that an event replaces.
    pub fn content(&self) -> Markup {
        html! {
            div #content data-title={ (self.title) " · holdfast" } {
                @if let Some(fault) = &self.outage {
                    p #outage .banner.bad role="alert" {
                        strong { (fault.title) "." } " This is what was last read, and it goes on by itself. " (fault.advice)
                    }
                }
                div #body { (PreEscaped(&self.body)) }
                @if !self.unread.is_empty() {
                    aside #unread .banner aria-label="Not shown" { @for line in &self.unread { p { (sentence(line)) } } }
                }
            }
        }
    }

    /// Its links are relative to `base`. `notice` is the result of an action.
    pub fn respond(&self, base: &str, notice: Option<&Markup>) -> Response {
        let route = self.place.as_ref().map(|it| &it.route);
        let live = route.filter(|it| !matches!(it.screen, Screen::Action(..))).map(Route::href);
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    base href=(base);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · holdfast" }
                    link rel="icon" href=(ICON.replace("LOGO", LOGO));
                    style { (PreEscaped(STYLE)) }
                }
                body data-live=[live] {
                    a.skip href={ (route.map(Route::href).unwrap_or_default()) "#main" } { "Skip to the content" }
                    (header(self.place.as_ref()))
                    main #main {
                        div role="status" {
                            p #lost .banner.bad hidden { strong { "The connection to holdfast ui is lost." } " This page is out of date, and keeps trying." }
                            @if let Some(notice) = notice { (notice) }
                        }
                        (self.content())
                    }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        };
        (self.status, Html(document.into_string())).into_response()
    }
}

fn header(place: Option<&Place>) -> Markup {
    let href =
        |section: Section| section.route().with("ns", place.map_or("", |it| &it.scope)).href();
    html! {
        header.top {
            a.brand href=(href(Section::Overview)) { svg viewBox="0 0 20 20" aria-hidden="true" { path d=(LOGO) {} } "holdfast" }
            @if let Some(Place { route, server, user, .. }) = place {
                nav aria-label="Sections" {
                    @for section in Section::ALL {
                        a href=(href(section)) aria-current=[(route.section() == section).then_some("page")] { (section.title()) }
                    }
                }
                p.who { @if let Some(user) = user { (user) " at " } (server) }
            }
        }
    }
}

/// The page loads nothing, runs only its own script, and is neither stored nor framed.
pub fn protect(headers: &mut HeaderMap) {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let [style, script] = [STYLE, SCRIPT].map(|it| BASE64_STANDARD.encode(Sha256::digest(it)));
        format!(
            "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
             connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
        )
    });
    let all = [
        ("content-security-policy", POLICY.as_str()),
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ];
    for (name, value) in all {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

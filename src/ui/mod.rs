//! The web page. A request passes `access`, and `login` finds its viewer. A page of `pages` shows
//! `view`, and `feed` keeps it current. `actions` asks first, and then calls `action`.

mod access;
mod actions;
mod feed;
mod layout;
mod login;
mod pages;
mod parts;
mod pool;
mod route;
mod viewer;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use tokio::sync::watch;

use self::layout::{Fault, Page};
pub use self::login::Login;
use self::pool::Pool;
use self::route::{Fields, Route, Screen};
pub use self::viewer::Settings;
use self::viewer::Viewer;
use crate::manifest::Digest;

const FORM_LIMIT: usize = 64 << 10;
const FORM_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_VIEWERS: usize = 128;
const EVENT_STREAM: &str = "text/event-stream";

pub struct Ui {
    login: Login,
    hosts: Vec<String>,
    settings: Settings,
    /// By the digest of their credentials.
    viewers: Pool<Digest, Viewer>,
}

impl Ui {
    pub fn new(login: Login, hosts: Vec<String>, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            login,
            hosts,
            settings,
            viewers: Pool::new(MOST_VIEWERS, Duration::from_secs(60)),
        })
    }

    /// The token that the next browser logs in with. `None` where tokens are forwarded.
    pub fn tokens(&self) -> Option<watch::Receiver<String>> {
        self.login.tokens()
    }

    pub fn router(self: &Arc<Self>) -> Router {
        let ui = self.clone();
        Router::new().fallback(move |request: Request| {
            let ui = ui.clone();
            async move {
                let base = ui.login.base(request.uri().path());
                let mut response = ui
                    .answer(request, base)
                    .await
                    .unwrap_or_else(|fault| Page::from(fault).respond(base, None));
                layout::protect(response.headers_mut());
                response
            }
        })
    }

    async fn answer(&self, request: Request, base: &str) -> Result<Response, Fault> {
        let (head, body) = request.into_parts();
        access::check(&head.method, &head.headers, &self.hosts)?;
        if let Some(response) = self.login.redeem(&head)? {
            return Ok(response);
        }
        let credentials = self.login.credentials(&head.headers)?;
        let href = head.uri.path_and_query().and_then(|it| it.as_str().strip_prefix(base));
        let route = href.and_then(Route::parse).ok_or_else(Fault::no_such_page)?;
        let viewer = match self.viewers.get(&credentials.digest()) {
            Some(viewer) => viewer,
            None => {
                let viewer = Viewer::connect(credentials.client()?, self.settings.clone()).await?;
                self.viewers.get_or_insert(credentials.digest(), || viewer)?
            }
        };
        match (&route.screen, head.method) {
            (Screen::Action(subject, action), Method::GET) => {
                Ok(actions::ask(viewer, subject.clone(), *action, route.query)
                    .await?
                    .respond(base, None))
            }
            (Screen::Action(subject, action), Method::POST) => {
                let form = tokio::time::timeout(FORM_TIMEOUT, to_bytes(body, FORM_LIMIT)).await;
                let form = form.ok().and_then(Result::ok).ok_or_else(|| {
                    Fault::new(
                        StatusCode::PAYLOAD_TOO_LARGE,
                        "The form cannot be read",
                        "It may have 64 KiB, and take ten seconds.",
                    )
                })?;
                let notice = actions::carry_out(
                    viewer.clone(),
                    subject.clone(),
                    *action,
                    Fields::parse(&form),
                )
                .await?;
                let page = viewer.feed(Route::of(subject))?.current().await;
                Ok(page.respond(base, Some(&notice)))
            }
            (_, Method::GET) if head.headers.get(ACCEPT).is_some_and(|it| it == EVENT_STREAM) => {
                let events = viewer.feed(route)?.events().map(move |event| {
                    // The stream keeps its viewer from being dropped as idle.
                    let _ = &viewer;
                    Ok::<_, Infallible>(event)
                });
                let headers = [(CONTENT_TYPE.as_str(), EVENT_STREAM), ("x-accel-buffering", "no")];
                Ok((headers, Body::from_stream(events)).into_response())
            }
            (_, Method::GET) => Ok(viewer.feed(route)?.current().await.respond(base, None)),
            _ => Err(Fault::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "This page can only be read",
                "Use its buttons to act.",
            )),
        }
    }
}

/// Runs work that is not `Send`, and may keep a core busy, on a thread of its own.
async fn on_own_thread<T, F>(
    limit: Duration,
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<T, Fault>
where
    T: Send + 'static,
    F: Future<Output = Result<T, Fault>>,
{
    let runtime = tokio::runtime::Handle::current();
    let run = move || runtime.block_on(async { tokio::time::timeout(limit, work()).await });
    let late = || {
        let advice = format!("It was given up after {} seconds. Try again.", limit.as_secs());
        Fault::new(StatusCode::GATEWAY_TIMEOUT, "The cluster has not answered in time", advice)
    };
    tokio::task::spawn_blocking(run).await.map_err(anyhow::Error::from)?.map_err(|_| late())?
}

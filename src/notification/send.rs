//! Sends the requests of a Provider's type, once.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value;
use url::Url;

use super::providers::Request;
use super::{Message, Target};
use crate::api::shorten;
use crate::git::{GitHubApp, Token};
use crate::net::{self, Credentials, Deadline};

/// Of an answer, which is read no further.
const MOST_BYTES: usize = 1 << 20;

/// Why a message was not sent. No address or token is in it.
pub struct Refusal {
    pub why: String,
    /// What the server said, which only the person who asked is shown: the address may be any.
    pub answer: String,
    /// `None` where another try would fare no better. Else it is how long the server asks us to wait.
    pub retry: Option<Duration>,
}

#[derive(Default)]
pub struct Sender {
    app_token: Option<(GitHubApp, Token)>,
}

impl Refusal {
    pub fn lasting(why: String) -> Self {
        Self { why, answer: String::new(), retry: None }
    }

    pub fn passing(why: String) -> Self {
        Self { retry: Some(Duration::ZERO), ..Self::lasting(why) }
    }
}

impl Sender {
    /// Gives each answer: its status, and the start of its body.
    pub async fn send(
        &mut self,
        target: &mut Target,
        messages: &[Message],
    ) -> Result<Vec<String>, Refusal> {
        let sent = self.send_all(target, messages).await;
        let shown = |text: &str| shorten(&target.secrets.redact(text), 1000);
        match sent {
            Ok(answers) => Ok(answers.iter().map(|it| shown(it)).collect()),
            Err(it) => Err(Refusal { why: shown(&it.why), answer: shown(&it.answer), ..it }),
        }
    }

    async fn send_all(
        &mut self,
        target: &mut Target,
        messages: &[Message],
    ) -> Result<Vec<String>, Refusal> {
        self.log_in(target).await?;
        let (format, mut answers) = (target.settings.format, Vec::new());
        for request in (format.requests)(target, messages).map_err(Refusal::lasting)? {
            if let Some(listing) = &request.listing {
                let listed = call(target, &request, Method::GET, &listing.url).await;
                if listed.is_ok_and(|(_, body)| listing.has_it(&body.parse().unwrap_or_default())) {
                    answers.push("the commit has that status already".into());
                    continue;
                }
            }
            let (status, answer) =
                call(target, &request, request.method.clone(), &request.url).await?;
            // Slack's API refuses with the status 200.
            let said: Value = answer.parse().unwrap_or_default();
            if said["ok"] == false && format.name == "slack" {
                let why = format!(
                    "the server refused it: {}",
                    shorten(said["error"].as_str().unwrap_or_default(), 100)
                );
                return Err(Refusal { answer, ..Refusal::lasting(why) });
            }
            answers.push(format!("{status} {answer}").trim().into());
        }
        Ok(answers)
    }

    async fn log_in(&mut self, target: &mut Target) -> Result<(), Refusal> {
        let Some(app) = target.app.clone() else { return Ok(()) };
        if self.app_token.as_ref().is_none_or(|(of, token)| *of != app || !token.is_fresh()) {
            let (access, deadline) =
                (target.remote.access().clone(), Deadline::after(target.settings.timeout));
            let asked = tokio::task::spawn_blocking(move || {
                app.token(&access, &deadline).map(|token| (app, token))
            });
            let given = asked.await.map_err(|why| Refusal::passing(why.to_string()))?;
            self.app_token = Some(given.map_err(|why| Refusal::passing(why.to_string()))?);
        }
        target.token = self.app_token.as_ref().map(|(_, token)| token.text().to_owned());
        target.token.iter().for_each(|token| target.secrets.add(token.as_bytes()));
        Ok(())
    }
}

/// It follows no redirect, which would take the token along.
async fn call(
    target: &Target,
    request: &Request,
    method: Method,
    url: &Url,
) -> Result<(StatusCode, String), Refusal> {
    let unusable = |why: net::Error| Refusal::lasting(why.to_string());
    let mut remote = target.remote.at(url.clone()).map_err(unusable)?;
    if request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
        remote = remote.with_credentials(Credentials::None);
    }
    let mut builder = net::http::request(&remote, method.clone(), "").map_err(unusable)?;
    if method != Method::GET {
        builder = builder.header("content-type", "application/json").body(request.body.to_string());
    }
    let builder =
        request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
    let exchange = async {
        let (mut response, mut body) = (builder.send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() < MOST_BYTES) {
            body.extend(chunk);
        }
        Ok((
            response.status(),
            net::http::retry_after(&response),
            String::from_utf8_lossy(&body).into_owned(),
        ))
    };
    let timeout = target.settings.timeout;
    let answered = tokio::time::timeout(timeout, exchange).await;
    let answered =
        answered.map_err(|_| Refusal::passing(net::Error::TimedOut(timeout).to_string()))?;
    let (status, wait, answer) =
        answered.map_err(|error: reqwest::Error| match error.is_builder() {
            true => Refusal::lasting("its token cannot stand in a header".into()),
            false => Refusal::passing(net::http::failed(error).to_string()),
        })?;
    let may_pass =
        status.is_server_error() || matches!(status.as_u16(), 408 | 429) || !wait.is_zero();
    match status.is_success() {
        true => Ok((status, answer)),
        false => Err(Refusal {
            why: format!("the server answered {status}"),
            answer,
            retry: may_pass.then_some(wait),
        }),
    }
}

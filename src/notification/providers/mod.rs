//! A file for each type of Provider, which turns messages into requests. None does any I/O.

mod alertmanager;
mod commit_status;
mod discord;
mod generic;
mod gitea;
mod github;
mod gitlab;
mod google_chat;
mod matrix;
mod ms_teams;
mod pagerduty;
mod slack;
mod telegram;

use commit_status::Listing;
use http::Method;
use serde_json::Value;
use url::Url;

use super::{Message, Phase, Target};

static ALL: [Format; 13] = [
    generic::FORMAT,
    generic::SIGNED,
    slack::FORMAT,
    discord::FORMAT,
    ms_teams::FORMAT,
    telegram::FORMAT,
    google_chat::FORMAT,
    matrix::FORMAT,
    alertmanager::FORMAT,
    pagerduty::FORMAT,
    github::FORMAT,
    gitlab::FORMAT,
    gitea::FORMAT,
];

/// How much of a message a chat shows.
const TEXT_LIMIT: usize = 2000;

pub struct Format {
    pub name: &'static str,
    pub(super) default_address: Option<&'static str>,
    pub(super) takes_address: fn(&str) -> bool,
    pub(super) needs: &'static [Need],
    pub takes: fn(&Message) -> bool,
    /// Whether many such messages may become one.
    pub(super) summarizes: fn(&Message) -> bool,
    /// How many messages `requests` is given at once.
    pub batch: usize,
    pub(super) requests: fn(&Target, &[Message]) -> Result<Vec<Request>, String>,
}

pub enum Need {
    Token,
    Channel,
    /// A token, a password or a GitHub App.
    Login,
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Value,
    /// It is not sent if this shows that it would change nothing.
    pub listing: Option<Listing>,
}

impl Format {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        ALL.iter().find(|it| it.name == name).ok_or_else(|| {
            let all = Vec::from_iter(ALL.iter().map(|it| it.name)).join(", ");
            format!("spec.type: {name} is not supported: use one of {all}, or keep notification-controller")
        })
    }

    /// What most types have in common.
    const fn chat(
        name: &'static str,
        requests: fn(&Target, &[Message]) -> Result<Vec<Request>, String>,
    ) -> Self {
        Self {
            name,
            default_address: None,
            takes_address: |address| !address.is_empty(),
            needs: &[],
            takes: is_for_people,
            summarizes: |_| true,
            batch: 1,
            requests,
        }
    }
}

fn is_news(message: &Message) -> bool {
    matches!(message.phase, Phase::Once | Phase::Begins | Phase::Recovered)
}

fn is_for_people(message: &Message) -> bool {
    is_news(message) && !message.is_commit_status()
}

fn each(all: &[Message], request: impl Fn(&Message) -> Request) -> Result<Vec<Request>, String> {
    Ok(all.iter().map(request).collect())
}

/// A space of no width keeps a word from calling a whole channel.
fn without_mentions(text: &str) -> String {
    let all = ["everyone", "here", "channel", "room"];
    all.iter().fold(text.to_owned(), |text, word| {
        text.replace(&format!("@{word}"), &format!("@\u{200b}{word}"))
    })
}

fn with_entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn with_backslashes(text: &str, special: &str) -> String {
    text.chars()
        .flat_map(|it| special.contains(it).then_some('\\').into_iter().chain([it]))
        .collect()
}

impl Need {
    pub fn check(&self, target: &Target) -> Result<(), String> {
        let lacking = match self {
            Self::Token if target.token.is_none() => {
                "the key token in the Secret of spec.secretRef"
            }
            Self::Channel if target.channel().is_empty() => "spec.channel",
            Self::Login
                if target.token.is_none() && target.login.is_none() && target.app.is_none() =>
            {
                "the key token in the Secret of spec.secretRef"
            }
            _ => return Ok(()),
        };
        Err(format!("the type {} needs {lacking}", target.settings.format.name))
    }
}

impl Request {
    fn post(url: Url, body: Value) -> Self {
        Self { method: Method::POST, url, headers: Vec::new(), body, listing: None }
    }

    fn header(mut self, name: &str, value: String) -> Self {
        self.headers.push((name.into(), value));
        self
    }

    fn bearer(self, token: Option<&String>) -> Self {
        token
            .into_iter()
            .fold(self, |request, token| request.header("authorization", format!("Bearer {token}")))
    }
}

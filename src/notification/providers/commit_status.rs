//! What the types that set a commit's status have in common. The address is the repository's.

use serde_json::Value;
use url::Url;

use super::{Format, Need, Request, is_news};
use crate::api::Conditions;
use crate::manifest::{items, text};
use crate::notification::{Message, Target};

pub struct Status {
    pub commit: String,
    pub state: State,
    pub name: String,
    pub description: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Success,
    Failure,
    Pending,
}

/// The statuses of a commit. A forge stores a repeat, or refuses it.
pub struct Listing {
    pub url: Url,
    name: String,
    state: &'static str,
    description: String,
}

pub const fn format(
    name: &'static str,
    requests: fn(&Target, &[Message]) -> Result<Vec<Request>, String>,
) -> Format {
    Format { needs: &[Need::Login], takes, summarizes: |_| false, ..Format::chat(name, requests) }
}

fn takes(message: &Message) -> bool {
    let is_meant = message.is_error()
        || message.is_commit_status()
        || message.metadata().contains_key("commit");
    is_news(message) && is_meant && commit(message).is_some()
}

/// The revision of a chart or of an artifact is no commit.
fn commit(message: &Message) -> Option<String> {
    let metadata = message.metadata();
    let revision =
        ["commit", "originRevision", "revision"].iter().find_map(|key| metadata.get(*key))?;
    let id = revision.rsplit([':', '/']).next().filter(|_| !revision.contains("sha256:"))?;
    (id.len() >= 40 && id.bytes().all(|it| it.is_ascii_hexdigit())).then(|| id.into())
}

/// `request` gives `None` for a state that the forge is not told of.
pub fn each(
    target: &Target,
    all: &[Message],
    request: impl Fn(&Status) -> Option<Request>,
) -> Result<Vec<Request>, String> {
    let mut requests = Vec::new();
    for (message, commit) in all.iter().filter_map(|it| Some((it, commit(it)?))) {
        let reason = message.recorded.event.reason;
        let state = match reason {
            _ if message.is_error() => State::Failure,
            Conditions::PROGRESSING => State::Pending,
            _ => State::Success,
        };
        let words = reason
            .chars()
            .flat_map(|it| it.is_uppercase().then_some(' ').into_iter().chain(it.to_lowercase()));
        let description = String::from_iter(words).trim().into();
        requests.extend(request(&Status {
            commit,
            state,
            name: target.settings.status_name(message)?,
            description,
        }));
    }
    Ok(requests)
}

/// The server, and the segments of the repository's path.
pub fn repository(target: &Target) -> (Url, Vec<String>) {
    let (mut server, path) = (target.url(&[]), target.remote.url().path().trim_matches('/'));
    server.set_path("");
    (server, path.strip_suffix(".git").unwrap_or(path).split('/').map(String::from).collect())
}

/// A Secret for Git itself has it as the password.
pub fn token(target: &Target) -> String {
    target
        .token
        .as_ref()
        .or(target.login.as_ref().map(|(_, password)| password))
        .cloned()
        .unwrap_or_default()
}

impl Status {
    pub fn listing(&self, mut url: Url, state: &'static str) -> Option<Listing> {
        url.set_query(Some("per_page=100&limit=100"));
        Some(Listing { url, name: self.name.clone(), state, description: self.description.clone() })
    }
}

impl Listing {
    /// Whether the newest status of that name says the same.
    pub fn has_it(&self, listed: &Value) -> bool {
        let has = |status: &Value, keys: [&str; 2], value: &str| {
            keys.iter().any(|key| status[key] == value)
        };
        let named = items(listed).filter(|it| has(it, ["context", "name"], &self.name));
        // Of equals, the first is the newest.
        let newest = named.min_by_key(|it| std::cmp::Reverse(it["id"].as_u64()));
        newest.is_some_and(|it| {
            has(it, ["state", "status"], self.state) && text(&it["description"]) == self.description
        })
    }
}

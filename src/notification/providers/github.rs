//! Commit statuses on GitHub, and on GitHub Enterprise Server.

use serde_json::json;
use url::Url;

use super::commit_status::{self, State, Status, repository, token};
use super::{Format, Request};
use crate::notification::target::below;

pub const FORMAT: Format = commit_status::format("github", |target, all| {
    let (server, path) = repository(target);
    let api = match server.host_str() {
        Some("github.com") => Url::parse("https://api.github.com").map_err(|it| it.to_string())?,
        _ => below(&server, &["api", "v3"]),
    };
    let [owner, name] = &path[..] else {
        return Err("its address must end in OWNER/REPOSITORY".into());
    };
    commit_status::each(target, all, |status| {
        let request =
            request(&below(&api, &["repos", owner, name]), status).bearer(Some(&token(target)));
        (status.state != State::Pending)
            .then(|| request.header("accept", "application/vnd.github+json".into()))
    })
});

/// Gitea takes it too.
pub fn request(repository: &Url, status: &Status) -> Request {
    let state = match status.state {
        State::Success => "success",
        State::Failure => "failure",
        State::Pending => "pending",
    };
    let body = json!({"state": state, "context": status.name, "description": status.description});
    let listing =
        status.listing(below(repository, &["commits", &status.commit, "statuses"]), state);
    Request { listing, ..Request::post(below(repository, &["statuses", &status.commit]), body) }
}

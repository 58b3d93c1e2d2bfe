//! Commit statuses on GitLab. The address ends in the project's path, or in its number.

use serde_json::json;

use super::commit_status::{self, State, repository, token};
use super::{Format, Request};
use crate::notification::target::below;

pub const FORMAT: Format = commit_status::format("gitlab", |target, all| {
    let (server, path) = repository(target);
    let project = below(&server, &["api", "v4", "projects", &path.join("/")]);
    commit_status::each(target, all, |status| {
        let state = match status.state {
            State::Success => "success",
            State::Failure => "failed",
            State::Pending => return None,
        };
        let body = json!({"state": state, "name": status.name, "description": status.description});
        let listing = status.listing(
            below(&project, &["repository", "commits", &status.commit, "statuses"]),
            state,
        );
        let request = Request::post(below(&project, &["statuses", &status.commit]), body);
        Some(Request { listing, ..request }.header("private-token", token(target)))
    })
});

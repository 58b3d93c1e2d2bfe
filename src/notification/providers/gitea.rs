//! Commit statuses on Gitea and Forgejo, which may be served under a path.

use super::commit_status::{self, repository, token};
use super::{Format, github};
use crate::notification::target::below;

pub const FORMAT: Format = commit_status::format("gitea", |target, all| {
    let (server, path) = repository(target);
    let [prefix @ .., owner, name] = &path[..] else {
        return Err("its address must end in OWNER/REPOSITORY".into());
    };
    let parts = Vec::from_iter(
        prefix.iter().map(String::as_str).chain(["api", "v1", "repos", owner, name]),
    );
    commit_status::each(target, all, |status| {
        Some(
            github::request(&below(&server, &parts), status)
                .header("authorization", format!("token {}", token(target))),
        )
    })
});

//! A webhook, in Slack's format.

use serde_json::json;

use super::{Format, Request, each, slack, with_backslashes, without_mentions};
use crate::api::shorten;

pub const FORMAT: Format = Format::chat("discord", |target, all| {
    let has_suffix = target.remote.url().path().trim_end_matches('/').ends_with("/slack");
    each(all, |message| {
        let mut body = slack::body(target, message, escape);
        body["allowed_mentions"] = json!({"parse": []});
        Request::post(target.url(if has_suffix { &[] } else { &["slack"] }), body)
    })
});

fn escape(text: &str, limit: usize) -> String {
    shorten(&with_backslashes(&without_mentions(text), r"\*_~`|[]<>#"), limit)
}

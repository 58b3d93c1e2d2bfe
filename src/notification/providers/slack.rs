//! An incoming webhook, or `chat.postMessage` with a token.

use serde_json::{Value, json};

use super::{Format, Request, TEXT_LIMIT, each, with_entities, without_mentions};
use crate::manifest::merge_patch;
use crate::notification::{Message, Target};

pub const FORMAT: Format = Format::chat("slack", |target, all| {
    each(all, |message| {
        let body = body(target, message, |text, _| with_entities(&without_mentions(text)));
        Request::post(target.url(&[]), body).bearer(target.token.as_ref())
    })
});

/// `escape` is also told how long its result may be at Discord, which takes this format too.
pub fn body(target: &Target, message: &Message, escape: fn(&str, usize) -> String) -> Value {
    let field = |(title, value): (String, String)| json!({"title": escape(&title, 40), "value": escape(&value, 240), "short": false});
    let (spec, text) = (&target.settings.spec, escape(&message.text(TEXT_LIMIT), 2800));
    let attachment = json!({
        "color": if message.is_error() { "danger" } else { "good" },
        "author_name": crate::api::shorten(&message.title(), 256),
        "text": text, "fallback": text, "mrkdwn_in": ["text"],
        "fields": Value::from_iter(message.fields().into_iter().map(field)),
    });
    let username = spec.username.as_deref().unwrap_or(message.controller());
    merge_patch(
        &Value::Null,
        json!({"channel": spec.channel, "username": username, "attachments": [attachment]}),
    )
}

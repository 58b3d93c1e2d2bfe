//! Plain text, to a room of a homeserver.

use http::Method;
use serde_json::json;

use super::{Format, Need, Request, TEXT_LIMIT, each, without_mentions};
use crate::manifest::Digest;
use crate::notification::{Message, Target};

pub const FORMAT: Format = Format {
    needs: &[Need::Token, Need::Channel],
    ..Format::chat("matrix", |target, all| each(all, |message| request(target, message)))
};

fn request(target: &Target, message: &Message) -> Request {
    let mut text = format!("{}\n{}", message.title(), message.text(TEXT_LIMIT));
    text.extend(message.fields().iter().map(|(name, value)| format!("\n{name}: {value}")));
    // The same for each try, so that the room gets it once.
    let transaction = Digest::of_parts([&text, &message.recorded.time.to_rfc3339()]).short();
    let path = [
        "_matrix",
        "client",
        "v3",
        "rooms",
        target.channel(),
        "send",
        "m.room.message",
        &transaction,
    ];
    let body = json!({"msgtype": "m.text", "body": without_mentions(&text), "m.mentions": {}});
    Request { method: Method::PUT, ..Request::post(target.url(&path), body) }
        .bearer(target.token.as_ref())
}

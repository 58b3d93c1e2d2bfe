//! An Adaptive Card for a workflow, or a MessageCard for a connector of Office 365.

use serde_json::{Value, json};

use super::{Format, Request, TEXT_LIMIT, each, with_backslashes, with_entities};
use crate::notification::Message;

pub const FORMAT: Format = Format::chat("msteams", |target, all| {
    let is_connector =
        target.remote.url().host_str().is_some_and(|it| it.ends_with(".webhook.office.com"));
    each(all, |message| {
        Request::post(
            target.url(&[]),
            if is_connector { message_card } else { adaptive_card }(message),
        )
    })
});

/// A single line break would be shown as a space.
fn escape(text: &str) -> String {
    with_backslashes(&with_entities(text), r"\*_`[]").replace('\n', "\n\n")
}

fn facts(message: &Message, key: &str) -> Value {
    message
        .fields()
        .iter()
        .map(|(name, value)| json!({key: escape(name), "value": escape(value)}))
        .collect()
}

fn adaptive_card(message: &Message) -> Value {
    let colour = if message.is_error() { "attention" } else { "default" };
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.4",
        "msteams": {"width": "Full"},
        "body": [
            {"type": "TextBlock", "text": message.title(), "size": "large", "weight": "bolder", "wrap": true},
            {"type": "TextBlock", "text": escape(&message.text(TEXT_LIMIT)), "color": colour, "wrap": true},
            {"type": "FactSet", "facts": facts(message, "title")},
        ],
    });
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

fn message_card(message: &Message) -> Value {
    json!({
        "@type": "MessageCard", "@context": "http://schema.org/extensions", "summary": message.title(),
        "themeColor": if message.is_error() { "FF0000" } else { "0076D7" },
        "sections": [{
            "activityTitle": message.title(), "text": escape(&message.text(TEXT_LIMIT)), "facts": facts(message, "name"),
        }],
    })
}

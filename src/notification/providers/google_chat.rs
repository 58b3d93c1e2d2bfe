//! A card, to the webhook of a space.

use serde_json::{Value, json};

use super::{Format, Request, TEXT_LIMIT, each, with_entities};
use crate::notification::Message;

pub const FORMAT: Format = Format::chat("googlechat", |target, all| {
    each(all, |message| Request::post(target.url(&[]), body(message)))
});

fn body(message: &Message) -> Value {
    let mut text = with_entities(&message.text(TEXT_LIMIT)).replace('\n', "<br>");
    if message.is_error() {
        text = format!(r##"<font color="#ff0000">{text}</font>"##);
    }
    let field = |(name, value): &(String, String)| json!({"decoratedText": {"topLabel": name, "text": with_entities(value), "wrapText": true}});
    let fields = message.fields();
    let widgets = Value::from_iter(
        [json!({"textParagraph": {"text": text}})].into_iter().chain(fields.iter().map(field)),
    );
    let header = json!({"title": message.title(), "subtitle": message.controller()});
    json!({"fallbackText": message.title(), "cardsV2": [{"cardId": "event", "card": {"header": header, "sections": [{"widgets": widgets}]}}]})
}

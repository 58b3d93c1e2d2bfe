//! The Bot API. The channel `ID:N` is the topic `N` of a chat.

use serde_json::json;
use url::Url;

use super::{Format, Need, Request, each, with_backslashes};
use crate::net::is_loopback;
use crate::notification::{Message, Target};

/// With the title and the fields, it stays under the 4,096 characters of a message.
const TEXT_LIMIT: usize = 1200;

pub const FORMAT: Format = Format {
    default_address: Some("https://api.telegram.org"),
    // Flux ignores it, so it may hold anything. One on loopback is a Bot API server in the same Pod.
    takes_address: |it| Url::parse(it).is_ok_and(|url| url.host_str().is_some_and(is_loopback)),
    needs: &[Need::Token, Need::Channel],
    ..Format::chat("telegram", |target, all| each(all, |message| request(target, message)))
};

fn request(target: &Target, message: &Message) -> Request {
    let escape = |text: &str| with_backslashes(text, r"\_*[]()~`>#+-=|{}.!");
    let mut text = format!("*{}*\n{}", escape(&message.title()), escape(&message.text(TEXT_LIMIT)));
    text.extend(
        message
            .fields()
            .iter()
            .map(|(name, value)| format!("\n*{}*: {}", escape(name), escape(value))),
    );
    let (chat, topic) = target.channel().split_once(':').unwrap_or((target.channel(), ""));
    let mut body = json!({"chat_id": chat, "text": text, "parse_mode": "MarkdownV2"});
    if let Ok(topic) = topic.parse::<i64>() {
        body["message_thread_id"] = topic.into();
    }
    let bot = format!("bot{}", target.token.as_deref().unwrap_or_default());
    Request::post(target.url(&[&bot, "sendMessage"]), body)
}

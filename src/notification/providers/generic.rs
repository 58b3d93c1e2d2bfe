//! Flux's event as JSON, for a program.

use aws_lc_rs::hmac;

use super::{Format, Need, Request, each, is_news};
use crate::notification::{Message, Phase, Target};

pub const FORMAT: Format = Format {
    takes: is_news,
    // A program may act on each success.
    summarizes: |message| message.phase != Phase::Once,
    ..Format::chat("generic", |target, all| each(all, |message| request(target, message)))
};

pub const SIGNED: Format = Format {
    name: "generic-hmac",
    needs: &[Need::Token],
    requests: |target, all| each(all, |message| signed(target, request(target, message))),
    ..FORMAT
};

fn request(target: &Target, message: &Message) -> Request {
    let request = Request::post(target.url(&[]), message.as_event());
    Request { headers: target.headers.clone(), ..request }
        .header("gotk-component", message.controller().into())
}

fn signed(target: &Target, request: Request) -> Request {
    let key =
        hmac::Key::new(hmac::HMAC_SHA256, target.token.as_deref().unwrap_or_default().as_bytes());
    let signature = hex::encode(hmac::sign(&key, request.body.to_string().as_bytes()));
    request.header("x-signature", format!("sha256={signature}"))
}

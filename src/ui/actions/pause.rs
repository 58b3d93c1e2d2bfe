use maud::html;
use serde_json::Value;

use super::{Question, Request};
use crate::action::{Report, pause};
use crate::api::Interval;
use crate::delivery::OwnerObject;
use crate::manifest::Digest;
use crate::rollout::Pin;
use crate::ui::layout::Fault;
use crate::ui::parts::sentence;
use crate::ui::route::Kind;
use crate::view::readiness::Readiness;

const LENGTHS: [(&str, &str); 5] = [
    ("30m", "30 minutes"),
    ("2h", "2 hours"),
    ("8h", "8 hours"),
    ("24h", "A day"),
    ("", "Until it is resumed"),
];

pub fn ask(Request { subject, .. }: &Request<'_>) -> Question {
    let what = html! {
        p.panel {
            @match subject.kind {
                Kind::Owner(_) => "While it is paused, holdfast applies no commit to its objects, undoes no drift and deletes nothing.",
                Kind::Set => "While it is paused, its Kustomizations stay as they are, and no revision enters a stage. Without stages they go on applying commits.",
                Kind::Source(_) => "While it is paused, it looks for no new revision. Whatever uses it keeps the one that it has.",
            }
        }
    };
    let fields = html! {
        div.fields {
            label { "Why, for whoever looks" input name="reason" maxlength="500" autocomplete="off" data-flag="--reason"; }
            label {
                "For how long"
                select name="for" data-flag="--for" { @for (value, text) in LENGTHS { option value=(value) selected[value.is_empty()] { (text) } } }
            }
        }
    };
    Question {
        title: format!("Pause {}?", subject.key.name),
        what,
        command: subject.command("pause"),
        form: Some((fields, "Pause")),
    }
}

pub async fn carry_out(
    request @ Request { view, subject, object, .. }: &Request<'_>,
) -> Result<Report, Fault> {
    let length =
        request.field("for").map(|it| Interval(it.into()).positive("the duration")).transpose();
    let new = pause::new(
        view.client,
        length.map_err(anyhow::Error::msg)?,
        request.field("reason").map(String::from),
    )
    .await?;
    Ok(pause::pause(view.client, &subject.address(), object, &new).await?)
}

pub async fn ask_to_resume(
    Request { view, subject, object, .. }: &Request<'_>,
) -> Result<Question, Fault> {
    let pinned = pause::pinned(view.client, &subject.address(), object).await?;
    let (is_paused, digest) =
        (pause::has_pause(&subject.address().id(), object), digest(object, &pinned));
    let what = html! {
        div.panel {
            @if is_paused {
                p.message { "It is " (Readiness::of(object).pause_in_full().unwrap_or("paused".into())) "." }
                p { "This ends the pause. What was committed meanwhile goes ahead, and changes by hand are undone." }
                @if !pinned.is_empty() { p { "Its pin stays." } }
            } @else if let Some(pin) = pinned.first().and_then(|it| Pin::of(it.meta())) {
                p.message { (sentence(&pin.to_string())) }
                @if pinned.len() > 1 { p { (pinned.len()) " targets are pinned, and this is about all of them." } }
                p { "This ends the pin, so the newest revision goes ahead. " b { "Unless Git has changed, that is the one which was rolled back." } }
            } @else { p { "It has neither a pause nor a pin." } }
        }
    };
    let form = (is_paused || !pinned.is_empty())
        .then(|| (html! { input type="hidden" name="digest" value=(digest); }, "Resume"));
    Ok(Question {
        title: format!("Resume {}?", subject.key.name),
        what,
        command: subject.command("resume"),
        form,
    })
}

/// A form that was left open, or is sent twice, must end no other pause or pin than it has shown.
fn digest(object: &Value, pinned: &[OwnerObject]) -> String {
    let pins = Vec::from_iter(pinned.iter().filter_map(|it| Some(Pin::of(it.meta())?.to_string())));
    Digest::of(format!("{:?} {pins:?}", Readiness::of(object).pause_in_full())).to_string()
}

pub async fn resume(
    request @ Request { view, subject, object, .. }: &Request<'_>,
) -> Result<Report, Fault> {
    let (address, user) = (subject.address(), view.client.user().await.ok());
    let pinned = pause::pinned(view.client, &address, object).await?;
    request.ensure_shown(&digest(object, &pinned), "Nothing was resumed.")?;
    Ok(pause::resume(view.client, &address, object, &pinned, user.as_deref()).await?)
}

//! The review of what waits. Its form carries the digests that it has shown.

use maud::{Markup, html};

use super::{Question, Request, diff};
use crate::action::Report;
use crate::action::approve::{self, Annotations};
use crate::api::Object;
use crate::changeset::Owner;
use crate::rollout::revision::short;
use crate::ui::layout::Fault;
use crate::ui::parts::sentence;
use crate::ui::route::{Kind, Route};
use crate::view::approvals::Pending;
use crate::view::sets::Stage;

const MOST_NOTES: usize = 100;

enum Waiting {
    Owner(Box<Pending>),
    Stages(Vec<Stage>),
}

async fn waiting(
    Request { view, subject, object, .. }: &Request<'_>,
) -> anyhow::Result<(Waiting, Annotations)> {
    match subject.kind {
        Kind::Owner(kind) => {
            let pending = view.pending(Owner { kind, key: subject.key.clone() }).await?;
            let annotations = pending.annotations();
            Ok((Waiting::Owner(Box::new(pending)), annotations))
        }
        Kind::Set => {
            let (stages, annotations) = approve::stages(&Object::decode(object)?, None);
            Ok((Waiting::Stages(stages), annotations))
        }
        Kind::Source(_) => anyhow::bail!("a source has nothing to approve"),
    }
}

fn digests(annotations: &Annotations) -> String {
    Vec::from_iter(annotations.values().cloned()).join(",")
}

pub async fn ask(request @ Request { subject, .. }: &Request<'_>) -> Result<Question, Fault> {
    let (waiting, annotations) = waiting(request).await?;
    let digests = digests(&annotations);
    let paging = request.paging(&digests)?;
    let what = html! {
        @if annotations.is_empty() { p.panel { "Nothing waits for approval." } }
        @match &waiting {
            Waiting::Owner(pending) => (of_owner(request, &paging, pending, !annotations.is_empty()).await),
            Waiting::Stages(stages) => @for stage in stages { p.panel { (approve::describe(stage)) "." } },
        }
    };
    let commands = digests
        .split(',')
        .map(|digest| format!("{} --digest {digest}", subject.command("approve")));
    Ok(Question {
        title: format!("Review what waits for {}", subject.key.name),
        what,
        command: Vec::from_iter(commands).join("\n"),
        form: (!annotations.is_empty()).then(|| {
            (html! { input type="hidden" name="digest" value=(digests); }, "Approve all of it")
        }),
    })
}

async fn of_owner(request: &Request<'_>, paging: &Route, pending: &Pending, waits: bool) -> Markup {
    let findings = Vec::from_iter(pending.change.iter().map(|(_, findings)| findings));
    html! {
        @if let Some((review, _)) = &pending.change { p { "It waits to apply " code title=(review.revision) { (short(&review.revision)) } "." } }
        @for note in &pending.migrations { p.panel.message { (note.with_reason()) } }
        @if waits { (diff::changes(request, paging, (&findings, true), &pending.deletions).await) }
        @if !pending.others.is_empty() {
            h2 { "Held whatever you approve" }
            ul.panel.entries { @for note in pending.others.iter().take(MOST_NOTES) { li.message { (sentence(&note.with_advice())) } } }
        }
    }
}

pub async fn carry_out(
    request @ Request { view, subject, .. }: &Request<'_>,
) -> Result<Report, Fault> {
    let (_, annotations) = waiting(request).await?;
    request.ensure_shown(&digests(&annotations), "Nothing was approved.")?;
    Ok(approve::give(view.client, &subject.address(), &annotations).await?)
}

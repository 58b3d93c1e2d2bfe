use maud::html;

use super::{Question, Request};
use crate::action::Report;
use crate::action::reconcile::{Order, not_asked, request, subjects};
use crate::ui::layout::Fault;

const MOST_NAMED: usize = 20;

async fn order(Request { view, subject, object, .. }: &Request<'_>) -> anyhow::Result<Order> {
    Order::of(view, &subjects(view, subject.address(), object, &subject.argument()).await?, true)
        .await
}

pub async fn ask(asked: &Request<'_>) -> Result<Question, Fault> {
    let Order { sources, own } = order(asked).await?;
    let what = html! {
        div.panel {
            p { "This does now what would happen at the next interval. Approvals, windows and pins still hold." }
            ul {
                @for source in sources.iter().take(MOST_NAMED) { li { (source.id()) " looks for a new revision." } }
                @for one in own.iter().take(MOST_NAMED) { li { (one.id()) " is reconciled." } }
                @if own.len() > MOST_NAMED { li { "So are " (own.len() - MOST_NAMED) " more." } }
            }
        }
    };
    let (title, command) =
        (format!("Reconcile {}?", asked.subject.key.name), asked.subject.command("reconcile"));
    Ok(Question { title, what, command, form: Some((html! {}, "Reconcile")) })
}

/// It waits for no result: the page shows that, and a source with a new revision wakes its users.
pub async fn carry_out(asked: &Request<'_>) -> Result<Report, Fault> {
    let (Order { sources, own }, mut report) = (order(asked).await?, Report::default());
    for source in &sources {
        if let Err(error) = request(asked.view.client, source).await {
            report.warn(not_asked(source, &error));
        }
    }
    for one in &own {
        request(asked.view.client, one).await?;
    }
    report.say(format!("{} is asked to reconcile", asked.subject.address().id()));
    Ok(report)
}

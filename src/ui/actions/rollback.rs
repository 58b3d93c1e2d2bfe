//! A rollback. Its form carries a digest of where each owner goes.

use anyhow::ensure;
use maud::html;
use tokio::sync::Semaphore;

use super::{Question, Request, diff};
use crate::action::Report;
use crate::action::rollback::{self, Plan};
use crate::api::Kustomization;
use crate::cluster::Resource;
use crate::delivery::OwnerObject;
use crate::manifest::{Digest, shell_quoted};
use crate::ui::layout::Fault;
use crate::ui::route::Kind;

const MOST_NAMED: usize = 50;

async fn plans(
    request @ Request { view, subject, object, .. }: &Request<'_>,
) -> anyhow::Result<Vec<Plan>> {
    /// A build can take much memory, and all viewers share the process.
    static BUILDS: Semaphore = Semaphore::const_new(2);
    let changed = if subject.kind == Kind::Set {
        Resource::of::<Kustomization>().at(&subject.key.namespace, "")
    } else {
        subject.address()
    };
    ensure!(
        view.client.may("patch", &changed).await?,
        "you may not patch {}s here, which a rollback does",
        changed.resource.kind
    );
    let _turn = BUILDS.acquire().await?;
    let env = rollback::environment(view.client, request.allowed, view.warn).await?;
    let user = view.client.user().await.unwrap_or("an unknown user".into());
    let wanted = rollback::Request {
        to: request.field("to"),
        hold: request.field("hold").is_some(),
        user: &user,
    };
    match subject.kind {
        Kind::Owner(kind) => {
            Ok(vec![rollback::of_owner(&env, OwnerObject::decode_as(kind, object)?, wanted).await?])
        }
        Kind::Set => rollback::of_set(&env, &subject.key, wanted).await,
        Kind::Source(_) => anyhow::bail!("a source is not rolled back: what uses it is"),
    }
}

fn digest(plans: &[Plan]) -> String {
    let shown = |plan: &Plan| {
        let changes = plan.findings.iter().flat_map(|it| &it.changes);
        let deletions = Vec::from_iter(changes.filter(|it| it.deletes()).map(|it| &it.object));
        format!(
            "{plan} {} {:?} {} {deletions:?}\n",
            plan.rollback.to, plan.rollback.build, plan.is_unseen
        )
    };
    Digest::of(String::from_iter(plans.iter().map(shown))).to_string()
}

pub async fn ask(request @ Request { subject, .. }: &Request<'_>) -> Result<Question, Fault> {
    let (plans, to) = (plans(request).await?, request.field("to"));
    let findings = Vec::from_iter(plans.iter().filter_map(|it| it.findings.as_ref()));
    let (paging, is_whole) =
        (request.paging(&digest(&plans))?, plans.iter().all(|it| !it.is_unseen));
    let what = html! {
        @if plans.is_empty() { p.panel { "Every target is pinned already." } } @else {
            div.panel {
                @for plan in plans.iter().take(MOST_NAMED) { p { (plan) "." } }
                @if plans.len() > MOST_NAMED { p { (plans.len() - MOST_NAMED) " more are pinned too." } }
                p.muted { "Git stays as it is. The pin ends when a new revision builds to something else, or with Resume." }
            }
            @if subject.kind == Kind::Set { p { "Of targets that go the same way, the changes of one are shown and counted." } }
            (diff::changes(request, &paging, (&findings, is_whole), &[]).await)
        }
    };
    let fields = html! {
        input type="hidden" name="digest" value=(digest(&plans));
        input type="hidden" name="to" value=[to];
        p { label { input type="checkbox" name="hold" data-flag="--hold"; " Stay pinned until Resume, whatever is committed" } }
    };
    let flag = to.map(|it| format!(" --to {}", shell_quoted(it))).unwrap_or_default();
    Ok(Question {
        title: format!("Roll back {}?", subject.key.name),
        what,
        command: subject.command("rollback") + &flag,
        form: (!plans.is_empty()).then_some((fields, "Roll back")),
    })
}

pub async fn carry_out(
    request @ Request { view, subject, .. }: &Request<'_>,
) -> Result<Report, Fault> {
    let plans = plans(request).await?;
    request.ensure_shown(&digest(&plans), "Nothing was rolled back.")?;
    Ok(rollback::carry_out(view.client, &plans, &subject.argument()).await?)
}

//! The first run of each Kustomization and HelmRelease, as a diff.

use std::time::Duration;

use chrono::Utc;

use super::{Finding, Installation, Verdict};
use crate::api::SourceKind;

use crate::changeset::{Action, Skip};
use crate::cli::terminal;
use crate::cluster::Client;
use crate::delivery::{
    self, Delivered, Direct, InventoryStore, Mode, OwnerObject, Session, Sources, Writer,
};
use crate::render::Allowed;

/// For the dry runs of one of them.
const TIMEOUT: Duration = Duration::from_secs(600);

pub async fn preview_all(
    client: &Client,
    objects: &[OwnerObject],
    installation: &Installation,
) -> anyhow::Result<Vec<Finding>> {
    let mut env = Direct::new(client, Sources::Announced, Allowed::ALL, &terminal::warning).await?;

    env.options.strict_substitutions = installation.substitutes_strictly();
    let mut findings = Vec::new();
    for object in objects {
        env.options.default_service_account =
            installation.default_account(object.kind()).map(String::from);
        let found = preview(&env, client, object).await;
        findings.push(
            found.unwrap_or_else(|(verdict, why)| Finding::new(object.owner().id(), verdict, why)),
        );
    }
    findings.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(findings)
}

async fn preview(
    env: &Direct<'_>,
    client: &Client,
    object: &OwnerObject,
) -> Result<Finding, (Verdict, String)> {
    let mut delivery =
        object.delivery(&env.options).map_err(|why| (Verdict::Unsupported, why.message))?;
    delivery.timeout = TIMEOUT;
    let store = InventoryStore::open(client, &delivery.owner, Writer::Apply).await;
    let store = store.map_err(|why| (Verdict::Failing, why.to_string()))?;
    let outcome = delivery::run(env, &delivery, &store, &mut Session::default(), Mode::Diff).await;
    match (outcome.revision(), outcome.result) {
        (revision, Ok(delivered)) => {
            let plan = outcome.release.and_then(|it| it.plan);
            Ok(finding(object, &revision.unwrap_or_default(), &delivered, plan))
        }
        // The address of an artifact works only inside the cluster.
        (None, Err(why)) if delivery.source.kind != SourceKind::GitRepository => {
            Err((Verdict::Unchecked, why.message))
        }
        (_, Err(why)) => Err((Verdict::Failing, why.message)),
    }
}

fn finding(
    object: &OwnerObject,
    revision: &str,
    Delivered { report, diff, .. }: &Delivered,
    plan: Option<String>,
) -> Finding {
    let is_blocked = |action: &Action| matches!(action, Action::Skip(Skip::OwnedElsewhere(_)));
    let mut changes = report.changes.clone();
    changes.retain(|it| is_blocked(&it.action) || !matches!(it.action, Action::Skip(_)));
    let fails = !report.failures.is_empty() || changes.iter().any(|it| is_blocked(&it.action));
    let mut lines: Vec<_> = report.failures.iter().map(ToString::to_string).collect();
    lines.extend(changes.iter().map(ToString::to_string));
    lines.extend(diff.hooks.iter().map(|(event, id)| format!("{id} run as a {event} hook")));
    let when = match object.pause(Utc::now()) {
        Some(_) => "it is suspended; once resumed, its first run",
        None => "its first run",
    };
    let outcome = if lines.is_empty() { " changes nothing" } else { ":" };
    let heading = format!("{when} at {revision}{outcome}");
    let lines = lines.iter().chain(&report.warnings).map(|line| format!("  {line}"));
    Finding {
        id: object.owner().id(),
        verdict: if fails { Verdict::Failing } else { Verdict::Supported },
        details: plan.into_iter().chain([heading]).chain(lines).collect(),
    }
}

//! `holdfast migrate flux`: what would become of a Flux installation. It only reads and dry-runs.

mod flags;
mod installation;
mod network;
mod notifications;
mod others;
mod preview;
mod sources;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};

use super::{KubeFlags, block_on, terminal};
use crate::api::{HelmRelease, Kind, Kustomization, Object};
use crate::cluster::{Client, Filter, Resource, store};
use crate::delivery::OwnerObject;
use crate::manifest::ObjectId;
use installation::Installation;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Supported,
    /// Only a controller inside the cluster can tell.
    Unchecked,
    /// Flux's controller of it must stay, and holdfast uses its artifact.
    Stays,
    Unsupported,
    Failing,
}

struct Finding {
    id: ObjectId,
    verdict: Verdict,
    /// Why, or what the first run would do, a line each.
    details: Vec<String>,
}

impl Finding {
    fn new(id: ObjectId, verdict: Verdict, detail: impl std::fmt::Display) -> Self {
        Self { id, verdict, details: vec![format!("{detail:#}")] }
    }
}

pub fn run(kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        let client = kube.connect().await?;
        let mut owners = Vec::from_iter(
            list::<Kustomization>(&client).await?.into_iter().map(OwnerObject::from),
        );
        let releases = store::list::<HelmRelease>(&client, &Filter::default()).await;
        owners.extend(
            releases.context("helmreleases cannot be listed")?.into_iter().map(OwnerObject::from),
        );
        let installation =
            Installation::read(&client).await.context("Flux's controllers cannot be read")?;
        let (mut findings, mut unserved) = sources::check(&client).await?;
        let (of_notifications, more) = notifications::check(&client).await?;
        findings.extend(of_notifications);
        unserved.extend(more);
        findings.extend(preview::preview_all(&client, &owners, &installation).await?);

        if !client.serves(&Resource::of::<HelmRelease>()).await? {
            unserved.push(Resource::of::<HelmRelease>());
        }
        // One that holdfast cannot serve keeps helm-controller, which then has them all.
        let is_unserved =
            |it: &&mut Finding| it.id.is_helm_release() && it.verdict == Verdict::Unsupported;
        for finding in findings.iter_mut().filter(is_unserved) {
            finding.verdict = Verdict::Stays;
            unserved.push(Resource::of::<HelmRelease>());
        }
        findings.retain(|it| kube.namespace.as_ref().is_none_or(|only| it.id.namespace == only));
        findings.extend(network::check(&client, &installation).await?);
        findings.extend(installation.findings());
        let others = others::that_stay(&client, &unserved, &installation).await?;
        terminal::say(&describe(&findings, &installation, others))?;
        let blocks = |it: &&Finding| matches!(it.verdict, Verdict::Unsupported | Verdict::Failing);
        match findings.iter().filter(blocks).count() {
            0 => Ok(ExitCode::SUCCESS),
            count => bail!("{count} of {} objects stand in the way of a takeover", findings.len()),
        }
    })
}

async fn list<K: Kind>(client: &Client) -> anyhow::Result<Vec<Arc<Object<K>>>> {
    let listed = match client.list(&Resource::of::<K>(), &Filter::default()).await {
        Err(error) if error.is_not_found() => {
            bail!("the cluster serves no {} of {}: is Flux 2 installed?", K::KIND, K::api_version())
        }
        listed => listed.with_context(|| format!("{} cannot be listed", K::PLURAL))?,
    };
    Ok(listed.iter().map(|it| Object::decode(it).map(Arc::new)).collect::<Result<_, _>>()?)
}

fn describe(findings: &[Finding], installation: &Installation, others: Vec<String>) -> String {
    let mut lines = Vec::new();
    for Finding { id, verdict, details } in findings {
        let word = match verdict {
            Verdict::Supported => "supported",
            Verdict::Unchecked => "not checked",
            Verdict::Stays => "needs Flux's own controller",
            Verdict::Unsupported => "not supported",
            Verdict::Failing => "would fail",
        };
        lines.push(format!("{id}: {word}"));
        lines.extend(details.iter().flat_map(|it| it.lines()).map(|line| format!("  {line}")));
    }
    lines.push(String::new());
    lines.extend(installation.advice().chain(others));
    lines.push("Nothing was changed.".into());
    lines.join("\n")
}

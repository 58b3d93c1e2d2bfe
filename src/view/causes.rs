//! Why objects are not healthy as of now, with the last lines of their logs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use super::View;
use super::chain::Entry;
use crate::cluster::{Client, Resource};
use crate::diagnosis::{self, Diagnosis, Finding, MOST_OBJECTS, unread};
use crate::health::Health;
use crate::manifest::ObjectId;
use crate::sync::concurrently;
use crate::sync::record::Note;

const LOG_LINES: usize = 10;
const LONGEST_LOG_LINE: usize = 500;
/// A cluster or a node that is away must not keep the rest from being shown.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default, Serialize)]
pub struct Causes {
    pub causes: Vec<Cause>,
    /// A line for each thing that could not be read.
    pub unread: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Cause {
    pub object: String,
    /// The Pod or the claim that it is about.
    pub part: Option<String>,
    pub reason: &'static str,
    pub message: String,
    pub detail: Option<String>,
    pub log: Vec<String>,
}

impl View<'_> {
    pub(super) async fn causes(&self, entry: &Entry, notes: &[Note]) -> Causes {
        let look = async {
            let (target, mut diagnosis) = (self.target(entry, notes).await?, Diagnosis::default());
            let mut unhealthy = Vec::new();
            for found in target.read(diagnosis::applies_to).await {
                match found.object {
                    Ok(Some((object, health)))
                        if health != Health::Current || object["status"]["phase"] == "Failed" =>
                    {
                        unhealthy.push((found.id, object));
                    }
                    Err(error) => {
                        _ = diagnosis.unread.insert(unread(
                            &format!("{}s", found.id.kind),
                            &found.id.namespace,
                            &error,
                        ))
                    }
                    Ok(None) if target.hooks.contains(&found.id) => {
                        diagnosis.unread.insert(format!(
                            "the log of {} is not shown: it is gone, as its delete policy may ask",
                            found.id
                        ));
                    }
                    Ok(_) => {}
                }
            }
            for (id, object) in unhealthy.iter().take(MOST_OBJECTS) {
                diagnosis.add(&target.client, id, object).await;
            }
            let more = unhealthy.len().saturating_sub(MOST_OBJECTS);
            diagnosis.unread.extend(
                (more > 0)
                    .then(|| format!("{more} more objects are not healthy: see holdfast tree")),
            );
            Ok((target.client, diagnosis))
        };
        let late =
            |_| Err("its objects are not shown: their cluster has not answered in time".to_owned());
        match tokio::time::timeout(PATIENCE, look).await.unwrap_or_else(late) {
            Ok((client, diagnosis)) => Causes::with_logs(&client, diagnosis).await,
            Err(why) => Causes { causes: Vec::new(), unread: [why].into() },
        }
    }
}

impl Causes {
    /// For objects of no Kustomization.
    pub async fn of(client: &Client, ids: &[ObjectId]) -> Self {
        Self::with_logs(client, Diagnosis::of(client, ids).await).await
    }

    async fn with_logs(client: &Client, Diagnosis { findings, mut unread }: Diagnosis) -> Self {
        let reads =
            findings.iter().enumerate().map(async |(index, it)| (index, log_of(client, it).await));
        let mut logs = concurrently(reads.collect::<Vec<_>>()).await;
        logs.sort_by_key(|(index, _)| *index);
        let cause = |(Finding { object, part, cause }, (_, log)): (_, (_, Result<_, _>))| Cause {
            object: object.to_string(),
            part: part.map(|id| id.to_string()),
            reason: cause.reason.name(),
            message: cause.message,
            detail: cause.detail,
            log: log.map_err(|why| unread.insert(why)).unwrap_or_default(),
        };
        Self { causes: findings.into_iter().zip(logs).map(cause).collect(), unread }
    }
}

async fn log_of(client: &Client, finding: &Finding) -> Result<Vec<String>, String> {
    let (Some(pod), Some(log)) = (finding.pod(), &finding.cause.log) else { return Ok(Vec::new()) };
    let address = Resource::POD.named(&pod.namespaced_name());
    let read = tokio::time::timeout(PATIENCE, client.log(&address, log, LOG_LINES)).await;
    let read = read
        .map_err(|_| format!("the log of {pod} is not shown: its node has not answered in time"))?;
    let text = read.map_err(|error| unread("Logs", &pod.namespace, &error))?;
    Ok(text.lines().map(|line| line.chars().take(LONGEST_LOG_LINE).collect()).collect())
}

//! An upgrade Job and its Pod, as a rollout sees them.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::node::{Outcome, plan_label, true_condition};
use crate::health::cause;
use crate::manifest::{Meta, items, text};

pub const PLAN_LABEL: &str = "upgrade.cattle.io/plan";
pub const NODE_LABEL: &str = "upgrade.cattle.io/node";
pub const VERSION_LABEL: &str = "upgrade.cattle.io/version";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub meta: Meta,
    pub plan: String,
    pub node: String,
    pub version: String,
    pub hash: String,
    /// system-upgrade-controller makes a Job with no parallelism, and starts it later.
    pub paused: bool,
    pub outcome: Option<Outcome>,
    /// The newest.
    pub pod: Option<Pod>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    job_uid: String,
    created: Option<DateTime<Utc>>,
    /// The container that runs, or is next to. There is none until the Pod has a node.
    pub container: Option<String>,
    /// The upgrade itself is running, and must not be interrupted.
    pub upgrading: bool,
    pub trouble: Option<String>,
}

fn explanation(state: &Value) -> String {
    let parts = [text(&state["reason"]), text(&state["message"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

impl Job {
    pub fn parse(job: &Value) -> Option<Self> {
        let meta = Meta::deserialize(&job["metadata"]).ok()?;
        let plan = meta.label(PLAN_LABEL)?.to_owned();
        let succeeded = true_condition(job, "Complete").map(|condition| {
            Outcome::Succeeded(text(&condition["lastTransitionTime"]).parse().unwrap_or_default())
        });
        let failed = true_condition(job, "Failed").map(|it| Outcome::Failed(explanation(it)));
        Some(Self {
            node: meta.label(NODE_LABEL)?.into(),
            version: meta.label(VERSION_LABEL)?.into(),
            hash: meta.label(&plan_label(&plan))?.into(),
            paused: job["spec"]["parallelism"] == 0,
            outcome: failed.or(succeeded),
            pod: None,
            plan,
            meta,
        })
    }
}

impl Pod {
    pub fn parse(pod: &Value) -> Option<Self> {
        let meta = Meta::deserialize(&pod["metadata"]).ok()?;
        let status = &pod["status"];
        let reports = ["initContainerStatuses", "containerStatuses"].map(|it| items(&status[it]));
        let state_of = |name: &str| {
            let report = reports.iter().cloned().flatten().find(|report| report["name"] == name);
            report.map_or(&Value::Null, |report| &report["state"])
        };
        let upgrading = matches!(text(&status["phase"]), "Running" | "Succeeded");
        let first_steps = items(&pod["spec"]["initContainers"]).map(|it| text(&it["name"]));
        let container = first_steps
            .filter(|_| !upgrading)
            .find(|name| state_of(name)["terminated"]["exitCode"] != 0)
            .unwrap_or("upgrade");
        // Its containers are not started again, so the time does not matter.
        let trouble = cause::of_pod(pod, &[], DateTime::<Utc>::MAX_UTC).map(|it| it.to_string());
        Some(Self {
            job_uid: meta.owner_references.into_iter().find(|owner| owner.controller)?.uid,
            created: meta.creation_timestamp,
            container: pod["spec"]["nodeName"].is_string().then(|| container.into()),
            upgrading,
            trouble,
        })
    }
}

/// The Jobs of one Plan, each with its newest Pod.
pub fn jobs_with_pods<'a>(
    plan: &str,
    jobs: impl IntoIterator<Item = &'a Job>,
    pods: &[&Pod],
) -> Vec<Job> {
    let with_pod = |job: &Job| {
        let own = pods.iter().copied().filter(|pod| pod.job_uid == job.meta.uid);
        Job { pod: own.max_by_key(|pod| pod.created).cloned(), ..job.clone() }
    };
    jobs.into_iter().filter(|job| job.plan == plan).map(with_pod).collect()
}

//! The rules of kstatus, with Flux's exception that a Job is current only once it has completed.

use serde_json::Value;

use super::Health::{self, Current, Failed, InProgress};
use crate::manifest::{items, text};

/// `Err` holds the first reason why the object is not current.
type Check = Result<(), Health>;

/// Why the status says nothing yet about the spec, if so.
pub fn unsettled(object: &Value) -> Option<Health> {
    if object["metadata"]["deletionTimestamp"].is_string() {
        return Some(InProgress("it is being deleted".into()));
    }
    let generation = object["metadata"]["generation"].as_i64()?;
    let observed = object["status"]["observedGeneration"].as_i64()?;
    (observed != generation).then(|| unobserved(object))
}

pub fn assess(group: &str, kind: &str, object: &Value) -> Health {
    let of_kind = match (group, kind) {
        ("apps", "Deployment") => deployment,
        ("apps", "StatefulSet") => stateful_set,
        ("apps", "DaemonSet") => daemon_set,
        ("apps", "ReplicaSet") => replica_set,
        ("batch", "Job") => job,
        ("", "Pod") => pod,
        ("", "PersistentVolumeClaim") => claim,
        ("", "Service") => service,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition,
        _ => ready,
    };
    standard_conditions(object).and_then(|()| of_kind(object)).err().unwrap_or(Current)
}

pub fn has_no_status(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("", "ConfigMap" | "Secret" | "ServiceAccount" | "LimitRange" | "Namespace")
            | ("batch", "CronJob")
            | ("networking.k8s.io", "NetworkPolicy" | "IngressClass")
            | ("storage.k8s.io", "StorageClass" | "CSIDriver")
            | ("rbac.authorization.k8s.io" | "scheduling.k8s.io", _)
            | ("admissionregistration.k8s.io", _)
    )
}

fn standard_conditions(object: &Value) -> Check {
    let mut raised = conditions(object).filter(|condition| condition["status"] == "True");
    let verdict = raised.find_map(|condition| match condition["type"].as_str()? {
        "Reconciling" => Some(InProgress(describe(condition))),
        "Stalled" => Some(Failed(describe(condition))),
        _ => None,
    });
    verdict.map_or(Ok(()), Err)
}

fn ready(object: &Value) -> Check {
    let unready = condition(object, "Ready", "False").or(condition(object, "Ready", "Unknown"));
    unready.map_or(Ok(()), |condition| Err(InProgress(describe(condition))))
}

fn deployment(object: &Value) -> Check {
    let progressing = conditions(object).find(|condition| condition["type"] == "Progressing");
    if let Some(stuck) = progressing.filter(|it| it["reason"] == "ProgressDeadlineExceeded") {
        return Err(match is_about_an_earlier_spec(object, stuck) {
            true => InProgress(format!("before its latest change: {}", describe(stuck))),
            false => Failed(describe(stuck)),
        });
    }
    let wanted = replicas(object);
    at_least(object, "replicas", "created", wanted)?;
    at_least(object, "updatedReplicas", "updated", wanted)?;
    no_surplus(object, wanted)?;
    at_least(object, "availableReplicas", "available", count(object, "updatedReplicas"))?;
    at_least(object, "readyReplicas", "ready", wanted)?;
    // Without a deadline, Kubernetes does not report progress.
    let deadline = object["spec"]["progressDeadlineSeconds"].as_i64();
    let rolled_out = deadline.is_none_or(|seconds| seconds == i64::from(i32::MAX))
        || condition(object, "Progressing", "True")
            .is_some_and(|condition| condition["reason"] == "NewReplicaSetAvailable");
    require(rolled_out, "its new ReplicaSet is not available")?;
    require(condition(object, "Available", "True").is_some(), "it is not available")
}

/// After a return to an earlier ReplicaSet, Kubernetes keeps the condition until a Pod comes or goes.
/// These times are whole seconds in UTC, so they compare as text.
fn is_about_an_earlier_spec(object: &Value, condition: &Value) -> bool {
    let Some(since) = condition["lastUpdateTime"].as_str() else { return false };
    items(&object["metadata"]["managedFields"]).any(|entry| {
        entry["fieldsV1"]["f:spec"]["f:template"].is_object() && text(&entry["time"]) >= since
    })
}

fn stateful_set(object: &Value) -> Check {
    let (strategy, wanted) = (&object["spec"]["updateStrategy"], replicas(object));
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    at_least(object, "replicas", "created", wanted)?;
    at_least(object, "readyReplicas", "ready", wanted)?;
    no_surplus(object, wanted)?;
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        return at_least(object, "updatedReplicas", "updated", wanted.saturating_sub(partition));
    }
    at_least(object, "currentReplicas", "current", wanted)?;
    let status = &object["status"];
    require(status["currentRevision"] == status["updateRevision"], "its update is under way")
}

fn daemon_set(object: &Value) -> Check {
    let status = &object["status"];
    let wanted =
        status["observedGeneration"].as_i64().and(status["desiredNumberScheduled"].as_i64());
    let wanted = wanted.ok_or_else(|| unobserved(object))?;
    at_least(object, "currentNumberScheduled", "scheduled", wanted)?;
    at_least(object, "updatedNumberScheduled", "updated", wanted)?;
    at_least(object, "numberAvailable", "available", wanted)?;
    at_least(object, "numberReady", "ready", wanted)
}

fn replica_set(object: &Value) -> Check {
    if let Some(failure) = condition(object, "ReplicaFailure", "True") {
        return Err(InProgress(describe(failure)));
    }
    let wanted = replicas(object);
    at_least(object, "fullyLabeledReplicas", "labelled", wanted)?;
    at_least(object, "availableReplicas", "available", wanted)?;
    at_least(object, "readyReplicas", "ready", wanted)?;
    no_surplus(object, wanted)
}

fn job(object: &Value) -> Check {
    if object["spec"]["suspend"] == true {
        return Ok(());
    }
    if let Some(failure) = condition(object, "Failed", "True") {
        return Err(Failed(describe(failure)));
    }
    require(condition(object, "Complete", "True").is_some(), "it has not completed")
}

fn pod(object: &Value) -> Check {
    let status = &object["status"];
    let ended = matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"));
    let running = status["phase"] == "Running";
    if ended || (running && condition(object, "Ready", "True").is_some()) {
        return Ok(());
    }
    let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
    let crashing = containers.find(|it| it["state"]["waiting"]["reason"] == "CrashLoopBackOff");
    Err(match (crashing.filter(|_| running), condition(object, "PodScheduled", "False")) {
        (Some(container), _) => Failed(format!("container {} keeps crashing", container["name"])),
        (None, Some(unscheduled)) => InProgress(describe(unscheduled)),
        (None, None) => InProgress("it is not ready".into()),
    })
}

fn claim(object: &Value) -> Check {
    require(object["status"]["phase"] == "Bound", "it is not bound")
}

fn service(object: &Value) -> Check {
    let spec = &object["spec"];
    let has_address = spec["clusterIP"].as_str().is_some_and(|address| !address.is_empty());
    require(spec["type"] != "LoadBalancer" || has_address, "it has no cluster IP")
}

fn definition(object: &Value) -> Check {
    let refused = condition(object, "NamesAccepted", "False").or(condition(
        object,
        "Established",
        "False",
    )
    .filter(|it| it["reason"] != "Installing"));
    if let Some(refusal) = refused {
        return Err(Failed(describe(refusal)));
    }
    require(condition(object, "Established", "True").is_some(), "it is not established")
}

fn require(holds: bool, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(InProgress(otherwise.into())) }
}

fn at_least(object: &Value, field: &str, adjective: &str, wanted: i64) -> Check {
    let have = count(object, field);
    require(have >= wanted, &format!("{have} of {wanted} Pods are {adjective}"))
}

fn no_surplus(object: &Value, wanted: i64) -> Check {
    let have = count(object, "replicas");
    require(have <= wanted, &format!("it has {have} Pods, and wants {wanted}"))
}

fn unobserved(object: &Value) -> Health {
    let generation = &object["metadata"]["generation"];
    InProgress(format!("its controller has not seen generation {generation}"))
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or_default()
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

pub(super) fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    conditions(object).find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// `Ready is False: Reason: message`, with what the condition has of that.
fn describe(condition: &Value) -> String {
    let text = |field: &str| condition[field].as_str().unwrap_or_default();
    let head = format!("{} is {}", text("type"), text("status"));
    let message: String = text("message").chars().take(500).collect();
    let parts = [&head, text("reason"), message.lines().next().unwrap_or_default()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

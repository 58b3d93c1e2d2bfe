//! Why an object is not healthy, down to its Pods. It reads on demand, as whoever asks, and only
//! the Pods and events of that object.

use std::collections::BTreeSet;
use std::fmt;

use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;

use crate::api::Selector;
use crate::cluster::{Client, Error, Filter, Resource};
use crate::health::cause::{self, Cause, Reason};
use crate::manifest::{ObjectId, items, text};

const CLAIM: Resource =
    Resource::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
/// How many objects are looked into at one time, and how many Pods of each.
pub const MOST_OBJECTS: usize = 10;
const MOST_PODS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub object: ObjectId,
    /// The Pod or the claim of that object which the cause is about.
    pub part: Option<ObjectId>,
    pub cause: Cause,
}

#[derive(Default)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// A line for each thing that could not be read.
    pub unread: BTreeSet<String>,
}

/// `Deployment/shop/web: Pod web-5d8-x2: CrashLoopBackOff: the container main exited with code 3`
pub fn events_about(object: &Value) -> Filter {
    let fields = format!("involvedObject.uid={}", text(&object["metadata"]["uid"]));
    Filter { fields, ..Filter::default() }.within(text(&object["metadata"]["namespace"]))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.object, self.why())
    }
}

impl Finding {
    pub fn why(&self) -> String {
        match &self.part {
            Some(part) => format!("{} {}: {}", part.kind, part.name, self.cause),
            None => self.cause.to_string(),
        }
    }

    pub fn pod(&self) -> Option<&ObjectId> {
        self.part.iter().chain([&self.object]).find(|id| id.is("", "Pod"))
    }
}

pub fn has_pods(id: &ObjectId) -> bool {
    id.is("batch", "Job")
        || ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]
            .iter()
            .any(|kind| id.is("apps", kind))
}

/// Whether there is more to find than the object's own status says.
pub fn applies_to(id: &ObjectId) -> bool {
    has_pods(id) || id.is("", "Pod") || id.is("", &CLAIM.kind)
}

/// Newest first.
pub async fn pods_of(
    client: &Client,
    id: &ObjectId,
    workload: &Value,
) -> Result<Vec<Value>, Error> {
    let selector = Selector::deserialize(&workload["spec"]["selector"])?;
    let selector = selector.compile("spec.selector").map_err(Error::Invalid)?.canonical();
    let mut pods =
        client.list(&Resource::POD, &Filter::labelled(selector).within(&id.namespace)).await?;
    pods.retain(|pod| {
        let hash = text(&pod["metadata"]["labels"]["pod-template-hash"]);
        items(&pod["metadata"]["ownerReferences"]).any(|owner| match id.kind.as_str() {
            "Deployment" => owner["name"] == format!("{}-{hash}", id.name),
            _ => owner["uid"] == workload["metadata"]["uid"],
        })
    });
    pods.sort_by_cached_key(|pod| {
        std::cmp::Reverse(text(&pod["metadata"]["creationTimestamp"]).to_owned())
    });
    Ok(pods)
}

/// For a viewer: what could not be read, and why.
pub fn unread(what: &str, namespace: &str, error: &Error) -> String {
    let place =
        if namespace.is_empty() { String::new() } else { format!(" in the namespace {namespace}") };
    match error.is_forbidden() {
        true => format!("{what}{place} are not shown: you may not read them"),
        false => format!("{what}{place} are not shown: {error}"),
    }
}

impl Diagnosis {
    pub async fn of(client: &Client, ids: &[ObjectId]) -> Self {
        let mut diagnosis = Self::default();
        for id in ids.iter().filter(|id| applies_to(id)).take(MOST_OBJECTS) {
            let read = async {
                let resource = client.resource(&id.group, &id.kind, None).await?;
                client.get(&resource.named(&id.namespaced_name())).await
            };
            if let Some(object) = diagnosis.note(&format!("{}s", id.kind), id, read.await) {
                diagnosis.add(client, id, &object).await;
            }
        }
        diagnosis
    }

    /// For an object that has been read already.
    pub async fn add(&mut self, client: &Client, id: &ObjectId, object: &Value) {
        let found = if has_pods(id) {
            self.of_workload(client, id, object).await
        } else if id.is("", "Pod") {
            Vec::from_iter(self.of_pod(client, id, object).await)
        } else if applies_to(id) {
            Vec::from_iter(self.of_claim(client, id, object).await)
        } else {
            Vec::new()
        };
        let finding = |(about, cause)| Finding {
            object: id.clone(),
            part: Some(about).filter(|it| it != id),
            cause,
        };
        self.findings.extend(found.into_iter().map(finding));
    }

    async fn of_workload(
        &mut self,
        client: &Client,
        id: &ObjectId,
        workload: &Value,
    ) -> Vec<(ObjectId, Cause)> {
        let pods = self.note("Pods", id, pods_of(client, id, workload).await);
        let is_suspect = |pod: &&Value| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && (cause::is_unready(pod) || cause::of_pod(pod, &[], Utc::now()).is_some())
        };
        let mut found: Vec<(ObjectId, Cause)> = Vec::new();
        for pod in Vec::from_iter(pods.iter().filter(is_suspect).take(MOST_PODS)) {
            let pod_id = Resource::POD.at(&id.namespace, text(&pod["metadata"]["name"])).id();
            let cause = self.of_pod(client, &pod_id, pod).await;
            found.extend(
                cause.filter(|(_, new)| found.iter().all(|(_, it)| it.message != new.message)),
            );
        }
        let has_condition = matches!(id.kind.as_str(), "Deployment" | "ReplicaSet");
        let events = match has_condition || !found.is_empty() {
            true => Vec::new(),
            false => self.events(client, id, workload).await,
        };
        found.extend(cause::of_workload(workload, &events).map(|cause| (id.clone(), cause)));
        found
    }

    async fn of_pod(
        &mut self,
        client: &Client,
        id: &ObjectId,
        pod: &Value,
    ) -> Option<(ObjectId, Cause)> {
        let cause = cause::of_pod(pod, &self.events(client, id, pod).await, Utc::now())?;
        // The scheduler does not say which claim, or why.
        if cause.reason == Reason::Unschedulable && cause.message.contains("unbound") {
            for volume in items(&pod["spec"]["volumes"]) {
                let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() else {
                    continue;
                };
                let address = CLAIM.at(&id.namespace, name);
                if let Some(claim) =
                    self.note("PersistentVolumeClaims", id, client.get(&address).await)
                    && let Some(found) = self.of_claim(client, &address.id(), &claim).await
                {
                    return Some(found);
                }
            }
        }
        Some((id.clone(), cause))
    }

    async fn of_claim(
        &mut self,
        client: &Client,
        id: &ObjectId,
        claim: &Value,
    ) -> Option<(ObjectId, Cause)> {
        Some((id.clone(), cause::of_claim(claim, &self.events(client, id, claim).await)?))
    }

    async fn events(&mut self, client: &Client, id: &ObjectId, object: &Value) -> Vec<Value> {
        self.note("Events", id, client.list(&Resource::EVENT, &events_about(object)).await)
    }

    /// What was read, or else nothing and a line in `unread`.
    pub fn note<T: Default>(&mut self, what: &str, near: &ObjectId, read: Result<T, Error>) -> T {
        read.map_err(|error| self.unread.insert(unread(what, &near.namespace, &error)))
            .unwrap_or_default()
    }
}

//! The workload of Flux's own benchmark, and a count of what holdfast spends on it.

use serde_json::{Value, json};

use super::{Scenario, text};

/// The resources that [`Scenario::app`] makes.
const APP_RESOURCES: [&str; 4] = ["serviceaccounts", "services", "deployments", "ingresses"];

impl Scenario {
    /// A ServiceAccount, a Service, a Deployment with no replicas and an Ingress, in that order.
    pub fn app(&self, name: &str, image: &str) -> [Value; 4] {
        let labels = json!({"app": name});
        let container = json!({"name": "app", "image": image, "ports": [{"name": "http", "containerPort": 9898}]});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"serviceAccountName": name, "containers": [container]}});
        let deployment =
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": pod});
        let service = json!({"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]});
        let backend = json!({"service": {"name": name, "port": {"name": "http"}}});
        let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
        let ingress =
            json!({"rules": [{"host": format!("{name}.example.com"), "http": {"paths": paths}}]});
        [
            self.manifest("v1", "ServiceAccount", name, json!({})),
            self.manifest("v1", "Service", name, json!({"spec": service})),
            self.manifest("apps/v1", "Deployment", name, json!({"spec": deployment})),
            self.manifest("networking.k8s.io/v1", "Ingress", name, json!({"spec": ingress})),
        ]
    }
}

/// Requests, by what they were about. Watches and leases don't count.
#[derive(Debug, Default, PartialEq)]
pub struct Spent {
    /// To one object of an app.
    pub objects: usize,
    /// To a Kustomization, its record or its events.
    pub kustomizations: usize,
    /// Listings, discovery and sources.
    pub other: usize,
}

impl Spent {
    pub fn in_audit(events: &[Value]) -> Self {
        let mut spent = Self::default();
        for event in events.iter().filter(|event| event["verb"] != "watch") {
            let target = &event["objectRef"];
            spent.count(text(&target["resource"]), event["verb"] != "list");
        }
        spent
    }

    pub fn in_calls(calls: &[super::Call]) -> Self {
        let mut spent = Self::default();
        for call in calls.iter().filter(|call| !call.is_watch()) {
            let mut within = call.path.split('/').skip_while(|part| *part != "namespaces").skip(2);
            let resource = within.next().or(call.path.rsplit('/').next()).unwrap_or_default();
            spent.count(resource, call.method != "GET" || within.next().is_some());
        }
        spent
    }

    fn count(&mut self, resource: &str, is_about_one: bool) {
        match resource {
            "leases" => {}
            _ if !is_about_one => self.other += 1,
            "kustomizations" | "events" | "secrets" => self.kustomizations += 1,
            _ if APP_RESOURCES.contains(&resource) => self.objects += 1,
            _ => self.other += 1,
        }
    }

    pub fn total(&self) -> usize {
        self.objects + self.kustomizations + self.other
    }
}

//! What a user of Flux relies on: its fields, its CLI, its tenancy model, and a safe takeover.

mod cli;
mod dependencies;
mod fields;
mod health;
mod preview;
mod takeover;
mod tenants;

use crate::support::*;

impl Scenario {
    /// A Deployment with no Pods to schedule. No kubelet runs, so none with Pods becomes healthy.
    fn deployment(&self, name: &str, replicas: u32) -> Value {
        merged(
            self.workload("Deployment", name, json!({})),
            json!({"spec": {"replicas": replicas}}),
        )
    }

    /// A ServiceAccount with all rights on some core resources of the namespace, and no others.
    fn account(&self, name: &str, resources: &[&str]) {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let rules = json!({"rules": [{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]});
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.ns}],
        });
        self.api.apply(&self.manifest("v1", "ServiceAccount", name, json!({})));
        self.api.apply(&self.manifest(&format!("{RBAC}/v1"), "Role", name, rules));
        self.api.apply(&self.manifest(&format!("{RBAC}/v1"), "RoleBinding", name, binding));
        let user = format!("--as=system:serviceaccount:{}:{name}", self.ns);
        eventually("the Role to take effect", || {
            let answer = self.tool("kubectl", &["auth", "can-i", "get", resources[0], &user]).run();
            (answer.code == Some(0)).then_some(()).ok_or(answer.stderr)
        });
    }

    /// Installs the CRD of `Widget`, and returns a handle to one. Its status is a plain field.
    fn widget_object(&self, name: &str) -> Object {
        self.api.apply(&self.widget_crd("Namespaced", &["v1"]));
        self.api.object_of(&self.widget("v1", name))
    }
}

/// Sets a Widget's `Ready` condition, as its controller would.
fn set_ready(widget: &Object, status: &str) {
    let ready = json!({"type": "Ready", "status": status, "reason": "Probed"});
    widget.patch_as("widget-controller", json!({"status": {"conditions": [ready]}}));
}

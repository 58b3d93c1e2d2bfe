//! The smallest valid manifests of the kinds that tests need most.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Object, Run, Scenario, eventually, merged, scratch_dir};

pub const KEEP: &str = "helm.sh/resource-policy";
pub const PAUSED: &str = "holdfast.dev/paused";

pub fn annotated(manifest: Value, key: &str, value: &str) -> Value {
    merged(manifest, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn labelled(manifest: Value, key: &str, value: &str) -> Value {
    merged(manifest, json!({"metadata": {"labels": {key: value}}}))
}

/// The object does not go until the test calls [`Object::drop_finalizers`].
pub fn lingering(manifest: Value) -> Value {
    merged(manifest, json!({"metadata": {"finalizers": ["example.com/wait"]}}))
}

/// The `spec.targets` of a [`Scenario::set`].
pub fn providers(names: &[&str]) -> Value {
    let target = |name| json!({"name": name, "variables": {"provider": name}});
    json!({"targets": names.iter().map(target).collect::<Value>()})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

impl Scenario {
    /// A ConfigMap that can change only by being recreated.
    pub fn immutable(&self, name: &str, value: &str) -> Value {
        merged(self.config_map(name, value), json!({"immutable": true}))
    }

    pub fn secret(&self, name: &str, string_data: Value) -> Value {
        self.manifest("v1", "Secret", name, json!({"stringData": string_data}))
    }

    pub fn service(&self, name: &str, spec: Value) -> Value {
        let spec = merged(json!({"ports": [{"port": 80}]}), spec);
        self.manifest("v1", "Service", name, json!({"spec": spec}))
    }

    pub fn claim(&self, name: &str, storage_class: &str) -> Value {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
            "storageClassName": storage_class,
        });
        self.manifest("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
    }

    /// A Deployment, StatefulSet or DaemonSet with one container, `main`.
    pub fn workload(&self, kind: &str, name: &str, container: Value) -> Value {
        let container = merged(json!({"name": "main", "image": "example.com/app:1"}), container);
        let labels = json!({"app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        self.manifest("apps/v1", kind, name, json!({"spec": spec}))
    }

    /// No kubelet runs, so only one with no replicas becomes healthy.
    pub fn deployment(&self, name: &str, replicas: u32) -> Value {
        merged(
            self.workload("Deployment", name, json!({})),
            json!({"spec": {"replicas": replicas}}),
        )
    }

    /// The API group of this scenario's own custom resources.
    pub fn group(&self) -> String {
        format!("{}.example.com", self.ns)
    }

    /// The CRD of `Widget`, which takes any field. `scope` is `Namespaced` or `Cluster`, and the
    /// last version is the stored one.
    pub fn widget_crd(&self, scope: &str, versions: &[&str]) -> Value {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = |name| {
            let (storage, schema) =
                (Some(name) == versions.last(), json!({"openAPIV3Schema": schema}));
            json!({"name": name, "served": true, "storage": storage, "schema": schema})
        };
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("widgets.{}", self.group())},
            "spec": {
                "group": self.group(),
                "scope": scope,
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": versions.iter().map(version).collect::<Vec<_>>(),
            },
        })
    }

    pub fn widget(&self, version: &str, name: &str) -> Value {
        let api_version = format!("{}/{version}", self.group());
        self.manifest(&api_version, "Widget", name, json!({"spec": {"size": 1}}))
    }

    /// A ServiceAccount with all rights on some core resources of the namespace, and no others.
    pub fn account_manifests(&self, name: &str, resources: &[&str]) -> [Value; 3] {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let rules = json!({"rules": [{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]});
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.ns}],
        });
        [
            self.manifest("v1", "ServiceAccount", name, json!({})),
            self.manifest(&format!("{RBAC}/v1"), "Role", name, rules),
            self.manifest(&format!("{RBAC}/v1"), "RoleBinding", name, binding),
        ]
    }

    /// Applies [`Scenario::account_manifests`], and waits until they count.
    pub fn account(&self, name: &str, resources: &[&str]) {
        self.account_manifests(name, resources).iter().for_each(|it| drop(self.api.apply(it)));
        let user = format!("--as=system:serviceaccount:{}:{name}", self.ns);
        eventually("the Role to take effect", || {
            let answer = self.tool("kubectl", &["auth", "can-i", "get", resources[0], &user]).run();
            (answer.code == Some(0)).then_some(()).ok_or(answer.stderr)
        });
    }

    /// For a command that runs as an account, or talks to a proxy.
    pub fn kubeconfig_file(&self, namespace: &str, account: &str, server: &str) -> PathBuf {
        let file = scratch_dir().join("kubeconfig");
        std::fs::write(&file, self.cluster.kubeconfig_for(namespace, account, server)).unwrap();
        file
    }

    /// The kubeconfig of one who may read Kustomizations, Plans, workloads and these core resources.
    pub fn viewer(&self, resources: &[&str]) -> String {
        let groups = ["kustomize.toolkit.fluxcd.io", "upgrade.cattle.io", "apps", "batch"];
        let rules = json!([
            {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]},
            {"apiGroups": [""], "resources": resources, "verbs": ["get", "list"]},
        ]);
        self.account("viewer", &["configmaps"]);
        self.object("Role", "viewer").patch(json!({"rules": rules}));
        self.kubeconfig_file(&self.ns, "viewer", &self.cluster.server).display().to_string()
    }

    pub fn sync_policy(&self, name: &str, spec: Value) -> Value {
        self.served("holdfast.dev/v1alpha1", "SyncPolicy", name, spec)
    }

    /// Applies the SyncPolicy `policy`, and waits until holdfast has seen it.
    pub fn policy(&self, spec: Value) -> Object {
        let policy = self.api.apply(&self.sync_policy("policy", spec));
        policy.wait("be seen", |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
        });
        policy
    }

    /// A KustomizationSet `apps` whose members sync `./${provider}`.
    pub fn set(&self, spec: Value) -> Value {
        let member = self.kustomization("${provider}", json!({}));
        let labels = &member["metadata"]["labels"];
        let template =
            merged(json!({}), json!({"metadata": {"labels": labels}, "spec": member["spec"]}));
        self.served(
            "holdfast.dev/v1alpha1",
            "KustomizationSet",
            "apps",
            merged(json!({"template": template}), spec),
        )
    }

    /// The name of a second namespace, which the test may put into Git.
    pub fn inner(&self) -> String {
        format!("{}-inner", self.ns)
    }

    /// `manifest`, moved to [`Scenario::inner`].
    pub fn inside(&self, manifest: Value) -> Value {
        merged(manifest, json!({"metadata": {"namespace": self.inner()}}))
    }

    /// Has admission deny deleting an existing core object, with the message "vetoed".
    pub fn veto_deleting(&self, object: &Object) -> Veto {
        let mut segments = object.path.rsplit('/');
        let (name, resource) = (segments.next().unwrap(), segments.next().unwrap());
        let check = json!({"expression": format!("oldObject.metadata.name != '{name}'"), "message": "vetoed"});
        let dry_run = format!("{}?dryRun=All", object.path);
        let api = self.api.clone();
        self.veto("DELETE", resource, check, move || api.request("DELETE", &dry_run, None).is_err())
    }

    /// Has admission put one operation on a resource of the namespace to a CEL `check`.
    /// Returns once `is_in_force` says so, since the server takes a policy up with a delay.
    pub fn veto(
        &self,
        operation: &str,
        resource: &str,
        check: Value,
        is_in_force: impl Fn() -> bool,
    ) -> Veto {
        let apply = |kind: &str, spec: Value| {
            let api_version = "admissionregistration.k8s.io/v1";
            let meta = json!({"name": self.ns});
            self.api.apply(
                &json!({"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}),
            )
        };
        let constraints = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.ns}},
            "resourceRules": [
                {"apiGroups": ["*"], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]},
            ],
        });
        apply(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": constraints, "validations": [check]}),
        );
        let binding = json!({"policyName": self.ns, "validationActions": ["Deny"]});
        let binding = apply("ValidatingAdmissionPolicyBinding", binding);
        eventually("the policy to be in force", || {
            is_in_force().then_some(()).ok_or_else(String::new)
        });
        Veto(binding)
    }
}

/// An admission policy in force.
pub struct Veto(Object);

impl Veto {
    pub fn lift(self) {
        self.0.delete();
    }
}

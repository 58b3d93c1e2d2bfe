//! A small blocking client for the API server, in JSON values.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::Value;

use super::{Object, eventually, text};

pub(super) const SOURCE_KINDS: [&str; 6] =
    ["GitRepository", "OCIRepository", "Bucket", "HelmRepository", "HelmChart", "ExternalArtifact"];

/// Kinds that a test may name without their `apiVersion`.
const WELL_KNOWN: &[(&str, &[&str])] = &[
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    ("apps/v1", &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("batch/v1", &["CronJob", "Job"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    ("helm.toolkit.fluxcd.io/v2", &["HelmRelease"]),
    ("notification.toolkit.fluxcd.io/v1beta3", &["Alert", "Provider"]),
    ("notification.toolkit.fluxcd.io/v1", &["Receiver"]),
    ("kustomize.toolkit.fluxcd.io/v1", &["Kustomization"]),
    ("rbac.authorization.k8s.io/v1", &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]),
    ("source.extensions.fluxcd.io/v1beta1", &["ArtifactGenerator"]),
    ("source.toolkit.fluxcd.io/v1", &SOURCE_KINDS),
];

#[derive(Clone)]
pub struct Api {
    client: Client,
    server: String,
    token: String,
    /// The discovery entry of each `apiVersion/Kind` met so far.
    resources: Arc<Mutex<HashMap<String, Value>>>,
}

#[derive(Debug)]
pub struct Refusal {
    /// The HTTP status, or 0 when there was no answer.
    pub code: u16,
    pub message: String,
}

impl Api {
    pub(super) fn new(server: &str, authority: reqwest::Certificate, token: &str) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        Self { client, server: server.into(), token: token.into(), resources: Arc::default() }
    }

    pub fn with_token(&self, token: String) -> Self {
        Self { token, ..self.clone() }
    }

    /// A handle to an object that need not exist. `kind` is a core or well-known `Kind`, or
    /// `group/version/Kind`. The namespace is ignored for a cluster-scoped kind.
    #[track_caller]
    pub fn object(&self, kind: &str, namespace: &str, name: &str) -> Object {
        let path = format!("{}/{name}", self.collection(kind, namespace));
        Object { api: self.clone(), path }
    }

    /// The handle of the object that a manifest describes.
    #[track_caller]
    pub fn object_of(&self, manifest: &Value) -> Object {
        let kind = format!("{}/{}", text(&manifest["apiVersion"]), text(&manifest["kind"]));
        let meta = &manifest["metadata"];
        self.object(&kind, text(&meta["namespace"]), text(&meta["name"]))
    }

    /// Applies a manifest as `kubectl apply --server-side --force-conflicts` does.
    #[track_caller]
    pub fn apply(&self, manifest: &Value) -> Object {
        self.try_apply("kubectl", manifest).unwrap()
    }

    /// Applies a manifest under the given field manager.
    pub fn try_apply(&self, manager: &str, manifest: &Value) -> Result<Object, Refusal> {
        let object = self.object_of(manifest);
        let path = format!("{}?fieldManager={manager}&force=true", object.path);
        self.request("PATCH", &path, Some(("apply-patch+yaml", manifest))).map(|_| object)
    }

    /// The objects of a kind in a namespace, or in all when it is empty.
    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let list = self.request("GET", &self.collection(kind, namespace), None).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    /// Any request. A body comes with the subtype of its `application/` media type.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, Refusal> {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let mut request =
            self.client.request(method, format!("{}{path}", self.server)).bearer_auth(&self.token);
        if let Some((subtype, body)) = body {
            request = request.header("content-type", format!("application/{subtype}"));
            request = request.body(body.to_string());
        }
        let unanswered = |error| Refusal { code: 0, message: format!("{path}: {error:?}") };
        let response = request.send().map_err(unanswered)?;
        let (status, body) = (response.status(), response.text().map_err(unanswered)?);
        if !status.is_success() {
            return Err(Refusal { code: status.as_u16(), message: format!("{path}: {body}") });
        }
        Ok(serde_json::from_str(&body).unwrap_or(Value::String(body)))
    }

    #[track_caller]
    fn collection(&self, kind: &str, namespace: &str) -> String {
        let (api_version, kind) = kind.rsplit_once('/').unwrap_or_else(|| {
            let known = WELL_KNOWN.iter().find(|(_, kinds)| kinds.contains(&kind));
            (known.map_or("v1", |(api_version, _)| api_version), kind)
        });
        let root =
            if api_version == "v1" { "/api/v1".into() } else { format!("/apis/{api_version}") };
        let resource = self.discover(&root, kind);
        let plural = text(&resource["name"]);
        if resource["namespaced"] == true && !namespace.is_empty() {
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        }
    }

    /// Waits for the kind, since its CRD may be new.
    #[track_caller]
    fn discover(&self, root: &str, kind: &str) -> Value {
        let key = format!("{root}/{kind}");
        if let Some(resource) = self.resources.lock().get(&key) {
            return resource.clone();
        }
        let resource = eventually(&format!("{key} to be served"), || {
            let served = self.request("GET", root, None).map_err(|refusal| refusal.message)?;
            let mut resources = served["resources"].as_array().into_iter().flatten();
            let found = resources.find(|it| it["kind"] == kind && !text(&it["name"]).contains('/'));
            found.cloned().ok_or_else(|| served.to_string())
        });
        self.resources.lock().insert(key, resource.clone());
        resource
    }
}

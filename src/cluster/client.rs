use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{Call, Filter, JSON, METADATA, Mode};
use super::discovery::Discovery;
use super::{Address, Backoff, Error, Resource};
use crate::changeset::Permit;
use crate::health::cause::Log;

/// The field manager of everything that holdfast writes other than a manifest from Git.
pub const OWN_MANAGER: &str = "holdfast";

/// Longer than the 30 s that an admission webhook may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);
const ANSWER_LIMIT: usize = 512 << 20;
/// For what a chart looks up.
const RELAYED_LIMIT: usize = 32 << 20;
const LOG_LIMIT: usize = 65536;
const PAGE_SIZE: &str = "250";
const POLLS: Backoff =
    Backoff::Doubling { first: Duration::from_millis(15), longest: Duration::from_secs(1) };
const THROTTLED: Backoff =
    Backoff::Doubling { first: Duration::from_millis(200), longest: Duration::from_secs(4) };
const THROTTLED_RETRIES: u32 = 4;

/// One identity at one cluster. Clones share their connections and their discovery.
#[derive(Clone)]
pub struct Client {
    http: kube::Client,
    server: Arc<str>,
    impersonated: Option<Arc<str>>,
    /// Where its credentials are from, to name when they are refused.
    origin: Option<Arc<str>>,
    pub(super) ignores_skip_verify: bool,
    fenced: bool,
    pub(super) discovery: Arc<Discovery>,
}

/// What an accepted DELETE left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deleted {
    Gone,
    /// Finalizers or a grace period still hold the object.
    Terminating,
}

#[derive(Deserialize)]
pub(super) struct Page<T = Value> {
    pub metadata: PageMeta,
    pub items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct PageMeta {
    pub resource_version: String,
    pub r#continue: String,
}

impl Page {
    fn into_items(self, resource: &Resource) -> impl Iterator<Item = Value> {
        self.items.into_iter().flatten().filter(Value::is_object).map(|mut item| {
            // The items of a built-in kind come without.
            if item["kind"].is_null() {
                (item["apiVersion"], item["kind"]) =
                    (json!(resource.api_version()), json!(resource.kind));
            }
            item
        })
    }
}

impl Client {
    pub(super) fn new(http: kube::Client, server: String) -> Self {
        Self {
            http,
            server: server.into(),
            impersonated: None,
            origin: None,
            ignores_skip_verify: false,
            fenced: true,
            discovery: Arc::default(),
        }
    }

    /// The same cluster, with the rights of a ServiceAccount.
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Self {
        let user = format!("system:serviceaccount:{namespace}:{name}");
        Self { impersonated: Some(user.into()), ..self.clone() }
    }

    pub fn with_origin(&self, origin: Option<String>) -> Self {
        Self { origin: origin.map(Arc::from), ..self.clone() }
    }

    /// For the election itself, which writes when this process does not lead.
    pub fn unfenced(&self) -> Self {
        Self { fenced: false, ..self.clone() }
    }

    pub fn is_impersonating(&self) -> bool {
        self.impersonated.is_some()
    }

    /// The server's host, port and path, with no credential.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The namespace of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        self.http.default_namespace()
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Value>, Error> {
        found(self.read(address).await)
    }

    /// Like [`Client::get`], for a caller that must tell a missing object from a missing kind.
    pub async fn read(&self, address: &Address) -> Result<Value, Error> {
        self.json(Call::get(address.path()?)).await
    }

    pub async fn get_metadata(&self, address: &Address) -> Result<Option<Value>, Error> {
        found(self.json(Call::get(address.path()?).accept(METADATA)).await)
    }

    /// Reads an object until `is_done` says so, and returns it. The caller sets the deadline.
    pub async fn poll(
        &self,
        address: &Address,
        is_done: impl Fn(Option<&Value>) -> bool,
    ) -> Result<Option<Value>, Error> {
        let mut retries = 0;
        loop {
            let object = self.get(address).await?;
            if is_done(object.as_ref()) {
                return Ok(object);
            }
            tokio::time::sleep(POLLS.delay(retries)).await;
            retries = retries.saturating_add(1);
        }
    }

    /// Reads an object, and waits out its deletion if one is under way. The caller sets the deadline.
    pub async fn get_settled(&self, address: &Address) -> Result<Option<Value>, Error> {
        self.poll(address, |it| it.is_none_or(|it| it["metadata"]["deletionTimestamp"].is_null()))
            .await
    }

    pub async fn list(&self, resource: &Resource, filter: &Filter) -> Result<Vec<Value>, Error> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let mut page = self.page(resource, filter, &next).await?;
            next = std::mem::take(&mut page.metadata.r#continue);
            items.extend(page.into_items(resource));
            if next.is_empty() {
                return Ok(items);
            }
        }
    }

    /// For a person to look at. More than a page comes from the server's cache, which can be a moment
    /// behind, and is several times as fast where etcd is too old for the server to use it anyway.
    pub async fn list_to_show(
        &self,
        resource: &Resource,
        filter: &Filter,
    ) -> Result<Vec<Value>, Error> {
        let mut page = self.page(resource, filter, "").await?;
        if !page.metadata.r#continue.is_empty() {
            page = self.json(filter.list(resource)?.query("resourceVersion", "0")).await?;
        }
        Ok(page.into_items(resource).collect())
    }

    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        filter: &Filter,
        next: &str,
    ) -> Result<Page<T>, Error> {
        self.json(filter.list(resource)?.query("limit", PAGE_SIZE).query("continue", next)).await
    }

    /// Server-side apply, which takes the fields that another manager holds.
    pub async fn apply(
        &self,
        address: &Address,
        body: &Value,
        manager: &str,
        mode: Mode,
    ) -> Result<Value, Error> {
        self.apply_path(address.path()?, body, manager, mode).await
    }

    pub async fn create(
        &self,
        resource: &Resource,
        namespace: &str,
        body: &Value,
        mode: Mode,
    ) -> Result<Value, Error> {
        self.json(
            Call::write(Method::POST, resource.path(namespace)?, JSON, body).by(OWN_MANAGER, mode),
        )
        .await
    }

    /// A PUT. It is conditional on the `resourceVersion` in `body`.
    pub async fn replace(&self, address: &Address, body: &Value) -> Result<Value, Error> {
        self.json(
            Call::write(Method::PUT, address.path()?, JSON, body).by(OWN_MANAGER, Mode::Write),
        )
        .await
    }

    /// A JSON patch if `patch` is an array, and else a merge patch.
    pub async fn patch(&self, address: &Address, patch: &Value) -> Result<Value, Error> {
        self.patch_path(address.path()?, patch, Mode::Write).await
    }

    /// What [`Client::patch`] would make of the object.
    pub async fn try_patch(&self, address: &Address, patch: &Value) -> Result<Value, Error> {
        self.patch_path(address.path()?, patch, Mode::DryRun).await
    }

    pub async fn patch_status<T: DeserializeOwned>(
        &self,
        address: &Address,
        patch: &Value,
    ) -> Result<T, Error> {
        self.patch_path(format!("{}/status", address.path()?), patch, Mode::Write).await
    }

    /// `body` is the object with its whole status.
    pub async fn apply_status(
        &self,
        address: &Address,
        body: &Value,
        manager: &str,
    ) -> Result<Value, Error> {
        self.apply_path(format!("{}/status", address.path()?), body, manager, Mode::Write).await
    }

    async fn apply_path(
        &self,
        path: String,
        body: &Value,
        manager: &str,
        mode: Mode,
    ) -> Result<Value, Error> {
        let call = Call::write(Method::PATCH, path, "application/apply-patch+yaml", body);
        self.json(call.by(manager, mode).query("force", "true")).await
    }

    async fn patch_path<T: DeserializeOwned>(
        &self,
        path: String,
        patch: &Value,
        mode: Mode,
    ) -> Result<T, Error> {
        let kind = if patch.is_array() {
            "application/json-patch+json"
        } else {
            "application/merge-patch+json"
        };
        self.json(Call::write(Method::PATCH, path, kind, patch).by(OWN_MANAGER, mode)).await
    }

    /// Succeeds when the object is gone already, and conflicts when it has changed.
    pub async fn delete(&self, address: &Address, permit: &Permit) -> Result<Deleted, Error> {
        let options = json!({
            "propagationPolicy": format!("{:?}", permit.propagation),
            "preconditions": {"uid": permit.uid(), "resourceVersion": permit.resource_version()},
        });
        let call = Call::write(Method::DELETE, address.path()?, JSON, &options);
        match self.json::<Value>(call).await {
            Ok(left) if !left["metadata"]["deletionTimestamp"].is_null() => {
                Ok(Deleted::Terminating)
            }
            Err(error) if error.is_unserved() || !error.is_not_found() => Err(error),
            _ => Ok(Deleted::Gone),
        }
    }

    /// The last lines that a container wrote: fewer where they are long, since the limit cuts the end.
    pub async fn log(&self, pod: &Address, log: &Log, mut lines: usize) -> Result<String, Error> {
        loop {
            let call = Call::get(format!("{}/log", pod.path()?))
                .query("container", &log.container)
                .query("previous", &log.is_previous.to_string())
                .query("tailLines", &lines.to_string())
                .query("limitBytes", &LOG_LIMIT.to_string());
            let bytes = self.bytes(call).await?;
            if bytes.len() < LOG_LIMIT || lines <= 1 {
                return Ok(String::from_utf8_lossy(&bytes).into());
            }
            lines /= 2;
        }
    }

    /// Any GET, for another program. Returns the type and the bytes of the answer.
    pub(super) async fn read_as(
        &self,
        path: &str,
        accept: &str,
    ) -> Result<(HeaderValue, Bytes), Error> {
        self.exchange(Call::get(path.into()).accept(accept.to_owned()), RELAYED_LIMIT).await
    }

    /// Who the server takes this client for.
    pub async fn user(&self) -> Result<String, Error> {
        const REVIEW: Resource = Resource::cluster_scoped(
            "authentication.k8s.io",
            "v1",
            "SelfSubjectReview",
            "selfsubjectreviews",
        );
        let answer = self.create(&REVIEW, "", &json!({}), Mode::Write).await?;
        Ok(crate::manifest::text(&answer["status"]["userInfo"]["username"]).into())
    }

    /// Whether RBAC lets this identity use `verb` on the object.
    pub async fn may(&self, verb: &str, address: &Address) -> Result<bool, Error> {
        const REVIEW: Resource = Resource::cluster_scoped(
            "authorization.k8s.io",
            "v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        );
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": address.resource.group, "resource": address.resource.plural,
            "namespace": address.namespace, "name": address.name,
        }}});
        Ok(self.create(&REVIEW, "", &review, Mode::Write).await?["status"]["allowed"] == true)
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.bytes(call).await?)?)
    }

    async fn bytes(&self, call: Call) -> Result<Bytes, Error> {
        Ok(self.exchange(call, ANSWER_LIMIT).await?.1)
    }

    async fn exchange(&self, call: Call, limit: usize) -> Result<(HeaderValue, Bytes), Error> {
        let exchange = async {
            let response = self.open(&call).await?;
            let kind = response.headers().get(header::CONTENT_TYPE).cloned();
            Ok((kind.unwrap_or(HeaderValue::from_static(JSON)), collect(response, limit).await?))
        };
        tokio::time::timeout(REQUEST_TIMEOUT, exchange)
            .await
            .map_err(|_| Error::Timeout(REQUEST_TIMEOUT))?
    }

    fn explain(&self, mut error: Error) -> Error {
        match (&mut error, &self.origin) {
            (Error::Refused(refusal), Some(origin)) if refusal.code == 401 => {
                refusal.message += &format!(": renew the credentials in {origin}");
            }
            (Error::Unreachable(why), _)
                if self.ignores_skip_verify && why.contains("certificate") =>
            {
                *why += "; insecure-skip-tls-verify counts only with --insecure-kubeconfig-tls";
            }
            _ => {}
        }
        error
    }

    /// Sends until the answer is no 429, which is safe to repeat because the server did nothing.
    /// The caller sets the deadline.
    pub(super) async fn open(&self, call: &Call) -> Result<Response<Body>, Error> {
        let mut retries = 0;
        loop {
            if self.fenced {
                super::fence::admit(&call.method)?;
            }
            let response = self.http.send(call.request(self.impersonated.as_deref())?).await;
            super::traffic::count(&call.method, response.as_ref().ok().map(Response::status));
            let response = response.map_err(|error| self.explain(Error::unreachable(&error)))?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            if status != http::StatusCode::TOO_MANY_REQUESTS || retries == THROTTLED_RETRIES {
                return Err(
                    self.explain(Error::refused(status, &collect(response, ANSWER_LIMIT).await?))
                );
            }
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            let backoff = THROTTLED.delay(retries);
            tokio::time::sleep(
                asked.map_or(backoff, |seconds: u64| Duration::from_secs(seconds.min(5))),
            )
            .await;
            retries += 1;
        }
    }
}

async fn collect(response: Response<Body>, limit: usize) -> Result<Bytes, Error> {
    let body = Limited::new(response.into_body(), limit).collect().await;
    Ok(body.map_err(|error| Error::unreachable(&*error))?.to_bytes())
}

fn found<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

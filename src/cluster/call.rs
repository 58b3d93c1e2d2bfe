//! What a request to an API server says. [`super::Client`] sends it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Method, Request, header};
use kube::client::Body;
use serde_json::Value;

use super::{Error, Resource};

pub const JSON: &str = "application/json";
pub const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Write,
    DryRun,
}

/// Which objects of a kind to list or watch. The default is all of them, whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
    pub metadata_only: bool,
}

/// A request that can be sent more than once.
pub(super) struct Call {
    pub method: Method,
    url: String,
    accept: Cow<'static, str>,
    body: Option<(&'static str, Bytes)>,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, url: path, accept: JSON.into(), body: None }
    }

    pub fn write(method: Method, path: String, content_type: &'static str, body: &Value) -> Self {
        Self {
            method,
            url: path,
            accept: JSON.into(),
            body: Some((content_type, body.to_string().into())),
        }
    }

    pub fn accept(self, accept: impl Into<Cow<'static, str>>) -> Self {
        Self { accept: accept.into(), ..self }
    }

    /// An empty value is left out.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.url.contains('?') { '&' } else { '?' };
            let value: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
            self.url.push_str(&format!("{separator}{key}={value}"));
        }
        self
    }

    pub fn by(self, manager: &str, mode: Mode) -> Self {
        self.query("fieldManager", manager)
            .query("dryRun", if mode == Mode::DryRun { "All" } else { "" })
    }

    pub fn request(&self, impersonated: Option<&str>) -> Result<Request<Body>, Error> {
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.url)
            .header(header::ACCEPT, &*self.accept)
            .header(header::USER_AGENT, concat!("holdfast/", env!("CARGO_PKG_VERSION")));
        if let Some(user) = impersonated {
            request = request.header("Impersonate-User", user);
        }
        match &self.body {
            Some((kind, body)) => {
                request.header(header::CONTENT_TYPE, *kind).body(Body::from(body.clone()))
            }
            None => request.body(Body::empty()),
        }
        .map_err(|_| Error::InvalidName(impersonated.unwrap_or(&self.url).into()))
    }
}

impl Filter {
    pub fn labelled(selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..Self::default() }
    }

    pub fn named(name: &str) -> Self {
        let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { fields: format!("metadata.name={name}"), ..Self::default() }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    fn call(&self, resource: &Resource) -> Result<Call, Error> {
        let namespace = if resource.namespaced { self.namespace.as_str() } else { "" };
        let call = Call::get(resource.path(namespace)?);
        Ok(call.query("labelSelector", &self.labels).query("fieldSelector", &self.fields))
    }

    pub(super) fn list(&self, resource: &Resource) -> Result<Call, Error> {
        Ok(self.call(resource)?.accept(if self.metadata_only { METADATA_LIST } else { JSON }))
    }

    pub(super) fn watch(&self, resource: &Resource) -> Result<Call, Error> {
        Ok(self
            .call(resource)?
            .accept(if self.metadata_only { METADATA } else { JSON })
            .query("watch", "true"))
    }
}

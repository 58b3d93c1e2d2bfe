//! An Alert, and a service that takes what it sends.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::http::{Request, Response, Server, respond};
use super::{Object, Scenario, eventually, merged, text};

pub const API: &str = "notification.toolkit.fluxcd.io/v1beta3";

/// A service that keeps each request.
pub struct Service {
    pub server: Server,
    pub requests: Arc<Mutex<Vec<Request>>>,
}

impl Service {
    pub fn start() -> Self {
        Self::answering(|_, _| respond(200, "{}"))
    }

    /// `answer` is also told how many requests came before.
    pub fn answering(answer: impl Fn(&Request, usize) -> Response + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let kept = requests.clone();
        let server = Server::start(move |request| {
            let mut kept = kept.lock();
            let response = answer(&request, kept.len());
            kept.push(request);
            std::future::ready(Ok(response))
        });
        Self { server, requests }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests.lock().iter().map(body).collect()
    }

    pub fn reasons(&self) -> Vec<String> {
        self.bodies().iter().map(|it| text(&it["reason"]).into()).collect()
    }

    /// The first request whose path and body have all of `parts`.
    #[track_caller]
    pub fn wait(&self, parts: &[&str]) -> Request {
        eventually(&format!("a request with {parts:?}"), || {
            let all = self.requests.lock();
            let shown = |it: &Request| format!("{} {} {}", it.method(), it.uri(), body(it));
            let found = all.iter().find(|it| parts.iter().all(|part| shown(it).contains(part)));
            found.cloned().ok_or_else(|| Vec::from_iter(all.iter().map(shown)).join("\n"))
        })
    }
}

pub fn body(request: &Request) -> Value {
    serde_json::from_slice(request.body()).unwrap_or_default()
}

impl Scenario {
    /// A Provider and an Alert of that name, for all Kustomizations. Returns both.
    pub fn notify(&self, name: &str, provider: Value, alert: Value) -> (Object, Object) {
        let all = json!({"providerRef": {"name": name}, "eventSources": [{"kind": "Kustomization", "name": "*"}]});
        let provider = self.api.apply(&self.served(API, "Provider", name, provider));
        (provider, self.api.apply(&self.served(API, "Alert", name, merged(all, alert))))
    }

    /// Returns once holdfast has seen the Alerts and Providers that were made before.
    pub fn await_alerts(&self) {
        let (provider, alert) =
            self.notify("last", json!({"type": "zoom"}), json!({"exclusionList": ["("]}));
        [provider, alert].iter().for_each(|it| drop(it.wait_event("Warning", &["spec."])));
    }
}

//! Alerts, Providers and Receivers.

mod alertmanager;
mod alerts;
mod formats;
mod gitea;
mod receivers;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::http::{Request, Response, Server, header, respond};
use crate::support::*;

const API: &str = "notification.toolkit.fluxcd.io/v1beta3";

/// A service that keeps each request.
struct Service {
    server: Server,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Service {
    fn start() -> Self {
        Self::answering(|_, _| respond(200, "{}"))
    }

    /// `answer` is also told how many requests came before.
    fn answering(answer: impl Fn(&Request, usize) -> Response + Send + Sync + 'static) -> Self {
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

    fn url(&self) -> &str {
        &self.server.url
    }

    fn bodies(&self) -> Vec<Value> {
        self.requests.lock().iter().map(body).collect()
    }

    fn reasons(&self) -> Vec<String> {
        self.bodies().iter().map(|it| text(&it["reason"]).into()).collect()
    }

    /// The first request whose path and body have all of `parts`.
    #[track_caller]
    fn wait(&self, parts: &[&str]) -> Request {
        eventually(&format!("a request with {parts:?}"), || {
            let all = self.requests.lock();
            let shown = |it: &Request| format!("{} {} {}", it.method(), it.uri(), body(it));
            let found = all.iter().find(|it| parts.iter().all(|part| shown(it).contains(part)));
            found.cloned().ok_or_else(|| Vec::from_iter(all.iter().map(shown)).join("\n"))
        })
    }
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(request.body()).unwrap_or_default()
}

impl Scenario {
    /// A Provider and an Alert of that name, for all Kustomizations. Returns both.
    fn notify(&self, name: &str, provider: Value, alert: Value) -> (Object, Object) {
        let all = json!({"providerRef": {"name": name}, "eventSources": [{"kind": "Kustomization", "name": "*"}]});
        let provider = self.api.apply(&self.served(API, "Provider", name, provider));
        (provider, self.api.apply(&self.served(API, "Alert", name, merged(all, alert))))
    }

    /// Returns once holdfast has seen the Alerts and Providers that were made before.
    fn await_alerts(&self) {
        let (provider, alert) =
            self.notify("last", json!({"type": "zoom"}), json!({"exclusionList": ["("]}));
        [provider, alert].iter().for_each(|it| drop(it.wait_event("Warning", &["spec."])));
    }

    /// Pushes a commit that does not build.
    fn break_app(&self, subject: &str) -> String {
        self.repo.write("app/bad.yaml", "kind: [").git(&["add", "--all"]);
        self.repo.git(&["commit", "--allow-empty", "--message", subject]);
        self.source().reconcile();
        self.repo.git(&["rev-parse", "HEAD"]).trim().into()
    }

    fn fix_app(&self) -> String {
        self.repo.remove("app/bad.yaml");
        self.push()
    }

    fn ready_app(&self) -> Object {
        self.repo.put("app/a.yaml", [self.config_map("a", "1")]);
        self.sync("app", json!({}))
    }
}

fn generic(service: &Service) -> Value {
    json!({"type": "generic", "address": service.url()})
}

fn errors() -> Value {
    json!({"eventSeverity": "error"})
}

fn client() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().build().unwrap()
}

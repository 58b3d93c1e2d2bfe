//! Alerts, Providers and Receivers.

mod alertmanager;
mod alerts;
mod formats;
mod gitea;
mod receivers;

use crate::support::alerts::{API, Service, body};
use crate::support::http::{header, respond};
use crate::support::*;

impl Scenario {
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

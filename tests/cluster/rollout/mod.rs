//! History, rollback, approvals and stages.

mod approvals;
mod automatic;
mod history;
mod pins;
mod releases;
pub mod stages;

use crate::support::*;

pub const PIN: &str = "holdfast.dev/pin";

/// Judges a ConfigMap: the value `bad` or the key `sick` fails it, and `slow` is healthy once it has the key `done`.
pub fn judged() -> Value {
    let rule = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "failed": "data.value.startsWith('bad') || has(data.sick)",
        "current": "!data.value.startsWith('slow') || has(data.done)",
    });
    json!({"healthCheckExprs": [rule]})
}

/// Sets a key that Git does not have, as a workload would its status. With null it removes it.
fn mark(config_map: &Object, key: &str, value: Value) {
    config_map.patch_as("workload", json!({"data": {key: value}}));
}

/// The digest in the command that the condition `Waiting` names, once that has all of `parts`.
#[track_caller]
pub fn awaited_digest(object: &Object, parts: &[&str]) -> String {
    let message = object.wait_message("Waiting", &[parts, &["--digest"]].concat());
    message.rsplit(' ').next().unwrap().into()
}

/// Its first twelve digits.
fn digits(revision: &str) -> &str {
    &revision.rsplit(':').next().unwrap()[..12]
}

impl Scenario {
    /// Pushes a ConfigMap for each name and value as `./app`.
    #[track_caller]
    pub fn push_app(&self, values: &[(&str, &str)]) -> String {
        self.repo
            .put("app/all.yaml", values.iter().map(|(name, value)| self.config_map(name, value)));
        self.push()
    }

    /// The Kustomization `app`, Ready with those ConfigMaps, and its revision.
    #[track_caller]
    fn judged_app(&self, values: &[(&str, &str)], spec: Value) -> (Object, String) {
        let revision = self.push_app(values);
        self.source().wait_field("/status/artifact/revision", revision.as_str());
        let app = self.create("app", merged(judged(), spec));
        app.wait_applied(&revision);
        (app, revision)
    }

    #[track_caller]
    fn attempts(&self, name: &str) -> Vec<Value> {
        serde_json::from_str(&self.cli(&["history", name, "-o", "json"]).ok()).unwrap()
    }

    #[track_caller]
    fn outcomes(&self, name: &str) -> Vec<String> {
        self.attempts(name).iter().map(|it| text(&it["outcome"]).into()).collect()
    }

    /// Makes the server forget every commit but one with the working copy's files.
    fn rewrite_history(&self) -> String {
        let branch = self.repo.git(&["branch", "--show-current"]);
        self.repo.git(&["checkout", "--orphan", "rewritten"]);
        self.repo.git(&["commit", "--message=Rewritten"]);
        self.repo.git(&["branch", "-M", &branch]);
        self.repo.git(&["reflog", "expire", "--expire=now", "--all"]);
        self.repo.git(&["gc", "--prune=now"]);
        self.push()
    }
}

/// Waits until the owners of the scenario run ten times in a row with no request and no fetch.
fn wait_idle(t: &Scenario, holdfast: &Holdfast, proxy: &Proxy) {
    let runs = || holdfast.log().matches("\"message\":\"reconciled\"").count();
    eventually("ten runs with no request", || {
        let (before, fetches) = (runs(), t.git.requests().len());
        proxy.take_calls();
        eventually("ten runs", || (runs() >= before + 10).then_some(()).ok_or_else(String::new));
        let calls = proxy.take_calls();
        let is_idle =
            Spent::in_calls(&calls) == Spent::default() && t.git.requests().len() == fetches;
        is_idle.then_some(()).ok_or(format!("{calls:#?}"))
    });
}

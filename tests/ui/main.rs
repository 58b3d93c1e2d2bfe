//! `holdfast ui` in Chromium, against a real control plane. `make test-ui` runs these.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../cluster/support/mod.rs"]
mod support;

mod access;
mod actions;
mod browser;
mod faults;
mod screens;
mod server;

use browser::Browser;
use server::Ui;
use support::*;

/// The page of the scenario's namespace, in a browser that has logged in.
fn open(t: &Scenario) -> (Ui, Browser) {
    let ui = Ui::start(t.cli(&[]), &[]);
    let browser = Browser::start(&ui.url);
    browser.go(&ui.login());
    (ui, browser)
}

/// Pushes a ConfigMap for each name and value as `./app`.
fn push_app(t: &Scenario, values: &[(&str, &str)]) -> String {
    t.repo.put("app/all.yaml", values.iter().map(|(name, value)| t.config_map(name, value)));
    t.push()
}

fn sync_app(t: &Scenario, values: &[(&str, &str)]) -> (Object, String) {
    t.repo.put("app/all.yaml", values.iter().map(|(name, value)| t.config_map(name, value)));
    (t.sync("app", json!({})), format!("/kustomization/{}/app", t.ns))
}

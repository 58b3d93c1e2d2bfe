//! What a user of Flux relies on: its fields, its CLI, its tenancy model, and a safe takeover.

mod cli;
mod dependencies;
mod fields;
mod health;
mod lockdown;
mod preview;
pub mod takeover;
mod tenants;

use crate::support::*;

impl Scenario {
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

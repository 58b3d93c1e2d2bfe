//! A commit that would take holdfast's rights away, after which no revert could be applied.

use serde_json::Value;

use super::status::Problem;
use crate::changeset::Inventory;
use crate::install::{CLUSTER_ROLE_BINDING, DEPLOYMENT, NAME};
use crate::sync::Build;

/// Refuses manifests that were exported for another namespace than `home`.
pub fn check(build: &Build, inventory: &Inventory, home: &str) -> Result<(), Problem> {
    let id = CLUSTER_ROLE_BINDING.at("", NAME).id();
    let manages_us = inventory.contains(&DEPLOYMENT.at(home, NAME).id());
    let Some(binding) = build.find(&id).filter(|_| manages_us) else { return Ok(()) };
    let may_be_us = |it: &Value| it["kind"] != "ServiceAccount" || it["namespace"] == home;
    if binding.value()["subjects"].as_array().is_some_and(|all| all.iter().any(may_be_us)) {
        return Ok(());
    }
    Err(Problem::failed(format!(
        "{id} names no account of the namespace {home}, so holdfast would lock itself out. \
         Nothing was applied: export its manifests with -n {home}"
    )))
}

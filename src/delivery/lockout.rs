//! A commit that would take holdfast's rights away, after which no revert could be applied.

use serde_json::Value;

use super::{Environment, Problem};
use crate::changeset::Build;
use crate::install::{CLUSTER_ROLE_BINDING, NAME, bound_namespace};

/// Refuses manifests that were exported for another namespace than the one that holdfast runs in.
pub async fn check(build: &Build, env: &dyn Environment) -> Result<(), Problem> {
    let (id, home) = (CLUSTER_ROLE_BINDING.at("", NAME).id(), &env.options().home_namespace);
    let Some(binding) = build.find(&id).map(|rendered| rendered.value()) else { return Ok(()) };
    let may_be_us = |it: &Value| it["kind"] != "ServiceAccount" || it["namespace"] == *home;
    if binding["subjects"].as_array().is_some_and(|all| all.iter().any(may_be_us))
        || bound_namespace(&env.home().client).await?.as_ref() != Some(home)
    {
        return Ok(());
    }
    Err(Problem::failed(format!(
        "{id} names no account of the namespace {home}, so holdfast would lock itself out. \
         Nothing was applied: export its manifests with -n {home}"
    )))
}

//! How Flux's own controllers are set up, as far as that bears on a takeover.

use chrono::Utc;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::lease::{KUSTOMIZE_CONTROLLER, LEASE, LeaseSpec};
use crate::cluster::{Client, Error, Filter, Resource};

const DEPLOYMENT: Resource = Resource::namespaced("apps", "v1", "Deployment", "deployments");
const ACCOUNT_FLAG: &str = "--default-service-account";
const SWITCHES: [&str; 2] = ["--no-cross-namespace-refs", "--no-remote-bases"];
/// Without these, holdfast would do more than Flux does, or tell nobody.
const VALUED: [&str; 3] = [ACCOUNT_FLAG, "--watch-label-selector", "--events-addr"];

pub struct Installation {
    /// kustomize-controller's flags that `holdfast run` also takes, as `--name=value`.
    flags: Vec<String>,
    is_running: bool,
    /// The Deployments of source-controller.
    pub source_controllers: Vec<Value>,
}

impl Installation {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let named = async |resource, name| client.list(resource, &Filter::named(name)).await;
        let (deployment, lease) = (DEPLOYMENT, LEASE);
        let leases = named(&lease, KUSTOMIZE_CONTROLLER).await?;
        let mut leases = leases.iter().filter_map(|it| LeaseSpec::deserialize(&it["spec"]).ok());
        let controllers = named(&deployment, "kustomize-controller").await?;
        let arguments = controllers.first().map(|it| &it["spec"]["template"]["spec"]["containers"]);
        let arguments = arguments.and_then(|it| Vec::<String>::deserialize(&it[0]["args"]).ok());
        Ok(Self {
            flags: shared_flags(&arguments.unwrap_or_default()),
            is_running: leases.any(|lease| lease.held_by_other_until() > Some(Utc::now())),
            source_controllers: named(&deployment, "source-controller").await?,
        })
    }

    pub fn default_account(&self) -> Option<&str> {
        self.flags.iter().rev().find_map(|flag| flag.strip_prefix(ACCOUNT_FLAG)?.strip_prefix('='))
    }

    pub fn advice(&self) -> impl Iterator<Item = String> {
        let flags = (!self.flags.is_empty()).then(|| {
            format!(
                "Give holdfast run the flags that kustomize-controller has: {}",
                self.flags.join(" ")
            )
        });
        let lease = "kustomize-controller holds its Lease: holdfast begins when it has stopped.";
        flags.into_iter().chain(self.is_running.then(|| lease.into()))
    }
}

fn shared_flags(arguments: &[String]) -> Vec<String> {
    let (mut flags, mut arguments) = (Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next() {
        let name = argument.split('=').next().unwrap_or_default();
        if VALUED.contains(&argument.as_str()) {
            flags.extend(arguments.next().map(|value| format!("{name}={value}")));
        } else if VALUED.contains(&name) || SWITCHES.contains(&name) {
            flags.push(argument.clone());
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_found_in_either_spelling() {
        let given = "--log-level info --default-service-account tenant --no-remote-bases \
                     --events-addr=http://events./ --concurrent=4 --watch-label-selector";
        let given: Vec<_> = given.split(' ').map(String::from).collect();
        let expected =
            "--default-service-account=tenant --no-remote-bases --events-addr=http://events./";
        assert_eq!(shared_flags(&given).join(" "), expected);
    }
}

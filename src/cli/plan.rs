use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::ArgAction;
use serde_json::{Value, json};

use super::{KubeFlags, block_on, terminal};
use crate::api::plan::AFTER;
use crate::api::{Kind, Plan};
use crate::manifest::yaml;
use crate::node_upgrade::{Distribution, Node};

/// The name of the namespace and of the ServiceAccount in the manuals of k3s and RKE2.
const USUAL_NAME: &str = "system-upgrade";
const SERVERS: &str = "server-plan";

/// Write node upgrade Plans
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast plan nodes --version v1.34.3+k3s1 > plans.yaml")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Nodes(Nodes),
}

/// Print the Plans that upgrade this cluster's k3s or RKE2: servers first, then agents
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("release").required(true)),
    after_help = "Example:\n  holdfast plan nodes --version v1.34.3+k3s1 --agent-drain > plans.yaml"
)]
struct Nodes {
    /// The release to upgrade to, such as v1.34.3+k3s1
    #[arg(long, value_name = "VERSION", group = "release")]
    version: Option<String>,
    /// The release channel to follow
    #[arg(long, value_name = "URL", group = "release")]
    channel: Option<url::Url>,
    /// How many servers to upgrade at once
    #[arg(long, value_name = "N", default_value = "1")]
    server_concurrency: NonZeroU16,
    /// How many agents to upgrade at once
    #[arg(long, value_name = "N", default_value = "1")]
    agent_concurrency: NonZeroU16,
    /// Drain each server, and not only cordon it
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    server_drain: bool,
    /// Drain each agent, and not only cordon it
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    agent_drain: bool,
}

pub fn run(
    Args { command: Command::Nodes(args) }: Args,
    target: &KubeFlags,
) -> anyhow::Result<ExitCode> {
    let nodes = block_on(async {
        crate::view::plans::nodes(&target.connect().await?).await.context("Nodes cannot be listed")
    })?;
    let plans = args.plans(detect(&nodes)?, target.namespace.as_deref().unwrap_or(USUAL_NAME))?;
    terminal::write(yaml::print(&plans).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// A node that has not reported its version yet has no say.
fn detect(nodes: &[Node]) -> anyhow::Result<Distribution> {
    let mut found = BTreeSet::new();
    for Node { name, kubelet_version, .. } in
        nodes.iter().filter(|it| !it.kubelet_version.is_empty())
    {
        let unknown =
            || format!("node {name} runs {kubelet_version}, which is neither k3s nor RKE2");
        found.insert(Distribution::of(kubelet_version).with_context(unknown)?);
    }
    ensure!(found.len() < 2, "some nodes run k3s and others RKE2");
    found.pop_first().context("the cluster has no node that reports a version")
}

impl Nodes {
    fn plans(&self, distribution: Distribution, namespace: &str) -> anyhow::Result<[Value; 2]> {
        let release = match (&self.version, &self.channel) {
            (Some(version), _)
                if version.starts_with('v') && Distribution::of(version) == Some(distribution) =>
            {
                json!({"version": version})
            }
            (Some(version), _) => bail!(
                "--version {version} is not a release of {distribution}, which the nodes run; \
                 releases are named like v1.34.3+k3s1 and v1.34.3+rke2r1"
            ),
            (_, Some(url)) if matches!(url.scheme(), "http" | "https") => {
                json!({"channel": url.as_str()})
            }
            _ => bail!("--channel takes an http or https URL"),
        };
        let image = format!("rancher/{distribution}-upgrade");
        let plan = |name: &str, role: &str, concurrency: NonZeroU16, drain: bool| {
            let mut spec = json!({
                "concurrency": concurrency,
                "cordon": true,
                "nodeSelector": {"matchExpressions": [
                    {"key": "node-role.kubernetes.io/control-plane", "operator": role},
                    {"key": "kubernetes.io/os", "operator": "NotIn", "values": ["windows"]},
                ]},
                "serviceAccountName": USUAL_NAME,
                "tolerations": [{"operator": "Exists"}],
                "upgrade": {"image": image},
            });
            json_patch::merge(&mut spec, &release);
            if drain {
                spec["drain"] = json!({"force": true, "skipWaitForDeleteTimeout": 60});
            }
            let metadata = json!({"name": name, "namespace": namespace});
            json!({"apiVersion": Plan::api_version(), "kind": Plan::KIND, "metadata": metadata, "spec": spec})
        };
        let servers = plan(SERVERS, "Exists", self.server_concurrency, self.server_drain);
        let mut agents =
            plan("agent-plan", "DoesNotExist", self.agent_concurrency, self.agent_drain);
        agents["metadata"]["annotations"] = json!({AFTER: SERVERS});
        // This keeps the order under system-upgrade-controller too.
        agents["spec"]["prepare"] = json!({"image": image, "args": ["prepare", SERVERS]});
        Ok([servers, agents])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_distribution_is_the_one_that_every_node_runs() {
        for (versions, expected) in [
            (&["v1.31.1+k3s1", "v1.30.0+k3s2", ""][..], "k3s"),
            (&["v1.31.1+rke2r1"], "rke2"),
            (&["v1.31.1+rke2r1", "v1.31.1+k3s1"], "some nodes run k3s and others RKE2"),
            (&["v1.31.1"], "node n runs v1.31.1, which is neither k3s nor RKE2"),
            (&[], "the cluster has no node that reports a version"),
        ] {
            let node = |version: &&str| Node {
                name: "n".into(),
                kubelet_version: (*version).into(),
                ..Node::default()
            };
            let found = detect(&versions.iter().map(node).collect::<Vec<_>>());
            assert_eq!(found.map_or_else(|error| error.to_string(), |it| it.to_string()), expected);
        }
    }
}

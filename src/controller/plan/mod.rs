//! The Plan controller: what it watches, and what wakes a Plan.

mod channel;
mod job;
mod reconcile;
mod resolve;

mod status;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use channel::Channels;

use parking_lot::Mutex;
use serde_json::Value;

use super::Context;
use super::metrics::{Measured, Sample};
use super::runtime::{self, Priority, Queue};
use crate::api::Plan;
use crate::cluster::lease::{OtherController, UPGRADE_CONTROLLER};
use crate::cluster::store::Store;
use crate::cluster::{Cache, Filter, Resource};
use crate::delivery::Causes;
use crate::manifest::NamespacedName;
use crate::node_upgrade::{Job, Node, PLAN_LABEL, Pod, SecretHash, secret_hash};

const WORKERS: usize = 4;

#[derive(Clone, clap::Args)]
#[group(id = "plans")]
pub struct Options {
    /// Run the node upgrade Plans of this namespace; a Plan is root on the nodes it selects
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    plan_namespace: Option<String>,
    /// The image with which a Plan cordons and drains
    #[arg(long, value_name = "IMAGE", default_value = "rancher/kubectl:v1.30.3")]
    plan_kubectl_image: String,
    /// The image with which a Plan cordons and drains Windows nodes
    #[arg(long, value_name = "IMAGE")]
    plan_windows_kubectl_image: Option<String>,
}

struct Controller {
    context: Arc<Context>,
    namespace: String,
    /// Those of every namespace, so that one in the wrong place can be told so.
    store: Store<Plan>,
    nodes: Cache<Watched>,
    jobs: Cache<Job>,
    pods: Cache<Pod>,
    /// The hash of each Secret in the namespace.
    secrets: Cache<SecretHash>,
    causes: Mutex<HashMap<NamespacedName, Causes>>,
    upgrade_controller: OtherController,
    channels: Channels,
    queue: Arc<Queue<NamespacedName>>,
}

struct Watched {
    node: Node,
    resource_version: String,
}

impl Watched {
    fn parse(node: &Value) -> Option<Self> {
        let resource_version = node["metadata"]["resourceVersion"].as_str()?.into();
        Some(Self { node: Node::parse(node)?, resource_version })
    }

    fn nodes(all: &[Arc<Self>]) -> Vec<&Node> {
        all.iter().map(|watched| &watched.node).collect()
    }
}

/// Runs until it is dropped. Without `--plan-namespace` it does nothing, and watches nothing.
pub(super) async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let Some(namespace) = context.options.plans.plan_namespace.clone() else { return Ok(()) };
    let (client, upgrades) = (&context.client, Filter::labelled(PLAN_LABEL).within(&namespace));
    let secrets = Filter::default().within(&namespace);
    let controller = Arc::new(Controller {
        store: Store::start(client, Filter::default()),
        nodes: Cache::start(client, &Resource::NODE, Filter::default(), Watched::parse),
        jobs: Cache::start(client, &Resource::JOB, upgrades.clone(), Job::parse),
        pods: Cache::start(client, &Resource::POD, upgrades, Pod::parse),
        causes: Mutex::default(),
        secrets: Cache::start(client, &Resource::SECRET, secrets, |it| Some(secret_hash(it))),
        upgrade_controller: OtherController::observe(client, UPGRADE_CONTROLLER).await,
        channels: Channels::default(),
        queue: Arc::default(),
        namespace,
        context: context.clone(),
    });
    controller.wait_until_synced().await;
    controller.follow_changes();
    context.metrics.measure(&controller);
    let work = runtime::run(
        controller.clone(),
        controller.queue.clone(),
        WORKERS,
        context.metrics.clone(),
    );
    tokio::join!(work, controller.follow_upgrade_controller());
    Ok(())
}

impl Measured for Controller {
    fn samples(&self) -> Vec<Sample> {
        let all = self.store.within(&self.namespace);
        let mine = all.iter().filter(|plan| self.context.is_mine(&plan.meta));
        mine.map(|plan| {
            Sample::judged(plan, status::readiness(&plan.status), false)
                .busy(!plan.status.applying.is_empty())
        })
        .collect()
    }
}

impl Controller {
    async fn wait_until_synced(&self) {
        let (store, nodes, jobs) = (&self.store, &self.nodes, &self.jobs);
        let health = tokio::try_join!(
            store.health(),
            nodes.health(),
            jobs.health(),
            self.pods.health(),
            self.secrets.health()
        );
        if let Err(error) = health {
            tracing::warn!(%error, "waiting until Plans, Nodes, Jobs, Pods and Secrets can be listed");
        }
        tokio::join!(
            store.synced(),
            nodes.synced(),
            jobs.synced(),
            self.pods.synced(),
            self.secrets.synced()
        );
    }

    /// Nothing is decided on a copy that may be behind.
    fn sees_everything(&self) -> bool {
        self.store.is_healthy()
            && self.nodes.is_healthy()
            && self.jobs.is_healthy()
            && self.pods.is_healthy()
            && self.secrets.is_healthy()
    }

    fn follow_changes(self: &Arc<Self>) {
        self.follow(&self.store, |controller, key, old, new| {
            let asked =
                new.filter(|new| old.is_some_and(|old| old.requested_at() != new.requested_at()));
            if let Some(Ok(spec)) = asked.map(|plan| &plan.spec) {
                controller.channels.forget(&spec.channel);
            }
            controller.queue.wake(key, Priority::Urgent);
            controller.wake_all();
        });
        self.follow(&self.nodes, |controller, _, old, new| {
            if old.map(|it| &it.node) != new.map(|it| &it.node) {
                // A mark can outlive its Plan.
                new.iter()
                    .flat_map(|it| it.node.marks.keys())
                    .for_each(|plan| controller.wake(plan));
                controller.wake_all();
            }
        });
        self.follow(&self.jobs, |controller, _, old, new| {
            new.or(old).into_iter().for_each(|job| controller.wake(&job.plan));
        });
        self.follow(&self.pods, |controller, _, _, _| controller.wake_all());
        self.follow(&self.secrets, |controller, _, _, _| controller.wake_all());
    }

    fn follow<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        cache: &Cache<T>,
        listener: fn(&Self, &NamespacedName, Option<&T>, Option<&T>),
    ) {
        let controller: Weak<Self> = Arc::downgrade(self);
        cache.on_change(move |key, old, new| {
            controller.upgrade().inspect(|controller| listener(controller, key, old, new));
        });
    }

    async fn follow_upgrade_controller(&self) {
        let mut active = self.upgrade_controller.subscribe();
        while active.wait_for(|active| *active).await.is_ok() {
            tracing::warn!("Plans wait while system-upgrade-controller holds its Lease");
            if active.wait_for(|active| !active).await.is_ok() {
                self.store
                    .all()
                    .iter()
                    .for_each(|plan| self.queue.wake(&plan.meta.key(), Priority::Urgent));
            }
        }
    }

    fn wake(&self, plan: &str) {
        self.queue.wake(&NamespacedName::new(&self.namespace, plan), Priority::Urgent);
    }

    /// Plans are few, and a run with nothing to do makes no request.
    fn wake_all(&self) {
        let plans = self.store.all();
        let served = plans.iter().filter(|plan| plan.meta.namespace == self.namespace);
        served.for_each(|plan| self.wake(&plan.meta.name));
    }

    fn with_nodes<T>(&self, read: impl FnOnce(&[&Node]) -> T) -> T {
        read(&Watched::nodes(&self.nodes.all()))
    }
}

//! One test's Nodes, and the kubelets that it plays for them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::process::{Child, Stdio};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::support::*;

pub const OLD: &str = "v1.33.6+k3s1";
pub const NEW: &str = "v1.34.3+k3s1";
pub const SERVER_ROLE: &str = "node-role.kubernetes.io/control-plane";

pub struct Fleet {
    t: Scenario,
    /// The Pods that have run, by UID.
    runs: BTreeMap<String, Upgrade>,
    /// The node of each Pod that has run, in order.
    pub started: Vec<String>,
    /// The most nodes that were ever out of service at once.
    pub most_out: usize,
    /// The upgrade container fails on this node.
    pub broken: Option<String>,
}

/// An upgrade Pod, and the reboot that follows it.
struct Upgrade {
    pod: Value,
    phase: Phase,
}

enum Phase {
    /// At the init container with this index.
    Init(usize, Option<Child>),
    Upgrading,
    /// The Pod has succeeded, and the node still looks as before.
    Exited,
    Rebooting,
    Over,
}

impl Deref for Fleet {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.t
    }
}

impl Fleet {
    pub fn new(nodes: &[&str]) -> Self {
        static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
            let cluster = Cluster::bare(&["--scheduler"]);
            cluster.holdfast().arg("install").ok();
            cluster.api.list("upgrade.cattle.io/v1/Plan", "");
            cluster
        });
        let t = Scenario::on(&CLUSTER);
        t.api.apply(&t.manifest("v1", "ServiceAccount", "system-upgrade", json!({})));
        let fleet =
            Self { t, runs: BTreeMap::new(), started: Vec::new(), most_out: 0, broken: None };
        nodes.iter().for_each(|name| drop(fleet.join(name)));
        fleet
    }

    pub fn holdfast(&self) -> Holdfast {
        self.start(&["--plan-namespace", &self.ns])
    }

    pub fn node_name(&self, name: &str) -> String {
        format!("{}-{name}", self.ns)
    }

    pub fn node(&self, name: &str) -> Object {
        self.object("Node", &self.node_name(name))
    }

    /// Adds a node, which is a server if its name says so. Its hostname is not its name.
    pub fn join(&self, name: &str) -> Object {
        let is_server = name.starts_with("server");
        let mut labels =
            json!({"fleet": self.ns, "kubernetes.io/hostname": format!("{name}.{}", self.ns)});
        if is_server {
            labels[SERVER_ROLE] = "true".into();
        }
        let room = json!({"cpu": "8", "memory": "16Gi", "pods": "110"});
        let node = json!({
            "metadata": {
                "name": self.node_name(name), "labels": labels,
                "annotations": {"k3s.io/node-args": r#"["server","--profile","cis"]"#},
            },
            "status": {
                "capacity": room, "allocatable": room, "nodeInfo": {"kubeletVersion": OLD},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        self.api.request("POST", "/api/v1/nodes", Some(("json", &node))).unwrap();
        // This replaces the taint that admission gives every new node.
        let taints = is_server.then(|| json!([{"key": "dedicated", "effect": "NoSchedule"}]));
        self.node(name).patch(json!({"spec": {"taints": taints}}));
        self.node(name)
    }

    pub fn nodes(&self) -> Vec<Value> {
        let path = format!("/api/v1/nodes?labelSelector=fleet%3D{}", self.ns);
        self.api.request("GET", &path, None).unwrap()["items"].as_array().unwrap().clone()
    }

    pub fn jobs(&self) -> Vec<Value> {
        self.api.list("Job", &self.ns)
    }

    /// A Plan that cordons each node of the fleet in turn and brings it to [`NEW`].
    pub fn plan_manifest(&self, name: &str, spec: Value) -> Value {
        let defaults = json!({
            "version": NEW, "concurrency": 1, "cordon": true, "serviceAccountName": "system-upgrade",
            "nodeSelector": {"matchLabels": {"fleet": self.ns}}, "tolerations": [{"operator": "Exists"}],
            "upgrade": {"image": "rancher/k3s-upgrade"},
        });
        self.served("upgrade.cattle.io/v1", "Plan", name, merged(defaults, spec))
    }

    pub fn plan(&self, name: &str, spec: Value) -> Object {
        self.api.apply(&self.plan_manifest(name, spec))
    }

    /// Plays the kubelets until the Plan is complete at a version.
    #[track_caller]
    pub fn roll(&mut self, plan: &Object, version: &str) {
        self.play_until(plan, |plan| is_complete(plan, version));
    }

    #[track_caller]
    pub fn play_until(&mut self, object: &Object, is_done: impl Fn(&Value) -> bool) -> Value {
        loop {
            let before = self.started.len();
            // Patience begins anew with each node.
            let done = eventually("the rollout to get on", || {
                self.tick();
                let found = object.find().unwrap_or_default();
                match is_done(&found) {
                    false if self.started.len() == before => Err(found["status"].to_string()),
                    done => Ok(done.then_some(found)),
                }
            });
            if let Some(found) = done {
                return found;
            }
        }
    }

    /// Takes each upgrade Pod one step further.
    pub fn tick(&mut self) {
        for pod in self.api.list("Pod", &self.ns) {
            let (uid, node) = (text(&pod["metadata"]["uid"]), text(&pod["spec"]["nodeName"]));
            let is_upgrade = pod["spec"]["containers"][0]["name"] == "upgrade";
            if is_upgrade && !node.is_empty() && !self.runs.contains_key(uid) {
                self.started.push(node.trim_start_matches(&self.node_name("")).into());
                self.runs
                    .insert(uid.into(), Upgrade { pod: pod.clone(), phase: Phase::Init(0, None) });
            }
        }
        let out = self.runs.values().filter(|run| !matches!(run.phase, Phase::Over)).count();
        self.most_out = self.most_out.max(out);
        let broken = self.broken.as_ref().map(|name| self.node_name(name));
        self.runs.values_mut().for_each(|run| run.step(&self.t, broken.as_deref()));
    }

    /// No node has a Job, a cordon, a label or a mark of a Plan.
    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.jobs(), [Value::Null; 0]);
        for node in self.nodes() {
            let seen =
                json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]);
            assert!(!seen.to_string().contains("plan.") && !is_cordoned(&node), "{seen}");
        }
    }
}

impl Upgrade {
    fn step(&mut self, t: &Scenario, broken: Option<&str>) {
        let Self { pod: Value::Object(manifest), phase } = self else { return };
        let (meta, spec) = (&manifest["metadata"], &manifest["spec"]);
        let (pod, node) =
            (t.object("Pod", text(&meta["name"])), t.object("Node", text(&spec["nodeName"])));
        let report = |name: &Value, state: Value| json!([{"name": name, "state": state}]);
        let failure = json!({"terminated": {"exitCode": 1}});
        *phase = match phase {
            Phase::Init(index, kubectl) => {
                let container = &spec["initContainers"][*index];
                match (text(&container["name"]), kubectl) {
                    ("", _) => {
                        pod.patch_status(json!({"phase": "Running"}));
                        Phase::Upgrading
                    }
                    ("prepare", _) => Phase::Init(*index + 1, None),
                    (_, None) => {
                        let arguments = container["args"].as_array().unwrap().iter().map(text);
                        let mut kubectl = t.cluster.tool("kubectl");
                        kubectl.args(arguments).stdout(Stdio::null()).stderr(Stdio::null());
                        Phase::Init(*index, Some(kubectl.spawn().unwrap()))
                    }
                    (_, Some(kubectl)) => match kubectl.try_wait().unwrap() {
                        None => return,
                        Some(status) if status.success() => Phase::Init(*index + 1, None),
                        Some(_) => {
                            let statuses = report(&container["name"], failure);
                            fail(t, meta, json!({"initContainerStatuses": statuses}))
                        }
                    },
                }
            }
            Phase::Upgrading if broken.is_some_and(|name| spec["nodeName"] == name) => {
                let done = report(
                    &spec["initContainers"][0]["name"],
                    json!({"terminated": {"exitCode": 0}}),
                );
                let failed = report(&json!("upgrade"), failure);
                fail(t, meta, json!({"initContainerStatuses": done, "containerStatuses": failed}))
            }
            Phase::Upgrading => {
                pod.patch_status(json!({"phase": "Succeeded"}));
                Phase::Exited
            }
            // The node goes down only after its Job has completed, which is the hardest order.
            Phase::Exited if condition(&job_of(t, meta).get(), "Complete")["status"] != "True" => {
                return;
            }
            Phase::Exited => {
                set_ready(&node, false);
                Phase::Rebooting
            }
            Phase::Rebooting => {
                let version = text(&meta["labels"]["upgrade.cattle.io/version"]).replace('-', "+");
                node.patch_status(json!({"nodeInfo": {"kubeletVersion": version}}));
                set_ready(&node, true);
                Phase::Over
            }
            Phase::Over => return,
        };
    }
}

impl Drop for Upgrade {
    fn drop(&mut self) {
        if let Phase::Init(_, Some(kubectl)) = &mut self.phase {
            let _ = kubectl.kill();
            let _ = kubectl.wait();
        }
    }
}

fn job_of(t: &Scenario, pod_meta: &Value) -> Object {
    t.object("Job", text(&pod_meta["ownerReferences"][0]["name"]))
}

/// Fails a Pod, and spares the test the half minute in which its Job would try again.
fn fail(t: &Scenario, pod_meta: &Value, statuses: Value) -> Phase {
    job_of(t, pod_meta).patch(json!({"spec": {"backoffLimit": 0}}));
    t.object("Pod", text(&pod_meta["name"]))
        .patch_status(merged(statuses, json!({"phase": "Failed"})));
    Phase::Over
}

pub fn set_ready(node: &Object, ready: bool) {
    let status = if ready { "True" } else { "Unknown" };
    node.patch_status(json!({"conditions": [{"type": "Ready", "status": status}]}));
}

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

pub fn is_complete(plan: &Value, version: &str) -> bool {
    condition(plan, "Complete")["status"] == "True"
        && plan["status"]["latestVersion"] == version.replace('+', "-")
}

/// Whether the Plan is incomplete, with a message that has all of `parts`.
pub fn says(plan: &Value, parts: &[&str]) -> bool {
    let complete = condition(plan, "Complete");
    complete["status"] == "False" && parts.iter().all(|it| text(&complete["message"]).contains(it))
}

#[track_caller]
pub fn wait_says(plan: &Object, parts: &[&str]) -> Value {
    plan.wait(&format!("say {parts:?}"), |plan| says(plan, parts))
}

/// A release channel on loopback.
pub struct Channel {
    server: http::Server,
    answer: Arc<Mutex<(u16, String)>>,
}

impl Channel {
    pub fn start(version: &str) -> Self {
        let answer = Arc::new(Mutex::new((302, version.to_owned())));
        let current = answer.clone();
        let server = http::Server::start(move |_| {
            let (status, version) = current.lock().clone();
            let mut response = http::respond(status, "");
            response.headers_mut().insert("location", format!("/tag/{version}").parse().unwrap());
            async { Ok(response) }
        });
        Self { server, answer }
    }

    /// The part of a Plan's spec that follows this channel.
    pub fn spec(&self) -> Value {
        json!({"version": null, "channel": format!("{}/stable", self.server.url)})
    }

    pub fn answer(&self, status: u16, version: &str) {
        *self.answer.lock() = (status, version.into());
    }
}

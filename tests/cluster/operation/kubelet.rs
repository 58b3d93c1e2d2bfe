//! Plays the kubelet for one namespace: each Pod is the binary under test, with that Pod's
//! arguments, environment and ServiceAccount.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::support::*;

pub struct Kubelet {
    cluster: Arc<Cluster>,
    namespace: String,
    pub pods: BTreeMap<String, Container>,
}

pub struct Container {
    pub image: String,
    pub process: Holdfast,
    pub proxy: Proxy,
    ready: bool,
}

impl Kubelet {
    pub fn new(cluster: &Arc<Cluster>, namespace: &str) -> Self {
        Self { cluster: cluster.clone(), namespace: namespace.into(), pods: BTreeMap::new() }
    }

    /// Does a kubelet's work until `is_done`.
    #[track_caller]
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        eventually(what, || {
            self.sync();
            if is_done(self) { Ok(()) } else { Err(format!("{:?}", self.roles())) }
        });
    }

    /// Does a kubelet's work until the Pods are these: an image each, with what `/readyz` begins with.
    #[track_caller]
    pub fn expect(&mut self, expected: &[(&str, &str)]) {
        self.run_until(&format!("the Pods to be {expected:?}"), |kubelet| {
            let roles = kubelet.roles();
            let is_there = |(image, role): &(&str, &str)| {
                roles.iter().any(|(has, is)| has == image && is.starts_with(role))
            };
            roles.len() == expected.len() && expected.iter().all(is_there)
        });
    }

    pub fn only(&self) -> &Container {
        assert_eq!(self.pods.len(), 1);
        self.pods.values().next().unwrap()
    }

    fn roles(&self) -> Vec<(&str, String)> {
        self.pods.values().map(|it| (it.image.as_str(), it.process.get("/readyz").1)).collect()
    }

    fn sync(&mut self) {
        let pods = self.cluster.api.list("Pod", &self.namespace);
        let is_gone =
            |name: &String, _: &mut _| !pods.iter().any(|pod| pod["metadata"]["name"] == *name);
        for (_, mut container) in self.pods.extract_if(.., is_gone) {
            container.process.signal("TERM");
            assert!(container.process.wait_exit().success());
        }
        for pod in &pods {
            let name = text(&pod["metadata"]["name"]);
            let container =
                self.pods.entry(name.into()).or_insert_with(|| start(&self.cluster, pod));
            let probe = &pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"];
            let ready = container.process.get(text(probe)).0 == 200;
            if std::mem::replace(&mut container.ready, ready) != ready {
                let condition = json!({
                    "type": "Ready", "status": if ready { "True" } else { "False" },
                    "lastTransitionTime": pod["metadata"]["creationTimestamp"],
                });
                let status = json!({"phase": "Running", "conditions": [condition]});
                self.cluster.api.object("Pod", &self.namespace, name).patch_status(status);
            }
        }
    }
}

fn start(cluster: &Cluster, pod: &Value) -> Container {
    let (container, dir, proxy) =
        (&pod["spec"]["containers"][0], scratch_dir(), Proxy::start(cluster));
    let (namespace, account) = (&pod["metadata"]["namespace"], &pod["spec"]["serviceAccountName"]);
    let kubeconfig = cluster.kubeconfig_for(text(namespace), text(account), proxy.url());
    std::fs::write(dir.join("kubeconfig"), kubeconfig).unwrap();
    let mut command = holdfast();
    // What a Pod's own network and volumes would keep apart.
    command.args(container["args"].as_array().unwrap().iter().map(|argument| {
        match text(argument) {
            "0.0.0.0:8080" => "127.0.0.1:0".into(),
            "/cache" => dir.join("cache").into_os_string(),
            other => other.into(),
        }
    }));
    command.arg("--log-format=json").env("KUBECONFIG", dir.join("kubeconfig")).env("TMPDIR", &dir);
    for variable in container["env"].as_array().unwrap() {
        let path = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).split('.');
        command.env(text(&variable["name"]), text(path.fold(pod, |field, step| &field[step])));
    }
    Container {
        image: text(&container["image"]).into(),
        process: Holdfast::spawn(command),
        proxy,
        ready: false,
    }
}

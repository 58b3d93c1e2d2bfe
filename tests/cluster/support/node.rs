//! Reports the status of a namespace's Job Pods as a node would. The Job controller does the rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Api, Scenario, eventually, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Succeed,
    Fail,
    Hang,
}

/// Runs until it is dropped. A Pod succeeds unless its Job was given another [`Fate`].
pub struct Node(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    fates: HashMap<String, Fate>,
    /// The name and UID of each Job that had a Pod, in order.
    jobs: Vec<(String, String)>,
    taken: usize,
}

impl Node {
    pub fn start(t: &Scenario) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let (shared, api, namespace) = (Arc::downgrade(&state), t.api.clone(), t.ns.clone());
        std::thread::spawn(move || {
            while let Some(state) = shared.upgrade() {
                api.list("Pod", &namespace).iter().for_each(|pod| run(&api, pod, &state));
                drop(state);
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        Self(state)
    }

    /// Also for a Pod that hangs now.
    pub fn set(&self, job: &str, fate: Fate) {
        self.0.lock().fates.insert(job.into(), fate);
    }

    /// The Jobs that have begun since this was last called.
    pub fn take_runs(&self) -> Vec<String> {
        let mut state = self.0.lock();
        let runs = state.jobs[state.taken..].iter().map(|(name, _)| name.clone()).collect();
        state.taken = state.jobs.len();
        runs
    }

    /// Waits until [`Node::take_runs`] would give exactly these, and takes them.
    #[track_caller]
    pub fn wait_runs(&self, expected: &[&str]) {
        let mut runs = Vec::new();
        eventually(&format!("the Jobs {expected:?} to begin"), || {
            runs.extend(self.take_runs());
            if runs.len() >= expected.len() { Ok(()) } else { Err(format!("{runs:?}")) }
        });
        assert_eq!(runs, expected);
    }
}

fn run(api: &Api, pod: &Value, state: &Mutex<State>) {
    let (meta, owner) = (&pod["metadata"], &pod["metadata"]["ownerReferences"][0]);
    if owner["kind"] != "Job" || pod["status"]["phase"] != "Pending" {
        return;
    }
    let job = (text(&owner["name"]).to_owned(), text(&owner["uid"]).to_owned());
    let mut state = state.lock();
    let fate = state.fates.get(&job.0).copied().unwrap_or(Fate::Succeed);
    if !state.jobs.contains(&job) {
        state.jobs.push(job);
    }
    if fate != Fate::Hang {
        let status =
            json!({"status": {"phase": if fate == Fate::Fail { "Failed" } else { "Succeeded" }}});
        let path = api.object("Pod", text(&meta["namespace"]), text(&meta["name"])).path;
        // The Pod may have been deleted since it was listed.
        let _ =
            api.request("PATCH", &format!("{path}/status"), Some(("merge-patch+json", &status)));
    }
}

impl Scenario {
    /// A Job that fails with its first Pod.
    pub fn batch_job(&self, name: &str, tag: &str, annotations: Value) -> Value {
        let container = json!({"name": "main", "image": format!("example.com/job:{tag}")});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        let rest = json!({"metadata": {"annotations": annotations}, "spec": {"backoffLimit": 0, "template": template}});
        self.manifest("batch/v1", "Job", name, rest)
    }

    /// A Job that is a Helm hook of these events.
    pub fn hook(&self, name: &str, tag: &str, events: &str) -> Value {
        self.batch_job(name, tag, json!({"helm.sh/hook": events}))
    }
}

//! holdfast is killed after each of its writes, and no hook runs twice.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::POLICY;
use crate::support::*;

#[derive(Default)]
struct Executioner {
    /// Each write that holdfast has died after, with the write to an object that came before it.
    /// The next life repeats some, and must get past them.
    fatal: HashSet<(String, String)>,
    last_to_an_object: String,
    is_dead: bool,
}

impl Executioner {
    fn judge(&mut self, call: &Call) -> Verdict {
        if self.is_dead {
            return Verdict::Drop;
        }
        let is_about_hooks =
            ["/jobs", "/secrets", "/configmaps"].iter().any(|kind| call.path.contains(kind));
        if !call.is_write() || !is_about_hooks {
            return Verdict::Pass;
        }
        let write = format!("{} {}?{}", call.method, call.path, call.query);
        self.is_dead = self.fatal.insert((self.last_to_an_object.clone(), write.clone()));
        if !call.path.contains("/secrets") {
            self.last_to_an_object = write;
        }
        if self.is_dead { Verdict::DropAnswer } else { Verdict::Pass }
    }
}

#[test]
fn no_hook_runs_twice_wherever_holdfast_is_killed() {
    let t = Scenario::sharded();
    let (node, proxy) = (Node::start(&t), Proxy::start(&t.cluster));
    let executioner = Arc::new(Mutex::new(Executioner::default()));
    let shared = executioner.clone();
    proxy.intercept(move |call| shared.lock().judge(call));
    let mut holdfast = t.start_behind(&proxy, &[]);
    let mut until = |what: &str, is_done: &dyn Fn() -> bool| {
        let mut deaths = 0;
        while eventually(what, || match executioner.lock().is_dead {
            true => Ok(true),
            false => is_done().then_some(false).ok_or_else(String::new),
        }) {
            holdfast.kill();
            executioner.lock().is_dead = false;
            holdfast.restart();
            deaths += 1;
        }
        executioner.lock().fatal.clear();
        assert!(deaths >= 4, "only {deaths} writes until {what}");
    };
    let push = |tag| {
        let fleeting = merged(
            t.hook("prepare", tag, "pre-install"),
            json!({"spec": {"ttlSecondsAfterFinished": 0}}),
        );
        let tidy = annotated(t.hook("backup", tag, "pre-delete"), POLICY, "hook-succeeded");
        t.repo.put(
            "app/all.yaml",
            [
                t.config_map("a", tag),
                fleeting,
                t.hook("migrate", tag, "post-install,post-upgrade"),
                tidy,
            ],
        );
        t.push()
    };

    let revision = push("1");
    let app = t.create("app", json!({"timeout": "5m"}));
    until("the install", &|| app.get()["status"]["lastAppliedRevision"] == revision);
    assert_eq!(node.take_runs(), ["prepare", "migrate"]);

    let revision = push("2");
    until("the upgrade", &|| app.get()["status"]["lastAppliedRevision"] == revision);
    assert_eq!(node.take_runs(), ["migrate"]);

    app.delete();
    until("the deletion", &|| !app.exists());
    assert_eq!(node.take_runs(), ["backup"]);
    let left: Vec<_> =
        t.api.list("Job", &t.ns).into_iter().map(|job| job["metadata"].clone()).collect();
    assert!(
        matches!(&left[..], [job] if job["name"] == "migrate" && job["finalizers"].is_null()),
        "{left:?}"
    );
}

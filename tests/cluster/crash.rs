//! Any instant is a safe instant to die, and any request may fail.
//!
//! Every commit here creates, updates, moves, recreates, releases and prunes. Several lanes, each
//! a namespace with its own repository, take such a commit at once, and each is disturbed at a
//! different request. Rounds go on until a commit needs fewer requests than its lane allows it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

const LANES: usize = 6;

/// A commit cannot be done in fewer writes than this: fewer means that the proxy missed some.
const FEWEST_WRITES: usize = 10;

struct Lane {
    t: Scenario,
    generation: usize,
    revision: String,
    /// The UID that each ConfigMap had when it was first seen.
    uids: BTreeMap<String, String>,
}

impl Lane {
    fn new(t: Scenario) -> Self {
        let mut lane = Self { t, generation: 0, revision: String::new(), uids: BTreeMap::new() };
        lane.commit();
        for name in ["a", "b"] {
            lane.t.create(name, json!({"force": true, "retryInterval": "200ms"}));
        }
        lane
    }

    /// What the paths `a` and `b` hold in this generation.
    fn wanted(&self) -> [(&'static str, Vec<Value>); 2] {
        let (t, generation) = (&self.t, self.generation);
        let value = generation.to_string();
        let [in_a, in_b] = if generation % 2 == 0 { ["east", "west"] } else { ["west", "east"] };
        let a = vec![
            t.config_map(&format!("brief-{generation}"), &value),
            annotated(t.config_map(&format!("kept-{generation}"), &value), KEEP, "keep"),
            t.immutable("recreated", &value),
            t.config_map("updated", &value),
            t.config_map(in_a, &value),
        ];
        [("a", a), ("b", vec![t.config_map(in_b, &value)])]
    }

    fn commit(&mut self) {
        self.generation += 1;
        for (path, objects) in self.wanted() {
            self.t.repo.put(&format!("{path}/all.yaml"), objects);
        }
        self.revision = self.t.push();
    }

    /// The live ConfigMaps, after checking that none has changed its UID and no kept one has gone.
    fn observe(&mut self) -> BTreeMap<String, Value> {
        let live = self.t.api.list("ConfigMap", &self.t.ns).into_iter();
        let mut live: BTreeMap<_, _> =
            live.map(|it| (text(&it["metadata"]["name"]).to_owned(), it)).collect();
        live.remove("kube-root-ca.crt");
        for (name, object) in &live {
            let uid = text(&object["metadata"]["uid"]);
            // An immutable object is a new one for each value, and only then.
            let key = if name == "recreated" {
                format!("{name}-{}", object["data"])
            } else {
                name.clone()
            };
            assert_eq!(
                self.uids.entry(key).or_insert(uid.into()),
                uid,
                "{}/{name} was recreated",
                self.t.ns
            );
        }
        for name in self.uids.keys().filter(|name| name.starts_with("kept-")) {
            assert!(live.contains_key(name), "{}/{name} was deleted", self.t.ns);
        }
        live
    }

    /// Fails with the first difference between the cluster and the latest commit.
    fn converged(&mut self) -> Result<(), String> {
        for (path, objects) in self.wanted() {
            let app = self.t.object("Kustomization", path).get();
            let entries = app["status"]["inventory"]["entries"].as_array().map_or(0, Vec::len);
            let is_ready = condition(&app, "Ready")["status"] == "True";
            if !is_ready
                || app["status"]["lastAppliedRevision"] != self.revision
                || entries != objects.len()
            {
                return Err(format!(
                    "{}/{path} is not at {}: {}",
                    self.t.ns, self.revision, app["status"]
                ));
            }
        }
        let mut live = self.observe();
        for (path, objects) in self.wanted() {
            for wanted in objects {
                let found = live.remove(text(&wanted["metadata"]["name"])).unwrap_or_default();
                let owner = &found["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"];
                if found["data"] != wanted["data"] || owner != path {
                    return Err(format!("{path} wants {wanted}, and found {found}"));
                }
            }
        }
        let orphan = live.keys().find(|name| !name.starts_with("kept-"));
        orphan.map_or(Ok(()), |name| Err(format!("{}/{name} is an orphan", self.t.ns)))
    }
}

#[derive(Clone, Copy)]
enum Fault {
    /// The Nth write takes effect, and nothing after it reaches the server.
    Cut,
    /// The Nth request, and no other, meets this.
    Once(Verdict),
}

/// For each lane's namespace, how many more requests may pass before its fault strikes.
#[derive(Clone, Default)]
struct Fuses(Arc<Mutex<HashMap<String, usize>>>);

impl Fuses {
    fn judge(&self, fault: Fault, call: &Call) -> Verdict {
        let mut fuses = self.0.lock();
        let Some(left) = fuses.get_mut(call.namespace()) else { return Verdict::Pass };
        match fault {
            Fault::Cut if *left == 0 => return Verdict::Drop,
            Fault::Cut if !call.is_write() => return Verdict::Pass,
            Fault::Once(_) if *left == 0 => return Verdict::Pass,
            _ => *left -= 1,
        }
        match fault {
            _ if *left > 0 => Verdict::Pass,
            Fault::Cut => Verdict::DropAnswer,
            Fault::Once(verdict) => verdict,
        }
    }

    fn has_blown(&self, lane: &Lane) -> bool {
        self.0.lock()[&lane.t.ns] == 0
    }
}

/// Disturbs a commit at its Nth request for every N. `recover` runs once in each round, when every
/// lane has met its fault; it must call the function that it is given, which mends the network.
fn for_every_n(fault: Fault, recover: impl Fn(&mut Holdfast, &mut [Lane], &dyn Fn())) {
    let root = Scenario::sharded();
    let (proxy, fuses) = (Proxy::start(&root.cluster), Fuses::default());
    let armed = fuses.clone();
    proxy.intercept(move |call| armed.judge(fault, call));
    let mut lanes: Vec<Lane> = (0..LANES).map(|_| Lane::new(root.sibling())).collect();
    let mut holdfast = root.start_behind(&proxy, &["--concurrency", "16"]);
    let converge = |lanes: &mut [Lane]| {
        lanes.iter_mut().for_each(|lane| eventually("a lane to converge", || lane.converged()));
    };
    converge(&mut lanes);

    for first in (1..).step_by(LANES) {
        for (lane, n) in lanes.iter_mut().zip(first..) {
            println!("{} is disturbed at request {n}", lane.t.ns);
            fuses.0.lock().insert(lane.t.ns.clone(), n);
            lane.commit();
        }
        for lane in &mut lanes {
            eventually("the fault or the end", || {
                if fuses.has_blown(lane) { Ok(()) } else { lane.converged() }
            });
        }
        let is_past_the_end = lanes.last().is_some_and(|lane| !fuses.has_blown(lane));
        recover(&mut holdfast, &mut lanes, &|| fuses.0.lock().clear());
        converge(&mut lanes);
        if is_past_the_end {
            return assert!(first + LANES > FEWEST_WRITES);
        }
        assert!(first < 200, "the requests never end");
    }
}

fn crash_after_every_write(while_down: fn(&mut Lane)) {
    for_every_n(Fault::Cut, |holdfast, lanes, mend| {
        holdfast.kill();
        for lane in lanes {
            lane.observe();
            while_down(lane);
        }
        mend();
        holdfast.restart();
    });
}

fn fail_every_request(verdict: Verdict) {
    for_every_n(Fault::Once(verdict), |_, _, mend| mend());
}

#[test]
fn crash_after_any_write_loses_nothing_on_the_same_commit() {
    crash_after_every_write(|_| {});
}

#[test]
fn crash_after_any_write_loses_nothing_on_a_later_commit() {
    crash_after_every_write(Lane::commit);
}

#[test]
fn any_request_may_get_a_429() {
    fail_every_request(Verdict::Refuse(429));
}

#[test]
fn any_request_may_get_a_500() {
    fail_every_request(Verdict::Refuse(500));
}

#[test]
fn any_request_may_lose_its_connection_after_it_took_effect() {
    fail_every_request(Verdict::DropAnswer);
}

#[test]
fn watches_may_expire_at_any_request() {
    fail_every_request(Verdict::ExpireWatches);
}

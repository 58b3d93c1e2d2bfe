//! Every commit here creates, updates, moves, recreates, releases and prunes.

use std::collections::BTreeMap;

use super::*;

struct Paths {
    t: Scenario,
    generation: usize,
    revision: String,
    /// The UID that each ConfigMap had when it was first seen.
    uids: BTreeMap<String, String>,
}

impl Paths {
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
}

impl Lane for Paths {
    fn new(t: Scenario) -> Self {
        let mut lane = Self { t, generation: 0, revision: String::new(), uids: BTreeMap::new() };
        lane.commit();
        for name in ["a", "b"] {
            lane.t.create(name, json!({"force": true, "retryInterval": "200ms"}));
        }
        lane
    }

    fn scenario(&self) -> &Scenario {
        &self.t
    }

    fn commit(&mut self) {
        self.generation += 1;
        for (path, objects) in self.wanted() {
            self.t.repo.put(&format!("{path}/all.yaml"), objects);
        }
        self.revision = self.t.push();
    }

    fn check(&mut self) {
        self.observe();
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

#[test]
fn crash_after_any_write_loses_nothing_on_the_same_commit() {
    crash_after_every_write::<Paths>(|_| {}, Holdfast::restart);
}

#[test]
fn crash_after_any_write_loses_nothing_on_a_later_commit() {
    crash_after_every_write::<Paths>(Lane::commit, Holdfast::restart);
}

#[test]
fn any_request_may_get_a_429() {
    fail_every_request::<Paths>(Verdict::Refuse(429));
}

#[test]
fn any_request_may_get_a_500() {
    fail_every_request::<Paths>(Verdict::Refuse(500));
}

#[test]
fn any_request_may_lose_its_connection_after_it_took_effect() {
    fail_every_request::<Paths>(Verdict::DropAnswer);
}

#[test]
fn watches_may_expire_at_any_request() {
    fail_every_request::<Paths>(Verdict::ExpireWatches);
}

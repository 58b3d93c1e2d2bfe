//! A kill after every write of a rollout, with the cache wiped.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Lane, crash_after_every_write};
use crate::rollout::stages::staged;
use crate::rollout::{PIN, judged};
use crate::support::*;

const SOAK: TimeDelta = TimeDelta::seconds(1);
const APPROVE: &str = "holdfast.dev/approve";

/// Each commit makes a ConfigMap of its own in each of three stages.
struct Stages {
    t: Scenario,
    set: Object,
    revisions: Vec<String>,
    /// When each commit was approved for the last stage.
    approved: BTreeMap<usize, DateTime<Utc>>,
}

impl Lane for Stages {
    fn new(t: Scenario) -> Self {
        let stages = json!([{"name": "a", "soak": "1s"}, {"name": "b", "soak": "1s"}, {"name": "c", "approval": true}]);
        let set = t.api.apply(&staged(&t, stages, &["a", "b", "c"]));
        let mut lane = Self { t, set, revisions: Vec::new(), approved: BTreeMap::new() };
        lane.commit();
        lane
    }

    fn scenario(&self) -> &Scenario {
        &self.t
    }

    fn commit(&mut self) {
        let names = Vec::from_iter(
            (0..=self.revisions.len()).map(|number| format!("${{target}}-{number}")),
        );
        self.t.repo.put("app/all.yaml", names.iter().map(|name| self.t.config_map(name, "1")));
        self.revisions.push(self.t.push());
    }

    fn check(&mut self) {
        let mut made = BTreeMap::<String, DateTime<Utc>>::new();
        for event in self.t.cluster.audit(&self.t.ns) {
            if event["objectRef"]["resource"] == "configmaps"
                && event["responseStatus"]["code"] == 201
            {
                made.insert(
                    text(&event["objectRef"]["name"]).into(),
                    text(&event["requestReceivedTimestamp"]).parse().unwrap(),
                );
            }
        }
        for number in 0..self.revisions.len() {
            let [a, b, c] =
                ["a", "b", "c"].map(|stage| made.get(&format!("{stage}-{number}")).copied());
            for (earlier, later) in [(a, b), (b, c)] {
                assert!(
                    later.is_none() || earlier.is_some_and(|it| Some(it + SOAK) <= later),
                    "{}: {number}: {made:#?}",
                    self.t.ns
                );
            }
            let approved = self.approved.range(number..).map(|(_, time)| *time).min();
            assert!(
                c.is_none() || approved.is_some_and(|it| Some(it) <= c),
                "{}: {number} was not approved",
                self.t.ns
            );
        }
    }

    fn converged(&mut self) -> Result<(), String> {
        let status = self.set.get()["status"].take();
        let (last, mut rollouts) =
            (&status["stages"][2], status["rollouts"].as_array().into_iter().flatten());
        if let Some(next) =
            rollouts.find(|it| it["name"] == last["next"] && last["approval"].is_string())
        {
            let number = self.revisions.iter().position(|it| next.to_string().contains(it));
            self.approved.entry(number.unwrap()).or_insert_with(Utc::now);
            self.set.annotate(APPROVE, last["approval"].clone());
        }
        let member = self.t.object("Kustomization", "apps-c").find().unwrap_or_default();
        let is_done = member["status"]["lastAppliedRevision"] == **self.revisions.last().unwrap()
            && last["phase"] == "Passed";
        is_done.then(|| self.check()).ok_or_else(|| format!("{status:#}"))
    }
}

#[test]
fn no_stage_is_skipped_no_soak_is_shortened_and_no_approval_covers_a_later_commit() {
    // A commit is made while holdfast is down, so the revision under way has to be fetched by its name.
    crash_after_every_write::<Stages>(Stages::commit, Holdfast::restart_empty);
}

/// A bad commit is approved and rolled back, and then its fix is approved.
struct Rollback {
    t: Scenario,
    app: Object,
    /// Each with its value. The last is the newest.
    commits: Vec<(String, String)>,
    approved: Vec<String>,
    uid: Option<Value>,
}

impl Rollback {
    fn push(&mut self, word: &str) {
        let value = format!("{word} {}", self.commits.len());
        self.commits.push((self.t.push_app(&[("a", &value)]), value));
    }
}

impl Lane for Rollback {
    fn new(t: Scenario) -> Self {
        t.api.apply(&t.sync_policy("policy", json!({"approval": "Always", "rollback": {}})));
        let app = t.create("app", judged());
        let mut lane = Self { t, app, commits: Vec::new(), approved: Vec::new(), uid: None };
        lane.push("good");
        lane
    }

    fn scenario(&self) -> &Scenario {
        &self.t
    }

    fn commit(&mut self) {
        self.push("bad");
    }

    fn check(&mut self) {
        let Some(live) = self.t.object("ConfigMap", "a").find() else {
            return assert!(self.uid.is_none());
        };
        assert_eq!(
            *self.uid.get_or_insert(live["metadata"]["uid"].clone()),
            live["metadata"]["uid"]
        );
        assert!(
            self.approved.iter().any(|it| live["data"]["value"] == **it),
            "{live} was not approved"
        );
    }

    fn converged(&mut self) -> Result<(), String> {
        self.check();
        let (app, (revision, value)) = (self.app.get(), self.commits.last().unwrap().clone());
        let (waiting, applied) =
            (text(&condition(&app, "Waiting")["message"]), &app["status"]["lastAppliedRevision"]);
        let is_ready = condition(&app, "Ready")["status"] == "True";
        if waiting.contains(&revision) {
            self.approved.push(value);
            self.app.annotate(APPROVE, waiting.rsplit(' ').next().unwrap());
        } else if is_ready && *applied == revision {
            assert!(app["metadata"]["annotations"][PIN].is_null());
            return Ok(());
        } else if is_ready
            && value.starts_with("bad")
            && condition(&app, "RolledBack")["status"] == "True"
        {
            let (good, value) = &self.commits[self.commits.len() - 2];
            assert_eq!((applied, self.t.value_of("a")), (&json!(good), json!(value)));
            self.push("good");
        }
        Err(format!("{app:#}"))
    }
}

#[test]
fn a_bad_commit_is_still_rolled_back_and_nothing_unapproved_is_applied() {
    crash_after_every_write::<Rollback>(|_| (), Holdfast::restart_empty);
}

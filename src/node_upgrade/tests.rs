//! Rollouts played out on a model of a cluster.

use chrono::{DateTime, TimeDelta, Utc};

use super::node::Outcome;
use super::*;
use crate::manifest::NamespacedName;

struct Model {
    rules: Rules,
    applying: Vec<String>,
    nodes: Vec<Node>,
    jobs: Vec<Job>,
    now: DateTime<Utc>,
}

fn target(minor: u32) -> Option<DesiredVersion> {
    Some(DesiredVersion { version: format!("v1.{minor}.0-k3s1"), hash: format!("hash{minor}") })
}

impl Model {
    fn new(nodes: usize, concurrency: usize) -> Self {
        let node = |index| Node {
            name: format!("n{index}"),
            kubelet_version: "v1.30.0+k3s1".into(),
            ready: true,
            ..Node::default()
        };
        let rules = Rules {
            selector: "".parse().ok(),
            target: target(31),
            concurrency,
            cordons: true,
            installs_version: true,
            ..Rules::none(NamespacedName::new("ns", "plan"))
        };
        let nodes = (0..nodes).map(node).collect();
        Self { rules, applying: Vec::new(), nodes, jobs: Vec::new(), now: DateTime::UNIX_EPOCH }
    }

    fn decide(&self) -> Decision {
        let nodes: Vec<_> = self.nodes.iter().collect();
        decide(&self.rules, &self.applying, &nodes, &self.jobs, self.now)
    }

    /// One run of the controller, which takes only the actions that `survives` lets it.
    fn run(&mut self, mut survives: impl FnMut() -> bool) {
        let decision = self.decide();
        self.applying = decision.applying;
        for (name, progress) in decision.nodes {
            if let Some(action) = progress.action.filter(|_| survives()) {
                self.act(&name, action);
            }
        }
    }

    fn act(&mut self, name: &str, action: Action) {
        let plan = self.rules.plan.name.to_string();
        let node = self.nodes.iter_mut().find(|node| node.name == name);
        let (node, mark) = match (action, node) {
            (Action::DeleteJob(job), _) => return self.jobs.retain(|other| *other != *job),
            (Action::CreateJob, _) => {
                assert!(self.applying.iter().any(|slot| slot == name));
                let DesiredVersion { version, hash } = self.rules.target.clone().unwrap();
                return self.jobs.push(Job { node: name.into(), version, hash, ..Job::default() });
            }
            (Action::Mark(mark), node) => (node.unwrap(), Some(mark)),
            (Action::Unmark, node) => (node.unwrap(), None),
            (Action::Finish(mark), node) => {
                let node = node.unwrap();
                node.labels.insert(plan_label(&plan), mark.hash);
                (node, None)
            }
        };
        node.cordoned &= node.patch(&plan, mark.as_ref()).get("spec").is_none();
        node.marks.remove(&plan);
        node.marks.extend(mark.map(|mark| (plan, mark)));
    }

    fn settle(&mut self) -> Vec<&'static str> {
        (0..8).for_each(|_| self.run(|| true));
        self.decide().nodes.values().map(|node| node.stage.name()).collect()
    }

    /// Ends the node's Job, if it has one, after the Job has cordoned it.
    fn end(&mut self, index: usize, outcome: Outcome) {
        let node = &mut self.nodes[index];
        for job in self.jobs.iter_mut().filter(|it| it.node == node.name && it.outcome.is_none()) {
            node.cordoned = true;
            job.outcome = Some(outcome.clone());
            if matches!(outcome, Outcome::Succeeded(_)) {
                node.kubelet_version = job.version.replace('-', "+");
            }
        }
    }

    fn succeed(&mut self, index: usize) {
        self.end(index, Outcome::Succeeded(self.now));
    }
}

#[test]
fn whatever_happens_concurrency_holds_and_cordons_end_as_they_began() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, concurrency) = (random.usize(1..7), random.usize(1..4));
        let mut model = Model::new(count, concurrency);
        model.nodes.iter_mut().for_each(|node| node.cordoned = random.u8(..4) == 0);
        let cordons = |model: &Model| model.nodes.iter().map(|it| it.cordoned).collect::<Vec<_>>();
        let before = cordons(&model);
        for _ in 0..150 {
            let index = random.usize(..count);
            match random.u8(..20) {
                0 => model.rules.target = target(random.u32(31..34)),
                1 => model.rules.target = None,
                2 => model.rules.attempt = random.u8(..).to_string(),
                3 => model.nodes[index].ready = random.bool(),
                4 => model.end(index, Outcome::Failed("no".into())),
                5 => model.jobs.retain(|job| job.outcome.is_none()),
                6..10 => model.succeed(index),
                _ => model.run(|| random.bool()),
            }
            let running = model.jobs.iter().filter(|job| job.outcome.is_none()).count();
            let cordoned = cordons(&model).iter().zip(&before).filter(|(a, b)| a != b).count();
            assert!(running.max(cordoned).max(model.applying.len()) <= concurrency, "seed {seed}");
        }
        (model.rules.target, model.rules.attempt) = (target(40), "last".into());
        model.nodes.iter_mut().for_each(|node| node.ready = true);
        for _ in 0..=count * 2 {
            model.settle();
            (0..count).for_each(|index| model.succeed(index));
        }
        assert!(model.decide().is_complete(), "seed {seed}: {:?}", model.decide());
        assert_eq!(cordons(&model), before, "seed {seed}");
        assert!(model.nodes.iter().all(|node| node.marks.is_empty()), "seed {seed}");
    }
}

#[test]
fn a_node_that_is_down_uses_one_slot_and_a_server_uses_all() {
    let mut model = Model::new(4, 2);
    model.nodes[3].ready = false;
    assert_eq!(model.decide().applying, ["n0"]);
    model.nodes[3].labels.insert("node-role.kubernetes.io/etcd".into(), "true".into());
    assert_eq!(model.decide().applying, [""; 0]);
    assert_eq!(model.decide().hold, Some(Hold::NotReady(vec!["n3".into()])));
    model.nodes[3].labels.insert(plan_label("plan"), "disabled".into());
    assert_eq!(model.decide().applying, ["n0", "n1"]);
}

#[test]
fn a_failure_stops_the_rollout_even_after_its_job_has_expired() {
    let mut model = Model::new(3, 2);
    model.settle();
    model.end(0, Outcome::Failed("no".into()));
    model.succeed(1);
    model.settle();
    model.jobs.clear();
    assert_eq!(model.settle(), ["Failed", "Done", "Pending"]);
    model.rules.attempt = "again".into();
    assert_eq!(model.settle(), ["Starting", "Done", "Starting"]);
    assert_eq!(model.jobs.len(), 2);
}

#[test]
fn a_closed_window_lets_a_node_finish_and_starts_no_other() {
    let mut model = Model::new(2, 1);
    model.rules.window = Window::parse(&["thu".into()], "0", "1", "").ok();
    model.settle();
    model.now += TimeDelta::hours(1);
    model.succeed(0);
    assert_eq!(model.settle(), ["Done", "Pending"]);
    assert_eq!(model.decide().expires(), Some(DateTime::UNIX_EPOCH + TimeDelta::weeks(1)));
}

#[test]
fn a_node_is_uncordoned_when_it_returns_and_keeps_its_slot_through_the_delay() {
    let mut model = Model::new(2, 1);
    model.rules.delay = TimeDelta::minutes(5);
    model.settle();
    model.succeed(0);
    let new = std::mem::replace(&mut model.nodes[0].kubelet_version, "v1.30.0+k3s1".into());
    assert_eq!(model.settle(), ["Returning", "Pending"]);
    assert!(model.nodes[0].cordoned);
    model.nodes[0].kubelet_version = new;
    assert_eq!(model.settle(), ["Resting", "Pending"]);
    assert!(!model.nodes[0].cordoned);
    model.now = model.decide().expires().unwrap();
    assert_eq!(model.settle(), ["Done", "Starting"]);
}

#[test]
fn a_new_version_replaces_a_job_only_before_its_upgrade_has_begun() {
    let mut model = Model::new(2, 2);
    model.settle();
    model.jobs[0].pod.get_or_insert_default().upgrading = true;
    model.rules.target = target(32);
    model.settle();
    assert_eq!(model.jobs.iter().map(|job| &job.hash).collect::<Vec<_>>(), ["hash31", "hash32"]);
}

#[test]
fn plans_share_a_node_unless_both_are_exclusive_and_the_last_one_uncordons() {
    let mut model = Model::new(1, 1);
    model.rules.exclusive = true;
    model.settle();
    model.succeed(0);
    let (first, jobs) = (model.rules.clone(), std::mem::take(&mut model.jobs));
    model.rules.plan.name = "second".into();
    assert_eq!(model.decide().nodes["n0"].stage, Stage::Taken("plan".into()));
    model.rules.exclusive = false;
    model.settle();
    model.succeed(0);
    assert_eq!(model.settle(), ["Done"]);
    assert!(model.nodes[0].cordoned);
    (model.rules, model.jobs) = (first, jobs);
    assert_eq!(model.settle(), ["Done"]);
    assert!(!model.nodes[0].cordoned);
}

#[test]
fn a_job_that_upstream_left_running_keeps_its_slot_and_is_not_repeated() {
    let mut model = Model::new(3, 1);
    let DesiredVersion { version, hash } = target(31).unwrap();
    let job = Job { node: "n2".into(), version, hash, ..Job::default() };
    model.jobs = vec![Job { node: "n1".into(), paused: true, ..job.clone() }, job.clone()];
    model.nodes[2].cordoned = true;
    model.settle();
    assert_eq!(model.jobs, [job]);
    model.succeed(2);
    assert_eq!(model.settle(), ["Starting", "Pending", "Done"]);
    assert!(!model.nodes[2].cordoned);
}

#[test]
fn a_node_that_leaves_the_cluster_gives_up_its_slot_and_its_job() {
    let mut model = Model::new(2, 1);
    model.settle();
    model.nodes.remove(0);
    model.settle();
    assert_eq!(model.applying, ["n1"]);
    assert_eq!(model.jobs.iter().map(|job| &job.node).collect::<Vec<_>>(), ["n1"]);
}

#[test]
fn a_retry_heeds_a_lowered_concurrency_and_a_server_that_has_gone_down() {
    let mut model = Model::new(4, 3);
    model.settle();
    (0..3).for_each(|index| model.end(index, Outcome::Failed("no".into())));
    model.settle();
    let running = |model: &Model| model.jobs.iter().filter(|job| job.outcome.is_none()).count();

    (model.rules.attempt, model.rules.concurrency) = ("again".into(), 1);
    model.nodes[3].labels.insert("node-role.kubernetes.io/etcd".into(), "true".into());
    model.nodes[3].ready = false;
    model.settle();
    assert_eq!(running(&model), 0);
    model.nodes[3].ready = true;
    model.settle();
    assert_eq!(running(&model), 1);
}

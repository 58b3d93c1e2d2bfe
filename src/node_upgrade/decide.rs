//! Which nodes go next.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use super::turn::{Step, Turn, delete};
use super::{Action, Job, Mark, Node, Stage, Version, Window, plan_label};
use crate::manifest::{LabelSelector, NamespacedName, some_of};

/// What one Plan asks for.
#[derive(Clone, Debug)]
pub struct Rules {
    pub plan: NamespacedName,
    pub selector: Option<LabelSelector>,
    /// Without one, the nodes under way are seen through and no other is started.
    pub target: Option<DesiredVersion>,
    /// Changes when a failed Job is to be tried again.
    pub attempt: String,
    pub concurrency: usize,
    pub cordons: bool,
    pub exclusive: bool,
    /// The version picks the image, so a release of k3s or RKE2 is what the kubelet will report.
    pub installs_version: bool,
    pub delay: TimeDelta,
    pub window: Option<Window>,
    /// Why the Plan that goes first is not out of the way.
    pub awaited: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DesiredVersion {
    pub version: String,
    pub hash: String,
}

/// Why no further node is started.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Hold {
    #[error("the Plan is not valid, or its version is not known")]
    Unresolved,
    #[error(
        "stopped by the failure on {}; to try again, change the Plan or its annotation \
         reconcile.fluxcd.io/requestedAt",
        some_of(.0, 5)
    )]
    Failed(Vec<String>),
    #[error("{0}")]
    Awaited(String),
    #[error("spec.concurrency is not above 0, so no node is started")]
    NoConcurrency,
    #[error("waiting for spec.window to open at {}", .0.to_rfc3339_opts(SecondsFormat::Secs, true))]
    Window(DateTime<Utc>),
    #[error("waiting for {} to be Ready", some_of(.0, 5))]
    NotReady(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub stage: Stage,
    pub action: Option<Action>,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// The nodes that have a slot. To be recorded before any action is taken.
    pub applying: Vec<String>,
    /// Each node that is selected or under way, by name.
    pub nodes: BTreeMap<String, Progress>,
    pub hold: Option<Hold>,
}

/// `applying` is as last recorded, and `jobs` are those of this Plan.
pub fn decide(
    rules: &Rules,
    applying: &[String],
    nodes: &[&Node],
    jobs: &[Job],
    now: DateTime<Utc>,
) -> Decision {
    let mut jobs_by_node = BTreeMap::<_, Vec<_>>::new();
    jobs.iter().for_each(|job| jobs_by_node.entry(job.node.as_str()).or_default().push(job));
    let turn = |node| Turn { rules, node, jobs: Vec::new(), now };
    let mut turns: Vec<Turn> = nodes.iter().copied().map(turn).collect();
    for turn in &mut turns {
        turn.jobs = jobs_by_node.remove(turn.node.name.as_str()).unwrap_or_default();
    }
    // A slot that was recorded and not yet used is the first to be given again.
    turns.sort_by_key(|turn| (!turn.has_slot(applying), turn.node.name.as_str()));

    let mut decision = Decision { hold: hold(rules, &turns, now), ..Decision::default() };
    let start = rules.target.as_ref().filter(|_| decision.hold.is_none());
    let (mut idle, mut room) = (Vec::new(), room_for_jobs(rules, &turns));
    for turn in &turns {
        let marked =
            rules.mark(turn.node).map(|mark| turn.advance(mark, start.filter(|_| room > 0)));
        if matches!(marked, Some((Stage::Starting, Some(_)))) {
            room = room.saturating_sub(1);
        }
        match marked.or_else(|| turn.adopt(applying)) {
            Some(step) => {
                decision.applying.push(turn.node.name.clone());
                decision.set(&turn.node.name, step);
            }
            None if rules.selects(turn.node) => idle.push(turn),
            None => {}
        }
    }
    decision.fill_slots(rules, &idle, start);
    // What is left are the Jobs of nodes that have left the cluster.
    for job in jobs_by_node.into_values().flatten().filter(|job| job.outcome.is_none()) {
        decision.set(&job.node, (Stage::Finishing, Some(delete(job))));
    }
    decision.applying.sort();
    decision
}

/// How many of the nodes that have a slot may get a Job now. A retry must not start them all: the
/// concurrency may have been lowered since, or a server may have gone down.
fn room_for_jobs(rules: &Rules, turns: &[Turn]) -> usize {
    let is_lost_server = |node: &Node| {
        rules.selects(node)
            && node.is_server()
            && is_down(rules, node)
            && rules.mark(node).is_none()
    };
    if turns.iter().any(|turn| is_lost_server(turn.node)) {
        return 0;
    }
    let stages = turns.iter().filter_map(|turn| Some(turn.advance(rules.mark(turn.node)?, None).0));
    let busy = stages.filter(|stage| !matches!(stage, Stage::Starting | Stage::Failed(_)));
    rules.concurrency.saturating_sub(busy.count())
}

fn is_down(rules: &Rules, node: &Node) -> bool {
    !node.ready && rules.label(node) != Some(Rules::DISABLED)
}

fn hold(rules: &Rules, turns: &[Turn], now: DateTime<Utc>) -> Option<Hold> {
    let has_failed = |turn: &&Turn| {
        let step = rules.mark(turn.node).map(|mark| turn.advance(mark, None));
        matches!(step, Some((Stage::Failed(_), _)))
    };
    let failed: Vec<_> = turns.iter().filter(has_failed).map(|it| it.node.name.clone()).collect();
    let closed = rules.window.as_ref().filter(|window| !window.contains(now));
    if rules.target.is_none() {
        Some(Hold::Unresolved)
    } else if !failed.is_empty() {
        Some(Hold::Failed(failed))
    } else if let Some(why) = &rules.awaited {
        Some(Hold::Awaited(why.clone()))
    } else if rules.concurrency == 0 {
        Some(Hold::NoConcurrency)
    } else {
        closed
            .map(|window| Hold::Window(window.opens_after(now).unwrap_or(now + TimeDelta::days(1))))
    }
}

impl Decision {
    /// A node that is down uses up a slot, as one under way does. A server that is down uses up
    /// all, because etcd may have no member to spare.
    fn fill_slots(&mut self, rules: &Rules, idle: &[&Turn], start: Option<&DesiredVersion>) {
        let down: Vec<_> =
            idle.iter().map(|turn| turn.node).filter(|node| is_down(rules, node)).collect();
        let mut free = rules.concurrency.saturating_sub(self.applying.len() + down.len());
        if down.iter().any(|node| node.is_server()) {
            free = 0;
        }
        for turn in idle {
            let step = match (rules.stage_at_rest(turn.node), start) {
                (Stage::Pending, Some(target)) if turn.node.ready && free > 0 => {
                    free -= 1;
                    let action = turn.begin(target);
                    if matches!(action, Action::Mark(_)) {
                        self.applying.push(turn.node.name.clone());
                    }
                    (Stage::Starting, Some(action))
                }
                (stage, _) => (stage, None),
            };
            self.set(&turn.node.name, step);
        }
        if self.hold.is_none() && !down.is_empty() {
            self.hold = Some(Hold::NotReady(down.iter().map(|node| node.name.clone()).collect()));
        }
    }

    fn set(&mut self, node: &str, (stage, action): Step) {
        self.nodes.insert(node.into(), Progress { stage, action });
    }

    pub fn is_complete(&self) -> bool {
        self.hold != Some(Hold::Unresolved)
            && self.nodes.values().all(|node| matches!(node.stage, Stage::Done | Stage::Disabled))
    }

    /// When the decision changes by the passing of time alone.
    pub fn expires(&self) -> Option<DateTime<Utc>> {
        let rests = self.nodes.values().filter_map(|node| match node.stage {
            Stage::Resting(until) => Some(until),
            _ => None,
        });
        let opening = match self.hold {
            Some(Hold::Window(opens)) => Some(opens),
            _ => None,
        };
        rests.chain(opening).min()
    }
}

impl Rules {
    /// The value of a Plan's label that opts a node out.
    pub const DISABLED: &str = "disabled";

    /// The rules of a Plan that is gone: it selects nothing.
    pub fn none(plan: NamespacedName) -> Self {
        Self {
            plan,
            selector: None,
            target: None,
            attempt: String::new(),
            concurrency: 0,
            cordons: false,
            exclusive: false,
            installs_version: false,
            delay: TimeDelta::zero(),
            window: None,
            awaited: None,
        }
    }

    /// Whether the node is yet to be upgraded.
    pub fn wants(&self, node: &Node) -> bool {
        self.selects(node) && !matches!(self.stage_at_rest(node), Stage::Done | Stage::Disabled)
    }

    /// A node that `target` would take back to an older release.
    pub fn downgraded<'a>(&self, target: &DesiredVersion, nodes: &[&'a Node]) -> Option<&'a Node> {
        let rules = Self { target: Some(target.clone()), ..self.clone() };
        nodes.iter().copied().find(|node| {
            self.installs_version
                && rules.wants(node)
                && node.runs_distribution_of(&target.version)
                && Version::is_older(&target.version, &node.kubelet_version)
        })
    }

    pub fn label<'a>(&self, node: &'a Node) -> Option<&'a str> {
        node.label(&plan_label(&self.plan.name))
    }

    pub(super) fn mark<'a>(&self, node: &'a Node) -> Option<&'a Mark> {
        node.marks.get(self.plan.name.as_str()).filter(|mark| mark.namespace == self.plan.namespace)
    }

    fn selects(&self, node: &Node) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| node.label(key)))
    }

    fn stage_at_rest(&self, node: &Node) -> Stage {
        let other = node.marks.iter().find(|(_, mark)| self.exclusive && mark.exclusive);
        match self.label(node) {
            Some(Self::DISABLED) => Stage::Disabled,
            Some(hash) if self.target.as_ref().is_some_and(|it| it.hash == hash) => Stage::Done,
            _ => other.map_or(Stage::Pending, |(plan, _)| Stage::Taken(plan.clone())),
        }
    }
}

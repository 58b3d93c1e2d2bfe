//! A Plan's status, derived from one run.

use chrono::{SecondsFormat, Utc};

use super::resolve::Fault;
use crate::api::plan::{Condition, Status};
use crate::api::{ConditionStatus, Object, Plan, shorten};
use crate::cluster::events::{Event, Severity};
use crate::node_upgrade::{Decision, DesiredVersion, Hold, Stage};

const MESSAGE_LIMIT: usize = 4000;
const FAILURES: [&str; 3] = ["NotReady", "JobFailed", "SyncFailed"];

/// The status of a Plan that cannot be acted on at all.
pub fn invalid(old: &Status, why: &str) -> Status {
    let mut status = old.clone();
    set_fault(&mut status, &Fault::Invalid(why.into()));
    status
}

/// `error` is why one of the decision's actions failed.
pub fn derive(
    plan: &Object<Plan>,
    target: &Result<DesiredVersion, Fault>,
    decision: &Decision,
    causes: &str,
    error: Option<&str>,
) -> Status {
    let mut status = Status { applying: decision.applying.clone(), ..plan.status.clone() };
    let target = match target {
        Ok(target) => target,
        Err(fault) => {
            set_fault(&mut status, fault);
            return status;
        }
    };
    let is_fixed = plan.spec.as_ref().is_ok_and(|spec| !spec.version.is_empty());
    status.latest_version = Some(target.version.clone());
    status.latest_hash = Some(target.hash.clone());
    set(&mut status, Status::VALIDATED, Ok("PlanIsValid"));
    set(&mut status, Status::RESOLVED, Ok(if is_fixed { "Version" } else { "Channel" }));
    let progress = progress(decision) + causes;
    let verdict = match (error, &decision.hold) {
        (Some(error), _) => Err(("SyncFailed", error)),
        _ if decision.is_complete() => Ok("Complete"),
        (_, Some(Hold::Failed(_))) => Err(("JobFailed", progress.as_str())),
        _ if decision.applying.is_empty() => Err(("Waiting", progress.as_str())),
        _ => Err(("SyncJob", progress.as_str())),
    };
    set(&mut status, Status::COMPLETE, verdict);
    status
}

/// The event for a Plan that has come to a new state, or to a new failure.
pub fn event(old: &Status, new: &Status) -> Option<Event> {
    let (before, now) = (old.condition(Status::COMPLETE), new.condition(Status::COMPLETE)?);
    let failure = FAILURES.into_iter().find(|reason| *reason == now.reason);
    let is_news = |before: &Condition| {
        before.reason != now.reason || failure.is_some() && before.message != now.message
    };
    let (severity, reason, message) = match (failure, now.reason.as_str()) {
        (Some(reason), _) => (Severity::Warning, reason, now.message.clone()),
        (_, "Complete") => (Severity::Normal, "Complete", "every selected node is upgraded".into()),
        (_, "Waiting") => (Severity::Normal, "Waiting", now.message.clone()),
        _ => return None,
    };
    let revision = new.latest_version.clone();
    before.is_none_or(is_news).then_some(Event { severity, reason, message, revision })
}

/// A rollout may take days, or wait for a window, so only a failure counts against a Plan.
pub fn readiness(status: &Status) -> ConditionStatus {
    match status.condition(Status::COMPLETE) {
        None => ConditionStatus::Unknown,
        Some(complete) if FAILURES.contains(&complete.reason.as_str()) => ConditionStatus::False,
        Some(_) => ConditionStatus::True,
    }
}

fn progress(decision: &Decision) -> String {
    let stages = decision.nodes.iter().map(|(name, node)| (name, &node.stage));
    let stages = stages.filter(|(_, stage)| **stage != Stage::Disabled);
    let done = stages.clone().filter(|(_, stage)| **stage == Stage::Done).count();
    let count = format!("{done} of {} nodes upgraded", stages.clone().count());
    let busy = stages.filter(|(_, stage)| !matches!(stage, Stage::Done | Stage::Pending));
    let busy = busy.map(|(name, stage)| format!("{name}: {stage}"));
    let hold = decision.hold.as_ref().map(Hold::to_string);
    [count].into_iter().chain(hold).chain(busy).collect::<Vec<_>>().join("; ")
}

fn set_fault(status: &mut Status, fault: &Fault) {
    let message = fault.to_string();
    if let Fault::Invalid(_) = fault {
        set(status, Status::VALIDATED, Err(("Error", &message)));
    } else {
        set(status, Status::VALIDATED, Ok("PlanIsValid"));
        set(status, Status::RESOLVED, Err(("Error", &message)));
    }
    set(status, Status::COMPLETE, Err(("NotReady", &message)));
}

/// A true condition has a reason, and a false one a message as well.
fn set(status: &mut Status, kind: &str, verdict: Result<&str, (&str, &str)>) {
    let (truth, (reason, message)) = match verdict {
        Ok(reason) => ("True", (reason, "")),
        Err(failure) => ("False", failure),
    };
    let (old, message) = (status.condition(kind), shorten(message, MESSAGE_LIMIT));
    let same_truth = old.filter(|old| old.status == truth);
    if same_truth.is_some_and(|old| old.reason == reason && old.message == message) {
        return;
    }
    let now = Some(Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true));
    let condition = Condition {
        kind: kind.into(),
        status: truth.into(),
        reason: reason.into(),
        message,
        last_transition_time: same_truth.map_or(now.clone(), |it| it.last_transition_time.clone()),
        last_update_time: now,
    };
    match status.conditions.iter_mut().find(|old| old.kind == kind) {
        Some(old) => *old = condition,
        None => status.conditions.push(condition),
    }
}

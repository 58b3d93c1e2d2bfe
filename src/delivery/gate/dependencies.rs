//! `dependsOn`: whether an owner may go ahead, judged on the status of the others.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Gate;
use crate::api::kustomization::Dependency;
use crate::api::{ConditionStatus, Conditions};
use crate::changeset::Owner;
use crate::delivery::owner::dependency_of;
use crate::delivery::{Delivery, Environment, OwnerObject, Problem};
use crate::health::Expression;
use crate::rollout::Pin;
use crate::source::Artifact;

/// A commit wakes an owner together with its dependencies. One that is Ready stays so for this
/// long, or else each commit would turn every dependant unready for an instant.
const QUIET_WAIT: Duration = Duration::from_secs(3);

impl Gate {
    /// Whatever closes the gate wakes the owner when it changes. `revision` is `None` for a pin,
    /// which they need not share.
    pub(in crate::delivery) async fn pass_dependencies(
        &mut self,
        env: &dyn Environment,
        delivery: &Delivery,
        revision: Option<&Artifact>,
    ) -> Result<(), Problem> {
        let waiting_since = self.awaits_dependency_since.take();
        // Outside a window only the revision in force is synced, and that one has passed them.
        let Some(us) = delivery.object.as_ref().filter(|_| !delivery.is_window_closed) else {
            return Ok(());
        };
        let Some((blocker, mut obstacle)) = first_obstacle(env, delivery, us, revision).await?
        else {
            return Ok(());
        };
        let since = self.awaits_dependency_since.insert(waiting_since.unwrap_or(Instant::now()));
        if let Some(left) = QUIET_WAIT.checked_sub(since.elapsed()).filter(|_| us.is_ready()) {
            return Err(Problem::quiet(left, obstacle));
        }
        obstacle.extend(root_cause(env, &blocker, &delivery.owner).await?);
        let graph = dependency_graph(env, us).await?;
        let cycle =
            cycle_through(&delivery.owner, |owner| graph.get(owner).cloned().unwrap_or_default());
        cycle.iter().flatten().for_each(|member| env.wake_on_change(member, &delivery.owner));
        Err(Problem::dependency(cycle.map_or(obstacle, |cycle| {
            let members: Vec<_> = cycle.iter().map(|member| member.key.to_string()).collect();
            format!("spec.dependsOn forms a cycle: {}", members.join(" -> "))
        })))
    }
}

/// The first dependency that has failed, or else the first that is on its way.
async fn first_obstacle(
    env: &dyn Environment,
    delivery: &Delivery,
    us: &OwnerObject,
    revision: Option<&Artifact>,
) -> Result<Option<(Owner, String)>, Problem> {
    let mut obstacles = Vec::new();
    for (index, dependency) in delivery.depends_on.iter().enumerate() {
        let other = dependency_of(dependency, &delivery.owner);
        let expression = ready_expression(env, index, dependency, &delivery.owner)?;
        let why_not = async |found: Option<OwnerObject>| match (found, &expression) {
            (None, _) => Some("does not exist".into()),
            (Some(other), Some(expression)) => fails_expression(expression, us, &other),
            (Some(other), None) => lags(env, &other, delivery, revision).await.map(String::from),
        };
        // Asked again after subscribing, since it may have changed in between.
        if why_not(env.owner(&other).await?).await.is_some() {
            env.wake_on_change(&other, &delivery.owner);
            let found = env.owner(&other).await?;
            let rank = found.as_ref().map_or(0, prospect);
            let why = why_not(found).await.map(|why| format!("dependency '{}' {why}", other.key));
            obstacles.extend(why.map(|why| (rank, other, why)));
        }
    }
    Ok(obstacles.into_iter().min_by_key(|(rank, ..)| *rank).map(|(_, other, why)| (other, why)))
}

/// Lowest for one that has failed, then for one that waits for another.
fn prospect(dependency: &OwnerObject) -> u8 {
    let ready = dependency.status().conditions.get(Conditions::READY);
    match ready.filter(|it| it.status == ConditionStatus::False) {
        Some(_) => u8::from(dependency.awaited_dependency().is_some()),
        None => 2,
    }
}

/// The end of the chain, if `blocker` itself only waits. Its message could be another tenant's.
async fn root_cause(
    env: &dyn Environment,
    blocker: &Owner,
    us: &Owner,
) -> Result<Option<String>, Problem> {
    let mut seen = HashSet::from([blocker.clone()]);
    let mut at = blocker.clone();
    loop {
        env.wake_on_change(&at, us);
        let object = env.owner(&at).await?;
        match object.as_ref().and_then(OwnerObject::awaited_dependency) {
            Some(next) if seen.insert(next.clone()) => at = next,
            _ if at == *blocker => return Ok(None),
            _ => {
                let status = object.as_ref().map(OwnerObject::status);
                let ready = status.as_ref().map(|it| it.conditions.get(Conditions::READY));
                let state =
                    ready.map_or("it does not exist", |it| it.map_or("Pending", |it| &it.reason));
                return Ok(Some(format!("; the root cause is '{}' ({state})", at.key)));
            }
        }
    }
}

fn ready_expression(
    env: &dyn Environment,
    index: usize,
    dependency: &Dependency,
    us: &Owner,
) -> Result<Option<Expression>, Problem> {
    let Some(text) = dependency.ready_expr.as_ref().filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let (field, key) =
        (format!("spec.dependsOn[{index}].readyExpr"), dependency_of(dependency, us).key);
    // Tenants wait for the platform's Kustomizations, but an expression could read them.
    if env.options().no_cross_namespace_refs && key.namespace != us.key.namespace {
        return Err(Problem::denied(format!(
            "{field}: {key} is in another namespace, which --no-cross-namespace-refs forbids"
        )));
    }
    let compiled = tokio::task::block_in_place(|| Expression::compile(text));
    compiled.map(Some).map_err(|error| Problem::expression(format!("{field}: {error}")))
}

/// The dependencies of each owner that can be reached from `start`.
async fn dependency_graph(
    env: &dyn Environment,
    start: &OwnerObject,
) -> Result<HashMap<Owner, Vec<Owner>>, Problem> {
    let mut open = start.depends_on();
    let mut graph = HashMap::from([(start.owner(), open.clone())]);
    while let Some(owner) = open.pop() {
        if let Entry::Vacant(entry) = graph.entry(owner) {
            let next = env.owner(entry.key()).await?.map(|it| it.depends_on()).unwrap_or_default();
            open.extend(entry.insert(next).iter().cloned());
        }
    }
    Ok(graph)
}

/// A dependency must be Ready, and a Kustomization at our revision if it has our source.
async fn lags(
    env: &dyn Environment,
    other: &OwnerObject,
    ours: &Delivery,
    revision: Option<&Artifact>,
) -> Option<&'static str> {
    let status = other.status();
    if !status.is_observed || !status.conditions.is_true(Conditions::READY) {
        return Some("is not ready");
    }
    let is_compared = ours.release.is_none() && other.source().as_ref() == Some(&ours.source);
    let artifact =
        revision.filter(|it| is_compared && status.applied_revision != Some(&it.revision))?;
    let has_passed = ours
        .object
        .as_ref()
        .is_some_and(|it| it.status().attempted_revision == Some(&artifact.revision));
    if Pin::of(other.meta()).is_some() {
        return (!has_passed).then_some("is pinned to another revision");
    }
    // A stage may be behind its source, and then a later revision will do.
    let is_later = async || {
        let theirs = env.earlier(&ours.source, status.applied_revision?).await.ok()?;
        let newest = env.artifact(&ours.source).await.ok()?;
        Some(theirs.revision == newest.revision || theirs.committed > artifact.committed)
    };
    let may_go = ours.stage.is_some() && (has_passed || is_later().await == Some(true));
    (!may_go).then_some("revision is not up to date")
}

fn fails_expression(
    expression: &Expression,
    us: &OwnerObject,
    other: &OwnerObject,
) -> Option<String> {
    let mut variables = json!({"self": us.as_variable(), "dep": other.as_variable()});
    drop_unset(&mut variables);
    match tokio::task::block_in_place(|| expression.holds(&variables)) {
        Ok(true) => None,
        Ok(false) => Some("is not ready according to readyExpr".into()),
        Err(error) => Some(format!("is not ready: readyExpr cannot be evaluated: {error}")),
    }
}

/// So that `has()` is false for them.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| ![Value::Null, json!([]), json!({})].contains(field));
            fields.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

/// The shortest way from `start` back to it, with `start` at both ends.
fn cycle_through<K: Clone + Eq + std::hash::Hash>(
    start: &K,
    next: impl Fn(&K) -> Vec<K>,
) -> Option<Vec<K>> {
    let (mut came_from, mut frontier) = (HashMap::<K, K>::new(), VecDeque::from([start.clone()]));
    while let Some(here) = frontier.pop_front() {
        for there in next(&here) {
            if there == *start {
                let way_back = std::iter::successors(Some(&here), |key| came_from.get(key));
                let mut cycle: Vec<_> = [start].into_iter().chain(way_back).cloned().collect();
                cycle.reverse();
                return Some(cycle);
            }
            came_from.entry(there.clone()).or_insert_with(|| {
                frontier.push_back(there);
                here.clone()
            });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cycle_that_has_the_start_in_it_is_named() {
        for (edges, expected) in [
            ("aa", "aa"),
            ("ab bc ca", "abca"),
            ("ab ac bd dc ca", "aca"),
            ("ab ac bd cd", ""),
            ("ab bc cb", ""),
        ] {
            let next = |from: &char| {
                edges.split(' ').filter_map(|edge| edge.strip_prefix(*from)?.parse().ok()).collect()
            };
            let cycle: String = cycle_through(&'a', next).into_iter().flatten().collect();
            assert_eq!(cycle, expected, "{edges}");
        }
    }
}

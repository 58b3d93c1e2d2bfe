//! `dependsOn`: whether a Kustomization may go ahead, judged on the watched copies of the others.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::session::Session;
use super::settings::Settings;
use super::status::Problem;
use super::{Controller, source_of};
use crate::api::kustomization::Dependency;
use crate::api::{Conditions, Kind, Kustomization, Object};
use crate::health::Expression;
use crate::manifest::NamespacedName;

/// A commit wakes a Kustomization together with its dependencies. One that is Ready stays so for
/// this long, or else each commit would turn every dependant unready for an instant.
const QUIET_WAIT: Duration = Duration::from_secs(3);

pub enum Gate {
    Open,
    /// There is nothing to report unless it is still closed after this long.
    Closed(Duration),
}

impl Controller {
    /// Whatever closes the gate wakes the Kustomization when it changes.
    pub(super) fn pass_dependencies(
        &self,
        settings: &Settings,
        revision: &str,
        session: &mut Session,
    ) -> Result<Gate, Problem> {
        let waiting_since = session.awaits_dependency_since.take();
        // Outside a window only the revision in force is synced, and that one has passed them.
        if settings.is_closed {
            return Ok(Gate::Open);
        }
        let Some(obstacle) = self.first_obstacle(settings, revision)? else {
            return Ok(Gate::Open);
        };
        let Object { meta, status, .. } = settings.object;
        let since = session.awaits_dependency_since.insert(waiting_since.unwrap_or(Instant::now()));
        if let Some(left) = QUIET_WAIT.checked_sub(since.elapsed())
            && status.conditions.is_true_at(Conditions::READY, meta.generation)
        {
            return Ok(Gate::Closed(left));
        }
        let us = meta.key();
        let cycle = cycle_through(&us, |key| self.dependencies_of(key));
        cycle.iter().flatten().for_each(|member| self.wait_on(member, &us));
        Err(Problem::dependency(cycle.map_or(obstacle, |cycle| {
            let members: Vec<_> = cycle.iter().map(ToString::to_string).collect();
            format!("spec.dependsOn forms a cycle: {}", members.join(" -> "))
        })))
    }

    fn first_obstacle(
        &self,
        settings: &Settings,
        revision: &str,
    ) -> Result<Option<String>, Problem> {
        let Settings { object, spec, .. } = *settings;
        let mut first = None;
        for (index, dependency) in spec.depends_on.iter().enumerate() {
            let key = key_of(dependency, object);
            let expression = self.ready_expression(index, dependency, &key, object)?;
            let why_not = || match (self.store.get(&key), &expression) {
                (None, _) => Some("does not exist".into()),
                (Some(other), Some(expression)) => fails_expression(expression, object, &other),
                (Some(other), None) => lags(&other, settings, revision).map(String::from),
            };
            // Asked again after subscribing, since it may have changed in between.
            if first.is_none() && why_not().is_some() {
                self.wait_on(&key, &object.meta.key());
                first = why_not().map(|why| format!("dependency '{key}' {why}"));
            }
        }
        Ok(first)
    }

    fn ready_expression(
        &self,
        index: usize,
        dependency: &Dependency,
        key: &NamespacedName,
        object: &Object<Kustomization>,
    ) -> Result<Option<Expression>, Problem> {
        let Some(text) = dependency.ready_expr.as_ref().filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let field = format!("spec.dependsOn[{index}].readyExpr");
        // Tenants wait for the platform's Kustomizations, but an expression could read them.
        if self.context.options.no_cross_namespace_refs && key.namespace != object.meta.namespace {
            return Err(Problem::denied(format!(
                "{field}: {key} is in another namespace, which --no-cross-namespace-refs forbids"
            )));
        }
        let compiled = tokio::task::block_in_place(|| Expression::compile(text));
        compiled.map(Some).map_err(|error| Problem::expression(format!("{field}: {error}")))
    }

    fn dependencies_of(&self, key: &NamespacedName) -> Vec<NamespacedName> {
        let Some(object) = self.store.get(key) else { return Vec::new() };
        let dependencies = object.spec.iter().flat_map(|spec| &spec.depends_on);
        dependencies.map(|dependency| key_of(dependency, &object)).collect()
    }
}

fn key_of(dependency: &Dependency, dependant: &Object<Kustomization>) -> NamespacedName {
    let namespace = dependency.namespace.as_deref().filter(|name| !name.is_empty());
    NamespacedName::new(namespace.unwrap_or(&dependant.meta.namespace), &dependency.name)
}

/// A dependency must be Ready, and at our revision if it has our source.
fn lags(other: &Object<Kustomization>, ours: &Settings, revision: &str) -> Option<&'static str> {
    let Object { meta, status, .. } = other;
    if status.observed_generation != meta.generation
        || !status.conditions.is_true(Conditions::READY)
    {
        return Some("is not ready");
    }
    let is_behind = source_of(other).as_ref() == Some(&ours.source)
        && status.last_applied_revision.as_deref() != Some(revision);
    is_behind.then_some("revision is not up to date")
}

fn fails_expression(
    expression: &Expression,
    us: &Object<Kustomization>,
    other: &Object<Kustomization>,
) -> Option<String> {
    let variables = json!({"self": as_variable(us), "dep": as_variable(other)});
    match tokio::task::block_in_place(|| expression.holds(&variables)) {
        Ok(true) => None,
        Ok(false) => Some("is not ready according to readyExpr".into()),
        Err(error) => Some(format!("is not ready: readyExpr cannot be evaluated: {error}")),
    }
}

/// The object as Flux shows it to an expression.
fn as_variable(Object { meta, spec, status }: &Object<Kustomization>) -> Value {
    let mut object = json!({
        "apiVersion": Kustomization::api_version(),
        "kind": Kustomization::KIND,
        "metadata": {
            "name": meta.name, "namespace": meta.namespace, "uid": meta.uid,
            "generation": meta.generation, "resourceVersion": meta.resource_version,
            "labels": meta.labels, "annotations": meta.annotations, "finalizers": meta.finalizers,
            "creationTimestamp": meta.creation_timestamp,
            "deletionTimestamp": meta.deletion_timestamp,
        },
        "spec": spec.as_ref().ok(),
        "status": status,
    });
    drop_unset(&mut object);
    object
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

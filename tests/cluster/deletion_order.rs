//! Deletion runs in reverse order of waves and `dependsOn`, each step after the one before has gone.

use crate::support::*;

fn in_wave(manifest: Value, wave: &str) -> Value {
    annotated(manifest, "argocd.argoproj.io/sync-wave", wave)
}

/// Syncs an operator, and in later waves a resource with a finalizer and a plain one.
fn sync_waves(t: &Scenario, spec: Value) -> (Object, [Pinned; 3]) {
    let objects = [
        t.config_map("operator", "1"),
        in_wave(lingering(t.config_map("resource", "1")), "1"),
        in_wave(t.config_map("last", "1"), "2"),
    ];
    t.repo
        .put("app/anchor.yaml", [t.config_map("anchor", "1")])
        .put("app/all.yaml", objects.clone());
    (t.sync("app", spec), objects.map(|it| t.api.object_of(&it).pin()))
}

/// The Kustomizations `operator` and its dependant `resource`, each with a ConfigMap of its name.
fn put_dependants(t: &Scenario) -> [Value; 2] {
    t.repo.put("operator/own.yaml", [t.config_map("operator", "1")]);
    t.repo.put("resource/own.yaml", [lingering(t.config_map("resource", "1"))]);
    for name in ["operator", "resource"] {
        t.repo.put(&format!("{name}/anchor.yaml"), [t.config_map(&format!("in-{name}"), "1")]);
    }
    let depends = json!({"dependsOn": [{"name": "operator"}]});
    [t.kustomization("operator", json!({})), t.kustomization("resource", depends)]
}

fn pin_dependants(t: &Scenario) -> [Pinned; 2] {
    t.object("Kustomization", "resource").wait_ready();
    ["operator", "resource"].map(|name| t.object("ConfigMap", name).pin())
}

/// `waiter` is the Kustomization that lists the object `kind`/operator as waiting.
#[track_caller]
fn assert_operator_outlives(
    t: &Scenario,
    waiter: &str,
    kind: &str,
    operator: &Pinned,
    resource: &Pinned,
) {
    resource.wait_terminating();
    t.wait_listed(waiter, kind, "operator", "waiting");
    operator.assert_survives();
    resource.drop_finalizers();
    operator.wait_gone();
}

#[test]
fn prune_goes_from_the_last_wave_to_the_first() {
    let t = Scenario::new();
    let (app, [operator, resource, last]) = sync_waves(&t, json!({}));
    t.repo.remove("app/all.yaml");
    let revision = t.push();
    resource.wait_terminating();
    assert!(!last.exists());
    assert_operator_outlives(&t, "app", "ConfigMap", &operator, &resource);
    app.wait_applied(&revision);
    assert_eq!(app.inventory(), t.ids(&["anchor"]));
}

#[test]
fn deleted_kustomization_goes_from_the_last_wave_to_the_first() {
    let t = Scenario::new();
    let (app, [operator, resource, _]) = sync_waves(&t, json!({}));
    app.delete();
    assert_operator_outlives(&t, "app", "ConfigMap", &operator, &resource);
    app.wait_gone();
}

#[test]
fn order_outlasts_a_restart() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let (app, [operator, resource, _]) = sync_waves(&t, json!({}));
    t.repo.remove("app/all.yaml");
    t.push();
    resource.wait_terminating();
    holdfast.restart();
    app.reconcile();
    assert_operator_outlives(&t, "app", "ConfigMap", &operator, &resource);
}

#[test]
fn finalizer_that_outlasts_the_timeout_makes_the_next_step_need_approval() {
    let t = Scenario::new();
    let (app, [operator, _, _]) = sync_waves(&t, json!({}));
    app.patch(json!({"spec": {"timeout": "5s"}}));
    t.repo.remove("app/all.yaml");
    t.push();
    assert_contains(
        &app.wait_condition("PruneHeld", "True"),
        &["operator", "/resource must be deleted first"],
    );
    operator.assert_survives();
    t.cli(&["approve", "app"]).ok();
    operator.wait_gone();
}

#[test]
fn apply_waits_for_each_wave_too() {
    let t = Scenario::new();
    let (app, [operator, resource, _]) = sync_waves(&t, json!({}));
    app.patch(json!({"spec": {"suspend": true}}));
    app.reconcile();
    t.repo.remove("app/all.yaml");
    let mut apply = Daemon::start(&mut t.local("apply", &[]));
    resource.wait_terminating();
    eventually("apply to say what it waits for", || {
        apply.log().contains("waiting for").then_some(()).ok_or_else(|| apply.log())
    });
    operator.assert_survives();
    resource.drop_finalizers();
    assert!(apply.wait_exit().success(), "{}", apply.log());
    operator.assert_deleted();
}

#[test]
fn parent_deletes_a_dependant_before_what_it_depends_on() {
    let t = Scenario::new();
    t.repo.put("parent/children.yaml", put_dependants(&t));
    t.repo.put("parent/anchor.yaml", [t.config_map("anchor", "1")]);
    t.sync("parent", json!({}));
    let [operator, resource] = pin_dependants(&t);
    t.repo.remove("parent/children.yaml").remove("operator").remove("resource");
    t.push();
    assert_operator_outlives(&t, "parent", "Kustomization", &operator, &resource);
}

#[test]
fn of_two_that_are_deleted_at_once_the_dependant_goes_first() {
    let t = Scenario::new();
    let manifests = put_dependants(&t);
    t.push();
    let owners = manifests.map(|it| t.api.apply(&it));
    let [operator, resource] = pin_dependants(&t);
    owners.iter().rev().for_each(Object::delete);
    assert_operator_outlives(&t, "operator", "ConfigMap", &operator, &resource);
    owners.iter().for_each(Object::wait_gone);
}

#[test]
fn commit_that_prunes_from_both_prunes_from_the_dependant_first() {
    let t = Scenario::new();
    let manifests = put_dependants(&t);
    t.push();
    let owners = manifests.map(|it| t.api.apply(&it));
    let [operator, resource] = pin_dependants(&t);
    t.repo.remove("operator/own.yaml").remove("resource/own.yaml");
    let revision = t.push();
    assert_operator_outlives(&t, "operator", "ConfigMap", &operator, &resource);
    owners.iter().for_each(|owner| drop(owner.wait_applied(&revision)));
}

#[test]
fn paused_object_makes_the_later_steps_need_approval() {
    let t = Scenario::new();
    let (app, [operator, resource, _]) = sync_waves(&t, json!({}));
    resource.annotate(PAUSED, "true");
    t.repo.remove("app/all.yaml");
    app.wait_applied(&t.push());
    assert_contains(
        &app.wait_condition("PruneHeld", "True"),
        &["/resource must be deleted first, and is paused"],
    );
    operator.assert_survives();
    t.cli(&["approve", "app"]).ok();
    operator.wait_gone();
    resource.assert_survives();
}

#[test]
fn dependency_waits_for_the_confirmation_that_its_dependant_needs() {
    let t = Scenario::new();
    let manifests = put_dependants(&t);
    let resource = lingering(t.config_map("resource", "1"));
    t.repo.put(
        "resource/own.yaml",
        [annotated(resource, "argocd.argoproj.io/sync-options", "Prune=confirm")],
    );
    t.push();
    let owners = manifests.map(|it| t.api.apply(&it));
    let [operator, resource] = pin_dependants(&t);
    t.repo.remove("operator/own.yaml").remove("resource/own.yaml");
    t.push();
    owners[1].wait_condition("PruneHeld", "True");
    owners[0].reconcile();
    operator.assert_survives();
    t.cli(&["approve", "resource"]).ok();
    assert_operator_outlives(&t, "operator", "ConfigMap", &operator, &resource);
}

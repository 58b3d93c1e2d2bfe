//! The stages of a KustomizationSet.

use super::*;
use crate::fleets::{secret, workload_cluster};
use crate::support::alerts::Service;

/// A set `apps` whose targets each make a ConfigMap of their name from `./app`. The name's first letter is its stage.
pub fn staged(t: &Scenario, stages: Value, targets: &[&str]) -> Value {
    let target = |name: &&str| json!({"name": name, "stage": &name[..1]});
    let spec = merged(
        judged(),
        json!({"path": "./app", "postBuild": {"substitute": {"target": "${cluster}"}}}),
    );
    t.set(json!({"template": {"spec": spec}, "stages": stages, "targets": Value::from_iter(targets.iter().map(target))}))
}

fn push(t: &Scenario, value: &str) -> String {
    t.push_app(&[("${target}", value)])
}

/// Waits until the stages are in these phases, with `revision` in the first.
#[track_caller]
fn wait_phases(set: &Object, revision: &str, phases: &[&str]) -> Value {
    set.wait(&format!("have {revision} and the phases {phases:?}"), |it| {
        let (stages, rollouts) = (
            it["status"]["stages"].as_array().into_iter().flatten(),
            it["status"]["rollouts"].as_array(),
        );
        let first = rollouts
            .into_iter()
            .flatten()
            .find(|one| one["name"] == it["status"]["stages"][0]["rollout"]);
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && stages.map(|stage| text(&stage["phase"])).eq(phases.iter().copied())
            && first.is_some_and(|one| one["revisions"].to_string().contains(revision))
    })
}

/// The value of each target's ConfigMap, with `-` for none.
fn values_of(t: &Scenario, targets: &[&str]) -> String {
    let value = |name: &&str| {
        t.object("ConfigMap", name)
            .find()
            .map_or("-".into(), |it| text(&it["data"]["value"]).to_owned())
    };
    Vec::from_iter(targets.iter().map(value)).join(" ")
}

#[test]
fn a_revision_soaks_waits_for_approval_and_goes_on_one_target_at_a_time() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let mut holdfast = t.start(&[]);
    let sets = json!({"eventSources": [{"kind": "KustomizationSet", "name": "*"}]});
    t.notify("sets", json!({"type": "generic", "address": service.url()}), sets);
    t.await_alerts();
    let stages = |soak| json!([{"name": "c", "soak": soak}, {"name": "p", "approval": true, "maxParallel": 1}]);
    let (first, all) = (push(&t, "1"), ["c", "p1", "p2"]);
    let set = t.api.apply(&staged(&t, stages("1h"), &all));
    wait_phases(&set, &first, &["Soaking", "Pending"]);
    assert_eq!(values_of(&t, &all), "1 - -");
    assert_contains(
        &t.cli(&["get", "apps"]).ok(),
        &["Soaking", "must stay healthy until", "no revision has reached it"],
    );
    assert_contains(&t.cli(&["approve", "apps"]).ok(), &["No stage"]);

    set.patch(json!({"spec": {"stages": stages("0s")}}));
    let stale = awaited_digest(&set, &["to enter the stage p"]);
    service.wait(&["ApprovalNeeded", &stale]);
    assert_contains(
        &t.cli(&["get", "--failing"]).ok(),
        &[&format!("holdfast approve kustomizationset/apps -n {} --digest {stale}", t.ns)],
    );
    let series = format!(r#"{{kind="KustomizationSet",name="apps",namespace="{}""#, t.ns);
    let expected = [
        format!("holdfast_awaiting_approval{series}}} 1"),
        format!(r#"holdfast_stage_targets{series},stage="p",state="pending"}} 2"#),
    ];
    assert_contains(&holdfast.get("/metrics").1, &expected.each_ref().map(String::as_str));

    let second = push(&t, "2");
    let digest = awaited_digest(&set, &[&digits(&second)[..8]]);
    assert_contains(
        &t.cli(&["approve", "apps", "--digest", &stale]).fails(),
        &["has changed", "nothing was approved"],
    );
    assert_contains(
        &t.cli(&["approve", "apps", "--digest", &digest]).ok(),
        &["The stage p, with 2 targets"],
    );
    wait_phases(&set, &second, &["Passed", "Passed"]);
    service.wait(&["RolloutCompleted"]);

    // Nobody is asked about a commit that changes nothing.
    t.repo.write("README.md", "Nothing reads this.");
    t.object("Kustomization", "apps-p2").wait_applied(&t.push());

    let third = push(&t, "slow");
    let done = |name| mark(&t.object("ConfigMap", name), "done", json!("yes"));
    done("c");
    awaited_digest(&set, &[&digits(&third)[..8]]);
    // A new target gets its stage's revision, and a later stage keeps its own up with an empty cache.
    holdfast.kill();
    t.object("ConfigMap", "p1").patch(json!({"data": {"value": "drift"}}));
    t.api.apply(&staged(&t, stages("0s"), &["c", "p1", "p2", "p3"]));
    holdfast.restart_empty();
    for name in ["p1", "p3"] {
        t.object("ConfigMap", name).wait_field("/data/value", "2");
    }
    wait_phases(&set, &third, &["Passed", "Passed"]);

    t.cli(&["approve", "apps"]).ok();
    t.cli(&["get", "apps"]).wait_printed(&["it waits for p1", "approved by"]);
    t.object("Kustomization", "apps-p1").wait_condition("Ready", "Unknown");
    assert_contains(&t.cli(&["pause", "apps"]).ok(), &["Its rollout stops"]);
    done("p1");
    t.object("Kustomization", "apps-p1").wait_applied(&third);
    t.object("Kustomization", "apps-p2").reconcile();
    assert_eq!(values_of(&t, &["p1", "p2", "p3"]), "slow 2 2");
    t.cli(&["resume", "apps"]).ok();
    t.object("ConfigMap", "p2").wait_field("/data/value", "slow");
    assert_eq!(values_of(&t, &["p3"]), "2");
}

#[test]
fn a_bad_commit_stops_at_the_canary_undoes_itself_and_its_fix_passes_every_stage() {
    let (t, all) = (Scenario::new(), ["c", "p1", "p2"]);
    t.policy(json!({"rollback": {}}));
    let good = push(&t, "1");
    let set = t.api.apply(&staged(&t, json!([{"name": "c"}, {"name": "p"}]), &all));
    wait_phases(&set, &good, &["Passed", "Passed"]);
    let canary = t.object("Kustomization", "apps-c");
    // The second commit changes nothing, and so is no fix.
    for _ in 0..2 {
        wait_phases(&set, &push(&t, "bad"), &["Halted", "Passed"]);
        set.wait_error(&["is halted in the stage c", "rolled back from", "health check failed"]);
        canary.wait_applied(&good);
        assert_eq!(values_of(&t, &all), "1 1 1");
    }
    // Neither a pause of the canary nor the end of its pin lets the revision through.
    t.cli(&["pause", "apps-c"]).ok();
    t.api.apply(&staged(&t, json!([{"name": "c"}, {"name": "p", "maxParallel": 2}]), &all));
    set.wait_error(&["is halted in the stage c"]);
    t.cli(&["resume", "apps-c"]).ok();
    t.cli(&["resume", "apps-c"]).ok();
    canary.wait_condition("RolledBack", "False");
    // Between the halt by the pin and that by the new failure, the canary is on its way.
    let halted = set.wait("be halted by the failure itself", |it| {
        let message = text(&condition(it, "Ready")["message"]);
        message.contains("is halted in the stage c") && !message.contains("rolled back from")
    });
    assert_eq!(
        (t.outcomes("apps-p1").len(), text(&condition(&halted, "Ready")["reason"])),
        (1, "RolloutHalted")
    );
    wait_phases(&set, &push(&t, "2"), &["Passed", "Passed"]);
    t.object("ConfigMap", "p2").wait_field("/data/value", "2");
    set.wait_ready();
}

#[test]
fn a_change_to_the_template_takes_the_stages_too_and_one_that_is_refused_halts() {
    let (t, all) = (Scenario::new(), ["c", "p"]);
    let revision = push(&t, "${value:=one}");
    let set = t.api.apply(&staged(&t, json!([{"name": "c"}, {"name": "p"}]), &all));
    wait_phases(&set, &revision, &["Passed", "Passed"]);
    let template = |spec: Value| set.patch(json!({"spec": {"template": {"spec": spec}}}));
    template(json!({"postBuild": {"substitute": {"value": "bad"}}}));
    wait_phases(&set, &revision, &["Halted", "Passed"]);
    assert_eq!(values_of(&t, &all), "bad one");
    let prod = t.object("Kustomization", "apps-p");
    prod.patch(json!({"spec": {"timeout": "9m"}}));
    assert!(
        prod.wait_field("/spec/timeout", "1m")["spec"]["postBuild"]["substitute"]["value"]
            .is_null()
    );

    template(json!({"postBuild": {"substitute": {"value": "two"}}, "timeout": "soon"}));
    set.wait_error(&["is halted in the stage c", "spec.timeout"]);
    template(json!({"timeout": "${typo}"}));
    set.wait_error(&["is halted in the stage c", "typo"]);
    wait_phases(&set, "", &["Halted", "Passed"]);
    template(json!({"timeout": "2m"}));
    t.object("ConfigMap", "p").wait_field("/data/value", "two");
    set.wait("store one template", |it| {
        it["status"]["templates"].as_array().is_some_and(|all| all.len() == 1)
    });
}

#[test]
fn stages_that_do_not_match_the_targets_change_nothing() {
    let (t, all) = (Scenario::new(), ["c", "p"]);
    let (first, stages) = (push(&t, "1"), json!([{"name": "c"}, {"name": "p"}]));
    let set = t.api.apply(&staged(&t, stages.clone(), &all));
    let before = wait_phases(&set, &first, &["Passed", "Passed"])["status"]["stages"].take();
    for (stages, targets, cause) in [
        (&stages, &["c"][..], "spec.stages[1]: no target has stage: p"),
        (&json!([{"name": "c"}]), &all, "spec.targets[1].stage: \"p\" is not a stage"),
    ] {
        t.api.apply(&staged(&t, stages.clone(), targets));
        set.wait_error(&[cause]);
        t.source().wait_field("/status/artifact/revision", push(&t, "2"));
        for name in all {
            t.object("Kustomization", &format!("apps-{name}")).reconcile();
        }
        assert_eq!(
            (values_of(&t, &all).as_str(), &set.get()["status"]["stages"]),
            ("1 1", &before)
        );
    }
    t.api.apply(&staged(&t, stages, &all));
    t.object("ConfigMap", "p").wait_field("/data/value", "2");

    t.api.apply(&t.git_repository("other", json!({})));
    t.source().patch(json!({"spec": {"include": [{"repository": {"name": "other"}}]}}));
    set.wait_error(&["has spec.include", "every target at once"]);
}

#[test]
fn a_set_gains_stages_without_a_change_and_follows_its_source_again_without_them() {
    let (t, all) = (Scenario::new(), ["c", "p"]);
    let first = push(&t, "1");
    let with = staged(&t, json!([{"name": "c", "soak": "1h"}, {"name": "p"}]), &all);
    let without = merged(
        with.clone(),
        json!({"spec": {"stages": null, "targets": [{"name": "c"}, {"name": "p"}]}}),
    );
    let set = t.api.apply(&without);
    let prod = t.object("Kustomization", "apps-p");
    let generation = prod.wait_applied(&first)["metadata"]["generation"].take();
    t.api.apply(&with);
    wait_phases(&set, &first, &["Soaking", "Pending"]);
    let second = push(&t, "2");
    wait_phases(&set, &second, &["Soaking", "Pending"]);
    assert_eq!(
        (&prod.reconcile()["metadata"]["generation"], values_of(&t, &all).as_str()),
        (&generation, "2 1")
    );

    t.api.apply(&without);
    assert!(condition(&prod.wait_applied(&second), "Staged").is_null());
    set.wait_field("/status/stages", Value::Null);
}

#[test]
fn a_rollback_of_a_set_undoes_its_latest_change_and_pins_every_target() {
    let (t, all) = (Scenario::new(), ["c1", "c2", "p"]);
    let stages = |soak| json!([{"name": "c", "soak": soak}, {"name": "p"}]);
    let first = push(&t, "1");
    let set = t.api.apply(&staged(&t, stages("0s"), &all));
    wait_phases(&set, &first, &["Passed", "Passed"]);
    let good = push(&t, "2");
    t.object("Kustomization", "apps-p").wait_applied(&good);
    set.patch(json!({"spec": {"stages": stages("1h")}}));
    let bad = push(&t, "3");
    wait_phases(&set, &bad, &["Soaking", "Passed"]);

    let shown = t.cli(&["rollback", "apps", "--yes"]).ok();
    assert_contains(
        &shown,
        &["apps-c1 goes from", "+  value: \"2\"", "apps-c2 goes from", "apps-p stays at"],
    );
    let members = all.map(|name| t.object("Kustomization", &format!("apps-{name}")));
    members
        .iter()
        .for_each(|it| assert_eq!(it.wait_applied(&good)["metadata"]["annotations"][PIN], good));
    set.patch(json!({"spec": {"stages": stages("0s")}}));
    wait_phases(&set, &bad, &["Halted", "Passed"]);
    assert_eq!(values_of(&t, &all), "2 2 2");

    // A revert builds to what they are pinned to, and ends every pin.
    let revert = push(&t, "2");
    members
        .iter()
        .for_each(|it| assert!(it.wait_applied(&revert)["metadata"]["annotations"][PIN].is_null()));
    t.cli(&["rollback", "apps", "--to", digits(&first), "--hold", "--yes"]).ok();
    members.iter().for_each(|it| drop(it.wait_applied(&first)));
    t.cli(&["resume", "apps"]).ok();
    members.iter().for_each(|it| drop(it.wait_applied(&revert)));
}

#[test]
fn stages_across_three_clusters_wait_for_one_that_is_down_unless_it_is_paused() {
    let t = Scenario::new();
    let ((east, to_east), (west, to_west)) = (workload_cluster(&t), workload_cluster(&t));
    let home = t.cluster.kubeconfig_for("holdfast-system", "holdfast", &t.cluster.server);
    for (name, kubeconfig) in [("home", &home), ("east", &to_east), ("west", &to_west)] {
        secret(&t, name, json!({"holdfast.dev/cluster": name, "wave": name}), kubeconfig);
    }
    let waves = ["home", "none", "east", "west"];
    let stages = Value::from_iter(waves.map(|name| json!({"name": name})));
    let targets = Value::from_iter(
        waves
            .map(|name| json!({"stage": name, "clusterSelector": {"matchLabels": {"wave": name}}})),
    );
    let first = push(&t, "1");
    let set = t.api.apply(&merged(staged(&t, stages, &[]), json!({"spec": {"targets": targets}})));
    wait_phases(&set, &first, &["Passed", "Skipped", "Passed", "Passed"]);
    set.wait_event("Normal", &["skips the stage none: it has no targets"]);
    let [in_east, in_west] = [(&east, "east"), (&west, "west")]
        .map(|(cluster, name)| cluster.api.object("ConfigMap", &t.ns, name).pin());

    east.stop();
    let second = push(&t, "2");
    wait_phases(&set, &second, &["Passed", "Skipped", "Halted", "Passed"]);
    set.wait_error(&[&digits(&second)[..8], "halted in the stage east", "cannot be reached"]);
    in_west.patch(json!({"data": {"value": "drift"}}));
    in_west.wait_field("/data/value", "1");

    t.cli(&["pause", "apps-east"]).ok();
    in_west.wait_field("/data/value", "2");
    assert_contains(&t.cli(&["get", "apps"]).ok(), &["paused: east"]);
    t.cli(&["resume", "apps-east"]).ok();
    let third = push(&t, "3");
    set.wait_error(&[&digits(&third)[..8], "halted in the stage east"]);
    assert_eq!(in_west.get()["data"]["value"], "2");

    east.restart();
    in_west.wait_field("/data/value", "3");
    assert_eq!(in_east.assert_survives()["data"]["value"], "3");
    set.wait_ready();
}

#[test]
fn a_soak_and_an_approval_cost_no_request_while_they_wait() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
    let stages = |soak| json!([{"name": "c", "soak": soak}, {"name": "p", "approval": true}]);
    let often = json!({"spec": {"template": {"spec": {"interval": "100ms"}}}});
    let first = push(&t, "1");
    let set = t.api.apply(&merged(staged(&t, stages("0s"), &["c", "p"]), often));
    t.cli(&["approve", "apps", "--digest", &awaited_digest(&set, &[])]).ok();
    wait_phases(&set, &first, &["Passed", "Passed"]);
    awaited_digest(&set, &[&digits(&push(&t, "2"))[..8]]);
    set.patch(json!({"spec": {"stages": stages("1h")}}));
    wait_phases(&set, &push(&t, "3"), &["Soaking", "Passed"]);
    wait_idle(&t, &holdfast, &proxy);
}

#[test]
fn a_member_waits_for_a_dependency_that_is_behind_it_and_one_that_is_kept_leaves_its_stage() {
    let t = Scenario::new();
    t.repo.put("base/all.yaml", [t.config_map("base", "1")]);
    let (first, stages) = (push(&t, "1"), json!([{"name": "c"}, {"name": "p", "approval": true}]));
    let base = t.create("base", json!({}));
    let depends = json!({"spec": {"template": {"spec": {"dependsOn": [{"name": "base"}]}}}});
    let set = t.api.apply(&merged(staged(&t, stages, &["c", "p"]), depends));
    let digest = awaited_digest(&set, &[]);
    t.object("Kustomization", "apps-c").wait_applied(&first);

    // The dependency has moved on to a revision at which the canary halts.
    base.wait_applied(&push(&t, "bad"));
    set.wait_error(&["is halted in the stage c"]);
    t.cli(&["approve", "apps", "--digest", &digest]).ok();
    let prod = t.object("Kustomization", "apps-p");
    prod.wait_applied(&first);

    base.patch(json!({"spec": {"suspend": true}}));
    base.reconcile();
    let newest = push(&t, "2");
    t.object("Kustomization", "apps-c").wait_failed("DependencyNotReady");
    base.patch(json!({"spec": {"suspend": false}}));
    prod.annotate(KEEP, "keep");
    set.patch(
        json!({"spec": {"stages": [{"name": "c"}], "targets": [{"name": "c", "stage": "c"}]}}),
    );
    prod.wait_applied(&newest);
}

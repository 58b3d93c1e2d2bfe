use super::announced;
use crate::support::*;

#[test]
fn folder_is_applied_kept_and_pruned_on_a_cluster_with_no_crd() {
    let t = Scenario::on(&Cluster::bare(&[]));
    let apply = |command| {
        let mut holdfast = t.cluster.holdfast();
        holdfast.args([command, "--name=dev", "-n=fresh", "--prune"]).arg(t.repo.dir.join("app"));
        holdfast
    };
    let unplaced = merged(t.config_map("a", "1"), json!({"metadata": {"namespace": null}}));
    t.repo.put("app/stay.yaml", [namespace("fresh"), unplaced]);
    let kept = annotated(t.config_map("kept", "1"), KEEP, "keep");
    t.repo.put("app/go.yaml", [t.config_map("old", "1"), kept, t.claim("data", "slow")]);
    assert_contains(
        &apply("apply").ok(),
        &["Namespace/fresh created", "ConfigMap/fresh/a created", "Applied fresh/dev: 5 created."],
    );
    assert_eq!(apply("diff").ok(), "No differences.\n");

    let [old, kept] = ["old", "kept"].map(|name| t.object("ConfigMap", name).pin());
    let claim = t.object("PersistentVolumeClaim", "data").pin();
    t.repo.remove("app/go.yaml");
    assert_eq!(announced(&mut apply("diff")).0, ["hold data", "prune old", "release kept"]);
    assert_contains(
        &apply("apply").ok(),
        &["old deleted", "kept no longer managed", "holdfast approve dev -n fresh"],
    );
    old.assert_deleted();
    kept.assert_survives();
    claim.assert_survives();

    t.cluster.holdfast().args(["approve", "dev", "-n=fresh"]).ok();
    apply("apply").ok();
    claim.assert_deleted();
}

#[test]
fn fix_by_hand_needs_a_pause_and_the_controller_agrees_after_resume() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.api.apply(&t.secret("variables", json!({"WORD": "swordfish"})));
    let spec = json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}});
    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.hook("migrate", "1", "post-upgrade")]);
    let app = t.sync("app", spec);

    t.repo.put("app/fix.yaml", [t.config_map("fix", "${WORD}")]);
    let diff = t.local("diff", &[]).run().stdout;
    assert_contains(&diff, &["create ConfigMap", "value: '***'", "run post-upgrade hook"]);
    assert_contains(
        &t.local("apply", &[]).fails(),
        &["not paused", "holdfast pause kustomization/app"],
    );
    t.cli(&["pause", "kustomization/app"]).ok();
    app.reconcile();
    t.local("apply", &[]).ok();
    assert_eq!(app.inventory(), t.ids(&["a", "fix"]));
    let fix = t.object("ConfigMap", "fix").pin();

    let revision = t.push();
    t.source().wait_field("/status/artifact/revision", revision.as_str());
    t.cli(&["resume", "kustomization/app"]).ok();
    app.wait_applied(&revision);
    assert_eq!(fix.assert_survives()["data"]["value"], "swordfish");
    assert_eq!(node.take_runs(), ["migrate"]);
}

#[test]
fn object_that_moves_to_another_kustomization_is_not_pruned() {
    let t = Scenario::new();
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.config_map("moving", "1")]);
    t.repo.put("other/all.yaml", [t.config_map("b", "1")]);
    let app = t.sync("app", json!({}));
    t.sync("other", json!({}));
    let moving = t.object("ConfigMap", "moving").pin();
    app.patch(json!({"spec": {"suspend": true}}));
    app.reconcile();

    t.repo
        .put("app/all.yaml", [t.config_map("a", "1")])
        .put("other/moved.yaml", [t.config_map("moving", "1")]);
    assert_contains(&t.local("apply", &[]).ok(), &["moving held", "other renders it now"]);
    moving.assert_survives();
}

#[test]
fn another_names_object_is_shared_if_alike_and_else_left_alone() {
    let t = Scenario::sharded();
    let as_other =
        || t.cli(&["apply", "--name=other", "--prune"]).arg(t.repo.dir.join("other")).run();
    t.repo.put("app/all.yaml", [t.config_map("a", "1"), t.config_map("both", "1")]);
    t.local("apply", &[]).ok();
    let both = t.object("ConfigMap", "both").pin();

    t.repo.put("other/all.yaml", [t.config_map("both", "2")]);
    assert_contains(&as_other().stderr, &["both", "is not known to have the same manifest"]);
    t.repo.put("other/all.yaml", [t.config_map("both", "1")]);
    assert_eq!(as_other().code, Some(0));
    t.repo.put("app/all.yaml", [t.config_map("a", "1")]);
    t.local("apply", &["--prune"]).ok();
    assert_eq!(as_other().code, Some(0));
    both.assert_survives();
    assert_eq!(both.owner(), "other");
}

#[test]
fn ctrl_c_halfway_loses_nothing_and_the_next_apply_goes_on() {
    let t = Scenario::sharded();
    let node = Node::start(&t);
    node.set("slow", Fate::Hang);
    t.repo.put("app/stay.yaml", [t.config_map("a", "1"), t.hook("slow", "1", "post-install")]);
    t.repo.put("app/go.yaml", [t.config_map("brief", "1")]);
    let mut apply = Daemon::start(&mut t.local("apply", &[]));
    node.wait_runs(&["slow"]);
    apply.signal("INT");
    assert_eq!(apply.wait_exit().code(), Some(130));
    assert_contains(&apply.log(), &["brief created", "Interrupted"]);

    node.set("slow", Fate::Succeed);
    t.repo.remove("app/go.yaml");
    assert_contains(&t.local("apply", &["--prune"]).ok(), &["slow succeeded", "brief deleted"]);
    assert!(node.take_runs().is_empty());
}

#[test]
fn failed_hook_and_unhealthy_object_each_fail_the_apply_by_name() {
    let t = Scenario::sharded();
    let node = Node::start(&t);
    node.set("hook", Fate::Fail);
    node.set("job", Fate::Fail);
    t.repo.put(
        "app/all.yaml",
        [t.hook("hook", "1", "pre-install"), t.batch_job("job", "1", json!({}))],
    );
    assert_contains(
        &t.local("apply", &[]).fails(),
        &["pre-install hook failed", "BackoffLimitExceeded"],
    );
    node.set("hook", Fate::Succeed);
    assert_contains(
        &t.local("apply", &["--wait"]).fails(),
        &[&format!("Job/{}/job: it has failed", t.ns)],
    );
    assert_eq!(node.take_runs(), ["hook", "hook", "job"]);
}

#[test]
fn missing_kubeconfig_or_name_is_explained() {
    let folder = scratch_dir();
    for command in ["diff", "apply"] {
        let output = holdfast().args([command, "--name=dev"]).arg(&folder).run();
        assert_eq!(output.code, Some(2));
        assert_contains(&output.stderr, &["no cluster to talk to", "--kubeconfig"]);
        assert_contains(
            &Cluster::shared().holdfast().arg(command).arg(&folder).fails(),
            &["--name"],
        );
        assert_contains(&holdfast().args([command, "--name=Not_One"]).fails(), &["lower-case"]);
    }
}

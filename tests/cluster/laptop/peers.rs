//! `holdfast apply` asks the other owners as the controller does.

use super::announced;
use crate::support::*;

/// Syncs `app` with the ConfigMap `moving`, suspends it, and takes that out of the working copy.
fn suspended_app_drops_an_object(t: &Scenario) -> Pinned {
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.put("app/moving.yaml", [t.config_map("moving", "1")]);
    let app = t.sync("app", json!({}));
    app.patch(json!({"spec": {"suspend": true}}));
    app.reconcile();
    t.repo.remove("app/moving.yaml");
    t.object("ConfigMap", "moving").pin()
}

#[track_caller]
fn assert_held_for(t: &Scenario, moving: &Pinned, peer: &str) {
    assert!(announced(&mut t.local("diff", &[])).0.contains(&"hold moving".into()));
    assert_contains(&t.local("apply", &[]).ok(), &["moving held", &format!("/{peer}")]);
    moving.assert_survives();
}

#[test]
fn object_that_moves_to_the_renamed_path_of_a_child_survives() {
    let t = Scenario::new();
    t.repo.put("parent/child.yaml", [t.kustomization("child", json!({}))]);
    t.repo.put("child/own.yaml", [t.config_map("own", "1")]);
    t.sync("parent", json!({}));
    t.object("Kustomization", "child").wait_ready();
    let moving = suspended_app_drops_an_object(&t);

    t.repo.put("parent/child.yaml", [t.kustomization("child", json!({"path": "./renamed"}))]);
    t.repo.put("renamed/all.yaml", [t.config_map("own", "1"), t.config_map("moving", "1")]);
    assert_held_for(&t, &moving, "child");
    t.repo.remove("child");
    assert_held_for(&t, &moving, "child");
}

#[test]
fn object_that_moves_to_a_member_of_a_set_that_does_not_exist_yet_survives() {
    let t = Scenario::new();
    t.repo.put("parent/anchor.yaml", [t.config_map("in-parent", "1")]);
    t.sync("parent", json!({}));
    let moving = suspended_app_drops_an_object(&t);

    t.repo.put("parent/set.yaml", [t.set(providers(&["aws"]))]);
    t.repo.put("aws/moving.yaml", [t.config_map("moving", "1")]);
    assert_held_for(&t, &moving, "apps-aws");

    t.repo.put("aws/moving.yaml", [t.kustomization("deeper", json!({}))]);
    t.repo.put("deeper/moving.yaml", [t.config_map("moving", "1")]);
    assert_held_for(&t, &moving, "deeper");

    t.repo.put("deeper/moving.yaml", [t.config_map("another", "1")]);
    t.local("apply", &[]).ok();
    moving.assert_deleted();
}

#[test]
fn object_that_was_pushed_to_another_source_which_has_not_polled_survives() {
    let (t, other) = (Scenario::new(), Scenario::new());
    other.repo.put("taker/own.yaml", [other.config_map("own", "1")]);
    other.sync("taker", json!({}));
    let moving = suspended_app_drops_an_object(&t);
    other.repo.put("taker/moving.yaml", [t.config_map("moving", "1")]).commit();
    assert_held_for(&t, &moving, "taker");
}

#[test]
fn object_whose_variables_a_parent_has_yet_to_apply_survives() {
    let t = Scenario::new();
    let variables = |data| t.manifest("v1", "ConfigMap", "variables", json!({"data": data}));
    t.repo.put("parent/variables.yaml", [variables(json!({"unused": "1"}))]);
    t.sync("parent", json!({}));
    t.repo.put("app/db.yaml", [t.config_map("db-prod", "1")]);
    let from = json!({"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]});
    let app = t.sync("app", json!({"postBuild": from}));
    app.patch(json!({"spec": {"suspend": true}}));
    app.reconcile();
    let db = t.object("ConfigMap", "db-prod").pin();

    t.repo.put("parent/variables.yaml", [variables(json!({"env": "prod"}))]);
    t.repo.put("app/db.yaml", [t.config_map("db-${env:=dev}", "1")]);
    assert_contains(&t.local("apply", &[]).ok(), &["db-prod held", "/parent"]);
    db.assert_survives();
}

#[test]
fn user_who_may_list_one_namespace_is_warned_and_goes_on() {
    let t = Scenario::sharded();
    t.account("developer", &["configmaps", "secrets"]);
    let kubeconfig = t.kubeconfig_file(&t.ns, "developer", &t.cluster.server);
    let rule = json!({"apiGroups": ["kustomize.toolkit.fluxcd.io"], "resources": ["*"], "verbs": ["get", "list"]});
    let role = t.object("Role", "developer");
    role.patch(json!({"rules": [role.get()["rules"][0], rule]}));
    let apply = |name: &str| {
        let mut apply = t.cli(&["apply", "--prune", "--name", name]);
        apply.arg(t.repo.dir.join(name)).env("KUBECONFIG", &kubeconfig).run()
    };
    let all = ["anchor", "shared", "old"].map(|name| t.config_map(name, "1"));
    t.repo.put("app/all.yaml", all.clone()).put("other/all.yaml", [all[1].clone()]);
    for name in ["app", "other"] {
        eventually("the rule to take effect", || {
            let output = apply(name);
            (output.code == Some(0)).then_some(()).ok_or(output.stderr)
        });
    }
    let [shared, old] = ["shared", "old"].map(|name| t.object("ConfigMap", name).pin());

    t.repo.put("app/all.yaml", [all[0].clone()]);
    let output = apply("app");
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_contains(&output.stderr, &["warning: not every namespace may be listed"]);
    old.assert_deleted();
    shared.assert_survives();
}

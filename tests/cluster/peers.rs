//! A deletion needs current proof that no other owner wants the object. A missing answer holds.

use crate::support::*;

/// Syncs `app` with an anchor and the ConfigMap `moving`.
fn sync_app(t: &Scenario) -> (Object, Pinned) {
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.put("app/moving.yaml", [t.config_map("moving", "1")]);
    (t.sync("app", json!({})), t.object("ConfigMap", "moving").pin())
}

fn remove_from_app(t: &Scenario, app: &Object) {
    t.repo.remove("app/moving.yaml");
    app.wait_applied(&t.push());
}

/// Syncs `taker` from the repository of `other`.
fn sync_taker(other: &Scenario, spec: Value) -> Object {
    other.repo.put("taker/own.yaml", [other.config_map("own", "1")]);
    other.sync("taker", spec)
}

fn variables(t: &Scenario, data: Value) -> Value {
    t.manifest("v1", "ConfigMap", "variables", json!({"data": data}))
}

fn with_variables() -> Value {
    json!({"postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]}})
}

#[test]
fn object_that_holdfast_apply_shares_is_held_until_it_is_approved() {
    let t = Scenario::new();
    let (app, moving) = sync_app(&t);
    t.repo.put("dev/moving.yaml", [t.config_map("moving", "1")]);
    t.cli(&["apply", "--name=dev"]).arg(t.repo.dir.join("dev")).ok();
    remove_from_app(&t, &app);
    assert_contains(
        &app.wait_condition("PruneHeld", "True"),
        &["moving", "holdfast apply", "/dev"],
    );
    moving.assert_survives();
    t.cli(&["approve", "app"]).ok();
    moving.wait_gone();
}

#[test]
fn object_that_moves_to_an_owner_which_the_watch_has_missed_survives() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let (_, moving) = sync_app(&t);
    proxy.silence_watches("/kustomizations");
    t.create("taker", json!({}));
    t.repo.remove("app/moving.yaml").put("taker/moving.yaml", [t.config_map("moving", "1")]);
    t.object("Kustomization", "app").wait_applied(&t.push());
    moving.assert_survives();
    proxy.expire_watches();
    moving.wait_owner("taker");
    moving.assert_survives();
}

#[test]
fn nothing_is_deleted_while_the_owners_or_their_records_cannot_be_listed() {
    for listed in ["/apis/kustomize.toolkit.fluxcd.io/v1/kustomizations", "/api/v1/secrets"] {
        let t = Scenario::sharded();
        let proxy = Proxy::start(&t.cluster);
        let _holdfast = t.start_behind(&proxy, &[]);
        let (app, moving) = sync_app(&t);
        proxy.intercept(move |call| match call.path == listed && !call.is_watch() {
            true => Verdict::Refuse(403),
            false => Verdict::Pass,
        });
        remove_from_app(&t, &app);
        assert_contains(&app.wait_condition("PruneHeld", "True"), &["moving", "cannot be listed"]);
        moving.assert_survives();
        proxy.pass_all();
        app.request_reconcile();
        moving.wait_gone();
    }
}

#[test]
fn object_that_was_pushed_to_another_source_which_has_not_polled_survives() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let (app, moving) = sync_app(&t);
    sync_taker(&other, json!({}));
    other.repo.put("taker/moving.yaml", [t.config_map("moving", "1")]).commit();
    remove_from_app(&t, &app);
    moving.wait_owner("taker");
    moving.assert_survives();
}

#[test]
fn object_that_moves_to_another_source_and_back_before_ours_polls_survives() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let (app, moving) = sync_app(&t);
    sync_taker(&other, json!({})).patch(json!({"spec": {"suspend": true}}));
    other.repo.put("taker/moving.yaml", [t.config_map("moving", "1")]).commit();
    remove_from_app(&t, &app);

    let back = t.repo.put("app/moving.yaml", [t.config_map("moving", "1")]).commit();
    other.repo.remove("taker/moving.yaml").commit();
    app.request_reconcile();
    app.wait_applied(&back);
    moving.assert_survives();
}

#[test]
fn source_that_has_just_stopped_answering_holds_the_deletion_until_it_answers() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let (app, moving) = sync_app(&t);
    sync_taker(&other, json!({}));
    other.git.set(Mood::Failing(500));
    remove_from_app(&t, &app);
    assert_contains(&app.wait_condition("PruneHeld", "True"), &["moving", "/taker"]);
    moving.assert_survives();
    other.git.set(Mood::Healthy);
    other.source().request_reconcile();
    moving.wait_gone();
}

#[test]
fn source_that_is_suspended_or_was_failing_before_our_last_revision_holds_nothing() {
    for is_suspended in [true, false] {
        let (t, other) = (Scenario::new(), Scenario::new());
        sync_taker(&other, json!({}));
        other.git.set(Mood::Failing(500));
        other.source().patch(json!({"spec": {"suspend": is_suspended}}));
        other.source().reconcile();
        let (app, moving) = sync_app(&t);
        remove_from_app(&t, &app);
        moving.assert_deleted();
    }
}

#[test]
fn broken_tenant_holds_only_what_it_may_apply_and_an_approval_lifts_that() {
    let (t, tenant) = (Scenario::new(), Scenario::new());
    tenant.account("tenant", &["configmaps"]);
    t.repo.put("app/theirs.yaml", [tenant.config_map("theirs", "1")]);
    let (app, beyond) = sync_app(&t);
    let within = tenant.object("ConfigMap", "theirs").pin();
    sync_taker(&tenant, json!({"serviceAccountName": "tenant"}));

    tenant.repo.write("taker/typo.yaml", "{").commit();
    t.repo.remove("app/theirs.yaml");
    remove_from_app(&t, &app);
    beyond.assert_deleted();
    assert_contains(&app.wait_condition("PruneHeld", "True"), &["theirs", "/taker"]);
    within.assert_survives();
    t.cli(&["approve", "app"]).ok();
    within.wait_gone();
}

#[test]
fn object_that_both_commits_render_survives_until_the_parent_has_applied_the_variables() {
    let t = Scenario::new();
    let put_parent = |data| {
        t.repo.put(
            "parent/all.yaml",
            [variables(&t, data), t.kustomization("child", with_variables())],
        )
    };
    put_parent(json!({"unused": "1"})).put("child/db.yaml", [t.config_map("db-prod", "1")]);
    let (parent, child) = (t.sync("parent", json!({})), t.object("Kustomization", "child"));
    child.wait_ready();
    let db = t.object("ConfigMap", "db-prod").pin();

    parent.set_shard("nobody".into());
    put_parent(json!({"env": "prod"})).put("child/db.yaml", [t.config_map("db-${env:=dev}", "1")]);
    let revision = t.push();
    let waiting = t.wait_listed("child", "ConfigMap", "db-prod", "waiting");
    assert_contains(text(&waiting["reason"]), &["/parent", "/variables"]);
    parent.set_shard(Value::Null);
    t.object("ConfigMap", "db-dev").wait_gone();
    child.wait_applied(&revision);
    child.wait_inventory(t.ids(&["db-prod"]));
    db.assert_survives();
}

#[test]
fn object_survives_the_commit_that_changes_the_variables_which_its_own_owner_applies() {
    let t = Scenario::new();
    let put =
        |data, name| t.repo.put("app/all.yaml", [variables(&t, data), t.config_map(name, "1")]);
    t.api.apply(&variables(&t, json!({"unused": "1"})));
    put(json!({"unused": "1"}), "db-prod");
    let app = t.sync("app", with_variables());
    let db = t.object("ConfigMap", "db-prod").pin();

    put(json!({"env": "prod"}), "db-${env:=dev}");
    app.wait_applied(&t.push());
    t.object("ConfigMap", "db-dev").wait_gone();
    db.assert_survives();
}

#[test]
fn object_survives_until_the_parent_has_applied_the_spec_of_the_same_commit() {
    for spec in [json!({"prune": false}), json!({"namePrefix": "mo"})] {
        let t = Scenario::new();
        t.repo.put("parent/child.yaml", [t.kustomization("child", json!({}))]);
        t.repo.put("child/all.yaml", [t.config_map("moving", "1")]);
        let (parent, child) = (t.sync("parent", json!({})), t.object("Kustomization", "child"));
        child.wait_ready();
        let moving = t.object("ConfigMap", "moving").pin();

        parent.set_shard("nobody".into());
        t.repo.put("parent/child.yaml", [t.kustomization("child", spec)]);
        t.repo.put("child/all.yaml", [t.config_map("ving", "1")]);
        let revision = t.push();
        child.wait_field("/status/lastAttemptedRevision", revision.as_str());
        child.reconcile();
        parent.set_shard(Value::Null);
        parent.wait_applied(&revision);
        child.wait_applied(&revision);
        moving.assert_survives();
    }
}

#[test]
fn marker_that_comes_with_a_move_and_is_never_written_still_counts() {
    let markers = [(PAUSED, "true"), ("kustomize.toolkit.fluxcd.io/reconcile", "disabled")];
    for ((key, value), absent) in markers.into_iter().flat_map(|it| [(it, "app"), (it, "taker")]) {
        let t = Scenario::new();
        let (app, moving) = sync_app(&t);
        let taker = sync_taker(&t, json!({}));
        let (absent, present) = if absent == "app" { (&app, &taker) } else { (&taker, &app) };
        absent.set_shard("nobody".into());
        t.repo.remove("app/moving.yaml");
        t.repo.put("taker/moving.yaml", [annotated(t.config_map("moving", "1"), key, value)]);
        present.wait_applied(&t.push());
        t.repo.remove("taker/moving.yaml");
        let revision = t.push();
        present.wait_applied(&revision);

        absent.set_shard(Value::Null);
        absent.wait_applied(&revision);
        taker.reconcile();
        app.reconcile();
        moving.assert_survives();
        assert_eq!(taker.inventory(), t.ids(&["own"]));
    }
}

#[test]
fn object_of_a_kind_that_is_not_served_stays_in_the_inventory_while_its_crd_exists() {
    let t = Scenario::new();
    let serve = |is_served: bool| {
        let mut crd = t.widget_crd("Namespaced", &["v1"]);
        crd["spec"]["versions"][0]["served"] = is_served.into();
        t.api.apply(&crd);
        eventually("discovery to follow the CRD", || {
            let kinds = t.tool("kubectl", &["api-resources", "--api-group", &t.group()]).run();
            (kinds.stdout.contains("Widget") == is_served).then_some(()).ok_or(kinds.stdout)
        });
    };
    serve(true);
    t.repo.put("app/widget.yaml", [t.widget("v1", "w")]);
    let (app, _) = sync_app(&t);
    let widget = t.api.object_of(&t.widget("v1", "w")).pin();

    serve(false);
    t.repo.remove("app/widget.yaml");
    app.wait_applied(&t.push());
    assert_contains(&app.wait_condition("PruneHeld", "True"), &["Widget", "serves no version"]);
    assert!(app.inventory().iter().any(|id| id.ends_with("_Widget")));
    serve(true);
    app.reconcile();
    widget.assert_deleted();
}

#[test]
fn object_that_moves_to_a_tenant_whose_rights_come_with_the_same_commit_survives() {
    let t = Scenario::new();
    let (app, moving) = sync_app(&t);
    t.repo.put("parent/anchor.yaml", [t.config_map("in-parent", "1")]);
    let parent = t.sync("parent", json!({}));
    parent.set_shard("nobody".into());
    t.repo.put("parent/account.yaml", t.account_manifests("team", &["configmaps"]));
    let spec = json!({"serviceAccountName": "team", "retryInterval": "1s"});
    t.repo.put("parent/tenant.yaml", [t.kustomization("tenant", spec)]);
    t.repo.put("tenant/moving.yaml", [t.config_map("moving", "1")]);
    remove_from_app(&t, &app);
    moving.assert_survives();
    parent.set_shard(Value::Null);
    moving.wait_owner("tenant");
    moving.assert_survives();
}

#[test]
fn member_of_a_set_waits_for_the_template_of_the_same_commit() {
    for late in ["Kustomization", "holdfast.dev/v1alpha1/KustomizationSet"] {
        let t = Scenario::new();
        let put_set = |prune: bool| {
            let template = json!({"template": {"spec": {"prune": prune}}});
            t.repo.put("parent/set.yaml", [t.set(merged(providers(&["app"]), template))])
        };
        put_set(true).put("app/anchor.yaml", [t.config_map("anchor", "1")]);
        t.repo.put("app/moving.yaml", [t.config_map("moving", "1")]);
        t.sync("parent", json!({}));
        let member = t.object("Kustomization", "apps-app");
        member.wait_ready();
        let moving = t.object("ConfigMap", "moving").pin();

        let late = t.object(late, if late == "Kustomization" { "parent" } else { "apps" });
        late.patch_as("test", json!({"metadata": {"labels": {SHARD_LABEL: "nobody"}}}));
        put_set(false);
        remove_from_app(&t, &member);
        moving.assert_survives();
        late.set_shard(Value::Null);
        t.wait_listed("apps-app", "ConfigMap", "moving", "left-behind");
        moving.assert_survives();
    }
}

#[test]
fn member_of_a_set_sees_a_template_that_is_applied_while_it_asks_its_peers() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let set = |prune: bool| {
        t.set(merged(providers(&["app"]), json!({"template": {"spec": {"prune": prune}}})))
    };
    t.repo
        .put("parent/set.yaml", [set(true)])
        .put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.put("app/moving.yaml", [t.config_map("moving", "1")]);
    let (parent, member) = (t.sync("parent", json!({})), t.object("Kustomization", "apps-app"));
    member.wait_ready();
    let (moving, apps) = (t.object("ConfigMap", "moving").pin(), t.api.object_of(&set(true)));

    parent.set_shard("nobody".into());
    proxy.silence_watches("/kustomizationsets");
    proxy.intercept(move |call| {
        if call.is_dry_run() && call.path == apps.path {
            apps.patch(json!({"spec": {"template": {"spec": {"prune": false}}}}));
        }
        Verdict::Pass
    });
    t.repo.put("parent/set.yaml", [set(false)]);
    remove_from_app(&t, &member);
    moving.assert_survives();
}

#[test]
fn object_that_both_commits_render_survives_while_its_variables_are_paused() {
    let t = Scenario::new();
    t.repo.put("parent/variables.yaml", [variables(&t, json!({"unused": "1"}))]);
    let parent = t.sync("parent", json!({}));
    t.repo.put("child/db.yaml", [t.config_map("db-prod", "1")]);
    let child = t.sync("child", with_variables());
    let db = t.object("ConfigMap", "db-prod").pin();

    t.cli(&["pause", "cm/variables"]).ok();
    t.repo.put("parent/variables.yaml", [variables(&t, json!({"env": "prod"}))]);
    t.repo.put("child/db.yaml", [t.config_map("db-${env:=dev}", "1")]);
    let revision = t.push();
    parent.wait_applied(&revision);
    child.wait_applied(&revision);
    child.reconcile();
    assert_contains(&child.wait_condition("PruneHeld", "True"), &["db-prod", "/variables"]);
    t.cli(&["resume", "cm/variables"]).ok();
    t.object("ConfigMap", "db-dev").wait_gone();
    db.assert_survives();
}

#[test]
fn parent_that_never_applies_the_variables_makes_the_deletion_need_approval_at_the_timeout() {
    let t = Scenario::new();
    t.repo.put("parent/variables.yaml", [variables(&t, json!({"a": "1"}))]);
    t.sync("parent", json!({})).set_shard("nobody".into());
    let (app, moving) = sync_app(&t);
    app.patch(json!({"spec": merged(with_variables(), json!({"timeout": "5s"}))}));
    t.repo.put("parent/variables.yaml", [variables(&t, json!({"a": "2"}))]);
    remove_from_app(&t, &app);
    assert_contains(&app.wait_condition("PruneHeld", "True"), &["moving", "/parent"]);
    t.cli(&["approve", "app"]).ok();
    moving.wait_gone();
}

#[test]
fn suspended_parent_holds_the_deletions_of_others_for_one_revision_and_no_longer() {
    for is_same_source in [true, false] {
        let t = Scenario::new();
        let sibling = t.sibling();
        let other = if is_same_source { &t } else { &sibling };
        other.repo.put("parent/anchor.yaml", [other.config_map("in-parent", "1")]);
        other.sync("parent", json!({})).patch(json!({"spec": {"suspend": true}}));
        let from = json!([{"kind": "ConfigMap", "name": "variables", "optional": true}]);
        sync_taker(other, json!({"postBuild": {"substituteFrom": from}}));
        t.repo.put("app/later.yaml", [t.config_map("later", "1")]);
        let (app, moving) = sync_app(&t);

        let children = ["settings", "absent"].map(|name| other.kustomization(name, json!({})));
        other.repo.put("parent/children.yaml", children);
        other.repo.put("settings/all.yaml", [variables(other, json!({"a": "1"}))]).commit();
        remove_from_app(&t, &app);
        app.wait_condition("PruneHeld", "True");
        // The server rounds the time of a revision down to the second, so that may still be new.
        let held = chrono::Utc::now().timestamp();
        eventually("the next second", || {
            (chrono::Utc::now().timestamp() > held).then_some(()).ok_or_else(String::new)
        });
        t.cli(&["approve", "app"]).ok();
        moving.wait_gone();
        app.reconcile();

        let later = t.object("ConfigMap", "later").pin();
        t.repo.remove("app/later.yaml");
        app.wait_applied(&t.push());
        later.assert_deleted();
    }
}

#[test]
fn namespace_is_held_for_what_kubernetes_puts_there_if_a_peer_renders_that() {
    let t = Scenario::new();
    t.repo.put("app/namespace.yaml", [namespace(&t.inner())]);
    let (app, _) = sync_app(&t);
    let account = t.inside(t.manifest("v1", "ServiceAccount", "default", json!({})));
    t.repo.put("taker/account.yaml", [account]);
    sync_taker(&t, json!({}));
    let inner = t.object("Namespace", &t.inner()).pin();
    t.repo.remove("app/namespace.yaml");
    app.wait_applied(&t.push());
    assert_contains(&app.wait_condition("PruneHeld", "True"), &["ServiceAccount", "/default"]);
    inner.assert_survives();
}

#[test]
fn object_that_waits_for_a_suspended_peer_costs_no_request() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
    let (app, moving) = sync_app(&t);
    sync_taker(&t, json!({})).patch(json!({"spec": {"suspend": true}}));
    t.repo.put("taker/moving.yaml", [t.config_map("moving", "1")]);
    remove_from_app(&t, &app);
    app.patch(json!({"spec": {"interval": "100ms"}}));
    let runs = || holdfast.log().matches(r#""message":"reconciled""#).count();
    eventually("ten intervals with no request", || {
        let (until, _) = (runs() + 10, proxy.take_calls());
        eventually("ten intervals", || (runs() >= until).then_some(()).ok_or_else(String::new));
        let calls = proxy.take_calls();
        (Spent::in_calls(&calls).total() == 0).then_some(()).ok_or(format!("{calls:#?}"))
    });
    t.repo.remove("taker/moving.yaml");
    t.push();
    moving.wait_gone();
}

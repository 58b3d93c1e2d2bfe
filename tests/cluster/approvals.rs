//! A deletion that could lose data is held until someone approves it.

use crate::support::*;

/// Syncs `objects` beside a ConfigMap `anchor`.
fn sync_with(t: &Scenario, objects: &[Value]) -> (Object, Vec<Pinned>) {
    t.repo
        .put("app/anchor.yaml", [t.config_map("anchor", "1")])
        .put("app/objects.yaml", objects.to_vec());
    let app = t.sync("app", json!({}));
    (app, objects.iter().map(|manifest| t.api.object_of(manifest).pin()).collect())
}

/// Commits `objects` in place of those of [`sync_with`], and waits until that is applied.
fn leave_only(t: &Scenario, app: &Object, objects: &[Value]) {
    t.repo.put("app/objects.yaml", objects.to_vec());
    app.wait_applied(&t.push());
}

#[track_caller]
fn assert_held(app: &Object, object: &Pinned) {
    let name = object.path.rsplit('/').next().unwrap();
    assert_contains(&app.wait_condition("PruneHeld", "True"), &[name]);
    assert!(app.inventory().iter().any(|id| id.contains(&format!("_{name}_"))));
    object.assert_survives();
}

fn wait_nothing_held(app: &Object) {
    app.wait("hold nothing", |app| condition(app, "PruneHeld")["status"] != "True");
}

#[test]
fn emptied_path_is_held_until_it_is_approved() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [t.config_map("precious", "1")]);
    let app = t.sync("app", json!({}));
    let precious = t.object("ConfigMap", "precious").pin();

    t.repo.remove("app/a.yaml").write("app/.gitkeep", "");
    app.wait_applied(&t.push());
    assert_held(&app, &precious);
    app.wait_event("Warning", &["precious"]);
    let row = t.wait_listed("app", "ConfigMap", "precious", "held");
    assert_contains(text(&row["advice"]), &["holdfast approve"]);
    assert_contains(&t.cli(&["get", "app"]).ok(), &["precious", text(&row["reason"])]);

    assert_contains(&t.cli(&["approve", "app"]).ok(), &["precious"]);
    precious.wait_gone();
    wait_nothing_held(&app);
    app.wait_inventory(t.ids(&[]));
}

#[test]
fn held_object_that_returns_to_git_is_no_longer_held() {
    let t = Scenario::new();
    let (app, objects) = sync_with(&t, &[t.claim("data", "slow")]);
    leave_only(&t, &app, &[]);
    assert_held(&app, &objects[0]);
    leave_only(&t, &app, &[t.claim("data", "slow")]);
    wait_nothing_held(&app);
    objects[0].assert_survives();
}

#[test]
fn storage_is_held_while_the_rest_of_the_commit_goes_ahead() {
    let t = Scenario::new();
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{}-volume", t.ns)},
        "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}},
    });
    let set = |name, when_deleted| {
        let spec = json!({
            "replicas": 0,
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": t.claim("data", "slow")["spec"]}],
        });
        merged(t.workload("StatefulSet", name, json!({})), json!({"spec": spec}))
    };
    let manifests =
        [t.claim("data", "slow"), volume, set("deleting", "Delete"), set("retaining", "Retain")];
    let (app, objects) = sync_with(&t, &manifests);

    leave_only(&t, &app, &[t.config_map("new", "1")]);
    assert!(t.object("ConfigMap", "new").exists());
    objects[3].assert_deleted();
    objects[..3].iter().for_each(|object| assert_held(&app, object));
    t.cli(&["approve", "app"]).ok();
    objects.iter().for_each(|object| object.wait_gone());
}

#[test]
fn approval_covers_no_other_list() {
    let t = Scenario::new();
    let (app, claims) = sync_with(&t, &[t.claim("first", "slow"), t.claim("second", "slow")]);
    leave_only(&t, &app, &[t.claim("second", "slow")]);
    assert_held(&app, &claims[0]);
    t.cli(&["approve", "app"]).ok();
    claims[0].wait_gone();

    // Not another object, and not a new object under the approved name.
    leave_only(&t, &app, &[t.claim("first", "slow"), t.claim("second", "slow")]);
    let again = claims[0].pin();
    leave_only(&t, &app, &[t.claim("second", "slow")]);
    assert_held(&app, &again);
    leave_only(&t, &app, &[]);
    assert_held(&app, &claims[1]);
}

#[test]
fn approval_can_come_through_git() {
    let t = Scenario::new();
    t.repo
        .put("app/anchor.yaml", [t.config_map("anchor", "1")])
        .put("app/objects.yaml", [t.claim("data", "slow")]);
    t.repo.put("parent/app.yaml", [t.kustomization("app", json!({}))]);
    t.sync("parent", json!({}));
    let app = t.object("Kustomization", "app");
    app.wait_ready();
    let claim = t.object("PersistentVolumeClaim", "data").pin();
    leave_only(&t, &app, &[]);

    let message = app.wait_condition("PruneHeld", "True");
    let digest =
        regex::Regex::new("[0-9a-f]{12,}").unwrap().find(&message).expect(&message).as_str();
    let approved =
        annotated(t.kustomization("app", json!({})), "holdfast.dev/approve-prune", digest);
    t.repo.put("parent/app.yaml", [approved]);
    t.push();
    claim.wait_gone();
}

#[test]
fn namespace_that_leaves_git_is_held_while_its_config_map_stays() {
    let t = Scenario::new();
    let config_map = t.inside(t.config_map("stays", "1"));
    let (app, objects) = sync_with(&t, &[namespace(&t.inner()), config_map.clone()]);
    leave_only(&t, &app, &[config_map]);
    assert_held(&app, &objects[0]);
    objects[1].assert_survives();
}

#[test]
fn namespace_is_held_for_a_hand_made_object_a_kept_one_or_a_claim() {
    for content in ["hand-made", "kept", "claim"] {
        let t = Scenario::new();
        let object = match content {
            "claim" => t.inside(t.claim(content, "slow")),
            "kept" => t.inside(annotated(t.config_map(content, "1"), KEEP, "keep")),
            _ => t.inside(t.secret(content, json!({}))),
        };
        let in_git = [namespace(&t.inner()), object.clone()];
        let (app, objects) =
            sync_with(&t, if content == "hand-made" { &in_git[..1] } else { &in_git });
        let object =
            if content == "hand-made" { t.api.apply(&object) } else { t.api.object_of(&object) }
                .pin();
        leave_only(&t, &app, &[]);
        assert_held(&app, &objects[0]);
        assert_contains(
            text(&t.wait_listed("app", "Namespace", &t.inner(), "held")["reason"]),
            &[content],
        );
        object.assert_survives();
    }
}

#[test]
fn namespace_goes_when_all_that_it_holds_goes_too() {
    let t = Scenario::new();
    let web = t.inside(t.workload("Deployment", "web", json!({})));
    let service = t.inside(t.service("web", json!({"selector": {"app": "web"}})));
    let (app, objects) = sync_with(&t, &[namespace(&t.inner()), web, service]);
    for kind in ["Pod", "Endpoints", "ConfigMap"] {
        eventually(&format!("the cluster's controllers to add a {kind}"), || {
            t.api.list(kind, &t.inner()).pop().ok_or_else(String::new)
        });
    }
    leave_only(&t, &app, &[]);
    objects.iter().for_each(Pinned::assert_deleted);
}

#[test]
fn namespace_is_held_when_a_kind_cannot_be_listed() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| {
        if call.path.ends_with("/cronjobs") { Verdict::Refuse(403) } else { Verdict::Pass }
    });
    let _holdfast = t.start_behind(&proxy, &[]);
    let (app, objects) = sync_with(&t, &[namespace(&t.inner())]);
    leave_only(&t, &app, &[]);
    assert_held(&app, &objects[0]);
}

#[test]
fn namespace_is_held_for_an_object_of_a_kind_that_is_newer_than_holdfast() {
    let t = Scenario::new();
    let (app, objects) = sync_with(&t, &[namespace(&t.inner())]);
    t.api.apply(&t.widget_crd("Namespaced", &["v1"]));
    t.api.apply(&t.inside(t.widget("v1", "w")));
    leave_only(&t, &app, &[]);
    assert_held(&app, &objects[0]);
}

#[test]
fn crd_that_leaves_git_is_held_while_a_hand_made_instance_exists() {
    let t = Scenario::new();
    let (app, objects) = sync_with(&t, &[t.widget_crd("Namespaced", &["v1"])]);
    let widget = t.api.apply(&t.widget("v1", "hand-made")).pin();
    leave_only(&t, &app, &[]);
    assert_held(&app, &objects[0]);
    widget.assert_survives();

    widget.delete();
    app.reconcile();
    objects[0].assert_deleted();
}

#[test]
fn crd_goes_together_with_its_instances() {
    let t = Scenario::new();
    let (app, objects) = sync_with(&t, &[t.widget_crd("Namespaced", &["v1"]), t.widget("v1", "w")]);
    leave_only(&t, &app, &[]);
    objects[0].wait_gone();
    app.wait_inventory(t.ids(&["anchor"]));
}

#[test]
fn holdfasts_own_objects_are_never_pruned() {
    let t = Scenario::on(&Cluster::start());
    let _holdfast = t.start(&[]);
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.write("app/objects.yaml", holdfast().args(["install", "--export"]).ok());
    let app = t.sync("app", json!({"deletionPolicy": "Delete"}));
    let own = [
        ("Namespace", "holdfast-system"),
        ("CustomResourceDefinition", "gitrepositories.source.toolkit.fluxcd.io"),
        ("CustomResourceDefinition", "kustomizations.kustomize.toolkit.fluxcd.io"),
        ("ServiceAccount", "holdfast"),
        ("ClusterRole", "holdfast"),
        ("ClusterRoleBinding", "holdfast"),
        ("Deployment", "holdfast"),
    ];
    let own = own.map(|(kind, name)| t.api.object(kind, "holdfast-system", name).pin());

    leave_only(&t, &app, &[]);
    t.cli(&["approve", "app"]).run();
    app.reconcile();
    app.delete();
    app.wait_gone();
    for object in own {
        object.assert_survives();
    }
}

#[test]
fn namespace_follows_the_objects_that_another_kustomization_prunes_from_it() {
    let t = Scenario::new();
    let (app, objects) = sync_with(&t, &[namespace(&t.inner())]);
    t.repo.put("tenant/anchor.yaml", [t.config_map("tenant", "1")]);
    t.repo.put("tenant/inside.yaml", [t.inside(t.config_map("tenants", "1"))]);
    t.sync("tenant", json!({}));
    leave_only(&t, &app, &[]);
    assert_held(&app, &objects[0]);

    t.repo.remove("tenant/inside.yaml");
    t.push();
    wait_nothing_held(&app);
    objects[0].assert_deleted();
}

#[test]
fn no_approval_deletes_a_namespace_around_an_object_that_only_git_pauses() {
    let t = Scenario::new();
    let map = t.inside(t.config_map("paused", "1"));
    let (app, pinned) = sync_with(&t, &[namespace(&t.inner()), map.clone()]);
    leave_only(&t, &app, &[annotated(map, PAUSED, "true")]);
    assert_held(&app, &pinned[0]);
    assert_contains(&t.cli(&["approve", "app"]).fails(), &["kept or paused"]);
}

#[test]
fn no_approval_deletes_a_namespace_around_a_kept_object_that_has_an_owner() {
    let t = Scenario::new();
    let (app, pinned) = sync_with(&t, &[namespace(&t.inner())]);
    let owner = t.api.apply(&t.inside(t.config_map("owner", "1"))).get();
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    let kept = annotated(t.inside(t.config_map("kept", "1")), KEEP, "keep");
    t.api.apply(&merged(kept, json!({"metadata": {"ownerReferences": owners}})));
    leave_only(&t, &app, &[]);
    assert_held(&app, &pinned[0]);
    assert_contains(&t.cli(&["approve", "app"]).fails(), &["kept or paused"]);
}

#[test]
fn namespace_is_held_for_an_object_that_is_itself_held() {
    let t = Scenario::new();
    let policy = json!({"spec": {"replicas": 0, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let set = merged(t.workload("StatefulSet", "db", json!({})), policy);
    let (app, pinned) = sync_with(&t, &[namespace(&t.inner()), t.inside(set)]);
    leave_only(&t, &app, &[]);
    pinned.iter().for_each(|object| assert_held(&app, object));
}

#[test]
fn what_kubernetes_never_deletes_leaves_the_inventory_with_a_note() {
    let t = Scenario::new();
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
        "metadata": {"name": "system-node-critical"}, "value": 2000001000,
    });
    let (app, objects) = sync_with(&t, &[namespace("kube-public"), class]);
    for object in &objects {
        assert!(t.api.request("DELETE", &format!("{}?dryRun=All", object.path), None).is_err());
    }
    leave_only(&t, &app, &[]);
    assert_eq!(app.inventory(), t.ids(&["anchor"]));
    let row = t.wait_listed("app", "Namespace", "kube-public", "left-behind");
    assert_contains(text(&row["reason"]), &["never deletes it"]);
}

//! An object that changes its path, its Kustomization or its API version stays the same object.

use crate::support::*;

/// Syncs the paths `a` and `b`, each with an anchor, and the ConfigMap `moving` in `a`.
fn two_paths(t: &Scenario) -> (Object, Object, Pinned) {
    t.repo
        .put("a/anchor.yaml", [t.config_map("in-a", "1")])
        .put("b/anchor.yaml", [t.config_map("in-b", "1")]);
    t.repo.put("a/moving.yaml", [t.config_map("moving", "1")]);
    let (a, b) = (t.sync("a", json!({})), t.create("b", json!({})));
    b.wait_ready();
    (a, b, t.object("ConfigMap", "moving").pin())
}

fn move_to_b(t: &Scenario) -> String {
    t.repo.remove("a/moving.yaml").put("b/moving.yaml", [t.config_map("moving", "2")]);
    t.push()
}

fn assert_moved(t: &Scenario, (a, b, moving): &(Object, Object, Pinned), revision: &str) {
    b.wait_applied(revision);
    a.wait_applied(revision);
    a.reconcile();
    assert_eq!(moving.assert_survives()["data"]["value"], "2");
    assert_eq!(moving.owner(), "b");
    assert_eq!((a.inventory(), b.inventory()), (t.ids(&["in-a"]), t.ids(&["in-b", "moving"])));
}

#[test]
fn object_moved_between_paths_keeps_its_uid_when_the_old_path_goes_first() {
    let t = Scenario::new();
    let paths @ (a, b, moving) = &two_paths(&t);
    b.set_shard("nobody".into());
    let revision = move_to_b(&t);
    a.wait_applied(&revision);
    moving.assert_survives();
    b.set_shard(Value::Null);
    assert_moved(&t, paths, &revision);
}

#[test]
fn object_moved_between_paths_keeps_its_uid_when_the_new_path_goes_first() {
    let t = Scenario::new();
    let paths @ (a, b, _) = &two_paths(&t);
    a.set_shard("nobody".into());
    let revision = move_to_b(&t);
    b.wait_field("/status/lastAttemptedRevision", revision.as_str());
    b.reconcile();
    a.set_shard(Value::Null);
    assert_moved(&t, paths, &revision);
}

#[test]
fn object_moved_to_a_suspended_kustomization_survives() {
    let t = Scenario::new();
    let paths @ (a, b, _) = &two_paths(&t);
    b.patch(json!({"spec": {"suspend": true}}));
    let revision = move_to_b(&t);
    a.wait_applied(&revision);
    b.patch(json!({"spec": {"suspend": false}}));
    assert_moved(&t, paths, &revision);
}

#[test]
fn object_moved_and_dropped_before_its_new_owner_ran_is_not_orphaned() {
    let t = Scenario::new();
    let (a, b, moving) = two_paths(&t);
    b.set_shard("nobody".into());
    a.wait_applied(&move_to_b(&t));
    t.repo.remove("b/moving.yaml");
    a.wait_applied(&t.push());
    b.set_shard(Value::Null);
    moving.wait_gone();
}

#[test]
fn peer_that_changed_and_no_longer_builds_holds_the_deletion() {
    let t = Scenario::new();
    let paths @ (a, _, moving) = &two_paths(&t);
    t.repo.write("b/typo.yaml", "{");
    a.wait_applied(&move_to_b(&t));
    assert_contains(&a.wait_condition("PruneHeld", "True"), &["moving", &format!("{}/b", t.ns)]);
    moving.assert_survives();
    t.repo.remove("b/typo.yaml");
    assert_moved(&t, paths, &t.push());
}

#[test]
fn peer_that_was_already_broken_and_has_not_changed_holds_nothing() {
    let t = Scenario::new();
    let (a, b, moving) = two_paths(&t);
    t.repo.write("b/typo.yaml", "{");
    a.wait_applied(&t.push());
    b.wait_failed("BuildFailed");
    t.repo.remove("a/moving.yaml");
    a.wait_applied(&t.push());
    moving.assert_deleted();
}

#[test]
fn object_moved_to_a_kustomization_that_the_same_commit_creates_survives() {
    let t = Scenario::new();
    let (a, b, moving) = two_paths(&t);
    b.set_shard("nobody".into());
    t.repo.put("b/child.yaml", [t.kustomization("child", json!({}))]);
    t.repo.put("child/grandchild.yaml", [t.kustomization("grandchild", json!({}))]);
    t.repo.remove("a/moving.yaml").put("grandchild/moving.yaml", [t.config_map("moving", "1")]);
    a.wait_applied(&t.push());
    b.set_shard(Value::Null);
    moving.wait_owner("grandchild");
    moving.assert_survives();
}

#[test]
fn renamed_child_kustomization_keeps_its_objects() {
    let t = Scenario::new();
    let put_child =
        |name| t.repo.put("parent/child.yaml", [t.kustomization(name, json!({"path": "./app"}))]);
    put_child("old").put("app/all.yaml", [t.config_map("a", "1"), t.service("web", json!({}))]);
    t.sync("parent", json!({}));
    t.object("Kustomization", "old").wait_ready();
    let objects = [t.object("ConfigMap", "a").pin(), t.object("Service", "web").pin()];

    put_child("new");
    let revision = t.push();
    t.object("Kustomization", "old").wait_gone();
    t.object("Kustomization", "new").wait_applied(&revision);
    for object in objects {
        object.wait_owner("new");
        object.assert_survives();
    }
}

#[test]
fn child_whose_folder_is_renamed_with_it_keeps_its_objects() {
    for new_name in ["old", "new"] {
        let t = Scenario::new();
        t.repo.put("parent/child.yaml", [t.kustomization("old", json!({}))]);
        t.repo.put("old/all.yaml", [t.config_map("stays", "1"), t.config_map("goes", "1")]);
        t.sync("parent", json!({}));
        t.object("Kustomization", "old").wait_ready();
        let stays = t.object("ConfigMap", "stays").pin();

        t.repo.put("parent/child.yaml", [t.kustomization(new_name, json!({"path": "./new"}))]);
        t.repo.remove("old").put("new/all.yaml", [t.config_map("stays", "2")]);
        t.object("Kustomization", new_name).wait_applied(&t.push());
        t.object("ConfigMap", "goes").wait_gone();
        stays.wait_owner(new_name);
        assert_eq!(stays.assert_survives()["data"]["value"], "2");
    }
}

#[test]
fn objects_of_a_removed_child_that_its_parent_now_renders_survive() {
    let t = Scenario::new();
    t.repo
        .put("parent/all.yaml", [t.kustomization("child", json!({}))])
        .put("child/a.yaml", [t.config_map("a", "1")]);
    let parent = t.sync("parent", json!({}));
    t.object("Kustomization", "child").wait_ready();
    let a = t.object("ConfigMap", "a").pin();

    t.repo.put("parent/all.yaml", [t.config_map("a", "2")]).remove("child");
    parent.wait_applied(&t.push());
    t.object("Kustomization", "child").wait_gone();
    a.wait_owner("parent");
    assert_eq!(a.assert_survives()["data"]["value"], "2");
}

#[test]
fn object_added_to_another_source_and_then_removed_from_the_first_survives() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let (a, _, moving) = two_paths(&t);
    other.repo.put("taker/moving.yaml", [t.config_map("moving", "1")]);
    other.sync("taker", json!({}));
    t.repo.remove("a/moving.yaml");
    a.wait_applied(&t.push());
    moving.wait_owner("taker");
    moving.assert_survives();
}

#[test]
fn event_that_moves_to_another_api_group_survives() {
    let t = Scenario::new();
    let about = json!({"kind": "Namespace", "name": t.ns, "namespace": t.ns});
    let common = json!({"reason": "Noted", "type": "Normal"});
    let old =
        t.manifest("v1", "Event", "note", merged(common.clone(), json!({"involvedObject": about})));
    t.repo.put("app/event.yaml", [old]);
    let app = t.sync("app", json!({}));
    let event = t.object("Event", "note").pin();

    let new = t.manifest(
        "events.k8s.io/v1",
        "Event",
        "note",
        merged(common, json!({"regarding": about})),
    );
    t.repo.put("app/event.yaml", [new]);
    app.wait_applied(&t.push());
    app.reconcile();
    event.assert_survives();
    assert_eq!(app.inventory(), [format!("{}_note_events.k8s.io_Event", t.ns)]);
}

#[test]
fn custom_resource_that_changes_its_version_survives_and_is_pruned_later() {
    let t = Scenario::new();
    t.repo
        .put("app/crd.yaml", [t.widget_crd("Namespaced", &["v1"])])
        .put("app/w.yaml", [t.widget("v1", "w")]);
    let app = t.sync("app", json!({}));
    let widget = t.api.object_of(&t.widget("v1", "w")).pin();

    t.repo
        .put("app/crd.yaml", [t.widget_crd("Namespaced", &["v1", "v2"])])
        .put("app/w.yaml", [t.widget("v2", "w")]);
    app.wait_applied(&t.push());
    widget.assert_survives();

    // The version that the inventory records stops being served as the object leaves.
    let mut crd = t.widget_crd("Namespaced", &["v1", "v2"]);
    crd["spec"]["versions"][1]["served"] = false.into();
    t.repo.put("app/crd.yaml", [crd]).remove("app/w.yaml");
    app.wait_applied(&t.push());
    widget.assert_deleted();
}

#[test]
fn cluster_scoped_custom_resource_under_a_target_namespace_survives() {
    let t = Scenario::new();
    let widget = merged(t.widget("v1", "w"), json!({"metadata": {"namespace": null}}));
    t.repo.put("app/all.yaml", [t.widget_crd("Cluster", &["v1"]), widget.clone()]);
    let app = t.sync("app", json!({"targetNamespace": t.ns}));
    let widget = t.api.object_of(&widget).pin();
    for namespace in [&t.ns, &t.ns, &t.ns, "default"] {
        app.patch(json!({"spec": {"targetNamespace": namespace}}));
        app.reconcile();
        widget.assert_survives();
    }
    assert!(app.inventory().contains(&format!("_w_{}_Widget", t.group())));
}

#[test]
fn whole_path_with_a_namespace_a_crd_and_a_claim_moves_with_nothing_held() {
    let t = Scenario::new();
    let objects = [
        namespace(&t.inner()),
        t.widget_crd("Namespaced", &["v1"]),
        t.widget("v1", "w"),
        t.claim("data", "slow"),
        annotated(t.config_map("kept", "1"), KEEP, "keep"),
    ];
    t.repo.put("a/all.yaml", objects.clone()).put("b/all.yaml", []);
    let (a, b) = (t.sync("a", json!({})), t.sync("b", json!({})));
    let live = objects.each_ref().map(|manifest| t.api.object_of(manifest).pin());

    t.repo.put("a/all.yaml", []).put("b/all.yaml", objects);
    let revision = t.push();
    b.wait_applied(&revision);
    let a = a.wait_field("/status/inventory/entries", json!([]));
    assert_ne!(condition(&a, "PruneHeld")["status"], "True");
    for object in live {
        object.assert_survives();
        assert_eq!(object.owner(), "b");
    }
}

#[test]
fn object_on_its_way_to_a_peer_survives_when_that_peer_breaks() {
    let t = Scenario::new();
    let (a, b, moving) = two_paths(&t);
    b.set_shard("nobody".into());
    a.wait_applied(&move_to_b(&t));
    t.repo.write("b/typo.yaml", "{");
    a.wait_applied(&t.push());
    assert_contains(&a.wait_condition("PruneHeld", "True"), &["moving"]);
    moving.assert_survives();
}

#[test]
fn object_moved_to_a_peer_whose_variables_are_missing_survives() {
    let t = Scenario::new();
    let (a, b, moving) = two_paths(&t);
    b.patch(
        json!({"spec": {"postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "late"}]}}}),
    );
    b.wait_failed("BuildFailed");
    t.repo.remove("a/moving.yaml").put("b/moving.yaml", [t.config_map("${value}", "2")]);
    a.wait_applied(&t.push());
    moving.assert_survives();
    t.api.apply(&t.config_map("late", "moving"));
    moving.wait_owner("b");
    moving.assert_survives();
}

#[test]
fn object_that_is_only_created_changes_hands_and_is_pruned_later() {
    let t = Scenario::new();
    let (a, _, moving) = two_paths(&t);
    let once =
        annotated(t.config_map("moving", "2"), "kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent");
    t.repo.remove("a/moving.yaml").put("b/moving.yaml", [once]);
    a.wait_applied(&t.push());
    moving.wait_owner("b");
    assert_eq!(moving.assert_survives()["data"]["value"], "1");
    t.repo.remove("b/moving.yaml");
    t.push();
    moving.wait_gone();
}

#[test]
fn objects_that_move_survive_while_many_owners_prune_at_once() {
    const OWNERS: usize = 12;
    let t = Scenario::new();
    let write = |commit: usize| {
        for owner in 0..OWNERS {
            let names =
                [format!("moving-{}", (owner + commit) % OWNERS), format!("own-{owner}-{commit}")];
            t.repo.put(&format!("app-{owner}/all.yaml"), names.map(|it| t.config_map(&it, "1")));
        }
        t.push()
    };
    let first = write(0);
    let owners = Vec::from_iter((0..OWNERS).map(|it| t.create(&format!("app-{it}"), json!({}))));
    owners.iter().for_each(|it| drop(it.wait_applied(&first)));
    let moving =
        Vec::from_iter((0..OWNERS).map(|it| t.object("ConfigMap", &format!("moving-{it}")).pin()));

    // The second comes while the runs of the first share what they know of their peers.
    write(1);
    write(2);
    for (index, owner) in owners.iter().enumerate() {
        let moved = format!("moving-{}", (index + 2) % OWNERS);
        owner.wait_inventory(t.ids(&[&moved, &format!("own-{index}-2")]));
        t.object("ConfigMap", &format!("own-{index}-0")).wait_gone();
    }
    moving.iter().for_each(|it| drop(it.assert_survives()));
}

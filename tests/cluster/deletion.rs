//! What the deletion of a Kustomization takes along.

use crate::support::*;

/// Syncs `objects`, deletes the Kustomization and waits until it has gone.
fn sync_and_delete(t: &Scenario, spec: Value, objects: &[Value]) -> Vec<Pinned> {
    t.repo.put("app/all.yaml", objects.to_vec());
    let app = t.sync("app", spec);
    let objects = objects.iter().map(|manifest| t.api.object_of(manifest).pin()).collect();
    app.delete();
    app.wait_gone();
    objects
}

#[test]
fn deletion_policy_and_prune_decide_whether_objects_go() {
    for (policy, prune, goes) in [
        (None, true, true),
        (None, false, false),
        (Some("MirrorPrune"), true, true),
        (Some("MirrorPrune"), false, false),
        (Some("Delete"), false, true),
        (Some("WaitForTermination"), false, true),
        (Some("Orphan"), true, false),
    ] {
        let t = Scenario::new();
        let spec = json!({"deletionPolicy": policy, "prune": prune});
        let objects = sync_and_delete(&t, spec, &[t.config_map("a", "1")]);
        assert_eq!(!objects[0].exists(), goes, "{policy:?} with prune: {prune}");
    }
}

#[test]
fn object_that_needs_approval_is_left_behind_and_does_not_hold_the_finalizer() {
    let t = Scenario::new();
    let objects =
        sync_and_delete(&t, json!({}), &[t.claim("data", "slow"), t.config_map("a", "1")]);
    objects[0].assert_survives();
    objects[1].assert_deleted();
}

#[test]
fn explicit_delete_policy_counts_as_approval() {
    for policy in ["Delete", "WaitForTermination"] {
        let t = Scenario::new();
        sync_and_delete(&t, json!({"deletionPolicy": policy}), &[t.claim("data", "slow")])[0]
            .assert_deleted();
    }
}

#[test]
fn explicit_delete_policy_spares_a_namespace_or_crd_that_holds_a_kept_object() {
    let t = Scenario::new();
    let inner = format!("{}-inner", t.ns);
    let kept = annotated(
        merged(t.widget("v1", "w"), json!({"metadata": {"namespace": inner}})),
        KEEP,
        "keep",
    );
    let objects = [namespace(&inner), t.widget_crd("Namespaced", &["v1"]), kept];
    for object in sync_and_delete(&t, json!({"deletionPolicy": "Delete"}), &objects) {
        object.assert_survives();
    }
}

#[test]
fn wait_for_termination_waits_for_the_objects() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [lingering(t.config_map("lingering", "1"))]);
    let app = t.sync("app", json!({"deletionPolicy": "WaitForTermination", "timeout": "1h"}));
    app.delete();
    let object = t.object("ConfigMap", "lingering");
    object.wait_terminating();
    t.repo.put("witness/w.yaml", [t.config_map("w", "1")]);
    t.sync("witness", json!({}));
    assert!(app.exists());
    object.drop_finalizers();
    app.wait_gone();
}

#[test]
fn wait_for_termination_ends_at_the_timeout() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [lingering(t.config_map("lingering", "1"))]);
    let app = t.sync("app", json!({"deletionPolicy": "WaitForTermination"}));
    app.patch(json!({"spec": {"timeout": "3s"}}));
    app.delete();
    app.wait_gone();
    assert!(t.object("ConfigMap", "lingering").get()["metadata"]["deletionTimestamp"].is_string());
}

#[test]
fn kustomization_is_deleted_after_its_source_or_while_it_does_not_build() {
    for source_is_gone in [true, false] {
        let t = Scenario::new();
        t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
        let app = t.sync("app", json!({}));
        if source_is_gone {
            t.source().delete();
            t.source().wait_gone();
        } else {
            t.repo.write("app/a.yaml", "{");
            t.push();
            app.wait_failed("BuildFailed");
        }
        assert!(t.object("ConfigMap", "a").exists());
        app.delete();
        app.wait_gone();
        assert!(!t.object("ConfigMap", "a").exists());
    }
}

#[test]
fn children_that_leave_git_take_their_objects_along_whether_or_not_their_folders_go() {
    for folders_go in [false, true] {
        let t = Scenario::new();
        let children = ["child", "sibling"].map(|name| t.kustomization(name, json!({})));
        t.repo.put("parent/children.yaml", children).put("parent/a.yaml", [t.config_map("a", "1")]);
        t.repo.put("child/grandchild.yaml", [t.kustomization("grandchild", json!({}))]);
        let family = ["child", "sibling", "grandchild"];
        for name in family {
            t.repo.put(&format!("{name}/own.yaml"), [t.config_map(name, "1")]);
        }
        t.sync("parent", json!({}));
        for name in family {
            t.object("Kustomization", name).wait_ready();
        }

        t.repo.remove("parent/children.yaml");
        for name in family.iter().filter(|_| folders_go) {
            t.repo.remove(name);
        }
        t.push();
        for name in family {
            t.object("Kustomization", name).wait_gone();
            assert!(!t.object("ConfigMap", name).exists(), "{name}");
        }
    }
}

#[test]
fn deletion_that_admission_denies_ends_at_the_timeout() {
    let t = Scenario::new();
    t.repo.put("app/all.yaml", [t.config_map("denied", "1"), t.config_map("free", "1")]);
    let app = t.sync("app", json!({}));
    let denied = t.object("ConfigMap", "denied").pin();
    t.veto_deleting(&denied);
    app.patch(json!({"spec": {"timeout": "3s"}}));
    app.delete();
    app.wait_gone();
    denied.assert_survives();
}

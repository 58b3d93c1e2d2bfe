//! Whose an object is, and what holdfast does with one that is not its own.

use crate::support::*;

const SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";

/// Installs a real Helm release `blog` that holds the ConfigMap `helms`.
fn install_release(t: &Scenario) -> Pinned {
    t.repo.write("chart/Chart.yaml", "{apiVersion: v2, name: blog, version: 1.0.0}");
    t.repo.put(
        "chart/templates/a.yaml",
        [merged(t.config_map("helms", "1"), json!({"data": {"chart": "1"}}))],
    );
    t.tool("helm3", &["install", "blog", "./chart"]).current_dir(&t.repo.dir).ok();
    t.object("ConfigMap", "helms").pin()
}

#[test]
fn adopted_deployment_loses_an_env_var_that_git_lacks() {
    for flag in ["--server-side=false", "--server-side=true"] {
        let t = Scenario::new();
        let (stays, goes) =
            (json!({"name": "STAYS", "value": "1"}), json!({"name": "GOES", "value": "1"}));
        t.repo
            .put("by-hand.yaml", [t.workload("Deployment", "web", json!({"env": [stays, goes]}))]);
        t.tool("kubectl", &["apply", flag, "-f", "by-hand.yaml"]).current_dir(&t.repo.dir).ok();
        let web = t.object("Deployment", "web").pin();

        t.repo.put("app/web.yaml", [t.workload("Deployment", "web", json!({"env": [stays]}))]);
        t.sync("app", json!({}));
        let after = web.assert_survives();
        assert_eq!(after["spec"]["template"]["spec"]["containers"][0]["env"], json!([stays]));
        assert!(!after.to_string().contains("GOES"), "{after}");
        assert_eq!(web.owner(), "app");
    }
}

#[test]
fn namespace_that_two_paths_render_alike_goes_when_the_last_one_drops_it() {
    for (first, last) in [("b", "a"), ("a", "b")] {
        let t = Scenario::new();
        let name = format!("{}-shared", t.ns);
        for path in ["a", "b"] {
            t.repo.put(&format!("{path}/anchor.yaml"), [t.config_map(path, "1")]);
            t.repo.put(&format!("{path}/shared.yaml"), [namespace(&name)]);
        }
        let both = [t.sync("a", json!({})), t.sync("b", json!({}))];
        let shared = t.object("Namespace", &name).pin();
        t.wait_listed("b", "Namespace", &name, "shared");
        assert_eq!(shared.owner(), "a");

        t.repo.remove(&format!("{first}/shared.yaml"));
        let revision = t.push();
        for kustomization in &both {
            kustomization.wait_applied(&revision);
        }
        shared.wait_field("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", last);
        shared.assert_survives();

        t.repo.remove(&format!("{last}/shared.yaml"));
        t.object("Kustomization", last).wait_applied(&t.push());
        shared.assert_deleted();
    }
}

#[test]
fn shared_object_goes_when_both_drop_it_in_one_commit() {
    let t = Scenario::new();
    for path in ["a", "b"] {
        t.repo.put(&format!("{path}/anchor.yaml"), [t.config_map(path, "1")]);
        t.repo.put(&format!("{path}/shared.yaml"), [t.config_map("shared", "1")]);
    }
    t.sync("a", json!({}));
    t.sync("b", json!({}));
    t.repo.remove("a/shared.yaml").remove("b/shared.yaml");
    t.push();
    t.object("ConfigMap", "shared").wait_gone();
}

#[test]
fn shared_object_survives_the_deletion_of_its_owner() {
    let t = Scenario::new();
    t.repo.put("app/shared.yaml", [t.config_map("shared", "1")]);
    let owner = t.sync("a", json!({"path": "./app"}));
    t.sync("b", json!({"path": "./app"}));
    let shared = t.object("ConfigMap", "shared").pin();
    owner.delete();
    owner.wait_gone();
    shared.wait_field("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", "b");
    shared.assert_survives();
}

#[test]
fn object_that_its_owner_renders_differently_is_left_and_the_rest_is_applied() {
    let t = Scenario::new();
    t.repo.put("first/all.yaml", [t.config_map("contested", "first")]);
    t.repo.put("second/all.yaml", [t.config_map("contested", "second"), t.config_map("rest", "1")]);
    t.sync("first", json!({}));
    let contested = t.object("ConfigMap", "contested").pin();
    let second = t.create("second", json!({}));
    assert_contains(&second.wait_failed("OwnedElsewhere"), &["contested", "first"]);
    assert!(t.object("ConfigMap", "rest").exists());
    assert_ne!(
        text(&t.wait_listed("second", "ConfigMap", "contested", "owned-elsewhere")["advice"]),
        ""
    );

    second.delete();
    second.wait_gone();
    assert_eq!(contested.assert_survives()["data"]["value"], "first");
}

#[test]
fn object_whose_owner_no_longer_exists_is_adopted() {
    let t = Scenario::new();
    t.repo.put("old/a.yaml", [t.config_map("a", "1")]).put("new/a.yaml", [t.config_map("a", "2")]);
    let old = t.sync("old", json!({"deletionPolicy": "Orphan"}));
    let a = t.object("ConfigMap", "a").pin();
    old.delete();
    old.wait_gone();
    t.sync("new", json!({}));
    assert_eq!(a.assert_survives()["data"]["value"], "2");
}

#[test]
fn inventory_entry_alone_deletes_nothing() {
    let t = Scenario::new();
    t.repo
        .put("app/a.yaml", [t.config_map("a", "1")])
        .put("other/b.yaml", [t.config_map("others", "1")]);
    let (app, _) = (t.sync("app", json!({})), t.sync("other", json!({})));
    let foreign =
        [t.api.apply(&t.config_map("nobodys", "1")).pin(), t.object("ConfigMap", "others").pin()];
    app.reconcile();
    let entries: Vec<_> =
        t.ids(&["a", "nobodys", "others"]).iter().map(|id| json!({"id": id, "v": "v1"})).collect();
    app.patch_status(json!({"inventory": {"entries": entries}}));
    app.wait_applied(&t.push());
    assert_eq!(app.inventory(), t.ids(&["a"]));
    for object in foreign {
        object.assert_survives();
    }
}

#[test]
fn object_of_a_live_helm_release_is_left_until_the_release_is_gone() {
    let t = Scenario::new();
    let helms = install_release(&t);
    t.repo.put("app/all.yaml", [t.config_map("helms", "2"), t.config_map("rest", "1")]);
    t.push();
    let app = t.create("app", json!({}));
    assert_contains(&app.wait_failed("OwnedElsewhere"), &["helms", "blog"]);
    assert_eq!(helms.get()["data"]["value"], "1");
    assert!(t.object("ConfigMap", "rest").exists());

    // Its labels still say Helm, which alone proves no owner.
    t.object("Secret", "sh.helm.release.v1.blog.v1").delete();
    app.reconcile();
    app.wait_ready();
    assert_eq!(helms.assert_survives()["data"]["value"], "2");
}

#[test]
fn helm_object_that_git_merges_into_is_patched_and_never_stripped_or_pruned() {
    let t = Scenario::new();
    let helms = install_release(&t);
    t.repo.put("app/patch.yaml", [annotated(t.config_map("helms", "2"), SSA, "Merge")]);
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    let app = t.sync("app", json!({}));
    assert_eq!(helms.get()["data"], json!({"value": "2", "chart": "1"}));

    t.repo.remove("app/patch.yaml");
    app.wait_applied(&t.push());
    assert_eq!(helms.assert_survives()["data"]["chart"], "1");
    assert_eq!(app.inventory(), t.ids(&["anchor"]));
}

#[test]
fn merge_keeps_kubectl_edits_and_if_not_present_only_creates() {
    let t = Scenario::new();
    let put = |value| {
        let merge = annotated(t.config_map("merge", value), SSA, "merge");
        t.repo.put(
            "app/all.yaml",
            [merge, labelled(t.config_map("once", value), SSA, "IfNotPresent")],
        );
    };
    put("1");
    let app = t.sync("app", json!({}));
    t.object("ConfigMap", "merge").patch(json!({"data": {"extra": "by hand"}}));
    put("2");
    app.wait_applied(&t.push());
    assert_eq!(
        t.object("ConfigMap", "merge").get()["data"],
        json!({"value": "2", "extra": "by hand"})
    );
    assert_eq!(t.object("ConfigMap", "once").get()["data"]["value"], "1");
}

#[test]
fn terminating_object_is_waited_for_and_then_created() {
    let t = Scenario::new();
    let dying = t.api.apply(&t.config_map("a", "old")).pin();
    dying.patch_as("operator", json!({"metadata": {"finalizers": ["example.com/wait"]}}));
    dying.delete();
    t.repo.put("app/a.yaml", [t.config_map("a", "new")]);
    let revision = t.push();
    let app = t.create("app", json!({"retryInterval": "1s"}));
    app.wait_field("/status/inventory/entries/0/v", "v1");
    assert_eq!(dying.patch(json!({"metadata": {"finalizers": null}}))["data"]["value"], "old");
    app.wait_applied(&revision);
    assert_eq!(dying.assert_recreated()["data"]["value"], "new");
}

#[test]
fn release_whose_records_are_in_another_namespace_still_owns_its_objects() {
    let (t, elsewhere) = (Scenario::new(), Scenario::new());
    let name = format!("{}-chart", t.ns);
    let labels = json!({"owner": "helm", "name": name, "status": "deployed"});
    t.api.apply(&elsewhere.manifest(
        "v1",
        "Secret",
        "record",
        json!({"metadata": {"labels": labels}}),
    ));
    let metadata = json!({
        "labels": {"helm.toolkit.fluxcd.io/name": "chart"},
        "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": t.ns},
    });
    let map = t.api.apply(&merged(t.config_map("theirs", "helm"), json!({"metadata": metadata})));
    t.repo.put("app/map.yaml", [t.config_map("theirs", "git")]);
    t.push();
    t.create("app", json!({})).wait_failed("OwnedElsewhere");
    assert_eq!(map.get()["data"]["value"], "helm");
}

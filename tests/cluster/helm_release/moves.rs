//! An object keeps its UID wherever it moves, and a release its objects whatever it is called.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::*;

/// The names of the Kustomization and of the HelmRelease that its labels give.
fn owners(object: &Value) -> [&str; 2] {
    ["kustomize", "helm"]
        .map(|group| text(&object["metadata"]["labels"][format!("{group}.toolkit.fluxcd.io/name")]))
}

#[test]
fn object_moves_from_a_kustomization_through_two_releases_and_back() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[]);
    let commit = |place: &str| {
        let own = |name: &str| {
            [t.config_map(name, "1")]
                .into_iter()
                .chain((name == place).then(|| t.config_map("moved", place)))
        };
        let releases = ["one", "two"]
            .into_iter()
            .filter(|_| place != "app" || t.object("HelmRelease", "one").exists());
        t.repo.put(
            "app/all.yaml",
            own("app").chain(releases.map(|name| t.helm_release(name, objects(own(name))))),
        );
    };
    commit("app");
    let app = t.sync("app", json!({}));
    let moved = t.object("ConfigMap", "moved").pin();
    for (place, labelled) in [("one", ["", "one"]), ("two", ["", "two"]), ("app", ["app", ""])] {
        commit(place);
        app.wait_applied(&t.push());
        moved.wait("change its owner", |it| owners(it) == labelled && it["data"]["value"] == place);
        for name in ["one", "two"] {
            let listed = if name == place { t.ids(&["moved", name]) } else { t.ids(&[name]) };
            t.object("HelmRelease", name).wait_inventory(listed);
            t.object("HelmRelease", name).wait_ready();
        }
        moved.assert_survives();
    }
    assert_eq!(moved.get()["metadata"]["annotations"], Value::Null);
}

#[test]
fn prune_waits_for_a_release_that_another_kustomization_has_yet_to_apply() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[]);
    t.repo.put(
        "app/all.yaml",
        [t.config_map("app", "1"), t.config_map("moved", "1"), t.config_map("gone", "1")],
    );
    t.repo.put("charts/all.yaml", [t.config_map("charts", "1")]);
    let (app, charts) = (t.sync("app", json!({})), t.sync("charts", json!({})));
    let moved = t.object("ConfigMap", "moved").pin();
    charts.patch(json!({"spec": {"dependsOn": [{"name": "absent"}]}}));
    charts.wait_failed("DependencyNotReady");

    t.repo.put("app/all.yaml", [t.config_map("app", "1")]);
    t.repo
        .put("charts/release.yaml", [t.helm_release("web", objects([t.config_map("moved", "2")]))]);
    app.wait_applied(&t.push());
    t.wait_listed("app", "ConfigMap", "moved", "moving");
    t.object("ConfigMap", "gone").wait_gone();
    charts.patch(json!({"spec": {"dependsOn": null}}));
    moved.wait_field("/data/value", "2");
    moved.assert_survives();
    app.wait_inventory(t.ids(&["app"]));
}

#[test]
fn kustomization_takes_the_objects_of_the_release_that_it_drops() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[]);
    t.repo.put(
        "top/all.yaml",
        [
            t.config_map("top", "1"),
            t.helm_release("web", objects([t.config_map("moved", "1"), t.config_map("gone", "1")])),
        ],
    );
    t.repo.put("app/all.yaml", [t.config_map("app", "1")]);
    let (_, app) = (t.sync("top", json!({"wait": true})), t.sync("app", json!({})));
    let moved = t.object("ConfigMap", "moved").pin();
    t.repo
        .put("top/all.yaml", [t.config_map("top", "1")])
        .put("app/moved.yaml", [t.config_map("moved", "2")]);
    app.wait_applied(&t.push());
    t.object("HelmRelease", "web").wait_gone();
    assert_eq!(owners(&moved.assert_survives()), ["app", ""]);
    assert!(!t.object("ConfigMap", "gone").exists() && t.records().is_empty());
}

#[test]
fn renamed_helm_release_hands_its_release_over() {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.push_chart("1.0.0", &[RANDOM]);
    let spec = merged(
        json!({"releaseName": "web"}),
        objects([t.hook("hook", "1", "pre-install,pre-upgrade,pre-delete")]),
    );
    let old = t.install("old", spec.clone());
    let (login, _) = (t.object("Secret", "login").pin(), node.take_runs());
    let data = login.get()["data"].take();

    let new = t.release("new", spec);
    assert_contains(&new.wait_failed("OwnedElsewhere"), &["belongs to HelmRelease", "/old"]);
    old.delete();
    old.wait_gone();
    new.wait_ready();
    login.wait("change its owner", |it| owners(it) == ["", "new"]);
    assert_eq!(
        (login.assert_survives()["data"].take(), node.take_runs(), t.history("web")),
        (data, vec![], vec!["deployed".into()])
    );
}

#[test]
fn another_name_or_namespace_uninstalls_nothing() {
    let t = Scenario::new();
    let named = t.config_map("{{ .Release.Name }}", "{{ .Release.IsInstall }}");
    let no_wait =
        json!({"releaseName": "old", "install": {"disableWait": true, "createNamespace": true}});
    let web = t.install(
        "web",
        merged(no_wait, objects([t.config_map("fixed", "1"), named, t.claim("data", "none")])),
    );
    let (fixed, data) =
        (t.object("ConfigMap", "fixed").pin(), t.object("PersistentVolumeClaim", "data").pin());

    web.upgrade(json!({"releaseName": "new"}));
    assert_eq!(
        fixed.assert_survives()["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "new"
    );
    assert!(t.value_of("new") == "true" && !t.object("ConfigMap", "old").exists());
    assert_eq!(t.records(), ["new.v1", "new.v2"]);

    web.upgrade(json!({"targetNamespace": t.inner()}));
    assert!(t.api.object("ConfigMap", &t.inner(), "fixed").exists() && !fixed.exists());
    assert_contains(&web.wait_condition("PruneHeld", "True"), &["data"]);
    data.assert_survives();

    let moved = web.upgrade(json!({"storageNamespace": t.inner()}));
    assert_eq!((t.records(), &moved["status"]["history"][0]["version"]), (vec![], &json!(3)));
    assert_contains(
        &t.cluster.tool("helm").args(["list", "-n", &t.inner()]).ok(),
        &["new", "deployed"],
    );
}

#[test]
fn release_takes_what_has_no_owner_unless_told_not_to_and_never_what_another_wants() {
    let t = Scenario::new();
    let loose = t.api.apply(&t.config_map("loose", "by hand")).pin();
    let web = t.release(
        "web",
        merged(
            json!({"install": {"disableTakeOwnership": true}}),
            objects([t.config_map("loose", "1")]),
        ),
    );
    web.wait_error(&["no part of this release", "disableTakeOwnership"]);
    assert_eq!(t.value_of("loose"), "by hand");
    web.upgrade(json!({"install": null}));
    assert_eq!(loose.assert_survives()["data"]["value"], "1");

    t.repo.put("app/all.yaml", [t.config_map("theirs", "1"), namespace(&t.inner())]);
    t.sync("app", json!({}));
    web.upgrade(objects([t.config_map("loose", "1"), namespace(&t.inner())]));
    web.patch(json!({"spec": objects([t.config_map("loose", "1"), t.config_map("theirs", "2")])}));
    web.wait_error(&["theirs", "/app owns it"]);
    assert_eq!(t.value_of("theirs"), "1");
}

#[test]
fn records_wait_for_the_helm_release_that_another_kustomization_is_about_to_make() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    t.write_chart("1.0.0", &[]);
    let named = |name| {
        [t.helm_release(
            name,
            merged(json!({"releaseName": "web"}), objects([t.config_map("a", "1")])),
        )]
    };
    t.repo.put("from/all.yaml", named("old")).put("from/b.yaml", [t.config_map("b", "1")]);
    t.sync("from", json!({"wait": true}));
    let record = t.object("Secret", "sh.helm.release.v1.web.v1").pin();
    t.repo.remove("from/all.yaml").put("to/all.yaml", named("new"));
    let to = t.create("to", json!({"dependsOn": [{"name": "absent"}]}));
    // A first look that fails is no proof that nobody wants the release.
    let (has_failed, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
    proxy.intercept(move |call| {
        if call.path.ends_with("/helmreleases") && has_failed.load(Relaxed) {
            is_over.store(true, Relaxed);
        }
        if !call.path.ends_with("/configmaps/a") || is_over.load(Relaxed) {
            return Verdict::Pass;
        }
        has_failed.store(true, Relaxed);
        Verdict::Refuse(500)
    });
    t.push();
    let old = t.object("HelmRelease", "old");
    old.wait("say what it waits for", |it| {
        text(&condition(it, "Ready")["message"]).contains("/new is about to take over")
    });

    to.patch(json!({"spec": {"dependsOn": null}}));
    old.wait_gone();
    t.object("HelmRelease", "new").wait_revision(1);
    record.assert_survives();
}

#[test]
fn helm_release_that_comes_while_an_uninstall_is_decided_gets_the_release() {
    heir_comes_at_read(0);
}

#[test]
fn helm_release_that_comes_as_an_uninstall_begins_gets_the_release() {
    heir_comes_at_read(1);
}

/// The release's object is read for a preview, and then for the uninstall.
fn heir_comes_at_read(index: usize) {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let spec = merged(json!({"releaseName": "web"}), objects([t.config_map("a", "1")]));
    let old = t.install("old", spec.clone());
    let pinned = [("Secret", "sh.helm.release.v1.web.v1"), ("ConfigMap", "a")]
        .map(|(kind, name)| t.object(kind, name).pin());

    let (api, new, deleted) = (t.api.clone(), t.helm_release("new", spec), old.clone());
    let reads = AtomicUsize::new(0);
    proxy.intercept(move |call| {
        let is_deleted =
            || deleted.find().is_some_and(|it| it["metadata"]["deletionTimestamp"].is_string());
        let is_read = call.method == "GET" && call.path.ends_with("/configmaps/a") && is_deleted();
        if is_read && reads.fetch_add(1, Relaxed) == index {
            api.apply(&new);
        }
        Verdict::Pass
    });
    old.delete();
    old.wait_gone();
    t.object("HelmRelease", "new").wait_revision(1);
    pinned.iter().for_each(|it| drop(it.assert_survives()));
}

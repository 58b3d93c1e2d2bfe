//! An object that moves to a generated artifact is never pruned on its way.

use super::REVISION;
use super::generators::{apply, folder, generator, kustomization, manifest};
use crate::support::*;

#[test]
fn an_object_that_moves_between_artifacts_keeps_its_uid() {
    let t = Scenario::new();
    t.repo.put("shop/a.yaml", [t.config_map("shop", "1"), t.config_map("moving", "1")]);
    t.repo.put("blog/a.yaml", [t.config_map("blog", "1")]);
    t.push();
    generator(&t, json!([folder("shop"), folder("blog")]), json!({}));
    let [shop, _] =
        ["shop", "blog"].map(|name| apply(&t, name)).map(|app| (app.wait_ready(), app).1);
    let moving = t.object("ConfigMap", "moving").pin();
    t.repo
        .put("shop/a.yaml", [t.config_map("shop", "1")])
        .put("blog/b.yaml", [t.config_map("moving", "1")]);
    t.push();
    moving.wait_owner("blog");
    shop.wait_inventory(t.ids(&["shop"]));
    moving.assert_survives();
}

/// A root Kustomization applies the generator, and is held back until `shop` has seen the commit.
#[test]
fn an_object_that_moves_with_a_change_of_the_generator_keeps_its_uid() {
    let copies = json!([{"from": "@repo/blog/**", "to": "@artifact/"}, {"from": "@repo/new/**", "to": "@artifact/new/"}]);
    for (artifacts, heir) in [
        (json!([folder("shop"), folder("blog"), folder("new")]), "new"),
        (json!([folder("shop"), {"name": "blog", "copy": copies}]), "blog"),
    ] {
        let t = Scenario::new();
        let root = |artifacts: Value| {
            let apps =
                artifacts.as_array().unwrap().iter().map(|it| kustomization(&t, text(&it["name"])));
            t.repo.put(
                "root/all.yaml",
                Vec::from_iter(apps).into_iter().chain([manifest(&t, artifacts, json!({}))]),
            );
        };
        root(json!([folder("shop"), folder("blog")]));
        t.repo.put("shop/a.yaml", [t.config_map("shop", "1"), t.config_map("moving", "1")]);
        t.repo.put("blog/a.yaml", [t.config_map("blog", "1")]);
        let (parent, shop) = (t.sync("root", json!({})), t.object("Kustomization", "shop"));
        shop.wait_ready();
        let moving = t.object("ConfigMap", "moving").pin();

        parent.patch(json!({"spec": {"suspend": true}}));
        root(artifacts);
        t.repo
            .put("shop/a.yaml", [t.config_map("shop", "1")])
            .put("new/a.yaml", [t.config_map("moving", "1")]);
        t.push();
        assert_contains(
            &t.wait_listed("shop", "ConfigMap", "moving", "held").to_string(),
            &["ArtifactGenerator"],
        );
        parent.patch(json!({"spec": {"suspend": false}}));
        moving.wait_owner(heir);
        shop.wait_inventory(t.ids(&["shop"]));
        moving.assert_survives();
    }
}

#[test]
fn a_prune_waits_for_an_artifact_that_a_generator_has_yet_to_create() {
    let t = Scenario::new();
    t.repo.put(
        "apps/shop/a.yaml",
        [t.config_map("shop", "1"), t.config_map("moving", "1"), t.config_map("gone", "1")],
    );
    t.repo.write("apps/broken/notes.md", "");
    t.push();
    let artifacts = json!([{"name": "{app}", "copy": [{"from": "@repo/apps/{app}/**", "to": "@artifact/", "exclude": ["*.md"]}]}]);
    generator(&t, artifacts, json!({"pathPattern": "@repo/apps/{app}"})).wait_failed("BuildFailed");
    apply(&t, "shop").wait_ready();
    apply(&t, "blog").wait_error(&["does not exist"]);
    t.api.apply(&t.manifest(
        "source.toolkit.fluxcd.io/v1",
        "ExternalArtifact",
        "theirs",
        json!({}),
    ));
    let theirs = apply(&t, "theirs").wait_error(&["has no artifact yet"]);
    // A status has whole seconds, and only what failed before the last revision holds nothing.
    let failed: chrono::DateTime<chrono::Utc> =
        text(&condition(&theirs, "Ready")["lastTransitionTime"]).parse().unwrap();
    eventually("the next second", || {
        ((chrono::Utc::now() - failed).num_seconds() > 0).then_some(()).ok_or_else(String::new)
    });
    t.repo.put("apps/shop/b.yaml", [t.config_map("more", "1")]);
    t.push();
    t.object("ConfigMap", "more").wait_exists();
    t.repo.put("apps/shop/a.yaml", [t.config_map("shop", "1"), t.config_map("moving", "1")]);
    t.push();
    t.object("ConfigMap", "gone").wait_gone();

    let moving = t.object("ConfigMap", "moving").pin();
    let probe = t.manifest("source.toolkit.fluxcd.io/v1", "ExternalArtifact", "probe", json!({}));
    let dry_run = format!("{}?dryRun=All&fieldManager=test", t.api.object_of(&probe).path);
    let is_refused =
        || t.api.request("PATCH", &dry_run, Some(("apply-patch+yaml", &probe))).is_err();
    let veto = t.veto("CREATE", "externalartifacts", json!({"expression": "false"}), is_refused);
    t.repo
        .put("apps/shop/a.yaml", [t.config_map("shop", "1")])
        .put("apps/blog/a.yaml", [t.config_map("moving", "1")]);
    t.push();
    t.wait_listed("shop", "ConfigMap", "moving", "held");
    veto.lift();
    moving.wait_owner("blog");
    moving.assert_survives();
}

#[test]
fn a_prune_waits_for_a_parent_that_changes_the_source_of_an_artifact_to_come() {
    let (t, registry, bundle) = (Scenario::new(), Registry::start(), Repo { dir: scratch_dir() });
    registry.push("app:v1", &bundle.put("apps/old/a.yaml", [t.config_map("old", "1")]).dir);
    registry.push("app:v2", &bundle.put("apps/new/a.yaml", [t.config_map("moving", "1")]).dir);
    let root = |tag: &str, apps: &[&str]| {
        let spec = json!({"url": registry.url("app"), "interval": "1h", "ref": {"tag": tag}});
        let artifacts = json!([{"name": "{app}", "copy": [{"from": "@repo/apps/{app}/**", "to": "@artifact/"}]}]);
        let sources = json!([{"alias": "repo", "kind": "OCIRepository", "name": "bundle"}]);
        let own = [
            t.served("source.toolkit.fluxcd.io/v1", "OCIRepository", "bundle", spec),
            manifest(&t, artifacts, json!({"sources": sources, "pathPattern": "@repo/apps/{app}"})),
        ];
        t.repo.put(
            "root/all.yaml",
            own.into_iter().chain(apps.iter().map(|name| kustomization(&t, name))),
        );
    };
    root("v1", &[]);
    t.repo.put("shop/a.yaml", [t.config_map("shop", "1"), t.config_map("moving", "1")]);
    let (parent, _) = (t.sync("root", json!({})), t.sync("shop", json!({})));
    t.object("ArtifactGenerator", "parts").wait_ready();
    let moving = t.object("ConfigMap", "moving").pin();

    parent.patch(json!({"spec": {"suspend": true}}));
    root("v2", &["new"]);
    t.repo.put("shop/a.yaml", [t.config_map("shop", "1")]);
    t.push();
    t.wait_listed("shop", "ConfigMap", "moving", "held");
    parent.patch(json!({"spec": {"suspend": false}}));
    moving.wait_owner("new");
    moving.assert_survives();
}

#[test]
fn apply_keeps_an_object_that_a_change_of_a_generator_is_about_to_take() {
    let t = Scenario::new();
    let root = |copy| {
        t.repo.put(
            "root/all.yaml",
            [
                manifest(&t, json!([{"name": "blog", "copy": copy}]), json!({})),
                kustomization(&t, "blog"),
            ],
        )
    };
    let copy = |folder: &str| json!({"from": format!("@repo/{folder}/**"), "to": format!("@artifact/{folder}/")});
    root(json!([copy("blog")])).put("blog/a.yaml", [t.config_map("blog", "1")]);
    t.repo.put("app/a.yaml", [t.config_map("app", "1"), t.config_map("moving", "1")]);
    let parent = t.sync("root", json!({}));
    t.object("Kustomization", "blog").wait_ready();
    t.local("apply", &[]).ok();
    let moving = t.object("ConfigMap", "moving").pin();

    parent.set_shard("behind".into());
    root(json!([copy("blog"), copy("new")])).put("new/a.yaml", [t.config_map("moving", "1")]);
    t.repo.put("app/a.yaml", [t.config_map("app", "1")]);
    t.source().wait_field(REVISION, t.push());
    let Output { stdout, stderr, .. } = t.local("apply", &["--prune"]).run();
    assert_contains(&(stdout + &stderr), &["/moving held", "ArtifactGenerator"]);
    moving.assert_survives();
}

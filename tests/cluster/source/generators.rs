//! ArtifactGenerator, and the ExternalArtifacts that it makes.

use super::{REVISION, flux, oci, served_files};
use crate::support::*;

pub fn generator(t: &Scenario, artifacts: Value, rest: Value) -> Object {
    t.api.apply(&manifest(t, artifacts, rest))
}

pub fn manifest(t: &Scenario, artifacts: Value, rest: Value) -> Value {
    let sources = json!([{"alias": "repo", "kind": "GitRepository", "name": "repo"}]);
    let spec = merged(json!({"sources": sources, "artifacts": artifacts}), rest);
    t.served("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "parts", spec)
}

/// The artifact of the folder with its name.
pub fn folder(name: &str) -> Value {
    json!({"name": name, "copy": [{"from": format!("@repo/{name}/**"), "to": "@artifact/"}]})
}

pub fn apply(t: &Scenario, name: &str) -> Object {
    t.api.apply(&kustomization(t, name))
}

pub fn kustomization(t: &Scenario, name: &str) -> Value {
    t.kustomization(
        name,
        json!({"path": "./", "sourceRef": {"kind": "ExternalArtifact", "name": name}}),
    )
}

fn revision(t: &Scenario, name: &str) -> String {
    text(t.object("ExternalArtifact", name).wait_ready().pointer(REVISION).unwrap()).into()
}

/// Returns once the generator has made its artifacts of that commit.
fn push(t: &Scenario, generator: &Object) -> Value {
    t.source().wait_field(REVISION, t.push());
    generator.reconcile()
}

#[test]
fn a_change_outside_an_artifact_makes_no_revision_and_no_write() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    t.repo
        .put("shop/a.yaml", [t.config_map("shop", "1")])
        .put("blog/a.yaml", [t.config_map("blog", "1")]);
    t.push();
    let parts = generator(&t, json!([folder("shop"), folder("blog")]), json!({}));
    let ready = parts.wait_ready();
    let (shop, blog) =
        (t.object("ExternalArtifact", "shop"), t.object("ExternalArtifact", "blog").get());
    let digest = text(&blog["status"]["artifact"]["digest"]);
    assert_eq!(revision(&t, "blog"), format!("latest@{digest}"));
    assert_eq!(ready["status"]["inventory"][0]["digest"], digest);
    assert_eq!(
        blog["metadata"]["labels"]["source.extensions.fluxcd.io/generator"],
        ready["metadata"]["uid"]
    );
    let (app, first) = (apply(&t, "shop"), revision(&t, "shop"));
    app.wait_applied(&first);

    t.repo.put("shop/a.yaml", [t.config_map("shop", "2")]);
    t.push();
    t.object("ConfigMap", "shop").wait_field("/data/value", "2");
    assert_ne!(revision(&t, "shop"), first);
    let second = shop.get();
    holdfast.restart();
    push(&t, &parts);
    assert_eq!((shop.get(), t.object("ExternalArtifact", "blog").get()), (second, blog));
    assert_contains(&flux(&t, "get artifact generators"), &["parts", "True", "2 artifact(s)"]);

    t.repo.put("shop/a.yaml", [t.config_map("shop", "3")]).commit();
    t.cli(&["reconcile", "shop"]).ok();
    assert_eq!(t.object("ConfigMap", "shop").get()["data"]["value"], "3");
}

#[test]
fn an_artifact_is_put_together_from_several_sources_and_can_take_the_revision_of_one() {
    let (t, registry) = (Scenario::sharded(), Registry::start());
    let _holdfast = t.start(&["--artifact-listen=127.0.0.1:0"]);
    t.repo.write("values.yaml", "a: {x: 1, z: 1}");
    let pushed = oci::push(&t, &registry, "latest", "1");
    oci::source(&t, &registry, "base", json!({}));
    t.repo.write("values.yaml", "a: {z: 2}");
    let commit = t.push();
    let sources = json!([
        {"alias": "repo", "kind": "GitRepository", "name": "repo"},
        {"alias": "base", "kind": "OCIRepository", "name": "base"},
    ]);
    let copy = json!([
        {"from": "@base/**", "to": "@artifact/", "exclude": ["app/**"]},
        {"from": "@repo/values.yaml", "to": "@artifact/", "strategy": "Merge"},
    ]);
    let artifacts =
        json!([{"name": "all", "copy": copy, "revision": "@base", "originRevision": "@repo"}]);
    generator(
        &t,
        artifacts,
        json!({"sources": sources, "commonMetadata": {"labels": {"team": "shop"}}}),
    )
    .wait_ready();
    let all = t.object("ExternalArtifact", "all").get();
    assert_eq!(
        Vec::from_iter(served_files(&all)),
        [("values.yaml".into(), "a:\n  x: 1\n  z: 2\n".into())]
    );
    assert_eq!((revision(&t, "all"), &all["metadata"]["labels"]["team"]), (pushed, &json!("shop")));
    assert_eq!(all["status"]["artifact"]["metadata"]["org.opencontainers.image.revision"], commit);
    assert_eq!(t.report("ea/all")["commit"]["subject"], "Change");
}

#[test]
fn artifacts_come_and_go_with_their_folders_and_take_no_object_along() {
    let t = Scenario::new();
    for name in ["Shop", "blog", "kept"] {
        t.repo.put(&format!("apps/{name}/a.yaml"), [t.config_map(&name.to_lowercase(), "1")]);
    }
    t.push();
    let artifacts =
        json!([{"name": "{app}", "copy": [{"from": "@repo/apps/{app}/**", "to": "@artifact/"}]}]);
    let parts = generator(&t, artifacts, json!({"pathPattern": "@repo/apps/{app}"}));
    parts.wait_ready();
    let [shop, blog, kept] =
        ["shop", "blog", "kept"].map(|name| t.object("ExternalArtifact", name));
    assert_eq!(shop.get()["metadata"]["labels"]["app"], "shop");
    let app = apply(&t, "blog");
    app.wait_ready();
    let applied = t.object("ConfigMap", "blog").pin();
    kept.annotate(KEEP, "keep");

    t.repo.remove("apps/blog").remove("apps/kept");
    assert_eq!(push(&t, &parts)["status"]["inventory"].as_array().unwrap().len(), 1);
    blog.wait_gone();
    app.wait_error(&["does not exist"]);
    let deleted = shop.pin();
    shop.delete();
    shop.wait_ready();
    deleted.assert_recreated();
    parts.delete();
    parts.wait_gone();
    assert!(!shop.exists() && kept.exists());
    applied.assert_survives();
}

#[test]
fn a_copy_that_fails_keeps_its_artifact_and_holds_up_no_other() {
    let t = Scenario::new();
    t.repo
        .put("shop/a.yaml", [t.config_map("shop", "1")])
        .put("blog/a.yaml", [t.config_map("blog", "1")]);
    t.push();
    let parts = generator(&t, json!([folder("shop"), folder("blog")]), json!({}));
    let (shop, first) = (apply(&t, "shop"), revision(&t, "shop"));
    shop.wait_applied(&first);
    apply(&t, "blog").wait_ready();
    let applied = t.object("ConfigMap", "shop").pin();

    t.repo.remove("shop").put("blog/a.yaml", [t.config_map("blog", "2")]);
    t.push();
    assert_contains(
        &parts.wait_failed("BuildFailed"),
        &["shop: the copy of \"@repo/shop/**\"", "no such file"],
    );
    t.object("ConfigMap", "blog").wait_field("/data/value", "2");
    assert_eq!(shop.reconcile()["status"]["lastAppliedRevision"], first);
    applied.assert_survives();
    t.repo.put("shop/a.yaml", [t.config_map("shop", "2")]);
    t.push();
    applied.wait_field("/data/value", "2");
    parts.wait_ready();
}

#[test]
fn a_generator_takes_no_artifact_of_another_no_source_of_another_namespace_and_not_its_own() {
    let t = Scenario::sharded();
    let _holdfast = t.start(&["--no-cross-namespace-refs"]);
    t.repo.write("shop/a.yaml", "");
    t.push();
    let theirs = t.api.apply(&t.manifest(
        "source.toolkit.fluxcd.io/v1",
        "ExternalArtifact",
        "shop",
        json!({"spec": {}}),
    ));
    let (before, parts) = (theirs.get(), generator(&t, json!([folder("shop")]), json!({})));
    parts.wait_error(&["is not this generator's"]);
    assert_eq!(theirs.get(), before);
    theirs.delete();
    parts.wait_ready();

    let with_source = |source| {
        generator(
            &t,
            json!([folder("shop")]),
            json!({"sources": [merged(source, json!({"alias": "repo"}))]}),
        )
    };
    with_source(json!({"kind": "GitRepository", "name": "repo", "namespace": "other"}))
        .wait_error(&["--no-cross-namespace-refs"]);
    with_source(json!({"kind": "ExternalArtifact", "name": "shop"}))
        .wait_error(&["has a cycle: shop -> shop"]);
    with_source(json!({"kind": "Bucket", "name": "absent"})).wait_failed("SourceFetchFailed");
}

#[test]
fn source_watcher_can_take_an_artifact_back() {
    let t = Scenario::new();
    t.repo.write("shop/a.yaml", "");
    t.push();
    generator(&t, json!([folder("shop")]), json!({})).wait_ready();
    let shop = t.object("ExternalArtifact", "shop");
    let theirs = merged(
        shop.get(),
        json!({"metadata": {"managedFields": null}, "status": {"artifact": {"revision": "other"}}}),
    );
    let without_force = format!("{}/status?fieldManager=source-watcher&dryRun=All", shop.path);
    t.api.request("PATCH", &without_force, Some(("apply-patch+yaml", &theirs))).unwrap();
}

#[test]
fn a_generator_that_is_disabled_keeps_its_artifacts_as_they_are() {
    let t = Scenario::new();
    t.repo.put("shop/a.yaml", [t.config_map("shop", "1")]);
    t.push();
    let parts = generator(&t, json!([folder("shop")]), json!({}));
    let first = revision(&t, "shop");
    parts.annotate("source.extensions.fluxcd.io/reconcile", "disabled");
    parts.reconcile();
    t.repo.put("shop/a.yaml", [t.config_map("shop", "2")]);
    push(&t, &parts);
    apply(&t, "shop").wait_applied(&first);
    parts.annotate("source.extensions.fluxcd.io/reconcile", Value::Null);
    t.object("ConfigMap", "shop").wait_field("/data/value", "2");

    parts.annotate(PAUSED, "true");
    parts.delete();
    parts.wait_gone();
    assert!(t.object("ExternalArtifact", "shop").exists());
}

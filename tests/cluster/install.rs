//! `holdfast install`, and what it installs.

use crate::support::*;

#[test]
fn crds_default_and_validate_as_fluxs_do() {
    let t = Scenario::sharded();
    let source = t.source().get();
    assert_eq!(source["spec"]["timeout"], "60s");
    assert_eq!(source["status"], json!({"observedGeneration": -1}));
    let spec = &t.create("app", json!({})).get()["spec"];
    assert_eq!((&spec["force"], &spec["suspend"]), (&json!(false), &Value::Null));

    let both = json!({"secretRef": {"name": "a"}, "configMapRef": {"name": "b"}});
    for (manifest, field) in [
        (t.kustomization("bad", json!({"interval": "5 minutes"})), "spec.interval"),
        (t.kustomization("bad", json!({"prune": null})), "spec.prune"),
        (t.kustomization("bad", json!({"deletionPolicy": "Maybe"})), "spec.deletionPolicy"),
        (t.kustomization("bad", json!({"kubeConfig": {}})), "spec.kubeConfig"),
        (t.kustomization("bad", json!({"kubeConfig": both})), "spec.kubeConfig"),
        (t.git_repository("bad", json!({"url": "file:///repo"})), "spec.url"),
        (t.git_repository("bad", json!({"serviceAccountName": "a"})), "serviceAccountName"),
    ] {
        let refusal = t.api.try_apply("kubectl", &manifest).err().expect(field);
        assert_contains(&refusal.message, &[field]);
    }

    assert_contains(
        &t.tool("kubectl", &["get", "gitrepo,ks"]).ok(),
        &["URL", "READY", "STATUS", "/app"],
    );
}

#[test]
fn export_holds_what_the_kustomize_base_does() {
    let dir = scratch_dir();
    std::fs::write(dir.join("all.yaml"), holdfast().args(["install", "--export"]).ok()).unwrap();
    std::fs::write(dir.join("kustomization.yaml"), "resources: [all.yaml]").unwrap();
    let exported = tool("kustomize").arg("build").arg(dir).ok();
    let base =
        tool("kustomize").args(["build", concat!(env!("CARGO_MANIFEST_DIR"), "/config")]).ok();
    assert_eq!(exported, base);
    assert_contains(&base, &[concat!("image: holdfast:", env!("CARGO_PKG_VERSION"), "\n")]);
}

#[test]
fn deployment_makes_a_pod_under_the_restricted_level() {
    let api = &Cluster::shared().api;
    let labels = api.object("Namespace", "", "holdfast-system").get()["metadata"]["labels"].take();
    assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");
    eventually("admission to let a Pod in", || {
        api.list("Pod", "holdfast-system")
            .pop()
            .ok_or_else(|| json!(api.list("Event", "holdfast-system")).to_string())
    });
}

#[test]
fn install_upgrades_its_own_objects_and_never_replaces_someone_elses_crd() {
    let cluster = Cluster::bare(&[]);
    let install = |flags: &[&str]| cluster.holdfast().arg("install").args(flags).run();
    let crd = |name| cluster.api.object("CustomResourceDefinition", "", name);
    let (theirs, ours) =
        ("gitrepositories.source.toolkit.fluxcd.io", "kustomizations.kustomize.toolkit.fluxcd.io");
    let version = |name: &str, storage: bool| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    cluster.api.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": theirs},
        "spec": {
            "group": "source.toolkit.fluxcd.io", "scope": "Namespaced", "versions": [version("v1beta2", true)],
            "names": {"kind": "GitRepository", "plural": "gitrepositories"},
        },
    }));
    let too_old = install(&[]);
    assert_eq!(too_old.code, Some(2));
    assert_contains(&too_old.stderr, &[theirs, "does not serve v1"]);

    let before = crd(theirs)
        .patch(json!({"spec": {"versions": [version("v1beta2", true), version("v1", false)]}}));
    assert_contains(
        &install(&[]).stdout,
        &[&format!("{theirs} left as it is"), &format!("{ours} created")],
    );
    assert_eq!(crd(theirs).get()["spec"], before["spec"]);
    assert_eq!(condition(&crd(ours).get(), "Established")["status"], "True");

    crd(ours).patch(json!({"spec": {"names": {"shortNames": ["outdated"]}}}));
    let upgrade = install(&["--image", "example.com/holdfast:2", "--", "--no-remote-bases"]).stdout;
    assert_contains(
        &upgrade,
        &[&format!("{ours} configured"), "Namespace/holdfast-system unchanged"],
    );
    let deployment = cluster.api.object("Deployment", "holdfast-system", "holdfast").get();
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "example.com/holdfast:2"
    );

    // Once someone applies their schema over ours, it is theirs, whatever its labels say.
    crd(ours).patch(json!({"spec": {"versions": [version("v1", true)]}}));
    let bare = install(&[]);
    assert_contains(&bare.stdout, &[&format!("{ours} left as it is")]);
    assert_contains(&bare.stderr, &["pass --image", "now runs without --no-remote-bases:"]);
}

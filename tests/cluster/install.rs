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

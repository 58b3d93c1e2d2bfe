//! A release with the rights of a ServiceAccount, or in another cluster.

use super::*;

#[test]
fn tenant_renders_applies_and_stores_with_its_own_rights() {
    let (t, other) = (Scenario::sharded(), Scenario::sharded());
    let _holdfast = t.start(&["--default-service-account=tenant", "--no-cross-namespace-refs"]);
    other.api.apply(&other.secret("theirs", json!({"password": "not-for-tenants"})));
    t.account("tenant", &["configmaps", "secrets"]);
    let web = t.install("web", objects([t.config_map("a", "1")]));

    let looked_up = format!("{{{{ (lookup `v1` `Secret` `{}` `theirs`).data }}}}", other.ns);
    web.patch(json!({"spec": objects([t.config_map("a", &looked_up)])}));
    web.wait_error(&["forbidden", ":tenant"]);
    web.patch(json!({"spec": objects([t.config_map("a", "1"), t.service("web", json!({}))])}));
    web.wait_error(&["Service/", "forbidden"]);
    web.patch(json!({"spec": {"storageNamespace": other.ns}}));
    web.wait_error(&["records", "forbidden"]);
    web.patch(json!({"spec": {"storageNamespace": null, "chart": {"spec": {"sourceRef": {"namespace": other.ns}}}}}));
    web.wait_failed("AccessDenied");
    assert!(
        t.value_of("a") == "1"
            && other.records().is_empty()
            && other.api.list("HelmChart", &other.ns).is_empty()
    );
}

#[test]
fn release_in_another_cluster_has_its_records_and_its_lookups_there() {
    let (t, remote) = (Scenario::new(), Cluster::start());
    remote.api.apply(&namespace(&t.ns));
    remote.api.apply(&t.secret("login", json!({"password": "there"})));
    let kubeconfig = remote.kubeconfig_for("holdfast-system", "holdfast", &remote.server);
    t.api.apply(&t.secret("remote", json!({"value": kubeconfig})));
    t.push_chart("1.0.0", &[RANDOM]);
    let spec = json!({"kubeConfig": {"secretRef": {"name": "remote"}}, "driftDetection": {"mode": "enabled"}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
    let a = remote.api.object("ConfigMap", &t.ns, "a");
    assert_eq!(remote.api.object("Secret", &t.ns, "login").get()["data"]["password"], "dGhlcmU=");
    assert_contains(&remote.tool("helm").args(["list", "-n", &t.ns]).ok(), &["web", "deployed"]);
    assert!(t.records().is_empty() && !t.object("ConfigMap", "a").exists());

    a.delete();
    a.wait_exists();
    web.delete();
    web.wait_gone();
    assert!(!a.exists());
}

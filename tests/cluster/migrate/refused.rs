//! What is refused before anything changes.

use super::platform::Platform;
use super::*;

/// A release of one ConfigMap, and a Kustomization that renders it.
fn ready_to_migrate(t: &Scenario) -> Release<'_> {
    let objects = [t.immutable("a", "1")];
    put_into_git(t, &objects, json!({}));
    Release::install(t, HELM_4, &objects)
}

#[track_caller]
fn assert_refused(release: &Release, name: &str, causes: &[&str]) {
    let output = migrate(release.t, &[name, "--yes"]).run();
    assert_eq!(output.code, Some(2), "{output:?}");
    assert_contains(&output.stderr, causes);
    release.assert_untouched();
}

/// Makes an account that may do anything in the namespace, and read anything anywhere.
pub fn grant_namespace(t: &Scenario, account: &str) {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    t.api.apply(&t.manifest("v1", "ServiceAccount", account, json!({})));
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    t.api.apply(&json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": t.ns}, "rules": rules}));
    for (kind, role) in [("RoleBinding", "cluster-admin"), ("ClusterRoleBinding", &t.ns)] {
        let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": t.ns}]);
        let binding =
            json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects});
        t.api.apply(&t.manifest(RBAC, kind, &t.ns, binding));
    }
}

#[test]
fn a_release_that_is_absent_pending_or_corrupt_is_refused() {
    let t = Scenario::sharded();
    let release = ready_to_migrate(&t);
    assert_refused(&release, "helm/other", &["there is no Helm release", "/other"]);
    assert_refused(&release, "helm/a,b=c", &["not a valid name"]);
    assert_refused(&release, "app/other", &["there is no App"]);
    assert_refused(&release, "cm/web", &["is not NAME, app/NAME, helm/NAME or flux"]);
    assert_contains(&migrate(&t, &["web"]).ok(), &["From: Helm release"]);

    release.record(1).patch(json!({"metadata": {"labels": {"status": "pending-upgrade"}}}));
    assert_refused(&release, "helm/web", &["is pending-upgrade"]);
    release.record(1).patch(json!({"stringData": {"release": "H4sIAAAA"}}));
    assert_refused(&release, "helm/web", &["sh.helm.release.v1.web.v1 is corrupt"]);
}

#[test]
fn a_kustomization_that_cannot_take_the_objects_as_they_are_is_refused() {
    let t = Scenario::sharded();
    let release = ready_to_migrate(&t);
    assert_contains(&t.cli(&["migrate", "helm/web", "--yes"]).fails(), &["--to"]);
    assert_contains(
        &t.cli(&["migrate", "helm/web", "--to", "a/b"]).fails(),
        &["no Kustomization a/b"],
    );

    t.repo.write("web/all.yaml", "kind: A\nkind: B\n").commit();
    assert_refused(&release, "helm/web", &["does not build", "all.yaml:2"]);
    let forced = annotated(t.immutable("a", "2"), "kustomize.toolkit.fluxcd.io/force", "enabled");
    for (object, cause) in [
        (t.config_map("other", "1"), "renders none of the release's objects"),
        (t.immutable("a", "2"), "immutable"),
        (forced, "would be recreated"),
    ] {
        t.repo.put("web/all.yaml", [object]).commit();
        assert_refused(&release, "helm/web", &[cause]);
    }
    assert!(!t.object("ConfigMap", "other").exists());
}

#[test]
fn missing_rights_are_named() {
    let t = Scenario::sharded();
    let release = ready_to_migrate(&t);
    let platform = Platform::over(&release);
    grant_namespace(&t, "tenant");
    let kubeconfig = t.kubeconfig_file(&t.ns, "tenant", &t.cluster.server);
    let refusal = migrate(&t, &[&platform.name, "--yes"]).env("KUBECONFIG", kubeconfig).fails();
    let missing = [
        "create, patch, delete validatingadmissionpolicies",
        "patch, delete charts in namespace giantswarm",
    ];
    assert_contains(&refusal, &missing);
    release.assert_untouched();
    platform.assert_in_charge();
}

#[test]
fn what_someone_else_would_put_back_is_refused() {
    let t = Scenario::sharded();
    let release = ready_to_migrate(&t);
    let owner = t.api.apply(&t.helm_release("web", json!({})));
    assert_refused(&release, "helm/web", &["HelmRelease", "suspend it first"]);
    owner.patch(json!({"spec": {"suspend": true}}));

    let platform = Platform::over(&release);
    assert_refused(&release, "helm/web", &["migrate its App instead"]);
    t.create("apps", json!({}));
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": t.ns});
    platform.app.patch(json!({"metadata": {"labels": labels}}));
    assert_refused(&release, &platform.name, &["/apps would put App"]);
    let annotations =
        json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": t.ns});
    platform.app.patch(json!({"metadata": {"labels": null, "annotations": annotations}}));
    assert_refused(&release, &platform.name, &["Helm release", "would put App"]);
    platform.assert_in_charge();
}

#[test]
fn an_app_whose_cluster_cannot_be_reached_is_refused() {
    let t = Scenario::sharded();
    let release = ready_to_migrate(&t);
    let secret = json!({"name": "far", "namespace": t.ns});
    let platform = Platform::through(&release, &t, json!({"inCluster": false, "secret": secret}));
    assert_refused(&release, &platform.name, &["/far: it does not exist"]);

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig =
        t.cluster.kubeconfig_for("holdfast-system", "holdfast", &format!("https://{closed}"));
    t.api.apply(&t.secret("far", json!({"kubeConfig": kubeconfig})));
    assert_refused(&release, &platform.name, &["the cluster of App", "cannot be reached"]);
    platform.assert_in_charge();
}

#[test]
fn a_cluster_without_admission_policies_is_refused() {
    let cluster = Cluster::bare(&["--no-admission-policies"]);
    cluster.holdfast().arg("install").ok();
    let t = Scenario::on(&cluster);
    let release = ready_to_migrate(&t);
    assert_contains(&migrate(&t, &["helm/web", "--yes"]).fails(), &["ValidatingAdmissionPolicy"]);
    assert!(release.is_listed() && !release.progress().exists());
}

#[test]
fn a_guard_that_never_bites_is_taken_down_again() {
    let t = Scenario::sharded();
    let release = ready_to_migrate(&t);
    let platform = Platform::over(&release);
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| match call.is_dry_run() && call.path.ends_with("/secrets") {
        true => Verdict::Refuse(422),
        false => Verdict::Pass,
    });
    let kubeconfig = t.kubeconfig_file("holdfast-system", "holdfast", proxy.url());
    let refusal = migrate(&t, &[&platform.name, "--yes"]).env("KUBECONFIG", kubeconfig).fails();
    assert_contains(&refusal, &["does not enforce a ValidatingAdmissionPolicy"]);
    release.assert_untouched();
    platform.assert_in_charge();
}

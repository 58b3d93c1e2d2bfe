//! `holdfast migrate flux` reads the whole cluster, so it has a control plane of its own.

use super::takeover::{hold_lease, leave_as_flux};
use crate::support::*;

#[test]
fn migrate_flux_tells_what_is_supported_and_what_would_change_and_changes_nothing() {
    let t = Scenario::on(&Cluster::bare(&[]));
    let migrate = || t.cluster.holdfast().args(["migrate", "flux"]).run();
    assert_contains(&migrate().stderr, &["is Flux 2 installed?"]);
    t.cluster.holdfast().arg("install").ok();

    let applied = ["same", "edited", "dropped", "moved"].map(|name| t.config_map(name, "1"));
    t.repo.put("app/all.yaml", applied.clone());
    let (app, objects) = leave_as_flux(&t, &applied, &t.push());
    hold_lease(&t, 3600);
    let everything = || -> Vec<_> {
        let all = objects.iter().map(|it| &**it).chain([&app, t.source()]);
        all.map(Object::get).chain(t.api.list("Secret", &t.ns)).collect()
    };
    let before = everything();
    let clean = migrate();
    assert_eq!(clean.code, Some(0), "{clean:?}");
    assert_contains(
        &clean.stdout,
        &["/repo: supported", "/app: supported", "changes nothing", "holds its Lease"],
    );

    let next = [("same", "1"), ("edited", "2"), ("new", "1")];
    t.repo.put("app/all.yaml", next.map(|(name, value)| t.config_map(name, value)));
    t.repo
        .put("heir/a.yaml", [t.config_map("moved", "1")])
        .write("broken/a.yaml", "kind: [")
        .commit();
    t.create("heir", json!({}));
    t.create("broken", json!({}));
    t.create("cloud", json!({"kubeConfig": {"configMapRef": {"name": "eks"}}}));
    t.api.apply(&t.git_repository("azure", json!({"provider": "azure"})));
    let args = json!({"args": ["--concurrent=4", "--no-remote-bases=true"]});
    t.api.apply(&t.workload("Deployment", "kustomize-controller", args));
    t.api.apply(&t.deployment("source-controller", 0));
    let closed = json!({"spec": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}]}});
    t.api.apply(&t.manifest("networking.k8s.io/v1", "NetworkPolicy", "allow-egress", closed));

    let Output { code, stdout, stderr } = migrate();
    assert_eq!(code, Some(2));
    assert_contains(&stderr, &["4 of 7 objects stand in the way"]);
    assert_contains(
        &stdout,
        &[
            "/edited configured",
            "/new created",
            "/dropped held: it may have moved to",
            "/moved adopted",
            "/broken: would fail",
            "/cloud: not supported\n  spec.kubeConfig.configMapRef",
            "/azure: not supported\n  spec.provider",
            "/allow-egress: ",
            "kustomize-controller has: --no-remote-bases=true\n",
        ],
    );
    assert!(!stdout.contains("/same") && !stdout.contains("/moved deleted"), "{stdout}");
    t.object("Kustomization", "broken").delete();
    assert_contains(&migrate().stdout, &["/dropped deleted"]);
    assert_eq!(everything(), before);
    assert!(!t.object("ConfigMap", "new").exists());
}

#[test]
fn migrate_flux_reads_the_installation_that_the_flux_cli_makes() {
    let t = Scenario::on(&Cluster::with_flux(&[]));
    let spec = json!({"spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "web"}, "kubeConfig": {"configMapRef": {"name": "eks"}}}});
    t.api.apply(&t.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", spec));
    let oci = |name, provider| {
        t.source_of(
            "OCIRepository",
            name,
            json!({"url": "oci://127.0.0.1:1/web", "provider": provider}),
        )
    };
    oci("web", "generic");
    oci("cloud", "aws");
    for kind in ["Kustomization", "GitRepository"] {
        t.api.list(kind, "");
    }

    let Output { code, stdout, .. } = t.cluster.holdfast().args(["migrate", "flux"]).run();
    assert_contains(
        &stdout,
        &[
            "--events-addr=http://notification-controller.flux-system.svc",
            "NetworkPolicy/flux-system/allow-egress: would fail",
            "/web: needs Flux's own controller\n  spec.kubeConfig.configMapRef",
            "helm-controller must stay, for 1 HelmRelease.",
            "these can go: kustomize-controller, notification-controller.",
            "/web: supported",
            "/cloud: needs Flux's own controller\n  spec.provider: aws",
            "source-controller must stay, for 2 OCIRepository.",
        ],
    );
    assert_eq!(code, Some(2));
    t.object("OCIRepository", "cloud").delete();
    let without = t.cluster.holdfast().args(["migrate", "flux"]).run().stdout;
    assert_contains(&without, &["keep source-controller, or give holdfast --artifact-listen"]);
    t.object("HelmRelease", "web").patch(json!({"spec": {"kubeConfig": null}}));
    let all = t.cluster.holdfast().args(["migrate", "flux"]).run().stdout;
    assert_contains(&all, &["can go: kustomize-controller, source-controller, helm-controller, "]);
}

#[test]
fn migrate_flux_tells_which_release_is_kept_and_which_is_upgraded() {
    let t = Scenario::on(&Cluster::start());
    t.push_chart("1.0.0", &[]);
    for (name, wanted) in [("same", "same"), ("changed", "other")] {
        let file = scratch_dir().join("values.json");
        std::fs::write(&file, values([t.config_map(name, "1")]).to_string()).unwrap();
        t.tool("helm", &["install", name, "-f"]).arg(file).arg(t.repo.dir.join("chart")).ok();
        t.release(name, objects([t.config_map(wanted, "1")]));
        let chart =
            json!({"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "repo"}});
        t.source_of("HelmChart", &format!("{}-{name}", t.ns), chart);
    }

    let everything = || ["ConfigMap", "Secret", "HelmRelease"].map(|kind| t.api.list(kind, &t.ns));
    t.object("ConfigMap", "kube-root-ca.crt").wait_exists();
    let before = everything();
    assert_contains(
        &t.cluster.holdfast().args(["migrate", "flux"]).ok(),
        &[
            "/same: supported\n  revision 1 of its release is kept, with no render and no hook",
            "/changed: supported\n  it is due for an upgrade, with chart web@1.0.0",
            "/other created",
            "/changed leaves the release",
        ],
    );
    assert_eq!(everything(), before);
}

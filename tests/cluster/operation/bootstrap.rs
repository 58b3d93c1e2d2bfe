//! `holdfast bootstrap` on an empty cluster, and on what kubectl or Helm installed.

use std::process::Command;

use super::CONFIG;
use super::kubelet::Kubelet;
use crate::support::*;

/// They share a control plane, and each leaves it without holdfast.
#[test]
fn bootstrap_owns_an_installation_of_any_origin() {
    let cluster = Cluster::bare(&[]);
    from_nothing_and_following_releases(&Scenario::on(&cluster));
    from_kubectl(&Scenario::on(&cluster));
    from_a_registry(&Scenario::on(&cluster));
    from_helm(&Scenario::on(&cluster));
}

fn bootstrap(t: &Scenario, flags: &[&str]) -> Command {
    let mut command = t.cli(&["bootstrap", "--url", &t.git.url("repo"), "--path", "./cluster"]);
    command.args(flags);
    command
}

fn commit(t: &Scenario, image: &str) -> String {
    t.repo.write("cluster/holdfast.yaml", t.cli(&["install", "--export", "--image", image]).ok());
    t.repo.commit()
}

fn from_nothing_and_following_releases(t: &Scenario) {
    let advice =
        format!("holdfast install --export -n {} --image IMAGE > ./cluster/holdfast.yaml", t.ns);
    for file in ["elsewhere/a.yaml", "cluster/a.yaml"] {
        t.repo.put(file, [t.config_map("a", "1")]).commit();
        assert_contains(&bootstrap(t, &["--branch=master"]).fails(), &[&advice]);
    }
    assert_contains(&bootstrap(t, &["--branch=typo"]).fails(), &["typo"]);
    assert_eq!(t.api.list("CustomResourceDefinition", "").len(), 0);

    commit(t, "holdfast:1");
    t.repo.git(&["tag", "v1.0.0"]);
    let first = bootstrap(t, &["--semver=1.x", "--interval=1s", "--no-wait"]).run();
    assert_eq!(first.code, Some(0), "{}", first.stderr);
    assert_contains(&first.stderr, &["someone else installed Namespace/", "restricted Pods"]);
    let mut kubelet = Kubelet::new(&t.cluster, &t.ns);
    kubelet.expect(&[("holdfast:1", "leading")]);
    commit(t, "holdfast:2");
    t.repo.git(&["tag", "v1.1.0"]);
    kubelet.expect(&[("holdfast:2", "leading")]);

    let elsewhere = t.cluster.holdfast().args(["install", "-n", "other"]).fails();
    assert_contains(&elsewhere, &["installed in the namespace", &t.ns]);
    let managed = t.object("ConfigMap", "a").pin();
    let mut outside = t.cluster.holdfast();
    outside.args(["run", "--listen=127.0.0.1:0", "--log-format=json"]);
    let awaited = Holdfast::spawn(outside).wait_log("waiting for the Lease")["lease"].take();
    assert_eq!(awaited, format!("{}/holdfast", t.ns));

    t.repo.write("stage/holdfast.yaml", t.cli(&["install", "--export", "--image=holdfast:2"]).ok());
    t.repo.commit();
    let switch = ["bootstrap", "--url", &t.git.url("repo"), "--branch=master", "--path=stage"];
    assert_contains(&t.cli(&switch).fails(), &["./cluster", "could prune ConfigMap/"]);

    let moved = format!("{}/", t.git.url("repo"));
    t.cli(&["bootstrap", "--url", &moved, "--semver=1.x", "--path=cluster"]).ok();

    let pod =
        json!({"serviceAccountName": "holdfast", "containers": [{"name": "a", "image": "a"}]});
    let labels = json!({"app": "shard"});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    t.api.apply(&t.manifest("apps/v1", "Deployment", "shard", json!({"spec": spec})));
    assert_contains(&t.cli(&["uninstall"]).ok(), &["/shard: it runs under holdfast's account"]);
    t.cluster.holdfast().args(["uninstall", "--yes"]).ok();
    // Without their finalizers these go at once, and then nothing needs the CRDs.
    t.tool("kubectl", &["delete", "kustomization,gitrepository", "holdfast"]).ok();
    t.cli(&["uninstall", "--yes"]).ok();
    managed.assert_survives();
    eventually("the CRDs to go", || match t.api.list("CustomResourceDefinition", "").len() {
        0 => Ok(()),
        left => Err(left.to_string()),
    });
}

fn from_kubectl(t: &Scenario) {
    commit(t, "holdfast:1");
    t.tool("kubectl", &["apply", "-f"]).arg(t.repo.dir.join("cluster/holdfast.yaml")).ok();
    assert_inherited_in_place(t);
    t.cli(&["uninstall", "--yes"]).ok();
    t.tool("kubectl", &["delete", "kustomization,gitrepository", "holdfast"]).ok();
}

fn from_a_registry(t: &Scenario) {
    let registry = Registry::start();
    let release = |version: &str| {
        commit(t, &format!("holdfast:{version}"));
        registry.push(&format!("site:1.{version}.0"), &t.repo.dir);
    };
    let bootstrap = |flags: &[&str]| {
        let mut command =
            t.cli(&["bootstrap", "--url", &registry.url("site"), "--path=cluster", "--insecure"]);
        command.args(flags);
        command
    };
    release("1");
    assert_contains(&bootstrap(&["--branch=main"]).fails(), &["no branches"]);
    assert_contains(&bootstrap(&[]).fails(), &["no tag \"latest\""]);
    bootstrap(&["--semver=1.x", "--interval=1s", "--no-wait"]).ok();
    let mut kubelet = Kubelet::new(&t.cluster, &t.ns);
    kubelet.expect(&[("holdfast:1", "leading")]);
    release("2");
    kubelet.expect(&[("holdfast:2", "leading")]);
    assert_contains(
        &bootstrap(&["--tag=1.2.0"]).ok(),
        &["manages itself from cluster at 1.2.0@sha256:"],
    );
    registry.push("site:prod", &t.repo.put("cluster/a.yaml", [t.config_map("prod", "1")]).dir);
    bootstrap(&["--tag=prod"]).ok();
    assert_contains(&bootstrap(&["--tag=1.2.0"]).fails(), &["could prune ConfigMap/"]);
    t.cli(&["uninstall", "--yes"]).ok();
    t.tool("kubectl", &["delete", "kustomization,ocirepository", "holdfast"]).ok();
}

fn from_helm(t: &Scenario) {
    commit(t, "holdfast:1");
    t.tool("helm", &["install", "gitops", &format!("{CONFIG}/chart"), "--set=image=holdfast:1"])
        .ok();
    assert_contains(&t.cli(&["uninstall"]).run().stderr, &["helm uninstall gitops"]);
    let _running = assert_inherited_in_place(t);
    assert_eq!(t.tool("helm", &["list", "--short"]).ok(), "");
}

fn assert_inherited_in_place(t: &Scenario) -> Kubelet {
    let mut kubelet = Kubelet::new(&t.cluster, &t.ns);
    kubelet.expect(&[("holdfast:1", "leading")]);
    let deployment = t.object("Deployment", "holdfast").pin();
    let before = deployment.get()["spec"].take();
    bootstrap(t, &["--branch=master", "--timeout=90s"]).ok();
    assert_eq!(
        (deployment.owner().as_str(), &deployment.assert_survives()["spec"]),
        ("holdfast", &before)
    );
    kubelet
}

//! On a control plane of its own, since Flux's Lease concerns a holdfast that has no shard.

use chrono::{SecondsFormat, Utc};

use crate::support::*;

const FLUX: &str = "kustomize-controller";
const LEASE: &str = "kustomize-controller-leader-election";
const STANDING_BY: &str = "leaving every Kustomization to kustomize-controller";

/// Takes or renews the Lease as client-go does.
pub fn hold_lease(t: &Scenario, seconds: u32) -> Object {
    hold(t, LEASE, seconds)
}

pub fn hold(t: &Scenario, lease: &str, seconds: u32) -> Object {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    let spec =
        json!({"holderIdentity": "flux-0_1", "leaseDurationSeconds": seconds, "renewTime": now});
    t.api.apply(&t.manifest("coordination.k8s.io/v1", "Lease", lease, json!({"spec": spec})))
}

fn wait_held_by_holdfast(lease: &Object) -> Value {
    lease.wait("be holdfast's", |it| text(&it["spec"]["holderIdentity"]).starts_with("holdfast_"))
}

/// Applies the objects and writes the Kustomization `app` as kustomize-controller leaves them.
pub fn leave_as_flux(t: &Scenario, manifests: &[Value], revision: &str) -> (Object, Vec<Pinned>) {
    let (mut objects, mut entries) = (Vec::new(), Vec::new());
    for manifest in manifests {
        let owned = labelled(manifest.clone(), "kustomize.toolkit.fluxcd.io/name", "app");
        let owned = labelled(owned, "kustomize.toolkit.fluxcd.io/namespace", &t.ns);
        objects.push(t.api.try_apply(FLUX, &owned).unwrap().pin());
        let api_version = text(&manifest["apiVersion"]);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let (meta, kind) = (&manifest["metadata"], text(&manifest["kind"]));
        let name = text(&meta["name"]).replace(':', "__");
        let id = format!("{}_{name}_{group}_{kind}", text(&meta["namespace"]));
        entries.push(json!({"id": id, "v": version}));
    }
    let finalizer = json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}});
    let app = t.api.apply(&merged(t.kustomization("app", json!({"wait": true})), finalizer));
    let then = "2026-01-01T00:00:00Z";
    app.patch_status(json!({
        "observedGeneration": 1, "inventory": {"entries": entries},
        "lastAppliedRevision": revision, "lastAttemptedRevision": revision,
        "conditions": [{
            "type": "Ready", "status": "True", "reason": "ReconciliationSucceeded",
            "message": format!("Applied revision: {revision}"),
            "observedGeneration": 1, "lastTransitionTime": then,
        }],
        "history": [{
            "digest": format!("sha256:{}", "0".repeat(64)), "firstReconciled": then,
            "lastReconciled": then, "lastReconciledDuration": "61.5ms", "totalReconciliations": 9,
            "lastReconciledStatus": "ReconciliationSucceeded", "metadata": {"revision": revision},
        }],
    }));
    (app, objects)
}

/// The manifests in Git, each with what Flux sends for it.
fn installation(t: &Scenario) -> (Vec<Value>, Vec<Value>) {
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "team:reader"}, "rules": [],
    });
    let same = [role, t.config_map("a", "1"), t.deployment("web", 0)];
    let tidied = [
        (
            t.service("web", json!({})),
            t.service("web", json!({"ports": [{"port": 80, "protocol": "TCP"}]})),
        ),
        (
            t.secret("s", json!({"k": "v"})),
            t.manifest("v1", "Secret", "s", json!({"data": {"k": "dg=="}})),
        ),
    ];
    same.into_iter().map(|manifest| (manifest.clone(), manifest)).chain(tidied).unzip()
}

#[test]
fn takeover_waits_for_fluxs_lease_changes_no_object_and_keeps_flux_on_standby() {
    let t = Scenario::on(&Cluster::start());
    let (in_git, as_applied) = installation(&t);
    t.repo.put("app/all.yaml", in_git);
    let revision = t.push();
    let (app, objects) = leave_as_flux(&t, &as_applied, &revision);
    t.object("Deployment", "web").wait_condition("Available", "True");
    t.object("Deployment", "web").wait("be rolled out", |it| {
        condition(it, "Progressing")["reason"] == "NewReplicaSetAvailable"
    });
    let versions =
        || -> Vec<_> { objects.iter().map(|it| it.assert_survives()["metadata"].take()).collect() };
    let (before, inventory, lease) = (versions(), app.inventory(), hold_lease(&t, 3600));

    let mut holdfast = Holdfast::start(&t.cluster, &t.cluster.server, &["--leader-elect=false"]);
    let wait_standing_by = |holdfast: &Holdfast, times: usize| {
        eventually("holdfast to say why it waits", || {
            let log = holdfast.log();
            (log.matches(STANDING_BY).count() == times).then_some(()).ok_or(log)
        });
    };
    wait_standing_by(&holdfast, 1);
    let assert_left_alone = || {
        let token = app.request_reconcile();
        let untouched = app.get();
        t.source().reconcile();
        assert_eq!(app.get(), untouched);
        token
    };
    let token = assert_left_alone();

    hold_lease(&t, 1);
    app.wait_field("/status/lastHandledReconcileAt", token);
    app.wait_condition("Healthy", "True");
    app.wait_applied(&revision);
    assert_eq!((versions(), app.inventory()), (before, inventory));

    let first = wait_held_by_holdfast(&lease)["spec"]["holderIdentity"].take();
    holdfast.signal("TERM");
    holdfast.wait_exit();
    assert_eq!(lease.get()["spec"]["holderIdentity"], first, "a restart gives Flux no opening");
    holdfast.restart();
    lease.wait("pass to the new process", |it| it["spec"]["holderIdentity"] != first);

    hold_lease(&t, 3600);
    wait_standing_by(&holdfast, 2);
    assert_left_alone();
    lease.patch(json!({"spec": {"holderIdentity": ""}}));
    t.repo.put("app/all.yaml", [t.config_map("a", "1")]);
    app.wait_applied(&t.push());
    assert_eq!(objects.iter().filter(|object| object.exists()).count(), 1);
    wait_held_by_holdfast(&lease);
}

#[test]
fn with_a_shard_holdfast_works_beside_flux_and_leaves_it_its_lease() {
    let t = Scenario::sharded();
    let lease = hold_lease(&t, 3600);
    let _holdfast = t.start(&[]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let released = lease.patch(json!({"spec": {"holderIdentity": ""}}));
    app.reconcile();
    assert_eq!(lease.get(), released);
    lease.delete();
}

#[test]
fn a_flux_with_a_shard_is_waited_for_by_a_holdfast_with_none_or_the_same() {
    const SHARD: &str = "--watch-label-selector=!sharding.fluxcd.io/key";
    let name = format!("{LEASE}-42da7484");
    let cluster = Cluster::start();
    for flag in ["--leader-elect=false", SHARD] {
        let t = Scenario::on(&cluster);
        t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
        let (revision, lease) = (t.push(), hold(&t, &name, 3600));
        let app = t.create("app", json!({}));
        [&app, t.source()].iter().for_each(|it| it.set_shard(Value::Null));
        let holdfast = Holdfast::start(&t.cluster, &t.cluster.server, &[flag]);
        eventually("holdfast to say why it waits", || {
            holdfast.log().contains(STANDING_BY).then_some(()).ok_or(holdfast.log())
        });
        t.source().reconcile();
        assert!(!t.object("ConfigMap", "a").exists());
        assert_contains(&t.cli(&["migrate", "flux"]).ok(), &[&name]);
        hold(&t, &name, 1);
        app.wait_applied(&revision);
        wait_held_by_holdfast(&lease);
    }
}

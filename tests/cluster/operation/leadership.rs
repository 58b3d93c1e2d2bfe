//! Leader election, shards, and which release may take over from which.

use std::process::Command;

use crate::support::*;

const LEADING: &str = "leading";
const WAITING: &str = "waiting for the Lease";

/// A replica with default leader election, at home in the scenario's namespace.
fn replica(t: &Scenario, server: &str) -> Command {
    let selector = format!("--watch-label-selector={SHARD_LABEL}={}", t.ns);
    let mut command = Holdfast::command(&t.cluster, server, &[&selector]);
    command.env("POD_NAMESPACE", &t.ns).env("TMPDIR", scratch_dir());
    command
}

fn lease(t: &Scenario, replica: &Holdfast) -> Object {
    let key = replica.wait_log(WAITING)["lease"].take();
    let (namespace, name) = text(&key).split_once('/').unwrap();
    t.api.object("Lease", namespace, name)
}

fn writes(proxy: &Proxy) -> Vec<Call> {
    proxy.take_calls().into_iter().filter(Call::is_write).collect()
}

fn assert_applies(t: &Scenario, app: &Object, value: &str) {
    t.repo.put("app/a.yaml", [t.config_map("a", value)]);
    app.wait_applied(&t.push());
    assert_eq!(t.object("ConfigMap", "a").get()["data"]["value"], value);
}

#[test]
fn standby_is_ready_writes_nothing_and_takes_over_from_a_clean_stop() {
    let t = Scenario::sharded();
    let (first_proxy, second_proxy) = (Proxy::start(&t.cluster), Proxy::start(&t.cluster));
    let mut first = Holdfast::spawn(replica(&t, first_proxy.url()));
    first.wait_log(LEADING);
    let second = Holdfast::spawn(replica(&t, second_proxy.url()));
    second.wait_log(WAITING);
    assert_eq!(first.get("/readyz"), (200, "leading\n".into()));
    assert_eq!(second.get("/readyz"), (200, "standing by\n".into()));

    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    assert_eq!(writes(&second_proxy).len(), 0);
    assert!(!second.get("/metrics").1.contains("kind="));

    // Only a release can end this Lease during the test.
    lease(&t, &first).patch(json!({"spec": {"leaseDurationSeconds": 3600}}));
    first.signal("TERM");
    assert!(first.wait_exit().success());
    let last = writes(&first_proxy).pop().unwrap();
    assert_eq!(last.json()[1], json!({"op": "add", "path": "/spec/holderIdentity", "value": ""}));
    assert_applies(&t, &app, "2");
}

#[test]
fn leader_that_cannot_renew_stops_before_another_begins_and_can_lead_again() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let first = Holdfast::spawn(replica(&t, proxy.url()));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let second = Holdfast::spawn(replica(&t, &t.cluster.server));
    second.wait_log(WAITING);

    let is_lease = |call: &Call| call.path.contains("/leases");
    proxy.intercept(
        move |call| if call.is_write() && is_lease(call) { Verdict::Hang } else { Verdict::Pass },
    );
    let began = second.wait_log(LEADING);
    let stopped = first.wait_log("stopped writing: the Lease is lost");
    assert!(text(&stopped["timestamp"]) < text(&began["timestamp"]), "{stopped} {began}");
    proxy.take_calls();
    assert_applies(&t, &app, "2");
    let late: Vec<_> = writes(&proxy).into_iter().filter(|call| !is_lease(call)).collect();
    assert!(late.is_empty(), "{late:?}");

    proxy.pass_all();
    second.signal("TERM");
    eventually("the first to lead again", || match first.get("/readyz").1 {
        role if role.starts_with(LEADING) => Ok(()),
        role => Err(role),
    });
    assert_applies(&t, &app, "3");
}

#[test]
fn leader_that_wakes_from_a_freeze_longer_than_its_lease_writes_nothing() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let first = Holdfast::spawn(replica(&t, proxy.url()));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({"interval": "1s"}));
    let second = Holdfast::spawn(replica(&t, &t.cluster.server));
    first.signal("STOP");
    // To the frozen one, this is drift from the revision that it knows.
    assert_applies(&t, &app, "2");
    second.wait_log(LEADING);
    proxy.take_calls();
    first.signal("CONT");
    first.wait_log("stopped writing: the Lease is lost");
    assert_applies(&t, &app, "3");
    let late = writes(&proxy);
    assert!(late.is_empty(), "{late:?}");
}

#[test]
fn process_restarted_after_a_kill_does_not_wait_for_its_own_lease() {
    let t = Scenario::sharded();
    let mut command = replica(&t, &t.cluster.server);
    command.env("POD_NAMESPACE", format!("{}-missing", t.ns));
    let mut holdfast = Holdfast::spawn(command);
    holdfast.wait_log(LEADING);
    lease(&t, &holdfast).patch(json!({"spec": {"leaseDurationSeconds": 3600}}));
    holdfast.restart();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.sync("app", json!({}));
}

#[test]
fn shards_lead_side_by_side_and_a_live_neighbour_keeps_its_lease() {
    let (t, other, temporary) = (Scenario::sharded(), Scenario::sharded(), scratch_dir());
    let start = |shard: &Scenario| {
        let mut command = replica(shard, &t.cluster.server);
        command.env("POD_NAMESPACE", &t.ns).env("TMPDIR", &temporary);
        Holdfast::spawn(command)
    };
    let shards = [start(&t), start(&other)];
    let identities = shards.each_ref().map(|shard| shard.wait_log(LEADING)["identity"].take());
    let standby = start(&t);
    standby.wait_log(WAITING);
    for ((scenario, shard), identity) in [&t, &other].into_iter().zip(&shards).zip(identities) {
        scenario.repo.put("app/a.yaml", [scenario.config_map("a", "1")]);
        scenario.sync("app", json!({}));
        assert_eq!(lease(&t, shard).get()["spec"]["holderIdentity"], identity);
    }
    assert_eq!(standby.get("/readyz").1, "standing by\n");
}

fn held_lease(t: &Scenario, name: &str, seconds: u32) -> Object {
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
    let spec = json!({"holderIdentity": "holdfast_other", "leaseDurationSeconds": seconds, "renewTime": now});
    t.api.apply(&t.manifest("coordination.k8s.io/v1", "Lease", name, json!({"spec": spec})))
}

#[test]
fn shard_stands_by_for_as_long_as_a_holdfast_without_one_leads() {
    let t = Scenario::sharded();
    let shard = Holdfast::spawn(replica(&t, &t.cluster.server));
    shard.wait_log(LEADING);
    let unsharded = held_lease(&t, "holdfast", 3600);
    shard.wait_log("standing by while a holdfast without a shard leads");
    assert_eq!(shard.get("/readyz"), (200, "standing by\n".into()));

    unsharded.patch(json!({"spec": {"holderIdentity": ""}}));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.sync("app", json!({}));
}

#[test]
fn lease_that_is_deleted_protects_its_holder_for_its_duration() {
    let t = Scenario::sharded();
    let mut first = Holdfast::spawn(replica(&t, &t.cluster.server));
    let name = lease(&t, &first).wait_exists()["metadata"]["name"].take();
    first.kill();
    held_lease(&t, text(&name), 3600);
    let proxy = Proxy::start(&t.cluster);
    let standby = Holdfast::spawn(replica(&t, proxy.url()));
    eventually("the standby to watch the Lease", || {
        let is_it = |call: &Call| call.query.contains("watch=") && call.query.contains(text(&name));
        proxy.take_calls().iter().any(is_it).then_some(()).ok_or_else(String::new)
    });

    let renewed = std::time::Instant::now();
    held_lease(&t, text(&name), 3).delete();
    standby.wait_log(LEADING);
    assert!(renewed.elapsed().as_secs() >= 3);
}

#[test]
fn replica_that_could_not_lead_is_never_ready() {
    let t = Scenario::sharded();
    let mut clashing = replica(&t, &t.cluster.server);
    clashing.args(["--webhook-listen=127.0.0.1:9292", "--artifact-listen=127.0.0.1:9292"]);
    assert_contains(&clashing.fails(), &["--artifact-listen", "--webhook-listen has that port"]);

    let rule = json!({"apiGroups": ["source.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io"], "resources": ["*"], "verbs": ["list"]});
    let rbac =
        |kind, rest| t.api.apply(&t.manifest("rbac.authorization.k8s.io/v1", kind, &t.ns, rest));
    let account = json!({"kind": "ServiceAccount", "name": "reader", "namespace": t.ns});
    t.api.apply(&t.manifest("v1", "ServiceAccount", "reader", json!({})));
    rbac("ClusterRole", json!({"rules": [rule]}));
    rbac(
        "ClusterRoleBinding",
        json!({"roleRef": {"kind": "ClusterRole", "name": t.ns}, "subjects": [account]}),
    );
    let kubeconfig = scratch_dir().join("kubeconfig");
    std::fs::write(&kubeconfig, t.cluster.kubeconfig_for(&t.ns, "reader", &t.cluster.server))
        .unwrap();
    let mut command = replica(&t, &t.cluster.server);
    command.env("KUBECONFIG", kubeconfig);
    let powerless = Holdfast::spawn(command);
    eventually("the reason", || match powerless.get("/readyz") {
        (503, why) if why.contains("may not list the Lease") => Ok(()),
        (_, role) => Err(role),
    });
}

#[test]
fn release_that_cannot_read_the_records_is_never_ready_and_names_the_version_to_run() {
    let t = Scenario::sharded();
    let data = json!({"data": {"version": "9.0.0", "recordFormat": "9"}});
    let mark = t.api.apply(&t.manifest("v1", "ConfigMap", "holdfast-version", data));
    let proxy = Proxy::start(&t.cluster);
    let holdfast = Holdfast::spawn(replica(&t, proxy.url()));
    assert_contains(text(&holdfast.wait_log("not ready")["why"]), &["run 9.0.0 or later"]);
    let (status, why) = holdfast.get("/readyz");
    assert_eq!((status, holdfast.get("/healthz").0), (503, 200));
    assert_contains(&why, &["run 9.0.0 or later"]);
    assert_eq!(writes(&proxy).len(), 0);

    mark.patch(json!({"data": {"recordFormat": "1"}}));
    holdfast.wait_log(LEADING);
    assert_eq!(
        mark.get()["data"],
        json!({"version": env!("CARGO_PKG_VERSION"), "recordFormat": "1"})
    );
}

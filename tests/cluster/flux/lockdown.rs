//! `--multi-tenant`. Every server here is on loopback, so it must get no request.

use crate::support::alerts::Service;
use crate::support::*;

const REFUSED: &str = "is a loopback or link-local address, which --multi-tenant refuses";
/// An address, a name that says what it is, and one that only a lookup shows.
const HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "127.1"];

#[test]
fn no_source_and_no_provider_reaches_loopback() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let _holdfast = t.start(&["--multi-tenant"]);
    let port = service.url().rsplit(':').next().unwrap();
    let (_, alert) = t.notify(
        "hook",
        json!({"type": "generic", "address": service.url()}),
        json!({"eventSources": [{"kind": "GitRepository", "name": "*"}]}),
    );
    t.await_alerts();

    let key = ssh_key(&["-t", "ed25519"]);
    let (private, public) = (std::fs::read_to_string(&key).unwrap(), public_half(&key));
    for (index, host) in HOSTS.into_iter().enumerate() {
        let (server, name) = (format!("{host}:{port}"), |what| format!("{what}-{index}"));
        let login =
            json!({"identity": private, "known_hosts": format!("[{host}]:{port} {public}")});
        t.api.apply(&t.secret(&name("key"), login));
        t.api.apply(&t.secret(&name("proxy"), json!({"address": format!("http://{server}")})));
        // Only the proxy would look this name up.
        let proxied =
            json!({"url": "http://git.example/a", "proxySecretRef": {"name": name("proxy")}});
        let (http, ssh) = (format!("http://{server}/a"), format!("ssh://git@{server}/a"));
        for (kind, name, spec) in [
            ("GitRepository", name("http"), json!({"url": http})),
            ("GitRepository", name("ssh"), json!({"url": ssh, "secretRef": {"name": name("key")}})),
            ("GitRepository", name("proxied"), proxied),
            ("HelmRepository", name("index"), json!({"url": http})),
            (
                "OCIRepository",
                name("oci"),
                json!({"url": format!("oci://{server}/a"), "insecure": true}),
            ),
            (
                "Bucket",
                name("s3"),
                json!({"endpoint": server, "bucketName": "any", "insecure": true}),
            ),
        ] {
            t.source_of(kind, &name, spec).wait_error(&[REFUSED]);
        }
    }
    alert.wait_event("Warning", &["is dropped", REFUSED]);
    assert!(service.requests.lock().is_empty());
}

#[test]
fn other_namespaces_are_closed() {
    let t = Scenario::sharded();
    let _holdfast = t.start(&["--multi-tenant", "--no-cross-namespace-refs=false"]);
    t.create("app", json!({"sourceRef": {"namespace": "default"}})).wait_failed("AccessDenied");
}

/// A deleted Kustomization connects with no artifact, which nothing on loopback could give it.
#[test]
fn no_kubeconfig_reaches_loopback() {
    let t = Scenario::sharded();
    t.account("default", &["configmaps"]);
    let config = t.cluster.kubeconfig_for(&t.ns, "default", &t.cluster.server);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.push();
    t.api.apply(&t.secret("cluster", json!({"value": config})));
    let holdfast = t.start(&[]);
    let app = t.sync("app", json!({"kubeConfig": {"secretRef": {"name": "cluster"}}}));
    let a = t.object("ConfigMap", "a").pin();
    drop(holdfast);

    let _holdfast = t.start(&["--multi-tenant"]);
    app.delete();
    app.wait_gone();
    assert_contains(&json!(t.api.list("Event", &t.ns)).to_string(), &[REFUSED]);
    a.assert_survives();
}

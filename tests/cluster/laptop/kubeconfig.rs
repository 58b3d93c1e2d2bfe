//! A cluster is found and reached as kubectl does it.

use crate::source::servers::Tunnel;
use crate::support::*;

#[test]
fn missing_file_in_kubeconfig_is_passed_over_and_a_local_server_needs_no_proxy() {
    let t = Scenario::sharded();
    let files =
        format!("{}:{}", scratch_dir().join("missing").display(), t.cluster.kubeconfig().display());
    for mut command in [t.tool("kubectl", &["get", "kustomizations"]), t.cli(&["get"])] {
        command.env("KUBECONFIG", &files).env("HTTPS_PROXY", "http://127.0.0.1:1");
        command.env_remove("NO_PROXY").env_remove("no_proxy").ok();
    }
}

#[test]
fn server_without_aggregated_discovery_is_told_to_be_too_old() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| if call.path == "/apis" { Verdict::Refuse(406) } else { Verdict::Pass });
    let kubeconfig = t.kubeconfig_file("holdfast-system", "holdfast", proxy.url());
    let refusal = t.cluster.holdfast().arg("install").env("KUBECONFIG", kubeconfig).fails();
    assert_contains(&refusal, &["Kubernetes 1.27 or later"]);
}

#[test]
fn socks_proxy_is_used_and_an_empty_current_context_gives_way() {
    let t = Scenario::sharded();
    let tunnel = Tunnel::start();
    let config = t.cluster.kubeconfig_for("holdfast-system", "holdfast", &t.cluster.server);
    let mut config: Value = serde_json::from_str(&config).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] =
        format!("socks5://me:p%40ss%25@{}", tunnel.address).into();
    let [empty, real] = ["empty", "real"].map(|name| scratch_dir().join(name));
    std::fs::write(&empty, "apiVersion: v1\nkind: Config\ncurrent-context: ''\n").unwrap();
    std::fs::write(&real, config.to_string()).unwrap();
    for mut command in [t.tool("kubectl", &["get", "kustomizations"]), t.cli(&["get"])] {
        command.env("KUBECONFIG", format!("{}:{}", empty.display(), real.display())).ok();
        assert_ne!(std::mem::take(&mut *tunnel.ports.lock()).len(), 0);
    }
}

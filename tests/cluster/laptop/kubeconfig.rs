//! A cluster is found and reached as kubectl does it.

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

//! Whether Flux's NetworkPolicies let holdfast download artifacts from source-controller.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Finding, Installation, Verdict};

use crate::api::Selector;
use crate::cluster::{Client, Filter, Resource};
use crate::install::NAMESPACE;

const POLICY: Resource =
    Resource::namespaced("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies");

const ARTIFACT_PORT: u16 = 9090;

pub async fn check(client: &Client, installation: &Installation) -> anyhow::Result<Vec<Finding>> {
    let Some(found) = installation.deployment_of("source-controller") else {
        return Ok(Vec::new());
    };
    let namespace = found["metadata"]["namespace"].as_str().unwrap_or_default();
    let pod = &found["spec"]["template"]["metadata"]["labels"];
    let home = client.get_metadata(&Resource::NAMESPACE.at("", NAMESPACE)).await?;
    let to_be = json!({"kubernetes.io/metadata.name": NAMESPACE});
    let home = home.as_ref().map_or(&to_be, |home| &home["metadata"]["labels"]);
    let policies = client.list(&POLICY, &Filter::default().within(namespace)).await?;

    let finding = |policy: &Value| {
        let id = POLICY.at(namespace, policy["metadata"]["name"].as_str().unwrap_or_default()).id();

        let why = format!(
            "it keeps namespace {NAMESPACE} from port {ARTIFACT_PORT} of source-controller, which holdfast \
             downloads from for as long as that runs: add a NetworkPolicy that admits it"
        );
        Finding::new(id, Verdict::Failing, why)
    };
    Ok(obstacle(&policies, pod, home).map(finding).into_iter().collect())
}

/// A policy that isolates the Pod with these labels, unless any lets holdfast in.
fn obstacle<'a>(policies: &'a [Value], pod: &Value, home: &Value) -> Option<&'a Value> {
    let mut isolating = policies.iter().filter(|policy| {
        items(&policy["spec"]["policyTypes"]).iter().any(|kind| kind == "Ingress")
            && selects(&policy["spec"]["podSelector"], pod)
    });
    let mut rules = isolating.clone().flat_map(|policy| items(&policy["spec"]["ingress"]));
    if rules.any(|rule| admits(rule, home)) { None } else { isolating.next() }
}

fn admits(rule: &Value, home: &Value) -> bool {
    let holdfast =
        json!({"app.kubernetes.io/name": "holdfast", "app.kubernetes.io/part-of": "holdfast"});
    let is_us = |peer: &Value| {
        peer["namespaceSelector"].is_object()
            && selects(&peer["namespaceSelector"], home)
            && selects(&peer["podSelector"], &holdfast)
    };
    let is_artifacts = |port: &Value| match port["port"].as_u64() {
        Some(first) => {
            (first..=port["endPort"].as_u64().unwrap_or(first)).contains(&ARTIFACT_PORT.into())
        }
        None => port["port"].is_null() || port["port"] == "http",
    };
    let (peers, ports) = (items(&rule["from"]), items(&rule["ports"]));
    (peers.is_empty() || peers.iter().any(is_us))
        && (ports.is_empty() || ports.iter().any(is_artifacts))
}

/// An absent selector selects everything.
fn selects(selector: &Value, labels: &Value) -> bool {
    let compiled = Selector::deserialize(selector).unwrap_or_default().compile("");
    compiled.is_ok_and(|selector| selector.matches(|key| labels[key].as_str()))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rule_for_holdfasts_namespace_and_the_artifact_port_lets_it_in() {
        let policy = |pods: Value, rule: Value| json!({"spec": {"podSelector": pods, "policyTypes": ["Ingress"], "ingress": [rule]}});
        let from = |team: &str| json!([{"namespaceSelector": {"matchLabels": {"team": team}}}]);
        let (pod, home) = (json!({"app": "source-controller"}), json!({"team": "ours"}));
        let other = json!({"matchLabels": {"app": "notification-controller"}});
        for (pods, rule, admitted) in [
            (json!({}), json!({"from": from("ours")}), true),
            (json!({}), json!({"ports": [{"port": 9000, "endPort": 9100}]}), true),
            (json!({}), json!({"from": from("ours"), "ports": [{"port": 8080}]}), false),
            (json!({}), json!({"from": from("theirs")}), false),
            (other, json!({"from": [{"namespaceSelector": {}}]}), false),
        ] {
            let flux = policy(json!({}), json!({"from": [{"podSelector": {}}]}));
            let policies = [flux, policy(pods, rule)];
            assert_eq!(obstacle(&policies, &pod, &home).is_none(), admitted, "{}", policies[1]);
        }
        assert_eq!(obstacle(&[], &pod, &home), None);
    }
}

//! Recreating an object whose change the server accepts only as a create.

use serde_json::Value;

use super::brakes::{deletes_its_claims, is_volume};
use super::{Desired, Live, Policy, Strategy};

/// Whether force is on for this object at all.
pub fn is_on(desired: &Desired, live: &Live, policy: &Policy) -> bool {
    marker(desired, live).unwrap_or(policy.force)
}

/// `disabled` wins, whether Git or the live object says it.
fn marker(desired: &Desired, live: &Live) -> Option<bool> {
    [desired.rendered.markers.force, live.markers.force].into_iter().flatten().min()
}

/// Why the object must not be recreated although force is on. `object` is the whole live object.
pub fn objection(
    desired: &Desired,
    live: &Live,
    object: &Value,
    policy: &Policy,
) -> Option<String> {
    let (id, markers) = (&desired.id, [&desired.rendered.markers, &live.markers]);
    if policy.is_own_installation(id) {
        return Some("it is part of holdfast's own installation".into());
    }
    if let Some(release) = live
        .helm_release
        .as_ref()
        .filter(|_| markers.iter().any(|one| one.strategy == Strategy::Merge))
    {
        return Some(format!("it belongs to Helm release {release}"));
    }
    let cost = if markers.iter().any(|one| one.protection.keep) {
        "it is marked to be kept"
    } else if is_volume(id) || deletes_its_claims(id, object) {
        "that can destroy the data of a volume"
    } else if id.is_namespace() || id.is_crd() {
        "that would delete everything in it"
    } else {
        return None;
    };
    let advice =
        "set kustomize.toolkit.fluxcd.io/force: enabled on the object to recreate it all the same";
    (marker(desired, live) != Some(true)).then(|| format!("{cost}; {advice}"))
}

/// The replacement as it can be tried while the original still holds its node ports.
pub fn without_own_node_ports(mut replacement: Value, original: &Value) -> Value {
    let held_by = |service: &Value| -> Vec<Value> {
        let ports =
            service["spec"]["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]);
        ports
            .chain([&service["spec"]["healthCheckNodePort"]])
            .filter(|port| port.is_number())
            .cloned()
            .collect()
    };
    let held = held_by(original);
    let Some(Value::Object(spec)) = replacement.get_mut("spec") else { return replacement };
    // With another type the ports themselves are the mistake, which the server must get to see.
    if spec.get("type").is_some_and(|kind| kind == "NodePort" || kind == "LoadBalancer") {
        spec.retain(|key, value| key != "healthCheckNodePort" || !held.contains(value));
        for port in spec
            .get_mut("ports")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            port.retain(|key, value| key != "nodePort" || !held.contains(value));
        }
    }
    replacement
}

/// The fixed cluster IPs of a Service. A dry run does not notice that another Service has one.
pub fn cluster_ips(service: &Value) -> impl Iterator<Item = &str> {
    let spec = &service["spec"];
    let all = spec["clusterIPs"].as_array().into_iter().flatten().chain([&spec["clusterIP"]]);
    all.filter_map(Value::as_str).filter(|ip| !matches!(*ip, "" | "None"))
}

//! Recreating an object whose change the server accepts only as a create.

use serde_json::Value;

use super::{Desired, Live, Policy};

/// Whether force is on for this object at all.
pub fn is_on(desired: &Desired, live: &Live, policy: &Policy) -> bool {
    marker(desired, live).unwrap_or(policy.force)
}

/// `disabled` wins, whether Git or the live object says it.
pub(super) fn marker(desired: &Desired, live: &Live) -> Option<bool> {
    [desired.rendered.markers.force, live.markers.force].into_iter().flatten().min()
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

//! A Plan's spec and annotations, checked and turned into a rollout's rules.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{DIGEST, Drain, Spec};
use crate::api::{Interval, Kind, Object, Plan, Selector};
use crate::manifest::Digest;
use crate::manifest::{LABEL_LIMIT, is_label_key, is_label_value};
use crate::node_upgrade::{DesiredVersion, Rules, Window, as_tag, plan_hash};

/// A drain spares the Pods that have it.
pub const CONTROLLER_LABEL: &str = "upgrade.cattle.io/controller";

/// The rules, as yet without a target. The error names the field.
pub fn rules(plan: &Object<Plan>) -> Result<Rules, String> {
    let spec = plan.spec.as_ref()?;
    if plan.meta.name.len() > LABEL_LIMIT {
        return Err(format!(
            "metadata.name: it goes into a label, which holds {LABEL_LIMIT} characters: give the Plan a shorter one"
        ));
    }
    spec.drain.as_ref().map(drain_options).transpose()?;
    for (key, value) in &spec.post_complete_labels {
        let value = expand(value, &DesiredVersion { version: "v".into(), hash: "h".into() });
        if !is_label_key(key) || !is_label_value(&value) {
            return Err(format!("spec.postCompleteLabels: {key:?} is not a valid label"));
        }
    }
    let selector = spec.node_selector.as_ref().map(|it| it.compile("spec.nodeSelector"));
    let window = spec.window.as_ref().map(|it| {
        Window::parse(&it.days, &it.start_time, &it.end_time, &it.time_zone)
            .map_err(|error| format!("spec.window.{error}"))
    });
    let attempt = [plan.meta.uid.clone(), plan.meta.generation.to_string()];
    Ok(Rules {
        selector: selector.transpose()?,
        window: window.transpose()?,
        attempt: Digest::of_parts(attempt.into_iter().chain(plan.requested_at())).short(),
        concurrency: spec.concurrency.try_into().unwrap_or_default(),
        cordons: spec.cordon || spec.drain.is_some(),
        exclusive: spec.exclusive,
        installs_version: !is_pinned(&spec.upgrade.image)
            || spec.upgrade.image.ends_with(&format!("-upgrade:{}", as_tag(&spec.version))),
        delay: TimeDelta::from_std(delay(spec)?).unwrap_or_default(),
        ..Rules::none(plan.meta.key())
    })
}

fn delay(spec: &Spec) -> Result<std::time::Duration, String> {
    let text = spec.post_complete_delay.as_deref().filter(|text| *text != "0").unwrap_or("0s");
    Interval(text.into()).parse("spec.postCompleteDelay")
}

pub fn target(
    plan: &Object<Plan>,
    spec: &Spec,
    version: String,
    secrets: &[String],
) -> DesiredVersion {
    let meta = &plan.meta;
    let post_complete_delay =
        spec.post_complete_delay.as_ref().and(delay(spec).ok()).map(|it| Interval::from(it).0);
    let document = json!({
        "apiVersion": Plan::api_version(),
        "kind": Plan::KIND,
        "metadata": {
            "name": meta.name, "namespace": meta.namespace, "uid": meta.uid,
            "generation": meta.generation, "labels": meta.labels, "annotations": meta.annotations,
        },
        "spec": Spec { post_complete_delay, ..spec.clone() },
    });
    let fields = meta.annotation(DIGEST).unwrap_or_default();
    DesiredVersion { hash: plan_hash(&version, &document, fields, secrets), version }
}

/// A value of `postCompleteLabels`, with its variables filled in.
pub fn expand(value: &str, target: &DesiredVersion) -> String {
    value.replace("$(LATEST_VERSION)", &target.version).replace("$(LATEST_HASH)", &target.hash)
}

/// The arguments of `kubectl drain` that follow the node.
pub fn drain_options(drain: &Drain) -> Result<Vec<String>, String> {
    if drain.delete_local_data.is_some() && drain.delete_emptydir_data.is_some() {
        return Err("spec.drain: set deleteEmptydirData or deleteLocalData, not both".into());
    }
    let selector = drain.pod_selector.clone().unwrap_or_default();
    let mut terms = selector_terms(&selector, "spec.drain.podSelector")?;
    terms.push(format!("!{CONTROLLER_LABEL}"));
    terms.sort_by(|a, b| a.trim_start_matches('!').cmp(b.trim_start_matches('!')));
    let switch = |name: &str, on: bool| on.then(|| vec![name.to_owned()]);
    let valued = |name: &str, value: Option<String>| value.map(|value| vec![name.into(), value]);
    let patience = Some(drain.skip_wait_for_delete_timeout).filter(|seconds| *seconds > 0);
    let options = [
        valued("--pod-selector", Some(terms.join(","))),
        switch("--ignore-daemonsets", drain.ignore_daemon_sets != Some(false)),
        switch(
            "--delete-emptydir-data",
            drain.delete_emptydir_data.or(drain.delete_local_data) != Some(false),
        ),
        switch("--force", drain.force),
        valued("--timeout", drain.timeout.as_ref().map(drain_timeout).transpose()?),
        valued("--grace-period", drain.grace_period.map(|seconds| seconds.to_string())),
        switch("--disable-eviction=true", drain.disable_eviction),
        valued("--skip-wait-for-delete-timeout", patience.map(|seconds| seconds.to_string())),
    ];
    Ok(options.into_iter().flatten().flatten().collect())
}

fn drain_timeout(timeout: &Value) -> Result<String, String> {
    match (timeout.as_u64(), timeout.as_str()) {
        (Some(nanos), _) if nanos % 1_000_000 != 0 => Ok(format!("{nanos}ns")),
        (Some(nanos), _) => Ok(Interval::from(std::time::Duration::from_nanos(nanos)).0),
        (_, Some("0")) => Ok("0".into()),
        (_, Some(text)) => Interval(text.into()).parse("spec.drain.timeout").map(|_| text.into()),
        _ => Err(format!("spec.drain.timeout: {timeout} is negative")),
    }
}

/// Whether an image has a tag or a digest. A colon before the last slash belongs to a port.
pub fn is_pinned(image: &str) -> bool {
    image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']))
}

/// A selector's requirements as `kubectl -l` takes them.
pub fn selector_terms(selector: &Selector, field: &str) -> Result<Vec<String>, String> {
    selector.compile(field)?;
    let labels = selector.match_labels.iter().map(|(key, value)| (key, "=", vec![value.clone()]));
    let expressions = selector.match_expressions.iter();
    let expressions = expressions.map(|it| (&it.key, it.operator.as_str(), it.values.clone()));
    let term = |(key, operator, mut values): (&String, &str, Vec<String>)| {
        if !is_label_key(key) || !values.iter().all(|value| is_label_value(value)) {
            return Err(format!("{field}: {key:?} or one of its values is not a valid label"));
        }
        values.sort();
        let values = values.join(",");
        Ok(match operator {
            "=" => format!("{key}={values}"),
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            set => format!("{key} {} ({values})", set.to_lowercase()),
        })
    };
    labels.chain(expressions).map(term).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_spec_is_refused_with_its_field() {
        let expression =
            |operator| json!({"matchExpressions": [{"key": "a", "operator": operator}]});
        for (field, value, place) in [
            ("nodeSelector", expression("In"), "spec.nodeSelector"),
            ("nodeSelector", expression("Near"), "spec.nodeSelector"),
            (
                "drain",
                json!({"podSelector": {"matchLabels": {"a": "b,c"}}}),
                "spec.drain.podSelector",
            ),
            ("drain", json!({"podSelector": expression("NotIn")}), "spec.drain.podSelector"),
            ("drain", json!({"timeout": "soon"}), "spec.drain.timeout"),
            ("drain", json!({"timeout": -1}), "spec.drain.timeout"),
            ("drain", json!({"deleteLocalData": true, "deleteEmptydirData": true}), "spec.drain"),
            ("window", json!({"days": ["mon"]}), "spec.window.startTime"),
            ("postCompleteDelay", json!("-1s"), "spec.postCompleteDelay"),
            ("postCompleteLabels", json!({"a": "$(OTHER)"}), "spec.postCompleteLabels"),
        ] {
            let spec = json!({"upgrade": {"image": "up"}, field: value});
            let plan = Object::decode(&json!({"metadata": {}, "spec": spec})).unwrap();
            let error = rules(&plan).unwrap_err();
            assert!(error.starts_with(place), "{error}");
        }
    }
}

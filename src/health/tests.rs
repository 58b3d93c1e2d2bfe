use serde_json::{Value, json};

use super::expression::Error;
use super::*;

/// The verdict as `current`, `progress: why` or `failed: why`.
fn verdict(rules: &Rules, kind: &str, mut object: Value) -> String {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    json_patch::merge(&mut object, &json!({"apiVersion": api_version, "kind": kind}));
    match rules.assess(&object) {
        Health::Current => "current".into(),
        Health::InProgress(why) => format!("progress: {why}"),
        Health::Failed(why) => format!("failed: {why}"),
    }
}

/// Each case is a merge patch of `healthy`, and the start of the verdict that it leads to.
#[track_caller]
fn check(kind: &str, healthy: Value, cases: &[(Value, &str)]) {
    for (patch, expected) in [(json!({}), "current")].iter().chain(cases) {
        let mut object = healthy.clone();
        json_patch::merge(&mut object, patch);
        let found = verdict(&Rules::default(), kind, object);
        assert!(found.starts_with(expected), "{kind} with {patch}: {found}");
    }
}

fn status(field: &str, value: impl Into<Value>) -> Value {
    json!({"status": {field: value.into()}})
}

fn with_condition(kind: &str, state: &str, reason: &str) -> Value {
    status("conditions", json!([{"type": kind, "status": state, "reason": reason}]))
}

#[test]
fn any_kind_is_judged_by_its_generation_and_standard_conditions() {
    let cases = [
        (status("observedGeneration", 1), "progress: its controller has not seen generation 2"),
        (status("observedGeneration", 2), "current"),
        (json!({"metadata": {"deletionTimestamp": "x"}}), "progress: it is being deleted"),
        (with_condition("Ready", "True", ""), "current"),
        (with_condition("Ready", "False", "NoDisk"), "progress: Ready is False: NoDisk"),
        (with_condition("Ready", "Unknown", ""), "progress: Ready is Unknown"),
        (with_condition("Reconciling", "True", ""), "progress: Reconciling is True"),
        (with_condition("Stalled", "True", "Bad"), "failed: Stalled is True: Bad"),
        (with_condition("Stalled", "False", ""), "current"),
        (status("conditions", "no list"), "current"),
    ];
    check("example.com/v1/Deployment", json!({"metadata": {"generation": 2}}), &cases);
}

#[test]
fn a_deployment_is_current_when_its_rollout_has_ended() {
    let healthy = json!({"spec": {"replicas": 2, "progressDeadlineSeconds": 600}, "status": {
        "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2, "readyReplicas": 2,
        "conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    }});
    let cases = [
        (json!({"status": null}), "progress: 0 of 2 Pods are created"),
        (status("updatedReplicas", 1), "progress: 1 of 2 Pods are updated"),
        (status("replicas", 3), "progress: it has 3 Pods, and wants 2"),
        (status("availableReplicas", 1), "progress: 1 of 2 Pods are available"),
        (status("readyReplicas", 1), "progress: 1 of 2 Pods are ready"),
        (with_condition("Available", "True", ""), "progress: its new ReplicaSet"),
        (with_condition("Progressing", "True", "NewReplicaSetAvailable"), "progress: it is not av"),
        (with_condition("Progressing", "False", "ProgressDeadlineExceeded"), "failed"),
    ];
    check("apps/v1/Deployment", healthy, &cases);
}

#[test]
fn a_missed_deadline_does_not_fail_a_later_spec() {
    let missed = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded", "lastUpdateTime": "2026-01-01T00:00:30Z"});
    let written = |field: &str, second: u8| {
        let entry = json!({"time": format!("2026-01-01T00:00:{second}Z"), "fieldsV1": {"f:spec": {field: {}}}});
        json!({"metadata": {"managedFields": [entry]}, "status": {"conditions": [missed]}})
    };
    let cases = [
        (written("f:template", 29), "failed"),
        (written("f:template", 30), "progress: before its latest change"),
        (written("f:replicas", 31), "failed"),
    ];
    let conditions = json!([{"type": "Available", "status": "True"}]);
    check(
        "apps/v1/Deployment",
        json!({"spec": {"replicas": 0}, "status": {"conditions": conditions}}),
        &cases,
    );
}

#[test]
fn a_stateful_set_is_judged_by_its_update_strategy() {
    let healthy = json!({"spec": {"replicas": 3}, "status": {
        "replicas": 3, "readyReplicas": 3, "currentReplicas": 3, "updatedReplicas": 1,
        "currentRevision": "a", "updateRevision": "a",
    }});
    let partition =
        |n: i64| json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": n}}}});
    let cases = [
        (status("readyReplicas", 2), "progress: 2 of 3 Pods are ready"),
        (status("currentReplicas", 2), "progress: 2 of 3 Pods are current"),
        (status("updateRevision", "b"), "progress: its update"),
        (partition(2), "current"),
        (partition(0), "progress: 1 of 3 Pods are updated"),
        (partition(i64::MIN), "progress"),
        (json!({"spec": {"updateStrategy": {"type": "OnDelete"}}, "status": null}), "current"),
    ];
    check("apps/v1/StatefulSet", healthy, &cases);
}

#[test]
fn daemon_sets_and_replica_sets_need_all_their_pods() {
    let healthy = json!({"metadata": {"generation": 1}, "status": {
        "observedGeneration": 1, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
        "updatedNumberScheduled": 1, "numberAvailable": 1, "numberReady": 1,
        "replicas": 1, "fullyLabeledReplicas": 1, "availableReplicas": 1, "readyReplicas": 1,
    }});
    let cases = [
        (status("observedGeneration", Value::Null), "progress: its controller"),
        (status("updatedNumberScheduled", 0), "progress: 0 of 1 Pods are updated"),
        (status("numberReady", 0), "progress: 0 of 1 Pods are ready"),
    ];
    check("apps/v1/DaemonSet", healthy.clone(), &cases);
    let cases = [
        (with_condition("ReplicaFailure", "True", "Quota"), "progress: ReplicaFailure is True"),
        (status("availableReplicas", 0), "progress: 0 of 1 Pods are available"),
    ];
    check("apps/v1/ReplicaSet", healthy, &cases);
}

#[test]
fn jobs_pods_claims_services_and_crds_have_rules_of_their_own() {
    let cases = [
        (json!({"status": {"conditions": null, "active": 1}}), "progress: it has not completed"),
        (with_condition("Failed", "True", "BackoffLimitExceeded"), "failed: Failed is True: Back"),
    ];
    check("batch/v1/Job", with_condition("Complete", "True", ""), &cases);

    let running = |rest: Value| {
        let mut pod = status("phase", "Running");
        json_patch::merge(&mut pod, &rest);
        pod
    };
    let crashing = json!([{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let cases = [
        (status("phase", "Pending"), "progress: it is not ready"),
        (running(with_condition("Ready", "True", "")), "current"),
        (running(status("containerStatuses", crashing)), "failed: container \"main\""),
    ];
    check("v1/Pod", status("phase", "Succeeded"), &cases);

    let cases = [(status("phase", "Pending"), "progress: it is not bound")];
    check("v1/PersistentVolumeClaim", status("phase", "Bound"), &cases);
    let cases = [(json!({"spec": {"clusterIP": ""}}), "progress")];
    check("v1/Service", json!({"spec": {"type": "LoadBalancer", "clusterIP": "10.0.0.9"}}), &cases);
    let cases = [
        (with_condition("Established", "False", "Installing"), "progress"),
        (with_condition("NamesAccepted", "False", "Conflict"), "failed"),
    ];
    let kind = "apiextensions.k8s.io/v1/CustomResourceDefinition";
    check(kind, with_condition("Established", "True", ""), &cases);
}

fn rules(checks: Value) -> Result<Rules, String> {
    Rules::compile(&serde_json::from_value::<Vec<_>>(checks).unwrap())
}

#[test]
fn expressions_are_tried_in_order_and_a_kind_wins_over_its_group() {
    let rules = rules(json!([
        {"apiVersion": "example.com/v1", "current": "false"},
        {"apiVersion": "example.com/v1", "kind": "Db",
         "inProgress": "status.n > 2", "failed": "status.n > 1", "current": "status.n > 0"},
        {"apiVersion": "v1", "kind": "Secret", "current": "{}[data.p]"},
    ]));
    let rules = rules.unwrap();
    let db = |object| verdict(&rules, "example.com/v2/Db", object);
    assert_eq!(db(status("n", 3)), "progress: the expression inProgress is true");
    assert_eq!(db(status("n", 2)), "failed: the expression failed is true");
    assert_eq!(db(status("n", 1)), "current");
    assert_eq!(db(status("n", 0)), "progress: the expression current is false");
    assert!(db(status("m", 1)).ends_with("inProgress cannot be evaluated: No such key: n"));
    assert!(verdict(&rules, "example.com/v1/Other", json!({})).ends_with("current is false"));
    assert!(!verdict(&rules, "v1/Secret", json!({"data": {"p": "c2VjcmV0"}})).contains("c2Vj"));
    assert!(!rules.existence_suffices(&ObjectId::new("", "Secret", "a", "b")));
    assert!(rules.existence_suffices(&ObjectId::new("", "ConfigMap", "a", "b")));
}

#[test]
fn a_bad_rule_is_refused_with_its_place() {
    let good = json!({"apiVersion": "a/v1", "current": "true"});
    let bad = json!({"apiVersion": "b/v1", "current": "true", "failed": "a =="});
    let error = rules(json!([good, bad])).err().unwrap();
    assert!(
        error.starts_with("spec.healthCheckExprs[1].failed: it is not valid CEL: 1:"),
        "{error}"
    );
    assert!(rules(json!([good, good])).err().unwrap().contains("the same group and kind"));
}

fn evaluate(text: &str) -> Result<bool, Error> {
    let object = json!({"spec": {"replicas": 3, "tags": ["a", "b"]}, "status": {"conditions": [
        {"type": "Synced"}, {"type": "Ready", "status": "True", "message": "is up"},
    ]}});
    Expression::compile(text)?.holds(&object)
}

#[test]
fn the_expressions_that_flux_users_write_hold() {
    for text in [
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "status.conditions.exists(e, e.status == 'True')",
        "status.conditions.exists_one(e, has(e.message) && e.message.matches('^is'))",
        "spec.replicas - 4 == -1 && spec.replicas > 2.5",
        "status.?phase.orValue('none') == 'none' && !has(status.phase)",
        "spec.tags.map(t, t.upperAscii()).join('-').replace('-', '') == 'AB'",
        "sets.contains(spec.tags, ['b']) && !sets.equivalent(spec.tags, ['b'])",
        "sets.intersects(spec.tags, ['b', 'c']) && 'a' in spec.tags",
        "base64.decode('YQ==') == b'a' && optional.of(1).hasValue()",
        "timestamp('2026-01-01T00:00:00Z') + duration('1h') > timestamp('2026-01-01T00:30:00Z')",
        "type(spec.replicas) == int ? {'a': true}['a'] : false",
    ] {
        assert_eq!(evaluate(text), Ok(true), "{text}");
    }
    assert_eq!(evaluate("spec.replicas"), Err(Error::NotBoolean));
}

#[test]
fn an_expression_that_would_take_all_time_or_memory_is_stopped() {
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    let loops = format!("{}true{}", format!("{ten}.all(x, ").repeat(12), ")".repeat(12));
    let doubling = format!("['{}']{}.size() > 0", "a".repeat(99), ".map(s, s + s + s)".repeat(25));
    let squaring = format!("['aaaa']{}.size() > 0", ".map(sets, sets.replace('', sets))".repeat(9));
    for text in [format!("{loops} || true"), loops, doubling, squaring] {
        assert_eq!(evaluate(&text), Err(Error::TooCostly), "{text}");
    }
    assert_eq!(evaluate(&"a".repeat(5000)), Err(Error::TooLong));
    for deep in ["(", "[", "!-", "a?b:", "a.", "1+", "{1:", "f("] {
        assert!(evaluate(&format!("{}a", deep.repeat(1000))).is_err(), "{deep}");
    }
    let chains = (0..30).fold("1".to_owned(), |inner, _| format!("({inner}{})", "+1".repeat(30)));
    assert!(!matches!(evaluate(&format!("{chains} < 0")), Ok(true) | Err(Error::Interpreter)));
}

#[test]
fn no_sequence_of_tokens_crashes_the_interpreter() {
    let tokens = "spec|.tags|.?x|[|]|(|)|{|}|:|,|?|1|-9223372036854775808|'é'|-|/|%|*|!|&&|==| in \
                  |.all(x,|.map(x,|x|has(|.substring(|.format(|'%.99999f'|duration(|null";
    let (tokens, mut random) = (tokens.split('|').collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
    for _ in 0..500 {
        let text: String =
            (0..random.usize(..7)).filter_map(|_| random.choice(&tokens).copied()).collect();
        assert_ne!(evaluate(&text), Err(Error::Interpreter), "{text}");
    }
}

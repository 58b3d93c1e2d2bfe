//! Why a Pod, a claim or a workload makes no progress, from its status and its events.

use std::fmt;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::builtin::condition;
use crate::manifest::{items, text};

/// A container that has run for this long is past its last crash.
const RECOVERED: TimeDelta = TimeDelta::seconds(20);
const LONGEST_MESSAGE: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: Reason,
    /// It is the same at each look, and has nothing that a container wrote, so it may be stored.
    pub message: String,
    /// What the kubelet, a probe or the container said. It is only for whoever asks.
    pub detail: Option<String>,
    pub log: Option<Log>,
}

/// Kubernetes' own word, where it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    CrashLoopBackOff,
    Error,
    OomKilled,
    ImagePullBackOff,
    CreateContainerConfigError,
    StartError,
    Evicted,
    FailedCreate,
    LivenessProbeFailed,
    ReadinessProbeFailed,
    StartupProbeFailed,
    Unschedulable,
    UnboundClaim,
    FailedMount,
    FailedCreatePodSandBox,
}

/// The log that may say more.
#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub container: String,
    /// That of its last run, since it has been started again.
    pub is_previous: bool,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::CrashLoopBackOff => "CrashLoopBackOff",
            Self::Error => "ContainerFailed",
            Self::OomKilled => "OOMKilled",
            Self::ImagePullBackOff => "ImagePullBackOff",
            Self::CreateContainerConfigError => "CreateContainerConfigError",
            Self::StartError => "StartError",
            Self::Evicted => "Evicted",
            Self::FailedCreate => "FailedCreate",
            Self::LivenessProbeFailed => "LivenessProbeFailed",
            Self::ReadinessProbeFailed => "ReadinessProbeFailed",
            Self::StartupProbeFailed => "StartupProbeFailed",
            Self::Unschedulable => "Unschedulable",
            Self::UnboundClaim => "UnboundClaim",
            Self::FailedMount => "FailedMount",
            Self::FailedCreatePodSandBox => "FailedCreatePodSandBox",
        }
    }

    /// Whether a sound rollout meets it too, while a node, a volume or the program comes up.
    pub fn is_routine(self) -> bool {
        use Reason::*;
        matches!(
            self,
            ReadinessProbeFailed
                | StartupProbeFailed
                | Unschedulable
                | UnboundClaim
                | FailedMount
                | FailedCreatePodSandBox
        )
    }
}

impl Cause {
    fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: one_line(message.as_ref()), detail: None, log: None }
    }

    fn with_detail(self, detail: &str) -> Self {
        Self { detail: Some(one_line(detail)).filter(|it| !it.is_empty()), ..self }
    }

    fn with_log(self, container: &str, is_previous: bool) -> Self {
        Self { log: Some(Log { container: container.into(), is_previous }), ..self }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason.name(), self.message)
    }
}

/// `events` are the Pod's own, and may be left out.
pub fn of_pod(pod: &Value, events: &[Value], now: DateTime<Utc>) -> Option<Cause> {
    let status = &pod["status"];
    if status["phase"] == "Succeeded" {
        return None;
    }
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        // The rest is about what else the scheduler has tried.
        let message = text(&unscheduled["message"]).split(" preemption:").next();
        let message = message.map(|it| it.trim_end_matches(" no new claims to deallocate,"));
        return Some(Cause::new(Reason::Unschedulable, message.unwrap_or_default()));
    }
    if status["phase"] == "Failed"
        && let Some(message) = status["message"].as_str()
    {
        return Some(match text(&status["reason"]) {
            "DeadlineExceeded" => Cause::new(Reason::Error, message)
                .with_log(text(&pod["spec"]["containers"][0]["name"]), false),
            _ => Cause::new(Reason::Evicted, message),
        });
    }
    let mut containers = Vec::from_iter(
        items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"])),
    );
    // A sidecar is killed once the others have ended.
    containers
        .sort_by_key(|report| spec_of(pod, text(&report["name"]))["restartPolicy"] == "Always");
    let mut causes =
        containers.into_iter().filter_map(|report| of_container(pod, report, events, now));
    causes.next().or_else(|| {
        let reasons = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"];
        let is_unprepared = status["phase"] == "Pending"
            && condition(pod, "PodReadyToStartContainers", "True").is_none();
        let event = latest(events, |it| is_unprepared && reasons.contains(&text(&it["reason"])))?;
        Some(match text(&event["message"]) {
            said if event["reason"] == "FailedCreatePodSandBox" => {
                Cause::new(Reason::FailedCreatePodSandBox, "its node cannot set it up")
                    .with_detail(said)
            }
            said => Cause::new(Reason::FailedMount, said),
        })
    })
}

/// Whether its events could add to what its status says.
pub fn is_unready(pod: &Value) -> bool {
    pod["status"]["phase"] != "Succeeded" && condition(pod, "Ready", "True").is_none()
}

fn of_container(
    pod: &Value,
    report: &Value,
    events: &[Value],
    now: DateTime<Utc>,
) -> Option<Cause> {
    let (name, state) = (text(&report["name"]), &report["state"]);
    let said = text(&state["waiting"]["message"]);
    let cannot_start = format!("the container {name} cannot start");
    // The runtime quotes the command, with the values of its variables.
    let start_error = |said| Cause::new(Reason::StartError, &cannot_start).with_detail(said);
    match text(&state["waiting"]["reason"]) {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            let message =
                format!("the image {} cannot be pulled", text(&spec_of(pod, name)["image"]));
            return Some(Cause::new(Reason::ImagePullBackOff, message).with_detail(said));
        }
        "CreateContainerConfigError" => {
            return Some(Cause::new(
                Reason::CreateContainerConfigError,
                format!("{cannot_start}: {said}"),
            ));
        }
        "CreateContainerError" | "RunContainerError" => return Some(start_error(said)),
        _ => {}
    }
    let started: Option<DateTime<Utc>> = text(&state["running"]["startedAt"]).parse().ok();
    let has_recovered = started.is_some_and(|at| now.signed_duration_since(at) > RECOVERED);
    let is_previous = state["terminated"].is_null();
    let end = if is_previous { &report["lastState"]["terminated"] } else { &state["terminated"] };
    let is_service = pod["spec"]["restartPolicy"] == "Always"
        && items(&pod["spec"]["containers"]).any(|it| it["name"] == name);
    let code = end["exitCode"].as_i64().filter(|code| !has_recovered && (*code != 0 || is_service));
    let probe = |kind, reason| {
        of_probe(events, name, kind, reason)
            .map(|it| it.with_log(name, code.is_some() && is_previous))
    };
    let Some(code) = code else {
        return match report["started"] == true {
            _ if started.is_none() || report["ready"] == true => None,
            true => probe("Readiness", Reason::ReadinessProbeFailed),
            false => probe("Startup", Reason::StartupProbeFailed),
        };
    };
    let exited = format!("the container {name} exited with code {code}");
    let cause = match text(&end["reason"]) {
        "StartError" => return Some(start_error(text(&end["message"]))),
        "OOMKilled" => {
            let limit = spec_of(pod, name)["resources"]["limits"]["memory"].as_str();
            let limit =
                limit.map_or("its node had no more".into(), |it| format!("its limit is {it}"));
            Cause::new(Reason::OomKilled, format!("{exited}, out of memory: {limit}"))
        }
        // Only these are what the kubelet's own signals lead to.
        _ if matches!(code, 0 | 137 | 143)
            && let Some(killed) = probe("Liveness", Reason::LivenessProbeFailed)
                .or_else(|| probe("Startup", Reason::StartupProbeFailed)) =>
        {
            return Some(killed);
        }
        _ if pod["spec"]["restartPolicy"] == "Never" => Cause::new(Reason::Error, exited),
        _ => Cause::new(Reason::CrashLoopBackOff, exited),
    };
    Some(cause.with_detail(text(&end["message"])).with_log(name, is_previous))
}

fn of_probe(events: &[Value], container: &str, kind: &str, reason: Reason) -> Option<Cause> {
    let event = latest(events, |event| {
        event["reason"] == "Unhealthy"
            && text(&event["message"]).starts_with(kind)
            && text(&event["involvedObject"]["fieldPath"]).ends_with(&format!("{{{container}}}"))
    })?;
    let message = format!("the {} probe of the container {container} fails", kind.to_lowercase());
    Some(Cause::new(reason, message).with_detail(text(&event["message"])))
}

pub fn of_claim(claim: &Value, events: &[Value]) -> Option<Cause> {
    let why = latest(events, |_| true).map(|event| format!(": {}", text(&event["message"])));
    let message = format!("it has no volume{}", why.unwrap_or_default());
    (claim["status"]["phase"] != "Bound").then(|| Cause::new(Reason::UnboundClaim, message))
}

/// Why a quota or admission lets it make no Pod. Only some kinds have a condition for that.
pub fn of_workload(workload: &Value, events: &[Value]) -> Option<Cause> {
    let event =
        latest(events, |it| it["reason"] == "FailedCreate" || it["reason"] == "SuccessfulCreate");
    let event = event.filter(|it| it["reason"] == "FailedCreate");
    let said = text(&condition(workload, "ReplicaFailure", "True").or(event)?["message"]);
    // Each attempt has another Pod's name.
    let why = said.split_once(" is forbidden: ").map_or(said, |(_, why)| why);
    Some(Cause::new(
        Reason::FailedCreate,
        format!("its Pods are refused: {}", why.trim_start_matches("Error creating: ")),
    ))
}

fn spec_of<'a>(pod: &'a Value, container: &str) -> &'a Value {
    let mut all = items(&pod["spec"]["initContainers"]).chain(items(&pod["spec"]["containers"]));
    all.find(|spec| spec["name"] == container).unwrap_or(&Value::Null)
}

fn latest(events: &[Value], is_wanted: impl Fn(&Value) -> bool) -> Option<&Value> {
    let wanted = events.iter().filter(|event| is_wanted(event));
    wanted.max_by_key(|event| event["lastTimestamp"].as_str().or(event["eventTime"].as_str()))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_MESSAGE).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: &str = "2026-01-01T00:01:00Z";

    fn cause(policy: &str, report: Value, events: &[Value]) -> String {
        let mut report = report;
        report["name"] = "a".into();
        let spec = json!({"restartPolicy": policy, "containers": [{"name": "a", "image": "i:1"}]});
        let pod =
            json!({"spec": spec, "status": {"phase": "Running", "containerStatuses": [report]}});
        of_pod(&pod, events, NOW.parse().unwrap()).map(|it| it.to_string()).unwrap_or_default()
    }

    #[test]
    fn a_crash_loop_reads_the_same_at_every_turn_and_quotes_no_last_words() {
        let end = json!({"terminated": {"exitCode": 3, "message": "hunter2"}});
        let running = |at| json!({"running": {"startedAt": at}});
        let looping = "CrashLoopBackOff: the container a exited with code 3";
        for (state, expected) in [
            (end.clone(), looping),
            (
                json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s"}}),
                looping,
            ),
            (running("2026-01-01T00:00:55Z"), looping),
            (running("2026-01-01T00:00:00Z"), ""),
        ] {
            assert_eq!(cause("Always", json!({"state": state, "lastState": end}), &[]), expected);
        }
    }

    #[test]
    fn what_the_runtime_says_of_a_command_is_not_stored() {
        for state in [
            json!({"terminated": {"exitCode": 128, "reason": "StartError", "message": "hunter2"}}),
            json!({"waiting": {"reason": "CreateContainerError", "message": "hunter2"}}),
            json!({"waiting": {"reason": "RunContainerError", "message": "hunter2"}}),
        ] {
            assert_eq!(
                cause("Always", json!({"state": state}), &[]),
                "StartError: the container a cannot start"
            );
        }
    }

    #[test]
    fn a_pod_past_its_deadline_has_a_log_and_an_evicted_one_has_none() {
        for (said, reason, has_log) in
            [("DeadlineExceeded", Reason::Error, true), ("Evicted", Reason::Evicted, false)]
        {
            let pod = json!({"status": {"phase": "Failed", "reason": said, "message": "why"}});
            let found = of_pod(&pod, &[], NOW.parse().unwrap()).unwrap();
            assert_eq!((found.reason, found.log.is_some()), (reason, has_log));
        }
    }

    #[test]
    fn an_exit_with_zero_is_a_fault_only_in_what_is_meant_to_run_on() {
        let report = json!({"state": {"terminated": {"exitCode": 0}}});
        assert_eq!(cause("Never", report.clone(), &[]), "");
        assert!(cause("Always", report, &[]).ends_with("exited with code 0"));
    }

    #[test]
    fn a_probe_is_blamed_only_for_a_kill_of_its_own_container() {
        let failed = |container| {
            let about = json!({"fieldPath": format!("spec.containers{{{container}}}")});
            [
                json!({"reason": "Unhealthy", "message": "Liveness probe failed: hunter2", "involvedObject": about}),
            ]
        };
        for (code, container, expected) in [
            (137, "a", "LivenessProbeFailed: the liveness probe of the container a fails"),
            (137, "b", "CrashLoopBackOff: the container a exited with code 137"),
            (1, "a", "CrashLoopBackOff: the container a exited with code 1"),
        ] {
            let report = json!({"state": {"terminated": {"exitCode": code}}});
            assert_eq!(cause("Always", report, &failed(container)), expected);
        }
    }

    #[test]
    fn a_refusal_is_over_once_a_pod_was_made() {
        let event = |reason, at| json!({"reason": reason, "lastTimestamp": at, "message": "pods \"a-x\" is forbidden: quota"});
        let refused = of_workload(
            &Value::Null,
            &[event("SuccessfulCreate", "1"), event("FailedCreate", "2")],
        );
        assert_eq!(refused.unwrap().message, "its Pods are refused: quota");
        assert_eq!(
            of_workload(
                &Value::Null,
                &[event("SuccessfulCreate", "3"), event("FailedCreate", "2")]
            ),
            None
        );
    }
}

//! What is told, how often, and what stands in its way.

use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::support::http::Server;

#[test]
fn failure_is_told_once_across_a_restart_and_so_is_its_recovery() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let mut holdfast = t.start(&[]);
    let app = t.ready_app();
    t.notify("hook", generic(&service), errors());
    t.await_alerts();
    t.break_app("Break it");
    let metadata = body(&service.wait(&["BuildFailed", "bad.yaml"]))["metadata"].take();
    let next = format!("holdfast get kustomization/app -n {}", t.ns);
    assert_eq!(
        [&metadata["subject"], &metadata["author"], &metadata["next"]],
        ["Break it", "Test", &next]
    );

    app.reconcile();
    holdfast.restart();
    app.reconcile();
    t.fix_app();
    service.wait(&["Recovered from BuildFailed", "Applied revision"]);
    assert_eq!(service.reasons(), ["BuildFailed", "ReconciliationSucceeded"]);

    // This one ends while holdfast is away.
    t.repo.put(
        "app/b.yaml",
        [merged(
            t.config_map("b", "1"),
            json!({"metadata": {"namespace": format!("{}-new", t.ns)}}),
        )],
    );
    t.push();
    service.wait(&["ReconciliationFailed"]);
    holdfast.kill();
    t.api.apply(&namespace(&format!("{}-new", t.ns)));
    holdfast.restart();
    service.wait(&["Recovered from ReconciliationFailed"]);
}

#[test]
fn failure_says_what_changed_and_why_and_holds_and_pauses_are_told_with_their_ends() {
    let (t, service) = (Scenario::new(), Service::start());
    let sources = ["Kustomization", "GitRepository", "HelmRelease"]
        .map(|kind| json!({"kind": kind, "name": "*"}));
    t.notify("hook", generic(&service), json!({"eventSources": sources}));
    t.await_alerts();
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = t.manifest("v1", "PersistentVolumeClaim", "data", claim);
    t.repo.put("app/claim.yaml", [claim.clone()]);
    let app = t.ready_app();
    t.repo.remove("app/claim.yaml");
    t.push();
    service.wait(&["PruneHeld", "holdfast approve kustomization/app"]);
    t.cli(&["approve", "kustomization/app", "--yes"]).ok();
    service.wait(&["No deletion is held any more"]);

    for (name, kind) in
        [("kustomization/app", "Kustomization"), ("gitrepository/repo", "GitRepository")]
    {
        t.cli(&["pause", name, "--reason", "incident"]).ok();
        service.wait(&[kind, "Paused", "incident", &format!("holdfast resume {name}")]);
        t.cli(&["resume", name]).ok();
        service.wait(&[kind, "Resumed"]);
    }

    app.patch(json!({"spec": {"wait": true, "timeout": "3s"}}));
    let pod =
        json!({"spec": {"replicas": 1, "template": {"spec": {"serviceAccountName": "absent"}}}});
    t.repo.put("app/web.yaml", [merged(t.workload("Deployment", "web", json!({})), pod)]);
    t.push();
    let failure = body(&service.wait(&["HealthCheckFailed", "absent"]));
    assert_contains(text(&failure["metadata"]["changes"]), &["/web created"]);

    t.install("chart", objects([t.config_map("b", "1")]));
    service.wait(&["InstallSucceeded", "helm-controller", "app-version"]);
}

#[test]
fn outage_of_git_becomes_a_few_messages_that_name_it() {
    let (t, service) = (Scenario::new(), Service::start());
    let sources = json!({"eventSources": [{"kind": "GitRepository", "name": "*"}]});
    t.notify("chat", json!({"type": "slack", "address": service.url()}), merged(errors(), sources));
    t.await_alerts();
    for index in 0..40 {
        t.api.apply(&t.git_repository(
            &format!("r{index}"),
            json!({"url": format!("http://127.0.0.1:1/r{index}")}),
        ));
    }
    let texts = eventually("all to be told", || {
        let texts = Vec::from_iter(
            service.bodies().iter().map(|it| text(&it["attachments"][0]["text"]).to_owned()),
        );
        let count = |it: &String| {
            it.split_once(" objects report").map_or(1, |(count, _)| count.parse().unwrap())
        };
        (texts.iter().map(count).sum::<usize>() == 40)
            .then(|| texts.clone())
            .ok_or(format!("{texts:?}"))
    });
    assert!(
        texts.len() <= 8 && texts.iter().all(|it| it.matches("cannot connect").count() == 1),
        "{texts:?}"
    );
}

#[test]
fn slow_or_dead_provider_delays_no_other_and_its_address_is_told_to_nobody() {
    let (t, quick) = (Scenario::sharded(), Service::start());
    let holdfast = t.start(&[]);
    t.ready_app();
    let silent = Server::start(|_| std::future::pending());
    let times = Arc::<Mutex<Vec<std::time::Instant>>>::default();
    let noted = times.clone();
    let busy = Service::answering(move |_, earlier| {
        noted.lock().push(std::time::Instant::now());
        let mut response = respond([429, 500, 200][earlier.min(2)], "");
        response
            .headers_mut()
            .extend((earlier == 0).then(|| (::http::header::RETRY_AFTER, 2.into())));
        response
    });
    let refusing = Service::answering(|request, _| respond(403, request.uri().to_string()));
    t.notify(
        "silent",
        json!({"type": "generic", "address": silent.url, "timeout": "60m"}),
        errors(),
    );
    t.notify("quick", generic(&quick), errors());
    t.notify("busy", generic(&busy), errors());
    let hidden =
        [("dead", "http://127.0.0.1:1"), ("refusing", refusing.url())].map(|(name, server)| {
            t.api.apply(&t.secret(
                name,
                json!({"address": format!("{server}/private-path\r\n"), "token": "private-token"}),
            ));
            t.notify(name, json!({"type": "slack", "secretRef": {"name": name}}), errors()).1
        });
    t.await_alerts();
    t.break_app("Break it");

    quick.wait(&["BuildFailed"]);
    hidden[0].wait_event("Warning", &["is tried again", "cannot connect"]);
    hidden[1].wait_event("Warning", &["is dropped", "403"]);
    let counted = |metric: &str, name: &str| {
        let line = format!(
            "holdfast_notifications_{metric}_total{{kind=\"Provider\",name=\"{name}\",namespace=\"{}\"}} 1",
            t.ns
        );
        eventually(&line, || {
            Some(holdfast.get("/metrics").1).filter(|it| !it.contains(&line)).map_or(Ok(()), Err)
        });
    };
    counted("dropped", "refusing");
    counted("sent", "busy");
    let times = times.lock();
    assert!(times.len() == 3 && (times[1] - times[0]).as_secs() >= 2, "{times:?}");
    let tested = t.cli(&["notify", "test", "refusing"]).fails();
    let said = format!("{} {:?} {tested}", holdfast.log(), hidden.map(|it| it.events()));
    assert!(tested.contains("403") && !said.contains("private-"), "{said}");
}

#[test]
fn what_cannot_work_is_named_in_an_event_and_by_get() {
    let t = Scenario::new();
    let address = "http://127.0.0.1:1/a/b";
    for (name, spec, why) in [
        ("type", json!({"type": "opsgenie"}), "opsgenie is not supported"),
        (
            "secret",
            json!({"type": "slack", "secretRef": {"name": "absent"}}),
            "/absent does not exist",
        ),
        ("address", json!({"type": "slack", "address": "hooks"}), "its address is not a URL"),
        ("channel", json!({"type": "pagerduty", "address": address}), "needs spec.channel"),
        ("token", json!({"type": "gitea", "address": address}), "needs the key token"),
        (
            "cel",
            json!({"type": "gitea", "commitStatusExpr": "a +"}),
            "spec.commitStatusExpr: it is not valid CEL",
        ),
    ] {
        t.api.apply(&t.served(API, "Provider", name, spec)).wait_event("Warning", &[why]);
        assert_contains(&t.cli(&["get", &format!("provider/{name}")]).ok(), &[why]);
    }
    for (name, spec, why) in [
        (
            "regex",
            json!({"inclusionList": ["a", "["]}),
            "spec.inclusionList[1] is not a regular expression",
        ),
        ("alone", json!({"providerRef": {"name": "absent"}}), "/absent does not exist"),
    ] {
        t.notify(name, json!({"type": "generic", "address": address}), spec)
            .1
            .wait_event("Warning", &[why]);
    }
    let listed = t.cli(&["get", "--failing"]).ok();
    assert_contains(
        &listed,
        &["provider/type", "opsgenie", "2 Alerts: 2 failing", "6 Providers: 6 failing"],
    );
    assert_contains(
        &t.cli(&["migrate", "flux"]).run().stdout,
        &["/type: needs Flux's own controller", "notification-controller must stay"],
    );
}

#[test]
fn tenant_hears_only_of_its_own_namespace() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let (other, _holdfast) = (t.sibling(), t.start(&["--no-cross-namespace-refs"]));
    let sources =
        [&other.ns, &t.ns].map(|it| json!({"kind": "Kustomization", "name": "*", "namespace": it}));
    let (_, alert) = t.notify("hook", generic(&service), json!({"eventSources": sources}));
    alert.wait_event("Warning", &["spec.eventSources[0] is left out", "--no-cross-namespace-refs"]);
    other.ready_app();
    t.ready_app();
    service.wait(&["commit_status"]);
    assert!(service.bodies().iter().all(|it| it["involvedObject"]["namespace"] == *t.ns));
}

#[test]
fn what_notification_controller_takes_is_not_sent_again() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let is_up = Arc::new(Mutex::new(true));
    let up = is_up.clone();
    let flux = Service::answering(move |_, _| respond(if *up.lock() { 202 } else { 503 }, ""));
    let _holdfast = t.start(&["--events-addr", flux.url()]);
    t.notify("hook", generic(&service), json!({}));
    t.await_alerts();
    t.ready_app();
    flux.wait(&["commit_status"]);

    *is_up.lock() = false;
    t.break_app("Break it");
    service.wait(&["BuildFailed"]);
    assert_eq!(service.reasons(), ["BuildFailed"]);
}

#[test]
fn plan_and_set_are_told_of() {
    let (t, service) = (Scenario::sharded(), Service::start());
    let _holdfast = t.start(&["--plan-namespace", &t.ns]);
    let sources = ["Plan", "KustomizationSet"].map(|kind| json!({"kind": kind, "name": "*"}));
    t.notify("hook", generic(&service), merged(errors(), json!({"eventSources": sources})));
    t.await_alerts();
    let spec = json!({"concurrency": 1, "nodeSelector": {"matchLabels": {"none": "such"}}, "upgrade": {"image": "upgrade"}});
    let plan = t.api.apply(&t.served("upgrade.cattle.io/v1", "Plan", "k3s", spec));
    service.wait(&["Plan", "set spec.version or spec.channel", "holdfast get plan/k3s"]);
    plan.patch(json!({"spec": {"version": "v1.33.6+k3s1"}}));
    service.wait(&["Plan", "Recovered from"]);
    plan.delete();

    let app = t.kustomization("app", json!({}));
    let template = json!({"metadata": {"labels": app["metadata"]["labels"]}, "spec": app["spec"]});
    t.break_app("Break it");
    let set = json!({"targets": [{"name": "here"}], "template": template});
    t.api.apply(&t.served("holdfast.dev/v1alpha1", "KustomizationSet", "fleet", set));
    service.wait(&["KustomizationSet", "TargetsNotReady", "bad.yaml"]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    t.fix_app();
    service.wait(&["Recovered from TargetsNotReady"]);
}

#[test]
fn new_alert_hears_of_a_failure_that_lasts() {
    let (t, service) = (Scenario::new(), Service::start());
    let app = t.ready_app();
    t.break_app("Break it");
    app.wait_failed("BuildFailed");
    t.notify("hook", generic(&service), errors());
    t.await_alerts();
    app.reconcile();
    service.wait(&["BuildFailed"]);
}

//! Migrations that the controller runs.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::platform::{APP_PAUSED, CHART_PAUSED, Platform};
use super::*;

#[test]
fn pausing_the_app_and_the_chart_is_all_it_takes() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    let objects = [deployment(&t, "web", &["A"]), t.config_map("a", "1")];
    let release = Release::install(&t, HELM_3, &objects);
    let platform = Platform::over(&release);
    let template = release.assert_survives()[0]["spec"].clone();
    let web = put_into_git(&t, &objects, json!({}));
    web.wait_error(&[APP_PAUSED, CHART_PAUSED]);

    platform.app.annotate(APP_PAUSED, "true");
    eventually("the App's pause to be noticed", || {
        let message = web.wait_failed("OwnedElsewhere");
        (message.contains(CHART_PAUSED) && !message.contains(APP_PAUSED))
            .then_some(())
            .ok_or(message)
    });
    release.assert_untouched();

    platform.chart.annotate(CHART_PAUSED, "true");
    web.wait_ready();
    release.assert_migrated();
    assert_eq!(release.assert_survives()[0]["spec"], template);
    let row = t.wait_listed("web", "helm", "web", "migrating");
    assert_contains(text(&row["advice"]), &["delete the paused App and Chart"]);

    // Waiting for that costs nothing: all that is sent is the answer to the request.
    eventually("a reconcile to ask nothing", || {
        proxy.take_calls();
        web.reconcile();
        let mut calls = proxy.take_calls();
        calls.retain(|call| !call.is_watch() && !call.path.ends_with("/web/status"));
        calls.is_empty().then_some(()).ok_or(format!("{calls:?}"))
    });

    platform.app.delete();
    platform.chart.delete();
    platform.assert_gone();
    release.assert_safe_from_helm();
    eventually("get to show nothing", || {
        let report = t.report("web");
        (report["objects"] == json!([])).then_some(()).ok_or(report.to_string())
    });
}

#[test]
fn a_field_goes_only_when_that_is_approved_and_the_guard_goes_by_itself() {
    let t = Scenario::new();
    let release = Release::install(&t, HELM_4, &[deployment(&t, "web", &["A", "B", "C"])]);
    let web = put_into_git(&t, &[deployment(&t, "web", &["A", "B"])], json!({}));
    let source = format!("helm/{}/web", t.ns);
    web.wait_error(&[&format!("{ADOPT_FROM}: {source}")]);

    web.annotate(ADOPT_FROM, source);
    web.wait_error(&[
        "- spec.template.spec.containers[main].env[C]",
        "will roll",
        "holdfast approve",
    ]);
    release.assert_untouched();

    // An approval covers the list that was shown, and no longer one.
    web.patch(json!({"spec": {"suspend": true}}));
    t.cli(&["approve", "web"]).ok();
    t.repo.put("web/all.yaml", [deployment(&t, "web", &["A"])]);
    t.source().wait_field("/status/artifact/revision", t.push());
    web.patch(json!({"spec": {"suspend": false}}));
    web.wait_error(&["env[B]", "env[C]"]);
    release.assert_untouched();

    assert_contains(&t.cli(&["approve", "web"]).ok(), &["env[B]"]);
    web.wait_ready();
    release.assert_migrated();
    web.wait_event("Normal", &["Adopted 1 objects"]);

    assert!(release.guard().exists());
    let stored = BASE64_STANDARD.decode(text(&release.progress().get()["data"]["progress.json"]));
    let progress = serde_json::from_slice(&stored.unwrap()).unwrap();
    let soon = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
    let progress = merged(progress, json!({"guardUntil": soon})).to_string();
    release.progress().patch(json!({"stringData": {"progress.json": progress}}));
    release.guard().wait_gone();
    release.assert_safe_from_helm();
}

#[test]
fn a_rollback_restores_an_app_that_was_deleted_while_paused() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let objects = [t.config_map("a", "1")];
    let release = Release::install(&t, HELM_4, &objects);
    let platform = Platform::over(&release);
    platform.app.annotate(APP_PAUSED, "true");
    platform.chart.annotate(CHART_PAUSED, "true");
    put_into_git(&t, &objects, json!({})).wait_ready();
    holdfast.kill();
    platform.app.delete();
    platform.chart.delete();

    migrate(&t, &[&platform.name, "--rollback"]).ok();
    platform.assert_in_charge();
    release.assert_untouched();
    assert!(release.is_listed());
}

#[test]
fn the_controller_migrates_with_the_kustomizations_own_rights() {
    let t = Scenario::new();
    let objects = [t.config_map("a", "1")];
    let release = Release::install(&t, HELM_4, &objects);
    refused::grant_namespace(&t, "tenant");
    let web = put_into_git(&t, &objects, json!({"serviceAccountName": "tenant"}));
    web.annotate(ADOPT_FROM, format!("helm/{}/web", t.ns));
    web.wait_error(&["missing rights", "validatingadmissionpolicies"]);
    release.assert_untouched();
}

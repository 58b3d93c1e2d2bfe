use crate::support::*;

const WAVE: &str = "argocd.argoproj.io/sync-wave";

fn hook(t: &Scenario, name: &str, event: &str) -> Value {
    t.batch_job(name, "1", json!({"argocd.argoproj.io/hook": event}))
}

#[test]
fn each_wave_and_post_sync_wait_for_health() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("early", Fate::Hang);
    node.set("late", Fate::Hang);
    let job = |name, wave| t.batch_job(name, "1", json!({WAVE: wave}));
    let hooks = [
        ("before", "PreSync"),
        ("during", "Sync"),
        ("after", "PostSync"),
        ("alarm", "SyncFail"),
        ("never", "Skip"),
    ];
    t.repo.put("app/hooks.yaml", hooks.map(|(name, event)| hook(&t, name, event)));
    t.repo.put("app/all.yaml", [job("early", "-1"), t.config_map("a", "1"), job("late", "1")]);
    let revision = t.push();
    let app = t.create("app", json!({}));
    let awaits = |job: &str| {
        let message = format!("waiting for Job/{}/{job} to be healthy", t.ns);
        app.wait(&message, |app| condition(app, "Ready")["message"] == message);
    };

    awaits("early");
    assert!(!t.object("ConfigMap", "a").exists());
    node.set("early", Fate::Succeed);
    awaits("late");
    assert!(t.object("ConfigMap", "a").exists() && !t.object("Job", "after").exists());
    node.set("late", Fate::Succeed);
    app.wait_applied(&revision);
    assert_eq!(node.take_runs(), ["before", "early", "during", "late", "after"]);
}

#[test]
fn wave_that_fails_stops_the_next_runs_sync_fail_once_and_yields_to_a_fix() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("first", Fate::Fail);
    let rest = [annotated(t.config_map("a", "1"), WAVE, "1"), hook(&t, "alarm", "SyncFail")];
    t.repo.put("app/first.yaml", [t.batch_job("first", "1", json!({}))]).put("app/rest.yaml", rest);
    t.push();
    let app = t.create("app", json!({}));
    assert_contains(&app.wait_failed("HealthCheckFailed"), &["first"]);
    app.wait_event("Normal", &["SyncFail hook", "succeeded"]);
    app.reconcile();
    assert!(!t.object("ConfigMap", "a").exists());

    t.repo.remove("app/first.yaml");
    app.wait_applied(&t.push());
    assert_eq!(node.take_runs(), ["first", "alarm"]);
}

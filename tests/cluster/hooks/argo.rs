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

#[test]
fn hooks_with_one_generate_name_run_once_each_across_a_restart() {
    let t = Scenario::sharded();
    let (mut holdfast, node) = (t.start(&[]), Node::start(&t));
    let unnamed = |event| {
        merged(
            hook(&t, "seed", event),
            json!({"metadata": {"name": null, "generateName": "seed-"}}),
        )
    };
    t.repo.put("app/all.yaml", [unnamed("PreSync"), unnamed("PostSync"), t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let runs = node.take_runs();
    assert!(runs.len() == 2 && runs[0] != runs[1] && runs.iter().all(|it| it.starts_with("seed-")));
    holdfast.restart();
    app.reconcile();
    assert_eq!(node.take_runs().len(), 0);

    let plain =
        merged(t.config_map("b", "1"), json!({"metadata": {"name": null, "generateName": "b-"}}));
    t.repo.put("app/b.yaml", [plain]);
    t.push();
    app.wait_error(&["app/b.yaml", "only a hook may have generateName"]);
}

#[test]
fn a_job_goes_last_in_its_wave_and_a_namespace_before_what_needs_it() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("a-job", Fate::Hang);
    let policy = t.manifest(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "z",
        json!({"spec": {"podSelector": {}}}),
    );
    let policy = annotated(policy, "argocd.argoproj.io/hook", "PreSync");
    let late = annotated(namespace(&t.inner()), WAVE, "5");
    t.repo.put(
        "app/all.yaml",
        [hook(&t, "a-job", "PreSync"), policy, late, t.inside(t.config_map("a", "1"))],
    );
    let revision = t.push();
    let app = t.create("app", json!({}));
    t.object("Job", "a-job").wait_exists();
    assert!(t.object("networking.k8s.io/v1/NetworkPolicy", "z").exists());
    node.set("a-job", Fate::Succeed);
    app.wait_applied(&revision);
}

use crate::support::*;

fn after(name: &str) -> Value {
    json!({"dependsOn": [{"name": name}]})
}

fn put_each(t: &Scenario, names: &[&str], value: &str) -> String {
    for name in names {
        t.repo.put(&format!("{name}/a.yaml"), [t.config_map(name, value)]);
    }
    t.push()
}

#[test]
fn dependant_starts_when_its_dependency_is_ready_at_the_same_revision() {
    let t = Scenario::new();
    let first = put_each(&t, &["base", "app"], "1");
    let app = t.create("app", after("base"));
    assert_contains(&app.wait_failed("DependencyNotReady"), &["/base' does not exist"]);
    assert!(!t.object("ConfigMap", "app").exists());
    let base = t.create("base", json!({}));
    app.wait_applied(&first);

    base.annotate(PAUSED, "true");
    base.reconcile();
    let second = put_each(&t, &["base", "app"], "2");
    assert_contains(&app.wait_failed("DependencyNotReady"), &["revision is not up to date"]);
    assert_eq!(t.object("ConfigMap", "app").get()["data"]["value"], "1");
    base.annotate(PAUSED, Value::Null);
    app.wait_applied(&second);
    assert!(app.events().iter().all(|event| event["type"] == "Normal"));
}

#[test]
fn ready_expression_replaces_the_check_of_ready() {
    let t = Scenario::new();
    let revision = put_each(&t, &["app"], "1");
    let base = t.create("base", json!({}));
    base.wait_failed("ArtifactFailed");
    let spec = |text: &str| json!({"dependsOn": [{"name": "base", "readyExpr": text}]});
    let app = t.create("app", spec("dep.metadata.("));
    assert_contains(&app.wait_failed("InvalidCELExpression"), &["spec.dependsOn[0].readyExpr"]);

    t.create(
        "app",
        spec("dep.metadata.labels.next == self.metadata.name && !has(dep.spec.images)"),
    );
    app.wait_error(&["readyExpr cannot be evaluated", "labels"]);
    base.patch(json!({"metadata": {"labels": {"next": "other"}}}));
    app.wait_error(&["not ready according to readyExpr"]);
    base.patch(json!({"metadata": {"labels": {"next": "app"}}}));
    app.wait_applied(&revision);
}

#[test]
fn cycle_is_named_and_ends_when_any_member_leaves_it() {
    let t = Scenario::new();
    let revision = put_each(&t, &["a", "b", "c"], "1");
    let [a, b, c] =
        [("a", "b"), ("b", "c"), ("c", "a")].map(|(one, next)| t.create(one, after(next)));
    a.wait_error(&[&format!("cycle: {0}/a -> {0}/b -> {0}/c -> {0}/a", t.ns)]);
    b.wait_error(&["cycle"]);
    c.patch(json!({"spec": {"dependsOn": null}}));
    a.wait_applied(&revision);
}

#[test]
fn object_moved_to_a_dependant_survives() {
    let t = Scenario::new();
    t.repo.put("base/moving.yaml", [t.config_map("moving", "1")]);
    put_each(&t, &["base", "app"], "1");
    let (base, app) = (t.sync("base", json!({"wait": true})), t.sync("app", after("base")));
    let moving = t.object("ConfigMap", "moving").pin();
    t.repo.remove("base/moving.yaml").put("app/moving.yaml", [t.config_map("moving", "1")]);
    let revision = t.push();
    base.wait_applied(&revision);
    app.wait_applied(&revision);
    moving.assert_survives();
    assert_eq!(moving.owner(), "app");
}

use crate::support::*;

#[test]
fn flux_cli_runs_a_kustomization_from_creation_to_deletion() {
    let t = Scenario::new();
    let flux = |line: &str| t.tool("flux", &line.split(' ').collect::<Vec<_>>());
    let diff = || {
        let mut diff = flux("diff kustomization app --path app --progress-bar=false");
        diff.current_dir(&t.repo.dir).run()
    };
    t.repo.put("base/a.yaml", [t.config_map("base", "1")]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.deployment("web", 0)]);
    t.repo.put("app/b.yaml", [t.config_map("b", "1")]).commit();
    flux(&format!("create source git repo --url {} --branch master", t.git.url("repo"))).ok();
    flux("create kustomization base --source repo --path ./base --wait").ok();
    let options = format!("--prune --depends-on base --health-check Deployment/web.{}", t.ns);
    flux(&format!("create kustomization app --source repo --path ./app {options}")).ok();
    assert_contains(&flux("get kustomizations").ok(), &["base", "app", "True", "Applied revision"]);
    assert_contains(&flux("export kustomization app").ok(), &["dependsOn", "healthChecks"]);
    assert_contains(&flux("export source git repo").ok(), &[&t.git.url("repo")]);
    assert_contains(&flux("tree kustomization app").ok(), &["Deployment/", "/web"]);
    assert_contains(&flux("trace deployment web").ok(), &["Kustomization:", "GitRepository:"]);
    assert_eq!(diff().code, Some(0));

    flux("suspend kustomization app").ok();
    t.repo.put("app/a.yaml", [t.config_map("a", "2"), t.deployment("web", 0)]).remove("app/b.yaml");
    let drift = diff();
    assert_eq!(drift.code, Some(1), "{drift:?}");
    assert_contains(&drift.stdout, &["/a drifted", "/b deleted"]);
    let revision = t.repo.commit();
    flux("reconcile kustomization base --with-source").ok();
    let (app, a) = (t.object("Kustomization", "app"), t.object("ConfigMap", "a"));
    assert_eq!(a.get()["data"]["value"], "1");
    flux("resume kustomization app").ok();
    assert_eq!(app.get()["status"]["lastAppliedRevision"], revision);
    app.wait_event("Normal", &["/b deleted"]);
    assert_contains(&flux("events --for Kustomization/app").ok(), &["/a configured", "/b deleted"]);

    flux("delete kustomization app --silent").ok();
    app.wait_gone();
    assert!(!a.exists());
    flux("delete source git repo --silent").ok();
    t.object("GitRepository", "repo").wait_gone();
    assert!(t.object("ConfigMap", "base").exists());
}

#[test]
fn request_is_acknowledged_on_failure_too_and_flux_get_shows_why() {
    let t = Scenario::new();
    t.repo.write("app/a.yaml", "kind: [");
    t.push();
    let app = t.create("app", json!({}));
    app.wait_failed("BuildFailed");
    app.reconcile();
    assert_contains(&t.tool("flux", &["get", "kustomizations"]).ok(), &["False", "a.yaml"]);
}

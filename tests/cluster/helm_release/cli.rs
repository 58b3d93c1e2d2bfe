//! The flux CLI, and holdfast's own commands.

use super::*;

fn flux(t: &Scenario, line: &str) -> String {
    let Output { code, stdout, stderr } =
        t.tool("flux", &line.split(' ').collect::<Vec<_>>()).run();
    assert_eq!(code, Some(0), "flux {line}: {stdout}{stderr}");
    stdout + &stderr
}

#[test]
fn flux_creates_shows_reconciles_suspends_and_deletes_a_release() {
    let t = Scenario::new();
    t.push_chart(
        "1.0.0",
        &[("values.yaml", &values([t.config_map("a", "{{ .Release.Revision }}")]).to_string())],
    );
    let created = flux(
        &t,
        "create helmrelease web --source GitRepository/repo --chart ./chart --interval 1h",
    );
    assert_contains(&created, &["applied revision 1.0.0"]);
    assert_contains(&flux(&t, "get helmreleases"), &["1.0.0", "True", "Helm install succeeded"]);

    assert_contains(&flux(&t, "trace configmap/a"), &["HelmRelease:", "web"]);

    flux(&t, "reconcile helmrelease web --reset");
    assert_eq!(t.value_of("a"), "1");
    flux(&t, "reconcile helmrelease web --force");
    assert_eq!(t.value_of("a"), "2");

    flux(&t, "suspend helmrelease web");
    t.push_chart("1.1.0", &[]);
    t.object("HelmChart", &format!("{}-web", t.ns))
        .wait_field("/status/artifact/revision", "1.1.0");
    assert_eq!(t.value_of("a"), "2");
    assert_contains(&flux(&t, "resume helmrelease web"), &["applied revision 1.1.0"]);
    t.write_chart("1.2.0", &[]);
    t.repo.commit();
    assert_contains(
        &flux(&t, "reconcile helmrelease web --with-source"),
        &["applied revision 1.2.0"],
    );

    flux(&t, "delete helmrelease web --silent");
    t.object("ConfigMap", "a").wait_gone();
}

#[test]
fn get_and_tree_follow_a_kustomization_through_its_release_to_the_pod() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[]);
    let pod = json!({"spec": {"template": {"spec": {"serviceAccountName": "absent"}}}});
    t.repo.put("app/all.yaml", [t.helm_release("web", objects([merged(t.web(1), pod)]))]);
    t.push();
    t.create("app", json!({"wait": true}));
    let root = format!("Root cause: HelmRelease/{}/web", t.ns);
    t.cli(&["get", "app"]).wait_printed(&[&root, "Deployment/", "absent"]);
    t.cli(&["get"]).wait_printed(&["helmrelease/web", "1 HelmRelease: 1 progressing"]);
    assert_contains(&t.cli(&["tree", "app"]).ok(), &["└─ HelmRelease/", "   └─ Deployment/"]);
    assert_contains(&flux(&t, "tree kustomization app"), &[&format!("Deployment/{}/web", t.ns)]);
    assert_contains(&t.cli(&["get", "deployment/web"]).fails(), &["holdfast get helmrelease/web"]);

    let kinds = |flags: &[&str]| {
        let listed: Value =
            serde_json::from_str(&t.cli(&["get", "-o", "json"]).args(flags).ok()).unwrap();
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["kind"].clone()))
    };
    assert_eq!(
        (kinds(&[]), kinds(&["--kind", "hr"])),
        (vec![json!("Kustomization")], vec![json!("HelmRelease")])
    );
}

#[test]
fn holdfast_pauses_resumes_and_reconciles_a_release() {
    let t = Scenario::new();
    let web = t.install("web", objects([t.config_map("a", "{{ .Chart.Version }}")]));
    t.cli(&["pause", "--all", "--kind", "helmrelease", "--reason", "incident"]).ok();
    assert_eq!(web.get()["spec"]["suspend"], true);
    assert_contains(&t.cli(&["reconcile", "hr/web"]).fails(), &["paused: incident"]);
    t.cli(&["resume", "web"]).ok();
    t.write_chart("1.1.0", &[]);
    t.repo.commit();
    assert_contains(&t.cli(&["reconcile", "web"]).ok(), &["revision 2 of web@1.1.0: deployed"]);
    assert_eq!(t.value_of("a"), "1.1.0");
}

//! Every screen, on a cluster that has failures, long names and markup in its texts.

use crate::*;

const LONG: &str = "customer-notification-preferences-and-delivery-scheduler-eu";
const MARKUP: &str = "Use <img src=x onerror=alert(1)> & </title>";

/// A ConfigMap whose value is `bad` fails its health check.
fn judged(spec: Value) -> Value {
    let rule = json!({"apiVersion": "v1", "kind": "ConfigMap", "failed": "data.value == 'bad'", "current": "true"});
    merged(json!({"wait": true, "healthCheckExprs": [rule]}), spec)
}

fn push_as(t: &Scenario, subject: &str) -> String {
    t.repo.git(&["add", "--all"]);
    t.repo.git(&["commit", "--message", subject]);
    t.source().request_reconcile();
    let head = t.repo.git(&["rev-parse", "HEAD"]).trim().to_owned();
    let source = t
        .source()
        .wait("have the commit", |it| text(&it["status"]["artifact"]["revision"]).ends_with(&head));
    text(&source["status"]["artifact"]["revision"]).into()
}

#[test]
fn the_overview_an_owner_the_graph_and_sources_say_what_is_stuck_and_why() {
    let t = Scenario::new();
    let names = ["network", "database", "shop", "checkout", "search", "reports", "billing", LONG];
    names
        .iter()
        .for_each(|name| _ = t.repo.put(&format!("{name}/a.yaml"), [t.config_map(name, "1")]));
    t.repo.put("reports/data.yaml", [t.claim("archive", "slow")]);
    t.write_chart("1.0.0", &[]);
    push_as(&t, "Add the platform");
    let after = |name: &str| json!({"dependsOn": [{"name": name}]});
    let all = [
        t.create("network", json!({})),
        t.create("database", merged(after("network"), json!({"wait": true, "timeout": "3s"}))),
        t.create("search", after("network")),
        t.create("reports", json!({})),
        t.create("billing", json!({})),
        t.create(LONG, json!({})),
        t.release("cache", json!({})),
    ];
    all.iter().for_each(|it| drop(it.wait_ready()));
    all[4].patch(json!({"metadata": {"labels": {"tier": "guarded"}}}));
    t.policy(json!({"approval": "Always", "selector": {"matchLabels": {"tier": "guarded"}}}));
    t.repo.put(
        "database/b.yaml",
        [merged(t.workload("Deployment", "postgres", json!({})), json!({"spec": {"replicas": 2}}))],
    );
    t.repo.remove("reports/data.yaml").put("billing/a.yaml", [t.config_map("billing", "2")]);
    let revision = push_as(&t, "Run two replicas of the database");
    all[1].wait_failed("HealthCheckFailed");
    all[2].wait_applied(&revision);
    t.create("shop", after("database"));
    t.create("checkout", after("shop"));
    t.cli(&["pause", "search", "--reason", "the index is being rebuilt"]).ok();
    let archive = t.api.apply(&t.git_repository("archive", json!({"url": t.git.url("absent")})));
    archive.wait_condition("Ready", "False");

    let (_ui, browser) = open(&t);
    let blocked = format!("It waits for {}/database", t.ns);
    browser.wait(
        "#attention",
        &["Failing", "Needs approval", "Deletions held", &blocked, "the index is being rebuilt"],
    );
    browser.wait("h1", &["7 things need you"]);
    browser.check_looks("overview");
    browser.click(&format!("{}/database", t.ns));
    browser.wait(
        "#facts",
        &["In force", "Add the platform", "Attempted", "Run two replicas of the database"],
    );
    browser.wait("#objects", &["Deployment", "Pod", "postgres-", "Healthy"]);
    browser.wait("#history", &["Unhealthy", "Succeeded"]);
    browser.wait("#events", &["HealthCheckFailed"]);
    browser.check_looks("owner");

    browser.click("Dependencies");
    browser.wait("#graph svg", &["checkout", "Blocked", "GitRepository", "HelmRelease"]);
    assert_eq!(browser.run("return document.querySelectorAll('#graph .blocks').length"), 2);
    browser.check_looks("dependencies");
    browser.click("Sources");
    browser.wait(".rows", &["archive", "Failing", "HelmChart"]);
    browser.check_looks("sources");
    browser.click(&format!("{}/archive", t.ns));
    browser.wait("#concern", &["absent"]);
    browser.check_looks("source");
    browser.go(&format!("/helmrelease/{}/cache", t.ns));
    browser.wait("#facts", &["web@1.0.0", "deployed"]);

    browser.go(&format!("/kustomization/{}/reports/approve", t.ns));
    browser.wait(".deletes", &["PersistentVolumeClaim", "the volume's data"]);
    browser.click("Approve all of it");
    t.object("PersistentVolumeClaim", "archive").wait_gone();

    t.repo.put(&format!("{LONG}/a.yaml"), [t.config_map(LONG, "2")]);
    push_as(&t, MARKUP);
    for path in [format!("/kustomization/{}/{LONG}", t.ns), "/?q=%3Cimg".into()] {
        browser.go(&path);
        browser.wait("main", &[MARKUP, LONG]);
        assert_eq!(browser.run("return document.images.length"), 0);
    }
    browser.go(&format!("/kustomization/{}/{LONG}", t.ns));
    browser.check_looks("long-name");
}

#[test]
fn a_fleet_shows_its_stages_revisions_and_soak_and_a_stage_is_approved_from_it() {
    let t = Scenario::new();
    let push = |value: &str, subject: &str| {
        t.repo.put("app/a.yaml", [t.config_map("${target}", value)]);
        push_as(&t, subject)
    };
    let first = push("1", "Add the shop");
    let stages = |soak: &str| json!([{"name": "canary", "soak": soak}, {"name": "early"}, {"name": "prod", "approval": true}]);
    let targets = [
        ("canary", "lab"),
        ("early", "eu-north"),
        ("early", "us-west"),
        ("prod", "eu-central"),
        ("prod", "us-east"),
        ("prod", "ap-southeast-dedicated-for-one-large-customer"),
    ];
    let targets = targets.map(|(stage, name)| json!({"name": name, "stage": stage}));
    let spec =
        judged(json!({"path": "./app", "postBuild": {"substitute": {"target": "${cluster}"}}}));
    let set = t.api.apply(
        &t.set(json!({"template": {"spec": spec}, "stages": stages("0s"), "targets": targets})),
    );
    let (_ui, browser) = open(&t);
    browser.wait("#attention", &["waits to enter the stage prod"]);
    browser.click("Review");
    browser.wait(
        "main",
        &["The stage prod, with 3 targets", "holdfast approve kustomizationset/apps"],
    );
    browser.click("Approve all of it");
    set.wait_event("Normal", &["has passed every stage", &first[..15]]);

    set.patch(json!({"spec": {"stages": stages("1h")}}));
    push("2", "Use 1.1");
    browser.wait(".stage", &["canary", "Soaking", "The soak ends in 59 minutes"]);
    browser.wait(".legend", &["Use 1.1"]);
    browser.check_looks("fleet");
    t.policy(json!({"rollback": {"within": "10m"}}));
    push("bad", "Use 1.2");
    browser.wait(".stage", &["Halted", "Rolled back"]);
    browser.click("Fleets");
    browser.wait("main", &["KustomizationSets", "Halted", "us-east"]);
    browser.check_looks("fleets");
    browser.go(&format!("/kustomization/{}/apps-lab", t.ns));
    browser.wait("#why", &["A fix ends the pin", "git revert"]);
    browser.check_looks("rolled-back");
}

#[test]
fn migrations_and_plans_show_their_progress_and_what_comes_next() {
    let t = Scenario::sharded();
    let _holdfast = t.start(&["--plan-namespace", &t.ns]);
    t.write_chart("1.0.0", &[]);
    let file = scratch_dir().join("values.json");
    std::fs::write(&file, values([t.config_map("a", "1")]).to_string()).unwrap();
    t.tool("helm", &["install", "shop"]).arg(t.repo.dir.join("chart")).arg("-f").arg(file).ok();
    push_app(&t, &[("a", "1")]);
    t.create("app", json!({})).wait_condition("Ready", "False");
    let (_ui, browser) = open(&t);
    browser.click("Migrations");
    t.cli(&["migrate", "helm/shop", "--to", &format!("{}/app", t.ns), "--yes"]).ok();
    browser.wait("main", &[&format!("{}/shop to", t.ns), "Finished", "--purge drops the backups"]);
    browser.check_looks("migrations");

    browser.click("Plans");
    for name in ["a", "b"] {
        let status = json!({"nodeInfo": {"kubeletVersion": "v1.33.6"}, "conditions": [{"type": "Ready", "status": "True"}]});
        let name = format!("{}-{name}", t.ns);
        let node = json!({"metadata": {"name": name, "labels": {"fleet": t.ns, "kubernetes.io/hostname": name}}, "status": status});
        t.api.request("POST", "/api/v1/nodes", Some(("json", &node))).unwrap();
    }
    let spec = json!({"version": "v1.34.3", "concurrency": 1, "nodeSelector": {"matchLabels": {"fleet": t.ns}}, "upgrade": {"image": "example.com/upgrade"}});
    t.api.apply(&t.served("upgrade.cattle.io/v1", "Plan", "agents", spec));
    browser.wait("main", &["agents", "v1.34.3", "0 of 2 nodes", "v1.33.6", &format!("{}-b", t.ns)]);
    browser.check_looks("plans");
}

#[test]
fn the_page_of_one_namespace_knows_of_sources_and_dependencies_in_another() {
    let (t, other) = (Scenario::new(), Scenario::new());
    sync_app(&other, &[("a", "1")]);
    other.repo.put("own/a.yaml", [t.config_map("a", "1")]);
    other.push();
    let spec = json!({"sourceRef": {"namespace": other.ns}, "dependsOn": [{"name": "app", "namespace": other.ns}]});
    t.create("own", spec).wait_ready();
    let (_ui, browser) = open(&t);
    browser.wait("h1", &["Nothing needs you"]);
    other.source().patch(json!({"spec": {"url": other.git.url("absent")}}));
    browser.wait("#attention", &["Blocked", &format!("Its source {}/repo", other.ns)]);
    browser.click("Dependencies");
    browser.wait("#graph svg", &["Elsewhere"]);
}

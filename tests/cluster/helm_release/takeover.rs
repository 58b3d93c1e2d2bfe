//! Taking a release over from the Helm CLI, and from helm-controller.

use super::*;

fn helm_install(t: &Scenario, helm: &str, values: &Value) {
    let file = scratch_dir().join("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    t.tool(helm, &["upgrade", "--install", "web"])
        .arg(t.repo.dir.join("chart"))
        .arg("-f")
        .arg(file)
        .ok();
}

fn takes_over_from(helm: &str) {
    let t = Scenario::new();
    let node = Node::start(&t);
    t.push_chart("1.0.0", &[RANDOM]);
    let extra = merged(t.config_map("a", "1"), json!({"data": {"extra": "1"}}));
    let hook = t.hook("setup", "1", "pre-install,pre-upgrade,test");
    let first = values([
        t.web(0),
        t.service("web", json!({})),
        extra,
        t.config_map("edited", "1"),
        t.config_map("dropped", "1"),
        hook.clone(),
    ]);
    helm_install(&t, helm, &first);
    t.object("ConfigMap", "edited").patch(json!({"data": {"value": "by hand"}}));
    let pinned = [
        ("Deployment", "web"),
        ("Service", "web"),
        ("Secret", "login"),
        ("ConfigMap", "a"),
        ("ConfigMap", "edited"),
    ];
    let pinned = pinned.map(|(kind, name)| t.object(kind, name).pin());
    let contents = || {
        Vec::from_iter(
            pinned
                .iter()
                .map(Pinned::assert_survives)
                .map(|it| json!([it["spec"], it["data"], it["metadata"]["generation"]])),
        )
    };
    let (before, _) = (contents(), node.take_runs());

    let web = t.install("web", json!({"values": first, "test": {"enable": true}}));
    let drifted = web.wait_condition("Drifted", "True");
    assert_eq!(
        drifted,
        format!("ConfigMap/{}/edited: it differs from Git in data.value (by kubectl-patch)", t.ns)
    );
    assert_eq!(
        (contents(), node.take_runs(), t.history("web")),
        (before.clone(), vec![], vec!["deployed".into()])
    );
    assert_eq!(web.inventory().len(), 6);

    let second = [
        t.web(0),
        t.service("web", json!({})),
        t.config_map("a", "1"),
        t.config_map("edited", "1"),
        hook,
    ];
    web.upgrade(merged(json!({"test": null}), objects(second)));
    let after = contents();
    assert_eq!((&after[..2], &after[2][1]["password"]), (&before[..2], &before[2][1]["password"]));
    assert_eq!([&after[3][1], &after[4][1]], [&json!({"value": "1"}); 2]);
    assert!(!t.object("ConfigMap", "dropped").exists());

    // There is a way back.
    web.patch(json!({"spec": {"suspend": true}}));
    web.reconcile();
    t.tool(helm, &["rollback", "web", "1"]).ok();
    assert_eq!(t.object("ConfigMap", "a").get()["data"]["extra"], "1");
}

#[test]
fn takeover_from_helm_3_changes_nothing() {
    takes_over_from("helm3");
}

#[test]
fn takeover_from_helm_4_changes_nothing() {
    takes_over_from("helm");
}

#[test]
fn takeover_with_other_values_is_an_upgrade_that_prunes_and_drops_fields() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[]);
    let extra = merged(t.config_map("a", "1"), json!({"data": {"extra": "1"}}));
    helm_install(&t, "helm3", &values([extra, t.config_map("dropped", "1")]));
    let a = t.object("ConfigMap", "a").pin();
    t.install("web", objects([t.config_map("a", "2")]));
    assert_eq!(a.assert_survives()["data"], json!({"value": "2"}));
    assert!(!t.object("ConfigMap", "dropped").exists());
    assert_eq!(t.history("web"), ["superseded", "deployed"]);
}

#[test]
fn operation_that_another_program_left_is_waited_for_and_then_given_up() {
    let t = Scenario::new();
    let node = Node::start(&t);
    node.set("slow", Fate::Hang);
    t.push_chart(
        "1.0.0",
        &[("values.yaml", &values([t.hook("slow", "1", "pre-install")]).to_string())],
    );
    let mut helm = Daemon::start(t.tool("helm", &["install", "web"]).arg(t.repo.dir.join("chart")));
    node.wait_runs(&["slow"]);
    helm.kill();

    let web = t.release("web", merged(json!({"timeout": "1h"}), objects([t.config_map("a", "1")])));
    web.wait("wait", |it| {
        text(&condition(it, "Ready")["message"]).contains("pending-install, by another program")
    });
    web.upgrade(json!({"timeout": "3s"}));
    assert_eq!(t.history("web"), ["failed", "deployed"]);
}

#[test]
fn holdfast_stands_by_for_helm_controller_and_then_leaves_the_crds_that_flux_lists() {
    let t = Scenario::on(&Cluster::start());
    t.push_chart(
        "1.0.0",
        &[("crds/widget.yaml", &t.widget_crd("Namespaced", &["v1"]).to_string())],
    );
    let all = values([t.config_map("a", "1")]);
    helm_install(&t, "helm", &all);
    let labels =
        json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": t.ns});
    let crd = t.object("CustomResourceDefinition", &format!("widgets.{}", t.group())).pin();
    crd.patch_as("helm-controller", json!({"metadata": {"labels": labels}}));
    let web = t.release("web", json!({"values": all}));
    let chart = json!({"interval": "1h0m0s", "chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "repo"}});
    let chart = t.source_of("HelmChart", &format!("{}-web", t.ns), chart);
    let entry = format!("_widgets.{}_apiextensions.k8s.io_CustomResourceDefinition", t.group());
    web.patch_status(json!({"inventory": {"entries": [{"id": entry, "v": "v1"}]}}));
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
    let held =
        json!({"spec": {"holderIdentity": "flux", "leaseDurationSeconds": 3600, "renewTime": now}});
    let lease = t.api.apply(&t.manifest(
        "coordination.k8s.io/v1",
        "Lease",
        "helm-controller-leader-election",
        held,
    ));

    let holdfast = Holdfast::start(&t.cluster, &t.cluster.server, &["--leader-elect=false"]);
    let before = web.get();
    t.repo.put("app/all.yaml", [t.config_map("b", "1")]);
    t.sync("app", json!({}));
    assert_contains(&holdfast.log(), &["leaving every HelmRelease to helm-controller"]);
    assert_eq!(web.get(), before);

    let restarting =
        t.api.apply(&merged(t.web(1), json!({"metadata": {"name": "helm-controller"}})));
    let released = lease.patch(json!({"spec": {"holderIdentity": ""}}));
    eventually("holdfast to say why it waits", || {
        holdfast
            .log()
            .contains("until its Deployment is scaled to zero")
            .then_some(())
            .ok_or(holdfast.log())
    });
    assert_eq!((web.get(), lease.get()), (before, released));

    restarting.patch(json!({"spec": {"replicas": 0}}));
    web.wait_ready();
    web.wait_inventory(t.ids(&["a"]));
    crd.assert_survives();
    assert_eq!(chart.get()["metadata"]["generation"], 1);
    assert!(text(&lease.get()["spec"]["holderIdentity"]).starts_with("holdfast_"));
    assert_eq!(t.history("web"), ["deployed"]);
}

#[test]
fn release_that_was_taken_over_is_not_taken_by_a_copy_of_its_helm_release() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[]);
    helm_install(&t, "helm", &values([t.config_map("a", "1")]));
    t.install("web", objects([t.config_map("a", "1")]));
    let copy =
        t.release("copy", merged(json!({"releaseName": "web"}), objects([t.config_map("b", "1")])));
    assert_contains(&copy.wait_failed("OwnedElsewhere"), &["belongs to HelmRelease", "/web"]);
    copy.upgrade(json!({"releaseName": "copy"}));
    assert_eq!(
        (t.records(), t.value_of("a")),
        (vec!["copy.v1".into(), "web.v1".into()], json!("1"))
    );
}

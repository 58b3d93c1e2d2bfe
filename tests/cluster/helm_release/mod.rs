//! HelmRelease, with the real `helm` to render, and to check the records that holdfast writes.

mod bad_input;
mod cli;
mod crds;
mod diff;
mod drift;
mod failures;
mod hooks;
mod moves;
mod takeover;
mod tenants;
mod values;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

const NOTHING: [&str; 0] = [];
/// A password that the chart keeps where it finds one, and a token that each render makes anew.
const RANDOM: (&str, &str) = (
    "templates/random.yaml",
    r#"{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
  token: {{ randAlphaNum 16 | b64enc }}
"#,
);

impl Scenario {
    /// No kubelet runs, so it is healthy only without Pods.
    fn web(&self, replicas: u32) -> Value {
        merged(
            self.workload("Deployment", "web", json!({})),
            json!({"spec": {"replicas": replicas}}),
        )
    }
}

fn reason(object: &Value, kind: &str) -> String {
    text(&condition(object, kind)["reason"]).into()
}

/// Puts a `helm` into `folder` that runs the real one, and then `script` in that folder.
fn wrap_helm(folder: &Path, script: &str) {
    let (real, file) = (tool("sh").args(["-c", "command -v helm"]).ok(), folder.join("helm"));
    let (real, folder) = (real.trim(), folder.display());
    let text =
        format!("#!/bin/sh\n{real} \"$@\"\nstatus=$?\ncd {folder}\n{script}\nexit $status\n");
    std::fs::write(&file, text).unwrap();
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn release_is_installed_upgraded_and_uninstalled_and_helm_reads_its_records() {
    let t = Scenario::new();
    let about = "{{ .Release.Name }} {{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Capabilities.KubeVersion.Minor }}";
    let kept = annotated(t.config_map("kept", "1"), KEEP, "keep");
    let web = t.install(
        "web",
        objects([t.config_map("about", about), t.config_map("dropped", "1"), kept.clone()]),
    );
    let ready = web.get();
    let message =
        format!("Helm install succeeded for release {}/web.v1 with chart web@1.0.0", t.ns);
    assert_eq!(
        (reason(&ready, "Ready"), &condition(&ready, "Released")["message"]),
        ("InstallSucceeded".into(), &json!(message))
    );
    assert_eq!(ready["status"]["helmChart"], format!("{0}/{0}-web", t.ns));
    assert_eq!(web.inventory(), t.ids(&["about", "dropped", "kept"]));
    let about = t.object("ConfigMap", "about").pin();
    let metadata = about.get()["metadata"].take();
    assert_eq!(t.value_of("about"), "web 1 false 34");
    assert_eq!(
        metadata["labels"],
        json!({
            "app.kubernetes.io/managed-by": "Helm",
            "helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": t.ns,
        })
    );
    assert_eq!(
        metadata["annotations"],
        json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": t.ns})
    );
    web.wait_event("Normal", &[&message, "about created"]);

    let mut second = ready["spec"]["values"].clone();
    second["objects"].as_array_mut().unwrap().remove(1);
    assert_eq!(reason(&web.upgrade(json!({"values": second})), "Ready"), "UpgradeSucceeded");
    t.object("ConfigMap", "dropped").wait_gone();
    t.push_chart("1.1.0", &[]);
    assert_eq!(web.wait_revision(3)["status"]["history"][0]["chartVersion"], "1.1.0");
    assert_eq!(about.assert_survives()["data"]["value"], "web 3 true 34");
    assert_eq!(t.history("web"), ["superseded", "superseded", "deployed"]);
    for helm in ["helm", "helm3"] {
        assert_contains(&t.tool(helm, &["list"]).ok(), &["web-1.1.0", "1.10", "deployed"]);
        assert_contains(
            &t.tool(helm, &["get", "all", "web"]).ok(),
            &["# Source: web/templates/objects.yaml", "web 3 true 34"],
        );
    }

    web.delete();
    web.wait_gone();
    assert!(!about.exists() && t.object("ConfigMap", "kept").exists());
    assert_eq!(t.records(), NOTHING);
    t.object("HelmChart", &format!("{}-web", t.ns)).wait_gone();
}

#[test]
fn helm_rolls_back_upgrades_and_uninstalls_what_holdfast_made_in_another_namespace() {
    for helm in ["helm", "helm3"] {
        let t = Scenario::new();
        let spec = json!({"releaseName": "web", "targetNamespace": t.inner(), "install": {"createNamespace": true}});
        let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
        web.upgrade(objects([t.config_map("a", "2"), t.config_map("b", "2")]));
        let [a, b] = ["a", "b"].map(|name| t.api.object("ConfigMap", &t.inner(), name).pin());
        web.patch(json!({"spec": {"suspend": true}}));
        web.reconcile();

        t.tool(helm, &["rollback", "web", "1"]).ok();
        assert_eq!(a.assert_survives()["data"]["value"], "1");
        assert!(!b.exists() && !t.object("ConfigMap", "a").exists());
        // As in Flux, the spec wins over a revision that was made by hand.
        web.upgrade(json!({"suspend": false}));
        assert_eq!(
            (a.assert_survives()["data"]["value"].take(), t.history("web").len()),
            (json!("2"), 4)
        );

        web.patch(json!({"spec": {"suspend": true}}));
        web.reconcile();
        t.tool(helm, &["uninstall", "web"]).ok();
        assert!(!a.exists() && !b.exists());
    }
}

#[test]
fn history_is_bounded_and_can_outlast_the_release() {
    let t = Scenario::new();
    let spec = json!({"maxHistory": 2, "uninstall": {"keepHistory": true}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1")])));
    for value in ["2", "3"] {
        web.upgrade(objects([t.config_map("a", value)]));
    }
    assert_eq!(t.records(), ["web.v2", "web.v3"]);
    web.delete();
    web.wait_gone();
    assert_eq!(t.history("web"), ["superseded", "uninstalled"]);

    let again = t.install("web", objects([t.config_map("a", "{{ .Release.IsInstall }}")]));
    assert_eq!(
        (reason(&again.wait_revision(4), "Ready"), t.value_of("a")),
        ("InstallSucceeded".into(), json!("true"))
    );
}

#[test]
fn suspended_release_changes_nothing_and_is_not_uninstalled() {
    let t = Scenario::new();
    let web = t.install("web", objects([t.config_map("a", "1")]));
    web.patch(json!({"spec": merged(json!({"suspend": true}), objects([t.config_map("a", "2")]))}));
    web.reconcile();
    web.delete();
    web.wait_gone();
    assert_eq!((t.value_of("a"), t.history("web")), (json!("1"), vec!["deployed".into()]));
}

#[test]
fn volume_is_deleted_only_with_approval_and_a_paused_object_is_left_alone() {
    let t = Scenario::new();
    let no_wait = json!({"install": {"disableWait": true}, "upgrade": {"disableWait": true}});
    let web = t.install(
        "web",
        merged(
            no_wait,
            objects([t.config_map("a", "1"), t.claim("data", "none"), t.claim("more", "none")]),
        ),
    );
    let [data, more] = ["data", "more"].map(|name| t.object("PersistentVolumeClaim", name).pin());
    t.cli(&["pause", "configmap/a"]).ok();
    web.upgrade(objects([t.config_map("a", "2"), t.claim("more", "none")]));
    assert_contains(
        &web.wait_condition("PruneHeld", "True"),
        &["data", "holdfast approve helmrelease/web"],
    );
    data.assert_survives();
    assert_eq!(t.value_of("a"), "1");

    t.cli(&["approve", "web"]).ok();
    data.wait_gone();
    t.cli(&["resume", "configmap/a"]).ok();
    t.object("ConfigMap", "a").wait_field("/data/value", "2");
    web.delete();
    web.wait_gone();
    more.assert_survives();
    assert!(!t.object("ConfigMap", "a").exists());
}

#[test]
fn release_waits_for_its_dependency_and_is_uninstalled_before_it() {
    let t = Scenario::new();
    let app = t.release(
        "app",
        merged(
            json!({"dependsOn": [{"name": "base"}]}),
            objects([lingering(t.config_map("app", "1"))]),
        ),
    );
    assert_contains(&app.wait_failed("DependencyNotReady"), &["/base' does not exist"]);
    let base = t.install("base", objects([t.config_map("base", "1")]));
    app.wait_ready();

    app.delete();
    t.object("ConfigMap", "app").wait_terminating();
    base.delete();
    base.wait("wait for its dependant", |it| {
        text(&condition(it, "Ready")["message"]).contains("dependant")
    });
    assert!(t.object("ConfigMap", "base").exists());
    t.object("ConfigMap", "app").drop_finalizers();
    base.wait_gone();
    assert!(!t.object("ConfigMap", "base").exists());
}

#[test]
fn window_holds_an_upgrade_back_and_the_release_stays_ready() {
    let t = Scenario::new();
    let web = t.install("web", objects([t.config_map("a", "1")]));
    let closed = json!({"windows": [{"kind": "Deny", "schedule": "* * * * *", "duration": "1h"}]});
    let policy = t.api.apply(&t.served("holdfast.dev/v1alpha1", "SyncPolicy", "freeze", closed));
    policy.wait_field("/status/selected", json!(["helmrelease/web"]));
    web.upgrade(objects([t.config_map("a", "2")]));
    assert_contains(&web.wait_condition("Waiting", "True"), &["SyncPolicy freeze"]);
    assert_eq!(t.value_of("a"), "1");
    policy.delete();
    web.wait_revision(2);
    assert_eq!(t.value_of("a"), "2");
}

#[test]
fn chart_of_a_registry_has_its_digest_in_its_version_and_a_moved_tag_is_an_upgrade() {
    let (t, registry) = (Scenario::new(), Registry::start());
    let push = |value: &str| {
        t.write_chart(
            "1.0.0",
            &[(
                "values.yaml",
                &values([t.config_map("a", &format!("{value} {{{{ .Chart.Version }}}}"))])
                    .to_string(),
            )],
        );
        let folder = scratch_dir();
        tool("helm").arg("package").arg(t.repo.dir.join("chart")).arg("-d").arg(&folder).ok();
        registry.push_chart(&folder.join("web-1.0.0.tgz"));
    };
    push("first");
    let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "operation": "copy"});
    let source = t.source_of("OCIRepository", "web", json!({"url": registry.url("charts/web"), "insecure": true, "ref": {"tag": "1.0.0"}, "layerSelector": layer}));
    let web = t.install(
        "web",
        json!({"chart": null, "chartRef": {"kind": "OCIRepository", "name": "web"}}),
    );
    let digest = |source: Value| {
        text(&source["status"]["artifact"]["revision"]).split_once('@').unwrap().1.to_owned()
    };
    let first = digest(source.get());
    assert_eq!(t.value_of("a"), format!("first 1.0.0+{}", &first[7..19]));
    assert_eq!(web.get()["status"]["history"][0]["ociDigest"], first);

    push("second");
    let second = digest(source.reconcile());
    web.wait_revision(2);
    assert_eq!(t.value_of("a"), format!("second 1.0.0+{}", &second[7..19]));

    // The values are meant for a chart that is not there.
    source.patch(json!({"spec": {"ref": {"tag": "2.0.0"}}}));
    web.wait_failed("SourceNotReady");
    web.patch(json!({"spec": objects([t.config_map("a", "new")])}));
    web.wait_failed("SourceNotReady");
    assert_eq!(t.history("web").len(), 2);
}

#[test]
fn helm_chart_is_made_with_its_finalizer_in_one_write() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = Holdfast::spawn(t.run_command(proxy.url(), &[]));
    t.push_chart("1.0.0", &[]);
    t.source().wait_ready();
    t.install("web", objects([t.config_map("a", "1")]));

    let name = format!("{}-web", t.ns);
    let finalizers = t.object("HelmChart", &name).get()["metadata"]["finalizers"].take();
    assert_eq!(finalizers, json!(["finalizers.fluxcd.io"]));
    let is_to_the_chart =
        |call: &&Call| call.is_write() && call.path.ends_with(&format!("/helmcharts/{name}"));
    assert_eq!(proxy.take_calls().iter().filter(is_to_the_chart).count(), 1);
}

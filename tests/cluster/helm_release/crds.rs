//! The `crds` folders of a chart.

use super::*;

fn crd_file(t: &Scenario, versions: &[&str]) -> String {
    t.widget_crd("Namespaced", versions).to_string()
}

fn crd(t: &Scenario) -> Object {
    t.object("CustomResourceDefinition", &format!("widgets.{}", t.group()))
}

/// A template that fails unless the cluster serves them.
fn needs_widgets(t: &Scenario) -> String {
    format!(
        r#"{{{{ if not (.Capabilities.APIVersions.Has "{}/v1/Widget") }}}}{{{{ fail "no CRD" }}}}{{{{ end }}}}"#,
        t.group()
    )
}

#[test]
fn render_sees_a_crd_that_came_during_a_slow_one() {
    let (t, folder) = (Scenario::sharded(), scratch_dir());
    wrap_helm(
        &folder,
        r#"case "$*" in *" slow "*) : >held; until [ -e go ]; do kill -0 $PPID || exit; sleep 1; done;; *) echo >>others; esac"#,
    );
    let mut command = t.run_command(&t.cluster.server, &[]);
    command.env("PATH", &folder);
    let _holdfast = Holdfast::spawn(command);
    let needs = format!(r#"{{{{ if eq .Release.Name "web" }}}}{}{{{{ end }}}}"#, needs_widgets(&t));
    t.push_chart("1.0.0", &[("templates/needs.yaml", &needs)]);
    let (slow, held) = (t.release("slow", json!({})), folder.join("held"));
    eventually("the slow render", || held.exists().then_some(()).ok_or_else(String::new));

    t.api.apply(&t.widget_crd("Namespaced", &["v1"]));
    eventually("the kind", || {
        let served = t.tool("kubectl", &["api-versions"]).ok();
        served.contains(&t.group()).then_some(()).ok_or(served)
    });
    t.install("web", json!({}));
    assert_eq!(std::fs::read_to_string(folder.join("others")).unwrap().lines().count(), 1);
    assert_eq!(t.records(), ["web.v1"]);
    std::fs::write(folder.join("go"), "").unwrap();
    slow.wait_revision(1);
}

#[test]
fn crds_come_before_the_render_are_replaced_only_on_request_and_are_never_deleted() {
    let t = Scenario::new();
    let needs = needs_widgets(&t);
    t.push_chart(
        "1.0.0",
        &[("crds/widget.yaml", &crd_file(&t, &["v1"])), ("templates/needs.yaml", &needs)],
    );
    let web = t.install("web", objects([t.widget("v1", "one")]));
    let (crd, versions) =
        (crd(&t).pin(), || crd(&t).get()["spec"]["versions"].as_array().unwrap().len());
    assert_eq!(web.inventory().len(), 1);

    t.push_chart("1.1.0", &[("crds/widget.yaml", &crd_file(&t, &["v2", "v1"]))]);
    web.wait_revision(2);
    assert_eq!(versions(), 1);
    web.upgrade(json!({"upgrade": {"crds": "CreateReplace"}, "values": {"other": 1}}));
    assert_eq!(versions(), 2);

    web.delete();
    web.wait_gone();
    crd.assert_survives();
}

#[test]
fn no_crd_comes_from_a_disabled_subchart_a_broken_chart_or_under_skip() {
    let t = Scenario::new();
    let subchart = Repo { dir: scratch_dir() };
    subchart
        .write("Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0\n")
        .write("crds/widget.yaml", crd_file(&t, &["v1"]));
    t.write_chart(
        "1.0.0",
        &[("templates/check.yaml", r#"{{ if .Values.broken }}{{ fail "broken" }}{{ end }}"#)],
    );
    let metadata = "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]\n";
    t.repo.write("chart/Chart.yaml", metadata);
    tool("helm")
        .arg("package")
        .arg(&subchart.dir)
        .arg("-d")
        .arg(t.repo.dir.join("chart/charts"))
        .ok();
    t.source().patch(json!({"spec": {"ignore": "# the packaged subchart counts"}}));
    t.push();

    let web = t.install("web", json!({"values": {"sub": {"enabled": false}}}));
    web.upgrade(json!({"values": {"sub": {"enabled": true}}, "upgrade": {"crds": "Skip"}}));
    web.patch(json!({"spec": {"values": {"broken": true}, "upgrade": null}}));
    web.wait_failed("UpgradeFailed");
    assert!(!crd(&t).exists());
    web.upgrade(json!({"values": {"broken": false}}));
    assert!(crd(&t).exists());
}

#[test]
fn crd_that_moves_from_the_templates_to_the_folder_stays() {
    let t = Scenario::new();
    let web =
        t.install("web", objects([t.widget_crd("Namespaced", &["v1"]), t.config_map("a", "1")]));
    let crd = crd(&t).pin();
    web.patch(json!({"spec": {"suspend": true}}));
    t.push_chart("2.0.0", &[("crds/widget.yaml", &crd_file(&t, &["v1"]))]);
    t.object("HelmChart", &format!("{}-web", t.ns))
        .wait_field("/status/artifact/revision", "2.0.0");
    web.upgrade(merged(json!({"suspend": false}), objects([t.config_map("a", "1")])));
    crd.assert_survives();
    assert_eq!(web.inventory(), t.ids(&["a"]));
}

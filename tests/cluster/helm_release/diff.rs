//! `holdfast build --releases`, and what `holdfast diff` shows of a release.

use super::*;
use crate::source::helm::Charts;

const SETTINGS: (&str, &str) = (
    "templates/settings.yaml",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: '{{ .Values.colour }} {{ .Values.password }} {{ .Chart.Version }}'}}",
);

/// It has no cluster to ask.
fn offline(t: &Scenario, arguments: &[&str]) -> Output {
    holdfast().args(arguments).arg(t.repo.dir.join("app")).env("KUBECONFIG", "/absent").run()
}

fn against(t: &Scenario) -> Output {
    offline(t, &["diff", "--against=HEAD"])
}

fn with_password(t: &Scenario, colour: &str, password: &str) -> [Value; 2] {
    let from = json!([{"kind": "Secret", "name": "private", "valuesKey": "password", "targetPath": "password"}]);
    let release = t.helm_release("web", json!({"values": {"colour": colour}, "valuesFrom": from}));
    [release, t.secret("private", json!({"password": password}))]
}

#[test]
fn change_of_values_is_shown_with_no_cluster_and_no_secret() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[SETTINGS]);
    t.repo.put("app/all.yaml", with_password(&t, "red", "first-secret")).commit();
    assert_eq!(against(&t).code, Some(0));
    let built = offline(&t, &["build", "--releases"]).stdout;
    assert_contains(
        &built,
        &[&format!("# HelmRelease/{}/web\n", t.ns), "value: red first-secret 1.0.0"],
    );
    assert!(!offline(&t, &["build"]).stdout.contains("name: settings"));

    t.repo.put("app/all.yaml", with_password(&t, "blue", "other-secret"));
    let Output { code, stdout, stderr } = against(&t);
    let heading = format!("update ConfigMap/{0}/settings of HelmRelease/{0}/web", t.ns);
    assert_contains(&stdout, &[&heading, "+  value: blue *** 1.0.0"]);
    assert!(code == Some(1) && !(stdout + &stderr).contains("-secret"));
    assert!(!offline(&t, &["diff", "--against=HEAD", "--no-releases"]).stdout.contains("settings"));

    t.repo.put("app/all.yaml", with_password(&t, "blue", "")[..1].to_vec());
    assert_contains(&against(&t).stderr, &["/private are encrypted or not in the build"]);
    t.repo.put("app/all.yaml", [t.config_map("other", "1")]);
    assert_contains(&against(&t).stdout, &[&heading.replace("update", "prune")]);
}

#[test]
fn edit_of_a_chart_counts_only_with_a_new_version_and_its_errors_have_their_line() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[SETTINGS]);
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = t.manifest("v1", "PersistentVolumeClaim", "data", claim);
    t.repo
        .put("app/all.yaml", [t.helm_release("web", objects([claim, t.config_map("moves", "1")]))])
        .commit();

    t.write_chart("1.0.0", &[("values.yaml", "colour: green")]);
    let same = against(&t);
    assert_eq!(same.code, Some(0));
    assert_contains(&same.stderr, &["its version does not, so nothing is released"]);

    t.write_chart("1.1.0", &[]);
    t.repo.put("app/all.yaml", [t.helm_release("web", json!({})), t.config_map("moves", "1")]);
    let shown: Value = offline(&t, &["diff", "--against=HEAD", "-ojson"]).stdout.parse().unwrap();
    let changes = shown["changes"].as_array().unwrap().iter();
    let name = |it: &Value| text(&it["object"]).rsplit('/').next().unwrap().to_owned();
    let changes = changes
        .map(|it| format!("{} {} {}", text(&it["action"]), name(it), it["release"].is_string()));
    assert_eq!(
        Vec::from_iter(changes),
        ["update moves false", "update web false", "update settings true", "hold data true"]
    );

    t.write_chart("1.1.0", &[("templates/bad.yaml", "\n{{ .Values.a.b }}")]);
    let failed = against(&t);
    assert_eq!(failed.code, Some(2));
    assert_contains(&failed.stderr, &["HelmRelease/", "templates/bad.yaml:2"]);
}

#[test]
fn new_chart_version_is_fetched_from_a_repository_that_another_folder_declares() {
    let (t, charts) = (Scenario::new(), Charts::start());
    for version in ["1.0.0", "1.1.0"] {
        t.write_chart(version, &[SETTINGS]);
        charts.add_folder(&t.repo.dir.join("chart"));
    }
    let repository = |url: &str| json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts"}, "spec": {"url": url}});
    let at = |version: &str| {
        let spec = json!({"chart": "web", "version": version, "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        t.repo.put("app/all.yaml", [t.helm_release("web", json!({"chart": {"spec": spec}}))]);
    };
    at("1.0.0");
    t.repo.put("sources/all.yaml", [repository(&charts.url())]).commit();
    at("1.1.0");
    assert_contains(&against(&t).stdout, &["/settings of HelmRelease/", " 1.1.0'"]);
    at("9.0.0");
    let absent = against(&t);
    assert!(absent.code == Some(2) && absent.stderr.contains("9.0.0"), "{absent:?}");

    t.repo.put("sources/all.yaml", [repository("http://127.0.0.1:1")]);
    let unreachable = against(&t);
    assert!(
        unreachable.code == Some(1) && unreachable.stderr.contains("are not shown"),
        "{unreachable:?}"
    );
    assert_eq!(offline(&t, &["build", "--releases"]).code, Some(2));
}

#[test]
fn diff_with_a_cluster_shows_the_upgrade_keeps_what_is_looked_up_and_writes_nothing() {
    let t = Scenario::new();
    t.write_chart("1.0.0", &[SETTINGS, RANDOM]);
    t.repo.put("app/all.yaml", with_password(&t, "red", "first-secret"));
    t.sync("app", json!({"wait": true}));
    assert_eq!(t.local("diff", &[]).ok(), "No differences.\n");
    let everything = || ["ConfigMap", "Secret", "HelmChart"].map(|kind| t.api.list(kind, &t.ns));
    t.object("ConfigMap", "kube-root-ca.crt").wait_exists();
    let before = everything();

    t.write_chart("1.1.0", &[]);
    let [release, secret] = with_password(&t, "blue", "other-secret");
    let hook = t.hook("setup", "1", "pre-upgrade");
    t.repo.put("app/all.yaml", [merged(release, json!({"spec": objects([hook])})), secret]);
    let Output { code, stdout, stderr } = t.local("diff", &[]).run();
    assert_contains(
        &stdout,
        &[
            "/settings of HelmRelease/",
            "+  value: blue *** 1.1.0",
            "   password: '***'",
            "run pre-upgrade hook Job/",
        ],
    );
    assert!(code == Some(1) && !(stdout + &stderr).contains("-secret"));
    assert_eq!(everything(), before);
}

#[test]
fn generated_password_is_masked_and_a_chart_that_needs_a_cluster_is_no_error() {
    let t = Scenario::new();
    let generated = r#"{{ $it := printf "made%s" (randAlphaNum 16) }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ $it }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {url: "//u:{{ $it }}@{{ .Values.host }}"}}"#;
    let asking = r#"{{ if and .Values.watch (not (.Capabilities.APIVersions.Has "a.test/v1")) }}{{ fail "no CRD" }}{{ end }}"#;
    let test = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "test-{{ randNumeric 5 }}", annotations: {helm.sh/hook: test}}}"#;
    t.write_chart(
        "1.0.0",
        &[
            ("templates/db.yaml", generated),
            ("templates/ask.yaml", asking),
            ("templates/test.yaml", test),
        ],
    );
    let with =
        |values| t.repo.put("app/all.yaml", [t.helm_release("web", json!({"values": values}))]);
    with(json!({"host": "one"})).commit();
    with(json!({"host": "two"}));
    let shown = against(&t).stdout;
    assert!(
        shown.contains("//u:***@two") && !shown.contains("made") && !shown.contains("/test-"),
        "{shown}"
    );
    with(json!({"watch": true}));
    let asked = against(&t);
    assert!(asked.code == Some(1) && asked.stderr.contains("no CRD"), "{asked:?}");
}

#[test]
fn new_release_is_shown_in_its_new_namespace_with_no_variable_and_no_login_leaves_the_cluster() {
    let (t, charts) = (Scenario::new(), Charts::start());
    t.write_chart("1.0.0", &[SETTINGS]);
    t.api.apply(&t.secret(
        "private",
        json!({"PASSWORD": "first-secret", "username": "me", "password": "word"}),
    ));
    t.repo.put("app/all.yaml", [t.config_map("a", "1")]);
    t.sync(
        "app",
        json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "private"}]}}),
    );
    let target = format!("{}-new", t.ns);
    let release = t.helm_release(
        "web",
        json!({"targetNamespace": target, "values": {"password": "${PASSWORD}"}}),
    );
    t.repo.put("app/new.yaml", [namespace(&target), release.clone()]);
    let Output { code, stdout, stderr } = t.local("diff", &[]).run();
    assert_contains(&stdout, &[&format!("create ConfigMap/{target}/settings of")]);
    assert!(code == Some(1) && !(stdout + &stderr).contains("-secret"), "{stderr}");

    charts.add_folder(&t.repo.dir.join("chart"));
    let spec = json!({"spec": {"url": charts.url(), "secretRef": {"name": "private"}}});
    let source = t.manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", "repo", spec);
    let chart = json!({"spec": {"chart": {"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository"}}}}});
    t.repo.put("app/new.yaml", [source, merged(release, chart)]);
    assert_contains(&t.local("diff", &[]).run().stderr, &["sends no Secret to a new address"]);
}

//! Each fails its own release, changes nothing, and shows no secret value.

use super::*;

const PASSWORD: &str = "hunter2-hunter2";

/// A deployed release with a password among its values, and a bystander.
fn deployed(t: &Scenario) -> Object {
    t.api.apply(&t.secret("login", json!({"password": PASSWORD})));
    let from = json!([{"kind": "Secret", "name": "login", "valuesKey": "password", "targetPath": "password"}]);
    t.install(
        "web",
        merged(json!({"valuesFrom": from}), objects([t.config_map("a", "{{ .Chart.Version }}")])),
    )
}

#[track_caller]
fn assert_refused(t: &Scenario, web: &Object, parts: &[&str]) {
    let failed = web.wait_error(parts);
    assert_eq!((t.value_of("a"), t.records()), (json!("1.0.0"), vec!["web.v1".into()]));
    let told = format!("{} {:?} {}", failed["status"], web.events(), Holdfast::shared().log());
    assert!(!told.contains(PASSWORD));
    assert_eq!(failed["status"]["upgradeFailures"], Value::Null, "it uses no retry");
}

#[test]
fn chart_that_does_not_render_is_named_with_its_file_and_line() {
    let t = Scenario::new();
    let web = deployed(&t);
    let secret = r#"{{ fail (lookup "v1" "Secret" .Release.Namespace "login").data.password }}"#;
    let cases = [
        ("\n\n{{ fail .Values.password }}", vec!["web/templates/bad.yaml:3", "***"]),
        ("{{ .Values.no.such }}", vec!["web/templates/bad.yaml:1", "nil pointer"]),
        ("a: [\n", vec!["web/templates/bad.yaml", "line"]),
        ("{apiVersion: v1, kind: ConfigMap}", vec!["web/templates/bad.yaml", "no metadata.name"]),
        (secret, vec!["web/templates/bad.yaml:1", "***"]),
    ];
    for (index, (template, mut parts)) in cases.into_iter().enumerate() {
        let version = format!("1.1.{index}");
        t.push_chart(&version, &[("templates/bad.yaml", template)]);
        parts.push(&version);
        assert_refused(&t, &web, &parts);
    }
    t.push_chart("2.0.0", &[("templates/bad.yaml", "")]);
    web.wait_revision(2);
}

#[test]
fn schema_checks_the_values_and_fetches_nothing() {
    let t = Scenario::new();
    let web = deployed(&t);
    let short = json!({"properties": {"password": {"pattern": "^.{0,3}$"}}});
    t.push_chart("1.1.0", &[("values.schema.json", &short.to_string())]);
    assert_refused(&t, &web, &["values.schema.json", "/password"]);

    let server = Front::start("127.0.0.1:1");
    let remote = format!(
        "{{\n\"properties\": {{\n\"a\": {{\"$ref\": \"http://{}/schema.json\"}}}}}}",
        server.host
    );
    let subchart = "apiVersion: v2\nname: sub\nversion: 1.0.0\n";
    t.push_chart(
        "1.2.0",
        &[
            ("values.schema.json", "{}"),
            ("charts/sub/Chart.yaml", subchart),
            ("charts/sub/values.schema.json", &remote),
        ],
    );
    assert_refused(&t, &web, &["web/charts/sub/values.schema.json:3", "disableSchemaValidation"]);
    web.upgrade(json!({"upgrade": {"disableSchemaValidation": true}}));
    assert_eq!(server.take_requests(), NOTHING);
}

#[test]
fn schema_names_the_place_of_a_secret_value_and_not_the_value() {
    let t = Scenario::new();
    let rules = json!({"properties": {"password": {"pattern": "^x"}, "pin": {"maximum": 5}, "mail": {"format": "email"}}, "$schema": "http://json-schema.org/draft-07/schema#"});
    t.push_chart("1.0.0", &[("values.schema.json", &rules.to_string())]);
    let secret = json!({"password": "Tr0ub4dor'and3", "pin": 84736251, "mail": "no\u{a0}address"});
    t.api.apply(&t.secret("private", json!({"values.yaml": secret.to_string()})));
    let web = t.release("web", json!({"valuesFrom": [{"kind": "Secret", "name": "private"}]}));
    let message = web.wait_failed("InstallFailed");
    assert_contains(
        &message,
        &[
            "'/password': it does not match pattern '^x'",
            "'/pin': maximum: want 5",
            "'/mail': it is not valid email",
        ],
    );
    assert!(
        !["Tr0ub4dor", "4736251", "address"].iter().any(|it| message.contains(it)),
        "{message}"
    );
}

#[test]
fn values_that_cannot_be_had_are_named() {
    let t = Scenario::new();
    let (web, login) = (deployed(&t), t.object("Secret", "login"));
    login.patch(json!({"stringData": {"password": format!("{PASSWORD},more")}}));
    assert_refused(&t, &web, &["spec.valuesFrom[0]", "targetPath password", "literal: true"]);
    login.patch(json!({"data": {"password": null}}));
    assert_refused(&t, &web, &["Secret", "has no key password"]);
    login.delete();
    assert_refused(&t, &web, &["does not exist"]);
    assert_eq!(reason(&web.get(), "Ready"), "ValuesError");
}

#[test]
fn chart_is_held_to_the_limits_on_memory_and_on_its_record() {
    let t = Scenario::new();
    let web = deployed(&t);
    t.push_chart("1.1.0", &[("templates/bad.yaml", r#"{{ repeat 900000000 "a" }}"#)]);
    assert_refused(&t, &web, &["more than 256 MiB", "--build-memory"]);
    let large = "{{ range until 3 }}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: large-{{ . }}}, data: {a: '{{ randBytes 400000 }}'}}\n{{ end }}";
    t.push_chart("1.2.0", &[("templates/bad.yaml", large)]);
    assert_refused(&t, &web, &["record", "a Secret holds 1024 KiB"]);
}

#[test]
fn chart_that_never_ends_is_stopped_and_delays_no_other() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let endless = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}";
    t.push_chart("1.0.0", &[("templates/bad.yaml", &endless.replace("100000", "300000"))]);
    let web = t.release("web", json!({"timeout": "3s"}));
    other.install("web", objects([other.config_map("a", "1")]));
    assert_contains(&web.wait_failed("InstallFailed"), &["did not finish within 3s"]);
}

#[test]
fn spec_that_holdfast_cannot_serve_is_refused_by_name() {
    let t = Scenario::new();
    let cases = [
        (
            json!({"kubeConfig": {"configMapRef": {"name": "cloud"}}}),
            "spec.kubeConfig.configMapRef",
        ),
        (json!({"upgrade": {"chartNameChangeStrategy": "Reinstall"}}), "chartNameChangeStrategy"),
        (json!({"releaseName": "a,owner=b"}), "spec.releaseName"),
        (
            json!({"driftDetection": {"ignore": [{"paths": ["spec"]}]}}),
            "spec.driftDetection.ignore[0].paths",
        ),
        (json!({"values": [1]}), "spec.values"),
        (json!({"chart": {"spec": {"chart": "./none"}}}), "is not ready"),
        (
            json!({"postRenderers": [{"kustomize": {"patches": [{"patch": "["}]}}], "values": values([t.web(0)])}),
            "spec.postRenderers[0]",
        ),
    ];
    for (index, (spec, part)) in cases.into_iter().enumerate() {
        t.release(&format!("case-{index}"), spec).wait_error(&[part]);
    }
    assert_eq!(t.records(), NOTHING);
}

#[test]
fn without_helm_only_a_release_that_needs_a_render_fails() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    let web = t.install("web", objects([t.config_map("a", "1")]));
    holdfast.kill();
    let mut command = t.run_command(&t.cluster.server, &[]);
    command.env("PATH", scratch_dir());
    let _holdfast = Holdfast::spawn(command);
    assert_eq!(reason(&web.reconcile(), "Ready"), "InstallSucceeded");
    t.release("new", json!({})).wait_error(&["not on PATH", "install Helm 4"]);

    t.repo.put("app/all.yaml", [t.config_map("b", "1"), t.config_map("c", "1")]);
    let app = t.sync("app", json!({}));
    t.object("HelmRelease", "new").delete();
    t.repo.put("app/all.yaml", [t.config_map("b", "1")]);
    app.wait_applied(&t.push());
    t.object("ConfigMap", "c").wait_gone();
}

//! A Secret's value appears in no output, whoever wrote the text.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

/// Each test has a value of its own, and so may search the shared holdfast's whole log.
fn assert_fails_without_showing(t: &Scenario, value: &str, manifest: String, message: &[&str]) {
    t.repo.put("app/secret.yaml", [t.secret("login", json!({"p": "harmless"}))]);
    let app = t.sync("app", json!({}));
    t.repo.write("app/secret.yaml", manifest);
    t.push();
    app.wait_error(message);
    app.wait_event("Warning", message);

    let mut secrets = t.api.list("Secret", &t.ns);
    secrets.retain(|secret| secret["metadata"]["name"] != "login");
    let outputs = [
        json!([app.get(), app.events(), secrets]).to_string(),
        t.cli(&["get", "app"]).ok(),
        Holdfast::shared().log(),
    ];
    for output in outputs {
        for form in [value, BASE64_STANDARD.encode(value).trim_end_matches('=')] {
            let leaks: Vec<_> = output.lines().filter(|line| line.contains(form)).collect();
            assert!(leaks.is_empty(), "{leaks:?}");
        }
    }
}

fn secret_with(t: &Scenario, body: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: login, namespace: {}}}\n{body}\n",
        t.ns
    )
}

#[test]
fn number_in_string_data_is_an_error_that_does_not_show_it() {
    let t = Scenario::new();
    assert_fails_without_showing(
        &t,
        "918273645",
        secret_with(&t, "stringData: {p: 918273645}"),
        &["login"],
    );
}

#[test]
fn secret_of_the_wrong_shape_is_an_error_that_does_not_show_its_value() {
    for (value, body) in [
        ("561728394", "data: {p: 561728394}"),
        ("hunter-in-plain", "data: {p: hunter-in-plain}"),
        ("hunter-nested", "stringData: {p: {q: hunter-nested}}"),
        ("hunter-listed", "stringData: [hunter-listed]"),
        ("hunter-alone", "data: hunter-alone"),
        (
            "hunter-json",
            "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter-json}",
        ),
    ] {
        let t = Scenario::new();
        assert_fails_without_showing(&t, value, secret_with(&t, body), &["login"]);
    }
}

#[test]
fn yaml_error_in_a_secret_does_not_show_its_value() {
    for (value, body) in [
        ("hunter-twice", "stringData:\n  p: hunter-twice\n  p: hunter-twice"),
        ("hunter-open", "stringData:\n  p: \"hunter-open"),
        ("hunter-alias", "stringData:\n  p: *hunter-alias"),
        ("hunter-tagged", "stringData:\n  p: !!int hunter-tagged"),
    ] {
        let t = Scenario::new();
        assert_fails_without_showing(&t, value, secret_with(&t, body), &["app/secret.yaml"]);
    }
}

#[test]
fn admission_message_that_quotes_a_secret_is_masked() {
    let t = Scenario::new();
    let probe = t.secret("probe", json!({"p": "harmless"}));
    let probe = format!("{}?dryRun=All", t.api.apply(&probe).path);
    let check = json!({"expression": "false", "messageExpression": "'vetoed ' + object.data.p"});
    t.veto("UPDATE", "secrets", check, || {
        t.api
            .request("PATCH", &probe, Some(("merge-patch+json", &json!({"data": {"q": ""}}))))
            .is_err()
    });
    let manifest = secret_with(&t, "stringData: {p: hunter-admitted}");
    assert_fails_without_showing(&t, "hunter-admitted", manifest, &["login", "denied"]);
}

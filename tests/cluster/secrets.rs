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

/// It is in every word of a generated value, and stays whole under each of [`FORMS`].
const MARK: &str = "zqzq";
const FORMS: [&str; 9] = [
    "${p}",
    "${p^^}",
    "${p,,}",
    "${p^}",
    "${p:1}",
    "${p:2:9}",
    "${p/b/c}",
    "x-${p#?}-y",
    "${unset:=${p}}",
];

/// Words, with what makes YAML quote, escape or fold them in between.
fn marked_value(random: &mut fastrand::Rng) -> String {
    let between = [" ", " ", "  ", "'", "\"", ": ", " #", "\\", "\t", "é", "<&>", ", ", "\n", "-"];
    let count = random.usize(1..14);
    let mut word = |index| {
        let before = if index == 0 { "" } else { random.choice(between).unwrap() };
        format!("{before}ab{MARK}{}", random.u32(..))
    };
    (0..count).map(&mut word).collect()
}

#[track_caller]
fn assert_shows_no_mark(t: &Scenario, app: &Object, context: &str) {
    let (diff, json) = (t.local("diff", &[]).run(), t.local("diff", &["-o", "json"]).run());
    let log = Holdfast::shared().log();
    let outputs = [
        json!([app.get(), app.events(), t.report("app")]).to_string(),
        diff.stdout + &diff.stderr,
        json.stdout,
        log.lines().filter(|line| line.contains(&t.ns)).collect(),
    ];
    for output in outputs {
        assert!(!output.to_lowercase().contains(MARK), "{context}:\n{output}");
    }
}

#[test]
fn variable_from_a_secret_reaches_no_output_in_any_form() {
    let t = Scenario::new();
    let holder = |form: &str, index: usize| t.config_map(&format!("holder-{index}"), form);
    let rotate = |value: &str| t.api.apply(&t.secret("variables", json!({"p": value})));
    rotate("first");
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    let from = json!({"substituteFrom": [{"kind": "Secret", "name": "variables"}]});
    let app = t.sync("app", json!({"postBuild": from}));
    for (form, seed) in FORMS.into_iter().zip(0..) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let value = marked_value(random);
        let context = format!("seed {seed}, {value:?}");
        rotate(&value);
        t.repo.put("app/all.yaml", FORMS.into_iter().zip(0..).map(|(form, at)| holder(form, at)));
        assert_contains(&t.local("diff", &[]).run().stdout, &["create ConfigMap", "***"]);
        assert_shows_no_mark(&t, &app, &context);
        app.wait_applied(&t.push());
        assert!(t.object("ConfigMap", "holder-0").get().to_string().contains(MARK));

        // After a rotation, one loses its field, one gets the new value, and the others are pruned.
        app.patch(json!({"spec": {"suspend": true}}));
        app.reconcile();
        rotate(&marked_value(random));
        t.repo.put("app/all.yaml", [merged(holder("", 0), json!({"data": null})), holder(form, 1)]);
        assert_contains(
            &t.local("diff", &[]).run().stdout,
            &["prune ConfigMap", "holder-0", "holder-1"],
        );
        assert_shows_no_mark(&t, &app, &context);
        app.patch(json!({"spec": {"suspend": false}}));

        t.repo.put("app/all.yaml", [labelled(holder("", 0), "refused", &format!("x!{form}"))]);
        t.push();
        app.wait_error(&["holder-0", "metadata.labels"]);
        assert_shows_no_mark(&t, &app, &context);
        t.repo.put("app/all.yaml", []);
        app.wait_applied(&t.push());
    }
}

#[test]
fn lines_of_a_quoted_value_in_an_env_file_reach_no_output() {
    for lines in [
        "-----BEGIN zqzq-----\nab+zqzq/1\n-----END zqzq-----",
        "first\nzqzq1\nzqzq2==",
        "a\nzqzq-twice=1\nzqzq-twice=2",
    ] {
        let t = Scenario::new();
        let generator = json!([{"name": "login", "envs": ["login.env"]}]);
        let kustomization = json!({"namespace": t.ns, "secretGenerator": generator});
        t.repo.write("app/kustomization.yaml", kustomization.to_string());
        t.repo.write("app/login.env", "USER=me\n");
        let app = t.sync("app", json!({}));
        t.repo.write("app/login.env", format!("USER=me\nKEY=\"{lines}\"\n"));
        assert_shows_no_mark(&t, &app, lines);
        app.wait_field("/status/lastAttemptedRevision", t.push());
        app.reconcile();
        assert_shows_no_mark(&t, &app, lines);
    }
}

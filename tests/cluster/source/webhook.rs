use aws_lc_rs::hmac;

use super::{REVISION, http, secret, wait_ready_at};
use crate::support::*;

fn sign(token: &str, body: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()), body.as_bytes()))
}

#[test]
fn only_a_signed_push_for_this_repository_brings_the_poll_forward() {
    let t = Scenario::sharded();
    let holdfast = t.start(&["--webhook-listen=127.0.0.1:0"]);
    let url = format!("http://{}/", text(&holdfast.wait_log("taking webhooks")["address"]));
    let post = |name: &str, value: &str, body: &str| {
        http()
            .post(&url)
            .header(name, value)
            .body(body.to_owned())
            .send()
            .unwrap()
            .status()
            .as_u16()
    };
    secret(&t, "hook", json!({"token": "t0ken\n"}));
    let first = t.repo.commit();
    let annotations = json!({"metadata": {"annotations": {"holdfast.dev/webhook-secret": "hook"}}});
    let source = t.api.apply(&merged(t.git_repository("repo", json!({})), annotations));
    wait_ready_at(&source, &first);

    let push = json!({"repository": {"clone_url": "https://forge.example/Repo.git"}}).to_string();
    let other = json!({"repository": {"full_name": "other/repo"}}).to_string();
    t.repo.commit();
    for (name, value, body, status) in [
        ("x-hub-signature-256", format!("sha256={}", sign("wrong", &push)), &*push, 401),
        ("x-hub-signature-256", format!("sha256={}", sign("t0ken", &other)), &other, 401),
        ("x-gitea-signature", "not hex".into(), &push, 401),
        ("x-gitlab-token", "t0ke".into(), &push, 401),
        ("x-unsigned", "t0ken".into(), &push, 401),
        ("x-gitlab-token", "t0ken".into(), "{", 400),
        ("x-gitlab-token", "t0ken".into(), &" ".repeat((2 << 20) + 1), 413),
    ] {
        assert_eq!(post(name, &value, body), status, "{name}: {value}");
    }
    assert_eq!(source.get().pointer(REVISION).unwrap(), first.as_str());

    let form =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &push).finish();
    let gitlab = json!({"project": {"git_ssh_url": "git@forge.example:repo.git"}}).to_string();
    for (name, value, body) in [
        ("x-hub-signature-256", format!("sha256={}", sign("t0ken", &push)), &push),
        ("x-hub-signature-256", format!("sha256={}", sign("t0ken", &form)), &form),
        ("x-gitea-signature", sign("t0ken", &push), &push),
        ("x-gitlab-token", "t0ken".into(), &gitlab),
    ] {
        let revision = t.repo.commit();
        assert_eq!(post(name, &value, body), 202, "{name}");
        wait_ready_at(&source, &revision);
    }
}

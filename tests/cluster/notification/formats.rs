//! The hosted services, played by a server that holds each request to their formats and limits.

use aws_lc_rs::hmac;

use super::*;

const SUBJECT: &str = "<!channel> @everyone @room [a](b) *c* 1.0";

fn length(value: &Value) -> usize {
    text(value).chars().count()
}

/// Telegram refuses a message with one of these unescaped. `*` must come in pairs.
fn telegram_text(markdown: &str) -> String {
    let (mut characters, mut plain, mut is_bold) = (markdown.chars(), String::new(), false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => plain.push(characters.next().unwrap()),
            '*' => is_bold = !is_bold,
            _ if "_[]()~`>#+-=|{}.!".contains(character) => panic!("{character} in {markdown}"),
            _ => plain.push(character),
        }
    }
    assert!(!is_bold);
    plain
}

#[test]
fn each_type_sends_its_format_within_its_limits_and_a_subject_stays_text() {
    let (t, service) = (Scenario::new(), Service::start());
    let app = t.ready_app();
    let long = (0..30).map(|it| (format!("event.toolkit.fluxcd.io/k{it}"), "_<".repeat(1000)));
    app.patch(json!({"metadata": {"annotations": Value::from_iter(long)}}));
    t.api.apply(&t.secret("login", json!({"token": "t0ken\n", "headers": "X-Team: shop\r\n"})));
    let types =
        "generic-hmac slack discord msteams telegram googlechat matrix pagerduty github gitlab";
    for kind in types.split(' ') {
        let (address, channel) = (
            format!("{}/{kind}/Repo.git", service.url()),
            if kind == "telegram" { "-100:7" } else { "!a/b:c" },
        );
        let spec = json!({"type": kind, "address": address, "channel": channel, "secretRef": {"name": "login"}});
        t.notify(kind, spec, errors());
    }
    t.await_alerts();
    // Each of them is refused, and the message names them all.
    let refused = (0..60).map(|it| t.service(&format!("web-{it}"), json!({"type": "Unknown"})));
    t.repo.put("app/bad.yaml", refused).git(&["add", "--all"]);
    t.repo.git(&["commit", "--message", SUBJECT]);
    let commit = t.repo.git(&["rev-parse", "HEAD"]).trim().to_owned();
    t.source().reconcile();
    let title = format!("kustomization/app.{}", t.ns);
    let sent = |path: &str| Some(service.wait(&[path])).map(|it| (body(&it), it)).unwrap();

    let (event, request) = sent("POST /generic-hmac/");
    let signature =
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"t0ken"), request.body()));
    let headers = ["x-signature", "x-team", "gotk-component"].map(|name| header(&request, name));
    assert_eq!(headers, [&*format!("sha256={signature}"), "shop", "kustomize-controller"]);
    assert_eq!([&event["severity"], &event["metadata"]["subject"]], ["error", SUBJECT]);
    assert!(length(&event["message"]) > 2000, "{event}");

    let (slack, request) = sent("POST /slack/");
    let attachment = &slack["attachments"][0];
    assert_eq!(
        [&slack["username"], &attachment["color"], &attachment["author_name"]],
        ["kustomize-controller", "danger", &title]
    );
    assert_eq!(
        attachment["fields"][0]["value"],
        "&lt;!channel&gt; @\u{200b}everyone @\u{200b}room [a](b) *c* 1.0"
    );
    assert!(
        header(&request, "authorization") == "Bearer t0ken" && length(&attachment["text"]) <= 8000
    );

    let (discord, _) = sent("POST /discord/Repo.git/slack ");
    let embed = &discord["attachments"][0];
    let fields = embed["fields"].as_array().unwrap();
    assert!(fields.len() <= 25 && fields.iter().all(|it| length(&it["title"]) <= 256 && (1..=1024).contains(&length(&it["value"]))));
    let of_fields: usize =
        fields.iter().map(|it| length(&it["title"]) + length(&it["value"])).sum();
    assert!(
        length(&embed["text"]) <= 4096
            && of_fields + length(&embed["text"]) + length(&embed["author_name"]) <= 6000
    );
    assert_eq!(
        fields[0]["value"],
        "\\<!channel\\> @\u{200b}everyone @\u{200b}room \\[a\\](b) \\*c\\* 1.0"
    );

    let (teams, request) = sent("POST /msteams/");
    let card = &teams["attachments"][0]["content"];
    assert_eq!(
        [&teams["type"], &card["type"], &card["version"], &card["body"][0]["text"]],
        ["message", "AdaptiveCard", "1.4", &title]
    );
    assert_contains(
        text(&card["body"][2]["facts"][0]["value"]),
        &["&lt;!channel&gt;", "\\[a\\](b)"],
    );
    assert!(request.body().len() <= 28_000);

    let (telegram, _) = sent("POST /telegram/Repo.git/bott0ken/sendMessage ");
    let plain = telegram_text(text(&telegram["text"]));
    assert!(plain.contains(SUBJECT) && plain.encode_utf16().count() <= 4096, "{plain}");
    assert_eq!(
        json!([telegram["chat_id"], telegram["message_thread_id"], telegram["parse_mode"]]),
        json!(["-100", 7, "MarkdownV2"])
    );

    let (chat, request) = sent("POST /googlechat/");
    let card = &chat["cardsV2"][0]["card"];
    assert_contains(
        text(&card["sections"][0]["widgets"][1]["decoratedText"]["text"]),
        &["&lt;!channel&gt;"],
    );
    assert!(card["header"]["title"] == *title && request.body().len() <= 32_000);

    let (matrix, request) =
        sent("PUT /matrix/Repo.git/_matrix/client/v3/rooms/!a%2Fb:c/send/m.room.message/");
    assert_eq!(
        json!([matrix["msgtype"], matrix["m.mentions"], header(&request, "authorization")]),
        json!(["m.text", {}, "Bearer t0ken"])
    );
    assert!(!text(&matrix["body"]).contains("@room") && request.body().len() <= 65_536);

    let (trigger, _) = sent("POST /v2/enqueue ");
    assert_eq!(
        [&trigger["event_action"], &trigger["routing_key"], &trigger["payload"]["severity"]],
        ["trigger", "!a/b:c", "error"]
    );
    assert!(
        (1..=1024).contains(&length(&trigger["payload"]["summary"]))
            && length(&trigger["payload"]["source"]) > 0
    );

    let (github, request) = sent(&format!("POST /api/v3/repos/github/Repo/statuses/{commit} "));
    assert_eq!([&github["state"], &github["description"]], ["failure", "reconciliation failed"]);
    assert!(
        text(&github["context"]).starts_with("kustomization/app/")
            && header(&request, "authorization") == "Bearer t0ken"
    );
    let (gitlab, request) =
        sent(&format!("POST /api/v4/projects/gitlab%2FRepo/statuses/{commit} "));
    assert!(
        gitlab["state"] == "failed"
            && gitlab["name"].is_string()
            && header(&request, "private-token") == "t0ken"
    );

    t.fix_app();
    service.wait(&["/v2/enqueue", "resolve", text(&app.get()["metadata"]["uid"])]);
    service.wait(&["POST /slack/", "good", "Recovered"]);
}

#[test]
fn notify_test_prints_the_answer_and_fails_where_slack_says_no() {
    let t = Scenario::new();
    let slack = Service::answering(|_, earlier| {
        respond(200, ["ok", r#"{"ok":false,"error":"channel_not_found"}"#][earlier.min(1)])
    });
    t.api.apply(&t.served(
        API,
        "Provider",
        "chat",
        json!({"type": "slack", "address": slack.url()}),
    ));
    assert_contains(&t.cli(&["notify", "test", "chat"]).ok(), &["/chat: 200 OK ok"]);
    slack.wait(&["This is a test"]);
    assert_contains(&t.cli(&["notify", "test", "provider/chat"]).fails(), &["channel_not_found"]);
    assert_contains(&t.cli(&["notify", "test", "absent"]).fails(), &["does not exist"]);
}

#[test]
fn github_app_gets_a_token_and_a_proxy_is_used() {
    let (t, folder) = (Scenario::new(), scratch_dir());
    let token = r#"{"token": "ghs_t0ken", "expires_at": "2999-01-01T00:00:00Z"}"#;
    let proxy = Service::answering(move |request, _| {
        respond(201, if request.uri().path().ends_with("/access_tokens") { token } else { "[]" })
    });
    let key = tool("openssl").current_dir(&folder).args(["genrsa", "2048"]).ok();
    let app = json!({
        "githubAppID": "12", "githubAppInstallationID": "34", "githubAppPrivateKey": key,
        "githubAppBaseURL": "http://127.0.0.1:1/api/v3",
    });
    t.api.apply(&t.secret("app", app));
    t.api.apply(&t.secret("proxy", json!({"address": proxy.url()})));
    let spec = json!({"type": "github", "address": "http://127.0.0.1:1/team/fleet", "secretRef": {"name": "app"}, "proxySecretRef": {"name": "proxy"}});
    t.notify("status", spec, json!({}));
    t.await_alerts();
    t.ready_app();
    let request =
        proxy.wait(&["POST http://127.0.0.1:1/api/v3/repos/team/fleet/statuses/", "success"]);
    assert_eq!(header(&request, "authorization"), "Bearer ghs_t0ken");
}

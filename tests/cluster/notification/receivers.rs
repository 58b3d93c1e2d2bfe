//! Webhooks at Flux's paths.

use aws_lc_rs::hmac;

use super::*;

const REQUESTED_AT: &str = "/metadata/annotations/reconcile.fluxcd.io~1requestedAt";
const TOKEN: &str = "t0ken\n";

impl Scenario {
    pub(super) fn receiver(&self, name: &str, spec: Value) -> Object {
        let defaults = json!({"secretRef": {"name": "hook"}, "resources": [{"kind": "GitRepository", "name": "repo"}]});
        self.api.apply(&self.served(
            "notification.toolkit.fluxcd.io/v1",
            "Receiver",
            name,
            merged(defaults, spec),
        ))
    }
}

/// Posts to a Receiver, once that holdfast knows its path.
fn post(
    holdfast: &Holdfast,
    receiver: &Object,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    let path = receiver.wait_ready()["status"]["webhookPath"].take();
    let url =
        format!("http://{}{}", text(&holdfast.wait_log("taking webhooks")["address"]), text(&path));
    eventually("its path to be known", || {
        let request = headers
            .iter()
            .fold(client().post(&url), |request, (name, value)| request.header(*name, *value));
        let answer = request.body(body.to_owned()).send().map_err(|it| it.to_string())?;
        Some((answer.status().as_u16(), answer.text().unwrap()))
            .filter(|it| it.0 != 404)
            .ok_or("404".into())
    })
}

#[test]
fn each_type_takes_only_what_its_sender_would_send() {
    let t = Scenario::sharded();
    let holdfast = t.start(&["--webhook-listen=127.0.0.1:0"]);
    t.api.apply(&t.secret("hook", json!({"token": TOKEN})));
    let body = json!({"context": {"id": "1", "source": "ci", "timestamp": "2026-01-01T00:00:00Z", "type": "dev.cdevents.change.merged.0.2.0"}, "subject": {"id": "a"}}).to_string();
    let sign = |algorithm| {
        hex::encode(hmac::sign(&hmac::Key::new(algorithm, TOKEN.as_bytes()), body.as_bytes()))
    };
    let (sha1, sha256) =
        (sign(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY), format!("sha256={}", sign(hmac::HMAC_SHA256)));
    let (old, sha512) = (format!("sha1={sha1}"), format!("sha512={}", sign(hmac::HMAC_SHA512)));
    let cases: [(_, &[(&str, &str)]); 11] = [
        ("generic", &[]),
        ("generic-hmac", &[("x-signature", &sha512)]),
        ("github", &[("x-hub-signature-256", &sha256), ("x-github-event", "PUSH")]),
        ("bitbucket", &[("x-hub-signature", &old), ("x-event-key", "push")]),
        ("gitlab", &[("x-gitlab-token", "t0ken"), ("x-gitlab-event", "Push")]),
        ("harbor", &[("authorization", "t0ken")]),
        ("nexus", &[("x-nexus-webhook-signature", &sha1)]),
        ("dockerhub", &[]),
        ("quay", &[]),
        ("acr", &[]),
        ("cdevents", &[("ce-type", "push")]),
    ];
    let requested = || t.source().get().pointer(REQUESTED_AT).cloned();
    for (kind, headers) in cases {
        let (receiver, before) =
            (t.receiver(kind, json!({"type": kind, "events": ["push"]})), requested());
        for wrong in 0..headers.len() {
            let mut headers = headers.to_vec();
            headers[wrong].1 = "sha256=00";
            let (status, why) = post(&holdfast, &receiver, &headers, &body);
            assert!(
                status == 400 && why.to_lowercase().contains(headers[wrong].0),
                "{kind}: {status} {why}"
            );
        }
        if !["generic", "gitlab", "harbor"].contains(&kind) {
            assert_eq!(post(&holdfast, &receiver, headers, "other").0, 400, "{kind}");
        }
        assert_eq!(requested(), before, "{kind}");
        assert_eq!(post(&holdfast, &receiver, headers, &body), (200, String::new()), "{kind}");
        assert_ne!(requested(), before, "{kind}");
    }
    let generic = t.object("Receiver", "generic");
    let path = format!("/hook/{}", &sha256_of(&format!("{TOKEN}generic{}", t.ns)));
    assert_eq!(generic.get()["status"]["webhookPath"], path);
    assert_eq!(post(&holdfast, &generic, &[], &" ".repeat((3 << 20) + 1)).0, 413);
    generic.patch(json!({"spec": {"suspend": true}}));
    eventually("it to be refused", || {
        Some(post(&holdfast, &generic, &[], "")).filter(|it| it.0 == 503).ok_or(String::new())
    });
    let log = holdfast.log();
    assert!(!log.contains("t0ken") && !log.contains(&path), "{log}");
}

fn sha256_of(text: &str) -> String {
    sha256(text.as_bytes()).replace("sha256:", "")
}

#[test]
fn filters_and_labels_choose_and_one_resource_that_fails_stops_no_other() {
    let t = Scenario::sharded();
    let holdfast = t.start(&["--webhook-listen=127.0.0.1:0", "--no-cross-namespace-refs"]);
    t.api.apply(&t.secret("hook", json!({"token": TOKEN})));
    let repositories = [("a", "shop"), ("b", "shop"), ("c", "other")].map(|(name, team)| {
        t.api.apply(&merged(
            t.git_repository(name, json!({})),
            json!({"metadata": {"labels": {"team": team}}}),
        ))
    });
    let resources = json!([
        {"kind": "GitRepository", "name": "absent"},
        {"kind": "GitRepository", "name": "a", "namespace": "other"},
        {"kind": "GitRepository", "name": "*", "matchLabels": {"team": "shop"}},
    ]);
    let receiver = t.receiver("all", json!({"type": "generic", "resources": resources, "resourceFilter": "res.metadata.name in req.names"}));
    let (status, why) = post(&holdfast, &receiver, &[], r#"{"names": ["b", "c"]}"#);
    assert_contains(&why, &["/absent does not exist", "--no-cross-namespace-refs"]);
    assert_eq!(
        (status, repositories.map(|it| it.get().pointer(REQUESTED_AT).is_some())),
        (500, [false, true, false])
    );
}

#[test]
fn receiver_that_cannot_work_says_why_and_flux_creates_one() {
    let t = Scenario::new();
    let waiting = t.receiver("waiting", json!({"type": "generic"}));
    assert_contains(&waiting.wait_failed("TokenNotFound"), &["/hook does not exist"]);
    t.api.apply(&t.secret("hook", json!({"token": TOKEN})));
    let first = waiting.wait_ready()["status"]["webhookPath"].take();
    t.api.apply(&t.secret("hook", json!({"token": "rotated"})));
    waiting.wait("get another path", |it| it["status"]["webhookPath"] != first);
    for (spec, why) in [
        (json!({"type": "gcr"}), "gcr is not supported"),
        (json!({"type": "generic", "resourceFilter": "("}), "not valid CEL"),
    ] {
        assert_contains(&t.receiver("bad", spec).wait_failed("InvalidConfig"), &[why]);
    }
    let listed = t.cli(&["get"]).ok();
    assert!(
        listed.contains("2 Receivers: 1 failing, 1 ready") && !listed.contains("/hook/"),
        "{listed}"
    );

    for line in [
        "create receiver made --type github --event push --secret-ref hook --resource GitRepository/repo",
        "create alert-provider made --type generic --address http://127.0.0.1:1",
        "create alert made --provider-ref made --event-source Bucket/*",
        "reconcile receiver made",
        "get alerts",
    ] {
        t.tool("flux", &Vec::from_iter(line.split(' '))).ok();
    }
}

#[test]
fn replica_that_does_not_lead_answers_too() {
    let t = Scenario::on(&Cluster::start());
    let start =
        || Holdfast::start(&t.cluster, &t.cluster.server, &["--webhook-listen=127.0.0.1:0"]);
    let leader = start();
    leader.wait_log("leading");
    let standby = start();
    t.api.apply(&t.secret("hook", json!({"token": TOKEN})));
    let app = t.ready_app();
    let revision = t.repo.put("app/a.yaml", [t.config_map("a", "2")]).commit();
    assert_eq!(post(&standby, &t.receiver("hook", json!({"type": "generic"})), &[], "").0, 200);
    app.wait_applied(&revision);
    assert!(!standby.log().contains("leading"));
}

#[test]
fn receivers_and_events_are_left_to_notification_controller_while_it_holds_its_lease() {
    let (t, flux, service) = (Scenario::on(&Cluster::start()), Service::start(), Service::start());
    let lease = crate::flux::takeover::hold(&t, "notification-controller-leader-election", 3600);
    t.api.apply(&t.secret("hook", json!({"token": TOKEN})));
    let receiver = t.receiver("hook", json!({"type": "generic"}));
    let before = receiver.patch(json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}));
    t.notify("hook", generic(&service), json!({}));
    let _holdfast = t.start(&["--events-addr", flux.url()]);
    t.ready_app();
    flux.wait(&["commit_status"]);
    assert_eq!(receiver.get(), before);

    lease.patch(json!({"spec": {"holderIdentity": ""}}));
    receiver.wait_ready();
    t.break_app("Break it");
    service.wait(&["BuildFailed"]);
    assert!(
        service.bodies().iter().all(|it| !text(&it["message"]).contains("Applied revision")),
        "{:?}",
        service.bodies()
    );
    receiver.delete();
    receiver.wait_gone();
}

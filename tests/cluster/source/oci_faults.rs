//! Each fault of a registry fails its own source, prunes nothing, and passes by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream;

use super::oci::{push, source, with_header};
use super::{REVISION, app_of, wait_ready_at};
use crate::support::http::{Request, Response, respond, streamed};
use crate::support::*;

type Rule = fn(&Request) -> Option<Response>;

fn is_layer(request: &Request) -> bool {
    request.uri().path().contains("/blobs/")
}

#[test]
fn a_server_that_fails_keeps_the_last_artifact_until_it_recovers() {
    let (t, registry) = (Scenario::new(), Registry::start());
    let mut good = push(&t, &registry, "latest", "0");
    let oci = source(&t, &registry, "repo", json!({"interval": "300ms", "timeout": "3s"}));
    let app = app_of(&t, "OCIRepository");
    app.wait_applied(&good);
    let a = t.object("ConfigMap", "a").pin();
    let faults: [(Rule, _); 7] = [
        (|_| Some(respond(404, "")), "there is no tag \"latest\""),
        (|_| Some(respond(401, "")), "wants credentials"),
        (|_| Some(respond(429, "")), "429 Too Many Requests"),
        (|it| is_layer(it).then(|| respond(200, "cut")), "the layer ends too early"),
        (
            |it| is_layer(it).then(|| respond(200, vec![0; 9999])),
            "the layer does not have the digest",
        ),
        (
            |it| (it.method() == "GET").then(|| respond(200, "{}")),
            "the manifest does not have the digest",
        ),
        (
            |it| is_layer(it).then(|| Response::new(streamed(stream::pending()))),
            "timed out after 3s",
        ),
    ];
    for (rule, cause) in faults {
        let before = a.get()["data"].take();
        registry.front.answer(rule);
        let next = push(&t, &registry, "latest", cause);
        assert_eq!(
            oci.wait_error(&[&registry.url("app"), cause]).pointer(REVISION).unwrap(),
            &good
        );
        assert_eq!(app.reconcile()["status"]["lastAppliedRevision"], good);
        assert_eq!(a.assert_survives()["data"], before);
        registry.front.pass_all();
        app.wait_applied(&next);
        good = next;
    }
}

#[test]
fn a_layer_that_cannot_be_unpacked_is_refused_and_downloaded_once() {
    let (t, registry) = (Scenario::new(), Registry::start());
    let good = push(&t, &registry, "latest", "1");
    let (oci, app) =
        (source(&t, &registry, "repo", json!({"interval": "100ms"})), app_of(&t, "OCIRepository"));
    app.wait_applied(&good);
    let (a, whole) = (t.object("ConfigMap", "a").pin(), tarball("app/a.yaml", 2, b"{}"));
    for (layer, cause) in [
        (tarball("app/../../a.yaml", 2, b"{}"), "must not contain \"..\""),
        (tarball("/etc/a.yaml", 2, b"{}"), "must not begin with a slash"),
        (tarball("app/a.yaml", 5 << 30, b"{}"), "is larger than 4 GiB"),
        (whole[..whole.len() - 6].to_vec(), "damaged"),
        (b"plain text".to_vec(), "not a gzipped tarball"),
    ] {
        let bad = registry.push_layers("app", "latest", &[("x/layer", &layer)]);
        let failed = oci.wait_error(&[bad.split_once('@').unwrap().1, cause]);
        assert_eq!(condition(&failed, "FetchFailed")["reason"], "OCIArtifactLayerOperationFailed");
        assert_eq!(failed.pointer(REVISION).unwrap(), &good);
        assert!(registry.front.next_requests(2).iter().all(|it| it.starts_with("HEAD")));
        app.reconcile();
        a.assert_survives();
    }
    app.wait_applied(&push(&t, &registry, "latest", "2"));
}

#[test]
fn a_server_that_asks_for_a_wait_gets_it_and_delays_no_other_source() {
    let (t, busy, other) = (Scenario::new(), Registry::start(), Registry::start());
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    busy.front.answer(move |_| {
        count.fetch_add(1, Ordering::Relaxed);
        Some(with_header(respond(429, ""), "retry-after", "600"))
    });
    for name in ["one", "two"] {
        let limited = source(&t, &busy, name, json!({"interval": "100ms"}));
        limited.wait_error(&["429"]);
        limited.reconcile();
    }
    let revision = push(&t, &other, "latest", "1");
    wait_ready_at(&source(&t, &other, "other", json!({})), &revision);
    assert_eq!(asked.load(Ordering::Relaxed), 1);
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    let t = Scenario::new();
    let (url, endpoint) = ("oci://127.0.0.1:1/app", "127.0.0.1:1");
    let sts = json!({"provider": "ldap", "endpoint": "http://127.0.0.1:1"});
    for (kind, spec, reason, words) in [
        ("OCIRepository", json!({"url": format!("{url}:v1")}), "URLInvalid", "no tag"),
        (
            "OCIRepository",
            json!({"url": url, "provider": "aws"}),
            "InvalidSpec",
            "workload identity",
        ),
        (
            "OCIRepository",
            json!({"url": url, "verify": {"provider": "notation"}}),
            "InvalidSpec",
            "notation",
        ),
        (
            "Bucket",
            json!({"endpoint": endpoint, "bucketName": "b", "provider": "azure"}),
            "InvalidSpec",
            "azure",
        ),
        (
            "Bucket",
            json!({"endpoint": endpoint, "bucketName": "b", "sts": sts}),
            "InvalidSpec",
            "spec.sts",
        ),
        ("HelmRepository", json!({"url": url}), "URLInvalid", "spec.type"),
    ] {
        let source = t.source_of(kind, "it", spec);
        assert_contains(&source.wait_failed(reason), &[words]);
        source.wait_condition("Stalled", "True");
    }
}

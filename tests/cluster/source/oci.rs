//! OCIRepository: references, layers, logins and cost.

use super::servers::{Certificate, Tunnel, https};
use super::{REVISION, app_of, docker_config, flux, secret, served_files, wait_ready_at};
use crate::support::http::{Response, Server, header, respond};
use crate::support::*;

pub fn source(t: &Scenario, registry: &Registry, name: &str, spec: Value) -> Object {
    t.source_of("OCIRepository", name, merged(json!({"url": registry.url("app")}), spec))
}

/// Pushes the ConfigMap `a` with that value, and the rest of the working copy.
pub fn push(t: &Scenario, registry: &Registry, tag: &str, value: &str) -> String {
    registry.push(&format!("app:{tag}"), &t.repo.put("app/a.yaml", [t.config_map("a", value)]).dir)
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

#[test]
fn a_tag_is_applied_followed_and_pruned_from() {
    let (t, registry) = (Scenario::new(), Registry::start());
    t.repo.put("app/b.yaml", [t.config_map("b", "1")]);
    let first = push(&t, &registry, "latest", "1");
    let (oci, app) =
        (source(&t, &registry, "repo", json!({"interval": "200ms"})), app_of(&t, "OCIRepository"));
    assert_eq!(app.wait_applied(&first)["status"]["lastAppliedOriginRevision"], "main@sha1:0a");
    let ready = oci.wait_ready();
    assert_eq!(
        condition(&ready, "Ready")["message"],
        format!("stored artifact for digest '{first}'")
    );
    assert_eq!(ready["status"]["artifact"]["metadata"]["org.opencontainers.image.source"], "test");

    t.repo.remove("app/b.yaml");
    app.wait_applied(&push(&t, &registry, "latest", "2"));
    t.object("ConfigMap", "b").wait_gone();
    let a = t.object("ConfigMap", "a").pin();
    oci.delete();
    oci.wait_gone();
    app.wait_error(&["does not exist"]);
    assert_eq!(a.assert_survives()["data"]["value"], "2");
}

#[test]
fn a_digest_comes_before_a_range_and_that_before_a_tag() {
    let (t, registry) = (Scenario::new(), Registry::start());
    let tags = ["v1.2.0", "1.10.0", "1.11.0-rc.1", "2.0.0", "1.12"];
    let [old, newest, candidate, other, _] = tags.map(|tag| push(&t, &registry, tag, tag));
    let digest = old.split_once('@').unwrap().1;
    for (reference, expected) in [
        (json!({"tag": "2.0.0"}), &*other),
        (json!({"tag": "2.0.0", "semver": "1.x"}), &newest),
        (json!({"semver": ">=1.0.0-0", "semverFilter": "-rc"}), &candidate),
        (json!({"semver": "1.x", "digest": digest}), digest),
    ] {
        wait_ready_at(&source(&t, &registry, "repo", json!({"ref": reference})), expected);
    }
}

#[test]
fn the_chosen_layer_is_unpacked_without_what_is_ignored_or_else_copied() {
    let (t, registry) = (Scenario::sharded(), Registry::start());
    let _holdfast = t.start(&["--artifact-listen=127.0.0.1:0"]);
    let manifest = t.config_map("a", "1").to_string();
    let [first, second] = ["notes.md", "app/a.yaml"]
        .map(|path| tarball(path, manifest.len() as u64, manifest.as_bytes()));
    let revision = registry.push_layers(
        "app",
        "latest",
        &[("x/first", &first), ("x/second", &second), ("x/bare", b"text")],
    );
    let files = |spec| {
        Vec::from_iter(served_files(&source(&t, &registry, "repo", spec).wait_ready()).into_keys())
    };
    assert_eq!(files(json!({})), ["notes.md"]);
    assert_eq!(files(json!({"ignore": "*.md"})), [""; 0]);
    assert_eq!(files(json!({"layerSelector": {"mediaType": "x/second"}})), ["app/a.yaml"]);
    let app = app_of(&t, "OCIRepository");
    app.wait_applied(&revision);

    let a = t.object("ConfigMap", "a").pin();
    let copied = source(
        &t,
        &registry,
        "repo",
        json!({"layerSelector": {"mediaType": "x/bare", "operation": "copy"}}),
    );
    assert_eq!(copied.wait_ready()["status"]["artifact"]["digest"], sha256(b"text"));
    app.wait_error(&["cannot be unpacked"]);
    a.assert_survives();
    let absent = source(&t, &registry, "repo", json!({"layerSelector": {"mediaType": "x/none"}}));
    assert_contains(
        &absent.wait_failed("OCIArtifactLayerOperationFailed"),
        &["no layer of the type \"x/none\""],
    );
}

#[test]
fn a_login_comes_from_a_secret_or_an_account_and_is_renewed_with_it() {
    let (t, registry) = (Scenario::new(), Registry::private());
    let revision = push(&t, &registry, "latest", "1");
    assert_contains(
        &source(&t, &registry, "open", json!({})).wait_failed("AuthenticationFailed"),
        &["wants credentials"],
    );
    let login = docker_config(&t, "login", &registry.front.host, "expired");
    let by_secret = source(&t, &registry, "secret", json!({"secretRef": login}));
    let by_account = source(&t, &registry, "account", json!({"serviceAccountName": "puller"}));
    assert!(!by_secret.wait_error(&["refused the credentials"]).to_string().contains("expired"));
    by_account.wait_error(&["ServiceAccount", "does not exist"]);

    t.api.apply(&t.manifest(
        "v1",
        "ServiceAccount",
        "puller",
        json!({"imagePullSecrets": [login]}),
    ));
    docker_config(&t, "login", &registry.front.host, "secret");
    wait_ready_at(&by_secret, &revision);
    wait_ready_at(&by_account, &revision);
}

#[test]
fn a_token_is_fetched_again_when_it_expires_and_follows_no_redirect_to_another_host() {
    let (t, registry) = (Scenario::new(), Registry::start());
    let (storage, token) =
        (Front::start(&registry.host), std::sync::Arc::new(parking_lot::Mutex::new("first")));
    storage
        .answer(|request| (!header(request, "authorization").is_empty()).then(|| respond(400, "")));
    let issued = token.clone();
    let service = Server::start(move |request| {
        let is_me = header(&request, "authorization") == "Basic bWU6c2VjcmV0";
        let is_scoped =
            request.uri().query().is_some_and(|it| it.contains("repository%3Aapp%3Apull"));
        let response = respond(
            if is_me && is_scoped { 200 } else { 401 },
            json!({"token": *issued.lock()}).to_string(),
        );
        async { Ok(response) }
    });
    let (valid, challenge, blobs) = (
        token.clone(),
        format!("Bearer realm=\"{}\",service=\"it\"", service.url),
        storage.host.clone(),
    );
    registry.front.answer(move |request| match request.uri().path() {
        _ if header(request, "authorization") != format!("Bearer {}", valid.lock()) => {
            Some(with_header(respond(401, ""), "www-authenticate", &challenge))
        }
        path if path.contains("/blobs/") => {
            Some(with_header(respond(307, ""), "location", &format!("http://{blobs}{path}")))
        }
        _ => None,
    });
    let (first, login) = (
        push(&t, &registry, "latest", "1"),
        docker_config(&t, "login", &registry.front.host, "secret"),
    );
    let oci = source(&t, &registry, "repo", json!({"secretRef": login}));
    wait_ready_at(&oci, &first);
    *token.lock() = "second";
    let second = push(&t, &registry, "latest", "2");
    assert_eq!(oci.reconcile().pointer(REVISION).unwrap(), &second);
    let downloads = storage.take_requests();
    assert!(
        downloads.len() == 2 && downloads.iter().all(|it| it.ends_with(" 200")),
        "{downloads:?}"
    );
}

#[test]
fn certificates_and_a_proxy_come_from_their_secrets() {
    let (t, registry, tunnel) = (Scenario::new(), Registry::start(), Tunnel::start());
    let (revision, authority) = (push(&t, &registry, "latest", "1"), Certificate::self_signed());
    let (server, client) = (authority.issue(), authority.issue());
    let url = |clients| {
        https(&format!("http://{}/app", registry.host), &server, clients).replace("https:", "oci:")
    };
    let (open, mutual) = (url(None), url(Some(&authority)));
    source(&t, &registry, "untrusted", json!({"url": open})).wait_error(&["certificate"]);
    wait_ready_at(
        &source(&t, &registry, "unchecked", json!({"url": open, "insecure": true})),
        &revision,
    );

    let certificates = secret(
        &t,
        "tls",
        json!({"ca.crt": authority.pem, "tls.crt": client.pem, "tls.key": client.key}),
    );
    let address = format!("http://{}", tunnel.address);
    let proxy =
        secret(&t, "proxy", json!({"address": address, "username": "me", "password": "p@ss%"}));
    let spec = json!({"url": mutual, "certSecretRef": certificates, "proxySecretRef": proxy});
    wait_ready_at(&source(&t, &registry, "mutual", spec), &revision);
    assert!(mutual.contains(&format!(":{}/", tunnel.ports.lock()[0])));
}

#[test]
fn sources_of_one_tag_share_a_download_and_an_idle_poll_is_one_head() {
    let (t, registry) = (Scenario::sharded(), Registry::start());
    let proxy = Proxy::start(&t.cluster);
    let mut holdfast = t.start_behind(&proxy, &[]);
    let revision = push(&t, &registry, "latest", "1");
    for index in 0..5 {
        wait_ready_at(
            &source(&t, &registry, &format!("s{index}"), json!({"interval": "1s"})),
            &revision,
        );
    }
    assert_eq!(
        registry.front.take_requests().iter().filter(|it| it.contains("/blobs/")).count(),
        1
    );
    let is_idle =
        |requests: &[String]| requests.iter().all(|it| it == "HEAD /v2/app/manifests/latest 200");
    registry.front.next_requests(2);
    proxy.take_calls();
    let began = std::time::Instant::now();
    assert!(is_idle(&registry.front.next_requests(5)));
    // An answer serves for half an interval, however many ask.
    assert!(began.elapsed().as_millis() >= 1500);
    assert!(proxy.take_calls().iter().all(|call| call.namespace() != t.ns));

    holdfast.restart();
    assert!(is_idle(&registry.front.next_requests(3)));
    let calls = proxy.take_calls();
    assert!(!calls.iter().any(|call| call.is_write() && call.namespace() == t.ns), "{calls:?}");
}

#[test]
fn the_stored_revision_outlasts_a_restart_without_the_registry_and_a_pause_without_the_cache() {
    let (t, registry) = (Scenario::sharded(), Registry::start());
    let (mut holdfast, first) = (t.start(&[]), push(&t, &registry, "latest", "1"));
    let (oci, app) = (source(&t, &registry, "repo", json!({})), app_of(&t, "OCIRepository"));
    app.wait_applied(&first);
    let drifts_back = || {
        let a = t.object("ConfigMap", "a");
        a.patch(json!({"data": {"value": "by-hand"}}));
        a.wait_field("/data/value", "1");
    };
    registry.front.answer(|_| Some(respond(503, "")));
    holdfast.restart();
    oci.wait_error(&["503"]);
    drifts_back();

    t.cli(&["pause", "ocirepo/repo"]).ok();
    drop(holdfast);
    let second = push(&t, &registry, "latest", "2");
    registry.front.pass_all();
    let _holdfast = t.start(&[]);
    drifts_back();
    t.cli(&["resume", "repo"]).ok();
    app.wait_applied(&second);
}

#[test]
fn the_flux_cli_and_holdfasts_create_get_and_reconcile_it() {
    let (t, registry) = (Scenario::new(), Registry::start());
    push(&t, &registry, "v1", "1");
    flux(
        &t,
        &format!(
            "create source oci repo --url={} --tag=v1 --insecure --interval=1h",
            registry.url("app")
        ),
    );
    flux(&t, "create kustomization app --source=OCIRepository/repo --path=./app --interval=1h");
    let second = push(&t, &registry, "v1", "2");
    flux(&t, "reconcile source oci repo");
    assert_contains(&flux(&t, "get sources all"), &["ocirepository/repo", &second[..18], "True"]);
    let third = push(&t, &registry, "v1", "3");
    t.cli(&["reconcile", "app"]).ok();
    assert_eq!(t.object("Kustomization", "app").get()["status"]["lastAppliedRevision"], third);
    assert_contains(&t.cli(&["get"]).ok(), &["ocirepository/repo"]);
}

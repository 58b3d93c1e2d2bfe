use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use parking_lot::Mutex;

use super::servers::{Certificate, Sshd, Tunnel, https, read};
use super::{REVISION, secret, source, wait_ready_at};
use crate::support::http::{Server, header, respond};
use crate::support::*;

#[track_caller]
fn assert_untold(source: &Object, secret: &str) {
    let told = json!([source.get()["status"], source.events(), Holdfast::shared().log()]);
    assert!(!told.to_string().contains(secret), "{told}");
}

#[test]
fn a_missing_or_wrong_password_is_named_and_a_mended_one_is_picked_up() {
    let t = Scenario::new();
    let good = t.repo.commit();
    t.git.set(Mood::Private("me:right-horse".into()));
    let source = source(&t, "repo", json!({}));
    assert_contains(&source.wait_failed("AuthenticationFailed"), &["wants credentials"]);
    source.patch(json!({"spec": {"secretRef": {"name": "login"}}}));
    source.wait_error(&["Secret", "login does not exist"]);
    secret(&t, "login", json!({"username": "me\n", "password": "right-horse\r\n"}));
    wait_ready_at(&source, &good);

    t.repo.commit();
    secret(&t, "login", json!({"username": "me", "password": "wrong-horse"}));
    let failed = source.wait_error(&["refused the credentials", "401"]);
    assert_eq!(failed.pointer(REVISION).unwrap(), good.as_str());
    source.wait_event("Warning", &["refused the credentials"]);
    assert_untold(&source, "-horse");
}

#[test]
fn a_login_in_the_url_is_used_and_never_shown() {
    let t = Scenario::new();
    let revision = t.repo.commit();
    let url = |password: &str| t.git.url("repo").replace("//", &format!("//me:{password}@"));
    t.git.set(Mood::Private("me:url@pony".into()));
    let source = source(&t, "repo", json!({"url": url("other-pony")}));
    source.wait_error(&[&t.git.url("repo"), "refused the credentials"]);
    assert_untold(&source, "pony");
    source.patch(json!({"spec": {"url": url("url%40pony")}}));
    wait_ready_at(&source, &revision);
    assert_untold(&source, "pony");
}

#[test]
fn a_bearer_token_goes_to_its_own_host_and_not_along_a_redirect() {
    let t = Scenario::new();
    let revision = t.repo.commit();
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let redirect = |to: String| {
        let seen = seen.clone();
        Server::start(move |request| {
            seen.lock().push(header(&request, "authorization").into());
            let mut response = respond(302, "");
            response
                .headers_mut()
                .insert("location", format!("{to}{}", request.uri()).parse().unwrap());
            async { Ok(response) }
        })
    };
    let second = redirect(t.git.url("").trim_end_matches('/').into());
    let first = redirect(second.url.clone());
    let token = secret(&t, "token", json!({"bearerToken": "t0ken\n"}));
    let source =
        source(&t, "repo", json!({"url": format!("{}/repo", first.url), "secretRef": token}));
    wait_ready_at(&source, &revision);
    assert_eq!(seen.lock()[..2], ["Bearer t0ken", ""]);
}

#[test]
fn https_trusts_a_private_authority_and_shows_a_client_certificate() {
    let t = Scenario::new();
    let revision = t.repo.commit();
    let authority = Certificate::self_signed();
    let (server, client) = (authority.issue(), authority.issue());
    let tls = secret(&t, "tls", json!({"ca.crt": Certificate::self_signed().pem}));
    let spec = |url| json!({"url": url, "secretRef": tls});
    let plain = source(&t, "plain", spec(https(&t.git.url("repo"), &server, None)));
    let own = source(&t, "own", spec(https(&t.git.url("repo"), &authority, None)));
    let mutual = source(&t, "mutual", spec(https(&t.git.url("repo"), &server, Some(&authority))));
    plain.wait_error(&["certificate"]);
    own.wait_error(&["certificate"]);
    secret(&t, "tls", json!({"ca.crt": "nonsense"}));
    mutual.wait_error(&["ca.crt holds no certificate"]);

    secret(&t, "tls", json!({"caFile": authority.pem}));
    wait_ready_at(&plain, &revision);
    wait_ready_at(&own, &revision);
    assert!(mutual.reconcile().pointer(REVISION).is_none());
    secret(
        &t,
        "tls",
        json!({"ca.crt": authority.pem, "tls.crt": client.pem, "tls.key": client.key}),
    );
    wait_ready_at(&mutual, &revision);
}

#[test]
fn https_and_ssh_go_through_either_kind_of_proxy() {
    let t = Scenario::new();
    let revision = t.repo.commit();
    let (certificate, sshd, key) =
        (Certificate::self_signed(), Sshd::start(""), ssh_key(&["-t", "ed25519"]));
    sshd.authorize(&public_half(&key));
    let known_hosts = sshd.known_as(&sshd.host_keys[0]);
    let login = secret(
        &t,
        "login",
        json!({"ca.crt": certificate.pem, "identity": read(&key), "known_hosts": known_hosts}),
    );
    for scheme in ["http", "socks5"] {
        for url in [https(&t.git.url("repo"), &certificate, None), sshd.url(&t.repo.dir)] {
            let (tunnel, name) = (Tunnel::start(), format!("{scheme}-{}", &url[..3]));
            let address = format!("{scheme}://{}", tunnel.address);
            let proxy = secret(
                &t,
                &name,
                json!({"address": address, "username": "me", "password": "p@ss%"}),
            );
            let spec = json!({"url": url, "secretRef": login, "proxySecretRef": proxy});
            wait_ready_at(&source(&t, &name, spec), &revision);
            assert_contains(&url, &[&format!(":{}/", tunnel.ports.lock()[0])]);
        }
    }
}

#[test]
fn ssh_needs_a_known_host_key_and_an_authorized_identity() {
    let t = Scenario::new();
    let revision = t.repo.commit();
    let (sshd, key) =
        (Sshd::start("\nAcceptEnv GIT_PROTOCOL"), ssh_key(&["-t", "ed25519", "-N", "open sesame"]));
    let login = |password: &str, known_hosts: String| {
        secret(
            &t,
            "ssh",
            json!({"identity": read(&key), "password": password, "known_hosts": known_hosts}),
        )
    };
    let spec =
        json!({"url": sshd.url(&t.repo.dir), "secretRef": login("wrong", sshd.known_as(&key))});
    let source = source(&t, "repo", spec);
    source.wait_error(&["password does not unlock"]);
    login("open sesame", sshd.known_as(&key));
    source.wait_error(&["host key", "SHA256:", "is not in known_hosts"]);
    login("open sesame", format!("other.example {}", public_half(&sshd.host_keys[0])));
    source.wait_error(&["known_hosts has no host key for [127.0.0.1]"]);

    let hashed = scratch_dir().join("known_hosts");
    std::fs::write(&hashed, sshd.known_as(&sshd.host_keys[1])).unwrap();
    tool("ssh-keygen").args(["-H", "-f"]).arg(&hashed).ok();
    login("open sesame", read(&hashed));
    source.wait_error(&["refused the key SHA256:"]);
    assert_eq!(condition(&source.get(), "FetchFailed")["reason"], "AuthenticationFailed");
    sshd.authorize(&public_half(&key));
    source.request_reconcile();
    wait_ready_at(&source, &revision);

    source.patch(json!({"spec": {"url": sshd.url(&t.repo.dir.join("it's absent"))}}));
    source.wait_error(&["it's absent", "does not appear to be a git repository"]);
    assert_untold(&source, "sesame");
}

#[test]
fn ssh_takes_every_key_that_the_flux_cli_makes() {
    let t = Scenario::new();
    let sshd = Sshd::start("");
    let url = sshd.url(&t.repo.dir);
    let source = source(&t, "repo", json!({"url": url, "secretRef": {"name": "ssh"}}));
    for algorithm in ["ecdsa", "rsa", "ed25519"] {
        let revision = t.repo.write("file", algorithm).commit();
        t.tool(
            "flux",
            &["create", "secret", "git", "ssh", "--url", &url, "--ssh-key-algorithm", algorithm],
        )
        .ok();
        let public = text(&t.object("Secret", "ssh").get()["data"]["identity.pub"]).to_owned();
        let public = base64::prelude::BASE64_STANDARD.decode(public).unwrap();
        sshd.authorize(str::from_utf8(&public).unwrap());
        source.request_reconcile();
        wait_ready_at(&source, &revision);
        sshd.authorize("");
    }
}

#[test]
fn ssh_server_that_allows_only_nist_curves_or_aes_128_gcm_is_reached() {
    let t = Scenario::new();
    let (revision, key) = (t.repo.commit(), ssh_key(&["-t", "ed25519"]));
    let curves = ["256", "384", "521"].map(|size| format!("KexAlgorithms ecdh-sha2-nistp{size}"));
    for (index, only) in
        curves.into_iter().chain(["Ciphers aes128-gcm@openssh.com".into()]).enumerate()
    {
        let (sshd, name) = (Sshd::start(&only), format!("ssh-{index}"));
        sshd.authorize(&public_half(&key));
        let login =
            json!({"identity": read(&key), "known_hosts": sshd.known_as(&sshd.host_keys[0])});
        let spec = json!({"url": sshd.url(&t.repo.dir), "secretRef": secret(&t, &name, login)});
        wait_ready_at(&source(&t, &name, spec), &revision);
    }
}

#[test]
fn a_github_app_trades_its_key_for_one_token() {
    use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
    let t = Scenario::new();
    let (revision, folder) = (t.repo.commit(), scratch_dir());
    let openssl = |line: &str| tool("openssl").current_dir(&folder).args(line.split(' ')).ok();
    openssl("genrsa -traditional -out key 2048");
    openssl("rsa -in key -RSAPublicKey_out -outform DER -out public");
    let public = UnparsedPublicKey::new(
        &RSA_PKCS1_2048_8192_SHA256,
        std::fs::read(folder.join("public")).unwrap(),
    );
    let issued = Arc::new(Mutex::new(0));
    let count = issued.clone();
    let github = Server::start(move |request| {
        let jwt = header(&request, "authorization").trim_start_matches("Bearer ");
        let (message, signature) = jwt.rsplit_once('.').unwrap();
        let claims: Value =
            serde_json::from_slice(&BASE64.decode(message.split('.').nth(1).unwrap()).unwrap())
                .unwrap();
        let signed = public.verify(message.as_bytes(), &BASE64.decode(signature).unwrap()).is_ok();
        let response = match (request.method().as_str(), request.uri().path()) {
            _ if !signed || claims["iss"] != "12" => respond(401, ""),
            ("GET", "/api/v3/users/some-one/installation") => respond(200, r#"{"id": 34}"#),
            ("POST", "/api/v3/app/installations/34/access_tokens") => {
                *count.lock() += 1;
                respond(201, r#"{"token": "ghs_t0ken", "expires_at": "2999-01-01T00:00:00Z"}"#)
            }
            _ => respond(404, ""),
        };
        async { Ok(response) }
    });
    t.git.set(Mood::Private("x-access-token:ghs_t0ken".into()));
    let app = json!({"githubAppPrivateKey": read(&folder.join("key")), "githubAppBaseURL": format!("{}/api/v3", github.url)});
    let set = |rest| secret(&t, "app", merged(app.clone(), rest));
    let name = set(json!({"githubAppID": "99", "githubAppInstallationID": "34"}));
    let source = source(&t, "repo", json!({"provider": "github", "secretRef": name}));
    source.wait_error(&["gave the GitHub App no token", "401"]);
    set(json!({"githubAppID": "12", "githubAppInstallationOwner": "some-one"}));
    wait_ready_at(&source, &revision);
    source.reconcile();
    assert_eq!(*issued.lock(), 1);
    assert_untold(&source, "ghs_t0ken");
}

#[test]
fn a_base_over_ssh_is_fetched_with_the_sources_key_or_the_users_program() {
    let t = Scenario::new();
    let (sshd, key) = (Sshd::start(""), ssh_key(&["-t", "ed25519"]));
    sshd.authorize(&public_half(&key));
    let known_hosts = sshd.known_as(&sshd.host_keys[0]);
    let base = Repo::init(&scratch_dir().join("base"));
    base.put("lib/a.yaml", [t.config_map("a", "1")]);
    base.write("lib/kustomization.yaml", "resources: [a.yaml]").commit();
    t.repo.write("app/kustomization.yaml", format!("resources: ['{}//lib']", sshd.url(&base.dir)));
    let revision = t.push();
    let login = secret(&t, "login", json!({"identity": read(&key), "known_hosts": known_hosts}));
    source(&t, "ssh", json!({"url": sshd.url(&t.repo.dir), "secretRef": login}));
    let app = t.create("app", json!({"sourceRef": {"name": "ssh"}}));
    app.wait_applied(&revision);
    base.put("lib/a.yaml", [t.config_map("a", "2")]).commit();
    app.reconcile();
    t.object("ConfigMap", "a").wait_field("/data/value", "2");

    // What that key has fetched is for nobody else.
    let stranger = t.sibling();
    let of_ours = json!({"path": "app", "sourceRef": {"name": "ssh", "namespace": t.ns}});
    for other in [t.create("over-http", json!({"path": "app"})), stranger.create("app", of_ours)] {
        other.wait_error(&["a base over SSH needs a source on the same SSH server"]);
    }

    let file = scratch_dir().join("known_hosts");
    std::fs::write(&file, known_hosts).unwrap();
    let build = |key: &std::path::Path| {
        let options = "-F none -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile";
        let mut command = t.cluster.holdfast();
        command.env(
            "GIT_SSH_COMMAND",
            format!("ssh -i {} {options}={}", key.display(), file.display()),
        );
        command.arg("build").arg(t.repo.dir.join("app"));
        command
    };
    assert_contains(&build(&key).ok(), &["value: \"2\""]);
    assert_contains(&build(&ssh_key(&["-t", "ed25519"])).fails(), &["Permission denied"]);
}

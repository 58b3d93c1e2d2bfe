//! Bucket, on MinIO.

use std::time::Duration;

use rusty_s3::{Credentials, S3Action, UrlStyle};

use super::{REVISION, app_of, flux, http, secret, served_files, wait_ready_at};
use crate::support::http::respond;
use crate::support::*;

const KEYS: (&str, &str) = ("access", "very-secret");
const LIFETIME: Duration = Duration::from_secs(600);

/// With the bucket `files`.
pub struct Minio {
    pub front: Front,
    bucket: rusty_s3::Bucket,
    credentials: Credentials,
    _daemon: Daemon,
}

impl Minio {
    pub fn start() -> Self {
        eventually("MinIO to start", || {
            let host = std::net::TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .to_string();
            let mut minio = tool("minio");
            minio.args(["server", "--address", &host]).arg(scratch_dir());
            minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CI_CD", "on")]);
            let daemon = Daemon::start(
                minio.envs([("MINIO_ROOT_USER", KEYS.0), ("MINIO_ROOT_PASSWORD", KEYS.1)]),
            );
            let endpoint = format!("http://{host}").parse().unwrap();
            let bucket =
                rusty_s3::Bucket::new(endpoint, UrlStyle::Path, "files", "us-east-1").unwrap();
            let credentials = Credentials::new(KEYS.0, KEYS.1);
            // It cannot choose a port itself, and another test may have taken this one meanwhile.
            eventually("MinIO to listen", || match daemon.log() {
                log if log.contains("FATAL") => Ok(Err(log)),
                log if log.contains("API:") => Ok(Ok(())),
                log => Err(log),
            })?;
            eventually("a bucket", || {
                let created = http().put(bucket.create_bucket(&credentials).sign(LIFETIME)).send();
                created.and_then(|it| it.error_for_status()).map_err(|error| error.to_string())
            });
            Ok(Self { front: Front::start(&host), bucket, credentials, _daemon: daemon })
        })
    }

    /// Returns the object's line in a revision.
    pub fn put(&self, key: &str, content: impl ToString) -> String {
        let url = self.bucket.put_object(Some(&self.credentials), key).sign(LIFETIME);
        let stored =
            http().put(url).body(content.to_string()).send().unwrap().error_for_status().unwrap();
        format!("{key} {}\n", stored.headers()["etag"].to_str().unwrap().trim_matches('"'))
    }

    fn delete(&self, key: &str) {
        let url = self.bucket.delete_object(Some(&self.credentials), key).sign(LIFETIME);
        http().delete(url).send().unwrap().error_for_status().unwrap();
    }

    pub fn source(&self, t: &Scenario, name: &str, spec: Value) -> Object {
        let keys =
            secret(t, "keys", json!({"accesskey": KEYS.0, "secretkey": format!("{}\n", KEYS.1)}));
        let own = json!({"endpoint": self.front.host, "bucketName": "files", "insecure": true, "secretRef": keys});
        t.source_of("Bucket", name, merged(own, spec))
    }
}

fn revision(lines: &[&str]) -> String {
    sha256(lines.concat().as_bytes())
}

#[test]
fn the_objects_of_a_bucket_are_applied_and_only_a_changed_one_is_downloaded() {
    let (t, minio) = (Scenario::new(), Minio::start());
    let [a, b] =
        ["a", "b"].map(|name| minio.put(&format!("app/{name} +é.yaml"), t.config_map(name, "1")));
    let (bucket, app) = (minio.source(&t, "repo", json!({})), app_of(&t, "Bucket"));
    app.wait_applied(&revision(&[&a, &b]));
    wait_ready_at(&minio.source(&t, "second", json!({})), &revision(&[&a, &b]));
    assert_eq!(minio.front.take_requests().iter().filter(|it| it.contains("/app/")).count(), 2);
    bucket.reconcile();
    assert_eq!(minio.front.take_requests(), ["GET /files/ 200"]);

    let c = minio.put("app/c.yaml", t.config_map("c", "1"));
    minio.delete("app/b +é.yaml");
    bucket.reconcile();
    app.wait_applied(&revision(&[&a, &c]));
    t.object("ConfigMap", "b").wait_gone();
    assert_eq!(
        Vec::from_iter(minio.front.take_requests().iter().filter(|it| it.contains("/app/"))),
        ["GET /files/app/c.yaml 200"]
    );
}

#[test]
fn a_prefix_and_ignore_rules_choose_the_objects() {
    let (t, minio) = (Scenario::sharded(), Minio::start());
    let _holdfast = t.start(&["--artifact-listen=127.0.0.1:0"]);
    minio.put(".sourceignore", "\u{feff}*.md\r\n");
    let [a, picture, _, other] = ["app/a.yaml", "app/logo.png", "app/notes.md", "other/a.yaml"]
        .map(|key| minio.put(key, "1"));
    minio.put("app/empty/", "");
    wait_ready_at(&minio.source(&t, "all", json!({})), &revision(&[&a, &picture, &other]));
    let some = wait_ready_at(
        &minio.source(&t, "some", json!({"prefix": "app/", "ignore": "*.png"})),
        &revision(&[&a]),
    );
    assert_eq!(Vec::from_iter(served_files(&some).into_keys()), ["app/a.yaml"]);
}

#[test]
fn a_fault_keeps_the_last_artifact_and_shows_no_key() {
    let (t, minio) = (Scenario::new(), Minio::start());
    let good = revision(&[&minio.put("app/a.yaml", t.config_map("a", "1"))]);
    let (bucket, app) =
        (minio.source(&t, "repo", json!({"interval": "300ms"})), app_of(&t, "Bucket"));
    app.wait_applied(&good);
    let a = t.object("ConfigMap", "a").pin();
    let keeps = |cause| {
        let failed = bucket.wait_error(&[cause]);
        assert_eq!(failed.pointer(REVISION).unwrap(), &good);
        assert!(!failed.to_string().contains("X-Amz"), "{failed}");
        app.reconcile();
        assert_eq!(a.assert_survives()["data"]["value"], "1");
    };
    secret(&t, "keys", json!({"accesskey": KEYS.0, "secretkey": "expired"}));
    keeps("refused the credentials (SignatureDoesNotMatch)");
    minio.source(&t, "repo", json!({"interval": "300ms", "bucketName": "typo"}));
    keeps("NoSuchBucket");
    minio.front.answer(|_| Some(respond(200, "<html><body>Please log in</body></html>")));
    minio.source(&t, "repo", json!({"interval": "300ms"}));
    keeps("not a listing of S3");
    minio.front.answer(|it| it.uri().path().contains("/app/").then(|| respond(200, "{")));
    let next = revision(&[&minio.put("app/a.yaml", t.config_map("a", "2"))]);
    keeps("does not have the size");
    minio.front.pass_all();
    app.wait_applied(&next);
}

#[test]
fn the_flux_cli_creates_gets_and_reconciles_a_bucket() {
    let (t, minio) = (Scenario::new(), Minio::start());
    let (host, (access, secret)) = (&minio.front.host, KEYS);
    flux(
        &t,
        &format!(
            "create source bucket repo --bucket-name=files --endpoint={host} --insecure --access-key={access} --secret-key={secret} --interval=1h"
        ),
    );
    let next = revision(&[&minio.put("a", "1")]);
    flux(&t, "reconcile source bucket repo");
    assert_contains(&flux(&t, "get sources all"), &["bucket/repo", &next[..15], "True"]);
}

//! The test plays source-controller: it holds the Lease, writes statuses and serves tarballs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::buckets::Minio;
use super::helm::{self, Charts};
use super::{REVISION, app_of, generators, oci, source, wait_ready_at};
use crate::policies::closed;
use crate::support::http::{Server, respond};
use crate::support::*;

const GROUP: &str = "source.toolkit.fluxcd.io";

struct Storage {
    server: Server,
    tarballs: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    downloads: Arc<Mutex<Vec<String>>>,
}

impl Storage {
    fn start() -> Self {
        let tarballs = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
        let downloads = Arc::<Mutex<Vec<String>>>::default();
        let (stored, asked) = (tarballs.clone(), downloads.clone());
        let server = Server::start(move |request| {
            let name = &request.uri().path()[1..];
            asked.lock().push(name.into());
            let response =
                stored.lock().get(name).map_or(respond(404, ""), |it| respond(200, it.clone()));
            async { Ok(response) }
        });
        Self { server, tarballs, downloads }
    }

    /// Stores a tarball of one file, and returns the status that announces it.
    fn status(&self, revision: &str, path: &str, manifest: Value) -> Value {
        let content = manifest.to_string();
        let tarball = tarball(path, content.len() as u64, content.as_bytes());
        let artifact = json!({
            "revision": revision, "digest": sha256(&tarball), "path": revision,
            "url": format!("{}/{revision}", self.server.url), "lastUpdateTime": "2026-01-01T00:00:00Z",
        });
        self.tarballs.lock().insert(revision.into(), tarball);
        json!({"artifact": artifact})
    }
}

pub fn hold_lease(t: &Scenario, controller: &str) -> Object {
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
    let held =
        json!({"spec": {"holderIdentity": "flux", "leaseDurationSeconds": 3600, "renewTime": now}});
    let name = format!("{controller}-leader-election");
    t.api.apply(&t.manifest("coordination.k8s.io/v1", "Lease", &name, held))
}

/// One that no generator makes.
fn external_artifact(t: &Scenario, name: &str) -> Object {
    t.api.apply(&t.manifest(&format!("{GROUP}/v1"), "ExternalArtifact", name, json!({})))
}

#[test]
fn an_artifact_is_applied_only_when_asked_for_sound_and_true_to_its_digest() {
    let (t, storage) = (Scenario::new(), Storage::start());
    let status = |revision: &str, path| storage.status(revision, path, t.config_map("a", revision));
    external_artifact(&t, "unused").patch_status(status("unused", "app/a.yaml"));
    let external = external_artifact(&t, "repo");
    let app = app_of(&t, "ExternalArtifact");
    app.wait_error(&["ExternalArtifact", "has no artifact yet"]);
    let origin =
        json!({"artifact": {"metadata": {"org.opencontainers.image.revision": "main@sha1:0a"}}});
    external.patch_status(merged(status("v1", "app/a.yaml"), origin));
    assert_eq!(app.wait_applied("v1")["status"]["lastAppliedOriginRevision"], "main@sha1:0a");
    app.reconcile();
    assert_eq!(*storage.downloads.lock(), ["v1"]);

    let applied = t.object("ConfigMap", "a").pin();
    let wrong_digest = json!({"artifact": {"digest": sha256(b"other")}});
    let absent = json!({"artifact": {"url": format!("{}/absent", storage.server.url)}});
    for (status, cause) in [
        (merged(status("v2", "app/a.yaml"), wrong_digest), "does not have the digest"),
        (status("v3", "app/../../a.yaml"), "must not contain \"..\""),
        (merged(status("v4", "app/a.yaml"), absent), "404"),
    ] {
        external.patch_status(status);
        assert_eq!(app.wait_error(&[cause])["status"]["lastAppliedRevision"], "v1");
        assert_eq!(applied.assert_survives()["data"]["value"], "v1");
    }
    external.patch_status(status("v4", "app/a.yaml"));
    app.wait_applied("v4");
}

#[test]
fn an_installation_without_the_newer_crds_works_and_picks_them_up() {
    let (t, registry) = (Scenario::on(&Cluster::start()), Registry::start());
    let newer =
        ["ocirepositories", "buckets", "helmrepositories", "helmcharts", "externalartifacts"];
    let newer = newer.map(|plural| format!("{plural}.{GROUP}"));
    for name in
        newer.iter().map(String::as_str).chain(["artifactgenerators.source.extensions.fluxcd.io"])
    {
        let definition = t.api.object("CustomResourceDefinition", "", name);
        definition.delete();
        definition.wait_gone();
    }
    let _holdfast = t.start(&[]);
    t.repo.put("git/all.yaml", [t.config_map("stays", "1"), t.config_map("goes", "1")]);
    t.sync("git", json!({}));
    t.repo.put("git/all.yaml", [t.config_map("stays", "1")]);
    t.push();
    t.object("ConfigMap", "goes").wait_gone();
    assert_eq!(t.cli(&["get"]).run().stderr, "");
    let app = app_of(&t, "OCIRepository");
    app.wait_error(&["OCIRepository", "does not exist", "holdfast install adds the CRD"]);
    let bootstrap = ["bootstrap", "--url=oci://127.0.0.1:1/site", "--path=.", "--no-wait"];
    assert_contains(&t.cluster.holdfast().args(bootstrap).fails(), &["upgrade it first"]);

    assert_contains(&t.cluster.holdfast().arg("install").ok(), &[&format!("{} created", newer[0])]);
    let revision = oci::push(&t, &registry, "latest", "1");
    oci::source(&t, &registry, "repo", json!({}));
    app.wait_applied(&revision);
}

#[test]
fn taking_over_from_fluxs_controllers_changes_no_revision_and_no_object() {
    let (t, storage) = (Scenario::on(&Cluster::start()), Storage::start());
    let (registry, minio, charts) = (Registry::start(), Minio::start(), Charts::start());
    let leases =
        ["source-controller", "source-watcher"].map(|controller| hold_lease(&t, controller));
    let _holdfast = t.start(&[]);
    let [of_oci, of_bucket, of_generator] =
        ["a", "bucket", "shop"].map(|name| t.config_map(name, "1"));
    let pushed = oci::push(&t, &registry, "latest", "1");
    let listed = sha256(minio.put("bucket/a.yaml", &of_bucket).as_bytes());
    let commit = t.repo.write("shop/a.yaml", of_generator.to_string()).commit();
    charts.add("web", "1.0.0");
    let generator = generators::generator(&t, json!([generators::folder("shop")]), json!({})).get();
    let labels = json!({"app.kubernetes.io/managed-by": "source-watcher", "source.extensions.fluxcd.io/generator": generator["metadata"]["uid"]});
    let producer = json!({"apiVersion": generator["apiVersion"], "kind": "ArtifactGenerator", "name": "parts", "namespace": t.ns});
    let generated = external_artifact(&t, "shop");
    generated.patch(json!({"metadata": {"labels": labels}, "spec": {"sourceRef": producer}}));
    // source-watcher names the file for the Adler-32 of a line for each file.
    let line =
        format!("{:x}  shop/a.yaml\n", adler2::adler32_slice(of_generator.to_string().as_bytes()));
    let file = json!({"artifact": {"path": format!("externalartifact/shop/{}.tar.gz", adler2::adler32_slice(line.as_bytes()))}});
    let repository = t.source_of("HelmRepository", "repo", json!({"url": charts.url()}));
    let chart =
        helm::chart(&t, "web", "HelmRepository", json!({"valuesFiles": ["values-prod.yaml"]}));
    let sources = [
        (
            oci::source(&t, &registry, "repo", json!({})),
            storage.status(&pushed, "app/a.yaml", of_oci),
        ),
        (minio.source(&t, "repo", json!({})), storage.status(&listed, "bucket/a.yaml", of_bucket)),
        (t.source().clone(), storage.status(&commit, "shop/a.yaml", of_generator.clone())),
        (generated, merged(storage.status("latest@sha256:0a", "a.yaml", of_generator), file)),
        (repository, storage.status(&charts.revision(), "unread", json!({}))),
        (chart, storage.status("1.0.0+1", "unread", json!({}))),
    ];
    let announced = sources.map(|(source, status)| (source.patch_status(status), source));
    let apps = [
        app_of(&t, "OCIRepository"),
        t.create("bucket", json!({"sourceRef": {"kind": "Bucket"}})),
        generators::apply(&t, "shop"),
    ];
    let applied = || {
        apps.each_ref().map(|app| {
            (app.reconcile(), app.wait_ready()).1["status"]["lastAppliedRevision"].take()
        })
    };
    let objects = || ["a", "bucket", "shop"].map(|name| t.object("ConfigMap", name).get());
    let before = (applied(), objects());
    assert!(announced.iter().all(|(announced, source)| source.get() == *announced));
    assert!(registry.front.take_requests().is_empty() && minio.front.take_requests().is_empty());

    for lease in leases {
        lease.patch(json!({"spec": {"holderIdentity": ""}}));
    }
    t.object("ArtifactGenerator", "parts").wait_ready();
    for (announced, source) in &announced {
        let taken = source.wait_ready();
        assert_eq!(taken.pointer(REVISION), announced.pointer(REVISION));
        assert_eq!(taken["metadata"]["generation"], announced["metadata"]["generation"]);
    }
    assert_eq!((applied(), objects()), before);
}

#[test]
fn a_git_repository_is_left_to_source_controller_while_that_holds_its_lease() {
    let (t, storage) = (Scenario::on(&Cluster::start()), Storage::start());
    let lease = hold_lease(&t, "source-controller");
    let _holdfast = t.start(&[]);
    let in_git = t.repo.put("app/a.yaml", [t.config_map("a", "git")]).commit();
    let (source, app) = (source(&t, "repo", json!({})), t.create("app", json!({})));
    let announced =
        source.patch_status(storage.status("flux1", "app/a.yaml", t.config_map("a", "flux")));
    app.wait_applied("flux1");
    assert_eq!((source.get(), t.git.requests()), (announced, vec![]));

    lease.patch(json!({"spec": {"holderIdentity": ""}}));
    wait_ready_at(&source, &in_git);
    app.wait_applied(&in_git);

    lease.patch(json!({"spec": {"holderIdentity": "flux"}}));
    eventually("holdfast to give way", || {
        source.patch_status(storage.status("flux2", "app/a.yaml", t.config_map("a", "again")));
        let applied = app.get()["status"]["lastAppliedRevision"].take();
        if applied == "flux2" { Ok(()) } else { Err(applied.to_string()) }
    });
}

#[test]
fn after_a_restart_outside_a_window_the_commit_in_force_comes_from_git() {
    let (t, storage) = (Scenario::on(&Cluster::start()), Storage::start());
    hold_lease(&t, "source-controller");
    let (holdfast, source) = (t.start(&[]), source(&t, "repo", json!({})));
    let announce = |value| {
        storage.tarballs.lock().clear();
        let revision = t.repo.put("app/a.yaml", [t.config_map("a", value)]).commit();
        source.patch_status(storage.status(&revision, "app/a.yaml", t.config_map("a", value)));
        revision
    };
    let (in_force, app) = (announce("1"), t.create("app", json!({})));
    app.wait_applied(&in_force);
    drop(holdfast);
    t.api.apply(&t.served("holdfast.dev/v1alpha1", "SyncPolicy", "policy", closed().0));
    announce("2");
    let a = t.object("ConfigMap", "a");
    a.patch(json!({"data": {"value": "by-hand"}}));

    let _holdfast = t.start(&[]);
    a.wait_field("/data/value", "1");
    app.wait_condition("Waiting", "True");
    assert_eq!(app.get()["status"]["lastAppliedRevision"], in_force);
}

#[test]
fn a_kustomization_uses_a_source_that_another_shard_polls() {
    let (t, polled) = (Scenario::sharded(), Scenario::new());
    let _holdfast = t.start(&[]);
    let app = t.create("app", json!({"sourceRef": {"namespace": polled.ns}}));
    for value in ["1", "2"] {
        polled.repo.put("app/a.yaml", [t.config_map("a", value)]);
        app.wait_applied(&polled.push());
    }
}

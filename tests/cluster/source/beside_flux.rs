//! The test plays source-controller: it holds the Lease, writes statuses and serves tarballs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{sha256, source, wait_ready_at};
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
        let (mut header, content) = (tar::Header::new_gnu(), manifest.to_string());
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        let mut archive =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        archive.append(&header, content.as_bytes()).unwrap();
        let tarball = archive.into_inner().unwrap().finish().unwrap();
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

fn install_kind(t: &Scenario, kind: &str, plural: &str) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
    });
    let definition = t.api.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    }));
    definition.wait_condition("Established", "True");
}

fn create(t: &Scenario, kind: &str, name: &str) -> Object {
    let manifest = t.manifest(&format!("{GROUP}/v1"), kind, name, json!({}));
    eventually("the kind to be served", || {
        t.api.try_apply("test", &manifest).map_err(|it| it.message)
    })
}

#[test]
fn an_artifact_is_applied_only_when_asked_for_sound_and_true_to_its_digest() {
    let (t, storage) = (Scenario::new(), Storage::start());
    install_kind(&t, "OCIRepository", "ocirepositories");
    let status = |revision: &str, path| storage.status(revision, path, t.config_map("a", revision));
    create(&t, "OCIRepository", "unused").patch_status(status("unused", "app/a.yaml"));
    let oci = create(&t, "OCIRepository", "repo");
    let app = t.create("app", json!({"sourceRef": {"kind": "OCIRepository"}}));
    app.wait_error(&["OCIRepository", "has no artifact yet"]);
    let origin =
        json!({"artifact": {"metadata": {"org.opencontainers.image.revision": "main@sha1:0a"}}});
    oci.patch_status(merged(status("v1", "app/a.yaml"), origin));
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
        oci.patch_status(status);
        assert_eq!(app.wait_error(&[cause])["status"]["lastAppliedRevision"], "v1");
        assert_eq!(applied.assert_survives()["data"]["value"], "v1");
    }
    oci.patch_status(status("v4", "app/a.yaml"));
    app.wait_applied("v4");
}

#[test]
fn a_kind_whose_crd_comes_later_is_picked_up() {
    let (t, storage) = (Scenario::new(), Storage::start());
    let app = t.create("app", json!({"sourceRef": {"kind": "Bucket"}}));
    app.wait_error(&["Bucket", "does not exist"]);
    install_kind(&t, "Bucket", "buckets");
    create(&t, "Bucket", "repo").patch_status(storage.status(
        "v1",
        "app/a.yaml",
        t.config_map("a", "1"),
    ));
    app.wait_applied("v1");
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

//! Puts the fixtures into a control plane as the restore of an etcd backup would.
//!
//! The API server gives each new object a new UID, and approvals and targets are about UIDs. So the
//! objects go straight into etcd, where they keep theirs, and no record has to be rewritten.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/released_state/fixtures")
}

/// A cluster of its own with the objects of these files, and no holdfast running yet.
pub fn restore(files: &[&str]) -> Scenario {
    let mut t = Scenario::on(&Cluster::start());
    t.ns = "shop".into();
    let revision = commit_repo(&t);
    let socket = t.cluster.kubeconfig().with_file_name("etcd:0");
    let etcd = reqwest::blocking::Client::builder().tls_certs_only([]).unix_socket(socket);
    let etcd = etcd.build().unwrap();
    for file in ["common"].iter().chain(files) {
        let json = std::fs::read(fixtures().join(format!("{file}.json"))).unwrap();
        for mut object in serde_json::from_slice::<Vec<Value>>(&json).unwrap() {
            if object["kind"] == "GitRepository" {
                assert_eq!(object["status"]["artifact"]["revision"], revision, "repo/ has changed");
                object["spec"]["url"] = t.git.url("repo").into();
            }
            let live = t.api.object_of(&object);
            let [key, value] =
                [etcd_key(&live, &object), object.to_string()].map(|it| BASE64_STANDARD.encode(it));
            let put =
                etcd.post("http://localhost/v3/kv/put").json(&json!({"key": key, "value": value}));
            put.send().unwrap().error_for_status().unwrap();
            live.wait_field("/metadata/uid", object["metadata"]["uid"].clone());
            // Until the server has stored it in its own encoding, even a no-op apply is a write.
            live.patch(json!({}));
        }
    }
    t
}

pub fn start(t: &Scenario) -> Holdfast {
    let flags = ["--leader-elect=false", "--plan-namespace", &t.ns];
    Holdfast::start(&t.cluster, &t.cluster.server, &flags)
}

/// Makes the very commit that the fixtures name, and returns its revision.
fn commit_repo(t: &Scenario) -> String {
    const DATE: &str = "2026-01-01T00:00:00Z";
    tool("cp").arg("-R").arg(fixtures().join("repo/.")).arg(&t.repo.dir).ok();
    t.repo.git(&["add", "--all"]);
    let mut git = tool("git");
    git.current_dir(&t.repo.dir).env("GIT_AUTHOR_DATE", DATE).env("GIT_COMMITTER_DATE", DATE);
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    git.args(["commit", "--message=Release"]).ok();
    format!("master@sha1:{}", t.repo.git(&["rev-parse", "HEAD"]))
}

fn etcd_key(live: &Object, object: &Value) -> String {
    let plural = live.path.rsplit('/').nth(1).unwrap();
    let folder = match text(&object["apiVersion"]).split_once('/') {
        _ if plural == "nodes" => "minions".into(),
        None => plural.into(),
        Some(("batch" | "rbac.authorization.k8s.io" | "admissionregistration.k8s.io", _)) => {
            plural.into()
        }
        Some((group, _)) => format!("{group}/{plural}"),
    };
    let (namespace, name) = (&object["metadata"]["namespace"], text(&object["metadata"]["name"]));
    match namespace.as_str() {
        Some(namespace) => format!("/registry/{folder}/{namespace}/{name}"),
        None => format!("/registry/{folder}/{name}"),
    }
}

//! Which files a source has, as seen in the tarball that it serves.

use std::collections::BTreeMap;
use std::io::Read;

use super::{http, secret, sha256, source, wait_ready_at};
use crate::support::*;

fn serving() -> (Scenario, Holdfast) {
    let t = Scenario::sharded();
    let holdfast = t.start(&["--artifact-listen=127.0.0.1:0"]);
    (t, holdfast)
}

/// `path=content` for each file of the artifact, whose digest and size must be true.
#[track_caller]
fn files(source: &Value) -> Vec<String> {
    let artifact = &source["status"]["artifact"];
    let tarball = http().get(text(&artifact["url"])).send().unwrap().bytes().unwrap();
    assert_eq!(artifact["digest"], sha256(&tarball));
    assert_eq!(artifact["size"], tarball.len());
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(&*tarball)).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), String::new());
        if entry.read_to_string(&mut content).unwrap() > 0 {
            files.insert(entry.path().unwrap().display().to_string(), content);
        }
    }
    files.iter().map(|(path, content)| format!("{path}={content}")).collect()
}

fn beside(t: &Scenario, name: &str) -> Repo {
    Repo::init(&t.repo.dir.with_file_name(name))
}

fn link(parent: &Repo, path: &str, url: &str, revision: &str) {
    for (key, value) in [("path", path), ("url", url)] {
        parent.git(&["config", "--file=.gitmodules", &format!("submodule.{path}.{key}"), value]);
    }
    std::fs::create_dir_all(parent.dir.join(path)).unwrap();
    let entry = format!("160000,{},{path}", revision.rsplit(':').next().unwrap());
    parent.git(&["update-index", "--add", "--cacheinfo", &entry]);
}

#[test]
fn ignore_rules_and_sparse_checkout_choose_the_files() {
    let (t, mut holdfast) = serving();
    t.repo.write("a/x", "1").write("a/logo.png", "2").write("b/y", "3").write(".gitignore", "z");
    let revision = t.push();
    let source = t.source();
    assert_eq!(files(&wait_ready_at(source, &revision)), ["a/x=1", "b/y=3"]);
    source.patch(json!({"spec": {"ignore": "x"}}));
    assert_eq!(files(&source.wait_ready()), ["a/logo.png=2", "b/y=3"]);
    source.patch(json!({"spec": {"ignore": null, "sparseCheckout": ["./a/"]}}));
    assert_eq!(files(&source.wait_ready()), ["a/x=1"]);
    t.repo.write("a/.sourceignore", "*.png");
    let ready = wait_ready_at(source, &t.push());
    assert_eq!(files(&ready), ["a/.sourceignore=*.png", "a/x=1"]);

    source.patch(json!({"spec": {"sparseCheckout": ["c"]}}));
    source.wait_error(&["spec.sparseCheckout", "\"c\""]);
    holdfast.restart();
    let url = |it: &Value| it["status"]["artifact"]["url"].clone();
    let moved = source.wait("name the new port", |it| url(it) != url(&ready));
    assert_eq!(files(&moved), ["a/.sourceignore=*.png", "a/x=1"]);
    assert_eq!(moved["status"]["artifact"]["digest"], ready["status"]["artifact"]["digest"]);
}

#[test]
fn an_include_follows_the_other_source_and_a_cycle_is_named() {
    let (t, _holdfast) = serving();
    t.repo.write("apps/own", "1").commit();
    let include = json!([
        {"repository": {"name": "base"}},
        {"repository": {"name": "base"}, "fromPath": "deploy", "toPath": "apps"},
    ]);
    let outer = source(&t, "repo", json!({"include": include}));
    outer.wait_error(&["spec.include", "base does not exist"]);
    let other = beside(&t, "base");
    other.write("deploy/x", "2").commit();
    let inner = source(&t, "base", json!({"url": t.git.url("base")}));
    assert_eq!(files(&outer.wait_ready()), ["apps/own=1", "apps/x=2", "base/deploy/x=2"]);

    let revision = other.write("deploy/x", "3").commit();
    inner.request_reconcile();
    let updated = outer.wait_field("/status/includedArtifacts/0/revision", revision);
    assert_eq!(files(&updated), ["apps/own=1", "apps/x=3", "base/deploy/x=3"]);
    inner.patch(json!({"spec": {"include": [{"repository": {"name": "repo"}}]}}));
    inner.wait_error(&["cycle: base -> repo -> base"]);
}

#[test]
fn submodules_are_fetched_at_their_commit_and_credentials_stay_with_their_host() {
    let (t, _holdfast) = serving();
    let (elsewhere, sub) = (t.sibling(), beside(&t, "sub"));
    link(&sub, "deep", &elsewhere.git.url("repo"), &elsewhere.repo.write("z", "3").commit());
    link(&t.repo, "vendor/sub", "../sub", &sub.write("y", "2").commit());
    sub.write("y", "later").commit();
    t.repo.write("x", "1").commit();
    for server in [&t.git, &elsewhere.git] {
        server.set(Mood::Private("me:secret".into()));
    }
    let login = secret(&t, "login", json!({"username": "me", "password": "secret"}));
    let source = source(&t, "repo", json!({"secretRef": login}));
    assert_eq!(files(&source.wait_ready()), ["x=1"]);

    source.patch(json!({"spec": {"recurseSubmodules": true}}));
    source.wait_error(&["submodule \"deep\"", "wants credentials"]);
    elsewhere.git.set(Mood::Healthy);
    assert_eq!(files(&source.wait_ready()), ["vendor/sub/deep/z=3", "vendor/sub/y=2", "x=1"]);

    link(&t.repo, "local", &format!("file://{}", sub.dir.display()), &sub.commit());
    t.repo.commit();
    source.request_reconcile();
    source.wait_error(&["submodule \"local\"", "needs http://, https:// or ssh://"]);
}

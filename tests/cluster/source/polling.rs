use std::path::PathBuf;

use super::{REVISION, secret, source, wait_ready_at};
use crate::support::*;

fn fetches(t: &Scenario) -> usize {
    t.git.requests().iter().filter(|request| request.contains("command=fetch")).count()
}

#[track_caller]
fn wait_polls(t: &Scenario, count: usize) {
    let polls = || t.git.requests().iter().filter(|it| it.contains("command=ls-refs")).count();
    let enough = polls() + count;
    eventually("more polls", || if polls() >= enough { Ok(()) } else { Err(polls().to_string()) });
}

/// Starts a holdfast, and returns it with its cache folder.
fn start_with_cache(t: &Scenario) -> (Holdfast, PathBuf) {
    let command = t.run_command(&t.cluster.server, &[]);
    let cache = command.get_args().skip_while(|it| *it != "--cache-dir").nth(1).unwrap().into();
    (Holdfast::spawn(command), cache)
}

#[test]
fn a_branch_is_followed_forwards_back_and_through_a_force_push() {
    let t = Scenario::new();
    let first = t.repo.write("a", "1").commit();
    let source = source(&t, "repo", json!({"interval": "200ms"}));
    let ready = wait_ready_at(&source, &first);
    assert_eq!(condition(&ready, "ArtifactInStorage")["status"], "True");
    assert_eq!(ready["metadata"]["finalizers"], json!(["finalizers.fluxcd.io"]));
    let second = t.repo.write("a", "2").commit();
    wait_ready_at(&source, &second);
    source.wait_event("Normal", &[&second]);
    t.repo.git(&["reset", "--hard", "HEAD~"]);
    wait_ready_at(&source, &first);
    wait_ready_at(&source, &t.repo.write("a", "3").commit());
}

#[test]
fn the_flux_cli_creates_gets_and_reconciles_a_source() {
    let t = Scenario::new();
    let flux = |line: &str| t.tool("flux", &line.split(' ').collect::<Vec<_>>()).ok();
    t.repo.commit();
    t.git.set(Mood::Private("me:secret".into()));
    flux(&format!(
        "create source git repo --url={} --branch=master -u me -p secret --interval=1h",
        t.git.url("repo")
    ));
    let revision = t.repo.commit();
    flux("reconcile source git repo");
    assert_contains(&flux("get sources git"), &[&revision[..20], "True"]);
}

#[test]
fn an_idle_source_costs_no_fetch_and_no_request_and_a_restart_no_write() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let mut holdfast = t.start_behind(&proxy, &[]);
    t.git.set(Mood::Private("me:secret".into()));
    let revision = t.repo.write("a", "1").commit();
    let login = secret(&t, "login", json!({"username": "me", "password": "secret"}));
    let source = source(&t, "repo", json!({"interval": "100ms", "secretRef": login}));
    wait_ready_at(&source, &revision);
    wait_polls(&t, 3);
    proxy.take_calls();
    wait_polls(&t, 5);
    let calls = proxy.take_calls();
    assert!(calls.iter().all(|call| call.namespace() != t.ns), "{calls:?}");

    holdfast.restart();
    wait_polls(&t, 4);
    let calls = proxy.take_calls();
    assert!(!calls.iter().any(|call| call.is_write() && call.namespace() == t.ns), "{calls:?}");
    assert_eq!(fetches(&t), 1);
}

#[test]
fn a_server_that_fails_keeps_the_last_revision_and_delays_no_other_source() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let good = t.repo.commit();
    let source = source(&t, "repo", json!({}));
    wait_ready_at(&source, &good);
    let next = t.repo.commit();
    for (mood, timeout, cause) in [
        (Mood::Silent, "900ms", "timed out after 900ms"),
        (Mood::Dripping, "1s", "timed out after 1s"),
        (Mood::Failing(503), "1m", "503 Service Unavailable"),
        (Mood::HangingUp, "2m", "connection closed"),
    ] {
        t.git.set(mood);
        source.patch(json!({"spec": {"timeout": timeout}}));
        let failed = source.wait_error(&[&t.git.url("repo"), cause]);
        assert_eq!(condition(&failed, "FetchFailed")["reason"], "GitOperationFailed");
        assert_eq!(failed.pointer(REVISION).unwrap(), good.as_str());
    }
    source.wait_event("Warning", &["timed out"]);
    t.git.set(Mood::Healthy);
    assert!(condition(&wait_ready_at(&source, &next), "FetchFailed").is_null());

    t.git.set(Mood::Silent);
    source.patch(json!({"spec": {"timeout": "60m"}}));
    let elsewhere = other.push();
    wait_ready_at(other.source(), &elsewhere);
    source.patch(json!({"spec": {"url": other.git.url("repo")}}));
    wait_ready_at(&source, &elsewhere);
}

#[test]
fn a_bad_spec_fails_its_own_source_until_it_is_mended() {
    let t = Scenario::new();
    let revision = t.repo.commit();
    let source = source(&t, "repo", json!({"provider": "azure"}));
    assert_contains(&source.wait_condition("Stalled", "True"), &["spec.provider: azure"]);
    source.patch(json!({"spec": {"provider": null, "ref": {"branch": "mian"}}}));
    source.wait_error(&["there is no branch \"mian\""]);
    t.create("app", json!({})).wait_error(&["repo", "no revision yet", "mian"]);
    source.reconcile();
    source.patch(json!({"spec": {"ref": null}}));
    assert!(condition(&wait_ready_at(&source, &revision), "Stalled").is_null());
}

#[test]
fn a_pause_holds_the_revision_and_ends_by_itself() {
    let t = Scenario::new();
    let held = t.push();
    wait_ready_at(t.source(), &held);
    t.source().annotate("holdfast.dev/paused", "true");
    t.source().reconcile();
    let next = t.repo.commit();
    assert_eq!(t.source().reconcile().pointer(REVISION).unwrap(), held.as_str());
    let soon = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
    t.source().annotate("holdfast.dev/paused-until", soon.to_rfc3339());
    wait_ready_at(t.source(), &next);
}

#[test]
fn the_last_good_revision_outlives_a_restart_an_outage_and_the_cache() {
    let t = Scenario::sharded();
    let (mut holdfast, cache) = start_with_cache(&t);
    for name in ["a", "b", "c"] {
        t.repo.put(&format!("{name}/map.yaml"), [t.config_map(name, "old")]);
    }
    let good = t.push();
    wait_ready_at(t.source(), &good);
    t.repo.put("c/map.yaml", [t.config_map("c", "new")]);
    let next = t.repo.commit();

    t.git.set(Mood::Silent);
    holdfast.restart();
    t.create("a", json!({})).wait_applied(&good);

    holdfast.kill();
    t.source().patch(json!({"spec": {"suspend": true}}));
    t.git.set(Mood::Healthy);
    std::fs::remove_dir_all(&cache).unwrap();
    holdfast.restart();
    t.create("b", json!({})).wait_applied(&good);

    std::fs::remove_dir_all(&cache).unwrap();
    t.source().patch(json!({"spec": {"suspend": false}}));
    t.create("c", json!({})).wait_applied(&next);
    assert_eq!(t.object("ConfigMap", "c").get()["data"]["value"], "new");
}

#[test]
fn deleting_a_source_frees_its_cache_and_deletes_nothing_that_was_applied() {
    let t = Scenario::sharded();
    let (_holdfast, cache) = start_with_cache(&t);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let app = t.sync("app", json!({}));
    let applied = t.object("ConfigMap", "a").pin();
    assert_eq!(cache.join("git").read_dir().unwrap().count(), 1);
    t.source().delete();
    t.source().wait_gone();
    assert_contains(&app.wait_failed("ArtifactFailed"), &["GitRepository", "does not exist"]);
    applied.assert_survives();
    assert_eq!(cache.join("git").read_dir().unwrap().count(), 0);
    source(&t, "repo", json!({}));
    app.wait_ready();
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_large_blobs() {
    const SIZE: usize = 48 << 20;
    let t = Scenario::sharded();
    t.source().patch(json!({"spec": {"timeout": "60m"}}));
    let holdfast = t.start(&[]);
    wait_ready_at(t.source(), &t.push());
    let (before, mut blob) = (holdfast.peak_memory(), vec![b'x'; SIZE]);
    t.repo.write("media/film", &blob);
    blob[SIZE / 2] = b'y';
    t.repo.write("media/recut", &blob);
    wait_ready_at(t.source(), &t.push());
    let growth = holdfast.peak_memory().saturating_sub(before);
    assert!(growth < SIZE / 2, "it grew by {growth} bytes");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_cache_folder_makes_room_and_a_commit_that_cannot_fit_leaves_the_last_in_force() {
    let t = Scenario::sharded();
    let plain = t.run_command(&t.cluster.server, &[]);
    let cache = plain.get_args().skip_while(|it| *it != "--cache-dir").nth(1).unwrap();
    let mut command = tool("unshare");
    let script = r#"mkdir -p "$0" && mount -t tmpfs -o size=4m cache "$0" && exec "$@""#;
    command.args(["-rm", "sh", "-c", script]).arg(cache).arg(plain.get_program());
    command.args(plain.get_args()).envs(plain.get_envs().filter_map(|(k, v)| Some((k, v?))));
    let _holdfast = Holdfast::spawn(command);

    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let mut good = String::new();
    for round in 0..9 {
        t.repo.write("file", vec![round; 1 << 20]);
        good = t.push();
        wait_ready_at(t.source(), &good);
    }
    t.repo.write("file", vec![9; 5 << 20]);
    t.push();
    assert_contains(&t.source().wait_failed("StorageOperationFailed"), &["No space left"]);
    t.create("app", json!({})).wait_applied(&good);
    t.repo.write("file", vec![10; 2 << 20]);
    wait_ready_at(t.source(), &t.push());
}

#[test]
fn a_commit_that_is_past_a_limit_is_fetched_once() {
    let t = Scenario::sharded();
    let (_holdfast, cache) = start_with_cache(&t);
    t.repo.write(&format!("{}file", "a/".repeat(300)), "deep");
    t.push();
    assert_contains(&t.source().wait_failed("GitOperationFailed"), &["nested"]);
    std::fs::remove_dir_all(cache).unwrap();
    let before = t.git.requests().len();
    t.source().reconcile();
    assert_contains(&t.source().wait_failed("GitOperationFailed"), &["nested"]);
    let later = t.git.requests().split_off(before);
    assert!(!later.is_empty() && !later.iter().any(|it| it.contains("command=fetch")), "{later:?}");
}

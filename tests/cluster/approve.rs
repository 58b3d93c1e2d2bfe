//! An approval covers only what was reviewed.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::*;

const OPTIONS: &str = "argocd.argoproj.io/sync-options";
const CLAIM: &str = "PersistentVolumeClaim";

/// Syncs the claims `a` and `b`, each from a file of its name, and has `a` held.
fn hold_a(t: &Scenario) -> (Object, [Pinned; 2]) {
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.put("app/a.yaml", [t.claim("a", "slow")]).put("app/b.yaml", [t.claim("b", "slow")]);
    let app = t.sync("app", json!({}));
    remove(t, &app, "a");
    (app, ["a", "b"].map(|name| t.object(CLAIM, name).pin()))
}

fn remove(t: &Scenario, app: &Object, file: &str) {
    t.repo.remove(&format!("app/{file}.yaml"));
    app.wait_applied(&t.push());
}

/// The arguments of the command that `holdfast get` prints.
#[track_caller]
fn printed_command(t: &Scenario) -> Vec<String> {
    let printed = t.cli(&["get", "app"]).ok();
    let line = printed.lines().last().unwrap().trim().strip_prefix("holdfast ");
    line.unwrap_or_else(|| panic!("{printed}")).split(' ').map(String::from).collect()
}

/// Runs `holdfast approve app` on a terminal. `answer` is called once it has asked.
fn on_a_terminal(t: &Scenario, answer: impl FnOnce(&str) -> &str) -> bool {
    let spawn = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut python = t.cluster.tool("python3");
    python.args(["-c", spawn, env!("CARGO_BIN_EXE_holdfast"), "approve", "app", "-n", &t.ns]);
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut shown, mut byte) = (Vec::new(), [0]);
    while !shown.ends_with(b"[y/N] ") {
        let read = child.stdout.as_mut().unwrap().read_exact(&mut byte);
        read.unwrap_or_else(|_| panic!("it did not ask: {}", String::from_utf8_lossy(&shown)));
        shown.extend(byte);
    }
    writeln!(child.stdin.as_ref().unwrap(), "{}", answer(&String::from_utf8_lossy(&shown)))
        .unwrap();
    child.wait_with_output().unwrap().status.success()
}

#[test]
fn printed_command_fails_once_what_is_held_has_changed() {
    let t = Scenario::new();
    let (app, [a, b]) = hold_a(&t);
    let reviewed = printed_command(&t);
    assert_eq!(reviewed.last().unwrap(), text(&t.report("app")["approval"]));
    remove(&t, &app, "b");
    let refusal = t.cluster.holdfast().args(&reviewed).fails();
    assert_contains(&refusal, &["has changed", "nothing was approved", "holdfast get app"]);
    app.reconcile();
    a.assert_survives();
    b.assert_survives();

    t.cluster.holdfast().args(printed_command(&t)).ok();
    app.reconcile();
    a.assert_deleted();
    b.assert_deleted();
}

#[test]
fn object_names_approve_only_those() {
    let t = Scenario::new();
    let (app, [a, b]) = hold_a(&t);
    assert_contains(&t.cli(&["approve", "app", "a", "b"]).fails(), &["b is not among", "/a"]);
    remove(&t, &app, "b");
    a.assert_survives();
    t.cli(&["approve", "app", "pvc/b"]).ok();
    app.reconcile();
    b.assert_deleted();
    a.assert_survives();
    t.cli(&["approve", "app", &format!("{CLAIM}/{}/a", t.ns)]).ok();
    app.reconcile();
    a.assert_deleted();
}

#[test]
fn on_a_terminal_it_shows_the_list_and_approves_no_more_than_that() {
    let t = Scenario::new();
    let (app, [a, b]) = hold_a(&t);
    assert!(!on_a_terminal(&t, |shown| {
        assert_contains(shown, &[&format!("{CLAIM}/{}/a", t.ns), "the data of a volume"]);
        "n"
    }));
    assert!(!on_a_terminal(&t, |_| {
        remove(&t, &app, "b");
        "y"
    }));
    app.reconcile();
    a.assert_survives();
    b.assert_survives();

    assert!(on_a_terminal(&t, |_| "y"));
    app.reconcile();
    a.assert_deleted();
    b.assert_deleted();
}

#[test]
fn approval_of_a_namespace_does_not_cover_what_was_made_in_it_since() {
    for newcomer in [Scenario::claim, Scenario::config_map] {
        let t = Scenario::new();
        t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
        t.repo.put("app/namespace.yaml", [namespace(&t.inner())]);
        let app = t.sync("app", json!({}));
        let inner = t.object("Namespace", &t.inner()).pin();
        t.api.apply(&t.inside(t.config_map("by-hand", "1")));
        remove(&t, &app, "namespace");
        let reviewed = t.report("app")["approval"].take();

        t.api.apply(&t.inside(newcomer(&t, "newer", "slow")));
        app.annotate("holdfast.dev/approve-prune", reviewed);
        app.reconcile();
        inner.assert_survives();
        assert_contains(&app.wait_condition("PruneHeld", "True"), &["newer"]);
        t.cluster.holdfast().args(printed_command(&t)).ok();
        app.reconcile();
        inner.assert_deleted();
    }
}

#[test]
fn approval_that_is_stored_and_not_yet_carried_out_does_not_cover_a_newer_claim() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.put("app/namespace.yaml", [namespace(&t.inner())]);
    let app = t.sync("app", json!({}));
    let inner = t.object("Namespace", &t.inner()).pin();
    t.api.apply(&t.inside(t.claim("reviewed", "slow")));
    remove(&t, &app, "namespace");
    let path = inner.path.clone();
    proxy.intercept(move |call| match call.method == "DELETE" && call.path == path {
        true => Verdict::Refuse(403),
        false => Verdict::Pass,
    });
    t.cli(&["approve", "app"]).ok();
    app.wait_error(&["refused"]);

    t.api.apply(&t.inside(t.claim("newer", "slow")));
    app.reconcile();
    proxy.pass_all();
    app.reconcile();
    inner.assert_survives();
}

#[test]
fn no_approval_deletes_a_namespace_around_an_object_that_the_git_of_another_owner_pauses() {
    let t = Scenario::new();
    t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
    t.repo.put("app/namespace.yaml", [namespace(&t.inner())]);
    let app = t.sync("app", json!({}));
    let theirs = t.inside(t.config_map("theirs", "1"));
    t.repo.put("other/all.yaml", [theirs.clone()]);
    let other = t.sync("other", json!({}));
    t.repo.put("other/all.yaml", [annotated(theirs, PAUSED, "true")]);
    other.wait_applied(&t.push());
    let inner = t.object("Namespace", &t.inner()).pin();

    remove(&t, &app, "namespace");
    t.cli(&["approve", "app"]).run();
    app.reconcile();
    inner.assert_survives();
    assert_contains(&app.wait_condition("PruneHeld", "True"), &["theirs", "kept or paused"]);
}

#[test]
fn object_that_asks_for_confirmation_is_pruned_only_once_it_is_approved() {
    for option in ["Prune=confirm", "Validate=false,Delete=confirm"] {
        let t = Scenario::new();
        t.repo.put("app/anchor.yaml", [t.config_map("anchor", "1")]);
        let asks = annotated(t.config_map("asks", "1"), OPTIONS, option);
        t.repo.put("app/both.yaml", [asks, t.config_map("plain", "1")]);
        let app = t.sync("app", json!({}));
        let [asks, plain] = ["asks", "plain"].map(|name| t.object("ConfigMap", name).pin());
        remove(&t, &app, "both");
        plain.assert_deleted();
        assert_contains(&app.wait_condition("PruneHeld", "True"), &["asks", "confirm"]);
        asks.assert_survives();
        t.cluster.holdfast().args(printed_command(&t)).ok();
        asks.wait_gone();
    }
}

#[test]
fn deleted_kustomization_waits_for_a_confirmation_until_its_timeout() {
    for is_approved in [true, false] {
        let t = Scenario::new();
        t.repo.put("app/a.yaml", [annotated(t.config_map("asks", "1"), OPTIONS, "Delete=confirm")]);
        let app = t.sync("app", json!({"deletionPolicy": "Delete", "timeout": "1h"}));
        let asks = t.object("ConfigMap", "asks").pin();
        app.delete();
        t.wait_listed("app", "ConfigMap", "asks", "held");
        match is_approved {
            true => drop(t.cluster.holdfast().args(printed_command(&t)).ok()),
            false => drop(app.patch(json!({"spec": {"timeout": "1s"}}))),
        }
        app.wait_gone();
        assert_eq!(asks.exists(), !is_approved);
    }
}

#[test]
fn force_does_not_recreate_an_object_that_asks_for_confirmation() {
    let t = Scenario::new();
    let put = |value| {
        t.repo.put("app/a.yaml", [annotated(t.immutable("asks", value), OPTIONS, "Prune=confirm")])
    };
    put("1");
    let app = t.sync("app", json!({"force": true}));
    let asks = t.object("ConfigMap", "asks").pin();
    put("2");
    t.push();
    app.wait_error(&["asks", "immutable"]);
    asks.assert_survives();
}

#[test]
fn approval_that_was_not_used_does_not_cover_a_later_removal() {
    let t = Scenario::new();
    let (app, [a, _]) = hold_a(&t);
    app.patch(json!({"spec": {"suspend": true}}));
    t.cli(&["approve", "app"]).ok();
    t.repo.put("app/a.yaml", [t.claim("a", "slow")]);
    let revision = t.push();
    t.source().wait_field("/status/artifact/revision", revision.as_str());
    app.patch(json!({"spec": {"suspend": false}}));
    app.wait_applied(&revision);

    remove(&t, &app, "a");
    a.assert_survives();
    t.cluster.holdfast().args(printed_command(&t)).ok();
    app.reconcile();
    a.assert_deleted();
}

#[test]
fn claim_that_may_have_moved_says_so_and_an_earlier_digest_does_not_cover_that() {
    let t = Scenario::new();
    t.repo.put("other/own.yaml", [t.config_map("own", "1")]);
    t.sync("other", json!({}));
    let (app, [a, _]) = hold_a(&t);
    let reviewed = t.report("app")["approval"].take();
    t.repo.put("other/a.yaml", [t.claim("a", "slow")]).write("other/typo.yaml", "{");
    app.wait_applied(&t.push());
    app.annotate("holdfast.dev/approve-prune", reviewed);
    app.reconcile();
    a.assert_survives();
    let row = t.wait_listed("app", CLAIM, "a", "held");
    assert_contains(text(&row["reason"]), &["may have moved to", "/other", "data of a volume"]);
}

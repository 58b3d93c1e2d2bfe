//! A kept object is updated like any other, and outlives everything that would delete it.

use crate::support::*;

/// Each way to say keep: where, the key and the value.
const MARKERS: [(&str, &str, &str); 8] = [
    ("annotations", KEEP, "keep"),
    ("annotations", KEEP, "Keep"),
    ("annotations", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("annotations", "kustomize.toolkit.fluxcd.io/prune", "DISABLED"),
    ("labels", "kustomize.toolkit.fluxcd.io/prune", "Disabled"),
    ("annotations", "argocd.argoproj.io/sync-options", "Prune=false"),
    ("annotations", "argocd.argoproj.io/sync-options", "Validate=false, Delete=false"),
    ("annotations", "argocd.argoproj.io/sync-options", "prune=FALSE"),
];

/// Writes two ConfigMaps per marker: `git-N` carries it in Git, and `live-N` does not.
fn put_marked(t: &Scenario, value: &str) {
    let pair = |(index, (place, key, marker)): (usize, (&str, &str, &str))| {
        let in_git = t.config_map(&format!("git-{index}"), value);
        let in_git = merged(in_git, json!({"metadata": {place: {key: marker}}}));
        [in_git, t.config_map(&format!("live-{index}"), value)]
    };
    t.repo.put("app/kept.yaml", MARKERS.into_iter().enumerate().flat_map(pair));
}

/// Syncs those beside a ConfigMap `plain`, and marks each `live-N` with kubectl.
fn sync_marked(t: &Scenario) -> (Object, Vec<Pinned>) {
    put_marked(t, "1");
    t.repo.put("app/plain.yaml", [t.config_map("plain", "1")]);
    let app = t.sync("app", json!({}));
    let mut kept = Vec::new();
    for (index, (place, key, marker)) in MARKERS.into_iter().enumerate() {
        let [in_git, live] =
            ["git", "live"].map(|it| t.object("ConfigMap", &format!("{it}-{index}")).pin());
        live.patch(json!({"metadata": {place: {key: marker}}}));
        kept.extend([in_git, live]);
    }
    (app, kept)
}

#[test]
fn kept_object_is_updated_and_is_no_longer_managed_when_it_leaves_git() {
    let t = Scenario::new();
    let (app, kept) = sync_marked(&t);
    put_marked(&t, "2");
    app.wait_applied(&t.push());
    t.wait_listed("app", "ConfigMap", "git-0", "kept");

    t.repo.remove("app/kept.yaml");
    app.wait_applied(&t.push());
    for object in kept {
        assert_eq!(object.assert_survives()["data"]["value"], "2");
    }
    assert_eq!(app.inventory(), t.ids(&["plain"]));
    app.wait_event("Normal", &["git-0", "no longer managed"]);
}

#[test]
fn kept_object_survives_the_deletion_of_its_kustomization() {
    let t = Scenario::new();
    let (app, kept) = sync_marked(&t);
    app.patch(json!({"spec": {"deletionPolicy": "Delete"}}));
    app.delete();
    app.wait_gone();
    assert!(!t.object("ConfigMap", "plain").exists());
    for object in kept {
        object.assert_survives();
    }
}

#[test]
fn value_that_does_not_say_keep_keeps_nothing() {
    let t = Scenario::new();
    let marked = [
        annotated(t.config_map("a", "1"), "kustomize.toolkit.fluxcd.io/prune", "enabled"),
        annotated(
            t.config_map("b", "1"),
            "argocd.argoproj.io/sync-options",
            "Validate=false,Prune=true",
        ),
        annotated(t.config_map("c", "1"), PAUSED, "false"),
    ];
    t.repo.put("app/marked.yaml", marked).put("app/plain.yaml", [t.config_map("plain", "1")]);
    let app = t.sync("app", json!({}));
    t.repo.remove("app/marked.yaml");
    app.wait_applied(&t.push());
    assert!(["a", "b", "c"].iter().all(|name| !t.object("ConfigMap", name).exists()));
}

#[test]
fn keep_that_git_has_withdrawn_no_longer_counts() {
    let t = Scenario::new();
    t.repo.put("app/a.yaml", [annotated(t.config_map("a", "1"), KEEP, "keep")]);
    t.repo.put("app/plain.yaml", [t.config_map("plain", "1")]);
    let app = t.sync("app", json!({}));
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    app.wait_applied(&t.push());
    t.repo.remove("app/a.yaml");
    app.wait_applied(&t.push());
    assert!(!t.object("ConfigMap", "a").exists());
}

#[test]
fn keep_or_pause_that_never_reached_the_object_counts_even_after_a_restart() {
    let t = Scenario::sharded();
    let mut holdfast = t.start(&[]);
    t.repo.put("app/marked.yaml", [t.immutable("kept", "1"), t.config_map("paused", "1")]);
    t.repo.put("app/plain.yaml", [t.config_map("plain", "1")]);
    let app = t.sync("app", json!({}));
    let marked = ["kept", "paused"].map(|name| t.object("ConfigMap", name).pin());

    // The server refuses the change that carries the keep, and a paused object is not written.
    let kept = annotated(t.immutable("kept", "2"), KEEP, "keep");
    t.repo.put("app/marked.yaml", [kept, annotated(t.config_map("paused", "1"), PAUSED, "true")]);
    t.push();
    app.wait_error(&["kept", "immutable"]);

    holdfast.kill();
    t.repo.remove("app/marked.yaml");
    let revision = t.push();
    holdfast.restart();
    app.wait_applied(&revision);
    for object in marked {
        object.assert_survives();
    }
}

/// Lets `interfere` change a ConfigMap between the decision to prune it and the DELETE.
fn prune_with_interference(t: &Scenario, interfere: impl Fn() + Send + Sync + 'static) {
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &[]);
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]).put("app/b.yaml", [t.config_map("b", "1")]);
    let app = t.sync("app", json!({"retryInterval": "1s"}));
    let once = std::sync::Once::new();
    proxy.intercept(move |call| {
        if call.method == "DELETE" && call.path.ends_with("/configmaps/b") {
            once.call_once(&interfere);
        }
        Verdict::Pass
    });
    t.repo.remove("app/b.yaml");
    app.wait_applied(&t.push());
    assert_eq!(app.inventory(), t.ids(&["a"]));
}

#[test]
fn keep_that_arrives_just_before_the_delete_counts() {
    let t = Scenario::sharded();
    let b = t.object("ConfigMap", "b");
    prune_with_interference(&t, move || b.annotate(KEEP, "keep"));
    assert!(t.object("ConfigMap", "b").exists());
}

#[test]
fn object_replaced_just_before_the_delete_is_not_deleted() {
    let t = Scenario::sharded();
    let (api, replacement) = (t.api.clone(), t.config_map("b", "someone else's"));
    prune_with_interference(&t, move || {
        api.object_of(&replacement).delete();
        api.apply(&replacement);
    });
    assert_eq!(t.object("ConfigMap", "b").get()["data"]["value"], "someone else's");
}

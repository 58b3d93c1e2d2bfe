use std::sync::Arc;

use chrono::Utc;
use serde_json::{Value, json};

use super::*;
use crate::changeset::Rendered;
use crate::manifest::{Digest, Manifest, ObjectId};

fn job(name: &str, annotations: Value) -> Arc<Rendered> {
    let metadata = json!({"name": name, "annotations": annotations});
    let manifest =
        Manifest::new(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}));
    Arc::new(Rendered::new(manifest.unwrap()))
}

fn helm(name: &str, events: &str, weight: &str) -> Arc<Rendered> {
    job(name, json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight}))
}

fn names(pass: &Pass, hooks: &[Arc<Rendered>]) -> Vec<String> {
    due(pass, hooks).map(|due| due.rendered.id.name.to_string()).collect()
}

#[test]
fn annotations_are_read_as_people_write_them() {
    let hook = |annotations| job("a", annotations).hook.clone().unwrap();
    let spaced = hook(json!({"helm.sh/hook": " Pre-Install , test,", "helm.sh/hook-weight": -5}));
    assert_eq!((spaced.events, spaced.weight), (vec![Event::PreInstall, Event::Test], -5));
    let both = hook(
        json!({"helm.sh/hook": "test", "argocd.argoproj.io/hook": "PostSync", "argocd.argoproj.io/sync-wave": "+2"}),
    );
    assert_eq!((both.events, both.weight), (vec![Event::PostSync], 2));
    for ordinary in ["crd-install", " "] {
        assert!(!job("a", json!({"helm.sh/hook": ordinary})).markers.hook);
    }
    let flaw = job("a", json!({"argocd.argoproj.io/sync-wave": "1.5"})).flaw.clone();
    assert_eq!(flaw.unwrap(), r#"argocd.argoproj.io/sync-wave: "1.5" is not a whole number"#);
}

#[test]
fn only_an_empty_place_is_an_install_and_only_a_known_past_an_upgrade() {
    let known = Beginning {
        has_inventory: true,
        has_history: true,
        finds_objects: true,
        ..Default::default()
    };
    for (beginning, kind) in [
        (Beginning::default(), Kind::Install),
        (Beginning { has_inventory: false, ..known }, Kind::Takeover),
        (known, Kind::Upgrade),
        (Beginning { has_history: false, ..known }, Kind::Takeover),
        (Beginning { build_was_applied: true, ..known }, Kind::Takeover),
        (Beginning { finds_release: true, ..known }, Kind::Takeover),
    ] {
        assert_eq!(beginning.kind(), kind);
    }
}

#[test]
fn within_a_wave_argo_cds_hooks_go_by_kind_and_helms_by_name() {
    for (annotations, expected) in [
        (json!({"argocd.argoproj.io/hook": "PreSync"}), ["seed-runner", "seed"]),
        (json!({"helm.sh/hook": "pre-install"}), ["seed", "seed-runner"]),
    ] {
        let metadata = json!({"name": "seed-runner", "annotations": annotations});
        let account = Manifest::new(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        );
        let hooks = [job("seed", annotations), Arc::new(Rendered::new(account.unwrap()))];
        assert_eq!(names(&Pass::new(Kind::Install, Digest::of("1"), &hooks), &hooks), expected);
    }
}

#[test]
fn hooks_run_by_moment_then_weight_then_name() {
    let hooks = [
        helm("a", "post-install", "10"),
        helm("c", "post-install", "9"),
        helm("b", "post-install,post-install", "9"),
        helm("z", "pre-install", "99"),
    ];
    assert_eq!(
        names(&Pass::new(Kind::Install, Digest::of("1"), &hooks), &hooks),
        ["z", "b", "c", "a"]
    );
    assert!(names(&Pass::new(Kind::Takeover, Digest::of("1"), &hooks), &hooks).is_empty());
}

#[test]
fn unfinished_install_goes_on_with_a_new_build_and_never_creates_twice() {
    let with = |weight| {
        [
            helm("create", "post-install", "0"),
            helm("migrate", "post-install,post-upgrade", "1"),
            helm("init", "post-install", weight),
        ]
    };
    let mut pass = Pass::new(Kind::Install, Digest::of("1"), &with("2"));
    with("2")[..2].iter().for_each(|hook| pass.count_as_run(Moment::After, &hook.id));
    assert_eq!(names(&pass.clone().followed_by(Digest::of("2"), &with("2")), &with("2")), ["init"]);
    assert_eq!(
        names(&pass.clone().followed_by(Digest::of("2"), &with("3")), &with("3")),
        ["migrate", "init"]
    );
    pass.finish();
    assert_eq!(names(&pass.followed_by(Digest::of("2"), &with("2")), &with("2")), ["migrate"]);
}

#[test]
fn running_hook_is_stopped_only_where_it_changed_or_would_hold_up_the_apply() {
    let (post, pre) = (helm("post", "post-upgrade", "0"), helm("pre", "pre-upgrade", "0"));
    let (alone, both) = ([post.clone()], [post.clone(), pre]);
    for (old, new, event, relevance) in [
        (&alone[..], &alone[..], Event::PostUpgrade, Relevance::Outdated),
        (&both, &both, Event::PreUpgrade, Relevance::Outdated),
        (&both, &both, Event::PostUpgrade, Relevance::Superseded),
        (&both, &alone, Event::PreUpgrade, Relevance::Superseded),
    ] {
        let (hook, object) = (post.id.clone(), post.id.clone());
        let mut pass = Pass::new(Kind::Upgrade, Digest::of("1"), old);
        pass.running =
            Some(Attempt { event, hook, object, since: Utc::now(), relevance: Relevance::Current });
        assert_eq!(pass.followed_by(Digest::of("2"), new).running.unwrap().relevance, relevance);
    }
}

#[test]
fn health_is_awaited_only_ahead_of_a_wave_with_something_new() {
    for (last_changed, awaited) in [(None, vec![]), (Some(-1), vec![]), (Some(5), vec![-1, 0])] {
        let steps = steps(&[], [-1, 0, 5].into(), last_changed).into_iter();
        let waits = steps
            .filter_map(|step| if let Step::AwaitHealth(wave) = step { Some(wave) } else { None });
        assert_eq!(waits.collect::<Vec<_>>(), awaited);
    }
}

#[test]
fn result_counts_even_while_the_object_is_being_deleted() {
    let (job, pod) = (ObjectId::new("batch", "Job", "", "a"), ObjectId::new("", "Pod", "", "a"));
    let crashed = json!({"name": "main", "state": {"terminated": {"exitCode": 3}}});
    for (id, status, expected) in [
        (&job, json!({"conditions": [{"type": "Complete", "status": "True"}]}), Verdict::Succeeded),
        (&job, json!({"active": 1}), Verdict::Failed("it was deleted before it ended".into())),
        (
            &pod,
            json!({"phase": "Failed", "containerStatuses": [crashed]}),
            Verdict::Failed("container main exited with 3".into()),
        ),
    ] {
        assert_eq!(
            verdict(id, &json!({"metadata": {"deletionTimestamp": "now"}, "status": status})),
            expected
        );
    }
}

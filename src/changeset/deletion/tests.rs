use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::*;
use crate::changeset::peers::{Doubt, Evidence, Peer};
use crate::changeset::{Inventory, Live, OWNER_NAME, OWNER_NAMESPACE, Owner, Risk};
use crate::manifest::{Digest, NamespacedName, ObjectId};

const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;
const WAVE: &str = "argocd.argoproj.io/sync-wave";
const OPTIONS: &str = "argocd.argoproj.io/sync-options";

fn owner(name: &str) -> Owner {
    Owner::kustomization(NamespacedName::new("ns", name))
}

fn policy() -> Policy {
    Policy { timeout: Duration::from_secs(60), ..Policy::new(owner("us"), NOW) }
}

fn id(kind: &str, name: &str) -> ObjectId {
    match kind {
        "Kustomization" => owner(name).id(),
        "Namespace" => ObjectId::new("", kind, "", name),
        _ => ObjectId::new("", kind, "ns", name),
    }
}

/// One of ours, whose UID is its name.
fn candidate(kind: &str, name: &str, rest: Value) -> Candidate {
    let labels = json!({OWNER_NAME: "us", OWNER_NAMESPACE: "ns"});
    let mut object = json!({"metadata": {"uid": name, "resourceVersion": "1", "labels": labels}});
    json_patch::merge(&mut object, &rest);
    Candidate::new(id(kind, name), Some(&object))
}

fn annotated(kind: &str, name: &str, key: &str, value: &str) -> Candidate {
    candidate(kind, name, json!({"metadata": {"annotations": {key: value}}}))
}

fn claim(name: &str) -> Candidate {
    candidate("PersistentVolumeClaim", name, json!({}))
}

/// Each is a kind, a name, and the name of its owner inside.
fn namespace(inside: &[(&str, &str, Option<&str>)]) -> Candidate {
    let contained = |&(kind, name, owner): &(&str, &str, Option<&str>)| Contained {
        id: id(kind, name),
        uid: name.into(),
        owners: Vec::from_iter(owner.map(|uid| ContainedOwner { uid: uid.into(), listed: true })),
        protection: Default::default(),
        terminating: false,
    };
    let mut namespace = candidate("Namespace", "ns", json!({}));
    namespace.contents.objects = inside.iter().map(contained).collect();
    namespace
}

fn facts(candidates: Vec<Candidate>) -> Facts {
    let (wanted_uids, approvals) = Default::default();
    Facts { trigger: Trigger::Revision, candidates, wanted_uids, approvals }
}

fn approved(facts: &Facts, approval: Option<&str>) -> Decision {
    let policy = Policy { approval: approval.map(String::from), ..policy() };
    decide(facts, &PeerSet::default(), &policy)
}

fn deleted(facts: &Facts, decision: &Decision) -> Vec<String> {
    let all = facts.candidates.iter().zip(&decision.verdicts);
    let permitted = all.filter(|(_, verdict)| matches!(verdict, Verdict::Delete(_)));
    permitted.map(|(one, _)| one.id.name.to_string()).collect()
}

fn own_digest(verdict: &Verdict) -> &str {
    let Verdict::Hold(Hold::NeedsApproval { digest, .. }) = verdict else { panic!("{verdict:?}") };
    digest
}

/// The names that go in each step, where every deleted object is gone at once.
fn steps(candidates: Vec<Candidate>) -> Vec<String> {
    let (mut facts, mut steps) = (facts(candidates), Vec::new());
    loop {
        let names = deleted(&facts, &approved(&facts, None));
        if names.is_empty() {
            return steps;
        }
        facts.candidates.retain(|one| !names.contains(&one.id.name.to_string()));
        steps.push(names.join(" "));
    }
}

#[test]
fn every_marker_refuses_a_permit() {
    for (key, value, refusal) in [
        ("helm.sh/resource-policy", "keep", Some(Protected::Kept)),
        ("holdfast.dev/paused", "true", Some(Protected::Paused(Default::default()))),
        ("kustomize.toolkit.fluxcd.io/reconcile", "disabled", Some(Protected::Ignored)),
        (OPTIONS, "Validate=false, delete=Confirm", Some(Protected::Confirm)),
        (OPTIONS, "PruneLast=confirm", None),
    ] {
        let live = Live::parse(&json!({"metadata": {"annotations": {key: value}}}));
        assert_eq!(Permit::unless_protected(&live, NOW).err(), refusal, "{key}: {value}");
    }
}

#[test]
fn waves_go_from_last_to_first_and_a_namespace_after_all() {
    let wave = |name, wave| annotated("ConfigMap", name, WAVE, wave);
    let plain = candidate("ConfigMap", "zero", json!({}));
    let all =
        vec![wave("early", "-1"), namespace(&[]), plain, wave("late", "2"), wave("also", "2")];
    assert_eq!(steps(all), ["late also", "zero", "early ns"]);
}

#[test]
fn a_dependant_goes_first_whatever_its_wave_and_a_cycle_still_goes() {
    let child = |name, on: &str, wave: &str| {
        let rest = json!({"metadata": {"annotations": {WAVE: wave}}, "spec": {"dependsOn": [{"name": on}]}});
        candidate("Kustomization", name, rest)
    };
    let account = candidate("ServiceAccount", "account", json!({}));
    let chain = vec![
        child("crds", "none", "0"),
        child("apps", "operator", "0"),
        child("operator", "crds", "5"),
        account,
    ];
    assert_eq!(steps(chain), ["apps", "operator", "crds account"]);
    assert_eq!(
        steps(vec![child("a", "b", "0"), child("b", "a", "0")]).join(" ").len(),
        "a b".len()
    );
}

#[test]
fn a_step_waits_for_the_one_before_and_after_the_timeout_needs_approval() {
    let scene = |seconds| {
        let metadata = json!({"annotations": {WAVE: "1"}, "deletionTimestamp": NOW - TimeDelta::seconds(seconds)});
        facts(vec![
            candidate("ConfigMap", "resource", json!({"metadata": metadata})),
            candidate("ConfigMap", "operator", json!({})),
        ])
    };
    let waits = [Hold::Terminating, Hold::AfterDeletion(id("ConfigMap", "resource"))];
    assert_eq!(approved(&scene(59), None).verdicts, waits.map(Verdict::Hold));

    let mut late = scene(60);
    // An approval from before says nothing about what has become stuck since.
    late.approvals.approved.insert("operator".into());
    let digest = approved(&late, None).approvals.pending;
    assert_eq!(deleted(&late, &approved(&late, None)), [""; 0]);
    assert_eq!(deleted(&late, &approved(&late, digest.as_deref())), ["operator"]);
}

#[test]
fn a_held_object_holds_the_steps_after_it() {
    let held = candidate(
        "ConfigMap",
        "resource",
        json!({"metadata": {"annotations": {WAVE: "1", OPTIONS: "Prune=confirm"}}}),
    );
    let all = vec![
        annotated("ConfigMap", "last", WAVE, "2"),
        held,
        candidate("ConfigMap", "operator", json!({})),
    ];
    assert_eq!(steps(all), ["last"]);
}

#[test]
fn the_digest_of_a_list_of_claims_is_that_of_the_first_release() {
    let facts = facts(vec![claim("b"), claim("a")]);
    assert_eq!(
        approved(&facts, None).approvals.pending,
        Some(Digest::of_parts(["a", "b"]).short())
    );
}

#[test]
fn an_approval_of_a_namespace_covers_its_claims_and_ownerless_objects_and_not_its_pods() {
    let reviewed = [("Secret", "by-hand", None), ("Pod", "pod", Some("by-hand"))];
    let before = facts(vec![namespace(&reviewed)]);
    let digest = approved(&before, None).approvals.pending;
    let stored = approved(&before, digest.as_deref()).approvals;
    for (newcomer, is_covered) in [
        (("Pod", "another", Some("by-hand")), true),
        (("PersistentVolumeClaim", "data", Some("by-hand")), false),
        (("Secret", "another", None), false),
    ] {
        let mut now = facts(vec![namespace(&[&reviewed[..], &[newcomer]].concat())]);
        assert_eq!(
            deleted(&now, &approved(&now, digest.as_deref())).len(),
            usize::from(is_covered),
            "{newcomer:?}"
        );
        now.approvals = stored.clone();
        assert_eq!(
            deleted(&now, &approved(&now, None)).len(),
            usize::from(is_covered),
            "{newcomer:?}"
        );
    }
}

#[test]
fn approving_one_object_deletes_no_other() {
    let facts =
        facts(vec![claim("a"), claim("b"), namespace(&[("PersistentVolumeClaim", "b", None)])]);
    let held = approved(&facts, None).verdicts;
    let only = |chosen: &[usize]| {
        let digests: Vec<_> = chosen.iter().map(|index| own_digest(&held[*index])).collect();
        deleted(&facts, &approved(&facts, Some(&digests.join(", "))))
    };
    assert_eq!(only(&[0]), ["a"]);
    assert_eq!(only(&[2]), [""; 0]);
    assert_eq!(only(&[1, 2]), ["b", "ns"]);
}

#[test]
fn approving_some_of_too_many_does_not_bring_the_others_under_the_limit() {
    let mut facts =
        facts(["a", "b", "c"].map(|name| candidate("ConfigMap", name, json!({}))).into());
    let mut policy = Policy { max_deletions: Some(2), ..policy() };
    policy.approval =
        Some(own_digest(&decide(&facts, &PeerSet::default(), &policy).verdicts[0]).into());
    let decision = decide(&facts, &PeerSet::default(), &policy);
    assert_eq!(deleted(&facts, &decision), ["a"]);
    facts.candidates.remove(0);
    facts.approvals = decision.approvals;
    assert_eq!(deleted(&facts, &decide(&facts, &PeerSet::default(), &policy)), [""; 0]);
}

#[test]
fn a_peer_holds_only_what_it_may_apply_and_approval_lifts_only_doubt() {
    let facts = facts(vec![candidate("ConfigMap", "a", json!({}))]);
    let listed = Inventory::from_iter([(id("ConfigMap", "a"), "v1".into())]);
    let pending = |is_stopped| Doubt::PendingInput {
        applier: owner("parent"),
        input: id("ConfigMap", "vars"),
        is_stopped,
    };
    for (evidence, can_be_approved) in [
        (Evidence::Lists(owner("peer"), listed.clone()), false),
        (Evidence::Record(owner("dev"), listed), true),
        (Evidence::Unknown(Doubt::SourceUnknown(owner("peer"))), true),
        (Evidence::Unknown(pending(true)), true),
        (Evidence::Unknown(pending(false)), false),
    ] {
        let set = |denied: &[ObjectId]| PeerSet {
            peers: vec![Peer {
                evidence: evidence.clone(),
                denied: denied.iter().cloned().collect(),
            }],
            ..PeerSet::default()
        };
        let held = decide(&facts, &set(&[]), &policy());
        assert_eq!(
            (deleted(&facts, &held).len(), held.approvals.pending.is_some()),
            (0, can_be_approved)
        );
        let policy = Policy { approval: held.approvals.pending, ..policy() };
        assert_eq!(
            deleted(&facts, &decide(&facts, &set(&[]), &policy)).len(),
            usize::from(can_be_approved)
        );
        assert_eq!(
            deleted(&facts, &decide(&facts, &set(&[id("ConfigMap", "a")]), &self::policy())),
            ["a"]
        );
    }
}

#[test]
fn a_deletion_policy_approves_a_claim_and_not_an_object_that_asks_for_confirmation() {
    let all = vec![claim("data"), annotated("ConfigMap", "asks", OPTIONS, "Delete=confirm")];
    let facts = Facts { trigger: Trigger::FinalizeByPolicy, ..facts(all) };
    let decision = approved(&facts, None);
    assert_eq!(deleted(&facts, &decision), ["data"]);
    assert!(
        matches!(&decision.verdicts[1], Verdict::Hold(hold) if hold.risks() == [Risk::Confirm])
    );
}

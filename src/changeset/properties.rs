//! Seeded properties of the whole decision, on a model of a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use fastrand::Rng;
use serde_json::{Value, json};

use super::apply::{self, Applied, Claim};
use super::deletion::{self, Candidate, Contained, Contents, Trigger};
use super::peers::{Doubt, Evidence, PeerSet};
use super::*;
use crate::manifest::{Manifest, NamespacedName, ObjectId};

const SEEDS: u64 = 2000;
const KEEPS: [(&str, &str); 3] = [
    ("helm.sh/resource-policy", "Keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
];
const PAUSES: [(&str, &str); 3] = [
    ("holdfast.dev/paused", "true"),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
];

type Marker = Option<(&'static str, &'static str)>;

/// One object, with the truth about it kept apart from the metadata that a decision reads.
#[derive(Clone)]
struct Modelled {
    in_git: Option<(u8, Marker)>,
    live: Option<Value>,
    live_marker: Marker,
    owner: Option<&'static str>,
    listed: bool,
    remembered_keep: bool,
    wanted_by_peer: bool,
    applied: Option<Applied>,
}

struct World {
    objects: BTreeMap<ObjectId, Modelled>,
    policy: Policy,
    broken_peer: bool,
}

fn marker(random: &mut Rng) -> Marker {
    random.choice([KEEPS, PAUSES].concat()).filter(|_| random.u8(..4) == 0)
}

fn metadata(id: &ObjectId, marker: Marker, owner: Option<&str>) -> Value {
    let labels = owner.map(|name| json!({OWNER_NAME: name, OWNER_NAMESPACE: "flux"}));
    let annotations: BTreeMap<_, _> = marker.into_iter().collect();
    json!({"name": id.name, "namespace": id.namespace, "uid": id.to_string(), "labels": labels, "annotations": annotations})
}

fn owner(name: &str) -> Owner {
    Owner::kustomization(NamespacedName::new("flux", name))
}

impl World {
    fn random(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let spaces = ["a", "b"].map(|name| ObjectId::new("", "Namespace", "", name));
        let kinds = ["ConfigMap", "Secret", "Service", "PersistentVolumeClaim"];
        let within = ["a", "b"]
            .into_iter()
            .flat_map(|space| kinds.map(|kind| ObjectId::new("", kind, space, "x")));
        let (in_git_odds, live_odds) = (random.u8(..8), random.u8(1..9));
        let objects = spaces.into_iter().chain(within).map(|id| {
            let (live_marker, owner) = (
                marker(random),
                random.choice([Some("us"), Some("us"), Some("us"), Some("peer"), None]).unwrap(),
            );
            let object = Modelled {
                in_git: (random.u8(..10) < in_git_odds).then(|| (random.u8(..2), marker(random))),
                live: (random.u8(..8) < live_odds)
                    .then(|| json!({"metadata": metadata(&id, live_marker, owner)})),
                live_marker,
                owner,
                listed: random.u8(..5) > 0,
                remembered_keep: random.u8(..10) == 0,
                wanted_by_peer: random.u8(..6) == 0,
                applied: None,
            };
            (id, object)
        });
        let objects = objects.collect();
        let policy = Policy {
            deletable: None,
            release: None,
            owner: owner("us"),
            timeout: Duration::from_secs(60),
            awaits_termination: false,
            prune: random.u8(..6) > 0,
            force: random.bool(),
            allow_empty: random.bool(),
            max_deletions: random.bool().then(|| random.usize(..4)),
            drift_policy: Default::default(),
            approval: None,
            interval: Duration::from_secs(60),
            home_namespace: "holdfast-system".into(),
            now: DateTime::UNIX_EPOCH,
        };
        Self { objects, policy, broken_peer: random.u8(..8) == 0 }
    }

    fn desired(&self, id: &ObjectId) -> Option<Desired> {
        let (content, marker) = self.objects[id].in_git?;
        let manifest = json!({"apiVersion": "v1", "kind": id.kind, "metadata": metadata(id, marker, None), "data": content});
        Some(Desired {
            id: id.clone(),
            rendered: Arc::new(Rendered::new(Manifest::new(manifest).unwrap())),
        })
    }

    fn decide_applies(&self) -> Vec<Change> {
        let decide = |(id, object): (&ObjectId, &Modelled)| {
            let claimed =
                object.live.is_some() && object.owner == Some("peer") && object.wanted_by_peer;
            let live = object.live.as_ref().map(Live::parse);
            let facts = apply::Facts {
                desired: &self.desired(id)?,
                live: live.as_ref(),
                applied: object.applied.as_ref(),
                claim: &if claimed { Claim::Owner(owner("peer"), None) } else { Claim::None },
                build_was_applied: false,
            };
            Some(Change { id: id.clone(), action: apply::decide(&facts, &self.policy) })
        };
        self.objects.iter().filter_map(decide).collect()
    }

    /// The changes, and the digest that approves what is held.
    fn decide_prunes(&self) -> (Vec<Change>, Option<String>) {
        let living = || {
            self.objects
                .iter()
                .filter_map(|(id, object)| Some((id, object, Live::parse(object.live.as_ref()?))))
        };
        let contained = |(id, _, live): (&ObjectId, _, Live)| Contained {
            id: id.clone(),
            uid: live.uid.into(),
            owners: Vec::new(),
            protection: live.markers.protection,
            terminating: false,
        };
        let removed =
            self.objects.iter().filter(|(_, object)| object.listed && object.in_git.is_none());
        let candidates = removed.map(|(id, object)| {
            let mut candidate = Candidate::new(id.clone(), object.live.as_ref());
            candidate.remembered.keep = object.remembered_keep;
            let inside = living().filter(|one| id.is_namespace() && one.0.namespace == id.name);
            candidate.contents =
                Contents { objects: inside.map(contained).collect(), unlisted: Vec::new() };
            candidate
        });
        let wanted = self.objects.iter().filter(|(_, object)| object.wanted_by_peer);
        let listed = Inventory::from_iter(wanted.map(|(id, _)| (id.clone(), "v1".into())));
        let doubt =
            self.broken_peer.then(|| Evidence::Unknown(Doubt::DoesNotBuild(owner("broken"))));
        let evidence = doubt.into_iter().chain([Evidence::Lists(owner("peer"), listed)]);
        let peers = PeerSet { peers: evidence.map(Into::into).collect(), ..PeerSet::default() };
        let is_empty = self.objects.values().all(|object| object.in_git.is_none());
        let facts = deletion::Facts {
            trigger: if is_empty { Trigger::EmptyRevision } else { Trigger::Revision },
            candidates: candidates.collect(),
            wanted_uids: living()
                .filter(|one| one.1.in_git.is_some())
                .map(|one| one.2.uid)
                .collect(),
            approvals: Default::default(),
        };
        let decision = deletion::decide(&facts, &peers, &self.policy);
        let changes = facts.candidates.into_iter().zip(decision.verdicts);
        let changes =
            changes.map(|(one, verdict)| Change { id: one.id, action: verdict.in_the_end() });
        (changes.collect(), decision.approvals.pending)
    }

    /// Carries out `changes`, and returns every object that is gone afterwards.
    fn execute(&mut self, changes: &[Change]) -> Vec<(ObjectId, Modelled)> {
        let mut lost = Vec::new();
        for Change { id, action } in changes {
            let desired = self.desired(id);
            let object = self.objects.get_mut(id).unwrap();
            if let Some(desired) = desired.filter(|_| action.is_write()) {
                let marker = object
                    .live_marker
                    .filter(|_| object.live.is_some())
                    .or(object.in_git.unwrap().1);
                let live = json!({"metadata": metadata(id, marker, Some("us"))});
                object.applied = Some(Applied::new(&desired, &Live::parse(&live), self.policy.now));
                (object.live, object.live_marker, object.owner, object.listed) =
                    (Some(live), marker, Some("us"), true);
            }
            object.listed &= !matches!(action, Action::Delete | Action::Unmanage(_));
            if *action == Action::Delete {
                let goes = |other: &ObjectId| {
                    other == id || (id.is_namespace() && other.namespace == id.name)
                };
                for (other, object) in self
                    .objects
                    .iter_mut()
                    .filter(|(other, object)| goes(other) && object.live.is_some())
                {
                    lost.push((other.clone(), object.clone()));
                    object.live = None;
                }
            }
        }
        lost
    }

    fn sync(&mut self) -> (Vec<Change>, Vec<(ObjectId, Modelled)>) {
        let mut changes = self.decide_applies();
        self.execute(&changes);
        let prunes = self.decide_prunes().0;
        let lost = self.execute(&prunes);
        changes.extend(prunes);
        (changes, lost)
    }
}

#[test]
fn nothing_kept_paused_wanted_or_foreign_is_ever_deleted() {
    let mut deletions = 0;
    for seed in 0..SEEDS {
        let mut world = World::random(seed);
        let listed: Vec<_> = world
            .objects
            .iter()
            .filter(|(_, object)| object.listed)
            .map(|(id, _)| id.clone())
            .collect();
        for (id, object) in world.sync().1 {
            deletions += 1;
            let context = format!("seed {seed}: {id}");
            assert!(world.policy.prune && !world.broken_peer, "{context}");
            assert!(listed.contains(&id), "{context}");
            assert_eq!(
                (object.owner, object.live_marker, object.in_git),
                (Some("us"), None, None),
                "{context}"
            );
            assert!(!object.remembered_keep && !object.wanted_by_peer, "{context}");
            assert_ne!(id.kind, "PersistentVolumeClaim", "{context}");
        }
    }
    assert!(deletions > SEEDS / 4, "only {deletions} deletions were tried");
}

#[test]
fn an_approval_deletes_nothing_that_is_kept_or_paused() {
    let mut approvals = 0;
    for seed in 0..SEEDS {
        let mut world = World::random(seed);
        world.sync();
        let Some(approval) = world.decide_prunes().1 else { continue };
        world.policy.approval = Some(approval);
        let (_, lost) = world.sync();
        approvals += 1;
        assert!(!lost.is_empty(), "seed {seed}");
        assert!(lost.iter().all(|(_, object)| object.live_marker.is_none()), "seed {seed}");
    }
    assert!(approvals > SEEDS / 10, "only {approvals} approvals were tried");
}

#[test]
fn nothing_paused_or_claimed_is_ever_written() {
    for seed in 0..SEEDS {
        let world = World::random(seed);
        for change in world.decide_applies().iter().filter(|change| change.action.is_write()) {
            let object = &world.objects[&change.id];
            let markers =
                [object.in_git.unwrap().1, object.live_marker.filter(|_| object.live.is_some())];
            assert!(
                markers.iter().flatten().all(|marker| !PAUSES.contains(marker)),
                "seed {seed}: {change}"
            );
            assert!(
                object.live.is_none() || object.owner != Some("peer") || !object.wanted_by_peer,
                "seed {seed}: {change}"
            );
        }
    }
}

#[test]
fn deciding_again_after_executing_changes_nothing() {
    for seed in 0..SEEDS {
        let mut world = World::random(seed);
        world.sync();
        let (again, _) = world.sync();
        let acts =
            again.iter().find(|change| !matches!(change.action, Action::Skip(_) | Action::Hold(_)));
        assert_eq!(acts, None, "seed {seed}");
    }
}

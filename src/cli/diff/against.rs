//! Comparing the working copy's build with that of a Git revision, with no cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::releases::{self, has_releases};
use crate::changeset::deletion::{self, Candidate, Contained, Facts, Trigger, Verdict};
use crate::changeset::hooks::{self, Event, Kind, Pass};
use crate::changeset::peers::PeerSet;
use crate::changeset::{
    Action, Build, Cause, Change, Desired, Owner, OwnerKind, Rendered, Unmanaged, body,
};
use crate::cli::build::Folder;
use crate::cli::releases::Releases;
use crate::cli::{block_on, git, local};
use crate::delivery::findings::{DueHook, Entry, Findings};
use crate::manifest::{Manifest, NamespacedName, ObjectId, Redactor};
use crate::sync::Versions;

const DECRYPT: &str = "kustomize.toolkit.fluxcd.io/decrypt";

/// The builds of the folder, or of one of its HelmReleases, at the revision and in the working copy.
pub struct Sides {
    release: Option<Owner>,
    pub old: Build,
    pub new: Build,
    /// The values that came from Secrets.
    pub secrets: Redactor,
    /// The working copy has no such HelmRelease.
    pub is_removed: bool,
}

impl Sides {
    pub fn of_release(owner: &Owner) -> Self {
        Self { release: Some(owner.clone()), ..Self::new(Build::default(), Build::default()) }
    }

    fn new(old: Build, new: Build) -> Self {
        Self { release: None, old, new, secrets: Redactor::default(), is_removed: false }
    }
}

pub fn compare(source: &Folder, revision: &str, with_releases: bool) -> anyhow::Result<Findings> {
    let new = build(source)?;
    let root = source.repository();
    let root =
        root.with_context(|| format!("{} is in no Git repository", source.path.display()))?;
    let checkout = tempfile::tempdir()?;
    check_out(&root, revision, checkout.path())?;
    let moved = |path: &Path| {
        let moved = checkout.path().join(path.canonicalize().ok()?.strip_prefix(&root).ok()?);
        moved.exists().then_some(moved)
    };
    let earlier = moved(&source.path).map(|path| {
        let file = source.kustomization_file.as_deref();
        let kustomization_file = file.and_then(moved).or(file.map(PathBuf::from));
        Folder { path, kustomization_file, ..source.clone() }
    });
    let old = earlier.as_ref().map(build).transpose().with_context(|| format!("at {revision}"))?;
    let (mut all, mut findings) =
        (vec![Sides::new(old.unwrap_or_default(), new)], Findings::default());
    let Sides { old, new, .. } = &all[0];
    if with_releases && (has_releases(old) || has_releases(new)) {
        let old = Releases::new(earlier.as_ref().unwrap_or(source), old, None)?;
        let new = Releases::new(source, new, None)?;
        all.extend(block_on(async { Ok(releases::against(&old, &new, &mut findings).await) })?);
    }
    add_differences(&all, &mut findings);
    Ok(findings)
}

/// The keys are in the cluster, so an encrypted Secret is compared as it is.
fn build(source: &Folder) -> anyhow::Result<Build> {
    let mut spec = source.kustomization()?.map_or(json!({}), |mut file| file["spec"].take());
    let marked = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "any", "labels": {DECRYPT: "disabled"}}});
    let mark = json!({"target": {"version": "v1", "kind": "Secret"}, "patch": marked.to_string()});
    let patches = spec["patches"].as_array().into_iter().flatten().cloned().chain([mark]).collect();
    body::set(&mut spec, &["patches"], patches);
    let unmark = |manifest: Manifest| {
        let is_secret = manifest.id().is_secret();
        let mut value = manifest.into_value();
        if is_secret {
            let has_others =
                value["metadata"]["labels"].as_object().is_some_and(|all| all.len() > 1);
            let labels = if has_others { json!({DECRYPT: null}) } else { Value::Null };
            json_patch::merge(&mut value, &json!({"metadata": {"labels": labels}, "sops": null}));
        }
        Manifest::new(value)
    };
    let mut secrets = Redactor::default();
    let packed = source.build(source.recipe(&spec)?, |manifest, _| {
        Ok(unmark(manifest)
            .map(|manifest| Build::pack(manifest, OwnerKind::Kustomization, &mut secrets)))
    })?;
    Ok(Build::new(packed.into_iter().collect::<Result<_, _>>()?, secrets))
}

/// Leaves the repository's own index and files alone.
fn check_out(root: &Path, revision: &str, into: &Path) -> anyhow::Result<()> {
    // The folder also marks the checkout as a repository, which a build may not leave.
    std::fs::create_dir(into.join(".git"))?;
    let index = into.join(".git/index");
    let git = |arguments: &[&str]| git::run(root, Some(&index), arguments);
    let tree = git(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{tree}}")]);
    git(&[
        "read-tree",
        &tree.with_context(|| {
            format!("--against: {revision:?} is not a revision of {}", root.display())
        })?,
    ])?;
    git(&["checkout-index", "--all", &format!("--prefix={}/", into.display())]).map(drop)
}

/// An object that moves from one of them to another is neither pruned nor created.
fn add_differences(all: &[Sides], findings: &mut Findings) {
    let mut secrets = Redactor::default();
    all.iter().for_each(|it| secrets.extend(it.secrets.clone()));
    let earlier = BTreeMap::from_iter(all.iter().flat_map(|it| by_id(&it.old)));
    let wanted = BTreeSet::from_iter(all.iter().flat_map(|it| by_id(&it.new).into_keys()));
    for sides in all {
        let (Sides { release, old, new, .. }, mut changes) = (sides, Vec::new());
        for (id, after) in by_id(new) {
            let before = earlier.get(&id).map(|before| before.value());
            let action =
                if before.is_some() { Action::Update } else { Action::Create }(Cause::Revision);
            let versions = Versions { before, after: Some(after.value()) };
            changes.extend(
                (versions.before != versions.after).then_some((Change { id, action }, versions)),
            );
        }
        let mut removed = by_id(old);
        // Those of a chart's `crds` folders stay.
        removed.retain(|id, it| {
            !wanted.contains(id) && (release.is_none() || !id.is_crd() || is_of_release(it))
        });
        for (change, removed) in
            prune_all(removed.values(), sides).into_iter().zip(removed.values())
        {
            let is_shown =
                matches!(change.action, Action::Delete | Action::Unmanage(Unmanaged::Hook));
            changes.push((
                change,
                Versions { before: is_shown.then(|| removed.value()), after: None },
            ));
        }
        let (kind, hooks) = match old.objects() {
            _ if sides.is_removed => (Kind::Delete, old.hooks()),
            [] => (Kind::Install, new.hooks()),
            _ => (Kind::Upgrade, new.hooks()),
        };
        let due = hooks::due(&Pass::new(kind, new.digest(), hooks), hooks);
        let due = due.filter(|due| {
            (release.is_some() || old.digest() != new.digest()) && due.event != Event::SyncFail
        });
        findings.hooks.extend(due.map(|due| DueHook::new(due.event, &due.rendered.id)));
        let none = Redactor::default();
        let secrets = if release.is_some() { &secrets } else { &none };
        let entry = |(change, versions)| Entry::new(&change, versions, secrets, release.as_ref());
        findings.changes.extend(changes.into_iter().filter_map(entry));
        let all = new.objects().iter().chain(new.hooks());
        findings
            .errors
            .extend(all.filter_map(|one| Some(format!("{}: {}", one.id, one.flaw.as_ref()?))));
    }
}

fn is_of_release(object: &Desired) -> bool {
    object.value()["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm"
}

fn by_id(build: &Build) -> BTreeMap<ObjectId, Desired> {
    let all = build.objects().iter().chain(build.hooks());
    all.map(|one| (one.id.clone(), Desired { id: one.id.clone(), rendered: one.clone() })).collect()
}

/// What a prune would decide in a cluster that has the old build and nothing else.
fn prune_all<'a>(
    removed: impl Iterator<Item = &'a Desired>,
    Sides { release, old, new, is_removed, .. }: &Sides,
) -> Vec<Change> {
    let trigger = match new.objects() {
        _ if *is_removed => Trigger::Finalize,
        [] => Trigger::EmptyRevision,
        _ => Trigger::Revision,
    };
    let mut policy = local::policy(NamespacedName::new("", ""));
    policy.owner = release.clone().unwrap_or(policy.owner);
    let as_applied = |one: &Desired| {
        let mut object = body::labelled(one, &policy.owner);
        body::set(&mut object, &["metadata", "uid"], uid(&one.id).into());
        let mut candidate = Candidate::of(policy.owner.kind, one.id.clone(), Some(&object));
        candidate.contents.objects = contents(one, old, new);
        candidate
    };
    let candidates = removed.map(as_applied).collect();
    let facts = Facts {
        trigger,
        candidates,
        wanted_uids: new.objects().iter().map(|one| uid(&one.id).into()).collect(),
        approvals: Default::default(),
    };
    let verdicts = deletion::decide(&facts, &PeerSet::default(), &policy).verdicts;
    let change =
        |(one, verdict): (Candidate, Verdict)| Change { id: one.id, action: verdict.in_the_end() };
    facts.candidates.into_iter().zip(verdicts).map(change).collect()
}

fn uid(id: &ObjectId) -> String {
    format!("{id:?}")
}

/// What either build has inside a Namespace, or of the kind of a CRD.
fn contents(container: &Desired, old: &Build, new: &Build) -> Vec<Contained> {
    let Desired { id, rendered } = container;
    if !id.is_namespace() && !id.is_crd() {
        return Vec::new();
    }
    let spec = rendered.value()["spec"].take();
    let is_inside = |other: &ObjectId| match id.is_crd() {
        true => spec["group"] == *other.group && spec["names"]["kind"] == *other.kind,
        false => other.namespace == id.name,
    };
    let removed = old.objects().iter().filter(|one| new.find(&one.id).is_none());
    let inside = new.objects().iter().chain(removed).filter(|one| is_inside(&one.id));
    let contained = |one: &Arc<Rendered>| Contained {
        id: one.id.clone(),
        uid: uid(&one.id),
        owners: Vec::new(),
        protection: one.markers.protection.clone(),
        terminating: false,
    };
    inside.map(contained).collect()
}

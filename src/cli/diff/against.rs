//! Comparing the working copy's build with that of a Git revision, with no cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::{DueHook, Entry, Findings};
use crate::changeset::deletion::{self, Candidate, Contained, Facts, Trigger, Verdict};
use crate::changeset::hooks::{self, Event, Kind, Pass};
use crate::changeset::peers::PeerSet;
use crate::changeset::{
    Action, Build, Cause, Change, Desired, OwnerKind, Rendered, Unmanaged, body,
};
use crate::cli::build::Folder;
use crate::cli::{git, local};
use crate::manifest::{Manifest, NamespacedName, ObjectId, Redactor};
use crate::sync::Versions;

const DECRYPT: &str = "kustomize.toolkit.fluxcd.io/decrypt";

pub fn compare(source: &Folder, revision: &str) -> anyhow::Result<Findings> {
    let new = build(source)?;
    let root = source.repository();
    let root =
        root.with_context(|| format!("{} is in no Git repository", source.path.display()))?;
    let checkout = tempfile::tempdir()?;
    check_out(&root, revision, checkout.path())?;
    let moved = |path: &Path| {
        Some(checkout.path().join(path.canonicalize().ok()?.strip_prefix(&root).ok()?))
    };
    let old = match moved(&source.path).filter(|path| path.exists()) {
        Some(path) => {
            let file = source.kustomization_file.as_deref();
            let then = file.and_then(moved).filter(|file| file.exists());
            let kustomization_file = then.or(file.map(PathBuf::from));
            build(&Folder { path, kustomization_file, ..source.clone() })
                .with_context(|| format!("at {revision}"))?
        }
        None => Build::new(Vec::new(), Redactor::default()),
    };
    Ok(findings(&old, &new))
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
            format!("--against: {revision:?} is no revision of {}", root.display())
        })?,
    ])?;
    git(&["checkout-index", "--all", &format!("--prefix={}/", into.display())]).map(drop)
}

fn findings(old: &Build, new: &Build) -> Findings {
    let (mut before, mut changes) = (by_id(old), Vec::new());
    for (id, after) in by_id(new) {
        let before = before.remove(&id).map(|before| before.value());
        let action =
            if before.is_some() { Action::Update } else { Action::Create }(Cause::Revision);
        let versions = Versions { before, after: Some(after.value()) };
        changes.extend(
            (versions.before != versions.after).then_some((Change { id, action }, versions)),
        );
    }
    let trigger = if new.objects().is_empty() { Trigger::EmptyRevision } else { Trigger::Revision };
    for (change, removed) in
        prune_all(before.values(), old, new, trigger).into_iter().zip(before.values())
    {
        let is_shown = matches!(change.action, Action::Delete | Action::Unmanage(Unmanaged::Hook));
        changes.push((change, Versions { before: is_shown.then(|| removed.value()), after: None }));
    }
    let kind = if old.objects().is_empty() { Kind::Install } else { Kind::Upgrade };
    let due = hooks::due(&Pass::new(kind, new.digest(), new.hooks()), new.hooks());
    let due = due.filter(|due| old.digest() != new.digest() && due.event != Event::SyncFail);
    let all = new.objects().iter().chain(new.hooks());
    let entry = |(change, versions)| Entry::new(&change, versions, &Redactor::default());
    Findings {
        changes: changes.into_iter().filter_map(entry).collect(),
        hooks: due.map(|due| DueHook::new(due.event, &due.rendered.id)).collect(),
        errors: all.filter_map(|one| Some(format!("{}: {}", one.id, one.flaw.as_ref()?))).collect(),
        warnings: Vec::new(),
    }
}

fn by_id(build: &Build) -> BTreeMap<ObjectId, Desired> {
    let all = build.objects().iter().chain(build.hooks());
    all.map(|one| (one.id.clone(), Desired { id: one.id.clone(), rendered: one.clone() })).collect()
}

/// What a prune would decide in a cluster that has the old build and nothing else.
fn prune_all<'a>(
    removed: impl Iterator<Item = &'a Desired>,
    old: &Build,
    new: &Build,
    trigger: Trigger,
) -> Vec<Change> {
    let policy = local::policy(NamespacedName::new("", ""));
    let as_applied = |one: &Desired| {
        let mut object = body::labelled(one, &policy.owner);
        body::set(&mut object, &["metadata", "uid"], uid(&one.id).into());
        let mut candidate = Candidate::new(one.id.clone(), Some(&object));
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

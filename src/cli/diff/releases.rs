//! What the HelmReleases of a build would do. One is rendered only if something changes that it is
//! made from.

use std::collections::BTreeSet;

use super::against::Sides;
use crate::changeset::hooks::Event;
use crate::changeset::{Action, Build, Change, Owner};
use crate::cli::build::Folder;
use crate::cli::releases::{Declared, Failure, Releases};
use crate::delivery::findings::Findings;
use crate::delivery::{
    Delivered, Direct, Environment as _, InventoryStore, OwnerObject, ReleaseState, Writer,
    preview_release,
};
use crate::manifest::Redactor;
use crate::render::Release;
use crate::sync::Report;

pub async fn with_cluster(
    env: &Direct<'_>,
    source: &Folder,
    Delivered { build, report, connection, diff, .. }: &Delivered,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    for change in
        report.changes.iter().filter(|it| it.action == Action::Delete && it.id.is_helm_release())
    {
        findings.warnings.push(format!("{} is pruned, which uninstalls its release", change.id));
    }
    // They are for the controller of that other cluster.
    if connection.is_remote || !has_releases(build) {
        return Ok(());
    }
    let changed = Vec::from_iter(report.writes());
    let releases = Releases::new(source, build, Some(&env.home().client))?;
    for owner in releases.owners() {
        match preview(env, &releases, &owner, &changed, &diff.secrets).await {
            Ok(Some(mut delivered)) => {
                // Another release of the same change may bring the CRD or the Namespace.
                let Report { failures, warnings, .. } = &mut delivered.report;
                warnings
                    .extend(failures.extract_if(.., |it| it.premature).map(|it| it.to_string()));
                findings.add(&mut delivered, Some(&owner));
            }
            Ok(None) => {}
            Err(failure) => fail(findings, &owner, failure.redacted(&diff.secrets)),
        }
    }
    Ok(())
}

fn fail(findings: &mut Findings, release: &Owner, failure: Failure) {
    match failure {
        Failure::Wrong(why) => findings.errors.push(format!("{}: {why}", release.id())),
        Failure::Unknown(why) => {
            findings.warnings.push(format!("the objects of {} are not shown: {why}", release.id()))
        }
    }
}

pub fn has_releases(build: &Build) -> bool {
    build.objects().iter().any(|it| it.id.is_helm_release())
}

async fn preview(
    env: &Direct<'_>,
    releases: &Releases<'_>,
    owner: &Owner,
    changed: &[&Change],
    secrets: &Redactor,
) -> Result<Option<Delivered>, Failure> {
    let store = InventoryStore::open(&env.home().client, owner, Writer::Apply).await;
    let store = store.map_err(|why| Failure::Unknown(why.to_string()))?;
    let live = match store.object() {
        Some(OwnerObject::HelmRelease(live)) => Some(live),
        _ => None,
    };
    let is_affected = |it: &Declared| {
        it.files_digest().is_some()
            || changed.iter().any(|change| it.made_from.contains_key(&change.id))
    };
    let Some(declared) = releases.declared(owner, live.as_deref()).await?.filter(is_affected)
    else {
        return Ok(None);
    };
    let mut inputs = releases.inputs(&declared).await?;
    // A variable may have gone into its values, and the live objects have the earlier ones.
    inputs.secrets.extend(secrets.clone());
    if let Some(live) = live.and_then(|it| Release::new(&it).ok()) {
        inputs.secrets.extend(live.secret_values(&env.home().client).await);
    }
    let created = changed.iter().filter(|it| matches!(it.action, Action::Create(_)));
    let created = Vec::from_iter(created.map(|it| it.id.clone()));
    let delivery = OwnerObject::from(declared.release.object.clone()).delivery(&env.options);
    let mut delivery = delivery.map_err(|it| Failure::Wrong(it.message))?;
    delivery.look_up_policy(env).await.map_err(|it| Failure::Unknown(it.message))?;
    let previewed = preview_release(env, &delivery, &store, &inputs, &created).await;
    previewed.map(Some).map_err(|it| if ReleaseState::is_failure_to_render(&it) { Failure::Wrong } else { Failure::Unknown }(it.message))
}

/// The builds of each release that differs between two revisions.
pub async fn against(
    old: &Releases<'_>,
    new: &Releases<'_>,
    findings: &mut Findings,
) -> Vec<Sides> {
    let mut all = Vec::new();
    for owner in BTreeSet::from_iter(old.owners().chain(new.owners())) {
        match sides(old, new, &owner, &mut findings.warnings).await {
            Ok(sides) => all.extend(sides),
            Err(failure) => fail(findings, &owner, failure),
        }
    }
    all
}

async fn sides(
    old: &Releases<'_>,
    new: &Releases<'_>,
    owner: &Owner,
    warnings: &mut Vec<String>,
) -> Result<Option<Sides>, Failure> {
    // A change may be the very fix of what was wrong.
    let earlier = |(Failure::Wrong(why) | Failure::Unknown(why))| {
        Failure::Unknown(format!("before the change: {why}"))
    };
    let (will_be, was) =
        (new.declared(owner, None).await?, old.declared(owner, None).await.map_err(earlier));
    let pair = was.as_ref().ok().and_then(Option::as_ref).zip(will_be.as_ref());
    let has_same_files = pair.is_none_or(|(a, b)| a.files_digest() == b.files_digest());
    if has_same_files && pair.is_some_and(|(a, b)| a.made_from == b.made_from) {
        return Ok(None);
    }
    let mut warn = |text: &str| warnings.push(format!("{}: {text}", owner.id()));
    will_be.iter().flat_map(|it| &it.left_out).for_each(|it| warn(it));
    let (mut sides, mut digests) = (Sides::of_release(owner), Vec::new());
    if let Some(declared) = &will_be {
        let inputs = new.inputs(declared).await?;
        sides.new = without_tests(&new.render(declared, &inputs).await?);
        sides.secrets.extend(inputs.secrets);
        digests.push(inputs.wanted.inputs);
    }
    if let Some(declared) = was? {
        let inputs = old.inputs(&declared).await.map_err(earlier)?;
        if digests.contains(&inputs.wanted.inputs) {
            if !has_same_files {
                warn(
                    "the files of its chart change and its version does not, so nothing is released: raise the version, or set reconcileStrategy: Revision",
                );
            }
            return Ok(None);
        }
        sides.old = without_tests(&old.render(&declared, &inputs).await.map_err(earlier)?);
        sides.secrets.extend(inputs.secrets);
    }
    sides.secrets.add_unshared(sides.old.redactor(), sides.new.redactor());
    sides.is_removed = will_be.is_none();
    Ok(Some(sides))
}

/// Their names are often random, and they leave nothing behind.
fn without_tests(build: &Build) -> Build {
    let all = build.objects().iter().chain(build.hooks());
    let others = all.filter(|it| it.hook.as_ref().is_none_or(|hook| hook.events != [Event::Test]));
    Build::new(others.cloned().collect(), build.redactor().clone())
}

//! What `holdfast get` says about each object that is not simply in step, and what to do about it.

use std::collections::HashSet;

use super::Report;
use super::item::Item;
use super::record::{Note, NoteState};
use crate::changeset::hooks::{Attempt, HookFailure, Pass};
use crate::changeset::{Action, Brake, Change, Hold, Owner, Policy, Release, Skip};
use crate::manifest::{NamespacedName, ObjectId};

/// With prune off they would pile up for ever. The newest stay.
const MOST_RELEASED: usize = 1000;

pub fn update(report: &mut Report, items: &[Item], policy: &Policy) {
    let mut notes: Vec<_> =
        report.changes.iter().filter_map(|change| about_change(change, &policy.owner)).collect();
    let noted: HashSet<ObjectId> = notes.iter().map(|note| note.object.clone()).collect();
    notes.extend(
        items
            .iter()
            .filter(|item| !noted.contains(&item.desired.id))
            .filter_map(|item| about_item(item, policy)),
    );
    notes.extend(report.state.record.hooks.iter().flat_map(about_hooks));

    let earlier = std::mem::take(&mut report.state.record.notes);
    if !earlier.is_empty() {
        let decided: HashSet<_> = report
            .changes
            .iter()
            .map(|change| &change.id)
            .chain(items.iter().map(|item| &item.desired.id))
            .collect();
        // A departed object that this sync did not get to is as it was.
        let stands = |note: &Note| {
            !decided.contains(&note.object)
                && (note.released || report.state.inventory.contains(&note.object))
        };
        notes.extend(earlier.into_iter().filter(stands));
    }
    notes.sort_by(|a, b| {
        (a.released, a.state).cmp(&(b.released, b.state)).then_with(|| {
            if a.released { std::cmp::Ordering::Equal } else { a.object.cmp(&b.object) }
        })
    });
    notes.truncate(notes.partition_point(|note| !note.released) + MOST_RELEASED);
    report.state.record.notes = notes;
}

fn about_change(Change { id, action }: &Change, owner: &NamespacedName) -> Option<Note> {
    const BY_HAND: &str = "delete it by hand if it is not needed, or put it back into Git";
    let resume = || "remove the pause where it was set: in Git, or with holdfast resume".to_owned();
    let (state, reason, advice) = match action {
        Action::Skip(why @ Skip::Paused(_)) => (NoteState::Paused, why.to_string(), resume()),
        Action::Skip(why @ Skip::Ignored) => (
            NoteState::Paused,
            why.to_string(),
            "remove that marker from Git and from the object".into(),
        ),
        Action::Skip(why @ Skip::Drifted(_)) => (
            NoteState::Drifted,
            why.to_string(),
            "undo the change, bring it into Git, or set drift: Correct in the SyncPolicy".into(),
        ),
        Action::Skip(why @ Skip::Shared(_)) => (
            NoteState::Shared,
            why.to_string(),
            "nothing: it goes when the last one drops it".into(),
        ),
        Action::Skip(why @ Skip::OwnedElsewhere(other)) => {
            (NoteState::OwnedElsewhere, why.to_string(), way_forward(other, owner))
        }
        Action::Hold(why @ Hold::Paused(_)) => {
            let advice = "it has left Git: holdfast resume lets it go, or, if Git paused it, delete it by hand";
            (NoteState::Paused, why.to_string(), advice.into())
        }
        Action::Hold(why @ Hold::HandingOver(_)) => (
            NoteState::Moving,
            why.to_string(),
            "nothing: that Kustomization takes it over when it next applies".into(),
        ),
        Action::Hold(Hold::Braked(brake)) => {
            (NoteState::Held, brake.to_string(), how_to_lift(brake, owner))
        }
        Action::Release(
            Release::Gone | Release::Terminating | Release::NotOurs | Release::Alias,
        ) => return None,
        Action::Release(why @ Release::Kept) => {
            (NoteState::Kept, format!("it has left Git, and {why}"), BY_HAND.into())
        }
        Action::Release(why) => {
            (NoteState::LeftBehind, format!("it has left Git, and {why}"), BY_HAND.into())
        }
        _ => return None,
    };
    Some(Note {
        object: id.clone(),
        state,
        reason,
        advice,
        released: matches!(action, Action::Release(_)),
    })
}

fn about_item(item: &Item, policy: &Policy) -> Option<Note> {
    let fight = item
        .applied
        .as_ref()
        .and_then(|applied| applied.contention.as_deref())
        .filter(|one| one.is_fight(policy.now));
    let kept = item
        .live
        .iter()
        .map(|live| &live.markers)
        .chain([&item.desired.rendered.markers])
        .any(|markers| markers.protection.keep);
    let (state, reason, advice) = match fight.map(|fight| &fight.manager) {
        Some(Some(manager)) => (
            NoteState::Contested,
            format!(
                "the field manager {manager} keeps changing it, so it is corrected with growing delays"
            ),
            "take the field out of Git, or list it in spec.ignore",
        ),
        Some(None) => (
            NoteState::Contested,
            "something keeps deleting or changing it, so it is restored with growing delays".into(),
            "find out what does, or take the object out of Git",
        ),
        None if kept => (
            NoteState::Kept,
            Release::Kept.to_string(),
            "nothing: it is still updated, and stays when it leaves Git",
        ),
        None => return None,
    };
    Some(Note {
        object: item.desired.id.clone(),
        state,
        reason,
        advice: advice.into(),
        released: false,
    })
}

fn about_hooks(pass: &Pass) -> impl Iterator<Item = Note> {
    let note = |Attempt { object, .. }: &Attempt, state, reason, then: &str| {
        let (kind, ObjectId { name, namespace, .. }) = (object.kind.to_lowercase(), object);
        let logs = match kind.as_str() {
            "job" | "pod" => format!("; see kubectl logs {kind}/{name} -n {namespace}"),
            _ => String::new(),
        };
        Note {
            object: object.clone(),
            state,
            reason,
            advice: format!("{then}{logs}"),
            released: false,
        }
    };
    let running = pass.running.as_ref().map(|attempt| {
        let since = attempt.since.to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        let reason = format!("the {} hook has been running since {since}", attempt.event);
        note(attempt, NoteState::HookRunning, reason, "wait for it")
    });
    let failed = pass.failure.as_ref().map(|HookFailure { attempt, why, .. }| {
        let reason = format!("the {} hook failed: {why}", attempt.event);
        note(attempt, NoteState::HookFailed, reason, "fix the cause, and it is tried again")
    });
    running.into_iter().chain(failed)
}

fn way_forward(other: &Owner, owner: &NamespacedName) -> String {
    match other {
        Owner::Kustomization(_) => "render it alike in both, or remove it from one of them".into(),
        Owner::HelmRelease(NamespacedName { namespace, name }) => {
            format!(
                "take the release over with holdfast migrate helm/{name} -n {namespace} --to {owner}"
            )
        }
    }
}

fn how_to_lift(brake: &Brake, owner: &NamespacedName) -> String {
    let approve =
        format!("run holdfast approve {} -n {} to delete it", owner.name, owner.namespace);
    match brake {
        Brake::Protects(other) => {
            format!("put it back into Git, or first remove the marker from {other}")
        }
        Brake::BrokenPeer(peer) => format!("fix Kustomization {peer}, or {approve}"),
        _ => format!("put it back into Git, or {approve}"),
    }
}

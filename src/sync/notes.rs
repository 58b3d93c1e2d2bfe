//! What `holdfast get` says about each object that is not simply in step, and what to do about it.

use std::collections::HashSet;

use super::Report;
use super::item::Item;
use super::record::{Note, NoteState};
use crate::changeset::hooks::{Attempt, HookFailure, Pass};
use crate::changeset::peers::Doubt;
use crate::changeset::{Action, Change, Hold, OtherOwner, Owner, Policy, Risk, Skip, Unmanaged};
use crate::manifest::{NamespacedName, ObjectId};

/// With prune off they would pile up for ever. The newest stay.
const MOST_UNMANAGED: usize = 1000;

pub fn update(report: &mut Report, items: &[Item], policy: &Policy) {
    let pending = report.state.record.approvals.pending.as_deref();
    let about = |change| about_change(change, &policy.owner, pending);
    let mut notes: Vec<_> = report.changes.iter().filter_map(about).collect();
    let noted: HashSet<ObjectId> = notes.iter().map(|note| note.object.clone()).collect();
    notes.extend(
        items
            .iter()
            .filter(|item| !noted.contains(&item.desired.id))
            .filter_map(|item| about_item(item, policy)),
    );
    notes.extend(report.state.record.hooks.iter().flat_map(about_hooks));

    let mut earlier = std::mem::take(&mut report.state.record.notes);
    earlier.append(&mut report.state.record.waiting);
    if !earlier.is_empty() {
        let decided: HashSet<_> = report
            .changes
            .iter()
            .map(|change| &change.id)
            .chain(items.iter().map(|item| &item.desired.id))
            .collect();
        // An object that has left Git and that this sync did not get to is as it was.
        let stands = |note: &Note| {
            !decided.contains(&note.object)
                && (note.is_unmanaged || report.state.inventory.contains(&note.object))
        };
        notes.extend(earlier.into_iter().filter(stands));
    }
    notes.sort_by(|a, b| {
        (a.is_unmanaged, a.state).cmp(&(b.is_unmanaged, b.state)).then_with(|| {
            if a.is_unmanaged { std::cmp::Ordering::Equal } else { a.object.cmp(&b.object) }
        })
    });
    notes.truncate(notes.partition_point(|note| !note.is_unmanaged) + MOST_UNMANAGED);
    (report.state.record.waiting, report.state.record.notes) =
        notes.into_iter().partition(|note| note.state == NoteState::Waiting);
}

fn about_change(
    Change { id, action }: &Change,
    owner: &Owner,
    pending: Option<&str>,
) -> Option<Note> {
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
            match owner.is_helm_release() {
true => "undo the change, bring it into the values, or set spec.driftDetection.mode: enabled".into(),
false => "undo the change, bring it into Git, or set drift: Correct in the SyncPolicy".into(),
},
        ),
        Action::Skip(why @ Skip::Shared(_)) => (
            NoteState::Shared,
            why.to_string(),
            "nothing: it is not pruned while any of its owners has it".into(),
        ),
        Action::Skip(why @ Skip::OwnedElsewhere(other)) => {
            (NoteState::OwnedElsewhere, why.to_string(), way_forward(other, owner))
        }
        Action::Hold(hold) if *hold != Hold::Terminating => {
            let (state, advice) = about_hold(hold, owner, pending.unwrap_or_default());
            (state, hold.to_string(), advice)
        }
        Action::Unmanage(why) if why.is_left_behind() => {
            let advice = if *why == Unmanaged::Permanent { "nothing" } else { BY_HAND };
            let is_kept = *why == Unmanaged::Kept;
            let state = if is_kept { NoteState::Kept } else { NoteState::LeftBehind };
            (state, format!("it has left Git and is no longer managed: {why}"), advice.into())
        }
        _ => return None,
    };
    let approval = match action.hold() {
        Some(Hold::NeedsApproval { digest, .. }) => Some(digest.clone()),
        _ => None,
    };
    let is_unmanaged = matches!(action, Action::Unmanage(_));
    Some(Note { is_unmanaged, approval, ..Note::new(id.clone(), state, reason, advice) })
}

fn about_hold(hold: &Hold, owner: &Owner, pending: &str) -> (NoteState, String) {
    let held = |advice| (NoteState::Held, advice);
    match hold {
        Hold::Paused(_) => (
            NoteState::Paused,
            "it has left Git: holdfast resume lets it be deleted, or, if Git paused it, delete it by hand"
                .into(),
        ),
        Hold::RenderedBy(_) | Hold::ListedBy(_) | Hold::HoldsWanted(..) => {
            (NoteState::Moving, "nothing: that is settled when that owner next applies".into())
        }
        Hold::Pending(_) | Hold::Terminating | Hold::AfterDeletion(_) | Hold::AfterDependant(_) => {
            (NoteState::Waiting, "nothing: it goes on by itself".into())
        }
        Hold::Protects(other) => {
            held(format!("put it back into Git, or first remove the marker from {other}"))
        }
        Hold::Unserved => held("have the CRD serve a version again, or delete the CRD".into()),
        Hold::AfterHeld(other) => held(format!("see {other}")),
        Hold::NeedsApproval { risks, .. } => held(format!(
            "{}, or run {} to delete it",
            risks.first().map(instead).unwrap_or_default(),
            approve_command(owner, pending)
        )),
    }
}

/// What makes an approval needless.
fn instead(risk: &Risk) -> String {
    match risk {
        Risk::Unknown(Doubt::DoesNotBuild(peer)) => format!("fix {peer}"),
        Risk::Unknown(Doubt::SourceUnknown(peer)) => format!("fix the source of {peer}"),
        Risk::Unknown(Doubt::PendingInput { applier, .. }) => format!("let {applier} apply"),
        Risk::Unknown(Doubt::PendingTemplate { set, .. }) => {
            format!("let {set} update its members")
        }
        Risk::Unknown(Doubt::Unlisted(_)) => "wait until they can be listed".into(),
        Risk::Applied(_) => "run holdfast apply under that name again".into(),
        Risk::Stuck(other) => format!("find out which finalizer keeps {other}"),
        Risk::AfterPaused(other) => format!("resume {other}"),
        Risk::OlderThanRollback => "fix or revert the commit".into(),
        _ => "put it back into Git".into(),
    }
}

/// The command that approves exactly what `digest` stands for.
pub fn approve_command(owner: &Owner, digest: &str) -> String {
    format!("holdfast approve {} -n {} --digest {digest}", owner.argument(), owner.key.namespace)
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
            Unmanaged::Kept.to_string(),
            "nothing: it is still updated, and stays when it leaves Git",
        ),
        None => return None,
    };
    Some(Note::new(item.desired.id.clone(), state, reason, advice.into()))
}

fn about_hooks(pass: &Pass) -> impl Iterator<Item = Note> {
    let note = |Attempt { object, .. }: &Attempt, state, reason, then: &str| {
        let (kind, ObjectId { name, namespace, .. }) = (object.kind.to_lowercase(), object);
        let logs = match kind.as_str() {
            "job" | "pod" => format!("; see kubectl logs {kind}/{name} -n {namespace}"),
            _ => String::new(),
        };
        Note::new(object.clone(), state, reason, format!("{then}{logs}"))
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

fn way_forward(other: &OtherOwner, owner: &Owner) -> String {
    match other {
        OtherOwner::Unknown => "delete it, or turn disableTakeOwnership off".into(),
        _ if owner.is_helm_release() => "remove it from one of the two".into(),
        OtherOwner::Delivery(_) => {
            "give it the same manifest in both, or remove it from one of them".into()
        }
        OtherOwner::Helm(NamespacedName { namespace, name }) => {
            format!(
                "take the release over with holdfast migrate helm/{name} -n {namespace} --to {}",
                owner.key
            )
        }
    }
}

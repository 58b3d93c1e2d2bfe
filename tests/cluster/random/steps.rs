//! The steps, and the choice of the next one. It depends on the seed alone, never on timing.

use fastrand::Rng;

use super::model::{ConfigMap, Marked, Model, SOURCES};

/// A string names a ConfigMap, and a number is the index of an owner.
#[derive(Debug)]
pub enum Step {
    Add {
        name: String,
        owner: usize,
    },
    Change(String),
    /// A change that replaces the last commit.
    ForcePush(String),
    Remove(String),
    MoveToSubfolder(String),
    /// To another owner of the same source.
    Move {
        name: String,
        to: usize,
    },
    AddToOtherSource {
        name: String,
        to: usize,
    },
    RemoveFromOldSource(String),
    Rename {
        child: usize,
        name: String,
        folder: String,
    },
    Break(usize),
    Fix(usize),
    Suspend(usize),
    Unsuspend(usize),
    Keep(String, Marked),
    Pause(String, Marked),
    Resume(String),
    EditByHand(String),
    DeleteByHand(String),
    Kill,
    Start,
    /// Waits until the cluster equals Git.
    Settle,
}

/// How far holdfast gets with a step's commit, if it has one, before the next step.
#[derive(Clone, Copy, Debug)]
pub enum Then {
    GoOn,
    AwaitFetch,
    /// Each Kustomization of the source has tried the commit.
    AwaitAttempts,
    /// It is killed when this many of its writes have taken effect, and started again.
    CrashAtWrite(usize),
}

/// One step, or a few that belong together.
pub fn choose(model: &Model, rng: &mut Rng) -> Vec<(Step, Then)> {
    let steps = std::iter::repeat_with(|| propose(model, rng)).flatten().next().unwrap();
    let mut then = || match rng.u8(..8) {
        _ if !model.is_running => Then::GoOn,
        0..3 => Then::GoOn,
        3..5 => Then::AwaitFetch,
        5..7 => Then::AwaitAttempts,
        _ => Then::CrashAtWrite(rng.usize(1..8)),
    };
    steps.into_iter().map(|step| (step, then())).collect()
}

/// Ends all that keeps the cluster from following Git, pauses of single objects aside.
pub fn settle(model: &Model) -> Vec<Step> {
    let start = (!model.is_running).then_some(Step::Start);
    repairs(model).into_iter().chain(start).chain([Step::Settle]).collect()
}

fn repairs(model: &Model) -> Vec<Step> {
    let repairs = model.owners.iter().enumerate().flat_map(|(index, owner)| {
        let fix = owner.is_broken.then_some(Step::Fix(index));
        fix.into_iter().chain(owner.is_suspended.then_some(Step::Unsuspend(index)))
    });
    repairs.collect()
}

/// `None` if the step that was drawn is not possible now.
fn propose(model: &Model, rng: &mut Rng) -> Option<Vec<Step>> {
    let Some((name, object)) = pick(model, rng, |it| it.is_in_git() && !it.is_fixed) else {
        return Some(vec![add(model, 0)]);
    };
    let owner = rng.usize(..model.owners.len());
    let is_same_source = model.owners[owner].source == model.owners[object.owners[0]].source;
    let marked = if rng.bool() { Marked::InGit } else { Marked::ByHand };
    let is_plain = object.surely_exists && !object.is_protected();
    let step = match rng.u8(..100) {
        0..12 => add(model, owner),
        12..17 => Step::Change(name),
        17..20 => Step::ForcePush(name),
        20..28 if !object.has_unseen_marker => Step::Remove(name),
        28..30 => Step::MoveToSubfolder(name),
        30..54 if is_same_source && owner != object.owners[0] => Step::Move { name, to: owner },
        // An owner that was broken before the move could not be told from any other broken one.
        30..48 if !is_same_source && repairs(model).is_empty() => {
            let addition = Step::AddToOtherSource { name: name.clone(), to: owner };
            return Some(vec![addition, Step::RemoveFromOldSource(name)]);
        }
        54..64 if owner >= SOURCES => rename(model, owner, rng),
        64..67 if !model.owners[owner].is_broken => Step::Break(owner),
        67..70 if owner < SOURCES && !model.owners[owner].is_suspended => Step::Suspend(owner),
        70..76 => rng.choice(repairs(model))?,
        76..79 if object.surely_exists && object.keep.is_none() => Step::Keep(name, marked),
        79..82 if object.surely_exists && object.pause.is_none() => Step::Pause(name, marked),
        82..84 => Step::Resume(pick(model, rng, |it| it.pause == Some(Marked::ByHand))?.0),
        84..87 if is_plain => Step::EditByHand(name),
        87..90 if is_plain => Step::DeleteByHand(name),
        90..92 if model.is_running => Step::Kill,
        90..100 if !model.is_running => Step::Start,
        92..95 => {
            let (name, _) = pick(model, rng, |it| {
                it.is_in_git() && it.is_protected() && !it.has_unseen_marker
            })?;
            Step::Remove(name)
        }
        95..100 => return Some(settle(model)),
        _ => return None,
    };
    Some(vec![step])
}

fn pick<'a>(
    model: &'a Model,
    rng: &mut Rng,
    fits: impl Fn(&ConfigMap) -> bool,
) -> Option<(String, &'a ConfigMap)> {
    let fitting: Vec<_> = model.objects.iter().filter(|(_, object)| fits(object)).collect();
    rng.choice(fitting).map(|(name, object)| (name.clone(), object))
}

/// Gives a child a new name, a new folder, or both.
fn rename(model: &Model, child: usize, rng: &mut Rng) -> Step {
    let (old, suffix, which) = (&model.owners[child], rng.u32(..), rng.u8(..3));
    let name = if which == 0 { old.name.clone() } else { format!("owner-{child}-{suffix:x}") };
    let folder = if which == 1 { old.folder.clone() } else { format!("folder-{child}-{suffix:x}") };
    Step::Rename { child, name, folder }
}

fn add(model: &Model, owner: usize) -> Step {
    Step::Add { name: format!("added-{}", model.objects.len()), owner }
}

//! A row for each, those that need attention first. Below such a row it says why.

use std::collections::BTreeMap;

use super::describe::{approvals, readiness, tone};
use crate::api::{Alert, Kind, KustomizationSet, Provider, Receiver};
use crate::cli::page::{Page, Row, Tone, age};
use crate::cluster::Resource;

use crate::rollout::revision::short;
use crate::rollout::stages::Phase;
use crate::view::overview::Overview;
use crate::view::owners::Summary;
use crate::view::readiness::{Attention, Readiness};
use crate::view::sets::{Set, Stage};
use crate::view::sources::Source;

/// How much of a message stands below its row.
const MOST_LINES: usize = 3;

struct Entry<'a> {
    readiness: &'a Readiness,
    attention: Attention,
    name: String,
    revision: String,
    commit: String,
    notes: Vec<String>,
}

/// `namespace` is `""` for all. Tells whether there was anything to show.
pub fn of_all(
    page: &mut Page,
    Overview { kustomizations, releases, sources, sets, notifications }: &Overview,
    namespace: &str,
) -> bool {
    let of_kind = |kind: &'static str| {
        let all = notifications.iter().filter(|it| it.resource.kind == kind);
        (
            kind,
            all.map(|it| Entry::new(&it.readiness, it.resource.argument(&it.readiness.name)))
                .collect(),
        )
    };
    let groups: [(_, Vec<_>); 7] = [
        of_kind(Receiver::KIND),
        of_kind(Provider::KIND),
        of_kind(Alert::KIND),
        ("source", sources.iter().map(Entry::of_source).collect()),
        ("set", sets.iter().map(Entry::of_set).collect()),
        ("HelmRelease", releases.iter().map(Entry::of_owner).collect()),
        (
            "Kustomization",
            kustomizations.iter().filter(|it| !it.is_only_a_fault()).map(Entry::of_owner).collect(),
        ),
    ];
    let totals: Vec<_> =
        groups.iter().rev().filter_map(|(noun, entries)| total(noun, entries)).collect();
    let mut entries: Vec<_> = groups.into_iter().flat_map(|(_, entries)| entries).collect();
    if entries.is_empty() {
        return false;
    }
    entries.sort_by_key(|entry| entry.attention);
    let is_mixed = entries.iter().any(|entry| entry.readiness.namespace != namespace);
    let row = |entry: Entry| {
        let namespace = is_mixed.then(|| entry.readiness.namespace.clone());
        entry.row(namespace)
    };
    let header = ["NAMESPACE", "NAME", "READY", "AGE", "REVISION", "COMMIT"];
    page.table(
        &header[usize::from(!is_mixed)..],
        &entries.into_iter().map(row).collect::<Vec<_>>(),
    );
    approvals(page, kustomizations.iter().chain(releases));
    page.say(&format!("\n{}", totals.join("\n")));
    true
}

pub fn of_set(page: &mut Page, set: Option<&Set>, members: &[Summary]) {
    if let Some(set) = set.filter(|it| !it.stages.is_empty()) {
        set.readiness
            .pause_in_full()
            .iter()
            .for_each(|pause| page.say(&format!("The rollout is {pause}\n")));
        let rows = Vec::from_iter(set.stages.iter().map(|stage| stage_row(set, stage)));
        page.table(&["STAGE", "PHASE", "AGE", "HEALTHY", "REVISION"], &rows);
        page.say("");
    }
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|member| member.attention());
    let row = |member: &&Summary| {
        let entry = Entry::of_owner(member);
        let name = if member.is_only_a_fault() { "-".into() } else { entry.name.clone() };
        Entry { name, ..entry }.row(Some(member.target.clone().unwrap_or("-".into())))
    };
    let header = ["TARGET", "KUSTOMIZATION", "READY", "AGE", "REVISION", "COMMIT"];
    page.table(&header, &members.iter().map(row).collect::<Vec<_>>());
    approvals(page, members);
}

fn stage_row(set: &Set, stage: &Stage) -> Row {
    let Stage { name, phase, message, revision, since, targets, healthy, approved_by, .. } = stage;
    let tone = match phase {
        Phase::Passed => Tone::Good,
        Phase::Halted => Tone::Bad,
        _ => Tone::Doubtful,
    };
    let is_plain = *phase == Phase::Passed && healthy == targets;
    let told = message.lines().filter(|_| !is_plain).map(String::from);
    let approver = approved_by.as_ref().map(|user| format!("approved by {user}"));
    let cells = vec![
        name.clone(),
        format!("{phase:?}"),
        age(*since),
        format!("{healthy}/{targets}"),
        revision.clone().unwrap_or("-".into()),
    ];
    Row { cells, tone: (1, tone), notes: told.chain(approver).chain(next(set, stage)).collect() }
}

/// What waits to enter a stage, and for what.
fn next(Set { readiness, .. }: &Set, stage: &Stage) -> Vec<String> {
    let (Readiness { name, namespace, .. }, Stage { name: stage, next, approval, .. }) =
        (readiness, stage);
    match (next, approval) {
        (Some(next), Some(digest)) => vec![
            format!("{next} waits for approval to enter the stage {stage}"),
            format!("holdfast approve kustomizationset/{name} -n {namespace} --digest {digest}"),
        ],
        (Some(next), None) => {
            vec![format!("{next} follows once this revision has passed the stage {stage}")]
        }
        (None, _) => Vec::new(),
    }
}

impl<'a> Entry<'a> {
    fn new(readiness: &'a Readiness, name: String) -> Self {
        let notes = readiness
            .pause_in_full()
            .into_iter()
            .chain(beginning_and_end(readiness.trouble().unwrap_or_default()));
        let (revision, commit) = ("-".into(), String::new());
        Self {
            readiness,
            attention: readiness.attention(),
            name,
            revision,
            commit,
            notes: notes.collect(),
        }
    }

    fn of_set(set @ Set { readiness, stages, .. }: &'a Set) -> Self {
        let mut entry =
            Self::new(readiness, Resource::of::<KustomizationSet>().argument(&readiness.name));
        for stage @ Stage { name, phase, message, .. } in stages {
            let is_under_way = matches!(phase, Phase::Progressing | Phase::Soaking);
            entry.notes.extend(is_under_way.then(|| format!("stage {name}: {message}")));
            entry.notes.extend(next(set, stage));
        }
        Self {
            attention: set.attention(),
            commit: if readiness.ready { readiness.message.clone() } else { String::new() },
            ..entry
        }
    }

    fn of_source(source: &'a Source) -> Self {
        Self {
            revision: source.revision.as_deref().map_or("-".into(), short),
            commit: source.commit.iter().map(ToString::to_string).collect(),
            ..Self::new(
                &source.readiness,
                Resource::from(source.kind).argument(&source.readiness.name),
            )
        }
    }

    fn of_owner(summary: &'a Summary) -> Self {
        let mut entry = Self::new(&summary.readiness, summary.owner().argument());
        entry.attention = summary.attention();
        entry.revision = summary.revision.as_deref().map_or("-".into(), short);
        entry.commit = summary.commit.iter().map(ToString::to_string).collect();
        if let Some(attempted) =
            summary.attempted_revision.as_ref().filter(|it| Some(*it) != summary.revision.as_ref())
        {
            let commit = summary.attempted_commit.as_ref().map(|commit| format!(": {commit}"));
            entry
                .notes
                .insert(0, format!("attempted {}{}", short(attempted), commit.unwrap_or_default()));
        }
        let root = summary.root_cause.iter().filter_map(|it| {
            Some(format!("root cause {}: {}", it.chain.last()?, it.why.lines().last()?))
        });
        entry.notes.extend(root);
        entry.notes.extend(summary.source.iter().filter_map(|source| {
            match source.readiness.attention() {
                Attention::Failing => {
                    Some(format!("its source {} is failing", source.readiness.name))
                }
                Attention::Paused => {
                    Some(format!("its source {} is paused", source.readiness.name))
                }
                _ => None,
            }
        }));
        let waiting =
            summary.waiting.as_ref().filter(|waiting| **waiting != summary.readiness.message);
        entry.notes.extend(waiting.iter().flat_map(|it| it.lines()).map(String::from));
        entry.notes.extend(summary.not_rolled_back.clone());
        if let Some(pin) = &summary.pin {
            entry.notes.extend(beginning_and_end(&pin.message));
            entry.notes.extend(
                pin.revert.iter().map(|command| format!("to undo it in Git, run {command}")),
            );
        }
        let paused = summary.paused_objects().take(MOST_LINES);
        entry.notes.extend(paused.map(|it| format!("{}: {}", it.object, it.reason)));
        let counts = count(summary.objects.iter().map(|remark| remark.state));
        let counts: Vec<_> =
            counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        entry.notes.extend((!counts.is_empty()).then(|| format!("objects: {}", counts.join(", "))));
        entry
    }

    fn row(self, first: Option<String>) -> Row {
        let Self { readiness: state, attention, name, revision, commit, notes } = self;
        let tone = (1 + usize::from(first.is_some()), tone(attention));
        let cells =
            first.into_iter().chain([name, readiness(state), age(state.since), revision, commit]);
        Row { cells: cells.collect(), tone, notes }
    }
}

/// The cause comes last.
fn beginning_and_end(message: &str) -> impl Iterator<Item = String> {
    let count = message.lines().count();
    message
        .lines()
        .enumerate()
        .filter(move |(at, _)| *at == 0 || at + MOST_LINES > count)
        .map(|(_, line)| line.into())
}

/// `3 Kustomizations: 1 failing, 2 ready`
fn total(noun: &str, entries: &[Entry]) -> Option<String> {
    let counts = count(entries.iter().map(|entry| entry.attention));
    let counts: Vec<_> =
        counts.iter().map(|(it, count)| format!("{count} {it:?}").to_lowercase()).collect();
    let plural = if entries.len() == 1 { "" } else { "s" };
    (!entries.is_empty())
        .then(|| format!("{} {noun}{plural}: {}", entries.len(), counts.join(", ")))
}

fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

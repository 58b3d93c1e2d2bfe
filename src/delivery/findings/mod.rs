//! What a diff shows, whether a command prints it or an approval waits for it. No secret is left in it.

mod mask;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use super::Delivered;
use crate::changeset::hooks::Event;
use crate::changeset::{Action, Change, Owner, Skip};
use crate::manifest::{ObjectId, Redactor, yaml};
use crate::sync::Versions;

/// The action, as programs know it, that leaves an object in place and no longer manages it.
const UNMANAGE: &str = "release";
/// Past this, the lines of one object are compared more coarsely.
const COMPARISON_TIME: std::time::Duration = std::time::Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub changes: Vec<Entry>,
    pub hooks: Vec<DueHook>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub object: String,
    pub action: String,
    pub reason: Option<String>,
    /// In the unified format, with no file names.
    pub diff: Option<String>,
    /// The HelmRelease whose chart has the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// It only says why an object is left as it is.
    #[serde(skip)]
    is_remark: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DueHook {
    pub event: Event,
    pub object: String,
}

impl Findings {
    pub fn add(&mut self, Delivered { report, diff, .. }: &mut Delivered, release: Option<&Owner>) {
        let entry = |change: &Change| {
            let versions = diff.versions.remove(&change.id).unwrap_or_default();
            Entry::new(change, versions, &diff.secrets, release)
        };
        self.changes.extend(report.changes.iter().filter_map(entry));
        self.hooks.extend(diff.hooks.iter().map(|(event, id)| DueHook::new(*event, id)));
        self.errors.extend(report.failures.iter().map(ToString::to_string));
        self.warnings.append(&mut report.warnings);
    }

    /// An approval outlasts a pause, so it must be shown the manifest that then follows.
    pub fn add_paused(&mut self, Delivered { report, build, diff, .. }: &Delivered) {
        let entry = |change: &Change| {
            let versions = Versions { before: None, after: Some(build.find(&change.id)?.value()) };
            let entry = Entry::new(change, versions, &diff.secrets, None)?;
            let reason = entry
                .reason
                .as_ref()
                .map(|why| format!("{why}, and gets this manifest when that ends"));
            Some(Entry { action: "defer".into(), reason, is_remark: false, ..entry })
        };
        let paused =
            report.changes.iter().filter(|it| matches!(it.action, Action::Skip(Skip::Paused(_))));
        self.changes.extend(paused.filter_map(entry));
    }

    /// `1 to create, 2 to prune`. `None` where nothing differs.
    pub fn summary(&self) -> Option<String> {
        let mut counts = IndexMap::<_, usize>::new();
        let actions = self.changes.iter().filter(|one| !one.is_remark).map(Entry::verb);
        for action in actions.chain(self.hooks.iter().map(|_| "run")) {
            *counts.entry(action).or_default() += 1;
        }
        let parts =
            Vec::from_iter(counts.iter().map(|(action, count)| format!("{count} to {action}")));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Leaves the differences, in about `limit` bytes: the longest diffs go first, and then the last
    /// objects. Returns `false` if an object has gone.
    pub fn fit(&mut self, limit: usize) -> bool {
        self.changes.retain(|it| !it.is_remark);
        for texts in [&mut self.warnings, &mut self.errors] {
            *texts = Vec::from_iter(
                (!texts.is_empty()).then(|| crate::api::shorten(&super::lines(&*texts), 8000)),
            );
        }
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let (count, mut bytes) = (self.changes.len() + self.hooks.len(), 0);
        let mut fits = |more: usize| {
            bytes += more;
            bytes <= limit
        };
        self.hooks.retain(|it| fits(it.object.len()));
        self.changes.retain(|it| fits(it.object.len() + length(&it.reason)));
        let mut by_length = Vec::from_iter(self.changes.iter_mut().map(|it| &mut it.diff));
        by_length.sort_by_key(|diff| length(diff));
        let cut =
            by_length.into_iter().filter_map(|diff| diff.take_if(|it| !fits(it.len()))).count();
        let left_out = count - self.changes.len() - self.hooks.len();
        if cut + left_out > 0 {
            self.warnings.push(format!(
                "the preview holds {} KiB, so it lacks the diffs of {cut} objects, and {left_out} more objects altogether: holdfast diff shows all",
                limit >> 10
            ));
        }
        left_out == 0
    }
}

impl Entry {
    /// `None` for what is mere bookkeeping.
    pub fn new(
        Change { id, action }: &Change,
        mut versions: Versions,
        secrets: &Redactor,
        release: Option<&Owner>,
    ) -> Option<Self> {
        let word = match action {
            Action::Create(_) => "create",
            Action::Update(_) => "update",
            Action::Adopt => "adopt",
            Action::Recreate => "recreate",
            Action::Delete => "prune",
            _ if action.is_routine() => return None,
            Action::Unmanage(_) => UNMANAGE,
            Action::Hold(_) => "hold",
            Action::Skip(_) => "skip",
        };
        mask::versions(id, &mut versions, secrets);
        let text = |version: &Option<Value>| yaml::print(version);
        let (before, after) = (text(&versions.before), text(&versions.after));
        let lines = TextDiff::configure().timeout(COMPARISON_TIME).diff_lines(&before, &after);
        Some(Self {
            object: secrets.redact(&id.to_string()),
            action: word.into(),
            reason: action.reason().map(ToString::to_string),
            diff: (before != after).then(|| lines.unified_diff().to_string()),
            release: release.map(|owner| owner.id().to_string()),
            is_remark: matches!(action, Action::Skip(why) if !matches!(why, Skip::OwnedElsewhere(_))),
        })
    }

    pub fn is_unmanaged(&self) -> bool {
        self.action == UNMANAGE
    }

    pub fn deletes(&self) -> bool {
        matches!(self.action.as_str(), "prune" | "recreate")
    }

    pub fn verb(&self) -> &str {
        if self.is_unmanaged() { "leave" } else { &self.action }
    }
}

impl DueHook {
    pub fn new(event: Event, id: &ObjectId) -> Self {
        Self { event, object: id.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::changeset::Cause;

    #[test]
    fn what_does_not_fit_is_the_longest_diffs_and_then_the_last_objects() {
        let entry = |(name, length): (&str, usize)| {
            let change = Change {
                id: ObjectId::new("", "ConfigMap", "a", name),
                action: Action::Create(Cause::Revision),
            };
            let versions =
                Versions { before: None, after: Some(json!({"data": "x".repeat(length)})) };
            Entry::new(&change, versions, &Redactor::default(), None).unwrap()
        };
        let changes = [("b", 5000), ("c", 10), ("d", 10)].map(entry).into();
        let whole = Findings { changes, ..Findings::default() };
        for (limit, is_complete, diffs) in [
            (9000, true, vec![true; 3]),
            (900, true, vec![false, true, true]),
            (30, false, vec![false; 2]),
        ] {
            let mut findings = whole.clone();
            assert_eq!(findings.fit(limit), is_complete);
            assert_eq!(Vec::from_iter(findings.changes.iter().map(|it| it.diff.is_some())), diffs);
            assert_eq!(findings.warnings.is_empty(), limit == 9000);
        }
    }
}

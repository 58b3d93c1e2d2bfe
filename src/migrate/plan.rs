//! What a migration would do, and how that is shown.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Error;
use super::difference::Difference;
use super::progress::{Backup, Stored};
use crate::changeset::Inventory;
use crate::cluster::Address;
use crate::manifest::{Digest, ObjectId, Redactor};

const LONGEST_VALUE: usize = 60;

#[derive(Default)]
pub struct Plan {
    pub revision: u64,
    pub adopted: Vec<Adoption>,
    /// The release's objects that are not written, and why.
    pub left: Vec<(ObjectId, String)>,
    pub new: Vec<ObjectId>,
    pub blockers: Vec<String>,
    pub(super) guarded: Vec<Address>,
    /// The entries of the adopted and the new objects.
    pub(super) inventory: Inventory,
    pub(super) backup: Backup,
}

pub struct Adoption {
    pub(super) address: Address,
    pub(super) uid: String,
    pub(super) differences: Vec<Difference>,
}

/// How much of a field is shown.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    /// The fields that go, for a status, whose readers may have no right to their values.
    Removals,
    /// Every field, with its values unless they are secret.
    Values(&'a Redactor),
}

impl Adoption {
    fn rolls(&self) -> bool {
        let resource = &self.address.resource;
        resource.group == "apps"
            && matches!(resource.kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet")
            && self.differences.iter().any(|one| one.path.starts_with("spec.template."))
    }

    fn lines(&self, detail: Detail) -> Vec<String> {
        let id = self.address.id();
        let shown = self
            .differences
            .iter()
            .filter(|one| one.is_removal || matches!(detail, Detail::Values(_)));
        let fields = shown.map(|one| {
            let sign = match (one.is_removal, one.before.is_null()) {
                (true, _) => '-',
                (false, true) => '+',
                (false, false) => '~',
            };
            let values = match detail {
                Detail::Values(redactor) if !id.is_secret() => values(one, redactor),
                _ => String::new(),
            };
            format!("  {sign} {}{values}", one.path)
        });
        let fields: Vec<_> = fields.collect();
        if fields.is_empty() { fields } else { [vec![id.to_string()], fields].concat() }
    }
}

fn values(difference: &Difference, redactor: &Redactor) -> String {
    let brief = |value: &Value| {
        let text = redactor.redact(&value.to_string());
        let cut: String = text.chars().take(LONGEST_VALUE).collect();
        if cut.len() < text.len() { cut + "..." } else { cut }
    };
    let present = [&difference.before, &difference.after].into_iter().filter(|it| !it.is_null());
    format!(": {}", present.map(brief).collect::<Vec<_>>().join(" -> "))
}

impl Plan {
    /// Each field that goes, except Helm's own metadata.
    pub(super) fn removals(&self) -> BTreeSet<String> {
        let of = |adoption: &Adoption| {
            let removed = adoption.differences.iter().filter(|one| one.is_removal);
            removed.map(|one| format!("{} {}", adoption.address.id(), one.path)).collect::<Vec<_>>()
        };
        self.adopted.iter().flat_map(of).collect()
    }

    /// The value that approves the removals which no one has accepted yet, if there are any. It
    /// covers names alone, so one commit approves the same removals in every cluster.
    pub fn approval(&self, stored: Option<&Stored>) -> Option<String> {
        let mut open = self.removals();
        open.retain(|removal| stored.is_none_or(|it| !it.backup.accepted.contains(removal)));
        (!open.is_empty()).then(|| Digest::of_parts(open).short())
    }

    pub fn ensure_unblocked(&self) -> Result<(), Error> {
        match self.blockers.as_slice() {
            [] => Ok(()),
            blockers => Err(Error::Refused(blockers.join("; "))),
        }
    }

    /// Fails unless this plan does no more than the one that was accepted and guarded.
    pub(super) fn ensure_within(&self, accepted: &Self) -> Result<(), Error> {
        self.ensure_unblocked()?;
        let guarded = |plan: &Self| plan.guarded.iter().map(Address::id).collect::<BTreeSet<_>>();
        if guarded(self).is_subset(&guarded(accepted))
            && self.removals().is_subset(&accepted.removals())
        {
            return Ok(());
        }
        Err(Error::Busy(
            "the release changed while it was being guarded, so the plan has too".into(),
        ))
    }

    /// The fields that change or go, and the rollouts that follow.
    pub fn effects(&self, detail: Detail) -> Vec<String> {
        let fields = self.adopted.iter().flat_map(|adoption| adoption.lines(detail)).collect();
        let rolling = self.adopted.iter().filter(|adoption| adoption.rolls());
        let title = match detail {
            Detail::Removals => "Fields that go",
            Detail::Values(_) => "Fields that go (-), change (~) or come (+)",
        };
        let rolling = rolling.map(|adoption| adoption.address.id().to_string()).collect();
        [section(title, fields), section("Workloads that will roll", rolling)].concat()
    }

    pub fn describe(&self, redactor: &Redactor) -> String {
        let counted =
            |title: &str, lines: Vec<String>| section(&format!("{title} ({})", lines.len()), lines);
        let adopted = self.adopted.iter().map(|one| one.address.id().to_string());
        let left = self.left.iter().map(|(id, why)| format!("{id}: {why}"));
        let mut lines = [
            counted("Adopted", adopted.collect()),
            counted("Left only in Helm", left.collect()),
            counted("New from Git", self.new.iter().map(ObjectId::to_string).collect()),
            self.effects(Detail::Values(redactor)),
        ]
        .concat();
        if !self.blockers.is_empty() {
            lines.extend(section("Blocked", self.blockers.clone()));
        }
        lines.join("\n")
    }
}

fn section(title: &str, lines: Vec<String>) -> Vec<String> {
    let heading = format!("{title}:{}", if lines.is_empty() { " none" } else { "" });
    [heading].into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}

//! An approval covers what was reviewed, and no more.
//!
//! A digest is made of UIDs, so one that stays behind never covers a later namesake, a longer
//! list, or a Namespace that has since gained a claim.

use std::collections::BTreeSet;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Verdict;
use super::risk::{Assessed, Risks};
use crate::changeset::{Hold, Policy};
use crate::manifest::Digest;

/// On an owner: the digest of all held deletions, or those of single objects, set apart by commas.
pub const APPROVE_PRUNE: &str = "holdfast.dev/approve-prune";

/// What the record stores about approvals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approvals {
    /// The digest that approves all the deletions which are held.
    #[serde(rename = "approval")]
    pub pending: Option<String>,
    /// The keys of the approved deletions that have yet to happen. Once some have, the list is
    /// another one, which the annotation would not cover.
    pub approved: BTreeSet<CompactString>,
    /// How many deletions there were, when only some of too many were approved.
    #[serde(skip_serializing_if = "is_zero")]
    pub counted: usize,
    /// The annotation as it was when a held or approved object came back into Git. It goes into
    /// every digest, so it approves no later removal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<String>,
}

impl Approvals {
    /// What is left of them when nothing has left Git. `given` is the annotation.
    pub fn at_rest(&self, given: Option<&String>) -> Self {
        Self { withdrawn: self.withdrawn.clone().filter(|it| Some(it) == given), ..Self::default() }
    }

    fn digest<'a>(&'a self, parts: impl Iterator<Item = &'a str>) -> String {
        Digest::of_parts(parts.chain(self.withdrawn.as_deref())).short()
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Holds each risky deletion that is not approved.
pub fn settle(
    Risks { assessed, too_many }: Risks,
    verdicts: &mut [Verdict],
    before: &Approvals,
    policy: &Policy,
) -> Approvals {
    let given: Vec<_> =
        policy.approval.iter().flat_map(|it| it.split(',')).map(str::trim).collect();
    let (mut approved, mut open) = (BTreeSet::new(), Vec::new());
    for one in assessed {
        match one {
            Assessed::Held { index, hold } => verdicts[index] = Verdict::Hold(hold),
            Assessed::Risky { index, risks, keys } => {
                // The first part keeps it from being the digest of a list of one.
                let parts = ["object"].into_iter().chain(keys.iter().map(CompactString::as_str));
                let digest = before.digest(parts);
                match keys.is_subset(&before.approved) || given.contains(&digest.as_str()) {
                    true => approved.extend(keys),
                    false => open.push((index, Hold::NeedsApproval { risks, digest }, keys)),
                }
            }
        }
    }
    let all: BTreeSet<_> = open.iter().flat_map(|(_, _, keys)| keys).cloned().collect();
    let digest = before.digest(all.iter().map(CompactString::as_str));
    let withdrawn = before.withdrawn.clone();
    if open.is_empty() || given.contains(&digest.as_str()) {
        approved.extend(all);
        return Approvals { pending: None, approved, counted: 0, withdrawn };
    }
    open.into_iter().for_each(|(index, hold, _)| verdicts[index] = Verdict::Hold(hold));
    let counted = too_many.filter(|_| before.counted > 0 || !approved.is_empty());
    Approvals { pending: Some(digest), approved, counted: counted.unwrap_or(0), withdrawn }
}

//! Which revision an owner should have, over time: what was attempted, where a rollback goes, and
//! how far a revision has come through the stages of a set.

pub mod history;
pub mod pin;
pub mod revision;
pub mod rollback;
pub mod stages;

use std::collections::BTreeMap;

pub use history::History;
pub use pin::Pin;
use serde_json::{Value, json};

use crate::manifest::Meta;

/// On an owner or a set: the digests of the changes that may go ahead, set apart by commas.
pub const APPROVE: &str = "holdfast.dev/approve";
/// `DIGESTS USER`. It repeats the digests, so that it never names the giver of a later approval.
const APPROVED_BY: &str = "holdfast.dev/approved-by";

/// Who has approved `digest`, if anyone has.
pub fn approver(meta: &Meta, digest: &str) -> Option<String> {
    let given = meta.annotation(APPROVE)?;
    let named =
        meta.annotation(APPROVED_BY).and_then(|it| it.strip_prefix(given)?.strip_prefix(' '));
    let user = named.unwrap_or("an annotation").chars().take(200).collect();
    given.split(',').any(|it| it.trim() == digest).then_some(user)
}

/// The merge patch that sets `annotations`. Where they approve a change, it names `user`.
pub fn approval(annotations: &BTreeMap<&str, String>, user: Option<&str>) -> Value {
    let mut patch = json!({"metadata": {"annotations": annotations}});
    if let Some(digests) = annotations.get(APPROVE) {
        patch["metadata"]["annotations"][APPROVED_BY] =
            json!(user.map(|user| format!("{digests} {user}")));
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_names_only_the_one_who_gave_it() {
        let patch = approval(&[(APPROVE, "aa,bb".into())].into(), Some("ann"));
        let mut meta: Meta = serde_json::from_value(patch["metadata"].clone()).unwrap();
        assert_eq!((approver(&meta, "bb").as_deref(), approver(&meta, "a")), (Some("ann"), None));
        meta.annotations.insert(APPROVE.into(), "cc".into());
        assert_eq!(approver(&meta, "cc").as_deref(), Some("an annotation"));
    }
}

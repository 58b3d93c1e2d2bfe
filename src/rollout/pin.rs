//! The annotations that hold an owner at one revision.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::revision::{is_same, short};
use crate::manifest::Meta;

pub const PIN: &str = "holdfast.dev/pin";
/// A [`Rollback`] in JSON, beside the pin that it has set.
pub const ROLLBACK: &str = "holdfast.dev/rollback";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub revision: String,
    /// `None` for a pin that was set by hand.
    pub rollback: Option<Rollback>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollback {
    pub format: u32,
    pub to: String,
    pub from: String,
    /// `None` for an automatic one.
    pub by: Option<String>,
    pub why: String,
    /// What `to` is known to build to. That needs no further approval.
    pub build: Option<String>,
    /// The revisions and the builds that do not end the pin.
    pub rejected: Vec<String>,
    /// No revision ends it.
    pub hold: bool,
    /// The commits to revert, as Git takes them.
    pub revert: Option<String>,
}

impl Pin {
    /// A rollback in another format, or to another revision, leaves a pin that only a person ends.
    pub fn of(meta: &Meta) -> Option<Self> {
        let revision = meta.annotation(PIN).map(str::trim).filter(|it| !it.is_empty())?;
        let rollback =
            meta.annotation(ROLLBACK).and_then(|it| serde_json::from_str::<Rollback>(it).ok());
        let rollback = rollback.filter(|it| it.format == FORMAT && it.to == revision);
        Some(Self { revision: revision.into(), rollback })
    }

    /// The merge patch that ends any pin.
    pub fn ending() -> Value {
        json!({"metadata": {"annotations": {PIN: null, ROLLBACK: null}}})
    }

    /// The same, where a pin was removed by hand. Its rollback must not pass for that of the next.
    pub fn tidying(meta: &Meta) -> Option<Value> {
        (meta.annotation(ROLLBACK).is_some() && Self::of(meta).is_none()).then(Self::ending)
    }

    /// Whether anything but a person ends it.
    pub fn may_end(&self) -> bool {
        self.rollback.as_ref().is_some_and(|it| !it.hold)
    }

    /// Whether `revision` could end it, depending on what it builds to.
    pub fn may_end_with(&self, revision: &str) -> bool {
        let mut rejected = self.rollback.iter().flat_map(|it| &it.rejected);
        self.may_end() && !rejected.any(|known| is_same(known, revision))
    }

    pub fn ends_with(&self, revision: &str, build: &str) -> bool {
        self.may_end_with(revision) && self.may_end_with(build)
    }

    /// Whether the rollback was made for just this build.
    pub fn covers(&self, build: &str) -> bool {
        self.rollback.as_ref().is_some_and(|it| it.build.as_deref() == Some(build))
    }

    /// Has no revision end it.
    pub fn hold(&mut self) {
        self.rollback.iter_mut().for_each(|it| it.hold = true);
    }

    pub fn is_automatic(&self) -> bool {
        self.rollback.as_ref().is_some_and(|it| it.by.is_none())
    }

    /// From what to what, and by whom.
    pub fn headline(&self) -> String {
        let to = short(&self.revision);
        let Some(Rollback { from, by, .. }) = &self.rollback else {
            return format!("pinned to {to} by the annotation {PIN}");
        };
        let by = by.as_ref().map(|user| format!(" by {user}")).unwrap_or_default();
        match is_same(from, &self.revision) {
            true => format!("pinned to {to}{by}"),
            false => format!("rolled back from {} to {to}{by}", short(from)),
        }
    }

    /// That of the condition `RolledBack`.
    pub fn reason(&self) -> &'static str {
        match &self.rollback {
            None => "Pinned",
            Some(Rollback { by: None, .. }) => "Automatic",
            Some(_) => "Requested",
        }
    }

    pub fn revert_command(&self) -> Option<String> {
        // Anyone who may annotate can write it, and it is meant for a shell.
        let is_plain = |it: &&String| it.bytes().all(|it| it.is_ascii_hexdigit() || it == b'.');
        Some(format!("git revert {}", self.rollback.as_ref()?.revert.as_ref().filter(is_plain)?))
    }
}

impl Rollback {
    /// The merge patch that sets the pin.
    pub fn patch(&self) -> Value {
        json!({"metadata": {"annotations": {PIN: self.to, ROLLBACK: json!(self).to_string()}}})
    }
}

impl From<Rollback> for Pin {
    fn from(rollback: Rollback) -> Self {
        Self { revision: rollback.to.clone(), rollback: Some(rollback) }
    }
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.headline())?;
        self.rollback
            .iter()
            .filter(|it| !it.why.is_empty())
            .try_for_each(|it| write!(f, ": {}", it.why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released holdfasts store this, so it must never be edited to suit the code.
    const FORMAT_1: &str = r#"{"format":1,"to":"main@sha1:aa","from":"main@sha1:bb","by":null,"why":"it crashed",
        "build":"sha256:0a","rejected":["main@sha1:bb","sha256:0b"],"hold":false,"revert":"aa..bb"}"#;

    fn pin(revision: &str, rollback: &str) -> Pin {
        let annotations =
            [(PIN.into(), revision.into()), (ROLLBACK.into(), rollback.into())].into();
        Pin::of(&Meta { annotations, ..Meta::default() }).unwrap()
    }

    #[test]
    fn a_rollback_of_format_1_opens_whole() {
        let rollback = pin("main@sha1:aa", FORMAT_1).rollback;
        assert_eq!(json!(rollback), serde_json::from_str::<Value>(FORMAT_1).unwrap());
    }

    #[test]
    fn only_a_new_revision_that_builds_otherwise_ends_a_pin() {
        let held = FORMAT_1.replace(r#""hold":false"#, r#""hold":true"#);
        let newer = FORMAT_1.replace(r#""format":1"#, r#""format":2"#);
        for (to, rollback, revision, build, expected) in [
            ("main@sha1:aa", FORMAT_1, "main@sha1:cc", "sha256:0c", true),
            ("main@sha1:aa", FORMAT_1, "main@sha1:cc", "sha256:0a", true),
            ("main@sha1:aa", FORMAT_1, "main@sha1:cc", "sha256:0b", false),
            ("main@sha1:aa", FORMAT_1, "next@sha1:bb", "sha256:0c", false),
            ("main@sha1:aa", &held, "main@sha1:cc", "sha256:0c", false),
            ("main@sha1:aa", &newer, "main@sha1:cc", "sha256:0c", false),
            ("main@sha1:aa", "{", "main@sha1:cc", "sha256:0c", false),
            ("main@sha1:99", FORMAT_1, "main@sha1:cc", "sha256:0c", false),
        ] {
            assert_eq!(
                pin(to, rollback).ends_with(revision, build),
                expected,
                "{to} {revision} {build} {rollback}"
            );
        }
    }

    #[test]
    fn only_commits_reach_the_command_to_run() {
        assert_eq!(pin("main@sha1:aa", FORMAT_1).revert_command().unwrap(), "git revert aa..bb");
        assert_eq!(
            pin("main@sha1:aa", &FORMAT_1.replace("aa..bb", "aa; id")).revert_command(),
            None
        );
    }
}

//! The labels and annotations by which an object asks for special treatment, parsed once.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest::Meta;

pub const PAUSED: &str = "holdfast.dev/paused";
pub const PAUSED_UNTIL: &str = "holdfast.dev/paused-until";
pub const PAUSED_REASON: &str = "holdfast.dev/paused-reason";
pub const PAUSED_BY: &str = "holdfast.dev/paused-by";
/// `spec.suspend` was set with the pause, for the flux CLI to see and to end. The value is a digest
/// of the rest of the spec.
pub const PAUSED_WITH_SUSPEND: &str = "holdfast.dev/paused-with-suspend";

const HELM_POLICY: &str = "helm.sh/resource-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const FLUX_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const FLUX_FORCE: &str = "kustomize.toolkit.fluxcd.io/force";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Markers {
    pub protection: Protection,
    pub strategy: Strategy,
    /// Overrides `spec.force`.
    pub force: Option<bool>,
    pub hook: bool,
}

/// The markers that stand between an object and its deletion. The record stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Protection {
    pub keep: bool,
    /// Flux's way to pause: the object is no longer managed once it leaves Git.
    pub ignore: bool,
    pub pause: Option<Box<Pause>>,
    /// Its deletion needs approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confirm: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    pub until: Option<DateTime<Utc>>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    /// Undo what kubectl added.
    #[default]
    Override,
    Merge,
    IfNotPresent,
}

/// Where in an object's metadata a marker stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Labels,
    Annotations,
}

impl Section {
    pub const BOTH: [Self; 2] = [Self::Labels, Self::Annotations];

    pub fn field(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }
}

impl Markers {
    /// Reads an object's `metadata`. Any marker counts as a label too, and in any letter case.
    pub fn parse(metadata: &Value) -> Self {
        let entries = Section::BOTH
            .iter()
            .filter_map(|section| metadata[section.field()].as_object())
            .flatten();
        let entries = entries.filter_map(|(key, value)| Some((key.as_str(), text(value)?)));
        Self { hook: super::hooks::is_hook(metadata), ..Self::from_entries(entries) }
    }

    /// The same from typed metadata, except `hook`.
    pub fn of(meta: &Meta) -> Self {
        let entries = meta.labels.iter().chain(&meta.annotations);
        Self::from_entries(entries.map(|(key, value)| (key.as_str(), value.as_str())))
    }

    fn from_entries<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut markers, mut pause, mut paused) = (Self::default(), Pause::default(), false);
        for (key, value) in entries {
            let is = |marker: &str| key.eq_ignore_ascii_case(marker);
            markers.protection.keep |= keeps(key, value);
            markers.protection.ignore |= ignores(key, value);
            markers.protection.confirm |= argo_says(key, value, "confirm");
            if is(PAUSED) {
                paused |= says(value, "true");
            } else if is(PAUSED_UNTIL) {
                // An end that cannot be read is no end.
                pause.until = value.trim().parse().ok();
            } else if is(PAUSED_BY) {
                pause.by = Some(value.into());
            } else if is(PAUSED_REASON) {
                pause.reason = Some(value.into());
            } else if is(FLUX_SSA) && says(value, "merge") {
                markers.strategy = Strategy::Merge;
            } else if is(FLUX_SSA) && says(value, "ifnotpresent") {
                markers.strategy = Strategy::IfNotPresent;
            } else if is(FLUX_FORCE) && says(value, "disabled") {
                markers.force = Some(false);
            } else if is(FLUX_FORCE) && says(value, "enabled") {
                markers.force.get_or_insert(true);
            }
        }
        markers.protection.pause = paused.then(|| Box::new(pause));
        markers
    }
}

impl Protection {
    pub fn pause_at(&self, now: DateTime<Utc>) -> Option<&Pause> {
        self.pause.as_deref().filter(|pause| pause.is_active(now))
    }

    pub fn protects_at(&self, now: DateTime<Utc>) -> bool {
        self.keep || self.ignore || self.pause_at(now).is_some()
    }

    /// All that either asks for, with the pause that ends last.
    pub fn with(&self, other: &Self) -> Self {
        let pauses = other.pause.iter().chain(&self.pause);
        Self {
            keep: self.keep || other.keep,
            ignore: self.ignore || other.ignore,
            pause: pauses.max_by_key(|pause| (pause.until.is_none(), pause.until)).cloned(),
            confirm: self.confirm || other.confirm,
        }
    }

    /// Whether `self` gives all the protection that `other` asks for.
    pub fn covers(&self, other: &Self) -> bool {
        self.keep >= other.keep
            && self.ignore >= other.ignore
            && self.confirm >= other.confirm
            && (other.pause.is_none() || self.pause == other.pause)
    }
}

impl Pause {
    /// The pause annotations of a live object, whether or not their time is up.
    pub fn of(meta: &Meta) -> Option<Self> {
        Markers::of(meta).protection.pause.map(|pause| *pause)
    }

    /// The same, while it is in force.
    pub fn at(meta: &Meta, now: DateTime<Utc>) -> Option<Self> {
        Self::of(meta).filter(|pause| pause.is_active(now))
    }

    /// The pause in force on an object that also has `spec.suspend`.
    pub fn or_suspension(meta: &Meta, is_suspended: bool, now: DateTime<Utc>) -> Option<Self> {
        let pause = Self::at(meta, now);
        match is_suspended {
            true => pause.filter(|it| it.until.is_none()).or(Some(Self::default())),
            false => pause,
        }
    }

    /// The merge patch that settles a pause with `spec.suspend` after an edit. `flux resume` clears
    /// that field and changes no other: an edit that does more was not meant as a resume.
    pub fn settling(
        meta: &Meta,
        is_suspended: bool,
        spec_digest: impl Fn() -> String,
    ) -> Option<Value> {
        let (noted, digest) = (meta.annotation(PAUSED_WITH_SUSPEND)?, spec_digest());
        let noting = |value: Option<&str>| json!({"metadata": {"annotations": {PAUSED_WITH_SUSPEND: value}}});
        match (Self::of(meta), is_suspended) {
            (Some(_), true) => (noted != digest).then(|| noting(Some(&digest))),
            (Some(_), false) if noted != digest => Some(noting(None)),
            _ => Some(Self::ending(is_suspended)),
        }
    }

    /// The merge patch that ends a pause, and with `unsuspend` a suspension.
    pub fn ending(unsuspend: bool) -> Value {
        let cleared = json!({PAUSED: null, PAUSED_UNTIL: null, PAUSED_REASON: null, PAUSED_BY: null, PAUSED_WITH_SUSPEND: null});
        let mut patch = json!({"metadata": {"annotations": cleared, "labels": cleared}});
        if unsuspend {
            patch["spec"] = json!({"suspend": null});
        }
        patch
    }

    pub fn is_active(&self, now: DateTime<Utc>) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

/// `paused until 2026-01-01T00:00:00Z: the reason (by ann)`
impl std::fmt::Display for Pause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("paused")?;
        if let Some(until) = self.until {
            write!(f, " until {}", until.to_rfc3339_opts(chrono::SecondsFormat::Secs, true))?;
        }
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))?;
        self.by.iter().try_for_each(|user| write!(f, " (by {user})"))
    }
}

/// Whether a label or annotation that someone else set must outlive our applies.
pub fn is_preserved(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key.starts_with("holdfast.dev/")
        || ["/paused", "/requestedat", "/restartedat"].iter().any(|end| key.ends_with(end))
        || [HELM_POLICY, ARGO_OPTIONS, FLUX_PRUNE, FLUX_RECONCILE, FLUX_SSA].contains(&key.as_str())
}

/// Whether this value keeps or pauses something, for holdfast or for another operator.
pub fn is_protective(key: &str, value: &str) -> bool {
    keeps(key, value)
        || ignores(key, value)
        || argo_says(key, value, "confirm")
        || (key.to_ascii_lowercase().ends_with("/paused") && !says(value, "false"))
}

fn keeps(key: &str, value: &str) -> bool {
    let is = |marker: &str| key.eq_ignore_ascii_case(marker);
    (is(HELM_POLICY) && says(value, "keep"))
        || (is(FLUX_PRUNE) && says(value, "disabled"))
        || argo_says(key, value, "false")
}

/// Whether Argo CD's option `Prune` or `Delete` is set to `word`.
fn argo_says(key: &str, value: &str, word: &str) -> bool {
    let mut options = value.split(',').filter_map(|option| option.split_once('='));
    key.eq_ignore_ascii_case(ARGO_OPTIONS)
        && options.any(|(name, on)| (says(name, "prune") || says(name, "delete")) && says(on, word))
}

fn ignores(key: &str, value: &str) -> bool {
    (key.eq_ignore_ascii_case(FLUX_RECONCILE) && says(value, "disabled"))
        || (key.eq_ignore_ascii_case(FLUX_SSA) && says(value, "ignore"))
}

fn says(value: &str, word: &str) -> bool {
    value.trim().eq_ignore_ascii_case(word)
}

/// Whoever forgets the quotes around `true` still means it.
fn text(value: &Value) -> Option<&str> {
    value.as_str().or((value == true).then_some("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keep_is_understood_in_every_form() {
        for (key, value, keep) in [
            (HELM_POLICY, "keep", true),
            ("Helm.sh/Resource-Policy", " Keep ", true),
            (HELM_POLICY, "delete", false),
            (FLUX_PRUNE, "DISABLED", true),
            (FLUX_PRUNE, "enabled", false),
            (ARGO_OPTIONS, "Validate=false, prune=False", true),
            (ARGO_OPTIONS, "Delete=false", true),
            (ARGO_OPTIONS, "PruneLast=false,Prune=true", false),
        ] {
            for section in Section::BOTH {
                let markers = Markers::parse(&json!({section.field(): {key: value}}));
                assert_eq!(markers.protection.keep, keep, "{key}: {value}");
            }
        }
    }

    #[test]
    fn a_pause_ends_only_at_a_time_that_can_be_read() {
        let now = "2026-06-01T12:00:00Z".parse().unwrap();
        for (until, active) in
            [("2026-06-01T13:00:00Z", true), ("2026-06-01T13:00:00+02:00", false), ("noon", true)]
        {
            let markers =
                Markers::parse(&json!({"annotations": {PAUSED: "True", PAUSED_UNTIL: until}}));
            assert_eq!(markers.protection.pause_at(now).is_some(), active, "{until}");
        }
    }
}

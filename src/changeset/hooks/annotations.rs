//! Helm's and Argo CD's annotations, read into one vocabulary.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Kind;
use crate::manifest::{ARGO_HOOK, HELM_HOOK};

const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_POLICY: &str = "helm.sh/hook-delete-policy";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
const ARGO_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

/// What each word means. `None` is valid, and never runs.
const HELM_EVENTS: &[(&str, Option<Event>)] = &[
    ("pre-install", Some(Event::PreInstall)),
    ("post-install", Some(Event::PostInstall)),
    ("pre-upgrade", Some(Event::PreUpgrade)),
    ("post-upgrade", Some(Event::PostUpgrade)),
    ("pre-delete", Some(Event::PreDelete)),
    ("post-delete", Some(Event::PostDelete)),
    ("pre-rollback", Some(Event::PreRollback)),
    ("post-rollback", Some(Event::PostRollback)),
    ("test", Some(Event::Test)),
    ("test-success", Some(Event::Test)),
    ("test-failure", None),
];
const ARGO_EVENTS: &[(&str, Option<Event>)] = &[
    ("PreSync", Some(Event::PreSync)),
    ("Sync", Some(Event::Sync)),
    ("PostSync", Some(Event::PostSync)),
    ("SyncFail", Some(Event::SyncFail)),
    ("PreDelete", Some(Event::PreDelete)),
    ("PostDelete", Some(Event::PostDelete)),
    ("Skip", None),
];
const HELM_POLICIES: &[(&str, Deletion)] = &[
    ("before-hook-creation", Deletion::BeforeNextRun),
    ("hook-succeeded", Deletion::OnSuccess),
    ("hook-failed", Deletion::OnFailure),
];
const ARGO_POLICIES: &[(&str, Deletion)] = &[
    ("BeforeHookCreation", Deletion::BeforeNextRun),
    ("HookSucceeded", Deletion::OnSuccess),
    ("HookFailed", Deletion::OnFailure),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hook {
    pub events: Vec<Event>,
    pub weight: i64,
    /// Within one weight, Argo CD goes by kind before name, and Helm by name.
    pub goes_by_kind: bool,
    deletions: Vec<Deletion>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Deletion {
    BeforeNextRun,
    OnSuccess,
    OnFailure,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreDelete,
    PostDelete,
    PreRollback,
    PostRollback,
    Test,
    #[serde(rename = "PreSync")]
    PreSync,
    #[serde(rename = "Sync")]
    Sync,
    #[serde(rename = "PostSync")]
    PostSync,
    #[serde(rename = "SyncFail")]
    SyncFail,
}

/// When a hook runs, seen from the apply or the deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Moment {
    Before,
    During,
    After,
    WhenHealthy,
    OnFailure,
}

impl Hook {
    /// Reads the `metadata` of a hook. Argo CD's annotations win over Helm's, as they do there.
    pub fn parse(metadata: &Value) -> Result<Self, String> {
        let either = |argo, helm| if text(metadata, argo).is_some() { argo } else { helm };
        let events = match either(ARGO_HOOK, HELM_HOOK) {
            ARGO_HOOK => words(metadata, ARGO_HOOK, ARGO_EVENTS)?,
            key => words(metadata, key, HELM_EVENTS)?,
        };
        let mut deletions = words(metadata, HELM_POLICY, HELM_POLICIES)?;
        deletions.extend(words(metadata, ARGO_POLICY, ARGO_POLICIES)?);
        Ok(Self {
            events: events.into_iter().flatten().collect(),
            weight: number(metadata, either(ARGO_WAVE, HELM_WEIGHT))?.unwrap_or(0),
            goes_by_kind: either(ARGO_HOOK, HELM_HOOK) == ARGO_HOOK,
            deletions,
        })
    }

    /// The same as Helm itself reads it: with no regard for Argo CD, and past all that is unknown.
    pub fn parse_as_helm(metadata: &Value) -> Self {
        Self {
            events: known_words(metadata, HELM_HOOK, HELM_EVENTS).flat_map(|it| it.1).collect(),
            weight: number(metadata, HELM_WEIGHT).ok().flatten().unwrap_or(0),
            goes_by_kind: false,
            deletions: known_words(metadata, HELM_POLICY, HELM_POLICIES).map(|it| it.1).collect(),
        }
    }

    /// Its delete policies, in Helm's words.
    pub fn helm_policies(&self) -> impl Iterator<Item = &'static str> {
        HELM_POLICIES.iter().filter(|(_, it)| self.deletions.contains(it)).map(|(word, _)| *word)
    }

    pub fn is_deleted_on_success(&self) -> bool {
        self.deletions.contains(&Deletion::OnSuccess)
    }

    pub fn is_deleted_on_failure(&self) -> bool {
        self.deletions.contains(&Deletion::OnFailure)
    }

    pub fn runs_in(&self, kind: Kind) -> bool {
        self.events.iter().any(|event| event.is_part_of(kind))
    }
}

impl Event {
    pub fn moment(self) -> Moment {
        match self {
            Self::PreInstall
            | Self::PreUpgrade
            | Self::PreDelete
            | Self::PreRollback
            | Self::PreSync => Moment::Before,
            Self::Sync => Moment::During,
            Self::PostInstall
            | Self::PostUpgrade
            | Self::PostDelete
            | Self::PostRollback
            | Self::Test => Moment::After,
            Self::PostSync => Moment::WhenHealthy,
            Self::SyncFail => Moment::OnFailure,
        }
    }

    pub fn is_part_of(self, kind: Kind) -> bool {
        match self {
            Self::PreInstall | Self::PostInstall => kind == Kind::Install,
            Self::PreUpgrade | Self::PostUpgrade => kind == Kind::Upgrade,
            Self::PreDelete | Self::PostDelete => kind == Kind::Delete,
            Self::PreRollback | Self::PostRollback => kind == Kind::Rollback,
            Self::Test => kind == Kind::Test,
            _ => matches!(kind, Kind::Install | Kind::Upgrade),
        }
    }

    /// When what succeeded is cleared away. Later hooks may need it: Helm keeps it until its event
    /// is over, and Argo CD until the sync is.
    pub fn cleared_after(self) -> Moment {
        match self {
            Self::PreSync | Self::Sync => Moment::WhenHealthy,
            _ => self.moment(),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub fn is_hook(metadata: &Value) -> bool {
    text(metadata, ARGO_HOOK).is_some() || is_helm_hook(metadata)
}

/// Helm 2's `crd-install` marks an ordinary CRD.
pub fn is_helm_hook(metadata: &Value) -> bool {
    text(metadata, HELM_HOOK).is_some_and(|events| events != "crd-install")
}

/// The sync wave of an object that is no hook.
pub fn wave(metadata: &Value) -> Result<Option<i64>, String> {
    number(metadata, ARGO_WAVE)
}

/// An annotation that is blank counts as absent, as a template leaves it when a value is unset.
fn text(metadata: &Value, key: &str) -> Option<String> {
    match &metadata["annotations"][key] {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

fn number(metadata: &Value, key: &str) -> Result<Option<i64>, String> {
    let parse =
        |text: String| text.parse().map_err(|_| format!("{key}: {text:?} is not a whole number"));
    text(metadata, key).map(parse).transpose()
}

fn known_words<'a, T: Copy>(
    metadata: &Value,
    key: &str,
    known: &'a [(&'a str, T)],
) -> impl Iterator<Item = (&'a str, T)> {
    let list = text(metadata, key).unwrap_or_default();
    let is_listed =
        move |name: &str| list.split(',').any(|it| it.trim().eq_ignore_ascii_case(name));
    known.iter().copied().filter(move |(name, _)| is_listed(name))
}

fn words<T: Copy>(metadata: &Value, key: &str, known: &[(&str, T)]) -> Result<Vec<T>, String> {
    let look_up = |word: &str| {
        let found = known.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            format!("{key}: {word:?} is unknown; use any of {}", names.join(", "))
        })
    };
    let list = text(metadata, key).unwrap_or_default();
    list.split(',').map(str::trim).filter(|word| !word.is_empty()).map(look_up).collect()
}

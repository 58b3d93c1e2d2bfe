//! One thing to tell, and the words that all types of Provider share.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::kustomization::PRUNE_HELD;
use crate::api::sync_policy::APPROVAL_NEEDED;
use crate::api::{Alert, Kind as _, KustomizationSet, Object, Plan, shorten};
use crate::changeset::OwnerKind;
use crate::cluster::events::{METADATA_PREFIX, Recorded, Severity, timestamp};
use crate::cluster::leader_election::IDENTITY;

/// The key of the metadata of an event that is for commit statuses, and not for people.
pub const COMMIT_STATUS: &str = "commit_status";
const NEVER_SENT: [&str; 3] = ["token", "digest", "checksum"];
const MOST_FIELDS: usize = 10;
const MOST_CHANGES: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// It is no failure, or none that lasts.
    Once,
    Begins,
    Lasts,
    /// The message is still that of the failure, for the Providers that resolve one by it.
    Ends,
    /// The message tells people of that end.
    Recovered,
}

#[derive(Clone)]
pub struct Message {
    pub recorded: Arc<Recorded>,
    pub phase: Phase,
    /// Of a recovery: the reasons of the failures that have ended.
    pub ended: Vec<&'static str>,
    /// Whether its object has a failure now, of which its Alert was told.
    pub is_failing: bool,
    pub alert: Option<Arc<Object<Alert>>>,
    /// Of a summary: how many objects it stands for.
    pub objects: Option<usize>,
    /// Of a summary, and of the end of what it told: what they have in common.
    pub group: Option<String>,
}

impl Message {
    pub fn new(recorded: Arc<Recorded>, phase: Phase) -> Self {
        let is_failing = matches!(phase, Phase::Begins | Phase::Lasts);
        Self {
            recorded,
            phase,
            ended: Vec::new(),
            is_failing,
            alert: None,
            objects: None,
            group: None,
        }
    }

    pub fn is_error(&self) -> bool {
        self.recorded.event.severity == Severity::Warning
    }

    pub fn is_commit_status(&self) -> bool {
        self.recorded.own_metadata().any(|(key, _)| key == COMMIT_STATUS)
    }

    /// `kustomization/apps.flux-system`
    pub fn title(&self) -> String {
        let Recorded { resource, meta, .. } = &*self.recorded;
        let more = self.objects.map(|count| format!(" and {} more", count - 1)).unwrap_or_default();
        format!("{}/{}.{}{more}", resource.kind.to_lowercase(), meta.name, meta.namespace)
    }

    /// Flux's controller of the kind, which routes and channels know.
    pub fn controller(&self) -> &'static str {
        let resource = &self.recorded.resource;
        match (&*resource.kind, &*resource.group) {
            ("Kustomization", _) => OwnerKind::Kustomization.manager(),
            ("HelmRelease", _) => OwnerKind::HelmRelease.manager(),
            ("ArtifactGenerator" | "ExternalArtifact", _) => "source-watcher",
            (_, crate::api::source::GROUP) => "source-controller",
            _ => "holdfast",
        }
    }

    /// The event's own message, and for a failure what the revision had changed by then.
    /// The middle gives way, since the cause comes last.
    pub fn text(&self, limit: usize) -> String {
        let changes = self.changes().map(|it| format!("\n\nChanged:\n{it}")).unwrap_or_default();
        let (text, limit) = (&self.recorded.event.message, limit.saturating_sub(changes.len()));
        if text.len() <= limit {
            return format!("{text}{changes}");
        }
        let end = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
        format!("{}{end}{changes}", shorten(text, limit / 2))
    }

    fn changes(&self) -> Option<String> {
        let changes = &self.recorded.details.changes;
        (self.phase == Phase::Begins && !changes.is_empty()).then(|| shorten(changes, MOST_CHANGES))
    }

    /// As Flux has it: the object's annotations, then the Alert's, then the controller's.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        let annotations = self.recorded.meta.annotations.iter();
        let annotated = annotations
            .filter_map(|(key, value)| Some((key.strip_prefix(METADATA_PREFIX)?, &**value)));
        let spec = self.alert.as_ref().and_then(|alert| alert.spec.as_ref().ok());
        let of_alert =
            spec.iter().flat_map(|it| &it.event_metadata).map(|(key, value)| (&**key, &**value));
        let summary = spec.and_then(|it| Some(("summary", it.summary.as_deref()?)));
        let all = annotated.chain(of_alert).chain(summary).chain(self.recorded.own_metadata());
        all.filter(|(key, _)| !NEVER_SENT.contains(key))
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    /// What holdfast adds: the commit, and the command to run next.
    pub fn additions(&self) -> Vec<(&'static str, String)> {
        let commit = self.recorded.details.commit.iter();
        let commit =
            commit.flat_map(|it| [("subject", it.subject.clone()), ("author", it.author.clone())]);
        commit.chain(self.next().map(|command| ("next", command))).collect()
    }

    fn next(&self) -> Option<String> {
        let Recorded { resource, meta, event, .. } = &*self.recorded;
        let object =
            format!("{}/{} -n {}", resource.kind.to_lowercase(), meta.name, meta.namespace);
        match event.reason {
            _ if self.objects.is_some() => {
                self.is_error().then(|| "holdfast get -A --failing".into())
            }
            "Paused" => Some(format!("holdfast resume {object}")),
            PRUNE_HELD | APPROVAL_NEEDED => Some(format!("holdfast approve {object}")),
            _ if !self.is_error() => None,
            _ if resource.kind == "ArtifactGenerator" => Some(format!("kubectl describe {object}")),
            _ => Some(format!("holdfast get {object}")),
        }
    }

    /// For a chat: no more, and none longer, than any of them takes.
    pub fn fields(&self) -> Vec<(String, String)> {
        let own = self.additions().into_iter().map(|(key, value)| (key.to_owned(), value));
        let all = own.chain(self.metadata()).filter(|(_, value)| !value.trim().is_empty());
        all.take(MOST_FIELDS)
            .map(|(key, value)| (shorten(&key, 40), shorten(&value, 200)))
            .collect()
    }

    /// Flux's event, with more in its metadata.
    pub fn as_event(&self) -> Value {
        let Recorded { event, time, .. } = &*self.recorded;
        let own = self.additions().into_iter().chain(self.changes().map(|it| ("changes", it)));
        let own = own.chain(self.objects.map(|count| ("objects", count.to_string())));
        let metadata = BTreeMap::from_iter(
            own.map(|(key, value)| (key.to_owned(), value)).chain(self.metadata()),
        );
        json!({
            "involvedObject": self.recorded.involved(), "severity": event.severity.in_flux(),
            "timestamp": timestamp(*time), "message": event.message, "reason": event.reason,
            "metadata": metadata, "reportingController": self.controller(), "reportingInstance": *IDENTITY,
        })
    }
}

/// Flux's CRD of Alert cannot name these kinds.
pub fn is_unknown_to_flux(kind: &str) -> bool {
    [Plan::KIND, KustomizationSet::KIND].contains(&kind)
}

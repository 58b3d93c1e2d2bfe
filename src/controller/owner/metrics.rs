//! What the controller of Kustomizations and HelmReleases tells Prometheus.

use chrono::Utc;

use super::Controller;
use crate::changeset::OwnerKind;
use crate::controller::metrics::{Measured, ObjectCounts, Sample};
use crate::controller::runtime::Reconciler;
use crate::delivery::{Outcome, OwnerObject};
use crate::rollout::Pin;
use crate::sync::record::NoteState;

impl Measured for Controller {
    fn samples(&self) -> Vec<Sample> {
        // For as long as helm-controller runs, it has these series.
        let is_ours = |kind: &OwnerKind| *kind == OwnerKind::Kustomization || self.may_work(*kind);
        let all =
            OwnerKind::ALL.into_iter().filter(is_ours).flat_map(|kind| self.caches.all(kind, None));
        let (mine, now) = (all.filter(|object| self.context.is_mine(object.meta())), Utc::now());
        mine.map(|object| {
            Sample::new(&object, object.status().conditions, object.pause(now).is_some())
                .with(self.counts(&object))
                .pinned(Pin::of(object.meta()).as_ref())
        })
        .collect()
    }
}

impl Controller {
    fn counts(&self, object: &OwnerObject) -> ObjectCounts {
        let record = self.caches.watched_record(&object.owner()).unwrap_or_default().record;
        ObjectCounts {
            managed: object.listed().map_or(0, |it| it.len()),
            held: record.notes_in(NoteState::Held).count(),
            drifted: record
                .notes_in(NoteState::Contested)
                .chain(record.notes_in(NoteState::Drifted))
                .count(),
        }
    }

    /// `object` is the owner as it was before the run.
    pub(super) fn count(&self, object: &OwnerObject, outcome: &Outcome) {
        outcome
            .ended
            .iter()
            .for_each(|it| self.context.metrics.attempted(object.kind().name(), *it));
        let Some(report) = outcome.report() else { return };
        let corrections = report.writes().filter(|change| change.action.undoes_drift());
        let (metrics, corrections) = (&self.context.metrics, corrections.count());
        metrics.corrected(&Self::subject(&object.owner()), corrections);
        // A new Kustomization may apply a commit of any age, which says nothing about speed.
        let is_newest = outcome.release.is_none() && !outcome.is_pinned && object.stage().is_none();
        let Some(artifact) = outcome.artifact.as_ref().filter(|_| is_newest) else { return };
        let applied_before = object.status().applied_revision;
        if applied_before.is_some_and(|revision| revision != artifact.revision)
            && report.is_complete()
            && report.writes().count() > corrections
        {
            metrics.delivered((Utc::now() - artifact.committed).to_std().unwrap_or_default());
        }
    }
}

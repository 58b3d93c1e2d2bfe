//! What the Kustomization controller tells Prometheus.

use chrono::Utc;

use super::Controller;
use crate::api::{Kustomization, Object};
use crate::changeset::Owner;
use crate::controller::metrics::{Measured, ObjectCounts, Sample, Subject};
use crate::delivery::Outcome;

use crate::sync::record::NoteState;

impl Measured for Controller {
    fn samples(&self) -> Vec<Sample> {
        let (all, now) = (self.caches.kustomizations.all(), Utc::now());
        let mine = all.iter().filter(|object| self.context.is_mine(&object.meta));
        mine.map(|object| {
            Sample::new(object, &object.status.conditions, object.pause(now).is_some())
                .with(self.counts(object))
        })
        .collect()
    }
}

impl Controller {
    fn counts(&self, object: &Object<Kustomization>) -> ObjectCounts {
        let record = self
            .caches
            .watched_record(&Owner::kustomization(object.meta.key()))
            .unwrap_or_default()
            .record;
        ObjectCounts {
            managed: object.status.inventory.as_ref().map_or(0, |it| it.entries.len()),
            held: record.notes_in(NoteState::Held).count(),
            drifted: record
                .notes_in(NoteState::Contested)
                .chain(record.notes_in(NoteState::Drifted))
                .count(),
        }
    }

    /// `object` is the Kustomization as it was before the run.
    pub(super) fn count(&self, object: &Object<Kustomization>, outcome: &Outcome) {
        let (Some(report), Some(artifact)) = (outcome.report(), &outcome.artifact) else { return };
        let corrections = report.writes().filter(|change| change.action.undoes_drift());
        let (metrics, corrections) = (&self.context.metrics, corrections.count());
        metrics.corrected(&Subject::of::<Kustomization>(&object.meta.key()), corrections);

        // A new Kustomization may apply a commit of any age, which says nothing about speed.
        let applied_before = object.status.last_applied_revision.as_ref();
        if applied_before.is_some_and(|revision| *revision != artifact.revision)
            && report.is_complete()
            && report.writes().count() > corrections
        {
            metrics.delivered((Utc::now() - artifact.committed).to_std().unwrap_or_default());
        }
    }
}

//! What the source controller tells Prometheus.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::{SourceKey, Sources};
use crate::api::kustomization::SourceKind;
use crate::changeset::Pause;
use crate::controller::metrics::{Measured, Sample};

impl Measured for Sources {
    fn samples(&self) -> Vec<Sample> {
        let all = self.repositories.all();
        let polled = all.iter().filter(|repository| self.polls(repository));
        polled
            .map(|repository| {
                let paused = Pause::of(&repository.meta).is_some_and(|it| it.is_active(Utc::now()))
                    || repository.spec.as_ref().is_ok_and(|spec| spec.suspend);
                Sample::new(repository, &repository.status.conditions, paused)
            })
            .collect()
    }
}

impl Sources {
    pub(super) async fn reconcile_timed(self: Arc<Self>, key: SourceKey) -> Option<Duration> {
        let reconcile = self.clone().reconcile(key.clone());
        match key.kind {
            SourceKind::GitRepository => {
                self.context.timed(&self.repositories, &key.name, reconcile).await
            }
            _ => reconcile.await,
        }
    }
}

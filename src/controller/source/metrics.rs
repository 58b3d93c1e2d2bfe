//! What the source controller tells Prometheus.

use chrono::Utc;

use super::Sources;
use crate::controller::metrics::{Measured, Sample};

impl Measured for Sources {
    fn samples(&self) -> Vec<Sample> {
        let all = self.repositories.all();
        let polled = all.iter().filter(|repository| self.polls(repository));
        polled
            .map(|repository| {
                let paused = repository.pause(Utc::now()).is_some();
                Sample::new(repository, &repository.status.conditions, paused)
            })
            .collect()
    }
}

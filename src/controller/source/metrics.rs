//! What the source controller tells Prometheus.

use chrono::Utc;

use super::Sources;
use crate::controller::metrics::{Measured, Sample};

impl Measured for Sources {
    fn samples(&self) -> Vec<Sample> {
        let (sources, generators) = (self.stores.all(), self.stores.generators.all());
        let polled = sources.iter().filter(|source| self.polls(source) && !source.is_static());
        let polled =
            polled.map(|it| Sample::new(it, &it.status.conditions, self.pause_of(it).is_some()));
        let generators = generators.iter().filter(|generator| self.generates(generator));
        let generators = generators
            .map(|it| Sample::new(it, &it.status.conditions, it.pause(Utc::now()).is_some()));
        polled.chain(generators).collect()
    }
}

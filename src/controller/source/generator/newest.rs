//! Before a prune: whether a generator has yet to make an artifact that the objects may move to.

use chrono::Utc;

use super::Generator;
use crate::api::{ConditionStatus, Conditions};
use crate::controller::source::Sources;
use crate::controller::source::inputs::Cached;
use crate::delivery::{Age, SourceState};
use crate::source::generator::{self, Generation};
use crate::source::{SourceRef, end_of_second};

impl Sources {
    /// Of an ExternalArtifact that does not exist. It is stopped, unless one is about to make it.
    pub(in crate::controller::source) async fn state_of_absent(
        &self,
        key: &SourceRef,
        age: Age,
        depth: usize,
    ) -> SourceState {
        let name = key.name.name.as_str();
        for generator in self.stores.generators.within(&key.name.namespace) {
            let is_stopped =
                generator.meta.is_terminating() || generator.pause(Utc::now()).is_some();
            if is_stopped || !generator::may_make(&generator, name) {
                continue;
            }
            let of_sources = self.state_of_all(&generator::sources(&generator), age, depth).await;
            let generation =
                Generation::read(&generator, &Cached { sources: self, reader: None }).await;
            match generation.and_then(|it| it.plan()) {
                Ok(plan) if plan.contains_key(name) => return SourceState::Awaited,
                _ if of_sources.is_in_doubt() => return of_sources,
                Ok(_) => {}
                Err(_) => return lag_of(&generator).unwrap_or(SourceState::Awaited),
            }
        }
        SourceState::Stopped
    }
}

/// By its status, since when it has not made all that its spec says.
pub fn lag_of(generator: &Generator) -> Option<SourceState> {
    let ready = generator.status.conditions.get(Conditions::READY);
    match ready.filter(|it| it.observed_generation == generator.meta.generation) {
        Some(ready) if ready.status == ConditionStatus::True => None,
        Some(ready) if ready.status == ConditionStatus::False => {
            Some(SourceState::Failing(end_of_second(ready.last_transition_time)))
        }
        _ => Some(SourceState::Failing(Utc::now())),
    }
}

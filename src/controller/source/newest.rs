//! Before a prune: making sure that a source has no revision which we have yet to see.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Sources;
use super::generator::lag_of;
use super::inputs::Cached;
use crate::api::{ConditionStatus, Conditions, Source, SourceKind};
use crate::controller::runtime::Priority;
use crate::delivery::{Age, Newest, SourceState};
use crate::manifest::ObjectId;
use crate::source::once::{Once, Revision};
use crate::source::{self, SourceRef, Unavailable, end_of_second};

/// How long a prune waits for a source. After that it holds, and asks again later.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same for a source that was failing already.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);
const DEEPEST_UPSTREAM: usize = 4;

/// How the polls of one source have gone.
#[derive(Default)]
pub struct Polls {
    /// When the latest reconcile began.
    began: Option<Instant>,
    /// The same for the latest poll that came to an end, and the generation that it was for.
    ended: Option<(Instant, i64)>,
    answered: Option<Instant>,
    failing_since: Option<DateTime<Utc>>,
    /// For a source that another controller polls.
    resolved: Arc<tokio::sync::Mutex<Option<Resolved>>>,
}

/// When we asked a server for its newest revision, and the answer.
type Resolved = (Instant, Option<String>);

impl Polls {
    pub fn begin(&mut self) {
        self.began = Some(Instant::now());
    }

    /// `source` is as the poll found it. `asked` is when its server was, if another poll did that.
    pub fn end(&mut self, source: &Source, has_succeeded: bool, asked: Option<Instant>) {
        self.began = self.began.map(|began| asked.map_or(began, |asked| asked.min(began)));
        let generation = source.meta.generation;
        let earlier =
            self.failing_since.filter(|_| self.ended.is_some_and(|(_, of)| of == generation));
        let since = || earlier.or(failing_since(source)).unwrap_or_else(Utc::now);
        self.failing_since = (!has_succeeded).then(since);
        self.ended = self.began.map(|began| (began, generation));
        self.answered = has_succeeded.then(Instant::now);
    }
}

impl Sources {
    pub async fn newest(&self, key: &SourceRef, age: Age) -> Newest {
        let state = self.state(key, age, DEEPEST_UPSTREAM).await;
        let answered = self.states.lock().get(key).and_then(|it| it.polls.answered);
        Newest { artifact: self.artifact(key).ok(), state, answered }
    }

    /// `depth` is how far to go along the sources that it is made from.
    pub(super) fn state<'a>(
        &'a self,
        key: &'a SourceRef,
        age: Age,
        depth: usize,
    ) -> BoxFuture<'a, SourceState> {
        async move {
            let is_external = key.kind == SourceKind::ExternalArtifact;
            if self.stores.of(key.kind).verify(age.spec).await.is_err()
                || (is_external
                    && self
                        .stores
                        .generators
                        .verify(age.spec)
                        .await
                        .is_err_and(|it| it.is_transient()))
            {
                return SourceState::Failing(Utc::now());
            }
            let Some(source) = self.get(key) else {
                return if is_external {
                    self.state_of_absent(key, age, depth).await
                } else {
                    SourceState::Stopped
                };
            };
            let generator = self.stores.generator_of(&source);
            // An edit of its generator leaves its own spec as it is.
            let mut own =
                Age { revision: age.revision.or(generator.as_ref().map(|_| age.spec)), ..age };
            let upstream = if own.revision.is_some() { self.upstream(&source) } else { Vec::new() };
            let of_upstream = self.state_of_all(&upstream, age, depth).await;
            own.revision = upstream.iter().map(|it| self.answered(it)).chain(own.revision).max();
            match self.await_answer(key, own).await {
                SourceState::Current
                    if let Some(generator) = generator.filter(|it| !self.generates(it)) =>
                {
                    lag_of(&generator).unwrap_or(of_upstream)
                }
                SourceState::Current => {
                    self.compare_with_server(key, own).await.unwrap_or(of_upstream)
                }
                state => state,
            }
        }
        .boxed()
    }

    /// That of the last which is in doubt.
    pub(super) async fn state_of_all(
        &self,
        upstream: &[SourceRef],
        age: Age,
        depth: usize,
    ) -> SourceState {
        let mut state = SourceState::Current;
        for key in upstream.iter().filter(|_| depth > 0) {
            state = Some(self.state(key, age, depth - 1).await)
                .filter(|it| it.is_in_doubt())
                .unwrap_or(state);
        }
        state
    }

    /// A poll that begins after then sees the source's present artifact.
    fn answered(&self, key: &SourceRef) -> Instant {
        let is_polled =
            self.get(key).is_some_and(|it| self.polls(&it) && self.pause_of(&it).is_none());
        let answered = self.states.lock().get(key).and_then(|it| it.polls.answered);
        answered.filter(|_| is_polled).unwrap_or_else(Instant::now)
    }

    pub async fn made_from(&self, key: &SourceRef) -> Vec<ObjectId> {
        source::made_from(key, &Cached { sources: self, reader: None }).await
    }

    /// Waits for a poll under the spec that the source has now.
    pub async fn await_answer(&self, key: &SourceRef, age: Age) -> SourceState {
        let failing = self.failing_since(key);
        let answer = async {
            loop {
                let mut reconciled = pin!(self.reconciled.notified());
                reconciled.as_mut().enable();
                match self.known_state(key, age) {
                    Some(state) => return state,
                    None => reconciled.await,
                }
            }
        };
        let patience = if failing.is_some() { SHORT_PATIENCE } else { PATIENCE };
        let late = || SourceState::Failing(failing.unwrap_or_else(Utc::now));
        tokio::time::timeout(patience, answer).await.unwrap_or_else(|_| late())
    }

    /// `None` while a reconcile has yet to tell. It starts that one if need be.
    fn known_state(&self, key: &SourceRef, age: Age) -> Option<SourceState> {
        let answer = self.answers.ask(key, None);
        let Some(source) = self.get(key).filter(|it| !it.meta.is_terminating() && !it.is_static())
        else {
            return Some(SourceState::Stopped);
        };
        if self.pause_of(&source).is_some() {
            return (answer != Err(Unavailable::Pending)).then_some(SourceState::Stopped);
        }
        if self.polls(&source) {
            return self.polled_state(key, &source, age, answer.is_ok());
        }
        let announced = source.status.artifact.as_ref().map(|it| &it.revision);
        self.with_state(key, |state| match answer {
            Ok(stored) if Some(&stored.status.revision) == announced => {
                state.polls.failing_since = None;
                Some(failing_since(&source).map_or(SourceState::Current, SourceState::Failing))
            }
            Err(Unavailable::Failed(_)) => {
                Some(SourceState::Failing(*state.polls.failing_since.get_or_insert_with(Utc::now)))
            }
            _ => None,
        })
    }

    fn polled_state(
        &self,
        key: &SourceRef,
        source: &Source,
        age: Age,
        has_artifact: bool,
    ) -> Option<SourceState> {
        let generation = source.meta.generation;
        if age.revision.is_none()
            && has_artifact
            && source.observed_generation() == Some(generation)
        {
            return Some(SourceState::Current);
        }
        self.with_state(key, |super::State { polls, .. }| {
            if polls
                .ended
                .is_some_and(|(began, of)| Some(began) >= age.revision && of == generation)
            {
                return Some(
                    polls.failing_since.map_or(SourceState::Current, SourceState::Failing),
                );
            }
            if polls.began < age.revision {
                self.queue.wake(key, Priority::Urgent);
            }
            None
        })
    }

    /// Another controller polls this source, perhaps seldom. Where we cannot ask its server
    /// ourselves, its status has to do.
    async fn compare_with_server(&self, key: &SourceRef, age: Age) -> Option<SourceState> {
        let source = self
            .get(key)
            .filter(|it| !self.polls(it) && it.kind != SourceKind::ExternalArtifact)?;
        let (since, resolved) =
            (age.revision?, self.with_state(key, |it| it.polls.resolved.clone()));
        let mut resolved = resolved.lock().await;
        if resolved.as_ref().is_none_or(|(at, _)| *at < since) {
            let (client, folder) = (&self.context.client, &self.context.cache_dir);
            let (at, once) = (Instant::now(), Once::new(client, folder, Revision::Newest));
            *resolved = Some((at, once.resolve(key, PATIENCE).await.ok().flatten()));
            self.with_state(key, |it| it.polls.answered = Some(Instant::now()));
        }
        let (newest, announced) =
            (resolved.as_ref()?.1.as_ref()?, source.status.artifact.as_ref()?);
        // The name of the reference may be spelled otherwise.
        let commit = |revision: &str| revision.rsplit([':', '/']).next().map(String::from);
        (commit(newest) != commit(&announced.revision)).then(|| SourceState::Failing(Utc::now()))
    }

    fn failing_since(&self, key: &SourceRef) -> Option<DateTime<Utc>> {
        let source = self.get(key)?;
        let known = self.states.lock().get(key).and_then(|state| state.polls.failing_since);
        failing_since(&source).map(|by_status| known.unwrap_or(by_status))
    }
}

/// By its status, under its present spec.
fn failing_since(source: &Source) -> Option<DateTime<Utc>> {
    let ready = source.status.conditions.get(Conditions::READY)?;
    let is_failing = ready.status == ConditionStatus::False
        && ready.observed_generation == source.meta.generation;
    is_failing.then(|| end_of_second(ready.last_transition_time))
}

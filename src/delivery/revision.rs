//! Which revision a delivery should have: its source's newest, the one that its stage has reached,
//! or a pin. And when a pin begins or ends by itself.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::render::rendering;
use super::run::Run;
use super::{Delivery, Environment, Outcome, Problem, Retry, Session, Wait, connect, render};
use crate::rollout::Pin;
use crate::rollout::history::{self, Attempt};
use crate::rollout::pin::Rollback;
use crate::rollout::revision::short;
use crate::rollout::rollback::Refusal;
use crate::source::{Artifact, Unavailable};

/// The revision that would end a pin.
enum Fix {
    None,
    Waits(Wait),
    Passes,
}

/// The files of one revision of a delivery's source, or of its newest.
pub async fn artifact_at(
    env: &dyn Environment,
    delivery: &Delivery,
    revision: Option<&str>,
) -> Result<Arc<Artifact>, Problem> {
    let source = &delivery.source;
    let artifact = match revision {
        Some(revision) => env.earlier(source, revision).await,
        None => env.artifact(source).await,
    };
    artifact.map_err(|why| match (&why, revision) {
        (Unavailable::Pending, _) => Problem::quiet(delivery.retry_interval, why.to_string()),
        (_, None) => Problem::artifact(why.to_string()),
        (_, Some(revision)) => Problem {
            retry: Retry::EverLater,
            ..Problem::artifact(format!("{revision} cannot be fetched from {source}: {why}"))
        },
    })
}

impl Run<'_> {
    /// The revision to deliver, once its dependencies allow it.
    pub(super) async fn fetch(self, session: &mut Session) -> Result<Arc<Artifact>, Problem> {
        let artifact = self.chosen(session).await?;
        self.pass_dependencies(&artifact, session).await.map(|()| artifact)
    }

    async fn chosen(self, session: &mut Session) -> Result<Arc<Artifact>, Problem> {
        let Self { env, delivery, pin, .. } = self;
        let revision =
            pin.map(|it| &it.revision).or(delivery.stage.as_ref().map(|it| &it.revision));
        let artifact = artifact_at(env, delivery, revision.map(String::as_str)).await?;
        let held = if pin.is_some() { &mut session.pinned } else { &mut session.staged };
        *held = revision.map(|_| artifact.clone());
        Ok(artifact)
    }

    async fn pass_dependencies(
        self,
        artifact: &Artifact,
        session: &mut Session,
    ) -> Result<(), Problem> {
        let Self { env, delivery, .. } = self;
        if !self.is_controller() {
            return Ok(());
        }
        session
            .gate
            .pass_dependencies(env, delivery, Some(artifact).filter(|_| self.pin.is_none()))
            .await
    }

    /// Ends the pin once a fix has arrived and the gate lets that in. Until then the pinned revision
    /// stays in force, and this gives what the fix waits for.
    pub(super) async fn end_pin(
        self,
        pin: &Pin,
        session: &mut Session,
    ) -> Result<Option<Wait>, Problem> {
        match (Self { pin: None, ..self }).gate_fix(pin, session).await {
            Ok(Fix::Passes) => {}
            Ok(Fix::Waits(wait)) => return Ok(Some(wait)),
            Ok(Fix::None) => return Ok(None),
            Err(problem) => {
                session.gate.looks_again = problem.is_transient();
                return Ok(None);
            }
        }
        self.store.amend(Pin::ending()).await?;
        Err(Problem::quiet(Duration::ZERO, "the pin has ended".into()))
    }

    async fn gate_fix(self, pin: &Pin, session: &mut Session) -> Result<Fix, Problem> {
        let Self { env, delivery, .. } = self;
        if !pin.may_end() {
            return Ok(Fix::None);
        }
        let artifact = self.chosen(session).await?;
        let inputs = match &delivery.release {
            Some(settings) => {
                Some(settings.release.inputs(&artifact, &*env.reader(&delivery.owner, None)).await?)
            }
            None => None,
        };
        let revision =
            inputs.as_ref().map_or_else(|| artifact.revision.clone(), |it| it.wanted.name());
        // A revision that another program has made is known by its values alone.
        let by_values = inputs.iter().flat_map(|it| it.wanted.names_by_values());
        if !by_values.chain([revision.clone()]).all(|name| pin.may_end_with(&name)) {
            return Ok(Fix::None);
        }
        let rendering = rendering(env, delivery, &artifact).await?;
        session.fix_slot = Some(rendering.slot);
        let build = rendering.built.result.clone()?;
        if inputs.is_none() && !pin.ends_with(&revision, &build.digest().to_string()) {
            return Ok(Fix::None);
        }
        self.pass_dependencies(&artifact, session).await?;
        let wait = match delivery.release.as_ref().zip(inputs) {
            Some((settings, inputs)) => self.gate_release(settings, &inputs, session).await?,
            None => {
                let (state, connection) = (
                    self.store.load().await?,
                    connect(env, &delivery.owner, &delivery.cluster).await?,
                );
                let prepared = self.prepared(connection, &(artifact.clone(), build));
                self.gate_build(&artifact, &prepared, &state, &rendering.built.secrets, session)
                    .await?
            }
        };
        Ok(wait.map_or(Fix::Passes, Fix::Waits))
    }

    /// What `SyncPolicy.spec.rollback` makes of this outcome.
    pub(super) async fn decide_on_rollback(self, outcome: &mut Outcome, session: &mut Session) {
        outcome.may_roll_back = self.delivery.sync_policy.rollback.is_some() && self.pin.is_none();
        let is_unhealthy =
            session.history.current().is_some_and(|it| it.outcome == history::Outcome::Unhealthy);
        let is_due = is_unhealthy
            && outcome.may_roll_back
            && outcome.problem().is_some_and(|it| !it.is_transient());
        let Some(policy) = self.delivery.sync_policy.rollback.filter(|_| is_due) else { return };
        if let Some((_, refusal)) =
            session.history.refusal.as_ref().filter(|(under, _)| *under == policy)
        {
            outcome.rollback = Some(Err(refusal.clone()));
            return;
        }
        let history = match self.read_history().await {
            Ok(stored) => stored.history,
            Err(error) => {
                outcome.due = error.is_transient().then_some(Duration::from_secs(2));
                outcome.rollback =
                    Some(Err(Refusal::Unavailable(format!("its history cannot be read: {error}"))));
                return;
            }
        };
        let (Some(decided), Some(current)) = (policy.decide(&history), history.current()) else {
            return;
        };

        let revision = outcome.artifact.as_ref().filter(|_| self.delivery.release.is_none());
        let revision = revision.map_or(&current.revision, |it| &it.revision).clone();
        let rollback = async {
            let earlier = decided?;
            let build = self.build_of_earlier(earlier, session).await?;
            Ok(Rollback {
                why: current.message.clone(),
                ..history.rollback(&revision, &earlier.revision, build.as_deref())
            })
        };
        let rollback: Result<_, Refusal> = rollback.await;
        let lasting = rollback.clone().err().filter(|it| !matches!(it, Refusal::Unavailable(_)));
        (outcome.rollback, session.history.refusal) =
            (Some(rollback), lasting.map(|refusal| (policy, refusal)));
    }

    /// Fails unless the revision can still be had, and still builds to what was healthy.
    async fn build_of_earlier(
        self,
        earlier: &Attempt,
        session: &mut Session,
    ) -> Result<Option<String>, Refusal> {
        let Self { env, delivery, .. } = self;
        if delivery.release.is_some() {
            return session
                .release
                .name_of(&earlier.revision)
                .map(Some)
                .map_err(Refusal::Unavailable);
        }
        let unavailable = |why: &dyn Display| {
            Refusal::Unavailable(format!("{} cannot be had: {why}", short(&earlier.revision)))
        };
        let artifact = env
            .earlier(&delivery.source, &earlier.revision)
            .await
            .map_err(|why| unavailable(&why))?;
        match render(env, delivery, session.pinned.insert(artifact)).await {
            Ok(build) if Some(build.digest().to_string()) == earlier.build => {
                Ok(earlier.build.clone())
            }
            Err(problem) if problem.is_transient() => Err(unavailable(&problem)),
            _ => Err(Refusal::OtherInputs),
        }
    }
}

//! The path itself.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use chrono::Utc;

use super::engine::{Intent, engine};
use super::health::Applied;
use super::outcome::Diff;
use super::peers::Peers;
use super::render::rendering;
use super::{
    Actor, Delivered, Delivery, Environment, Explanation, InventoryStore, Outcome, Problem,
    Session, Verdict, connect, lockout,
};
use crate::changeset::{Build, Hold, Policy};

use crate::manifest::Redactor;
use crate::render::Rendering;
use crate::source::{Artifact, Unavailable};
use crate::sync::record::NoteState;
use crate::sync::{Connection, Engine, Memory, Preview, Report, State};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Apply,
    /// The same decisions, put to the server as dry runs. Nothing is written.
    Diff,
    /// The owner is being deleted.
    Finalize,
}

/// One run of one delivery.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub env: &'a dyn Environment,
    pub delivery: &'a Delivery,
    pub store: &'a InventoryStore<'a>,
    pub began: Instant,
}

/// What the first steps hand to the engine.
pub(super) struct Prepared {
    pub connection: Connection,
    pub artifact: Option<Arc<Artifact>>,
    pub build: Arc<Build>,
    pub policy: Policy,
}

pub async fn run(
    env: &dyn Environment,
    delivery: &Delivery,
    store: &InventoryStore<'_>,
    session: &mut Session,
    mode: Mode,
) -> Outcome {
    let run = Run { env, delivery, store, began: Instant::now() };
    if mode == Mode::Finalize {
        return Outcome { artifact: None, result: run.finalize(session).await, wait: None };
    }
    let artifact = match run.fetch(session).await {
        Ok(artifact) => artifact,
        Err(problem) => return problem.into(),
    };
    let result = run.deliver(&artifact, session, mode).await;
    session.gate.outcome(Some(artifact), result)
}

impl Run<'_> {
    /// The revision to deliver, once its dependencies allow it.
    async fn fetch(self, session: &mut Session) -> Result<Arc<Artifact>, Problem> {
        let Self { env, delivery, .. } = self;
        let artifact = env.artifact(&delivery.source).await.map_err(|why| match why {
            Unavailable::Pending => Problem::quiet(delivery.retry_interval, why.to_string()),
            Unavailable::Failed(message) => Problem::artifact(message),
        })?;
        if self.is_controller() {
            session.gate.pass_dependencies(env, delivery, &artifact.revision).await?;
        }
        Ok(artifact)
    }

    async fn deliver(
        self,
        offered: &Arc<Artifact>,
        session: &mut Session,
        mode: Mode,
    ) -> Result<Delivered, Problem> {
        let Self { env, delivery, .. } = self;
        let mut state = self.store.load().await?;
        self.restore_baseline(&state, offered, session);
        let (build, secrets) = self.render(offered, session).await?;
        let connection = connect(env, &delivery.owner, &delivery.cluster).await?;
        if self.is_controller() && !connection.is_remote {
            lockout::check(&build, env).await?;
        }
        let left_behind = self.retarget(&mut state, &connection).await?;
        let (offered, object) = ((offered.clone(), build), self.store.object());
        session.gate.recover(env, &offered, delivery, object.as_ref()).await;
        let (artifact, build) = session.gate.admit(offered, delivery, object.as_ref())?;

        let drift_policy = session.gate.begin_sync(&delivery.sync_policy);
        let policy = Policy { drift_policy, ..self.policy() };
        let prepared = Prepared { connection, artifact: Some(artifact.clone()), build, policy };
        let (mut report, diff) = self.sync(&prepared, state, session, mode).await;
        if left_behind > 0 {
            report.warnings.push(format!(
                "the target cluster changed: {left_behind} objects stay behind in the old one"
            ));
        }
        let Prepared { connection, build, .. } = prepared;
        if report.is_complete() && report.holds().all(|hold| *hold == Hold::Terminating) {
            session.settle(&artifact, Some(build.digest()), Utc::now());
        }

        let (mut health, mut causes) = (None, Explanation::default());
        if let Some(object) = &self.store.object().filter(|_| self.is_controller()) {
            let (revision, connection) = (&artifact.revision, &connection);
            let applied =
                Applied { delivery, connection, build: &build, revision, report: &report, object };
            health = session.checks.check(env, applied).await;
            let (awaited, has_failed) = match &health {
                Some(checked) => (checked.unhealthy.clone(), checked.verdict == Verdict::Failed),
                None => (report.unhealthy(), report.waiting.is_none()),
            };
            let (client, redactor) = (&connection.client, build.redactor());
            causes = session
                .causes
                .explain(client, build.digest(), &awaited, has_failed, redactor)
                .await;
            health.iter_mut().for_each(|checked| checked.message += &causes.suffix);
        }
        let (diff, took) = (Diff { secrets, ..diff }, self.began.elapsed());
        Ok(Delivered { report, connection, build, health, causes, diff, took })
    }

    pub(super) async fn render(
        self,
        artifact: &Artifact,
        session: &mut Session,
    ) -> Result<(Arc<Build>, Redactor), Problem> {
        let Rendering { built, slot } = rendering(self.env, self.delivery, artifact).await?;
        session.slot = Some(slot);
        Ok((built.result.clone()?, built.secrets.clone()))
    }

    /// Applies and prunes, or finds out what that would do.
    pub(super) async fn sync(
        self,
        prepared: &Prepared,
        state: State,
        session: &mut Session,
        mode: Mode,
    ) -> (Report, Diff) {
        let Prepared { connection, build, policy, .. } = prepared;
        let peers = Peers::new(self, prepared, &state.record, session);
        let intent = Intent {
            env: self.env,
            delivery: self.delivery,
            store: self.store,
            build,
            namespace: OnceLock::new(),
        };
        let object = self.store.object().filter(|_| self.is_controller());
        let engine = Engine {
            build_was_applied: object.is_some_and(|it| it.status().was_applied(build.digest())),
            ..engine(self.delivery, connection, policy.clone(), &intent, &peers)
        };
        let (mut report, diff) = match mode {
            Mode::Apply => {
                let memory = session.memory(connection, &self.delivery.ignore);
                if self.delivery.requested.is_some() {
                    memory.forget_contents();
                }
                (engine.sync(build, state, memory).await, Diff::default())
            }
            Mode::Diff => {
                let Preview { report, versions, hooks } =
                    engine.preview(build, state, &mut Memory::default()).await;
                (report, Diff { versions, hooks, ..Diff::default() })
            }
            Mode::Finalize => {
                (engine.finalize(self.finalize_trigger(), build, state).await, Diff::default())
            }
        };
        report.changes.splice(..0, intent.namespace.get().cloned());
        peers.follow_up(&mut report, session);
        (report, diff)
    }

    pub(super) fn policy(self) -> Policy {
        Policy { approval: self.store.approval(), ..self.delivery.policy(self.env.options()) }
    }

    pub(super) fn is_controller(self) -> bool {
        self.env.options().actor == Actor::Controller
    }

    /// After a restart, the status tells whether this revision had nothing left to delete.
    pub(super) fn restore_baseline(
        self,
        state: &State,
        artifact: &Arc<Artifact>,
        session: &mut Session,
    ) {
        let Some(status) = self.delivery.object.as_ref().map(|object| object.status()) else {
            return;
        };
        let record = &state.record;
        if session.baseline.is_none()
            && status.applied_revision == Some(&artifact.revision)
            && record.leaving().chain(record.notes_in(NoteState::Paused)).next().is_none()
        {
            let applied = status.history.first().map_or_else(Utc::now, |it| it.last_reconciled);
            session.settle(artifact, None, applied);
            session.settle(artifact, None, Utc::now());
        }
    }
}

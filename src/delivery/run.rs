//! The path itself.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;

use super::engine::{Intent, engine};
use super::health::{Applied, Awaited};
use super::outcome::Diff;
use super::peers::Peers;
use super::render::rendering;
use super::{
    Actor, Checked, Delivered, Delivery, Environment, Explanation, InventoryStore, Outcome,
    Problem, Session, Verdict, connect, lockout,
};
use crate::changeset::hooks::Occasion;
use crate::changeset::{Build, Hold, Policy};

use crate::manifest::{ObjectId, Redactor};
use crate::render::Rendering;
use crate::source::{Artifact, Unavailable};
use crate::sync::record::NoteState;
use crate::sync::{Connection, Engine, IgnoredFields, Preview, Report, State};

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
    pub release: Option<ReleaseSync>,
}

/// What a release's records say of one sync, where a Kustomization's status would.
pub(super) struct ReleaseSync {
    pub occasion: Occasion,
    /// All of the build was applied before, so whatever differs is drift.
    pub was_applied: bool,
    /// As in Helm, a new revision sets the fields that `ignore` names too.
    pub sets_every_field: bool,
    /// For a diff: what would exist by then, such as its Namespace.
    pub created: Vec<ObjectId>,
    /// It is what the spec asks for now, and not a revision to fall back on.
    pub is_wanted: bool,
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
        let result = match &delivery.release {
            Some(release) => run.finalize_release(release, session).boxed().await,
            None => run.finalize(session).await,
        };
        return Outcome { artifact: None, result, wait: None, release: None };
    }
    let artifact = match run.fetch(session).await {
        Ok(artifact) => artifact,
        Err(problem) => return problem.into(),
    };
    if let Some(release) = &delivery.release {
        return run.deliver_release(release, artifact, session, mode).boxed().await;
    }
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
        let prepared =
            Prepared { connection, artifact: Some(artifact.clone()), build, policy, release: None };
        let (mut report, diff) = self.sync(&prepared, state, session, mode).await;
        report.warnings.extend(left_behind);
        if report.is_complete() && report.holds().all(|hold| *hold == Hold::Terminating) {
            session.settle(&artifact, Some(prepared.build.digest()), Utc::now());
        }

        let (revision, timeout) = (&artifact.revision, delivery.timeout);
        let wait = Some(Awaited { revision, timeout, has_jobs: true, is_legacy: false });
        let (health, causes) = self.check_health(&prepared, &report, wait, session).await;
        Ok(Delivered {
            health,
            causes,
            diff: Diff { secrets, ..diff },
            ..self.delivered(prepared, report)
        })
    }

    pub(super) fn delivered(
        self,
        Prepared { connection, build, .. }: Prepared,
        report: Report,
    ) -> Delivered {
        let (health, causes, diff) = Default::default();
        Delivered { report, connection, build, health, causes, diff, took: self.began.elapsed() }
    }

    /// Without `wait`, it only explains a hook or a wave that is waited for.
    pub(super) async fn check_health(
        self,
        Prepared { connection, build, .. }: &Prepared,
        report: &Report,
        wait: Option<Awaited<'_>>,
        session: &mut Session,
    ) -> (Option<Checked>, Explanation) {
        let Some(object) = &self.store.object().filter(|_| self.is_controller()) else {
            return Default::default();
        };
        let (delivery, mut health) = (self.delivery, None);
        if let Some(wait) = wait {
            health = session
                .checks
                .check(self.env, Applied { delivery, connection, build, wait, report, object })
                .await;
        }
        let (awaited, has_failed) = match &health {
            Some(checked) => (checked.unhealthy.clone(), checked.verdict == Verdict::Failed),
            None => (report.unhealthy(), report.waiting.is_none()),
        };
        let (client, redactor) = (&connection.client, build.redactor());
        let causes =
            session.causes.explain(client, build.digest(), &awaited, has_failed, redactor).await;
        health.iter_mut().for_each(|checked| checked.message += &causes.suffix);
        (health, causes)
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
        let mut engine = Engine {
            build_was_applied: object.is_some_and(|it| it.status().was_applied(build.digest())),
            ..engine(self.delivery, connection, policy.clone(), &intent, &peers)
        };
        let none = IgnoredFields::default();
        if let Some(ReleaseSync { occasion, was_applied, sets_every_field, .. }) = &prepared.release
        {
            (engine.hook_settings.occasion, engine.build_was_applied) =
                (Some(occasion), *was_applied);
            engine.ignored = if *sets_every_field { &none } else { engine.ignored };
            // A hook that fails has failed its revision, which only another can fix.
            if mode != Mode::Finalize {
                (engine.hook_settings.retry_after, engine.hook_settings.asked_at) =
                    (Duration::MAX, None);
            }
        }
        let (mut report, diff) = match mode {
            Mode::Apply => {
                let memory = session.use_connection(connection, &self.delivery.ignore);
                if self.delivery.requested.is_some() {
                    memory.forget_contents();
                }
                (engine.sync(build, state, memory).await, Diff::default())
            }
            Mode::Diff => {
                let created = prepared.release.as_ref().map_or(&[][..], |it| &it.created);
                let Preview { report, versions, hooks } =
                    engine.preview(build, state, created).await;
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

//! The path itself.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::FutureExt;

use super::engine::{Intent, engine};
use super::gate::Revision;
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
use crate::rollout::Pin;
use crate::source::Artifact;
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
    /// That of the delivery, except while the revision that may end it is looked at.
    pub pin: Option<&'a Pin>,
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
    let run = Run::new(env, delivery, store);
    if mode == Mode::Finalize {
        return Outcome::of(match &delivery.release {
            Some(release) => run.finalize_release(release, session).boxed().await,
            None => run.finalize(session).await,
        });
    }
    let mut outcome = run.advance(session, mode).await.unwrap_or_else(Outcome::from);
    if run.is_controller() && !store.is_superseded() {
        run.enter_history(&mut outcome, &mut session.history).boxed().await;
        run.decide_on_rollback(&mut outcome, session).boxed().await;
    }
    outcome
}

impl<'a> Run<'a> {
    pub(super) fn new(
        env: &'a dyn Environment,
        delivery: &'a Delivery,
        store: &'a InventoryStore<'a>,
    ) -> Self {
        Self { env, delivery, store, pin: delivery.pin.as_ref(), began: Instant::now() }
    }

    async fn advance(self, session: &mut Session, mode: Mode) -> Result<Outcome, Problem> {
        self.prepare_history(&mut session.history).await?;
        let mut fix = None;
        session.gate.looks_again = false;
        match self.pin {
            Some(pin) if mode == Mode::Apply => fix = self.end_pin(pin, session).boxed().await?,
            _ => (session.pinned, session.fix_slot) = (None, None),
        }
        let outcome = match &self.delivery.release {
            Some(release) => self.deliver_release(release, session, mode).boxed().await?,
            None => {
                let artifact = self.fetch(session).await?;
                let outcome = self.deliver(&artifact, session, mode).await;
                outcome.unwrap_or_else(|problem| Outcome {
                    artifact: Some(artifact),
                    ..problem.into()
                })
            }
        };
        let is_pinned = self.pin.is_some() && outcome.wait.is_none() && outcome.result.is_ok();
        Ok(Outcome { is_pinned, wait: outcome.wait.or(fix), ..outcome })
    }

    async fn deliver(
        self,
        artifact: &Arc<Artifact>,
        session: &mut Session,
        mode: Mode,
    ) -> Result<Outcome, Problem> {
        let Self { env, delivery, .. } = self;
        let mut state = self.store.load().await?;
        self.restore_baseline(&state, artifact, session);
        let (build, secrets) = self.render(artifact, session).await?;
        let connection = connect(env, &delivery.owner, &delivery.cluster).await?;
        if self.is_controller() && !connection.is_remote {
            lockout::check(&build, env).await?;
        }
        let left_behind = self.retarget(&mut state, &connection).await?;
        let offered = (artifact.clone(), build);
        let prepared = self.prepared(connection, &offered);
        let wait = self.gate_build(artifact, &prepared, &state, &secrets, session).boxed().await?;
        // A revision that waits does not count as attempted.
        let admitted = match &wait {
            None => session.gate.admit(offered),
            Some(_)
                if let Some(in_force) =
                    self.in_force(&artifact.revision, session).boxed().await =>
            {
                in_force
            }
            Some(wait) => {
                let wait = session.gate.explain(wait.clone());
                return Ok(Outcome { wait: Some(wait.clone()), ..Problem::waiting(&wait).into() });
            }
        };

        let (mut prepared, (artifact, _)) =
            (self.prepared(prepared.connection, &admitted), admitted);
        prepared.policy.drift_policy = session.gate.begin_sync(&delivery.sync_policy);
        let (mut report, diff) = self.sync(&prepared, state, session, mode).await;
        report.warnings.extend(left_behind);
        if report.is_complete() && report.holds().all(|hold| *hold == Hold::Terminating) {
            session.settle(&artifact, Some(prepared.build.digest()), Utc::now());
        }

        let (revision, timeout) = (&artifact.revision, delivery.timeout);
        let awaited = Some(Awaited { revision, timeout, has_jobs: true, is_legacy: false });
        let (health, causes) = self.check_health(&prepared, &report, awaited, session).await;
        let delivered = Delivered {
            health,
            causes,
            diff: Diff { secrets, ..diff },
            ..self.delivered(&prepared, report)
        };
        Ok(Outcome { artifact: Some(artifact), wait, ..Outcome::of(Ok(delivered)) })
    }

    pub(super) fn prepared(self, connection: Connection, (artifact, build): &Revision) -> Prepared {
        Prepared {
            connection,
            artifact: Some(artifact.clone()),
            build: build.clone(),
            policy: self.policy(),
            release: None,
        }
    }

    pub(super) fn delivered(self, prepared: &Prepared, report: Report) -> Delivered {
        let (connection, build) = (prepared.connection.clone(), prepared.build.clone());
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
        let policy = Policy { deletable: self.deletable(&session.history, mode), ..policy.clone() };
        let mut engine = Engine {
            build_was_applied: object.is_some_and(|it| it.status().was_applied(build.digest())),
            ..engine(self.delivery, connection, policy, &intent, &peers)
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
        // Boxed, or the future of each caller would hold all three.
        let (mut report, diff) = match mode {
            Mode::Apply => {
                let memory = session.use_connection(connection, &self.delivery.ignore);
                if self.delivery.requested.is_some() {
                    memory.look_afresh();
                }
                (engine.sync(build, state, memory).boxed().await, Diff::default())
            }
            Mode::Diff => {
                let created = prepared.release.as_ref().map_or(&[][..], |it| &it.created);
                let Preview { report, versions, hooks } =
                    engine.preview(build, state, created).boxed().await;
                (report, Diff { versions, hooks, ..Diff::default() })
            }
            Mode::Finalize => (
                engine.finalize(self.finalize_trigger(), build, state).boxed().await,
                Diff::default(),
            ),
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

//! A HelmRelease on the path. Between the gate and the apply, [`crate::helm::step`] says what its
//! release needs: a new revision, the rest of a pending one, a test, a remediation, or only care
//! for what is deployed. A run takes one such step, and each is a sync of a record's manifest.

mod begin;
mod preview;
mod records;
mod rollout;
mod spec;
mod state;
mod uninstall;

use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use futures::FutureExt;
pub use spec::ReleaseSpec;
pub use state::{ReleaseState, Told};

use super::run::{Prepared, ReleaseSync, Run};
use super::{
    Delivered, Delivery, Environment, InventoryStore, Mode, Outcome, Problem, Session, Wait,
    connect,
};
use crate::api::helm_release::{FORCE_AT, RESET_AT};
use crate::changeset::hooks::{Kind, Occasion};
use crate::changeset::{Build, Policy, ReleasePolicy};
use crate::helm::record::Revision;
use crate::helm::step::{Facts, Step, Then, decide};
use crate::helm::storage::Storage;
use crate::manifest::{Digest, NamespacedName, ObjectId, Redactor};
use crate::render::{Inputs, Reader, Release};
use crate::sync::{Connection, State};

/// What is kept of a release between its runs.
#[derive(Default)]
pub struct ReleaseSession {
    /// Its revisions as they were last seen, and where.
    known: Option<(NamespacedName, Vec<Revision>)>,
    /// That of the record which was last synced.
    build: Option<Arc<Build>>,
    /// The digest of the latest record whose objects were taken over.
    taken_over: Option<Digest>,
    failed_at: Option<DateTime<Utc>>,
    /// Since when a rollout has met trouble that may pass.
    troubled_since: Option<Instant>,
    failed_render: Option<begin::FailedRender>,
}

/// One run of one HelmRelease, with its cluster reached and its records listed.
struct ReleaseRun<'a> {
    run: Run<'a>,
    settings: &'a ReleaseSpec,
    release: &'a Release,
    connection: &'a Connection,
    storage: Storage<'a>,
    state: State,
    session: &'a mut Session,
    /// The values that came from Secrets.
    secrets: Redactor,
    pinned: Option<Revision>,
    /// What holds back any new revision.
    wait: Option<Wait>,
}

/// What a HelmRelease would do with `inputs`, which the cluster need not have yet, once `created` exist.
pub async fn preview_release(
    env: &dyn Environment,
    delivery: &Delivery,
    store: &InventoryStore<'_>,
    inputs: &Inputs,
    created: &[ObjectId],
) -> Result<Delivered, Problem> {
    let settings = delivery.release.as_ref();
    let settings =
        settings.ok_or_else(|| Problem::invalid(format!("{} has no chart", delivery.owner)))?;
    let (run, session) = (Run::new(env, delivery, store), &mut Session::default());
    let (mut state, connection) =
        (store.load().await?, connect(env, &delivery.owner, &delivery.cluster).await?);
    let place = settings.release.storage();
    run.retarget(&mut state, &connection).await?;
    let mut run = ReleaseRun::open(run, settings, &connection, state, session, &place).await?;
    run.secrets = inputs.secrets.clone();
    run.preview(inputs, created).await
}

impl ReleaseSession {
    /// That of the record which a pin's `text` stands for.
    pub(super) fn name_of(&self, text: &str) -> Result<String, String> {
        let (_, known) = self.known.as_ref().ok_or("the records of its release cannot be read")?;
        Revision::find(known, text).map(Revision::name)
    }
}

impl Run<'_> {
    /// A pinned release needs only its records, so a chart or values that cannot be had do not stop it.
    pub(super) async fn deliver_release(
        self,
        settings: &ReleaseSpec,
        session: &mut Session,
        mode: Mode,
    ) -> Result<Outcome, Problem> {
        let Self { env, delivery, .. } = self;
        let artifact = if self.pin.is_some() { None } else { Some(self.fetch(session).await?) };
        let outcome = async {
            let reader = env.reader(&delivery.owner, None);
            let mut inputs = None;
            if let Some(artifact) = &artifact {
                inputs = Some(settings.release.inputs(artifact, &*reader).await?);
            }
            let mut state = self.store.load().await?;
            let connection = connect(env, &delivery.owner, &delivery.cluster).await?;
            let left_behind = self.retarget(&mut state, &connection).await?;
            let place = settings.release.storage();
            let mut run =
                ReleaseRun::open(self, settings, &connection, state, session, &place).await?;
            let inputs = match inputs {
                Some(inputs) => inputs,
                None => run.find_pinned(&*reader).await?,
            };
            run.secrets = inputs.secrets.clone();
            let mut outcome = match mode {
                Mode::Diff => run.preview_as_outcome(&inputs).await?,
                _ => run.advance(&inputs).boxed().await?,
            };
            outcome.result.iter_mut().for_each(|it| it.report.warnings.extend(left_behind.clone()));
            Ok::<_, Problem>(outcome)
        };
        let outcome = outcome.await.unwrap_or_else(Outcome::from);
        Ok(Outcome { artifact, ..outcome })
    }

    /// What holds back a release of `inputs`.
    pub(super) async fn gate_release(
        self,
        settings: &ReleaseSpec,
        inputs: &Inputs,
        session: &mut Session,
    ) -> Result<Option<Wait>, Problem> {
        let Self { env, delivery, .. } = self;
        let (state, connection) =
            (self.store.load().await?, connect(env, &delivery.owner, &delivery.cluster).await?);
        let mut run = ReleaseRun::open(
            self,
            settings,
            &connection,
            state,
            session,
            &settings.release.storage(),
        )
        .await?;
        run.secrets = inputs.secrets.clone();
        let is_in_step = run.is_in_step(inputs);
        let wait = run.gate(inputs).await?.filter(|_| !is_in_step);
        run.session.release.known = Some((run.storage.place, run.storage.revisions));
        Ok(wait)
    }
}

impl ReleaseRun<'_> {
    async fn find_pinned(&mut self, reader: &dyn Reader) -> Result<Inputs, Problem> {
        let text = self.run.pin.map_or("", |pin| &pin.revision);
        let pinned = Revision::find(&self.storage.revisions, text).map_err(Problem::artifact)?;
        Ok(self.release.inputs_of(self.pinned.insert(pinned.clone()), reader).await)
    }

    /// Whether the latest revision is the wanted one, whatever has come of it.
    fn is_in_step(&self, inputs: &Inputs) -> bool {
        let facts = self.facts(inputs, false);
        facts.installed().is_some_and(|it| facts.is_wanted(it))
    }

    /// What would hold back a new revision. Another try at the same inputs needs no approval.
    async fn gate(&mut self, inputs: &Inputs) -> Result<Option<Wait>, Problem> {
        let (run, name) = (self.run, inputs.wanted.name());
        let mut attempt = run.attempt(&name, Some(name.clone()), None);
        let is_open = run.is_window_open(&attempt);
        attempt.build.take_if(|_| self.is_in_step(inputs));
        if run.lacks_preview(&attempt, self.session).await? {
            let state = self.state.clone();
            let preview = self.preview(inputs, &[]).await;
            self.state = state;
            run.review(&attempt, Some(preview), &self.state, self.session).await?;
        }
        run.pass_gate(attempt, is_open, self.session).await
    }

    async fn advance(mut self, inputs: &Inputs) -> Result<Outcome, Problem> {
        self.refuse_rival().await?;
        self.relocate().await?;
        self.take_over().await?;
        self.wait = self.gate(inputs).boxed().await?;
        // A process may have died between the end of a revision and this.
        if self.storage.latest().is_some_and(|it| it.stamp.is_some() && !it.status.is_pending()) {
            self.tidy(inputs).await?;
        }
        let facts = self.facts(inputs, true);
        // The next step may remove the record that tells of a failure, so that is counted first.
        let is_counted = facts.failures().sum() <= facts.stored_failures().sum();
        let (step, latest) =
            (if is_counted { decide(&facts).step } else { Step::Wait }, facts.installed().cloned());
        let is_wanted = latest.as_ref().is_some_and(|it| facts.is_wanted(it));
        let result = match (step, latest) {
            (Step::Release(action), _) => self.begin(action, inputs).await.map(Some),
            (Step::Rollback(number), _) => self.roll_back(number, inputs).await.map(Some),
            (Step::CleanUp(number), _) => self.clean_up(number).await.map(Some),
            (Step::Resume, Some(latest)) => self.roll_out(&latest, inputs).await.map(Some),
            (Step::Test, Some(latest)) => self.test(&latest, inputs).await.map(Some),
            (Step::Keep, Some(latest)) => {
                self.keep(&latest, is_wanted.then_some(inputs)).await.map(Some)
            }
            (Step::Uninstall, Some(latest)) => self.remediate_by_uninstall(&latest).await.map(Some),
            (Step::Abandon, Some(latest)) => self.abandon(&latest).await.map(|()| None),
            _ => Ok(None),
        };
        Ok(self.conclude(inputs, step, result))
    }

    /// `result` is `None` for a step that syncs nothing.
    fn conclude(
        self,
        inputs: &Inputs,
        step: Step,
        result: Result<Option<Delivered>, Problem>,
    ) -> Outcome {
        let has_begun =
            matches!(step, Step::Release(_)) && !result.as_ref().is_err_and(Problem::is_transient);
        let facts = self.facts(inputs, !has_begun);
        let wait = self.wait.clone().filter(|_| decide(&facts).then == Then::GateOpens);
        let of_step =
            result.as_ref().map_or_else(|it| Some(it.clone()), |it| it.as_ref()?.problem());
        let mut release = ReleaseState::of(&facts, self.release, step, of_step, wait.as_ref());
        release.is_unrendered =
            has_begun && result.as_ref().is_err_and(ReleaseState::is_failure_to_render);
        release.handled_force = self.request(FORCE_AT).filter(|_| has_begun);
        release.handled_reset = self.request(RESET_AT);
        let idle =
            || release.problem.clone().unwrap_or_else(|| Problem::progressing(String::new()));
        let result = result.and_then(|delivered| delivered.ok_or_else(idle));
        // After a conflict they are read again.
        let is_stale = result.as_ref().map_or_else(Problem::is_transient, |it| {
            it.problem().is_some_and(|it| it.is_transient())
        });
        self.session.release.known =
            (!is_stale).then_some((self.storage.place, self.storage.revisions));
        Outcome { wait, release: Some(release), ..Outcome::of(result) }
    }

    fn facts<'b>(&'b self, inputs: &'b Inputs, may_be_forced: bool) -> Facts<'b> {
        let status = &self.release.object.status;
        let is_new = |key, handled: &Option<String>| {
            self.request(key).is_some_and(|it| Some(&it) != handled.as_ref())
        };
        Facts {
            delays: self.settings.delays,
            is_forced: may_be_forced && is_new(FORCE_AT, &status.last_handled_force_at),
            is_reset: is_new(RESET_AT, &status.last_handled_reset_at),
            is_gate_closed: self.wait.is_some(),
            pinned: self.pinned.as_ref(),
            failed_at: self.session.release.failed_at,
            ..self.release.facts(inputs, &self.storage)
        }
    }

    /// The value of `forceAt` or `resetAt`, if it came with the latest request.
    fn request(&self, key: &str) -> Option<String> {
        let object = &self.release.object;
        object.requested_at().filter(|it| object.meta.annotation(key) == Some(it))
    }

    /// A sync of `build` that runs no hook, and takes all of it to be applied.
    fn prepared(&self, build: Arc<Build>, is_wanted: bool) -> Prepared {
        let occasion = Occasion {
            kind: Kind::Takeover,
            id: build.digest(),
            is_healthy: true,
            skipped: Vec::new(),
        };
        let release = Some(ReleaseSync {
            occasion,
            was_applied: true,
            sets_every_field: false,
            created: Vec::new(),
            is_wanted,
        });
        Prepared {
            connection: self.connection.clone(),
            artifact: None,
            build,
            policy: self.policy(),
            release,
        }
    }

    fn policy(&self) -> Policy {
        let takes_ownership =
            self.settings.takes_ownership(self.storage.latest().and_then(Revision::action));
        let release = ReleasePolicy {
            name: self.release.name(),
            takes_ownership,
            propagation: Default::default(),
        };
        Policy { release: Some(release), ..self.run.policy() }
    }

    async fn sync(&mut self, prepared: Prepared, mode: Mode) -> Delivered {
        let (report, diff) = self.run.sync(&prepared, self.state.clone(), self.session, mode).await;
        self.state = report.state.clone();
        Delivered { diff, ..self.run.delivered(&prepared, report) }
    }
}

/// The hooks of one `kind` of action on one revision.
fn occasion(kind: Kind, revision: &Revision) -> Occasion {
    let id =
        Digest::of(format!("{kind:?} {} {}", revision.number, revision.last_deployed.to_rfc3339()));
    Occasion { kind, id, is_healthy: true, skipped: Vec::new() }
}

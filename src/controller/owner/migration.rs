//! Migrations that annotations ask for. They run after a sync, as the Kustomization's identity.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use parking_lot::Mutex;

use super::Controller;
use super::migration_watch::MigrationWatch;
use crate::api::{Kustomization, Object};
use crate::changeset::{Action, Build, OtherOwner, Owner, Skip};
use crate::cluster::events::{Event, Severity};
use crate::delivery::{Delivery, InventoryStore};
use crate::manifest::{NamespacedName, ObjectId};
use crate::migrate::operators::{APP, App, CHART, Chart};
use crate::migrate::{
    self, ADOPT_FROM, APPROVE_MIGRATION, Destination, Detail, Driver, Error, Migration, Progress,
    Step, Subject,
};
use crate::sync::record::NoteState;
use crate::sync::{Connection, Phase, Report, Waiting, approve_command};

const BUSY_RETRY: TimeDelta = TimeDelta::seconds(5);
/// How much of a plan a status shows.
const MOST_PLAN_LINES: usize = 60;

/// The migrations of one run of one Kustomization.
pub struct Migrations<'a> {
    pub controller: &'a Controller,
    pub object: &'a Object<Kustomization>,
    pub delivery: &'a Delivery,
    pub watch: &'a MigrationWatch,
    pub connection: &'a Connection,
    pub build: &'a Build,
    pub store: &'a InventoryStore<'a>,
}

/// Where one release stands.
enum ReleaseState {
    /// There is nothing to do or to say.
    Quiet,
    /// No one has asked for it to be migrated. This is what would.
    Unasked(String),
    /// It removes fields. These are the digest that approves them, and the plan.
    Unapproved(String, Vec<String>),
    Begun(Progress),
    JustAdopted,
}

impl Migrations<'_> {
    /// Takes each migration as far as it can go, and notes in the report what it waits for.
    /// Tells whether objects were adopted, in which case the report is out of date.
    /// `absent` remembers the releases that were asked for and do not exist.
    pub async fn advance(&self, report: &mut Report, absent: &mut HashSet<NamespacedName>) -> bool {
        if report.phase == Phase::Observe {
            return false;
        }
        let (meta, blocking) = (&self.object.meta, blocking_releases(report));
        let named = migrate::parse_adopt_from(meta.annotation(ADOPT_FROM).unwrap_or_default());
        let named = named.map_err(|why| report.warnings.push(why)).unwrap_or_default();
        let known = self.watch.migrations().await;
        let begun = known.iter().filter(|it| it.to == meta.key()).map(|it| &it.subject.release);
        let unchecked =
            named.iter().chain(&report.helm_releases).filter(|it| !absent.contains(*it));
        // Outside a window no migration begins, and one that has begun is seen through.
        let unbegun = unchecked.chain(blocking.keys()).filter(|_| !self.delivery.is_window_closed);
        let releases: BTreeSet<_> = unbegun.chain(begun).cloned().collect();

        let (mut adopted, mut approvals) = (false, Vec::new());
        for release in releases {
            let progress = known.iter().find(|progress| progress.subject.release == release);
            let state =
                self.advance_one(&release, progress, named.contains(&release), report).await;
            let note =
                |reason: String, advice: &str| migrate::note(&release, reason, advice.into());
            let note = match state {
                Ok(ReleaseState::Quiet) => continue,
                Ok(ReleaseState::JustAdopted) => {
                    adopted = true;
                    continue;
                }
                Ok(ReleaseState::Unasked(advice)) => {
                    advise(report, blocking.get(&release), &advice);
                    continue;
                }
                Ok(ReleaseState::Unapproved(digest, plan)) => {
                    let advice = format!(
                        "to go on, put the fields that go into Git, run {}, or set {APPROVE_MIGRATION}: \"{digest}\"",
                        approve_command(&Owner::kustomization(meta.key()), &digest)
                    );
                    approvals.push(digest);
                    note(
                        format!(
                            "the migration would remove fields that Git lacks\n{}",
                            plan.join("\n")
                        ),
                        &advice,
                    )
                }
                Ok(ReleaseState::Begun(progress)) => {
                    report.due_at(progress.guard_until);
                    // While the guard stands Helm cannot come back, so the sync saw the time before the end.
                    report.is_migrating |= progress.step != Step::Finished
                        || (progress.guard_until.is_some() && blocking.contains_key(&release));
                    let Some(note) = progress.note() else { continue };
                    note
                }
                Err(error @ Error::NoRelease(_)) if !blocking.contains_key(&release) => {
                    report
                        .warnings
                        .extend(named.contains(&release).then(|| format!("{ADOPT_FROM}: {error}")));
                    absent.insert(release);
                    continue;
                }
                Err(error) => {
                    report.due_at(error.is_transient().then(|| Utc::now() + BUSY_RETRY));
                    let reason = self
                        .build
                        .redactor()
                        .redact(&format!("the migration cannot go on: {error}"));
                    note(reason, "fix that, and it goes on at the next reconcile")
                }
            };
            advise(
                report,
                blocking.get(&release),
                &format!("see the migration of {}", note.object),
            );
            report.state.record.notes.push(note);
        }
        report.state.record.migration_approval =
            (!approvals.is_empty()).then(|| approvals.join(","));
        adopted
    }

    async fn advance_one(
        &self,
        release: &NamespacedName,
        progress: Option<&Arc<Progress>>,
        is_named: bool,
        report: &mut Report,
    ) -> Result<ReleaseState, Error> {
        let key = self.object.meta.key();
        match progress.map(|progress| &**progress) {
            Some(progress) if progress.to != key => {
                self.watch.wake_on_change(&key);
                Ok(ReleaseState::Unasked(format!("wait: {progress}")))
            }
            Some(progress) if progress.step.has_adopted() => self.wind_up(progress).await,
            Some(progress)
                if progress.driver == Driver::Command || progress.step == Step::RollingBack =>
            {
                Ok(ReleaseState::Begun(progress.clone()))
            }
            progress => match (self.consent(release, is_named).await?, progress) {
                (Ok(subject), _) => {
                    self.run(subject, async |it| self.take_over(it, report).await).await
                }
                (Err(advice), None) => Ok(ReleaseState::Unasked(advice)),
                (Err(advice), Some(progress)) => {
                    Err(Error::Refused(format!("{progress}; {advice}")))
                }
            },
        }
    }

    /// What is to be migrated, or else how to ask for it.
    async fn consent(
        &self,
        release: &NamespacedName,
        is_named: bool,
    ) -> Result<Result<Subject, String>, Error> {
        let key = self.object.meta.key();
        let charts = match self.watch.charts(&key).await {
            // The plan looks for a Chart again, and says what it may not read.
            Err(error) if error.is_forbidden() => Vec::new(),
            charts => charts?,
        };
        let (subject, missing) = match charts.iter().find(|chart| chart.release == *release) {
            Some(chart) => {
                let app = self.app_of(chart).await?;
                let of_app = app.as_ref().and_then(|app| APP.missing_pause(&app.state));
                let missing = of_app.into_iter().chain(CHART.missing_pause(&chart.state));
                (chart.subject(app.as_deref()), missing.collect())
            }
            None => {
                let annotation =
                    format!("{ADOPT_FROM}: {} on this Kustomization", migrate::release_id(release));
                let subject = Subject { release: release.clone(), app: None, chart: None };
                (subject, Vec::from_iter((!is_named).then_some(annotation)))
            }
        };
        Ok(match missing.join(" and then ").as_str() {
            "" => Ok(subject),
            missing => Err(format!(
                "take it over with holdfast migrate {} --to {key}, or set the annotation {missing}",
                subject.arguments()
            )),
        })
    }

    async fn app_of(&self, chart: &Chart) -> Result<Option<Arc<App>>, Error> {
        let kubeconfig = migrate::kubeconfig_of(self.object);
        Ok(self.apps().await?.into_iter().find(|app| app.installs(chart, kubeconfig.as_ref())))
    }

    async fn apps(&self) -> Result<Vec<Arc<App>>, Error> {
        Ok(self.controller.clusters.home_migrations.apps(&self.object.meta.key()).await?)
    }

    async fn take_over(
        &self,
        migration: &Migration<'_>,
        report: &mut Report,
    ) -> Result<ReleaseState, Error> {
        let stored = migration.resume().await?;
        // The watch was behind, and wakes us when it has caught up.
        if let Some(stored) = stored
            .as_ref()
            .filter(|it| it.progress.driver == Driver::Command || it.progress.step.has_adopted())
        {
            return Ok(ReleaseState::Begun(stored.progress.clone()));
        }
        // The adoption is the apply that a hook before it is meant to precede.
        if report.waiting.as_ref().is_some_and(Waiting::precedes_the_apply)
            || report.failures.iter().any(|it| it.phase == Phase::Hook)
        {
            return Ok(
                stored.map_or(ReleaseState::Quiet, |stored| ReleaseState::Begun(stored.progress))
            );
        }
        let mut destination = Destination {
            build: self.build,
            delivery: self.delivery,
            state: &mut report.state,
            store: self.store,
        };
        let plan = migration.plan(&destination, stored.as_ref()).await?;
        plan.ensure_unblocked()?;
        let given = self.object.meta.annotation(APPROVE_MIGRATION).unwrap_or_default();
        if let Some(digest) =
            plan.approval(stored.as_ref()).filter(|digest| !given.contains(digest))
        {
            let mut lines = plan.effects(Detail::Removals);
            if lines.len() > MOST_PLAN_LINES {
                lines.truncate(MOST_PLAN_LINES);
                lines.push(format!(
                    "holdfast migrate {} --to {} shows the rest",
                    migration.subject.arguments(),
                    migration.to
                ));
            }
            return Ok(ReleaseState::Unapproved(digest, lines));
        }
        let mut stored = migration.take_over(&mut destination, stored, plan).await?;
        migration.remove_operators(&mut stored).await?;
        Ok(ReleaseState::JustAdopted)
    }

    /// Lets a deleted App and Chart go, and lifts the guard. Until either is due, it asks nothing.
    async fn wind_up(&self, progress: &Progress) -> Result<ReleaseState, Error> {
        let removes = progress.step == Step::Adopted && self.has_deleted_operator(progress).await?;
        if !removes && progress.guard_until.is_none_or(|until| Utc::now() < until) {
            return Ok(ReleaseState::Begun(progress.clone()));
        }
        self.run(progress.subject.clone(), async |migration| {
            let stored = migration.resume().await?.filter(|it| it.progress.step.has_adopted());
            let Some(mut stored) = stored else { return Ok(ReleaseState::Quiet) };
            if removes {
                migration.remove_operators(&mut stored).await?;
            }
            migration.lift_expired_guard(&mut stored).await?;
            Ok(ReleaseState::Begun(stored.progress))
        })
        .await
    }

    /// Whether the App or the Chart waits to be let go, or both have gone.
    async fn has_deleted_operator(&self, progress: &Progress) -> Result<bool, Error> {
        let Subject { app, chart, .. } = &progress.subject;
        let mut states = Vec::new();
        if let Some(key) = app {
            states.extend(
                self.apps().await?.iter().map(|it| &it.state).find(|it| it.key == *key).cloned(),
            );
        }
        if let Some(key) = chart {
            let charts = self.watch.charts(&progress.to).await?;
            states.extend(charts.iter().map(|it| &it.state).find(|it| it.key == *key).cloned());
        }
        Ok(states.is_empty() || states.iter().any(|state| state.terminating))
    }

    /// Runs steps of the machine, and publishes those that were done as an event.
    async fn run(
        &self,
        subject: Subject,
        steps: impl AsyncFnOnce(&Migration<'_>) -> Result<ReleaseState, Error>,
    ) -> Result<ReleaseState, Error> {
        let (context, object) = (&self.controller.context, self.object);
        let home = match &self.connection.account {
            Some(account) => context.client.as_service_account(&account.namespace, &account.name),
            None => context.client.clone(),
        };
        let done = Mutex::new(Vec::new());
        let migration = Migration {
            home: &home,
            target: &self.connection.client,
            subject,
            to: object.meta.key(),
            driver: Driver::Controller,
            tell: &|step: &str| done.lock().push(step.to_owned()),
        };
        let state = steps(&migration).await;
        let done = done.lock().join("\n");
        if !done.is_empty() {
            let message = format!("Helm release {}:\n{done}", migration.subject.release);
            let event =
                Event { severity: Severity::Normal, reason: "Migrating", message, revision: None };
            context.events.publish(object, event).await;
        }
        state
    }
}

/// The objects that the sync left to Helm, by release.
fn blocking_releases(report: &Report) -> BTreeMap<NamespacedName, HashSet<ObjectId>> {
    let mut releases = BTreeMap::<_, HashSet<_>>::new();
    for change in &report.changes {
        if let Action::Skip(Skip::OwnedElsewhere(OtherOwner::Helm(release))) = &change.action {
            releases.entry(release.clone()).or_default().insert(change.id.clone());
        }
    }
    releases
}

fn advise(report: &mut Report, objects: Option<&HashSet<ObjectId>>, advice: &str) {
    for note in &mut report.state.record.notes {
        if note.state == NoteState::OwnedElsewhere
            && objects.is_some_and(|it| it.contains(&note.object))
        {
            note.advice = advice.into();
        }
    }
}

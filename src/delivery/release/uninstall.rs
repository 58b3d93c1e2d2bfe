//! Uninstalling a release, for a HelmRelease that is deleted or as a remediation. The deletion
//! rule holds as for any prune.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::rollout::with_result;
use super::{ReleaseRun, ReleaseSpec, occasion};
use crate::changeset::hooks::{Kind, Occasion};
use crate::changeset::{Action, Build, Hold};
use crate::cluster::Error;
use crate::delivery::run::Run;
use crate::delivery::{Delivered, Mode, Problem, Session, connect, is_unfinished, lines};
use crate::helm::record::{Revision, Status};
use crate::manifest::Digest;

impl Run<'_> {
    /// [`Problem::unmanaged`] says why nothing is meant to be deleted.
    pub(in crate::delivery) async fn finalize_release(
        self,
        settings: &ReleaseSpec,
        session: &mut Session,
    ) -> Result<Delivered, Problem> {
        let (Self { env, delivery, .. }, release) = (self, &settings.release);
        let state = self.store.load().await?;
        if release.object.pause(Utc::now()).is_some() {
            return Err(Problem::unmanaged("it is paused".into()));
        }
        let connection = connect(env, &delivery.owner, &delivery.cluster).await?;
        self.ensure_reachable(&connection, &state).await?;
        let place = release.last_storage().unwrap_or_else(|| release.storage());
        let mut run = ReleaseRun::open(self, settings, &connection, state, session, &place).await?;
        let is_ours =
            run.storage.latest().is_some_and(|it| it.owner.as_ref() == Some(&delivery.owner.key));
        if !is_ours && release.last_storage().is_none() && run.state.inventory.is_empty() {
            return Err(Problem::unmanaged("it has installed nothing".into()));
        }
        run.yield_to_heir().await?;
        run.take_over().await?;
        run.await_heir().await?;
        // One that was still to come may have arrived since the first look.
        run.yield_to_heir().await?;
        let latest = run.storage.latest().cloned();
        let occasion = Occasion {
            kind: Kind::Delete,
            id: Digest::of("deleted"),
            is_healthy: true,
            skipped: Vec::new(),
        };
        let delivered = run.uninstall(latest.as_ref(), occasion).await?;
        let has_begun = delivered.report.changes.iter().any(|it| it.action == Action::Delete);
        let recorded = match is_unfinished(&delivered.report, Duration::MAX) {
            false if has_begun => run.close_records().await,
            // The objects may all have stayed for an heir that came only now.
            false => {
                run.yield_to_heir().await?;
                run.close_records().await
            }
            // If the time runs out, the release must not pass for one that is still whole.
            true if has_begun => run.mark_uninstalled().await,
            true => Ok(()),
        };
        Ok(with_result(delivered, recorded))
    }
}

impl ReleaseRun<'_> {
    /// Nothing is uninstalled if another HelmRelease names the release.
    async fn yield_to_heir(&self) -> Result<(), Problem> {
        let owners = self.run.env.owners(Instant::now()).await?;
        match owners.objects.iter().find(|it| self.is_shared_with(it, &self.storage.place)) {
            Some(heir) => Err(Problem::unmanaged(format!("{} has the release now", heir.owner()))),
            None => Ok(()),
        }
    }

    /// A HelmRelease that Git has and the cluster has yet to get may be for this very release, and
    /// then needs its records.
    async fn await_heir(&mut self) -> Result<(), Problem> {
        if self.storage.latest().is_none_or(|it| it.status == Status::Uninstalled) {
            return Ok(());
        }
        let nothing = self.prepared(Arc::new(Build::default()), false);
        let (report, _) =
            self.run.sync(&nothing, self.state.clone(), self.session, Mode::Diff).await;
        let mut heir = None;
        for change in &report.changes {
            match &change.action {
                Action::Hold(Hold::RenderedBy(owner)) if owner.is_helm_release() => {
                    heir = Some(owner)
                }
                Action::Hold(Hold::Pending(_)) => {
                    return Err(Error::NotReady(change.to_string()).into());
                }
                Action::Unmanage(_) => {}
                _ => return Ok(()),
            }
        }
        match heir {
            Some(heir) if self.run.env.owner(heir).await?.is_none() => {
                Err(Error::NotReady(format!("{heir} is about to take over all its objects")).into())
            }
            // What could not be read may be what an heir wants.
            _ if report.failures.iter().any(|it| it.transient) => {
                Err(Error::NotReady(lines(&report.failures)).into())
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn remediate_by_uninstall(
        &mut self,
        latest: &Revision,
    ) -> Result<Delivered, Problem> {
        let delivered = self.uninstall(Some(latest), occasion(Kind::Delete, latest)).await?;
        self.session.forget_writes();
        if is_unfinished(&delivered.report, Duration::MAX) {
            return Ok(delivered);
        }
        let recorded = self.close_records().await;
        Ok(with_result(delivered, recorded))
    }

    async fn uninstall(
        &mut self,
        latest: Option<&Revision>,
        occasion: Occasion,
    ) -> Result<Delivered, Problem> {
        let settings = &self.release.spec.uninstall;
        let mut build = Arc::new(Build::default());
        if let Some(latest) = latest {
            build = self.build_of(latest).await?;
        }
        if settings.disable_hooks {
            build = Arc::new(build.only(|_| true));
        }
        let mut prepared = self.prepared(build, false);
        prepared.on(occasion);
        let policy = &mut prepared.policy;
        (policy.timeout, policy.awaits_termination) =
            (self.settings.uninstall_timeout, !settings.disable_wait);
        policy
            .release
            .iter_mut()
            .for_each(|it| it.propagation = settings.deletion_propagation.unwrap_or_default());
        Ok(self.sync(prepared, Mode::Finalize).await)
    }

    async fn close_records(&mut self) -> Result<(), Error> {
        if !self.release.spec.uninstall.keep_history {
            self.storage.delete(|_| true).await?;
        }
        self.mark_uninstalled().await
    }

    async fn mark_uninstalled(&mut self) -> Result<(), Error> {
        self.storage.supersede().await?;
        let Some(latest) =
            self.storage.latest().filter(|it| it.status != Status::Uninstalled).cloned()
        else {
            return Ok(());
        };
        let marked = self.storage.update(&latest, |record, _| {
            (record.info.status, record.info.deleted) = (Status::Uninstalled, Some(Utc::now()));
            record.info.description = "Uninstallation complete".into();
        });
        marked.await
    }
}

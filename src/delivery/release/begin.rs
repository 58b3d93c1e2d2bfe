//! Making a revision: its CRDs, its render, and its record, which is stored before any of it is applied.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::json;

use super::{ReleaseRun, ReleaseState};
use crate::api::helm_release::CrdPolicy;
use crate::changeset::{Build, Change};
use crate::cluster::{self, Resource};
use crate::delivery::{Delivered, Problem, Retry, lines, lockout};
use crate::helm::record::{ABANDONED, Action, Record, Revision, Stamp, Status};
use crate::helm::storage::check_size;
use crate::manifest::Redactor;
use crate::render::{Inputs, Renders};

/// A render that has failed is tried again after as long as it has been failing, and at least this.
const SHORTEST_GAP: Duration = Duration::from_secs(15);

pub struct FailedRender {
    /// The inputs, and the generation of the spec.
    subject: (String, i64),
    since: Instant,
    next_try: Instant,
    message: String,
}

/// A revision that is rendered, and not stored.
struct Draft {
    record: Record,
    secrets: Redactor,
    /// Those of the chart's `crds` folders, and those of them that were written.
    crds: Build,
    written: Vec<Change>,
}

impl ReleaseRun<'_> {
    pub(super) async fn begin(
        &mut self,
        action: Action,
        inputs: &Inputs,
    ) -> Result<Delivered, Problem> {
        let (subject, now) =
            ((inputs.wanted.inputs.clone(), self.release.object.meta.generation), Instant::now());
        let earlier = self.session.release.failed_render.take().filter(|it| it.subject == subject);
        let is_early = earlier.as_ref().is_some_and(|it| now < it.next_try)
            && self.run.delivery.requested.is_none();
        let failed = match earlier {
            Some(earlier) if is_early => earlier,
            earlier => match self.draft(action, inputs).await? {
                Ok(draft) => return self.release_draft(action, draft, inputs).await,
                Err(message) => {
                    let since = earlier.map_or(now, |it| it.since);
                    let gap = since.elapsed().max(SHORTEST_GAP).min(self.run.delivery.interval);
                    FailedRender { subject, since, next_try: Instant::now() + gap, message }
                }
            },
        };
        let (cache, message) = (self.run.env.builds(), failed.message.clone());
        self.session.slot =
            self.release.announce(inputs, Err(message.clone()), cache).await.map(|it| it.slot);
        let retry = Retry::After(failed.next_try.saturating_duration_since(Instant::now()));
        self.session.release.failed_render = Some(failed);
        Err(Problem {
            retry,
            ..ReleaseState::failure_to_render(action, self.release, &inputs.wanted, &message)
        })
    }

    /// The inner error is the chart's. Nothing has been changed then, except CRDs that it needed.
    async fn draft(
        &self,
        action: Action,
        inputs: &Inputs,
    ) -> Result<Result<Draft, String>, Problem> {
        let renders =
            Renders::new(self.release, inputs, action, Some(&self.storage), self.run.env.builds());
        let mut rendered = renders.record().await?;
        let crds = match (renders.crds().await?, &rendered) {
            (Ok(crds), _) => crds,
            (Err(_), Err(why)) => return Ok(Err(why.clone())),
            (Err(why), Ok(_)) => return Ok(Err(why)),
        };
        let (due, mut written) = (self.due_crds(&crds, renders.crd_policy()).await?, Vec::new());
        // A chart may ask whether the cluster has its CRDs, and may fail for want of them.
        if !due.objects().is_empty()
            && (rendered.is_ok() || renders.would_render_with(&due).await?)
        {
            written = self.write_crds(due).await?;
            if !written.is_empty() {
                rendered = renders.record().await?;
            }
        }
        Ok(rendered.map(|(record, secrets)| Draft { record, secrets, crds, written }))
    }

    pub(super) async fn due_crds(&self, all: &Build, policy: CrdPolicy) -> Result<Build, Problem> {
        let mut due = Vec::new();
        for crd in all.objects().iter().filter(|_| policy != CrdPolicy::Skip) {
            let address = Resource::CRD.at("", &crd.id.name);
            if policy == CrdPolicy::CreateReplace
                || self.connection.client.get_metadata(&address).await?.is_none()
            {
                due.push(crd.clone());
            }
        }
        Ok(Build::new(due, Redactor::default()))
    }

    /// They are in no inventory, and so are never deleted. One that another owner has is left to it.
    async fn write_crds(&self, crds: Build) -> Result<Vec<Change>, Problem> {
        let mut prepared = self.prepared(Arc::new(crds), false);
        prepared.policy.release.iter_mut().for_each(|it| it.takes_ownership = true);
        let report =
            self.with_engine(&prepared, async |engine| engine.adopt(&prepared.build).await).await;
        match report.failures.iter().any(|it| it.transient) {
            _ if report.failures.is_empty() => Ok(report.writes().cloned().collect()),
            true => Err(cluster::Error::NotReady(lines(&report.failures)).into()),
            false => Err(Problem::failed(format!("the chart's CRDs: {}", lines(&report.failures)))),
        }
    }

    async fn release_draft(
        &mut self,
        action: Action,
        draft: Draft,
        inputs: &Inputs,
    ) -> Result<Delivered, Problem> {
        let Draft { mut record, secrets, crds, written } = draft;
        let build = self
            .release
            .build(record.clone(), &secrets, self.run.env.builds())
            .await
            .map_err(Problem::build)?;
        if !self.connection.is_remote {
            lockout::check(&build, self.run.env).await?;
        }
        // A CRD that has moved from the templates to the folder has not left the chart.
        let moved =
            self.state.inventory.take(|id| crds.find(id).is_some() && build.find(id).is_none());
        if !moved.is_empty() {
            self.run.store.save(&self.state).await?;
        }
        self.create_namespace().await?;
        record.info.description = format!("Preparing {action}");
        self.session.release.build = Some(build);
        let stamp = Stamp { action, inputs: Some(inputs.wanted.inputs.clone()), is_applied: false };
        let mut delivered = self.store_and_roll_out(&record, &stamp, inputs).await?;
        delivered.report.changes.splice(..0, written);
        Ok(delivered)
    }

    /// It is in no inventory, and so stays.
    async fn create_namespace(&self) -> Result<(), Problem> {
        let (client, name) = (&self.connection.client, self.release.name().namespace);
        let is_missing = async || {
            client
                .get_metadata(&Resource::NAMESPACE.at("", &name))
                .await
                .is_ok_and(|it| it.is_none())
        };
        if self.release.spec.install.create_namespace && is_missing().await {
            let body = json!({"metadata": {"name": name, "labels": {"name": name}}});
            match client.create(&Resource::NAMESPACE, "", &body, cluster::Mode::Write).await {
                Err(error) if error.code() != Some(409) => {
                    return Err(Problem::from(error).about("spec.install.createNamespace"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn roll_back(
        &mut self,
        number: u64,
        inputs: &Inputs,
    ) -> Result<Delivered, Problem> {
        let target = self.revision(number)?;
        let mut record = self.storage.read(&target).await?;
        record.begin(Action::Rollback, self.storage.latest(), Utc::now());
        record.info.description = format!("Rollback to {number}");
        check_size(&record)?;
        let stamp = Stamp {
            action: Action::Rollback,
            inputs: target.inputs().map(String::from),
            is_applied: false,
        };
        self.store_and_roll_out(&record, &stamp, inputs).await
    }

    async fn store_and_roll_out(
        &mut self,
        record: &Record,
        stamp: &Stamp,
        inputs: &Inputs,
    ) -> Result<Delivered, Problem> {
        let stored = self.storage.create(record, Some(stamp), &self.release.owner.key).await;
        stored.map_err(|error| {
            Problem::from(error).about("the record of the release cannot be stored")
        })?;
        (self.session.checks, self.session.release.troubled_since) = Default::default();
        self.roll_out(&self.revision(record.version)?, inputs).await
    }

    /// What takes its place gets the objects that it has applied.
    pub(super) async fn abandon(&mut self, pending: &Revision) -> Result<(), Problem> {
        let abandoned = self.storage.update(pending, |record, stamp| {
            record.info.description = format!(
                "It was left as {}, and another revision takes its place",
                record.info.status
            );
            record.info.status = Status::Failed;
            let install = stamp.take().filter(|it| it.action == Action::Install);
            *stamp = install.map(|it| Stamp { inputs: Some(ABANDONED.into()), ..it });
        });
        Ok(abandoned.await?)
    }

    pub(super) fn revision(&self, number: u64) -> Result<Revision, Problem> {
        let found = self.storage.revisions.iter().find(|it| it.number == number).cloned();
        Ok(found.ok_or_else(|| {
            cluster::Error::Stale(format!("revision {number} of the release is gone"))
        })?)
    }
}

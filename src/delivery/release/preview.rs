//! A diff of a release. It writes nothing.

use std::sync::Arc;

use super::rollout::kind_of;
use super::{ReleaseRun, ReleaseState};
use crate::changeset::Build;
use crate::delivery::outcome::Diff;
use crate::delivery::run::Prepared;
use crate::delivery::{Delivered, Mode, Outcome, Problem};
use crate::helm::record::{Action, Status};
use crate::helm::step::{Step, Wanted, decide};
use crate::manifest::{ObjectId, Redactor};
use crate::render::{Inputs, Renders};

impl ReleaseRun<'_> {
    pub(super) async fn preview_as_outcome(mut self, inputs: &Inputs) -> Result<Outcome, Problem> {
        let delivered = self.preview(inputs, &[]).await?;
        let facts = self.facts(inputs, false);
        let step = decide(&facts).step;
        let Wanted { chart_name, chart_version, .. } = &inputs.wanted;
        let plan = match facts
            .installed()
            .filter(|it| facts.is_wanted(it) && !matches!(step, Step::Release(_)))
        {
            Some(latest) => format!(
                "revision {} of its release is kept, with no render and no hook",
                latest.number
            ),
            None => format!(
                "it is due for an {}, with chart {chart_name}@{chart_version}",
                facts.next_action()
            ),
        };
        let release = ReleaseState {
            plan: Some(plan),
            ..ReleaseState::of(&facts, self.release, step, None, None)
        };
        Ok(Outcome { release: Some(release), ..Outcome::of(Ok(delivered)) })
    }

    /// What the next revision would do, or else how the cluster differs from the release.
    pub(super) async fn preview(
        &mut self,
        inputs: &Inputs,
        created: &[ObjectId],
    ) -> Result<Delivered, Problem> {
        let facts = self.facts(inputs, false);
        let (action, is_due) =
            (facts.next_action(), matches!(decide(&facts).step, Step::Release(_)));
        let kept = facts.installed().filter(|it| facts.is_wanted(it) && !is_due).cloned();
        let (mut prepared, mut secrets) = match (kept, self.pinned.clone()) {
            (Some(latest), _) => {
                let build = self.build_of(&latest).await?;
                let mut prepared = self.prepared(build, true);
                prepared.policy.drift_policy = self.drift_policy();
                (prepared, inputs.secrets.clone())
            }
            (None, Some(pinned)) => {
                let build = self.build_of(&pinned).await?;
                let (record, reader) = (
                    self.storage.read(&pinned).await?,
                    self.run.env.reader(&self.release.owner, None),
                );
                let mut secrets = self.release.former_secret_values(&record.config, &*reader).await;
                secrets.extend(inputs.secrets.clone());
                (self.prepared_for(Action::Rollback, build), secrets)
            }
            (None, None) => self.render_next(action, inputs).await?,
        };
        let namespace = ObjectId::new("", "Namespace", "", &self.release.name().namespace);
        let own = self.release.spec.install.create_namespace.then_some(namespace);
        prepared
            .release
            .iter_mut()
            .for_each(|it| it.created = created.iter().chain(&own).cloned().collect());
        let deployed =
            match self.storage.latest().filter(|it| it.status != Status::Uninstalled).cloned() {
                Some(latest) => self.build_of(&latest).await?,
                None => Arc::default(),
            };
        secrets.add_unshared(deployed.redactor(), prepared.build.redactor());
        let untaken = self.untaken(&deployed, &prepared.build);
        let mut delivered = self.sync(prepared, Mode::Diff).await;
        delivered.report.warnings.extend(untaken);
        Ok(Delivered { diff: Diff { secrets, ..delivered.diff }, ..delivered })
    }

    async fn render_next(
        &self,
        action: Action,
        inputs: &Inputs,
    ) -> Result<(Prepared, Redactor), Problem> {
        let builds = self.run.env.builds();
        let renders = Renders::new(self.release, inputs, action, Some(&self.storage), builds);
        let failed = |why: String| {
            ReleaseState::failure_to_render(action, self.release, &inputs.wanted, &why)
        };
        let (record, secrets) = renders.record().await?.map_err(failed)?;
        let crds =
            self.due_crds(&renders.crds().await?.map_err(failed)?, renders.crd_policy()).await?;
        let build = self.release.build(record, &secrets, builds).await.map_err(failed)?;
        Ok((self.prepared_for(action, Arc::new(build.beside(&crds))), secrets))
    }

    fn prepared_for(&self, action: Action, build: Arc<Build>) -> Prepared {
        let mut prepared = self.prepared(build, false);
        prepared.as_rollout(kind_of(action, self.settings.rollout(action).0));
        prepared
    }

    /// No inventory has the objects of a release that is yet to be taken over, so no prune shows.
    fn untaken(&self, deployed: &Build, next: &Build) -> Vec<String> {
        let left = deployed
            .objects()
            .iter()
            .filter(|it| next.find(&it.id).is_none() && self.state.inventory.is_empty());
        left.map(|it| format!("{} leaves the release, and is pruned unless it is kept", it.id))
            .collect()
    }
}

//! A diff of a release. It writes nothing.

use std::sync::Arc;

use super::rollout::kind_of;
use super::{ReleaseRun, ReleaseState};
use crate::changeset::Build;
use crate::delivery::outcome::Diff;
use crate::delivery::{Delivered, Mode, Outcome, Problem};
use crate::helm::record::Status;
use crate::helm::step::{Step, Wanted, decide};
use crate::manifest::ObjectId;
use crate::render::{Inputs, Renders};

impl ReleaseRun<'_> {
    /// What the next install or upgrade would do, or else how the cluster differs from the release.
    pub(super) async fn preview(
        mut self,
        inputs: &Inputs,
        created: &[ObjectId],
    ) -> Result<Outcome, Problem> {
        let facts = self.facts(inputs, false);
        let (action, step) = (facts.next_action(), decide(&facts).step);
        let (mut prepared, mut secrets, plan) =
            match facts.installed().filter(|it| facts.is_wanted(it)).cloned() {
                Some(latest) if !matches!(step, Step::Release(_)) => {
                    let build = self.build_of(&latest).await?;
                    let mut prepared = self.prepared(build, true);
                    prepared.policy.drift_policy = self.drift_policy();
                    let plan = format!(
                        "revision {} of its release is kept, with no render and no hook",
                        latest.number
                    );
                    (prepared, inputs.secrets.clone(), plan)
                }
                _ => {
                    let renders = Renders::new(
                        self.release,
                        inputs,
                        action,
                        Some(&self.storage),
                        self.run.env.builds(),
                    );
                    let failed = |why: String| {
                        ReleaseState::failure_to_render(action, self.release, &inputs.wanted, &why)
                    };
                    let (record, secrets) = renders.record().await?.map_err(failed)?;
                    let crds = self
                        .due_crds(&renders.crds().await?.map_err(failed)?, renders.crd_policy())
                        .await?;
                    let build = self
                        .release
                        .build(record, &secrets, self.run.env.builds())
                        .await
                        .map_err(failed)?;
                    let mut prepared = self.prepared(Arc::new(build.beside(&crds)), false);
                    prepared.as_rollout(kind_of(action, self.settings.rollout(action).0));
                    let Wanted { chart_name, chart_version, .. } = &inputs.wanted;
                    (
                        prepared,
                        secrets,
                        format!(
                            "it is due for an {action}, with chart {chart_name}@{chart_version}"
                        ),
                    )
                }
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
                None => Arc::new(Build::new(Vec::new(), Default::default())),
            };
        secrets.add_unshared(deployed.redactor(), prepared.build.redactor());
        let untaken = self.untaken(&deployed, &prepared.build);
        let mut delivered = self.sync(prepared, Mode::Diff).await;
        delivered.report.warnings.extend(untaken);
        let delivered = Delivered { diff: Diff { secrets, ..delivered.diff }, ..delivered };
        let release = ReleaseState::of(&self.facts(inputs, false), self.release, step, None, None);
        let release = ReleaseState { plan: Some(plan), ..release };
        Ok(Outcome { artifact: None, result: Ok(delivered), wait: None, release: Some(release) })
    }

    /// No inventory has the objects of a release that is yet to be taken over, so no prune shows.
    fn untaken(&self, deployed: &Build, next: &Build) -> Vec<String> {
        let left = deployed
            .objects()
            .iter()
            .filter(|it| next.find(&it.id).is_none() && self.state.inventory.0.is_empty());
        left.map(|it| format!("{} leaves the release, and is pruned unless it is kept", it.id))
            .collect()
    }
}

//! Taking over what Helm has installed. It is running already, so nothing waits for a hook or a
//! wave, and nothing is pruned.

use super::item::Item;
use super::{Engine, Memory, Phase, Report, Run, State, concurrently};
use crate::changeset::{Action, Build, Skip, body};
use crate::cluster::{Error, retrying};

impl Engine<'_> {
    /// For a HelmRelease: lists and labels the objects of `build` that its release has, so that
    /// they are watched and can be pruned. Nothing else of them changes, not even their drift.
    pub async fn take_over(&self, build: &Build, state: &mut State) -> Result<(), Error> {
        let memory = &mut Memory::default();
        let mut run = Run::new(self, memory, state.clone());
        run.resolve(build).await?;
        run.observe().await;
        run.verify_absences().await;
        if let Some(error) = run.items.iter().filter_map(Item::error).find(|it| it.is_transient()) {
            return Err(error.clone());
        }
        let release = self.policy.release.as_ref().map(|it| &it.name);
        run.items.retain(|it| {
            it.live.as_ref().is_some_and(|live| live.helm_release.as_ref() == release)
        });
        let listed =
            run.items.iter().map(|it| (it.desired.id.clone(), it.desired.rendered.version.clone()));
        state.inventory.extend(listed);
        self.store.save(state).await?;
        let labelled =
            concurrently(Vec::from_iter(run.items.iter().map(|item| self.label(item)))).await;
        labelled.into_iter().collect()
    }

    async fn label(&self, item: &Item) -> Result<(), Error> {
        let is_ours = item.live.as_ref().is_some_and(|live| live.is_owned_by(&self.policy.owner));
        if is_ours || matches!(item.action, Action::Skip(Skip::Paused(_) | Skip::Ignored)) {
            return Ok(());
        }
        let (client, address) = (&self.connection.client, item.address()?);
        retrying(|| async {
            let Some(found) = client.get_metadata(&address).await? else { return Ok(()) };
            let patch = body::relabel(&self.live(&found), &self.policy.owner);
            let answer = client.patch(&address, &patch).await?;
            item.served.iter().flat_map(|it| &it.watch).for_each(|watch| watch.note(&answer));
            Ok(())
        })
        .await
    }

    /// For a migration: applies `build`, whose objects the caller has put into the stored inventory.
    pub async fn adopt(&self, build: &Build) -> Report {
        let memory = &mut Memory::default();
        let mut run = Run::new(self, memory, State::default());
        let apply = async {
            run.resolve(build).await?;
            run.observe().await;
            run.report.phase = Phase::Apply;
            // The plan was the dry run.
            run.apply(true, |_| true).await;
            Ok(())
        };
        let outcome = tokio::time::timeout(self.policy.timeout, apply).await;
        let mut report = run.finish(outcome.ok());
        report.redact(build.redactor());
        report
    }
}

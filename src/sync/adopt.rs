//! The apply of a migration. What Helm installed is running already, so nothing waits for a hook
//! or a wave, and nothing is pruned.

use super::{Engine, Memory, Phase, Report, Run, State};
use crate::changeset::Build;

impl Engine<'_> {
    /// Applies `build`, whose objects the caller has put into the stored inventory.
    pub async fn adopt(&self, build: &Build) -> Report {
        let (memory, report) = (&mut Memory::default(), Report::new(State::default()));
        let mut run = Run { engine: self, memory, items: Vec::new(), report };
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

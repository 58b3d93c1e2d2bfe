//! The delete hooks, around the prune of a Kustomization that is being deleted.

use std::sync::Arc;

use super::Flow;
use crate::changeset::deletion::Trigger;
use crate::changeset::hooks::{Kind, Moment, Pass};
use crate::changeset::{Action, Change, Hold, Rendered, Unmanaged};
use crate::cluster::Error;
use crate::manifest::ObjectId;
use crate::sync::record::NoteState;
use crate::sync::{Phase, Run};

impl Run<'_> {
    pub(in crate::sync) async fn finalize(&mut self, trigger: Trigger) -> Result<(), Error> {
        self.report.phase = Phase::Apply;
        let (pass, us) = (&self.report.state.record.hooks, self.engine.policy.owner.kind);
        let hooks = Vec::from_iter(pass.iter().flat_map(|pass| pass.delete_hooks(us)));
        if hooks.is_empty() || !self.begin_delete_hooks(trigger).await? {
            // Holds that the look ahead has left say that it is too early to tell.
            return if self.is_delayed() { Ok(()) } else { self.prune(trigger).await };
        }
        self.collect(&hooks).await?;
        if self.run_all(Moment::Before, &hooks).await? == Flow::Halt {
            return Ok(());
        }
        let whole = self.report.state.inventory.clone();
        self.prune(trigger).await?;
        if !self.report.failures.is_empty() || self.is_delayed() {
            return Ok(());
        }
        // The stored inventory stays whole until the Kustomization goes, and hooks store it.
        let rest = std::mem::replace(&mut self.report.state.inventory, whole);
        let ran = self.run_all(Moment::After, &hooks).await;
        self.report.state.inventory = rest;
        ran.map(drop)
    }

    fn is_delayed(&self) -> bool {
        self.report.holds().any(Hold::delays_finalizer)
    }

    /// Whether the objects go with their Kustomization. One that is merely renamed hands them over,
    /// and its hooks must not drop the database.
    async fn begin_delete_hooks(&mut self, trigger: Trigger) -> Result<bool, Error> {
        if self.report.state.record.hooks.as_ref().is_some_and(|pass| pass.kind == Kind::Delete) {
            return Ok(true);
        }
        if let Some(note) = self.report.state.record.notes_in(NoteState::OwnedElsewhere).next() {
            self.report.warnings.push(no_hook_because_of(&note.object));
            return Ok(false);
        }
        self.preview_prune(trigger).await?;
        let changes = std::mem::take(&mut self.report.changes);
        if let Some(unread) = self.report.failures.pop() {
            return Err(Error::NotReady(unread.to_string()));
        }
        if let Some(Change { id, .. }) = changes.iter().find(|change| lives_on(change)) {
            self.report.warnings.push(no_hook_because_of(id));
            return Ok(false);
        }
        if changes.iter().all(|change| change.action != Action::Delete) {
            self.report.changes = changes;
            if !self.is_delayed() {
                self.report.changes.clear();
            }
            return Ok(false);
        }
        let pass = &mut self.report.state.record.hooks;
        *pass = pass.take().map(Pass::for_deletion);
        self.save_pass().await.map(|()| true)
    }

    async fn run_all(&mut self, moment: Moment, hooks: &[Arc<Rendered>]) -> Result<Flow, Error> {
        for due in self.due(hooks).into_iter().filter(|due| due.event.moment() == moment) {
            if self.run_hook(due, hooks).await? == Flow::Halt {
                return Ok(Flow::Halt);
            }
        }
        self.clear(Some(moment)).await.map(|()| Flow::Onward)
    }
}

fn no_hook_because_of(id: &ObjectId) -> String {
    format!("no delete hook is run, since {id} has another owner")
}

/// Namespaces and CRDs are often shared, and say nothing about who runs the application.
fn lives_on(Change { id, action }: &Change) -> bool {
    !id.is_namespace()
        && !id.is_crd()
        && matches!(
            action,
            Action::Hold(Hold::RenderedBy(_) | Hold::ListedBy(_))
                | Action::Unmanage(Unmanaged::NotOurs | Unmanaged::InHelm(_))
        )
}

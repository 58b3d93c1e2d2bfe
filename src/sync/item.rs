//! One object of the build, on its way through a sync.

use std::sync::Arc;

use super::tracker::KindWatch;
use super::{Failure, Memory, Phase, Report, State};
use crate::changeset::apply::{Applied, Claim};
use crate::changeset::{Action, Change, Desired, Live, Permit, Policy, Protection, Skip, Strategy};
use crate::cluster::{Address, Error, Resource};

/// What the items of one kind share.
pub struct Served {
    pub resource: Resource,
    /// `None` while the kind's CRD has yet to be applied, or where nothing is watched.
    pub watch: Option<KindWatch>,
    /// An apply cannot be relied on to fail on an object that exists, so it is read first.
    pub read_first: bool,
}

pub struct Item {
    pub desired: Desired,
    /// `None` if the cluster does not serve the kind, or the object has no usable name.
    pub served: Option<Arc<Served>>,
    pub live: Option<Arc<Live>>,
    pub claim: Claim,
    pub applied: Option<Applied>,
    pub action: Action,
    /// For [`Action::Recreate`], from its dry run until its write.
    pub permit: Option<Box<Permit>>,
    pub progress: Progress,
    /// The fields that the server does not know, and that were left out.
    pub dropped: Vec<String>,
}

pub enum Progress {
    Decided,
    Written,
    Failed(Box<Error>),
}

impl Item {
    pub fn address(&self) -> Result<Address, Error> {
        let id = &self.desired.id;
        let served = self.served.as_ref().ok_or_else(|| Error::UnknownKind(id.kind.to_string()))?;
        Ok(served.resource.at(&id.namespace, &id.name))
    }

    pub fn error(&self) -> Option<&Error> {
        match &self.progress {
            Progress::Failed(error) => Some(error),
            _ => None,
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.progress = Progress::Failed(Box::new(error));
    }

    pub fn awaits_write(&self) -> bool {
        matches!(self.progress, Progress::Decided) && self.action.is_write()
    }

    /// Whether nothing about this object speaks against pruning others.
    pub fn is_settled(&self) -> bool {
        let blocked =
            matches!(self.action, Action::Skip(Skip::OwnedElsewhere(_) | Skip::Terminating));
        !blocked && !self.awaits_write() && self.error().is_none()
    }

    /// Puts the objects into the inventory, with the protection that is not on them yet.
    pub fn enter(items: &[Self], state: &mut State) {
        items.iter().for_each(|item| item.enter_protection(state));
        let is_theirs = |item: &&Self| matches!(item.action, Action::Skip(Skip::OwnedElsewhere(_)));
        state.inventory.remove(items.iter().filter(is_theirs).map(|item| &item.desired.id));
        let ours = items.iter().filter(|item| !is_theirs(item) && item.served.is_some());
        let entry = |item: &Self| (item.desired.id.clone(), item.desired.rendered.version.clone());
        state.inventory.extend(ours.map(entry));
    }

    fn enter_protection(&self, state: &mut State) {
        let Desired { id, rendered } = &self.desired;
        let existed =
            || self.live.is_some() || state.inventory.contains(id) || !self.action.is_write();
        let wanted = &rendered.markers.protection;
        let on_live =
            || self.live.as_ref().is_some_and(|live| live.markers.protection.covers(wanted));
        if *wanted != Protection::default() && existed() && !on_live() {
            state.record.remembered.insert(id.clone(), wanted.clone());
        } else {
            state.record.remembered.remove(id);
        }
    }

    pub fn remember(&mut self, memory: &mut Memory) {
        let id = &self.desired.id;
        match (&self.progress, &self.applied, &self.live) {
            (Progress::Written, Some(applied), _) => {
                drop(memory.applied.insert(id.clone(), applied.clone()))
            }
            (_, _, Some(live)) if self.action != Action::Skip(Skip::Unchanged) => {
                memory.seen.insert(id.clone(), live.uid.clone());
            }
            _ => {}
        }
    }

    pub fn report(&self, report: &mut Report, policy: &Policy) {
        let id = &self.desired.id;
        if let Some(error) = self.error() {
            return report.failures.push(Failure::of(id, Phase::Apply, error));
        }
        let is_ours = |live: &&Arc<Live>| {
            live.is_owned_by(&policy.owner) && live.markers.strategy == Strategy::Override
        };
        report
            .helm_releases
            .extend(self.live.as_ref().filter(is_ours).and_then(|live| live.helm_release.clone()));
        match &self.action {
            Action::Skip(Skip::Unchanged) => return,
            Action::Skip(Skip::Postponed(until)) => report.due_at(Some(*until)),
            Action::Skip(Skip::Terminating) => {
                report.failures.push(Failure::of(
                    id,
                    Phase::Apply,
                    &Error::NotReady(Skip::Terminating.to_string()),
                ));
            }
            _ if self.awaits_write() => return,
            _ => {}
        }
        let protections =
            self.live.iter().map(|live| &live.markers).chain([&self.desired.rendered.markers]);
        protections
            .filter_map(|markers| markers.protection.pause_at(policy.now))
            .for_each(|pause| report.due_at(pause.until));
        if !self.dropped.is_empty() {
            report
                .warnings
                .push(format!("{id}: left out unknown fields: {}", self.dropped.join(", ")));
        }
        report.changes.push(Change { id: id.clone(), action: self.action.clone() });
    }
}

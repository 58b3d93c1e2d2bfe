//! Objects whose manifests have been applied already: leaving or reporting their drift, and resync.
//!
//! To leave drift alone is to know which manifests were applied, across restarts too. So under
//! such a policy the record has a mark for each. A mark goes before its object is written again.

use std::collections::BTreeSet;

use compact_str::CompactString;
use serde_json::Value;

use super::item::{Item, Progress};
use super::write::ATTEMPTS;
use super::{Engine, Run, concurrently, content};
use crate::changeset::apply::Applied;
use crate::changeset::{Action, Cause, Drift, OnDrift, Skip};
use crate::cluster::{Error, Mode};
use crate::manifest::{Digest, ObjectId};

pub type Marks = BTreeSet<String>;

/// What a comparison with Git found. It holds until the object or its manifest changes.
pub struct Comparison {
    version: CompactString,
    digest: Digest,
    drift: Option<Drift>,
}

impl Run<'_> {
    /// Revises the decisions on applied objects, as the drift policy asks.
    pub(super) async fn revise(&mut self) {
        let (engine, marks) = (self.engine, self.report.state.record.applied.as_ref());
        let mut earlier = std::mem::take(&mut self.memory.compared);
        let drift_policy = engine.policy.drift_policy;
        let is_exempt = |item: &Item| {
            engine.is_suspect(item)
                && engine.ignored.covers(&item.desired)
                && was_applied(item, marks)
        };
        for item in self.items.iter_mut().filter(|item| is_exempt(item)) {
            item.action = Action::Skip(Skip::Exempt);
        }
        let items = self.items.iter_mut().filter(|item| item.error().is_none());
        if drift_policy.resync {
            return items.for_each(apply_again);
        }
        if drift_policy.drift == OnDrift::Correct {
            return;
        }
        let suspects = items.filter(|item| engine.is_suspect(item) && was_applied(item, marks));
        if drift_policy.drift == OnDrift::Ignore {
            return suspects.for_each(|item| item.action = Action::Skip(Skip::Unchanged));
        }
        let work = suspects.map(|item| {
            let earlier = earlier.remove(&item.desired.id);
            engine.report_drift(item, earlier)
        });
        let compared = concurrently(work.collect::<Vec<_>>()).await;
        self.memory.compared = compared.into_iter().flatten().collect();
    }

    /// The marks of the manifests that are applied as of now, where the policy needs them.
    pub(super) fn marks(&self) -> Option<Marks> {
        let marks = self.report.state.record.applied.as_ref();
        let is_ours = |item: &&Item| {
            !matches!(item.action, Action::Skip(Skip::Shared(_) | Skip::OwnedElsewhere(_)))
        };
        let (ours, policy) = (|| self.items.iter().filter(is_ours), &self.engine.policy);
        let is_release = policy.owner.is_helm_release();
        // A request that fails must not make an object's drift pass for a new manifest.
        let is_unread = |it: &Item| {
            is_release && self.engine.build_was_applied && marks.is_none() && it.error().is_some()
        };
        let is_applied = |it: &&Item| was_applied(it, marks) || is_unread(it);
        // A deployed release says as much, and then needs no record.
        let is_implied = || is_release && ours().all(|it| is_applied(&it));
        (policy.drift_policy.drift != OnDrift::Correct && !is_implied())
            .then(|| ours().filter(is_applied).map(mark).collect())
    }
}

fn mark(item: &Item) -> String {
    let (ObjectId { namespace, .. }, digest) = (&item.desired.id, item.desired.rendered.digest);
    Digest::of_parts([namespace.as_bytes(), digest.as_ref()]).short()
}

/// Whether the server has accepted the manifest that Git has now.
fn was_applied(item: &Item, marks: Option<&Marks>) -> bool {
    match (&item.progress, marks, &item.applied) {
        (Progress::Written, _, _) => true,
        (_, Some(marks), _) => marks.contains(&mark(item)),
        (_, None, Some(applied)) => applied.digest == item.desired.rendered.digest,
        // The whole build was applied, or that was concluded earlier in this sync.
        (_, None, None) => {
            item.error().is_none()
                && matches!(
                    item.action,
                    Action::Create(Cause::Recheck)
                        | Action::Update(Cause::Recheck)
                        | Action::Skip(Skip::Unchanged | Skip::Exempt | Skip::Drifted(_))
                )
        }
    }
}

fn apply_again(item: &mut Item) {
    if item.action == Action::Skip(Skip::Unchanged) && item.live.is_some() {
        item.action = Action::Update(Cause::Recheck);
    }
}

impl Engine<'_> {
    /// Whether it would be written, and is not being taken over from another Kustomization.
    fn is_suspect(&self, item: &Item) -> bool {
        let owner = item.live.as_ref().and_then(|live| live.owner.as_ref());
        (item.action.is_write() || matches!(item.action, Action::Skip(Skip::Postponed(_))))
            && owner.is_none_or(|owner| *owner == self.policy.owner)
    }

    async fn report_drift(
        &self,
        item: &mut Item,
        earlier: Option<Comparison>,
    ) -> Option<(ObjectId, Comparison)> {
        let (digest, version) = (item.desired.rendered.digest, version(item));
        let known =
            earlier.filter(|one| one.digest == digest && Some(&one.version) == version.as_ref());
        let drift = match known {
            Some(known) => known.drift,
            None => self.find_drift(item).await.map_err(|error| item.fail(error)).ok()?,
        };
        if !self.is_suspect(item) {
            return None;
        }
        // Once Helm's fields are ours the watch can vouch for it, and this write changes no value.
        if drift.is_none() && self.policy.owner.is_helm_release() && self.absorbs(item) {
            item.action = Action::Update(Cause::Recheck);
            return None;
        }
        item.action = Action::Skip(drift.clone().map_or(Skip::Unchanged, Skip::Drifted));
        // Others hold some of our fields now, and their next change leaves no trace in our entry.
        if let (Some(tracker), Some(live)) = (self.connection.tracker(), &item.live) {
            tracker.wake_on_any_change(live);
        }
        Some((item.desired.id.clone(), Comparison { version: self::version(item)?, digest, drift }))
    }

    async fn find_drift(&self, item: &mut Item) -> Result<Option<Drift>, Error> {
        let mut attempts = 0;
        loop {
            // An object that the watch lacks may only have lost its labels.
            if attempts > 0 || item.live.is_none() {
                self.reread(item).await?;
            }
            attempts += 1;
            match &item.live {
                _ if !self.is_suspect(item) => return Ok(None),
                None => return Ok((!item.desired.rendered.expires).then_some(Drift::Deleted)),
                Some(_) => match self.compare(item).await {
                    Err(error) if error.is_conflict() && attempts < ATTEMPTS => {}
                    result => return result,
                },
            }
        }
    }

    /// What a correction would change, by dry run.
    async fn compare(&self, item: &mut Item) -> Result<Option<Drift>, Error> {
        item.action = Action::Update(Cause::Drift);
        let whole = self.read_whole(item).await?;
        let answer = self.send(item, Some(&whole), Mode::DryRun).await;
        let managers = |object: &Value| object["metadata"]["managedFields"].clone();
        let holds_all = answer.as_ref().is_ok_and(|answer| managers(answer) == managers(&whole));
        let wanted = match self.with_fields_taken_over(item, &whole, answer).await {
            // It was replaced by one that differs in a field that cannot be updated.
            Err(error) if error.is_about_fields() => {
                let causes =
                    error.refusal().into_iter().flat_map(|refusal| &refusal.details.causes);
                return Ok(Some(Drift::Changed(causes.map(|cause| cause.field.clone()).collect())));
            }
            wanted => content(wanted?),
        };
        let drift = Drift::between(&content(whole.clone()), &wanted, &whole);
        if let Some(live) = item.live.as_ref().filter(|_| holds_all && drift.is_none()) {
            // It is as an apply would leave it, so the watch can vouch for it from here on.
            item.applied = Some(Applied::new(&item.desired, live, self.policy.now));
            (item.action, item.progress) = (Action::Skip(Skip::Unchanged), Progress::Written);
        }
        Ok(drift)
    }
}

fn version(item: &Item) -> Option<CompactString> {
    item.live.as_ref().map(|live| live.resource_version.clone())
}

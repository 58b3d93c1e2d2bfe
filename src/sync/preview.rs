//! What a sync would do: the same decisions, put to the server as dry runs. Nothing is written.

use std::collections::BTreeMap;

use serde_json::Value;

use super::candidates::locate;
use super::hooks::Flow;
use super::item::{Item, Progress};
use super::write::ATTEMPTS;
use super::{Engine, Failure, Memory, Phase, Report, Run, State, concurrently};
use crate::changeset::Build;
use crate::changeset::deletion::{self, Trigger};
use crate::changeset::hooks::Event;
use crate::changeset::{Action, Change, Skip, body, force, managers, refusal};
use crate::cluster::{Error, Mode};
use crate::manifest::ObjectId;

pub struct Preview {
    /// As a sync would report it. Its state must not be stored.
    pub report: Report,
    /// Of each object that would be written or deleted. Secrets are in the clear.
    pub versions: BTreeMap<ObjectId, Versions>,
    /// The hooks that would run, in order.
    pub hooks: Vec<(Event, ObjectId)>,
}

/// An object without its status and the server's bookkeeping. `None` where it does not exist.
#[derive(Default)]
pub struct Versions {
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// What the sync would have done by the time that it gets to an object.
struct Ahead {
    created: Vec<ObjectId>,
    /// The CRDs that are not yet as the build has them.
    redefined: Vec<ObjectId>,
}

impl Engine<'_> {
    /// The store is not used. `created` is what others would have made by then.
    pub async fn preview(&self, build: &Build, state: State, created: &[ObjectId]) -> Preview {
        let memory = &mut Memory::default();
        let mut run = Run::new(self, memory, state);
        let mut versions = BTreeMap::new();
        let outcome =
            tokio::time::timeout(self.policy.timeout, run.preview(build, created, &mut versions))
                .await;
        let due = run.due(build.hooks()).into_iter().filter(|due| due.event != Event::SyncFail);
        let hooks = due.map(|due| (due.event, due.rendered.id.clone())).collect();
        let mut report = run.finish(outcome.ok());
        report.redact(build.redactor());
        Preview { report, versions, hooks }
    }

    async fn preview_item(&self, item: &mut Item, ahead: &Ahead) -> Option<(ObjectId, Versions)> {
        let mut attempts = 1;
        let answer = loop {
            match self.dry_run(item, ahead).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                answer => break answer,
            }
            match self.reread(item).await {
                Ok(()) if item.action.is_write() => {}
                Ok(()) => return None,
                Err(error) => break Err(error),
            }
        };
        let (before, after) = answer.map_err(|error| item.fail(error)).ok()?;
        let versions = Versions { before: before.map(content), after: Some(content(after)) };
        item.progress = Progress::Written;
        if versions.before == versions.after && item.action != Action::Recreate {
            item.action = Action::Skip(Skip::Unchanged);
            return None;
        }
        Some((item.desired.id.clone(), versions))
    }

    /// The object as it is, and as it would be.
    async fn dry_run(
        &self,
        item: &mut Item,
        ahead: &Ahead,
    ) -> Result<(Option<Value>, Value), Error> {
        let before = match item.live {
            Some(_) => Some(self.read_whole(item).await?),
            None => None,
        };
        let mut answer = self.send(item, before.as_ref(), Mode::DryRun).await;
        if let Some(before) = &before {
            answer = self.with_fields_taken_over(item, before, answer).await;
        }
        if let Err(refused) = &answer
            && let Some(unblocking) = self.unblocking(item, refused).await?
        {
            answer = Ok(unblocking.after);
        }
        let forced =
            item.live.as_ref().is_some_and(|live| force::is_on(&item.desired, live, &self.policy));
        let after = match answer {
            Ok(after) => after,
            Err(error) if ahead.lifts(item, &error) => self.estimate(item, before.as_ref()),
            Err(refused) if forced && refused.is_about_the_update() => {
                self.prove_replacement(item, refused).await?;
                item.action = Action::Recreate;
                self.estimate(item, before.as_ref())
            }
            Err(error) => return Err(error),
        };
        Ok((before, after))
    }

    /// The nearest thing to an apply where the server cannot be asked: the manifest in the place
    /// of the fields that are ours or about to be.
    pub(super) fn estimate(&self, item: &Item, live: Option<&Value>) -> Value {
        let written = body::labelled(&item.desired, &self.policy.owner);
        let Some(live) = live else { return written };
        let (chosen, left) = self.absorbed(item, self.ignored.paths(&item.desired));
        let is_replaced = |entry: managers::Entry| {
            entry.is_of(self.policy.owner.kind) || (self.absorbs(item) && chosen(entry))
        };
        let mut merged = managers::without_absorbed(live, is_replaced, &left);
        json_patch::merge(&mut merged, &written);
        merged
    }

    /// Taking fields over is a write, so its effect is worked out here and then put to the server,
    /// which fills in the defaults again.
    pub(super) async fn with_fields_taken_over(
        &self,
        item: &Item,
        before: &Value,
        answer: Result<Value, Error>,
    ) -> Result<Value, Error> {
        let (chosen, left) = self.absorbed(item, self.ignored.paths(&item.desired));

        let wanted = match &answer {
            Ok(after) if self.absorbs(item) => managers::without_absorbed(after, chosen, &left),
            Err(error) if self.absorbs(item) && error.is_about_fields() => {
                self.estimate(item, Some(before))
            }
            _ => return answer,
        };
        self.try_change(item, before, wanted).await
    }

    /// What the server would make of `wanted` in the place of `before`, whoever owns which field.
    pub(super) async fn try_change(
        &self,
        item: &Item,
        before: &Value,
        wanted: Value,
    ) -> Result<Value, Error> {
        let patch = json_patch::diff(&content(before.clone()), &content(wanted));
        self.connection.client.try_patch(&item.address()?, &serde_json::to_value(patch)?).await
    }
}

impl Run<'_> {
    async fn preview(
        &mut self,
        build: &Build,
        created: &[ObjectId],
        versions: &mut BTreeMap<ObjectId, Versions>,
    ) -> Result<(), Error> {
        self.resolve(build).await?;
        self.observe().await;
        self.verify_absences().await;
        if self.plan_pass(build).await == Flow::Halt {
            return Ok(());
        }
        self.report.phase = Phase::Apply;
        versions.extend(self.preview_items(ObjectId::is_crd, created, Vec::new()).await);
        let redefined = versions.keys().cloned().collect();
        versions.extend(self.preview_items(|id| !id.is_crd(), created, redefined).await);
        if self.items.iter().all(Item::is_settled) {
            self.preview_prune(self.trigger()).await?;
            versions.extend(self.read_deleted().await?);
        }
        Ok(())
    }

    /// Reads the objects that a sync would take to be absent until their creation conflicts.
    pub(super) async fn verify_absences(&mut self) {
        let engine = self.engine;
        let assumed = self.items.iter_mut().filter(|item| {
            item.awaits_write()
                && item.live.is_none()
                && item.served.as_ref().is_some_and(|served| !served.read_first)
        });
        concurrently(assumed.map(|item| engine.look_into(item, true)).collect::<Vec<_>>()).await;
    }

    async fn preview_items(
        &mut self,
        chosen: fn(&ObjectId) -> bool,
        by_others: &[ObjectId],
        redefined: Vec<ObjectId>,
    ) -> Vec<(ObjectId, Versions)> {
        let created = self.items.iter().filter(|item| matches!(item.action, Action::Create(_)));
        let created = created.map(|item| &item.desired.id).chain(by_others).cloned().collect();
        let (engine, ahead) = (self.engine, &Ahead { created, redefined });
        let open =
            self.items.iter_mut().filter(|item| item.awaits_write() && chosen(&item.desired.id));
        let work = open.map(|item| engine.preview_item(item, ahead)).collect::<Vec<_>>();
        concurrently(work).await.into_iter().flatten().collect()
    }

    /// Reports what a prune would decide, for all its steps.
    pub(super) async fn preview_prune(&mut self, trigger: Trigger) -> Result<(), Error> {
        self.report.phase = Phase::Prune;
        let Some(gathered) = self.gather(trigger).await? else { return Ok(()) };
        let decision = deletion::decide(&gathered.facts, &gathered.peers, &self.engine.policy);
        self.report.state.record.approvals = decision.approvals;
        for (one, verdict) in gathered.facts.candidates.into_iter().zip(decision.verdicts) {
            self.report.changes.push(Change { id: one.id, action: verdict.in_the_end() });
        }
        Ok(())
    }

    async fn read_deleted(&mut self) -> Result<Vec<(ObjectId, Versions)>, Error> {
        let client = &self.engine.connection.client;
        let catalog = &client.catalog().await?;
        let read = |id: ObjectId| async move {
            match async { client.get(&locate(&id, catalog)?).await }.await {
                Ok(object) => Ok((id, Versions { before: object.map(content), after: None })),
                Err(error) => Err(Failure::of(&id, Phase::Prune, &error)),
            }
        };
        let deleted = self.report.changes.iter().filter(|change| change.action == Action::Delete);
        let reads = deleted.map(|Change { id, .. }| read(id.clone())).collect::<Vec<_>>();
        let answers = concurrently(reads).await.into_iter();
        let failures = &mut self.report.failures;
        Ok(answers.filter_map(|one| one.map_err(|failure| failures.push(failure)).ok()).collect())
    }
}

impl Ahead {
    /// Whether the refusal is for want of something that the sync would have applied by then.
    fn lifts(&self, item: &Item, error: &Error) -> bool {
        let (id, Some(refused)) = (&item.desired.id, error.refusal()) else { return false };
        let crd = item.served.as_ref().map(|one| format!("{}.{}", one.resource.plural, id.group));
        let awaits_crd = self.redefined.iter().any(|one| crd.as_deref() == Some(one.name.as_str()));
        let is_wanted =
            |missing| refusal::is_for_want_of(missing, id, refused.code, &refused.message);
        (awaits_crd && !error.is_conflict() && !error.is_forbidden())
            || self.created.iter().any(is_wanted)
    }
}

/// What of an object a manifest can say.
pub fn content(mut object: Value) -> Value {
    const BOOKKEEPING: [&str; 5] =
        ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];
    if let Value::Object(fields) = &mut object {
        fields.remove("status");
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
        }
    }
    object
}

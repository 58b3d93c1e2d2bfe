//! One run of one hook: recorded, then created; its result recorded, then its object let go.

use std::sync::Arc;

use chrono::Utc;
use serde_json::Value;

use super::Flow;
use super::objects::{find, unpin};
use super::waiting::later;
use crate::api::Interval;
use crate::changeset::Rendered;
use crate::changeset::hooks::{
    self, Attempt, Due, FinishedHook, HookFailure, Moment, Pass, Relevance, Verdict,
};
use crate::cluster::Error;
use crate::diagnosis::Diagnosis;
use crate::sync::{Engine, Failure, Phase, Run};

impl Run<'_> {
    /// `Onward` once the hook has succeeded.
    pub(super) async fn run_hook(
        &mut self,
        due: Due<'_>,
        hooks: &[Arc<Rendered>],
    ) -> Result<Flow, Error> {
        let moment = due.event.moment();
        if self.pass().running.is_none()
            && (moment == Moment::OnFailure || self.may_retry(hooks).await?)
        {
            self.start(due, hooks).await?;
        }
        if self.pass().is_done(moment, &due.rendered.id) {
            return Ok(Flow::Onward);
        }
        self.await_running();
        if moment != Moment::OnFailure {
            self.report_hook_failure();
        }
        Ok(Flow::Halt)
    }

    /// A hook that timed out may have succeeded since, and then it does not run again.
    async fn may_retry(&mut self, hooks: &[Arc<Rendered>]) -> Result<bool, Error> {
        let Some(HookFailure { attempt, at, .. }) = self.pass().failure.clone() else {
            return Ok(true);
        };
        let Engine { hook_settings, policy, .. } = self.engine;
        if policy.now < later(at, hook_settings.retry_after) && hook_settings.asked_at < Some(at) {
            return Ok(false);
        }
        let object = self.object_of(&attempt).await?;
        self.pass().failure = None;
        match object.filter(|object| hooks::verdict(&attempt.object, object) == Verdict::Succeeded)
        {
            Some(object) => {
                self.end(attempt, &object, Verdict::Succeeded, hooks).await.map(|()| false)
            }
            None => Ok(true),
        }
    }

    async fn start(&mut self, due: Due<'_>, hooks: &[Arc<Rendered>]) -> Result<(), Error> {
        let (engine, hook) = (self.engine, due.rendered.id.clone());
        let (event, since, relevance) = (due.event, Utc::now(), Relevance::Current);
        let mut attempt = Attempt { event, object: hook.clone(), hook, since, relevance };
        let started = async {
            let mut item = engine.hook_item(due.rendered, &attempt).await?;
            attempt.object = item.desired.id.clone();
            self.pass().running = Some(attempt.clone());
            self.save_pass().await?;
            engine.launch(&mut item).await
        };
        match started.await {
            Ok(object) => self.judge(attempt, &object, hooks).await,
            Err(error) if error.is_transient() => Err(error),
            Err(error) => {
                let why = Failure::of(&attempt.object, Phase::Hook, &error).message;
                self.end(attempt, &Value::Null, Verdict::Failed(why), hooks).await
            }
        }
    }

    /// Looks at the hook that an earlier sync left running.
    pub(super) async fn collect(&mut self, hooks: &[Arc<Rendered>]) -> Result<(), Error> {
        let Some(pass) = &self.report.state.record.hooks else { return Ok(()) };
        let running = pass.running.clone();
        self.let_go().await?;
        let Some(attempt) = running else { return Ok(()) };
        match self.object_of(&attempt).await? {
            Some(object) => self.judge(attempt, &object, hooks).await?,
            // The finalizer would have kept it, so it was never created.
            None => self.pass().running = None,
        }
        Ok(())
    }

    async fn object_of(&self, attempt: &Attempt) -> Result<Option<Value>, Error> {
        let found = find(&self.engine.connection.client, &attempt.object).await?;
        let is_its =
            |object: &Value| object["metadata"]["annotations"][hooks::RUN] == attempt.token();
        Ok(found.map(|(_, object)| object).filter(is_its))
    }

    async fn judge(
        &mut self,
        attempt: Attempt,
        object: &Value,
        hooks: &[Arc<Rendered>],
    ) -> Result<(), Error> {
        let timeout = self.engine.policy.timeout;
        let mut verdict = match hooks::verdict(&attempt.object, object) {
            Verdict::Running if attempt.relevance == Relevance::Superseded => Verdict::Running,
            Verdict::Running if Utc::now() < later(attempt.since, timeout) => return Ok(()),
            Verdict::Running => Verdict::Failed(format!(
                "it did not end within the timeout of {}",
                Interval::from(timeout).0
            )),
            ended => ended,
        };
        // Now, since its policy may delete its Pods.
        if let Verdict::Failed(why) = &mut verdict {
            let mut diagnosis = Diagnosis::default();
            diagnosis.add(&self.engine.connection.client, &attempt.object, object).await;
            why.extend(diagnosis.findings.iter().map(|it| format!("; {}", it.why())));
        }
        self.end(attempt, object, verdict, hooks).await
    }

    /// A hook that is still running is stopped. `object` is null if it could not be created.
    async fn end(
        &mut self,
        attempt: Attempt,
        object: &Value,
        verdict: Verdict,
        hooks: &[Arc<Rendered>],
    ) -> Result<(), Error> {
        let hook =
            hooks.iter().find(|one| one.id == attempt.hook).and_then(|one| one.hook.as_deref());
        let (pass, hook) = (self.pass(), hook.cloned().unwrap_or_default());
        let mut reason = String::new();
        let (outcome, is_deleted, after) = match verdict {
            Verdict::Running => ("was stopped, since the build has changed", true, None),
            Verdict::Succeeded => {
                pass.enter_success(&attempt, hooks);
                ("succeeded", hook.is_deleted_on_success(), Some(attempt.event.cleared_after()))
            }
            Verdict::Failed(why) => {
                reason = format!(": {why}");
                pass.enter_failure(HookFailure { attempt: attempt.clone(), at: Utc::now(), why });
                ("failed", hook.is_deleted_on_failure(), None)
            }
        };
        let (pass, uid) = (self.pass(), object["metadata"]["uid"].as_str());
        pass.running = None;
        pass.ended =
            uid.filter(|_| hooks::runs_to_an_end(&attempt.object)).map(|_| attempt.object.clone());
        let to_delete =
            |uid: &str| FinishedHook { object: attempt.object.clone(), uid: uid.into(), after };
        pass.to_delete.extend(uid.filter(|_| is_deleted).map(to_delete));
        self.save_pass().await?;
        self.engine.store.progress(&format!("{attempt} {outcome}"));
        self.report.hooks.push(format!("{attempt} {outcome}{reason}"));
        self.let_go().await
    }

    async fn let_go(&mut self) -> Result<(), Error> {
        if let Some(ended) = self.pass().ended.clone() {
            unpin(&self.engine.connection.client, &ended).await?;
            self.pass().ended = None;
        }
        self.clear(None).await
    }

    /// Deletes the to_delete hooks that are not needed after `moment`.
    pub(super) async fn clear(&mut self, moment: Option<Moment>) -> Result<(), Error> {
        let Some(pass) = &mut self.report.state.record.hooks else { return Ok(()) };
        for to_delete in pass.to_delete.iter().filter(|to_delete| to_delete.after <= moment) {
            self.engine.delete_finished_hook(to_delete).await?;
        }
        pass.to_delete.retain(|to_delete| to_delete.after > moment);
        Ok(())
    }

    fn report_hook_failure(&mut self) {
        let Some(HookFailure { attempt, at, why }) = self.pass().failure.clone() else { return };
        let message = format!("the {} hook failed: {why}", attempt.event);
        self.report.failures.push(Failure::of(
            &attempt.object,
            Phase::Hook,
            &Error::Invalid(message),
        ));
        self.report.due_at(Some(later(at, self.engine.hook_settings.retry_after)));
    }

    /// Only hooks that are due ask for it, and they come from a pass.
    fn pass(&mut self) -> &mut Pass {
        self.report.state.record.hooks.get_or_insert_default()
    }

    pub(super) async fn save_pass(&self) -> Result<(), Error> {
        let saved = self.engine.store.save(&self.report.state).await;
        saved.map_err(|error| {
            Error::Stale(format!("the progress of the hooks cannot be recorded: {error}"))
        })
    }
}
